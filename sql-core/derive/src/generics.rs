//! The generics and bounds of a derived implementation.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{DeriveInput, Generics, Type, parse_quote};

/// The `impl<...> Trait for Type<...> where ...` of one derive.
pub(crate) struct Header<'a> {
    input: &'a DeriveInput,
    generics: Generics,
}

impl<'a> Header<'a> {
    pub(crate) fn new(input: &'a DeriveInput) -> Self {
        let generics = input.generics.clone();
        Self { input, generics }
    }

    /// Adds the row's lifetime `'__r`, which outlives each of the type's own.
    pub(crate) fn borrowing_row(mut self) -> Self {
        let own = self.input.generics.lifetimes().map(|each| &each.lifetime);
        self.generics
            .params
            .insert(0, parse_quote!('__r: #(#own)+*));
        self
    }

    /// Requires `bounds` of a field's type, if that depends on a type parameter. Any other field
    /// is checked where it is used, which gives a better error.
    pub(crate) fn require(&mut self, field: &Type, bounds: &TokenStream) {
        if self.mentions_parameter(field.to_token_stream()) {
            let predicates = &mut self.generics.make_where_clause().predicates;
            predicates.push(parse_quote!(#field: #bounds));
        }
    }

    fn mentions_parameter(&self, tokens: TokenStream) -> bool {
        tokens.into_iter().any(|token| match token {
            TokenTree::Ident(name) => self.generics.type_params().any(|each| each.ident == name),
            TokenTree::Group(group) => self.mentions_parameter(group.stream()),
            _ => false,
        })
    }

    pub(crate) fn implement(&self, name: &TokenStream, body: &TokenStream) -> TokenStream {
        let target = &self.input.ident;
        let (parameters, _, conditions) = self.generics.split_for_impl();
        let (_, arguments, _) = self.input.generics.split_for_impl();
        quote! {
            #[automatically_derived]
            impl #parameters #name for #target #arguments #conditions { #body }
        }
    }
}
