//! Chooses the linear forms to bound and the cases to distinguish, from the comparisons that the program makes.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use itertools::Itertools;

use crate::algebra::{AtomKind, Formula, FormulaKind, Int, Term};
use crate::analyze::fixpoint::{remove_wrap_around, to_linear_form};
use crate::analyze::houdini::SegmentSummary;
use crate::domain::LinearForm;
use crate::ir::{Node, Program, VarId, iter_variables};

/// Each exceeded threshold costs one query.
const MAX_THRESHOLD_COUNT: usize = 10;
const MAX_COMPARED_FORM_COUNT: usize = 40;
/// With more variables, only those that the program compares are related.
const MAX_RELATED_VARIABLE_COUNT: usize = 20;
const MAX_CASE_PREDICATE_COUNT: usize = 3;
/// The usual bounds of a flag, a bit position and a shift count.
const VARIABLE_THRESHOLDS: [i8; 4] = [0, 1, 7, 63];

/// What the invariant of one cut point may state.
pub struct Vocabulary {
    pub variables: Vec<VarId>,
    /// Each linear form, with its possible upper bounds.
    pub templates: Vec<(LinearForm, BTreeSet<Int>)>,
    /// The conditions that get an invariant of their own. The first is `true`.
    pub cases: Vec<Formula>,
}

pub struct Comparisons {
    /// The constants with which the program compares each linear form.
    constants: BTreeMap<LinearForm, BTreeSet<Int>>,
    /// The tests of whether a variable is 0 or even.
    predicates: Vec<Formula>,
    /// The variables that are assigned after the first loop head.
    modified: BTreeSet<VarId>,
}

impl Comparisons {
    pub fn new(entry: Node, segments: &BTreeMap<Node, Rc<SegmentSummary>>) -> Self {
        let segments = segments.iter().filter(|(node, _)| **node != entry).map(|(_, segment)| segment);
        let states = segments.clone().flat_map(|segment| segment.exit_states.values());
        let failures = segments.flat_map(|segment| &segment.failure_sites).map(|site| &site.2);
        let literals = Formula::collect_literals(states.clone().map(|state| &state.condition).chain(failures));
        let (mut constants, mut predicates) = (BTreeMap::<_, BTreeSet<_>>::new(), Vec::new());
        for (literal, term) in literals.iter().filter_map(|literal| Some((literal, literal.get_compared_term()?))) {
            let is_parity = |term: &Term| {
                term.as_atom().is_some_and(|atom| {
                    matches!(atom.get_kind(), AtomKind::Modulo(dividend, divisor)
                    if to_linear_form(dividend).is_some() && *divisor == Term::from_constant(2))
                })
            };
            let is_variable = term.as_atom().is_some_and(|atom| atom.as_symbol().is_some());
            if is_parity(&term.drop_constant()) {
                predicates.push(Formula::make_equal_zero(&term.drop_constant()));
            } else if is_variable && !matches!(literal.get_kind(), FormulaKind::AtMostZero(_)) {
                predicates.push(Formula::make_equal_zero(term));
            }
            let Some(form) = to_linear_form(&remove_wrap_around(term)) else { continue };
            for form in [-&form, form] {
                let bound = -&form.constant;
                constants.entry(form.add_constant(bound.clone())).or_default().extend([&bound - 1, &bound + 1, bound]);
            }
        }
        Self { constants, predicates, modified: states.flat_map(|state| state.values.keys().copied()).collect() }
    }

    /// One of `data_variables` is related only to the variables with which the program compares it.
    pub fn build_vocabulary(
        &self,
        program: &Program,
        variables: Vec<VarId>,
        data_variables: &BTreeSet<VarId>,
        splits_cases: bool,
    ) -> Vocabulary {
        let to_form = |id: &VarId| LinearForm::from_dim(id.as_u32());
        let mut templates = BTreeMap::<LinearForm, BTreeSet<Int>>::new();
        for form in variables.iter().map(to_form).flat_map(|form| [-&form, form]) {
            let compared = self.constants.get(&form).into_iter().flatten().cloned();
            // A lower bound near 0 and the last few upper bounds are the likely ones.
            let thresholds = compared.rev().take(MAX_THRESHOLD_COUNT).chain(VARIABLE_THRESHOLDS.map(Int::from));
            templates.insert(form, thresholds.chain([Int::NEG_ONE]).collect());
        }
        let is_compared = |id: &&VarId| self.constants.keys().any(|form| form.find_coefficient(id.as_u32()).is_some());
        let indices = variables.iter().filter(|id| !data_variables.contains(id));
        let related = indices.sorted_by_key(|id| !is_compared(id)).take(MAX_RELATED_VARIABLE_COUNT);
        for (left, right) in related.clone().cartesian_product(related).filter(|(left, right)| left != right) {
            if self.modified.contains(left) || self.modified.contains(right) {
                templates.insert(&to_form(left) - &to_form(right), [-1, 0, 1].map(Int::from).into());
            }
        }
        let is_in_scope = |form: &LinearForm| form.iter_dims().all(|dim| variables.contains(&VarId::from_u32(dim)));
        let compared = self.constants.iter().filter(|(form, _)| form.get_terms().len() > 1 && is_in_scope(form));
        for (form, constants) in compared.take(MAX_COMPARED_FORM_COUNT) {
            let nearest = constants.iter().sorted_by_key(|constant| crate::algebra::compute_abs(constant));
            templates.entry(form.clone()).or_default().extend(nearest.take(MAX_THRESHOLD_COUNT / 2).cloned());
        }
        let bytes = variables.iter().filter(|id| program.get_variable(**id).ty.bits <= 8);
        let predicates =
            bytes.map(|id| Formula::make_equal_zero(&program.get_term(*id))).chain(self.predicates.clone());
        let predicates = predicates.filter(|predicate| iter_variables(predicate).all(|id| variables.contains(&id)));
        let predicates = predicates.unique().take(if splits_cases { MAX_CASE_PREDICATE_COUNT } else { 0 });
        let cases =
            [Formula::from_bool(true)].into_iter().chain(predicates.flat_map(|test| [test.not(), test])).collect();
        Vocabulary { variables, templates: templates.into_iter().collect(), cases }
    }
}
