//! How costs grow: with ten times the work, and with the number of ranks.

#[path = "../tests/costs/counts.rs"]
mod counts;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/costs/observe.rs"]
mod observe;

use std::time::Instant;

use ampi::testing::Launcher;
use ampi::{Arithmetic, Communicator, Field, Kernel, Map, Max, Real, Result, Sum};

const RANKS: [usize; 6] = [2, 4, 8, 16, 32, 64];

type Work = fn(&Communicator, Real, usize) -> Result<Real>;

/// Each kind of work: its name, the smaller of its two sizes, and its program.
const WORK: [(&str, usize, Work); 6] = [
    ("tape entries", 2_000_000, |_, x, size| Ok((0..size).fold(x, |y, _| y * x))),
    ("messages", 20_000, |world, mut x, size| {
        let other = 1 - world.rank();
        (0..size).try_for_each(|_| world.send_receive_replace(&mut x, other, other).map(drop)).map(|()| x)
    }),
    ("collectives", 10_000, |world, x, size| (0..size).try_fold(x, |x, _| world.all_reduce(x * 0.5, Sum))),
    ("open requests", 10_000, |world, x, size| {
        let other = 1 - world.rank();
        let receives = (0..size / 2).map(|_| world.immediate_receive(x, other));
        let mut requests =
            receives.chain((0..size / 2).map(|_| world.immediate_send(x, other))).collect::<Result<Vec<_>>>()?;
        ampi::wait_all(&mut requests)?;
        requests.into_iter().map(ampi::Request::into_data).sum()
    }),
    ("imports", 200_000, |world, x, size| {
        let (other, mut values) = (1 - world.rank(), (0..size).map(|_| x * 2.0).collect::<Vec<_>>());
        world.send_receive_replace(bytemuck::cast_slice_mut::<_, u8>(&mut values), other, other)?;
        // In this order they form no runs, which is the worst case.
        Ok((0..size).map(|index| values[(index + index * index % 61) % size]).sum())
    }),
    ("mesh points", 50_000, mesh_steps),
];

struct Flux;

impl Kernel for Flux {
    type Input<A: Arithmetic> = [[A; 1]; 2];
    type Output<A: Arithmetic> = [[A; 1]; 2];

    #[inline(always)]
    fn evaluate<A: Arithmetic>(&self, [[left], [right]]: Self::Input<A>) -> Self::Output<A> {
        let flux = (left - right) * (left * left + right * right).sqrt() * 0.01;
        [[-flux], [flux]]
    }
}

/// Steps on a grid of so many points on each rank, in rows of 250, whose last row is a halo.
fn mesh_steps(world: &Communicator, x: Real, size: usize) -> Result<Real> {
    const ROW: usize = 250;
    let edges = Map::new((0..size - ROW).flat_map(|point| [[point, point + 1], [point, point + ROW]]));
    let (mut state, other) = ((1..=size).map(|point| [x / point as f64]).collect::<Vec<_>>(), 1 - world.rank());
    for _ in 0..4 {
        let (inner, halo) = state.split_at_mut(size - ROW);
        world.send_receive_into(&inner[..ROW], other, halo, other)?;
        let before = Field::new(&state);
        let mut after = before.clone();
        Flux.for_each(before.read(&edges), after.increment(&edges))?;
        state = after.to_vec();
    }
    Ok(state.as_flattened().iter().sum())
}

/// The seconds of a gradient, and its tape's bytes.
fn measure(world: &Communicator, work: Work, size: usize) -> Result<[f64; 2]> {
    world.barrier()?;
    let (start, recording) = (Instant::now(), world.record()?);
    recording.gradient_of_sum(work(world, recording.input(&1.0), size)?)?;
    Ok([world.all_reduce(start.elapsed().as_secs_f64(), Max)?, recording.statistics().bytes as f64])
}

/// The seconds and the bytes at `size` and at ten times that, from the turn with the median ratio.
///
/// Ten small runs take turns with one large one, so that both meet the same load for the same time. Taking the best of the
/// short runs would favour them, since one of them may fall into a quiet moment.
fn compare(world: &Communicator, work: Work, size: usize) -> Result<[[f64; 2]; 2]> {
    let mean = |size, runs| {
        // The first run of a size replaces the memory that was kept for the other.
        let [_, bytes] = measure(world, work, size)?;
        let seconds = (0..runs).map(|_| Ok(measure(world, work, size)?[0])).sum::<Result<f64>>()?;
        Result::<_>::Ok([seconds / f64::from(runs), bytes])
    };
    let mut turns = (0..11).map(|_| Ok([mean(size, 10)?, mean(10 * size, 1)?])).collect::<Result<Vec<_>>>()?;
    turns.sort_by(|a, b| (a[1][0] / a[0][0]).total_cmp(&(b[1][0] / b[0][0])));
    Ok(turns[turns.len() / 2])
}

fn tenfold(world: &Communicator) -> Result<String> {
    let mut table = format!("{:26}{:>10}{:>10}{:>10}{:>10}\n", "ten times the work", "from", "seconds", "time", "tape");
    for (name, size, work) in WORK {
        let [small, large] = compare(world, work, size)?;
        table +=
            &format!("{name:26}{size:10}{:10.4}{:9.1}x{:9.1}x\n", small[0], large[0] / small[0], large[1] / small[1]);
    }
    Ok(table)
}

fn by_ranks(world: &Communicator) -> Result<String> {
    let mut table = format!(
        "the busiest rank's messages / bytes in the sweep / bytes of records, for {} values\n{:26}",
        counts::VALUES,
        "ranks"
    );
    table.extend(RANKS.map(|ranks| format!("{ranks:>22}")));
    let groups = RANKS.iter().map(|ranks| world.split(world.rank() / ranks, 0)).collect::<Result<Vec<_>>>()?;
    for (name, _, pattern) in counts::PATTERNS {
        table += &format!("\n{name:26}");
        for group in groups.iter().flatten() {
            let [messages, bytes, records] = counts::count(group, pattern)?;
            table += &format!("{:>22}", format!("{messages} / {bytes} / {records}"));
        }
    }
    Ok(table)
}

fn main() -> std::io::Result<()> {
    if std::env::args().any(|argument| argument == "--rank") {
        ampi::run(|world| {
            let table = if world.size() == 2 { tenfold(world)? } else { by_ranks(world)? };
            (world.rank() == 0).then(|| println!("{table}"));
            Ok(())
        });
        return Ok(());
    }
    for ranks in [2, RANKS[RANKS.len() - 1]] {
        assert!(Launcher::new(ranks).command(std::env::current_exe()?).arg("--rank").status()?.success());
    }
    Ok(())
}
