//! A bounded stock of things that are costly to start. Callers wait while all are in use.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

pub struct Slots<T> {
    state: Mutex<State<T>>,
    freed: Condvar,
}

struct State<T> {
    idle: Vec<T>,
    vacancies: usize,
}

/// The right to one `T`. What it holds when it is dropped is kept for the next caller.
pub struct Slot<'a, T> {
    pub held: Option<T>,
    slots: &'a Slots<T>,
}

impl<T> Slots<T> {
    pub fn new(most: usize) -> Self {
        Self {
            state: Mutex::new(State { idle: Vec::new(), vacancies: most }),
            freed: Condvar::new(),
        }
    }

    pub fn take(&self) -> Slot<'_, T> {
        let vacant = self.freed.wait_while(self.state(), |state| state.vacancies == 0);
        let mut state = vacant.unwrap_or_else(PoisonError::into_inner);
        state.vacancies -= 1;
        Slot { held: state.idle.pop(), slots: self }
    }

    pub fn take_idle(&self) -> Vec<T> {
        std::mem::take(&mut self.state().idle)
    }

    fn state(&self) -> MutexGuard<'_, State<T>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> Drop for Slot<'_, T> {
    fn drop(&mut self) {
        let mut state = self.slots.state();
        state.idle.extend(self.held.take());
        state.vacancies += 1;
        self.slots.freed.notify_one();
    }
}
