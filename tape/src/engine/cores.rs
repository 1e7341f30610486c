//! The cores that workers have recorded on, and the pool that sweeps their tapes there.
//!
//! A new thread inherits the cores of the one that starts it, and OpenMP may have bound that to a single core.

use std::sync::Mutex;
use std::thread;

use rayon::{ThreadPool, ThreadPoolBuilder};
pub use system::note_own;
use system::{count, run_on_all};

use super::lock;

/// Runs `job` on the sweeps' own pool. The threads of rayon's global one may all be busy with the program that sweeps.
pub fn spawn(job: impl FnOnce() + Send + 'static) {
    /// With the number of cores that it was made for.
    static POOL: Mutex<Option<(ThreadPool, u32)>> = Mutex::new(None);

    // A pool takes its size and its cores from the thread that makes it.
    let make = || {
        run_on_all();
        let pool = ThreadPoolBuilder::new().thread_name(|index| format!("ampi-sweep-{index}")).build();
        pool.ok().map(|pool| (pool, count()))
    };
    let pool = &mut *lock(&POOL);
    pool.take_if(|(_, made_for)| *made_for < count());
    pool.get_or_insert_with(|| thread::spawn(make).join().ok().flatten().expect("threads can be started")).0.spawn(job);
}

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
