//! Reachability analysis: finds the declarations that the launches need.

use super::graph::Graph;
use crate::shrink::source::{Class, Decl, DeclKind, Span};
use crate::toolchain::toolkit::CompilerMessage;
use rustc_hash::FxHashSet;

/// How a name is bound to the declarations that it keeps live.
#[derive(Clone, Copy, PartialEq)]
pub enum NameLookup {
    /// Like `Exact`, but a specialisation is kept only if the listing shows a use of it.
    Proven,
    /// A name keeps only the declaration that the compiler chose for it.
    Exact,
    /// A name keeps every declaration with that spelling, so overload resolution cannot change.
    Spelling,
}

pub struct Reachability<'a> {
    graph: &'a Graph<'a>,
    binding: NameLookup,
    /// Whether to keep a specialisation even if the listing shows no instance of it.
    keeps_specialisations: bool,
    is_live: Vec<bool>,
    /// Marks members that become live with their class, and functions that become live with the
    /// types in their signature.
    is_conditionally_live: Vec<bool>,
    /// Marks using-declarations that were kept on a guess and caused a compiler error.
    is_excluded: Vec<bool>,
    is_symbol_live: Vec<bool>,
    /// Every name that occurs in a live declaration.
    live_names: FxHashSet<&'a str>,
    pending: Vec<usize>,
}

impl<'a> Reachability<'a> {
    pub fn new(graph: &'a Graph<'a>, binding: NameLookup) -> Self {
        let (outline, none) = (graph.outline, vec![false; graph.outline.decls.len()]);
        let mut reachability = Self {
            graph,
            binding,
            keeps_specialisations: binding == NameLookup::Spelling,
            is_live: none.clone(),
            is_conditionally_live: none.clone(),
            is_excluded: none,
            is_symbol_live: vec![false; graph.declared_in.len()],
            live_names: FxHashSet::default(),
            pending: Vec::new(),
        };
        let used_by_headers: FxHashSet<_> = graph.listing.used_by_headers.iter().collect();
        for (token, symbol) in &graph.listing.declarations {
            // A lambda that a header calls is no reason to keep the function around it.
            let named = graph
                .owners
                .get(*token as usize)
                .filter(|&&it| outline.decls[it].name == Some(*token as usize));
            named.into_iter().for_each(|&decl| {
                reachability.is_conditionally_live[decl] |= used_by_headers.contains(symbol)
            });
        }
        graph.listing.launched.iter().for_each(|&symbol| reachability.need_symbol(symbol));
        let kept = (0..outline.tokens.len()).filter(|&at| outline.tokens[at].kept);
        reachability.pending.extend(kept.map(|at| graph.owners[at]));
        for (index, decl) in outline.decls.iter().enumerate() {
            let is_hint =
                outline.word(decl.head + 1) == "pragma" && outline.word(decl.head + 2) != "pack";
            reachability
                .pending
                .extend((decl.kind == DeclKind::Directive && !is_hint).then_some(index));
        }
        reachability.propagate();
        reachability
    }

    /// The spans of the outermost declarations that can be deleted.
    pub fn dead(&self) -> impl Iterator<Item = Span> {
        let decls = self.graph.outline.decls.iter().zip(&self.is_live);
        decls
            .filter(|(decl, is_live)| !**is_live && decl.parent.is_none_or(|it| self.is_live[it]))
            .map(|(decl, _)| decl.span.clone())
    }

