//! Which file of a crate uses what another defines. A re-export is no use, and unit tests are left out.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Item, UseTree, Visibility};

type Path = Vec<String>;

#[derive(Default)]
struct Module {
    file: String,
    children: Vec<syn::ItemMod>,
    defines: BTreeSet<String>,
    /// What each name that a `use` brings in stands for.
    aliases: BTreeMap<String, Path>,
    globs: Vec<Path>,
    mentions: BTreeSet<Path>,
    re_exports: Vec<Path>,
}

impl Module {
    fn add_use(&mut self, mut path: Path, tree: &UseTree, is_re_export: bool) {
        let (name, alias) = match tree {
            UseTree::Path(it) => {
                return self.add_use([path, vec![it.ident.to_string()]].concat(), &it.tree, is_re_export);
            }
            UseTree::Group(it) => return it.items.iter().for_each(|it| self.add_use(path.clone(), it, is_re_export)),
            UseTree::Glob(_) => return self.globs.push(path),
            UseTree::Name(it) => (&it.ident, None),
            UseTree::Rename(it) => (&it.ident, Some(it.rename.to_string())),
        };
        if name != "self" {
            path.push(name.to_string());
        }
        self.aliases.insert(alias.unwrap_or_else(|| path.last().unwrap().clone()), path.clone());
        if is_re_export {
            self.re_exports.push(path);
        } else {
            self.mentions.insert(path);
        }
    }

