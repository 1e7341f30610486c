//! Runs a plan: checks it, packs what MPI cannot read as it is, and delivers what has arrived.

use std::ops::Range;
use std::rc::Rc;

use ampi_tape::hook::Signature;

use super::buffer::Parts;
use super::call::Call as Described;
use super::check;
use super::plan::{Arguments, Block, Partner, Placement, Plan, Side, Spec};
use super::transpose::{self, Recorded, Slots};
use crate::adjoint::Record;
use crate::context::{Caller, Topology};
use crate::error::{Result, ensure};
use crate::ffi::{Call, Collective, Counts, Peer, Routine, Unit};
use crate::request::Timing;
use crate::support::pool::{Bytes, Pooled};
use crate::wire::{Items, ItemsMut, check_writable};

/// The buffers of one call, with their types erased.
pub(super) struct Buffers<'a> {
    /// `None` is in place.
    pub send: Option<Parts<'a, &'a dyn Items>>,
    pub receive: Parts<'a, &'a dyn ItemsMut>,
    /// Whether MPI can use the send and the receive buffer's own memory.
    pub is_direct: [bool; 2],
}

#[derive(Default)]
struct Scratch {
    plan: Plan,
    sent: Counts,
    received: Counts,
    slots: Slots,
}

pub(super) struct Engine {
    spec: Spec,
    item: &'static Signature,
    scratch: Pooled<Scratch>,
    is_varying: bool,
    /// Packed copies, in which the blocks lie where they do in the user's buffers.
    staged_send: Option<Bytes>,
    staged_receive: Option<Bytes>,
    recorded: Option<Recorded>,
}

fn in_bytes(items: &Range<usize>, item: &Signature) -> Range<usize> {
    items.start.saturating_mul(item.bytes)..items.end.saturating_mul(item.bytes)
}

fn end_in_bytes<'a>(blocks: impl IntoIterator<Item = &'a Block>, item: &Signature) -> usize {
    blocks.into_iter().map(|block| in_bytes(&block.items, item).end).max().unwrap_or(0)
}

fn unit(routine: Routine, item: &Signature) -> Unit {
    routine.op().map_or_else(|| Unit::of(item.basic), |op| op.unit)
}

/// On a single rank a collective is at most a copy. MPICH 4 misplaces it there, or lets the user's receives match it.
fn run_alone(plan: &Plan, item: &Signature, send: Option<&[u8]>, receive: Option<&mut [u8]>) {
    if let (Some((send, from)), Some((receive, to))) = (send.zip(plan.sent.first()), receive.zip(plan.received.first()))
    {
        receive[in_bytes(&to.items, item)].copy_from_slice(&send[in_bytes(&from.items, item)]);
    }
}

impl Engine {
    pub fn new(spec: Spec, item: &'static Signature) -> Self {
        let scratch = Pooled::default();
        Self { spec, item, scratch, is_varying: false, staged_send: None, staged_receive: None, recorded: None }
    }

    /// Checks the arguments and works out the plan.
    pub fn plan(&mut self, caller: &Caller, buffers: &Buffers<'_>) -> Result<()> {
        let (spec, item) = (&self.spec, self.item);
        let receive = Side { name: "receive", count: buffers.receive.0.count(), blocks: buffers.receive.1 };
        let send = buffers.send.map_or(receive, |(data, blocks)| Side { name: "send", count: data.count(), blocks });
        let is_in_place = buffers.send.is_none();
        for (side, takes_blocks) in [send, receive].into_iter().zip(spec.takes_blocks) {
            let is_allowed = takes_blocks || (is_in_place && spec.takes_blocks.contains(&true));
            ensure!(
                is_allowed || side.blocks.is_none(),
                InvalidArgument,
                "the {} buffer of this call takes no blocks",
                side.name
            );
        }
        self.is_varying = send.blocks.or(receive.blocks).is_some();

        let Scratch { plan, sent, received, .. } = &mut *self.scratch;
        plan.reset(is_in_place);
        (spec.plan)(&Arguments { context: &caller.context, spec, send, receive, is_in_place }, plan)?;
        if !plan.received.is_empty() {
            check_writable(buffers.receive.0.repeated_position())?;
        }
        let for_mpi = |block: &Block| match block.partner {
            Partner::Rank { rank, lane } => {
                (in_bytes(&block.items, item), Some(Peer::new(Some(rank), Some(lane as i32))))
            }
            Partner::Group | Partner::Nobody => (in_bytes(&block.items, item), None),
        };
        let unit = unit(plan.routine, item);
        sent.set(unit, plan.sent.iter().map(for_mpi))?;
        received.set(unit, plan.received.iter().filter(|_| plan.placement != Placement::SendOnly).map(for_mpi))
    }

