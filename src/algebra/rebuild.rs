//! Traversal and rebuilding of terms and formulas, visiting each shared subexpression once.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Atom, AtomKind, Formula, FormulaKind, Int, Monomial, Symbol, Term};

/// The ID of the uninterpreted function that abstracts multiplication.
const PRODUCT_FUNCTION_ID: u64 = 3;

/// Rebuilds expressions bottom-up in normal form. If `replace` returns a term for an atom, the atom's operands are not
/// visited.
pub struct Rebuilder<'a, F> {
    replace: F,
    postprocess: &'a dyn Fn(Term) -> Term,
    atoms: FxHashMap<Atom, Term>,
    formulas: FxHashMap<Formula, Formula>,
}

impl<F: FnMut(&Atom) -> Option<Term>> Rebuilder<'_, F> {
    pub fn new(replace: F) -> Self {
        Self { replace, postprocess: &|term| term, atoms: FxHashMap::default(), formulas: FxHashMap::default() }
    }

    /// Replaces every occurrence of `comparison` with true, and of its negation with false.
    pub fn with_true_comparison(mut self, comparison: &Formula) -> Self {
        self.formulas
            .extend([(comparison.clone(), Formula::from_bool(true)), (comparison.not(), Formula::from_bool(false))]);
        self
    }

    pub fn rebuild_term(&mut self, term: &Term) -> Term {
        let rebuilt = term.map_factors(|atom| self.rebuild_atom(atom));
        (self.postprocess)(rebuilt)
    }

    fn rebuild_atom(&mut self, atom: &Atom) -> Term {
        if let Some(cached) = self.atoms.get(atom) {
            return cached.clone();
        }
        let rebuilt = (self.replace)(atom).unwrap_or_else(|| match atom.get_kind() {
            AtomKind::Symbol(_) => atom.clone().into(),
            AtomKind::Quotient(a, b) => self.rebuild_term(a).make_quotient(&self.rebuild_term(b)),
            AtomKind::Modulo(a, b) => self.rebuild_term(a).make_modulo(&self.rebuild_term(b)),
            AtomKind::Conditional(condition, a, b) => {
                let condition = self.rebuild_formula(condition);
                match condition.as_bool() {
                    Some(condition_value) => self.rebuild_term(if condition_value { a } else { b }),
                    None => Term::make_conditional(&condition, &self.rebuild_term(a), &self.rebuild_term(b)),
                }
            }
            AtomKind::Bitwise(op, a, b) => Term::make_bitwise(*op, &self.rebuild_term(a), &self.rebuild_term(b)),
            AtomKind::Application(function, arguments, range) => Term::make_application(
                *function,
                arguments.iter().map(|argument| self.rebuild_term(argument)).collect(),
                range.clone(),
            ),
        });
        self.atoms.insert(atom.clone(), rebuilt.clone());
        rebuilt
    }

    pub fn rebuild_formula(&mut self, formula: &Formula) -> Formula {
        if let Some(cached) = self.formulas.get(formula) {
            return cached.clone();
        }
        let rebuilt = match formula.get_kind() {
            FormulaKind::AtMostZero(term) => Formula::make_at_most_zero(&self.rebuild_term(term)),
            FormulaKind::Zero(term) => Formula::make_equal_zero(&self.rebuild_term(term)),
            FormulaKind::NonZero(term) => self.rebuild_term(term).make_nonzero_test(),
            FormulaKind::And(operands) => {
                Formula::make_conjunction(operands.iter().map(|operand| self.rebuild_formula(operand)))
            }
            FormulaKind::Or(operands) => {
                Formula::make_disjunction(operands.iter().map(|operand| self.rebuild_formula(operand)))
            }
        };
        self.formulas.insert(formula.clone(), rebuilt.clone());
        rebuilt
    }
}

#[derive(Default)]
struct AtomCollector {
    collected: Vec<Atom>,
    atoms: FxHashSet<Atom>,
    formulas: FxHashSet<Formula>,
}

impl AtomCollector {
    fn visit_term(&mut self, term: &Term) {
        for atom in term.iter_factors() {
            if !self.atoms.insert(atom.clone()) {
                continue;
            }
            match atom.get_kind() {
                AtomKind::Symbol(_) => {}
                AtomKind::Quotient(a, b) | AtomKind::Modulo(a, b) | AtomKind::Bitwise(_, a, b) => {
                    self.visit_term(a);
                    self.visit_term(b);
                }
                AtomKind::Conditional(condition, a, b) => {
                    self.visit_formula(condition);
                    self.visit_term(a);
                    self.visit_term(b);
                }
                AtomKind::Application(_, arguments, _) => {
                    arguments.iter().for_each(|argument| self.visit_term(argument))
                }
            }
            self.collected.push(atom.clone());
        }
    }

