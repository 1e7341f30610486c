//! What can go wrong on a tape.

use std::fmt;
use std::sync::Arc;

/// The result of a call on a tape.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error of the user's code.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Why a tape refuses to give a derivative. The message names the cause.
#[derive(Clone)]
pub struct Error(Arc<Details>);

struct Details {
    kind: ErrorKind,
    message: String,
    source: Option<Failure>,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The tape has no more variables, has reached its memory limit, or got no more memory.
    Full,
    /// A value belongs to a thread or a rank outside the recording, to a nested tape, or to one of another value type.
    ForeignValue,
    /// In strict mode: a value from a finished recording, or from behind a rewind, was used.
    StaleValue,
    /// In strict mode: a cast to a plain type dropped a derivative.
    DroppedDerivative,
    /// A position is not on this tape, or a range runs backwards.
    InvalidPosition,
    /// A gradient was asked for a value that is no input.
    NotAnInput,
    /// Entries were swept a second time, without clearing their adjoints in between.
    SweptTwice,
    /// A count or a direction does not fit.
    InvalidArgument,
    /// The call cannot be made at this place, such as inside the tape's own sweep.
    Unsupported,
    /// An external function failed. Its own error is the [`source`](std::error::Error::source).
    External,
    /// A NaN or an infinity entered the adjoints while the finite check was on.
    NotFinite,
    /// A layer above the tape, such as communication, found the recording unusable.
    Poisoned,
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Details { kind, message: message.into(), source: None }))
    }

    /// The failure of the external function `name`.
    pub(crate) fn external(name: &str, failure: Failure) -> Self {
        let message = format!("the external function `{name}` failed: {failure}");
        Self(Arc::new(Details { kind: ErrorKind::External, message, source: Some(failure) }))
    }

    /// What kind of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}: {self}", self.0.kind)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}
