//! Sends and collectives whose requests were dropped while open.

use std::cell::RefCell;

use super::Role;
use crate::error::Result;
use crate::ffi::{Flight, Handle, Until, complete_many};

trait Orphan {
    fn handle(&mut self) -> &mut Handle;
    fn give_up(&mut self) -> Result<()>;
}

impl<S: ?Sized + 'static> Orphan for Flight<S> {
    fn handle(&mut self) -> &mut Handle {
        self.handle()
    }

    fn give_up(&mut self) -> Result<()> {
        self.give_up()
    }
}

#[derive(Default)]
struct Orphans {
    all: Vec<(Box<dyn Orphan>, Role)>,
    /// The number at which they are tested again. It doubles, so that testing costs O(1) an orphan.
    full_at: usize,
}

thread_local!(static ORPHANS: RefCell<Orphans> = RefCell::default());

pub(crate) fn adopt<S: ?Sized + 'static>(mut flight: Flight<S>, role: Role) {
    if flight.handle().has_landed() {
        return;
    }
    let is_full = ORPHANS.try_with(|orphans| {
        let orphans = &mut *orphans.borrow_mut();
        orphans.all.push((Box::new(flight), role));
        orphans.all.len() > orphans.full_at
    });
    if is_full == Ok(true) {
        // If ampi has stopped, they stay where they are. So does one that failed, which a later call reports.
        let _ = release_orphans();
    }
}

/// Frees the buffers and communicators of those that have completed.
pub(crate) fn release_orphans() -> Result<()> {
    // They are taken out first, since freeing a buffer may drop further requests.
    let mut all = ORPHANS.take().all;
    let tested = complete_many(&mut all, |(orphan, _)| orphan.handle(), Until::Now);
    all.retain_mut(|(orphan, _)| !orphan.handle().has_landed() || orphan.handle().outcome().has_failed());
    let tested = tested.and_then(|()| all.iter_mut().try_for_each(|(orphan, _)| orphan.handle().outcome().check()));
    ORPHANS.with_borrow_mut(|orphans| {
        orphans.all.append(&mut all);
        orphans.full_at = 2 * orphans.all.len() + 8;
    });
    tested
}

/// Completes the collectives. A send that nobody has received by now is left to MPI.
pub(crate) fn finish_orphans() -> Result<()> {
    release_orphans()?;
    ORPHANS.take().all.into_iter().try_for_each(|(mut orphan, role)| {
        let handle = orphan.handle();
        if role == Role::Collective { handle.wait().and_then(|()| handle.outcome().check()) } else { orphan.give_up() }
    })
}
