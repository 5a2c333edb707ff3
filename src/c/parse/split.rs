//! Splits a file's tokens into external declarations and finds their declared names, without parsing.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::keywords::{BUILT_IN_TYPEDEFS, KeywordClass, classify_keyword};
use super::lexer::get_depth_change;

/// The token range and declared names of one declaration or function definition.
#[derive(Debug, Default)]
pub struct DeclarationTokens<'a> {
    pub tokens: Range<usize>,
    /// The index of the `{` that opens the function body.
    pub body: Option<usize>,
    pub is_typedef: bool,
    /// The name of each declarator.
    pub names: Vec<&'a str>,
}

pub struct Tokens<'a> {
    pub spellings: &'a [&'a str],
    /// For each token, the index of the next token or, for an opening bracket, of the token after the matching bracket.
    group_ends: Vec<usize>,
    /// For each token, the innermost opening bracket before it that is not yet closed.
    openers: Vec<Option<u32>>,
    /// Maps each file-scope typedef name to the token index at which its scope starts.
    typedefs: FxHashMap<&'a str, usize>,
}

impl<'a> Tokens<'a> {
    pub fn new(spellings: &'a [&'a str]) -> Self {
        let mut group_ends: Vec<usize> = (1..=spellings.len()).collect();
        let (mut open_brackets, mut openers) = (Vec::new(), Vec::with_capacity(spellings.len()));
        for (index, spelling) in spellings.iter().enumerate() {
            openers.push(open_brackets.last().map(|&opener| opener as u32));
            match get_depth_change(spelling) {
                1 => {
                    group_ends[index] = spellings.len();
                    open_brackets.push(index);
                }
                -1 => open_brackets.pop().into_iter().for_each(|opener| group_ends[opener] = index + 1),
                _ => {}
            }
        }
        Self { spellings, group_ends, openers, typedefs: BUILT_IN_TYPEDEFS.iter().map(|&name| (name, 0)).collect() }
    }

    /// Returns the spelling of the token at `index`, or `""` if `index` is out of range.
    pub fn get_spelling(&self, index: usize) -> &'a str {
        self.spellings.get(index).copied().unwrap_or_default()
    }

    /// Returns the spelling of the token before `index`, or `""` if there is none.
    pub fn get_previous_spelling(&self, index: usize) -> &'a str {
        self.get_spelling(index.wrapping_sub(1))
    }

    /// Returns the index of the innermost bracket that is open at `index`.
    pub fn find_enclosing_bracket(&self, index: usize) -> Option<usize> {
        self.openers.get(index)?.map(|opener| opener as usize)
    }

    /// If the token at `index` is a closing bracket, returns the index of the matching bracket.
    pub fn find_opening_bracket(&self, index: usize) -> Option<usize> {
        self.find_enclosing_bracket(index).filter(|_| get_depth_change(self.get_spelling(index)) < 0)
    }

    /// Returns the index of the first token from `index` on, outside nested brackets, that satisfies `predicate` or
    /// closes the enclosing bracket, or else the token count.
    pub fn find_sibling(&self, mut index: usize, predicate: impl Fn(&str) -> bool) -> usize {
        while self.spellings.get(index).is_some_and(|token| !predicate(token) && get_depth_change(token) >= 0) {
            index = self.skip_group(index);
        }
        index
    }

    /// Splits `range` at the commas outside nested brackets.
    pub fn split_at_commas(&self, range: Range<usize>) -> Vec<Range<usize>> {
        let (mut parts, mut start, mut index) = (Vec::new(), range.start, range.start);
        while index < range.end.min(self.spellings.len()) {
            if self.get_spelling(index) == "," {
                parts.push(start..index);
                start = index + 1;
            }
            index = self.skip_group(index);
        }
        parts.extend((start <= range.end).then_some(start..range.end));
        parts
    }

    /// Returns the index after the token at `index` or, if that is an opening bracket, after the matching bracket.
    pub fn skip_group(&self, index: usize) -> usize {
        self.group_ends.get(index).copied().unwrap_or(index)
    }

    /// Returns the index after the token at `keyword` and its parenthesized operand.
    pub fn skip_keyword_operand(&self, keyword: usize) -> usize {
        if self.get_spelling(keyword + 1) == "(" { self.skip_group(keyword + 1) } else { keyword + 1 }
    }

    /// True if the token at `index` is an identifier or keyword other than a declaration keyword.
    pub fn is_name(&self, index: usize) -> bool {
        let word = self.get_spelling(index);
        word.starts_with(|first: char| first.is_alphabetic() || matches!(first, '_' | '$' | '\\'))
            && !word.ends_with(['"', '\''])
            && word != "__extension__"
            && classify_keyword(word).is_none()
    }

    pub fn is_typedef(&self, index: usize) -> bool {
        self.typedefs.get(self.get_spelling(index)).is_some_and(|&first_index| first_index <= index)
    }

    /// For the `struct`, `union` or `enum` at `keyword`, returns the indices of the tag, the `{` and the token after
    /// the specifier.
    pub fn scan_tag_specifier(&self, keyword: usize) -> (Option<usize>, Option<usize>, usize) {
        let mut index = keyword + 1;
        while classify_keyword(self.get_spelling(index)) == Some(KeywordClass::Annotation) {
            index = self.skip_keyword_operand(index);
        }
        let tag = self.is_name(index).then_some(index);
        index += usize::from(tag.is_some());
        if self.get_spelling(keyword) == "enum" && self.get_spelling(index) == ":" {
            // An underlying type precedes the enumerators.
            let is_word = |index: &usize| self.is_name(*index) || classify_keyword(self.get_spelling(*index)).is_some();
            let type_end = index + 1 + (index + 1..).take_while(is_word).count();
            index = if self.get_spelling(type_end) == "{" { type_end } else { index };
        }
        if self.get_spelling(index) == "{" { (tag, Some(index), self.skip_group(index)) } else { (tag, None, index) }
    }

    pub fn split_declarations(&mut self) -> Vec<DeclarationTokens<'a>> {
        let mut declarations = Vec::new();
        let mut index = 0;
        while index < self.spellings.len() {
            if self.get_spelling(index) == ";" {
                index += 1;
                continue;
            }
            let declaration = self.scan_declaration(index);
            index = declaration.tokens.end;
            for name in declaration.names.iter().filter(|_| declaration.is_typedef) {
                self.typedefs.entry(name).or_insert(index);
            }
            declarations.push(declaration);
        }
        declarations
    }

    /// Scans the declaration that starts at token index `start`.
    pub fn scan_declaration(&self, start: usize) -> DeclarationTokens<'a> {
        let mut declaration = DeclarationTokens::default();
        let (mut has_type, mut is_named, mut in_initializer, mut in_old_style_parameters) =
            (false, false, false, false);
        let mut index = start;
        while index < self.spellings.len() {
            let (token, mut next) = (self.get_spelling(index), self.skip_group(index));
            match (token, classify_keyword(token)) {
                (";", _) if !in_old_style_parameters => break,
                ("{", _) if !in_initializer => {
                    declaration.body = Some(index);
                    break;
                }
                (",", _) if !in_old_style_parameters => (is_named, in_initializer) = (false, false),
                ("=", _) => in_initializer = true,
                _ if in_initializer => {}
                ("typedef", _) => declaration.is_typedef = true,
                ("_Atomic", _) if self.get_spelling(next) == "(" => {
                    (has_type, next) = (true, self.skip_keyword_operand(index))
                }
                (_, Some(KeywordClass::Type)) => has_type = true,
                (_, Some(KeywordClass::Tag)) => (has_type, next) = (true, self.scan_tag_specifier(index).2),
                (_, Some(KeywordClass::TypeOf)) => (has_type, next) = (true, self.skip_keyword_operand(index)),
                (_, Some(KeywordClass::Annotation)) => next = self.skip_keyword_operand(index),
                ("(", _) if !is_named => next = index + 1,
                ("(" | ")", _) => in_old_style_parameters |= self.is_old_style_parameter_start(next),
                _ if is_named || !self.is_name(index) => {}
                _ if !has_type && self.is_typedef(index) => has_type = true,
                _ => {
                    is_named = true;
                    declaration.names.push(token);
                }
            }
            index = next;
        }
        declaration.tokens = start..self.skip_group(index);
        declaration
    }

    /// True if the token at `index`, after a declarator's `)`, starts the parameter declarations of a K&R definition.
    fn is_old_style_parameter_start(&self, index: usize) -> bool {
        self.is_typedef(index)
            || classify_keyword(self.get_spelling(index)).is_some_and(|role| role != KeywordClass::Annotation)
    }

    /// Returns the tags that `declaration` defines, and all identifiers in its `enum` bodies.
    pub fn list_tags_and_enumerators(&self, declaration: &DeclarationTokens) -> Vec<&'a str> {
        let mut names = Vec::new();
        for keyword in declaration
            .tokens
            .clone()
            .filter(|&index| classify_keyword(self.get_spelling(index)) == Some(KeywordClass::Tag))
        {
            if let (tag, Some(body), end) = self.scan_tag_specifier(keyword) {
                let members = (body..end).filter(|&index| self.get_spelling(keyword) == "enum" && self.is_name(index));
                names.extend(tag.into_iter().chain(members).map(|index| self.get_spelling(index)));
            }
        }
        names
    }
}
