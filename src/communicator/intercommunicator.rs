//! Intercommunicators.

use super::{Communicator, check_rank};
use crate::error::{Result, ensure};
use crate::transport::SideChannel;

impl Communicator {
    /// Joins this group and another, which has no rank in common with it. It is collective over both.
    ///
    /// `leader` is a rank here, and `remote_leader` is the other group's leader, as a rank of `common`. No message of
    /// this call travels on `common`. On the result, destinations, sources and blocks refer to the other group.
    ///
    /// ```
    /// # ampi::testing::on_ranks(3, |world| {
    /// let side = world.split(world.rank().min(1), 0)?.unwrap();
    /// let inter = side.intercommunicator(0, world, usize::from(world.rank() == 0))?;
    /// assert_eq!(inter.all_reduce(world.rank(), ampi::Sum)?, [3, 0, 0][world.rank()]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Intercomm_create")]
    #[track_caller]
    pub fn intercommunicator(&self, leader: usize, common: &Self, remote_leader: usize) -> Result<Self> {
        self.make("intercommunicator", |context| {
            context.refuse_intercommunicator()?;
            let peers = common.context.membership.peers();
            check_rank("leader", leader, self.size())?;
            check_rank("remote leader", remote_leader, peers.len())?;
            let remote = peers[remote_leader];
            ensure!(
                !context.membership.contains(remote),
                InvalidArgument,
                "the remote leader, rank {remote_leader}, is in this group"
            );
            self.adopt(context.raw.intercommunicator(
                leader as i32,
                context.job.side_channel.comm(),
                remote as i32,
                SideChannel::CONSTRUCTOR_TAG,
            )?)
            .map(Self::new)
        })
    }

    /// The number of ranks in the other group, if this is an intercommunicator.
    #[doc(alias = "MPI_Comm_remote_size", alias = "MPI_Comm_test_inter")]
    pub fn remote_size(&self) -> Option<usize> {
        self.context.membership.remote.as_ref().map(Vec::len)
    }

    /// One communicator of an intercommunicator's two groups, with the one that says `is_high` last. It is collective.
    #[doc(alias = "MPI_Intercomm_merge")]
    #[track_caller]
    pub fn merge(&self, is_high: bool) -> Result<Self> {
        self.make("merge", |context| {
            ensure!(context.is_intercommunicator(), InvalidArgument, "only an intercommunicator can be merged");
            self.adopt(context.raw.merge(is_high)?).map(Self::new)
        })
    }
}
