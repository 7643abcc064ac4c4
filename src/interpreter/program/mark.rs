//! The functions that a marked build calls. `kernels/marks/marks.h` declares them.

#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    Overflow,
    PromiseBegin,
    PromiseEnd,
    Aligned,
    Forget,
    Copies,
    FalseAssumption,
}

impl Mark {
    pub fn named(function: &str) -> Option<Self> {
        Some(match function.strip_prefix("__reduce_")? {
            "overflow" => Self::Overflow,
            "promise_begin" => Self::PromiseBegin,
            "promise_end" => Self::PromiseEnd,
            "aligned" => Self::Aligned,
            "forget" => Self::Forget,
            "copies" => Self::Copies,
            "false" => Self::FalseAssumption,
            _ => return None,
        })
    }
}
