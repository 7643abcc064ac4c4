//! Tests of the search engine, which reduce lists of numbers.

use super::*;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

impl Subject for Vec<u64> {
    type Edit = Range<usize>;

    fn candidates(&self) -> Vec<Candidate<Range<usize>>> {
        let cut = |span: Range<usize>| Candidate {
            pass: "cut",
            id: self[span.start] << 32 | span.len() as u64,
            gain: span.len() as f64,
            is_priority: false,
            is_unlikely: false,
            edits: vec![span],
        };
        let spans =
            |width| (0..self.len()).step_by(width).map(move |at| at..(at + width).min(self.len()));
        [64, 8, 1].into_iter().flat_map(spans).map(cut).collect()
    }

    fn shrunk(&self, edits: &[&Range<usize>]) -> Option<Self> {
        let left =
            self.iter().enumerate().filter(|(at, _)| !edits.iter().any(|span| span.contains(at)));
        Some(left.map(|(_, value)| *value).collect::<Vec<_>>())
            .filter(|left| left.len() < self.len())
    }

    fn deletion(&self, edits: &[Range<usize>]) -> Deletion {
        Deletion::new(edits.iter().cloned(), true)
    }

    fn conflicts(a: &Range<usize>, b: &Range<usize>) -> bool {
        a.start < b.end && b.start < a.end
    }

    fn tokens(&self) -> usize {
        self.len()
    }
}

/// Requires 7 and any two multiples of `seed`, so deletions that pass alone can fail together.
struct Multiples {
    seed: u64,
    known: Mutex<HashMap<(Vec<u64>, bool), TestResult>>,
    tests: AtomicUsize,
}

impl Judge<Vec<u64>> for Multiples {
    fn recall(&self, values: &Vec<u64>, depth: Depth) -> Option<TestResult> {
        self.known.lock().unwrap().get(&(values.clone(), depth == Depth::Full)).copied()
    }

    fn test(&self, values: &Vec<u64>, depth: Depth, _: &'static str) -> Result<TestResult> {
        self.tests.fetch_add(1, Relaxed);
        let multiples = values.iter().filter(|value| *value % self.seed == 0).count();
        let result = match multiples >= 2 && (depth == Depth::Quick || values.contains(&7)) {
            true => TestResult::Passes,
            false => TestResult::LosesTheFault,
        };
        self.known.lock().unwrap().insert((values.clone(), depth == Depth::Full), result);
        Ok(result)
    }

    fn adopt(&self, values: &Vec<u64>) -> Result<()> {
        assert!(values.contains(&7));
        Ok(())
    }
}

fn reduced(judge: &Multiples, threads: usize) -> Vec<u64> {
    let mut search = Search::new((1..500).collect::<Vec<u64>>());
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
    assert!(pool.install(|| search.run(judge, None)).unwrap());
    search.best.to_vec()
}

fn multiples_of(seed: u64) -> Multiples {
    Multiples { seed, known: Mutex::default(), tests: AtomicUsize::new(0) }
}

#[test]
fn any_number_of_threads_ends_at_the_same_minimum() {
    for seed in [11, 13, 50, 97, 200] {
        let alone = reduced(&multiples_of(seed), 1);
        assert_eq!(alone.len(), 3, "{alone:?}");
        assert_eq!(reduced(&multiples_of(seed), 16), alone);
    }
}

#[test]
fn a_second_run_tests_nothing() {
    let judge = multiples_of(13);
    let first = reduced(&judge, 1);
    judge.tests.store(0, Relaxed);
    assert_eq!(reduced(&judge, 8), first);
    assert_eq!(judge.tests.load(Relaxed), 0);
}

#[test]
fn a_deadline_that_has_passed_leaves_the_start() {
    let mut search = Search::new(vec![7, 13, 26, 39]);
    assert!(!search.run(&multiples_of(13), Some(Instant::now())).unwrap());
    assert_eq!(search.best.len(), 4);
}

/// Compares each candidate with the latest best case: no step may delete more than two thirds of
/// it.
struct Stateful {
    latest: AtomicUsize,
    accepted: Mutex<Vec<Vec<u64>>>,
}

