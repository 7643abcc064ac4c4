//! A sparse table of pages. It stays small where a few blocks touch a corner of a large buffer.

/// Of memory, in each page of contents and of history.
pub const PAGE_BYTES: usize = 256;
const SHELF: usize = 64;

type Shelf<T> = [Option<Box<T>>; SHELF];

pub struct Paged<T>(Vec<Option<Box<Shelf<T>>>>);

impl<T> Default for Paged<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Paged<T> {
    #[inline(always)]
    pub fn get(&self, number: usize) -> Option<&T> {
        self.0.get(number / SHELF)?.as_ref()?[number % SHELF].as_deref()
    }

    #[inline(always)]
    pub fn slot(&mut self, number: usize) -> &mut Option<Box<T>> {
        if number / SHELF >= self.0.len() {
            self.0.resize_with(number / SHELF + 1, || None);
        }
        &mut self.0[number / SHELF].get_or_insert_with(empty_shelf)[number % SHELF]
    }

    /// With their numbers, in order.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &T)> + Clone {
        let shelves = self.0.iter().enumerate().filter_map(|(at, it)| Some((at, it.as_ref()?)));
        shelves.flat_map(|(at, shelf)| {
            (at * SHELF..).zip(shelf.iter()).filter_map(|(at, it)| Some((at, it.as_deref()?)))
        })
    }

    pub fn pages_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut().flatten().flat_map(|shelf| shelf.iter_mut().flatten()).map(|it| &mut **it)
    }

    pub fn into_pages(self) -> impl Iterator<Item = (usize, Box<T>)> {
        let shelves = self.0.into_iter().enumerate().filter_map(|(at, it)| Some((at, it?)));
        shelves.flat_map(|(at, shelf)| {
            (at * SHELF..).zip(*shelf).filter_map(|(at, it)| Some((at, it?)))
        })
    }
}

#[cold]
fn empty_shelf<T>() -> Box<Shelf<T>> {
    Box::new([const { None }; SHELF])
}
