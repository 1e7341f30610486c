//! Upwind steps of the 2-D viscous Burgers equations: little arithmetic on much data.

use ampi::{Arithmetic, Field, Grid, Kernel, Result, Scalar, Stencil};

use crate::workload::{Workload, call, sum_of_squares, sum_of_squares_by_loops};

const N: usize = 601;
const STEPS: usize = 16;

/// Both velocities at a point after a step, from theirs there and to the west, east, south and north.
struct Step;

impl Kernel for Step {
    type Input<A: Arithmetic> = ([[A; 1]; 5], [[A; 1]; 5]);
    type Output<A: Arithmetic> = ([A; 1], [A; 1]);

    #[inline(always)]
    fn evaluate<A: Arithmetic>(&self, (u, v): Self::Input<A>) -> Self::Output<A> {
        let velocity = [u[0][0], v[0][0]];
        ([advance(u, velocity)], [advance(v, velocity)])
    }
}

#[inline(always)]
fn advance<A: Arithmetic>([[w], [west], [east], [south], [north]]: [[A; 1]; 5], [u, v]: [A; 2]) -> A {
    let convection = u * upwind(u, west, w, east) + v * upwind(v, south, w, north);
    w - convection * 0.05 + (west + east + south + north - w * 4.0) * 0.1
}

#[inline(always)]
fn upwind<A: Arithmetic>(speed: A, before: A, here: A, after: A) -> A {
    let is_forward = speed.greater_equal(A::constant(0.0));
    A::select(is_forward, here, after) - A::select(is_forward, before, here)
}

pub struct Burgers {
    interior: Grid<2>,
    stencils: Stencil<5>,
}

impl Burgers {
    pub fn new() -> Result<Self> {
        let interior = Grid::new([N, N]).interior(1);
        Ok(Self { stencils: interior.stencil([[0, 0], [0, -1], [0, 1], [-1, 0], [1, 0]])?, interior })
    }
}

impl Workload<2, 1> for Burgers {
    fn start(&self) -> [Vec<[f64; 1]>; 2] {
        [0, N * N].map(|first| (first..first + N * N).map(|c| [(0.01 * c as f64).sin()]).collect())
    }

    #[inline(always)]
    fn objective<T: Scalar, const KERNELS: bool>(&self, mut state: [Vec<[T; 1]>; 2]) -> T {
        let mut next = state.clone();
        for _ in 0..STEPS {
            let [u, v] = state.each_ref().map(|w| w.as_chunks::<N>().0);
            let [next_u, next_v] = next.each_mut().map(|w| w.as_chunks_mut::<N>().0);
            for j in 1..N - 1 {
                let (u, v, next_u, next_v) = (&u[j - 1..j + 2], &v[j - 1..j + 2], &mut next_u[j], &mut next_v[j]);
                for i in 1..N - 1 {
                    let around = |w: &[[[T; 1]; N]]| [w[1][i], w[1][i - 1], w[1][i + 1], w[0][i], w[2][i]];
                    (next_u[i], next_v[i]) = call::<_, T, KERNELS>(&Step, (around(u), around(v)));
                }
            }
            std::mem::swap(&mut state, &mut next);
        }
        sum_of_squares::<T, 1, KERNELS>(&state)
    }

    fn objective_by_loops<T: Scalar>(&self, [mut u, mut v]: [Field<T, 1>; 2]) -> Result<T> {
        for _ in 0..STEPS {
            let (old_u, old_v) = (u.clone(), v.clone());
            let arguments = (old_u.read(&self.stencils), old_v.read(&self.stencils));
            Step.for_each(arguments, (u.write(&self.interior), v.write(&self.interior)))?;
        }
        sum_of_squares_by_loops(&[u, v])
    }
}
