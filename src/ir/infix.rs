//! Formats terms and formulas over a program's variables in infix notation, for reports and model files.

use super::{VarId, Variables};
use crate::algebra::notation::{
    ComparisonSides, collect_product_operands, format_signed_sum, join_with_connective, parenthesize_if,
};
use crate::algebra::{Atom, AtomKind, Formula, FormulaKind, Int, Monomial, Term, compute_abs};

/// Formats `formula`, for example as `6*l <= t + 50`. `%` denotes the non-negative remainder.
pub fn format_formula(variables: &Variables, formula: &Formula) -> String {
    let format_operand = |operand| format_operand(variables, operand);
    match formula.get_kind() {
        FormulaKind::And(operands) => join_with_connective(true, operands.iter().map(format_operand)),
        FormulaKind::Or(operands) => join_with_connective(false, operands.iter().map(format_operand)),
        FormulaKind::AtMostZero(term) => format_comparison(variables, term, "<="),
        FormulaKind::Zero(term) => format_comparison(variables, term, "="),
        FormulaKind::NonZero(term) => format_comparison(variables, term, "!="),
    }
}

/// Formats `formula` in parentheses, unless it is a comparison.
fn format_operand(variables: &Variables, formula: &Formula) -> String {
    parenthesize_if(formula.get_compared_term().is_none(), format_formula(variables, formula))
}

/// Formats `term relation 0`, rearranged so that neither side has a negative coefficient.
fn format_comparison(variables: &Variables, term: &Term, relation: &str) -> String {
    let ComparisonSides { left, right, is_reversed } = term.to_comparison_sides();
    let (relation, right) = match relation {
        "<=" if is_reversed => (">=", right),
        "<=" if right.get_degree() > 0 && term.get_constant_part().is_one() => ("<", right + 1),
        _ => (relation, right),
    };
    format!("{} {relation} {}", format_term(variables, &left), format_term(variables, &right))
}

pub fn format_term(variables: &Variables, term: &Term) -> String {
    let format_factor = |atom: &Atom| {
        parenthesize_if(atom.as_symbol().is_none() && term.as_atom().is_none(), format_atom(variables, atom))
    };
    let format_summand = |(monomial, coefficient): &(Monomial, Int)| {
        let operands =
            collect_product_operands(&compute_abs(coefficient), Int::to_string, monomial.iter().map(format_factor));
        (*coefficient < Int::ZERO, operands.join("*"))
    };
    format_signed_sum(term.sort_summands_by_sign().map(format_summand))
}

fn format_atom(variables: &Variables, atom: &Atom) -> String {
    let parenthesize_term = |term: &Term| {
        let text = format_term(variables, term);
        parenthesize_if(text.contains([' ', '-', '*']), text)
    };
    match (atom.get_kind(), atom.as_symbol().and_then(VarId::from_symbol)) {
        (_, Some(variable)) => variables[variable].name.to_string(),
        (AtomKind::Symbol(_), _) => "?".into(),
        (AtomKind::Modulo(a, b), _) => format!("{} % {}", parenthesize_term(a), parenthesize_term(b)),
        (AtomKind::Quotient(a, b), _) => format!("{} / {}", parenthesize_term(a), parenthesize_term(b)),
        _ => format!("{atom:?}"),
    }
}
