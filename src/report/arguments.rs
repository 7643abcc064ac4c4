//! Converts a launch's arguments to the types of the kernel's parameters, as `<<<...>>>` requires.

use super::c_syntax::literal;
use crate::shrink::case::{Address, Arg, Launch, Scalar};
use crate::shrink::source::{Node, Source, Tree, declared_name, spell};

const QUALIFIERS: [&str; 5] =
    ["const", "volatile", "__restrict__", "__restrict", "__grid_constant__"];

/// The type of each parameter of a launch's kernel, if the source has only one function of that name.
pub fn parameter_types(source: &Source, launch: &Launch) -> Option<Vec<String>> {
    let (tree, name) = (source.parse(), launch.kernel.split('<').next()?.rsplit("::").next()?);
    let is_named = |it: &Node| declared_name(*it).is_some_and(|it| it.first_word() == name);
    let [kernel] = Vec::from_iter(tree.of_kind("function_declarator").filter(is_named))[..] else {
        return None;
    };
    let parameters =
        kernel.field("parameters")?.children().filter(|it| it.kind().ends_with("declaration"));
    let types = Vec::from_iter(parameters.map(|parameter| type_of(&tree, parameter)));
    (types.len() == launch.args.len()).then_some(types)
}

/// Spells a parameter's type without its name, qualifiers and default value.
fn type_of(tree: &Tree, parameter: Node) -> String {
    let name =
        parameter.field("declarator").and_then(declared_name).map(Node::span).unwrap_or_default();
    let kept =
        parameter.span().filter(|at| !name.contains(at) && !QUALIFIERS.contains(&tree.word(*at)));
    let kept = kept.take_while(|&at| tree.word(at) != "=");
    spell(&Vec::from_iter(kept.map(|at| tree.tokens[at].clone()))).replace(" *", "*")
}

/// Spells `arg` as a value of the type `wanted`, or returns `None` if the conversion might change its
/// bits. `address` gives the expression and the type of a pointer.
pub fn typed(
    arg: &Arg,
    wanted: &str,
    address: impl Fn(&Address) -> (String, String),
) -> Option<String> {
    let is_integer = |word: &str| {
        ["int", "unsigned", "signed", "short", "long", "char", "size_t"].contains(&word)
            || word.trim_start_matches('u').strip_prefix("int").is_some_and(|it| it.ends_with("_t"))
    };
    match arg {
        Arg::Pointer(to) if wanted.ends_with('*') => Some(match address(to) {
            (text, actual) if actual == wanted => text,
            (text, _) if to.offset == 0 => format!("({wanted}){text}"),
            (text, _) => format!("({wanted})({text})"),
        }),
        Arg::Value(_, 0) if wanted.ends_with('*') => Some("nullptr".into()),
        Arg::Value(scalar, bits) => {
            let fits = match scalar {
                Scalar::F32 => wanted == "float",
                Scalar::F64 => wanted == "double",
                Scalar::F16 | Scalar::Bf16 => false,
                _ => wanted.split(' ').all(is_integer) || (wanted == "bool" && *bits < 2),
            };
            fits.then(|| literal(*scalar, *bits))
        }
        _ => None,
    }
}
