//! [`Structure`] for `Option`, `Box`, tuples and `char`.

use crate::scalar::structure::{Description, Flaw, Source, Structure, Visitor, VisitorMut, Walked};

impl<S: Structure> Structure for Option<S> {
    fn describe_type(description: &mut Description) {
        description.group("option", S::describe_type);
    }

    #[inline]
    fn visit_parts<'a>(this: &'a Self, visitor: &mut impl Visitor<'a>) -> Walked {
        visitor.skeleton().number(this.is_some().into());
        S::visit_slice(this.as_slice(), visitor)
    }

    #[inline]
    fn visit_parts_mut<'a>(this: &'a mut Self, visitor: &mut impl VisitorMut<'a>) {
        S::visit_slice_mut(this.as_mut_slice(), visitor);
    }

    fn read_parts<'a>(source: &mut impl Source<'a>) -> Walked<Self> {
        match source.skeleton().number()? {
            0 => Ok(None),
            1 => S::read_parts(source).map(Some),
            _ => Err(Flaw::Malformed("an `Option` is neither `Some` nor `None`")),
        }
    }
}

impl<S: Structure> Structure for Box<S> {
    fn describe_type(description: &mut Description) {
        S::describe_type(description);
    }

    #[inline]
    fn visit_parts<'a>(this: &'a Self, visitor: &mut impl Visitor<'a>) -> Walked {
        visitor.skeleton().boxed::<S>()?;
        S::visit_parts(this, visitor)
    }

    #[inline]
    fn visit_parts_mut<'a>(this: &'a mut Self, visitor: &mut impl VisitorMut<'a>) {
        S::visit_parts_mut(this, visitor);
    }

    fn read_parts<'a>(source: &mut impl Source<'a>) -> Walked<Self> {
        source.skeleton().boxed::<S>()?;
        S::read_parts(source).map(Box::new)
    }
}

impl Structure for char {
    fn describe_type(description: &mut Description) {
        description.group("char", |_| ());
    }

    fn visit_parts<'a>(this: &'a Self, visitor: &mut impl Visitor<'a>) -> Walked {
        visitor.skeleton().number(*this as usize);
        Ok(())
    }

    fn visit_parts_mut<'a>(_: &'a mut Self, _: &mut impl VisitorMut<'a>) {}

    fn read_parts<'a>(source: &mut impl Source<'a>) -> Walked<Self> {
        let code = u32::try_from(source.skeleton().number()?).ok();
        code.and_then(Self::from_u32).ok_or(Flaw::Malformed("a `char` is not Unicode"))
    }
}

macro_rules! tuples {
    ($(($($field:ident $index:tt),*))*) => {$(
        impl<$($field: Structure),*> Structure for ($($field,)*) {
            fn describe_type(description: &mut Description) {
                $($field::describe_type(description);)*
            }

            #[inline]
            fn visit_parts<'a>(this: &'a Self, visitor: &mut impl Visitor<'a>) -> Walked {
                $($field::visit_parts(&this.$index, visitor)?;)*
                Ok(())
            }

            #[inline]
            fn visit_parts_mut<'a>(this: &'a mut Self, visitor: &mut impl VisitorMut<'a>) {
                $($field::visit_parts_mut(&mut this.$index, visitor);)*
            }

            fn read_parts<'a>(source: &mut impl Source<'a>) -> Walked<Self> {
                Ok(($($field::read_parts(source)?,)*))
            }
        }
    )*};
}

tuples!((A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4) (A 0, B 1, C 2, D 3, E 4, F 5));
