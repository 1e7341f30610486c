//! The experiment: a square of rock, with a ring of receivers and sources in it. Units are metres and seconds.

use std::f64::consts::{PI, TAU};

pub const SPACING: f64 = 10.0;
pub const TIME_STEP: f64 = 0.002;
/// The speed of sound in the rock around the two lenses.
pub const BACKGROUND: f64 = 2000.0;
const FREQUENCY: f64 = 15.0;
/// So many points along each edge absorb the waves.
const SPONGE: usize = 10;
const RECEIVERS: usize = 48;

pub type Point = [usize; 2];

pub struct Survey {
    /// The points along each side.
    pub side: usize,
    pub shots: usize,
}

impl Survey {
    /// Enough for a wave to cross the ring.
    pub fn steps(&self) -> usize {
        ((self.side as f64 * SPACING / BACKGROUND + 1.0 / FREQUENCY) / TIME_STEP) as usize
    }

    fn on_ring(&self, turns: f64) -> Point {
        let (centre, (sin, cos)) = (self.side as f64 / 2.0, (turns * TAU).sin_cos());
        [sin, cos].map(|along| (centre + (centre - SPONGE as f64 - 1.0) * along) as usize)
    }

    pub fn sources(&self) -> impl Iterator<Item = Point> {
        (0..self.shots).map(|shot| self.on_ring((shot as f64 + 0.3) / self.shots as f64))
    }

    pub fn receivers(&self) -> impl Iterator<Item = Point> {
        (0..RECEIVERS).map(|receiver| self.on_ring(receiver as f64 / RECEIVERS as f64))
    }

    /// The share of its rate of change that the pressure loses in a step.
    pub fn damping(&self, point: Point) -> f64 {
        let depth = |index: usize| SPONGE.saturating_sub(index.min(self.side - 1 - index)) as f64 / SPONGE as f64;
        point.map(|index| 0.2 * depth(index).powi(2)).iter().sum()
    }

    /// The speed that the inversion is to find: a fast lens and a slow one.
    pub fn true_speed(&self, point: Point) -> f64 {
        let [y, x] = point.map(|index| index as f64 / self.side as f64);
        let lens = |along: f64, across: f64| (-(along * along + across * across).powi(2)).exp();
        BACKGROUND
            * (1.0 + 0.08 * lens((x - 0.42) / 0.16, (y - 0.38) / 0.08)
                - 0.06 * lens((x - 0.6) / 0.09, (y - 0.62) / 0.09))
    }
}

/// What a source adds in a step: Ricker's wavelet.
pub fn pulse(step: usize) -> f64 {
    let phase = (PI * (step as f64 * TIME_STEP * FREQUENCY - 1.0)).powi(2);
    (1.0 - 2.0 * phase) * (-phase).exp()
}
