//! The central scheme of Jameson, Schmidt and Turkel.

use ampi::{Arithmetic, Field, Kernel, Map, Result, Scalar};

use super::edges::{Edges, both_ways};
use super::gas::{Gas, State, dot};
use super::metrics::Normals;
use crate::domain::Domain;

/// The coefficients of the dissipation: of second differences, which act at shocks, and of fourth ones elsewhere.
const SECOND: f64 = 0.5;
const FOURTH: f64 = 0.02;
/// The exponent by which stretched cells scale the dissipation.
const STRETCHING: f64 = 0.3;

/// Density, velocity, pressure, enthalpy and the speed of sound.
type Primitive<T> = [T; 6];
/// Over a point's neighbours: differences of the four damped variables, differences and sums of pressure, wave speeds.
type Sums<T> = [T; 7];
/// The differences of the damped variables, the shock sensor, and the wave speeds to the power of [`STRETCHING`].
type Sensor<T> = [T; 6];

#[inline(always)]
fn primitive<T: Arithmetic>(state: State<T>) -> Primitive<T> {
    let gas = Gas::of(state);
    [gas.density, gas.velocity[0], gas.velocity[1], gas.pressure, gas.enthalpy, gas.sound_speed()]
}

/// The state with enthalpy in place of energy, which keeps a steady flow's enthalpy uniform.
#[inline(always)]
fn damped<T: Arithmetic>([density, u, v, _, enthalpy, _]: Primitive<T>) -> State<T> {
    [density, density * u, density * v, density * enthalpy]
}

#[inline(always)]
fn wave_speed<T: Arithmetic>(a: Primitive<T>, b: Primitive<T>, normal: [T; 2]) -> T {
    (dot([a[1] + b[1], a[2] + b[2]], normal).abs() + (a[5] + b[5]) * dot(normal, normal).sqrt()) * 0.5
}

/// What an edge adds to the sums at its ends. `counts` is 0 where a boundary point ignores an interior neighbour.
#[inline(always)]
fn neighbour_sums<T: Arithmetic>([a, b]: [Primitive<T>; 2], normal: [T; 2], counts: [T; 2]) -> [Sums<T>; 2] {
    let (speed, from, to) = (wave_speed(a, b, normal), damped(a), damped(b));
    let jump = [to[0] - from[0], to[1] - from[1], to[2] - from[2], to[3] - from[3], b[3] - a[3]];
    let share = |count: T, signed: T| {
        [
            jump[0] * signed,
            jump[1] * signed,
            jump[2] * signed,
            jump[3] * signed,
            jump[4] * signed,
            (a[3] + b[3]) * count,
            speed,
        ]
    };
    [share(counts[0], counts[0]), share(counts[1], -counts[1])]
}

#[inline(always)]
fn sensor<T: Arithmetic>([l0, l1, l2, l3, difference, sum, speeds]: Sums<T>) -> Sensor<T> {
    [l0, l1, l2, l3, difference.abs() / sum, speeds.powf(T::constant(STRETCHING))]
}

/// An edge's central flux plus its dissipation. `scale` corrects for the number of neighbours at the two ends.
#[inline(always)]
fn flux<T: Arithmetic>([a, b]: [Primitive<T>; 2], [at_a, at_b]: [Sensor<T>; 2], normal: [T; 2], scale: T) -> State<T> {
    let mean = |k: usize| (a[k] + b[k]) * 0.5;
    let central =
        Gas { density: mean(0), velocity: [mean(1), mean(2)], pressure: mean(3), enthalpy: mean(4) }.flux(normal);
    let strength =
        (wave_speed(a, b, normal) * 4.0).powf(T::constant(1.0 - STRETCHING)) * at_a[5] * at_b[5] / (at_a[5] + at_b[5]);
    let second = scale * (at_a[4] + at_b[4]) * (SECOND / 2.0);
    let fourth = T::constant(0.0).max(-second + FOURTH) * scale * scale * 0.25;
    let (from, to) = (damped(a), damped(b));
    let total = |k: usize| central[k] + strength * (second * (from[k] - to[k]) - fourth * (at_a[k] - at_b[k]));
    [total(0), total(1), total(2), total(3)]
}

