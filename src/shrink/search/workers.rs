//! The worker threads that run a search's jobs.
//!
//! They are not rayon's threads. A rayon thread steals other work while it waits for part of its
//! own test, so an urgent test could end up waiting for a speculative one.

use crate::support::process::STACK_BYTES;
use anyhow::{Context, Result};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Mutex, mpsc};
use std::thread;

type Job<'a> = Box<dyn FnOnce() -> Result<()> + Send + 'a>;

pub struct Workers<'a> {
    free: usize,
    jobs: mpsc::Sender<Job<'a>>,
    results: mpsc::Receiver<thread::Result<Result<()>>>,
}

impl<'a> Workers<'a> {
    /// Runs `body` with `size` workers. Returns once `body` and every job that it started have
    /// ended.
    pub fn with<T>(size: usize, body: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let ((jobs, waiting), (result_sender, results)) = (mpsc::channel::<Job>(), mpsc::channel());
        let waiting = Mutex::new(waiting);
        let next = || waiting.lock().ok()?.recv().ok();
        let work = || {
            while let Some(job) = next() {
                drop(result_sender.send(catch_unwind(AssertUnwindSafe(job))));
            }
        };
        thread::scope(|scope| {
            let mut workers = Self { free: size, jobs, results };
            for _ in 0..size {
                let thread = thread::Builder::new().stack_size(STACK_BYTES);
                thread
                    .spawn_scoped(scope, work)
                    .context("cannot start that many threads; lower -j")?;
            }
            body(&mut workers)
        })
    }

    pub fn free(&self) -> usize {
        self.free
    }

    /// Starts `job`. Call this only while a thread is free, since a queued job could become
    /// obsolete.
    pub fn start(&mut self, job: impl FnOnce() -> Result<()> + Send + 'a) {
        self.free -= 1;
        drop(self.jobs.send(Box::new(job)));
    }

    /// Waits until at least one job has ended, and propagates its error or panic.
    pub fn wait(&mut self) -> Result<()> {
        for result in self.results.recv().into_iter().chain(self.results.try_iter()) {
            self.free += 1;
            result.unwrap_or_else(|panic| resume_unwind(panic))?;
        }
        Ok(())
    }
}
