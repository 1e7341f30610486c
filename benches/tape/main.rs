//! The time and the memory of a gradient at each level of the tape, against the same program on `f64`.

mod burgers;
mod roe;
mod threads;
mod wave;
mod workload;

use std::hint::black_box;
use std::time::Instant;

use ampi::{Communicator, Field, Result, release_memory};
use clap::{Parser, ValueEnum};

use workload::{Level, Workload, plain_with_simd};

#[derive(Clone, Copy, ValueEnum)]
enum Name {
    Burgers,
    Roe,
    Wave,
}

/// Times gradients, recording and sweep together, against the same program on f64.
#[derive(Parser)]
#[command(bin_name = "./run bench tape")]
struct Options {
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// The workloads to run
    #[arg(long, value_delimiter = ',', default_value = "burgers,roe,wave")]
    workload: Vec<Name>,
    /// The levels to run
    #[arg(long, value_delimiter = ',', default_value = "operators,preaccumulated,kernel,loop,checkpointed")]
    level: Vec<Level>,
    /// Warm times are the best of so many
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Instead, time roe as parallel maps, on one thread and on two
    #[arg(long)]
    threads: bool,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() {
    let options = Options::parse();
    // Once it has freed a block this large, glibc keeps smaller ones. Else the plain programs would pay for fresh pages in
    // each run, and the ratios would flatter the tape, which keeps its memory.
    drop(black_box(vec![0_u8; 30 << 20]));
    ampi::run(|world| {
        if options.threads {
            return Ok(threads::measure(options.runs)?);
        }
        if !options.json {
            println!(
                "workload  level             f64 s  gradient s   ratio  cold s  tape MB       |gradient|²  loops on f64"
            );
        }
        for &name in &options.workload {
            match name {
                Name::Burgers => measure(world, name, &burgers::Burgers::new()?, &options)?,
                Name::Roe => measure(world, name, &roe::Roe::new(), &options)?,
                Name::Wave => measure(world, name, &wave::Wave::new()?, &options)?,
            }
        }
        Ok(())
    })
}

fn timed<R>(action: impl FnOnce() -> R) -> (f64, R) {
    let start = Instant::now();
    let result = black_box(action());
    (start.elapsed().as_secs_f64(), result)
}

fn label(choice: impl ValueEnum) -> String {
    choice.to_possible_value().expect("no choice is hidden").get_name().into()
}

fn measure<L: Workload<FIELDS, W>, const FIELDS: usize, const W: usize>(
    world: &Communicator,
    name: Name,
    workload: &L,
    options: &Options,
) -> Result<()> {
    let start = workload.start();
    for &level in options.level.iter().filter(|level| L::LEVELS.contains(level)) {
        release_memory();
        let (cold, outcome) = timed(|| workload.differentiate(world, level, &start));
        let outcome = outcome?;
        let (mut plain, mut warm, mut loops) = (f64::INFINITY, f64::INFINITY, None);
        // The two take turns, so that both meet the same load on the machine.
        for _ in 0..options.runs {
            // Wider instructions are not always faster, so the baseline is the better of both builds.
            for baseline in [plain_with_simd, L::objective::<f64, false>] {
                let state = black_box(start.clone());
                let (seconds, objective) = timed(|| baseline(workload, state));
                assert_eq!(objective, outcome.objective, "every level must give the bits of f64");
                plain = plain.min(seconds);
            }
            if level == Level::Loop {
                let state = start.each_ref().map(|rows| Field::new(rows));
                let (seconds, objective) = timed(|| workload.objective_by_loops(state));
                assert_eq!(objective?, outcome.objective, "loops on f64 must give the bits of f64");
                loops = Some(seconds.min(loops.unwrap_or(seconds)));
            }
            let (seconds, again) = timed(|| workload.differentiate(world, level, &start));
            assert!(again?.gradient == outcome.gradient, "a reused tape must give the same gradient");
            warm = warm.min(seconds);
        }
        let norm2: f64 = outcome.gradient.iter().flatten().flatten().map(|x| x * x).sum();
        let (name, level, ratio) = (label(name), label(level), warm / plain);
        if options.json {
            let line = serde_json::json!({
                "workload": name, "level": level, "ratio": ratio, "tape_bytes": outcome.tape_bytes,
                "gradient_norm2": norm2, "objective": outcome.objective,
                "seconds": { "f64": plain, "gradient": warm, "cold_gradient": cold, "loops_on_f64": loops },
            });
            println!("{line}");
        } else {
            let loops = loops.map_or(String::new(), |loops| format!("{:13.2}", loops / plain));
            let megabytes = outcome.tape_bytes as f64 / 1e6;
            println!(
                "{name:9} {level:14} {plain:8.4} {warm:11.4} {ratio:7.1} {cold:7.3} {megabytes:8.1} {norm2:17.10e} {loops}"
            );
        }
    }
    Ok(())
}
