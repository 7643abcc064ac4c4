//! Decodes the tensor cores' multiplications: `mma`, `wmma.mma` and `wgmma`.

use super::arg::{Arg, PREDICATE, WORD, input_of, unknown, wrong_operands};
use super::decoder::Decoder;
use super::modifiers::shape_of;
use crate::emulator::interpreter::program::{
    Factor, Matrix, MatrixWork, Multiplication, Operand, Queue, Slow,
};
use crate::emulator::semantics::Input;
use crate::emulator::semantics::matrix::{
    Accumulation, Element, Fragment, FragmentLayout, Product,
};
use crate::ptx::{Literal, Parsed};

pub fn elements_of(words: &[&str]) -> Vec<Element> {
    let in_bytes = words.iter().any(|word| word.ends_with("f8f6f4"));
    words.iter().filter_map(|word| Element::parse(word, in_bytes)).collect()
}

/// The layouts of `a`, `b` and the accumulator. A shape with more columns than rows is computed as
/// its transpose.
pub fn wmma_layouts([m, n, k]: [usize; 3]) -> [FragmentLayout; 3] {
    match m < n {
        true => [
            FragmentLayout::Right(m, k),
            FragmentLayout::Left(n, k),
            FragmentLayout::TransposedAccumulator(n),
        ],
        false => [
            FragmentLayout::Left(m, k),
            FragmentLayout::Right(n, k),
            FragmentLayout::Accumulator(m),
        ],
    }
}

/// Refuses registers that do not make up a matrix of `extent`.
pub fn fragment(
    element: Element,
    layout: FragmentLayout,
    registers: usize,
    extent: [usize; 2],
) -> Parsed<Fragment> {
    let is_tiled = match layout {
        FragmentLayout::Left(_, columns) | FragmentLayout::Right(_, columns) => {
            columns.is_multiple_of(4 * element.per_register())
        }
        _ => true,
    };
    let fragment =
        (is_tiled && registers <= 128).then(|| Fragment::new(element, layout, registers));
    fragment.filter(|it| it.extent() == extent).map_or_else(wrong_operands, Ok)
}

fn is_sparse(words: &[&str]) -> bool {
    words.iter().any(|word| matches!(*word, "sp" | "sp::ordered_metadata"))
}

/// How a literal among a matrix's registers is read.
pub fn input(element: Element) -> Input {
    input_of(match element.bits {
        64 => "f64",
        32 if !element.is_integer() => "f32",
        _ => "b32",
    })
}

