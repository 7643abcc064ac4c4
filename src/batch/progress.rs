//! Shows a batch's progress: a line whenever an attempt ends, and on a terminal also one bar for
//! the batch and one for each running case.

use super::record::CaseRecord;
use crate::support::output::remark;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

pub struct BatchProgress {
    bars: MultiProgress,
    batch: ProgressBar,
    slots: Vec<ProgressBar>,
}

fn styled(bar: ProgressBar, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template);
    bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}

impl BatchProgress {
    pub fn new(cases: usize, done: usize, slots: usize) -> Self {
        if done > 0 {
            remark!("{done} of {cases} cases were done by an earlier run");
        }
        let bars = MultiProgress::new();
        let batch = ProgressBar::new(cases as u64).with_position(done as u64);
        let batch = bars.add(styled(batch, "{elapsed_precise} {wide_bar} {pos}/{len} cases"));
        let spinner = |_| bars.add(styled(ProgressBar::new_spinner(), "{prefix:.bold} {wide_msg}"));
        Self { slots: (0..slots).map(spinner).collect(), batch, bars }
    }

    pub fn show_running(&self, slot: usize, name: &str, activity: impl FnOnce() -> String) {
        if !self.bars.is_hidden() {
            self.slots[slot].set_prefix(name.to_owned());
            self.slots[slot].set_message(activity());
            self.batch.tick();
        }
    }

    pub fn show_ended(&self, slot: usize, name: &str, record: &CaseRecord, is_done: bool) {
        self.show_running(slot, "", String::new);
        self.batch.inc(is_done.into());
        let (done, cases) = (self.batch.position(), self.batch.length().unwrap_or(0));
        self.bars.suspend(|| remark!("[{done}/{cases}] {name}: {}", record.status_line()));
    }
}

impl Drop for BatchProgress {
    fn drop(&mut self) {
        self.slots.iter().chain([&self.batch]).for_each(ProgressBar::finish_and_clear);
    }
}
