//! Finds volatile data that a flag hands over without its fences.
//!
//! Volatile accesses need no order among themselves, since they may be flags. One is taken for data
//! if, wherever nothing else orders it after the last write, a flag at another address does.

use super::actor::Past;
use super::history::{Manner, Record, Strong};
use super::race::Clash;
use super::view::Ordering;
use super::{Actor, Checker, Object, Touch};
use crate::execution::Kind;
use crate::interpreter::program::SiteId;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashSet};

/// How many places are kept at which a volatile store meets another write.
const MOST_OVERWRITES: usize = 1 << 12;

/// A volatile or atomic write.
#[derive(Clone)]
pub struct LastWrite {
    record: Record,
    past: Past,
    /// Some thread has come upon these bytes with nothing to tell it that they were written.
    is_flag: bool,
}

#[derive(Default)]
pub struct Handovers {
    /// The lines that use flags of an object.
    flags: FxHashSet<(SiteId, Object)>,
    suspects: IndexMap<(Kind, [SiteId; 2], Object), Clash, FxBuildHasher>,
}

/// By buffer and offset, where a volatile store and another write come in no order: the size, and their lines.
pub type Overwrites = IndexMap<(usize, usize), (usize, [SiteId; 2]), FxBuildHasher>;

impl Checker<'_> {
    /// `now` is a fresh time.
    pub(super) fn watch_handover(
        &mut self,
        actor: &mut Actor,
        strong: &mut Strong,
        (touch, record): (&Touch, Record),
        now: u32,
    ) {
        if let Some(last) = &mut strong.last_write
            && last.record.thread != actor.id
            && strong.observer != Some(actor.id)
        {
            let (thread, time) = (last.record.thread, last.past.time);
            let is_volatile = [last.record, record].iter().any(|it| it.manner == Manner::Volatile);
            let is_ordered = actor.follows(thread, time)
                || matches!(touch.object, Object::Shared(_))
                    && actor.knows(Ordering::SharedMemory, thread, time);
            if is_volatile && !is_ordered {
                self.judge_handover(actor, last, (touch, record));
            }
            if touch.reads {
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
            self.handovers.suspects.entry((kind, sites, touch.object)).or_insert(clash);
        }
    }

    pub(super) fn report_handovers(&mut self) {
        let Handovers { flags, suspects } = std::mem::take(&mut self.handovers);
        for ((kind, sites, object), clash) in suspects {
            if !sites.iter().any(|&site| flags.contains(&(site, object))) {
                clash.add_to(&mut self.report, kind);
            }
        }
    }
}
