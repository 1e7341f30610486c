//! How a call ended.

/// What a receive got, or that a request has completed.
#[doc(alias = "MPI_Status")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status {
    envelope: Option<(usize, i32)>,
    count: usize,
    is_cancelled: bool,
}

impl Status {
    /// The status of a request that was cancelled before it did anything.
    pub const CANCELLED: Self = Self { envelope: None, count: 0, is_cancelled: true };

    /// The status of `count` elements from `source`, for a request of one's own to return.
    pub fn new(source: usize, tag: i32, count: usize) -> Self {
        Self { envelope: Some((source, tag)), count, is_cancelled: false }
    }

    /// The rank that sent the message. There is none for a send, a collective, or a receive that got nothing.
    pub fn source(&self) -> Option<usize> {
        self.envelope.map(|(source, _)| source)
    }

    /// The message's tag, if there was a message.
    pub fn tag(&self) -> Option<i32> {
        self.envelope.map(|(_, tag)| tag)
    }

    /// How many elements arrived. They fill the front of the buffer.
    #[doc(alias = "MPI_Get_count")]
    pub fn count(&self) -> usize {
        self.count
    }

    /// Whether a cancel came in time.
    #[doc(alias = "MPI_Test_cancelled")]
    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled
    }
}
