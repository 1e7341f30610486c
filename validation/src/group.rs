//! A communicator seen from outside: who belongs to it, and which block goes where in each collective.

use std::ops::Range;

use crate::case::{Call, Constructor};

/// Where a received block comes from: a member, and which of the blocks that it sends.
pub(crate) type Origin = (usize, usize);

/// Members are indices into `world_ranks`. An intercommunicator lists one side and then the other.
#[derive(Clone, Debug)]
pub(crate) struct Group {
    pub world_ranks: Vec<usize>,
    pub shape: Shape,
}

#[derive(Clone, Debug)]
pub(crate) enum Shape {
    Flat,
    /// Each member's neighbours.
    Topology(Vec<Neighbors>),
    /// An intercommunicator, whose second side starts at this member.
    Inter(usize),
}

#[derive(Clone, Debug)]
pub(crate) struct Neighbors {
    sources: Vec<Option<Origin>>,
    destinations: usize,
}

impl Group {
    pub fn flat(world_ranks: Vec<usize>) -> Self {
        Self { world_ranks, shape: Shape::Flat }
    }

    pub fn inter(one: &Self, other: &Self) -> Self {
        Self { world_ranks: [&one.world_ranks[..], &other.world_ranks].concat(), shape: Shape::Inter(one.size()) }
    }

    pub fn size(&self) -> usize {
        self.world_ranks.len()
    }

    pub fn is_inter(&self) -> bool {
        matches!(self.shape, Shape::Inter(_))
    }

    pub fn member(&self, world_rank: usize) -> usize {
        self.world_ranks.iter().position(|&rank| rank == world_rank).expect("a rank holds only groups that it is in")
    }

    /// The members that this one's ranks and blocks refer to.
    pub fn peers(&self, member: usize) -> Range<usize> {
        match self.shape {
            Shape::Inter(second) if member < second => second..self.size(),
            Shape::Inter(second) => 0..second,
            _ => 0..self.size(),
        }
    }

    /// The rank by which its peers know a member.
    pub fn rank(&self, member: usize) -> usize {
        match self.shape {
            Shape::Inter(second) if member >= second => member - second,
            _ => member,
        }
    }

    /// For each block that a member receives or reduces, in order, where it comes from.
    pub fn origins(&self, call: Call, root: usize, member: usize) -> Vec<Option<Origin>> {
        let each = |members: Range<usize>, block| members.map(|from| Some((from, block))).collect();
        let faces_root = self.peers(member).contains(&root);
        match (call, &self.shape) {
            (Call::Broadcast, _) if faces_root && member != root => vec![Some((root, 0))],
            (Call::Scatter, _) if faces_root => vec![Some((root, self.rank(member)))],
            (Call::Gather | Call::Reduce, _) if member == root => each(self.peers(member), 0),
            (Call::AllGather | Call::AllReduce, _) => each(self.peers(member), 0),
            (Call::AllToAll | Call::ReduceScatter, _) => each(self.peers(member), self.rank(member)),
            (Call::Scan, _) => each(0..member + 1, 0),
            (Call::ExclusiveScan, _) => each(0..member, 0),
            (Call::NeighborAllToAll, Shape::Topology(all)) => all[member].sources.clone(),
            (Call::NeighborAllGather, Shape::Topology(all)) => {
                all[member].sources.iter().map(|origin| origin.map(|(from, _)| (from, 0))).collect()
            }
            _ => Vec::new(),
        }
    }

    /// How many blocks a member sends.
    pub fn blocks_sent(&self, call: Call, root: usize, member: usize) -> usize {
        match (call, &self.shape) {
            (Call::Barrier, _) => 0,
            (Call::Broadcast, _) => usize::from(member == root),
            (Call::Gather | Call::Reduce, _) => usize::from(self.peers(member).contains(&root)),
            (Call::Scatter, _) if member != root => 0,
            (Call::Scatter | Call::AllToAll | Call::ReduceScatter, _) => self.peers(member).len(),
            (Call::NeighborAllToAll, Shape::Topology(all)) => all[member].destinations,
            _ => 1,
        }
    }

    /// The groups that arise from what each member asks for. An intercommunicator takes two groups: see `inter`.
    pub fn derive(&self, asked: &[&Constructor]) -> Result<Vec<Self>, String> {
        let with = |neighbors| Self { world_ranks: self.world_ranks.clone(), shape: Shape::Topology(neighbors) };
        Ok(match (asked[0], &self.shape) {
            (Constructor::Duplicate, _) => vec![self.clone()],
            (Constructor::Merge { high }, &Shape::Inter(second)) => {
                let mut world_ranks = self.world_ranks.clone();
                world_ranks.rotate_left(if *high { second } else { 0 });
                vec![Self::flat(world_ranks)]
            }
            (Constructor::Split { .. }, Shape::Flat | Shape::Topology(_)) => self.split(asked),
            (Constructor::Cartesian { dims, periodic }, Shape::Flat | Shape::Topology(_))
                if dims.iter().product::<usize>() == self.size() && dims.len() == periodic.len() =>
            {
                vec![with((0..self.size()).map(|member| grid_neighbors(dims, periodic, member)).collect())]
            }
            (Constructor::Graph { .. }, Shape::Flat | Shape::Topology(_)) => {
                let all = (0..self.size()).map(|member| graph_neighbors(asked, member));
                vec![with(all.collect::<Option<_>>().ok_or("an edge of a graph is listed at one end only")?)]
            }
            (constructor, _) => return Err(format!("{constructor:?} does not fit its communicator")),
        })
    }

    fn split(&self, asked: &[&Constructor]) -> Vec<Self> {
        let place = |(member, constructor): (usize, &&Constructor)| match constructor {
            Constructor::Split { color, key } => color.map(|color| (color, *key, member)),
            _ => None,
        };
        let mut places: Vec<_> = asked.iter().enumerate().filter_map(place).collect();
        places.sort_unstable();
        let colors = places.chunk_by(|one, other| one.0 == other.0);
        colors.map(|color| Self::flat(color.iter().map(|&(.., member)| self.world_ranks[member]).collect())).collect()
    }
}

fn grid_neighbors(dims: &[usize], periodic: &[bool], member: usize) -> Neighbors {
    let mut sources = Vec::new();
    for (axis, (&length, &wraps)) in dims.iter().zip(periodic).enumerate() {
        let stride: usize = dims[axis + 1..].iter().product();
        let here = member / stride % length;
        let at = |coordinate: usize| member - here * stride + coordinate % length * stride;
        // The lower neighbour's block for its upper one arrives from below, and the other way round.
        sources.push((wraps || here > 0).then(|| (at(here + length - 1), 2 * axis + 1)));
        sources.push((wraps || here + 1 < length).then(|| (at(here + 1), 2 * axis)));
    }
    Neighbors { destinations: sources.len(), sources }
}

fn graph_neighbors(asked: &[&Constructor], member: usize) -> Option<Neighbors> {
    let edges = |member: usize| match asked.get(member)? {
        Constructor::Graph { sources, destinations } => Some((sources, destinations)),
        _ => None,
    };
    let (sources, destinations) = edges(member)?;
    let origin = |(index, &from): (usize, &usize)| {
        let repeats = sources[..index].iter().filter(|&&earlier| earlier == from).count();
        let (block, _) = edges(from)?.1.iter().enumerate().filter(|&(_, &to)| to == member).nth(repeats)?;
        Some(Some((from, block)))
    };
    let sources = sources.iter().enumerate().map(origin).collect::<Option<_>>()?;
    Some(Neighbors { sources, destinations: destinations.len() })
}
