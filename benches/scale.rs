//! How costs grow: with ten times the work, and with the number of ranks.

#[path = "../tests/costs/counts.rs"]
mod counts;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/costs/observe.rs"]
mod observe;

use std::time::Instant;

use ampi::testing::Launcher;
use ampi::{Communicator, Max, Real, Result, Sum};

const RANKS: [usize; 6] = [2, 4, 8, 16, 32, 64];

type Work = fn(&Communicator, Real, usize) -> Result<Real>;

/// Each is named, and has its smaller size.
const WORK: [(&str, usize, Work); 4] = [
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
];

/// The best seconds of a gradient, and its tape's bytes.
fn measure(world: &Communicator, work: Work, size: usize) -> Result<[f64; 2]> {
    (0..7).try_fold([f64::INFINITY; 2], |[best, _], _| {
        world.barrier()?;
        let (start, recording) = (Instant::now(), world.record()?);
        recording.gradient_of_sum(work(world, recording.input(&1.0), size)?)?;
        Ok([best.min(world.all_reduce(start.elapsed().as_secs_f64(), Max)?), recording.statistics().bytes as f64])
    })
}

fn tenfold(world: &Communicator) -> Result<String> {
    let mut table = format!("{:26}{:>10}{:>10}{:>10}{:>10}\n", "ten times the work", "from", "seconds", "time", "tape");
    for (name, size, work) in WORK {
        let (small, large) = (measure(world, work, size)?, measure(world, work, 10 * size)?);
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
