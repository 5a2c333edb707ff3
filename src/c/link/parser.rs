//! Parses the specifiers and declarators of a declaration that the compiler has accepted. Function bodies and
//! initializers are skipped, and unknown keywords are tolerated, so that every dialect of the front end links.

use std::ops::Range;

use super::declarations::{Binding, Bindings, Declaration, Declarator, Entity, TagDefinition};
use super::input::InputFile;
use super::types::{ATOMIC, CONST, Kind, Part, TagId, TagTable, Type, VOLATILE, evaluate_constant, format_basic_type};
use crate::c::parse::keywords::{KeywordClass, classify_keyword};
use crate::c::parse::split::Tokens;

const LAYOUT_ATTRIBUTES: [&str; 9] = [
    "aligned",
    "Alignas",
    "packed",
    "mode",
    "vector_size",
    "transparent_union",
    "scalar_storage_order",
    "ms_struct",
    "gcc_struct",
];

pub struct Parser<'a, 'b> {
    file: &'a InputFile,
    tokens: &'b Tokens<'a>,
    bindings: &'b mut Bindings<'a>,
    tags: &'b mut TagTable<'a>,
    /// The index of the declaration in its file; `None` in a function body, where no name is bound.
    declaration_index: Option<usize>,
    index: usize,
    tag_definitions: Vec<TagDefinition>,
    old_style_parameters: Vec<Range<usize>>,
}

