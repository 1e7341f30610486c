//! Compiles a program of `tests/programs` and launches it.
//!
//! `AMPI_TEST_CLANG=1` compiles all programs with clang, and `AMPI_TEST_SANITIZER=address,undefined` with those
//! sanitizers. `thread` needs clang, whose OpenMP tells the sanitizer about its barriers.

#![allow(dead_code, reason = "not every option has a test that needs it")]

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{env, thread};

use ampi::testing::{Launcher, terminate};
use tempfile::TempDir;

const TIME_LIMIT: Duration = Duration::from_secs(180);

/// The folder of this package.
pub static PACKAGE: LazyLock<&Path> = LazyLock::new(|| Path::new(env!("CARGO_MANIFEST_DIR")));

/// Where the library that cargo has just built is installed, with `bin`, `include` and `lib`.
pub static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
    let test = env::current_exe().unwrap();
    let built = test.parent().unwrap();
    let is_archive = |name: &str| name.starts_with("libampi_capi") && name.ends_with(".a");
    let files = fs::read_dir(built).unwrap().map(Result::unwrap);
    let archives = files.filter(|file| is_archive(&file.file_name().to_string_lossy()));
    let archive = archives.max_by_key(|file| file.metadata().unwrap().modified().unwrap()).unwrap().path();
    let prefix = built.with_file_name("capi");
    succeed(Command::new(PACKAGE.join("install")).arg("--in-place").arg(archive).arg(&prefix));
    prefix
});

/// Runs `command`, which must succeed, and gives its standard output.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}

/// The command that compiles `source`, a path from `tests/programs`, in the language of its extension.
pub fn compiler(source: impl AsRef<Path>) -> Command {
    let programs = PACKAGE.join("tests/programs");
    let is_c = source.as_ref().extension().is_some_and(|extension| extension == "c");
    let mut command = Command::new(PREFIX.join(if is_c { "bin/ampi-cc" } else { "bin/ampi-c++" }));
    command.args([if is_c { "-std=c11" } else { "-std=c++17" }, "-Wall", "-Wextra", "-Werror"]);
    // Open MPI's own C++ bindings are not clean under these warnings.
    command.args(["-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX", "-I"]).arg(&programs).arg(programs.join(source));
    if let Ok(sanitizer) = env::var("AMPI_TEST_SANITIZER") {
        command.args([&format!("-fsanitize={sanitizer}"), "-fno-sanitize-recover=all", "-g1", "-DSANITIZED"]);
    }
    if env::var_os("AMPI_TEST_CLANG").is_some() {
        command.envs([("OMPI_CC", "clang"), ("MPICH_CC", "clang"), ("OMPI_CXX", "clang++"), ("MPICH_CXX", "clang++")]);
    }
    command
}

/// A compiled program, which is deleted with this.
pub struct Program(TempDir);

impl Program {
    /// Compiles and links `source` without optimization, with further `flags`.
    #[track_caller]
    pub fn compile(source: impl AsRef<Path>, flags: &[&str]) -> Self {
        let program = Self(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        succeed(compiler(source).args(flags).args(["-lm", "-o"]).arg(program.path()));
        program
    }

    pub fn path(&self) -> PathBuf {
        self.0.path().join("program")
    }

    /// A launch on so many ranks, in a folder of the program's own.
    pub fn on(&self, ranks: usize) -> Launch {
        let mut command = Launcher::new(ranks).share_cores().command(self.path());
        command.current_dir(self.0.path()).env("OMP_WAIT_POLICY", "passive");
        // MPI does not free all its memory.
        command.env("ASAN_OPTIONS", "detect_leaks=0");
        // The sanitizer cannot see how MPI and OpenMP guard their own memory.
        command.env("TSAN_OPTIONS", "ignore_noninstrumented_modules=1 halt_on_error=1");
        Launch(command)
    }
}

#[must_use = "a launch does nothing until it is run"]
pub struct Launch(Command);

impl Launch {
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.0.args(arguments);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    /// Gives what the ranks printed to either stream. They must succeed.
    #[track_caller]
    pub fn succeeds(self) -> String {
        let (status, output) = self.run();
        assert!(status.success(), "the job failed ({status}). Its output:\n{output}");
        output
    }

    /// As that, for a job that must end by itself with a failure.
    #[track_caller]
    pub fn fails(self) -> String {
        let (status, output) = self.run();
        assert!(!status.success(), "the job was expected to fail. Its output:\n{output}");
        output
    }

    #[track_caller]
    fn run(mut self) -> (ExitStatus, String) {
        // Launchers of Open MPI that start together can fail while making their shared folder, so each gets its own.
        let session = tempfile::tempdir().unwrap();
        let path = session.path().join("output");
        let log = File::create(&path).unwrap();
        self.0.env("OMPI_MCA_orte_tmpdir_base", session.path()).stdout(log.try_clone().unwrap()).stderr(log);
        let (mut job, start) = (self.0.spawn().unwrap(), Instant::now());
        while job.try_wait().unwrap().is_none() && start.elapsed() < TIME_LIMIT {
            thread::sleep(Duration::from_millis(10));
        }
        let (has_ended, status) = (job.try_wait().unwrap().is_some(), terminate(&mut job).unwrap());
        let output = String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned();
        assert!(has_ended, "the job passed its time limit of {TIME_LIMIT:?}. Its output:\n{output}");
        print!("{output}");
        (status, output)
    }
}
