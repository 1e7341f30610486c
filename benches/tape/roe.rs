//! Explicit steps of the 2-D Euler equations with Roe's flux: much arithmetic on each edge.

use std::array::from_fn;

use ampi::{Arithmetic, Field, Kernel, Map, Result, Scalar, parallel, preaccumulate};

use crate::workload::{Level, Objective, Workload, call, sum_of_squares, sum_of_squares_by_loops};

const N: usize = 300;
const STEPS: usize = 8;
const GAMMA: f64 = 1.4;
const TIME_STEP: f64 = 0.1;

/// The flux through an edge with this unit normal.
struct Flux([f64; 2]);

/// Density, both velocities, pressure and enthalpy.
#[inline(always)]
fn primitive<A: Arithmetic>([density, x, y, energy]: [A; 4]) -> [A; 5] {
    let volume = density.recip();
    let (u, v) = (x * volume, y * volume);
    let pressure = (energy - (x * u + y * v) * 0.5) * (GAMMA - 1.0);
    [density, u, v, pressure, (energy + pressure) * volume]
}

impl Kernel for Flux {
    type Input<A: Arithmetic> = [[A; 4]; 2];
    type Output<A: Arithmetic> = [A; 4];

    #[inline(always)]
    fn evaluate<A: Arithmetic>(&self, [left, right]: [[A; 4]; 2]) -> [A; 4] {
        let [nx, ny] = self.0;
        let ([rho_l, u_l, v_l, p_l, h_l], [rho_r, u_r, v_r, p_r, h_r]) = (primitive(left), primitive(right));
        let ratio = (rho_r / rho_l).sqrt();
        let (rho, share) = (ratio * rho_l, (ratio + 1.0).recip());
        let (u, v, h) = ((u_l + ratio * u_r) * share, (v_l + ratio * v_r) * share, (h_l + ratio * h_r) * share);
        let kinetic = (u * u + v * v) * 0.5;
        let c2 = (h - kinetic) * (GAMMA - 1.0);
        let (c, over_c2, q) = (c2.sqrt(), c2.recip(), u * nx + v * ny);

        let (q_l, q_r) = (u_l * nx + v_l * ny, u_r * nx + v_r * ny);
        let (jump_q, jump_p) = (q_r - q_l, p_r - p_l);
        let (shear_x, shear_y) = (u_r - u_l - jump_q * nx, v_r - v_l - jump_q * ny);
        let (speed, impact, half) = (q.abs(), rho * c * jump_q, over_c2 * 0.5);
        let (entropy, vorticity) = (speed * (rho_r - rho_l - jump_p * over_c2), speed * rho);
        let (forward, backward) = ((q + c).abs() * (jump_p + impact) * half, (q - c).abs() * (jump_p - impact) * half);
        let (acoustic, thrust) = (forward + backward, (forward - backward) * c);
        let mass = entropy + acoustic;

        let (m_l, m_r, p) = (rho_l * q_l, rho_r * q_r, p_l + p_r);
        let heat = entropy * kinetic + vorticity * (u * shear_x + v * shear_y) + acoustic * h + thrust * q;
        [
            (m_l + m_r - mass) * 0.5,
            (m_l * u_l + m_r * u_r + (p - thrust) * nx - mass * u - vorticity * shear_x) * 0.5,
            (m_l * v_l + m_r * v_r + (p - thrust) * ny - mass * v - vorticity * shear_y) * 0.5,
            (m_l * h_l + m_r * h_r - heat) * 0.5,
        ]
    }
}

/// What an edge adds to the residuals of its two ends.
struct Exchange<'a>(&'a Flux);

impl Kernel for Exchange<'_> {
    type Input<A: Arithmetic> = [[A; 4]; 2];
    type Output<A: Arithmetic> = [[A; 4]; 2];

    #[inline(always)]
    fn evaluate<A: Arithmetic>(&self, states: [[A; 4]; 2]) -> [[A; 4]; 2] {
        let flux = self.0.evaluate(states);
        [flux, [-flux[0], -flux[1], -flux[2], -flux[3]]]
    }
}

/// What a step adds to a point's state, given its residual.
struct Change;

impl Kernel for Change {
    type Input<A: Arithmetic> = [A; 4];
    type Output<A: Arithmetic> = [A; 4];

