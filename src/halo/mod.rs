//! Halo exchanges: lists of messages between parts of one array.

mod data;
mod grid;

use std::fmt;

use ampi_tape::Element;

use crate::communicator::Communicator;
use crate::error::{At, Result, Site, ensure};
use crate::point_to_point::{Source, To};
use crate::request::{Private, Request, wait_all};
use crate::wire::Layout;
pub use data::HaloData;

/// The messages that fill an array's ghost entries from other ranks: which positions go to whom, and which come from whom.
///
/// It serves [`Field`](crate::Field)s and slices of any element. Of a field, only the rows that travel become single
/// variables. With sends alone, or receives alone, it sends or receives. The other side may use any call.
///
/// ```
/// use ampi::{Field, Halo, Layout};
/// # ampi::testing::on_ranks(3, |world| {
/// let (left, right) = ((world.rank() + 2) % 3, (world.rank() + 1) % 3);
/// let halo = Halo::new(world).sending(Layout::indexed([2]), right).receiving(Layout::indexed([0]), left);
/// let mut field = Field::<f64, 1>::constant(&[[world.rank() as f64]; 3]);
/// halo.exchange(&mut field)?;
/// assert_eq!(field.get(0)?, [[left as f64]]);
/// # Ok(()) });
/// ```
#[derive(Clone, Debug)]
#[must_use = "a halo sends nothing until it is exchanged"]
pub struct Halo {
    communicator: Communicator,
    sends: Vec<(Layout, To)>,
    receives: Vec<(Layout, Source)>,
}

impl Halo {
    /// With no messages yet.
    pub fn new(communicator: &Communicator) -> Self {
        Self { communicator: communicator.clone(), sends: Vec::new(), receives: Vec::new() }
    }

    /// With one more message, of the positions of `layout`. Messages start in the order in which they were added.
    pub fn sending(mut self, layout: Layout, to: impl Into<To>) -> Self {
        self.sends.extend(Some((layout, to.into())).filter(|(_, to)| to.rank.is_some()));
        self
    }

    /// With one more message, which must fill the positions of `layout`.
    pub fn receiving(mut self, layout: Layout, from: impl Into<Source>) -> Self {
        self.receives.extend(Some((layout, from.into())).filter(|(_, from)| !from.is_nobody));
        self
    }

    /// Sends and receives, and waits for both.
    #[track_caller]
    pub fn exchange<D: HaloData + ?Sized>(&self, data: &mut D) -> Result<()> {
        self.start(data)?.finish(data)
    }

    /// Starts to send a copy of what `data` holds now, and to receive. Meanwhile `data` may be read and changed.
    ///
    /// # Errors
    /// If a layout does not fit `data`, or a rank or a tag is out of range. No message has started then.
    #[track_caller]
    pub fn start<D: HaloData + ?Sized>(&self, data: &D) -> Result<HaloExchange<'_, D::Item>> {
        let (site, context) = (Site::here("Halo::start"), &self.communicator.context);
        let rooms =
            self.receives.iter().map(|(layout, from)| from.peer(context).and_then(|_| D::room(data, layout, Private)));
        let rooms = rooms.collect::<Result<Vec<_>>>().at(site)?;
        let packed =
            self.sends.iter().map(|(layout, to)| to.peer(context).and_then(|_| D::pack(data, layout, Private)));
        let packed = packed.collect::<Result<Vec<_>>>().at(site)?;
        let mut requests = Vec::with_capacity(rooms.len() + packed.len());
        for (room, &(_, from)) in rooms.into_iter().zip(&self.receives) {
            requests.push(self.communicator.immediate_receive(room, from)?);
        }
        for (packed, &(_, to)) in packed.into_iter().zip(&self.sends) {
            requests.push(self.communicator.immediate_send(packed, to)?);
        }
        Ok(HaloExchange { receives: &self.receives, requests })
    }
}

/// An exchange that is under way, from [`Halo::start`]. Dropping it drops its [`Request`]s.
#[must_use = "the received values arrive only in `finish`"]
pub struct HaloExchange<'a, E: Element> {
    receives: &'a [(Layout, Source)],
    /// The receives, and then the sends.
    requests: Vec<Request<Vec<E>>>,
}

impl<E: Element> HaloExchange<'_, E> {
    /// Waits for all messages, and puts what was received into `data`.
    ///
    /// # Errors
    /// If a message is shorter or longer than its layout.
    #[track_caller]
    pub fn finish<D: HaloData<Item = E> + ?Sized>(mut self, data: &mut D) -> Result<()> {
        wait_all(&mut self.requests)?;
        let unpack = |((layout, _), request): (&(Layout, Source), &Request<Vec<E>>)| {
            let (status, count) = (request.status(), layout.count());
            ensure!(
                status.count() == count,
                InvalidArgument,
                "rank {} has sent {} elements for a layout of {count} positions",
                status.source().unwrap_or_default(),
                status.count()
            );
            D::unpack(data, layout, request.data()?, Private)
        };
        self.receives.iter().zip(&self.requests).try_for_each(unpack).at(Site::here("HaloExchange::finish"))
    }
}

impl<E: Element> fmt::Debug for HaloExchange<'_, E> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("HaloExchange").finish_non_exhaustive()
    }
}
