//! One rank's part of the mesh.

mod halo;

use std::collections::BTreeMap;

use ampi::{Communicator, Element, Halo, Min, Structure, Sum};
use anyhow::Result;

use crate::mesh::partition::{Piece, split};
use crate::mesh::{Mesh, points_of, sides};

/// The rank that holds the whole mesh, and prints and writes the results.
pub const ROOT: usize = 0;

/// `println!`, on the root alone.
#[macro_export]
macro_rules! say {
    ($domain:expr, $($message:tt)*) => {
        if $domain.is_root() {
            println!($($message)*);
        }
    };
}

/// A rank's *own* points, and its *ghosts*: the points of other ranks that share a cell with them.
///
/// A field has one entry for each own point, followed, after a halo exchange, by one for each ghost.
pub struct Domain<'a> {
    pub world: &'a Communicator,
    pub halo: Halo,
    /// The cells around the own points.
    pub mesh: Mesh,
    /// For each own point, its index in the whole mesh.
    pub global: Vec<usize>,
    /// Edges between own points, lower index first.
    pub interior: Vec<[usize; 2]>,
    /// Edges from an own point to a ghost. The rank at the other end has them too.
    pub cut: Vec<[usize; 2]>,
    /// Own points on the wall, in ascending order.
    pub wall: Vec<usize>,
    /// Own points in the far field, in ascending order.
    pub farfield: Vec<usize>,
    /// For each point and ghost, how many neighbours it has in the whole mesh.
    pub degree: Vec<u32>,
    /// For each point and ghost, whether it lies on the wall or in the far field.
    pub on_boundary: Vec<bool>,
}

impl<'a> Domain<'a> {
    /// Hands each rank its part of the mesh that the root passes.
    pub fn distribute(world: &'a Communicator, whole: Option<&Mesh>) -> Result<Self> {
        let piece = match whole {
            Some(whole) => {
                let mut pieces = split(whole, world.size());
                let own = pieces.next().expect("there is a piece for each rank");
                (1..).zip(pieces).try_for_each(|(rank, piece)| world.send_structure(&piece, rank))?;
                own
            }
            None => world.receive_structure(ROOT)?.0,
        };
        Self::new(world, piece)
    }

    fn new(world: &'a Communicator, piece: Piece) -> Result<Self> {
        let halo = halo::of(world, &piece);
        let Piece { mesh, mut global, owner } = piece;
        let owned = owner.partition_point(|&owner| owner == world.rank());
        global.truncate(owned);

        let mut edges: Vec<_> =
            mesh.cells.iter().flat_map(|cell| sides(cell)).map(|[a, b]| [a.min(b), a.max(b)]).collect();
        edges.retain(|edge| edge[0] < owned);
        edges.sort_unstable();
        edges.dedup();
        let own_points_of =
            |segments| points_of(segments).into_iter().filter(|&point| point < owned).collect::<Vec<_>>();
        let (wall, farfield) = (own_points_of(&mesh.wall), own_points_of(&mesh.farfield));

        let (mut degree, mut on_boundary) = (vec![0; owner.len()], vec![false; owner.len()]);
        edges.iter().flatten().for_each(|&point| degree[point] += 1);
        wall.iter().chain(&farfield).for_each(|&point| on_boundary[point] = true);
        halo.exchange(&mut degree)?;
        halo.exchange(&mut on_boundary)?;
        let (interior, cut) = edges.into_iter().partition(|edge| edge[1] < owned);
        Ok(Self { world, halo, mesh, global, interior, cut, wall, farfield, degree, on_boundary })
    }

    pub fn is_root(&self) -> bool {
        self.world.rank() == ROOT
    }

    /// The number of own points.
    pub fn owned(&self) -> usize {
        self.global.len()
    }

    /// The coordinates of the own points, as they were read.
    pub fn points(&self) -> &[[f64; 2]] {
        &self.mesh.points[..self.owned()]
    }

    /// The values at the own points, and then at the ghosts.
    pub fn with_ghosts<E: Element>(&self, own: &[E]) -> ampi::Result<Vec<E>> {
        let mut all: Vec<_> = own.iter().copied().cycle().take(self.mesh.points.len()).collect();
        self.halo.exchange(&mut all)?;
        Ok(all)
    }

    /// The least of the ranks' values.
    pub fn least(&self, value: f64) -> Result<f64> {
        Ok(self.world.all_reduce(value, Min)?)
    }

    /// Runs `make` on the root, and gives every rank its result.
    pub fn share<V: Structure>(&self, make: impl FnOnce() -> Result<V>) -> Result<V> {
        let mut shared = self.is_root().then(make).transpose()?;
        self.world.broadcast_structure(&mut shared, ROOT)?;
        Ok(shared.expect("the root has made it"))
    }

    /// The Euclidean norm of a vector that is spread over the ranks.
    pub fn norm(&self, share: &[f64]) -> Result<f64> {
        Ok(self.world.all_reduce(share.iter().map(|x| x * x).sum::<f64>(), Sum)?.sqrt())
    }

    /// On the root, the whole field in the mesh's order. Empty elsewhere.
    pub fn gather<const N: usize>(&self, field: &[[f64; N]]) -> Result<Vec<[f64; N]>> {
        let global = self.world.gather_varcount(&self.global, ROOT)?.unwrap_or_default().concat();
        let values = self.world.gather_varcount(field, ROOT)?.unwrap_or_default().concat();
        Ok(global.into_iter().zip(values).collect::<BTreeMap<_, _>>().into_values().collect())
    }
}
