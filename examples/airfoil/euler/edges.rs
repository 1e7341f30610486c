//! Loops over the edges, in which the halo exchange overlaps with the work on the interior edges.

use ampi::{Arithmetic, Field, Halo, Map, Result, Scalar};

use super::metrics::Normals;
use crate::domain::Domain;

/// The interior or the cut edges, as a loop needs them.
pub struct EdgeSet<T: Scalar> {
    pub ends: Map<2>,
    pub normals: Field<T, 2>,
}

pub struct Edges<'a, T: Scalar> {
    halo: &'a Halo,
    sets: [EdgeSet<T>; 2],
}

impl<'a, T: Scalar> Edges<'a, T> {
    pub fn new(domain: &'a Domain, normals: &Normals<T>) -> Self {
        let set = |ends: &[[usize; 2]], normals| EdgeSet {
            ends: Map::new(ends.iter().copied()),
            normals: Field::new(normals),
        };
        Self { halo: &domain.halo, sets: [set(&domain.interior, &normals.interior), set(&domain.cut, &normals.cut)] }
    }

    /// Calls `visit` twice: with set 0, the interior edges, while the ghosts of `field` are filled, and then with set 1,
    /// the cut edges.
    pub fn visit<const N: usize>(
        &self,
        field: &mut Field<T, N>,
        mut visit: impl FnMut(usize, &EdgeSet<T>, &Field<T, N>) -> Result<(), ampi::TapeError>,
    ) -> Result<()> {
        let exchange = self.halo.start(field)?;
        visit(0, &self.sets[0], field)?;
        exchange.finish(field)?;
        Ok(visit(1, &self.sets[1], field)?)
    }
}

/// What a flux adds to the residuals at the two ends of its edge.
#[inline(always)]
pub fn both_ways<A: Arithmetic>(flux: [A; 4]) -> [[A; 4]; 2] {
    [flux, [-flux[0], -flux[1], -flux[2], -flux[3]]]
}
