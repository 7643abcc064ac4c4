//! The shadow of a value in a checked run, and how pure instructions propagate it. As in
//! MemorySanitizer, a shadow has a bit for each undefined bit, and says where these came from.

use crate::emulator::interpreter::program::{Pure, low_bits};
use crate::emulator::semantics::matrix::RegisterValue;
use crate::emulator::semantics::{Flow, address};

#[derive(Clone, Copy, Default)]
pub struct Value {
    pub bits: u64,
    pub shadow: Shadow,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Shadow {
    pub undefined: u64,
    pub tag: Tag,
}

/// For an undefined value its origin, and for a pointer the promises that it descends from.
/// An undefined value with no note comes straight from a register that nothing wrote.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Tag(pub u32);

impl Tag {
    pub const NONE: Tag = Tag(0);

    /// In memory, where no note means that nothing was stored.
    pub const FROM_REGISTER: Tag = Tag(Self::ORIGIN);

    const ORIGIN: u32 = 1 << 31;

    /// The value went through arithmetic, so it is no mere copy of padding.
    const COMPUTED: u32 = 1 << 30;

    pub fn of_origin(index: usize, computed: bool) -> Tag {
        Tag(Self::ORIGIN | if computed { Self::COMPUTED } else { 0 } | index as u32)
    }

    pub fn origin(self) -> usize {
        if self.0 & Self::ORIGIN == 0 { 0 } else { (self.0 % Self::COMPUTED) as usize }
    }

    pub fn is_computed(self) -> bool {
        self.0 & Self::COMPUTED != 0
    }

    /// The note if it is about an undefined value, or else none.
    #[inline(always)]
    pub fn as_origin(self) -> Tag {
        if self.0 & Self::ORIGIN != 0 { self } else { Tag::NONE }
    }

    /// The note if it is about a pointer, or else none.
    #[inline(always)]
    pub fn as_provenance(self) -> Tag {
        if self.0 & Self::ORIGIN == 0 { self } else { Tag::NONE }
    }
}

impl Shadow {
    pub const UNWRITTEN: Shadow = Shadow { undefined: u64::MAX, tag: Tag::NONE };

    #[inline(always)]
    pub fn is_blank(self) -> bool {
        self.undefined | u64::from(self.tag.0) == 0
    }

    #[inline(always)]
    pub fn within(self, mask: u64) -> Shadow {
        Shadow { undefined: self.undefined & mask, ..self }
    }

    /// For a result that depends in every bit on all of this value.
    pub fn spread(self) -> Shadow {
        match self.undefined {
            0 => Shadow::default(),
            _ => Shadow { undefined: u64::MAX, tag: Tag::of_origin(self.tag.origin(), true) },
        }
    }

    /// The undefined bits of both.
    pub fn union(self, other: Shadow) -> Shadow {
        let keeps_own = self.undefined != 0 || (other.undefined == 0 && self.tag != Tag::NONE);
        let tag = if keeps_own { self.tag } else { other.tag };
        Shadow { undefined: self.undefined | other.undefined, tag }
    }

    /// The shadow of `sum`, which is `bits` wide.
    pub fn of_sum(terms: [Value; 2], sum: u64, bits: u32) -> Shadow {
        let [a, b] = terms.map(|term| term.shadow.within(low_bits(bits)));
        if a.undefined | b.undefined == 0 {
            provenance(&terms, sum)
        } else {
            upward(a.union(b), bits)
        }
    }
}

impl Value {
    #[inline(always)]
    pub fn defined(bits: u64) -> Value {
        Value { bits, shadow: Shadow::default() }
    }

    #[inline(always)]
    pub fn map(self, moved: impl Fn(u64) -> u64) -> Value {
        let shadow = Shadow { undefined: moved(self.shadow.undefined), ..self.shadow };
        Value { bits: moved(self.bits), shadow }
    }

