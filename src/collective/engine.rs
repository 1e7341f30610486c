//! Runs a plan: checks it, packs what MPI cannot read as it is, and delivers what has arrived.

use std::ops::Range;
use std::rc::Rc;

use ampi_tape::hook::Signature;

use super::buffer::{Buffers, Erased};
use super::call::PlannedCall;
use super::check;
use super::plan::{Arguments, Block, BufferShape, Partner, Placement, Plan, Spec, lie_side_by_side};
use super::transpose::{self, RecordedStart, Slots};
use crate::adjoint::Record;
use crate::context::{Caller, Topology};
use crate::error::{Error, ErrorKind, Result, ensure, error};
use crate::ffi::{Call, CollectiveCall, Counts, Peer, Routine, Unit, end_the_job};
use crate::request::Timing;
use crate::support::pool::{Bytes, Pooled};
use crate::wire::{Items, ItemsMut, check_reals, check_writable};

/// The lists of one call. They are pooled, so that a call allocates nothing.
#[derive(Default)]
struct Scratch {
    plan: Plan,
    counts: Counts,
    slots: Slots,
}

/// The state of one collective, from its start to its completion.
pub(super) struct Engine {
    spec: Spec,
    item: &'static Signature,
    scratch: Pooled<Scratch>,
    /// Packed copies of the two buffers, where MPI cannot use the user's own memory. Blocks keep their positions.
    staged_send: Option<Bytes>,
    staged_receive: Option<Bytes>,
    /// `None` unless the start of the call was recorded.
    recorded: Option<RecordedStart>,
}

fn in_bytes(items: &Range<usize>, item: &Signature) -> Range<usize> {
    items.start.saturating_mul(item.bytes)..items.end.saturating_mul(item.bytes)
}

/// On a single rank a collective is at most a copy, so MPI is not called. MPICH 4 would put the block in the wrong
/// place, or send it as a message that the user's receives can match.
fn copy_on_one_rank(plan: &Plan, item: &Signature, send: Option<&[u8]>, receive: Option<&mut [u8]>) {
    if let (Some((send, from)), Some((receive, to))) = (send.zip(plan.sent.first()), receive.zip(plan.received.first()))
    {
        receive[in_bytes(&to.items, item)].copy_from_slice(&send[in_bytes(&from.items, item)]);
    }
}

impl Engine {
    pub fn new(spec: Spec, item: &'static Signature) -> Self {
        let scratch = Pooled::default();
        Self { spec, item, scratch, staged_send: None, staged_receive: None, recorded: None }
    }

    /// Checks the arguments of a persistent call.
    pub fn check(&mut self, caller: &Caller, buffers: &Erased<'_>) -> Result<()> {
        self.plan(caller, buffers).map_err(|error| self.end_job_if_others_wait(caller, error))
    }

    /// In a `v` form, only this rank may know that its blocks are too large for MPI's counts. The others have then
    /// started the call and cannot be told, so returning the error would leave them waiting for ever.
    #[cold]
    fn end_job_if_others_wait(&self, caller: &Caller, error: Error) -> Error {
        let (plan, context) = (&self.scratch.plan, &caller.context);
        // An all-gather's counts are the same on all ranks, and so are the displacements if they follow from them.
        let has_common_blocks = matches!(plan.routine, Routine::AllGather) && lie_side_by_side(&plan.received);
        let all_know = plan.routine.op().is_some()
            || !context.is_intercommunicator()
                && (!plan.is_varying || has_common_blocks || context.membership.local.len() == 1);
        if error.kind() == ErrorKind::TooLarge && !all_know {
            end_the_job(&format!(
                "{}. The other ranks would wait for this one, so the job ends.",
                error.at(caller.site)
            ));
        }
        error
    }

    /// Checks the arguments and works out the plan.
    fn plan(&mut self, caller: &Caller, buffers: &Erased<'_>) -> Result<()> {
        let (spec, item, Buffers { send, receive }) = (&self.spec, self.item, buffers);
        let receive = BufferShape { name: "receive", count: receive.data.count(), blocks: receive.blocks };
        let send = send.as_ref().map_or(receive, |send| BufferShape {
            name: "send",
            count: send.data.count(),
            blocks: send.blocks,
        });
        let (Scratch { plan, counts, .. }, is_in_place) = (&mut *self.scratch, buffers.send.is_none());
        plan.reset(is_in_place, send.blocks.or(receive.blocks).is_some());
        for (side, takes_blocks) in [send, receive].into_iter().zip(spec.takes_blocks) {
            let is_allowed = takes_blocks || (is_in_place && spec.takes_blocks.contains(&true));
            ensure!(
                is_allowed || side.blocks.is_none(),
                InvalidArgument,
                "the {} buffer of this call takes no blocks",
                side.name
            );
        }

        (spec.plan)(&Arguments { context: &caller.context, spec, send, receive, is_in_place }, plan)?;
        if !plan.received.is_empty() {
            check_writable(buffers.receive.data.repeated_position())?;
        }
        check_reals(send.count.max(receive.count).saturating_mul(item.reals))?;
        let for_mpi = |block: &Block| match block.partner {
            Partner::Rank { rank, lane } => {
                (in_bytes(&block.items, item), Some(Peer::new(Some(rank), Some(lane as i32))))
            }
            Partner::Group | Partner::Nobody => (in_bytes(&block.items, item), None),
        };
        let unit = plan.routine.op().map_or_else(|| Unit::of(item.basic), |op| op.unit);
        let received = plan.received.iter().filter(|_| plan.placement != Placement::SendOnly);
        let ranks = caller.context.membership.local.len();
        counts.set((plan.routine, plan.is_varying), unit, ranks, plan.sent.iter().map(for_mpi), received.map(for_mpi))
    }

