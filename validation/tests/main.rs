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
        assert_eq!(validate(&HARD, checks).lines().last(), Some("113 passed, 0 failed"));
    }
}

#[test]
fn hard_cases_pass_with_every_message_sent_as_bytes() {
    let report = validate(&["--bytes", HARD[0], HARD[1]], false);
    assert_eq!(report.lines().last(), Some("113 passed, 0 failed"), "{report}");
}

/// The random programs that run here stop at this size, since megabytes take a minute in a debug build.
const LARGEST_KIB: usize = 128;

fn quick_program(seed: u64) -> Case {
    random::generate(seed, 1024 * LARGEST_KIB)
}

#[test]
fn random_programs_pass() {
    let largest = LARGEST_KIB.to_string();
    let report = validate(&["--random", "1..80", "--largest", &largest, "--shrink-time", "20"], false);
    assert_eq!(report.lines().last(), Some("80 passed, 0 failed"), "{report}");
    assert!(!report.contains("refuses"), "{report}");
}

#[test]
fn what_was_not_compared_is_reported() {
    let mut paused = square("paused");
    paused["steps"][1].as_array_mut().unwrap().extend([json!({"do": "pause"}), json!({"do": "resume"})]);
    // Both ranks send before they receive, which works only because MPI libraries buffer short messages.
    let mut eager = square("eager");
    eager["steps"][0].as_array_mut().unwrap().push(json!({"do": "receive", "receive": [], "from": 1}));
    eager["steps"][1].as_array_mut().unwrap().insert(0, json!({"do": "send", "send": [], "to": 0}));
    assert_eq!(
        validate_text(&lines(&[paused, eager, square("whole")]), "60"),
        "SKIPPED tangents and second order of 1 case(s) that pause: paused\n\
         SKIPPED second order of 1 case(s) that the serial interpreter refuses: eager\n\
         3 passed, 0 failed\n"
    );
}

/// Three ranks share a = 2 and own x = 1, 3 and 5. Each forms a x, squares it and takes that back, and then all sum
/// a x in so many copies. J is rank 0's sum, 9 a.
fn shared_rewound_and_copied(copies: usize) -> Value {
    let sum = json!({"do": "all_reduce", "op": "sum", "send": [1], "receive": [1], "in_place": true, "copies": copies});
    let steps = json!([
        {"do": "mul", "to": 1, "from": [0, 1]}, {"do": "mark"},
        {"do": "mul", "to": 1, "from": [1, 1]}, sum, {"do": "rewind"}, sum
    ]);
    json!({
        "name": "shared", "replicated": 1, "memory": [[2.0, 1.0], [2.0, 3.0], [2.0, 5.0]], "steps": vec![steps; 3],
        "seeds": [[0.0, 1.0], [0.0, 0.0], [0.0, 0.0]], "values": vec![[2.0, 18.0]; 3], "gradient": vec![[9.0, 2.0]; 3]
    })
}

#[test]
fn replicated_inputs_marks_rewinds_and_copies_give_the_gradient_worked_out_by_hand() {
    let case = shared_rewound_and_copied(1000);
    assert_eq!(reference::confirm(&serde_json::from_value(case.clone()).unwrap()), Ok(()));
    assert_eq!(validate_text(&lines(&[case]), "60"), "1 passed, 0 failed\n");
}

#[test]
fn the_interpreter_refuses_ranks_that_disagree_on_marks_or_copies() {
    for (pointer, value, cause) in [
        ("/steps/1/5/copies", json!(3), "another number of copies"),
        ("/steps/1/4/do", json!("mark"), "other marks and rewinds"),
        ("/steps/1/1", json!({"do": "delay", "microseconds": 0}), "the other side of a mark"),
    ] {
        let mut case = shared_rewound_and_copied(2);
        *case.pointer_mut(pointer).unwrap() = value;
        let error = reference::confirm(&serde_json::from_value(case).unwrap()).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

/// The sizes in bytes of what ranks send in a case's steps with copies.
fn enlarged_sizes(case: &Case) -> Vec<u64> {
    fn numbers(buffer: &Value) -> u64 {
        buffer.as_array().map_or(buffer.is_number().into(), |parts| parts.iter().map(numbers).sum())
    }
    let case = serde_json::to_value(case).unwrap();
    let steps = case["steps"].as_array().unwrap().iter().flat_map(|steps| steps.as_array().unwrap());
    steps.filter_map(|step| Some(8 * numbers(&step["send"]) * step["copies"].as_u64()?)).collect()
}

#[test]
fn random_programs_draw_sizes_from_bytes_to_megabytes() {
    let sizes: Vec<_> = (1..=80).flat_map(|seed| enlarged_sizes(&random::generate(seed, 4 << 20))).collect();
    for bytes in [128..256, 256..2048, 2048..4096, 4096..12_288, 12_288..65_536, 65_536..524_288, 524_288..8 << 20] {
        assert!(sizes.iter().any(|size| bytes.contains(size)), "none in {bytes:?}: {sizes:?}");
    }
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
    let cases: Vec<_> = (1..=80).map(quick_program).collect();
    assert!((1..=5).all(|ranks| cases.iter().any(|case| case.ranks() == ranks)));
    assert!(cases.iter().filter(|case| case.smooth).count() > 50);
    let text: String = cases.iter().map(Case::to_line).collect();
    let words = "add mul sin copy const pause delay send receive send_receive barrier broadcast gather scatter \
        all_gather all_to_all neighbor_all_gather neighbor_all_to_all reduce all_reduce scan exclusive_scan \
        reduce_scatter put get accumulate synchronous buffered ready probe any none self in_place persistent v w sum \
        product min max minloc maxloc hypot affine start cancel free wait_all wait_any wait_some test test_all \
        test_any test_some duplicate split cartesian graph intercommunicator merge elements structure content \
        composite partitions copies replicated mark rewind bytes";
    let missing: Vec<_> = words.split(' ').filter(|word| !text.contains(&format!("\"{word}\""))).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn shrinking_keeps_the_fault_and_little_else() {
    let fails = |case: &Case| case.to_line().contains("\"synchronous\"");
    let large = (1..).map(quick_program).find(|case| case.ranks() == 3 && case.step_count() > 100 && fails(case));
    let small = shrink::shrink(large.unwrap(), |candidates| candidates.iter().position(fails));
    assert!(fails(&small) && reference::confirm(&small).is_ok());
    assert!(small.step_count() <= 12, "{}", small.to_line());
}
