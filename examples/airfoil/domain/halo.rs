//! The exchange of the points along the cuts between ranks.

use std::collections::{BTreeMap, BTreeSet};

use ampi::{Communicator, Element, Layout, Request, Result};

use crate::mesh::partition::Piece;

struct Neighbour {
    rank: usize,
    /// The part of the border that is sent to it.
    border: Layout,
    /// Where its points lie among the ghosts.
    ghosts: Layout,
}

/// The *border* lists the own points that each neighbour has as ghosts, one neighbour after another.
pub struct Halo<'a> {
    world: &'a Communicator,
    neighbours: Vec<Neighbour>,
    pub border: Layout,
    ghosts: usize,
}

/// An exchange that is under way.
pub struct Exchange<'h, E: 'static> {
    halo: &'h Halo<'h>,
    /// The receives, and then the sends.
    requests: Vec<Request<Vec<E>>>,
}

impl<'a> Halo<'a> {
    /// Needs no messages: both ranks at a cut have the cells along it, and order its points by their index in the
    /// whole mesh.
    pub fn new(world: &'a Communicator, Piece { mesh, global, owner }: &Piece) -> Self {
        let owned = owner.partition_point(|&owner| owner == world.rank());
        let mut wanted = BTreeMap::<usize, BTreeSet<_>>::new();
        for cell in &mesh.cells {
            for &ghost in cell.iter().filter(|&&point| point >= owned) {
                let own = cell.iter().filter(|&&point| point < owned);
                wanted.entry(owner[ghost]).or_default().extend(own.map(|&point| (global[point], point)));
            }
        }
        let (mut border, mut neighbours) = (Vec::new(), Vec::new());
        for (rank, points) in wanted {
            let ghosts = Layout::indexed((0..owner.len() - owned).filter(|ghost| owner[owned + ghost] == rank));
            neighbours.push(Neighbour { rank, border: Layout::contiguous(points.len()).shifted(border.len()), ghosts });
            border.extend(points.into_iter().map(|(_, point)| point));
        }
        Self { world, neighbours, border: Layout::indexed(border), ghosts: owner.len() - owned }
    }

    /// Starts to send the values at the `border`, and to receive those of the ghosts.
    pub fn start<E: Element>(&self, border: &[E]) -> Result<Exchange<'_, E>> {
        let room = |from: &Neighbour| vec![border[0]; from.ghosts.count()];
        let receives = self.neighbours.iter().map(|from| self.world.immediate_receive(room(from), from.rank));
        let sends = self.neighbours.iter().map(|to| self.world.immediate_send(to.border.pack(border)?, to.rank));
        Ok(Exchange { halo: self, requests: receives.chain(sends).collect::<Result<_>>()? })
    }

    /// The values at the own points, and then at the ghosts.
    pub fn extend<E: Element>(&self, own: &[E]) -> Result<Vec<E>> {
        Ok([own, &self.start(&self.border.pack(own)?)?.finish()?].concat())
    }
}

impl<E: Element> Exchange<'_, E> {
    /// The ghosts' values.
    pub fn finish(mut self) -> Result<Vec<E>> {
        ampi::wait_all(&mut self.requests)?;
        let mut ghosts = Vec::new();
        for (from, request) in self.halo.neighbours.iter().zip(&self.requests) {
            ghosts.resize(self.halo.ghosts, request.data()?[0]);
            from.ghosts.unpack(request.data()?, &mut ghosts)?;
        }
        Ok(ghosts)
    }
}
