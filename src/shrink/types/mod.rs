//! The C++ types of a kernel's parameters and buffers, as far as debug information gives them.

mod debug_info;
pub mod padding;

pub use debug_info::DebugInfo;

use crate::shrink::case::Scalar;
use std::sync::Arc;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Type {
    #[default]
    Unknown,
    Scalar(Scalar),
    Pointer(Arc<Type>),
    /// The element's type and size.
    Array(Arc<Type>, usize),
    Struct {
        size: usize,
        /// Empty for a union.
        members: Vec<Member>,
    },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Member {
    pub name: Option<String>,
    pub bytes: std::ops::Range<usize>,
    /// For a bit-field, the part of `bytes` that holds its bits.
    pub bit_field: Option<std::ops::Range<usize>>,
    pub of: Arc<Type>,
}

impl Type {
    /// Parses a type from demangled text, which does not show the members of structs.
    pub fn from_spelling(text: &str) -> Self {
        let text = text.trim();
        let qualifiers = ["const", "volatile", "restrict"];
        if let Some(rest) =
            qualifiers.iter().find_map(|word| text.strip_suffix(&format!(" {word}")))
        {
            return Self::from_spelling(rest);
        }
        if let Some(pointee) = text.strip_suffix(['*', '&']) {
            return Type::Pointer(Arc::new(Self::from_spelling(pointee)));
        }
        match (scalar_named(text), text.strip_suffix(['1', '2', '3', '4']).and_then(scalar_named)) {
            (Some(scalar), _) => Type::Scalar(scalar),
            (_, Some(lane)) => Type::Array(Arc::new(Type::Scalar(lane)), lane.size()),
            _ => Type::Unknown,
        }
    }

    /// The one scalar type that this type consists of, if there is only one.
    pub fn element(&self) -> Option<Scalar> {
        match self {
            Type::Unknown => None,
            Type::Scalar(scalar) => Some(*scalar),
            Type::Pointer(_) => Some(Scalar::U64),
            Type::Array(element, _) => element.element(),
            Type::Struct { members, .. } => {
                let first = members.first()?.of.element()?;
                members.iter().all(|member| member.of.element() == Some(first)).then_some(first)
            }
        }
    }

    /// The scalar or pointer that starts at byte `offset` of an array of this type, and its member
    /// name. Returns `None` in padding.
    pub fn leaf_at(&self, offset: usize) -> Option<(&Type, Option<&str>)> {
        match self {
            Type::Scalar(scalar) if offset.is_multiple_of(scalar.size()) => Some((self, None)),
            Type::Pointer(_) if offset.is_multiple_of(8) => Some((self, None)),
            Type::Array(element, size) => element.leaf_at(offset.checked_rem(*size)?),
            Type::Struct { size, members } if !members.is_empty() => {
                let offset = offset.checked_rem(*size)?;
                // An empty base class has the same offset as a later member.
                let member = members.iter().rfind(|member| member.bytes.contains(&offset))?;
                let (leaf, name) = member.of.leaf_at(offset - member.bytes.start)?;
                Some((leaf, name.or(member.name.as_deref())))
            }
            _ => Some((&Type::Unknown, None)),
        }
    }
}

pub fn scalar_named(name: &str) -> Option<Scalar> {
    Some(match name {
        "char" | "signed char" => Scalar::I8,
        "bool" | "unsigned char" | "uchar" => Scalar::U8,
        "short" => Scalar::I16,
        "unsigned short" | "ushort" => Scalar::U16,
        "int" => Scalar::I32,
        "unsigned int" | "uint" => Scalar::U32,
        "long" | "long long" | "longlong" => Scalar::I64,
        "unsigned long" | "unsigned long long" | "ulong" | "ulonglong" => Scalar::U64,
        "__half" => Scalar::F16,
        "__nv_bfloat16" => Scalar::Bf16,
        "float" => Scalar::F32,
        "double" => Scalar::F64,
        _ => return None,
    })
}
