//! Tells which parts of a source run on the device, and so can be instrumented.

use crate::shrink::source::{Node, Source};

/// Whether one of `specifiers` comes before the declaration's first brace.
pub fn has_specifier(declaration: Node, specifiers: &[&str]) -> bool {
    let mut head = declaration.tokens().iter().take_while(|token| token.text != "{");
    head.any(|token| specifiers.contains(&&token.text[..]))
}

pub fn is_constexpr(declaration: Node) -> bool {
    has_specifier(declaration, &["constexpr"])
}

pub fn is_in_a_constexpr_function(node: Node) -> bool {
    node.upwards().any(|it| it.kind() == "function_definition" && is_constexpr(it))
}

/// Whether the source may have device code. If not, only the toolkit's code runs, which is not
/// instrumented.
pub fn has_device_code(source: &Source) -> bool {
    // `DEVICE` and `_API` match the toolkit's macros for `__device__`.
    let markers = ["__device__", "__global__", "constexpr", "__attribute__", "DEVICE", "_API"];
    source.tokens.iter().any(|token| markers.iter().any(|marker| token.text.contains(marker)))
}

/// Whether `node` is evaluated on the device at run time. Constant expressions need no instrumentation,
/// since the compiler itself rejects overflow in them.
pub fn is_run_on_device(node: Node) -> bool {
    let is_constant = |around: Node| {
        matches!(
            around.kind(),
            "template_argument_list"
                | "array_declarator"
                | "static_assert_declaration"
                | "enumerator"
        ) || (around.kind() == "declaration" && is_constexpr(around))
    };
    let function = node.upwards().filter(|around| around.kind() == "function_definition").last();
    let is_device = |function: Node| has_specifier(function, &["__device__", "__global__"]);
    function.is_some_and(is_device) && !node.upwards().any(is_constant)
}
