//! Lets serde carry scalars with their derivatives: `#[serde(with = "ampi::with_derivatives")]`.
//!
//! The field is a scalar, or arrays or a `Vec` of them. It is written as the 64-bit words that it has in memory. A `Real`
//! that is read back on any rank of the same recording is the same variable; anywhere else it is a constant. To store
//! results, write their [`values`](crate::values) instead.
//!
//! ```
//! use ampi_tape::{Real, Tape, with_derivatives};
//!
//! #[derive(serde::Serialize, serde::Deserialize)]
//! struct Particle {
//!     name: String,
//!     #[serde(with = "with_derivatives")]
//!     position: [Real; 2],
//! }
//!
//! let tape = Tape::new();
//! let position = tape.input(&[2.0, 3.0]);
//! let text = serde_json::to_string(&Particle { name: "dust".into(), position })?;
//! let Particle { position: [x, y], .. } = serde_json::from_str(&text)?;
//! assert_eq!(tape.gradient(x * y)?.of(&position)?, [3.0, 2.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use bytemuck::{Pod, try_cast_slice};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use self::sealed::Words;
use crate::scalar::Scalar;

mod sealed {
    /// What is made of scalars alone.
    pub trait Words: Sized {
        fn words(&self) -> &[u64];
        fn from_words(words: &[u64]) -> Option<Self>;
    }
}

fn only<P: Pod>(words: &[u64]) -> Option<P> {
    bytemuck::try_pod_read_unaligned(bytemuck::cast_slice(words)).ok()
}

impl<T: Scalar + Pod> Words for T {
    fn words(&self) -> &[u64] {
        bytemuck::cast_slice(std::slice::from_ref(self))
    }

    fn from_words(words: &[u64]) -> Option<Self> {
        only(words)
    }
}

impl<W: Words + Pod, const N: usize> Words for [W; N] {
    fn words(&self) -> &[u64] {
        bytemuck::cast_slice(self)
    }

    fn from_words(words: &[u64]) -> Option<Self> {
        only(words)
    }
}

impl<W: Words + Pod> Words for Vec<W> {
    fn words(&self) -> &[u64] {
        bytemuck::cast_slice(self)
    }

    fn from_words(words: &[u64]) -> Option<Self> {
        try_cast_slice(words).ok().map(<[W]>::to_vec)
    }
}

/// Writes the scalars in `field`, with their identifiers and tangents.
pub fn serialize<W: Words, S: Serializer>(field: &W, serializer: S) -> Result<S::Ok, S::Error> {
    field.words().serialize(serializer)
}

/// Reads what [`serialize`] wrote for the same type.
pub fn deserialize<'de, W: Words, D: Deserializer<'de>>(deserializer: D) -> Result<W, D::Error> {
    let words = Vec::<u64>::deserialize(deserializer)?;
    let refusal = || D::Error::custom(format_args!("{} words make no `{}`", words.len(), std::any::type_name::<W>()));
    W::from_words(&words).ok_or_else(refusal)
}
