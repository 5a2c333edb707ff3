//! Affine transformers: convex relations between variable values before and after a sequence of transitions.

use std::collections::BTreeSet;

use super::{Automaton, Transition};
use crate::algebra::{Formula, Int, Syntax, Term};
use crate::analyze::fixpoint::{compute_convex_cases, convert_constraint_to_formula};
use crate::domain::{Constraint, Dim, Domain, LinearForm, Polyhedra};
use crate::ir::{Program, VarId};

pub type Relation = Polyhedra;

/// Dimension layout of relations. The old value of a variable uses the variable's index, as does the new value if no
/// transition modifies it. Then follow the new values of the modified variables, their intermediate values in a
/// composition, and an iteration count.
pub struct RelationSpace {
    /// Declares one variable for each old-value and each new-value dimension.
    program: Program,
    modified_variables: Vec<VarId>,
    first_new_dim: Dim,
}

impl RelationSpace {
    pub fn new(automaton: &Automaton) -> Self {
        let updates = automaton.transitions.iter().flat_map(|transition| transition.updates.keys());
        let modified_variables = Vec::from_iter(updates.copied().collect::<BTreeSet<_>>());
        let mut program = automaton.program.clone();
        program
            .variables
            .extend(modified_variables.iter().map(|variable| automaton.program.variables[*variable].clone()));
        Self { program, modified_variables, first_new_dim: automaton.program.variables.len() as Dim }
    }

    fn count_modified_variables(&self) -> Dim {
        self.modified_variables.len() as Dim
    }

    /// Yields `(old, new)` dimensions for each modified variable.
    fn iter_dim_pairs(&self) -> impl Iterator<Item = (Dim, Dim)> {
        self.modified_variables.iter().map(|variable| variable.as_u32()).zip(self.first_new_dim..)
    }

    fn get_new_dim(&self, old: Dim) -> Option<Dim> {
        self.modified_variables.binary_search(&VarId::from_u32(old)).ok().map(|index| self.first_new_dim + index as Dim)
    }

    fn get_old_dim(&self, new: Dim) -> Option<Dim> {
        Some(self.modified_variables.get(new.checked_sub(self.first_new_dim)? as usize)?.as_u32())
    }

    fn get_dim_term(&self, dim: Dim) -> Term {
        self.program.get_term(VarId::from_u32(dim))
    }

    fn convert_formula(&self, formula: &Formula) -> Vec<Relation> {
        compute_convex_cases(&self.program, formula).into_iter().map(build_relation).collect()
    }

    pub fn convert_transition(&self, transition: &Transition) -> Vec<Relation> {
        let equations = self.iter_dim_pairs().map(|(old, new)| {
            self.get_dim_term(new).make_equality(&transition.compute_precondition(&self.get_dim_term(old)))
        });
        self.convert_formula(&transition.guard.and(&Formula::make_conjunction(equations)))
    }

    /// Returns relations whose new values satisfy `region` and whose old values of modified variables are
    /// unconstrained.
    pub fn make_entry_relations(&self, region: &Formula) -> Vec<Relation> {
        self.convert_formula(&region.substitute_symbols(|symbol| {
            Some(self.get_dim_term(self.get_new_dim(VarId::from_symbol(symbol)?.as_u32())?))
        }))
    }

    pub fn make_identity(&self) -> Relation {
        build_relation(
            self.iter_dim_pairs()
                .map(|(old, new)| Constraint::Zero(&LinearForm::from_dim(new) - &LinearForm::from_dim(old))),
        )
    }

    /// Projects `relation` onto its new values and renames them to the old-value dimensions.
    pub fn compute_image(&self, relation: &Relation) -> Relation {
        build_relation(rename_dims(&self.project_out_old_dims(relation), |dim| self.get_old_dim(dim)))
    }

    /// Converts `image`, a result of `compute_image`, to a formula over variable symbols.
    pub fn convert_to_formula(&self, image: &Relation) -> Formula {
        Formula::make_conjunction(
            image.to_constraints().iter().map(|constraint| convert_constraint_to_formula(&self.program, constraint)),
        )
    }

    fn project_out_old_dims(&self, relation: &Relation) -> Relation {
        let mut range = relation.clone();
        range.forget_dims(&|dim| self.get_new_dim(dim).is_some());
        range
    }

    /// Returns the sequential composition of `first` followed by `second`.
    pub fn compose_relations(&self, first: &Relation, second: &Relation) -> Relation {
        let first_constraints =
            rename_dims(first, |dim| self.get_old_dim(dim).map(|_| dim + self.count_modified_variables()));
        let second_constraints =
            rename_dims(second, |dim| self.get_new_dim(dim).map(|new| new + self.count_modified_variables()));
        let mut composed = build_relation(first_constraints.chain(second_constraints));
        composed.forget_dims(&|dim| dim >= self.first_new_dim + self.count_modified_variables());
        composed
    }

    /// Over-approximates one or more steps of `relation`: a bound on the change in one step, multiplied by k, bounds
    /// the change in k steps. Based on Ancourt, Coelho and Irigoin, "A modular static analysis approach to affine loop
    /// invariants detection".
    pub fn compute_transitive_closure(&self, relation: &Relation) -> Relation {
        let (mut deltas, mut domain) = (relation.clone(), relation.clone());
        self.iter_dim_pairs()
            .for_each(|(old, new)| deltas.assign_dim(new, &(&LinearForm::from_dim(new) - &LinearForm::from_dim(old))));
        deltas.forget_dims(&|dim| dim < self.first_new_dim);
        domain.forget_dims(&|dim| dim >= self.first_new_dim);
        let count = self.first_new_dim + 2 * self.count_modified_variables();
        let scale_by_count = |constraint: &Constraint| {
            constraint.map_form(|form| {
                let old_terms = form.get_terms().iter().filter_map(|(new, c)| Some((self.get_old_dim(*new)?, -c)));
                LinearForm::new(
                    form.get_terms().iter().cloned().chain(old_terms).chain([(count, form.constant.clone())]),
                    0,
                )
            })
        };
        let at_least_once = Constraint::AtMostZero(LinearForm::new([(count, -Int::ONE)], 1));
        let mut steps = build_relation(deltas.to_constraints().iter().map(scale_by_count).chain([at_least_once]));
        steps.forget_dims(&|dim| dim == count);
        steps.compute_meet(&domain).compute_meet(&self.project_out_old_dims(relation))
    }
}

fn rename_dims(relation: &Relation, rename: impl Fn(Dim) -> Option<Dim>) -> impl Iterator<Item = Constraint> {
    relation.to_constraints().into_iter().map(move |constraint| constraint.rename_dims(&rename))
}

fn build_relation(constraints: impl IntoIterator<Item = Constraint>) -> Relation {
    let mut constraints = Vec::from_iter(constraints);
    // Add equalities first to minimize the number of intermediate vertices.
    constraints.sort_by_key(|constraint| !matches!(constraint, Constraint::Zero(_)));
    let mut relation = Relation::make_top();
    constraints.iter().for_each(|constraint| relation.assume_constraint(constraint));
    relation
}
