//! The header of every message that holds a `Real` or a `Dual`.

use ampi_tape::hook::Signature;

use super::{check_reals, mix};
use crate::error::{Result, ensure, error};

/// The name of a recording, which is the same on all its ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub(crate) struct RecordingId {
    /// The id of the communicator that it was made on.
    pub comm_id: u64,
    /// It counts the recordings on that communicator, from 1.
    pub number: u32,
}

/// The send that an active message came from, to which its adjoint must go back.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub recording: RecordingId,
    /// A world rank.
    pub sender: u32,
    /// It counts the sender's active messages, from 1.
    pub message: u64,
}

/// Marks a message that holds a structure, or only its content. These are the top bits of `Stamp::scalar[0]`.
#[derive(Clone, Copy)]
#[repr(u32)]
pub(crate) enum Form {
    Structure = 1 << 31,
    Content = 1 << 30,
}

#[derive(Clone, Copy)]
pub(crate) struct Stamp {
    /// The words in the value of a `Real`, and in a `Dual`. Each is 0 if the message has no such scalar.
    scalar: [u32; 2],
    /// The hash of the flattened types.
    types: u64,
    /// `None` for a message of constants.
    pub origin: Option<Origin>,
}

impl Stamp {
    pub const BYTES: usize = 56;
    /// A signalling NaN, which no arithmetic produces.
    const MARK: u64 = 0x7ff4_616d_7069_0001;

    pub fn new(item: &Signature, count: usize, origin: Option<Origin>) -> Self {
        Self { scalar: scalar_of(item), types: item.sequence.repeated(count).hash, origin }
    }

    /// For a whole structure, or its content alone, whose types have this hash.
    pub fn of_form(form: Form, scalars: &Signature, types: u64, origin: Option<Origin>) -> Self {
        let [reals, duals] = scalar_of(scalars);
        Self { scalar: [reals | form as u32, duals], types, origin }
    }

    /// Checks that `bytes`, from `source`, begin with a stamp that has this one's form and scalar.
    pub fn read_like(&self, bytes: &[u8], source: usize) -> Result<Self> {
        match Self::read(bytes) {
            Some(stamp) if stamp.scalar == self.scalar => Ok(stamp),
            other => {
                let (sent, wanted) = (other.map_or("plain data".into(), |it| it.scalar_name()), self.scalar_name());
                Err(error!(TypeMismatch, "rank {source} sent {sent}, and this side receives {wanted}"))
            }
        }
    }

    pub fn has_types_of(&self, other: &Self) -> bool {
        self.types == other.types
    }

    pub fn write(&self, bytes: &mut [u8]) {
        let join = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        let [comm_id, recording, message] = self
            .origin
            .map_or([0; 3], |from| [from.recording.comm_id, join(from.recording.number, from.sender), from.message]);
        let words = [Self::MARK, join(self.scalar[0], self.scalar[1]), self.types, comm_id, recording, message];
        let (fields, check) = bytes[..Self::BYTES].split_at_mut(size_of_val(&words));
        fields.copy_from_slice(bytemuck::bytes_of(&words));
        check.copy_from_slice(&mix(words).to_ne_bytes());
    }

    /// Whether `bytes` begin with a stamp's first word. Plain data may too: only [`read`](Self::read) can tell.
    #[inline]
    pub fn begins(bytes: &[u8]) -> bool {
        bytes.starts_with(&Self::MARK.to_ne_bytes())
    }

    /// The stamp at the start of `bytes`, if its mark and its check word are right.
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let [words @ .., check]: [u64; 7] = bytemuck::pod_read_unaligned(bytes.get(..Self::BYTES)?);
        let [mark, scalar, types, comm_id, recording, message] = words;
        let (recording, sender) = (RecordingId { comm_id, number: recording as u32 }, (recording >> 32) as u32);
        let origin = (message != 0).then_some(Origin { recording, sender, message });
        (mark == Self::MARK && check == mix(words)).then_some(Self {
            scalar: [scalar as u32, (scalar >> 32) as u32],
            types,
            origin,
        })
    }

    pub fn has_scalar(&self, item: &Signature) -> bool {
        self.scalar == scalar_of(item)
    }

    pub fn scalar_name(&self) -> String {
        name(self.scalar)
    }

    pub fn has_types(&self, item: &Signature, count: usize) -> bool {
        self.types == item.sequence.repeated(count).hash
    }
}

/// The bytes of a message of so many items, with its stamp if it has one.
pub(crate) fn message_bytes(item: &Signature, count: usize) -> Result<usize> {
    check_reals(count.saturating_mul(item.reals))?;
    let size = count.saturating_mul(item.bytes).saturating_add(if item.has_derivatives() { Stamp::BYTES } else { 0 });
    ensure!(isize::try_from(size).is_ok(), TooLarge, "{count} elements are more than memory can hold");
    Ok(size)
}

fn scalar_of(item: &Signature) -> [u32; 2] {
    [item.real_words as u32, item.dual_words as u32]
}

fn name(scalar: [u32; 2]) -> String {
    let inside = |form: Form| name([scalar[0] & !(form as u32), scalar[1]]);
    match scalar {
        [words, _] if words & Form::Structure as u32 != 0 => format!("a structure of {}", inside(Form::Structure)),
        [words, _] if words & Form::Content as u32 != 0 => {
            format!("a structure's content of {}", inside(Form::Content))
        }
        [0, 0] => "plain data".into(),
        [0, 2] => "Dual".into(),
        [0, words] => format!("Dual of {words} words"),
        [1, _] => "Real".into(),
        [words, _] => format!("Real<Dual> of {words} words"),
    }
}

/// What an element is made of, for a message to the user.
pub(crate) fn scalar_name(item: &Signature) -> String {
    match item.basic {
        Some(basic) if !item.has_derivatives() => format!("{basic:?}").to_lowercase(),
        _ => name(scalar_of(item)),
    }
}
