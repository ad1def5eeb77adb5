//! Lists the Rust SDK's items from its source. The lint `unreachable_pub` makes `pub` mean public.

use quote::ToTokens;
use regex::Regex;
use syn::{ImplItem, Item, ItemImpl, ItemStruct, Visibility};

use super::{Lines, find_all};
use crate::harness::{files_under, repository};

/// Prints tokens with the spacing that a person would give them.
fn source_text(tokens: impl ToTokens) -> String {
    let needless_space = Regex::new(r"\s+([,:(<>)?])|([(<&?])\s+|(::) ").unwrap();
    let spaced = tokens.to_token_stream().to_string();
    needless_space
        .replace_all(&spaced, "$1$2$3")
        .replace(",)", ")")
}

fn is_public(visibility: &Visibility) -> bool {
    matches!(visibility, Visibility::Public(_))
}

/// Items that the documentation hides are only for our own crates.
fn is_hidden(attributes: &[syn::Attribute]) -> bool {
    attributes
        .iter()
        .any(|attribute| source_text(&attribute.meta) == "doc(hidden)")
}

fn describe_fields(structure: &ItemStruct) -> Vec<String> {
    let mut lines = Vec::new();
    for field in &structure.fields {
        if is_public(&field.vis) {
            let name = source_text(&field.ident);
            lines.push(format!(
                "{}.{name}: {}",
                structure.ident,
                source_text(&field.ty)
            ));
        }
    }
    lines
}

fn describe_impl(block: &ItemImpl) -> Vec<String> {
    let owner = source_text(&block.self_ty);
    let mut lines = Vec::new();
    for item in &block.items {
        if let ImplItem::Fn(method) = item
            && is_public(&method.vis)
            && !is_hidden(&method.attrs)
        {
            lines.push(format!("{owner} {}", source_text(&method.sig)));
        }
    }
    if let Some((_, trait_path, _)) = &block.trait_ {
        lines.push(format!("{owner} is {}", source_text(trait_path)));
    }
    lines
}

/// Returns lines that each start with the item's name.
fn describe(item: &Item) -> Vec<String> {
    match item {
        Item::Fn(function) if is_public(&function.vis) => {
            vec![format!(
                "{} {}",
                function.sig.ident,
                source_text(&function.sig)
            )]
        }
        Item::Enum(enumeration) => enumeration
            .variants
            .iter()
            .map(|variant| format!("{}::{}", enumeration.ident, variant.ident))
            .collect(),
        Item::Struct(structure) => describe_fields(structure),
        Item::Impl(block) => describe_impl(block),
        _ => Vec::new(),
    }
}

fn exported_names() -> Vec<String> {
    let root = std::fs::read_to_string(repository("sdk/rust/src/lib.rs")).unwrap();
    let exports = find_all(r"(?s)pub use (.*?;)", &root).concat();
    find_all(r"(\w+)[,;}]", &exports)
}

pub(super) fn public_items() -> Lines {
    let exported = exported_names();
    let mut lines: Lines = exported.iter().map(|name| format!("rust {name}")).collect();

    let folders = ["sdk/rust/src", "crates/vocabulary/src"].map(repository);
    for file in folders.iter().flat_map(|folder| files_under(folder)) {
        let source = std::fs::read_to_string(file).unwrap();
        for line in syn::parse_file(&source)
            .unwrap()
            .items
            .iter()
            .flat_map(describe)
        {
            let item_name = find_all(r"^(\w+)", &line).concat();
            if exported.contains(&item_name) {
                lines.insert(format!("rust {line}"));
            }
        }
    }
    lines
}
