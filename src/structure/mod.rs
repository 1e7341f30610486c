//! Communicating data of varying size.
//!
//! A receiver cannot post a buffer of unknown size, and a probe hangs in `irecv; barrier; wait`. So a [`parcel`] has a
//! header of fixed size, which MPI matches on the user's communicator, and a body that waits on a private one.

mod broadcast;
mod content;
mod messages;
mod parcel;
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
        ) -> $crate::Result<$crate::Request<$buffer>> {
            $crate::request::$timing(self.caller(stringify!($name)), $operation, $start)
        }
    };
}

use requests;
