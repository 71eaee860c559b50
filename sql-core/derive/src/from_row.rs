//! `#[derive(FromRow)]`.

use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Data, DataStruct, DeriveInput, Error, Field, Fields, Ident, Result};

use crate::Expansion;
use crate::attributes::{Namer, Options};
use crate::generics::Header;

/// Where a field's value comes from.
enum Origin {
    Column { name: String, has_default: bool },
    Flattened { prefix: String },
    Skipped,
}

pub(crate) fn expand(input: &DeriveInput) -> Expansion {
    let Data::Struct(DataStruct {
        fields: Fields::Named(fields),
        ..
    }) = &input.data
    else {
        let message = "FromRow needs a struct with named fields; for one column, derive Scanner";
        return Err(Error::new(input.ident.span(), message));
    };
    let allowed = ["rename_all", "default", "ignore_unknown", "crate"];
    let container = Options::parse(&input.attrs, &allowed)?;
    let core = container.core();
    let fields_trait = quote!(#core::__derive::Fields<'__r>);
    let default = quote!(::core::default::Default);

    let mut header = Header::new(input).borrowing_row();
    let mut namer = Namer::new(&container);
    // The slots taken so far: a sum, since only the compiler knows a flattened field's share.
    let mut slot = quote!(0);
    let (mut arms, mut nested, mut names, mut values) = (vec![], vec![], vec![], vec![]);
    for field in &fields.named {
        let (Some(member), kind) = (&field.ident, &field.ty) else {
            continue;
        };
        let (span, position) = (kind.span(), quote!(__first + #slot));
        let source = quote!(__source);
        match origin(field, member, &container, &mut namer)? {
            Origin::Column { name, has_default } => {
                header.require(kind, &quote!(#core::Scanner<'__r>));
                let read = if has_default {
                    header.require(kind, &default);
                    quote!(or_default)
                } else {
                    quote!(required)
                };
                arms.push(quote!(#name => ::core::option::Option::Some(#slot),));
                names.push(quote!(__names.push([__prefix, #name].concat());));
                values.push(quote_spanned!(span=> #member: #source.#read::<#kind>(#position)?));
                slot = quote!(#slot + 1);
            }
            Origin::Flattened { prefix } => {
                header.require(kind, &fields_trait);
                let inner = quote_spanned!(span=> <#kind as #fields_trait>);
                nested.push(quote! {
                    .or_else(|| {
                        let __slot = #inner::slot(__name.strip_prefix(#prefix)?)?;
                        ::core::option::Option::Some(#slot + __slot)
                    })
                });
                names.push(quote!(#inner::names(&[__prefix, #prefix].concat(), __names);));
                values.push(quote!(#member: #inner::build(#source, #position)?));
                slot = quote!(#slot + #inner::SLOTS);
            }
            Origin::Skipped => {
                header.require(kind, &default);
                values.push(quote_spanned!(span=> #member: <#kind as #default>::default()));
            }
        }
    }

    let fields_impl = header.implement(
        &fields_trait,
        &quote! {
            const SLOTS: usize = #slot;

            #[inline]
            fn slot(__name: &str) -> ::core::option::Option<usize> {
                let __own = match __name {
                    #(#arms)*
                    _ => ::core::option::Option::None,
                };
                __own #(#nested)*
            }

            fn names(__prefix: &str, __names: &mut ::std::vec::Vec<::std::string::String>) {
                #(#names)*
            }

            #[inline]
            fn build(
                __source: &#core::__derive::Source<'_, '__r>,
                __first: usize,
            ) -> #core::Result<Self> {
                ::core::result::Result::Ok(Self { #(#values),* })
            }
        },
    );
    let ignore_unknown = container.ignore_unknown;
    let from_row_impl = header.implement(
        &quote!(#core::FromRow<'__r>),
        &quote! {
            #[inline]
            fn from_row(__row: &#core::Row<'__r>) -> #core::Result<Self> {
                #core::__derive::from_row(__row, #ignore_unknown)
            }
        },
    );
    Ok(quote!(#fields_impl #from_row_impl))
}

fn origin(field: &Field, member: &Ident, container: &Options, namer: &mut Namer) -> Result<Origin> {
    let allowed = ["rename", "default", "skip", "flatten", "prefix"];
    let options = Options::parse(&field.attrs, &allowed)?;
    let refuse = |message| Err(Error::new(member.span(), message));
    let is_column = options.rename.is_some() || options.default;
    match options {
        Options { skip: true, .. } if is_column || options.flatten => {
            refuse("`skip` goes with no other option")
        }
        Options { flatten: false, .. } if options.prefix.is_some() => {
            refuse("`prefix` needs `flatten`")
        }
        Options { flatten: true, .. } if is_column => {
            refuse("`flatten` goes only with `prefix`: put other options on the inner struct")
        }
        Options { skip: true, .. } => Ok(Origin::Skipped),
        Options { flatten: true, .. } => Ok(Origin::Flattened {
            prefix: options.prefix.unwrap_or_default(),
        }),
        _ => Ok(Origin::Column {
            name: namer.name(member, &options)?,
            has_default: options.default || container.default,
        }),
    }
}
