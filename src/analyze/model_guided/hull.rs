//! The smallest set that a `Vocabulary` can describe and that contains some points.

use std::collections::BTreeMap;

use super::vocabulary::Vocabulary;
use crate::algebra::{Formula, Int, Syntax, Term, compute_gcd};
use crate::analyze::fixpoint::convert_constraint_to_formula;
use crate::domain::{Congruences, Constraint, Domain, LinearForm};
use crate::ir::{Program, VarId};

/// Only strides that divide this are kept, since two arbitrary points have a large one.
const MAX_STRIDE: u8 = 48;

pub type Point = BTreeMap<VarId, Int>;

#[derive(Clone)]
pub struct Hull {
    lattice: Congruences,
    /// The upper bound of each of `Vocabulary::templates`, if it has one.
    bounds: Vec<Option<Int>>,
}

pub fn satisfies_formula(point: &Point, formula: &Formula) -> bool {
    formula
        .substitute_symbols(|symbol| Some(Term::from_constant(point.get(&VarId::from_symbol(symbol)?)?.clone())))
        .is_true()
}

impl Hull {
    /// `hull` is `None` for the empty set.
    pub fn add_point(hull: Option<Self>, vocabulary: &Vocabulary, point: &Point) -> Self {
        let mut lattice = Congruences::make_top();
        point.iter().for_each(|(id, value)| lattice.assign_dim(id.as_u32(), &LinearForm::from_constant(value.clone())));
        let bounds = vocabulary.templates.iter().map(|(form, thresholds)| {
            let value = form.compute_value(|dim| point[&VarId::from_u32(dim)].clone());
            thresholds.range(value..).next().cloned()
        });
        let Some(hull) = hull else { return Self { lattice, bounds: bounds.collect() } };
        let bounds = bounds.zip(hull.bounds).map(|(new, old)| Some(new?.max(old?))).collect();
        Self { lattice: hull.lattice.compute_join(&lattice), bounds }
    }

    pub fn to_formula(&self, program: &Program, vocabulary: &Vocabulary) -> Formula {
        let equalities = self.lattice.to_constraints().into_iter().filter(|found| matches!(found, Constraint::Zero(_)));
        let strides = vocabulary.variables.iter().filter_map(|id| {
            let form = LinearForm::from_dim(id.as_u32());
            let congruence = self.lattice.compute_congruence(&form);
            let stride = compute_gcd(&congruence.modulus, &MAX_STRIDE.into());
            (!congruence.modulus.is_zero() && !stride.is_one())
                .then(|| Constraint::Multiple(form.add_constant(-congruence.residue), stride))
        });
        // An equality already bounds a form that has one value.
        let bounds = vocabulary.templates.iter().zip(&self.bounds).filter_map(|((form, _), bound)| {
            let bound = bound.as_ref().filter(|_| !self.lattice.compute_congruence(form).modulus.is_zero())?;
            Some(Constraint::AtMostZero(form.add_constant(-bound)))
        });
        let constraints = equalities.chain(strides).chain(bounds);
        Formula::make_conjunction(constraints.map(|constraint| convert_constraint_to_formula(program, &constraint)))
    }
}
