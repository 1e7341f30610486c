//! Plain fields that serde carries, as CBOR.
//!
//! CBOR keeps NaN, infinity, 128-bit integers and keys of any type, and ciborium's reader limits its own depth. But
//! ciborium writes `Some(None)` as it does `None`, and a hash map in an order that differs between equal maps. So a
//! field is first turned into a tree of CBOR values by [`encode`], which mends both, and [`decode`] reads that tree.

mod decode;
mod encode;

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::scalar::structure::{Description, Flaw, Source, Visitor, Walked};

/// What a field marked `#[ampi(serde)]` must be.
pub trait SerdeField: Serialize + DeserializeOwned {}

impl<F: Serialize + DeserializeOwned> SerdeField for F {}

/// The functions of [`Structure`](crate::Structure), for such a field. All of it goes into the skeleton.
pub struct ThroughSerde<F>(PhantomData<F>);

#[allow(missing_docs)]
impl<F: SerdeField> ThroughSerde<F> {
    pub fn describe_type(description: &mut Description) {
        description.group("serde", |_| ());
    }

    pub fn visit_parts<'a>(field: &F, visitor: &mut impl Visitor<'a>) -> Walked {
        visitor.skeleton().text(&encode::bytes(&encode::tree(field).map_err(flaw)?))
    }

    pub fn read_parts<'a>(source: &mut impl Source<'a>) -> Walked<F> {
        let tree = ciborium::from_reader(source.skeleton().text()?).map_err(flaw)?;
        F::deserialize(decode::Decoder(tree)).map_err(flaw)
    }
}

fn flaw(error: impl ToString) -> Flaw {
    Flaw::Serde(error.to_string().into())
}
