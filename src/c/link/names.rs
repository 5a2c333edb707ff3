//! Chooses the name in the linked program of each `static` symbol, typedef, enumerator and tag.

use std::borrow::Cow;

use rustc_hash::{FxHashMap, FxHashSet};

use super::declarations::{Entity, FileScope};
use super::symbols::SymbolTable;
use super::types::{Comparison, Kind, Part, TagId, TagTable, Type};
use crate::c::Error;
use crate::c::parse::desugar::is_predefined_word;

/// A name that clashes gets this suffix and a number.
const SUFFIX: &str = "__unloop_link";

/// Removes the linker's suffixes from the names in the report `text`.
pub fn restore_names(text: &str) -> String {
    let mut parts = text.split(SUFFIX);
    let first = parts.next();
    first.into_iter().chain(parts.map(|part| part.trim_start_matches(|letter: char| letter.is_ascii_digit()))).collect()
}

/// What an ordinary identifier of one file denotes in the linked program.
#[derive(PartialEq, Eq)]
enum Owner {
    /// A `static` symbol of the file with this index.
    Static(usize),
    /// The typedef with this index among the distinct typedefs of the same name.
    Typedef(usize),
    Enumerator(TagId),
}

pub struct Renaming<'a> {
    /// For each file, the new names of ordinary identifiers.
    pub names: Vec<FxHashMap<&'a str, String>>,
    /// The name of each class of tags that is named, or is anonymous and defined more than once.
    pub tag_names: FxHashMap<TagId, Cow<'a, str>>,
    /// The named classes in order of first use.
    pub named_classes: Vec<TagId>,
}

