//! Roe's first-order flux.

use ampi::{Arithmetic, Kernel};

use super::edges::both_ways;
use super::gas::{GAMMA, Gas, State, dot, polar};

/// How strongly the flux damps each wave.
#[derive(Clone, Copy)]
pub struct Damping {
    /// A wave is damped by this share of its own speed.
    pub upwind: f64,
    /// The entropy fix: at least this share of the fastest wave's speed.
    pub least: f64,
}

pub const STANDARD: Damping = Damping { upwind: 1.0, least: 0.001 };

/// The flux through a face whose `normal` points from `left` to `right`.
#[inline(always)]
pub fn flux<T: Arithmetic>(left: Gas<T>, right: Gas<T>, normal: [T; 2], damping: Damping) -> State<T> {
    let (size, n) = polar(normal);
    let ratio = (right.density / left.density).sqrt();
    let share = (ratio + 1.0).recip();
    let average = {
        #[inline(always)]
        |left: T, right: T| (left + ratio * right) * share
    };
    let density = ratio * left.density;
    let v = [average(left.velocity[0], right.velocity[0]), average(left.velocity[1], right.velocity[1])];
    let enthalpy = average(left.enthalpy, right.enthalpy);
    let kinetic = dot(v, v) * 0.5;
    let c2 = (enthalpy - kinetic) * (GAMMA - 1.0);
    let (c, q) = (c2.sqrt(), dot(v, n));

    let jump_v = [right.velocity[0] - left.velocity[0], right.velocity[1] - left.velocity[1]];
    let (jump_q, jump_p) = (dot(jump_v, n), right.pressure - left.pressure);
    let shear = [jump_v[0] - jump_q * n[0], jump_v[1] - jump_q * n[1]];

    let slowest = (q.abs() + c) * damping.least;
    let speed = {
        #[inline(always)]
        |wave: T| (wave.abs() * damping.upwind).max(slowest)
    };
    let over_c2 = c2.recip();
    let entropy = speed(q) * (right.density - left.density - jump_p * over_c2);
    let vorticity = speed(q) * density;
    let forward = speed(q + c) * (jump_p + density * c * jump_q) * over_c2 * 0.5;
    let backward = speed(q - c) * (jump_p - density * c * jump_q) * over_c2 * 0.5;
    let (acoustic, thrust) = (forward + backward, (forward - backward) * c);
    let mass = entropy + acoustic;

    let (from_left, from_right) = (left.flux(normal), right.flux(normal));
    let total = {
        #[inline(always)]
        |k: usize, dissipation: T| (from_left[k] + from_right[k] - size * dissipation) * 0.5
    };
    [
        total(0, mass),
        total(1, mass * v[0] + vorticity * shear[0] + thrust * n[0]),
        total(2, mass * v[1] + vorticity * shear[1] + thrust * n[1]),
        total(3, entropy * kinetic + vorticity * dot(v, shear) + acoustic * enthalpy + thrust * q),
    ]
}

/// The flux of an edge, from the states at its ends and its normal.
pub struct Flux;

impl Kernel for Flux {
    type Input<A: Arithmetic> = ([State<A>; 2], [A; 2]);
    type Output<A: Arithmetic> = [State<A>; 2];

    #[inline(always)]
    fn evaluate<A: Arithmetic>(&self, ([left, right], normal): Self::Input<A>) -> Self::Output<A> {
        both_ways(flux(Gas::of(left), Gas::of(right), normal, STANDARD))
    }
}
