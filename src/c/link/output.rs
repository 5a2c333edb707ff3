//! Prints the live declarations of all files, without repeated types and overridden definitions.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rustc_hash::FxHashSet;

use super::declarations::{Declaration, FileScope, split_linker_pragma};
use super::identifiers::References;
use super::names::{Renaming, restore_names};
use super::symbols::{Roots, Strength, SymbolTable};
use super::text::LinkedText;
use super::types::{TagId, TagTable};
use crate::c::Error;
use crate::c::parse::keywords::is_loop_pragma;

/// The number of tokens in `__attribute__((name))`.
const SINGLE_ATTRIBUTE_LENGTH: usize = 6;

pub struct MergedText {
    pub text: String,
    /// For each token of the first file, its byte offset in `text` and its token index in that file.
    pub first_file_tokens: Vec<(u32, u32)>,
    /// For each token, its byte offset in `text`, the index of its input file, and its token index in that file.
    pub input_tokens: Vec<(u32, u32, u32)>,
    /// The index of an input file, and the name of that file or of its header, if it contributes a loop.
    pub loop_files: BTreeSet<(usize, String)>,
}

/// The replacement of each edited token, by token index. The empty string omits the token.
type Replacements<'a> = BTreeMap<usize, Cow<'a, str>>;

struct Printer<'a, 'b> {
    symbols: &'b SymbolTable<'a>,
    tags: &'b TagTable<'a>,
    renaming: &'b Renaming<'a>,
    is_whole_program: bool,
    output: LinkedText<'a>,
    first_file_tokens: Vec<(u32, u32)>,
    input_tokens: Vec<(u32, u32, u32)>,
    loop_files: BTreeSet<(usize, String)>,
    defined_classes: FxHashSet<TagId>,
    defined_typedefs: FxHashSet<&'b str>,
    /// The text of each printed declaration that has no effect when it is repeated.
    printed_declarations: FxHashSet<String>,
}

pub fn print_program<'a>(
    scopes: &[FileScope<'a>],
    order: &[usize],
    symbols: &SymbolTable<'a>,
    tags: &TagTable<'a>,
    renaming: &Renaming<'a>,
    roots: Roots,
) -> Result<MergedText, Error> {
    let first_file = scopes[order[0]].file;
    let mut output = LinkedText::new(first_file.iter_predefined_macros());
    // A tag that first occurs in a parameter list would otherwise have prototype scope.
    for class in renaming.named_classes.iter().filter(|&&class| tags.tags[class].keyword != "enum") {
        let declaration = format!("{} {};", tags.tags[*class].keyword, renaming.tag_names[class]);
        output.push_token(&declaration, first_file.get_location(usize::MAX), true);
    }
    let (first_file_tokens, loop_files, defined_classes, defined_typedefs, printed_declarations) = Default::default();
    let mut printer = Printer {
        symbols,
        tags,
        renaming,
        is_whole_program: !roots.entries.is_empty(),
        output,
        loop_files,
        first_file_tokens,
        input_tokens: Vec::new(),
        defined_classes,
        defined_typedefs,
        printed_declarations,
    };
    for &file in order {
        printer.print_file(&scopes[file], file, file == order[0])?;
        if roots.edited_file == Some(file) {
            // A declaration that an edit adds must not change the tokens of other files.
            printer.printed_declarations.clear();
        }
    }
    Ok(MergedText {
        text: printer.output.into_string(),
        first_file_tokens: printer.first_file_tokens,
        input_tokens: printer.input_tokens,
        loop_files: printer.loop_files,
    })
}

