//! Selects the definition of each external name, finds the reachable declarations, and checks their types.

use std::collections::hash_map::Entry;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::declarations::{Declaration, Declarator, Entity, FileScope, split_linker_pragma};
use super::types::{Comparison, Kind, TagTable};
use crate::c::{Error, Settings};

/// The attributes of a declaration that has an effect without being referenced.
const ROOT_ATTRIBUTES: [&str; 3] = ["constructor", "destructor", "section"];

/// The library functions that a rewritten loop may call, besides those with `VERIFIER_PREFIXES`.
const GENERATED_CALLEES: [&str; 3] = ["abort", "_Exit", "__assert_fail"];
const VERIFIER_PREFIXES: [&str; 2] = ["__VERIFIER_", "__CPROVER_"];

/// Selects the declarations from which all others in the linked program are reachable.
#[derive(Clone, Copy)]
pub struct Roots<'a> {
    /// The entry functions. Without any, each definition outside system headers is a root, except inline functions.
    pub entries: &'a [String],
    /// The index of a file that keeps all of the user's declarations, so that an edit does not change the selection.
    pub edited_file: Option<usize>,
}

/// The precedence of a definition, in increasing order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strength {
    /// An inline definition that provides no external definition.
    Inline,
    Weak,
    /// A definition without an initializer, which is merged with others as by `-fcommon`.
    Tentative,
    Strong,
}

#[derive(Clone, Copy)]
pub struct Definition {
    pub file: usize,
    pub declaration: usize,
    name_index: usize,
    pub strength: Strength,
}

pub struct SymbolTable<'a> {
    pub definitions: FxHashMap<&'a str, Definition>,
    /// The external names that the linked program declares or references.
    pub external_names: FxHashSet<&'a str>,
    /// The error functions. They are identified by name, so even `static` ones are never renamed.
    error_functions: Vec<&'a str>,
}

