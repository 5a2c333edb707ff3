//! Builds the parts of certificates from the terms of the analyses.

use std::collections::{BTreeMap, BTreeSet};

use crate::algebra::{self, Formula, Symbol};
use crate::ir::{Node, Program, VarId};
use crate::kernel::{Argument, Certificate, Check, Conjunct, Observable, Side, Witness};
use crate::smt::plain::{Importer, Term};

pub fn make_importer(side: Side) -> Importer<impl FnMut(Symbol) -> Option<Term>> {
    Importer::new(move |symbol| Some(make_variable(side, VarId::from_symbol(symbol)?)))
}

pub fn import_term(side: Side, term: &algebra::Term) -> Term {
    make_importer(side).import_term(term)
}

pub fn make_variable(side: Side, variable: VarId) -> Term {
    Observable::Variable(side, variable).to_term()
}

pub fn make_element(side: Side, array: VarId, index: Term) -> Term {
    Observable::Element(side, array).make_placeholder(&[index])
}

/// States that `variable` has the same value in the source and in the target.
pub fn make_agreement(program: &Program, variable: VarId) -> Conjunct {
    if program.get_variable(variable).length.is_none() {
        return Conjunct::Definition(make_variable(Side::Source, variable), make_variable(Side::Target, variable));
    }
    let [source, target] =
        [Side::Source, Side::Target].map(|side| make_element(side, variable, Observable::Index.to_term()));
    Conjunct::Formula(source.make_equal(target))
}

impl From<Term> for Witness {
    fn from(template: Term) -> Self {
        Self::Template(template)
    }
}

/// `invariants` must have a formula for a node of each cycle.
pub fn make_induction_certificate(invariants: &BTreeMap<Node, Formula>, unproved: BTreeSet<Check>) -> Certificate {
    let mut importer = make_importer(Side::Source);
    let templates = invariants.iter().map(|(node, invariant)| (*node, importer.import_formula(invariant))).collect();
    Certificate { unproved, argument: Argument::Induction(templates) }
}
