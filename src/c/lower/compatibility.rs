//! Type compatibility, for `_Generic` and `__builtin_types_compatible_p`. Lowering does not keep every distinction
//! between types, so a comparison may be undecided.

use lang_c::ast::{Constant, Expression, IntegerSize, TypeSpecifier};
use lang_c::span::Node;

use super::Lowerer;
use super::names::get_identifier_name;
use super::types::{Kind, Origin, Type};
use crate::c::VolatileReads;
use crate::ir::{Expr, IntType};

/// Distinguishes integer types of equal width and signedness.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rank {
    PlainChar,
    Char,
    Short,
    Int,
    Long,
    LongLong,
    Enumeration,
}

impl Rank {
    /// Returns the rank of the integer type that `keywords` specify.
    pub fn from_keywords(keywords: &[&TypeSpecifier]) -> Self {
        match keywords.iter().filter(|keyword| matches!(keyword, TypeSpecifier::Long)).count() {
            _ if keywords == [&TypeSpecifier::Char] => Self::PlainChar,
            _ if keywords.contains(&&TypeSpecifier::Char) => Self::Char,
            _ if keywords.contains(&&TypeSpecifier::Short) => Self::Short,
            0 => Self::Int,
            1 => Self::Long,
            _ => Self::LongLong,
        }
    }
}

/// The conjunction of two results that may be undecided.
fn combine_results(first: Option<bool>, second: Option<bool>) -> Option<bool> {
    if first == Some(false) || second == Some(false) { Some(false) } else { first.and(second) }
}

impl Lowerer<'_> {
    /// Returns the type of the unevaluated `expression` after lvalue conversion, or an unknown type if lowering may
    /// not compute it as a compiler does.
    pub(super) fn compute_selector_type(&mut self, expression: &Node<Expression>) -> Type {
        let ty = self.run_unevaluated(|this| match &expression.node {
            Expression::Cast(cast) => this.resolve_type_name(&cast.node.type_name.node),
            _ => this.lower_lvalue(expression).get_type().to_decayed(),
        });
        let is_opaque_member = |name: &str| {
            self.records.iter().any(|record| matches!(record.members.get(name), Some(Type { kind: Kind::Unknown, .. })))
        };
        let mut spellings = self.syntax.iter_spellings(self.get_span(expression.span));
        match &expression.node {
            // Compilers differ on the type of a bit-field.
            Expression::Member(member) if is_opaque_member(&get_identifier_name(&member.node.identifier)) => {
                Kind::Unknown.into()
            }
            // `nullptr` is lowered as a `void *`, and a conditional does not merge the qualifiers of pointers.
            _ if ty.as_int().is_none() && spellings.any(|token| matches!(token, "nullptr" | "?")) => {
                Kind::Unknown.into()
            }
            Expression::Constant(constant) if let Constant::Integer(integer) = &constant.node => {
                let is_long = ty.as_int().is_some_and(|int| int.bits == self.get_long_type(true).bits);
                let rank = match integer.suffix.size {
                    IntegerSize::LongLong => Some(Rank::LongLong),
                    IntegerSize::Long if is_long => Some(Rank::Long),
                    IntegerSize::Long | IntegerSize::Int => None,
                };
                Type { rank, ..ty }
            }
            _ => ty,
        }
    }

    /// Whether `left` and `right` are compatible apart from their own qualifiers, or `None` if that is undecided.
    pub(super) fn compare_types(&mut self, left: &Type, right: &Type) -> Option<bool> {
        self.record_type_dependency(Origin::DataModel);
        let target = self.syntax.target;
        match (&left.kind, &right.kind) {
            _ if left.is_volatile || right.is_volatile => None,
            (Kind::Unknown | Kind::Int(_, Origin::Mutex), _) | (_, Kind::Unknown | Kind::Int(_, Origin::Mutex)) => None,
            (Kind::Int(left_int, _), Kind::Int(right_int, _)) => {
                self.compare_integer_types([(left, *left_int), (right, *right_int)])
            }
            (Kind::Void, Kind::Void) => Some(true),
            (Kind::Float(left_size), Kind::Float(right_size)) => {
                let sizes = [4, target.double_size, target.long_double_size].map(i128::from);
                let is_unique = sizes.iter().filter(|size| Some(**size) == *left_size).count() == 1;
                Some((*left_size)? == (*right_size)?).filter(|is_equal| !is_equal || is_unique)
            }
            (Kind::Record(left_index), Kind::Record(right_index)) => Some(left_index == right_index),
            (Kind::Pointer(left), Kind::Pointer(right)) => {
                let qualifiers = self.compare_qualifiers(left.get_leaf_type(), right.get_leaf_type());
                combine_results(qualifiers, self.compare_types(left, right))
            }
            (Kind::Array(left, left_length), Kind::Array(right, right_length)) => {
                let [left_length, right_length] =
                    [left_length, right_length].map(|length| length.as_ref().and_then(Expr::evaluate_constant));
                let lengths = left_length.zip(right_length).map(|(left, right)| left == right);
                combine_results(lengths, self.compare_types(left, right))
            }
            (Kind::Function(_), Kind::Function(_)) => None,
            _ => Some(false),
        }
    }

    /// `restrict` is never recorded in a type, and `volatile` not if volatile reads are ordinary reads.
    pub(super) fn compare_qualifiers(&self, left: &Type, right: &Type) -> Option<bool> {
        if left.is_const != right.is_const || left.has_volatile_qualifier != right.has_volatile_qualifier {
            return Some(false);
        }
        let mut spellings = (0..self.syntax.get_token_count()).map(|token| self.syntax.get_spelling(token));
        let may_be_volatile = self.settings.volatile_reads == VolatileReads::Memory
            && spellings.any(|token| token.trim_matches('_') == "volatile");
        (!may_be_volatile && !matches!(left.kind, Kind::Pointer(_))).then_some(true)
    }

    fn compare_integer_types(&mut self, types: [(&Type, IntType); 2]) -> Option<bool> {
        let [(left, left_int), (right, right_int)] = types;
        if left_int.bits != right_int.bits {
            return Some(false);
        }
        if left_int.bits == 8 {
            self.record_type_dependency(Origin::PlainChar);
        }
        if types.iter().any(|(ty, _)| ty.rank == Some(Rank::Enumeration) || ty.get_origin() == Origin::Enumeration) {
            return None;
        }
        if left_int.signed != right_int.signed || left_int == IntType::BOOL {
            return Some(left_int == right_int);
        }
        let widths = [16, self.get_int_type().bits, self.get_long_type(true).bits, 64];
        let is_unique = widths.iter().filter(|bits| **bits == left_int.bits).count() == 1
            || (left_int.bits == 8 && left_int != self.get_char_type());
        match (left.rank, right.rank) {
            (Some(left_rank), Some(right_rank)) => Some(left_rank == right_rank),
            // Computed values may have two different enumeration types.
            (None, None) => None,
            _ => is_unique.then_some(true),
        }
    }
}
