//! The type that a derive is applied to. A struct is seen as an enum of one variant.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use syn::{Attribute, Data, DeriveInput, Error, Fields, Generics, Ident, Member, Result, Type, WherePredicate};

pub struct Item<'a> {
    pub name: &'a Ident,
    pub generics: &'a Generics,
    pub is_enum: bool,
    pub variants: Vec<Variant<'a>>,
    /// The type parameter that stands for the scalar.
    pub scalar: Option<&'a Ident>,
    /// The path of the module that holds all that the generated code names.
    pub support: TokenStream,
}

pub struct Variant<'a> {
    /// `Name` or `Name::Variant`.
    path: TokenStream,
    pub fields: Vec<Field<'a>>,
}

pub struct Field<'a> {
    pub member: Member,
    pub ty: &'a Type,
    /// Its variable in the variant's pattern.
    pub binding: Ident,
    pub uses_serde: bool,
}

impl<'a> Item<'a> {
    pub fn parse(input: &'a DeriveInput) -> Result<Self> {
        let (name, generics) = (&input.ident, &input.generics);
        if let Some(lifetime) = generics.lifetimes().next() {
            return Err(Error::new_spanned(lifetime, "the type must own its data, and so cannot have a lifetime"));
        }
        let (mut library, mut has_scalar) = (quote!(::ampi), true);
        for attribute in own(&input.attrs) {
            attribute.parse_nested_meta(|option| {
                if option.path.is_ident("crate") {
                    library = option.value()?.parse::<syn::Path>()?.into_token_stream();
                } else if option.path.is_ident("no_scalar") {
                    has_scalar = false;
                } else {
                    return Err(option.error("a type takes `no_scalar` and `crate = PATH`"));
                }
                Ok(())
            })?;
        }
        let variants = match &input.data {
            Data::Struct(data) => vec![Variant::parse(quote!(#name), &data.fields)?],
            Data::Enum(data) if data.variants.is_empty() => {
                return Err(Error::new_spanned(name, "the enum has no variant"));
            }
            Data::Enum(data) => {
                data.variants.iter().map(|variant| Variant::of_enum(name, variant)).collect::<Result<_>>()?
            }
            Data::Union(_) => return Err(Error::new_spanned(name, "a union does not tell which field it holds")),
        };
        let (is_enum, scalar) = (matches!(input.data, Data::Enum(_)), scalar_of(generics).filter(|_| has_scalar));
        Ok(Self { name, generics, is_enum, variants, scalar, support: quote!(#library::__derive) })
    }

    pub fn fields(&self) -> impl Iterator<Item = &Field<'a>> {
        self.variants.iter().flat_map(|variant| &variant.fields)
    }

    pub fn type_parameters(&self) -> impl Iterator<Item = &'a Ident> + use<'a> {
        self.generics.type_params().map(|parameter| &parameter.ident)
    }

    /// The predicates of the type's own `where` clause.
    pub fn predicates(&self) -> TokenStream {
        let predicates = self.generics.where_clause.iter().flat_map(|clause| &clause.predicates);
        quote!(#(#predicates,)*)
    }

    /// A `match` on `this`, whose arms see each field under its binding.
    pub fn matched(&self, this: &Ident, mut arm: impl FnMut(usize, &Variant<'_>) -> TokenStream) -> TokenStream {
        let arms = self.variants.iter().enumerate().map(|(index, variant)| {
            let (pattern, body) = (variant.built(|field| field.binding.to_token_stream()), arm(index, variant));
            quote!(#pattern => { #body })
        });
        quote!(match #this { #(#arms)* })
    }
}

impl<'a> Variant<'a> {
    fn of_enum(name: &Ident, variant: &'a syn::Variant) -> Result<Self> {
        if let Some(attribute) = own(&variant.attrs).next() {
            return Err(Error::new_spanned(attribute, "a variant takes no option: put `serde` on its field"));
        }
        let variant_name = &variant.ident;
        Self::parse(quote!(#name::#variant_name), &variant.fields)
    }

    fn parse(path: TokenStream, fields: &'a Fields) -> Result<Self> {
        let fields = fields.iter().zip(fields.members()).enumerate().map(|(index, (field, member))| {
            let mut uses_serde = false;
            for attribute in own(&field.attrs) {
                attribute.parse_nested_meta(|option| {
                    uses_serde = true;
                    if option.path.is_ident("serde") { Ok(()) } else { Err(option.error("a field takes `serde`")) }
                })?;
            }
            Ok(Field { member, ty: &field.ty, binding: local(&format!("field{index}")), uses_serde })
        });
        Ok(Self { path, fields: fields.collect::<Result<_>>()? })
    }

    /// The variant with `value` of each field, in the order of declaration.
    pub fn built(&self, value: impl FnMut(&Field<'_>) -> TokenStream) -> TokenStream {
        let (path, values) = (&self.path, self.fields.iter().map(value));
        let members = self.fields.iter().map(|field| &field.member);
        quote!(#path { #(#members: #values),* })
    }
}

/// A variable of the generated code. Its name keeps clear of the user's constants, which hygiene does not hide.
pub fn local(name: &str) -> Ident {
    format_ident!("__{name}")
}

fn own(attributes: &[Attribute]) -> impl Iterator<Item = &Attribute> {
    attributes.iter().filter(|attribute| attribute.path().is_ident("ampi"))
}

fn scalar_of(generics: &Generics) -> Option<&Ident> {
    let is_scalar = |bounds| mentions(bounds, &|word| word == "Scalar" || word == "Float");
    let mut candidates = generics.type_params().filter(|parameter| {
        let mut predicates = generics.where_clause.iter().flat_map(|clause| &clause.predicates);
        generics.type_params().count() == 1
            || is_scalar(&parameter.bounds)
            || predicates.any(|predicate| {
                matches!(predicate, WherePredicate::Type(predicate)
                    if is_named(&predicate.bounded_ty, &parameter.ident) && is_scalar(&predicate.bounds))
            })
    });
    candidates.next().filter(|_| candidates.next().is_none()).map(|parameter| &parameter.ident)
}

pub fn is_named(ty: &Type, name: &Ident) -> bool {
    matches!(ty, Type::Path(ty) if ty.qself.is_none() && ty.path.is_ident(name))
}

/// Whether one of the identifiers in `code` is `wanted`.
pub fn mentions(code: &impl ToTokens, wanted: &dyn Fn(&Ident) -> bool) -> bool {
    code.to_token_stream().into_iter().any(|token| match token {
        TokenTree::Ident(word) => wanted(&word),
        TokenTree::Group(group) => mentions(&group.stream(), wanted),
        TokenTree::Punct(_) | TokenTree::Literal(_) => false,
    })
}
