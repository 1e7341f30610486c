//! Compiles the manual's programs in C and C++, and runs each on three ranks.

use std::fmt::Write;
use std::fs;

use crate::harness::{PACKAGE, Program};

/// The blocks of code in `language` that are whole programs.
fn programs(pages: &[&str], language: &str) -> Vec<String> {
    let of_page = |page: &&str| {
        let text = fs::read_to_string(PACKAGE.join("../docs").join(page)).unwrap();
        let blocks = text.split("```").filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
        let whole: Vec<_> = blocks.filter(|block| block.contains("int main(")).map(String::from).collect();
        assert!(!whole.is_empty(), "{page} has no program");
        whole
    };
    pages.iter().flat_map(of_page).collect()
}

fn compile(source: &str, extension: &str) -> Program {
    let file = tempfile::Builder::new().suffix(extension).tempfile().unwrap();
    fs::write(&file, source).unwrap();
    Program::compile(file.path(), &["-fopenmp"])
}

#[test]
fn the_programs_in_c_run() {
    for program in programs(&["c.md"], "c") {
        compile(&program, ".c").on(3).succeeds();
    }
}

/// The headers take most of the time to compile. So all go into one file, each in a namespace of its own.
#[test]
fn the_programs_in_cxx_run() {
    let programs = programs(
        &["../README.md", "cxx-tutorial.md", "cxx-recordings.md", "cxx-drivers.md", "cxx-threads.md", "cxx-mpi.md"],
        "cpp",
    );
    let (mut source, mut calls) = (String::from("#include <cstdlib>\n"), String::new());
    for (number, program) in programs.iter().enumerate() {
        let (includes, code): (Vec<_>, Vec<_>) = program.lines().partition(|line| line.starts_with("#include"));
        writeln!(source, "{}\nnamespace page_{number} {{\n{}\n}}", includes.join("\n"), code.join("\n")).unwrap();
        writeln!(calls, "if (std::atoi(argv[1]) == {number}) return page_{number}::main(1, argv);").unwrap();
    }
    let all = compile(&format!("{source}int main(int, char** argv) {{\n{calls}return 1;\n}}\n"), ".cpp");
    for number in 0..programs.len() {
        all.on(3).args([number.to_string()]).succeeds();
    }
}
