//! The dependency graph of a source: its declarations, and the symbols that each one uses.

use crate::shrink::source::{Decl, DeclKind, Outline, Span};
use crate::toolchain::toolkit::CrossReferences;
use rustc_hash::FxHashMap;

/// The outline combined with the compiler's cross-reference listing. Declarations and symbols are
/// identified by index.
pub struct Graph<'a> {
    pub outline: &'a Outline<'a>,
    pub listing: &'a CrossReferences,
    /// For each token, the innermost declaration that contains it.
    pub owners: Vec<usize>,
    pub children: Vec<Vec<usize>>,
    /// For each symbol, its declarations.
    pub declared_in: Vec<Vec<usize>>,
    /// For each declaration, the symbols that it declares.
    pub declared: Vec<Vec<u32>>,
    /// For each declaration, the symbols that it uses.
    pub used: Vec<Vec<u32>>,
    pub by_name: FxHashMap<&'a str, Vec<usize>>,
    /// For each token, whether the listing resolves it to a declaration.
    pub is_bound: Vec<bool>,
}

impl<'a> Graph<'a> {
    /// `listing` must come from `Source::numbered`, where each token's line is its index.
    pub fn new(outline: &'a Outline<'a>, listing: &'a CrossReferences) -> Self {
        let (decls, owners) = (&outline.decls, outline.owners());
        let mut graph = Self {
            outline,
            listing,
            children: vec![Vec::new(); decls.len()],
            declared_in: vec![Vec::new(); listing.declaring_headers.len()],
            declared: vec![Vec::new(); decls.len()],
            used: vec![Vec::new(); decls.len()],
            by_name: FxHashMap::default(),
            is_bound: vec![false; owners.len()],
            owners,
        };
        for (index, decl) in decls.iter().enumerate() {
            decl.parent.into_iter().for_each(|parent| graph.children[parent].push(index));
            if decl.name.is_some() && !graph.is_using(decl) && !graph.is_friend_class(decl) {
                graph.by_name.entry(outline.name_of(decl)).or_default().push(index);
            }
        }
        let mut spellings = vec![None; listing.declaring_headers.len()];
        let mut is_declared: Vec<_> =
            listing.declaring_headers.iter().map(Option::is_some).collect();
        for &(token, symbol) in &listing.declarations {
            let Some(&owner) = graph.owners.get(token as usize) else { continue };
            let (decl, token) = (&decls[owner], token as usize);
            (graph.is_bound[token], is_declared[symbol as usize]) = (true, true);
            // Parameters and locals create no dependency between declarations, though the listing
            // may give several of them one id.
            let own = decl.head..decl.parameters.as_ref().map_or(decl.span.end, |list| list.start);
            if graph.is_using(decl) || graph.is_friend_class(decl) || !own.contains(&token) {
                continue;
            }
            graph.declared_in[symbol as usize].push(owner);
            spellings[symbol as usize] = Some(outline.word(token));
            graph.declared[owner].push(symbol);
            // Index the other names too: enumerators, and declarators after a class body or a
            // comma.
            let may_have_more_names =
                !matches!(decl.kind, DeclKind::Function | DeclKind::Namespace);
            if may_have_more_names && decl.name != Some(token) {
                graph.by_name.entry(outline.word(token)).or_default().push(owner);
            }
        }
        for &(token, symbol) in &listing.uses {
            let Some(&owner) = graph.owners.get(token as usize) else { continue };
            // The listing counts a template parameter as a use of each of its arguments, in every
            // instance.
            let is_real_use = |(other, decl): (&str, &usize)| {
                other == outline.word(token as usize) || decls[*decl].kind == DeclKind::Function
            };
            let declaration =
                spellings[symbol as usize].zip(graph.declared_in[symbol as usize].first());
            // The compiler reads a default argument again within each specialisation, where a
            // member can hide the parameter that the argument names.
            let is_hidden = |(_, decl): (&str, &usize)| {
                (token as usize) < decls[owner].head
                    && outline.word((token as usize).wrapping_sub(1)) != "::"
                    && outline.is_member(&decls[*decl])
                    && decls[*decl].head > decls[owner].span.end
            };
            let is_used = declaration.is_none_or(|it| is_real_use(it) && !is_hidden(it));
            graph.used[owner].extend(is_used.then_some(symbol));
            graph.is_bound[token as usize] |= is_declared[symbol as usize];
        }
        graph
    }

