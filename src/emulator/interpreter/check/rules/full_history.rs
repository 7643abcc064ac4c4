//! Keeps every access to the few pages where an `AccessSample` may have missed a race.
//!
//! A first run finds those pages, and a second run watches them. Each access is checked against the
//! next one that conflicts with it, and then dropped.

use crate::emulator::interpreter::check::order::Actor;
use crate::emulator::interpreter::check::state::{Checker, Class, History, Record, Touch};
use crate::emulator::semantics::paged::PAGE_BYTES;

const WORD_BYTES: usize = 4;

impl Checker<'_> {
    #[cold]
    pub fn suspect_page(&mut self, touch: &Touch) {
        self.suspect_pages.entry(touch.object).or_default().insert(touch.offset / PAGE_BYTES);
    }

    /// Call it before the access is noted in its cells.
    #[cold]
    pub fn check_all_readers(
        &mut self,
        actor: &Actor,
        history: &mut History,
        touch: &Touch,
        record: Record,
    ) {
        let pages = self.watched_pages.get(&touch.object);
        if !pages.is_some_and(|pages| pages.contains(&(touch.offset / PAGE_BYTES))) {
            return;
        }
        let (own, conflicting): (_, &[_]) = match (record.manner.is_plain(), touch.writes) {
            (true, true) => (None, &[Class::PlainRead, Class::StrongRead, Class::StrongWrite]),
            (true, false) => (Some(Class::PlainRead), &[Class::StrongWrite]),
            (false, true) => (Some(Class::StrongWrite), &[Class::PlainRead]),
            (false, false) => (Some(Class::StrongRead), &[]),
        };
        let strong =
            history.cells(touch.offset, touch.len).first().and_then(|it| it.strong.as_ref());
        let has_seen_all_writes = strong.is_some_and(|it| it.is_last_draw(actor, touch.writes));
        let bytes = touch.offset..touch.offset + touch.len;
        for word in
            (bytes.start / WORD_BYTES..bytes.end.div_ceil(WORD_BYTES)).map(|it| it * WORD_BYTES)
        {
            let used = (0..WORD_BYTES).filter(|at| bytes.contains(&(word + at)));
            let mask: u8 = used.map(|at| 1 << at).sum();
            for &class in conflicting {
                let writes = class == Class::StrongWrite;
                let Some(earlier) = history.readers.0.get_mut(&(word, class)) else { continue };
                for (first, _) in earlier.extract_if(.., |(_, other)| *other & mask != 0) {
                    if !(first.precedes(actor) || writes && has_seen_all_writes) {
                        self.clash(actor, touch, [(first, writes), (record, touch.writes)], false);
                    }
                }
            }
            if let Some(own) = own {
                let all = history.readers.0.entry((word, own)).or_default();
                all.pop_if(|(last, other)| (last.thread, *other) == (record.thread, mask));
                history.bytes += size_of::<(Record, u8)>();
                all.push((record, mask));
            }
        }
    }
}
