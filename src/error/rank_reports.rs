//! What each rank says, kept short for an error message.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::error::list_ranks;

/// So many versions of one fact are spelled out.
const MOST_SHOWN: usize = 4;

/// Who says what.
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
