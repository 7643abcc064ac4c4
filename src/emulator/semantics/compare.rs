//! Comparisons, selections and the classification of floats.

use super::format::{Format, f32_from_bits};
use super::mnemonic::Mnemonic;
use super::types::{Class, Type};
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

    /// Has no branches, since the outcomes of a kernel's comparisons are hard to predict.
    #[inline]
    pub fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        let outcome = 3 - 3 * u8::from(a < b) - 2 * u8::from(a == b) - u8::from(a > b);
        self.0 >> outcome & 1 == 1
    }
}

pub fn lookup(mnemonic: &mut Mnemonic) -> Option<Op> {
    match mnemonic.opcode {
        "setp" => set_predicate(mnemonic),
        "set" => set_value(mnemonic),
        "selp" => {
            let ty = mnemonic.register_type()?;
            let mask = ty.mask();
            let select = move |a, b, c: u64| mask & if c & 1 == 1 { a } else { b };
            Some(Op::new(ty, &[ty, ty, Type::PRED], select).with_propagation(Flow::Select))
        }
        "slct" => select_by_sign(mnemonic),
        _ => classify(mnemonic),
    }
}

/// What `set` and `setp` share: a comparison, optionally combined with a predicate.
#[derive(Clone, Copy)]
struct Comparison {
    ty: Type,
    relation: Relation,
    flushes: bool,
    bool_op: Option<fn(bool, bool) -> bool>,
}

impl Comparison {
    fn read(mnemonic: &mut Mnemonic, ty: Type) -> Option<Comparison> {
        let comparable = match ty.format() {
            Some(format) => format.has_arithmetic() && (ty.lanes == 1 || ty.bits == 16),
            None => ty.lanes == 1 && ty.bits >= 16,
        };
        let relation = mnemonic.take(|word| Relation::parse(word, ty.class))?;
        let flushes =
            matches!(ty.format(), Some(Format::F32 | Format::F16)) && mnemonic.flag("ftz");
        let bool_op = mnemonic.take(|word| -> Option<fn(bool, bool) -> bool> {
            match word {
                "and" => Some(|a, b| a & b),
                "or" => Some(|a, b| a | b),
                "xor" => Some(|a, b| a ^ b),
                _ => None,
            }
        });
        comparable.then_some(Comparison { ty, relation, flushes, bool_op })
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
        self.bool_op.map_or(compared, |bool_op| bool_op(compared, predicate & 1 == 1))
    }

    fn op(self, result: Type, eval: impl Fn(u64, u64, u64) -> u64 + Send + Sync + 'static) -> Op {
        let arity = if self.bool_op.is_some() { 3 } else { 2 };
        Op::new(result, &[self.ty, self.ty, Type::PRED][..arity], eval)
    }
}

fn set_predicate(mnemonic: &mut Mnemonic) -> Option<Op> {
    let ty = mnemonic.register_type()?;
    let comparison = Comparison::read(mnemonic, ty)?;
    let (relation, plain) =
        (comparison.relation, comparison.bool_op.is_none() && !comparison.flushes);
    Some(match ty.format() {
        None if plain => {
            let sort_key = ty.sort_key();
            comparison
                .op(Type::PRED, move |a, b, _| relation.holds(sort_key(a), sort_key(b)).into())
        }
        Some(Format::F32) if plain => comparison.op(Type::PRED, move |a, b, _| {
            relation.holds(f32_from_bits(a), f32_from_bits(b)).into()
        }),
        _ => comparison.op(Type::PRED, move |a, b, c| comparison.holds(a, b, c).into()),
    })
}

fn set_value(mnemonic: &mut Mnemonic) -> Option<Op> {
    let (result, ty) = (mnemonic.next_type()?, mnemonic.next_type()?);
    let comparison = Comparison::read(mnemonic, ty)?;
    let lane_bits = result.width() / ty.lanes;
    let truth = match result.format() {
        Some(format) if format.has_arithmetic() && result.lanes == ty.lanes => format.one(),
        None if result.is_integer() && lane_bits >= 16 => u64::MAX >> (64 - lane_bits),
        _ => return None,
    };
    Some(comparison.op(result, move |a, b, c| {
        let lane =
            |i| u64::from(comparison.holds(a >> (i * ty.bits), b >> (i * ty.bits), c)) * truth;
        (0..ty.lanes).map(|i| lane(i) << (i * lane_bits)).sum()
    }))
}

fn select_by_sign(mnemonic: &mut Mnemonic) -> Option<Op> {
    let ty = mnemonic.register_type()?;
    let selector = mnemonic.next_type()?;
    let picks_first: fn(u64) -> bool = match selector {
        Type::S32 => |c| c as i32 >= 0,
        Type::F32 if mnemonic.flag("ftz") => |c| f32_from_bits(Format::F32.flush(c)) >= 0.0,
        Type::F32 => |c| f32_from_bits(c) >= 0.0,
        _ => return None,
    };
    let select = move |a, b, c| ty.mask() & if picks_first(c) { a } else { b };
    Some(Op::new(ty, &[ty, ty, selector], select).with_propagation(Flow::Moves(2)))
}

fn classify(mnemonic: &mut Mnemonic) -> Option<Op> {
    let ty = mnemonic.next_type().filter(|&ty| ty == Type::F32 || ty == Type::F64)?;
    let format = ty.format()?;
    let (normal, infinity) = (format.min_normal(), format.infinity());
    let (magnitudes, or_zero) = mnemonic.take(|class| match class {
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
