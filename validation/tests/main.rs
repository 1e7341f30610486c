//! Runs `validate` as a user would, and tests the parts that judge ampi.

use std::fs;
use std::process::Command;

use ampi_validation::{Case, random, reference, shrink};
use serde_json::{Value, json};

const HARD: [&str; 2] = ["tests/cases/hard.jsonl", "tests/cases/hard_extended.jsonl"];

/// The standard output, whose last line must agree with the status.
fn validate(arguments: &[&str], checks: bool) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_validate"));
    let output = command.args(arguments).env("AMPI_CHECKS", checks.to_string()).output().unwrap();
    let report = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.success(), report.ends_with(" 0 failed\n"), "{report}");
    report
}

fn validate_text(text: &str, time_limit: &str) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    validate(&[file.path().to_str().unwrap(), "--time-limit", time_limit], false)
}

/// Rank 0 sends the square of 3 to rank 1.
fn square(name: &str) -> Value {
    json!({
        "name": name, "memory": [[3.0], [0.0]], "seeds": [[0.0], [1.0]],
        "steps": [
            [{"do": "mul", "to": 0, "from": [0, 0]}, {"do": "send", "send": [0], "to": 1}],
            [{"do": "receive", "receive": [0], "from": 0}]
        ],
        "values": [[9.0], [9.0]], "gradient": [[6.0], [0.0]]
    })
}

fn spoiled(name: &str, pointer: &str, value: Value) -> Value {
    let mut case = square(name);
    *case.pointer_mut(pointer).unwrap() = value;
    case
}

fn lines(cases: &[Value]) -> String {
    cases.iter().map(|case| format!("{case}\n")).collect()
}

#[test]
fn hard_cases_pass_with_checks_off_and_on() {
    for checks in [false, true] {
        assert_eq!(validate(&HARD, checks), "113 passed, 0 failed\n");
    }
}

#[test]
fn random_programs_pass() {
    assert_eq!(validate(&["--random", "1..80", "--shrink-time", "20"], false), "80 passed, 0 failed\n");
}

#[test]
fn the_interpreter_gives_the_known_gradients() {
    assert_eq!(validate(&["--reference", HARD[0], HARD[1]], false), "113 passed, 0 failed\n");
    let wrong: Case = serde_json::from_value(spoiled("", "/gradient/0/0", json!(6.000001))).unwrap();
    assert!(reference::confirm(&wrong).unwrap_err().contains("gradient[0] is 6"));
}

#[test]
fn a_wrong_result_a_crash_and_a_hang_each_fail_one_case() {
    let cases = [
        spoiled("gradient", "/gradient/0/0", json!(6.000001)),
        spoiled("values", "/values/1/0", json!(9.000001)),
        spoiled("crash", "/steps/0/1/to", json!(7)),
        square("after the crash"),
        spoiled("hang", "/steps/0", json!([])),
        square("after the hang"),
    ];
    let report = validate_text(&lines(&cases), "3");
    for failure in ["gradient: rank 0", "values: rank 1", "crash: the job ended", "hang: no end within 3s"] {
        assert!(report.contains(&format!("FAILED {failure}")), "{report}");
    }
    assert!(report.ends_with("2 passed, 4 failed\n"), "{report}");
}

#[test]
fn a_line_that_is_no_case_is_a_failure_with_its_cause() {
    let cases = [
        spoiled("", "/steps/0/1/do", json!("teleport")),
        spoiled("", "/steps/0/1/send", json!([5])),
        spoiled("", "/seeds/1", json!([])),
    ];
    let saved_on_windows = format!("\u{feff}{}\n\n{}{{\"name\"", square("good"), lines(&cases)).replace('\n', "\r\n");
    let report = validate_text(&saved_on_windows, "60");
    for cause in ["3: unknown variant `teleport`", "4: rank 0 uses position 5", "5: `seeds` has another", "6: EOF"] {
        assert!(report.contains(&format!("line {cause}")), "{report}");
    }
    assert!(report.ends_with("1 passed, 4 failed\n"), "{report}");
}

#[test]
fn random_programs_draw_on_every_kind_of_step() {
    let cases: Vec<_> = (1..=80).map(random::generate).collect();
    assert!((1..=5).all(|ranks| cases.iter().any(|case| case.ranks() == ranks)));
    assert!(cases.iter().filter(|case| case.smooth).count() > 50);
    let text: String = cases.iter().map(Case::to_line).collect();
    let words = "add mul sin copy const pause delay send receive send_receive barrier broadcast gather scatter \
        all_gather all_to_all neighbor_all_gather neighbor_all_to_all reduce all_reduce scan exclusive_scan \
        reduce_scatter put get accumulate synchronous buffered ready probe any none self in_place persistent v w sum \
        product min max minloc maxloc hypot affine start cancel free wait_all wait_any wait_some test test_all \
        test_any test_some duplicate split cartesian graph intercommunicator merge elements structure content \
        composite partitions";
    let missing: Vec<_> = words.split(' ').filter(|word| !text.contains(&format!("\"{word}\""))).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn shrinking_keeps_the_fault_and_little_else() {
    let fails = |case: &Case| case.to_line().contains("\"synchronous\"");
    let large = (1..).map(random::generate).find(|case| case.ranks() == 3 && case.step_count() > 100 && fails(case));
    let small = shrink::shrink(large.unwrap(), |candidates| candidates.iter().position(fails));
    assert!(fails(&small) && reference::confirm(&small).is_ok());
    assert!(small.step_count() <= 12, "{}", small.to_line());
}