    fn visit_formula(&mut self, formula: &Formula) {
        match formula.get_kind() {
            _ if !self.formulas.insert(formula.clone()) => {}
            FormulaKind::AtMostZero(term) | FormulaKind::Zero(term) | FormulaKind::NonZero(term) => {
                self.visit_term(term)
            }
            FormulaKind::And(operands) | FormulaKind::Or(operands) => {
                operands.iter().for_each(|operand| self.visit_formula(operand))
            }
        }
    }
}

/// Operations common to `Term` and `Formula`.
pub trait Syntax: Sized {
    /// Returns the distinct atoms at any nesting depth, in post-order.
    fn collect_atoms(&self) -> Vec<Atom>;

    fn replace_atoms(&self, replace: impl FnMut(&Atom) -> Option<Term>) -> Self;

    /// Rebuilds the expression bottom-up, applying `transform` to each polynomial.
    fn map_polynomials(&self, transform: &dyn Fn(Term) -> Term) -> Self;

    /// Replaces each symbol for which `replace` returns a term. Simplification assumes each symbol's range, so the
    /// result is equivalent only if each replacement is within the range of the replaced symbol.
    fn substitute_symbols(&self, mut replace: impl FnMut(Symbol) -> Option<Term>) -> Self {
        self.replace_atoms(|atom| atom.as_symbol().and_then(&mut replace))
    }

    fn replace_symbol(&self, symbol: Symbol, replacement: &Term) -> Self {
        self.substitute_symbols(|other| (other == symbol).then(|| replacement.clone()))
    }

    fn collect_symbols(&self) -> Vec<Symbol> {
        self.collect_atoms().iter().filter_map(Atom::as_symbol).collect()
    }

    /// Returns the maximum degree of any nested polynomial. Division by a non-constant term counts as degree 2.
    fn compute_max_degree(&self) -> usize {
        let max_degree = std::cell::Cell::new(0);
        self.map_polynomials(&|term| {
            let is_nonlinear_division = |atom: &Atom| matches!(atom.get_kind(), AtomKind::Quotient(_, divisor) | AtomKind::Modulo(_, divisor) if divisor.get_degree() > 0);
            max_degree.set(max_degree.get().max(term.get_degree()).max(if term.iter_factors().any(is_nonlinear_division) { 2 } else { 0 }));
            term
        });
        max_degree.get()
    }

    /// Replaces each nonlinear monomial with an uninterpreted function of its factors. The result is an
    /// over-approximation in linear arithmetic, which is cheaper to solve.
    fn linearize_products(&self) -> Self {
        let linearize_summand = |(monomial, coefficient): &(Monomial, Int)| {
            let monomial_term = Term::from_summands(vec![(monomial.clone(), Int::ONE)]);
            let factors = || monomial.iter().cloned().map(Term::from).collect();
            if monomial.len() < 2 {
                monomial_term
            } else {
                Term::make_application(PRODUCT_FUNCTION_ID, factors(), monomial_term.compute_bounds())
            }
            .scale_coefficients(coefficient)
        };
        self.map_polynomials(&|term| {
            if term.get_degree() < 2 {
                term
            } else {
                term.get_summands().iter().map(linearize_summand).fold(Term::make_zero(), |a, b| a + b)
            }
        })
    }

    fn contains_symbol(&self, symbol: Symbol) -> bool {
        self.collect_symbols().contains(&symbol)
    }
}

impl Syntax for Term {
    fn collect_atoms(&self) -> Vec<Atom> {
        let mut collector = AtomCollector::default();
        collector.visit_term(self);
        collector.collected
    }

    fn replace_atoms(&self, replace: impl FnMut(&Atom) -> Option<Term>) -> Self {
        Rebuilder::new(replace).rebuild_term(self)
    }

    fn map_polynomials(&self, transform: &dyn Fn(Term) -> Term) -> Self {
        Rebuilder { postprocess: transform, ..Rebuilder::new(|_: &Atom| None) }.rebuild_term(self)
    }
}

impl Syntax for Formula {
    fn collect_atoms(&self) -> Vec<Atom> {
        let mut collector = AtomCollector::default();
        collector.visit_formula(self);
        collector.collected
    }

    fn replace_atoms(&self, replace: impl FnMut(&Atom) -> Option<Term>) -> Self {
        Rebuilder::new(replace).rebuild_formula(self)
    }

    fn map_polynomials(&self, transform: &dyn Fn(Term) -> Term) -> Self {
        Rebuilder { postprocess: transform, ..Rebuilder::new(|_: &Atom| None) }.rebuild_formula(self)
    }
}
