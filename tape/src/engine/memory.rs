//! Large zeroed allocations.

use bytemuck::Pod;

use crate::{Error, ErrorKind, Result};

/// `count` zeros. The system supplies their pages only when they are touched.
pub fn zeroed<T: Pod>(count: usize) -> Result<Box<[T]>> {
    let mut memory = bytemuck::try_zeroed_slice_box(count).map_err(|()| {
        let bytes = count.saturating_mul(size_of::<T>());
        Error::new(ErrorKind::Full, format!("the tape is full: the system refused {bytes} more bytes"))
    })?;
    prefer_huge_pages(bytemuck::cast_slice_mut(&mut memory));
    Ok(memory)
}

/// Page faults are most of the cost of a first recording, and a huge page saves 511 of them.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn prefer_huge_pages(memory: &mut [u8]) {
    const HUGE_PAGE: usize = 2 << 20;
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
fn prefer_huge_pages(_: &mut [u8]) {}
