//! The one error type, and the place in the user's program that it points to.

mod ranks;

use std::any::Any;
use std::fmt;
use std::panic::Location;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};

pub(crate) use ranks::{RankErrors, RankReports, Verdict};

/// The result of a call to ampi.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Its text names the rank, the call, the source line and the cause.
pub struct Error(Box<Details>);

struct Details {
    kind: ErrorKind,
    cause: String,
    rank: usize,
    site: Option<Site>,
    sharers: Option<Sharers>,
    buffer: Mutex<Option<Box<dyn Any + Send>>>,
    source: Option<ampi_tape::Error>,
}

/// The ranks that all get one error.
struct Sharers {
    first: usize,
    listed: String,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A rank, tag, root, count, block or layout is not valid. Nothing was sent or recorded.
    InvalidArgument,
    /// The call does not fit the state of its request, communicator or recording.
    InvalidState,
    /// A message was longer than the buffer that received it.
    Truncated,
    /// The two sides of a message used different scalars or types.
    TypeMismatch,
    /// Ranks disagree: on a collective, on a replicated value, or on the messages in a sweep.
    Mismatch,
    /// A rank closed its recording, or ended, without this sweep.
    SweepSkipped,
    /// A wait in the sweep passed the time limit.
    TimedOut,
    /// A message or structure is past a stated limit.
    TooLarge,
    /// The tape is full or poisoned, was given a value that is not its own, or an external function failed.
    Tape,
    /// A store of snapshots failed, or holds one that is damaged or belongs to another run.
    Storage,
    /// An iteration did not reach its tolerance.
    NotConverged,
    /// The user's own code failed, with [`Error::other`] or, on another rank, by a panic.
    Other,
    /// MPI itself reported the error.
    Mpi,
    /// ampi has stopped, so that its handles no longer work.
    Stopped,
}

/// A call in the user's program.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Site {
    pub call: &'static str,
    pub location: &'static Location<'static>,
}

impl Site {
    #[track_caller]
    #[inline]
    pub fn here(call: &'static str) -> Self {
        Self { call, location: Location::caller() }
    }
}

impl fmt::Display for Site {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "`{}` at {}:{}", self.call, self.location.file(), self.location.line())
    }
}

/// It stands for the rank before ampi has started.
const UNKNOWN_RANK: usize = usize::MAX;

static OWN_RANK: AtomicUsize = AtomicUsize::new(UNKNOWN_RANK);

/// Sets the rank that errors of this process name.
pub(crate) fn set_own_rank(rank: usize) {
    OWN_RANK.store(rank, Ordering::Relaxed);
}

/// Builds an [`Error`] of a kind, with a formatted cause.
macro_rules! error {
    ($kind:ident, $($cause:tt)*) => {
        $crate::error::Error::new($crate::error::ErrorKind::$kind, format!($($cause)*))
    };
}

/// Returns an [`Error`] unless a condition holds.
macro_rules! ensure {
    ($condition:expr, $($error:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::error!($($error)*));
        }
    };
}

