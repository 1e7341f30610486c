//! The root of a collective.

use crate::communicator::Communicator;
use crate::context::Context;
use crate::error::{Result, Site, ensure, error};
use crate::ffi::RawRoot;

/// The rank that a broadcast or a scatter comes from, or a gather or a reduction goes to. A rank converts to it.
///
/// On an intercommunicator, the root passes [`THIS`](Self::THIS), the rest of its group
/// [`BYSTANDER`](Self::BYSTANDER), and the other group the root's rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Root(Kind);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Rank(usize),
    This,
    Bystander,
}

impl Root {
    /// On an intercommunicator: this rank is the root.
    #[doc(alias = "MPI_ROOT")]
    pub const THIS: Self = Self(Kind::This);

    /// On an intercommunicator: another rank of this group is the root. This rank's buffers are ignored.
    pub const BYSTANDER: Self = Self(Kind::Bystander);

    /// The root's rank, if this rank sends to it or receives from it.
    pub(crate) fn partner(self) -> Option<usize> {
        if let Kind::Rank(rank) = self.0 { Some(rank) } else { None }
    }

    pub(crate) fn is_here(self, context: &Context) -> bool {
        self == if context.is_intercommunicator() { Self::THIS } else { context.membership.rank.into() }
    }

    pub(crate) fn raw(self, context: &Context) -> Result<RawRoot> {
        let size = context.membership.peers().len();
        let Kind::Rank(rank) = self.0 else {
            ensure!(
                context.is_intercommunicator(),
                InvalidArgument,
                "the root must be a rank, as this is no intercommunicator"
            );
            return Ok(if self == Self::THIS { RawRoot::this() } else { RawRoot::bystander() });
        };
        ensure!(
            rank < size,
            InvalidArgument,
            "the root is rank {rank}, but the size is {size}: the ranks are 0 to {}",
            size - 1
        );
        Ok(RawRoot::rank(rank))
    }
}

impl From<usize> for Root {
    fn from(rank: usize) -> Self {
        Self(Kind::Rank(rank))
    }
}

impl Communicator {
    /// Whether this rank is the root, and the root. It is for the calls that allocate their result, which an
    /// intercommunicator's root cannot do: it has no data of its own to take the length from.
    #[track_caller]
    pub(crate) fn intra_root(&self, root: usize, call: &'static str) -> Result<(bool, Root)> {
        if self.context.is_intercommunicator() {
            return Err(error!(InvalidArgument, "on an intercommunicator, use the call that ends in `_into`")
                .at(Site::here(call)));
        }
        Ok((root == self.rank(), root.into()))
    }
}
