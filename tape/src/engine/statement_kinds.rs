//! The kinds of statement that C and C++ record. A kind says where a statement's data has its operands and partials.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicUsize, Ordering};

use super::{Error, ErrorKind, Result};

/// A statement's last two bytes.
pub type KindId = u16;

/// The kind of a variable without operands, such as an import. It has no data.
pub const FRESH: KindId = 0;

/// Adds a statement's shares of a finite `adjoint` to `adjoints`, which it indexes by its operands' offsets.
pub type Reverse = unsafe extern "C" fn(data: *const u8, adjoint: f64, adjoints: *mut f64);

/// Where a statement's data has one operand. Nothing in the data is aligned.
#[derive(Clone, Copy, PartialEq)]
#[repr(C)]
pub struct Operand {
    /// The byte at which its offset begins, an `i32`.
    pub offset_at: u16,
    /// The byte at which its partial begins, an `f64`, or [`UNIT`](Self::UNIT).
    pub partial_at: u16,
    /// Whether the partial's sign is to be changed.
    pub is_negated: bool,
}

impl Operand {
    /// Stands for a partial of 1, which is not stored.
    pub const UNIT: u16 = u16::MAX;
}

/// The operands of `sum += a * b`, as C++ lays them out. If `a` is a constant, the last is missing.
pub const ADDITION: [Operand; 3] = [
    Operand { offset_at: 0, partial_at: Operand::UNIT, is_negated: false },
    Operand { offset_at: 4, partial_at: 8, is_negated: false },
    Operand { offset_at: 16, partial_at: 20, is_negated: false },
];

/// It is all zeros until registered, so the table takes no room in the library's file. Whoever has a kind's number got
/// it from the registration, so no ordering is needed.
pub struct Kind {
    reverse: AtomicPtr<()>,
    bytes: AtomicUsize,
    operands: AtomicPtr<Vec<Operand>>,
    added_terms: AtomicU8,
}

const KINDS_AT_MOST: usize = 1 << KindId::BITS;

static KINDS: [Kind; KINDS_AT_MOST] = [const {
    Kind {
        reverse: AtomicPtr::new(null_mut()),
        bytes: AtomicUsize::new(0),
        operands: AtomicPtr::new(null_mut()),
        added_terms: AtomicU8::new(0),
    }
}; _];

static REGISTERED: AtomicUsize = AtomicUsize::new(FRESH as usize + 1);

/// Makes a kind of statement with so many `bytes` of data. `reverse` is a faster way to do what `operands` say.
pub fn register(bytes: usize, operands: &[Operand], reverse: Option<Reverse>) -> Result<KindId> {
    let fits = |operand: &Operand| {
        usize::from(operand.offset_at) + size_of::<i32>() <= bytes
            && (operand.partial_at == Operand::UNIT || usize::from(operand.partial_at) + size_of::<f64>() <= bytes)
    };
    if !operands.iter().all(fits) {
        return Err(Error::new(
            ErrorKind::InvalidArgument,
            format!("an operand lies outside a statement of {bytes} bytes"),
        ));
    }
    let id = KindId::try_from(REGISTERED.fetch_add(1, Ordering::Relaxed)).map_err(|_| {
        Error::new(ErrorKind::Full, format!("a program has at most {} kinds of statement", KINDS_AT_MOST - 1))
    })?;
    let kind = Kind::of(id);
    kind.reverse.store(reverse.map_or(null_mut(), |reverse| reverse as *mut ()), Ordering::Relaxed);
    kind.bytes.store(bytes, Ordering::Relaxed);
    kind.operands.store(Box::into_raw(Box::new(operands.to_vec())), Ordering::Relaxed);
    if !operands.is_empty() && ADDITION.starts_with(operands) {
        kind.added_terms.store(operands.len() as u8 - 1, Ordering::Relaxed);
    }
    Ok(id)
}

#[allow(unsafe_code)]
impl Kind {
    #[inline(always)]
    pub fn of(id: KindId) -> &'static Self {
        &KINDS[usize::from(id)]
    }

    /// The bytes of a statement's data.
    #[inline(always)]
    pub fn bytes(&self) -> usize {
        self.bytes.load(Ordering::Relaxed)
    }

    #[inline(always)]
    pub fn reverse(&self) -> Option<Reverse> {
        // SAFETY: `register` stored a function of this type, or null.
        unsafe { std::mem::transmute::<*mut (), Option<Reverse>>(self.reverse.load(Ordering::Relaxed)) }
    }

    /// 1 or 2 for an [`ADDITION`] of so many terms, which the sweep reverses without a call. Otherwise 0.
    #[inline(always)]
    pub fn added_terms(&self) -> u8 {
        self.added_terms.load(Ordering::Relaxed)
    }

    #[inline(always)]
    pub fn operands(&self) -> &[Operand] {
        // SAFETY: `register` stored a list that is never freed, or null.
        unsafe { self.operands.load(Ordering::Relaxed).as_ref() }.map_or(&[], Vec::as_slice)
    }

    /// The offset and the partial of each operand of the statement with this `data`.
    pub fn terms(&self, data: &[u8]) -> impl Iterator<Item = (i32, f64)> {
        self.operands().iter().map(|operand| {
            let partial = if operand.partial_at == Operand::UNIT { 1.0 } else { read(data, operand.partial_at) };
            (read(data, operand.offset_at), if operand.is_negated { -partial } else { partial })
        })
    }
}

fn read<T: bytemuck::Pod>(data: &[u8], at: u16) -> T {
    bytemuck::pod_read_unaligned(&data[usize::from(at)..][..size_of::<T>()])
}
