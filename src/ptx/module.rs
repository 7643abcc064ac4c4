//! An index of a PTX module: its functions and variables by name, their bodies still as text.

use super::{Lexer, Parsed, Token};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

/// The prefix of the name of a local depot: a function's area of local memory for its C++
/// variables.
pub const DEPOT: &str = "__local_depot";

#[derive(Default)]
pub struct Module<'a> {
    pub functions: IndexMap<&'a str, Function<'a>, FxBuildHasher>,
    pub variables: IndexMap<&'a str, Variable<'a>, FxBuildHasher>,
    /// The text of each statement but the debug sections, with the name that it declares. A
    /// statement that declares several names is listed for each.
    pub statements: Vec<(Option<&'a str>, &'a str)>,
    pub aliases: FxHashMap<&'a str, &'a str>,
    pub files: FxHashMap<u64, &'a str>,
    /// The text of each debug section, by its name without the dot.
    pub sections: FxHashMap<&'a str, &'a str>,
    pub target: Option<&'a str>,
    /// The PTX ISA version, such as `8.7`.
    pub version: Option<&'a str>,
    /// The first thing in the module that could not be read.
    pub unreadable: Option<String>,
    /// Built with `-G`.
    pub debug: bool,
}

#[derive(Default)]
pub struct Function<'a> {
    pub is_kernel: bool,
    pub result: Option<Variable<'a>>,
    pub params: Vec<Variable<'a>>,
    pub body: Option<&'a str>,
    /// From `__launch_bounds__`.
    pub max_threads: Option<u64>,
    /// From `.reqntid`: a block must have exactly `max_threads` threads.
    pub has_fixed_block: bool,
    /// From `__cluster_dims__`.
    pub cluster: Option<[u32; 3]>,
    /// From `.blocksareclusters`: the grid is counted in clusters.
    pub has_clusters_for_blocks: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Variable<'a> {
    pub name: &'a str,
    /// `reg`, `param`, `local`, `shared`, `global` or `const`; `extern` if another module defines
    /// it.
    pub space: &'a str,
    /// The element's type, such as `u32`.
    pub element: &'a str,
    pub size: u64,
    pub align: u64,
    pub is_array: bool,
    /// Declared with `[]`.
    pub is_unsized: bool,
    /// The `n` of `%r<n>`.
    pub numbered: Option<u64>,
    pub initialiser: Option<&'a str>,
}

/// The bytes that a value of this type takes.
pub fn size_of(element: &str) -> Option<u8> {
    Some(match element {
        "b8" | "u8" | "s8" | "pred" => 1,
        "b16" | "u16" | "s16" | "f16" | "bf16" => 2,
        "b32" | "u32" | "s32" | "f32" | "f16x2" | "bf16x2" => 4,
        "b64" | "u64" | "s64" | "f64" | "texref" | "surfref" | "samplerref" => 8,
        "b128" => 16,
        _ => return None,
    })
}

impl<'a> Module<'a> {
    /// Continues after a statement that it cannot read: a GPU may still run the module.
    pub fn parse(text: &'a str) -> Self {
        let mut module = Self::default();
        let mut lexer = Lexer::new(text);
        let mut start = lexer.position();
        loop {
            let (token, known) = (lexer.take(), module.statements.len());
            let read = match token {
                Token::End => return module,
                Token::Mark(b';') => Ok(()),
                Token::Directive(directive) => module.item(directive, &mut lexer),
                _ => Err(format!("stray text before {}", lexer.unexpected())),
            };
            if let Err(what) = read {
                module.unreadable.get_or_insert(what);
                lexer.skip_statement();
            }
            let has_declared = module.statements.len() > known;
            match token {
                Token::Directive("visible" | "extern" | "weak" | "common") if !has_declared => {
                    continue;
                }
                Token::Directive("section") | Token::Mark(b';') => {}
                _ if !has_declared => module.statements.push((None, "")),
                _ => {}
            }
            let statement = text.get(start..lexer.position()).unwrap_or_default();
            module.statements[known..].iter_mut().for_each(|(_, text)| *text = statement);
            start = lexer.position();
        }
    }

    fn item(&mut self, directive: &'a str, lexer: &mut Lexer<'a>) -> Parsed<()> {
        match directive {
            "extern" if matches!(lexer.peek(), Token::Directive("global" | "const")) => {
                lexer.take();
                let declared = declarations("extern", lexer)?;
                for variable in declared {
                    self.statements.push((Some(variable.name), ""));
                    self.variables.entry(variable.name).or_insert(variable);
                }
            }
            "visible" | "extern" | "weak" | "common" => {}
            "version" => {
                let Token::Number(version) = lexer.take() else { return Err(lexer.unexpected()) };
                self.version = Some(version);
            }
            "address_size" if lexer.integer()? == 64 => {}
            "target" => {
                self.target = Some(lexer.word()?);
                while lexer.eat(b',') {
                    self.debug |= lexer.word()? == "debug";
                }
            }
            "file" => {
                let number = lexer.integer()?;
                // clang gives the folder first.
                while let Token::Text(path) = lexer.peek() {
                    self.files.insert(number, path);
                    lexer.take();
                }
                while lexer.eat(b',') {
                    lexer.integer()?;
                }
            }
            "section" => {
                // Debug data is most of a `-G` module, and holds no nested braces.
                let name = if let Token::Directive(name) = lexer.peek() { name } else { "" };
                self.sections.insert(name, lexer.until('}'));
                lexer.expect(b'}')?;
            }
            "pragma" => lexer.skip_statement(),
            "alias" => {
                let alias = lexer.word()?;
                lexer.expect(b',')?;
                self.aliases.insert(alias, lexer.word()?);
            }
            "entry" | "func" => self.function(directive == "entry", lexer)?,
            "global" | "const" | "shared" | "local" => {
                for variable in declarations(directive, lexer)? {
                    self.statements.push((Some(variable.name), ""));
                    self.variables.insert(variable.name, variable);
                }
            }
            _ => return Err(format!("the directive `.{directive}`")),
        }
        Ok(())
    }

