//! Records the start and the end of a collective on `Real`s, with what the sweep needs to run its transpose.

use std::rc::Rc;

use ampi_tape::hook::{self, Signature};

use super::call::{GroupTransfer, PlannedCall, items_in};
use super::plan::{Block, Partner, Placement, Plan, Transpose};
use crate::adjoint::{
    Arena, CollectiveAdjoint, CollectiveEnd, CollectiveStart, Edge, Record, Rule, Schedule, Sizes, winners,
};
use crate::context::Caller;
use crate::error::{Error, Result, error};
use crate::ffi::Routine;
use crate::request::Timing;
use crate::support::pool::{Bytes, Pooled};
use crate::wire::{RecordingId, Run, has_active, mix, push_run};

/// The slots of the `Real`s in a list of blocks.
#[derive(Default)]
pub(super) struct Slots {
    runs: Vec<Run>,
    /// Where each block's runs end.
    ends: Vec<usize>,
}

impl Slots {
    pub fn clear(&mut self) {
        self.runs.clear();
        self.ends.clear();
    }

    pub fn add_block(&mut self, append: impl FnOnce(&mut Vec<Run>)) {
        append(&mut self.runs);
        self.ends.push(self.runs.len());
    }

    pub fn has_active(&self) -> bool {
        has_active(&self.runs)
    }

    fn of_block(&self, block: usize) -> &[Run] {
        &self.runs[block.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[block]]
    }
}

/// Marks the recording as failed, so that the next sweep reports this error on all ranks.
fn poison(record: &Record, caller: &Caller, error: Error) -> Error {
    record.tape.poison(format!("{}: {}", caller.site, error.reason()));
    error
}

/// The recording that a collective of `Real`s belongs to. `is_active` is whether this rank sends variables.
pub(crate) fn recording_for(caller: &Caller, is_active: bool) -> Result<Option<Rc<Record>>> {
    match caller.recorder().required(is_active)? {
        Some(record) if record.includes_all(&caller.context.membership) => Ok(Some(record)),
        Some(record) if is_active => Err(poison(
            &record,
            caller,
            error!(InvalidArgument, "active values are given to a collective with ranks outside the recording"),
        )),
        _ => Ok(None),
    }
}

/// An edge for each block that moves something.
///
/// An empty block gets no adjoint message: MPI may complete it without the peer, so waiting for one could deadlock.
fn edges<'a, 's>(
    arena: &'a Arena,
    caller: &Caller,
    key: u64,
    blocks: &[Block],
    slots: impl Fn(usize) -> &'s [Run],
) -> &'a [Edge<'a>] {
    let moved = blocks.iter().enumerate().filter_map(|(index, block)| match block.partner {
        Partner::Rank { rank, lane } if !block.items.is_empty() => Some((index, rank, lane)),
        _ => None,
    });
    let peers = caller.context.membership.peers();
    let edge =
        |(index, rank, lane): (_, usize, _)| Edge { peer: peers[rank], lane, key, slots: arena.copy(slots(index)) };
    arena.list(moved.clone().count(), moved.map(edge))
}

fn sizes<'a>(arena: &'a Arena, blocks: &[Block], reals: usize) -> Sizes<'a> {
    if blocks.iter().all(|block| block.items.len() == blocks[0].items.len()) {
        return Sizes::Equal(blocks[0].items.len() * reals);
    }
    let ends = blocks.iter().scan(0, |end, block| {
        *end += block.items.len() * reals;
        Some(*end)
    });
    Sizes::Offsets(arena.list(blocks.len() + 1, [0].into_iter().chain(ends)))
}

/// A collective whose start is in a recording.
pub(super) struct RecordedStart {
    recording: RecordingId,
    key: u64,
    /// The key of the schedule that takes the adjoints of this rank's result.
    result_key: Option<u64>,
    /// How many zeros go before and after those adjoints. Only a reduce-scatter on an intercommunicator has any: its
    /// adjoint sums whole vectors, of which each rank knows one block.
    padding: [usize; 2],
    /// Whether the rule is [`Rule::FirstWinner`].
    needs_winners: bool,
    /// For that rule, a copy of an operand that the result will overwrite.
    kept_operand: Option<Bytes>,
}

