//! `Shape` for a struct or enum that is generic over its scalar.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Error, GenericArgument, GenericParam, Ident, Index, PathArguments, Result, Type};

use crate::item::{Item, is_named, local, mentions};

/// What the generated `where` clause demands.
#[derive(PartialEq)]
pub enum Bounds {
    /// Only that the parameter is a `Scalar`. Bounds on the fields would be cyclic for a recursive type.
    OnScalar,
    /// Also that the fields are shapes. A type with other fields then still compiles, and is just no `Shape`.
    OnFields,
}

/// Where the scalars lie in a type.
enum ScalarPlaces<'a> {
    /// Nowhere.
    Plain,
    Scalar,
    Tuple(Vec<ScalarPlaces<'a>>),
    /// In the items of a container.
    Items(Box<ScalarPlaces<'a>>),
    /// Where its own `Shape` says.
    Shape(&'a Type),
}

impl<'a> ScalarPlaces<'a> {
    fn of(ty: &'a Type, scalar: &Ident) -> Result<Self> {
        let is_active = |ty: &Type| mentions(ty, &|word| word == scalar || word == "Self");
        Ok(match ty {
            _ if is_named(ty, scalar) => Self::Scalar,
            _ if !is_active(ty) && mentions(ty, &|word| word == "Real" || word == "Dual") => {
                let cause =
                    format!("this would count as plain beside `{scalar}`, and lose its derivative: write `{scalar}`");
                return Err(Error::new_spanned(ty, cause));
            }
            _ if !is_active(ty) => Self::Plain,
            Type::Group(group) => Self::of(&group.elem, scalar)?,
            Type::Paren(paren) => Self::of(&paren.elem, scalar)?,
            Type::Slice(slice) => Self::of(&slice.elem, scalar)?,
            Type::Array(array) => Self::Items(Self::of(&array.elem, scalar)?.into()),
            Type::Tuple(tuple) => {
                Self::Tuple(tuple.elems.iter().map(|ty| Self::of(ty, scalar)).collect::<Result<_>>()?)
            }
            // `Vec<(u32, T)>` is no `Shape`, because `u32` is none. So the generated code walks such a container itself.
            _ => match type_arguments(ty).find(|ty| is_active(ty)).map(|item| Self::of(item, scalar)).transpose()? {
                Some(item) if item.parts().iter().any(|part| matches!(part, Self::Plain)) => Self::Items(item.into()),
                _ => Self::Shape(ty),
            },
        })
    }

    /// The leaves of this tree.
    fn parts(&self) -> Vec<&Self> {
        match self {
            Self::Tuple(all_places) => all_places.iter().flat_map(Self::parts).collect(),
            Self::Items(item) => item.parts(),
            _ => vec![self],
        }
    }

    /// An expression for `f` applied to each scalar behind the reference `value`.
    fn map(&self, value: &dyn ToTokens, support: &TokenStream) -> TokenStream {
        let [f, fields, item] = ["f", "fields", "item"].map(local);
        match self {
            Self::Plain => quote!(::core::clone::Clone::clone(#value)),
            Self::Scalar => quote!(#f(*#value)),
            Self::Tuple(all_places) => {
                let parts =
                    all_places.iter().enumerate().map(|(index, places)| places.map(&part(value, index), support));
                quote!((#(#parts,)*))
            }
            Self::Items(places) => {
                let mapped = places.map(&item, support);
                quote!(#support::Container::map_items(#value, |#item| #mapped))
            }
            Self::Shape(ty) => quote_spanned!(ty.span()=> #support::map_field::<#ty, __Other, _>(#value, #f, #fields)),
        }
    }

    /// Statements that call `f` on each scalar behind the reference `value`.
    fn visit(&self, value: &dyn ToTokens, support: &TokenStream) -> TokenStream {
        let [f, fields, item] = ["f", "fields", "item"].map(local);
        match self {
            Self::Plain => TokenStream::new(),
            Self::Scalar => quote!(#f(*#value);),
            Self::Tuple(all_places) => all_places
                .iter()
                .enumerate()
                .map(|(index, places)| places.visit(&part(value, index), support))
                .collect(),
            Self::Items(places) => {
                let visited = places.visit(&item, support);
                quote!(for #item in #support::Container::items(#value) { #visited })
            }
            Self::Shape(ty) => {
                quote_spanned!(ty.span()=> <#ty as #support::Shape>::for_each_leaf(#value, #f, #fields);)
            }
        }
    }
}

fn part(tuple: &dyn ToTokens, index: usize) -> TokenStream {
    let index = Index::from(index);
    quote!((&#tuple.#index))
}

fn type_arguments(ty: &Type) -> impl Iterator<Item = &Type> {
    let last = if let Type::Path(ty) = ty { ty.path.segments.last() } else { None };
    let arguments = last.and_then(|last| match &last.arguments {
        PathArguments::AngleBracketed(arguments) => Some(&arguments.args),
        _ => None,
    });
    arguments
        .into_iter()
        .flatten()
        .filter_map(|argument| if let GenericArgument::Type(ty) = argument { Some(ty) } else { None })
}

/// Gives nothing for a type without a scalar.
pub fn implement(item: &Item<'_>, bounds: Bounds) -> Result<TokenStream> {
    let Item { name, support, scalar: Some(scalar), .. } = item else { return Ok(TokenStream::new()) };
    let all_places = item.fields().map(|field| ScalarPlaces::of(field.ty, scalar)).collect::<Result<Vec<_>>>()?;
    let [this, f, fields] = ["this", "f", "fields"].map(local);

    let mut remaining = all_places.iter();
    let map = item.matched(&this, |_, variant| {
        variant.built(|field| remaining.next().expect("each field was examined").map(&field.binding, support))
    });
    let mut remaining = all_places.iter();
    let visit = item.matched(&this, |_, variant| {
        variant.fields.iter().zip(&mut remaining).map(|(field, places)| places.visit(&field.binding, support)).collect()
    });

    let other_arguments = item.generics.params.iter().map(|parameter| match parameter {
        GenericParam::Type(parameter) if parameter.ident == **scalar => quote!(__Other),
        GenericParam::Type(parameter) => parameter.ident.to_token_stream(),
        GenericParam::Const(parameter) => parameter.ident.to_token_stream(),
        GenericParam::Lifetime(parameter) => parameter.lifetime.to_token_stream(),
    });
    let shapes = all_places.iter().flat_map(ScalarPlaces::parts).filter_map(|part| match part {
        ScalarPlaces::Shape(ty) if bounds == Bounds::OnFields => Some(ty),
        _ => None,
    });
    let plain_parameters = item.type_parameters().filter(|parameter| parameter != scalar);
    let ((parameters, arguments, _), predicates) = (item.generics.split_for_impl(), item.predicates());
    Ok(quote! {
        #[automatically_derived]
        impl #parameters #support::Shape for #name #arguments
        where
            #predicates
            #scalar: #support::Scalar,
            #(#plain_parameters: ::core::clone::Clone + 'static,)*
            #(#shapes: #support::Shape<Scalar = #scalar>,)*
        {
            type Scalar = #scalar;
            type With<__Other: #support::Scalar> = #name<#(#other_arguments),*>;

            #support::shape_methods!(#scalar, |#this, #f, #fields| #map, { #visit });
        }
    })
}
