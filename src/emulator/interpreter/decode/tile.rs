//! Decodes the loads, stores and moves of a warp's matrices.

use super::arg::{Arg, WORD, unknown, wrong_operands};
use super::decoder::Decoder;
use super::matrix::{elements_of, fragment, input, wmma_layouts};
use super::memory::space_of;
use super::modifiers::shape_of;
use crate::emulator::interpreter::program::{Matrix, MatrixWork, Operand, Slow};
use crate::emulator::semantics::matrix::{Element, Fragment, FragmentLayout};
use crate::ptx::Parsed;

impl<'a> Decoder<'_, 'a> {
    pub fn tile(&mut self, name: &str, words: &[&str], args: &[Arg<'a>]) -> Parsed<()> {
        let has = |word| words.contains(&word);
        let (element, layout) = match () {
            _ if has("m8n8") && has("b16") => (
                "b16",
                if has("trans") { FragmentLayout::TransposedTiles } else { FragmentLayout::Tiles },
            ),
            _ if has("m8n16") => ("b8", FragmentLayout::Tiles),
            _ if has("m16n16") => ("b8", FragmentLayout::Bytes16x16),
            _ if has("m16n8") => ("b8", FragmentLayout::ByteTiles),
            _ => return unknown(),
        };
        let (Some(element), [first, second]) = (Element::parse(element, false), args) else {
            return wrong_operands();
        };
        let (registers, at) = if name == "stmatrix" { (second, first) } else { (first, second) };
        let count @ (1 | 2 | 4) = registers.members().len() else { return wrong_operands() };
        let fragment = Fragment::new(element, layout, count);
        let operation = if name == "movmatrix" {
            MatrixWork::Transpose {
                from: Fragment::new(element, FragmentLayout::Tiles, 1),
                to: fragment,
                src: self.value(second, WORD)?,
            }
        } else {
            let stored = (name == "stmatrix").then(|| self.values(registers, WORD)).transpose()?;
            let packed_bits = [("b4x16_p64", 4), ("b6x16_p32", 6)]
                .into_iter()
                .find(|packing| has(packing.0))
                .map_or(element.bits, |packing| packing.1);
            MatrixWork::Rows {
                rows: fragment.extent()[0],
                packed_bits,
                fragment,
                address: self.address(at)?,
                space: space_of(words),
                stored,
            }
        };
        let dst = if name == "stmatrix" { Vec::new() } else { self.registers(registers)? };
        self.emit_slow(Slow::Matrix(Matrix { work: operation, dst }));
        Ok(())
    }

    pub fn strided_tile(&mut self, words: &[&str], args: &[Arg<'a>]) -> Parsed<()> {
        let (Some(shape @ [m, n, k]), &[element]) = (shape_of(words), &elements_of(words)[..])
        else {
            return unknown();
        };
        let [left, right, sum] = wmma_layouts(shape);
        let (layout, extent, registers, at, stride) = match (words, args) {
            (["load", "a", ..], [dst, at, stride @ ..]) => (left, [m, k], dst, at, stride),
            (["load", "b", ..], [dst, at, stride @ ..]) => (right, [n, k], dst, at, stride),
            (["load", "c", ..], [dst, at, stride @ ..]) => (sum, [m, n], dst, at, stride),
            (["store", "d", ..], [at, src, stride @ ..]) => (sum, [m, n], src, at, stride),
            _ => return unknown(),
        };
        // The fragment of `b` counts as transposed.
        let strided_axis = usize::from(words.contains(&"col") != (words[1] == "b"));
        let mut strides = [Operand::constant(1); 2];
        strides[strided_axis] = match stride {
            [stride] => self.value(stride, WORD)?,
            _ => Operand::constant(extent[1 - strided_axis] as u64),
        };
        let stores = words[0] == "store";
        let operation = MatrixWork::Strided {
            fragment: fragment(element, layout, registers.members().len(), extent)?,
            strides,
            address: self.address(at)?,
            space: space_of(words),
            stored: stores.then(|| self.values(registers, input(element))).transpose()?,
        };
        let dst = if stores { Vec::new() } else { self.registers(registers)? };
        self.emit_slow(Slow::Matrix(Matrix { work: operation, dst }));
        Ok(())
    }
}
