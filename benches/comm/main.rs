//! The time of recording and sweeping communication, against the same calls on `f64` through raw MPI.

mod bytes;
mod forms;
mod halo;
mod raw;
mod structures;

use std::process::ExitCode;
use std::time::Instant;

use ampi::testing::Launcher;
use ampi::{Communicator, Max, Real, Result, Scalar, Sum};
use clap::{Parser, ValueEnum};
use raw::Raw;

/// Times chains of communication on 2 ranks, in which each result is the next input.
#[derive(Parser)]
#[command(bin_name = "./run bench comm")]
struct Options {
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// The workloads to run
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "exchange,sum,max,halo,plain,plain-sum,bytes,content,plain-content"
    )]
    workload: Vec<Workload>,
    /// The values in a message
    #[arg(short, value_delimiter = ',', default_value = "1,128,8192,1048576")]
    n: Vec<usize>,
    /// Times are the best of so many
    #[arg(long, default_value_t = 15)]
    runs: u32,
    /// Be one rank of the launch
    #[arg(long, hide = true)]
    rank: bool,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Workload {
    /// Receive, send and wait for both: recording and sweep over twice raw MPI
    Exchange,
    /// The same for an all-reduce by sum
    Sum,
    /// The same for an all-reduce by max
    Max,
    /// The same for a halo of scattered values, with packing and unpacking
    Halo,
    /// The exchange on f64, over raw MPI
    Plain,
    /// The all-reduce by sum on f64, over raw MPI
    PlainSum,
    /// The exchange with each value multiplied on arrival, as bytes over typed messages
    Bytes,
    /// The content of ragged rows of Real, over the same values in a flat buffer
    Content,
    /// The same on f64
    PlainContent,
    /// Padded structs of f64, over raw MPI with a struct datatype
    Structs,
    /// A strided layout of f64, over raw MPI with a vector datatype
    Strided,
    /// A partitioned exchange of f64, over a raw message for each partition
    Partitions,
    /// A neighbour all-to-all of f64, over raw MPI
    Neighbors,
    /// A put of f64 between two fences, over raw MPI
    Window,
}

/// The seconds of the slower rank.
fn timed<T>(world: &Communicator, action: impl FnOnce() -> Result<T>) -> Result<(f64, T)> {
    world.barrier()?;
    let start = Instant::now();
    let result = action()?;
    Ok((world.all_reduce(start.elapsed().as_secs_f64(), Max)?, result))
}

/// Receives, sends the first buffer and waits for both. What has arrived is then first.
#[inline]
fn exchange<T: Scalar>(world: &Communicator, [input, output]: [Vec<T>; 2]) -> Result<[Vec<T>; 2]> {
    let other = 1 - world.rank();
    let mut requests = [world.immediate_receive(output, other)?, world.immediate_send(input, other)?];
    ampi::wait_all(&mut requests)?;
    let [output, input] = requests;
    Ok([output.into_data()?, input.into_data()?])
}

/// Makes `links` calls, each on the result of the one before. The last result is in the first buffer.
fn chain<T: Scalar>(
    world: &Communicator,
    workload: Workload,
    links: usize,
    buffers: [Vec<T>; 2],
) -> Result<[Vec<T>; 2]> {
    (0..links).try_fold(buffers, |[input, mut output], _| match workload {
        Workload::Sum | Workload::PlainSum => world.all_reduce_into(&input, &mut output, Sum).map(|()| [output, input]),
        Workload::Max => world.all_reduce_into(&input, &mut output, Max).map(|()| [output, input]),
        _ => exchange(world, [input, output]),
    })
}

/// The seconds of recording `chain` and of its sweep, and the tape's bytes. Making inputs and seeds is not timed.
///
/// The derivative of the sum of its results by each input must be `expected`.
fn differentiate(
    world: &Communicator,
    start: &[f64],
    expected: f64,
    chain: impl FnOnce([Vec<Real>; 2]) -> Result<[Vec<Real>; 2]>,
) -> Result<(f64, usize)> {
    let recording = world.record()?;
    let inputs = recording.input(start);
    let buffers = [inputs.clone(), inputs.clone()];
    let (forward, [outputs, _]) = timed(world, || chain(buffers))?;
    // The first seed makes the tape clear all adjoints. That belongs to the cost, so a seed of zero is timed.
    let (clearing, ()) = timed(world, || recording.seed(&outputs[0], &0.0))?;
    recording.seed(&outputs, &vec![1.0; outputs.len()])?;
    let (reverse, ()) = timed(world, || recording.sweep())?;
    assert_eq!(recording.adjoint(&inputs)?, vec![expected; start.len()]);
    Ok((forward + clearing + reverse, recording.statistics().bytes))
}