    /// The `count` bits from bit `start`.
    #[inline(always)]
    pub fn field(self, start: u32, count: u32) -> Value {
        let Value { bits, shadow } = self.map(|all| (all >> start) & low_bits(count));
        if shadow.undefined == 0 { Value::defined(bits) } else { Value { bits, shadow } }
    }

    /// With `part` from bit `start`, where it has zeros.
    #[inline(always)]
    pub fn with_field(self, start: u32, part: Value) -> Value {
        let part = part.map(|bits| bits << start);
        Value { bits: self.bits | part.bits, shadow: self.shadow.union(part.shadow) }
    }

    #[inline(always)]
    pub fn sign_extended(self, bytes: u8) -> Value {
        let spare = 64 - u32::from(bytes) * 8;
        self.map(|bits| ((bits << spare) as i64 >> spare) as u64)
    }
}

impl RegisterValue for Value {
    type Shadow = Shadow;

    #[inline(always)]
    fn bits(self) -> u64 {
        self.bits
    }

    #[inline(always)]
    fn shadow(self) -> Shadow {
        self.shadow
    }

    #[inline(always)]
    fn field(self, start: u32, count: u32) -> Value {
        Value::field(self, start, count)
    }

    #[inline(always)]
    fn with_field(self, start: u32, part: Value) -> Value {
        Value::with_field(self, start, part)
    }

    #[inline(always)]
    fn computed(bits: u64, width: u32, inputs: Shadow) -> Value {
        Value { bits, shadow: inputs.spread().within(low_bits(width)) }
    }

    #[inline(always)]
    fn is_defined(shadow: Shadow) -> bool {
        shadow.undefined == 0
    }

    #[inline(always)]
    fn union(a: Shadow, b: Shadow) -> Shadow {
        a.union(b)
    }
}

/// The shadow of `result`, which `pure` made of `inputs`.
pub fn propagate_shadow(pure: &Pure, inputs: [Value; 4], result: u64) -> Shadow {
    let values = inputs.map(|input| input.bits);
    let shadows: [Shadow; 4] =
        std::array::from_fn(|at| inputs[at].shadow.within(pure.input_masks[at]));
    let all = shadows.into_iter().fold(Shadow::default(), Shadow::union);
    if pure.flow == Flow::Select && shadows[2].undefined == 0 {
        return shadows[usize::from(values[2] & 1 == 0)];
    }
    if all.undefined == 0 {
        return provenance(&inputs, result);
    }
    let ([a, b, ..], masks) = (values, shadows.map(|shadow| shadow.undefined));
    let both = masks[0] & masks[1];
    let undefined = match pure.flow {
        Flow::Moves(data) if masks.iter().skip(data.into()).all(|&mask| mask == 0) => {
            pure.apply(std::array::from_fn(|at| if at < data.into() { masks } else { values }[at]))
        }
        Flow::And => both | (masks[0] & b) | (masks[1] & a),
        Flow::Or => both | (masks[0] & !b) | (masks[1] & !a),
        Flow::Bitwise => all.undefined,
        Flow::Upward => return upward(all, pure.bits.into()),
        Flow::Moves(_) | Flow::Select | Flow::All => return all.spread(),
    };
    if undefined == 0 { Shadow::default() } else { Shadow { undefined, tag: all.tag.as_origin() } }
}

fn upward(inputs: Shadow, bits: u32) -> Shadow {
    inputs.spread().within((inputs.undefined | inputs.undefined.wrapping_neg()) & low_bits(bits))
}

/// A pointer's promises pass to what still points near it, and not to a distance or a test.
fn provenance(inputs: &[Value], result: u64) -> Shadow {
    let parent = inputs.iter().find(|input| {
        input.shadow.tag.as_provenance() != Tag::NONE && address::stays_near(input.bits, result)
    });
    Shadow { undefined: 0, tag: parent.map_or(Tag::NONE, |parent| parent.shadow.tag) }
}
