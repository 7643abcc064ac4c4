//! Maps instructions to lines of the user's source.

use crate::emulator::interpreter::program::{NO_SITE, SITE_BITS, SiteId};
use crate::findings::Site;
use crate::ptx::{Lexer, Parsed, Token};
use rustc_hash::{FxHashMap, FxHashSet};
use std::path::{Component, Path};

/// File, line and column, as `.loc` gives them.
type LocPosition = [u64; 3];

/// The toolkit's templates, which compute in the user's types.
const OPERATOR_HEADERS: [&str; 4] =
    ["/cuda/std/", "/thrust/", "/cub/", "/cooperative_groups/details/functional.h"];

pub struct Sites<'a> {
    /// The user's source files, by their `.file` number, as the user named them.
    user_files: FxHashMap<u64, &'a str>,
    template_headers: FxHashSet<u64>,
    ids: FxHashMap<(&'a str, u32), SiteId>,
    list: Vec<Site>,
}

/// Follows the `.loc` directives of one function.
#[derive(Default)]
pub struct LineTracker {
    /// `-G` code does not say where a function was inlined, but the call's line comes just before
    /// it. So the site is kept until the next line of the user's source.
    pub site: SiteId,
    /// Whether the current line is in the user's source.
    pub own: bool,
    pub in_template_header: bool,
    inlined: FxHashMap<LocPosition, SiteId>,
}

impl<'a> Sites<'a> {
    pub fn new(files: &FxHashMap<u64, &str>, user_files: &'a [String]) -> Self {
        let owner = |path: &str| {
            let matching = user_files.iter().filter(|name| same_file(path, name));
            matching.max_by_key(|name| (*name == path, name.len())).map(String::as_str)
        };
        let has_operators = |path: &str| OPERATOR_HEADERS.iter().any(|name| path.contains(name));
        Self {
            template_headers: files
                .iter()
                .filter(|file| has_operators(file.1))
                .map(|file| *file.0)
                .collect(),
            user_files: files.iter().filter_map(|(&id, path)| Some((id, owner(path)?))).collect(),
            ids: FxHashMap::default(),
            list: vec![Site { file: String::new(), line: 0 }],
        }
    }

    pub fn into_list(self) -> Vec<Site> {
        self.list
    }

    fn id(&mut self, [file, line, _]: LocPosition) -> Option<SiteId> {
        let (file, line) = (*self.user_files.get(&file)?, line as u32);
        if self.list.len() >> SITE_BITS != 0 {
            return Some(NO_SITE);
        }
        Some(*self.ids.entry((file, line)).or_insert_with(|| {
            self.list.push(Site { file: file.into(), line });
            self.list.len() as SiteId - 1
        }))
    }
}

impl LineTracker {
    /// Reads the rest of a `.loc` directive.
    pub fn advance(&mut self, lexer: &mut Lexer, sites: &mut Sites) -> Parsed<()> {
        let here = position(lexer)?;
        let mut caller = None;
        while lexer.eat(b',') {
            if lexer.word()? == "inlined_at" {
                caller = Some(position(lexer)?);
            } else if matches!(lexer.take(), Token::Word(_) | Token::Directive(_)) {
                lexer.displacement()?;
            }
        }
        if here[1] == 0 {
            return Ok(());
        }
        let own = sites.id(here);
        let inherited = || caller.and_then(|at| sites.id(at).or(self.inlined.get(&at).copied()));
        self.site = own.or_else(inherited).unwrap_or(self.site);
        self.own = own.is_some();
        self.in_template_header = sites.template_headers.contains(&here[0]);
        if caller.is_some() {
            self.inlined.insert(here, self.site);
        }
        Ok(())
    }
}

fn position(lexer: &mut Lexer) -> Parsed<LocPosition> {
    Ok([lexer.integer()?, lexer.integer()?, lexer.integer()?])
}

/// Whether one path ends with the other.
fn same_file(a: &str, b: &str) -> bool {
    fn names(path: &str) -> impl Iterator<Item = Component<'_>> {
        Path::new(path).components().rev().take_while(|part| matches!(part, Component::Normal(_)))
    }
    let mut pairs = names(a).zip(names(b)).peekable();
    a == b || (pairs.peek().is_some() && pairs.all(|(a, b)| a == b))
}
