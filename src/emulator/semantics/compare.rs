//! Comparisons, selections and the classification of floats.

use super::format::{Format, single};
use super::spelling::{Class, Spelling, Type};
use super::{Flow, Op};

/// The outcomes of a comparison for which a test holds.
#[derive(Clone, Copy)]
pub struct Relation(u8);

impl Relation {
    const LESS: u8 = 1;
    const EQUAL: u8 = 2;
    const GREATER: u8 = 4;
    const UNORDERED: u8 = 8;

    pub fn parse(word: &str, class: Class) -> Option<Relation> {
        let ordered = |word| match word {
            "eq" => Some(Self::EQUAL),
            "ne" => Some(Self::LESS | Self::GREATER),
            _ if class == Class::Bits => None,
            "lt" => Some(Self::LESS),
            "le" => Some(Self::LESS | Self::EQUAL),
            "gt" => Some(Self::GREATER),
            "ge" => Some(Self::GREATER | Self::EQUAL),
            _ => None,
        };
        let outcomes = match (word, class) {
            ("lo", Class::Unsigned) => ordered("lt"),
            ("ls", Class::Unsigned) => ordered("le"),
            ("hi", Class::Unsigned) => ordered("gt"),
            ("hs", Class::Unsigned) => ordered("ge"),
            ("num", Class::Float(_)) => Some(Self::LESS | Self::EQUAL | Self::GREATER),
            ("nan", Class::Float(_)) => Some(Self::UNORDERED),
            (_, Class::Float(_)) if word.ends_with('u') => {
                Some(ordered(word.strip_suffix('u')?)? | Self::UNORDERED)
            }
            _ => ordered(word),
        };
        outcomes.map(Relation)
    }

    /// Free of branches, since the outcomes of a kernel's comparisons are hard to predict.
    #[inline]
    pub fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        let outcome = 3 - 3 * u8::from(a < b) - 2 * u8::from(a == b) - u8::from(a > b);
        self.0 >> outcome & 1 == 1
    }
}

pub fn lookup(spelling: &mut Spelling) -> Option<Op> {
    match spelling.opcode {
        "setp" => set_predicate(spelling),
        "set" => set_value(spelling),
        "selp" => {
            let ty = spelling.register_type()?;
            let mask = ty.mask();
            let select = move |a, b, c: u64| mask & if c & 1 == 1 { a } else { b };
            Some(Op::new(ty, &[ty, ty, Type::PRED], select).flowing(Flow::Select))
        }
        "slct" => select_by_sign(spelling),
        _ => classify(spelling),
    }
}

/// What `set` and `setp` share: a comparison, perhaps joined with a predicate.
#[derive(Clone, Copy)]
struct Test {
    ty: Type,
    relation: Relation,
    flushes: bool,
    join: Option<fn(bool, bool) -> bool>,
}

impl Test {
    fn read(spelling: &mut Spelling, ty: Type) -> Option<Test> {
        let comparable = match ty.format() {
            Some(format) => format.has_arithmetic() && (ty.lanes == 1 || ty.bits == 16),
            None => ty.lanes == 1 && ty.bits >= 16,
        };
        let relation = spelling.take(|word| Relation::parse(word, ty.class))?;
        let flushes =
            matches!(ty.format(), Some(Format::F32 | Format::F16)) && spelling.flag("ftz");
        let join = spelling.take(|word| -> Option<fn(bool, bool) -> bool> {
            match word {
                "and" => Some(|a, b| a & b),
                "or" => Some(|a, b| a | b),
                "xor" => Some(|a, b| a ^ b),
                _ => None,
            }
        });
        comparable.then_some(Test { ty, relation, flushes, join })
    }

    fn holds(self, a: u64, b: u64, predicate: u64) -> bool {
        let compared = match self.ty.format() {
            Some(format) => {
                let value =
                    |bits| format.decode(if self.flushes { format.flush(bits) } else { bits });
                self.relation.holds(value(a), value(b))
            }
            None => self.relation.holds(self.ty.number(a), self.ty.number(b)),
        };
        self.join.map_or(compared, |join| join(compared, predicate & 1 == 1))
    }

    fn op(self, result: Type, eval: impl Fn(u64, u64, u64) -> u64 + Send + Sync + 'static) -> Op {
        let arity = if self.join.is_some() { 3 } else { 2 };
        Op::new(result, &[self.ty, self.ty, Type::PRED][..arity], eval)
    }
}

fn set_predicate(spelling: &mut Spelling) -> Option<Op> {
    let ty = spelling.register_type()?;
    let test = Test::read(spelling, ty)?;
    let (relation, plain) = (test.relation, test.join.is_none() && !test.flushes);
    Some(match ty.format() {
        None if plain => {
            let rank = ty.rank();
            test.op(Type::PRED, move |a, b, _| relation.holds(rank(a), rank(b)).into())
        }
        Some(Format::F32) if plain => {
            test.op(Type::PRED, move |a, b, _| relation.holds(single(a), single(b)).into())
        }
        _ => test.op(Type::PRED, move |a, b, c| test.holds(a, b, c).into()),
    })
}

fn set_value(spelling: &mut Spelling) -> Option<Op> {
    let (result, ty) = (spelling.next_type()?, spelling.next_type()?);
    let test = Test::read(spelling, ty)?;
    let lane_bits = result.width() / ty.lanes;
    let truth = match result.format() {
        Some(format) if format.has_arithmetic() && result.lanes == ty.lanes => format.one(),
        None if result.is_integer() && lane_bits >= 16 => u64::MAX >> (64 - lane_bits),
        _ => return None,
    };
    Some(test.op(result, move |a, b, c| {
        let lane = |i| u64::from(test.holds(a >> (i * ty.bits), b >> (i * ty.bits), c)) * truth;
        (0..ty.lanes).map(|i| lane(i) << (i * lane_bits)).sum()
    }))
}

fn select_by_sign(spelling: &mut Spelling) -> Option<Op> {
    let ty = spelling.register_type()?;
    let selector = spelling.next_type()?;
    let picks_first: fn(u64) -> bool = match selector {
        Type::S32 => |c| c as i32 >= 0,
        Type::F32 if spelling.flag("ftz") => |c| single(Format::F32.flush(c)) >= 0.0,
        Type::F32 => |c| single(c) >= 0.0,
        _ => return None,
    };
    let select = move |a, b, c| ty.mask() & if picks_first(c) { a } else { b };
    Some(Op::new(ty, &[ty, ty, selector], select).flowing(Flow::Moves(2)))
}

fn classify(spelling: &mut Spelling) -> Option<Op> {
    let ty = spelling.next_type().filter(|&ty| ty == Type::F32 || ty == Type::F64)?;
    let format = ty.format()?;
    let (normal, infinity) = (format.least_normal(), format.infinity());
    let (magnitudes, or_zero) = spelling.take(|class| match class {
        "finite" => Some((0..infinity, false)),
        "infinite" => Some((infinity..infinity + 1, false)),
        "number" => Some((0..infinity + 1, false)),
        "notanumber" => Some((infinity + 1..u64::MAX, false)),
        // Unlike IEEE 754, PTX counts the zeros as normal.
        "normal" => Some((normal..infinity, true)),
        "subnormal" => Some((1..normal, false)),
        _ => None,
    })?;
    Some(Op::new(Type::PRED, &[ty], move |a, _, _| {
        let magnitude = format.magnitude(a);
        (magnitudes.contains(&magnitude) || (or_zero && magnitude == 0)).into()
    }))
}
