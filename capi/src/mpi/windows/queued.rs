//! Accumulates between fences, or start and complete (MPI 3.1, sections 11.5.1 and 11.5.2).
//!
//! An origin sends each target one batch when it closes the epoch. The target applies its batches before MPI closes the
//! epoch there, so no later access can overtake them.

use std::ffi::{c_int, c_void};
use std::mem::take;

use ampi::mpi::ffi::{self, MPI_Comm, MPI_Request, MPI_Status};

use super::update::{Buffer, Packed, Update, words};
use crate::mpi::element::{Element, Form, Op};
use crate::mpi::layout::address;
use crate::mpi::refusal::{Outcome, checked, output, refuse_unless};
use crate::mpi::requests::Open;

const BATCH_TAG: c_int = 0;
const REPLY_TAG: c_int = 1;

/// Where the old elements of one update go.
struct Fetch {
    buffer: Buffer,
    element: Element,
    words: usize,
}

/// The updates for one target. Each is a header, an offset for each element, and the operands.
#[derive(Default)]
pub struct Batch {
    updates: Vec<u64>,
    fetches: Vec<Fetch>,
    fetched_words: usize,
    open: Option<Open>,
}

impl Batch {
    /// The `offsets` count bytes from the `displacement`.
    pub fn push(&mut self, update: Update, displacement: isize, offsets: &[isize], result: Option<Buffer>) -> Outcome {
        let Update { op, element, operands } = update;
        let header = [
            op as usize,
            element.tangents,
            element.form as usize,
            result.is_some().into(),
            offsets.len(),
            operands.len(),
        ];
        let fetched = self.fetched_words + if result.is_some() { offsets.len() * words(element) } else { 0 };
        let sent = self.updates.len() + header.len() + 1 + offsets.len() + operands.len();
        refuse_unless!(
            sent.max(fetched) <= c_int::MAX as usize,
            MPI_ERR_COUNT,
            "the epoch's accumulates exceed 16 GiB"
        );
        self.updates.extend(header.map(|word| word as u64));
        self.updates.extend([displacement].iter().chain(offsets).map(|&offset| offset as u64));
        self.updates.extend(operands);
        self.fetches.extend(result.map(|buffer| Fetch { buffer, element, words: offsets.len() * words(element) }));
        self.fetched_words = fetched;
        self.open.get_or_insert_with(Open::new);
        Ok(())
    }

    pub unsafe fn send(self, rank: c_int, comm: MPI_Comm) -> Outcome<(Sending, Option<Reply>)> {
        let Self { updates, fetches, fetched_words, .. } = self;
        let mut found = vec![0_u64; fetched_words];
        // SAFETY: each buffer is kept with its request.
        unsafe {
            let (word, room, count) = (ffi::RSMPI_UINT64_T, found.as_mut_ptr().cast(), found.len() as c_int);
            let receive = || output(|request| ffi::PMPI_Irecv(room, count, word, rank, REPLY_TAG, comm, request));
            let reply =
                (!fetches.is_empty()).then(receive).transpose()?.map(|request| Reply { request, found, fetches });
            let (start, count) = (updates.as_ptr().cast(), updates.len() as c_int);
            let request = output(|request| ffi::PMPI_Isend(start, count, word, rank, BATCH_TAG, comm, request))?;
            Ok((Sending { request, _updates: updates }, reply))
        }
    }
}

unsafe fn is_complete(request: &mut MPI_Request) -> Outcome<bool> {
    // SAFETY: the request is ours.
    unsafe { output::<c_int>(|flag| ffi::PMPI_Test(request, flag, ffi::RSMPI_STATUS_IGNORE)).map(|flag| flag != 0) }
}

/// A batch on its way. The origin does not wait for it, since the target may close its epoch much later.
pub struct Sending {
    request: MPI_Request,
    _updates: Vec<u64>,
}

impl Sending {
    pub fn is_pending(&mut self) -> bool {
        // SAFETY: the request is ours.
        unsafe { matches!(is_complete(&mut self.request), Ok(false)) }
    }
}

/// The old elements that a target owes.
pub struct Reply {
    request: MPI_Request,
    found: Packed,
    fetches: Vec<Fetch>,
}

impl Reply {
    /// Fills the program's buffers if the reply has come, and says whether it has.
    pub unsafe fn test(&mut self) -> Outcome<bool> {
        // SAFETY: the program's buffers last until the epoch is closed.
        unsafe {
            let has_come = is_complete(&mut self.request)?;
            let mut rest = &self.found[..];
            for Fetch { buffer, element, words } in self.fetches.iter().filter(|_| has_come) {
                buffer.unpack(*element, &rest[..*words]);
                rest = &rest[*words..];
            }
            Ok(has_come)
        }
    }
}

/// An update as its target reads it.
struct Arrived<'a> {
    update: Update<'a>,
    fetches: bool,
    displacement: isize,
    offsets: &'a [u64],
}

fn read(mut batch: &[u64]) -> impl Iterator<Item = Arrived<'_>> {
    std::iter::from_fn(move || {
        let (header, rest) = batch.split_first_chunk()?;
        let [op, tangents, form, fetches, offsets, operands, displacement] = header.map(|word| word as usize);
        let (offsets, rest) = rest.split_at(offsets);
        let (operands, rest) = rest.split_at(operands);
        batch = rest;
        let update = Update { op: Op::ALL[op], element: Element { tangents, form: Form::ALL[form] }, operands };
        Some(Arrived { update, fetches: fetches != 0, displacement: displacement as isize, offsets })
    })
}

