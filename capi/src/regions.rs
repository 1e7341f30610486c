//! Names for parts of a program.

use std::cell::RefCell;
use std::ffi::{c_char, c_int};

use ampi::Region;

use crate::arguments::text;
use crate::error::{Result, error, guard};
use crate::threads;

struct Open {
    region: Region,
    covers_all_threads: bool,
}

thread_local! {
    /// The innermost is last.
    static OPEN: RefCell<Vec<Open>> = const { RefCell::new(Vec::new()) };
}

fn with_innermost<T>(action: impl FnOnce(&Open) -> T) -> Result<T> {
    OPEN.with_borrow(|open| open.last().map(action)).ok_or_else(|| error!(InvalidState, "this thread is in no region"))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ampi_begin_region(name: *const c_char, covers_all_threads: bool) -> c_int {
    guard("begin_region", || {
        // SAFETY: as `ampi.h` says.
        let name = unsafe { text(name, "name") }?;
        if covers_all_threads {
            threads::change_for_all(|| threads::change_region(Some(name)))?;
        }
        OPEN.with_borrow_mut(|open| open.push(Open { region: ampi::region(name), covers_all_threads }));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ampi_set_region_item(index: usize) -> c_int {
    guard("set_region_item", || with_innermost(|open| open.region.item(index)))
}

#[unsafe(no_mangle)]
extern "C" fn ampi_end_region() -> c_int {
    guard("end_region", || {
        if with_innermost(|open| open.covers_all_threads)? {
            threads::change_for_all(|| threads::change_region(None))?;
        }
        OPEN.with_borrow_mut(Vec::pop);
        Ok(())
    })
}
