//! The file-scope declarations of one input file, and the names that they bind.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::identifiers::References;
use super::input::InputFile;
use super::parser::Parser;
use super::types::{TagId, TagTable, Type};
use crate::c::parse::split::Tokens;

#[derive(Default)]
pub struct Declaration<'a> {
    pub tokens: Range<usize>,
    /// The index of the `{` that opens the function body.
    pub body: Option<usize>,
    pub is_typedef: bool,
    pub is_static: bool,
    pub is_extern: bool,
    /// The index of the `inline` keyword.
    pub inline: Option<usize>,
    pub declarators: Vec<Declarator<'a>>,
    /// The attributes among the specifiers.
    pub attributes: Vec<Range<usize>>,
    /// The tags that the declaration defines outside a function body, outermost first.
    pub tag_definitions: Vec<TagDefinition>,
    /// The tokens to omit to turn the header of a K&R definition into a declaration.
    pub old_style_parameters: Vec<Range<usize>>,
    /// Set if the declaration is part of the linked program.
    pub references: Option<References<'a>>,
}

pub struct Declarator<'a> {
    pub name: &'a str,
    pub name_index: usize,
    pub ty: Type<'a>,
    pub attributes: Vec<Range<usize>>,
    /// The tokens from the `=` to the end of the initializer.
    pub initializer: Option<Range<usize>>,
}

pub struct TagDefinition {
    pub tag: TagId,
    /// The tokens from `struct`, `union` or `enum` to the last attribute after the body.
    pub specifier: Range<usize>,
    /// The index of the `{`.
    pub body: usize,
}

#[derive(Clone)]
pub enum Entity<'a> {
    Typedef(Type<'a>),
    Enumerator(TagId),
    /// A function or an object.
    Symbol {
        ty: Type<'a>,
        is_static: bool,
    },
}

/// A file-scope name, with the indices of the declarations that declare or, for a tag, define it.
pub struct Binding<T> {
    pub entity: T,
    pub declarations: Vec<usize>,
}

#[derive(Default)]
pub struct Bindings<'a> {
    pub names: FxHashMap<&'a str, Binding<Entity<'a>>>,
    pub tags: FxHashMap<&'a str, Binding<TagId>>,
    /// The token indices of the names in member declarations.
    pub member_indices: FxHashSet<usize>,
    /// The struct and union types of anonymous members, which cannot have a tag.
    pub anonymous_members: FxHashSet<TagId>,
}

pub struct FileScope<'a> {
    pub file: &'a InputFile,
    pub tokens: Tokens<'a>,
    pub declarations: Vec<Declaration<'a>>,
    pub bindings: Bindings<'a>,
}

impl<'a> FileScope<'a> {
    pub fn new(file: &'a InputFile, spellings: &'a [&'a str], tags: &mut TagTable<'a>) -> Self {
        let mut tokens = Tokens::new(spellings);
        let (mut bindings, mut declarations) = (Bindings::default(), Vec::new());
        for (index, split) in tokens.split_declarations().into_iter().enumerate() {
            let parser = Parser::new(file, &tokens, &mut bindings, tags, Some(index), split.tokens.start);
            declarations.push(parser.parse_declaration(split.tokens.end, split.body));
        }
        Self { file, tokens, declarations, bindings }
    }

    pub fn iter_live_declarations(&self) -> impl Iterator<Item = (&Declaration<'a>, &References<'a>)> {
        self.declarations.iter().filter_map(|declaration| Some((declaration, declaration.references.as_ref()?)))
    }

    pub fn is_static(&self, name: &str) -> bool {
        matches!(self.bindings.names.get(name), Some(Binding { entity: Entity::Symbol { is_static: true, .. }, .. }))
    }

    /// Whether the attribute specifier `range` has one of the attributes `names`.
    pub fn has_attribute(&self, range: &Range<usize>, names: &[&str]) -> bool {
        self.tokens.spellings[range.clone()].iter().any(|word| names.contains(&word.trim_matches('_')))
    }
}

/// Returns the operands of `pragma` if it is `weak` or `redefine_extname`.
pub fn split_linker_pragma(pragma: &str) -> Option<(&str, Vec<&str>)> {
    let mut words = pragma.split([' ', '\t', '=']).filter(|word| !word.is_empty());
    let keyword = words.next().filter(|keyword| matches!(*keyword, "weak" | "redefine_extname"))?;
    Some((keyword, words.collect()))
}
