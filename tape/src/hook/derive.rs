//! What the code of the derive macros names. It is no part of the stable API.

use std::any::{Any, type_name};

pub use crate::containers::Container;
#[cfg(feature = "serde")]
pub use crate::containers::{SerdeField, ThroughSerde};
pub use crate::scalar::data::{Reader, Signature, Writer};
pub use crate::scalar::shape::{FieldMap, FieldVisit};
pub use crate::scalar::structure::{Description, Flaw, Source, Visitor, VisitorMut, Walked};
pub use crate::scalar::{Element, Scalar, Shape, Structure};
pub use crate::{__lone_data as lone_data, __shape_methods as shape_methods};

/// Maps a field's scalars. `Mapped` is `F::With<T>`, which the compiler cannot see while the scalar is generic.
#[inline]
pub fn map_field<F: Shape, T: Scalar, Mapped: 'static>(
    field: &F,
    f: &mut impl FnMut(F::Scalar) -> T,
    fields: &mut FieldMap<'_>,
) -> Mapped {
    let mapped: &mut dyn Any = &mut Some(F::map_leaves(field, f, fields));
    mapped.downcast_mut().and_then(Option::take).unwrap_or_else(|| {
        panic!(
            "a field of type `{}` maps to `{}`, and not to `{}`",
            type_name::<F>(),
            type_name::<F::With<T>>(),
            type_name::<Mapped>()
        )
    })
}

/// Writes an enum without fields.
#[inline]
pub fn write_variant(index: usize, writer: &mut impl Writer) {
    writer.plain(index as u32);
}

/// Reads one of these values of an enum without fields.
#[inline]
pub fn read_variant<'a, E>(variants: &'a [E], reader: &mut impl Reader) -> &'a E {
    let index: u32 = reader.plain();
    variants.get(index as usize).unwrap_or_else(|| {
        panic!("the two sides used different types: {index} arrived, which is no variant of `{}`", type_name::<E>())
    })
}
