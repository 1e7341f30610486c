//! Communicating data of varying size.
//!
//! A receiver cannot post a buffer for a message of unknown size. Nor can it probe for the size when it waits: in
//! `irecv; barrier; wait` against `send; barrier`, the send may block until a receive is posted, and then both ranks
//! hang.
//!
//! So a structure travels as two messages, which [`packed`] makes. The *header* has a fixed size and goes on the user's
//! communicator, where MPI matches it as usual. The *body* goes on a private communicator, by a send that never blocks,
//! and is fetched once its header has arrived.

mod broadcast;
mod content;
mod messages;
mod packed;
mod rooted;

/// Writes the nonblocking and the persistent form of the call `$blocking`.
macro_rules! requests {
    (
        $blocking:ident, $immediate:ident, $persistent:ident, $holds:literal,
        <$S:ident: $($bound:path),*>($($argument:ident: $type:ty),*) -> $buffer:ty = $operation:expr, $start:expr
    ) => {
        requests!(@one immediate "Starts", $blocking, $immediate, $holds,
            <$S: $($bound),*>($($argument: $type),*) -> $buffer = $operation, $start);
        requests!(@one persistent "Sets up, for many starts,", $blocking, $persistent, $holds,
            <$S: $($bound),*>($($argument: $type),*) -> $buffer = $operation, $start);
    };
    (
        @one $timing:ident $lead:literal, $blocking:ident, $name:ident, $holds:literal,
        <$S:ident: $($bound:path),*>($($argument:ident: $type:ty),*) -> $buffer:ty = $operation:expr, $start:expr
    ) => {
        #[doc = concat!($lead, " [`", stringify!($blocking), "`](Self::", stringify!($blocking), "). ", $holds)]
        #[track_caller]
        pub fn $name<$S: $($bound +)* std::marker::Send>(
            &self,
            $($argument: $type),*
        ) -> $crate::error::Result<$crate::request::Request<$buffer>> {
            $crate::request::$timing(self.caller(stringify!($name)), $operation, $start)
        }
    };
}

use requests;
