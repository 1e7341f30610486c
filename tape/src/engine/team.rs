//! Threads that record for another thread's recording. Each is a *worker*, and writes a tape of its own.
//!
//! The recording's thread [`invite`]s. A thread that joins takes one of the recording's worker tapes as its outermost
//! recording, and gives it back when it leaves, ends, or is recalled.

#![allow(unsafe_code)]

use std::mem::{replace, take};
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex};

use super::input_pages::LeadingInputs;
use super::memory::Allowance;
use super::recording::{Recording, Settings, ValueType, WorkerTape};
use super::regions::Label;
use super::stack::{self, ThreadState};
use super::{Error, ErrorKind, TapeId, cores, lock, origin};

/// An open invitation to a recording.
pub struct Team {
    name: TapeId,
    value_type: &'static ValueType,
    settings: Settings,
    directions: usize,
    is_paused: bool,
    reach: Arc<[TapeId]>,
    label: Label,
    inputs: LeadingInputs,
    /// The bytes that all threads together may still take.
    budget: Option<Arc<AtomicUsize>>,
    tapes: Mutex<Tapes>,
}

#[derive(Default)]
struct Tapes {
    /// None while a thread has it.
    open: Vec<Option<WorkerTape>>,
    /// Memory from earlier recordings.
    spare: Vec<WorkerTape>,
    is_recalled: bool,
}

struct Member {
    thread: ThreadState,
    team: Arc<Team>,
    index: usize,
    tape: TapeId,
    region: u64,
}

/// The threads that have joined any team. Its lock orders a thread's end and its recall.
static MEMBERS: Mutex<Vec<Member>> = Mutex::new(Vec::new());

/// The team that any thread joins when it meets a variable, as in C++.
static STANDING: Mutex<Option<Arc<Team>>> = Mutex::new(None);

/// Opens this thread's innermost recording to other threads, if there is one.
pub fn invite() -> Option<Arc<Team>> {
    stack::with(|stack| {
        let value_type = stack.innermost()?.value_type;
        let (reach, label) = (origin::reach(stack.open_recordings(), value_type.id).into(), stack.current_region());
        let recording = stack.innermost()?;
        if recording.status.is_local {
            let message = "threads cannot share a preaccumulation or an item of a parallel map";
            recording.poison(Error::new(ErrorKind::Unsupported, message));
        }
        let budget = recording.share_memory();
        let open = recording.workers.open.drain(..).map(Some).collect();
        let tapes = Mutex::new(Tapes { open, spare: take(&mut recording.workers.spare), is_recalled: false });
        let Recording { name, settings, directions, .. } = *recording;
        let (is_paused, inputs) = (!recording.is_recording(), recording.ids.leading_inputs.clone());
        Some(Arc::new(Team { name, value_type, settings, directions, is_paused, reach, label, inputs, budget, tapes }))
    })
}

impl Team {
    /// Makes this thread a worker, unless it has a recording. False if it then still has none.
    pub fn join(self: &Arc<Self>) -> bool {
        cores::note_own();
        let members = &mut *lock(&MEMBERS);
        let joined = stack::try_with(|stack| {
            let (thread, tapes) = (ThreadState::current(leave), &mut *lock(&self.tapes));
            if stack.innermost().is_none() && !tapes.is_recalled {
                let (index, tape) = self.take_tape(tapes, thread.key());
                let (name, region) = (tape.name, stack.adopt(tape, self.label.clone()));
                members.push(Member { thread, team: self.clone(), index, tape: name, region });
            }
            stack.innermost().is_some()
        });
        joined == Some(true)
    }

