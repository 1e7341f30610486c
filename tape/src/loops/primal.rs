//! Runs a kernel itself as generated code, on the regular tiles of a loop.

use super::access::{Argument, Target};
use super::native::Compiled;
use super::pass::{Direct, Pass, Port};
use super::program::{KernelGraph, LoadSource};
use super::rows::tiles;
use super::shape::LoopShape;
use super::tile::Tile;

/// With fewer items in regular tiles, tracing the kernel takes longer than generated code saves.
const FEWEST_COMPILED: usize = 512;
/// Threads run the compiled kernel, and one of them stores all results. So they gain on generated code only if the kernel has
/// this many instructions, and if those times the threads are this many for each result.
const WORTH_THREADS: usize = 80;

/// The kernel as a program, if generated code would gain on the compiled kernel. The targets are open.
pub fn pass(targets: &[Target<'_>], shape: &LoopShape, trace: &dyn Fn() -> KernelGraph) -> Option<Pass> {
    let mut regular = 0;
    let is_enough = |tile: Tile| {
        regular += tile.items().len();
        regular >= FEWEST_COMPILED
    };
    if !(Compiled::is_available() && tiles(&shape.places, shape.items).filter(|tile| tile.is_regular).any(is_enough)) {
        return None;
    }
    // The compiler may simplify a call into the maths library, and the two would then round differently.
    let program =
        trace().primal().filter(|program| program.instructions.iter().all(|step| step.operation.is_basic()))?;
    let (threads, instructions) =
        (if shape.manner.is_parallel { rayon::current_num_threads() } else { 1 }, program.instructions.len());
    if threads > 1 && instructions >= WORTH_THREADS && instructions * threads >= WORTH_THREADS * program.results.len() {
        return None;
    }
    let [inputs, stores] = shape.ports();
    let load = |&(source, _): &(LoadSource, _)| {
        let LoadSource::Input(position) = source else { unreachable!("only an adjoint loads anything else") };
        let port = inputs[position];
        let is_target = port.is_target && targets[port.array as usize].before.is_none();
        Port { is_target, array: if is_target { port.array } else { port.place }, ..port }
    };
    let overwritten =
        targets.iter().zip(0..).filter_map(|(target, array)| target.overwrites.then_some(array)).collect();
    let loads = program.loads.iter().map(load).collect();
    Some(Pass { program, places: shape.places.clone(), loads, stores, overwritten, items: shape.items })
}

/// False if it has done nothing.
pub fn run(direct: &mut Direct<'_>, tile: Tile, arguments: &[&Argument<'_>], targets: Vec<Target<'_>>) -> bool {
    let values =
        arguments.iter().map(|argument| Some(argument.values)).chain(targets.iter().map(|target| target.before));
    let from: Vec<&[f64]> = values.map(|values| values.map_or(&[][..], |values| &values.buffer)).collect();
    direct.run(tile, &from, &mut targets.into_iter().map(|target| target.words).collect::<Vec<_>>())
}
