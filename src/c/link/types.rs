//! The types of file-scope declarations, and the unification of struct, union and enum types across files.

use std::rc::Rc;

pub const CONST: u8 = 1;
pub const VOLATILE: u8 = 2;
pub const ATOMIC: u8 = 4;

/// A type with its typedef names expanded.
#[derive(Clone)]
pub struct Type<'a> {
    pub kind: Rc<Kind<'a>>,
    pub qualifiers: u8,
}

pub enum Kind<'a> {
    /// An arithmetic type or `void`, in a canonical spelling.
    Basic(String),
    Pointer(Type<'a>),
    /// The length is empty if it is unspecified.
    Array(Type<'a>, Vec<Part<'a>>),
    /// The parameters are `None` without a prototype.
    Function(Type<'a>, Option<Vec<Part<'a>>>),
    Tag(TagId),
    /// A `typeof`, or a type with layout attributes.
    Opaque(Vec<Part<'a>>),
}

/// An element of a member list, a parameter list or a constant expression.
pub enum Part<'a> {
    Token(&'a str),
    Integer(i128),
    Type(Type<'a>),
}

impl<'a> From<Kind<'a>> for Type<'a> {
    fn from(kind: Kind<'a>) -> Self {
        Self { kind: Rc::new(kind), qualifiers: 0 }
    }
}

impl Type<'_> {
    /// Adds `qualifiers`; those of an array type apply to its elements when types are compared.
    pub fn add_qualifiers(self, qualifiers: u8) -> Self {
        Self { qualifiers: self.qualifiers | qualifiers, ..self }
    }

    /// Whether this is an array type whose length an initializer or a later declaration determines.
    pub fn is_unsized_array(&self) -> bool {
        matches!(&*self.kind, Kind::Array(_, length) if length.is_empty())
    }

    pub fn is_function(&self) -> bool {
        matches!(*self.kind, Kind::Function(..))
    }

    /// Returns the type of a parameter that is declared with this type.
    pub fn adjust_parameter(self) -> Self {
        match &*self.kind {
            Kind::Array(element, _) => Kind::Pointer(element.clone().add_qualifiers(self.qualifiers)).into(),
            Kind::Function(..) => Kind::Pointer(self).into(),
            _ => Self { qualifiers: self.qualifiers & ATOMIC, ..self },
        }
    }
}

pub type TagId = usize;

/// A struct, union or enum type of one file.
pub struct Tag<'a> {
    pub keyword: &'a str,
    pub name: Option<&'a str>,
    /// The members or enumerators, with the attributes and pragmas that affect the layout; `None` if incomplete.
    pub body: Option<Rc<[Part<'a>]>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    /// The types are the same.
    Exact,
    /// The types may declare one external name. `const` is ignored behind a pointer.
    Compatible,
}

/// The tags of all files, partitioned into classes that are one type in the linked program.
#[derive(Default)]
pub struct TagTable<'a> {
    pub tags: Vec<Tag<'a>>,
    /// A union-find forest. The root of a class is complete if any member is.
    parents: Vec<TagId>,
    /// The former roots that the current unification has merged.
    undo_log: Vec<TagId>,
}

impl<'a> TagTable<'a> {
    pub fn add_tag(&mut self, keyword: &'a str, name: Option<&'a str>) -> TagId {
        self.tags.push(Tag { keyword, name, body: None });
        self.parents.push(self.parents.len());
        self.tags.len() - 1
    }

    pub fn find_class(&self, mut tag: TagId) -> TagId {
        while self.parents[tag] != tag {
            tag = self.parents[tag];
        }
        tag
    }

    /// Merges the tags that `left` and `right` reference, if that makes them match. Otherwise changes nothing.
    pub fn unify_types(&mut self, left: &Type<'a>, right: &Type<'a>, comparison: Comparison) -> bool {
        let is_match = self.match_types(left, right, comparison);
        for tag in self.undo_log.drain(..).filter(|_| !is_match) {
            self.parents[tag] = tag;
        }
        is_match
    }

