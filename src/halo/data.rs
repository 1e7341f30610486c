//! What a halo can be exchanged in.

use ampi_tape::{Element, Field, Scalar};

use crate::error::Result;
use crate::request::Private;
use crate::wire::Layout;

/// What a [`Halo`](super::Halo) exchanges parts of: a [`Field`], a slice, an array or a `Vec`.
#[diagnostic::on_unimplemented(message = "a halo takes a `Field`, a slice, an array or a `Vec`, but got `{Self}`")]
pub trait HaloData: Sealed {}

#[diagnostic::do_not_recommend]
impl<D: Sealed + ?Sized> HaloData for D {}

pub trait Sealed {
    type Item: Element;

    fn pack(this: &Self, layout: &Layout, _: Private) -> Result<Vec<Self::Item>>;

    /// A buffer to receive what [`unpack`](Self::unpack) takes, if that will succeed.
    fn room(this: &Self, layout: &Layout, _: Private) -> Result<Vec<Self::Item>>;

    fn unpack(this: &mut Self, layout: &Layout, packed: &[Self::Item], _: Private) -> Result<()>;
}

impl<T: Scalar, const W: usize> Sealed for Field<T, W> {
    type Item = [T; W];

    fn pack(this: &Self, layout: &Layout, _: Private) -> Result<Vec<[T; W]>> {
        Ok(this.get(layout)?)
    }

    fn room(this: &Self, layout: &Layout, _: Private) -> Result<Vec<[T; W]>> {
        layout.check_receiving(this.len()).map(|()| vec![[T::zero(); W]; layout.count()])
    }

    fn unpack(this: &mut Self, layout: &Layout, packed: &[[T; W]], _: Private) -> Result<()> {
        Ok(this.set(layout, packed)?)
    }
}

macro_rules! like_slices {
    ($([$($generics:tt)*] $container:ty),*) => {$(
        impl<E: Element, $($generics)*> Sealed for $container {
            type Item = E;

            fn pack(this: &Self, layout: &Layout, _: Private) -> Result<Vec<E>> {
                layout.check_fit(this.len()).and_then(|()| layout.pack(this))
            }

            fn room(this: &Self, layout: &Layout, _: Private) -> Result<Vec<E>> {
                layout.check_receiving(this.len()).and_then(|()| layout.pack(this))
            }

            fn unpack(this: &mut Self, layout: &Layout, packed: &[E], _: Private) -> Result<()> {
                layout.check_fit(this.len()).and_then(|()| layout.unpack(packed, this))
            }
        }
    )*};
}
like_slices!([] [E], [] Vec<E>, [const N: usize] [E; N]);