impl<'a> SymbolTable<'a> {
    pub fn new(scopes: &[FileScope<'a>], settings: &'a Settings) -> Result<Self, Error> {
        let (definitions, external_names) = Default::default();
        let mut table = Self { definitions, external_names, error_functions: settings.get_error_functions() };
        for (file, scope) in scopes.iter().enumerate() {
            for (index, declaration) in scope.declarations.iter().enumerate() {
                for declarator in &declaration.declarators {
                    let strength = get_strength(scope, declaration, declarator);
                    if let Some(strength) = strength.filter(|_| table.is_external(scope, declarator.name)) {
                        let definition =
                            Definition { file, declaration: index, name_index: declarator.name_index, strength };
                        table.add_definition(scopes, declarator.name, definition)?;
                    }
                }
            }
        }
        Ok(table)
    }

    /// Whether `name` in `scope` is shared with other files, or has no file-scope declaration.
    pub fn is_external(&self, scope: &FileScope, name: &str) -> bool {
        scope.bindings.names.get(name).is_none_or(|binding| match binding.entity {
            Entity::Symbol { is_static, .. } => !is_static || self.error_functions.contains(&name),
            Entity::Typedef(_) | Entity::Enumerator(_) => false,
        })
    }

    /// Whether another declaration than `declaration` in `scopes[file]` provides the definition of `name`.
    pub fn is_overridden(&self, scope: &FileScope, name: &str, file: usize, declaration: usize) -> bool {
        self.is_external(scope, name)
            && self.definitions.get(name).is_some_and(|other| (other.file, other.declaration) != (file, declaration))
    }

    fn add_definition(&mut self, scopes: &[FileScope<'a>], name: &'a str, new: Definition) -> Result<(), Error> {
        let selected = self.definitions.entry(name).or_insert(new);
        let old = *selected;
        if new.strength > old.strength {
            *selected = new;
        }
        // A call may use an inline definition or the external one. Those of system headers are equivalent.
        let is_user_inline = |Definition { file, name_index, strength, .. }: Definition| {
            strength == Strength::Inline && !scopes[file].file.get_location(name_index).is_system
        };
        let problem = if old.file == new.file {
            return Ok(());
        } else if [old.strength, new.strength] == [Strength::Strong; 2] {
            "is defined twice; the first definition is"
        } else if (is_user_inline(old) || is_user_inline(new)) && list_body(scopes, old) != list_body(scopes, new) {
            "has an inline definition, and its body differs from the one"
        } else {
            return Ok(());
        };
        let location = scopes[old.file].file.format_location(old.name_index);
        Err(scopes[new.file].file.make_error(new.name_index, format!("`{name}` {problem} at {location}")))
    }

    /// Sets `references` in each declaration that is reachable from `roots`.
    pub fn mark_live_declarations(
        &mut self,
        scopes: &mut [FileScope<'a>],
        tags: &mut TagTable<'a>,
        Roots { entries, edited_file }: Roots,
    ) -> Result<(), Error> {
        let mut pending = Vec::new();
        for (file, scope) in scopes.iter().enumerate() {
            let is_kept = |declaration| edited_file == Some(file) && is_kept_while_edited(scope, declaration);
            let roots = scope.declarations.iter().positions(|next| is_kept(next) || is_root(scope, next, entries));
            pending.extend(roots.map(|index| (file, index)));
            let pragmas = scope.file.pragmas.iter().filter_map(|(_, pragma)| split_linker_pragma(pragma));
            for name in pragmas.filter(|(_, names)| names.len() > 1).flat_map(|(_, names)| names) {
                self.add_reference(scope, file, name, &mut pending);
            }
        }
        while let Some((file, index)) = pending.pop() {
            let scope = &mut scopes[file];
            let declaration = &scope.declarations[index];
            if declaration.references.is_some() {
                continue;
            }
            let is_overridden = |declarator: &Declarator| self.is_overridden(scope, declarator.name, file, index);
            let omitted_body = declaration.body.filter(|_| declaration.declarators.iter().any(is_overridden));
            let range = declaration.tokens.start..omitted_body.unwrap_or(declaration.tokens.end);
            let references = scope.find_references(range, tags);
            let get_spelling = |&index: &usize| scope.tokens.get_spelling(index);
            // An undeclared name that is not called is a local variable.
            let names = references.names.iter().filter(|&index| {
                scope.bindings.names.contains_key(get_spelling(index)) || get_spelling(&(index + 1)) == "("
            });
            let quoted_names = references.quoted_names.iter().map(|index| get_spelling(index).trim_matches('"'));
            let declared_names = references.external_declarators.iter().map(|declarator| declarator.name);
            let names: FxHashSet<&str> = names.map(get_spelling).chain(quoted_names).chain(declared_names).collect();
            names.into_iter().for_each(|name| self.add_reference(scope, file, name, &mut pending));
            let bindings = references.tags.iter().filter_map(|index| scope.bindings.tags.get(get_spelling(index)));
            pending.extend(bindings.flat_map(|binding| &binding.declarations).map(|&index| (file, index)));
            let is_shadowed = |declarator: &&Declarator| {
                !self.is_external(scope, declarator.name) && !scope.is_static(declarator.name)
            };
            if let Some(Declarator { name, name_index, .. }) = references.external_declarators.iter().find(is_shadowed)
            {
                let message = format!("cannot link `{name}`, which is also a typedef name or enumerator in this file");
                return Err(scope.file.make_error(*name_index, message));
            }
            scope.declarations[index].references = Some(references);
        }
        Ok(())
    }

    fn add_reference(&mut self, scope: &FileScope<'a>, file: usize, name: &'a str, pending: &mut Vec<(usize, usize)>) {
        let declarations = scope.bindings.names.get(name).into_iter().flat_map(|binding| &binding.declarations);
        pending.extend(declarations.map(|&index| (file, index)));
        if self.is_external(scope, name) && self.external_names.insert(name) {
            pending.extend(self.definitions.get(name).map(|definition| (definition.file, definition.declaration)));
        }
    }

    /// Unifies the types of the live declarations of each external name. Fails if two are incompatible.
    pub fn unify_external_types(&self, scopes: &[FileScope<'a>], tags: &mut TagTable<'a>) -> Result<(), Error> {
        let mut declared: FxHashMap<&str, Vec<(usize, &Declarator)>> = FxHashMap::default();
        for (file, scope) in scopes.iter().enumerate() {
            let declarators = scope.iter_live_declarations().flat_map(|(declaration, references)| {
                declaration.declarators.iter().chain(&references.external_declarators)
            });
            for new in declarators.filter(|declarator| self.is_external(scope, declarator.name)) {
                let others = declared.entry(new.name).or_default();
                for (old_file, old) in others.iter().filter(|(old_file, _)| *old_file != file) {
                    if !tags.unify_types(&old.ty, &new.ty, Comparison::Compatible) {
                        let location = scopes[*old_file].file.format_location(old.name_index);
                        let message =
                            format!("the type of `{}` is incompatible with its declaration at {location}", new.name);
                        return Err(scope.file.make_error(new.name_index, message));
                    }
                }
                others.push((file, new));
            }
        }
        scopes.iter().try_for_each(|scope| check_implicit_declarations(scope, scopes, &declared))
    }
}

/// Returns the tokens of the body of `definition`, without the expansions of `__FILE__`, which depend on the includer.
fn list_body<'a>(scopes: &[FileScope<'a>], definition: Definition) -> Vec<&'a str> {
    let scope = &scopes[definition.file];
    let Declaration { body, tokens, .. } = &scope.declarations[definition.declaration];
    let file_name = scope.file.get_location(definition.name_index).file.rsplit('/').next().unwrap_or_default();
    let body = scope.tokens.spellings[body.unwrap_or(tokens.end)..tokens.end].iter().copied();
    body.filter(|token| token.strip_suffix('"').is_none_or(|text| !text.ends_with(file_name))).collect()
}

/// Fails if `scope` calls a function without declaring it, and another file declares a result other than `int` or `void`.
fn check_implicit_declarations(
    scope: &FileScope,
    scopes: &[FileScope],
    declared: &FxHashMap<&str, Vec<(usize, &Declarator)>>,
) -> Result<(), Error> {
    for (_, references) in scope.iter_live_declarations() {
        // The first occurrence of a name in a function is a call only if no local declaration precedes it.
        let mut first_indices = FxHashMap::default();
        for &index in &references.names {
            let name = scope.tokens.get_spelling(index);
            let Entry::Vacant(entry) = first_indices.entry(name) else { continue };
            entry.insert(index);
            let is_implicit = scope.tokens.get_spelling(index + 1) == "("
                && !scope.bindings.names.contains_key(name)
                && references.external_declarators.iter().all(|declarator| declarator.name != name);
            let Some((file, other)) = declared.get(name).and_then(|all| all.first()).filter(|_| is_implicit) else {
                continue;
            };
            let returns_int = matches!(&*other.ty.kind, Kind::Function(result, _)
                if matches!(&*result.kind, Kind::Basic(name) if name.is_empty() || name == "void"));
            // The compiler knows the types of library functions and built-ins.
            let is_built_in = name.starts_with("__") || scopes[*file].file.get_location(other.name_index).is_system;
            if !returns_int && !is_built_in {
                let location = scopes[*file].file.format_location(other.name_index);
                let message = format!(
                    "`{name}` is called without a declaration, and `int {name}()` is incompatible with its declaration \
                     at {location}"
                );
                return Err(scope.file.make_error(index, message));
            }
        }
    }
    Ok(())
}

fn is_kept_while_edited(scope: &FileScope, declaration: &Declaration) -> bool {
    let may_be_called = |Declarator { name, .. }: &Declarator| {
        GENERATED_CALLEES.contains(name) || VERIFIER_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
    };
    !scope.file.get_location(declaration.tokens.start).is_system || declaration.declarators.iter().any(may_be_called)
}

fn is_root(scope: &FileScope, declaration: &Declaration, entries: &[String]) -> bool {
    let is_user_code = !scope.file.get_location(declaration.tokens.start).is_system;
    let is_needed = |declarator: &Declarator| {
        let mut attributes = declaration.attributes.iter().chain(&declarator.attributes);
        let is_entry = match entries {
            [] => is_user_code && declaration.inline.is_none(),
            _ => entries.iter().any(|entry| entry == declarator.name),
        };
        attributes.any(|range| scope.has_attribute(range, &ROOT_ATTRIBUTES))
            || (is_entry && get_strength(scope, declaration, declarator).is_some())
    };
    let is_assembly = scope.tokens.get_spelling(declaration.tokens.start).trim_matches('_') == "asm";
    (is_user_code && is_assembly) || declaration.declarators.iter().any(is_needed)
}

/// Returns `None` unless `declarator` is a definition.
fn get_strength(scope: &FileScope, declaration: &Declaration, declarator: &Declarator) -> Option<Strength> {
    let has_attribute = |declaration: &Declaration, names: &[&str]| {
        let declarators = declaration.declarators.iter().filter(|other| other.name == declarator.name);
        let mut attributes = declaration.attributes.iter().chain(declarators.flat_map(|other| &other.attributes));
        attributes.any(|range| scope.has_attribute(range, names))
    };
    let has_value = declaration.body.is_some()
        || declarator.initializer.is_some()
        || has_attribute(declaration, &["alias", "ifunc"]);
    if declaration.is_typedef || !(has_value || !(declaration.is_extern || declarator.ty.is_function())) {
        return None;
    }
    let declarations =
        || scope.bindings.names[declarator.name].declarations.iter().map(|&index| &scope.declarations[index]);
    let is_inline_only = match scope.file.has_gnu_inline || declarations().any(|d| has_attribute(d, &["gnu_inline"])) {
        true => declaration.inline.is_some() && declaration.is_extern,
        false => declarations().all(|other| other.inline.is_some() && !other.is_extern),
    };
    let mut pragmas = scope.file.pragmas.iter().filter_map(|(_, pragma)| split_linker_pragma(pragma));
    let is_weak = declarations().any(|other| has_attribute(other, &["weak"]))
        || pragmas.any(|(keyword, names)| keyword == "weak" && names.first() == Some(&declarator.name));
    Some(match has_value {
        // Identical copies of a `static` error function are one function.
        _ if is_inline_only || scope.is_static(declarator.name) => Strength::Inline,
        _ if is_weak => Strength::Weak,
        true => Strength::Strong,
        false => Strength::Tentative,
    })
}
