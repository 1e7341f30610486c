//! The cores that workers have recorded on, so that their tapes can be swept there.
//!
//! A new thread inherits the cores of the one that starts it, and OpenMP may have bound that to a single core.

pub use system::{count, note_own, run_on_all};

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
mod system {
    use std::sync::Mutex;

    use crate::engine::lock;

    /// A bit for each core, as the system's calls take it.
    type Mask = [u64; 64];

    static NOTED: Mutex<Mask> = Mutex::new([0; _]);

    /// Adds the cores that this thread may run on.
    pub fn note_own() {
        let mut own: Mask = [0; _];
        // SAFETY: the mask has this size. If the call fails, it stays empty.
        unsafe { libc::sched_getaffinity(0, size_of::<Mask>(), own.as_mut_ptr().cast()) };
        lock(&NOTED).iter_mut().zip(own).for_each(|(noted, own)| *noted |= own);
    }

    /// How many have been noted.
    pub fn count() -> u32 {
        lock(&NOTED).iter().map(|word| word.count_ones()).sum()
    }

    /// Lets this thread run on all of them, besides its own.
    pub fn run_on_all() {
        note_own();
        // SAFETY: the mask has this size. If the call fails, the thread keeps its cores.
        unsafe { libc::sched_setaffinity(0, size_of::<Mask>(), lock(&NOTED).as_ptr().cast()) };
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub fn note_own() {}

    pub fn count() -> u32 {
        0
    }

    pub fn run_on_all() {}
}
