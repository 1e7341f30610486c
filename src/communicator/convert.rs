//! To and from rsmpi's communicators and raw handles.

use mpi::ffi::MPI_Comm;
use mpi::topology::SimpleCommunicator;

use super::Communicator;
use crate::error::{At, Result, Site};
use crate::ffi::Comm;

impl Communicator {
    /// Takes over a communicator of rsmpi's, whose processes are all in ampi's world. It is collective over `other`.
    ///
    /// The result inherits this communicator's hints, and has no topology.
    ///
    /// ```
    /// use ampi::mpi::traits::Communicator as _;
    /// # ampi::testing::on_ranks(2, |world| {
    /// let theirs = world.with_rsmpi(|world| world.duplicate())?;
    /// let ours = world.import_rsmpi(theirs)?;
    /// assert_eq!(ours.all_reduce(1, ampi::Sum)?, 2);
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn import_rsmpi(&self, other: impl mpi::traits::Communicator + 'static) -> Result<Self> {
        self.make("import_rsmpi", |_| self.adopt(Comm::from_rsmpi(other)?).map(Self::new))
    }

    /// As [`import_rsmpi`](Self::import_rsmpi), for a raw handle. ampi never frees it.
    ///
    /// # Safety
    /// `raw` is a live communicator, and stays so as long as the result and its requests.
    #[allow(unsafe_code)]
    #[track_caller]
    pub unsafe fn import_raw(&self, raw: MPI_Comm) -> Result<Self> {
        // SAFETY: passed on to the caller.
        self.make("import_raw", |_| self.adopt(unsafe { Comm::borrowed(raw) }?).map(Self::new))
    }

    /// Lends an intracommunicator to rsmpi. Plain data that one of the two sends, the other can receive.
    #[track_caller]
    pub fn with_rsmpi<T>(&self, action: impl FnOnce(&SimpleCommunicator) -> T) -> Result<T> {
        let context = &self.context;
        context.refuse_intercommunicator().and_then(|()| context.raw.with_rsmpi(action)).at(Site::here("with_rsmpi"))
    }

    /// The raw handle, for the rest of MPI and for other libraries. It lasts as long as this communicator.
    #[track_caller]
    pub fn as_raw(&self) -> Result<MPI_Comm> {
        self.context.raw.raw().at(Site::here("as_raw"))
    }
}
