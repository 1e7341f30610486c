//! Ordered sets of processes.

use indexmap::IndexSet;

use super::{Communicator, check_rank};
use crate::error::{At, Result, Site, ensure};
use crate::transport::SideChannel;

/// An ordered set of processes, from which a communicator can be made. Its methods do not communicate.
///
/// ```
/// # ampi::testing::on_ranks(3, |world| {
/// let pair = world.subgroup(&world.group().include(&[2, 0])?)?;
/// assert_eq!(pair.map(|pair| pair.rank()), [Some(1), None, Some(0)][world.rank()]);
/// # Ok(()) });
/// ```
#[doc(alias = "MPI_Group")]
#[derive(Clone, Debug)]
pub struct Group {
    /// World ranks.
    members: IndexSet<u32>,
    own: u32,
}

impl Communicator {
    /// Its processes; on an intercommunicator, those of this side.
    #[doc(alias = "MPI_Comm_group")]
    pub fn group(&self) -> Group {
        self.group_of(&self.context.membership.local)
    }

    /// The processes on the other side of an intercommunicator.
    #[doc(alias = "MPI_Comm_remote_group")]
    pub fn remote_group(&self) -> Option<Group> {
        self.context.membership.remote.as_ref().map(|remote| self.group_of(remote))
    }

    fn group_of(&self, members: &[u32]) -> Group {
        Group { members: members.iter().copied().collect(), own: self.context.membership.own() }
    }

    /// A communicator of some of this one's processes. It is collective over those only: others get `None` at once.
    #[doc(alias = "MPI_Comm_create", alias = "MPI_Comm_create_group")]
    #[track_caller]
    pub fn subgroup(&self, group: &Group) -> Result<Option<Self>> {
        self.make("subgroup", |context| {
            context.refuse_intercommunicator()?;
            let is_inside = group.members.iter().all(|&member| context.membership.contains(member));
            ensure!(is_inside, InvalidArgument, "the group has processes that are not in the communicator");
            let ranks: Vec<i32> = group.members.iter().map(|&member| member as i32).collect();
            let make = |_| {
                self.adopt(context.job.side_channel.comm().create_group(&ranks, SideChannel::CONSTRUCTOR_TAG)?)
                    .map(Self::new)
            };
            group.rank().map(make).transpose()
        })
    }
}

impl Group {
    fn of<'a>(&self, members: impl Iterator<Item = &'a u32>) -> Self {
        Self { members: members.copied().collect(), own: self.own }
    }

    /// The number of processes.
    #[doc(alias = "MPI_Group_size")]
    pub fn size(&self) -> usize {
        self.members.len()
    }

    /// This process's rank, if it is a member.
    #[doc(alias = "MPI_Group_rank")]
    pub fn rank(&self) -> Option<usize> {
        self.members.get_index_of(&self.own)
    }

    /// The rank in `other` of the process that has `rank` here.
    #[doc(alias = "MPI_Group_translate_ranks")]
    pub fn translate(&self, rank: usize, other: &Self) -> Option<usize> {
        other.members.get_index_of(self.members.get_index(rank)?)
    }

    fn pick(&self, ranks: &[usize]) -> Result<Self> {
        ranks.iter().try_for_each(|&rank| check_rank("member", rank, self.size()))?;
        let picked = self.of(ranks.iter().map(|&rank| &self.members[rank]));
        ensure!(picked.size() == ranks.len(), InvalidArgument, "a rank is listed twice");
        Ok(picked)
    }

    /// The processes with these ranks, in this order.
    #[doc(alias = "MPI_Group_incl")]
    #[track_caller]
    pub fn include(&self, ranks: &[usize]) -> Result<Self> {
        self.pick(ranks).at(Site::here("include"))
    }

    /// The processes with other ranks than these.
    #[doc(alias = "MPI_Group_excl")]
    #[track_caller]
    pub fn exclude(&self, ranks: &[usize]) -> Result<Self> {
        Ok(self.difference(&self.pick(ranks).at(Site::here("exclude"))?))
    }

    /// These processes, and then the rest of `other`'s.
    #[doc(alias = "MPI_Group_union")]
    #[must_use]
    pub fn union(&self, other: &Self) -> Self {
        self.of(self.members.union(&other.members))
    }

    /// Those of these processes that are in `other`.
    #[doc(alias = "MPI_Group_intersection")]
    #[must_use]
    pub fn intersection(&self, other: &Self) -> Self {
        self.of(self.members.intersection(&other.members))
    }

    /// Those of these processes that are not in `other`.
    #[doc(alias = "MPI_Group_difference")]
    #[must_use]
    pub fn difference(&self, other: &Self) -> Self {
        self.of(self.members.difference(&other.members))
    }
}

/// Two groups are equal if they have the same processes in the same order.
impl PartialEq for Group {
    fn eq(&self, other: &Self) -> bool {
        self.members.as_slice() == other.members.as_slice()
    }
}

impl Eq for Group {}
