//! Keeps every access to the few pages where an `AccessSample` may have missed a race.
//!
//! A first run finds those pages, and a second run watches them. Each access is checked against the
//! next one that conflicts with it, and then dropped.

use crate::emulator::interpreter::check::order::ThreadSync;
use crate::emulator::interpreter::check::state::{
    AccessClass, AccessRecord, Checker, History, MemoryAccess,
};
use crate::emulator::semantics::paged::PAGE_BYTES;

const WORD_BYTES: usize = 4;

impl Checker<'_> {
    #[cold]
    pub fn suspect_page(&mut self, access: &MemoryAccess) {
        self.suspect_pages.entry(access.object).or_default().insert(access.offset / PAGE_BYTES);
    }

    /// Call it before the access is noted in its cells.
    #[cold]
    pub fn check_full_history(
        &mut self,
        sync: &ThreadSync,
        history: &mut History,
        access: &MemoryAccess,
        record: AccessRecord,
    ) {
        let pages = self.watched_pages.get(&access.object);
        if !pages.is_some_and(|pages| pages.contains(&(access.offset / PAGE_BYTES))) {
            return;
        }
        let (own, conflicting): (_, &[_]) = match (record.kind.is_plain(), access.writes) {
            (true, true) => {
                (None, &[AccessClass::PlainRead, AccessClass::StrongRead, AccessClass::StrongWrite])
            }
            (true, false) => (Some(AccessClass::PlainRead), &[AccessClass::StrongWrite]),
            (false, true) => (Some(AccessClass::StrongWrite), &[AccessClass::PlainRead]),
            (false, false) => (Some(AccessClass::StrongRead), &[]),
        };
        let strong =
            history.cells(access.offset, access.len).first().and_then(|it| it.strong.as_ref());
        let has_seen_all_writes =
            strong.is_some_and(|it| it.has_observed_all_updates(sync, access.writes));
        let bytes = access.offset..access.offset + access.len;
        for word in
            (bytes.start / WORD_BYTES..bytes.end.div_ceil(WORD_BYTES)).map(|it| it * WORD_BYTES)
        {
            let used = (0..WORD_BYTES).filter(|at| bytes.contains(&(word + at)));
            let mask: u8 = used.map(|at| 1 << at).sum();
            for &class in conflicting {
                let writes = class == AccessClass::StrongWrite;
                let Some(earlier) = history.full_history.0.get_mut(&(word, class)) else {
                    continue;
                };
                for (first, _) in earlier.extract_if(.., |(_, other)| *other & mask != 0) {
                    if !(first.precedes(sync) || writes && has_seen_all_writes) {
                        self.report_conflict(
                            sync,
                            access,
                            [(first, writes), (record, access.writes)],
                            false,
                        );
                    }
                }
            }
            if let Some(own) = own {
                let all = history.full_history.0.entry((word, own)).or_default();
                all.pop_if(|(last, other)| (last.thread, *other) == (record.thread, mask));
                history.bytes += size_of::<(AccessRecord, u8)>();
                all.push((record, mask));
            }
        }
    }
}
