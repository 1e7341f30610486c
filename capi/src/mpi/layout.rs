//! Where a datatype's elements lie in a buffer.

use std::ffi::c_void;

use super::element::Element;

/// Adjacent elements, or adjacent bytes of other data.
#[derive(Clone, Copy)]
pub struct Run {
    pub offset: isize,
    pub count: usize,
    pub element: Option<Element>,
}

impl Run {
    fn step(&self) -> usize {
        self.element.map_or(1, Element::extent)
    }

    fn end(&self) -> isize {
        self.offset + (self.count * self.step()) as isize
    }

    /// Up to the last byte of data.
    fn bytes(&self) -> usize {
        (self.count - 1) * self.step() + self.element.map_or(1, Element::bytes)
    }
}

/// One item of a datatype.
#[derive(Default)]
pub struct Layout {
    /// In the datatype's order. None is empty.
    runs: Vec<Run>,
    /// From one item to the next.
    pub extent: isize,
}

/// The address at an offset from a buffer, which may be `MPI_BOTTOM`.
pub fn address(buffer: *const c_void, offset: isize) -> *mut u8 {
    std::ptr::with_exposed_provenance_mut(buffer.expose_provenance().wrapping_add_signed(offset))
}

impl Layout {
    pub fn new(extent: isize) -> Self {
        Self { runs: Vec::new(), extent }
    }

    pub fn push(&mut self, run: Run) {
        match self.runs.last_mut() {
            _ if run.count == 0 => {}
            Some(last) if last.element == run.element && last.end() == run.offset => last.count += run.count,
            _ => self.runs.push(run),
        }
    }

    /// The runs of so many items.
    pub fn runs(&self, items: usize) -> impl Iterator<Item = Run> {
        let is_dense = matches!(self.runs[..], [run] if run.end() - run.offset == self.extent);
        let (repeats, factor) = if is_dense { (items.min(1), items) } else { (items, 1) };
        (0..repeats as isize).flat_map(move |item| {
            let shifted =
                move |run: &Run| Run { offset: run.offset + item * self.extent, count: run.count * factor, ..*run };
            self.runs.iter().map(shifted)
        })
    }

    /// The offset of each element in so many items.
    pub fn elements(&self, items: usize) -> impl Iterator<Item = (isize, Element)> {
        self.runs(items).filter_map(|run| Some((run, run.element?))).flat_map(|(run, element)| {
            (0..run.count).map(move |index| (run.offset + (index * element.extent()) as isize, element))
        })
    }

    /// What each run holds.
    pub fn kinds(&self) -> impl Iterator<Item = Option<Element>> {
        self.runs.iter().map(|run| run.element)
    }

    /// The element that it is made of, if it holds nothing else.
    pub fn sole_element(&self) -> Option<Element> {
        let first = self.kinds().next()?;
        first.filter(|_| self.kinds().all(|kind| kind == first))
    }

    /// The offsets of the words of other data that a gap follows, in the first of so many items.
    pub fn words_before_gaps(&self, items: usize) -> impl Iterator<Item = isize> {
        let is_gap = move |byte: isize| !self.runs(items.min(2)).any(|run| (run.offset..run.end()).contains(&byte));
        let plain = self.runs.iter().filter(|run| run.element.is_none() && run.count >= size_of::<f64>());
        plain.filter(move |run| is_gap(run.end())).map(|run| run.end() - size_of::<f64>() as isize)
    }

    pub fn has_gaps(&self) -> bool {
        !matches!(self.runs[..], [run] if run.offset == 0 && run.bytes() as isize == self.extent)
    }

    pub fn is_taped(&self) -> bool {
        self.kinds().flatten().any(Element::is_taped)
    }

    /// # Safety
    /// The buffer has so many items.
    pub unsafe fn make_constant(&self, buffer: *mut c_void, items: usize) {
        // SAFETY: the caller's promise.
        self.elements(items).for_each(|(offset, element)| unsafe { element.make_constant(address(buffer, offset)) });
    }

    /// # Safety
    /// Both buffers have so many items.
    pub unsafe fn copy(&self, from: *const c_void, to: *mut c_void, items: usize) {
        for run in self.runs(items) {
            // SAFETY: the caller's promise.
            unsafe { address(from, run.offset).copy_to(address(to, run.offset), run.bytes()) };
        }
    }

    /// Memory for so many items, and the buffer's address, which may lie outside it.
    pub fn allocate(&self, items: usize) -> (Vec<u128>, *mut c_void) {
        let widen = |(low, high): (isize, isize), run: Run| (low.min(run.offset), high.max(run.end()));
        let (low, high) = self.runs(items).fold((isize::MAX, isize::MIN), widen);
        // The elements are aligned as in the program's buffer.
        let (low, high) = if low < high { (low & !15, high) } else { (0, 1) };
        let mut memory = vec![0; high.abs_diff(low).div_ceil(16)];
        let buffer = address(memory.as_mut_ptr().cast(), -low).cast();
        (memory, buffer)
    }
}
