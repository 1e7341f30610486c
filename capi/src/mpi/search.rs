//! Looks into what a call is about to send, for variables that would lose their derivatives.
//!
//! There are two ways to lose one: as an `MPI_DOUBLE`, which is looked for with checks on, and to another job, which is
//! looked for once the program has met one. Any other program is not searched at all.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, Once};

use ampi::Real;
use ampi::mpi::ffi::{MPI_Datatype, MPI_Request};
use ampi_tape::hook::has_own_variable;

use super::constants::IN_PLACE;
use super::element::Form;
use super::layout::{Layout, address};
use super::refusal::{Handler, Outcome, checked, print, refuse_unless};
use super::requests::{self, Work};
use super::{datatypes, peers};
use crate::threads::own_tape;

#[derive(Clone, Copy)]
pub enum Reason {
    Checks = 1,
    OtherJobs = 2,
}

static REASONS: AtomicU8 = AtomicU8::new(0);

#[inline]
pub fn is_on() -> bool {
    REASONS.load(Relaxed) != 0
}

impl Reason {
    pub fn set(self, holds: bool) {
        _ = if holds { REASONS.fetch_or(self as u8, Relaxed) } else { REASONS.fetch_and(!(self as u8), Relaxed) };
    }

    fn holds(self) -> bool {
        REASONS.load(Relaxed) & self as u8 != 0
    }
}

/// The `items` of a buffer from the `first` on.
#[derive(Clone, Copy)]
pub struct Block {
    pub buffer: *const c_void,
    pub first: isize,
    pub items: usize,
    pub datatype: MPI_Datatype,
}

impl Block {
    pub fn new(buffer: *const c_void, items: usize, datatype: MPI_Datatype) -> Self {
        Self { buffer, first: 0, items, datatype }
    }
}

/// The parts of a call's buffers that must hold no variable when it starts.
#[derive(Default)]
pub struct Search {
    /// Each is an address and a number of words.
    doubles: Vec<(*const u64, usize)>,
    leaving: Vec<(*const c_void, usize, Arc<Layout>)>,
}

impl Search {
    /// For `blocks` that are sent on a communicator or a window.
    pub unsafe fn of(blocks: impl IntoIterator<Item = Block>, object: Handler) -> Outcome<Self> {
        let mut search = Self::default();
        for Block { buffer, first, items, datatype } in blocks {
            if !is_on() || items == 0 || buffer == IN_PLACE {
                continue;
            }
            if let Some((form, _)) = datatypes::of_doubles(datatype) {
                let words = if form == Form::Scalar { 1 } else { 2 };
                let start = buffer.cast::<u64>().wrapping_offset(first * words as isize);
                search.doubles.extend((Reason::Checks.holds() && !buffer.is_null()).then_some((start, items * words)));
                continue;
            }
            // SAFETY: the datatype and the object are the program's.
            unsafe {
                if Reason::Checks.holds()
                    && let Some(layout) = datatypes::small_layout(datatype)?
                {
                    let words = layout.words_before_gaps(items).map(|at| address(buffer, first * layout.extent + at));
                    search.doubles.extend(words.map(|word| (word.cast_const().cast(), 1)));
                }
                if Reason::OtherJobs.holds()
                    && let Some(layout) = datatypes::layout(datatype)?
                    && peers::leaves_the_job(object)?
                {
                    search.leaving.push((address(buffer, first * layout.extent).cast(), items, layout));
                }
            }
        }
        Ok(search)
    }

    /// Searches and makes the call. If that makes a `persistent` request, the search comes whenever it starts.
    pub unsafe fn around(mut self, persistent: Option<*mut MPI_Request>, call: impl FnOnce() -> c_int) -> Outcome {
        // SAFETY: the blocks are the program's, and a call that succeeds has made its request.
        unsafe {
            let Some(request) = persistent else { return self.start().and_then(|()| checked(call())) };
            checked(call())?;
            if !self.doubles.is_empty() || !self.leaving.is_empty() {
                requests::track(*request, Box::new(self), true);
            }
            Ok(())
        }
    }
}

impl Work for Search {
    unsafe fn start(&mut self) -> Outcome {
        for &(start, words) in &self.doubles {
            // SAFETY: MPI is about to read these words.
            let all = (0..words).map(|index| unsafe { start.add(index).read_unaligned() });
            refuse_unless!(
                !has_own_variable(all),
                MPI_ERR_TYPE,
                "the datatype says doubles, but the buffer holds a variable of the recording: use AMPI_REAL in place of MPI_DOUBLE"
            );
            if words == 1 {
                warn_if_followed_by_variable(start);
            }
        }
        for (buffer, items, layout) in self.leaving.iter().filter(|_| own_tape().is_some_and(|tape| tape.is_recording))
        {
            // SAFETY: MPI is about to read these items.
            let mut reals = layout.elements(*items).flat_map(|(at, kind)| unsafe { kind.reals(address(*buffer, at)) });
            refuse_unless!(
                !reals.any(Real::is_active),
                MPI_ERR_COMM,
                "derivatives do not reach a process that was spawned or connected: send it the values as doubles"
            );
        }
        Ok(())
    }
}

/// A lone double is only the first half of a `Real`. What follows it may also be left over, so this proves nothing.
fn warn_if_followed_by_variable(double: *const u64) {
    static WARNING: Once = Once::new();
    let mut word = 0_u64;
    let [ours, theirs] = [&raw mut word, double.wrapping_add(1).cast_mut()]
        .map(|at| libc::iovec { iov_base: at.cast(), iov_len: size_of::<u64>() });
    // SAFETY: the system writes only to `word`, and fails if there is no memory at the other address.
    unsafe { libc::process_vm_readv(libc::getpid(), &ours, 1, &theirs, 1, 0) };
    if has_own_variable([word].into_iter()) {
        WARNING.call_once(|| {
            print("a single MPI_DOUBLE seems to be the value of a variable: if it is an ampi::Real, use AMPI_REAL");
        });
    }
}

/// Searches one block that is sent at once.
pub unsafe fn search(block: Block, object: Handler) -> Outcome {
    // SAFETY: passed on to the caller.
    unsafe { Search::of([block], object)?.start() }
}
