//! Fragment layouts: which element of a matrix is in which register of which lane. In `A * B + C`,
//! B is treated as transposed, so the rows of both A and B run along the K dimension.

use super::Element;

#[derive(Clone, Copy)]
pub enum FragmentLayout {
    /// A factor of this many rows and columns, whose registers go down two tiles before across.
    Left(usize, usize),
    /// A factor of this many rows and columns, whose registers go across first.
    Right(usize, usize),
    /// An accumulator of this many rows.
    Accumulator(usize),
    /// An accumulator of this many columns, laid out as its transpose would be.
    TransposedAccumulator(usize),
    /// `m8n8k4` on `f16` is four independent products, here stacked into 32 rows and 32 columns.
    QuarterFactor {
        is_transposed: bool,
    },
    QuarterAccumulator,
    /// The 8x8 tiles of `ldmatrix` and `stmatrix`. A row's number is the lane that supplies its
    /// address.
    Tiles,
    TransposedTiles,
    /// Transposed tiles of bytes, with sixteen rows.
    Bytes16x16,
    /// Transposed tiles of bytes, with eight rows.
    ByteTiles,
}

/// A matrix that is spread over the registers of a warp.
pub struct Fragment {
    pub element: Element,
    pub registers: usize,
    /// The row and column of each element, by lane and then in the registers' order.
    positions: Vec<[u16; 2]>,
}

impl Fragment {
    pub fn new(element: Element, layout: FragmentLayout, registers: usize) -> Self {
        let count = registers * element.per_register();
        let of_lane = |lane| {
            (0..count).map(move |index| layout.position(element, lane, index).map(|it| it as u16))
        };
        Self { element, registers, positions: (0..32).flat_map(of_lane).collect() }
    }

    /// For each register of the lane, the row and column of each of its elements, from the lowest
    /// bits up.
    #[inline]
    pub fn of_lane(&self, lane: usize) -> impl Iterator<Item = &[[u16; 2]]> {
        let each = self.element.per_register();
        self.positions[lane * self.registers * each..][..self.registers * each].chunks(each)
    }

    /// The number of rows and columns that the fragment covers.
    pub fn extent(&self) -> [usize; 2] {
        [0, 1].map(|axis| {
            self.positions.iter().map(|position| usize::from(position[axis]) + 1).max().unwrap_or(0)
        })
    }
}

impl FragmentLayout {
    fn position(self, element: Element, lane: usize, index: usize) -> [usize; 2] {
        let (group, member, each) = (lane / 4, lane % 4, element.per_register());
        let (register, part) = (index / each, index % each);
        // One register, taken across all lanes, holds a tile of eight rows.
        let in_tile =
            |down: usize, across: usize| [8 * down + group, (4 * across + member) * each + part];
        let quarter = 8 * (group % 4);
        let own_row = quarter + lane / 16 * 4;
        match self {
            // Registers beyond those that a factor needs repeat it.
            Self::Left(rows @ 16.., columns) => {
                let across = columns / (4 * each);
                in_tile(
                    (register / (2 * across) * 2 + register % 2) % (rows / 8),
                    register / 2 % across,
                )
            }
            Self::Left(rows, columns) | Self::Right(rows, columns) => {
                let across = columns / (4 * each);
                in_tile(register / across % (rows / 8), register % across)
            }
            Self::Accumulator(rows) => {
                let (pair, down) = (index / 2, rows / 8);
                [8 * (pair % down) + group, 8 * (pair / down) + 2 * member + index % 2]
            }
            Self::TransposedAccumulator(columns) => {
                let [column, row] = Self::Accumulator(columns).position(element, lane, index);
                [row, column]
            }
            Self::QuarterFactor { is_transposed: false } => [own_row + member, index],
            Self::QuarterFactor { is_transposed: true } => [own_row + index, member],
            Self::QuarterAccumulator if each == 2 => [own_row + member, quarter + index],
            Self::QuarterAccumulator => {
                [own_row + (lane & 1) + (index & 2), quarter + (index & 5) + (lane & 2)]
            }
            Self::Tiles => in_tile(register, 0),
            Self::TransposedTiles => [8 * register + 2 * member + part, group],
            Self::Bytes16x16 => {
                [16 * (register / 2) + 4 * member + part, 8 * (register % 2) + group]
            }
            Self::ByteTiles => [8 * register + 2 * member + part % 2, 8 * (part / 2) + group],
        }
    }
}
