//! Persistent messages whose parts leave and arrive one by one.

mod direct;
mod parts;

use ampi_tape::Element;

use self::parts::Partitioned;
use super::{Source, To};
use crate::communicator::Communicator;
use crate::context::Caller;
use crate::error::{At, Result, Site, ensure, error};
use crate::request::{Pending, Private, Progress, background};
use crate::support::status::Status;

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
        Partitioned::new(caller, data, partitions, partner, true).map(PartitionedSend)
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
        Partitioned::new(caller, data, partitions, partner, false).map(PartitionedReceive)
    }
}

/// A request from [`Communicator::partitioned_send`]. It mixes with others in every wait and test.
#[derive(Debug)]
#[must_use = "nothing is sent unless it is started"]
pub struct PartitionedSend<E: Element>(Partitioned<E>);

/// A request from [`Communicator::partitioned_receive`]. It mixes with others in every wait and test.
#[derive(Debug)]
#[must_use = "nothing is received unless it is started"]
pub struct PartitionedReceive<E: Element>(Partitioned<E>);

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
                self.wait().map(|_| self.0.data.take_items())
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
        Ok(self.0.data.get_mut(items))
    }

    /// Starts to send a partition. It never blocks.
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
        Ok(self.0.data.get(items.at(Site::here("partition"))?))
    }
}
