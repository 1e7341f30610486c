//! Where a message goes, and where it comes from.

use crate::context::Context;
use crate::error::{Result, ensure};
use crate::ffi::Peer;

/// When a send may complete.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SendMode {
    /// When MPI sees fit.
    #[default]
    Standard,
    /// Only once the receive has started.
    #[doc(alias = "MPI_Ssend", alias = "MPI_Issend")]
    Synchronous,
    /// At once. ampi keeps a copy, so no buffer has to be attached.
    #[doc(alias = "MPI_Bsend", alias = "MPI_Ibsend")]
    Buffered,
    /// As `Standard`, with the promise that the receive has started already.
    #[doc(alias = "MPI_Rsend", alias = "MPI_Irsend")]
    Ready,
}

/// The destination, tag and mode of a send.
///
/// A rank, a pair of rank and tag, or either with an `Option` of a rank converts to it. The tag is 0 unless given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct To {
    pub(crate) rank: Option<usize>,
    pub(crate) tag: i32,
    pub(crate) mode: SendMode,
}

impl To {
    /// No destination: the send does nothing.
    #[doc(alias = "MPI_PROC_NULL")]
    pub const NOBODY: Self = Self { rank: None, tag: 0, mode: SendMode::Standard };

    /// To `rank`.
    pub fn rank(rank: usize) -> Self {
        Self { rank: Some(rank), ..Self::NOBODY }
    }

    /// With this tag.
    #[must_use]
    pub fn tag(self, tag: i32) -> Self {
        Self { tag, ..self }
    }

    /// In this mode.
    #[must_use]
    pub fn mode(self, mode: SendMode) -> Self {
        Self { mode, ..self }
    }

    #[inline]
    pub(crate) fn peer(self, context: &Context) -> Result<Peer> {
        check(context, "destination", self.rank, Some(self.tag))?;
        Ok(self.rank.map_or_else(Peer::nobody, |rank| Peer::new(Some(rank), Some(self.tag))))
    }
}

/// The source and tag that a receive accepts.
///
/// A rank, a pair of rank and tag, or either with an `Option` of a rank converts to it. The tag is 0 unless given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Source {
    /// `None` is any.
    pub(crate) rank: Option<usize>,
    pub(crate) tag: Option<i32>,
    pub(crate) is_nobody: bool,
}

impl Source {
    /// From any rank, with tag 0.
    #[doc(alias = "MPI_ANY_SOURCE")]
    pub const ANY: Self = Self { rank: None, tag: Some(0), is_nobody: false };

    /// No source: the receive completes at once, and leaves its buffer alone.
    #[doc(alias = "MPI_PROC_NULL")]
    pub const NOBODY: Self = Self { is_nobody: true, ..Self::ANY };

    /// From `rank`.
    pub fn rank(rank: usize) -> Self {
        Self { rank: Some(rank), ..Self::ANY }
    }

    /// With this tag.
    #[must_use]
    pub fn tag(self, tag: i32) -> Self {
        Self { tag: Some(tag), ..self }
    }

    /// With any tag.
    #[doc(alias = "MPI_ANY_TAG")]
    #[must_use]
    pub fn any_tag(self) -> Self {
        Self { tag: None, ..self }
    }

    #[inline]
    pub(crate) fn peer(self, context: &Context) -> Result<Peer> {
        check(context, "source", self.rank, self.tag)?;
        Ok(if self.is_nobody { Peer::nobody() } else { Peer::new(self.rank, self.tag) })
    }
}

#[inline]
fn check(context: &Context, what: &str, rank: Option<usize>, tag: Option<i32>) -> Result<()> {
    let (size, bound) = (context.membership.peers().len(), context.job.tag_bound);
    let (rank, tag) = (rank.unwrap_or(0), tag.unwrap_or(0));
    ensure!(rank < size, InvalidArgument, "the {what} is rank {rank}, but the ranks are 0 to {}", size - 1);
    ensure!((0..=bound).contains(&tag), InvalidArgument, "the tag is {tag}, but the tags are 0 to {bound}");
    Ok(())
}

macro_rules! conversions {
    ($($address:ty),*) => {$(
        impl From<usize> for $address {
            #[inline]
            fn from(rank: usize) -> Self {
                Self::rank(rank)
            }
        }

        impl From<Option<usize>> for $address {
            #[inline]
            fn from(rank: Option<usize>) -> Self {
                rank.map_or(Self::NOBODY, Self::rank)
            }
        }

        impl<R: Into<$address>> From<(R, i32)> for $address {
            #[inline]
            fn from((rank, tag): (R, i32)) -> Self {
                rank.into().tag(tag)
            }
        }
    )*};
}

conversions!(To, Source);
