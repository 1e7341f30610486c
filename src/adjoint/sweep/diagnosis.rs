//! Finding out, after a failed agreement, what the ranks disagree on.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::proposal::{Proposal, objectives_agree};
use crate::adjoint::channel::{decode, encode};
use crate::adjoint::journal::Action;
use crate::adjoint::schedule::ScheduleComm;
use crate::error::{Error, ErrorKind, RankErrors, RankReports, Result, list_ranks};

/// So many unmatched calls are spelled out.
const MOST_SHOWN: usize = 4;

/// What the ranks have recorded of one message or collective whose checksum is not zero.
#[derive(Default, Serialize, Deserialize)]
struct Unmatched {
    reports: RankReports,
    /// A collective's members. A message has none.
    members: Vec<u32>,
}

/// The proposals of one or more ranks, in words.
#[derive(Default, Serialize, Deserialize)]
struct Findings {
    faults: RankErrors,
    shapes: RankReports,
    inputs: RankReports,
    objectives: RankReports,
    /// The bits of one rank's objectives.
    sample: Vec<u64>,
    objectives_differ: bool,
    unmatched: Vec<Unmatched>,
}

impl Findings {
    /// `keys` name the messages and collectives to describe.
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
                Action::CollectiveStart { start, group } => {
                    unmatched[index].members = proposal.journal.group(group).everyone().collect();
                    format!("{site} with {}", start.description)
                }
                Action::CollectiveEnd(_) | Action::ExternalEnd(_) => continue,
            };
            unmatched[index].reports = RankReports::one(text, rank);
        }
        Self {
            faults: fault.as_ref().map(|fault| RankErrors::one(fault.kind(), fault.reason(), rank)).unwrap_or_default(),
            shapes: RankReports::one(
                format!("{} directions, values of {} words", tape.directions(), tape.value_words()),
                rank,
            ),
            inputs: RankReports::one(
                record.replicated.borrow().get(&record.id.comm_id).map_or("none".into(), |it| it.describe()),
                rank,
            ),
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
        if let Some(error) = self.faults.to_error() {
            return error;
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
            lines.push(
                "the replicated inputs differ between ranks, or a shared input between the ranks that share it".into(),
            );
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
async fn merged<T: Serialize + DeserializeOwned>(
    comm: &mut ScheduleComm<'_>,
    own: &T,
    merge: impl Fn(&mut T, T),
) -> Result<T> {
    let all = comm.butterfly(encode(own), |own, other, is_lower| {
        let (lower, upper) = if is_lower { (own, other) } else { (other, own) };
        let mut lower = decode(&lower);
        merge(&mut lower, decode(&upper));
        encode(&lower)
    });
    Ok(decode(&all.await?))
}

/// Gives the same error on all ranks.
///
/// A first exchange sums the checksum call by call, to find those that do not match. A second describes a few of them.
pub(super) async fn diagnose(mut comm: ScheduleComm<'_>, proposal: Proposal<'_>) -> Result<Error> {
    fn add_terms(sums: &mut BTreeMap<u64, u64>, terms: impl IntoIterator<Item = (u64, u64)>) {
        for (key, term) in terms {
            let sum = sums.entry(key).or_default();
            *sum = sum.wrapping_add(term);
        }
        sums.retain(|_, sum| *sum != 0);
    }
    let mut sums = BTreeMap::new();
    add_terms(&mut sums, proposal.checksum_terms());
    let sums = merged(&mut comm, &sums, add_terms).await?;
    let shown: Vec<u64> = sums.keys().copied().take(MOST_SHOWN).collect();
    Ok(merged(&mut comm, &Findings::of(&proposal, &shown), Findings::merge).await?.into_error(sums.len()))
}
