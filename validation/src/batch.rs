//! Runs many cases in one launch, and goes on after a case that crashes or hangs.
//!
//! The ranks are a runner: this program again, or `mpi_calls`. Each appends its verdict on a case to a shared file and
//! then waits for the others, so the first case that lacks a verdict is the one that ended the job.

use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::ControlFlow;
use std::path::Path;
use std::process::Child;
use std::thread;
use std::time::{Duration, Instant};

use ampi::testing::{Launcher, terminate};
use serde::{Deserialize, Serialize};

use crate::case::Case;
use crate::runner;

const CASES: &str = "cases.jsonl";
const VERDICTS: &str = "verdicts.jsonl";
const OUTPUT: &str = "output.txt";
/// What starting MPI may add to the time limit of a launch's first case.
const START_UP: Duration = Duration::from_secs(20);

/// That a case passed, perhaps without some of the comparisons, or why it did not.
pub type Verdict = Result<Option<Skipped>, String>;

/// Why some of a case's derivatives were not compared.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub enum Skipped {
    /// The case pauses, which a `Dual` ignores. So neither tangents nor second derivatives have an expected value.
    Pause,
    /// The interpreter, which gives the second derivatives, refuses the program as one that MPI need not run.
    NoReference,
}

/// Runs the cases, and calls `report` with the index and the verdict of each until that breaks off.
pub fn run_all(
    runner: &Path,
    cases: &[Case],
    time_limit: Duration,
    mut report: impl FnMut(usize, Verdict) -> ControlFlow<()>,
) -> io::Result<()> {
    let mut order = Vec::from_iter(0..cases.len());
    order.sort_by_key(|&index| cases[index].ranks());
    for mut left in order.chunk_by(|&one, &other| cases[one].ranks() == cases[other].ranks()) {
        while !left.is_empty() {
            let mut launch = Launch::new(runner, left.iter().map(|&index| &cases[index]).collect(), time_limit)?;
            while let Some(verdict) = launch.next_verdict()? {
                if report(left[0], verdict).is_break() {
                    return Ok(());
                }
                left = &left[1..];
            }
        }
    }
    Ok(())
}

/// What each rank of a launch does.
pub fn serve(directory: &Path) {
    ampi::run(|world| {
        let mut verdicts = File::options().append(true).open(directory.join(VERDICTS))?;
        for case in Case::read_all(&directory.join(CASES))? {
            let verdict: Verdict = runner::check(world, &case?)?.map_err(|why| format!("rank {}: {why}", world.rank()));
            verdicts.write_all(format!("{}\n", serde_json::to_string(&verdict)?).as_bytes())?;
            world.barrier()?;
        }
        Ok(())
    });
}

struct Launch {
    directory: tempfile::TempDir,
    job: Child,
    ranks: usize,
    cases: usize,
    /// The time limit of each case.
    time_limits: Vec<Duration>,
    /// The ranks' verdicts so far.
    verdicts: Vec<Verdict>,
    reported: usize,
}

impl Launch {
    fn new(runner: &Path, cases: Vec<&Case>, time_limit: Duration) -> io::Result<Self> {
        let directory = tempfile::tempdir()?;
        fs::write(directory.path().join(CASES), cases.iter().map(|case| case.to_line() + "\n").collect::<String>())?;
        File::create(directory.path().join(VERDICTS))?;
        let output = File::create(directory.path().join(OUTPUT))?;
        let ranks = cases[0].ranks();
        let mut command = Launcher::new(ranks).share_cores().command(runner);
        command.env("OMPI_MCA_orte_tmpdir_base", directory.path());
        let job = command.arg("--serve").arg(directory.path()).stdout(output.try_clone()?).stderr(output).spawn()?;
        // Large buffers take long in a debug build, which must not be taken for a hang.
        let limit = |case: &&Case| time_limit * (1 + (case.copied_numbers() / 1_000_000).min(1000) as u32);
        let time_limits = cases.iter().map(limit).collect();
        Ok(Self { directory, job, ranks, cases: cases.len(), time_limits, verdicts: Vec::new(), reported: 0 })
    }

    /// The verdict on the next case, or `None` if this launch has no more.
    fn next_verdict(&mut self) -> io::Result<Option<Verdict>> {
        if self.reported == self.cases {
            return Ok(None);
        }
        let time_limit = self.time_limits[self.reported];
        let deadline = Instant::now() + time_limit + if self.reported == 0 { START_UP } else { Duration::ZERO };
        let wanted = self.reported * self.ranks..(self.reported + 1) * self.ranks;
        self.reported += 1;
        // The last case passes only if the job then ends cleanly.
        let is_last = self.reported == self.cases;
        let fault = loop {
            let status = self.job.try_wait()?;
            if self.verdicts.len() < wanted.end {
                self.listen()?;
            }
            match (self.verdicts.get(wanted.clone()), status) {
                (Some(verdicts), _) if !is_last || status.is_some_and(|status| status.success()) => {
                    // The ranks write in any order, so the failure to report is chosen by its text.
                    let failure = verdicts.iter().filter(|verdict| verdict.is_err()).min();
                    return Ok(Some(failure.unwrap_or(&verdicts[0]).clone()));
                }
                (_, Some(status)) => break format!("the job ended ({status})"),
                _ if Instant::now() > deadline => break format!("no end within {time_limit:?}"),
                _ => thread::sleep(Duration::from_millis(30)),
            }
        };
        terminate(&mut self.job)?;
        self.cases = self.reported;
        let output = fs::read(self.directory.path().join(OUTPUT))?;
        let lines: String = String::from_utf8_lossy(&output).lines().take(20).map(|l| format!("\n    {l}")).collect();
        Ok(Some(Err(fault + &lines)))
    }

    fn listen(&mut self) -> io::Result<()> {
        let text = fs::read_to_string(self.directory.path().join(VERDICTS))?;
        for line in text.split_inclusive('\n').skip(self.verdicts.len()).filter(|line| line.ends_with('\n')) {
            self.verdicts.push(serde_json::from_str(line)?);
        }
        Ok(())
    }
}

impl Drop for Launch {
    fn drop(&mut self) {
        if let Err(error) = terminate(&mut self.job) {
            eprintln!("validate: could not end the job: {error}");
        }
    }
}
