//! What a halo can be exchanged in.

use ampi_tape::{Element, Field, Scalar};

use crate::error::Result;
use crate::wire::Layout;

/// What a [`Halo`](super::Halo) exchanges parts of: a [`Field`], a slice, an array or a `Vec`.
pub trait HaloData: Sealed {}

impl<D: Sealed + ?Sized> HaloData for D {}

pub trait Sealed {
    type Item: Element;

    fn pack(this: &Self, layout: &Layout) -> Result<Vec<Self::Item>>;

    /// A buffer to receive what [`unpack`](Self::unpack) takes, if that will succeed.
    fn room(this: &Self, layout: &Layout) -> Result<Vec<Self::Item>>;

    fn unpack(this: &mut Self, layout: &Layout, packed: &[Self::Item]) -> Result<()>;
}

impl<T: Scalar, const W: usize> Sealed for Field<T, W> {
    type Item = [T; W];

    fn pack(this: &Self, layout: &Layout) -> Result<Vec<[T; W]>> {
        Ok(this.get(layout)?)
    }

    fn room(this: &Self, layout: &Layout) -> Result<Vec<[T; W]>> {
        layout.check_receiving(this.len()).map(|()| vec![[T::zero(); W]; layout.count()])
    }

    fn unpack(this: &mut Self, layout: &Layout, packed: &[[T; W]]) -> Result<()> {
        Ok(this.set(layout, packed)?)
    }
}

macro_rules! like_slices {
    ($([$($generics:tt)*] $container:ty),*) => {$(
        impl<E: Element, $($generics)*> Sealed for $container {
            type Item = E;

            fn pack(this: &Self, layout: &Layout) -> Result<Vec<E>> {
                layout.check_fit(this.len()).and_then(|()| layout.pack(this))
            }

            fn room(this: &Self, layout: &Layout) -> Result<Vec<E>> {
                layout.check_receiving(this.len()).and_then(|()| layout.pack(this))
            }

            fn unpack(this: &mut Self, layout: &Layout, packed: &[E]) -> Result<()> {
                layout.check_fit(this.len()).and_then(|()| layout.unpack(packed, this))
            }
        }
    )*};
}
like_slices!([] [E], [] Vec<E>, [const N: usize] [E; N]);
