//! Refuses a launch whose buffers cannot be held, before any of them is allocated.

use crate::emulator::interpreter::GLOBAL_BYTES;
use crate::judge::experiment::Comparison;
use crate::shrink::case::{Buffer, Setup};
use crate::support::process;
use crate::toolchain::answer::{Answer, unfit};
use bytesize::ByteSize;

pub fn require_room(setup: &Setup, comparison: &Comparison) -> Answer {
    let bytes = setup.buffers.values().map(Buffer::size).sum::<usize>() as u64;
    let has = format!("the launch has {} of buffers", ByteSize(bytes));
    if bytes > GLOBAL_BYTES && !comparison.bad.executor.outruns_the_validator() {
        return unfit(format!(
            "{has}, and the interpreter's limit is {} GiB; use a smaller launch",
            GLOBAL_BYTES >> 30
        ));
    }
    match process::lack_of_memory_for(bytes) {
        Some(lack) => unfit(format!("{has}, {lack}")),
        None => Ok(()),
    }
}
