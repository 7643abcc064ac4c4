//! What the user sees of a batch: a bar for it and one for each running case on a terminal, and a
//! line for each attempt that ends anywhere.

use super::record::Record;
use crate::support::output::remark;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

pub struct Display {
    all: MultiProgress,
    batch: ProgressBar,
    seats: Vec<ProgressBar>,
}

fn styled(bar: ProgressBar, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template);
    bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}

impl Display {
    pub fn new(cases: usize, done: usize, seats: usize) -> Self {
        if done > 0 {
            remark!("{done} of {cases} cases were done by an earlier run");
        }
        let all = MultiProgress::new();
        let batch = ProgressBar::new(cases as u64).with_position(done as u64);
        let batch = all.add(styled(batch, "{elapsed_precise} {wide_bar} {pos}/{len} cases"));
        let seat = |_| all.add(styled(ProgressBar::new_spinner(), "{prefix:.bold} {wide_msg}"));
        Self { seats: (0..seats).map(seat).collect(), batch, all }
    }

    pub fn running(&self, seat: usize, name: &str, doing: impl FnOnce() -> String) {
        if !self.all.is_hidden() {
            self.seats[seat].set_prefix(name.to_owned());
            self.seats[seat].set_message(doing());
            self.batch.tick();
        }
    }

    pub fn ended(&self, seat: usize, name: &str, record: &Record, is_done: bool) {
        self.running(seat, "", String::new);
        self.batch.inc(is_done.into());
        let (done, cases) = (self.batch.position(), self.batch.length().unwrap_or(0));
        self.all.suspend(|| remark!("[{done}/{cases}] {name}: {}", record.outline()));
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        self.seats.iter().chain([&self.batch]).for_each(ProgressBar::finish_and_clear);
    }
}
