//! The first test of an input mostly waits for nvcc. Meanwhile, idle threads prefetch the builds
//! that the search will ask for first. They only fill the cache, so they change no result.

use crate::judge::experiment::Comparison;
use crate::shrink::case::{Case, LARGE, PreFilter};
use crate::shrink::search::Search;
use crate::support::process;
use crate::toolchain::tools::{Compiler, Tools};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// The approximate number of builds that the first test runs at once.
const THREADS_OF_FIRST_TEST: usize = 8;

/// Runs `first_test` and returns its result. No build of a candidate begins once it has ended.
pub fn first_round_during<T: Send>(
    tools: &Tools,
    (comparison, case): (&Comparison, &Case),
    first_test: impl FnOnce() -> T + Send,
) -> T {
    let is_done = AtomicBool::new(false);
    let first_test = || {
        let result = first_test();
        is_done.store(true, Relaxed);
        result
    };
    let prefetch_input = || drop(comparison.prefetch_for_search(tools, case));
    let prefetch_candidates = || build_the_first_round(tools, (comparison, case), &is_done);
    process::join_now(|| rayon::join(first_test, prefetch_input).0, prefetch_candidates).0
}

fn build_the_first_round(
    tools: &Tools,
    (comparison, case): (&Comparison, &Case),
    is_done: &AtomicBool,
) {
    let idle = rayon::current_num_threads().saturating_sub(THREADS_OF_FIRST_TEST);
    // A large case is sliced before its first round.
    if idle == 0 || case.source.count() > LARGE {
        return;
    }
    let filter = PreFilter::for_candidates_of(case);
    let candidates = Search::new(case.clone()).next_candidates();
    let next_index = AtomicUsize::new(0);
    let work = || {
        let claimed = std::iter::from_fn(|| candidates.get(next_index.fetch_add(1, Relaxed)));
        for candidate in claimed.filter(|it| !is_done.load(Relaxed) && filter.passes(it)) {
            for build in [&comparison.validator.build, &comparison.bad] {
                if is_done.load(Relaxed)
                    || build.compile(tools, Compiler::Nvrtc, candidate).is_err()
                {
                    break;
                }
            }
        }
    };
    process::on_own_threads(std::iter::repeat_n(work, idle.min(candidates.len())));
}
