//! Replaces long template arguments of a launched kernel by aliases that are declared in the
//! source, where the passes can simplify them.

use crate::shrink::case::{Case, Edit, Launch};
use crate::shrink::source::{Outline, spell, words};

/// Minimum tokens in an argument that gets an alias. A shorter one depends on few declarations.
const MIN_ALIASED_TOKENS: usize = 12;

/// Returns `None` if no launch has a long template argument.
pub fn with_aliased_arguments(case: &Case) -> Option<Case> {
    let is_free = |name: &String| case.source.tokens.iter().all(|token| token.text != *name);
    let mut names = (1..).map(|number| format!("Argument{number}")).filter(is_free);
    let (mut aliases, mut edits) = (String::new(), Vec::new());
    for (index, launch) in case.setup.launches.iter().enumerate() {
        let mut tokens = words(&launch.kernel);
        let Some(open) =
            tokens.iter().position(|it| it.text == "<").filter(|_| tokens[0].text != "(")
        else {
            continue;
        };
        let arguments = Outline { tokens: &tokens, decls: Vec::new() }.entries(open..tokens.len());
        for argument in arguments.into_iter().rev().filter(|it| it.len() >= MIN_ALIASED_TOKENS) {
            let name = names.next()?;
            aliases += &format!("using {name} = {};", spell(&tokens[argument.clone()]));
            tokens.splice(argument, words(&name));
        }
        edits.push(Edit::Launch(index, Some(Launch { kernel: spell(&tokens), ..launch.clone() })));
    }
    let end = case.source.tokens.len();
    edits.push(Edit::Splice(end..end, words(&aliases)));
    (!aliases.is_empty()).then(|| case.edited(&edits))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_argument_becomes_an_alias_and_a_short_one_stays() {
        let launch = "[[launch]]\nkernel = 'k<3, A<B<int, 1>, C<char, 2>, 4>>'\ngrid = 1\nblock = 1\nargs = []";
        let setup = crate::shrink::case::launch_file::parse(launch, "".as_ref()).unwrap();
        let case = Case { setup, ..Case::default() }.with_text("int Argument1;", "k.cu");
        let aliased = with_aliased_arguments(&case).unwrap();
        let bare = |text: &str| text.replace([' ', '\n'], "");
        assert_eq!(bare(&aliased.setup.launches[0].kernel), "k<3,Argument2>");
        assert!(bare(&aliased.text()).ends_with("usingArgument2=A<B<int,1>,C<char,2>,4>;"));
        assert!(with_aliased_arguments(&aliased).is_none());
    }
}
