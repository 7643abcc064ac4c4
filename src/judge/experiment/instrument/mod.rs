//! Instruments a source with calls that show the interpreter what PTX does not: the scope of each
//! `__restrict__`, signed and pointer arithmetic, the bounds of members, the lifetimes of objects, and
//! where an inlined function ends. The called C++ is in `kernels/instrument`.

pub(super) mod device_code;
pub(super) mod expressions;
pub(super) mod insert;
mod level;
mod lifetimes;
pub(super) mod light;
mod restrict;
mod temporaries;

pub use device_code::has_device_code;
pub use level::Level;
pub use restrict::{RestrictAnnotation, restrict_annotations, restrict_scope_start};

use crate::shrink::source::{Names, Source, Token};
use insert::{applied, with_prelude};

const PRELUDE: &str = include_str!("../../../../kernels/instrument/prelude.h");
const OBJECTS_PRELUDE: &str = include_str!("../../../../kernels/instrument/objects.h");

/// The replacement for a token that forces inlining even in a `-G` build.
fn not_inlining(token: &Token) -> Option<&'static str> {
    match &token.text[..] {
        "__forceinline__" => Some("__inline__"),
        "always_inline" | "__always_inline__" => Some("unused"),
        _ => None,
    }
}

/// Whether the source has functions that even a `-G` build inlines, which hides errors in them.
pub fn forces_inlining(source: &Source) -> bool {
    source.tokens.iter().any(|it| not_inlining(it).is_some())
}

/// Whether `Level::Light` has anything to instrument.
pub fn has_light_instrumentation(source: &Source) -> bool {
    !restrict_annotations(source).is_empty() || !light::all_in(&source.parse()).is_empty()
}

pub fn instrumented_text(source: &Source, level: Level) -> String {
    let tree = source.parse();
    let (mut insertions, mut wraps) = (Vec::new(), Vec::new());
    for restrict in restrict_annotations(source) {
        if let Some((after, name)) = restrict_scope_start(&tree, &restrict) {
            let id = restrict.token;
            let text =
                format!("__reduce::promise __reduce_{id}((const volatile void*)&{name}, {id});");
            insertions.push((after + 1..after + 1, text));
        }
    }
    insertions.extend(light::all_in(&tree));
    if level != Level::Light {
        let names = Names::new(&tree);
        let uninlined = |(at, token)| Some((at..at + 1, not_inlining(token)?.to_owned()));
        insertions.extend(tree.tokens.iter().enumerate().filter_map(uninlined));
        if level >= Level::Complete {
            insertions.extend(lifetimes::all_in(&tree, &names));
            wraps = temporaries::all_in(&tree, &names);
        }
        wraps.extend(expressions::all_in(&tree, &names, level));
    }
    let mut prelude = PRELUDE.to_owned();
    if level >= Level::Complete {
        prelude +=
            &format!("#define REDUCE_EVERY_STEP {}\n{OBJECTS_PRELUDE}", level == Level::EveryStep);
    }
    with_prelude(&applied(source, insertions, wraps), &prelude)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shrink::source::words;

    #[test]
    fn the_prelude_precedes_a_first_token_that_a_pass_wrote() {
        let source = Source::new("#include <a>\nclass S {};", "k.cu");
        let source = source.spliced([(5..6, &words("struct")[..])]);
        let text = instrumented_text(&source, Level::Arithmetic);
        let (before, after) = text.split_once(PRELUDE).unwrap();
        assert!(before.contains("include") && after.contains("struct S"), "{text}");
    }
}