    #[inline(always)]
    fn evaluate<A: Arithmetic>(&self, residual: [A; 4]) -> [A; 4] {
        from_fn(|k| residual[k] * -TIME_STEP)
    }
}

/// The edges of one direction.
struct Family {
    flux: Flux,
    edges: Vec<[usize; 2]>,
    map: Map<2>,
}

pub struct Roe([Family; 2]);

impl Roe {
    pub fn new() -> Self {
        Self([([0.8, 0.6], [1, 0]), ([-0.6, 0.8], [0, 1])].map(|(normal, [di, dj])| {
            let edges: Vec<_> = (0..N * N).map(|c| [c, (c / N + dj) % N * N + (c + di) % N]).collect();
            Family { flux: Flux(normal), map: Map::new(edges.iter().copied()), edges }
        }))
    }

    /// All steps, with `flux_of` for each edge.
    #[inline(always)]
    fn advance<T: Scalar>(&self, state: &mut [[T; 4]], flux_of: impl Fn(&Flux, [[T; 4]; 2]) -> [T; 4]) {
        let mut residual = vec![[T::zero(); 4]; state.len()];
        for _ in 0..STEPS {
            for Family { flux, edges, .. } in &self.0 {
                for &[a, b] in edges {
                    let flux = flux_of(flux, [state[a], state[b]]);
                    residual[a].iter_mut().zip(flux).for_each(|(sum, flux)| *sum += flux);
                    residual[b].iter_mut().zip(flux).for_each(|(sum, flux)| *sum -= flux);
                }
            }
            for (q, residual) in state.as_flattened_mut().iter_mut().zip(residual.as_flattened_mut()) {
                *q -= std::mem::take(residual) * TIME_STEP;
            }
        }
    }

    /// The same steps as parallel maps, over the edges and then over the points.
    pub fn objective_in_threads<T: Scalar, const KERNELS: bool>(&self, mut state: Vec<[T; 4]>) -> T {
        for _ in 0..STEPS {
            let [along_i, along_j] = self.0.each_ref().map(|Family { flux, edges, .. }| {
                parallel::map(N * N, |edge| call::<_, T, KERNELS>(flux, edges[edge].map(|end| state[end])))
            });
            state = parallel::map(N * N, |c| {
                let (west, south) = (c / N * N + (c + N - 1) % N, (c + N * N - N) % (N * N));
                let residual = |k: usize| along_i[c][k] - along_i[west][k] + along_j[c][k] - along_j[south][k];
                from_fn(|k| state[c][k] - residual(k) * TIME_STEP)
            });
        }
        parallel::reduce(N * N, |c| state[c].iter().map(|&q| q * q).sum::<T>(), |a, b| a + b).unwrap_or_default()
    }
}

impl Workload<1, 4> for Roe {
    const LEVELS: &[Level] = &[Level::Operators, Level::Preaccumulated, Level::Kernel, Level::Loop];
    const PREACCUMULATED: Option<Objective<Self, 1, 4>> = Some(|roe, [mut state]| {
        roe.advance(&mut state, |flux, ends| preaccumulate(|| flux.evaluate(ends)));
        sum_of_squares::<_, 4, false>(&[state])
    });

    fn start(&self) -> [Vec<[f64; 4]>; 1] {
        let waves = (0..N * N).map(|c| (0.01 * c as f64).sin());
        [waves.map(|s| [1.0 + 0.1 * s, 0.5 + 0.1 * s, 0.2 + 0.1 * s, 2.5 + 0.2 * s]).collect()]
    }

    #[inline(always)]
    fn objective<T: Scalar, const KERNELS: bool>(&self, [mut state]: [Vec<[T; 4]>; 1]) -> T {
        self.advance(
            &mut state,
            #[inline(always)]
            |flux, ends| call::<_, T, KERNELS>(flux, ends),
        );
        sum_of_squares::<T, 4, KERNELS>(&[state])
    }

    fn objective_by_loops<T: Scalar>(&self, [mut state]: [Field<T, 4>; 1]) -> Result<T> {
        for _ in 0..STEPS {
            let mut residual = Field::zeros(N * N);
            for Family { flux, map, .. } in &self.0 {
                Exchange(flux).for_each(state.read(map), residual.increment(map))?;
            }
            Change.for_each(residual.read(..), state.increment(..))?;
        }
        sum_of_squares_by_loops(&[state])
    }
}
