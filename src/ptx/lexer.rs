//! Splits PTX into tokens, and steps over whole blocks without splitting them.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    /// A name, or an opcode with its modifiers.
    Word(&'a str),
    /// One word that follows a dot, without the dot.
    Directive(&'a str),
    Number(&'a str),
    Text(&'a str),
    Mark(u8),
    End,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Literal {
    Integer(u64),
    F32(u32),
    F64(f64),
}

/// A parser's result. The error says, for the user, what could not be read.
pub type Parsed<T> = Result<T, String>;

#[derive(Clone)]
pub struct Lexer<'a> {
    text: &'a str,
    /// Where the next token begins, and where it ends.
    start: usize,
    at: usize,
    ahead: Token<'a>,
    /// Whether the next token lies between the comments that the compiler puts around `asm`.
    pub in_asm: bool,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut lexer = Self { text, start: 0, at: 0, ahead: Token::End, in_asm: false };
        lexer.take();
        lexer
    }

    /// The offset of the next token.
    pub fn position(&self) -> usize {
        self.start.min(self.text.len())
    }

    pub fn peek(&self) -> Token<'a> {
        self.ahead
    }

    pub fn take(&mut self) -> Token<'a> {
        let next = self.scan();
        std::mem::replace(&mut self.ahead, next)
    }

    pub fn into_tokens(mut self) -> impl Iterator<Item = Token<'a>> {
        std::iter::from_fn(move || Some(self.take()).filter(|token| *token != Token::End))
    }

    /// Returns each token with its byte range.
    pub fn into_spans(mut self) -> impl Iterator<Item = (Token<'a>, std::ops::Range<usize>)> {
        std::iter::from_fn(move || {
            let span = self.start..self.at;
            Some((self.take(), span)).filter(|(token, _)| *token != Token::End)
        })
    }

    pub fn eat(&mut self, punctuation: u8) -> bool {
        let found = self.ahead == Token::Mark(punctuation);
        if found {
            self.take();
        }
        found
    }

    pub fn expect(&mut self, punctuation: u8) -> Parsed<()> {
        if self.eat(punctuation) { Ok(()) } else { Err(self.unexpected()) }
    }

    pub fn word(&mut self) -> Parsed<&'a str> {
        let Token::Word(word) = self.ahead else { return Err(self.unexpected()) };
        self.take();
        Ok(word)
    }

    pub fn literal(&mut self) -> Parsed<Literal> {
        let negative = self.eat(b'-');
        let Token::Number(digits) = self.ahead else { return Err(self.unexpected()) };
        let literal = Literal::parse(digits).ok_or_else(|| self.unexpected())?;
        self.take();
        Ok(if negative { literal.negated() } else { literal })
    }

    pub fn integer(&mut self) -> Parsed<u64> {
        match self.literal()? {
            Literal::Integer(value) => Ok(value),
            _ => Err("a fraction where an integer belongs".into()),
        }
    }

    /// The sum of any `+ n` and `- n` that follow.
    pub fn displacement(&mut self) -> Parsed<u64> {
        let mut sum = 0u64;
        while self.eat(b'+') || self.ahead == Token::Mark(b'-') {
            sum = sum.wrapping_add(self.integer()?);
        }
        Ok(sum)
    }

    pub fn unexpected(&self) -> String {
        match self.ahead {
            Token::Word(text) | Token::Number(text) | Token::Text(text) => {
                format!("unexpected `{text}`")
            }
            Token::Directive(text) => format!("unexpected `.{text}`"),
            Token::Mark(punctuation) => format!("unexpected `{}`", punctuation.escape_ascii()),
            Token::End => "unexpected end".into(),
        }
    }

    /// The text from the next token to the `;`, with single spaces.
    pub fn statement(&self) -> String {
        let rest = self.text.get(self.start..).unwrap_or_default();
        Vec::from_iter(rest.split(';').next().unwrap_or(rest).split_whitespace()).join(" ")
    }

    pub fn skip_statement(&mut self) {
        while !matches!(self.take(), Token::Mark(b';') | Token::End) {}
    }

    /// The text from after the next token up to `end`, which is left as the next token.
    pub fn until(&mut self, end: char) -> &'a str {
        let rest = self.text.get(self.at..).unwrap_or_default();
        let length = rest.find(end).unwrap_or(rest.len());
        self.at += length;
        self.take();
        &rest[..length]
    }

    /// The text inside the braces that open with the next token.
    pub fn block(&mut self) -> Parsed<&'a str> {
        let (bytes, start) = (self.text.as_bytes(), self.at);
        let mut depth = 1;
        while let Some(skipped) = bytes
            .get(self.at..)
            .and_then(|rest| rest.iter().position(|byte| matches!(byte, b'{' | b'}' | b'/' | b'"')))
        {
            self.at += skipped;
            if self.skip_comment() {
                continue;
            }
            self.at += 1;
            match bytes[self.at - 1] {
                b'{' => depth += 1,
                b'}' => depth -= 1,
                b'"' => drop(self.skip_past("\"")),
                _ => {}
            }
            if depth == 0 {
                let inside = self.slice(start, self.at - 1);
                self.take();
                return Ok(inside);
            }
        }
        Err("a `{` that is never closed".into())
    }

    fn slice(&self, start: usize, end: usize) -> &'a str {
        self.text.get(start..end).unwrap_or_default()
    }

    fn byte(&self, ahead: usize) -> u8 {
        self.text.as_bytes().get(self.at + ahead).copied().unwrap_or(0)
    }

    fn skip_past(&mut self, end: &str) -> &'a str {
        let rest = self.slice(self.at, self.text.len());
        let length = rest.find(end).unwrap_or(rest.len());
        self.at = (self.at + length + end.len()).min(self.text.len());
        &rest[..length]
    }

    fn skip_comment(&mut self) -> bool {
        match (self.byte(0), self.byte(1)) {
            (b'/', b'/') => match self.skip_past("\n").trim_end() {
                "// begin inline asm" => self.in_asm = true,
                "// end inline asm" => self.in_asm = false,
                _ => {}
            },
            (b'/', b'*') => drop(self.skip_past("*/")),
            _ => return false,
        }
        true
    }

    fn skip_name(&mut self, dotted: bool) {
        loop {
            match self.byte(0) {
                b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'$' => self.at += 1,
                b'.' if dotted => self.at += 1,
                b':' if self.byte(1) == b':' => self.at += 2,
                _ => return,
            }
        }
    }

    fn scan(&mut self) -> Token<'a> {
        loop {
            while self.byte(0).is_ascii_whitespace() {
                self.at += 1;
            }
            if !self.skip_comment() {
                break;
            }
        }
        let (start, first) = (self.at, self.byte(0));
        self.start = start;
        if first == 0 {
            return Token::End;
        }
        self.at += 1;
        match first {
            b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'$' | b'%' => {
                self.skip_name(true);
                Token::Word(self.slice(start, self.at))
            }
            b'.' => {
                self.skip_name(false);
                Token::Directive(self.slice(start + 1, self.at))
            }
            b'0'..=b'9' => {
                self.skip_name(true);
                let digits = self.slice(start, self.at);
                let decimal = !digits.contains(['x', 'X', 'f', 'F', 'd', 'D']);
                if decimal && digits.ends_with(['e', 'E']) && matches!(self.byte(0), b'+' | b'-') {
                    self.at += 1;
                    self.skip_name(false);
                }
                Token::Number(self.slice(start, self.at))
            }
            b'"' => Token::Text(self.skip_past("\"")),
            punctuation => Token::Mark(punctuation),
        }
    }
}

impl Literal {
    fn parse(text: &str) -> Option<Self> {
        let integer = |digits: &str, radix| {
            u64::from_str_radix(digits.trim_end_matches(['U', 'u']), radix).ok()
        };
        Some(match text.split_at_checked(2) {
            Some(("0x" | "0X", digits)) => Self::Integer(integer(digits, 16)?),
            Some(("0b" | "0B", digits)) => Self::Integer(integer(digits, 2)?),
            Some(("0f" | "0F", digits)) => Self::F32(integer(digits, 16)?.try_into().ok()?),
            Some(("0d" | "0D", digits)) => Self::F64(f64::from_bits(integer(digits, 16)?)),
            _ if text.contains(['.', 'e', 'E']) => Self::F64(text.parse().ok()?),
            _ => Self::Integer(integer(text, if text.starts_with('0') { 8 } else { 10 })?),
        })
    }

    fn negated(self) -> Self {
        match self {
            Self::Integer(value) => Self::Integer(value.wrapping_neg()),
            Self::F32(bits) => Self::F32(bits ^ (1 << 31)),
            Self::F64(value) => Self::F64(-value),
        }
    }
}
