//! Making one error out of what several ranks have to say.
//!
//! The sweep's agreement, the check of a blocking collective and the drivers all end with the same error on every
//! rank. Each has to exchange the reports in its own way, but how they are merged and worded is decided here.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Error, ErrorKind, list_ranks};

/// So many versions of one fact are spelled out.
const MOST_SHOWN: usize = 4;

/// Each distinct text, with the world ranks that gave it.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct RankReports(BTreeMap<String, Vec<u32>>);

impl RankReports {
    pub fn one(text: String, rank: u32) -> Self {
        Self(BTreeMap::from([(text, vec![rank])]))
    }

    pub fn merge(&mut self, other: Self) {
        for (text, ranks) in other.0 {
            self.0.entry(text).or_default().extend(ranks);
        }
    }

    pub fn ranks(&self) -> impl Iterator<Item = u32> {
        self.0.values().flatten().copied()
    }

    pub fn differ(&self) -> bool {
        self.0.len() > 1
    }

    pub fn list(&self) -> String {
        let mut reports: Vec<_> = self.0.iter().collect();
        reports.sort_by_key(|(_, ranks)| ranks.iter().min());
        let shown = reports
            .iter()
            .take(MOST_SHOWN)
            .map(|(text, ranks)| format!("{}: {text}", list_ranks(ranks.iter().copied())));
        shown.chain((reports.len() > MOST_SHOWN).then(|| "...".into())).collect::<Vec<_>>().join("; ")
    }
}

/// The errors of some ranks, in a form that can be sent and merged.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct RankErrors {
    /// That of the first error to be merged in.
    kind: Option<ErrorKind>,
    reasons: RankReports,
}

impl RankErrors {
    pub fn one(kind: ErrorKind, reason: &str, rank: u32) -> Self {
        Self { kind: Some(kind), reasons: RankReports::one(reason.into(), rank) }
    }

    pub fn merge(&mut self, other: Self) {
        self.kind = self.kind.or(other.kind);
        self.reasons.merge(other.reasons);
    }

    /// One error that names each rank's, unless there are none.
    pub fn to_error(&self) -> Option<Error> {
        Some(Error::new(self.kind?, self.reasons.list()))
    }
}

/// What all ranks have decided together. Since each knows that the others know, they can go on after either.
pub(crate) enum Verdict<T> {
    Accepted(T),
    Refused(Error),
}

impl<T> Verdict<T> {
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Verdict<U> {
        match self {
            Self::Accepted(accepted) => Verdict::Accepted(change(accepted)),
            Self::Refused(error) => Verdict::Refused(error),
        }
    }
}