pub(crate) use {ensure, error};

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, cause: String) -> Self {
        let rank = OWN_RANK.load(Ordering::Relaxed);
        Self(Box::new(Details { kind, cause, rank, site: None, sharers: None, buffer: Mutex::new(None), source: None }))
    }

    /// An error of the user's own, for code that ampi calls back.
    pub fn other(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Other, cause.to_string())
    }

    /// What kind of error it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The cause alone. Where several ranks get one error, this part is the same on all of them.
    pub fn reason(&self) -> &str {
        &self.0.cause
    }

    /// Hands back the buffer that a refused `immediate_` or `persistent_` call had taken, if its type is `B`.
    pub fn take_buffer<B: 'static>(&mut self) -> Option<B> {
        let slot = self.0.buffer.get_mut().unwrap_or_else(PoisonError::into_inner);
        slot.take_if(|buffer| buffer.is::<B>())?.downcast().ok().map(|buffer| *buffer)
    }

    /// Names the call, unless a call further in has been named.
    #[cold]
    pub(crate) fn at(mut self, site: Site) -> Self {
        self.0.site.get_or_insert(site);
        self
    }

    /// Puts `words` before the cause.
    pub(crate) fn prefixed(mut self, words: fmt::Arguments<'_>) -> Self {
        self.0.cause = format!("{words}{}", self.0.cause);
        self
    }

    /// The error of an external function or a solver.
    pub(crate) fn of_failure(failure: &ampi_tape::external::Failure) -> Self {
        Self::new(kind_of_failure(&**failure), failure.to_string())
    }

    /// What the other ranks are told of a panic in the user's code.
    pub(crate) fn of_panic(panic: &(dyn Any + Send)) -> Self {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Self::new(ErrorKind::Other, format!("panicked: {}", text.unwrap_or("(not with a text)")))
    }

    #[cold]
    pub(crate) fn with_buffer(mut self, buffer: impl Any + Send) -> Self {
        self.0.buffer = Mutex::new(Some(Box::new(buffer)));
        self
    }

    /// Notes that all these world ranks get this error.
    pub(crate) fn shared_by(mut self, ranks: &[u32]) -> Self {
        let first = ranks.iter().min().map_or(0, |&rank| rank as usize);
        self.0.sharers = (ranks.len() > 1).then(|| Sharers { first, listed: list_ranks(ranks.iter().copied()) });
        self
    }

    /// For an error that several ranks share: whether this rank speaks for them, and the report in their name.
    pub(crate) fn shared_report(&self) -> Option<(bool, String)> {
        let sharers = self.0.sharers.as_ref()?;
        Some((sharers.first == self.0.rank, self.report(&sharers.listed)))
    }

    pub(crate) fn who(&self) -> String {
        if self.0.rank == UNKNOWN_RANK { "this process".into() } else { format!("rank {}", self.0.rank) }
    }

    fn report(&self, ranks: &str) -> String {
        match self.0.site {
            Some(site) => format!("{ranks}: {site}: {}", self.0.cause),
            None => format!("{ranks}: {}", self.0.cause),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.report(&self.who()))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}: {self}", self.0.kind)
    }
}

impl std::error::Error for Error {
    /// The [`TapeError`](crate::TapeError), if this rank's tape gave one in this call.
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_ref().map(|source| source as _)
    }
}

impl From<ampi_tape::Error> for Error {
    fn from(error: ampi_tape::Error) -> Self {
        let kind = std::error::Error::source(&error).map_or(ErrorKind::Tape, kind_of_failure);
        let mut own = Self::new(kind, error.to_string());
        own.0.source = Some(error);
        own
    }
}

/// An external function that fails with an error of ampi's hands its kind on.
fn kind_of_failure(failure: &(dyn std::error::Error + 'static)) -> ErrorKind {
    failure.downcast_ref().map_or(ErrorKind::Tape, Error::kind)
}

/// Names the user's call in a result's error.
pub(crate) trait At<T> {
    fn at(self, site: Site) -> Result<T>;
}

impl<T, E: Into<Error>> At<T> for Result<T, E> {
    #[inline]
    fn at(self, site: Site) -> Result<T> {
        self.map_err(|error| error.into().at(site))
    }
}

/// Writes ranks as "rank 3" or "ranks 0-2, 5", and stays short however many there are.
pub(crate) fn list_ranks(ranks: impl IntoIterator<Item = u32>) -> String {
    const MOST_RANGES: usize = 8;
    let mut ranks: Vec<u32> = ranks.into_iter().collect();
    ranks.sort_unstable();
    let mut ranges = ranks.chunk_by(|a, b| a + 1 == *b).map(|range| match range {
        [first, .., last] => format!("{first}-{last}"),
        _ => range[0].to_string(),
    });
    let shown = ranges.by_ref().take(MOST_RANGES).collect::<Vec<_>>().join(", ");
    let more = if ranges.next().is_some() { format!(", ... ({} in all)", ranks.len()) } else { String::new() };
    format!("{} {shown}{more}", if ranks.len() == 1 { "rank" } else { "ranks" })
}

#[cfg(test)]
mod tests {
    use super::list_ranks;

    #[test]
    fn ranks_are_listed_as_ranges() {
        assert_eq!(list_ranks([3]), "rank 3");
        assert_eq!(list_ranks([5, 0, 2, 1]), "ranks 0-2, 5");
        assert_eq!(list_ranks((0..1000).step_by(2)), "ranks 0, 2, 4, 6, 8, 10, 12, 14, ... (500 in all)");
    }
}