impl<'a> Renaming<'a> {
    /// Earlier files in `order` keep their names.
    pub fn new(
        scopes: &[FileScope<'a>],
        order: &[usize],
        symbols: &SymbolTable<'a>,
        tags: &mut TagTable<'a>,
        entries: &[String],
    ) -> Result<Self, Error> {
        let mut renaming = Self {
            names: vec![FxHashMap::default(); scopes.len()],
            tag_names: FxHashMap::default(),
            named_classes: Vec::new(),
        };
        let live_tags: Vec<(usize, TagId)> =
            order.iter().flat_map(|&file| list_live_tags(&scopes[file]).map(move |tag| (file, tag))).collect();
        unify_equal_tags(&live_tags, tags);
        renaming.name_identifiers(scopes, order, symbols, tags, entries)?;
        renaming.name_tags(scopes, &live_tags, tags);
        Ok(renaming)
    }

    fn name_identifiers(
        &mut self,
        scopes: &[FileScope<'a>],
        order: &[usize],
        symbols: &SymbolTable<'a>,
        tags: &mut TagTable<'a>,
        entries: &[String],
    ) -> Result<(), Error> {
        // A typedef name would change how another file's local variable of that name is parsed, and any
        // declaration of a C23 keyword how another file's uses of that keyword are.
        let local_names: FxHashSet<&str> = scopes
            .iter()
            .flat_map(|scope| iter_live_names(scope).filter(|(name, _)| !scope.bindings.names.contains_key(name)))
            .map(|(name, _)| name)
            .collect();
        let mut typedefs: FxHashMap<&str, Vec<&Type>> = FxHashMap::default();
        let mut uses = Vec::new();
        for &file in order {
            let (scope, mut visited) = (&scopes[file], FxHashSet::default());
            for (name, index) in iter_live_names(scope).filter(|(name, _)| visited.insert(*name)) {
                let Some(binding) = scope.bindings.names.get(name) else { continue };
                let owner = match &binding.entity {
                    Entity::Symbol { .. } if symbols.is_external(scope, name) => continue,
                    Entity::Symbol { .. } => Owner::Static(file),
                    Entity::Enumerator(tag) => Owner::Enumerator(*tag),
                    Entity::Typedef(ty) => {
                        let types = typedefs.entry(name).or_default();
                        let equal = types.iter().position(|other| tags.unify_types(other, ty, Comparison::Exact));
                        types.extend(equal.is_none().then_some(ty));
                        Owner::Typedef(equal.unwrap_or(types.len() - 1))
                    }
                };
                uses.push((file, name, index, owner));
            }
        }
        let mut owners: FxHashMap<&str, Vec<Owner>> = FxHashMap::default();
        for (file, name, index, owner) in uses {
            let is_reserved = symbols.external_names.contains(name)
                || ((matches!(owner, Owner::Typedef(_)) || is_predefined_word(name)) && local_names.contains(name));
            let owner =
                if let Owner::Enumerator(tag) = owner { Owner::Enumerator(tags.find_class(tag)) } else { owner };
            let is_entry = matches!(owner, Owner::Static(_)) && entries.iter().any(|entry| entry == name);
            let owners = owners.entry(name).or_default();
            let rank = owners.iter().position(|other| *other == owner).unwrap_or(owners.len());
            owners.extend((rank == owners.len()).then_some(owner));
            if rank == 0 && !is_reserved {
                continue;
            }
            if is_entry {
                let message =
                    format!("the entry function `{name}` is ambiguous, since another file uses that name too");
                return Err(scopes[file].file.make_error(index, message));
            }
            self.names[file].insert(name, format!("{name}{SUFFIX}{rank}"));
        }
        Ok(())
    }

    fn name_tags(&mut self, scopes: &[FileScope<'a>], live_tags: &[(usize, TagId)], tags: &TagTable<'a>) {
        let (mut used_names, mut visited_classes) = (FxHashSet::default(), FxHashSet::default());
        for &(file, tag) in live_tags {
            let class = tags.find_class(tag);
            let is_first = visited_classes.insert(class);
            let name = match tags.tags[class].name {
                Some(name) if is_first && used_names.insert(name) => name.into(),
                Some(name) if is_first => format!("{name}{SUFFIX}{class}").into(),
                None if !is_first && !scopes[file].bindings.anonymous_members.contains(&tag) => {
                    format!("{SUFFIX}{class}").into()
                }
                _ => continue,
            };
            self.named_classes.extend(is_first.then_some(class));
            self.tag_names.insert(class, name);
        }
    }
}

/// Iterates over the ordinary identifiers in the live declarations of `scope`, with their token indices.
fn iter_live_names<'a>(scope: &FileScope<'a>) -> impl Iterator<Item = (&'a str, usize)> {
    let indices = scope.iter_live_declarations().flat_map(|(_, references)| &references.names);
    indices.map(|&index| (scope.tokens.get_spelling(index), index))
}

/// Iterates over the distinct file-scope tags that the live declarations of `scope` define or reference.
fn list_live_tags(scope: &FileScope) -> impl Iterator<Item = TagId> {
    let mut visited = FxHashSet::default();
    let tags = scope.iter_live_declarations().flat_map(|(declaration, references)| {
        let bindings = references.tags.iter().filter_map(|&i| scope.bindings.tags.get(scope.tokens.get_spelling(i)));
        let defined = declaration.tag_definitions.iter().map(|definition| definition.tag);
        defined.chain(bindings.map(|binding| binding.entity))
    });
    tags.filter(move |tag| visited.insert(*tag))
}

/// Unifies the tags that have the same name and members. An anonymous enum is named by its first enumerator.
fn unify_equal_tags<'a>(live_tags: &[(usize, TagId)], tags: &mut TagTable<'a>) {
    let mut distinct: FxHashMap<&str, Vec<Type<'a>>> = FxHashMap::default();
    for &(_, tag) in live_tags {
        let name = match (tags.tags[tag].name, tags.tags[tag].body.as_deref()) {
            (Some(name), _) => name,
            (None, Some([Part::Token(enumerator), ..])) if tags.tags[tag].keyword == "enum" => enumerator,
            (None, _) => continue,
        };
        let (ty, others) = (Kind::Tag(tag).into(), distinct.entry(name).or_default());
        if !others.iter().any(|other| tags.unify_types(other, &ty, Comparison::Exact)) {
            others.push(ty);
        }
    }
}
