//! Plain fields that serde carries, as CBOR: it keeps NaN and infinity, and its reader limits its own depth.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::scalar::structure::{Description, Flaw, Source, Visitor, Walked};

/// What a field marked `#[ampi(serde)]` must be.
pub trait SerdeField: Serialize + DeserializeOwned {}

impl<F: Serialize + DeserializeOwned> SerdeField for F {}

/// The functions of [`Structure`](super::Structure), for such a field. It belongs to the outline whole.
pub struct ThroughSerde<F>(PhantomData<F>);

#[allow(missing_docs)]
impl<F: SerdeField> ThroughSerde<F> {
    pub fn describe_type(description: &mut Description) {
        description.group("serde", |_| ());
    }

    pub fn visit_parts<'a>(field: &F, visitor: &mut impl Visitor<'a>) -> Walked {
        let mut bytes = Vec::new();
        ciborium::into_writer(field, &mut bytes).map_err(flaw)?;
        visitor.outline().text(&bytes)
    }

    pub fn read_parts<'a>(source: &mut impl Source<'a>) -> Walked<F> {
        ciborium::from_reader(source.cursor().text()?).map_err(flaw)
    }
}

fn flaw(error: impl ToString) -> Flaw {
    Flaw::Serde(error.to_string().into())
}
