//! Whether the ranks' calls of a collective match.

use super::call::Call;
use crate::error::{RankReports, Result, error};
use crate::wire::mix;

/// Compares the call with the other ranks'. If it has failed here already, they get an error too.
pub(super) fn compare<T>(call: &Call<'_>, so_far: Result<T>) -> Result<T> {
    let context = &call.caller.context;
    let (membership, own) = (&context.membership, context.membership.own());
    if context.raw.total(if so_far.is_ok() { call.checksum() } else { mix([own.into()]) })? == 0 {
        return so_far;
    }
    let text = so_far
        .as_ref()
        .map_or_else(|error| format!("{} failed: {}", call.caller.site, error.reason()), |_| call.describe());
    let mut voices =
        if context.is_intercommunicator() { RankReports::one(text.clone(), own) } else { RankReports::default() };
    for (text, &rank) in context.raw.texts(&text)?.into_iter().zip(membership.peers()) {
        voices.merge(RankReports::one(text, rank));
    }
    so_far?;
    Err(error!(Mismatch, "the calls of a collective do not match: {}", voices.list()).shared_by(&membership.local))
}
