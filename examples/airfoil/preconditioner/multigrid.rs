//! A multigrid cycle, which keeps the iterations few on a fine mesh. Incomplete factors are its smoother.

use super::graph::Graph;
use super::matrix::BlockMatrix;
use super::rounded::{Factors, Rows, remainder, substitute};

/// Coarsening stops at so many points, where incomplete factors are nearly exact.
const COARSEST: usize = 100;

/// The storage of a matrix, and of its versions on ever coarser meshes.
pub struct Hierarchy {
    pub matrix: BlockMatrix,
    /// Each point's group, the number of groups, and their hierarchy.
    coarser: Option<(Vec<usize>, usize, Box<Hierarchy>)>,
}

impl Hierarchy {
    pub fn new(graph: &Graph) -> Self {
        let coarsened = (graph.size > COARSEST).then(|| graph.coarsened());
        // A part of the mesh whose points hardly touch cannot be coarsened.
        let coarsened = coarsened.filter(|(groups, _)| 3 * groups.size < 2 * graph.size);
        Self {
            matrix: BlockMatrix::zeros(graph.size, &graph.edges()),
            coarser: coarsened.map(|(groups, group_of)| (group_of, groups.size, Self::new(&groups).into())),
        }
    }

    /// The cycle for the matrix, which this overwrites.
    pub fn factor(&mut self) -> Cycle {
        let coarser = self.coarser.as_mut().map(|(group_of, groups, coarse)| {
            coarse.matrix.coarsen(&self.matrix, group_of);
            Box::new(Correction { group_of: group_of.clone(), groups: *groups, cycle: coarse.factor() })
        });
        Cycle { matrix: self.matrix.rounded(), factors: self.matrix.factor(), coarser }
    }
}

pub struct Cycle {
    matrix: Rows,
    factors: Factors,
    coarser: Option<Box<Correction>>,
}

/// The coarse-grid correction: the part of a solution that is constant on each group of points.
struct Correction {
    group_of: Vec<usize>,
    groups: usize,
    cycle: Cycle,
}

type Vector = [[f64; 4]];

fn add(sum: &mut [f64], term: &[f64]) {
    sum.iter_mut().zip(term).for_each(|(sum, term)| *sum += term);
}

impl Cycle {
    /// Overwrites a right-hand side with the approximate solution.
    pub fn solve(&self, b: &mut [f64]) {
        // The finest mesh costs most, and is smoothed only once.
        let mut x = vec![[0.0; 4]; b.len() / 4];
        let b = b.as_chunks_mut().0;
        self.finish(&mut x, b, b);
        b.copy_from_slice(&x);
    }

    /// Adds the coarse-grid correction to `x`, and smooths it once. `rest` is the residual `b - A x` on entry.
    fn finish(&self, x: &mut Vector, b: &Vector, rest: &Vector) {
        self.coarser.iter().for_each(|correction| correction.add_to(x, rest));
        let mut change = remainder(&self.matrix, x, b);
        substitute(&self.factors, &mut change);
        add(x.as_flattened_mut(), change.as_flattened());
    }
}

impl Correction {
    fn add_to(&self, fine: &mut Vector, rest: &Vector) {
        let mut b = vec![[0.0; 4]; self.groups];
        rest.iter().zip(&self.group_of).for_each(|(rest, &group)| add(&mut b[group], rest));
        let mut x = b.clone();
        substitute(&self.cycle.factors, &mut x);
        let rest = remainder(&self.cycle.matrix, &x, &b);
        self.cycle.finish(&mut x, &b, &rest);
        fine.iter_mut().zip(&self.group_of).for_each(|(fine, &group)| add(fine, &x[group]));
    }
}