    /// Does all that comes before MPI's call.
    pub fn begin(&mut self, caller: &Caller, buffers: &Buffers<'_>, timing: Timing) -> Result<()> {
        let context = &caller.context;
        let mut record = self.plan(caller, buffers).and_then(|()| self.stage(caller, buffers));
        let Scratch { plan, slots, .. } = &*self.scratch;
        let (spec, item, is_varying) = (&self.spec, self.item, self.is_varying);
        let call = Described { caller, spec, plan, item, is_varying, timing };
        if timing == Timing::Blocking && context.settings.get().checks == Some(true) {
            record = check::compare(&call, record);
        }
        self.recorded = None;
        if let Some(record) = record? {
            let staged = if plan.placement == Placement::Apart { &self.staged_send } else { &self.staged_receive };
            let packed = plan.sent.first().zip(plan.sent.last()).zip(staged.as_ref());
            let operand = packed.filter(|_| spec.reduction.is_some());
            let operand = operand.map_or(&[][..], |((first, last), staged)| {
                &staged[in_bytes(&(first.items.start..last.items.end), item)]
            });
            self.recorded = Some(transpose::record_start(&call, &record, slots, operand)?);
        }
        context.count_collective();
        Ok(())
    }

    /// Packs the sent blocks, and finds the recording that the call belongs to.
    fn stage(&mut self, caller: &Caller, buffers: &Buffers<'_>) -> Result<Option<Rc<Record>>> {
        let (Scratch { plan, slots, .. }, item) = (&mut *self.scratch, self.item);
        let is_apart = plan.placement == Placement::Apart;
        let stages_send = is_apart && !(buffers.is_direct[0] && buffers.send.is_some());
        self.staged_send = stages_send.then(|| Bytes::new(end_in_bytes(&plan.sent, item)));
        self.staged_receive = (plan.spoils_receive_buffer || !buffers.is_direct[1]).then(|| {
            Bytes::new(end_in_bytes(plan.received.iter().chain(plan.sent.iter().filter(|_| !is_apart)), item))
        });

        slots.clear();
        if let Some(staged) = if is_apart { &mut self.staged_send } else { &mut self.staged_receive } {
            let data = buffers.send.map_or(buffers.receive.0 as &dyn Items, |(data, _)| data);
            for block in &plan.sent {
                slots.add_block(|runs| {
                    if block.partner != Partner::Nobody {
                        data.pack(block.items.clone(), &mut staged[in_bytes(&block.items, item)], runs);
                    }
                });
            }
        }
        if item.reals == 0 { Ok(None) } else { transpose::recording_for(caller, slots.has_active()) }
    }

    /// MPI's call. `send` and `receive` are the buffers' own memory, where MPI can use it.
    pub fn call<'a>(
        &'a mut self,
        caller: &'a Caller,
        send: Option<&'a [u8]>,
        receive: Option<&'a mut [u8]>,
    ) -> Call<'a> {
        let (Scratch { plan, sent, received, .. }, context) = (&mut *self.scratch, &caller.context);
        let receive = self.staged_receive.as_deref_mut().or(receive).unwrap_or_default();
        let (send, receive) = match plan.placement {
            Placement::Apart => (self.staged_send.as_deref().or(send), Some(receive)),
            Placement::InPlace => (None, Some(receive)),
            Placement::SendOnly => (Some(&*receive), plan.received.is_empty().then_some(&mut [][..])),
        };
        if context.membership.peers().len() == 1
            && !context.is_intercommunicator()
            && !plan.routine.is_among_neighbors()
        {
            run_alone(plan, self.item, send, receive);
            return Call::Nothing;
        }
        let comm = match (plan.routine, &context.topology) {
            (Routine::Pairwise, Some(Topology { private: Some(private), .. })) => private,
            _ => &context.raw,
        };
        let (routine, unit) = (plan.routine, unit(plan.routine, self.item));
        Call::Collective(Collective { comm, routine, unit, is_varying: self.is_varying, send, sent, receive, received })
    }

    /// Does all that comes after MPI's call.
    pub fn end(&mut self, caller: &Caller, receive: &mut dyn ItemsMut) -> Result<()> {
        let (sent, recorded) = (self.staged_send.take(), self.recorded.take());
        let Some(staged) = self.staged_receive.take() else { return Ok(()) };
        let (Scratch { plan, slots, .. }, item) = (&mut *self.scratch, self.item);
        let record = recorded.as_ref().map_or(Ok(None), |recorded| recorded.recording_at_end(caller, plan, item));
        let is_active = matches!(record, Ok(Some(_)));
        slots.clear();
        for block in &plan.received {
            slots.add_block(|runs| {
                if block.partner != Partner::Nobody && !block.items.is_empty() {
                    runs.push(receive.unpack(block.items.clone(), &staged[in_bytes(&block.items, item)], is_active));
                }
            });
        }
        match record?.zip(recorded) {
            Some((record, recorded)) => recorded.record_end(caller, &record, plan, slots, sent.as_ref(), &staged),
            None => Ok(()),
        }
    }
}
