//! The outline of a source: its declarations, found by matching brackets instead of parsing.
//!
//! A template library is too large and too hard for the parser: one misread construct can swallow a
//! whole namespace. Brackets are reliable, and a mistake here only joins two declarations.

use super::{Class, Directive, Span, Token, closing};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DeclKind {
    /// A namespace, or an `extern "C"` block.
    Namespace,
    Class,
    /// A definition or a prototype.
    Function,
    /// `public:`, `protected:` or `private:`.
    AccessLabel,
    Directive,
    /// A variable, an alias, an enum, a `using` or a `static_assert`.
    Other,
}

/// One declaration outside any function.
#[derive(Clone, Debug)]
pub struct Decl {
    pub kind: DeclKind,
    pub span: Span,
    /// The index of the enclosing namespace or class.
    pub parent: Option<usize>,
    /// The first token after any `template <...>`.
    pub head: usize,
    /// The token of the declared name. For an operator, it is the keyword `operator`.
    pub name: Option<usize>,
    /// The parameter list. This span and `body` include their brackets.
    pub parameters: Option<Span>,
    pub body: Option<Span>,
}

pub struct Outline<'a> {
    pub tokens: &'a [Token],
    /// The declarations in source order, so parents come before their children.
    pub decls: Vec<Decl>,
}

/// Parentheses after these words are not a parameter list.
#[rustfmt::skip]
const NOT_FUNCTION_NAMES: [&str; 19] = [
    "__attribute__", "__declspec", "__align__", "alignas", "__launch_bounds__", "__maxnreg__",
    "__cluster_dims__", "__block_size__", "_Pragma", "decltype", "__typeof__", "noexcept", "explicit",
    "requires", "static_assert", "sizeof", "__underlying_type", "&&", "||",
];
/// These pragmas apply to the function that follows them.
const ATTACHED_PRAGMAS: [&str; 2] = ["nv_exec_check_disable", "hd_warning_disable"];

impl<'a> Outline<'a> {
    pub fn new(tokens: &'a [Token]) -> Self {
        let mut outline = Self { tokens, decls: Vec::new() };
        outline.read_scope(0..tokens.len(), None);
        outline
    }

