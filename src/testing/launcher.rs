//! Starts and ends a job on this machine, with the `mpiexec` of the MPI library that is linked in.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{self, Child, Command, ExitStatus, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

const DEFAULTS: &str = include_str!("one_machine.env");
const YIELD_SOURCE: &str = include_str!("yield_when_idle.c");

/// Makes the command that runs a program on several ranks of this machine, also as root and with too few cores.
///
/// The variable `MPIEXEC` names another launcher than the one found on the `PATH`.
///
/// ```
/// let job = ampi::testing::Launcher::new(2).command("echo").arg("hello").output()?;
/// assert_eq!(job.stdout, b"hello\nhello\n");
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Launcher {
    ranks: usize,
    shares_cores: bool,
}

impl Launcher {
    /// A launcher of `ranks` ranks. If each can have a core, they poll at full speed, as a benchmark needs.
    pub fn new(ranks: usize) -> Self {
        Self { ranks, shares_cores: ranks > thread::available_parallelism().map_or(1, usize::from) }
    }

    /// Makes a waiting rank give up its core in any case, for a job that runs beside others.
    #[must_use]
    pub fn share_cores(self) -> Self {
        Self { shares_cores: true, ..self }
    }

    /// The command that runs `program`. Arguments and variables that are added to it reach every rank.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let is_open_mpi = mpi::environment::library_version().is_ok_and(|version| version.contains("Open MPI"));
        let mut command = Command::new(mpiexec(if is_open_mpi { "mpiexec.openmpi" } else { "mpiexec.mpich" }));
        let defaults = DEFAULTS.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once('='));
        command.envs(defaults.filter(|(name, _)| env::var_os(name).is_none()));
        if self.shares_cores && is_open_mpi {
            command.env("OMPI_MCA_mpi_yield_when_idle", "1");
        } else if self.shares_cores {
            command.env("LD_PRELOAD", preload_with_yield());
        }
        command.arg("-n").arg(self.ranks.to_string()).arg(program).stdin(Stdio::null());
        command
    }
}

/// Debian installs each library's launcher under its own name, beside an `mpiexec` that may be the other's.
fn mpiexec(debian_name: &str) -> OsString {
    let on_path = || {
        let path = env::var_os("PATH")?;
        let mut candidates = env::split_paths(&path).flat_map(|dir| [dir.join(debian_name), dir.join("mpiexec")]);
        candidates.find(|candidate| candidate.is_file()).map(PathBuf::into_os_string)
    };
    env::var_os("MPIEXEC").or_else(on_path).unwrap_or_else(|| "mpiexec".into())
}

pub(super) fn preload_with_yield() -> OsString {
    static LIBRARY: OnceLock<Option<PathBuf>> = OnceLock::new();
    let library = LIBRARY.get_or_init(|| {
        let warn = |error: &io::Error| eprintln!("ampi: ranks that share a core will be slow: {error}");
        build_yield_library().inspect_err(warn).ok()
    });
    let libraries: Vec<_> = library.clone().map(OsString::from).into_iter().chain(env::var_os("LD_PRELOAD")).collect();
    libraries.join(OsStr::new(":"))
}

fn build_yield_library() -> io::Result<PathBuf> {
    // The source's hash is in the name, so that a library built by another version of ampi is not reused.
    let name = format!("yield_when_idle-{:x}.so", xxhash_rust::xxh3::xxh3_64(YIELD_SOURCE.as_bytes()));
    let library = env::current_exe()?.with_file_name(name);
    if !library.exists() {
        // Other test processes may be building or loading it at this moment.
        let draft = library.with_extension(process::id().to_string());
        let mut compiler = Command::new("cc");
        compiler.args(["-O2", "-shared", "-fPIC", "-xc", "-", "-ldl", "-o"]).arg(&draft);
        let mut compiler = compiler.stdin(Stdio::piped()).spawn()?;
        compiler.stdin.take().expect("the input is a pipe").write_all(YIELD_SOURCE.as_bytes())?;
        compiler.wait()?;
        fs::rename(draft, &library)?;
    }
    Ok(library)
}

/// Ends a job that a [`Launcher`] started, with all of its ranks. [`Child::kill`] could leave them running.
pub fn terminate(job: &mut Child) -> io::Result<ExitStatus> {
    if let Some(status) = job.try_wait()? {
        return Ok(status);
    }
    // The launcher passes this signal on to its ranks, and removes their shared memory.
    rustix::process::kill_process(rustix::process::Pid::from_child(job), rustix::process::Signal::TERM)?;
    if wait_at_most(job, Duration::from_secs(10))?.is_none() {
        job.kill()?;
    }
    job.wait()
}

/// The job's status, or `None` if it still runs after `limit`.
pub(super) fn wait_at_most(job: &mut Child, limit: Duration) -> io::Result<Option<ExitStatus>> {
    let start = Instant::now();
    while job.try_wait()?.is_none() && start.elapsed() < limit {
        thread::sleep(Duration::from_millis(10));
    }
    job.try_wait()
}
