//! What a collective on `Real`s leaves in the recording.

use std::rc::Rc;

use ampi_tape::hook::{self, Signature};
use bumpalo::Bump;
use bumpalo::collections::{CollectIn, Vec as BumpVec};

use super::call::{Call, Crossing, items_in};
use super::plan::{Block, Partner, Placement, Plan, Transpose};
use crate::adjoint::{CollectiveAdjoint, CollectiveEnd, CollectiveStart, Edge, Record, Rule, Schedule, Sizes, winners};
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

/// Makes an error that the next sweep reports on all ranks too.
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

/// An edge for each block that moves something. An empty one proves nothing about the order of the ranks' calls.
fn edges<'a>(
    arena: &'a Bump,
    caller: &Caller,
    key: u64,
    blocks: &[Block],
    slots: impl Fn(usize) -> &'a [Run],
) -> &'a [Edge<'a>] {
    let edges = blocks.iter().enumerate().filter_map(|(index, block)| match block.partner {
        Partner::Rank { rank, lane } if !block.items.is_empty() => {
            Some(Edge { peer: caller.context.membership.peers()[rank], lane, key, slots: slots(index) })
        }
        _ => None,
    });
    edges.collect_in::<BumpVec<_>>(arena).into_bump_slice()
}

fn sizes<'a>(arena: &'a Bump, blocks: &[Block], reals: usize) -> Sizes<'a> {
    if blocks.iter().all(|block| block.items.len() == blocks[0].items.len()) {
        return Sizes::Equal(blocks[0].items.len() * reals);
    }
    let mut end = 0;
    Sizes::Offsets(arena.alloc_slice_fill_with(blocks.len() + 1, |index| {
        end += index.checked_sub(1).map_or(0, |before| blocks[before].items.len() * reals);
        end
    }))
}

fn empty_arena() -> Pooled<Bump> {
    let mut arena = Pooled::<Bump>::default();
    arena.reset();
    arena
}

/// A collective whose start is in a recording.
pub(super) struct Recorded {
    recording: RecordingId,
    key: u64,
    /// The key of the flow that this rank's result seeds.
    result_key: Option<u64>,
    /// The `Real`s of that seed before and after the result.
    padding: [usize; 2],
    /// Whether the rule is [`Rule::FirstWinner`].
    needs_winners: bool,
    /// For that rule, a copy of an operand that the result will overwrite.
    kept_operand: Option<Bytes>,
}

/// `operand` is what this rank gives to a reduction, packed.
pub(super) fn record_start(call: &Call<'_>, record: &Record, sent: &Slots, operand: &[u8]) -> Result<Recorded> {
    let (Call { caller, plan, item, .. }, key) = (*call, call.key());
    let (context, reduction) = (&caller.context, call.spec.reduction);
    if let Some(index) = reduction.and_then(|reduction| reduction.first_nan(operand)) {
        let op = call.description().op.unwrap_or_default();
        poison(
            record,
            caller,
            error!(Tape, "element {index} of this rank's operand is NaN, for which MPI's {op} has no defined result"),
        );
    }
    let is_bridge = context.is_intercommunicator();
    let knows_result = matches!(plan.routine, Routine::AllReduce(_)) && call.timing == Timing::Blocking && !is_bridge;
    let rule = reduction.map_or(Rule::Sum, |reduction| reduction.rule(knows_result));
    let needs_winners = matches!(rule, Rule::FirstWinner);
    let kept_operand = (needs_winners && plan.placement != Placement::Apart).then(|| Bytes::copy_of(operand));
    let mut recorded =
        Recorded { recording: record.id, key, result_key: None, padding: [0; 2], needs_winners, kept_operand };

    let arena = &*empty_arena();
    let mut joined = CollectiveStart {
        key,
        checksum: call.checksum(),
        description: call.description(),
        sent: &[],
        expected: &[],
        flows: &[],
    };
    let operand_slots = if has_active(&sent.runs) { &sent.runs[..] } else { &[] };
    let operand = if matches!(rule, Rule::Replay(_)) { operand } else { &[] };
    let flow = |schedule, items: usize| CollectiveAdjoint {
        key,
        schedule,
        rule,
        operand,
        operand_slots,
        result_reals: items * item.reals,
    };
    let mut flows = BumpVec::new_in(arena);
    match plan.transpose {
        Transpose::Edges => {
            joined.sent = edges(arena, caller, key, &plan.sent, |block| sent.of_block(block));
            joined.expected = edges(arena, caller, key, &plan.received, |_| &[]);
        }
        _ if call.flow_items() == 0 => {}
        _ if is_bridge => {
            let alone = call.spec.root.is_some_and(|root| root.is_here(context));
            let across = |way: &Crossing, schedule| CollectiveAdjoint {
                key: mix([key, way.supplier.into()]),
                ..flow(schedule, call.flow_items())
            };
            flows.extend(
                call.crossing(true).map(|way| across(&way, Schedule::SpreadAcross { from: way.counterpart, alone })),
            );
            if let Some(way) = call.crossing(false) {
                flows.push(CollectiveAdjoint {
                    operand: &[],
                    operand_slots: &[],
                    ..across(&way, Schedule::SumAcross { to: way.counterpart, alone })
                });
            }
            if let Transpose::GatherForAll = plan.transpose {
                let own = &plan.sent[context.membership.rank].items;
                recorded.padding = [own.start, call.flow_items() - own.end].map(|items| items * item.reals);
            }
        }
        Transpose::CollectiveAdjoint(schedule) => flows.push(flow(schedule, call.flow_items())),
        Transpose::SumAndScatter => {
            flows.push(flow(Schedule::SumAndScatter(sizes(arena, &plan.received, item.reals)), call.flow_items()))
        }
        Transpose::GatherForAll => {
            flows.push(flow(Schedule::GatherForAll(sizes(arena, &plan.sent, item.reals)), items_in(&plan.received)))
        }
    }
    recorded.result_key = flows.last().filter(|_| items_in(&plan.received) > 0).map(|flow| flow.key);
    joined.flows = &flows;
    record.push_collective_start(caller.site, caller.hints.sweep_time_limit, &context.membership, &joined)?;
    Ok(recorded)
}

impl Recorded {
    /// The recording that the results join. If it has ended, they are stale constants.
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

    /// `operand` and `result` are the packed send and receive buffers.
    pub fn record_end(
        self,
        caller: &Caller,
        record: &Record,
        plan: &Plan,
        received: &Slots,
        operand: Option<&Bytes>,
        result: &Bytes,
    ) -> Result<()> {
        let (arena, key) = (&*empty_arena(), self.key);
        let mut seed = Pooled::<Vec<Run>>::default();
        seed.clear();
        let [before, after] = self.padding.map(|reals| Run::consecutive(0, reals));
        let runs = [before].into_iter().chain(received.runs.iter().copied()).chain([after]);
        runs.filter(|run| run.len() > 0).for_each(|run| push_run(&mut seed, run));

        let operand = self.kept_operand.as_ref().or(operand).filter(|_| self.needs_winners);
        let winners = operand.map(|operand| winners(operand.words(), result.words())).unwrap_or_default();
        let received = match plan.transpose {
            Transpose::Edges => edges(arena, caller, key, &plan.received, |block| received.of_block(block)),
            _ => &[],
        };
        record.push_collective_end(
            caller.site,
            &CollectiveEnd { key, received, result: self.result_key.map(|key| (key, &seed[..])), winners: &winners },
        )
    }
}
