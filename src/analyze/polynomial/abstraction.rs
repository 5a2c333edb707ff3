//! The linear abstraction passed to the solver: nonlinear and large wrapped terms are replaced by unknowns.

use std::cell::RefCell;

use dashu_int::ops::BitTest;
use rustc_hash::FxHashMap;

use crate::algebra::{Atom, AtomKind, Formula, FormulaKind, Int, Interval, Rebuilder, Role, Symbol, Syntax, Term};

/// A remainder modulo a word size with more non-constant summands is abstracted, since it slows down the solver.
pub const MAX_WRAPPED_SUMMANDS: usize = 2;
const MIN_WORD_BITS: usize = 8;

/// Returns `(P, w)` if `atom` is `P mod 2^w` with `w` at least `MIN_WORD_BITS`.
pub fn as_wrapped(atom: &Atom) -> Option<(&Term, u32)> {
    let AtomKind::Modulo(dividend, modulus) = atom.get_kind() else { return None };
    Some((dividend, get_word_width(&modulus.as_constant()?)?))
}

/// Returns `w` if `modulus` is `2^w` with `w` at least `MIN_WORD_BITS`.
pub fn get_word_width(modulus: &Int) -> Option<u32> {
    let width = modulus.bit_len().checked_sub(1)?;
    (width >= MIN_WORD_BITS && *modulus == Int::ONE << width).then_some(width as u32)
}

pub fn is_abstracted(atom: &Atom) -> bool {
    as_wrapped(atom)
        .is_some_and(|(p, _)| p.get_degree() > 1 || p.drop_constant().get_summands().len() > MAX_WRAPPED_SUMMANDS)
}

#[derive(Default)]
pub struct LinearAbstraction {
    fresh_symbols: RefCell<FxHashMap<Atom, Term>>,
}

impl LinearAbstraction {
    pub fn abstract_expression<S: Syntax>(&self, syntax: &S) -> S {
        let mut fresh_symbols = self.fresh_symbols.borrow_mut();
        let mut get_fresh_symbol = |atom: &Atom| {
            let fresh = Symbol::new(Role::Auxiliary, fresh_symbols.len() as u32, atom.get_bounds());
            fresh_symbols.entry(atom.clone()).or_insert_with(|| fresh.into()).clone()
        };
        syntax.replace_atoms(|atom| is_abstracted(atom).then(|| get_fresh_symbol(atom))).linearize_products()
    }
}

/// Returns an equisatisfiable formula in which each symbol's range is narrowed to the bounds in the conjuncts of
/// `formula`. This bounds products and eliminates infeasible wrap-around.
pub fn narrow_symbol_ranges(formula: &Formula) -> Formula {
    let ranges = collect_symbol_ranges(formula);
    if ranges.values().any(Interval::is_empty) {
        return Formula::from_bool(false);
    }
    // Skip symbols that differ only in their ranges: narrowing could make them identical.
    let symbols = formula.collect_symbols();
    let has_duplicate_index = |s: &Symbol| symbols.iter().any(|t| t != s && (t.role, t.index) == (s.role, s.index));
    let narrow_symbol = |atom: &Atom| {
        let symbol = atom.as_symbol().filter(|symbol| !has_duplicate_index(symbol))?;
        Some(Symbol::new(symbol.role, symbol.index, ranges.get(&symbol)?).into())
    };
    Rebuilder::new(narrow_symbol).rebuild_formula(formula)
}

/// Returns the range of each symbol that a conjunct of `formula` bounds by a constant.
pub fn collect_symbol_ranges(formula: &Formula) -> FxHashMap<Symbol, Interval> {
    let mut ranges: FxHashMap<Symbol, Interval> = FxHashMap::default();
    for (symbol, bound) in formula.get_conjuncts().iter().filter_map(as_bound) {
        let range = ranges.entry(symbol).or_insert_with(|| symbol.get_range());
        *range = range.compute_meet(&bound);
    }
    ranges
}

fn as_bound(formula: &Formula) -> Option<(Symbol, Interval)> {
    let term = formula.get_compared_term()?;
    let (variable_part, constant) = (term.drop_constant(), term.get_constant_part());
    let symbol = |term: &Term| term.as_atom()?.as_symbol();
    match formula.get_kind() {
        FormulaKind::Zero(_) => Some((symbol(&variable_part)?, Interval::from_point(-constant))),
        FormulaKind::AtMostZero(_) => match symbol(&variable_part) {
            Some(symbol) => Some((symbol, Interval::from_upper_bound(-constant))),
            None => Some((symbol(&-variable_part)?, Interval::from_lower_bound(constant))),
        },
        _ => None,
    }
}
