//! Loops over the edges, in which the halo exchange overlaps with the work on the interior edges.

use ampi::{Arithmetic, Field, Kernel, Map, Result, Scalar};

use super::metrics::Normals;
use crate::domain::Domain;

/// The interior or the cut edges, as a loop needs them.
pub struct EdgeSet<T: Scalar> {
    /// Each edge's rows in the field that [`Edges::visit`] passes.
    pub rows: Map<2>,
    /// Each edge's points.
    pub ends: Map<2>,
    pub normals: Field<T, 2>,
}

pub struct Edges<'a, T: Scalar> {
    domain: &'a Domain<'a>,
    pub sets: [EdgeSet<T>; 2],
    border: Map<1>,
}

struct Copied<const N: usize>;

impl<const N: usize> Kernel for Copied<N> {
    type Input<A: Arithmetic> = [[A; N]; 1];
    type Output<A: Arithmetic> = [A; N];

    #[inline(always)]
    fn evaluate<A: Arithmetic>(&self, [row]: [[A; N]; 1]) -> [A; N] {
        row
    }
}

impl<'a, T: Scalar> Edges<'a, T> {
    pub fn new(domain: &'a Domain, normals: &Normals<T>) -> Self {
        let border = domain.halo.border.positions();
        let mut row_of = vec![0; domain.owned()];
        border.iter().enumerate().for_each(|(row, &point)| row_of[point] = row);
        let cut_rows = domain.cut.iter().map(|&[own, ghost]| [row_of[own], border.len() + ghost - domain.owned()]);
        let (interior, cut) = (Map::new(domain.interior.iter().copied()), Map::new(domain.cut.iter().copied()));
        let sets = [
            EdgeSet { rows: interior.clone(), ends: interior, normals: Field::new(&normals.interior) },
            EdgeSet { rows: cut_rows.collect(), ends: cut, normals: Field::new(&normals.cut) },
        ];
        Self { domain, sets, border: border.iter().map(|&point| [point]).collect() }
    }

    /// Calls `visit` twice: with set 0, the interior edges, while the halo of `own` is exchanged, and then with set 1,
    /// the cut edges. Each call gets a field with the values at its edges' ends. Returns that of the cut edges.
    pub fn visit<const N: usize>(
        &self,
        own: &Field<T, N>,
        mut visit: impl FnMut(usize, &EdgeSet<T>, &Field<T, N>) -> Result<(), ampi::TapeError>,
    ) -> Result<Field<T, N>> {
        let mut border = Field::zeros(self.border.len());
        Copied.for_each(own.read(&self.border), border.write(..))?;
        let border = border.to_vec();
        let exchange = self.domain.halo.start(&border)?;
        visit(0, &self.sets[0], own)?;
        let along_cut = Field::new(&[border, exchange.finish()?].concat());
        visit(1, &self.sets[1], &along_cut)?;
        Ok(along_cut)
    }
}

/// What a flux adds to the residuals at the two ends of its edge.
#[inline(always)]
pub fn both_ways<A: Arithmetic>(flux: [A; 4]) -> [[A; 4]; 2] {
    [flux, [-flux[0], -flux[1], -flux[2], -flux[3]]]
}
