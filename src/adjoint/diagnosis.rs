//! Finding out, after a failed agreement, what the ranks disagree on.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::agreement::{Proposal, objectives_agree};
use super::channel::{decode, encode};
use super::event::Action;
use super::link::Link;
use crate::error::{Error, ErrorKind, RankReports, Result, list_ranks};

/// So many unmatched calls are spelled out.
const MOST_SHOWN: usize = 4;

/// What the ranks have of one message or collective that does not cancel.
#[derive(Default, Serialize, Deserialize)]
struct Unmatched {
    reports: RankReports,
    /// A collective's members. A message has none.
    members: Vec<u32>,
}

#[derive(Default, Serialize, Deserialize)]
struct Findings {
    kind: Option<ErrorKind>,
    faults: RankReports,
    shapes: RankReports,
    inputs: RankReports,
    objectives: RankReports,
    /// The bits of one rank's objectives.
    sample: Vec<u64>,
    objectives_differ: bool,
    unmatched: Vec<Unmatched>,
}

impl Findings {
    fn of(proposal: &Proposal<'_>, keys: &[u64]) -> Self {
        let (Proposal { record, events, fault, .. }, objectives) = (proposal, proposal.objectives.values);
        let (rank, tape) = (record.membership.own(), &record.tape);
        let mut unmatched: Vec<Unmatched> = keys.iter().map(|_| Unmatched::default()).collect();
        for event in *events {
            let Some(index) =
                event.action.checksum(rank).and_then(|(key, _)| keys.iter().position(|&wanted| wanted == key))
            else {
                continue;
            };
            let site = event.site;
            let text = match event.action {
                Action::Sent { edge, tag } => format!(
                    "the message to rank {} with tag {tag}, sent by {site}, was never received, or its receive is not in \
                     the recording or the range",
                    edge.peer
                ),
                Action::Received(edge) => {
                    format!("the message from rank {} received by {site} was sent outside the range", edge.peer)
                }
                Action::CollectiveStart { joined, group } => {
                    unmatched[index].members = record.groups.borrow()[group].everyone().collect();
                    format!("{site} with {}", joined.description)
                }
                Action::CollectiveEnd(_) => continue,
            };
            unmatched[index].reports = RankReports::one(text, rank);
        }
        Self {
            kind: fault.as_ref().map(Error::kind),
            faults: fault.as_ref().map(|fault| RankReports::one(fault.reason().into(), rank)).unwrap_or_default(),
            shapes: RankReports::one(
                format!("{} directions, values of {} words", tape.directions(), tape.value_words()),
                rank,
            ),
            inputs: RankReports::one(record.replicated.borrow().describe(), rank),
            objectives: RankReports::one(
                if objectives.is_empty() { "not declared as replicated".into() } else { format!("{objectives:?}") },
                rank,
            ),
            sample: objectives.iter().map(|value| value.to_bits()).collect(),
            objectives_differ: false,
            unmatched,
        }
    }

    fn merge(&mut self, other: Self) {
        let agree = objectives_agree(bytemuck::cast_slice(&self.sample), bytemuck::cast_slice(&other.sample));
        self.objectives_differ |= other.objectives_differ || !agree;
        self.kind = self.kind.or(other.kind);
        self.faults.merge(other.faults);
        self.shapes.merge(other.shapes);
        self.inputs.merge(other.inputs);
        self.objectives.merge(other.objectives);
        for (ours, theirs) in self.unmatched.iter_mut().zip(other.unmatched) {
            ours.reports.merge(theirs.reports);
            if ours.members.is_empty() {
                ours.members = theirs.members;
            }
        }
    }

    /// A rank's own fault comes first, since it tends to leave messages unmatched too.
    fn into_error(self, unmatched_in_all: usize) -> Error {
        if let Some(kind) = self.kind {
            return Error::new(kind, self.faults.list());
        }
        let facts = [
            (self.shapes.differ(), "the ranks sweep different kinds of adjoint", &self.shapes),
            (self.inputs.differ(), "the replicated inputs differ between ranks", &self.inputs),
            (
                self.objectives_differ,
                "the objective differs between ranks (for shares, use `gradient_of_sum`)",
                &self.objectives,
            ),
        ];
        let facts = facts.into_iter().filter(|(differs, ..)| *differs);
        let mut lines: Vec<String> = facts.map(|(_, what, reports)| format!("{what}: {}", reports.list())).collect();
        lines.extend(self.unmatched.iter().map(Unmatched::describe));
        if unmatched_in_all > MOST_SHOWN {
            lines.push(format!("{} more calls do not match", unmatched_in_all - MOST_SHOWN));
        }
        if lines.is_empty() {
            lines.push("the replicated inputs differ between ranks".into());
        }
        Error::new(ErrorKind::Mismatch, lines.join("\n"))
    }
}

impl Unmatched {
    fn describe(&self) -> String {
        if self.members.is_empty() {
            return self.reports.list();
        }
        let present: std::collections::BTreeSet<u32> = self.reports.ranks().collect();
        let absent: Vec<u32> = self.members.iter().filter(|rank| !present.contains(*rank)).copied().collect();
        match absent.is_empty() {
            true => format!("the calls of a collective do not match: {}", self.reports.list()),
            false => format!(
                "{} did not record a collective in this range (another scalar, or no recording?): {}",
                list_ranks(absent),
                self.reports.list()
            ),
        }
    }
}

/// Merges all ranks' values, the lower ranks' first.
async fn merged<T: Serialize + DeserializeOwned>(link: &mut Link<'_>, own: &T, merge: impl Fn(&mut T, T)) -> Result<T> {
    let all = link.butterfly(encode(own), |own, other, is_lower| {
        let (lower, upper) = if is_lower { (own, other) } else { (other, own) };
        let mut lower = decode(&lower);
        merge(&mut lower, decode(&upper));
        encode(&lower)
    });
    Ok(decode(&all.await?))
}

/// The same error on all ranks. First the checksums show which calls do not cancel; only those are described.
pub(super) async fn diagnose(mut link: Link<'_>, proposal: Proposal<'_>) -> Result<Error> {
    fn add_shares(sums: &mut BTreeMap<u64, u64>, shares: impl IntoIterator<Item = (u64, u64)>) {
        for (key, share) in shares {
            let sum = sums.entry(key).or_default();
            *sum = sum.wrapping_add(share);
        }
        sums.retain(|_, sum| *sum != 0);
    }
    let (mut sums, rank) = (BTreeMap::new(), proposal.record.membership.own());
    add_shares(&mut sums, proposal.events.iter().filter_map(|event| event.action.checksum(rank)));
    let sums = merged(&mut link, &sums, add_shares).await?;
    let shown: Vec<u64> = sums.keys().copied().take(MOST_SHOWN).collect();
    Ok(merged(&mut link, &Findings::of(&proposal, &shown), Findings::merge).await?.into_error(sums.len()))
}