/// This rank's part of a window.
#[derive(Clone, Copy)]
pub struct Memory {
    pub base: *mut c_void,
    /// In a dynamic window, a displacement is an address and there is no limit.
    pub bytes: isize,
    pub unit: isize,
}

impl Memory {
    fn targets(self, arrived: &Arrived) -> Option<Vec<*mut u8>> {
        let (start, bytes) = (arrived.displacement.checked_mul(self.unit)?, arrived.update.element.bytes() as isize);
        let inside = |offset: isize| (0..=self.bytes - bytes).contains(&offset).then(|| address(self.base, offset));
        arrived.offsets.iter().map(|&offset| inside(start.checked_add(offset as isize)?)).collect()
    }
}

/// The batches that this rank is due in one epoch.
#[derive(Default)]
pub struct Exposure {
    /// By ascending rank, which fixes the order of sums and of ties.
    batches: Vec<(c_int, Option<Vec<u64>>)>,
    /// An origin whose update lay outside the window.
    stray: Option<c_int>,
}

impl Exposure {
    pub fn of(mut origins: Vec<c_int>) -> Self {
        origins.sort_unstable();
        Self { batches: origins.into_iter().map(|origin| (origin, None)).collect(), stray: None }
    }

    /// Takes the batches that have come. Once all have, it applies them and gives true.
    ///
    /// With `replies_at_once`, a batch that fetches does not wait for the others: they may depend on its origin.
    pub unsafe fn progress(&mut self, memory: Memory, comm: MPI_Comm, replies_at_once: bool) -> Outcome<bool> {
        let mut due = Vec::new();
        for (origin, batch) in self.batches.iter_mut().filter(|(_, batch)| batch.is_none()) {
            // SAFETY: the communicator is ours.
            *batch = unsafe { receive(*origin, comm)? };
            let urgent = batch.as_mut().filter(|batch| replies_at_once && read(batch).any(|arrived| arrived.fetches));
            due.extend(urgent.map(|batch| (*origin, take(batch))));
        }
        let have_all_come = self.batches.iter().all(|(_, batch)| batch.is_some());
        if have_all_come {
            due.extend(self.batches.drain(..).map(|(origin, batch)| (origin, batch.unwrap_or_default())));
        }
        // SAFETY: the memory is the window's.
        due.into_iter().try_for_each(|(origin, batch)| unsafe { self.apply(origin, &batch, memory, comm) })?;
        Ok(have_all_come)
    }

    unsafe fn apply(&mut self, origin: c_int, batch: &[u64], memory: Memory, comm: MPI_Comm) -> Outcome {
        let mut reply: Option<Packed> = None;
        // SAFETY: the targets lie in the window. The origin has posted its receive, and is waiting for it.
        unsafe {
            for arrived in read(batch) {
                let (element, targets) = (arrived.update.element, memory.targets(&arrived));
                self.stray = self.stray.or(targets.is_none().then_some(origin));
                let targets = targets.unwrap_or_default();
                if arrived.fetches {
                    let mut old = vec![0_u64; arrived.offsets.len() * words(element)];
                    for (target, room) in targets.iter().zip(old.chunks_mut(words(element))) {
                        target.copy_to(room.as_mut_ptr().cast(), element.bytes());
                    }
                    reply.get_or_insert_default().extend(old);
                }
                arrived.update.apply(&targets);
            }
            let Some(reply) = reply else { return Ok(()) };
            checked(ffi::PMPI_Send(
                reply.as_ptr().cast(),
                reply.len() as c_int,
                ffi::RSMPI_UINT64_T,
                origin,
                REPLY_TAG,
                comm,
            ))
        }
    }

    /// Reports what went wrong, once the epoch is closed and nobody waits for us.
    pub fn check(&mut self) -> Outcome {
        let stray = self.stray.take();
        refuse_unless!(
            stray.is_none(),
            MPI_ERR_RMA_RANGE,
            "an accumulate of rank {} lay outside the window",
            stray.unwrap_or(0)
        );
        Ok(())
    }
}

unsafe fn receive(origin: c_int, comm: MPI_Comm) -> Outcome<Option<Vec<u64>>> {
    let mut has_come = 0;
    // SAFETY: the batch has room for the message, which no other thread receives.
    unsafe {
        let status: MPI_Status = output(|status| ffi::PMPI_Iprobe(origin, BATCH_TAG, comm, &mut has_come, status))?;
        if has_come == 0 {
            return Ok(None);
        }
        let word = ffi::RSMPI_UINT64_T;
        let count = output(|count| ffi::PMPI_Get_count(&status, word, count))?;
        let mut batch = vec![0_u64; count as usize];
        checked(ffi::PMPI_Recv(
            batch.as_mut_ptr().cast(),
            count,
            word,
            origin,
            BATCH_TAG,
            comm,
            ffi::RSMPI_STATUS_IGNORE,
        ))?;
        Ok(Some(batch))
    }
}
