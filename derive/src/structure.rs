//! `Structure` for a struct or enum of structures.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;

use crate::item::{Field, Item, Variant, local};

pub fn implement(item: &Item<'_>) -> TokenStream {
    let Item { name, support, .. } = item;
    let [this, description, visitor, source] = ["this", "description", "visitor", "source"].map(local);
    let walker = |Field { ty, uses_serde, .. }: &Field<'_>| match uses_serde {
        true => quote_spanned!(ty.span()=> #support::ThroughSerde::<#ty>),
        false => quote_spanned!(ty.span()=> <#ty as #support::Structure>),
    };
    let count = item.variants.len();

    let describe = item.variants.iter().map(|variant| {
        let walkers = variant.fields.iter().map(walker);
        quote!(#description.group("variant", |#description| { #(#walkers::describe_type(#description);)* });)
    });
    let visit = item.matched(&this, |index, variant| {
        let (walkers, bindings) =
            (variant.fields.iter().map(walker), variant.fields.iter().map(|field| &field.binding));
        quote! {
            #support::Visitor::skeleton(#visitor).enter(#index, #count)?;
            #(#walkers::visit_parts(#bindings, #visitor)?;)*
        }
    });
    let visit_mut = item.matched(&this, |_, variant| {
        let fields = || variant.fields.iter().filter(|field| !field.uses_serde);
        let (walkers, bindings) = (fields().map(walker), fields().map(|field| &field.binding));
        quote!(#(#walkers::visit_parts_mut(#bindings, #visitor);)*)
    });
    let read = |variant: &Variant<'_>| {
        variant.built(|field| {
            let walker = walker(field);
            quote!(#walker::read_parts(#source)?)
        })
    };
    let (indices, reads) = (0..count, item.variants.iter().map(read));

    // Only the parameters are bounded, since bounds on the fields' types would be cyclic for a recursive type.
    let bounds = item.type_parameters().map(|parameter| match item.scalar == Some(parameter) {
        true => quote!(#parameter: #support::Element),
        false => quote!(#parameter: #support::Structure),
    });
    let serde_types = item.fields().filter(|field| field.uses_serde).map(|field| field.ty);
    let ((parameters, arguments, _), predicates) = (item.generics.split_for_impl(), item.predicates());
    quote! {
        #[automatically_derived]
        impl #parameters #support::Structure for #name #arguments
        where
            #predicates
            #(#bounds,)*
            #(#serde_types: #support::SerdeField,)*
        {
            fn describe_type(#description: &mut #support::Description) {
                #description.once::<Self>(|#description| { #(#describe)* });
            }

            fn visit_parts<'a>(#this: &'a Self, #visitor: &mut impl #support::Visitor<'a>) -> #support::Walked {
                #visit
                #support::Visitor::skeleton(#visitor).leave();
                ::core::result::Result::Ok(())
            }

            fn visit_parts_mut<'a>(#this: &'a mut Self, #visitor: &mut impl #support::VisitorMut<'a>) {
                #visit_mut
            }

            fn read_parts<'a>(#source: &mut impl #support::Source<'a>) -> #support::Walked<Self> {
                let #this = match #support::Source::skeleton(#source).enter(#count)? {
                    #(#indices => #reads,)*
                    _ => return ::core::result::Result::Err(#support::Flaw::Malformed("an enum has no such variant")),
                };
                #support::Source::skeleton(#source).leave();
                ::core::result::Result::Ok(#this)
            }
        }
    }
}
