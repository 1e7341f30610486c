//! A loop without its types, its kernel and its numbers.

use super::access::{Argument, Target};
use super::pass::Port;
use super::rows::FieldAccess;

#[derive(Clone, Copy)]
pub struct Manner {
    pub is_parallel: bool,
    /// Whether the kernel's input ends with what its targets hold.
    pub is_in_place: bool,
}

pub struct LoopShape {
    /// Those of the arguments, and then those of the targets.
    pub places: Vec<FieldAccess>,
    arguments: u32,
    pub items: usize,
    pub manner: Manner,
}

impl LoopShape {
    pub fn new(arguments: &[&Argument<'_>], targets: &[Target<'_>], items: usize, manner: Manner) -> Self {
        let places =
            arguments.iter().map(|argument| &argument.access).chain(targets.iter().map(|target| target.access));
        Self { places: places.cloned().collect(), arguments: arguments.len() as u32, items, manner }
    }

    /// The ports of the kernel's inputs and of its outputs. Each argument and each target has an array of its own.
    pub fn ports(&self) -> [Vec<Port>; 2] {
        let of = |(access, place): (&FieldAccess, u32)| {
            let (is_target, width) = (place >= self.arguments, access.width as u32);
            let array = if is_target { place - self.arguments } else { place };
            let port = move |k| Port { array, is_target, place, column: k / width, component: k % width };
            (0..access.rows.columns() as u32 * width).map(port)
        };
        let mut inputs: Vec<_> = self.places.iter().zip(0..).flat_map(of).collect();
        let outputs = inputs.split_off(inputs.partition_point(|port| !port.is_target));
        inputs.extend(outputs.iter().filter(|_| self.manner.is_in_place));
        [inputs, outputs]
    }
}
