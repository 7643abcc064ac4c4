//! Decodes bulk copies, asynchronous stores, and the edits of tensor maps.

use super::arg::{Arg, DOUBLE_WORD, WORD, input_of, unknown, wrong_operands};
use super::decoder::Decoder;
use super::memory::space_of;
use crate::emulator::interpreter::program::{
    Access, Bulk, Combination, Completion, Fence, Instr, Operand, OtherEnd, Queue, SignalledStore,
    Slow, Space, Special,
};
use crate::emulator::semantics;
use crate::ptx::launch::{TensorElement, TensorMap};
use crate::ptx::{self, Literal, Parsed};
use std::sync::Arc;

const REDUCTIONS: [&str; 8] = ["add", "min", "max", "inc", "dec", "and", "or", "xor"];

/// In the order of `tensormap.replace`, which is not the driver's.
#[rustfmt::skip]
const ELEMENTS: [TensorElement; 16] = {
    use TensorElement::*;
    [U8, U16, U32, I32, U64, I64, F16, F32, F32Ftz, F64, Bf16, Tf32, Tf32Ftz, U4, U4Padded, U6Padded]
};

fn reduction<'w>(words: &[&'w str]) -> Option<&'w str> {
    words.iter().copied().find(|word| REDUCTIONS.contains(word))
}

