//! Parses operands as they are written, and encodes literals.

use crate::emulator::semantics::Input;
use crate::ptx::{self, Lexer, Literal, Parsed, Token};

pub const PREDICATE: Input = Input::Bits(1);
pub const WORD: Input = Input::Bits(32);
pub const DOUBLE_WORD: Input = Input::Bits(64);

/// An operand as it is written.
pub enum Arg<'a> {
    /// A name and a displacement.
    Name(&'a str, u64),
    Not(&'a str),
    /// `-a`
    Negated(&'a str),
    /// `p|q`
    Pair(&'a str, &'a str),
    Literal(Literal),
    /// `[base + displacement]`
    Memory(Option<&'a str>, u64),
    /// `[base + displacement, {coordinates}]`
    Indexed(&'a str, u64, Box<Arg<'a>>),
    /// A list in braces or parentheses.
    List(Vec<Arg<'a>>),
}

impl<'a> Arg<'a> {
    /// Every operand up to the semicolon.
    pub fn list(lexer: &mut Lexer<'a>) -> Parsed<Vec<Self>> {
        Self::up_to(b';', lexer, Self::parse)
    }

    fn up_to(
        end: u8,
        lexer: &mut Lexer<'a>,
        item: fn(&mut Lexer<'a>) -> Parsed<Self>,
    ) -> Parsed<Vec<Self>> {
        let mut args = Vec::with_capacity(4);
        while lexer.peek() != Token::Mark(end) {
            if !args.is_empty() {
                lexer.expect(b',')?;
            }
            args.push(item(lexer)?);
        }
        Ok(args)
    }

    fn list_or_scalar(lexer: &mut Lexer<'a>) -> Parsed<Self> {
        for (open, close) in [(b'{', b'}'), (b'(', b')')] {
            if lexer.eat(open) {
                let items = Self::up_to(close, lexer, Self::scalar)?;
                lexer.take();
                return Ok(Self::List(items));
            }
        }
        Self::scalar(lexer)
    }

    fn parse(lexer: &mut Lexer<'a>) -> Parsed<Self> {
        if !lexer.eat(b'[') {
            return Self::list_or_scalar(lexer);
        }
        let memory = match Self::scalar(lexer)? {
            Self::Name(base, displacement) if lexer.eat(b',') => {
                Self::Indexed(base, displacement, Box::new(Self::list_or_scalar(lexer)?))
            }
            Self::Name(base, displacement) => Self::Memory(Some(base), displacement),
            Self::Literal(Literal::Integer(address)) => Self::Memory(None, address),
            _ => return Err(lexer.unexpected()),
        };
        lexer.expect(b']')?;
        Ok(memory)
    }

    fn scalar(lexer: &mut Lexer<'a>) -> Parsed<Self> {
        if lexer.eat(b'!') {
            return Ok(Self::Not(lexer.word()?));
        }
        let Ok(name) = lexer.word() else {
            let mut ahead = lexer.clone();
            if let (Token::Mark(b'-'), Token::Word(name)) = (ahead.take(), ahead.take()) {
                *lexer = ahead;
                return Ok(Self::Negated(name));
            }
            return Ok(Self::Literal(match lexer.literal()? {
                Literal::Integer(n) => Literal::Integer(n.wrapping_add(lexer.displacement()?)),
                fraction => fraction,
            }));
        };
        if lexer.eat(b'|') {
            return Ok(Self::Pair(name, lexer.word()?));
        }
        Ok(Self::Name(name, lexer.displacement()?))
    }

    /// The members of a list, or the operand alone.
    pub fn members(&self) -> &[Self] {
        match self {
            Self::List(members) => members,
            _ => std::slice::from_ref(self),
        }
    }
}

pub fn wrong_operands<T>() -> Parsed<T> {
    Err("with these operands".into())
}

/// The error for an unknown opcode, which is empty.
pub fn unknown<T>() -> Parsed<T> {
    Err(String::new())
}

pub fn input_of(element: &str) -> Input {
    match element {
        "f32" => Input::F32,
        "f64" => Input::F64,
        "pred" => PREDICATE,
        _ => Input::Bits(ptx::size_of(element).map_or(64, |size| size.min(8) * 8)),
    }
}

pub fn encode(literal: Literal, input: Input) -> u64 {
    match (literal, input) {
        (Literal::Integer(value), PREDICATE) => (value != 0).into(),
        (Literal::Integer(value), Input::F32) => (value as i64 as f32).to_bits().into(),
        (Literal::Integer(value), Input::F64) => (value as i64 as f64).to_bits(),
        (Literal::Integer(value), _) => value,
        (Literal::F32(bits), Input::F64) => f64::from(f32::from_bits(bits)).to_bits(),
        (Literal::F32(bits), _) => bits.into(),
        (Literal::F64(value), Input::F32 | WORD) => (value as f32).to_bits().into(),
        (Literal::F64(value), _) => value.to_bits(),
    }
}
