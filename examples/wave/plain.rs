//! The same waves as a plain program on one rank. It makes the recordings that the inversion has to explain.

use crate::survey::{Point, SPACING, Survey, TIME_STEP, pulse};

/// The pressure at each receiver, after each step.
pub fn observe(survey: &Survey, source: Point) -> Vec<Vec<f64>> {
    let (n, row) = (survey.side + 4, |[j, i]: Point| (j + 2) * (survey.side + 4) + i + 2);
    let points = (0..survey.side).flat_map(|j| (0..survey.side).map(move |i| [j, i]));
    let medium: Vec<_> = points.map(|at| (row(at), survey.true_speed(at), survey.damping(at))).collect();
    let (mut next, mut u) = (vec![0.0; n * n], vec![0.0; n * n]);
    let mut advance = |step: usize| {
        for &(c, speed, damping) in &medium {
            let near = u[c - 1] + u[c + 1] + u[c - n] + u[c + n];
            let far = u[c - 2] + u[c + 2] + u[c - 2 * n] + u[c + 2 * n];
            let laplacian = near * (4.0 / 3.0) - far * (1.0 / 12.0) - u[c] * 5.0;
            next[c] = u[c] + (u[c] - next[c]) * (1.0 - damping) + (speed * (TIME_STEP / SPACING)).powi(2) * laplacian;
        }
        next[row(source)] += pulse(step);
        std::mem::swap(&mut next, &mut u);
        survey.receivers().map(|at| u[row(at)]).collect()
    };
    (0..survey.steps()).map(&mut advance).collect()
}
