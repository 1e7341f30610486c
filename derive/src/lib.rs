//! The derive macros of ampi. Use them through `ampi` or `ampi-tape`, whose traits of the same names have examples.

mod element;
mod item;
mod shape;
mod structure;

use item::Item;
use proc_macro::TokenStream;
use syn::DeriveInput;

/// Makes a `Copy` struct of elements, or an enum without fields, an `Element` and a `Structure`. A struct that is
/// generic over its scalar becomes a `Shape` too.
///
/// The scalar is the only type parameter or, of several, the one bounded by `Scalar` or `Float`.
///
/// | Attribute of the type | Meaning |
/// |---|---|
/// | `#[ampi(no_scalar)]` | no parameter is the scalar, so the type is no `Shape` |
/// | `#[ampi(crate = ampi_tape)]` | where ampi's traits are, if not in `ampi` |
#[proc_macro_derive(Element, attributes(ampi))]
pub fn derive_element(input: TokenStream) -> TokenStream {
    expand(input, |item| Ok([element::implement(item)?, shape::implement(item, shape::Bounds::OnFields)?]))
}

/// Makes a struct or enum of varying size a `Structure`. One that is generic over its scalar becomes a `Shape` too.
///
/// It takes the attributes of [`Element`](derive@Element). A plain field marked `#[ampi(serde)]` travels through its
/// `Serialize` and `Deserialize`, with the feature `serde`.
#[proc_macro_derive(Structure, attributes(ampi))]
pub fn derive_structure(input: TokenStream) -> TokenStream {
    expand(input, |item| Ok([structure::implement(item), shape::implement(item, shape::Bounds::OnScalar)?]))
}

/// Makes a struct or enum that is generic over its scalar a `Shape`, without making it sendable.
///
/// It takes the attributes of [`Element`](derive@Element). Fields whose types do not name the scalar are cloned.
#[proc_macro_derive(Shape, attributes(ampi))]
pub fn derive_shape(input: TokenStream) -> TokenStream {
    expand(input, |item| match item.scalar {
        Some(_) => Ok([shape::implement(item, shape::Bounds::OnScalar)?]),
        None => Err(syn::Error::new_spanned(item.name, "a `Shape` is generic over one scalar: write `<T: Scalar>`")),
    })
}

fn expand<const N: usize>(
    input: TokenStream,
    implement: impl FnOnce(&Item<'_>) -> syn::Result<[proc_macro2::TokenStream; N]>,
) -> TokenStream {
    let implementations = syn::parse::<DeriveInput>(input).and_then(|input| implement(&Item::parse(&input)?));
    implementations.map_or_else(syn::Error::into_compile_error, proc_macro2::TokenStream::from_iter).into()
}
