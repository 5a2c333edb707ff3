//! Encodes terms and formulas as z3 integer expressions.

use rustc_hash::FxHashMap;
use z3::ast::{self, Ast};

use crate::algebra::notation::collect_product_operands;
use crate::algebra::{Atom, AtomKind, Formula, FormulaKind, Int, Syntax, Term};

#[derive(Default)]
pub struct Encoder {
    atoms: FxHashMap<Atom, ast::Int>,
    formulas: FxHashMap<Formula, ast::Bool>,
}

pub fn encode_numeral(value: &Int) -> ast::Int {
    match i64::try_from(value) {
        Ok(value_i64) => ast::Int::from_i64(value_i64),
        Err(_) => value.to_string().parse().expect("z3 reads decimal numerals"),
    }
}

pub fn decode_numeral(value: &ast::Int) -> Option<Int> {
    value.as_i64().map(Int::from).or_else(|| value.to_string().replace(['(', ')', ' '], "").parse().ok())
}

impl Encoder {
    /// Encodes `formula`, followed by range constraints for its symbols, bitwise operations and uninterpreted
    /// functions.
    pub fn encode_assertions(&mut self, formula: &Formula) -> Vec<ast::Bool> {
        let mut assertions = vec![self.encode_formula(formula)];
        for atom in formula.collect_atoms() {
            if matches!(atom.get_kind(), AtomKind::Symbol(_) | AtomKind::Bitwise(..) | AtomKind::Application(..)) {
                let value = self.encode_atom(&atom);
                assertions.extend(atom.get_bounds().low.iter().map(|low| value.ge(encode_numeral(low))));
                assertions.extend(atom.get_bounds().high.iter().map(|high| value.le(encode_numeral(high))));
            }
        }
        assertions
    }

    pub fn encode_formula(&mut self, formula: &Formula) -> ast::Bool {
        if let Some(cached) = self.formulas.get(formula) {
            return cached.clone();
        }
        let encoded = match formula.get_kind() {
            FormulaKind::AtMostZero(term) => self.encode_term(term).le(0),
            FormulaKind::Zero(term) => self.encode_term(term).eq(0),
            FormulaKind::NonZero(term) => self.encode_term(term).eq(0).not(),
            FormulaKind::And(operands) => {
                ast::Bool::and(&operands.iter().map(|p| self.encode_formula(p)).collect::<Vec<_>>())
            }
            FormulaKind::Or(operands) => {
                ast::Bool::or(&operands.iter().map(|p| self.encode_formula(p)).collect::<Vec<_>>())
            }
        };
        self.formulas.insert(formula.clone(), encoded.clone());
        encoded
    }

    pub fn encode_term(&mut self, term: &Term) -> ast::Int {
        let mut summands = Vec::new();
        for (monomial, coefficient) in term.get_summands() {
            let mut factors = collect_product_operands(
                coefficient,
                encode_numeral,
                monomial.iter().map(|atom| self.encode_atom(atom)),
            );
            summands.push(if factors.len() == 1 { factors.remove(0) } else { ast::Int::mul(&factors) });
        }
        match summands.len() {
            0 => ast::Int::from_i64(0),
            1 => summands.remove(0),
            _ => ast::Int::add(&summands),
        }
    }

    fn encode_atom(&mut self, atom: &Atom) -> ast::Int {
        if let Some(cached) = self.atoms.get(atom) {
            return cached.clone();
        }
        let encoded = match atom.get_kind() {
            AtomKind::Symbol(_) => ast::Int::new_const(format!("s{}", self.atoms.len())),
            AtomKind::Quotient(a, b) => self.encode_term(a).div(self.encode_term(b)),
            AtomKind::Modulo(a, b) => self.encode_term(a).modulo(self.encode_term(b)),
            AtomKind::Conditional(condition, a, b) => {
                self.encode_formula(condition).ite(&self.encode_term(a), &self.encode_term(b))
            }
            AtomKind::Bitwise(op, a, b) => self.encode_uninterpreted_call(format!("{op:?}"), &[a.clone(), b.clone()]),
            AtomKind::Application(function, arguments, range) => {
                self.encode_uninterpreted_call(format!("{function} {range:?}"), arguments)
            }
        };
        self.atoms.insert(atom.clone(), encoded.clone());
        encoded
    }

    fn encode_uninterpreted_call(&mut self, name: String, arguments: &[Term]) -> ast::Int {
        let sort = z3::Sort::int();
        let function = z3::FuncDecl::new(name, &vec![&sort; arguments.len()], &sort);
        let arguments: Vec<_> = arguments.iter().map(|argument| self.encode_term(argument)).collect();
        let arguments: Vec<&dyn Ast> = arguments.iter().map(|argument| argument as &dyn Ast).collect();
        function.apply(&arguments).as_int().expect("the function returns an integer")
    }
}