impl<'a> Decoder<'_, 'a> {
    pub fn mma(&mut self, words: &[&str], args: &[Arg<'a>]) -> Parsed<()> {
        let (Some(shape @ [m, n, k]), [d, a, b, c, scale @ ..]) =
            (shape_of(words), &elements_of(words)[..])
        else {
            return unknown();
        };
        let (stored_k, elements) = (if is_sparse(words) { k / 2 } else { k }, [*d, *a, *b, *c]);
        let (shape, layouts) = if shape == [8, 8, 4] && a.bits == 16 {
            if c != d {
                return unknown();
            }
            let mut orders = words.iter().filter(|word| matches!(**word, "row" | "col"));
            let [a, b] = ["col", "row"].map(|odd| FragmentLayout::QuarterFactor {
                is_transposed: orders.next() == Some(&odd),
            });
            ([32, 32, 4], [a, b, FragmentLayout::QuarterAccumulator])
        } else {
            (
                shape,
                [
                    FragmentLayout::Left(m, stored_k),
                    FragmentLayout::Right(n, k),
                    FragmentLayout::Accumulator(m),
                ],
            )
        };
        let (mut multiplication, mut rest) =
            self.in_registers(words, shape, elements, layouts, args)?;
        if is_sparse(words) {
            let (16, [metadata, selector, more @ ..]) = (m, rest) else { return wrong_operands() };
            (multiplication.sparsity, rest) =
                (Some([self.value(metadata, WORD)?, self.value(selector, WORD)?]), more);
        }
        match (scale, rest) {
            ([], []) => {}
            ([scale], [for_a, in_a, for_b, in_b]) => {
                let named = words.iter().find_map(|word| {
                    word.strip_prefix("scale_vec::")?.strip_suffix('X')?.parse().ok()
                });
                let count = named.unwrap_or(if a.bits == 4 { 2 } else { 1 });
                let mut selection = |scales, selectors: &Arg<'a>| match (count, selectors.members())
                {
                    (1 | 2 | 4, [byte, lane]) => Ok([
                        self.value(scales, WORD)?,
                        self.value(byte, WORD)?,
                        self.value(lane, WORD)?,
                    ]),
                    _ => wrong_operands(),
                };
                multiplication.scales = Some([selection(for_a, in_a)?, selection(for_b, in_b)?]);
                multiplication.product.scaling = Some((*scale, count));
            }
            _ => return wrong_operands(),
        }
        self.emit_multiplication(multiplication, &args[0])
    }

    pub fn wmma(&mut self, words: &[&str], args: &[Arg<'a>]) -> Parsed<()> {
        let (Some(shape), Some(half)) = (shape_of(words), Element::parse("f16", false)) else {
            return unknown();
        };
        let elements = match elements_of(words)[..] {
            [d, c] => [d, half, half, c],
            [d, a, b, c] => [d, a, b, c],
            _ => return unknown(),
        };
        let (multiplication, _) =
            self.in_registers(words, shape, elements, wmma_layouts(shape), args)?;
        self.emit_multiplication(multiplication, &args[0])
    }

    /// Decodes a multiplication whose factors are in registers, and also returns the operands after
    /// `c`. The element types are in the order of the operands.
    fn in_registers<'r>(
        &mut self,
        words: &[&str],
        shape @ [m, n, k]: [usize; 3],
        [d_type, a_type, b_type, c_type]: [Element; 4],
        [left, right, sum]: [FragmentLayout; 3],
        args: &'r [Arg<'a>],
    ) -> Parsed<(Multiplication, &'r [Arg<'a>])> {
        let [d, a, b, c, rest @ ..] = args else { return wrong_operands() };
        let (a, b, c) = (
            self.values(a, input(a_type))?,
            self.values(b, input(b_type))?,
            self.values(c, input(c_type))?,
        );
        let product = Product {
            a: fragment(a_type, left, a.len(), [m, if is_sparse(words) { k / 2 } else { k }])?,
            b: fragment(b_type, right, b.len(), [n, k])?,
            c: fragment(c_type, sum, c.len(), [m, n])?,
            d: fragment(d_type, sum, d.members().len(), [m, n])?,
            shape,
            accumulation: self.accumulation(words, d_type)?,
            negates: false,
            scaling: None,
        };
        let (a, b, accumulates) =
            (Factor::Registers(a), Factor::Registers(b), Operand::constant(1));
        Ok((Multiplication { product, a, b, c, accumulates, sparsity: None, scales: None }, rest))
    }

    pub fn wgmma(&mut self, words: &[&str], args: &[Arg<'a>]) -> Parsed<()> {
        match words.first() {
            Some(&"mma_async") => {}
            // ptxas keeps the registers in order by itself.
            Some(&"fence") => {
                self.emit_slow(Slow::Nothing);
                return Ok(());
            }
            _ => return self.group(Queue::Products, words, args),
        }
        let (Some([64, n, k]), &[d_type, a_type, b_type]) =
            (shape_of(words), &elements_of(words)[..])
        else {
            return unknown();
        };
        let stored_k = if is_sparse(words) { k / 2 } else { k };
        let (d, a, b, sparsity, accumulates, options) = match (is_sparse(words), args) {
            _ if stored_k * a_type.bits as usize != 256 || a_type.bits != b_type.bits => {
                return unknown();
            }
            (false, [d, a, b, accumulates, options @ ..]) => (d, a, b, None, accumulates, options),
            (true, [d, a, b, metadata, selector, accumulates, options @ ..]) => (
                d,
                a,
                b,
                Some([self.value(metadata, WORD)?, self.value(selector, WORD)?]),
                accumulates,
                options,
            ),
            _ => return wrong_operands(),
        };
        let is = |arg: Option<&Arg>, number: i64| matches!(arg, Some(Arg::Literal(Literal::Integer(it))) if *it == number as u64);
        let transposes = options.get(2..).unwrap_or_default();
        let (left, right) = (FragmentLayout::Left(16, stored_k), FragmentLayout::Right(n, k));
        let mut in_shared = |arg, transposes| -> Parsed<Factor> {
            Ok(Factor::Shared {
                descriptor: self.value(arg, input_of("b64"))?,
                is_transposed: is(transposes, 1),
            })
        };
        let b = in_shared(b, transposes.last())?;
        let a = match a.members().len() {
            1 => in_shared(a, transposes.first())?,
            4 => Factor::Registers(self.values(a, input(a_type))?),
            _ => return wrong_operands(),
        };
        let c = self.values(d, input(d_type))?;
        let sum = || fragment(d_type, FragmentLayout::Accumulator(16), c.len(), [16, n]);
        let product = Product {
            a: fragment(a_type, left, 4, [16, stored_k])?,
            b: Fragment::new(b_type, right, 0),
            c: sum()?,
            d: sum()?,
            shape: [16, n, k],
            accumulation: self.accumulation(words, d_type)?,
            negates: is(options.first(), -1) != is(options.get(1), -1),
            scaling: None,
        };
        let accumulates = self.value(accumulates, PREDICATE)?;
        self.emit_multiplication(
            Multiplication { product, a, b, c, accumulates, sparsity, scales: None },
            d,
        )
    }

    fn accumulation(&mut self, words: &[&str], d_type: Element) -> Parsed<Accumulation> {
        Ok(if d_type.bits == 64 {
            let rounding =
                words.iter().find(|word| matches!(**word, "rz" | "rm" | "rp")).unwrap_or(&"rn");
            Accumulation::Fused(self.pure(&format!("fma.{rounding}.f64"), 3)?)
        } else if words.contains(&"xor") {
            Accumulation::XorPopcount
        } else {
            Accumulation::Products { saturates: words.contains(&"satfinite") }
        })
    }

    fn emit_multiplication(&mut self, multiplication: Multiplication, d: &Arg<'a>) -> Parsed<()> {
        let (operation, dst) = (MatrixWork::Multiply(Box::new(multiplication)), self.registers(d)?);
        self.emit_slow(Slow::Matrix(Matrix { work: operation, dst }));
        Ok(())
    }
}
