//! Sends and collectives whose requests were dropped while open.

use std::cell::RefCell;

use super::Role;
use crate::error::Result;
use crate::ffi::{Flight, Handle, Until, complete_many};

trait Orphan {
    fn handle(&mut self) -> &mut Handle;
}

impl<S: ?Sized + 'static> Orphan for Flight<S> {
    fn handle(&mut self) -> &mut Handle {
        self.handle()
    }
}

#[derive(Default)]
struct Orphans {
    all: Vec<(Box<dyn Orphan>, Role)>,
    /// The number at which they are tested again. It doubles, so that testing costs O(1) an orphan.
    full_at: usize,
}

thread_local!(static ORPHANS: RefCell<Orphans> = RefCell::default());

pub(super) fn adopt<S: ?Sized + 'static>(flight: Flight<S>, role: Role) {
    let is_full = ORPHANS.try_with(|orphans| {
        let orphans = &mut *orphans.borrow_mut();
        orphans.all.push((Box::new(flight), role));
        orphans.all.len() > orphans.full_at
    });
    if is_full == Ok(true) {
        // If ampi has stopped, they stay where they are.
        let _ = release_orphans();
    }
}

/// Frees the buffers and communicators of those that have completed.
pub(crate) fn release_orphans() -> Result<()> {
    // They are taken out first, since freeing a buffer may drop further requests.
    let mut all = ORPHANS.take().all;
    let tested = complete_many(&mut all, |(orphan, _)| orphan.handle(), Until::Now);
    all.retain_mut(|(orphan, _)| !orphan.handle().has_landed());
    ORPHANS.with_borrow_mut(|orphans| {
        orphans.all.append(&mut all);
        orphans.full_at = 2 * orphans.all.len() + 8;
    });
    tested
}

/// Completes the collectives. A send that nobody has received by now is left to MPI.
pub(crate) fn finish_orphans() -> Result<()> {
    release_orphans()?;
    let mut collectives = ORPHANS.take().all.into_iter().filter(|(_, role)| *role == Role::Collective);
    collectives.try_for_each(|(mut orphan, _)| orphan.handle().wait())
}
