//! A bounded pool of resources that are costly to create. Callers wait while all are in use.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

pub struct Slots<T> {
    state: Mutex<State<T>>,
    freed: Condvar,
}

struct State<T> {
    idle: Vec<T>,
    free_slots: usize,
}

/// Permission to use one `T`, which the caller creates if the slot is empty. When the slot is
/// dropped, its `T` is kept for the next caller.
pub struct Slot<'a, T> {
    pub held: Option<T>,
    slots: &'a Slots<T>,
}

impl<T> Slots<T> {
    pub fn new(capacity: usize) -> Self {
        Self {
            state: Mutex::new(State { idle: Vec::new(), free_slots: capacity }),
            freed: Condvar::new(),
        }
    }

    pub fn take(&self) -> Slot<'_, T> {
        let waited = self.freed.wait_while(self.state(), |state| state.free_slots == 0);
        let mut state = waited.unwrap_or_else(PoisonError::into_inner);
        state.free_slots -= 1;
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
        state.free_slots += 1;
        self.slots.freed.notify_one();
    }
}