/// Records the start of a call. `sent` are the slots of the sent blocks, and `operand` their packed values if the call
/// is a reduction.
pub(super) fn record_start(
    call: &PlannedCall<'_>,
    record: &Record,
    sent: &Slots,
    operand: &[u8],
) -> Result<RecordedStart> {
    let (PlannedCall { caller, plan, item, .. }, key) = (*call, call.key());
    let (context, reduction) = (&caller.context, call.spec.reduction);
    if let Some(index) = reduction.and_then(|reduction| reduction.first_nan(operand)) {
        let op = call.description().op.unwrap_or_default();
        poison(
            record,
            caller,
            error!(Tape, "element {index} of this rank's operand is NaN, for which MPI's {op} has no defined result"),
        );
    }
    let is_inter = context.is_intercommunicator();
    // The winners are found as the call completes, and a request may be dropped before that.
    let knows_result = matches!(plan.routine, Routine::AllReduce(_)) && call.timing == Timing::Blocking && !is_inter;
    let rule = reduction.map_or(Rule::Sum, |reduction| reduction.rule(knows_result));
    let needs_winners = matches!(rule, Rule::FirstWinner);
    let kept_operand = (needs_winners && plan.placement != Placement::Separate).then(|| Bytes::copy_of(operand));
    let mut recorded =
        RecordedStart { recording: record.id, key, result_key: None, padding: [0; 2], needs_winners, kept_operand };

    let operand = if matches!(rule, Rule::Replay(_)) { operand } else { &[] };
    record.push_collective_start(caller.site, caller.hints.sweep_time_limit, &context.membership, |arena| {
        let (checksum, description) = (call.checksum(), call.description());
        let mut start = CollectiveStart { key, checksum, description, sent: &[], expected: &[], adjoints: &[] };
        if let Transpose::Edges = plan.transpose {
            start.sent = edges(arena, caller, key, &plan.sent, |block| sent.of_block(block));
            start.expected = edges(arena, caller, key, &plan.received, |_| &[]);
        } else if call.adjoint_items() > 0 {
            start.adjoints = adjoints(arena, call, rule, operand, if sent.has_active() { &sent.runs } else { &[] });
            recorded.result_key = start.adjoints.last().filter(|_| items_in(&plan.received) > 0).map(|last| last.key);
            if is_inter && let Transpose::AllGather = plan.transpose {
                let own = &plan.sent[context.membership.rank].items;
                recorded.padding = [own.start, call.adjoint_items() - own.end].map(|items| items * item.reals);
            }
        }
        start
    })?;
    Ok(recorded)
}

/// The schedules that this rank takes part in. If it gets a result, the last is the one for that.
fn adjoints<'a>(
    arena: &'a Arena,
    call: &PlannedCall<'_>,
    rule: Rule,
    operand: &[u8],
    operand_slots: &[Run],
) -> &'a [CollectiveAdjoint<'a>] {
    let (PlannedCall { caller, plan, item, .. }, key) = (*call, call.key());
    let (operand, operand_slots) = (arena.copy(operand), arena.copy(operand_slots));
    let adjoint = |schedule, items: usize| CollectiveAdjoint {
        key,
        schedule,
        rule,
        operand,
        operand_slots,
        result_reals: items * item.reals,
    };
    if caller.context.is_intercommunicator() {
        let alone = call.spec.root.is_some_and(|root| root.is_here(&caller.context));
        let between_groups = |transfer: &GroupTransfer, schedule| CollectiveAdjoint {
            key: mix([key, transfer.sending_leader.into()]),
            ..adjoint(schedule, call.adjoint_items())
        };
        let of_operand = call.group_transfer(true).map(|transfer| {
            between_groups(&transfer, Schedule::InterBroadcast { from: transfer.remote_leader, alone })
        });
        let of_result = call.group_transfer(false).map(|transfer| CollectiveAdjoint {
            operand: &[],
            operand_slots: &[],
            ..between_groups(&transfer, Schedule::InterReduce { to: transfer.remote_leader, alone })
        });
        let both = of_operand.into_iter().chain(of_result);
        return arena.list(both.clone().count(), both);
    }
    arena.copy(&[match plan.transpose {
        Transpose::Edges => return &[],
        Transpose::Schedule(schedule) => adjoint(schedule, call.adjoint_items()),
        Transpose::ReduceScatter => {
            adjoint(Schedule::ReduceScatter(sizes(arena, &plan.received, item.reals)), call.adjoint_items())
        }
        Transpose::AllGather => {
            adjoint(Schedule::AllGather(sizes(arena, &plan.sent, item.reals)), items_in(&plan.received))
        }
    }])
}

impl RecordedStart {
    /// The recording that the results belong to. If it has ended since the start, they become constants and are counted
    /// as stale.
    pub fn recording_at_end(&self, caller: &Caller, plan: &Plan, item: &Signature) -> Result<Option<Rc<Record>>> {
        match caller.recorder().find(self.recording) {
            Some(record) if record.is_innermost() => Ok(Some(record)),
            Some(record) => Err(poison(
                &record,
                caller,
                error!(InvalidState, "it completes on a tape nested in the recording that it started in"),
            )),
            None if items_in(&plan.received) == 0 => Ok(None),
            None => Ok(hook::note_stale(items_in(&plan.received) * item.reals).map(|()| None)?),
        }
    }

    /// Records the completion of the call. `operand` and `result` are the packed send and receive buffers.
    pub fn record_end(
        self,
        caller: &Caller,
        record: &Record,
        plan: &Plan,
        received: &Slots,
        operand: Option<&Bytes>,
        result: &Bytes,
    ) -> Result<()> {
        let key = self.key;
        let mut result_slots = Pooled::<Vec<Run>>::default();
        result_slots.clear();
        // Slot 0 is that of constants, so the padding's adjoints are zero.
        let [before, after] = self.padding.map(|reals| Run::consecutive(0, reals));
        let runs = [before].into_iter().chain(received.runs.iter().copied()).chain([after]);
        runs.filter(|run| run.len() > 0).for_each(|run| push_run(&mut result_slots, run));

        let operand = self.kept_operand.as_ref().or(operand).filter(|_| self.needs_winners);
        let winners = operand.map(|operand| winners(operand.words(), result.words())).unwrap_or_default();
        record.push_collective_end(caller.site, |arena| CollectiveEnd {
            key,
            received: match plan.transpose {
                Transpose::Edges => edges(arena, caller, key, &plan.received, |block| received.of_block(block)),
                _ => &[],
            },
            result: self.result_key.map(|key| (key, arena.copy(&result_slots))),
            winners: arena.copy(&winners),
        })
    }
}
