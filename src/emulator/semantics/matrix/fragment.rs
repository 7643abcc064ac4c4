//! Which element of a matrix each lane holds where. The second factor counts as transposed, so the
//! rows of both run along the sum.

use super::Element;

#[derive(Clone, Copy)]
pub enum Placement {
    /// A factor of this many rows and columns, whose registers go down two tiles before across.
    Left(usize, usize),
    /// A factor of this many rows and columns, whose registers go across first.
    Right(usize, usize),
    /// A sum of this many rows.
    Sum(usize),
    /// A sum of this many columns, held as its transpose would be.
    TransposedSum(usize),
    /// `m8n8k4` in halves is four products, here stacked into 32 rows and 32 columns.
    QuarterFactor {
        is_transposed: bool,
    },
    QuarterSum,
    /// As `ldmatrix` and `stmatrix` move them: the row is the lane that gives its address.
    Tiles,
    TransposedTiles,
    /// Transposed tiles of bytes, with sixteen rows and with eight.
    TallByteTiles,
    ByteTiles,
}

pub struct Fragment {
    pub element: Element,
    pub registers: usize,
    /// The row and column of each element, by lane and then in the registers' order.
    places: Vec<[u16; 2]>,
}

impl Fragment {
    pub fn new(element: Element, placement: Placement, registers: usize) -> Self {
        let count = registers * element.per_register();
        let of_lane = |lane| {
            (0..count).map(move |index| placement.place(element, lane, index).map(|it| it as u16))
        };
        Self { element, registers, places: (0..32).flat_map(of_lane).collect() }
    }

    /// Each register of the lane, with the place of each of its elements from the lowest bits up.
    #[inline]
    pub fn of_lane(&self, lane: usize) -> impl Iterator<Item = &[[u16; 2]]> {
        let each = self.element.per_register();
        self.places[lane * self.registers * each..][..self.registers * each].chunks(each)
    }

    /// The rows and columns that it reaches.
    pub fn extent(&self) -> [usize; 2] {
        [0, 1].map(|axis| {
            self.places.iter().map(|place| usize::from(place[axis]) + 1).max().unwrap_or(0)
        })
    }
}

impl Placement {
    fn place(self, element: Element, lane: usize, index: usize) -> [usize; 2] {
        let (group, member, each) = (lane / 4, lane % 4, element.per_register());
        let (register, part) = (index / each, index % each);
        // A register of all lanes is a tile of eight rows.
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
            Self::Sum(rows) => {
                let (pair, down) = (index / 2, rows / 8);
                [8 * (pair % down) + group, 8 * (pair / down) + 2 * member + index % 2]
            }
            Self::TransposedSum(columns) => {
                let [column, row] = Self::Sum(columns).place(element, lane, index);
                [row, column]
            }
            Self::QuarterFactor { is_transposed: false } => [own_row + member, index],
            Self::QuarterFactor { is_transposed: true } => [own_row + index, member],
            Self::QuarterSum if each == 2 => [own_row + member, quarter + index],
            Self::QuarterSum => {
                [own_row + (lane & 1) + (index & 2), quarter + (index & 5) + (lane & 2)]
            }
            Self::Tiles => in_tile(register, 0),
            Self::TransposedTiles => [8 * register + 2 * member + part, group],
            Self::TallByteTiles => {
                [16 * (register / 2) + 4 * member + part, 8 * (register % 2) + group]
            }
            Self::ByteTiles => [8 * register + 2 * member + part % 2, 8 * (part / 2) + group],
        }
    }
}
