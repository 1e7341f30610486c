//! Finding out, after a failed agreement, what the ranks disagree on.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::agreement::{Proposal, objectives_agree};
use super::channel::{decode, encode};
use super::event::Step;
use super::link::Link;
use crate::error::{Error, ErrorKind, Result, list_ranks};
use crate::voices::Voices;

/// So many unmatched calls are spelled out.
const MOST_SHOWN: usize = 4;

/// What the ranks have of one message or collective that does not cancel.
#[derive(Default, Serialize, Deserialize)]
struct Unmatched {
    voices: Voices,
    /// A collective's members. A message has none.
    members: Vec<u32>,
}

#[derive(Default, Serialize, Deserialize)]
struct Findings {
    kind: Option<ErrorKind>,
    faults: Voices,
    shapes: Voices,
    inputs: Voices,
    objectives: Voices,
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
                event.step.checksum(rank).and_then(|(key, _)| keys.iter().position(|&wanted| wanted == key))
            else {
                continue;
            };
            let site = event.site;
            let text = match event.step {
                Step::Sent { edge, tag } => format!(
                    "the message to rank {} with tag {tag}, sent by {site}, was never received, or its receive is not in \
                     the recording or the range",
                    edge.peer
                ),
                Step::Received(edge) => {
                    format!("the message from rank {} received by {site} was sent outside the range", edge.peer)
                }
                Step::Joined { joined, team } => {
                    unmatched[index].members = record.teams.borrow()[team].everyone().collect();
                    format!("{site} with {}", joined.description)
                }
                Step::Completed(_) => continue,
            };
            unmatched[index].voices = Voices::one(text, rank);
        }
        Self {
            kind: fault.as_ref().map(Error::kind),
            faults: fault.as_ref().map(|fault| Voices::one(fault.reason().into(), rank)).unwrap_or_default(),
            shapes: Voices::one(
                format!("{} directions, values of {} words", tape.directions(), tape.value_words()),
                rank,
            ),
            inputs: Voices::one(record.replicated.borrow().describe(), rank),
            objectives: Voices::one(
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
            ours.voices.merge(theirs.voices);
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
        let mut lines: Vec<String> = facts.map(|(_, what, voices)| format!("{what}: {}", voices.list())).collect();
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
            return self.voices.list();
        }
        let present: std::collections::BTreeSet<u32> = self.voices.ranks().collect();
        let absent: Vec<u32> = self.members.iter().filter(|rank| !present.contains(*rank)).copied().collect();
        match absent.is_empty() {
            true => format!("the calls of a collective do not match: {}", self.voices.list()),
            false => format!(
                "{} did not record a collective in this range (another scalar, or no recording?): {}",
                list_ranks(absent),
                self.voices.list()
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
    add_shares(&mut sums, proposal.events.iter().filter_map(|event| event.step.checksum(rank)));
    let sums = merged(&mut link, &sums, add_shares).await?;
    let shown: Vec<u64> = sums.keys().copied().take(MOST_SHOWN).collect();
    Ok(merged(&mut link, &Findings::of(&proposal, &shown), Findings::merge).await?.into_error(sums.len()))
}
