//! The wire format: how values are packed into a message, and how they get their tape slots when they arrive.
//!
//! `README.md` in this folder explains it, with an example.

mod layout;
mod pack;
mod runs;
mod stamp;
mod structure;
mod whole;

pub use layout::{Laid, Layout};
pub(crate) use pack::{Items, ItemsMut, Packer, Unpacker, blank, check_writable, direct_bytes, direct_bytes_mut};
pub(crate) use runs::{Run, add_to_slots, check_reals, has_active, push_run, read_slots};
pub(crate) use stamp::{Form, Origin, RecordingId, Stamp, message_bytes, scalar_name};
pub(crate) use structure::{ContentSize, Measured, build_structure, overwrite_content, pieces_of, pieces_of_mut};

pub(crate) use whole::{identifiers, read_whole, whole_size, write_whole};

/// A hash of a text that is the same on every rank.
pub(crate) fn mix_text(text: &str) -> u64 {
    xxhash_rust::xxh3::xxh3_64(text.as_bytes())
}

/// A hash of a few words that is the same on every rank.
#[inline]
pub(crate) fn mix<const N: usize>(words: [u64; N]) -> u64 {
    words.into_iter().fold(N as u64, |hash, word| {
        let wide = u128::from(hash ^ 0x9e37_79b9_7f4a_7c15) * u128::from(word ^ 0xd6e8_feb8_6659_fd93);
        (wide as u64 ^ (wide >> 64) as u64).wrapping_add(word)
    })
}
