//! How costs grow: with ten times the work, and with the number of ranks. With `--sparse`, those of sparse Jacobians.

#[path = "../tests/costs/counts.rs"]
mod counts;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/costs/observe.rs"]
mod observe;

use std::time::Instant;

use ampi::function::Function;
use ampi::sparse::Pattern;
use ampi::testing::Launcher;
use ampi::{Arithmetic, Communicator, Distributed, Field, Kernel, Map, Max, Real, Result, Scalar, Sum};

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

/// A nonlinear 5-point stencil on a square grid, of which each of two ranks has half the lines.
struct Stencil {
    side: usize,
}

impl<T: Scalar> Function<T> for Stencil {
    fn evaluate(&self, world: &Communicator, x: &Distributed<T>) -> Result<Distributed<T>> {
        let (n, u, other) = (self.side, &x.local, 1 - world.rank());
        let mut halo = if other == 1 { &u[u.len() - n..] } else { &u[..n] }.to_vec();
        world.send_receive_replace(&mut halo, other, other)?;
        let beyond = |c: usize, rank: usize| if other == rank { halo[c % n] } else { T::zero() };
        let along = |c: usize, by: isize| {
            (c % n).checked_add_signed(by).filter(|&i| i < n).map_or(T::zero(), |i| u[c / n * n + i])
        };
        let around = |c: usize| {
            let across = c.checked_sub(n).map_or(beyond(c, 0), |c| u[c]) + u.get(c + n).map_or(beyond(c, 1), |&u| u);
            across + along(c, -1) + along(c, 1)
        };
        Ok(Distributed::local((0..u.len()).map(|c| u[c] * 4.0 - around(c) - u[c].exp()).collect::<Vec<_>>()))
    }
}

fn timed<R>(world: &Communicator, work: impl FnOnce() -> Result<R>) -> Result<(f64, R)> {
    world.barrier()?;
    let start = Instant::now();
    let result = work()?;
    Ok((world.all_reduce(start.elapsed().as_secs_f64(), Max)?, result))
}

/// The seconds of a gradient, and its tape's bytes.
fn gradient(world: &Communicator, work: Work, size: usize) -> Result<[f64; 2]> {
    let (seconds, recording) = timed(world, || {
        let recording = world.record()?;
        recording.gradient_of_sum(work(world, recording.input(&1.0), size)?)?;
        Ok(recording)
    })?;
    Ok([seconds, recording.statistics().bytes as f64])
}

/// The seconds of a sparse Jacobian on about `size` points of each rank: the first, with its search, and the next.
fn jacobians(world: &Communicator, size: usize) -> Result<[f64; 2]> {
    let side = 2 * (size as f64 / 2.0).sqrt().round() as usize;
    let (mut pattern, at) = (Pattern::new(world), Distributed::local(vec![0.5; side * side / 2]));
    let mut seconds = || timed(world, || pattern.jacobian(&Stencil { side }, &at)).map(|(seconds, _)| seconds);
    Ok([seconds()?, seconds()?])
}

/// Two figures at `size` and at ten times that, from the turn in which the first has its median ratio.
///
/// Ten small runs take turns with one large one, so that both meet the same load for the same time. Taking the best of the
/// short runs would favour them, since one of them may fall into a quiet moment.
fn compare(measure: impl Fn(usize) -> Result<[f64; 2]>, size: usize, turns: usize) -> Result<[[f64; 2]; 2]> {
    let mean = |size, runs| {
        // The first run of a size replaces the memory that was kept for the other.
        measure(size)?;
        let all = (0..runs).map(|_| measure(size)).collect::<Result<Vec<_>>>()?;
        Result::<_>::Ok([0, 1].map(|figure| all.iter().map(|run| run[figure]).sum::<f64>() / f64::from(runs)))
    };
    let mut turns = (0..turns).map(|_| Ok([mean(size, 10)?, mean(10 * size, 1)?])).collect::<Result<Vec<_>>>()?;
    turns.sort_by(|a, b| (a[1][0] / a[0][0]).total_cmp(&(b[1][0] / b[0][0])));
    Ok(turns[turns.len() / 2])
}

fn tenfold(world: &Communicator) -> Result<String> {
    let mut table = format!("{:26}{:>10}{:>10}{:>10}{:>10}\n", "ten times the work", "from", "seconds", "time", "tape");
    for (name, size, work) in WORK {
        let [small, large] = compare(|size| gradient(world, work, size), size, 11)?;
        table +=
            &format!("{name:26}{size:10}{:10.4}{:9.1}x{:9.1}x\n", small[0], large[0] / small[0], large[1] / small[1]);
    }
    Ok(table)
}

fn sparse(world: &Communicator) -> Result<String> {
    let mut table = format!("{:26}{:>10}{:>10}{:>10}\n", "ten times the points", "from", "seconds", "time");
    for size in [2_000, 20_000] {
        let [small, large] = compare(|size| jacobians(world, size), size, 3)?;
        for (figure, name) in ["a first sparse Jacobian", "a later one"].into_iter().enumerate() {
            table += &format!("{name:26}{size:10}{:10.4}{:9.1}x\n", small[figure], large[figure] / small[figure]);
        }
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
    let has = |flag: &str| std::env::args().any(|argument| argument == flag);
    if has("--rank") {
        ampi::run(|world| {
            let measure = if has("--sparse") {
                sparse
            } else if world.size() == 2 {
                tenfold
            } else {
                by_ranks
            };
            let table = measure(world)?;
            (world.rank() == 0).then(|| println!("{table}"));
            Ok(())
        });
        return Ok(());
    }
    for ranks in [2, RANKS[RANKS.len() - 1]].into_iter().filter(|&ranks| ranks == 2 || !has("--sparse")) {
        let mut command = Launcher::new(ranks).command(std::env::current_exe()?);
        assert!(command.arg("--rank").args(std::env::args().skip(1)).status()?.success());
    }
    Ok(())
}