/// The ratio, and the tape's bytes.
fn measure(world: &Communicator, workload: Workload, n: usize, runs: u32) -> Result<(f64, usize)> {
    let (links, raw) = (((1 << 22) / n.max(1)).clamp(8, 1000), Raw::new(world)?);
    let start: Vec<f64> = (0..n).map(|index| (index + world.rank()) as f64 * 1e-200).collect();
    let (mut best, mut tape_bytes) = ([f64::INFINITY; 2], 0);
    // The two take turns, so that both meet the same load on the machine. The first turn warms up.
    for _ in 0..=runs {
        let buffers = || [start.clone(), start.clone()];
        let (for_raw, for_ampi) = (buffers(), buffers());
        let baseline = || timed(world, || Ok(raw.chain(workload, links, for_raw))).map(|(seconds, _)| seconds);
        let seconds = match workload {
            Workload::Bytes => {
                let ((typed, _), (untyped, size)) =
                    (bytes::run(world, links, &start, false)?, bytes::run(world, links, &start, true)?);
                tape_bytes = size;
                [typed, untyped]
            }
            Workload::Halo => {
                let seconds;
                (seconds, tape_bytes) = halo::run(world, links, &start)?;
                seconds
            }
            Workload::Content => structures::recorded(world, links, &start)?,
            Workload::PlainContent => structures::both(world, links, &start)?,
            Workload::Structs => forms::structs(world, links, &start)?,
            Workload::Strided => forms::strided(world, links, &start)?,
            Workload::Partitions => forms::partitions(world, links, &start)?,
            Workload::Neighbors => forms::neighbors(world, links, &start)?,
            Workload::Window => forms::window(world, links, &start)?,
            Workload::Plain | Workload::PlainSum => {
                [baseline()?, timed(world, || chain(world, workload, links, for_ampi))?.0]
            }
            Workload::Exchange | Workload::Sum | Workload::Max => {
                let expected = match workload {
                    Workload::Sum => 2_f64.powi(links as i32),
                    Workload::Max => 2.0 * world.rank() as f64,
                    _ => 1.0,
                };
                let (raw, seconds);
                (raw, (seconds, tape_bytes)) = (
                    baseline()?,
                    differentiate(world, &start, expected, |buffers| chain(world, workload, links, buffers))?,
                );
                [2.0 * raw, seconds]
            }
        };
        best = [best[0].min(seconds[0]), best[1].min(seconds[1])];
    }
    Ok((best[1] / best[0], tape_bytes))
}

fn main() -> std::io::Result<ExitCode> {
    let options = Options::parse();
    if !options.rank {
        let status =
            Launcher::new(2).command(std::env::current_exe()?).args(std::env::args().skip(1)).arg("--rank").status()?;
        return Ok(ExitCode::from(u8::from(!status.success())));
    }
    ampi::run(|world| {
        if !options.json && world.rank() == 0 {
            println!("workload              n   ratio  tape MB");
        }
        for (&workload, &n) in options.workload.iter().flat_map(|workload| options.n.iter().map(move |n| (workload, n)))
        {
            let (ratio, tape_bytes) = measure(world, workload, n, options.runs)?;
            let name = workload.to_possible_value().expect("none is hidden").get_name().to_owned();
            match (world.rank(), options.json) {
                (0, true) => println!(
                    "{}",
                    serde_json::json!({"workload": name, "n": n, "ratio": ratio, "tape_bytes": tape_bytes})
                ),
                (0, false) => println!("{name:14} {n:8} {ratio:7.2} {:8.2}", tape_bytes as f64 / 1e6),
                _ => {}
            }
        }
        Ok(())
    });
    Ok(ExitCode::SUCCESS)
}