impl<'a> Decoder<'_, 'a> {
    pub fn group(&mut self, queue: Queue, words: &[&str], args: &[Arg<'a>]) -> Parsed<()> {
        let reads_only = words.contains(&"read");
        match (words.first().copied(), args) {
            (Some("commit_group"), []) => self.emit_slow(Slow::Commit(queue)),
            (Some("wait_all"), []) => {
                self.emit_slow(Slow::Commit(queue));
                self.emit_slow(Slow::Await { queue, left: 0, reads_only });
            }
            (Some("wait_group"), [Arg::Literal(Literal::Integer(left))]) => {
                self.emit_slow(Slow::Await { queue, left: *left as usize, reads_only });
            }
            _ => return wrong_operands(),
        }
        Ok(())
    }

    pub fn bulk(&mut self, words: &[&str], args: &[Arg<'a>]) -> Parsed<()> {
        match words {
            [_, _, "commit_group" | "wait_group", ..] => {
                return self.group(Queue::Bulk, &words[2..], args);
            }
            [_, _, "prefetch", ..] => {
                self.emit_slow(Slow::Nothing);
                return Ok(());
            }
            _ => {}
        }
        let mut spaces =
            words.iter().map(|word| space_of(&[word])).filter(|&space| space != Space::Generic);
        let (Some(to_space), Some(from_space), [to, from, rest @ ..]) =
            (spaces.next(), spaces.next(), args)
        else {
            return wrong_operands();
        };
        let loads = to_space == Space::Shared;
        let (shared_side, endpoint, space) =
            if loads { (to, from, from_space) } else { (from, to, to_space) };
        let (endpoint, rest) = match (endpoint, rest) {
            (Arg::Indexed(map, displacement, corner), _) => {
                let (map, corner) = (
                    self.value(&Arg::Name(map, *displacement), DOUBLE_WORD)?,
                    self.values(corner, WORD)?,
                );
                (
                    OtherEnd::Tensor {
                        map,
                        corner,
                        picks_rows: words.iter().any(|word| word.starts_with("tile::")),
                    },
                    rest,
                )
            }
            (_, [size, rest @ ..]) => {
                let (ignored, rest) = match rest {
                    [left, right, rest @ ..] if words.contains(&"ignore_oob") => {
                        ([self.value(left, WORD)?, self.value(right, WORD)?], rest)
                    }
                    _ => ([Operand::constant(0); 2], rest),
                };
                let (address, size) = (self.address(endpoint)?, self.value(size, WORD)?);
                (OtherEnd::Flat { address, space, size, ignored }, rest)
            }
            _ => return wrong_operands(),
        };
        let completion = match (loads, words.contains(&"multicast::cluster"), rest) {
            (false, ..) => None,
            (_, false, [barrier, ..]) => {
                Some(Completion { barrier: self.address(barrier)?, multicast: None })
            }
            (_, true, [barrier, mask, ..]) => Some(Completion {
                barrier: self.address(barrier)?,
                multicast: Some(self.value(mask, WORD)?),
            }),
            _ => return wrong_operands(),
        };
        let element = words.iter().find_map(|&word| Some((word, ptx::size_of(word)?)));
        let reduction = match (reduction(words), element) {
            (None, _) => None,
            (Some(name), None) => Some(Combination::Named(name.into())),
            (Some(name), Some((element, size))) => {
                let Some(op) = semantics::combination(name, element) else { return unknown() };
                Some(Combination::Typed(Arc::new(op.into()), size))
            }
        };
        let shared = self.address(shared_side)?;
        self.emit_slow(Slow::Bulk(Bulk {
            shared,
            far: endpoint,
            completion,
            combination: reduction,
        }));
        Ok(())
    }

    pub fn async_store(&mut self, name: &str, words: &[&str], args: &[Arg<'a>]) -> Parsed<()> {
        let [to, src, barrier] = args else {
            // Without an mbarrier this is a release operation, which may as well happen at once.
            return if name == "st" {
                self.store(&words[1..], args)
            } else {
                self.atomic(false, &words[1..], args)
            };
        };
        let Some((element, size)) =
            words.iter().find_map(|&word| Some((word, ptx::size_of(word)?)))
        else {
            return unknown();
        };
        let src = self.values(src, input_of(element))?;
        let update = reduction(words).and_then(|name| semantics::combination(name, element));
        if update.is_some() != (name == "red")
            || size > 8
            || ![4, 8, 16].contains(&(usize::from(size) * src.len()))
        {
            return unknown();
        }
        let access = Access {
            address: self.address(to)?,
            element: size,
            ..Access::within(space_of(words), size * src.len() as u8)
        };
        let completion = Completion { barrier: self.address(barrier)?, multicast: None };
        let update = update.map(|op| Arc::new(op.into()));
        self.emit_slow(Slow::SignalledStore(SignalledStore { access, src, update, completion }));
        Ok(())
    }

    pub fn clear(&mut self, discards: bool, words: &[&str], args: &[Arg<'a>]) -> Parsed<()> {
        let [to, size, ..] = args else { return wrong_operands() };
        let to = Access { address: self.address(to)?, ..Access::within(space_of(words), 8) };
        let size = self.value(size, WORD)?;
        self.emit_slow(Slow::Clear { to, size, discards });
        Ok(())
    }

    pub fn edit_tensor_map(&mut self, words: &[&str], args: &[Arg<'a>]) -> Parsed<()> {
        let number = |arg: &Arg| {
            if let Arg::Literal(Literal::Integer(number)) = arg {
                Some(*number as usize)
            } else {
                None
            }
        };
        let (["replace", "tile", field, ..], [map, axis @ .., value]) = (words, args) else {
            return self.publish_tensor_map(words, args);
        };
        let mut src = self.value(value, DOUBLE_WORD)?;
        let (offset, size) = match (*field, axis.first().and_then(number), number(value)) {
            ("global_address", ..) => (0, 8),
            ("rank", ..) => (TensorMap::RANK, 1),
            ("global_dim", Some(axis @ 0..5), _) => (TensorMap::SIZE + 4 * axis, 4),
            ("box_dim", Some(axis @ 0..5), _) => (TensorMap::TILE + 4 * axis, 4),
            ("element_stride", Some(axis @ 0..5), _) => (TensorMap::STEPS + 4 * axis, 4),
            ("global_stride", Some(axis @ 0..4), _) => (TensorMap::STRIDES + 8 * axis, 8),
            ("swizzle_mode", _, Some(0..4)) => (TensorMap::SWIZZLE, 1),
            ("fill_mode", ..) => (TensorMap::FILL, 1),
            ("elemtype", _, Some(element @ 0..16)) => {
                src = Operand::constant(ELEMENTS[element] as u64);
                (TensorMap::ELEMENT, 1)
            }
            // No map has a fifth stride, though libraries set one.
            ("global_stride", Some(4), _)
            | ("interleave_layout" | "swizzle_atomicity", _, Some(0)) => {
                self.emit_slow(Slow::Nothing);
                return Ok(());
            }
            _ => return wrong_operands(),
        };
        let access = Access {
            address: self.address(map)?.offset(offset as u64),
            ..Access::within(space_of(words), size)
        };
        self.emit(Instr::Store { access, src: [src].into() });
        Ok(())
    }

    /// `tensormap.cp_fenceproxy`: each lane of the warp copies one word of the map.
    fn publish_tensor_map(&mut self, words: &[&str], args: &[Arg<'a>]) -> Parsed<()> {
        let (["cp_fenceproxy", ..], [to, from, _]) = (words, args) else { return unknown() };
        let whole_warp = [Arg::Literal(Literal::Integer(u32::MAX.into()))];
        let (lane, word) = (self.temporary()?, self.temporary()?);
        self.emit(Instr::Special { dst: lane, which: Special::Lane });
        let mut access = |arg, space| -> Parsed<Access> {
            let operands = [Operand::register(lane), Operand::constant(4), self.address(arg)?];
            Ok(Access {
                address: self.emit_temporary("mad.wide.u32", &operands)?,
                ..Access::within(space, 4)
            })
        };
        let (to, from) = (access(to, Space::Global)?, access(from, Space::Shared)?);
        self.barrier(true, &["warp", "sync"], &whole_warp)?;
        self.emit(Instr::LoadOne { access: from, dst: word, signed: false });
        self.emit(Instr::Store { access: to, src: [Operand::register(word)].into() });
        self.emit_slow(Slow::Fence(Fence::ReleaseTensorMap));
        self.barrier(true, &["warp", "sync"], &whole_warp)
    }
}
