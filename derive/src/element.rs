//! `Element` for a struct of elements, or an enum without fields.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Error, Result};

use crate::item::{Field, Item, local};

pub fn implement(item: &Item<'_>) -> Result<TokenStream> {
    if let Some(field) = item.fields().find(|field| item.is_enum || field.uses_serde) {
        return Err(Error::new_spanned(field.ty, "this field makes the size vary: derive `Structure` instead"));
    }
    let Item { name, support, .. } = item;
    let [this, writer, reader] = ["this", "writer", "reader"].map(local);
    let (signature, write, read) = if item.is_enum {
        let count = item.variants.len();
        let index = item.matched(&this, |index, _| quote!(#index));
        let variants = item.variants.iter().map(|variant| variant.built(|_| TokenStream::new()));
        (
            quote!(#support::Signature::variants(#count)),
            quote!(#support::write_variant(#index, #writer)),
            quote!(*#support::read_variant(const { &[#(#variants),*] }, #reader)),
        )
    } else {
        let (members, types): (Vec<&syn::Member>, Vec<&syn::Type>) =
            item.fields().map(|Field { member, ty, .. }| (member, *ty)).unzip();
        (
            quote!(#support::Signature::EMPTY #(.field::<#types>(::core::mem::offset_of!(Self, #members)))*),
            quote!(#(<#types as #support::Element>::write_fields(&#this.#members, #writer);)*),
            item.variants[0].built(|Field { ty, .. }| quote!(<#ty as #support::Element>::read_fields(#reader))),
        )
    };

    let (parameters, arguments, _) = item.generics.split_for_impl();
    // The macro wants them without their angle brackets, and without defaults.
    let mut bare_parameters: Vec<_> = quote!(#parameters).into_iter().skip(1).collect();
    bare_parameters.pop();
    let (predicates, types) = (item.predicates(), item.fields().map(|field| field.ty));
    let bounds = quote! {
        #predicates
        #(#types: #support::Element,)*
        #name #arguments: ::core::marker::Copy + ::core::marker::Send + ::core::marker::Sync + 'static
    };
    Ok(quote! {
        #support::lone_data!([#(#bare_parameters)*] #name #arguments [#bounds]);

        // The signature lists every field that is written, in that order and with its true offset.
        #[automatically_derived]
        unsafe impl #parameters #support::Element for #name #arguments where #bounds {
            const SIGNATURE: #support::Signature = #signature;

            #[inline]
            fn write_fields(#this: &Self, #writer: &mut impl #support::Writer) {
                #write
            }

            #[inline]
            fn read_fields(#reader: &mut impl #support::Reader) -> Self {
                #read
            }
        }
    })
}
