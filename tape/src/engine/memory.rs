//! Large zeroed allocations, and ways to count them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytemuck::Pod;

use super::{Error, ErrorKind, Result};

/// The error when the system has no memory left.
pub fn refused(bytes: usize) -> Error {
    Error::new(ErrorKind::Full, format!("the tape is full: the system refused {bytes} more bytes"))
}

/// `count` zeros. The system supplies their pages only when they are touched.
pub fn zeroed<T: Pod>(count: usize) -> Result<Box<[T]>> {
    let mut memory = zeroed_in_small_pages(count)?;
    prefer_huge_pages(bytemuck::cast_slice_mut(&mut memory));
    Ok(memory)
}

pub fn zeroed_in_small_pages<T: Pod>(count: usize) -> Result<Box<[T]>> {
    bytemuck::try_zeroed_slice_box(count).map_err(|()| refused(count.saturating_mul(size_of::<T>())))
}

pub const HUGE_PAGE: usize = 2 << 20;

/// Page faults are most of the cost of a first recording, and a huge page saves 511 of them.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub fn prefer_huge_pages(memory: &mut [u8]) {
    if let Some(aligned) = memory.get_mut(memory.as_ptr().align_offset(HUGE_PAGE)..)
        && aligned.len() >= HUGE_PAGE
    {
        // SAFETY: the range is ours, and this advice changes no contents. If it is refused, small pages serve.
        unsafe {
            libc::madvise(aligned.as_mut_ptr().cast(), aligned.len() / HUGE_PAGE * HUGE_PAGE, libc::MADV_HUGEPAGE)
        };
    }
}

#[cfg(not(target_os = "linux"))]
pub fn prefer_huge_pages(_: &mut [u8]) {}

/// A stream's units in a cache line.
pub const LINE: usize = 16;

/// How many units ahead of its use a stream is best [`prefetch`]ed.
pub const AHEAD: usize = 1536;

/// Starts to bring a line into the cache. Any address will do.
#[inline(always)]
#[allow(unsafe_code)]
pub fn prefetch<T>(_address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has the instruction, and it never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast());
    }
}

/// Prefetches as many `units` of a stream as are about to be written `at` this place, but further [`AHEAD`].
#[inline(always)]
pub fn prefetch_ahead(at: *const u32, units: usize) {
    (0..units).step_by(LINE).for_each(|line| prefetch(at.wrapping_add(AHEAD + line)));
}

/// Finds the most bytes that were held at once.
#[derive(Default)]
pub struct Meter {
    held: AtomicUsize,
    peak: AtomicUsize,
}

/// Bytes that count as held until this is dropped.
pub struct Metered(Arc<Meter>, usize);

impl Meter {
    pub fn hold(self: &Arc<Self>, bytes: usize) -> Metered {
        self.peak.fetch_max(self.held.fetch_add(bytes, Ordering::Relaxed) + bytes, Ordering::Relaxed);
        Metered(self.clone(), bytes)
    }

    #[inline]
    pub fn peak(&self) -> usize {
        self.peak.load(Ordering::Relaxed)
    }
}

impl Drop for Metered {
    fn drop(&mut self) {
        self.0.held.fetch_sub(self.1, Ordering::Relaxed);
    }
}

/// One thread's part of a memory limit. It grows by drawing on a budget that all threads share.
pub struct Allowance {
    budget: Arc<AtomicUsize>,
    bytes: usize,
}

impl Allowance {
    /// For a tape that holds `bytes` already.
    pub fn new(budget: Arc<AtomicUsize>, bytes: usize) -> Self {
        Self { budget, bytes }
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn unclaimed(&self) -> usize {
        self.budget.load(Ordering::Relaxed)
    }

    /// False if the budget is too small. It draws a little more than needed, so that it need not come back soon.
    pub fn raise_to(&mut self, bytes: usize) -> bool {
        let needed = bytes.saturating_sub(self.bytes);
        let share = |left: usize| needed.max(left / 1024);
        needed == 0 || {
            let drawn =
                self.budget.try_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(share(left)));
            drawn.map(|left| self.bytes += share(left)).is_ok()
        }
    }

    /// Returns all but the `used` bytes to the budget.
    pub fn give_back(self, used: usize) {
        self.budget.fetch_add(self.bytes.saturating_sub(used), Ordering::Relaxed);
    }
}
