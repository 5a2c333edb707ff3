//! Formats terms and formulas as SMT-LIB expressions. Shared subexpressions are duplicated; symbol ranges are omitted.

use super::notation::collect_product_operands;
use super::sexpr::{format_application, format_conjunction, format_disjunction, format_numeral, format_variadic};
use super::{Atom, AtomKind, Formula, FormulaKind, Int, Monomial, Symbol, Term};

/// Wraps the function that maps symbols to names. The caller must declare the symbols and all uninterpreted and bitwise
/// functions.
pub struct SmtLibFormatter<'a>(pub &'a dyn Fn(Symbol) -> String);

impl SmtLibFormatter<'_> {
    pub fn format_formula(&self, formula: &Formula) -> String {
        let format_comparison = |relation: &str, term: &Term| {
            format!(
                "({relation} {} {})",
                self.format_term(&term.drop_constant()),
                format_numeral(-term.get_constant_part())
            )
        };
        match formula.get_kind() {
            FormulaKind::AtMostZero(term) => format_comparison("<=", term),
            FormulaKind::Zero(term) => format_comparison("=", term),
            FormulaKind::NonZero(term) => format!("(not {})", format_comparison("=", term)),
            FormulaKind::And(operands) => {
                format_conjunction(operands.iter().map(|operand| self.format_formula(operand)))
            }
            FormulaKind::Or(operands) => {
                format_disjunction(operands.iter().map(|operand| self.format_formula(operand)))
            }
        }
    }

    pub fn format_term(&self, term: &Term) -> String {
        let format_summand = |(monomial, coefficient): &(Monomial, Int)| {
            let factors = monomial.iter().map(|atom| self.format_atom(atom));
            format_variadic("*", "1", collect_product_operands(coefficient, |value| format_numeral(value), factors))
        };
        format_variadic("+", "0", term.get_summands().iter().map(format_summand))
    }

    fn format_atom(&self, atom: &Atom) -> String {
        let format_binary =
            |function: &str, a, b| format_application(function, [self.format_term(a), self.format_term(b)]);
        match atom.get_kind() {
            AtomKind::Symbol(symbol) => self.0(*symbol),
            AtomKind::Quotient(a, b) => format_binary("div", a, b),
            AtomKind::Modulo(a, b) => format_binary("mod", a, b),
            AtomKind::Conditional(condition, a, b) => {
                format_application("ite", [self.format_formula(condition), self.format_term(a), self.format_term(b)])
            }
            AtomKind::Bitwise(op, a, b) => format_binary(&format!("bit{op:?}"), a, b),
            AtomKind::Application(function, arguments, _) => {
                format_application(&format!("f{function}"), arguments.iter().map(|argument| self.format_term(argument)))
            }
        }
    }
}
