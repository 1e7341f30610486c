//! The command behind `./run validate`.

use std::collections::BTreeMap;
use std::error::Error;
use std::io;
use std::ops::{ControlFlow, RangeInclusive};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use ampi_validation::batch::{self, Skipped, Verdict};
use ampi_validation::{Case, random, reference, shrink};
use clap::{ArgGroup, Parser};

/// Random programs are made and launched this many at a time.
const SEEDS_AT_A_TIME: usize = 500;
/// The summary names at most so many of the cases in which something was skipped.
const SKIPPED_NAMES: usize = 10;

/// Runs MPI programs through ampi and checks their values, gradients, tangents and Hessian-vector products.
#[derive(Parser)]
#[command(name = "validate", group = ArgGroup::new("cases").required(true))]
struct Options {
    /// Files with one case a line, in the format of docs/case-format.md
    #[arg(group = "cases")]
    files: Vec<PathBuf>,
    /// Generate the programs of these seeds, both ends included
    #[arg(long, value_name = "FIRST..LAST", value_parser = seeds, group = "cases")]
    random: Option<RangeInclusive<u64>>,
    /// The size up to which random programs enlarge their transfers
    #[arg(long, value_name = "KIB", default_value_t = 4096, value_parser = clap::value_parser!(u32).range(1..=65_536))]
    largest: u32,
    /// Count a case as hung after this long. One with large buffers gets as long again for each million numbers in them
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    time_limit: u32,
    /// Spend about this long, in all, on shrinking the random programs that fail
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    shrink_time: u32,
    /// Check the cases against the serial interpreter, with no MPI and no ampi
    #[arg(long)]
    reference: bool,
    /// Send every message of the files' cases as bytes
    #[arg(long, conflicts_with = "random")]
    bytes: bool,
    /// Let this program run the cases. `./run validate --mpi-calls` names the one that makes plain MPI calls from C++
    #[arg(long, value_name = "PROGRAM", conflicts_with = "bytes")]
    runner: Option<PathBuf>,
    /// Be one rank of a launch
    #[arg(long, hide = true, group = "cases")]
    serve: Option<PathBuf>,
}

fn seeds(text: &str) -> Result<RangeInclusive<u64>, Box<dyn Error + Send + Sync>> {
    let (first, last) = text.split_once("..").unwrap_or((text, text));
    let seeds = first.trim().parse()?..=last.trim_start_matches('=').trim().parse()?;
    if seeds.is_empty() { Err("the first seed is above the last".into()) } else { Ok(seeds) }
}

struct Validation {
    options: Options,
    passed: usize,
    failed: usize,
    /// The names of the cases that passed without some comparisons.
    skipped: BTreeMap<Skipped, Vec<String>>,
    shrink_time_left: Duration,
}

impl Validation {
    fn run(&mut self) -> Result<(), Box<dyn Error>> {
        let mut cases = Vec::new();
        for path in self.options.files.clone() {
            let lines = Case::read_all(&path).map_err(|error| format!("{}: {error}", path.display()))?;
            if lines.is_empty() {
                return Err(format!("{}: there is no case in it", path.display()).into());
            }
            for line in lines {
                match line {
                    Ok(case) => cases.push(case),
                    Err(cause) => self.count("to read", &Err(cause)),
                }
            }
        }
        if self.options.bytes {
            cases.iter_mut().for_each(Case::send_as_bytes);
        }
        self.check(&cases)?;

        let mut seeds = self.options.random.clone().into_iter().flatten().peekable();
        while seeds.peek().is_some() {
            let generate = |seed| random::generate(seed, 1024 * self.options.largest as usize);
            let cases: Vec<_> = seeds.by_ref().take(SEEDS_AT_A_TIME).map(generate).collect();
            for failed in self.check(&cases)? {
                self.shrink(failed)?;
            }
            let smooth = cases.iter().filter(|case| case.smooth).count();
            eprintln!(
                "{} done; of the last {}, {smooth} with finite differences",
                self.passed + self.failed,
                cases.len()
            );
        }
        Ok(())
    }

