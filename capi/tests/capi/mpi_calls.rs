//! The functions of MPI that the library replaces.

use std::ops::ControlFlow;
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use ampi_validation::{Case, batch};

use crate::harness::{PACKAGE, PREFIX, Program, succeed};

fn is_open_mpi() -> bool {
    ampi::mpi::environment::library_version().unwrap().contains("Open MPI")
}

#[test]
fn reductions_are_right_or_refused() {
    Program::compile("reductions.cpp", &["-pthread"]).on(3).succeeds();
}

#[test]
fn a_datatype_that_does_not_fit_its_buffer_is_refused() {
    let output = Program::compile("misfits.cpp", &[]).on(3).succeeds();
    assert_eq!(output.matches("a single MPI_DOUBLE seems to be").count(), 2, "{output}");
}

#[test]
fn accumulates_are_right_or_refused() {
    Program::compile("windows.cpp", &["-pthread"]).on(3).succeeds();
}

#[test]
fn the_case_files_pass_through_plain_mpi_calls() {
    let validation = PACKAGE.join("../validation");
    let runner = Program::compile(validation.join("mpi_calls/main.cpp"), &[]);
    let files = fs::read_dir(validation.join("tests/cases")).unwrap().map(|file| file.unwrap().path());
    let cases: Vec<_> = files.flat_map(|file| Case::read_all(&file).unwrap()).map(Result::unwrap).collect();
    let (mut passed, mut failed) = (0, Vec::new());
    let report = |index: usize, verdict| {
        match verdict {
            Ok(_) => passed += 1,
            Err(cause) => failed.push(format!("{}: {cause}", cases[index].name)),
        }
        ControlFlow::Continue(())
    };
    batch::run_all(&runner.path(), &cases, Duration::from_secs(60), report).unwrap();
    assert!(passed == cases.len() && passed > 100, "{passed} passed\n{}", failed.join("\n"));
}

#[test]
fn boost_mpi_keeps_derivatives() {
    // Debian builds it for Open MPI only.
    if is_open_mpi() {
        Program::compile("boost.cpp", &["-lboost_mpi", "-lboost_serialization"]).on(3).succeeds();
    }
}

#[test]
fn a_profiler_sees_the_calls_before_the_library_and_after_it() {
    let folder = tempfile::tempdir().unwrap();
    let profiler = folder.path().join("libprofiler.so");
    let mut mpicc = Command::new(env::var_os("MPICC").unwrap_or("mpicc".into()));
    succeed(mpicc.args(["-shared", "-fPIC", "-o"]).arg(&profiler).arg(PACKAGE.join("tests/programs/profiler.c")));
    let (profiler, library) = (profiler.to_str().unwrap(), PREFIX.join("lib/libampi.so"));
    for [first, second] in [[profiler, library.to_str().unwrap()], [library.to_str().unwrap(), profiler]] {
        let output = Program::compile("profiled.c", &["-Wl,--no-as-needed", first, second]).on(3).succeeds();
        assert_eq!(output.matches("the profiler saw 1\n").count(), 3, "{first} first: {output}");
    }
}

#[test]
fn a_refusal_ends_the_job_with_its_cause_by_default() {
    let output = Program::compile("profiled.c", &[]).on(3).args(["refused"]).fails();
    assert!(output.contains("`MPI_Allreduce`: this op is not defined for AMPI_REAL"), "{output}");
}

#[test]
fn a_variable_is_not_sent_to_another_job() {
    // Debian's MPICH cannot spawn.
    if is_open_mpi() {
        // Two jobs share no memory.
        let program = Program::compile("spawner.c", &[]);
        program.on(1).env("OMPI_MCA_btl", "self,tcp").env("OMPI_MCA_btl_tcp_if_include", "lo").succeeds();
    }
}

#[test]
fn a_program_without_the_header_is_not_taken_for_one_with_active_data() {
    Program::compile("plain.c", &[]).on(2).succeeds();
}
