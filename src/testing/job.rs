//! Runs a part of a test on real ranks.
//!
//! Each rank is the test binary, told to run this one test. It passes over the test's earlier jobs, taking their
//! output from a file so that assertions on it hold again, runs the job that it was started for, and exits.

use std::cell::RefCell;
use std::error::Error;
use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Seek};
use std::process::{self, ExitStatus};
use std::time::Duration;
use std::{env, fs, panic, thread};

use tempfile::NamedTempFile;

use super::launcher::{Launcher, terminate, wait_at_most};
use crate::communicator::Communicator;

/// Set in the ranks only. It names the file with the outputs of the test's earlier jobs.
const EARLIER_OUTPUTS: &str = "AMPI_TEST_EARLIER_OUTPUTS";
/// Each rank prints these marks. The exit status is not enough, since a binary that finds no test to run succeeds too.
const STARTED: &str = "[ampi: a rank started]\n";
const FINISHED: &str = "[ampi: a rank finished]\n";

thread_local! {
    /// The output of each job of the test that runs on this thread.
    static OUTPUTS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

/// A part of a test that runs on real ranks, with its options.
///
/// Call it on the test's own thread. A test may run several jobs, always in the same order. Every rank repeats what
/// the test did before its job, apart from other jobs. The ranks run with `AMPI_CHECKS=true` unless [`Job::env`] says
/// otherwise.
///
/// ```
/// use ampi::testing::Job;
///
/// let output = Job::new([3]).expect_failure().run(|world| match world.rank() {
///     1 => Err("no mesh".into()),
///     _ => Ok(()),
/// });
/// assert!(output.contains("no mesh"));
/// ```
#[derive(Clone, Debug)]
#[must_use = "a job does nothing until it is run"]
pub struct Job {
    rank_counts: Vec<usize>,
    time_limit: Duration,
    variables: Vec<(OsString, OsString)>,
    expects_failure: bool,
}

impl Job {
    /// A job that is launched once for each of these numbers of ranks.
    ///
    /// # Panics
    /// If there is none, or one is zero.
    #[track_caller]
    pub fn new(rank_counts: impl IntoIterator<Item = usize>) -> Self {
        let rank_counts = Vec::from_iter(rank_counts);
        assert!(rank_counts.iter().min() > Some(&0), "a job needs at least one rank, but got {rank_counts:?}");
        Self { rank_counts, time_limit: Duration::from_secs(120), variables: Vec::new(), expects_failure: false }
            .env("AMPI_CHECKS", "true")
    }

    /// Ends a launch that takes longer than this, and fails the test. The default is two minutes.
    pub fn time_limit(self, time_limit: Duration) -> Self {
        Self { time_limit, ..self }
    }

    /// Sets an environment variable in the ranks.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.as_ref().into(), value.as_ref().into()));
        self
    }

    /// Expects every launch to end by itself with a non-zero status. A hang still fails the test.
    pub fn expect_failure(self) -> Self {
        Self { expects_failure: true, ..self }
    }

    /// Runs `body` inside [`run`](crate::run) on every rank, and returns what the ranks printed to either stream.
    ///
    /// # Panics
    /// If a launch does not end as expected. The message holds its output.
    #[track_caller]
    pub fn run(&self, body: impl FnOnce(&Communicator) -> Result<(), Box<dyn Error>>) -> String {
        self.run_main(|| crate::communicator::run(body))
    }

    /// Like [`Job::run`], for a `main` that starts and stops MPI by itself.
    #[track_caller]
    pub fn run_main(&self, main: impl FnOnce()) -> String {
        let output = match env::var_os(EARLIER_OUTPUTS) {
            Some(file) => earlier_output(&file).unwrap_or_else(|| be_a_rank(Box::new(main))),
            None => self.launch_all(),
        };
        OUTPUTS.with_borrow_mut(|outputs| outputs.push(output.clone()));
        output
    }

    #[track_caller]
    fn launch_all(&self) -> String {
        let mut outputs = String::new();
        for &ranks in &self.rank_counts {
            let (status, marked) = self.launch(ranks).expect("could not run mpiexec");
            let output = marked.replace(STARTED, "").replace(FINISHED, "");
            if let Some(fault) = self.fault(ranks, status, &marked) {
                panic!("the job on {ranks} ranks {fault}. Its output:\n{output}");
            }
            outputs += &output;
        }
        print!("{outputs}");
        outputs
    }

    /// The status, unless the time ran out, and the output.
    fn launch(&self, ranks: usize) -> io::Result<(Option<ExitStatus>, String)> {
        let earlier = NamedTempFile::new()?;
        fs::write(&earlier, OUTPUTS.with_borrow(serde_json::to_vec)?)?;
        let mut log = tempfile::tempfile()?;
        let mut command = Launcher::new(ranks).share_cores().command(env::current_exe()?);
        match thread::current().name().expect("a job is run on its test's own thread") {
            // A doctest or an example: the whole program is the test.
            "main" => command.args(env::args_os().skip(1)),
            test => command.args([test, "--exact", "--nocapture", "--include-ignored", "--quiet"]),
        };
        // Launchers of Open MPI that start together can fail while making their shared folder, so each gets its own.
        let session = tempfile::tempdir()?;
        command.env("OMPI_MCA_orte_tmpdir_base", session.path());
        command.envs(self.variables.iter().cloned()).env(EARLIER_OUTPUTS, earlier.path());
        let mut job = command.stdout(log.try_clone()?).stderr(log.try_clone()?).spawn()?;
        let status = wait_at_most(&mut job, self.time_limit);
        terminate(&mut job)?;
        let mut output = Vec::new();
        log.rewind()?;
        log.read_to_end(&mut output)?;
        Ok((status?, String::from_utf8_lossy(&output).replace("\nrunning 1 test\n", "")))
    }

    fn fault(&self, ranks: usize, status: Option<ExitStatus>, output: &str) -> Option<String> {
        let finished = output.matches(FINISHED).count();
        match status {
            None => Some(format!("passed its time limit of {:?}", self.time_limit)),
            Some(_) if !output.contains(STARTED) => Some("never reached the test's body".into()),
            Some(status) if self.expects_failure => {
                status.success().then(|| "was expected to fail, but did not".into())
            }
            Some(status) if !status.success() => Some(format!("failed ({status})")),
            Some(_) => (finished != ranks).then(|| format!("ended, but only {finished} of them finished the body")),
        }
    }
}

/// In a rank: the output of the job that the test has reached, if that one ran before this launch.
fn earlier_output(file: &OsStr) -> Option<String> {
    let text = fs::read(file).expect("the launching test keeps this file until the job ends");
    let outputs: Vec<String> = serde_json::from_slice(&text).expect("the launching test wrote a list of strings");
    outputs.into_iter().nth(OUTPUTS.with_borrow(Vec::len))
}

fn be_a_rank(main: Box<dyn FnOnce() + '_>) -> ! {
    print!("{STARTED}");
    // A panic that reached the test harness could count as the success of a #[should_panic] test.
    if panic::catch_unwind(panic::AssertUnwindSafe(main)).is_err() {
        process::exit(101);
    }
    print!("{FINISHED}");
    process::exit(0)
}