    fn function(&mut self, is_kernel: bool, lexer: &mut Lexer<'a>) -> Parsed<()> {
        if lexer.peek() == Token::Directive("attribute") {
            lexer.take();
            skip_parentheses(lexer);
        }
        let result = parameters(lexer)?.pop();
        let name = lexer.word()?;
        self.statements.push((Some(name), ""));
        let params = parameters(lexer)?;
        let mut function = Function { is_kernel, result, params, ..Function::default() };
        while let Token::Directive(directive) = lexer.peek() {
            lexer.take();
            let mut numbers = Vec::new();
            while matches!(lexer.peek(), Token::Number(_)) {
                numbers.push(lexer.integer()?);
                lexer.eat(b',');
            }
            let product = numbers.iter().copied().fold(1, u64::saturating_mul);
            match directive {
                "maxntid" => function.max_threads = Some(product),
                "reqntid" => {
                    (function.max_threads, function.has_fixed_block) = (Some(product), true)
                }
                "reqnctapercluster" => {
                    function.cluster =
                        Some([0, 1, 2].map(|axis| numbers.get(axis).map_or(1, |&side| side as u32)))
                }
                "blocksareclusters" => function.has_clusters_for_blocks = true,
                "pragma" => lexer.skip_statement(),
                _ => {}
            }
        }
        if lexer.peek() == Token::Mark(b'{') {
            function.body = Some(lexer.block()?);
            self.functions.insert(name, function);
        } else {
            self.functions.entry(name).or_insert(function);
        }
        Ok(())
    }
}

fn skip_parentheses(lexer: &mut Lexer) {
    let mut depth = 0;
    loop {
        match lexer.take() {
            Token::Mark(b'(') => depth += 1,
            Token::Mark(b')') if depth > 1 => depth -= 1,
            Token::Mark(b')') | Token::End => return,
            _ => {}
        }
    }
}

fn parameters<'a>(lexer: &mut Lexer<'a>) -> Parsed<Vec<Variable<'a>>> {
    let mut params = Vec::new();
    if lexer.eat(b'(') {
        while let Token::Directive(space) = lexer.peek() {
            lexer.take();
            let declared_type = declared_type(space, lexer)?;
            params.push(declarator(declared_type, lexer)?);
            lexer.eat(b',');
        }
        lexer.expect(b')')?;
    }
    Ok(params)
}

/// The variables of one statement, whose first directive, `space`, has been read.
pub fn declarations<'a>(space: &'a str, lexer: &mut Lexer<'a>) -> Parsed<Vec<Variable<'a>>> {
    let declared_type = declared_type(space, lexer)?;
    let mut variables = vec![declarator(declared_type, lexer)?];
    while lexer.eat(b',') {
        variables.push(declarator(declared_type, lexer)?);
    }
    Ok(variables)
}

fn declared_type<'a>(space: &'a str, lexer: &mut Lexer<'a>) -> Parsed<Variable<'a>> {
    let mut variable = Variable { space, size: 1, ..Variable::default() };
    let mut describes_pointee = false;
    while let Token::Directive(word) = lexer.peek() {
        lexer.take();
        match word {
            "ptr" => describes_pointee = true,
            "align" if describes_pointee => drop(lexer.integer()?),
            "align" => variable.align = lexer.integer()?,
            "global" | "shared" | "const" | "local" if describes_pointee => {}
            "attribute" => skip_parentheses(lexer),
            "v2" if space != "reg" => variable.size = 2,
            "v4" if space != "reg" => variable.size = 4,
            _ => {
                let size = size_of(word).ok_or_else(|| format!("a variable of type `.{word}`"))?;
                variable.size = variable.size.saturating_mul(size.into());
                variable.element = word;
            }
        }
    }
    variable.align = variable.align.max(variable.size).min(1 << 16);
    Ok(variable)
}

fn declarator<'a>(mut variable: Variable<'a>, lexer: &mut Lexer<'a>) -> Parsed<Variable<'a>> {
    variable.name = lexer.word()?;
    if lexer.eat(b'<') {
        variable.numbered = Some(lexer.integer()?);
        lexer.expect(b'>')?;
    }
    while lexer.eat(b'[') {
        variable.is_array = true;
        if lexer.eat(b']') {
            variable.is_unsized = true;
        } else {
            variable.size = variable.size.saturating_mul(lexer.integer()?);
            lexer.expect(b']')?;
        }
    }
    if lexer.peek() == Token::Mark(b'=') {
        variable.initialiser = Some(lexer.until(';'));
    }
    Ok(variable)
}
