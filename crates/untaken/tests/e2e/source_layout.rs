//! Checks that no crate has a circle of modules. A parent and its own children may use each other.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use syn::{Item, UseTree};

use crate::harness::{files_under, repository};

/// A path from the crate's root, such as `["engine", "settle"]`.
type ItemPath = Vec<String>;

/// What one source file refers to.
#[derive(Default)]
struct Module {
    /// By the name that each `use` binds.
    imports: BTreeMap<String, ItemPath>,
    /// Every path that it imports or writes out.
    references: Vec<ItemPath>,
}

#[derive(Default)]
struct Crate(BTreeMap<ItemPath, Module>);

impl Crate {
    fn read(source_folder: &Path) -> Self {
        let mut modules = Self::default();
        for file in files_under(source_folder) {
            let relative = file.strip_prefix(source_folder).unwrap().to_str().unwrap();
            let Some(name) = relative.strip_suffix(".rs") else {
                continue;
            };
            if !name.ends_with("tests") {
                modules.add(name, &std::fs::read_to_string(&file).unwrap());
            }
        }
        modules
    }

    /// `name` is the file's path under `src`, without its extension.
    fn add(&mut self, name: &str, source: &str) {
        static WRITTEN_PATH: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\b(?:crate|super)(?:::\w+)+").unwrap());

        let own_path: ItemPath = match name {
            "lib" | "main" => Vec::new(),
            _ => name.split('/').map(String::from).collect(),
        };
        let mut module = Module::default();
        for item in syn::parse_file(source).unwrap().items {
            if let Item::Use(import) = item {
                module.add_imports(&own_path, &import.tree, Vec::new());
            }
        }
        let without_tests = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
        for line in without_tests.lines() {
            if line.trim_start().starts_with("//") || line.contains("(in crate::") {
                continue;
            }
            for found in WRITTEN_PATH.find_iter(line) {
                let written: Vec<String> = found.as_str().split("::").map(String::from).collect();
                module.references.push(absolute(&own_path, &written));
            }
        }
        self.0.insert(own_path, module);
    }

    /// The module that defines the item at this path. Re-exports are followed.
    fn defining_module(&self, path: &[String]) -> ItemPath {
        let mut length = path.len();
        while length > 0 && !self.0.contains_key(&path[..length]) {
            length -= 1;
        }
        let (module, rest) = path.split_at(length);
        match rest
            .first()
            .and_then(|name| self.0[module].imports.get(name))
        {
            Some(imported) if !path.starts_with(imported) => {
                self.defining_module(&[imported, &rest[1..]].concat())
            }
            _ => module.to_vec(),
        }
    }

    /// For each module, the siblings that it uses. What a module's descendants use counts as its own.
    fn sibling_dependencies(&self) -> BTreeMap<String, BTreeSet<String>> {
        let mut dependencies: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for (user, module) in &self.0 {
            for reference in &module.references {
                let used = self.defining_module(reference);
                let shared = user
                    .iter()
                    .zip(&used)
                    .take_while(|(left, right)| left == right)
                    .count();
                let one_contains_the_other = shared == user.len() || shared == used.len();
                if !one_contains_the_other {
                    dependencies
                        .entry(user[..=shared].join("::"))
                        .or_default()
                        .insert(used[..=shared].join("::"));
                }
            }
        }
        dependencies
    }

    /// The modules that are in a circle, or that depend on one.
    fn modules_in_circles(&self) -> Vec<String> {
        let mut remaining = self.sibling_dependencies();
        loop {
            let names: BTreeSet<String> = remaining.keys().cloned().collect();
            remaining.retain(|_module, used| !used.is_disjoint(&names));
            if remaining.len() == names.len() {
                return remaining.into_keys().collect();
            }
        }
    }
}

impl Module {
    fn add_imports(&mut self, own_path: &[String], tree: &UseTree, mut written: Vec<String>) {
        let bound_name = match tree {
            UseTree::Path(path) => {
                written.push(path.ident.to_string());
                return self.add_imports(own_path, &path.tree, written);
            }
            UseTree::Group(group) => {
                for member in &group.items {
                    self.add_imports(own_path, member, written.clone());
                }
                return;
            }
            UseTree::Name(name) => {
                written.push(name.ident.to_string());
                name.ident.to_string()
            }
            UseTree::Rename(rename) => {
                written.push(rename.ident.to_string());
                rename.rename.to_string()
            }
            UseTree::Glob(_) => "*".into(),
        };
        let path = absolute(own_path, &written);
        self.references.push(path.clone());
        self.imports.insert(bound_name, path);
    }
}

/// A path into another crate comes out as an unknown item of the module itself, which is harmless.
fn absolute(own_path: &[String], written: &[String]) -> ItemPath {
    let mut path = own_path.to_vec();
    for segment in written {
        match segment.as_str() {
            "crate" => path.clear(),
            "super" => _ = path.pop(),
            "self" => {}
            _ => path.push(segment.clone()),
        }
    }
    path
}

#[test]
fn no_crate_has_a_circle_of_modules() {
    let mut folders = vec![repository("sdk/rust")];
    for entry in std::fs::read_dir(repository("crates")).unwrap() {
        folders.push(entry.unwrap().path());
    }
    let mut circles = BTreeMap::new();
    for folder in folders {
        let modules = Crate::read(&folder.join("src")).modules_in_circles();
        if !modules.is_empty() {
            circles.insert(folder, modules);
        }
    }
    assert_eq!(circles, BTreeMap::new());
}

#[test]
fn a_circle_is_found_through_a_child_and_a_re_export() {
    let mut modules = Crate::default();
    modules.add("lib", "pub use self::reader::Reader; pub struct Store;");
    modules.add("reader", "use crate::{Store, writer::Writer};");
    modules.add("writer", "use crate::Store;");
    assert!(modules.modules_in_circles().is_empty());

    modules.add("writer/page", "fn read() { crate::Reader::new(); }");
    assert_eq!(modules.modules_in_circles(), ["reader", "writer"]);
}
