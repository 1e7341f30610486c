//! Persistent messages whose parts leave and arrive one by one.
//!
//! Each partition is a message of its own on the private communicator. It names its request, its start and its place,
//! and is sorted into a table on arrival, so the two sides may cut the buffer differently and go in any order.

use std::fmt;
use std::ops::Range;

use ampi_tape::Element;

use super::{Source, To};
use crate::adjoint::Ticket;
use crate::context::{Caller, Job};
use crate::error::{At, Result, Site, ensure, error};
use crate::ffi::{Call, Handle, Peer, Unit};
use crate::pool::{Bytes, Pooled};
use crate::request::{Pending, Private, Progress, background};
use crate::wire::{Items, ItemsMut, Run, Stamp, mix};
use crate::{Communicator, Status, traffic};

/// What follows a partition's values: the key of its start, its first byte and its end, and the bytes of the whole.
type Trailer = [u64; 4];

impl Communicator {
    /// Sets up a send of `data` in so many equal partitions. It matches the partitioned receive with this rank and tag
    /// that was set up in the same turn, and no other receive.
    ///
    /// ```
    /// # ampi::testing::on_ranks(2, |world| {
    /// if world.rank() == 0 {
    ///     let mut send = world.partitioned_send(vec![0.0; 4], 2, 1)?;
    ///     send.start()?;
    ///     for part in [1, 0] {
    ///         send.partition_mut(part)?.fill(part as f64 + 1.0);
    ///         send.ready(part)?;
    ///     }
    ///     send.wait()?;
    /// } else {
    ///     let mut receive = world.partitioned_receive(vec![0.0; 4], 4, 0)?;
    ///     receive.start()?;
    ///     while !receive.arrived(3)? {}
    ///     assert_eq!(receive.partition(3)?, [2.0]);
    ///     assert_eq!(receive.into_data()?, [1.0, 1.0, 2.0, 2.0]);
    /// }
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Psend_init")]
    #[track_caller]
    pub fn partitioned_send<E: Element>(
        &self,
        data: Vec<E>,
        partitions: usize,
        to: impl Into<To>,
    ) -> Result<PartitionedSend<E>> {
        let (caller, to) = (self.caller("partitioned_send"), to.into());
        let partner = to.peer(&self.context).map(|_| to.rank.map(|rank| (rank, to.tag)));
        Parts::new(caller, data, partitions, partner, true).map(PartitionedSend)
    }

    /// Sets up the receive of a [`partitioned_send`](Self::partitioned_send) of as many elements, which may be cut in
    /// another way. It takes no wildcards.
    #[doc(alias = "MPI_Precv_init")]
    #[track_caller]
    pub fn partitioned_receive<E: Element>(
        &self,
        data: Vec<E>,
        partitions: usize,
        from: impl Into<Source>,
    ) -> Result<PartitionedReceive<E>> {
        let (caller, from) = (self.caller("partitioned_receive"), from.into());
        let partner = from.peer(&self.context).and_then(|_| match from.rank.zip(from.tag) {
            None if !from.is_nobody => Err(error!(InvalidArgument, "a partitioned receive takes no wildcards")),
            partner => Ok(partner),
        });
        Parts::new(caller, data, partitions, partner, false).map(PartitionedReceive)
    }
}

/// A request from [`Communicator::partitioned_send`]. It mixes with others in every wait and test.
#[derive(Debug)]
pub struct PartitionedSend<E: Element>(Parts<E>);

/// A request from [`Communicator::partitioned_receive`]. It mixes with others in every wait and test.
#[derive(Debug)]
pub struct PartitionedReceive<E: Element>(Parts<E>);

macro_rules! common {
    ($($request:ident),*) => {$(
        impl<E: Element> $request<E> {
            /// Starts it, with no partition done.
            #[track_caller]
            pub fn start(&mut self) -> Result<()> {
                self.0.start().at(Site::here("start"))
            }

            /// Blocks until it has completed. It is an error if a send has a partition that is not ready.
            pub fn wait(&mut self) -> Result<Status> {
                self.0.wait()
            }

            /// Completes it if that needs no waiting.
            pub fn test(&mut self) -> Result<Option<Status>> {
                background::advance();
                (!self.0.is_open || self.0.is_ready()).then(|| self.0.wait()).transpose()
            }

            /// Whether it has been started, and no wait or test has reported its completion.
            pub fn is_open(&self) -> bool {
                self.0.is_open
            }

            /// Waits, and gives the buffer back.
            pub fn into_data(mut self) -> Result<Vec<E>> {
                self.wait().map(|_| std::mem::take(&mut self.0.data))
            }
        }

        impl<E: Element> Pending for $request<E> {
            fn progress(&mut self, _: Private) -> &mut dyn Progress {
                &mut self.0
            }
        }
    )*};
}

common!(PartitionedSend, PartitionedReceive);

