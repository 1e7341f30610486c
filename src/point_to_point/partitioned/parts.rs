//! Either side of a partitioned request.
//!
//! MPI 3.1 has no partitioned calls, so each partition is copied into a message of its own on the
//! [side channel](crate::transport::SideChannel). The message names its request, its start and its place in the buffer.
//! The two sides may therefore cut the buffer differently, and go in any order. From the second start on, plain data
//! needs no copy: see [`direct`](super::direct).

use std::fmt;
use std::ops::Range;

use ampi_tape::Element;

use super::direct::{Direct, PartitionTags};
use crate::adjoint::OpenRequestGuard;
use crate::context::Caller;
use crate::error::{At, Result, ensure, error};
use crate::ffi::{Handle, Sections};
use crate::request::{self, Progress, Role, background};
use crate::support::pool::{Bytes, Pooled};
use crate::support::status::Status;
use crate::support::traffic;
use crate::wire::{Items, ItemsMut, Run, Stamp, check_reals, mix};

/// What follows a partition's values: where it starts and ends in the buffer and the buffer's length, all in bytes, and
/// the first of the sender's [`PartitionTags`], or 0 if it has none.
type Trailer = [u64; 4];

pub(super) struct Partitioned<E: Element> {
    pub caller: Caller,
    pub data: Sections<E>,
    /// The other side's rank and the tag, or `None` for `MPI_PROC_NULL`.
    partner: Option<(usize, i32)>,
    is_send: bool,
    /// Names the open start, or else the next. Both sides derive it from the communicator, the tag, the order of their
    /// set-ups and the number of starts.
    key: u64,
    /// For each partition, how many of its elements have yet to be sent or delivered.
    missing: Vec<usize>,
    pub is_open: bool,
    /// The tags that the sender has reserved for the starts after the first. The receiver learns them in the first.
    tags: Option<PartitionTags>,
    direct: Option<Direct>,
    has_failed: bool,
    open_guard: Option<OpenRequestGuard>,
    /// Always complete. [`Progress`] asks for one, but MPI has no request for the whole.
    handle: Handle,
}

impl<E: Element> Partitioned<E> {
    pub fn new(
        caller: Caller,
        data: Vec<E>,
        partitions: usize,
        partner: Result<Option<(usize, i32)>>,
        is_send: bool,
    ) -> Result<Self> {
        let partner = partner.and_then(|partner| {
            let (count, is_even) = (data.len(), partitions > 0 && data.len().is_multiple_of(partitions));
            ensure!(is_even, InvalidArgument, "{count} elements are not {partitions} equal partitions");
            Ok(partner)
        });
        let partner = match partner {
            Ok(partner) => partner,
            Err(error) => return Err(error.at(caller.site).with_buffer(data)),
        };
        let key = partner.map_or(0, |(rank, tag)| {
            let mut made = caller.context.partitioned_made.borrow_mut();
            let turn = made.entry((is_send, rank, tag)).and_modify(|turn| *turn += 1).or_default();
            mix([caller.context.id, tag as u64, *turn])
        });
        let (missing, handle) = (vec![0; partitions], Handle::default());
        let tags = partner
            .filter(|_| is_send)
            .and_then(|_| PartitionTags::reserve::<E>(&caller.context.job, data.len(), partitions));
        let (data, is_open, has_failed) = (Sections::new(data), false, false);
        Ok(Self {
            caller,
            data,
            partner,
            is_send,
            key,
            missing,
            is_open,
            tags,
            direct: None,
            has_failed,
            open_guard: None,
            handle,
        })
    }

    fn partition_size(&self) -> usize {
        self.data.len() / self.missing.len()
    }

    pub fn items(&self, index: usize) -> Result<Range<usize>> {
        let (count, size) = (self.missing.len(), self.partition_size());
        ensure!(index < count, InvalidArgument, "the partition is {index}, but there are {count}");
        Ok(index * size..(index + 1) * size)
    }

    pub fn is_done(&self, index: usize) -> bool {
        self.missing[index] == 0
    }

    pub fn unsent(&self, index: usize) -> Result<Range<usize>> {
        let items = self.items(index)?;
        ensure!(!self.is_open || !self.is_done(index), InvalidState, "partition {index} is ready already");
        Ok(items)
    }

    pub fn send(&mut self, caller: &Caller, index: usize) -> Result<()> {
        ensure!(self.is_open, InvalidState, "the request of {} has not been started", self.caller.site);
        let items = self.unsent(index)?;
        if let Some((rank, tag)) = self.partner.filter(|_| !items.is_empty()) {
            match &self.direct {
                Some(direct) => direct.send(&caller.context.job, &mut self.data, index)?,
                None => self.send_copy(caller, items, rank, tag)?,
            }
            traffic::count_messages(1);
        }
        self.missing[index] = 0;
        Ok(())
    }

