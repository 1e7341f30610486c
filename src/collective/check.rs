//! The hint `ampi_checks`: compares the ranks' calls of a blocking collective before it runs.

use super::call::PlannedCall;
use crate::error::{ErrorKind, RankErrors, Result};
use crate::wire::mix;

/// Compares the call with the other ranks'. If it has failed here already, they get an error too.
pub(super) fn compare<T>(call: &PlannedCall<'_>, so_far: Result<T>) -> Result<T> {
    let context = &call.caller.context;
    let (membership, own) = (&context.membership, context.membership.own());
    if context.raw.all_reduce_sum(if so_far.is_ok() { call.checksum() } else { mix([own.into()]) })? == 0 {
        return so_far;
    }
    let text = so_far
        .as_ref()
        .map_or_else(|error| format!("{} failed: {}", call.caller.site, error.reason()), |_| call.describe());
    // On an intercommunicator the texts come from the remote group only.
    let own_text = context.is_intercommunicator().then(|| (text.clone(), &own));
    let mut calls = RankErrors::default();
    for (text, &rank) in context.raw.all_gather_text(&text)?.into_iter().zip(membership.peers()).chain(own_text) {
        calls.merge(RankErrors::one(ErrorKind::Mismatch, &text, rank));
    }
    so_far?;
    let error = calls.to_error().expect("a group has a rank");
    Err(error.prefixed(format_args!("the calls of a collective do not match: ")).shared_by(&membership.local))
}
