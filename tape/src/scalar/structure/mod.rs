//! Data of varying size, and how it is taken apart and put together.
//!
//! A structure has a *skeleton* (lengths, variants, texts, keys and serde fields, as bytes) and a *content* (its
//! elements, which the caller packs). Walking it gives the two; reading needs both.

mod description;
mod limits;
mod skeleton;
mod skeleton_reader;
pub use description::Description;
pub use limits::{Flaw, Walked};
pub use skeleton::Skeleton;
pub use skeleton_reader::SkeletonReader;

use crate::scalar::Element;
use crate::scalar::data::Reader;

/// Data whose size may vary, and which is sent by the calls that end in `_structure`.
///
/// These are structures: every [`Element`]; `String` and `char`; `Vec`, `VecDeque`, slices, arrays, tuples, `Option`
/// and `Box` of structures; the standard maps and sets, with keys that are `Ord`; and a struct or enum with
/// [`#[derive(Structure)]`](derive@crate::Structure), which may be recursive. Implement it with the derive only.
///
/// ```
/// use ampi_tape::{Structure, Tape};
///
/// #[derive(Structure, Debug, PartialEq)]
/// # #[ampi(crate = ampi_tape)]
/// struct Tree<T> {
///     name: String,
///     weight: T,
///     children: Vec<Tree<T>>,
/// }
///
/// let leaf = |weight| Tree { name: "leaf".into(), weight, children: vec![] };
/// let tape = Tape::new();
/// let tree = tape.input(&Tree { name: "root".into(), weight: 2.0, children: vec![leaf(3.0)] });
/// let gradient = tape.gradient(tree.weight * tree.children[0].weight)?;
/// assert_eq!(gradient.of(&tree)?.children, [leaf(2.0)]);
/// # Ok::<(), ampi_tape::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    note = "derive `Structure` or `Element` for it; a plain field of another crate's type takes `#[ampi(serde)]`"
)]
pub trait Structure: 'static {
    #[doc(hidden)]
    fn describe_type(description: &mut Description);

    #[doc(hidden)]
    fn visit_parts<'a>(this: &'a Self, visitor: &mut impl Visitor<'a>) -> Walked;

    /// Visits the same elements in the same order. It checks no limit, so `visit_parts` comes first.
    #[doc(hidden)]
    fn visit_parts_mut<'a>(this: &'a mut Self, visitor: &mut impl VisitorMut<'a>);

    #[doc(hidden)]
    fn read_parts<'a>(source: &mut impl Source<'a>) -> Walked<Self>
    where
        Self: Sized;

    /// Elements override this and the next two, so that a whole slice is packed in one call.
    #[doc(hidden)]
    #[inline]
    fn visit_slice<'a>(items: &'a [Self], visitor: &mut impl Visitor<'a>) -> Walked
    where
        Self: Sized,
    {
        items.iter().try_for_each(|item| Self::visit_parts(item, visitor))
    }

    #[doc(hidden)]
    #[inline]
    fn visit_slice_mut<'a>(items: &'a mut [Self], visitor: &mut impl VisitorMut<'a>)
    where
        Self: Sized,
    {
        items.iter_mut().for_each(|item| Self::visit_parts_mut(item, visitor));
    }

    #[doc(hidden)]
    fn read_vec<'a>(count: usize, source: &mut impl Source<'a>) -> Walked<Vec<Self>>
    where
        Self: Sized,
    {
        // The count comes from a message and may be wrong, so little memory is reserved before the items have been read.
        const FIRST_BYTES: usize = 1 << 16;
        let mut items = Vec::with_capacity(count.min(FIRST_BYTES / size_of::<Self>().max(1)));
        for _ in 0..count {
            items.push(Self::read_parts(source)?);
        }
        Ok(items)
    }
}

/// Takes a structure apart.
pub trait Visitor<'a> {
    /// Where all but the content goes.
    fn skeleton(&mut self) -> &mut Skeleton;
    /// Takes the next part of the content.
    fn elements<E: Element>(&mut self, elements: &'a [E]);
}

/// Overwrites a structure's content.
pub trait VisitorMut<'a> {
    /// Takes the next part of the content.
    fn elements<E: Element>(&mut self, elements: &'a mut [E]);
}

/// Supplies the parts of a structure.
pub trait Source<'a> {
    /// Where all but the content comes from.
    fn skeleton(&mut self) -> &mut SkeletonReader<'a>;
    /// A reader of the next `count` elements, if there are so many.
    fn elements<E: Element>(&mut self, count: usize) -> Walked<&mut impl Reader>;
}

/// Implements `Structure` for an element that is not taken apart.
#[doc(hidden)]
#[macro_export]
macro_rules! __lone_structure {
    ([$($generics:tt)*] $element:ty [$($bounds:tt)*]) => {
        impl<$($generics)*> $crate::Structure for $element where $($bounds)* {
            fn describe_type(description: &mut $crate::__derive::Description) {
                description.element::<Self>();
            }

            #[inline]
            fn visit_parts<'a>(this: &'a Self, visitor: &mut impl $crate::__derive::Visitor<'a>) -> $crate::__derive::Walked {
                <Self as $crate::Structure>::visit_slice(::core::slice::from_ref(this), visitor)
            }

            #[inline]
            fn visit_parts_mut<'a>(this: &'a mut Self, visitor: &mut impl $crate::__derive::VisitorMut<'a>) {
                visitor.elements(::core::slice::from_mut(this));
            }

            #[inline]
            fn read_parts<'a>(source: &mut impl $crate::__derive::Source<'a>) -> $crate::__derive::Walked<Self> {
                source.elements::<Self>(1).map(<Self as $crate::Element>::read_fields)
            }

            #[inline]
            fn visit_slice<'a>(items: &'a [Self], visitor: &mut impl $crate::__derive::Visitor<'a>) -> $crate::__derive::Walked {
                visitor.elements(items);
                ::core::result::Result::Ok(())
            }

            #[inline]
            fn visit_slice_mut<'a>(items: &'a mut [Self], visitor: &mut impl $crate::__derive::VisitorMut<'a>) {
                visitor.elements(items);
            }

            #[inline]
            fn read_vec<'a>(
                count: usize,
                source: &mut impl $crate::__derive::Source<'a>,
            ) -> $crate::__derive::Walked<::std::vec::Vec<Self>> {
                let reader = source.elements::<Self>(count)?;
                ::core::result::Result::Ok((0..count).map(|_| <Self as $crate::Element>::read_fields(reader)).collect())
            }
        }
    };
}
