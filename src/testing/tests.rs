use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::{self, Command};
use std::time::Duration;
use std::{env, thread};

use super::{Job, on_ranks};

/// The message with which `test` fails.
fn failure_of(test: impl FnOnce()) -> String {
    *catch_unwind(AssertUnwindSafe(test)).expect_err("the test passed").downcast().unwrap()
}

#[test]
fn jobs_of_one_test_run_in_turn_with_their_own_variables() {
    let first = Job::new([1, 3]).run(|world| {
        println!("rank {} has checks {}", world.rank(), env::var("AMPI_CHECKS")?);
        Ok(())
    });
    assert_eq!(first.matches("rank 0 has checks true").count(), 2);
    assert_eq!(first.matches("rank 2 has checks true").count(), 1);
    let second = Job::new([2]).env("AMPI_CHECKS", "false").run_main(|| println!("{:?}", env::var("AMPI_CHECKS")));
    assert_eq!(second.matches("Ok(\"false\")").count(), 2);
}

#[test]
fn a_failing_rank_fails_the_test_with_its_message() {
    let message = failure_of(|| on_ranks(3, |world| if world.rank() == 2 { Err("no mesh".into()) } else { Ok(()) }));
    assert!(message.contains("rank 2") && message.contains("no mesh"), "{message}");
}

#[test]
fn a_rank_that_leaves_early_fails_the_test() {
    let message = failure_of(|| drop(Job::new([2]).run_main(|| process::exit(0))));
    assert!(message.contains("only 0 of them finished"), "{message}");
}

#[test]
fn an_expected_failure_must_happen() {
    let message = failure_of(|| drop(Job::new([1]).expect_failure().run_main(|| ())));
    assert!(message.contains("expected to fail"), "{message}");
}

#[test]
fn a_hang_is_no_expected_failure_and_leaves_no_process() {
    let message = failure_of(|| {
        Job::new([2]).time_limit(Duration::from_secs(5)).expect_failure().run_main(|| {
            println!("process {}", process::id());
            thread::sleep(Duration::MAX);
        });
    });
    assert!(message.contains("time limit of 5s"), "{message}");
    let ranks: Vec<_> = message.lines().filter_map(|line| line.strip_prefix("process ")).collect();
    assert_eq!(ranks.len(), 2, "{message}");
    for rank in ranks {
        let state = Command::new("ps").args(["-o", "stat=", "-p", rank]).output().unwrap().stdout;
        assert!(state.is_empty() || state.starts_with(b"Z"), "process {rank} still runs");
    }
}

/// A program calls a plug-in that polls UCX. The plug-in is linked in, or else loaded by `dlopen` with its UCX.
#[cfg(target_os = "linux")]
#[test]
fn the_yield_library_reaches_ucx_however_that_was_loaded() {
    let folder = tempfile::tempdir().unwrap();
    let compile = |output: &str, flags: &str, source: &str| {
        std::fs::write(folder.path().join("source.c"), source).unwrap();
        let mut compiler = Command::new("cc");
        compiler.current_dir(&folder).args(["source.c", "-fPIC", "-L.", "-Wl,-rpath,$ORIGIN", "-o", output]);
        assert!(compiler.args(flags.split(' ')).status().unwrap().success());
    };
    compile("libucp.so", "-shared", "unsigned ucp_worker_progress(void *worker) { return *(unsigned *)worker; }");
    compile(
        "libplugin.so",
        "-shared -lucp",
        "unsigned ucp_worker_progress(void *);
         int poll_twice(void) { return ucp_worker_progress(&(unsigned){0}) + ucp_worker_progress(&(unsigned){7}); }",
    );
    compile("linked", "-lplugin", "int poll_twice(void); int main(void) { return poll_twice(); }");
    compile(
        "loaded",
        "-ldl",
        r#"#include <dlfcn.h>
           int main(void) { return ((int (*)(void))dlsym(dlopen("./libplugin.so", RTLD_NOW), "poll_twice"))(); }"#,
    );
    let preload = super::launcher::preload_with_yield();
    assert!(preload.to_string_lossy().contains("yield_when_idle"));
    for program in ["linked", "loaded"] {
        let status =
            Command::new(folder.path().join(program)).current_dir(&folder).env("LD_PRELOAD", &preload).status();
        assert_eq!(status.unwrap().code(), Some(7), "{program}");
    }
}