impl<E: Element> PartitionedSend<E> {
    /// A partition's elements, unless it has been marked ready in the start that is open.
    #[track_caller]
    pub fn partition_mut(&mut self, index: usize) -> Result<&mut [E]> {
        let items = self.0.unsent(index).at(Site::here("partition_mut"))?;
        Ok(&mut self.0.data[items])
    }

    /// Sends a copy of a partition. It never blocks.
    #[doc(alias = "MPI_Pready")]
    #[track_caller]
    pub fn ready(&mut self, index: usize) -> Result<()> {
        let caller = Caller { site: Site::here("ready"), ..self.0.caller.clone() };
        self.0.send(&caller, index).at(caller.site)
    }
}

impl<E: Element> PartitionedReceive<E> {
    /// Whether a partition has arrived. Its `Real`s join the recording when this first says so, or else in the wait.
    #[doc(alias = "MPI_Parrived")]
    #[track_caller]
    pub fn arrived(&mut self, index: usize) -> Result<bool> {
        background::advance();
        let parts = &mut self.0;
        let has_arrived = parts.items(index).and_then(|items| parts.deliver(items).map(|()| parts.is_done(index)));
        has_arrived.at(Site::here("arrived"))
    }

    /// A partition's elements, once [`arrived`](Self::arrived) or a wait has reported it.
    #[track_caller]
    pub fn partition(&self, index: usize) -> Result<&[E]> {
        let items = self.0.items(index).and_then(|items| {
            ensure!(self.0.is_done(index), InvalidState, "partition {index} has not arrived");
            Ok(items)
        });
        Ok(&self.0.data[items.at(Site::here("partition"))?])
    }
}

/// Either side.
struct Parts<E: Element> {
    caller: Caller,
    data: Vec<E>,
    /// The rank and the tag, unless it is nobody.
    partner: Option<(usize, i32)>,
    is_send: bool,
    /// It names the next or the open start, alike on both sides.
    key: u64,
    /// For each partition, how many of its elements have yet to be sent or delivered.
    missing: Vec<usize>,
    is_open: bool,
    ticket: Option<Ticket>,
    /// It stays empty: MPI has no request for this.
    handle: Handle,
}

impl<E: Element> Parts<E> {
    fn new(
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
        Ok(Self { caller, data, partner, is_send, key, missing, is_open: false, ticket: None, handle })
    }

    fn partition_size(&self) -> usize {
        self.data.len() / self.missing.len()
    }

    fn items(&self, index: usize) -> Result<Range<usize>> {
        let (count, size) = (self.missing.len(), self.partition_size());
        ensure!(index < count, InvalidArgument, "the partition is {index}, but there are {count}");
        Ok(index * size..(index + 1) * size)
    }

    fn is_done(&self, index: usize) -> bool {
        self.missing[index] == 0
    }

    fn unsent(&self, index: usize) -> Result<Range<usize>> {
        let items = self.items(index)?;
        ensure!(!self.is_open || !self.is_done(index), InvalidState, "partition {index} is ready already");
        Ok(items)
    }

    fn send(&mut self, caller: &Caller, index: usize) -> Result<()> {
        ensure!(self.is_open, InvalidState, "the request of {} has not been started", self.caller.site);
        let (items, item) = (self.unsent(index)?, &E::SIGNATURE);
        if let Some((rank, tag)) = self.partner.filter(|_| !items.is_empty()) {
            let size = (Stamp::BYTES + items.len() * item.bytes).next_multiple_of(8);
            Unit::words().count(size + size_of::<Trailer>())?;
            let (mut message, mut slots) = (Bytes::new(size), Pooled::<Vec<Run>>::default());
            slots.clear();
            self.data.pack(items.clone(), &mut message[Stamp::BYTES..][..items.len() * item.bytes], &mut slots);
            Stamp::new(item, items.len(), caller.record_send(rank, tag, &slots)?).write(&mut message);
            let [first, end, all] = [items.start, items.end, self.data.len()].map(|items| (items * item.bytes) as u64);
            message.append(bytemuck::bytes_of::<Trailer>(&[self.key, first, end, all]));
            caller.context.job.post(message, caller.context.membership.peers()[rank], Job::PARTITION_TAG)?;
            traffic::count_messages(1);
        }
        self.missing[index] = 0;
        Ok(())
    }

    /// Takes the messages of the open start that have arrived, as far as `wanted` says so of their trailers.
    fn take_messages(&self, mut wanted: impl FnMut(Trailer) -> bool) -> Result<Vec<Bytes>> {
        let (context, mut taken) = (&self.caller.context, Vec::new());
        let Some((rank, _)) = self.partner.filter(|_| self.is_open && !self.is_send) else { return Ok(taken) };
        sort_arrivals(&context.job)?;
        let (key, mut table) =
            ((context.membership.peers()[rank] as usize, self.key), context.job.partitions.borrow_mut());
        if let Some(messages) = table.get_mut(&key) {
            taken.extend(messages.extract_if(.., |message| wanted(trailer(message))));
            messages.is_empty().then(|| table.remove(&key));
        }
        traffic::count_messages(-(taken.len() as i64));
        Ok(taken)
    }

