//! The symbol table: scoped bindings of identifiers and tags.

use std::rc::Rc;

use lang_c::ast::Identifier;
use lang_c::span::Node;
use rustc_hash::FxHashMap;

use super::fields::SplitStruct;
use super::types::Type;
use super::{Lowerer, ObjectKey};
use crate::c::outline::{Binding, Scope};
use crate::c::parse::syntax::unescape_identifier;
use crate::ir::{Expr, Span, VarId};

#[derive(Clone)]
pub enum Entity {
    Variable(VarId, Type),
    /// A local pointer that is an alias of `target`, a scalar variable or the first element of an array.
    Alias {
        key: ObjectKey,
        ty: Type,
        target: VarId,
    },
    Split(SplitStruct),
    /// An object whose address and contents are not modelled.
    Memory(Type),
    /// An object at `address`, if memory is modelled. `constant` is the value of a `const` integer.
    Object {
        address: Expr,
        ty: Type,
        constant: Option<Expr>,
    },
    /// An enumerator, or a `const` object of known value.
    Constant(Expr, Type),
    Function(Type),
    Typedef(Type),
}

#[derive(Default)]
struct Block {
    ordinary: FxHashMap<Rc<str>, Entity>,
    tags: FxHashMap<Rc<str>, Type>,
    outer_scope: Scope,
}

pub struct SymbolTable {
    /// The file scope, then each enclosing block.
    blocks: Vec<Block>,
    /// The block-scope bindings in the representation that the outline uses.
    pub scope: Scope,
}

pub fn get_identifier_name(identifier: &Node<Identifier>) -> Rc<str> {
    unescape_identifier(&identifier.node.name).into()
}

pub fn split_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !(c.is_alphanumeric() || c == '_' || c == '$')).filter(|word| !word.is_empty())
}

impl SymbolTable {
    pub fn new() -> Self {
        Self { blocks: vec![Block::default()], scope: Scope::default() }
    }

    pub fn is_file_scope(&self) -> bool {
        self.blocks.len() == 1
    }

    fn get_innermost_block(&mut self) -> &mut Block {
        self.blocks.last_mut().expect("the file scope is never left")
    }

    pub fn bind_name(&mut self, name: Rc<str>, entity: Entity) {
        if !self.is_file_scope() {
            let variable = if let Entity::Variable(variable, _) = entity { Some(variable) } else { None };
            let outer = std::mem::take(&mut self.scope);
            self.scope = Scope(Some(Rc::new(Binding { name: name.clone(), variable, outer })));
        }
        self.get_innermost_block().ordinary.insert(name, entity);
    }

    pub fn lookup_name(&self, name: &str) -> Option<&Entity> {
        self.blocks.iter().rev().find_map(|block| block.ordinary.get(name))
    }

    /// Looks up `name` in the innermost block that declares `declared_name`.
    pub fn lookup_in_declaring_block(&self, declared_name: &str, name: &str) -> Option<&Entity> {
        self.blocks.iter().rfind(|block| block.ordinary.contains_key(declared_name))?.ordinary.get(name)
    }

    pub fn lookup_global(&self, name: &str) -> Option<&Entity> {
        self.blocks[0].ordinary.get(name)
    }

    pub fn iter_global_names(&self) -> impl Iterator<Item = &str> {
        self.blocks[0].ordinary.keys().map(|name| &**name)
    }

    pub fn bind_tag(&mut self, tag: Rc<str>, ty: Type) {
        self.get_innermost_block().tags.insert(tag, ty);
    }

    pub fn lookup_tag(&self, tag: &str) -> Option<&Type> {
        self.blocks.iter().rev().find_map(|block| block.tags.get(tag))
    }

    pub fn lookup_innermost_tag(&self, tag: &str) -> Option<&Type> {
        self.blocks.last()?.tags.get(tag)
    }
}

impl Lowerer<'_> {
    pub(super) fn run_in_block_scope<T>(&mut self, lower: impl FnOnce(&mut Self) -> T) -> T {
        self.run_in_object_block(|this| this.run_in_name_scope(lower))
    }

    pub(super) fn run_in_name_scope<T>(&mut self, lower: impl FnOnce(&mut Self) -> T) -> T {
        self.names.blocks.push(Block { outer_scope: self.names.scope.clone(), ..Block::default() });
        let outer_local_count = self.graph.open_locals.len();
        let result = lower(self);
        self.close_scopes(outer_local_count);
        self.names.scope = self.names.blocks.pop().unwrap_or_default().outer_scope;
        result
    }

    /// Marks every name in `span` as accessible to unmodelled code. This includes names in string literals, since
    /// assembly and attributes reference symbols by string.
    pub(super) fn expose_words(&mut self, span: Span) {
        self.exposed.extend(self.syntax.iter_spellings(span).flat_map(split_words).map(Rc::from));
    }

    pub(super) fn resolve_exposed_names(&mut self) {
        for name in std::mem::take(&mut self.exposed) {
            match self.names.lookup_global(&name) {
                Some(&Entity::Variable(variable, _)) => self.demote_variable(variable),
                Some(Entity::Split(split)) => self.demote_to_memory(split.key),
                Some(Entity::Function(_)) | None => self.mark_function_escaping(&name),
                Some(_) => {}
            }
        }
    }
}
