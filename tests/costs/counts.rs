//! What each pattern of communication costs in the sweep and on the tape.

use ampi::{Communicator, Max, Product, Real, Result, Sum};

use super::observe::calls;

/// The values that each rank gives, or gives to each other rank.
pub const VALUES: usize = 100;

type Pattern = fn(&Communicator, &[Real]) -> Result<Vec<Real>>;

/// Each is named, and says whether a rank of the forward call moves a block for every other.
pub const PATTERNS: [(&str, bool, Pattern); 14] = [
    ("agreement alone", false, |_, x| Ok(x.into())),
    ("halo exchange", false, |world, x| {
        let ([mut lower, mut upper], rank, size) = ([x.to_vec(), x.to_vec()], world.rank(), world.size());
        world.send_receive_replace(&mut lower, (rank + 1) % size, (rank + size - 1) % size)?;
        world.send_receive_replace(&mut upper, (rank + size - 1) % size, (rank + 1) % size)?;
        Ok([lower, upper].concat())
    }),
    ("broadcast", false, |world, x| world.immediate_broadcast(x.to_vec(), 0)?.into_data()),
    ("reduce, sum", false, |world, x| Ok(world.reduce(x.to_vec(), Sum, 0)?.unwrap_or_default())),
    ("all-reduce, sum", false, |world, x| world.all_reduce(x.to_vec(), Sum)),
    ("all-reduce, max", false, |world, x| world.all_reduce(x.to_vec(), Max)),
    ("all-reduce, product", false, |world, x| world.all_reduce(x.to_vec(), Product)),
    ("scan, sum", false, |world, x| world.scan(x.to_vec(), Sum)),
    ("exclusive scan, product", false, |world, x| Ok(world.exclusive_scan(x.to_vec(), Product)?.unwrap_or_default())),
    ("gather", true, |world, x| Ok(world.gather(x, 0)?.unwrap_or_default())),
    ("scatter", true, |world, x| world.scatter_varcount(&vec![x; world.size()], 0)),
    ("all-gather", true, |world, x| world.all_gather(x)),
    ("reduce-scatter, sum", true, |world, x| {
        Ok(world.immediate_reduce_scatter(x.repeat(world.size()), x.to_vec(), Sum)?.into_data()?.1)
    }),
    ("all-to-all", true, |world, x| world.all_to_all(&x.repeat(world.size()))),
];

/// The messages and the bytes that the busiest rank sends in the sweep, and the most bytes of records on any rank.
pub fn count(world: &Communicator, pattern: Pattern) -> Result<[usize; 3]> {
    let recording = world.record()?;
    let x = recording.input(&[1.0; VALUES]);
    let before = recording.statistics();
    let y = pattern(world, &x)?;
    let after = recording.statistics();
    recording.seed(&y, &vec![1.0; y.len()])?;
    let (swept, made) = calls(|| recording.sweep());
    let sends = || made.iter().filter(|(name, ..)| *name == "MPI_Isend");
    let records = after.bytes - before.bytes - (after.variables - before.variables) * size_of::<f64>();
    swept.and_then(|()| world.all_reduce([sends().count(), sends().map(|send| send.2).sum(), records], Max))
}
