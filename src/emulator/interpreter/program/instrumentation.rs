//! The calls that an instrumented build makes, to tell the interpreter what the C++ says and the
//! PTX does not.

#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    /// Signed arithmetic overflowed.
    Overflow,
    /// The scope of a `__restrict__` pointer begins, or ends.
    PromiseBegin,
    PromiseEnd,
    /// Gives a local variable's declared alignment.
    Aligned,
    /// A local variable becomes uninitialised, as at its declaration in a loop.
    Forget,
    /// A `memcpy`, whose ranges must not overlap.
    Copies,
    /// A condition that the compiler was told to assume is false.
    FalseAssumption,
    /// Pointer arithmetic, which must stay within its object.
    Step,
    /// A pointer is cast to another type.
    Pun,
    /// A reference is used, which must be aligned and not null.
    Referent,
    /// The lifetime of a local variable begins, or ends.
    ScopeBegin,
    ScopeEnd,
    /// A local variable is `const`, and is now initialised.
    Constant,
    /// Control reaches a function's closing brace.
    FunctionEnd,
    /// A left shift overflowed a signed integer.
    ShiftOverflow,
    /// The leading or trailing zeros of 0 are counted, which is undefined.
    CountOfZero,
}

impl Mark {
    /// Whether this function is in the namespace `::__reduce`, which has the instrumentation's helpers.
    pub fn is_helper(symbol: &str) -> bool {
        let Some(path) = symbol.strip_prefix("_ZN") else { return false };
        let path = path.trim_start_matches('K');
        // A function with internal linkage is also inside a namespace that the compiler generates.
        let name = path.trim_start_matches(|it: char| it.is_ascii_digit());
        let length = path[..path.len() - name.len()].parse().unwrap_or(0);
        let rest = name.get(length..).filter(|_| name.starts_with("_INTERNAL_"));
        rest.unwrap_or(path).starts_with("8__reduce")
    }

    pub fn named(function: &str) -> Option<Self> {
        Some(match function.strip_prefix("__reduce_")? {
            "overflow" => Self::Overflow,
            "promise_begin" => Self::PromiseBegin,
            "promise_end" => Self::PromiseEnd,
            "aligned" => Self::Aligned,
            "forget" => Self::Forget,
            "copies" => Self::Copies,
            "false" => Self::FalseAssumption,
            "step" => Self::Step,
            "pun" => Self::Pun,
            "referent" => Self::Referent,
            "scope_begin" => Self::ScopeBegin,
            "scope_end" => Self::ScopeEnd,
            "constant" => Self::Constant,
            "function_end" => Self::FunctionEnd,
            "shift_overflow" => Self::ShiftOverflow,
            "count_of_zero" => Self::CountOfZero,
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_outermost_namespace_of_that_name_holds_helpers() {
        for (symbol, is_helper) in [
            ("_ZN8__reduce4readEi", true),
            ("_ZNK8__reduce7pointerIiEixEi", true),
            ("_ZN32_INTERNAL_ba506e48_4_t_cu__Z1kPi8__reduce4readEi", true),
            ("_ZN6thrust8cuda_cub8__reduce4stepEi", false),
            ("_Z8__reducei", false),
        ] {
            assert_eq!(Mark::is_helper(symbol), is_helper, "{symbol}");
        }
    }
}
