//! Finds and classifies the casts to a pointer or reference type in a syntax tree.

use crate::shrink::source::{Node, Tree};

#[derive(Clone, Copy)]
pub struct Cast<'a> {
    pub whole: Node<'a>,
    pub target: Node<'a>,
    pub operand: Node<'a>,
}

/// Whether a type is a built-in arithmetic type, or one from `<cstdint>`.
pub fn is_primitive(kind: Node) -> bool {
    matches!(kind.kind(), "primitive_type" | "sized_type_specifier")
}

impl<'a> Cast<'a> {
    pub fn all_in(tree: &'a Tree) -> impl Iterator<Item = Self> {
        let targets = tree.of_kind("type_descriptor");
        targets.filter(|target| target.has_word("*") || target.has_word("&")).filter_map(Self::to)
    }

    /// The cast that has this type as its target, if there is one.
    pub fn to(target: Node<'a>) -> Option<Self> {
        let parent = target.parent()?;
        if parent.kind() == "cast_expression" {
            return Some(Self { whole: parent, target, operand: parent.field("value")? });
        }
        let name = parent.parent().filter(|_| parent.kind() == "template_argument_list")?;
        let whole = name.parent().filter(|_| name.first_word().ends_with("_cast"))?;
        Some(Self { whole, target, operand: whole.field("arguments")? })
    }

    pub fn is_to_bytes(self) -> bool {
        ["char", "uint8_t", "void"].iter().any(|word| self.target.has_word(word))
    }

    /// Whether the cast may be type punning: it can view memory as a type unrelated to its own.
    pub fn is_a_pun(self) -> bool {
        let is_forced =
            self.whole.kind() == "cast_expression" || self.whole.first_word() == "reinterpret_cast";
        is_forced && !self.is_to_bytes()
    }

    /// The expression that directly dereferences the cast, and its index if it is a subscript.
    pub fn dereference(self) -> Option<(Node<'a>, Option<Node<'a>>)> {
        let mut around = self.whole.upwards().skip(1);
        let user = around.find(|it| it.kind() != "parenthesized_expression")?;
        match user.kind() {
            "pointer_expression" if user.first_word() == "*" => Some((user, None)),
            "subscript_expression" => Some((user, Some(user.field("indices")?.children().next()?))),
            _ => None,
        }
    }
}