    fn send_copy(&self, caller: &Caller, items: Range<usize>, rank: usize, tag: i32) -> Result<()> {
        let (item, count) = (&E::SIGNATURE, items.len());
        let size = (Stamp::BYTES + count * item.bytes).next_multiple_of(8);
        check_reals(count * item.reals)?;
        let (mut message, mut slots) = (Bytes::new(size), Pooled::<Vec<Run>>::default());
        slots.clear();
        let values = &mut message[Stamp::BYTES..][..count * item.bytes];
        Items::pack(&self.data.get(items.clone()), 0..count, values, &mut slots);
        Stamp::new(item, count, caller.record_send(rank, tag, &slots)?).write(&mut message);
        let [first, end, all] = [items.start, items.end, self.data.len()].map(|items| (items * item.bytes) as u64);
        let first_tag = self.tags.map_or(0, |tags| tags.first_tag as u64);
        message.append(bytemuck::bytes_of::<Trailer>(&[first, end, all, first_tag]));
        caller.context.job.side_channel.post_partition(message, caller.context.membership.peers()[rank], self.key)
    }

    fn partner_in_world(&self) -> Option<u32> {
        self.partner.map(|(rank, _)| self.caller.context.membership.peers()[rank])
    }

    /// Of the open start's messages that have arrived, takes those whose trailers are `wanted`.
    fn take_messages(&self, mut wanted: impl FnMut(Trailer) -> bool) -> Result<Vec<Bytes>> {
        let Some(sender) = self.partner_in_world().filter(|_| self.is_open && !self.is_send) else {
            return Ok(Vec::new());
        };
        let taken = self
            .caller
            .context
            .job
            .side_channel
            .take_partitions((sender, self.key), |message| wanted(trailer(message)))?;
        traffic::count_messages(-(taken.len() as i64));
        Ok(taken)
    }

    /// Unpacks what has arrived of these elements.
    pub fn deliver(&mut self, wanted: Range<usize>) -> Result<()> {
        let size = self.partition_size();
        let delivered = match &mut self.direct {
            Some(direct) => {
                direct.deliver(&mut self.data, wanted, |items| mark_arrived(&mut self.missing, size, items))
            }
            None => self.deliver_copies(wanted),
        };
        delivered.inspect_err(|_| self.has_failed = true)
    }

    fn deliver_copies(&mut self, wanted: Range<usize>) -> Result<()> {
        let (item, size) = (&E::SIGNATURE, self.partition_size());
        let bytes = |items: usize| (items * item.bytes) as u64;
        let all = bytes(self.data.len());
        let overlaps =
            |[first, end, of, _]: Trailer| of != all || (first < bytes(wanted.end) && bytes(wanted.start) < end);
        for message in self.take_messages(overlaps)? {
            let ([first, end, of, first_tag], source) = (trailer(&message), self.partner.map_or(0, |(rank, _)| rank));
            let items = first as usize / item.bytes.max(1)..end as usize / item.bytes.max(1);
            let own = Stamp::new(item, items.len(), None);
            let stamp = own.read_like(&message, source)?;
            ensure!(of == all, TypeMismatch, "rank {source} sends {of} bytes in all, and this side receives {all}");
            ensure!(
                stamp.has_types_of(&own) && bytes(items.start) == first,
                TypeMismatch,
                "a partition of rank {source} is no whole number of this side's elements, field by field"
            );
            let mut room = self.data.get_mut(items.clone());
            let unpack = |is_active| ItemsMut::unpack(&mut room, 0..items.len(), &message[Stamp::BYTES..], is_active);
            self.caller.record_receive(stamp.origin, items.len() * item.reals, unpack)?;
            self.tags = (first_tag > 0)
                .then(|| PartitionTags { first_tag: first_tag as i32, partitions: self.data.len() / items.len() });
            mark_arrived(&mut self.missing, size, items);
        }
        Ok(())
    }

    fn close(&mut self) {
        traffic::count_requests(-1);
        (self.is_open, self.open_guard, self.key) = (false, None, mix([self.key]));
        self.missing.fill(0);
    }
}

fn trailer(message: &[u8]) -> Trailer {
    bytemuck::pod_read_unaligned(&message[message.len() - size_of::<Trailer>()..])
}

