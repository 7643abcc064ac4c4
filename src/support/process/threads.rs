//! Threads outside rayon's pool, for work that must not wait in its queue.

use rayon::prelude::*;
use std::panic::resume_unwind;
use std::thread::{self, Scope};

/// The stack size of threads that parse and test. The syntax trees of real code are deep.
pub const STACK_BYTES: usize = 16 << 20;

/// Whether there are enough threads for speculative work.
pub fn has_spare_threads() -> bool {
    rayon::current_num_threads() >= 4
}

/// Maps a few `items`, each on a thread of its own. This is for work that starts a slow child
/// process, which would delay the end of the run if it waited for the pool.
pub fn map_on_own_threads<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> R + Sync + Send,
) -> Vec<R> {
    if !has_spare_threads() {
        return items.par_iter().map(work).collect();
    }
    let work = &work;
    on_own_threads(items.iter().map(|item| move || work(item)))
}

/// As `rayon::join`, but `urgent` begins at once, however busy the pool is.
pub fn join_now<A: Send, B: Send>(
    work: impl FnOnce() -> A + Send,
    urgent: impl FnOnce() -> B + Send,
) -> (A, B) {
    if !has_spare_threads() {
        return rayon::join(work, urgent);
    }
    thread::scope(|scope| {
        let urgent = begin(scope, urgent);
        (work(), urgent())
    })
}

/// Runs each job on a thread that is not the pool's. The results are in the jobs' order.
pub fn on_own_threads<R: Send>(jobs: impl Iterator<Item = impl FnOnce() -> R + Send>) -> Vec<R> {
    thread::scope(|scope| {
        let running = Vec::from_iter(jobs.map(|job| begin(scope, job)));
        running.into_iter().map(|wait| wait()).collect()
    })
}

/// Starts `job` on a new thread. Returns a closure that waits for its result.
pub fn begin<'scope, R: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    job: impl FnOnce() -> R + Send + 'scope,
) -> impl FnOnce() -> R {
    let thread = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, job);
    let thread = thread.expect("the system starts no more threads");
    || thread.join().unwrap_or_else(|panic| resume_unwind(panic))
}
