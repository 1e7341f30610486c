//! Lets ordinary rayon code compute with a recording's values.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::engine::recording::Recording;
use crate::engine::stack::{self, hidden_from_stolen_jobs};
use crate::engine::team::{self, Team};

thread_local! {
    /// The threads of this thread's scopes. They run nothing else, so all their jobs belong to its recording.
    static POOL: RefCell<Option<Rc<ThreadPool>>> = const { RefCell::new(None) };
}

/// Runs `body` on a pool whose threads all record for this thread's innermost recording.
///
/// Inside it, ordinary rayon code such as `par_iter_mut` and `join` may compute with the recording's values. Each thread
/// writes a tape of its own, and the sweep runs those on threads too. The pool is as large as rayon's current one.
///
/// Derivatives vary in their last bits with how rayon splits the work; those of [`map`](super::map) do not. Pause around
/// a scope, not inside it. `body` cannot communicate or call an external function, and a
/// [preaccumulation](crate::preaccumulate) inside it must not itself call rayon.
///
/// ```
/// use ampi_tape::{Real, Tape, parallel};
/// use rayon::prelude::*;
///
/// let tape = Tape::new();
/// let x = tape.input(&vec![3.0; 1000]);
/// let mut y = x.clone();
/// let sum: Real = parallel::scope(|| {
///     y.par_iter_mut().for_each(|y| *y *= x[0]);
///     y.par_iter().sum()
/// });
/// assert_eq!(tape.gradient(sum)?.of(&[x[0], x[1]])?, [3003.0, 3.0]);
/// # Ok::<(), ampi_tape::Error>(())
/// ```
pub fn scope<R: Send>(body: impl FnOnce() -> R + Send) -> R {
    if stack::peek(Recording::is_worker) == Some(true) {
        return body();
    }
    let Some(team) = team::invite() else { return body() };
    let members = Members { pool: pool(), team };
    hidden_from_stolen_jobs(|| {
        let Members { pool, team } = &members;
        pool.broadcast(|_| team.join());
        pool.install(body)
    })
}

/// Takes this thread's pool. A scope in a job that this thread steals meanwhile thus gets another.
fn pool() -> Rc<ThreadPool> {
    let threads = rayon::current_num_threads();
    POOL.take().filter(|pool| pool.current_num_threads() == threads).unwrap_or_else(|| {
        let builder = ThreadPoolBuilder::new().num_threads(threads).thread_name(|index| format!("ampi-scope-{index}"));
        builder.build().expect("threads can be started").into()
    })
}

/// Ends the scope, also after a panic.
struct Members {
    pool: Rc<ThreadPool>,
    team: Arc<Team>,
}

impl Drop for Members {
    #[allow(unsafe_code)]
    fn drop(&mut self) {
        hidden_from_stolen_jobs(|| self.pool.broadcast(|_| team::leave()));
        // SAFETY: only the pool's threads have joined, and they have all left.
        unsafe { self.team.recall() };
        POOL.set(Some(self.pool.clone()));
    }
}
