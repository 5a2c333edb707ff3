//! Converts the terms and formulas of `algebra` to plain terms.

use rustc_hash::FxHashMap;

use super::{Int, Sort, Term};
use crate::algebra::{self, Atom, AtomKind, Formula, FormulaKind, Symbol};
use crate::ir::{POWER_OF_TWO_FUNCTION_ID, PRODUCT_FUNCTION_ID};

/// Receives the function and the imported arguments.
type ApplicationReplacer = dyn Fn(u64, &[Term]) -> Option<Term>;

pub struct Importer<F> {
    replace_symbol: F,
    replace_application: Option<Box<ApplicationReplacer>>,
    atoms: FxHashMap<Atom, Term>,
    formulas: FxHashMap<Formula, Term>,
}

impl<F: FnMut(Symbol) -> Option<Term>> Importer<F> {
    /// A symbol for which `replace_symbol` returns `None` becomes a constant with the symbol's range.
    pub fn new(replace_symbol: F) -> Self {
        Self { replace_symbol, replace_application: None, atoms: FxHashMap::default(), formulas: FxHashMap::default() }
    }

    /// An application for which `replace` returns `None` stays uninterpreted.
    pub fn with_applications(self, replace: impl Fn(u64, &[Term]) -> Option<Term> + 'static) -> Self {
        Self { replace_application: Some(Box::new(replace)), ..self }
    }

    pub fn import_formula(&mut self, formula: &Formula) -> Term {
        if let Some(imported) = self.formulas.get(formula) {
            return *imported;
        }
        let imported = match formula.get_kind() {
            FormulaKind::AtMostZero(term) => self.import_term(term).make_at_most(0),
            FormulaKind::Zero(term) => self.import_term(term).make_equal(0),
            FormulaKind::NonZero(term) => !self.import_term(term).make_equal(0),
            FormulaKind::And(operands) => Term::make_conjunction(operands.iter().map(|f| self.import_formula(f))),
            FormulaKind::Or(operands) => Term::make_disjunction(operands.iter().map(|f| self.import_formula(f))),
        };
        self.formulas.insert(formula.clone(), imported);
        imported
    }

    pub fn import_term(&mut self, term: &algebra::Term) -> Term {
        let summands = term.get_summands().iter().map(|(monomial, coefficient)| {
            (monomial.iter().fold(Term::from(1), |product, atom| product * self.import_atom(atom)), coefficient.clone())
        });
        Term::make_sum(Int::ZERO, summands)
    }

    fn import_atom(&mut self, atom: &Atom) -> Term {
        if let Some(imported) = self.atoms.get(atom) {
            return *imported;
        }
        let imported = match atom.get_kind() {
            AtomKind::Symbol(symbol) => (self.replace_symbol)(*symbol)
                .unwrap_or_else(|| Term::make_symbol(&format!("{atom:?}"), symbol.get_range())),
            AtomKind::Quotient(a, b) => self.import_term(a).make_quotient(self.import_term(b)),
            AtomKind::Modulo(a, b) => self.import_term(a).make_modulo(self.import_term(b)),
            AtomKind::Conditional(c, a, b) => {
                self.import_formula(c).select_term(self.import_term(a), self.import_term(b))
            }
            AtomKind::Bitwise(op, a, b) => Term::make_bitwise(*op, self.import_term(a), self.import_term(b)),
            AtomKind::Application(function, arguments, range) => {
                let arguments: Vec<_> = arguments.iter().map(|argument| self.import_term(argument)).collect();
                match (*function, &arguments[..]) {
                    (PRODUCT_FUNCTION_ID, &[a, b]) => a * b,
                    (POWER_OF_TWO_FUNCTION_ID, &[exponent]) => exponent.make_power_of_two(),
                    _ if let Some(replace) = &self.replace_application
                        && let Some(term) = replace(*function, &arguments) =>
                    {
                        term
                    }
                    _ => Term::make_application(&format!("f{function:x}"), Sort::Integer, range.clone(), &arguments),
                }
            }
        };
        self.atoms.insert(atom.clone(), imported);
        imported
    }
}