impl<'a: 'b, 'b> Printer<'a, 'b> {
    fn print_file(&mut self, scope: &FileScope<'a>, file: usize, is_first_file: bool) -> Result<(), Error> {
        let mut pragmas = scope.file.pragmas.iter().map(|(index, text)| (*index as usize, text.as_str())).peekable();
        let has_pragma = |prefix| scope.file.pragmas.iter().any(|(_, text)| text.starts_with(prefix));
        if has_pragma("CPROVER check") {
            self.output.push_pragma("CPROVER check push");
        }
        for (index, declaration) in scope.declarations.iter().enumerate() {
            let Some(references) = &declaration.references else { continue };
            let mut replacements = self.rename_identifiers(scope, file, declaration, references);
            self.omit_overridden_definitions(scope, file, index, &mut replacements);
            let defines_tag = self.omit_repeated_tags(scope, declaration, &mut replacements)?;
            if self.is_repeated(scope, file, declaration, &replacements) && !defines_tag {
                continue;
            }
            let mut follows_replacement = true;
            for index in declaration.tokens.clone() {
                let replacement = replacements.get(&index);
                if replacement.is_some_and(|text| text.is_empty()) {
                    follows_replacement = true;
                    continue;
                }
                while let Some((pragma_index, pragma)) = pragmas.next_if(|(next, _)| *next <= index) {
                    self.print_pragma(scope, file, pragma, pragma_index == index);
                }
                let text = replacement.map_or(scope.tokens.get_spelling(index), |text| text);
                let needs_space = follows_replacement || replacement.is_some() || scope.file.has_space_before(index);
                let offset = self.output.push_token(text, scope.file.get_location(index), needs_space);
                self.first_file_tokens.extend(is_first_file.then_some((offset, index as u32)));
                self.input_tokens.push((offset, file as u32, index as u32));
                follows_replacement = replacement.is_some();
                if matches!(text, "for" | "goto") || (text == "while" && scope.tokens.get_spelling(index + 2) != "0") {
                    self.loop_files.insert((file, scope.file.get_location(index).file.to_owned()));
                }
            }
        }
        pragmas.for_each(|(_, pragma)| self.print_pragma(scope, file, pragma, false));
        // The effect of a pragma ends with its file.
        if has_pragma("pack") {
            self.output.push_pragma("pack()");
        }
        let count_pragmas = |prefix| scope.file.pragmas.iter().filter(|(_, text)| text.starts_with(prefix)).count();
        let push_count = usize::from(has_pragma("CPROVER check")) + count_pragmas("CPROVER check push");
        (count_pragmas("CPROVER check pop")..push_count).for_each(|_| self.output.push_pragma("CPROVER check pop"));
        Ok(())
    }

    /// `is_attached` is false if the token after `pragma` is omitted.
    fn print_pragma(&mut self, scope: &FileScope<'a>, file: usize, pragma: &str, is_attached: bool) {
        match split_linker_pragma(pragma) {
            Some(("weak", names)) if matches!(names[..], [name] if self.has_final_definition(scope, name)) => {}
            Some((keyword, names)) => {
                let names = names.iter().map(|&name| self.renaming.names[file].get(name).map_or(name, String::as_str));
                let separator = if keyword == "weak" { " = " } else { " " };
                self.output.push_pragma(&format!("{keyword} {}", names.collect::<Vec<_>>().join(separator)));
            }
            None if !is_attached && is_loop_pragma(pragma) => {}
            None => self.output.push_pragma(pragma),
        }
    }

    /// Whether `name` has a definition that no further file can override.
    fn has_final_definition(&self, scope: &FileScope, name: &str) -> bool {
        let definition = self.symbols.definitions.get(name).filter(|_| self.symbols.is_external(scope, name));
        definition.is_some_and(|definition| self.is_whole_program || definition.strength > Strength::Weak)
    }

    fn rename_identifiers(
        &self,
        scope: &FileScope<'a>,
        file: usize,
        declaration: &Declaration,
        references: &References,
    ) -> Replacements<'b> {
        let (names, mut replacements) = (&self.renaming.names[file], Replacements::new());
        let renamed_function = declaration.body.and(declaration.declarators.first()).and_then(|d| names.get(d.name));
        for &index in &references.names {
            match (scope.tokens.get_spelling(index), renamed_function) {
                ("__func__" | "__FUNCTION__" | "__PRETTY_FUNCTION__", Some(name)) => {
                    replacements.insert(index, format!("\"{}\"", restore_names(name)).into());
                }
                (word, _) => replacements.extend(names.get(word).map(|name| (index, name.into()))),
            }
        }
        for &index in &references.quoted_names {
            let name = scope.tokens.get_spelling(index).trim_matches('"');
            let new_name = names.get(name).filter(|_| scope.is_static(name));
            replacements.extend(new_name.map(|name| (index, format!("\"{name}\"").into())));
        }
        for &index in &references.tags {
            let word = scope.tokens.get_spelling(index);
            let name = scope.bindings.tags.get(word).and_then(|binding| self.get_tag_name(binding.entity));
            replacements.extend(name.filter(|name| *name != word).map(|name| (index, name.into())));
        }
        replacements
    }

    fn get_tag_name(&self, tag: TagId) -> Option<&'b str> {
        self.renaming.tag_names.get(&self.tags.find_class(tag)).map(|name| &**name)
    }

    /// Turns the definitions that the linker did not select into declarations, and omits resolved `weak` attributes.
    fn omit_overridden_definitions(
        &self,
        scope: &FileScope,
        file: usize,
        index: usize,
        replacements: &mut Replacements,
    ) {
        let declaration = &scope.declarations[index];
        for declarator in declaration.declarators.iter().filter(|_| !declaration.is_typedef) {
            let is_overridden = self.symbols.is_overridden(scope, declarator.name, file, index);
            let is_final = self.has_final_definition(scope, declarator.name);
            for range in declaration.attributes.iter().chain(&declarator.attributes) {
                let has_attribute = |names| scope.has_attribute(range, names);
                let is_only_weak = is_final && has_attribute(&["weak"]) && range.len() == SINGLE_ATTRIBUTE_LENGTH;
                if is_only_weak || (is_overridden && has_attribute(&["weak", "alias", "gnu_inline"]) && is_final) {
                    omit_tokens(replacements, range.clone());
                }
            }
            if !is_overridden {
                continue;
            }
            omit_tokens(replacements, declarator.initializer.clone().unwrap_or_default());
            if let Some(body) = declaration.body {
                omit_tokens(replacements, (body..declaration.tokens.end).chain(declaration.inline));
                omit_tokens(replacements, declaration.old_style_parameters.iter().cloned().flatten());
                replacements.insert(body, ";".into());
            }
        }
    }

    /// Replaces each repeated definition of a tag with a reference. Returns whether `declaration` defines a new tag.
    fn omit_repeated_tags(
        &mut self,
        scope: &FileScope,
        declaration: &Declaration,
        replacements: &mut Replacements,
    ) -> Result<bool, Error> {
        let (mut omitted, mut defines_tag) = (Range::default(), false);
        for definition in &declaration.tag_definitions {
            let Range { start, end } = definition.specifier;
            let is_new = self.defined_classes.insert(self.tags.find_class(definition.tag));
            let name = self.get_tag_name(definition.tag);
            let name = name.filter(|_| !scope.bindings.anonymous_members.contains(&definition.tag));
            match name {
                _ if omitted.contains(&start) && is_new => {
                    let message = "cannot link this nested type, since another file defines only the enclosing type";
                    return Err(scope.file.make_error(start, message.into()));
                }
                _ if omitted.contains(&start) => {}
                Some(name) if !is_new => {
                    omitted = start + 1..end;
                    omit_tokens(replacements, omitted.clone());
                    replacements.insert(definition.body, name.to_owned().into());
                }
                Some(name) if self.tags.tags[definition.tag].name.is_none() => {
                    replacements.insert(definition.body, format!("{name} {{").into());
                }
                _ => {}
            }
            defines_tag |= is_new;
        }
        Ok(defines_tag)
    }

    /// Whether the declarators of `declaration` add nothing to those printed before.
    fn is_repeated(
        &mut self,
        scope: &FileScope,
        file: usize,
        declaration: &Declaration<'a>,
        replacements: &Replacements,
    ) -> bool {
        if declaration.is_typedef || (declaration.declarators.is_empty() && !declaration.tag_definitions.is_empty()) {
            let names = &self.renaming.names[file];
            let names = declaration.declarators.iter().map(|d| names.get(d.name).map_or(d.name, String::as_str));
            return names.filter(|name| self.defined_typedefs.insert(name)).count() == 0;
        }
        if declaration.body.is_some() || declaration.declarators.is_empty() {
            return false;
        }
        let get_text = |index| replacements.get(&index).map_or(scope.tokens.get_spelling(index), |text| text);
        !self.printed_declarations.insert(declaration.tokens.clone().flat_map(|index| [get_text(index), " "]).collect())
    }
}

fn omit_tokens(replacements: &mut Replacements, indices: impl Iterator<Item = usize>) {
    replacements.extend(indices.map(|index| (index, "".into())));
}
