//! Places in a recording, which C knows by their numbers.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering};

use ampi::Position;

use crate::arguments::required;
use crate::error::{Result, error};
use crate::job::{Handle, Open};
use crate::mpi::check_no_open_reduction;
use crate::recording::on_whole;

/// C's `ampi_position`. No two recordings share a number, and none is 0.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Numbered {
    number: u64,
}

impl Numbered {
    pub fn find(self, open: &Open) -> Result<Position> {
        let known = open.positions.borrow();
        let index = known.binary_search_by_key(&self.number, |&(number, _)| number).map_err(|_| {
            error!(InvalidArgument, "the position is not of this recording, or lies behind an earlier rewind")
        })?;
        Ok(known[index].1)
    }
}

#[unsafe(no_mangle)]
extern "C" fn ampi_get_position(handle: Handle, numbered: Option<&mut Numbered>) -> c_int {
    static NEXT_NUMBER: AtomicU64 = AtomicU64::new(1);
    on_whole("position", handle, |open| {
        let (numbered, position) = (required(numbered, "position")?, open.recording.position());
        let known = &mut *open.positions.borrow_mut();
        let repeated = known.pop_if(|(_, last)| *last == position);
        numbered.number = repeated.map_or_else(|| NEXT_NUMBER.fetch_add(1, Ordering::Relaxed), |(number, _)| number);
        known.push((numbered.number, position));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ampi_rewind(handle: Handle, numbered: Numbered) -> c_int {
    on_whole("rewind", handle, |open| {
        let position = numbered.find(open)?;
        check_no_open_reduction()?;
        open.recording.rewind(position)?;
        while open.positions.borrow_mut().pop_if(|(_, last)| *last > position).is_some() {}
        Ok(())
    })
}
