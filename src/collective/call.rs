//! Describes a collective call: its key, the checksum that compares it with the other ranks' calls, and its text.

use ampi_tape::hook::Signature;

use super::plan::{Block, Partner, Plan, Spec, Transpose};
use crate::adjoint::Description;
use crate::context::Caller;
use crate::request::Timing;
use crate::wire::{mix, mix_text};

/// A collective call that is about to be made.
#[derive(Clone, Copy)]
pub(super) struct PlannedCall<'a> {
    pub caller: &'a Caller,
    pub spec: &'a Spec,
    pub plan: &'a Plan,
    pub item: &'static Signature,
    pub timing: Timing,
}

/// The elements that these blocks send or receive.
pub(super) fn items_in(blocks: &[Block]) -> usize {
    blocks.iter().filter(|block| block.partner != Partner::Nobody).map(|block| block.items.len()).sum()
}

/// On an intercommunicator, the data that goes from one group to the other.
///
/// Its adjoint goes back between two *leaders*. A group's leader is the root if it has that, and else its rank 0.
pub(super) struct GroupTransfer {
    /// The world rank of the leader of the group that sends.
    pub sending_leader: u32,
    /// The world rank of the remote group's leader.
    pub remote_leader: u32,
    /// How many ranks of the remote group take part: only the root, or all.
    pub remote_ranks: usize,
}

impl PlannedCall<'_> {
    /// The name of this call, which is the same on all its ranks.
    pub fn key(&self) -> u64 {
        self.caller.context.upcoming_collective()
    }

    pub fn description(&self) -> Description {
        let blocks = if self.plan.sent.is_empty() { &self.plan.received } else { &self.plan.sent };
        Description {
            item: self.item,
            count: items_in(blocks),
            op: self.spec.reduction.map(|reduction| reduction.name()),
            root: self.spec.root.and_then(|root| root.partner()),
        }
    }

    /// How many elements the adjoint collective works on: a whole operand or, for an all-gather, the whole result.
    pub fn adjoint_items(&self) -> usize {
        match self.plan.transpose {
            Transpose::ReduceScatter => items_in(&self.plan.received),
            _ => self.description().count,
        }
    }

    /// On an intercommunicator, the data that this rank sends if `is_outgoing`, and else the data that it receives.
    pub fn group_transfer(&self, is_outgoing: bool) -> Option<GroupTransfer> {
        let (membership, root) = (&self.caller.context.membership, self.spec.root);
        let (remote, partner) = (membership.remote.as_ref()?, root.and_then(|root| root.partner()));
        let leader = if root.is_some() && partner.is_none() { membership.own() } else { membership.local[0] };
        let (remote_leader, remote_ranks) = partner.map_or((remote[0], remote.len()), |root| (remote[root], 1));
        let blocks = if is_outgoing { &self.plan.sent } else { &self.plan.received };
        (!blocks.is_empty()).then_some(GroupTransfer {
            sending_leader: if is_outgoing { leader } else { remote_leader },
            remote_leader,
            remote_ranks,
        })
    }

    /// This rank's term of a wrapping sum that is zero if all ranks' calls match, in kind, scalar, op, root, form,
    /// timing and counts.
    ///
    /// What all ranks must agree on is hashed into terms that cancel around the ring of ranks. What only two ends must
    /// agree on, such as a block's length, is added by the sender and subtracted by the receiver.
    pub fn checksum(&self) -> u64 {
        let (context, plan, item) = (&self.caller.context, self.plan, self.item);
        let (membership, key) = (&context.membership, self.key());
        let types = |count: usize| item.sequence.repeated(count).hash;
        let of_blocks = |blocks: &[Block]| blocks.iter().fold(0, |hash, block| mix([hash, types(block.items.len())]));
        let edges = |blocks: &[Block], is_outgoing: bool| {
            let moved = blocks.iter().filter(|block| !block.items.is_empty());
            let edges = moved.filter_map(|block| {
                let Partner::Rank { rank, lane } = block.partner else { return None };
                let (own, peer) = (membership.own(), membership.peers()[rank]);
                let (from, to) = if is_outgoing { (own, peer) } else { (peer, own) };
                Some(mix([key, from.into(), to.into(), lane.into(), types(block.items.len())]))
            });
            edges.fold(0, u64::wrapping_add)
        };
        let between_groups = |is_outgoing| {
            let share = |transfer: GroupTransfer| {
                mix([key, transfer.sending_leader.into(), types(self.adjoint_items())])
                    .wrapping_mul(transfer.remote_ranks as u64)
            };
            self.group_transfer(is_outgoing).map_or(0, share)
        };
        // `common` is the part for all ranks, and `paired` the part for two ends.
        let (common, paired) = match plan.transpose {
            Transpose::Edges => (0, edges(&plan.sent, true).wrapping_sub(edges(&plan.received, false))),
            _ if context.is_intercommunicator() => (0, between_groups(true).wrapping_sub(between_groups(false))),
            Transpose::Schedule(_) => (types(self.adjoint_items()), 0),
            Transpose::ReduceScatter => (of_blocks(&plan.received), 0),
            Transpose::AllGather => (of_blocks(&plan.sent), 0),
        };
        let Description { op, root, .. } = self.description();
        let root = root.filter(|_| !context.is_intercommunicator()).map_or(0, |root| root as u64 + 1);
        let form = u64::from(self.plan.is_varying) + 2 * self.timing as u64;
        let (names, scalar) = (
            mix([mix_text(self.spec.kind), op.map_or(0, mix_text)]),
            mix([item.real_words as u64, item.dual_words as u64]),
        );
        membership.ring_share(mix([key, names, root, form, scalar, common])).wrapping_add(paired)
    }

    /// The call in words, for the error that lists what each rank called.
    pub fn describe(&self) -> String {
        let counts = |blocks: &[Block]| {
            let shown: Vec<usize> = blocks.iter().take(8).map(|block| block.items.len()).collect();
            format!("{shown:?}{}", if blocks.len() > shown.len() { "..." } else { "" })
        };
        let (Plan { sent, received, .. }, form) = (self.plan, if self.plan.is_varying { " with blocks" } else { "" });
        let details = match (sent.len(), received.len()) {
            (0, 0) => return self.caller.site.to_string(),
            (0..=1, 0..=1) => String::new(),
            _ => format!(", sending {} and receiving {}", counts(sent), counts(received)),
        };
        format!("{}{form} with {}{details}", self.caller.site, self.description())
    }
}