    fn match_types(&mut self, left: &Type<'a>, right: &Type<'a>, comparison: Comparison) -> bool {
        let is_lenient = comparison == Comparison::Compatible;
        match (&*left.kind, &*right.kind) {
            (Kind::Array(left_element, left_length), Kind::Array(right_element, right_length)) => {
                let left_element = left_element.clone().add_qualifiers(left.qualifiers);
                let right_element = right_element.clone().add_qualifiers(right.qualifiers);
                self.match_types(&left_element, &right_element, comparison)
                    && ((is_lenient && (left_length.is_empty() || right_length.is_empty()))
                        || self.match_parts(left_length, right_length, Comparison::Exact))
            }
            _ if left.qualifiers != right.qualifiers => false,
            (Kind::Basic(left), Kind::Basic(right)) => left == right,
            (Kind::Pointer(left), Kind::Pointer(right)) => {
                let [left, right] = [left, right].map(|ty| ty.clone().add_qualifiers(u8::from(is_lenient) * CONST));
                self.match_types(&left, &right, comparison)
            }
            (Kind::Function(left_result, left), Kind::Function(right_result, right)) => {
                self.match_types(left_result, right_result, comparison)
                    && match (left, right) {
                        (Some(left), Some(right)) => self.match_parts(left, right, comparison),
                        _ => is_lenient || left.is_none() == right.is_none(),
                    }
            }
            (Kind::Tag(left), Kind::Tag(right)) => self.match_tags(*left, *right),
            (Kind::Tag(tag), Kind::Basic(name)) | (Kind::Basic(name), Kind::Tag(tag)) => {
                is_lenient && self.tags[*tag].keyword == "enum" && name == "unsigned"
            }
            (Kind::Opaque(left), Kind::Opaque(right)) => self.match_parts(left, right, Comparison::Exact),
            _ => false,
        }
    }

    fn match_parts(&mut self, left: &[Part<'a>], right: &[Part<'a>], comparison: Comparison) -> bool {
        left.len() == right.len()
            && left.iter().zip(right).all(|pair| match pair {
                (Part::Token(left), Part::Token(right)) => left == right,
                (Part::Integer(left), Part::Integer(right)) => left == right,
                (Part::Type(left), Part::Type(right)) => self.match_types(left, right, comparison),
                _ => false,
            })
    }

    /// Merges the classes before it compares their members, so that recursive types match.
    fn match_tags(&mut self, left: TagId, right: TagId) -> bool {
        let (left, right) = (self.find_class(left), self.find_class(right));
        let [left_tag, right_tag] = [&self.tags[left], &self.tags[right]];
        if left == right || (left_tag.keyword, left_tag.name) != (right_tag.keyword, right_tag.name) {
            return left == right;
        }
        let bodies = left_tag.body.clone().zip(right_tag.body.clone());
        let (root, child) = if left_tag.body.is_some() { (left, right) } else { (right, left) };
        self.parents[child] = root;
        self.undo_log.push(child);
        bodies.is_none_or(|(left, right)| self.match_parts(&left, &right, Comparison::Exact))
    }
}

/// Returns the canonical spelling of the type with the specifier `keywords`; `int` is the empty string.
pub fn format_basic_type(mut keywords: Vec<&str>) -> String {
    let is_char = keywords.contains(&"char");
    keywords.iter_mut().for_each(|keyword| *keyword = keyword.trim_matches('_'));
    keywords.retain(|keyword| *keyword != "int" && (is_char || *keyword != "signed"));
    keywords.sort_unstable();
    keywords.join(" ")
}

/// Evaluates `tokens` if they consist of integer literals, parentheses, `+`, `-`, `*`, `/` and `<<`, and no
/// intermediate value is outside `0..=i32::MAX`, so that the types of the literals do not matter.
pub fn evaluate_constant(tokens: &[&str]) -> Option<i128> {
    const MAX_TOKEN_COUNT: usize = 200;
    let mut remaining = Some(tokens).filter(|tokens| tokens.len() <= MAX_TOKEN_COUNT)?;
    evaluate_operators(&mut remaining, 0).filter(|_| remaining.is_empty()).map(i128::from)
}

type CheckedOperator = fn(i32, i32) -> Option<i32>;

fn evaluate_operators(tokens: &mut &[&str], min_precedence: u8) -> Option<i32> {
    let mut value = match *tokens.split_off_first()? {
        "(" => evaluate_operators(tokens, 0).filter(|_| tokens.split_off_first() == Some(&")"))?,
        literal => match literal.trim_end_matches(['u', 'U', 'l', 'L']) {
            digits if let Some(digits) = digits.strip_prefix("0x") => i32::from_str_radix(digits, 16).ok()?,
            digits => i32::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }).ok()?,
        },
    };
    loop {
        let (precedence, apply): (u8, CheckedOperator) = match tokens.first().copied() {
            Some("<<") => (1, |left, right| left.checked_mul(2_i32.checked_pow(right.unsigned_abs())?)),
            Some("+") => (2, i32::checked_add),
            Some("-") => (2, i32::checked_sub),
            Some("*") => (3, i32::checked_mul),
            Some("/") => (3, i32::checked_div),
            _ => return Some(value),
        };
        if precedence <= min_precedence {
            return Some(value);
        }
        tokens.split_off_first();
        value = apply(value, evaluate_operators(tokens, precedence)?).filter(|value| *value >= 0)?;
    }
}
