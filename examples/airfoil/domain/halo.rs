//! The exchange of the points along the cuts between ranks.

use std::collections::{BTreeMap, BTreeSet};

use ampi::{Communicator, Halo, Layout};

use crate::mesh::partition::Piece;

/// Sends each neighbour the own points that it has as ghosts.
///
/// Finding them needs no messages: both ranks at a cut have the cells along it, and order its points by their index in
/// the whole mesh.
pub fn of(world: &Communicator, Piece { mesh, global, owner }: &Piece) -> Halo {
    let owned = owner.partition_point(|&owner| owner == world.rank());
    let mut wanted = BTreeMap::<usize, BTreeSet<_>>::new();
    for cell in &mesh.cells {
        for &ghost in cell.iter().filter(|&&point| point >= owned) {
            let own = cell.iter().filter(|&&point| point < owned);
            wanted.entry(owner[ghost]).or_default().extend(own.map(|&point| (global[point], point)));
        }
    }
    wanted.into_iter().fold(Halo::new(world), |halo, (rank, points)| {
        let border = Layout::indexed(points.into_iter().map(|(_, point)| point));
        let ghosts = Layout::indexed((owned..owner.len()).filter(|&ghost| owner[ghost] == rank));
        halo.sending(border, rank).receiving(ghosts, rank)
    })
}
