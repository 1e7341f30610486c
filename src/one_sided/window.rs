//! The memory that a rank opens to the others.

use std::fmt;

use ampi_tape::Element;

use crate::communicator::Communicator;
use crate::error::{Result, Site};

/// Elements that the other ranks of a communicator can write, read and add to: numbers [between fences](Self::epoch), and
/// any [under locks](Self::with_locks).
///
/// ```
/// # ampi::testing::on_ranks(3, |world| {
/// let mut window = world.window(vec![0.0, world.rank() as f64])?;
/// let mut of_next = 0.0;
/// window.epoch(|epoch| {
///     epoch.accumulate(1.5, 0, 0)?;
///     epoch.get(&mut of_next, (world.rank() + 1) % 3, 1)
/// })?;
/// assert_eq!(window.data()[0], [4.5, 0.0, 0.0][world.rank()]);
/// assert_eq!(of_next, [1.0, 2.0, 0.0][world.rank()]);
/// # Ok(()) });
/// ```
#[doc(alias = "MPI_Win")]
pub struct Window<E> {
    pub(super) communicator: Communicator,
    pub(super) data: Vec<E>,
    /// Each rank's number of elements.
    pub(super) sizes: Vec<usize>,
}

impl Communicator {
    /// Opens `data` to the other ranks. It is collective, and the ranks' lengths may differ.
    #[doc(alias = "MPI_Win_create", alias = "MPI_Win_allocate")]
    #[track_caller]
    pub fn window<E: Element>(&self, data: Vec<E>) -> Result<Window<E>> {
        if let Err(error) = self.context.refuse_intercommunicator() {
            return Err(error.at(Site::here("window")).with_buffer(data));
        }
        let communicator = self.duplicate()?;
        Ok(Window { sizes: communicator.all_gather(&data.len())?, communicator, data })
    }
}

impl<E: Element> Window<E> {
    /// This rank's elements.
    pub fn data(&self) -> &[E] {
        &self.data
    }

    /// This rank's elements, to be changed.
    pub fn data_mut(&mut self) -> &mut [E] {
        &mut self.data
    }

    /// Closes the window, and gives its elements back.
    #[doc(alias = "MPI_Win_free")]
    pub fn into_data(self) -> Vec<E> {
        self.data
    }
}

impl<E> fmt::Debug for Window<E> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Window({} elements on {:?})", self.data.len(), self.communicator)
    }
}
