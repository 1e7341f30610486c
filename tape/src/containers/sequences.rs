//! [`Structure`] for sequences and texts.

use std::collections::VecDeque;

use crate::scalar::structure::{Description, Flaw, Source, Structure, Visitor, VisitorMut, Walked};

impl<S: Structure> Structure for [S] {
    fn describe_type(description: &mut Description) {
        description.group("sequence", S::describe_type);
    }

    #[inline]
    fn visit_parts<'a>(this: &'a Self, visitor: &mut impl Visitor<'a>) -> Walked {
        visitor.skeleton().length::<S>(this.len())?;
        S::visit_slice(this, visitor)
    }

    #[inline]
    fn visit_parts_mut<'a>(this: &'a mut Self, visitor: &mut impl VisitorMut<'a>) {
        S::visit_slice_mut(this, visitor);
    }
}

fn read_sequence<'a, S: Structure>(source: &mut impl Source<'a>) -> Walked<Vec<S>> {
    S::read_vec(source.skeleton().length::<S>()?, source)
}

impl Structure for str {
    fn describe_type(description: &mut Description) {
        description.group("text", |_| ());
    }

    fn visit_parts<'a>(this: &'a Self, visitor: &mut impl Visitor<'a>) -> Walked {
        visitor.skeleton().text(this.as_bytes())
    }

    fn visit_parts_mut<'a>(_: &'a mut Self, _: &mut impl VisitorMut<'a>) {}
}

fn read_text<'a>(source: &mut impl Source<'a>) -> Walked<&'a str> {
    str::from_utf8(source.skeleton().text()?).map_err(|_| Flaw::Malformed("a text is not UTF-8"))
}

/// A type that owns a slice or a text travels as that.
macro_rules! owner {
    ([$($generics:tt)*] $owner:ty, $owned:ty, $read:ident) => {
        impl<$($generics)*> Structure for $owner {
            fn describe_type(description: &mut Description) {
                <$owned>::describe_type(description);
            }

            #[inline]
            fn visit_parts<'a>(this: &'a Self, visitor: &mut impl Visitor<'a>) -> Walked {
                <$owned>::visit_parts(this, visitor)
            }

            #[inline]
            fn visit_parts_mut<'a>(this: &'a mut Self, visitor: &mut impl VisitorMut<'a>) {
                <$owned>::visit_parts_mut(this, visitor);
            }

            fn read_parts<'a>(source: &mut impl Source<'a>) -> Walked<Self> {
                $read(source).map(Self::from)
            }
        }
    };
}

owner!([S: Structure] Vec<S>, [S], read_sequence);
owner!([S: Structure] Box<[S]>, [S], read_sequence);
owner!([] String, str, read_text);
owner!([] Box<str>, str, read_text);

impl<S: Structure> Structure for VecDeque<S> {
    fn describe_type(description: &mut Description) {
        <[S]>::describe_type(description);
    }

    fn visit_parts<'a>(this: &'a Self, visitor: &mut impl Visitor<'a>) -> Walked {
        visitor.skeleton().length::<S>(this.len())?;
        let (front, back) = this.as_slices();
        S::visit_slice(front, visitor)?;
        S::visit_slice(back, visitor)
    }

    fn visit_parts_mut<'a>(this: &'a mut Self, visitor: &mut impl VisitorMut<'a>) {
        S::visit_slice_mut(this.make_contiguous(), visitor);
    }

    fn read_parts<'a>(source: &mut impl Source<'a>) -> Walked<Self> {
        read_sequence(source).map(Self::from)
    }
}

impl<S: Structure, const N: usize> Structure for [S; N] {
    fn describe_type(description: &mut Description) {
        description.repeated(N, S::describe_type);
    }

    #[inline]
    fn visit_parts<'a>(this: &'a Self, visitor: &mut impl Visitor<'a>) -> Walked {
        S::visit_slice(this, visitor)
    }

    #[inline]
    fn visit_parts_mut<'a>(this: &'a mut Self, visitor: &mut impl VisitorMut<'a>) {
        S::visit_slice_mut(this, visitor);
    }

    fn read_parts<'a>(source: &mut impl Source<'a>) -> Walked<Self> {
        let mut items = [const { None }; N];
        for item in &mut items {
            *item = Some(S::read_parts(source)?);
        }
        Ok(items.map(|item| item.expect("all have been read")))
    }

    #[inline]
    fn visit_slice<'a>(items: &'a [Self], visitor: &mut impl Visitor<'a>) -> Walked {
        S::visit_slice(items.as_flattened(), visitor)
    }

    #[inline]
    fn visit_slice_mut<'a>(items: &'a mut [Self], visitor: &mut impl VisitorMut<'a>) {
        S::visit_slice_mut(items.as_flattened_mut(), visitor);
    }
}