    /// Whether `decl` is a using-directive or a using-declaration, but not an alias.
    pub fn is_using(&self, decl: &Decl) -> bool {
        self.outline.word(decl.head) == "using" && !self.outline.head_contains(decl, "=")
    }

    pub fn is_friend_class(&self, decl: &Decl) -> bool {
        decl.kind == DeclKind::Other && self.outline.word(decl.head) == "friend"
    }

    /// Whether the name at `token`, qualified by the namespace at `qualifier`, can refer to `decl`.
    pub fn may_refer_to(&self, token: usize, qualifier: Option<usize>, decl: usize) -> bool {
        let outline = self.outline;
        let namespaces = |decl: usize| {
            let around = outline.upwards(decl).skip(1).map(|it| &outline.decls[it]);
            let named = around.filter(|it| {
                it.kind == DeclKind::Namespace && outline.word(it.head) == "namespace"
            });
            named
                .flat_map(|it| it.head + 1..it.name.map_or(0, |name| name + 1))
                .map(|at| outline.word(at))
        };
        let is_alias = |name: &str| {
            self.by_name
                .get(name)
                .is_some_and(|it| outline.decls[it[0]].kind != DeclKind::Namespace)
        };
        match qualifier.map(|at| outline.word(at)) {
            Some(name) => is_alias(name) || namespaces(decl).any(|it| it == name),
            // Argument-dependent lookup can find a function in any namespace.
            None if outline.decls[decl].kind == DeclKind::Function => true,
            None => namespaces(decl).all(|it| namespaces(self.owners[token]).any(|own| own == it)),
        }
    }

    /// Whether the compiler revisited `decl` to instantiate it, or could have done so without
    /// leaving a record in the listing.
    pub fn may_be_instantiated(&self, decl: &Decl) -> bool {
        let revisits = |span: Span| span.filter_map(|at| self.listing.revisits.get(at).copied());
        let arguments = decl.name.map_or(decl.head, |name| name + 1).min(decl.span.end - 1);
        let rest = self.outline.after(arguments, decl.span.end)..decl.span.end;
        revisits(decl.span.clone()).any(|reached| reached as usize >= decl.span.end)
            || (decl.kind == DeclKind::Class && revisits(rest).all(|reached| reached == 0))
    }

    pub fn is_constructor(&self, decl: &Decl) -> bool {
        let class = decl.parent.map(|class| &self.outline.decls[class]);
        decl.kind == DeclKind::Function
            && class.is_some_and(|it| {
                it.kind == DeclKind::Class && self.outline.name_of(it) == self.outline.name_of(decl)
            })
    }

    /// Whether the compiler analysed the function's body. For a template, it does so only if there
    /// is a call.
    pub fn is_used(&self, index: usize) -> bool {
        let decl = &self.outline.decls[index];
        let after_parameters = decl.parameters.as_ref().map_or(decl.span.end, |it| it.end);
        (after_parameters..decl.span.end).any(|at| self.is_bound[at])
    }

    /// Whether deleting the member `decl` would change how `class` is laid out, constructed or
    /// copied.
    pub fn affects_class(&self, decl: &Decl, class: &Decl) -> bool {
        let outline = self.outline;
        let has = |words: &[&str]| words.iter().any(|word| outline.head_contains(decl, word));
        match (decl.kind, &decl.parameters, &decl.body) {
            (DeclKind::AccessLabel, ..) => true,
            (DeclKind::Class, _, Some(body)) => {
                !has(&["typedef"]) && (decl.name.is_none() || body.end + 1 < decl.span.end)
            }
            (DeclKind::Function, Some(parameters), _) => {
                let name = outline.name_of(class);
                let is_assignment = decl.name.is_some_and(|at| outline.word(at + 1) == "=");
                let entries = outline.entries(parameters.clone());
                let is_special = match &entries[..] {
                    [] => true,
                    [only] => only.clone().any(|at| outline.word(at) == name),
                    _ => false,
                };
                has(&["virtual"])
                    || (parameters.end..decl.span.end)
                        .take(3)
                        .any(|at| outline.word(at) == "override")
                    || ((is_assignment || outline.name_of(decl) == name)
                        && is_special
                        && !outline.is_template(decl))
            }
            (DeclKind::Other, ..) => {
                let is_enum_alone = has(&["enum"]) && outline.word(decl.span.end - 2) == "}";
                decl.name.is_some()
                    && !is_enum_alone
                    && !outline.is_template(decl)
                    && !has(&["static", "using", "typedef", "friend", "static_assert"])
            }
            _ => false,
        }
    }
}
