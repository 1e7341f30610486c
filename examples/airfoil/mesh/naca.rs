//! A mesh for the NACA 0012 airfoil.

use std::f64::consts::TAU;

use super::Mesh;
use super::markers::{DEFAULT_FARFIELD, DEFAULT_WALL, Marker};

const FARFIELD_RADIUS: f64 = 20.0;
/// The foci of the elliptic coordinates: half the nose radius behind the nose, and the trailing edge.
const FOCI: [f64; 2] = [0.008, 1.0];

/// The four-digit series' formula, in the form that closes the trailing edge.
fn half_thickness(x: f64) -> f64 {
    0.6 * (0.2969 * x.sqrt() + x * (-0.126 + x * (-0.3516 + x * (0.2843 - 0.1036 * x))))
}

/// An O-grid of quadrilaterals with `around` points on each of `layers + 1` rings.
///
/// In elliptic coordinates the airfoil is nearly a coordinate line, so stepping outwards gives nearly square corners.
pub fn mesh(around: usize, layers: usize) -> Mesh {
    let (centre, focal) = ((FOCI[0] + FOCI[1]) / 2.0, (FOCI[1] - FOCI[0]) / 2.0);
    let outermost = (FARFIELD_RADIUS / focal).acosh();
    let point = |layer: usize, k: usize| {
        let x = (1.0 + (TAU * k.min(around - k) as f64 / around as f64).cos()) / 2.0;
        let [front, back] = FOCI.map(|focus| (x - focus).hypot(half_thickness(x)));
        let innermost = ((front + back) / (2.0 * focal)).max(1.0).acosh();
        let cosine = ((front - back) / (2.0 * focal)).clamp(-1.0, 1.0);
        let sine = if (2 * k).is_multiple_of(around) { 0.0 } else { (1.0 - cosine * cosine).sqrt() };
        let outwards = layer as f64 / layers as f64;
        let radial = innermost + (outermost - innermost) * outwards * (0.3 + 0.7 * outwards * outwards);
        let side = if 2 * k > around { -1.0 } else { 1.0 };
        [centre + focal * radial.cosh() * cosine, side * focal * radial.sinh() * sine]
    };
    let grid = |rings: usize| (0..rings).flat_map(|layer| (0..around).map(move |k| (layer, k)));
    let index = |layer: usize, k: usize| layer * around + k % around;
    let cell = |(layer, k)| vec![index(layer, k), index(layer + 1, k), index(layer + 1, k + 1), index(layer, k + 1)];
    Mesh {
        points: grid(layers + 1).map(|(layer, k)| point(layer, k)).collect(),
        cells: grid(layers).map(cell).collect(),
        wall: (0..around).map(|k| [index(0, k + 1), index(0, k)]).collect(),
        farfield: (0..around).map(|k| [index(layers, k), index(layers, k + 1)]).collect(),
        wall_markers: vec![Marker { name: DEFAULT_WALL.into(), segments: around }],
        farfield_markers: vec![Marker { name: DEFAULT_FARFIELD.into(), segments: around }],
        aoa_offset: 0.0,
    }
}
