//! The `__restrict__` annotations of a source, and where each takes effect.

use super::device_code::is_constexpr;
use crate::findings::{Finding, Site};
use crate::shrink::case::Edit;
use crate::shrink::source::{Class, Node, Role, Source, Token, Tree, declared_name};

/// One `__restrict__` in the source. The instrumentation identifies it by the index of its token.
#[derive(Clone, Debug, serde::Serialize)]
pub struct RestrictAnnotation {
    #[serde(skip)]
    pub token: usize,
    pub pointer: String,
    pub site: Site,
}

impl RestrictAnnotation {
    pub fn is_violated_in(&self, finding: &Finding) -> bool {
        finding.restrict_id == Some(self.token as u32)
    }

    pub fn removal(&self) -> Edit {
        Edit::Splice(self.token..self.token + 1, Vec::new())
    }
}

pub fn restrict_annotations(source: &Source) -> Vec<RestrictAnnotation> {
    let qualifiers =
        source.tokens.iter().enumerate().filter(|(_, token)| token.text.starts_with("__restrict"));
    let annotation = |(at, token): (usize, &Token)| {
        let name = source.tokens[at + 1..].iter().take(2).find(|next| next.class == Class::Name);
        let site = token.site();
        RestrictAnnotation {
            token: at,
            pointer: name.map_or(String::new(), |name| name.text.clone()),
            site,
        }
    };
    qualifiers.map(annotation).collect()
}

/// The token after which an annotation takes effect, and its pointer's name. Returns `None` if there is
/// no such place to instrument, as for a member.
pub fn restrict_scope_start<'a>(
    tree: &'a Tree,
    restrict: &RestrictAnnotation,
) -> Option<(usize, &'a str)> {
    let is_declaration = |node: &Node| node.kind().ends_with("declaration");
    let declaration = tree.owner(restrict.token).upwards().find(is_declaration)?;
    let declarator =
        declaration.fields("declarator").find(|one| one.span().contains(&restrict.token))?;
    let name = declared_name(declarator)?.first_word();
    if declaration.kind() == "declaration" {
        return (declaration.parent_kind() == "compound_statement")
            .then(|| (declaration.span().end - 1, name));
    }
    let is_function = |node: &Node| {
        node.is(Role::Item) || matches!(node.kind(), "function_definition" | "lambda_expression")
    };
    let function = declaration
        .upwards()
        .find(is_function)
        .filter(|_| declaration.parent_kind() == "parameter_list")?;
    let body = function.field("body").filter(|_| !is_constexpr(function))?;
    Some((body.span().start, name))
}