impl Judge<Vec<u64>> for Stateful {
    fn recall(&self, _: &Vec<u64>, _: Depth) -> Option<TestResult> {
        None
    }

    fn test(&self, values: &Vec<u64>, _: Depth, _: &'static str) -> Result<TestResult> {
        let latest = self.latest.load(Relaxed);
        // Make the results arrive out of order.
        std::thread::sleep(std::time::Duration::from_micros(values.iter().sum::<u64>() % 300));
        Ok(match (latest as u64 + values.iter().sum::<u64>()) % 7 {
            0 | 1 if values.len() * 3 >= latest => TestResult::Passes,
            2..=4 => TestResult::LosesTheFault,
            _ => TestResult::IsBroken,
        })
    }

    fn adopt(&self, values: &Vec<u64>) -> Result<()> {
        self.latest.store(values.len(), Relaxed);
        self.accepted.lock().unwrap().push(values.clone());
        Ok(())
    }
}

#[test]
fn a_result_from_an_earlier_generation_decides_nothing() {
    let [alone, together] = [1, 16].map(|threads| {
        let judge = Stateful { latest: AtomicUsize::new(0), accepted: Mutex::default() };
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| Search::new(Vec::from_iter(1..200)).run(&judge, None)).unwrap();
        judge.accepted.into_inner().unwrap()
    });
    assert!(alone.len() > 5, "{alone:?}");
    assert_eq!(alone, together);
}

struct FailingJudge;

impl Judge<Vec<u64>> for FailingJudge {
    fn recall(&self, _: &Vec<u64>, _: Depth) -> Option<TestResult> {
        None
    }

    fn test(&self, values: &Vec<u64>, _: Depth, _: &'static str) -> Result<TestResult> {
        anyhow::ensure!(values.contains(&99), "the disk is full");
        Ok(TestResult::IsBroken)
    }

    fn adopt(&self, _: &Vec<u64>) -> Result<()> {
        Ok(())
    }
}

#[test]
fn an_error_ends_the_search_with_any_number_of_threads() {
    for threads in [1, 2, 16] {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let ended = pool.install(|| Search::new(Vec::from_iter(1..500)).run(&FailingJudge, None));
        assert_eq!(ended.unwrap_err().to_string(), "the disk is full");
    }
}

/// Gives every candidate the same result, and records the candidates.
struct Recorder(TestResult, Mutex<Vec<Vec<u64>>>);

impl Judge<Vec<u64>> for Recorder {
    fn recall(&self, _: &Vec<u64>, _: Depth) -> Option<TestResult> {
        None
    }

    fn test(&self, values: &Vec<u64>, _: Depth, _: &'static str) -> Result<TestResult> {
        self.1.lock().unwrap().push(values.clone());
        Ok(self.0)
    }

    fn adopt(&self, _: &Vec<u64>) -> Result<()> {
        Ok(())
    }
}

/// The candidates that a search with one thread tests, in order.
fn tested(start: Vec<u64>, result: TestResult) -> Vec<Vec<u64>> {
    let judge = Recorder(result, Mutex::default());
    let alone = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    alone.install(|| Search::new(start).run(&judge, None)).unwrap();
    judge.1.into_inner().unwrap()
}

#[test]
fn the_next_candidates_are_those_that_are_tested_first() {
    let predicted = Search::new(Vec::from_iter(1..200)).next_candidates();
    let tested = tested(Vec::from_iter(1..200), TestResult::IsBroken);
    assert!(!predicted.is_empty() && tested.starts_with(&predicted));
}

#[test]
fn a_deletion_is_skipped_only_if_one_within_it_has_lost_the_fault() {
    let widths = |result| {
        let mut widths =
            Vec::from_iter(tested(Vec::from_iter(0..24), result).iter().map(|it| 24 - it.len()));
        widths.sort_unstable();
        widths
    };
    assert_eq!(widths(TestResult::IsBroken), [&[1; 24][..], &[8; 3], &[24]].concat());
    assert_eq!(widths(TestResult::LosesTheFault), [&[1; 24][..], &[24]].concat());
}