    /// The token's text; empty past either end.
    pub fn word(&self, token: usize) -> &'a str {
        self.tokens.get(token).map_or("", |token| &token.text)
    }

    pub fn name_of(&self, decl: &Decl) -> &'a str {
        decl.name.map_or("", |name| self.word(name))
    }

    /// Whether `word` occurs in `decl` before its parameters or body.
    pub fn head_contains(&self, decl: &Decl, word: &str) -> bool {
        let end =
            decl.parameters.as_ref().or(decl.body.as_ref()).map_or(decl.span.end, |s| s.start);
        (decl.head..end).any(|at| self.word(at) == word)
    }

    pub fn is_kernel(&self, decl: &Decl) -> bool {
        decl.kind == DeclKind::Function && self.head_contains(decl, "__global__")
    }

    pub fn is_member(&self, decl: &Decl) -> bool {
        decl.parent.is_some_and(|parent| self.decls[parent].kind == DeclKind::Class)
    }

    pub fn is_template(&self, decl: &Decl) -> bool {
        (decl.span.start..decl.head).any(|at| self.word(at) == "template")
    }

    /// Whether `decl` specialises a class template or a variable template.
    pub fn is_specialisation(&self, decl: &Decl) -> bool {
        decl.kind != DeclKind::Function
            && self.is_template(decl)
            && decl.name.is_some_and(|name| self.word(name + 1) == "<")
    }

    /// The index `decl`, then that of its parent, and so on.
    pub fn upwards(&self, decl: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(decl), |&decl| self.decls[decl].parent)
    }

    /// For each token, the innermost declaration that contains it.
    pub fn owners(&self) -> Vec<usize> {
        let mut owners = vec![0; self.tokens.len()];
        for (index, decl) in self.decls.iter().enumerate() {
            owners[decl.span.clone()].fill(index);
        }
        owners
    }

    /// Splits a comma-separated list, in brackets of any kind, into its entries.
    pub fn entries(&self, list: Span) -> Vec<Span> {
        let (mut entries, mut start, mut at) = (Vec::new(), list.start + 1, list.start + 1);
        while at + 1 < list.end {
            if self.word(at) == "," {
                entries.push(start..at);
                start = at + 1;
            }
            at = self.after(at, list.end - 1);
        }
        entries.extend((start + 1 < list.end).then(|| start..list.end - 1));
        entries
    }

    /// The index after token `at`. If that opens brackets, template arguments or a directive, they
    /// are skipped too.
    pub fn after(&self, at: usize, end: usize) -> usize {
        let tokens = &self.tokens[..end];
        match self.word(at) {
            _ if tokens[at].directive == Directive::Opens => {
                let rest = tokens[at + 1..].iter();
                at + 1 + rest.take_while(|token| token.directive == Directive::Continues).count()
            }
            "(" | "[" | "{" => closing(tokens, at).map_or(end, |close| close + 1),
            "<" => self.after_angles(at, end).unwrap_or(at + 1),
            _ => at + 1,
        }
    }

    /// Guesses whether a `<` opens template arguments. People write a comparison with spaces on
    /// both sides, and template arguments without.
    fn opens_angles(&self, at: usize) -> bool {
        let Some(before) = self.tokens[..at].last() else { return false };
        let is_spaced = |at: usize| self.tokens.get(at).is_some_and(|token| !token.lead.is_empty());
        let is_trait = |name: &str| name.ends_with("_t") || name == "enable_if";
        self.word(at) == "<"
            && (before.text == "template"
                || ((before.class == Class::Name || before.text.ends_with("_cast"))
                    && (is_trait(&before.text) || !(is_spaced(at) && is_spaced(at + 1)))))
    }

    fn after_angles(&self, open: usize, end: usize) -> Option<usize> {
        self.opens_angles(open).then_some(())?;
        let (mut depth, mut at) = (1, open + 1);
        while at < end && self.word(at) != ";" {
            match self.word(at) {
                ">" if depth == 1 => return Some(at + 1),
                ">" => depth -= 1,
                "<" => depth += usize::from(self.opens_angles(at)),
                _ => at = self.after(at, end) - 1,
            }
            at += 1;
        }
        None
    }

    fn read_scope(&mut self, scope: Span, parent: Option<usize>) {
        let mut at = scope.start;
        while at < scope.end {
            let decl = Decl { parent, ..self.read_decl(at, scope.end) };
            let has_members = matches!(decl.kind, DeclKind::Namespace | DeclKind::Class);
            let body = decl.body.clone().filter(|_| has_members);
            at = decl.span.end;
            self.decls.push(decl);
            if let Some(body) = body {
                self.read_scope(body.start + 1..body.end - 1, Some(self.decls.len() - 1));
            }
        }
    }

    fn read_decl(&self, start: usize, end: usize) -> Decl {
        let is_directive = |at: usize| self.tokens[at].directive == Directive::Opens;
        let is_attached =
            |at: usize| is_directive(at) && ATTACHED_PRAGMAS.contains(&self.word(at + 2));
        let mut head = start;
        while head < end && (is_attached(head) || self.word(head) == "template") {
            match self.word(head + 1) {
                "<" if head + 1 < end => head = self.after(head + 1, end),
                "pragma" => head = self.after(head, end),
                _ => break,
            }
        }
        let (name, parameters, body, parent) = Default::default();
        let decl =
            Decl { kind: DeclKind::Other, span: start..end, parent, head, name, parameters, body };
        match (self.word(head), self.word(head + 1)) {
            _ if head == end => decl,
            _ if head == start && is_directive(head) => {
                Decl { kind: DeclKind::Directive, span: start..self.after(head, end), ..decl }
            }
            ("public" | "private" | "protected", ":") => {
                Decl { kind: DeclKind::AccessLabel, span: start..end.min(head + 2), ..decl }
            }
            _ => self.read_declarators(decl),
        }
    }

    fn read_declarators(&self, mut decl: Decl) -> Decl {
        let (end, mut at) = (decl.span.end, decl.head);
        let first = self.word(at + usize::from(self.word(at) == "inline"));
        let is_linkage = first == "extern" && self.word(at + 2) == "{";
        let (mut key, mut is_named, mut has_value, mut has_colon) = ("", false, false, false);
        let mut is_constraint = false;
        while at < end {
            let (word, before) = (self.word(at), self.word(at.wrapping_sub(1)));
            let mut next = self.after(at, end);
            match word {
                ";" => return Decl { span: decl.span.start..next, ..decl },
                _ if has_value => {}
                "=" => has_value = true,
                ":" => (has_colon, is_named) = (true, true),
                "operator" if !is_named => {
                    (decl.name, is_named) = (Some(at), true);
                    next =
                        (at + 2..end).find(|&at| matches!(self.word(at), "(" | ";")).unwrap_or(end);
                }
                "struct" | "class" | "union" | "enum" if key.is_empty() && !is_named => {
                    (key, decl.name) = (word, None)
                }
                "requires" => is_constraint = before == "requires",
                "(" if (NOT_FUNCTION_NAMES.contains(&before)
                    && self.word(at.wrapping_sub(2)) != "operator")
                    || has_colon
                    || decl.parameters.is_some() => {}
                // The declarator of a pointer to a function or to an array.
                "(" if matches!(self.word(at + 1), "*" | "&") => {
                    (decl.name, is_named) = ((at..next).find(|&at| self.is_name(at)), true);
                    has_value = true;
                }
                "(" => {
                    (decl.parameters, is_named) = (Some(at..next), true);
                    decl.kind =
                        if first == "typedef" { DeclKind::Other } else { DeclKind::Function };
                }
                "{" if std::mem::take(&mut is_constraint) || self.word(next - 1) != "}" => {}
                "{" if first == "namespace" || is_linkage => {
                    let (span, body) = (decl.span.start..next, Some(at..next));
                    return Decl { kind: DeclKind::Namespace, span, body, ..decl };
                }
                // A member's initialiser, as in `: count{0}`.
                "{" if decl.kind == DeclKind::Function
                    && has_colon
                    && (before == ">" || self.is_name(at - 1)) => {}
                "{" if decl.kind == DeclKind::Function => {
                    return Decl { span: decl.span.start..next, body: Some(at..next), ..decl };
                }
                "{" if decl.body.is_none() && !matches!(key, "" | "enum") => {
                    (decl.kind, decl.body, has_value) = (DeclKind::Class, Some(at..next), true);
                }
                "{" => has_value = true,
                _ if !is_named && self.is_name(at) => decl.name = Some(at),
                _ => {}
            }
            at = next;
        }
        decl
    }

    fn is_name(&self, at: usize) -> bool {
        let word = self.word(at);
        self.tokens[at].class == Class::Name
            && word != "final"
            && !NOT_FUNCTION_NAMES.contains(&word)
    }
}