/// Makes each function a [`Kernel`] for the loops.
macro_rules! kernels {
    ($($name:ident: |$input:tt: $input_type:ty| -> $output_type:ty $body:block)*) => {$(
        struct $name;

        impl Kernel for $name {
            type Input<A: Arithmetic> = $input_type;
            type Output<A: Arithmetic> = $output_type;

            #[inline(always)]
            fn evaluate<A: Arithmetic>(&self, $input: $input_type) -> $output_type $body
        }
    )*};
}

kernels! {
    Primitives: |state: State<A>| -> Primitive<A> { primitive(state) }
    NeighbourSums: |(ends, normal, [at_a, at_b, _]): ([Primitive<A>; 2], [A; 2], [A; 3])| -> [Sums<A>; 2] {
        neighbour_sums(ends, normal, [at_a, at_b])
    }
    FarfieldSpeed: |([state], normal): ([State<A>; 1], [A; 2])| -> [Sums<A>; 1] {
        let zero = A::constant(0.0);
        [[zero, zero, zero, zero, zero, zero, Gas::of(state).spectral_radius(normal)]]
    }
    Sensors: |sums: Sums<A>| -> Sensor<A> { sensor(sums) }
    Flux: |(ends, sensors, normal, [_, _, scale]): ([Primitive<A>; 2], [Sensor<A>; 2], [A; 2], [A; 3])| -> [State<A>; 2] {
        both_ways(flux(ends, sensors, normal, scale))
    }
}

/// What the scheme needs of the mesh.
pub struct Weights<T: Scalar> {
    /// For the interior and the cut edges: whether each end counts the other, and the scale of the dissipation.
    edges: [Field<T, 3>; 2],
    owned: usize,
    farfield: Map<1>,
    farfield_normals: Field<T, 2>,
}

impl<T: Scalar> Weights<T> {
    pub fn new(domain: &Domain, normals: &Normals<T>) -> Self {
        let counts = |a: usize, b: usize| f64::from(!domain.on_boundary[a] || domain.on_boundary[b]);
        let share = |point: usize| 3.0 / f64::from(domain.degree[point]);
        let weights = |&[a, b]: &[usize; 2]| [counts(a, b), counts(b, a), share(a) + share(b)];
        Self {
            edges: [&domain.interior, &domain.cut]
                .map(|edges| Field::constant(&edges.iter().map(weights).collect::<Vec<_>>())),
            owned: domain.owned(),
            farfield: domain.farfield.iter().map(|&point| [point]).collect(),
            farfield_normals: Field::new(&normals.farfield),
        }
    }
}

/// Adds the edges' fluxes to `balance`. They need points two edges away, so the halo is exchanged twice.
pub fn add_fluxes<T: Scalar>(
    edges: &Edges<T>,
    weights: &Weights<T>,
    state: &Field<T, 4>,
    balance: &mut Field<T, 4>,
) -> Result<()> {
    let (mut primitives, mut sums, mut sensors) =
        (Field::zeros(state.len()), Field::zeros(state.len()), Field::zeros(state.len()));
    let own = || 0..weights.owned;
    Primitives.for_each(state.read(own()), primitives.write(own()))?;
    edges.visit(&mut primitives, |set, edges, primitives| {
        let arguments = (primitives.read(&edges.ends), edges.normals.read(..), weights.edges[set].read(..));
        NeighbourSums.for_each(arguments, sums.increment(&edges.ends))
    })?;
    FarfieldSpeed.for_each(
        (state.read(&weights.farfield), weights.farfield_normals.read(..)),
        sums.increment(&weights.farfield),
    )?;
    Sensors.for_each(sums.read(own()), sensors.write(own()))?;
    edges.visit(&mut sensors, |set, edges, sensors| {
        let (ends, sensors) = (primitives.read(&edges.ends), sensors.read(&edges.ends));
        Flux.for_each(
            (ends, sensors, edges.normals.read(..), weights.edges[set].read(..)),
            balance.increment(&edges.ends),
        )
    })
}
