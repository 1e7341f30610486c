//! Communicators, and the ways to make one from another.

mod balance;
mod convert;
mod group;
mod intercommunicator;
mod run;
mod topology;

use std::fmt;
use std::rc::Rc;

pub use group::Group;
pub use run::{Attached, attach, run};
pub use topology::{Cartesian, Dimension};

use crate::context::{Caller, Context};
use crate::error::{At, Result, Site, ensure, error};
use crate::ffi::Comm;
use crate::request;
use crate::support::hints::{Hints, Level};
use crate::support::settings::Settings;

/// A group of ranks that exchange messages. [`run`](crate::run) gives the first one, the world.
///
/// A clone is a second handle to the same communicator. It is freed with its last handle and request, which may be
/// before the sweep. MPI counts that as collective, so all ranks let go of it at the same point. It stays on its
/// thread:
///
/// ```compile_fail,E0277
/// ampi::run(|world| {
///     let handle = world.clone();
///     std::thread::spawn(move || handle.barrier());
///     Ok(())
/// });
/// ```
#[doc(alias = "MPI_Comm", alias = "MPI_Comm_free")]
#[derive(Clone)]
pub struct Communicator {
    pub(crate) context: Rc<Context>,
}

impl Communicator {
    pub(crate) fn new(context: Context) -> Self {
        Self { context: Rc::new(context) }
    }

    #[track_caller]
    #[inline]
    pub(crate) fn caller(&self, call: &'static str) -> Caller {
        Caller { context: self.context.clone(), site: Site::here(call), hints: Settings::default() }
    }

    /// This process's rank, from 0.
    #[doc(alias = "MPI_Comm_rank")]
    #[inline]
    pub fn rank(&self) -> usize {
        self.context.membership.rank
    }

    /// The number of ranks; on an intercommunicator, in this process's own group.
    #[doc(alias = "MPI_Comm_size")]
    #[inline]
    pub fn size(&self) -> usize {
        self.context.membership.local.len()
    }

    /// Runs a constructor. It first releases dropped requests that have completed, since they may be all that keeps an
    /// old communicator alive, and MPICH has only about 2,000.
    #[track_caller]
    fn make<T>(&self, call: &'static str, make: impl FnOnce(&Context) -> Result<T>) -> Result<T> {
        request::release_abandoned()
            .and_then(|()| self.context.job.recorder.send_notices())
            .and_then(|()| make(&self.context))
            .at(Site::here(call))
    }

    /// Wraps a communicator that was made from this one. It is collective over the new one.
    fn adopt(&self, raw: Comm) -> Result<Context> {
        Context::new(self.context.job.clone(), raw, None, self.context.settings.get().inherited())
    }

    /// A communicator of the same ranks and topology, whose messages never mix with this one's. It is collective.
    #[doc(alias = "MPI_Comm_dup")]
    #[track_caller]
    pub fn duplicate(&self) -> Result<Self> {
        self.make("duplicate", Context::duplicate).map(Self::new)
    }

    /// A communicator for each colour, ranked by `key` and then by the rank here. It is collective.
    ///
    /// A rank whose colour is `None` is in none of them.
    ///
    /// ```
    /// # ampi::testing::on_ranks(3, |world| {
    /// let part = world.split(world.rank() % 2, world.rank())?.expect("every rank has a colour");
    /// assert_eq!(part.size(), [2, 1, 2][world.rank()]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Comm_split")]
    #[track_caller]
    pub fn split(&self, color: impl Into<Option<usize>>, key: impl TryInto<i32>) -> Result<Option<Self>> {
        let fit = |color: usize| {
            i32::try_from(color)
                .map_err(|_| error!(InvalidArgument, "the colour is {color}, but the colours are 0 to {}", i32::MAX))
        };
        let key = key.try_into().map_err(|_| error!(InvalidArgument, "the key does not fit an `i32`"));
        let (color, key) = match key {
            Ok(key) => (color.into().map(fit).transpose(), key),
            Err(error) => (Err(error), 0),
        };
        self.make("split", |context| {
            // A rank with a bad argument still takes part, so that the others do not wait for it.
            let raw = context.raw.split(color.as_ref().ok().copied().flatten(), key)?;
            color.and(raw.map(|raw| self.adopt(raw).map(Self::new)).transpose())
        })
    }

    /// A communicator for each set of ranks that can share memory. It is collective.
    #[doc(alias = "MPI_Comm_split_type")]
    #[track_caller]
    pub fn split_shared(&self) -> Result<Self> {
        self.make("split_shared", |context| {
            context.refuse_intercommunicator()?;
            self.adopt(context.raw.split_shared(0)?).map(Self::new)
        })
    }

    /// Sets a hint. It is collective: all ranks give the same key and value.
    ///
    /// An unknown key or a bad value is left out, with a warning if it seems to be meant for ampi. The communicator's
    /// recordings, and the communicators that are made from it afterwards, inherit ampi's hints.
    #[doc(alias = "MPI_Comm_set_info")]
    #[track_caller]
    pub fn set_hint(&self, key: &str, value: &str) -> Result<()> {
        let (context, mut settings) = (&self.context, self.context.settings.get());
        let is_taken = settings.set(Level::Communicator, key, value);
        match settings.assertions().find(|&(name, _)| name == key) {
            Some((_, holds)) if is_taken => context.raw.set_info(key, &holds.to_string()).at(Site::here("set_hint"))?,
            // It may be a key of this MPI library's, which is free to refuse it.
            None if !key.starts_with("ampi_") => drop(context.raw.set_info(key, value)),
            _ => {}
        }
        context.settings.set(settings);
        context.job.recorder.inherit(context.id, settings);
        Ok(())
    }

    /// Sets these hints, as [`set_hint`](Self::set_hint) does. They hold for its clones too.
    #[track_caller]
    pub fn with_hints(self, hints: &[(&str, &str)]) -> Result<Self> {
        for (key, value) in hints {
            self.set_hint(key, value)?;
        }
        Ok(self)
    }

    /// The hints in use.
    #[doc(alias = "MPI_Comm_get_info")]
    pub fn hints(&self) -> Hints {
        self.context.settings.get().hints(Level::Communicator)
    }
}

impl fmt::Debug for Communicator {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Communicator(rank {} of {})", self.rank(), self.size())
    }
}

fn check_rank(what: &str, rank: usize, size: usize) -> Result<()> {
    ensure!(rank < size, InvalidArgument, "the {what} is rank {rank}, but there are {size} ranks");
    Ok(())
}
