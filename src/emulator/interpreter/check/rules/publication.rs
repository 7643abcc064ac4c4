//! Finds volatile data that is published through a flag without the fences that this needs.
//!
//! Volatile accesses need no order among themselves, since they may be flags. An access counts as
//! data if, wherever nothing else orders it with a write, a flag at another address does. That can
//! happen by chance, as with indices drawn from a work queue, so it must hold under several schedules.

use crate::emulator::interpreter::check::ids::Object;
use crate::emulator::interpreter::check::order::{Actor, Ordering};
use crate::emulator::interpreter::check::state::{
    Checker, Clash, LastWrite, Manner, Record, Strong, Touch,
};
use crate::findings::Kind;

/// How many places are kept at which a volatile store meets another write.
const MOST_OVERWRITES: usize = 1 << 12;

impl Strong {
    /// Whether this thread has read the latest write, or follows one that has.
    fn is_observed_by(&self, actor: &Actor) -> bool {
        let read = self.reads.latest;
        // An empty record has the first thread's number, and time 0.
        let has_read_it = read.time != 0 && Some(read.thread) == self.observer;
        self.observer == Some(actor.id) || has_read_it && read.precedes(actor)
    }
}

impl Checker<'_> {
    /// `now` is a fresh time.
    pub fn watch_handover(
        &mut self,
        actor: &mut Actor,
        strong: &mut Strong,
        (touch, record): (&Touch, Record),
        now: u32,
    ) {
        // A read that no flag keeps before this write did not wait for its turn.
        let is_signalled = |it: &Record| {
            it.precedes(actor)
                || actor.glimpsed(Ordering::Full, it.thread, it.time)
                || actor.knows(Ordering::Signalled, it.thread, it.time)
        };
        for read in strong.reads.members().filter(|read| touch.writes && !is_signalled(read)) {
            self.handovers.flags.insert((read.site, touch.object));
        }
        let is_observed = strong.is_observed_by(actor);
        if let Some(last) = &mut strong.last_write
            && last.record.thread != actor.id
        {
            let (thread, time) = (last.record.thread, last.past.time);
            let is_volatile = [last.record, record].iter().any(|it| it.manner == Manner::Volatile);
            let is_ordered = actor.follows(thread, time)
                || matches!(touch.object, Object::Shared(_))
                    && actor.knows(Ordering::SharedMemory, thread, time);
            if is_volatile && !is_ordered && !is_observed {
                self.judge_handover(actor, last, (touch, record));
            }
            if touch.reads && strong.observer != Some(actor.id) {
                actor.observe(&last.past);
            }
        }
        if touch.writes {
            let is_flag = strong.last_write.as_ref().is_some_and(|last| last.is_flag);
            strong.last_write =
                Some(Box::new(LastWrite { record, past: actor.past(now), is_flag }));
        }
    }

    fn judge_handover(
        &mut self,
        actor: &Actor,
        last: &mut LastWrite,
        (touch, record): (&Touch, Record),
    ) {
        let (thread, time, sites) =
            (last.record.thread, last.past.time, [last.record.site, touch.site]);
        let lacks_only_acquire = actor.glimpsed(Ordering::Full, thread, time);
        if !lacks_only_acquire && !actor.knows(Ordering::Signalled, thread, time) {
            last.is_flag = true;
            self.handovers.flags.extend(sites.map(|site| (site, touch.object)));
            if let Object::Global(buffer) = touch.object
                && touch.writes
                && !touch.is_silent
                && self.overwrites.len() < MOST_OVERWRITES
            {
                self.overwrites.entry((buffer, touch.offset)).or_insert((touch.len, sites));
            }
            return;
        }
        // An atomic whose result is used may be a lock's, which is tried until it is free.
        let uses_data = record.manner == Manner::Volatile || touch.is_order_free;
        if uses_data && !last.is_flag && !touch.is_silent {
            let kind = match (lacks_only_acquire, touch.reads) {
                // The programming guide has relied on volatile loads in place of the second fence.
                (true, true) => Kind::UnfencedVolatile,
                (true, false) => Kind::UnfencedRead,
                (false, _) => Kind::MissingFence,
            };
            let clash = Clash::new(touch, [(last.record, true), (record, touch.writes)]);
            let suspect = self.handovers.suspects.entry((kind, sites, touch.object));
            suspect.or_insert_with(|| clash.detail(&self.report, kind));
        }
    }

    /// Call it once all schedules have run.
    pub fn report_handovers(&mut self) {
        for (&(kind, sites, object), detail) in &self.handovers.suspects {
            if !self.handovers.has_a_flag(sites, object) {
                self.report.add(kind, sites, |_| detail.clone());
            }
        }
    }
}
