//! Recording a stretch of code as its Jacobian alone, from one call to another.

use std::cell::RefCell;
use std::ffi::c_int;

use ampi::Real;
use ampi_tape::hook::statements::Preaccumulation;

use crate::arguments::array_mut;
use crate::error::{error, guard};
use crate::statements::keeping_open;
use crate::{stopping, threads};

thread_local! {
    /// The innermost is last. It is `None` if nothing was being recorded at its beginning.
    static OPEN: RefCell<Vec<Option<Preaccumulation>>> = const { RefCell::new(Vec::new()) };
}

#[inline(always)]
fn pop() -> Option<Option<Preaccumulation>> {
    let last = OPEN.try_with(|open| open.borrow_mut().pop()).ok()??;
    last.iter().for_each(|last| stopping::lift(last.name()));
    Some(last)
}

/// How many this thread has begun and not finished.
pub fn depth() -> usize {
    OPEN.try_with(|open| open.borrow().len()).unwrap_or(0)
}

/// Ends all but the first `kept`, which an exception has left unfinished. What they computed is stale.
pub fn abandon_after(kept: usize) {
    (kept..depth()).for_each(|_| drop(pop()));
}

#[unsafe(no_mangle)]
extern "C" fn ampi_begin_preaccumulation() -> c_int {
    guard("begin_preaccumulation", || {
        let begun = threads::own_tape().and_then(|_| keeping_open(Preaccumulation::begin));
        _ = OPEN.try_with(|open| open.borrow_mut().push(begun));
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ampi_finish_preaccumulation(outputs: *mut Real, count: usize) -> c_int {
    guard("finish_preaccumulation", || {
        // SAFETY: as `ampi.h` says.
        let outputs = unsafe { array_mut(outputs, count, "outputs") }?;
        let begun = pop().ok_or_else(|| error!(InvalidState, "this thread has not begun a preaccumulation"))?;
        begun.into_iter().for_each(|begun| keeping_open(|| begun.finish(outputs)));
        Ok(())
    })
}