#[cfg(test)]
mod tests {
    use super::DeclKind::*;
    use super::*;
    use crate::shrink::source::words;

    #[test]
    fn declarations_are_found() {
        let tokens = words(
            "namespace a::b { template <class T, bool = (1 > 2)> struct __attribute__((x)) S final : B<T{}> {
               public: S() : m{1}, n(2) {} bool operator<(S) const { return 1 < 2; }
               void operator()(int); void (*hook)(int); int m, n; }; }
             #pragma nv_exec_check_disable
             template <int N, enable_if_t<N < 3, int> = 0> __global__ void __launch_bounds__(N) k(int* p) {}
             template <class T> constexpr bool is<T*> = [] { return true; }();
             extern \"C\" { enum class E { X }; }
             template <class T> requires requires(T t) { t.x; } auto g(T) -> decltype(1) { return 1; }
             S operator&&(S, S) { return {}; } int last;",
        );
        let outline = Outline::new(&tokens);
        let found: Vec<_> =
            outline.decls.iter().map(|decl| (decl.kind, outline.name_of(decl))).collect();
        #[rustfmt::skip]
        let expected = [
            (Namespace, "b"), (Class, "S"), (AccessLabel, ""), (Function, "S"), (Function, "operator"),
            (Function, "operator"), (Other, "hook"), (Other, "n"), (Function, "k"), (Other, "is"),
            (Namespace, ""), (Other, "E"), (Function, "g"), (Function, "operator"), (Other, "last"),
        ];
        assert_eq!(found, expected);
        assert!(
            outline.is_kernel(&outline.decls[8]) && outline.is_specialisation(&outline.decls[9])
        );
    }

    #[test]
    fn every_token_of_damaged_code_is_in_a_declaration() {
        let sample = include_str!("../../../corpus/row_totals/kernel.cu");
        crate::support::mutants::assert_no_panic_on_mutants(sample, 200, |text| {
            let tokens = words(text);
            let outline = Outline::new(&tokens);
            let outermost = outline.decls.iter().filter(|decl| decl.parent.is_none());
            assert_eq!(outermost.map(|decl| decl.span.len()).sum::<usize>(), tokens.len());
        });
    }
}
