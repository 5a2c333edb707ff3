//! SMT-LIB syntax that certificates and counterexample queries share.

use super::model::{Relation, Sort};
use crate::algebra::sexpr::{format_application, format_numeral};

pub fn format_comparison(left: &str, relation: Relation, right: &str) -> String {
    let operator = match relation {
        Relation::Equal => "=",
        Relation::Unequal => "distinct",
        Relation::Less => "<",
        Relation::AtMost => "<=",
    };
    format_application(operator, [left, right])
}

/// Formats `value` as a `Real` literal if `sort` is `Sort::Real`, else as an `Int` literal.
pub fn format_number(sort: Sort, value: i64) -> String {
    format_numeral(format_args!("{value}{}", if sort == Sort::Real { ".0" } else { "" }))
}