    pub fn dead_specialisations(&self) -> impl Iterator<Item = &'a Decl> {
        let outline = self.graph.outline;
        let decls = outline.decls.iter().zip(&self.is_live);
        let is_relevant = |decl: &Decl| outline.is_specialisation(decl) && !outline.is_member(decl);
        decls.filter(move |(decl, is_live)| !**is_live && is_relevant(decl)).map(|(decl, _)| decl)
    }

    /// The headers that declare the symbols which live declarations use.
    pub fn headers(&self) -> FxHashSet<&'a str> {
        let listing = self.graph.listing;
        let declaring_headers = listing
            .declaring_headers
            .iter()
            .zip(&self.is_symbol_live)
            .filter(|(_, is_live)| **is_live);
        declaring_headers
            .filter_map(|(header, _)| Some(&listing.headers[(*header)? as usize][..]))
            .collect()
    }

    /// Changes the live set to fix compiler errors, and returns whether it changed. Only the first
    /// error in each declaration counts, as the rest follow from it.
    pub fn fix_errors<'b>(
        &mut self,
        errors: impl Iterator<Item = (Option<usize>, &'b CompilerMessage)>,
    ) -> bool {
        let (mut seen, mut is_fixed) = (FxHashSet::default(), false);
        for (token, error) in errors {
            if seen.insert(token.map(|token| self.graph.owners[token])) {
                is_fixed |= self.fix_error(token, error);
            }
        }
        is_fixed
    }

    /// Whether an error is about a name that only a header could declare.
    pub fn is_about_a_header(&self, token: Option<usize>) -> bool {
        let outline = self.graph.outline;
        token.is_some_and(|at| {
            outline.tokens[at].class == Class::Name
                && !self.graph.by_name.contains_key(outline.word(at))
        })
    }

    /// Keeps specialisations from now on. Returns false if they were kept already.
    pub fn keep_specialisations(&mut self) -> bool {
        let were_kept = std::mem::replace(&mut self.keeps_specialisations, true);
        self.propagate();
        !were_kept
    }

    /// Restores the declarations that an error at `token` mentions. Returns whether anything
    /// changed.
    fn fix_error(&mut self, token: Option<usize>, error: &CompilerMessage) -> bool {
        let (graph, outline) = (self.graph, self.graph.outline);
        if let Some(owner) = token.map(|token| graph.owners[token])
            && graph.is_using(&outline.decls[owner])
        {
            self.is_live[owner] = false;
            return !std::mem::replace(&mut self.is_excluded[owner], true);
        }
        let quoted = error.text.split('"').skip(1).step_by(2);
        // For `class "a::b<c>" has no member "d"`, the names to try are `d` and then `b`.
        let quoted: Vec<_> = quoted
            .filter_map(|text| text.split(['<', '(']).next()?.rsplit([':', ' ']).next())
            .collect();
        let at_the_error = token.map(|token| outline.word(token));
        let operator = error.text.contains(" operator ").then_some("operator");
        let before = self.is_live.iter().filter(|is_live| **is_live).count();
        for name in at_the_error.into_iter().chain(operator).chain(quoted.into_iter().rev()) {
            for &index in graph.by_name.get(name).into_iter().flatten() {
                let decl = &outline.decls[index];
                if outline.is_member(decl) || name == "operator" {
                    self.is_conditionally_live[index] = true;
                } else if decl.kind != DeclKind::Namespace {
                    self.pending.push(index);
                }
            }
            self.propagate();
            if self.is_live.iter().filter(|is_live| **is_live).count() > before {
                return true;
            }
        }
        false
    }

    fn propagate(&mut self) {
        loop {
            while let Some(index) = self.pending.pop() {
                if !std::mem::replace(&mut self.is_live[index], true) {
                    self.follow(index);
                }
            }
            let dead =
                (0..self.is_live.len()).filter(|&it| !self.is_live[it] && !self.is_excluded[it]);
            self.pending = dead.filter(|&index| self.is_implicitly_needed(index)).collect();
            if self.pending.is_empty() {
                return;
            }
        }
    }

    fn need_symbol(&mut self, symbol: u32) {
        if std::mem::replace(&mut self.is_symbol_live[symbol as usize], true) {
            return;
        }
        let decls = &self.graph.declared_in[symbol as usize];
        // A namespace needs only its first block, which declares it and says whether it is inline.
        let is_namespace =
            |&first: &usize| self.graph.outline.decls[first].kind == DeclKind::Namespace;
        self.pending.extend(if decls.first().is_some_and(is_namespace) {
            &decls[..1]
        } else {
            decls
        });
    }

    /// Queues everything that the live declaration `index` depends on.
    fn follow(&mut self, index: usize) {
        let (graph, outline) = (self.graph, self.graph.outline);
        let decl = &outline.decls[index];
        self.pending.extend(decl.parent);
        if graph.is_friend_class(decl) {
            return;
        }
        // The listing says that a template declares each of its specialisations, but it needs none
        // of them.
        let is_another_template =
            |it: &usize| *it != index && outline.is_specialisation(&outline.decls[*it]);
        let own = graph.declared[index].iter();
        let own = own
            .filter(|&&symbol| !graph.declared_in[symbol as usize].iter().any(is_another_template));
        for &symbol in own.chain(&graph.used[index]) {
            // A using-declaration names every overload, but calls none.
            let is_function = |&it: &usize| outline.decls[it].kind == DeclKind::Function;
            if !(graph.is_using(decl) && graph.declared_in[symbol as usize].iter().any(is_function))
            {
                self.need_symbol(symbol);
            }
        }
        if outline.is_specialisation(decl) {
            let same_name = graph.by_name[outline.name_of(decl)].iter().copied();
            self.pending.extend(same_name.filter(|&it| {
                let other = &outline.decls[it];
                !outline.is_specialisation(other)
                    && (other.kind == decl.kind
                        || matches!(outline.word(other.head), "struct" | "class"))
                    && if outline.is_member(decl) {
                        other.parent == decl.parent
                    } else {
                        !outline.is_member(other) && graph.may_refer_to(decl.head, None, it)
                    }
            }));
        }
        if decl.kind == DeclKind::Class {
            let members = graph.children[index].iter();
            self.pending
                .extend(members.filter(|&&it| graph.affects_class(&outline.decls[it], decl)));
        }
        let body = decl.body.clone().unwrap_or(decl.span.end..decl.span.end);
        for at in (decl.span.start..body.start).chain(body.end..decl.span.end) {
            self.follow_name(at, false);
            if outline.word(at) == "decltype" {
                self.follow_operators(at + 2..outline.after(at + 1, decl.span.end));
            }
        }
        // The compiler reads a template's body only to instantiate it.
        let was_read =
            body.clone().any(|at| graph.is_bound[at]) || self.binding == NameLookup::Spelling;
        if decl.kind == DeclKind::Function && was_read {
            body.for_each(|at| self.follow_name(at, true));
        }
    }

    /// Keeps the member operators used in a `decltype`. A type trait may test whether `*x` or `x +
    /// y` is valid, and the listing does not record which operator it found.
    fn follow_operators(&mut self, expression: Span) {
        let (graph, outline) = (self.graph, self.graph.outline);
        // In a `decltype`, the excluded tokens are rarely operators.
        let is_operator = |at: &usize| {
            outline.tokens[*at].class == Class::Punctuation
                && !matches!(outline.word(*at), "(" | ")" | "<" | ">" | "&" | "," | "::")
        };
        let operators = Vec::from_iter(expression.filter(is_operator).map(|at| outline.word(at)));
        for &index in graph
            .by_name
            .get("operator")
            .into_iter()
            .flatten()
            .take_while(|_| !operators.is_empty())
        {
            let decl = &outline.decls[index];
            let operator = decl.name.map_or("", |name| outline.word(name + 1));
            self.is_conditionally_live[index] |=
                outline.is_member(decl) && operators.contains(&operator);
        }
    }

    /// Keeps what the name at token `at` may refer to. The listing omits dependent names that are
    /// only substituted, as in a constraint, and names in a discarded `if constexpr` branch.
    fn follow_name(&mut self, at: usize, is_in_body: bool) {
        let (graph, outline, name) = (self.graph, self.graph.outline, self.graph.outline.word(at));
        let is_exact = self.binding != NameLookup::Spelling;
        if outline.tokens[at].class != Class::Name {
            return;
        }
        self.live_names.insert(name);
        let owner = &outline.decls[graph.owners[at]];
        if is_exact && (graph.is_bound[at] || owner.name == Some(at) || graph.is_using(owner)) {
            return;
        }
        let is_namespace = |name: &str| {
            let mut decls =
                graph.by_name.get(name).into_iter().flatten().map(|&it| &outline.decls[it]);
            decls.any(|decl| {
                decl.kind == DeclKind::Namespace || outline.word(decl.head) == "namespace"
            })
        };
        let before =
            at.wrapping_sub(if outline.word(at.wrapping_sub(1)) == "template" { 2 } else { 1 });
        let follows_a_name = |at: usize| {
            let previous = outline.tokens[..at].last();
            previous.is_some_and(|it| it.class == Class::Name || matches!(&it.text[..], ">" | ")"))
        };
        let is_qualified = outline.word(before) == "::" && follows_a_name(before);
        let is_member = match outline.word(before) {
            "::" if !is_qualified => false,
            "::" => !is_namespace(outline.word(before.wrapping_sub(1))),
            word => word == "." || (word == "->" && is_in_body),
        };
        let qualifier = is_qualified.then(|| before - 1);
        let mut candidates = Vec::new();
        for &index in graph.by_name.get(name).into_iter().flatten() {
            let decl = &outline.decls[index];
            if outline.is_member(decl) {
                let is_own = || outline.upwards(graph.owners[at]).any(|it| Some(it) == decl.parent);
                self.is_conditionally_live[index] |=
                    !is_exact || if is_member { !is_in_body } else { is_own() };
            } else if !is_member
                && decl.kind != DeclKind::Namespace
                && !outline.is_specialisation(decl)
                && (!is_exact || graph.may_refer_to(at, qualifier, index))
            {
                candidates.push(index);
            }
        }
        if is_exact && is_in_body {
            // This code is discarded, so any earlier declaration of the name lets it compile.
            if candidates.iter().any(|&it| outline.decls[it].head < at) {
                candidates.retain(|&it| outline.decls[it].head < at);
            }
            candidates.sort_by_key(|&it| outline.decls[it].span.len());
            candidates.truncate(usize::from(!candidates.iter().any(|&it| self.is_live[it])));
        }
        self.pending.extend(candidates);
    }

    /// Whether a declaration with no listed use must be kept because of the live ones.
    fn is_implicitly_needed(&self, index: usize) -> bool {
        let (graph, outline) = (self.graph, self.graph.outline);
        let (decl, is_exact) = (&outline.decls[index], self.binding != NameLookup::Spelling);
        let (name, is_member) = (outline.name_of(decl), outline.is_member(decl));
        if is_member && decl.parent.is_some_and(|class| !self.is_live[class]) {
            return false;
        }
        // Returns `None` for a name that only headers declare.
        let is_live =
            |name: &str| Some(graph.by_name.get(name)?.iter().any(|&it| self.is_live[it]));
        let has_live_types = || {
            let head = match decl.name.filter(|_| outline.is_specialisation(decl)) {
                Some(name) => name..outline.after(name + 1, decl.span.end),
                None => decl.head..decl.body.as_ref().map_or(decl.span.end, |body| body.start),
            };
            head.filter(|&at| decl.name != Some(at)).all(|at| {
                let first =
                    graph.by_name.get(outline.word(at)).map(|decls| &outline.decls[decls[0]]);
                first.is_none_or(|it| it.kind != DeclKind::Class)
                    || is_live(outline.word(at)) == Some(true)
            })
        };
        if graph.is_using(decl) {
            let is_directive = outline.word(decl.head + 1) == "namespace";
            let is_relevant = is_directive || is_member || self.live_names.contains(name);
            // A using-declaration cannot refer to the same name in a class or in another namespace.
            let may_be_target = |it: &&usize| {
                let qualifier = decl.name.and_then(|at| at.checked_sub(2));
                is_directive
                    || is_member
                    || (!outline.is_member(&outline.decls[**it])
                        && graph.may_refer_to(decl.head, qualifier, **it))
            };
            let mut named =
                graph.by_name.get(name).into_iter().flatten().filter(may_be_target).peekable();
            is_relevant && (named.peek().is_none() || named.any(|&it| self.is_live[it]))
        } else if graph.is_friend_class(decl) {
            let is_own = |at: usize| {
                (decl.span.start..decl.head).any(|it| outline.word(it) == outline.word(at))
            };
            (decl.head..decl.span.end)
                .all(|at| is_own(at) || is_live(outline.word(at)) != Some(false))
        } else if outline.is_specialisation(decl) {
            let is_partial = outline.word(decl.span.start + 2) != ">";
            let has_primary = graph.by_name[name]
                .iter()
                .any(|&it| !outline.is_specialisation(&outline.decls[it]));
            match has_primary {
                _ if self.binding == NameLookup::Proven => false,
                false => self.live_names.contains(name) && has_live_types(),
                true if is_live(name) != Some(true) => false,
                true if is_partial && !self.keeps_specialisations => {
                    graph.may_be_instantiated(decl) && has_live_types()
                }
                // The listing omits a specialisation that is only used in substitution.
                true => !is_exact || has_live_types(),
            }
        } else if graph.is_constructor(decl) && graph.is_used(index) {
            // The listing omits calls of inherited constructors, and calls through braces.
            true
        } else if is_member {
            self.is_conditionally_live[index] || (!is_exact && name == "operator")
        } else {
            (self.is_conditionally_live[index] || (!is_exact && name == "operator"))
                && decl.kind == DeclKind::Function
                && has_live_types()
        }
    }
}