    /// Plans, packs and records the start: all that comes before MPI's call.
    ///
    /// `direct_lengths` are the bytes of the send and the receive buffer, if MPI can use their own memory.
    pub fn begin(
        &mut self,
        caller: &Caller,
        buffers: &Erased<'_>,
        direct_lengths: [Option<usize>; 2],
        timing: Timing,
    ) -> Result<()> {
        let context = &caller.context;
        let mut record = self.plan(caller, buffers).and_then(|()| self.stage(caller, buffers, direct_lengths));
        let Scratch { plan, slots, .. } = &*self.scratch;
        let (spec, item) = (&self.spec, self.item);
        let call = PlannedCall { caller, spec, plan, item, timing };
        if timing == Timing::Blocking && context.settings.get().checks == Some(true) {
            record = check::compare(&call, record);
        } else {
            record = record.map_err(|error| self.end_job_if_others_wait(caller, error));
        }
        self.recorded = None;
        if let Some(record) = record? {
            let staged = if plan.placement == Placement::Separate { &self.staged_send } else { &self.staged_receive };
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
    fn stage(
        &mut self,
        caller: &Caller,
        buffers: &Erased<'_>,
        direct_lengths: [Option<usize>; 2],
    ) -> Result<Option<Rc<Record>>> {
        let (Scratch { plan, slots, .. }, item) = (&mut *self.scratch, self.item);
        let is_separate = plan.placement == Placement::Separate;
        let [sent, received] = plan.extents().map(|items| items.saturating_mul(item.bytes));
        let [direct_send, direct_receive] = direct_lengths;
        let needs_copy = |direct: Option<usize>, bytes| direct.is_none_or(|length| length < bytes);
        self.staged_send = (is_separate && needs_copy(direct_send, sent)).then(|| Bytes::new(sent));
        self.staged_receive =
            (plan.clobbers_receive_buffer || needs_copy(direct_receive, received)).then(|| Bytes::new(received));

        slots.clear();
        if let Some(staged) = if is_separate { &mut self.staged_send } else { &mut self.staged_receive } {
            let data = buffers.send.as_ref().map_or(&*buffers.receive.data as &dyn Items, |send| send.data);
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
    ) -> Result<Call<'a>> {
        let (Scratch { plan, counts, .. }, context) = (&mut *self.scratch, &caller.context);
        let needed = plan.extents()[1].saturating_mul(self.item.bytes);
        let receive = self.staged_receive.as_deref_mut().or(receive).filter(|bytes| bytes.len() >= needed);
        let receive = receive.ok_or_else(|| {
            error!(InvalidArgument, "the receive buffer's `as_mut_slice` gave two different answers in one call")
        })?;
        let (send, receive) = match plan.placement {
            Placement::Separate => (self.staged_send.as_deref().or(send), Some(receive)),
            Placement::InPlace => (None, Some(receive)),
            Placement::SendOnly => (Some(&*receive), plan.received.is_empty().then_some(&mut [][..])),
        };
        if context.membership.peers().len() == 1
            && !context.is_intercommunicator()
            && !plan.routine.is_among_neighbors()
        {
            copy_on_one_rank(plan, self.item, send, receive);
            return Ok(Call::Nothing);
        }
        let comm = match (plan.routine, &context.topology) {
            (Routine::Pairwise, Some(Topology { private: Some(private), .. })) => private,
            (Routine::Pairwise, _) => unreachable!("on the user's communicator, its messages could match the user's"),
            _ => &context.raw,
        };
        Ok(Call::Collective(CollectiveCall { comm, routine: plan.routine, counts, send, receive }))
    }

    /// Unpacks and records the end: all that comes after MPI's call.
    pub fn end(&mut self, caller: &Caller, receive: &mut dyn ItemsMut) -> Result<()> {
        let (sent, recorded) = (self.staged_send.take(), self.recorded.take());
        // `Real`s always arrive in a copy, so without one there is nothing to unpack or to record.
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
