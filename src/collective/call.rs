//! A collective call, as the other ranks and the recording know it.

use ampi_tape::hook::Signature;

use super::plan::{Block, Partner, Plan, Spec, Transpose};
use crate::adjoint::Description;
use crate::context::Caller;
use crate::request::Timing;
use crate::wire::{mix, mix_text};

/// A collective call that is about to be made.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub caller: &'a Caller,
    pub spec: &'a Spec,
    pub plan: &'a Plan,
    pub item: &'static Signature,
    pub is_varying: bool,
    pub timing: Timing,
}

pub(super) fn items_in(blocks: &[Block]) -> usize {
    blocks.iter().filter(|block| block.partner != Partner::Nobody).map(|block| block.items.len()).sum()
}

/// One direction of a flow across an intercommunicator.
pub(super) struct Crossing {
    /// The world rank that speaks for the side with the operands.
    pub supplier: u32,
    /// The world rank that speaks for the other group.
    pub counterpart: u32,
    /// How many ranks of the other group take part.
    pub counterparts: usize,
}

impl Call<'_> {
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

    /// The elements of a flow's operand or result. Of a reduce-scatter's result, the rank has only a block.
    pub fn flow_items(&self) -> usize {
        match self.plan.transpose {
            Transpose::ReduceScatter => items_in(&self.plan.received),
            _ => self.description().count,
        }
    }

    /// The flow across an intercommunicator that leaves this rank, or else the one that arrives, if there is one.
    pub fn crossing(&self, leaves: bool) -> Option<Crossing> {
        let (membership, root) = (&self.caller.context.membership, self.spec.root);
        let (remote, partner) = (membership.remote.as_ref()?, root.and_then(|root| root.partner()));
        let speaker = if root.is_some() && partner.is_none() { membership.own() } else { membership.local[0] };
        let (counterpart, counterparts) = partner.map_or((remote[0], remote.len()), |root| (remote[root], 1));
        let blocks = if leaves { &self.plan.sent } else { &self.plan.received };
        (!blocks.is_empty()).then_some(Crossing {
            supplier: if leaves { speaker } else { counterpart },
            counterpart,
            counterparts,
        })
    }

    /// This rank's share of a sum that is zero if the calls match: in kind, scalar, op, root, form, timing and counts.
    pub fn checksum(&self) -> u64 {
        let (context, plan, item) = (&self.caller.context, self.plan, self.item);
        let (membership, key) = (&context.membership, self.key());
        let types = |count: usize| item.sequence.repeated(count).hash;
        let of_blocks = |blocks: &[Block]| blocks.iter().fold(0, |hash, block| mix([hash, types(block.items.len())]));
        let edges = |blocks: &[Block], leaves: bool| {
            let moved = blocks.iter().filter(|block| !block.items.is_empty());
            let edges = moved.filter_map(|block| {
                let Partner::Rank { rank, lane } = block.partner else { return None };
                let (own, peer) = (membership.own(), membership.peers()[rank]);
                let (from, to) = if leaves { (own, peer) } else { (peer, own) };
                Some(mix([key, from.into(), to.into(), lane.into(), types(block.items.len())]))
            });
            edges.fold(0, u64::wrapping_add)
        };
        let across = |leaves| {
            let share = |way: Crossing| {
                mix([key, way.supplier.into(), types(self.flow_items())]).wrapping_mul(way.counterparts as u64)
            };
            self.crossing(leaves).map_or(0, share)
        };
        // What all ranks must have alike, and what each end must have as the other end does.
        let (common, paired) = match plan.transpose {
            Transpose::Edges => (0, edges(&plan.sent, true).wrapping_sub(edges(&plan.received, false))),
            _ if context.is_intercommunicator() => (0, across(true).wrapping_sub(across(false))),
            Transpose::Schedule(_) => (types(self.flow_items()), 0),
            Transpose::ReduceScatter => (of_blocks(&plan.received), 0),
            Transpose::AllGather => (of_blocks(&plan.sent), 0),
        };
        let Description { op, root, .. } = self.description();
        let root = root.filter(|_| !context.is_intercommunicator()).map_or(0, |root| root as u64 + 1);
        let form = u64::from(self.is_varying) + 2 * self.timing as u64;
        let (names, scalar) = (
            mix([mix_text(self.spec.kind), op.map_or(0, mix_text)]),
            mix([item.real_words as u64, item.dual_words as u64]),
        );
        membership.ring_share(mix([key, names, root, form, scalar, common])).wrapping_add(paired)
    }

    pub fn describe(&self) -> String {
        let counts = |blocks: &[Block]| {
            let shown: Vec<usize> = blocks.iter().take(8).map(|block| block.items.len()).collect();
            format!("{shown:?}{}", if blocks.len() > shown.len() { "..." } else { "" })
        };
        let (Plan { sent, received, .. }, form) = (self.plan, if self.is_varying { " with blocks" } else { "" });
        let details = match (sent.len(), received.len()) {
            (0, 0) => return self.caller.site.to_string(),
            (0..=1, 0..=1) => String::new(),
            _ => format!(", sending {} and receiving {}", counts(sent), counts(received)),
        };
        format!("{}{form} with {}{details}", self.caller.site, self.description())
    }
}
