//! ampi's own messages between world ranks, on communicators that the user's messages never share.

mod membership;
mod private_comm;
mod side_channel;

pub(crate) use membership::Membership;
pub(crate) use private_comm::PrivateComm;
pub(crate) use side_channel::{BodyId, SideChannel};
