//! Kernels and loops, against the operator level, differences and derivatives worked out by hand.

mod edge_cases;
mod fields;
mod grids;
mod operations;
mod random_kernels;
mod residual;

/// Repeatable numbers between 0 and 1.
fn noise(index: usize) -> f64 {
    ((index as f64 + 1.0) * 12.9898).sin().abs() * 437.585 % 1.0
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        let is_same = found == expected || (found.is_nan() && expected.is_nan());
        let is_near = expected.is_finite() && (found - expected).abs() <= tolerance * expected.abs().max(1.0);
        assert!(is_same || is_near, "at {index}: {found} for {expected}");
    }
}
