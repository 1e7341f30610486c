//! Smooth changes of camber and thickness, and the mesh deformation that follows them.
//!
//! Points move in y only. The camber line gains a Bernstein polynomial that vanishes at both ends. The thickness is
//! multiplied by the exponential of another, so it stays positive, and rescaled, so its maximum stays as it was.

use ampi::{Communicator, Real, Scalar};
use anyhow::{Result, bail};

use crate::mesh::{Mesh, points_of, range};

/// The number of parameters for the camber. The thickness has as many.
const MODES: usize = 10;
pub const PARAMETERS: usize = 2 * MODES;
/// What one unit of a parameter does, chosen so that all change the wall and the drag about equally.
const CAMBER_PER_UNIT: f64 = 0.01;
const LOG_THICKNESS_PER_UNIT: f64 = 0.3;
/// How many chords from the wall points still move.
const REACH: f64 = 2.0;

/// A vertical cut through the airfoil at one of its points.
#[derive(Clone, Copy, ampi::Structure)]
struct Station {
    position: [f64; 2],
    /// From 0 at the leading edge to 1 at the trailing edge.
    along: f64,
    above_camber: f64,
    thickness: f64,
}

/// The wall of the initial design, which every rank holds.
#[derive(ampi::Structure)]
pub struct Profile {
    stations: Vec<Station>,
    chord: f64,
    reach: f64,
}

impl Profile {
    pub fn new(mesh: &Mesh) -> Result<Self> {
        let wall: Vec<_> = points_of(&mesh.wall).into_iter().map(|point| mesh.points[point]).collect();
        let (front, back) = range(wall.iter().map(|point| point[0]));
        let station = |&[x, y]: &[f64; 2]| {
            let segments = mesh.wall.iter().map(|ends| ends.map(|point| mesh.points[point]));
            let crossed = segments.filter(|[a, b]| a[0] != b[0] && (a[0] - x) * (b[0] - x) <= 0.0);
            let (low, high) = range(crossed.map(|[a, b]| a[1] + (b[1] - a[1]) * (x - a[0]) / (b[0] - a[0])));
            let along = (x - front) / (back - front);
            Station { position: [x, y], along, above_camber: y - (low + high) / 2.0, thickness: high - low }
        };
        if !matches!(&mesh.wall_chains()[..], [chain] if chain.first() == chain.last()) {
            bail!("--optimize needs one closed airfoil, and this mesh's wall is open or has several parts");
        }
        let farfield = mesh.farfield.iter().map(|ends| mesh.points[ends[0]]);
        let (gap, _) = range(farfield.flat_map(|far| wall.iter().map(move |&near| distance2(far, near))));
        let chord = back - front;
        Ok(Self { stations: wall.iter().map(station).collect(), chord, reach: gap.sqrt().min(REACH * chord) })
    }

    /// The greatest vertical thickness, in chords.
    pub fn thickness(&self) -> f64 {
        range(self.stations.iter().map(|station| station.thickness)).1 / self.chord
    }

    /// Takes a point's place along and across the airfoil from the wall, by inverse distance weighting.
    fn anchor(&self, position: [f64; 2]) -> Anchor {
        let (mut total, mut along, mut above_camber, mut nearest) = (0.0, 0.0, 0.0, f64::INFINITY);
        for station in &self.stations {
            let distance2 = distance2(position, station.position) / self.chord.powi(2);
            if distance2 == 0.0 {
                return Anchor { position, along: station.along, above_camber: station.above_camber, share: 1.0 };
            }
            let weight = distance2.powi(-2);
            total += weight;
            along += weight * station.along;
            above_camber += weight * station.above_camber;
            nearest = nearest.min(distance2);
        }
        let away = (nearest.sqrt() * self.chord / self.reach).min(1.0);
        let share = 1.0 - away * away * (3.0 - 2.0 * away);
        Anchor { position, along: along / total, above_camber: above_camber / total, share }
    }
}

/// How a mesh point follows the wall.
struct Anchor {
    position: [f64; 2],
    along: f64,
    above_camber: f64,
    /// How much of the wall's movement it follows: from 1 on the wall to 0 at the distance `reach`.
    share: f64,
}

/// Maps shape parameters to the coordinates of some of the mesh's points.
pub struct Deformation<'a> {
    profile: &'a Profile,
    anchors: Vec<Anchor>,
}

impl<'a> Deformation<'a> {
    pub fn new(profile: &'a Profile, points: &[[f64; 2]]) -> Self {
        Self { profile, anchors: points.iter().map(|&point| profile.anchor(point)).collect() }
    }

    /// Parameters of zero give the initial mesh.
    pub fn points<T: Scalar>(&self, parameters: &[T]) -> Vec<[T; 2]> {
        let Profile { stations, chord, .. } = self.profile;
        let (camber, thickness) = parameters.split_at(MODES);
        let stretch = |along| (bernstein(thickness, 0, along) * LOG_THICKNESS_PER_UNIT).exp();
        let thickest =
            stations.iter().map(|station| stretch(station.along) * station.thickness).fold(T::zero(), T::max);
        let rescale = thickest.recip() * (self.profile.thickness() * chord);
        let moved = |&Anchor { position: [x, y], along, above_camber, share }: &Anchor| {
            let bend = bernstein(camber, 1, along) * (CAMBER_PER_UNIT * chord);
            let swell = (stretch(along) * rescale - 1.0) * above_camber;
            [T::constant(x), (bend + swell) * share + y]
        };
        self.anchors.iter().map(moved).collect()
    }

    /// Turns a gradient by the coordinates of each rank's points into one by the parameters, which all ranks share.
    pub fn pull_back(&self, world: &Communicator, parameters: &[f64], by_points: &[[f64; 2]]) -> Result<Vec<f64>> {
        let recording = world.record()?;
        let parameters = recording.replicated_input(parameters);
        let points = self.points(&parameters);
        let share: Real =
            points.as_flattened().iter().zip(by_points.as_flattened()).map(|(&x, &weight)| x * weight).sum();
        Ok(recording.gradient_of_sum(share)?.of(&parameters)?)
    }
}

/// The polynomial with these Bernstein coefficients, and `padding` zeros before and after them.
fn bernstein<T: Scalar>(coefficients: &[T], padding: usize, x: f64) -> T {
    let degree = (coefficients.len() + 2 * padding - 1) as i32;
    let binomial = |k: i32| (0..k).map(|j| f64::from(degree - j) / f64::from(j + 1)).product::<f64>();
    let basis = (padding as i32..).map(|k| binomial(k) * x.powi(k) * (1.0 - x).powi(degree - k));
    coefficients.iter().zip(basis).fold(T::zero(), |sum, (&coefficient, basis)| sum + coefficient * basis)
}

fn distance2(a: [f64; 2], b: [f64; 2]) -> f64 {
    (a[0] - b[0]).powi(2) + (a[1] - b[1]).powi(2)
}
