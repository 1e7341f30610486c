//! An approximate inverse of the Roe residual's Jacobian on each rank's own points, which serves both schemes.

mod block;
mod graph;
mod matrix;
mod multigrid;
mod rounded;

use ampi::{Dual, Result};
use multiversion::multiversion;

use crate::euler::gas::{Gas, State, polar};
use crate::euler::{Euler, Scheme, boundary, roe};
use block::{Block, IDENTITY};
use graph::Graph;
use matrix::BlockMatrix;
use multigrid::{Cycle, Hierarchy};

type Tangents = Dual<f64, 8>;

/// JST damps fast waves less than Roe does, and slow ones more. Coming closer to it saves a third of the iterations.
const LIKE_JST: roe::Damping = roe::Damping { upwind: 0.6, least: 0.15 };

/// The derivatives of `function` by each of its two states, in forward mode.
#[inline(always)]
fn blocks(states: [State<f64>; 2], function: impl Fn([State<Tangents>; 2]) -> State<Tangents>) -> [Block; 2] {
    let (mut inputs, mut blocks) = ([[Tangents::passive(0.0); 4]; 2], [[[0.0; 4]; 4]; 2]);
    for lane in 0..8 {
        let mut unit = [0.0; 8];
        unit[lane] = 1.0;
        inputs[lane / 4][lane % 4] = Tangents::new(states[lane / 4][lane % 4], unit);
    }
    let [a, b, c, d] = function(inputs);
    for lane in 0..8 {
        blocks[lane / 4][lane % 4] = [a.tangents()[lane], b.tangents()[lane], c.tangents()[lane], d.tangents()[lane]];
    }
    blocks
}

#[multiversion(targets("x86_64+avx512f+avx512dq+avx512vl", "x86_64+avx2"))]
fn flux_blocks(states: [State<f64>; 2], normal: [f64; 2], damping: roe::Damping) -> [Block; 2] {
    blocks(
        states,
        #[inline(always)]
        |[a, b]| {
            roe::flux(Gas::of(a), Gas::of(b), [Tangents::passive(normal[0]), Tangents::passive(normal[1])], damping)
        },
    )
}

/// The storage of the matrices, which is reused for every state on one mesh.
pub struct Preconditioner(Hierarchy);

impl Preconditioner {
    pub fn new(euler: &Euler<f64>) -> Self {
        let lengths = euler.normals.interior.iter().map(|&normal| polar(normal).0);
        let faces = euler.domain.interior.iter().copied().zip(lengths).collect();
        Self(Hierarchy::new(&Graph { size: euler.domain.owned(), faces }))
    }

    /// The multigrid cycle for the Jacobian at `state`, with `time_term` added to its diagonal.
    pub fn of_step(&mut self, euler: &Euler<f64>, state: &[State<f64>], time_term: &[f64]) -> Result<Cycle> {
        assemble(&mut self.0.matrix, euler, state)?;
        time_term
            .iter()
            .enumerate()
            .for_each(|(point, &time_term)| self.0.matrix.add(point, point, time_term, &IDENTITY));
        Ok(self.0.factor())
    }

    /// The multigrid cycle for the transposed Jacobian at `state`.
    pub fn of_adjoint(euler: &Euler<f64>, state: &[State<f64>]) -> Result<Cycle> {
        let Self(mut hierarchy) = Self::new(euler);
        assemble(&mut hierarchy.matrix, euler, state)?;
        hierarchy.matrix.transpose();
        Ok(hierarchy.factor())
    }
}

fn assemble(matrix: &mut BlockMatrix, euler: &Euler<f64>, state: &[State<f64>]) -> Result<()> {
    let constant = |vector: [f64; 2]| vector.map(Tangents::passive);
    let damping = match euler.scheme {
        Scheme::Roe => roe::STANDARD,
        Scheme::Jst => LIKE_JST,
    };
    matrix.clear();
    let state = euler.domain.with_ghosts(state)?;
    for (ends, normal) in euler.normals.with_edges(euler.domain) {
        for (column, block) in ends.into_iter().zip(flux_blocks(ends.map(|point| state[point]), normal, damping)) {
            matrix.add(ends[0], column, 1.0, &block);
            matrix.add(ends[1], column, -1.0, &block);
        }
    }
    let stream = constant(euler.stream.velocity());
    for (&point, &normal) in euler.domain.farfield.iter().zip(&euler.normals.farfield) {
        let flux = |[inside, _]: [_; 2]| boundary::farfield(Gas::of(inside), stream, constant(normal));
        matrix.add(point, point, 1.0, &blocks([state[point]; 2], flux)[0]);
    }
    for (&point, &normal) in euler.domain.wall.iter().zip(&euler.normals.wall) {
        // The condition is linear, so its derivatives are the same at any balance.
        let condition = |[state, balance]: [_; 2]| boundary::wall(state, balance, constant(normal));
        let [by_state, by_balance] = blocks([state[point]; 2], condition);
        matrix.transform_row(point, &by_balance);
        matrix.add(point, point, 1.0, &by_state);
    }
    Ok(())
}