    /// Unpacks what has arrived of these elements.
    fn deliver(&mut self, wanted: Range<usize>) -> Result<()> {
        let (item, size) = (&E::SIGNATURE, self.partition_size());
        let bytes = |items: usize| (items * item.bytes) as u64;
        let all = bytes(self.data.len());
        let overlaps =
            |[_, first, end, of]: Trailer| of != all || (first < bytes(wanted.end) && bytes(wanted.start) < end);
        for message in self.take_messages(overlaps)? {
            let ([_, first, end, of], source) = (trailer(&message), self.partner.map_or(0, |(rank, _)| rank));
            let items = first as usize / item.bytes.max(1)..end as usize / item.bytes.max(1);
            let own = Stamp::new(item, items.len(), None);
            let stamp = own.read_like(&message, source)?;
            ensure!(of == all, TypeMismatch, "rank {source} sends {of} bytes in all, and this side receives {all}");
            ensure!(
                stamp.has_types_of(&own) && bytes(items.start) == first,
                TypeMismatch,
                "a partition of rank {source} is no whole number of this side's elements, field by field"
            );
            let unpack = |is_active| self.data.unpack(items.clone(), &message[Stamp::BYTES..], is_active);
            self.caller.record_receive(stamp.origin, items.len() * item.reals, unpack)?;
            for index in items.start / size..items.end.div_ceil(size) {
                self.missing[index] -= items.end.min((index + 1) * size) - items.start.max(index * size);
            }
        }
        Ok(())
    }

    fn close(&mut self) {
        traffic::count_requests(-1);
        (self.is_open, self.ticket, self.key) = (false, None, mix([self.key]));
        self.missing.fill(0);
    }
}

fn trailer(message: &[u8]) -> Trailer {
    bytemuck::pod_read_unaligned(&message[message.len() - size_of::<Trailer>()..])
}

fn sort_arrivals(job: &Job) -> Result<()> {
    while let Some((message, found)) = job.private.matched_probe(Peer::new(None, Some(Job::PARTITION_TAG)), false)? {
        let mut bytes = Bytes::new(found.bytes);
        Call::ReceiveMatched { message, bytes: &mut bytes, unit: Unit::words() }.run()?.check()?;
        let sender = found.envelope.map_or(0, |(sender, _)| sender);
        job.partitions.borrow_mut().entry((sender, trailer(&bytes)[0])).or_default().push(bytes);
    }
    Ok(())
}

impl<E: Element> Progress for Parts<E> {
    fn is_open(&self) -> bool {
        self.is_open
    }

    fn is_polled(&self) -> bool {
        self.is_open
    }

    fn handle(&mut self) -> &mut Handle {
        &mut self.handle
    }

    /// An error makes it ready, so that completing it reports that.
    fn is_ready(&mut self) -> bool {
        let [all, mut missing] =
            [self.data.len(), self.missing.iter().sum()].map(|items| (items * E::SIGNATURE.bytes) as u64);
        let looked = self.take_messages(|[_, first, end, of]| {
            missing = if of == all { missing.saturating_sub(end - first) } else { 0 };
            false
        });
        self.is_open
            && if self.is_send { self.missing.iter().all(|&it| it == 0) } else { looked.is_err() || missing == 0 }
    }

    fn complete(&mut self) -> Result<Status> {
        let delivered = self.deliver(0..self.data.len()).at(self.caller.site);
        self.close();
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
        self.caller.context.raw.raw().map(drop)
    }

    fn start(&mut self) -> Result<()> {
        self.check_start()?;
        let size = self.partition_size();
        // Even an empty partition of a send is marked ready.
        self.missing.fill(if self.is_send { size.max(1) } else { self.partner.map_or(0, |_| size) });
        let recording = self.caller.recorder().current().filter(|_| E::SIGNATURE.reals > 0);
        (self.is_open, self.ticket) = (true, recording.map(|recording| recording.open_request(self.caller.site)));
        traffic::count_requests(1);
        Ok(())
    }

    fn cancel_if_possible(&mut self) -> Result<bool> {
        Ok(false)
    }
}

impl<E: Element> Drop for Parts<E> {
    fn drop(&mut self) {
        for message in self.take_messages(|_| true).into_iter().flatten() {
            self.caller.recorder().record_discarded(self.caller.site, Stamp::read(&message).and_then(|it| it.origin));
        }
        if self.is_open {
            self.close();
        }
    }
}

impl<E: Element> fmt::Debug for Parts<E> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}, {}", self.caller.site, if self.is_open { "open" } else { "idle" })
    }
}
