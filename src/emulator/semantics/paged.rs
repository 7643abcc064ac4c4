//! A sparse two-level page table. It stays small when a few blocks touch a small part of a large
//! buffer.

/// The bytes of memory that one page covers, whether it holds contents or access history.
pub const PAGE_BYTES: usize = 256;
const PAGES_PER_TABLE: usize = 64;

type Table<T> = [Option<Box<T>>; PAGES_PER_TABLE];

pub struct Paged<T>(Vec<Option<Box<Table<T>>>>);

impl<T> Default for Paged<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Paged<T> {
    #[inline(always)]
    pub fn get(&self, number: usize) -> Option<&T> {
        self.0.get(number / PAGES_PER_TABLE)?.as_ref()?[number % PAGES_PER_TABLE].as_deref()
    }

    #[inline(always)]
    pub fn slot(&mut self, number: usize) -> &mut Option<Box<T>> {
        if number / PAGES_PER_TABLE >= self.0.len() {
            self.0.resize_with(number / PAGES_PER_TABLE + 1, || None);
        }
        &mut self.0[number / PAGES_PER_TABLE].get_or_insert_with(empty_table)
            [number % PAGES_PER_TABLE]
    }

    /// The pages that exist, in order, with their numbers.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &T)> + Clone {
        let tables = self.0.iter().enumerate().filter_map(|(at, it)| Some((at, it.as_ref()?)));
        tables.flat_map(|(at, table)| {
            (at * PAGES_PER_TABLE..)
                .zip(table.iter())
                .filter_map(|(at, it)| Some((at, it.as_deref()?)))
        })
    }

    pub fn pages_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut().flatten().flat_map(|table| table.iter_mut().flatten()).map(|it| &mut **it)
    }

    pub fn into_pages(self) -> impl Iterator<Item = (usize, Box<T>)> {
        let tables = self.0.into_iter().enumerate().filter_map(|(at, it)| Some((at, it?)));
        tables.flat_map(|(at, table)| {
            (at * PAGES_PER_TABLE..).zip(*table).filter_map(|(at, it)| Some((at, it?)))
        })
    }
}

#[cold]
fn empty_table<T>() -> Box<Table<T>> {
    Box::new([const { None }; PAGES_PER_TABLE])
}