    /// A thread gets its earlier tape back if it can, since its own variables there need no import.
    fn take_tape(&self, tapes: &mut Tapes, thread: usize) -> (usize, Recording) {
        let was_ours = |tape: &WorkerTape| tape.last_thread == thread;
        let idle = tapes.open.iter().position(|tape| tape.as_ref().is_some_and(was_ours));
        let index = idle.or_else(|| tapes.open.iter().position(Option::is_some)).unwrap_or_else(|| {
            let spare = tapes.spare.iter().position(was_ours).or(tapes.spare.len().checked_sub(1));
            let mut tape = spare.map_or_else(|| WorkerTape::new(Recording::new()), |at| tapes.spare.swap_remove(at));
            tape.open_as_worker(self.name, self.value_type, self.reach.clone());
            tapes.open.push(Some(tape));
            tapes.open.len() - 1
        });
        let mut tape = tapes.open[index].take().expect("it is idle").into_inner();
        (tape.last_thread, tape.settings, tape.directions) = (thread, self.settings, self.directions);
        tape.imports.pages.follow(&self.inputs);
        tape.status.pauses = self.is_paused.into();
        tape.status.allowance = self.budget.clone().map(|budget| Allowance::new(budget, tape.bytes()));
        (index, tape)
    }

    /// Ends the invitation, and gives the workers' tapes back to the recording. Its own thread calls this.
    ///
    /// # Safety
    /// No thread that is still a member may be inside the tape's code, now or without synchronising with this call.
    pub unsafe fn recall(self: &Arc<Self>) {
        lock(&STANDING).take_if(|standing| Arc::ptr_eq(standing, self));
        let Tapes { open, spare, .. } = {
            let members = &mut *lock(&MEMBERS);
            // SAFETY: passed on to the caller.
            members
                .extract_if(.., |member| Arc::ptr_eq(&member.team, self))
                .for_each(|member| unsafe { member.dismiss() });
            replace(&mut *lock(&self.tapes), Tapes { is_recalled: true, ..Tapes::default() })
        };
        stack::try_with(|stack| {
            let level = stack.level(self.name)?;
            take_back(stack.at(level), open.into_iter().flatten().collect(), spare);
            Some(())
        });
    }

    /// Names the region that the workers record in. By default it is the one that the inviting thread was in.
    pub fn set_region(&mut self, region: Option<Arc<str>>) {
        self.label = Label { region, item: None };
    }

    /// Lets any thread join from now on, until the recall.
    pub fn make_standing(self: &Arc<Self>) {
        *lock(&STANDING) = Some(self.clone());
    }
}

/// Makes what the workers have recorded part of the `recording`, before its present end.
fn take_back(recording: &mut Recording, mut open: Vec<WorkerTape>, spare: Vec<WorkerTape>) {
    recording.stop_sharing_memory();
    for tape in &mut open {
        recording.absorb(take(&mut tape.status.stale_uses), tape.check_poison());
        recording.status.ties.merge(take(&mut tape.status.ties));
    }
    let ends: Vec<_> = open.iter_mut().map(|tape| tape.position()).collect();
    let have_recorded = recording.workers.ends.last().map_or(!ends.is_empty(), |(_, known)| *known != ends);
    (recording.workers.open, recording.workers.spare) = (open, spare);
    recording.workers.count_bytes();
    if have_recorded && let Some(marker) = recording.fresh(1) {
        recording.workers.ends.push((marker.first_slot, ends));
    }
}

impl Member {
    /// # Safety
    /// The thread must be this one, or be outside the tape's code. The caller must hold the lock of the members.
    unsafe fn dismiss(self) {
        // SAFETY: a member leaves under that lock before its stack ends.
        let tape = unsafe { self.thread.with(|stack| stack.disown(self.tape, self.region)) };
        lock(&self.team.tapes).open[self.index] = tape.map(|mut tape| {
            tape.stop_sharing_memory();
            WorkerTape::new(tape)
        });
    }
}

/// Gives back this thread's worker tape, if it has one.
pub fn leave() {
    let (members, thread) = (&mut *lock(&MEMBERS), ThreadState::current_key());
    // SAFETY: the thread is this one, and the lock is held.
    members.extract_if(.., |member| member.thread.key() == thread).for_each(|member| unsafe { member.dismiss() });
}

/// Whether this thread has a recording, if need be by joining the standing team.
#[inline]
pub fn join_standing_invitation() -> bool {
    stack::peek(|_| ()).is_some() || {
        let standing = lock(&STANDING).clone();
        standing.inspect(|_| stack::outlast_thread_locals()).is_some_and(|team| team.join())
    }
}
