//! An element's flattened sequence of basic types, worked out at compile time.

/// The basic types that MPI knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Basic {
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F32,
    F64,
    Bool,
}

impl Basic {
    /// The size in bytes.
    pub const fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 | Self::Bool => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }
}

/// A polynomial hash of a sequence of types. It does not depend on how they are grouped, so `[[f64; 2]; 3]` matches
/// `[f64; 6]`, as in MPI's type matching (MPI 3.1, section 3.3.1).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sequence {
    /// The hash itself.
    pub hash: u64,
    /// The polynomial's base to the power of the length. Appending the sequence multiplies a hash by this.
    shift: u64,
}

impl Sequence {
    /// The codes from here on are those of containers and enums.
    pub(crate) const FIRST_MARK: u64 = 1 << 32;
    pub(crate) const EMPTY: Self = Self { hash: 0, shift: 1 };

    pub(crate) const fn single(code: u64) -> Self {
        Self { hash: (code + 1).wrapping_mul(0xd6e8_feb8_6659_fd93), shift: 0x9e37_79b9_7f4a_7c15 }
    }

    pub(crate) const fn then(self, next: Self) -> Self {
        Self {
            hash: self.hash.wrapping_mul(next.shift).wrapping_add(next.hash),
            shift: self.shift.wrapping_mul(next.shift),
        }
    }

    /// The sequence `times` over.
    pub const fn repeated(mut self, mut times: usize) -> Self {
        let mut whole = Self::EMPTY;
        while times > 0 {
            if times & 1 == 1 {
                whole = whole.then(self);
            }
            self = self.then(self);
            times >>= 1;
        }
        whole
    }
}

/// How an element is packed, and whether its memory already has that form.
#[derive(Clone, Copy, Debug)]
pub struct Signature {
    /// The packed size.
    pub bytes: usize,
    /// The number of `Real`s.
    pub reals: usize,
    /// The `f64` words of the widest `Real`'s value, or 0 if there is none.
    pub real_words: usize,
    /// The `f64` words of the widest `Dual` outside a `Real`, or 0 if there is none.
    pub dual_words: usize,
    /// The flattened types.
    pub sequence: Sequence,
    /// The one basic type that all packed words have, if there is one.
    pub basic: Option<Basic>,
    /// Whether each field lies in memory where it lies in the packed form, and takes any bit pattern.
    in_memory_order: bool,
}

impl Signature {
    /// The signature of nothing, to which [`field`](Self::field) adds.
    pub const EMPTY: Self = Self {
        bytes: 0,
        reals: 0,
        real_words: 0,
        dual_words: 0,
        sequence: Sequence::EMPTY,
        basic: None,
        in_memory_order: true,
    };

    pub(crate) const fn plain(basic: Basic) -> Self {
        Self { bytes: basic.size(), sequence: Sequence::single(basic as u64), basic: Some(basic), ..Self::EMPTY }
    }

    /// An enum of `count` variants without fields, which travels as the index of one.
    pub const fn variants(count: usize) -> Self {
        Self {
            sequence: Sequence::single(2 * Sequence::FIRST_MARK + count as u64),
            ..Self::plain(Basic::U32).validated()
        }
    }

    /// A value of this signature with `tangents` tangents.
    pub(crate) const fn dual(self, tangents: usize) -> Self {
        let whole = self.repeated(tangents + 1);
        Self {
            dual_words: whole.bytes / 8,
            sequence: Sequence::single(whole.sequence.hash.rotate_left(17) >> 1),
            ..whole
        }
    }

    /// A `Real` with a value of this signature. Its identifier is not packed.
    pub(crate) const fn real(self) -> Self {
        let sequence = Sequence::single(self.sequence.hash.rotate_left(31) >> 1);
        Self { reals: 1, real_words: self.bytes / 8, dual_words: 0, sequence, in_memory_order: false, ..self }
    }

    /// Appends a field of type `F`, which lies `offset` bytes into the element.
    pub const fn field<F: super::Element>(self, offset: usize) -> Self {
        let field = F::SIGNATURE;
        let same_basic = matches!((self.basic, field.basic), (Some(a), Some(b)) if a as u8 == b as u8);
        Self {
            bytes: self.bytes + field.bytes,
            reals: self.reals + field.reals,
            real_words: if field.real_words > self.real_words { field.real_words } else { self.real_words },
            dual_words: if field.dual_words > self.dual_words { field.dual_words } else { self.dual_words },
            sequence: self.sequence.then(field.sequence),
            basic: match (self.bytes, field.bytes) {
                (0, _) => field.basic,
                (_, 0) => self.basic,
                _ if same_basic => self.basic,
                _ => None,
            },
            in_memory_order: self.in_memory_order
                && Self::is_packed::<F>()
                && (offset == self.bytes || field.bytes == 0),
        }
    }

    pub(crate) const fn repeated(self, times: usize) -> Self {
        Self { bytes: self.bytes * times, reals: self.reals * times, sequence: self.sequence.repeated(times), ..self }
    }

    /// Marks a type of which some bit patterns are invalid, so that MPI never writes into it.
    pub(crate) const fn validated(self) -> Self {
        Self { in_memory_order: false, ..self }
    }

    /// Whether the memory of an `E` is its packed form, and every bit pattern is a valid `E`.
    pub const fn is_packed<E: super::Element>() -> bool {
        E::SIGNATURE.in_memory_order && E::SIGNATURE.bytes == size_of::<E>()
    }

    /// Whether the element holds a `Real` or a `Dual`.
    pub const fn has_derivatives(&self) -> bool {
        self.real_words + self.dual_words > 0
    }
}
