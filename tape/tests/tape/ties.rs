//! Exact ties are counted and located.

use ampi_tape::{Arithmetic, Float, Real, Tape, parallel, pause, preaccumulate, region};
use approx::{abs_diff_eq, relative_eq, ulps_eq};
use num_complex::Complex;
use num_traits::Zero;

#[test]
fn every_kind_of_comparison_counts_its_tie_and_keeps_its_answer() {
    type Comparison = fn(Real, Real) -> bool;
    let comparisons: [(Comparison, bool); 17] = [
        (|a, b| a == b, true),
        (|a, b| a != b, false),
        (|a, b| a < b, false),
        (|a, b| a <= b, true),
        (|a, b| a > b, false),
        (|a, b| a >= b, true),
        (|a, b| a == b.value(), true),
        (|a, b| a < b.value(), false),
        (|a, b| a.partial_cmp(&b).unwrap().is_eq(), true),
        (|a, b| (a - b).is_zero(), true),
        (|a, b| a.less_equal(b), true),
        (|a, b| a.min(b).is_finite(), true),
        (|a, b| Float::max(a, b).is_finite(), true),
        (|a, b| Float::clamp(a, b, Real::constant(9.0)).is_finite(), true),
        (|a, b| abs_diff_eq!(a, b), true),
        (|a, b| relative_eq!(a, b), true),
        (|a, b| ulps_eq!(a, b), true),
    ];
    for (index, (compare, answer)) in comparisons.into_iter().enumerate() {
        let tape = Tape::new();
        let [x, equal, other] = tape.input(&[2.0, 2.0, 3.0]);
        compare(x, other);
        assert_eq!(tape.statistics().ties, 0, "comparison {index}");
        assert_eq!([compare(x, equal), compare(x, Real::constant(2.0))], [answer; 2], "comparison {index}");
        assert_eq!(tape.statistics().ties, 2, "comparison {index}");
        assert_eq!(tape.statistics().tie_places, []);
    }
}

#[test]
fn a_tie_that_cannot_lose_a_derivative_is_not_counted() {
    let stale = Tape::new().input(&2.0);
    let tape = Tape::new();
    let x = tape.input(&2.0);
    let copy = x;
    assert!(stale == 2.0 && Real::<f64>::constant(2.0) == 2.0 && x == copy);
    let _paused = pause();
    assert!(x == 2.0);
    assert_eq!(tape.statistics().ties, 0);
}

#[test]
fn ties_in_nested_recordings_and_on_other_threads_count_for_the_caller() {
    let tape = Tape::new();
    tape.set_locate_ties(true);
    let x = tape.input(&2.0);
    let shortcut = |at: usize| if x == at as f64 { Real::ZERO } else { x - at as f64 };
    preaccumulate(|| shortcut(2));
    parallel::map(300, |i| shortcut(i % 3));
    let statistics = tape.statistics();
    assert_eq!((statistics.ties, statistics.tie_places.len(), statistics.tie_places[0].count), (101, 1, 101));
}

#[test]
fn a_tie_in_another_crate_is_traced_to_each_of_the_users_lines() {
    let tape = Tape::new();
    tape.set_locate_ties(true);
    let z = Complex::new(Real::constant(4.0), tape.input(&0.0));
    let _roots = region("roots");
    let first = (z.sqrt(), line!()).1;
    let second = (z.sqrt(), line!()).1;
    let own = (z.im < 0.0, line!()).1;
    let places = tape.statistics().tie_places;
    assert_eq!(places.len(), 3, "{places:?}");
    for (place, line) in places.iter().zip([first, second, own]) {
        assert!(place.caller.as_ref().unwrap().contains(&format!("ties.rs:{line}:")), "{place}");
        assert_eq!(place.comparison.contains("num-complex"), line != own, "{place}");
    }
    assert_eq!(places[2].to_string(), format!(r#"1 exact tie at {}, in region "roots""#, places[2].comparison));
}
