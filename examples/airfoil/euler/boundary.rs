//! The boundary conditions. Normals point out of the fluid.

use ampi::Arithmetic;

use super::gas::{GAMMA, Gas, State, dot, polar};
use super::roe;

/// The flux into the far field, whose state follows from the Riemann invariants that enter and leave.
///
/// The free `stream` has a density and a pressure of 1, and its velocity decides which invariants enter.
#[inline(always)]
pub fn farfield<T: Arithmetic>(inside: Gas<T>, stream: [T; 2], normal: [T; 2]) -> State<T> {
    let (_, n) = polar(normal);
    let (q_stream, c_stream) = (dot(stream, n), GAMMA.sqrt());
    let (q_inside, c_inside) = (dot(inside.velocity, n), inside.sound_speed());
    let if_leaving = |speed: T, inside: T, stream: T| T::select(speed.greater(T::constant(0.0)), inside, stream);
    let invariant = |sign: f64| {
        let factor = sign * 2.0 / (GAMMA - 1.0);
        if_leaving(q_stream + sign * c_stream, q_inside + c_inside * factor, q_stream + c_stream * factor)
    };
    let (plus, minus) = (invariant(1.0), invariant(-1.0));
    let (q, c) = ((plus + minus) * 0.5, (plus - minus) * ((GAMMA - 1.0) / 4.0));

    let carried = [0, 1].map(|axis| if_leaving(q_stream, inside.velocity[axis], stream[axis]));
    let entropy = if_leaving(q_stream, inside.density.powf(T::constant(GAMMA)) / inside.pressure, T::constant(1.0));
    let temperature = c * c / GAMMA;
    let density = (entropy * temperature).powf(T::constant(1.0 / (GAMMA - 1.0)));
    let turn = q - dot(carried, n);
    let outside = Gas::new(density, [carried[0] + turn * n[0], carried[1] + turn * n[1]], density * temperature);
    roe::flux(inside, outside, normal, roe::STANDARD)
}

/// A wall point's residual. Its equation for the momentum normal to the wall is replaced by: that momentum is zero.
#[inline(always)]
pub fn wall<T: Arithmetic>(state: State<T>, balance: State<T>, normal: [T; 2]) -> State<T> {
    let (_, n) = polar(normal);
    let change = dot([state[1] - balance[1], state[2] - balance[2]], n);
    [balance[0], balance[1] + change * n[0], balance[2] + change * n[1], balance[3]]
}
