//! The fast path of an operator, which is inlined into users' code.

#![allow(unsafe_code)]

use std::hint::{assert_unchecked, cold_path};
use std::marker::PhantomData;

use super::cursor::Cursor;
use super::entry::{Factor, Header, Pair, Unit, units};
use super::{CONSTANT, Id};

/// Room for one operation with `N` partials. The cursor must not be used otherwise while it lives.
///
/// Each method appends the operation and gives its result, unless an operand lies outside the current run or too far back.
pub struct Place<'a, V, const N: usize> {
    cursor: &'a Cursor,
    free: *mut Unit,
    next: Id,
    partials: PhantomData<[V; N]>,
}

impl<V: 'static> Place<'_, V, 0> {
    #[inline(always)]
    pub fn scaled(self, a: Id, factor: Factor) -> Option<Id> {
        self.single(
            a,
            [],
            #[inline(always)]
            |offset| Header::scaled(offset, factor),
        )
    }

    /// A sum, or a difference if `NEGATE`.
    #[inline(always)]
    pub fn sum<const NEGATE: bool>(self, operands: [Id; 2]) -> Option<Id> {
        self.pair(if NEGATE { Pair::Difference } else { Pair::Sum }, operands, [])
    }
}

impl<V: 'static> Place<'_, V, 1> {
    #[inline(always)]
    pub fn unary(self, a: Id, partial: V) -> Option<Id> {
        self.single(a, [partial], Header::unary)
    }
}

impl<V: 'static> Place<'_, V, 2> {
    #[inline(always)]
    pub fn product(self, operands: [Id; 2], partials: [V; 2]) -> Option<Id> {
        self.pair(Pair::Product, operands, partials)
    }
}

impl<'a, V: 'static, const N: usize> Place<'a, V, N> {
    /// None unless there is room in a recording of `V`.
    #[inline(always)]
    pub fn new(cursor: &'a Cursor) -> Option<Self> {
        // These are read on every path, so that they stay in registers from one operation to the next.
        let (free, next) = (cursor.free.get(), cursor.next.get());
        if !cursor.has_room::<V>(units::<[V; N]>()) {
            cold_path();
            return None;
        }
        Some(Self { cursor, free, next, partials: PhantomData })
    }

    #[inline(always)]
    fn pair(self, kind: Pair, [a, b]: [Id; 2], partials: [V; N]) -> Option<Id> {
        // One comparison finds that both operands are in the current run, and near.
        if (self.offset(a) & self.offset(b)) as u64 > self.cursor.near_floor.get() as u64 {
            // SAFETY: the run holds no constant. Told so, the compiler drops this branch for a literal one.
            unsafe { assert_unchecked(a != CONSTANT && b != CONSTANT) };
            let header = Header::near(kind, self.offset(a), self.offset(b));
            return Some(self.append(header, partials));
        }
        if self.is_above_floor(a)
            && self.is_above_floor(b)
            && let Some(header) = Header::far(kind, self.offset(a), self.offset(b))
        {
            return Some(self.append(header, partials));
        }
        cold_path();
        None
    }

    #[inline(always)]
    fn single(self, a: Id, partials: [V; N], header: impl FnOnce(i64) -> Option<Header>) -> Option<Id> {
        if self.is_above_floor(a)
            && let Some(header) = header(self.offset(a))
        {
            return Some(self.append(header, partials));
        }
        cold_path();
        None
    }

    #[inline(always)]
    fn offset(&self, id: Id) -> i64 {
        id.wrapping_sub(self.next) as i64
    }

    /// No header takes the offset of an identifier that is yet to be issued, so that end needs no test.
    #[inline(always)]
    fn is_above_floor(&self, id: Id) -> bool {
        id > self.cursor.floor.get()
    }

    #[inline(always)]
    fn append(self, header: Header, partials: [V; N]) -> Id {
        // SAFETY: there is room for the partials and any header.
        unsafe {
            self.free.cast::<[V; N]>().write_unaligned(partials);
            self.cursor.free.set(header.write(self.free.add(units::<[V; N]>())));
        }
        self.cursor.next.set(self.next + 1);
        self.next
    }
}