    /// A macro's arguments have no grammar, so each run of names joined by `::` counts as a path.
    fn add_tokens(&mut self, tokens: TokenStream) {
        let mut path = Path::new();
        let mut colons = 0;
        for token in tokens {
            match token {
                TokenTree::Punct(it) if it.as_char() == ':' => {
                    colons += 1;
                    continue;
                }
                TokenTree::Ident(it) if colons == 2 => path.push(it.to_string()),
                TokenTree::Ident(it) => _ = self.mentions.insert(std::mem::replace(&mut path, vec![it.to_string()])),
                TokenTree::Group(it) => self.add_tokens(it.stream()),
                _ => {}
            }
            colons = 0;
        }
        self.mentions.insert(path);
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        let (attributes, name) = match item {
            Item::Const(it) => (&it.attrs, Some(&it.ident)),
            Item::Enum(it) => (&it.attrs, Some(&it.ident)),
            Item::Fn(it) => (&it.attrs, Some(&it.sig.ident)),
            Item::Impl(it) => (&it.attrs, None),
            Item::Macro(it) => (&it.attrs, it.ident.as_ref()),
            Item::Mod(it) => (&it.attrs, None),
            Item::Static(it) => (&it.attrs, Some(&it.ident)),
            Item::Struct(it) => (&it.attrs, Some(&it.ident)),
            Item::Trait(it) => (&it.attrs, Some(&it.ident)),
            Item::Type(it) => (&it.attrs, Some(&it.ident)),
            Item::Use(it) => (&it.attrs, None),
            other => return visit::visit_item(self, other),
        };
        let mut lists = attributes.iter().filter_map(|it| it.meta.require_list().ok());
        if lists.any(|it| it.path.is_ident("cfg") && it.tokens.to_string() == "test") {
            return;
        }
        self.defines.extend(name.map(ToString::to_string));
        match item {
            Item::Mod(it) => self.children.push(it.clone()),
            Item::Use(it) => self.add_use(Path::new(), &it.tree, !matches!(it.vis, Visibility::Inherited)),
            other => visit::visit_item(self, other),
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.mentions.insert(path.segments.iter().map(|it| it.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.add_tokens(call.tokens.clone());
        visit::visit_macro(self, call);
    }
}

#[derive(Default)]
pub struct Sources {
    modules: BTreeMap<Path, Module>,
}

impl Sources {
    /// Follows `mod` from `lib.rs`. `text_of` takes a path within the crate's sources.
    pub fn read(text_of: impl Fn(&str) -> Option<String>) -> Self {
        let load = |files: &[String]| {
            let found = files.iter().find_map(|file| Some((file.clone(), text_of(file)?)));
            let (file, text) = found.unwrap_or_else(|| panic!("there is none of {files:?}"));
            let items = syn::parse_file(&text).unwrap_or_else(|error| panic!("{file}: {error}")).items;
            (file, items)
        };
        let mut sources = Self::default();
        let mut waiting = vec![(Path::new(), load(&["lib.rs".into()]))];
        while let Some((path, (file, items))) = waiting.pop() {
            let mut module = Module { file, ..Module::default() };
            items.iter().for_each(|item| module.visit_item(item));
            for child in std::mem::take(&mut module.children) {
                let path = [path.clone(), vec![child.ident.to_string()]].concat();
                let content = match child.content {
                    Some((_, items)) => (module.file.clone(), items),
                    None => load(&[".rs", "/mod.rs"].map(|end| path.join("/") + end)),
                };
                waiting.push((path, content));
            }
            sources.modules.insert(path, module);
        }
        sources
    }

    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.modules.values().map(|module| &module.file[..]).collect::<BTreeSet<_>>().into_iter()
    }

    /// The files with a path that starts with this library, or with one of its family such as `wasmtime_wasi`.
    pub fn naming(&self, library: &str) -> impl Iterator<Item = &str> {
        let names = move |path: &Path| path.len() > 1 && path[0].starts_with(library);
        let naming = self.modules.values().filter(move |it| {
            it.mentions.iter().chain(&it.re_exports).any(names) || it.globs.iter().any(|it| it[0].starts_with(library))
        });
        naming.map(|module| &module.file[..])
    }

    /// By the file that uses them and the file that defines them, the names of the items.
    pub fn imports(&self) -> BTreeMap<(&str, &str), BTreeSet<String>> {
        let mut imports: BTreeMap<_, BTreeSet<String>> = BTreeMap::new();
        for (at, module) in &self.modules {
            for path in &module.mentions {
                if let Some((home, Some(item))) = self.resolve(at, path, 0)
                    && self.modules[&home].file != module.file
                {
                    imports.entry((&module.file[..], &self.modules[&home].file[..])).or_default().insert(item);
                }
            }
        }
        imports
    }

    /// The module that `path` leads to from `at`, and the item in it, if any. None for what is outside the crate.
    fn resolve(&self, at: &[String], path: &[String], depth: usize) -> Option<(Path, Option<String>)> {
        let mut at = at.to_vec();
        for (index, name) in path.iter().enumerate() {
            match &name[..] {
                "crate" => at.clear(),
                "super" => _ = at.pop(),
                "self" => {}
                _ => match self.look_up(&at, name, index + 1 == path.len(), depth) {
                    Some((module, None)) => at = module,
                    // What a module has, and does not define in plain sight, comes from one of its macros.
                    None if index > 0 && !self.modules[&at].aliases.contains_key(name) => {
                        return Some((at, Some(name.clone())));
                    }
                    found => return found,
                },
            }
        }
        Some((at, None))
    }

    /// A function may have the name of a module, and is what is meant at the end of a path.
    fn look_up(&self, at: &[String], name: &str, is_last: bool, depth: usize) -> Option<(Path, Option<String>)> {
        // Globs may lead round and round, and so does `use library::library`.
        if depth > 8 {
            return None;
        }
        let module = &self.modules[at];
        let child = [at, &[name.into()]].concat();
        let child = self.modules.contains_key(&child).then_some((child, None));
        if child.is_some() && !is_last {
            return child;
        }
        if module.defines.contains(name) {
            return Some((at.to_vec(), Some(name.into())));
        }
        if let Some(path) = module.aliases.get(name) {
            return self.resolve(at, path, depth + 1);
        }
        let in_glob = |glob: &Path| match self.resolve(at, glob, depth + 4)? {
            (from, None) => self.look_up(&from, name, is_last, depth + 1),
            (_, Some(_enum)) => None,
        };
        child.or_else(|| module.globs.iter().find_map(in_glob))
    }
}