/// One step from the type of the specifiers to the declared type.
enum Derivation<'a> {
    Pointer(u8),
    Array(Vec<Part<'a>>),
    Function(Option<Vec<Part<'a>>>),
}

impl<'a, 'b> Parser<'a, 'b> {
    pub fn new(
        file: &'a InputFile,
        tokens: &'b Tokens<'a>,
        bindings: &'b mut Bindings<'a>,
        tags: &'b mut TagTable<'a>,
        declaration_index: Option<usize>,
        index: usize,
    ) -> Self {
        let (tag_definitions, old_style_parameters) = Default::default();
        Self { file, tokens, bindings, tags, declaration_index, index, tag_definitions, old_style_parameters }
    }

    /// Parses the declaration that ends before the token `end`. `body` is the index of a function body's `{`.
    pub fn parse_declaration(mut self, end: usize, body: Option<usize>) -> Declaration<'a> {
        let mut declaration = Declaration { tokens: self.index..end, body, ..Declaration::default() };
        let base = self.parse_specifiers(&mut declaration, true);
        while self.index < body.unwrap_or(end) {
            let mut attributes = Vec::new();
            let (name_index, mut ty) = self.parse_declarator(&base, &mut attributes);
            let declarator_end = self.index;
            // Skip contract clauses and the parameter declarations of a K&R definition.
            self.index = body.unwrap_or_else(|| self.find_separator(end, &["=", ",", ";"]));
            if !self.old_style_parameters.is_empty() {
                self.old_style_parameters.push(declarator_end..self.index);
            }
            let initializer = (self.get_token() == "=").then(|| self.index..self.find_separator(end, &[",", ";"]));
            if let Some(initializer) = &initializer {
                self.parse_expression(initializer.end);
            }
            self.index += 1;
            let Some(name_index) = name_index else { continue };
            if declaration.is_typedef {
                ty = self.apply_layout_attributes(ty, declaration.attributes.iter().chain(&attributes));
            }
            let name = self.tokens.get_spelling(name_index);
            match declaration.is_typedef {
                true => self.bind_name(name, Entity::Typedef(ty.clone())),
                false => self.bind_name(name, Entity::Symbol { ty: ty.clone(), is_static: declaration.is_static }),
            }
            declaration.declarators.push(Declarator { name, name_index, ty, attributes, initializer });
        }
        self.tag_definitions.sort_by_key(|definition| definition.specifier.start);
        Declaration {
            tag_definitions: self.tag_definitions,
            old_style_parameters: self.old_style_parameters,
            ..declaration
        }
    }

    fn get_token(&self) -> &'a str {
        self.tokens.get_spelling(self.index)
    }

    fn get_entity(&self, index: usize) -> Option<&Entity<'a>> {
        self.bindings.names.get(self.tokens.get_spelling(index)).map(|binding| &binding.entity)
    }

    fn bind_name(&mut self, name: &'a str, entity: Entity<'a>) {
        if let Some(index) = self.declaration_index {
            let binding = self.bindings.names.entry(name).or_insert(Binding { entity, declarations: Vec::new() });
            binding.declarations.push(index);
        }
    }

    /// Returns the index of the next of `separators` outside brackets, or `end`.
    fn find_separator(&self, end: usize, separators: &[&str]) -> usize {
        let mut index = self.index;
        while index < end && !separators.contains(&self.tokens.get_spelling(index)) {
            index = self.tokens.skip_group(index);
        }
        index.min(end)
    }

    /// Skips attributes, `asm` labels, alignment specifiers and static assertions, and appends their ranges.
    fn skip_attributes(&mut self, attributes: &mut Vec<Range<usize>>) {
        loop {
            let end = match self.get_token() {
                "[" if self.tokens.get_spelling(self.index + 1) == "[" => self.tokens.skip_group(self.index),
                word if classify_keyword(word) == Some(KeywordClass::Annotation) => {
                    self.tokens.skip_keyword_operand(self.index)
                }
                _ => return,
            };
            attributes.push(std::mem::replace(&mut self.index, end)..end);
        }
    }

    fn list_layout_parts<'c>(&mut self, attributes: impl Iterator<Item = &'c Range<usize>>) -> Vec<Part<'a>> {
        let (saved_index, mut parts) = (self.index, Vec::new());
        for range in attributes {
            let words = &self.tokens.spellings[range.clone()];
            if words.iter().any(|word| LAYOUT_ATTRIBUTES.contains(&word.trim_matches('_'))) {
                self.index = range.start;
                parts.extend(self.parse_expression(range.end));
            }
        }
        self.index = saved_index;
        parts
    }

    fn apply_layout_attributes<'c>(
        &mut self,
        ty: Type<'a>,
        attributes: impl Iterator<Item = &'c Range<usize>>,
    ) -> Type<'a> {
        let mut parts = self.list_layout_parts(attributes);
        if parts.is_empty() {
            return ty;
        }
        parts.push(Part::Type(ty));
        Kind::Opaque(parts).into()
    }

    fn parse_specifiers(&mut self, declaration: &mut Declaration<'a>, allows_implicit_int: bool) -> Type<'a> {
        let (mut keywords, mut named_type, mut qualifiers) = (Vec::new(), None, 0);
        loop {
            self.skip_attributes(&mut declaration.attributes);
            let (word, next) = (self.get_token(), self.tokens.get_spelling(self.index + 1));
            let has_type = named_type.is_some() || !keywords.is_empty();
            match (word, classify_keyword(word)) {
                (_, Some(KeywordClass::Tag)) => {
                    named_type = Some(Kind::Tag(self.parse_tag_specifier()).into());
                    continue;
                }
                ("_Atomic", _) | (_, Some(KeywordClass::TypeOf)) if next == "(" => {
                    qualifiers |= get_qualifier(word);
                    named_type = Some(self.parse_type_operand());
                    continue;
                }
                ("typedef", _) => declaration.is_typedef = true,
                ("static" | "constexpr", _) => declaration.is_static = true,
                ("extern", _) => declaration.is_extern = true,
                ("inline" | "__inline" | "__inline__", _) => declaration.inline = Some(self.index),
                ("__extension__", _) | (_, Some(KeywordClass::Modifier)) => qualifiers |= get_qualifier(word),
                ("_BitInt" | "__CPROVER_bitvector" | "__CPROVER_floatbv" | "__CPROVER_fixedbv", _) => {
                    let start = self.index;
                    self.index = self.tokens.skip_group(start + 1);
                    while self.get_token() == "[" {
                        self.index = self.tokens.skip_group(self.index);
                    }
                    keywords.extend(&self.tokens.spellings[start..self.index]);
                    continue;
                }
                (_, Some(KeywordClass::Type)) => keywords.push(word),
                _ if has_type || !self.tokens.is_name(self.index) => break,
                _ if let Some(Entity::Typedef(ty)) = self.get_entity(self.index) => named_type = Some(ty.clone()),
                // A built-in type name, or a typedef name with block scope.
                _ if !allows_implicit_int
                    || self.tokens.is_typedef(self.index)
                    || next == "*"
                    || self.tokens.is_name(self.index + 1)
                    || classify_keyword(next) == Some(KeywordClass::Modifier) =>
                {
                    keywords.push(word)
                }
                _ => break,
            }
            self.index += 1;
        }
        named_type.unwrap_or_else(|| Kind::Basic(format_basic_type(keywords)).into()).add_qualifiers(qualifiers)
    }

    /// Parses `typeof (...)` or `_Atomic (...)`.
    fn parse_type_operand(&mut self) -> Type<'a> {
        let end = self.tokens.skip_keyword_operand(self.index);
        self.index += 2;
        let is_type = classify_keyword(self.get_token()).is_some()
            || matches!(self.get_entity(self.index), Some(Entity::Typedef(_)));
        let ty = match self.get_entity(self.index) {
            Some(Entity::Symbol { ty, .. }) if self.index + 2 == end && !ty.is_unsized_array() => ty.clone(),
            _ if is_type => self.parse_type_name(),
            _ => Kind::Opaque(self.parse_expression(end - 1)).into(),
        };
        self.index = end;
        ty
    }

    fn parse_type_name(&mut self) -> Type<'a> {
        let base = self.parse_specifiers(&mut Declaration::default(), false);
        self.parse_declarator(&base, &mut Vec::new()).1
    }

    pub fn parse_tag_specifier(&mut self) -> TagId {
        let (start, keyword) = (self.index, self.get_token());
        let mut attributes = Vec::new();
        self.index += 1;
        self.skip_attributes(&mut attributes);
        let name = self.tokens.is_name(self.index).then(|| self.get_token());
        self.index += usize::from(name.is_some());
        let mut parts = Vec::new();
        if keyword == "enum" && self.get_token() == ":" && self.tokens.get_spelling(self.index + 2) != ";" {
            self.index += 1;
            parts.push(Part::Type(self.parse_specifiers(&mut Declaration::default(), false)));
        }
        let (body, has_body) = (self.index, self.get_token() == "{");
        let known = name.and_then(|name| self.bindings.tags.get(name)).map(|binding| binding.entity);
        let known = known.filter(|_| !has_body || self.declaration_index.is_some());
        let tag = known.unwrap_or_else(|| self.tags.add_tag(keyword, name));
        if let Some((name, index)) = name.zip(self.declaration_index) {
            let binding = self.bindings.tags.entry(name).or_insert(Binding { entity: tag, declarations: Vec::new() });
            binding.declarations.extend(has_body.then_some(index));
        }
        if !has_body {
            return tag;
        }
        let end = self.tokens.skip_group(body);
        self.index += 1;
        while self.index < end - 1 {
            match keyword {
                "enum" => self.parse_enumerator(tag, end - 1, &mut parts),
                _ => self.parse_member_declaration(end - 1, &mut parts),
            }
        }
        self.index = end;
        while self.get_token().starts_with("__attribute") {
            let end = self.tokens.skip_keyword_operand(self.index);
            attributes.push(std::mem::replace(&mut self.index, end)..end);
        }
        parts.extend(self.list_layout_parts(attributes.iter()));
        parts.extend(self.file.find_pack_pragma(end).filter(|_| keyword != "enum").map(Part::Token));
        self.tags.tags[tag].body = Some(parts.into());
        self.tag_definitions.push(TagDefinition { tag, specifier: start..self.index, body });
        tag
    }

    fn parse_enumerator(&mut self, tag: TagId, end: usize, parts: &mut Vec<Part<'a>>) {
        let name = self.get_token();
        parts.push(Part::Token(name));
        self.index = self.find_separator(end, &["=", ","]);
        if self.get_token() == "=" {
            self.index += 1;
            parts.push(Part::Token("="));
            parts.extend(self.parse_expression(self.find_separator(end, &[","])));
        }
        self.index += 1;
        self.bind_name(name, Entity::Enumerator(tag));
    }

    fn parse_member_declaration(&mut self, end: usize, parts: &mut Vec<Part<'a>>) {
        let (end, mut declaration) = (self.find_separator(end, &[";"]), Declaration::default());
        let base = self.parse_specifiers(&mut declaration, false);
        if let Kind::Tag(tag) = *base.kind
            && self.index == end
        {
            self.bindings.anonymous_members.insert(tag);
            parts.push(Part::Type(base.clone()));
        }
        while self.index < end {
            let mut attributes = declaration.attributes.clone();
            let (name_index, ty) = self.parse_declarator(&base, &mut attributes);
            self.bindings.member_indices.extend(name_index);
            parts.extend(name_index.map(|index| Part::Token(self.tokens.get_spelling(index))));
            parts.push(Part::Type(self.apply_layout_attributes(ty, attributes.iter())));
            if self.get_token() == ":" {
                self.index += 1;
                parts.push(Part::Token(":"));
            }
            parts.extend(self.parse_expression(self.find_separator(end, &[","])));
            self.index += 1;
        }
        self.index = end + 1;
    }

    /// Returns the token index of the declared name, and the declared type.
    fn parse_declarator(&mut self, base: &Type<'a>, attributes: &mut Vec<Range<usize>>) -> (Option<usize>, Type<'a>) {
        let (name_index, derivations) = self.parse_derivations(attributes);
        let derive = |ty: Type<'a>, derivation| match derivation {
            Derivation::Pointer(qualifiers) => Type::from(Kind::Pointer(ty)).add_qualifiers(qualifiers),
            Derivation::Array(length) => Kind::Array(ty, length).into(),
            Derivation::Function(parameters) => Kind::Function(Type { qualifiers: 0, ..ty }, parameters).into(),
        };
        (name_index, derivations.into_iter().fold(base.clone(), derive))
    }

    fn parse_derivations(&mut self, attributes: &mut Vec<Range<usize>>) -> (Option<usize>, Vec<Derivation<'a>>) {
        let mut derivations = Vec::new();
        loop {
            self.skip_attributes(attributes);
            match (self.get_token(), derivations.last_mut()) {
                ("*", _) => derivations.push(Derivation::Pointer(0)),
                (word, Some(Derivation::Pointer(qualifiers)))
                    if classify_keyword(word) == Some(KeywordClass::Modifier) =>
                {
                    *qualifiers |= get_qualifier(word);
                }
                _ => break,
            }
            self.index += 1;
        }
        let (mut name_index, mut nested) = (self.tokens.is_name(self.index).then_some(self.index), Vec::new());
        let next = self.tokens.get_spelling(self.index + 1);
        if name_index.is_some() {
            self.index += 1;
        } else if self.get_token() == "("
            && (matches!(next, "*" | "(" | "[" | "__attribute__") || self.is_untyped_name(self.index + 1))
        {
            let end = self.tokens.skip_group(self.index);
            self.index += 1;
            (name_index, nested) = self.parse_derivations(attributes);
            self.index = end;
        }
        let pointer_count = derivations.len();
        loop {
            self.skip_attributes(attributes);
            let (bracket, end) = (self.get_token(), self.tokens.skip_group(self.index));
            if !matches!(bracket, "(" | "[") {
                break;
            }
            self.index += 1;
            let derivation = match bracket {
                "(" => Derivation::Function(self.parse_parameters(end - 1)),
                _ => Derivation::Array(self.parse_expression(end - 1)),
            };
            derivations.insert(pointer_count, derivation);
            self.index = end;
        }
        derivations.extend(nested);
        (name_index, derivations)
    }

    fn is_untyped_name(&self, index: usize) -> bool {
        self.tokens.is_name(index)
            && !self.tokens.is_typedef(index)
            && !self.tokens.get_spelling(index).starts_with("__CPROVER_")
            && self.tokens.get_spelling(index) != "bool"
    }

    fn parse_parameters(&mut self, end: usize) -> Option<Vec<Part<'a>>> {
        if self.is_untyped_name(self.index) && matches!(self.tokens.get_spelling(self.index + 1), "," | ")") {
            self.old_style_parameters.push(self.index..end);
            return None;
        }
        let mut parts = Vec::new();
        while self.index < end {
            let separator = self.find_separator(end, &[","]);
            parts.push(match self.get_token() {
                "..." => Part::Token("..."),
                _ => Part::Type(self.parse_type_name().adjust_parameter()),
            });
            self.index = separator + 1;
        }
        Some(parts).filter(|parts| !parts.is_empty())
    }

    /// Converts the tokens before `end` to parts, in which each file-scope name has its type.
    fn parse_expression(&mut self, end: usize) -> Vec<Part<'a>> {
        if let Some(value) = self.tokens.spellings.get(self.index..end).and_then(evaluate_constant) {
            self.index = end;
            return vec![Part::Integer(value)];
        }
        let mut parts = Vec::new();
        while self.index < end {
            let word = self.get_token();
            if classify_keyword(word) == Some(KeywordClass::Tag) {
                parts.push(Part::Type(Kind::Tag(self.parse_tag_specifier()).into()));
                continue;
            }
            match self.get_entity(self.index).filter(|_| !matches!(parts.last(), Some(Part::Token("." | "->")))) {
                // The size of such an array is unknown here, so it matches only itself.
                Some(Entity::Symbol { ty, is_static }) if ty.is_unsized_array() => {
                    parts.extend([word].into_iter().chain(is_static.then(|| self.file.get_name())).map(Part::Token));
                }
                Some(Entity::Typedef(ty) | Entity::Symbol { ty, .. }) => parts.push(Part::Type(ty.clone())),
                Some(Entity::Enumerator(tag)) => parts.extend([Part::Token(word), Part::Type(Kind::Tag(*tag).into())]),
                None => parts.push(Part::Token(word)),
            }
            self.index += 1;
        }
        self.index = end;
        parts
    }
}

fn get_qualifier(keyword: &str) -> u8 {
    match keyword.trim_matches('_') {
        "const" => CONST,
        "volatile" => VOLATILE,
        "Atomic" => ATOMIC,
        _ => 0,
    }
}