    fn runner(&self) -> io::Result<PathBuf> {
        self.options.runner.clone().map_or_else(std::env::current_exe, Ok)
    }

    fn time_limit(&self) -> Duration {
        Duration::from_secs(self.options.time_limit.into())
    }

    /// Counts the verdicts, and returns the cases that failed.
    fn check<'a>(&mut self, cases: &'a [Case]) -> io::Result<Vec<&'a Case>> {
        let runner = self.runner()?;
        let (time_limit, is_serial, mut failed) = (self.time_limit(), self.options.reference, Vec::new());
        let mut report = |index: usize, verdict: Verdict| {
            self.count(&cases[index].name, &verdict);
            if verdict.is_err() {
                failed.push(&cases[index]);
                if let Some(cause) = reference::confirm(&cases[index]).err().filter(|_| !is_serial) {
                    println!("    The serial interpreter disagrees with this case too: {cause}");
                }
            }
        };
        if is_serial {
            cases.iter().enumerate().for_each(|(index, case)| report(index, reference::confirm(case).and(Ok(None))));
        } else {
            batch::run_all(&runner, cases, time_limit, |index, verdict| {
                report(index, verdict);
                ControlFlow::Continue(())
            })?;
        }
        Ok(failed)
    }

    fn count(&mut self, name: &str, verdict: &Verdict) {
        match verdict {
            Ok(skipped) => {
                self.passed += 1;
                if let Some(skipped) = *skipped {
                    self.skipped.entry(skipped).or_default().push(name.into());
                }
            }
            Err(cause) => {
                self.failed += 1;
                println!("FAILED {name}: {cause}");
            }
        }
    }

    fn summarize(&self) {
        for (skipped, names) in &self.skipped {
            let (what, why) = match skipped {
                Skipped::Pause => ("tangents and second order", "pause"),
                Skipped::NoReference => ("second order", "the serial interpreter refuses"),
            };
            let (listed, rest) = names.split_at(names.len().min(SKIPPED_NAMES));
            let more = if rest.is_empty() { "" } else { ", ..." };
            println!("SKIPPED {what} of {} case(s) that {why}: {}{more}", names.len(), listed.join(", "));
        }
        println!("{} passed, {} failed", self.passed, self.failed);
    }

    fn shrink(&mut self, case: &Case) -> io::Result<()> {
        if self.shrink_time_left.is_zero() {
            return Ok(());
        }
        let (runner, start, mut outcome) = (self.runner()?, Instant::now(), Ok(()));
        let small = shrink::shrink(case.clone(), |candidates| {
            let mut failure = None;
            if outcome.is_ok() && start.elapsed() < self.shrink_time_left {
                // A short time limit: if the fault is a hang, many of the candidates hang too.
                outcome = batch::run_all(
                    &runner,
                    candidates,
                    self.time_limit().min(Duration::from_secs(5)),
                    |index, verdict| {
                        failure = verdict.is_err().then_some(index);
                        if verdict.is_err() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
                    },
                );
            }
            failure
        });
        self.shrink_time_left = self.shrink_time_left.saturating_sub(start.elapsed());
        println!(
            "{}, shrunk from {} steps to {}:\n{}",
            case.name,
            case.step_count(),
            small.step_count(),
            small.to_line()
        );
        outcome
    }
}

fn main() -> ExitCode {
    let options = Options::parse();
    if let Some(directory) = &options.serve {
        batch::serve(directory);
        return ExitCode::SUCCESS;
    }
    let shrink_time_left = Duration::from_secs(options.shrink_time.into());
    let mut validation = Validation { options, passed: 0, failed: 0, skipped: BTreeMap::new(), shrink_time_left };
    if let Err(error) = validation.run() {
        eprintln!("validate: {error}");
        return ExitCode::from(2);
    }
    validation.summarize();
    ExitCode::from(u8::from(validation.failed > 0))
}
