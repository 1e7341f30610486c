//! Names for parts of a program.

use std::marker::PhantomData;

use crate::engine::regions::Label;
use crate::engine::stack;

/// Keeps the thread in a named region until it is dropped.
#[derive(Debug)]
#[must_use = "the region ends when this is dropped"]
pub struct Region {
    key: u64,
    this_thread: PhantomData<*const ()>,
}

/// Enters a named region, for [statistics](crate::Statistics::regions) and for
/// [finding a NaN](crate::Tape::set_finite_check).
///
/// What is recorded counts for the innermost region alone. Regions of one name add up. It works with every scalar.
///
/// ```
/// use ampi_tape::{Tape, region};
///
/// let tape = Tape::new();
/// let x = tape.input(&[4.0, 0.0, 9.0]);
/// tape.set_finite_check(true);
/// let roots = region("roots");
/// let sum = (0..3).map(|i| {
///     roots.item(i);
///     x[i].sqrt()
/// });
/// let error = tape.gradient(sum.sum()).unwrap_err();
/// assert!(error.to_string().ends_with(r#"in region "roots", item 1"#));
/// assert_eq!(tape.statistics().regions[0].entries, 6);
/// ```
pub fn region(name: &str) -> Region {
    Region::open(Label { region: Some(name.into()), item: None })
}

impl Region {
    pub(crate) fn open(label: Label) -> Self {
        Self { key: stack::with(|stack| stack.change_regions(|regions| regions.open(label))), this_thread: PhantomData }
    }

    /// Says which cell, edge or step the region works on from now on. Only a tape with the finite check on keeps it.
    pub fn item(&self, index: usize) {
        stack::with(|stack| stack.change_regions(|regions| regions.set_item(self.key, index)));
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        stack::try_with(|stack| stack.change_regions(|regions| regions.close(self.key)));
    }
}
