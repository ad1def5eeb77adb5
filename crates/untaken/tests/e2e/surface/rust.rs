//! The Rust SDK's items, from its source. The lint `unreachable_pub` sees to it that `pub` means public.

use quote::ToTokens;
use syn::{ImplItem, Item, Visibility};

use super::{Lines, found};
use crate::harness::{files_under, repository};

fn written(tokens: impl ToTokens) -> String {
    let spaced = tokens.to_token_stream().to_string();
    regex::Regex::new(r"\s+([,:(<>)?])|([(<&?])\s+|(::) ")
        .unwrap()
        .replace_all(&spaced, "$1$2$3")
        .replace(",)", ")")
}

fn is_public(visibility: &Visibility) -> bool {
    matches!(visibility, Visibility::Public(_))
}

/// What the docs hide is for our own crates.
fn is_hidden(attributes: &[syn::Attribute]) -> bool {
    attributes
        .iter()
        .any(|it| written(&it.meta) == "doc(hidden)")
}

/// Each line starts with the item's name.
fn describe(item: Item) -> Vec<String> {
    match item {
        Item::Fn(it) if is_public(&it.vis) => {
            vec![format!("{} {}", it.sig.ident, written(&it.sig))]
        }
        Item::Enum(it) => it
            .variants
            .iter()
            .map(|variant| format!("{}::{}", it.ident, variant.ident))
            .collect(),
        Item::Struct(it) => {
            let fields = it.fields.iter().filter(|field| is_public(&field.vis));
            fields
                .map(|field| {
                    format!(
                        "{}.{}: {}",
                        it.ident,
                        written(&field.ident),
                        written(&field.ty)
                    )
                })
                .collect()
        }
        Item::Impl(it) => {
            let owner = written(&it.self_ty);
            let methods = it.items.iter().filter_map(|item| match item {
                ImplItem::Fn(method) if is_public(&method.vis) && !is_hidden(&method.attrs) => {
                    Some(format!("{owner} {}", written(&method.sig)))
                }
                _ => None,
            });
            methods
                .chain(
                    it.trait_
                        .iter()
                        .map(|it| format!("{owner} is {}", written(&it.1))),
                )
                .collect()
        }
        _ => Vec::new(),
    }
}

pub(super) fn items() -> Lines {
    let read = |path| std::fs::read_to_string(path).unwrap();
    let exported = found(
        r"(\w+)[,;}]",
        &found(
            r"(?s)pub use (.*?;)",
            &read(repository("sdk/rust/src/lib.rs")),
        )
        .concat(),
    );
    let files = ["sdk/rust/src", "crates/vocabulary/src"]
        .into_iter()
        .flat_map(|it| files_under(&repository(it)));
    let described = files
        .flat_map(|file| syn::parse_file(&read(file)).unwrap().items)
        .flat_map(describe);
    let is_exported = |line: &String| {
        found(r"^(\w+)", line)
            .iter()
            .any(|name| exported.contains(name))
    };
    described
        .filter(is_exported)
        .chain(exported.clone())
        .map(|it| format!("rust {it}"))
        .collect()
}
