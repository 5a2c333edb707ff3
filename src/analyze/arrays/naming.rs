//! Translates the unknowns of the analysis to what a contract can name at one loop.

use rustc_hash::FxHashMap;

use super::invariant::Invariant;
use super::state::{ArrayTerm, State};
use super::symbols::{Read, Sequence, get_bound_index};
use crate::algebra::{Atom, Role, Syntax, Term, compute_abs};
use crate::ir::contract::{Element, ElementInvariant, make_quantified_variable};
use crate::ir::{Program, VarId};

/// What is in scope at a loop, the most natural names first. Values are over the variables of the graph.
#[derive(Default)]
pub struct Vocabulary {
    pub scalars: Vec<ScalarName>,
    pub arrays: Vec<ArrayName>,
}

pub struct ScalarName {
    pub name: Term,
    pub value: Term,
    /// If true, `value` is evaluated before the first iteration.
    pub is_at_entry: bool,
}

/// The lvalue whose element 0 is the element `first_index` of `array`.
pub struct ArrayName {
    pub lvalue: usize,
    pub array: VarId,
    pub first_index: Term,
    /// The number of elements of `array`.
    pub length: Option<Term>,
}

pub struct Namer {
    scalars: FxHashMap<Atom, Term>,
    arrays: FxHashMap<Sequence, (usize, Term)>,
    /// Each name of a current value, with that value.
    pub equations: Vec<(Term, Term)>,
}

fn is_unknown(atom: &Atom) -> bool {
    Read::from_atom(atom).is_some()
        || atom.as_symbol().is_some_and(|symbol| matches!(symbol.role, Role::Count | Role::Variable))
}

fn has_unknown(syntax: &impl Syntax) -> bool {
    syntax.collect_atoms().iter().any(is_unknown)
}

impl Namer {
    pub fn new(program: &Program, vocabulary: &Vocabulary, entry: &State, start: &State) -> Self {
        let make_equation = |scalar: &ScalarName| {
            (scalar.name.clone(), if scalar.is_at_entry { entry } else { start }.evaluate_term(program, &scalar.value))
        };
        let name_array = |name: &ArrayName| {
            let contents = start.get_array(program, name.array);
            let ArrayTerm::Symbol { read, .. } = contents.split_stores().0 else { return None };
            Some((read.sequence, (name.lvalue, start.evaluate_term(program, &name.first_index))))
        };
        let mut namer = Self {
            scalars: FxHashMap::default(),
            arrays: vocabulary.arrays.iter().rev().filter_map(name_array).collect(),
            equations: vocabulary.scalars.iter().filter(|scalar| !scalar.is_at_entry).map(make_equation).collect(),
        };
        let all_equations: Vec<_> = vocabulary.scalars.iter().map(make_equation).collect();
        let mut solve_next = || {
            [false, true].iter().any(|is_general| {
                all_equations.iter().any(|(name, value)| namer.solve_equation(name, value, *is_general))
            })
        };
        while solve_next() {}
        namer
    }

    /// Names the only unnamed summand of `value`. Unless `is_general`, it must be an unknown with the factor 1 or -1.
    fn solve_equation(&mut self, name: &Term, value: &Term, is_general: bool) -> bool {
        // A read keeps its iteration, by which `name_syntax` finds it.
        let value = value
            .replace_atoms(|atom| self.scalars.get(atom).cloned().or(Read::from_atom(atom).map(|read| read.to_term())));
        let unnamed =
            value.filter_summands(|monomial, _| monomial.iter().any(|atom| has_unknown(&Term::from(atom.clone()))));
        let [(monomial, factor)] = unnamed.get_summands() else { return false };
        let [atom] = &monomial[..] else { return false };
        let solution = (name - (&value - &unnamed)).make_quotient(&Term::from_constant(factor.clone()));
        let is_simple = is_unknown(atom) && compute_abs(factor).is_one();
        (is_general || is_simple) && self.scalars.insert(atom.clone(), solution).is_none()
    }

    pub(super) fn name_invariant(&self, invariant: &Invariant) -> Option<ElementInvariant> {
        Some(ElementInvariant::new(&self.name_syntax(&invariant.guard)?, &self.name_syntax(&invariant.body)?))
    }

    /// Returns `None` if `syntax` has an unknown without a name.
    pub fn name_syntax<S: Syntax>(&self, syntax: &S) -> Option<S> {
        let named = syntax.replace_atoms(|atom| {
            let Some(read @ Read { index: Some(_), .. }) = Read::from_atom(atom) else {
                let variable = atom.as_symbol().and_then(get_bound_index).map(make_quantified_variable);
                return variable.or_else(|| self.scalars.get(atom).cloned());
            };
            let name_element = || {
                let (lvalue, first_index) = self.arrays.get(&read.sequence)?;
                let index = self.name_syntax(&(read.index.as_ref()? - first_index))?;
                Some(Element { lvalue: *lvalue, index, range: read.range.clone() }.to_term())
            };
            // An unnamed read must not be rebuilt with a named iteration.
            name_element().or_else(|| self.scalars.get(atom).cloned()).or_else(|| Some(atom.clone().into()))
        });
        (!has_unknown(&named)).then_some(named)
    }
}