/// Subtracts the elements `items`, which have arrived, from what each partition of `size` elements is missing.
fn mark_arrived(missing: &mut [usize], size: usize, items: Range<usize>) {
    for (index, missing) in missing.iter_mut().enumerate().take(items.end.div_ceil(size)).skip(items.start / size) {
        *missing -= items.end.min((index + 1) * size) - items.start.max(index * size);
    }
}

impl<E: Element> Progress for Partitioned<E> {
    fn is_open(&self) -> bool {
        self.is_open
    }

    fn is_polled(&self) -> bool {
        self.is_open
    }

    fn handle(&mut self) -> &mut Handle {
        &mut self.handle
    }

    /// After an error it counts as ready, so that `complete` is called and reports the error.
    fn is_ready(&mut self) -> bool {
        if !self.is_open || (self.is_send && self.missing.iter().any(|&missing| missing > 0)) {
            return false;
        }
        if let Some(direct) = &mut self.direct {
            return direct.is_complete(&mut self.data).unwrap_or(true);
        }
        let [all, mut missing] =
            [self.data.len(), self.missing.iter().sum()].map(|items| (items * E::SIGNATURE.bytes) as u64);
        // This takes no message, and only adds up their lengths. One of the wrong size is left for `complete` to report.
        let looked = self.take_messages(|[first, end, of, _]| {
            missing = if of == all { missing.saturating_sub(end - first) } else { 0 };
            false
        });
        looked.is_err() || missing == 0
    }

    fn complete(&mut self) -> Result<Status> {
        let completed = self.direct.as_mut().map(|direct| direct.is_complete(&mut self.data)).transpose();
        let delivered = completed.and_then(|_| self.deliver(0..self.data.len())).at(self.caller.site);
        self.has_failed |= delivered.is_err();
        self.close();
        self.direct.as_mut().map_or(Ok(()), |direct| direct.cancel(&mut self.data)).at(self.caller.site)?;
        if let Some((tags, partner)) = self.tags.take().zip(self.partner_in_world()) {
            self.direct = Some(Direct::new(tags, partner, &mut self.data));
        }
        let partner = self.partner.filter(|_| !self.is_send);
        delivered.map(|()| partner.map_or(Status::default(), |(rank, tag)| Status::new(rank, tag, self.data.len())))
    }

    fn wait(&mut self) -> Result<Status> {
        if !self.is_open {
            return Ok(Status::default());
        }
        if let Some(index) = self.missing.iter().position(|&missing| self.is_send && missing > 0) {
            return Err(
                error!(InvalidState, "partition {index} is not ready, so the wait would not end").at(self.caller.site)
            );
        }
        background::poll_until(|| Ok(self.is_ready().then_some(())))?;
        self.complete()
    }

    fn check_start(&self) -> Result<()> {
        ensure!(!self.is_open, InvalidState, "the request of {} is open already: wait for it first", self.caller.site);
        ensure!(!self.has_failed, InvalidState, "the request of {} has failed: set it up anew", self.caller.site);
        self.caller.context.raw.raw().map(drop)
    }

    fn start(&mut self) -> Result<()> {
        self.check_start()?;
        if let Some(direct) = self.direct.as_mut().filter(|_| !self.is_send) {
            direct.start_receiving(&self.caller.context.job, &mut self.data).inspect_err(|_| self.has_failed = true)?;
        }
        let size = self.partition_size();
        // A send's partition must be marked ready even if it is empty, so it counts as missing one element.
        self.missing.fill(if self.is_send { size.max(1) } else { self.partner.map_or(0, |_| size) });
        let recording = self.caller.recorder().current().filter(|_| E::SIGNATURE.reals > 0);
        (self.is_open, self.open_guard) = (true, recording.map(|recording| recording.open_request(self.caller.site)));
        traffic::count_requests(1);
        Ok(())
    }

    fn cancel_if_possible(&mut self) -> Result<bool> {
        Ok(false)
    }
}

impl<E: Element> Drop for Partitioned<E> {
    fn drop(&mut self) {
        for message in self.take_messages(|_| true).into_iter().flatten() {
            self.caller.recorder().record_discarded(self.caller.site, Stamp::read(&message).and_then(|it| it.origin));
        }
        if let Some(direct) = &mut self.direct {
            // If this fails, ampi has stopped, and the buffer is leaked.
            let _ = direct.cancel(&mut self.data);
            request::abandon(self.data.detach(), Role::Send);
        }
        if self.is_open {
            self.close();
        }
    }
}

impl<E: Element> fmt::Debug for Partitioned<E> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}, {}", self.caller.site, if self.is_open { "open" } else { "idle" })
    }
}
