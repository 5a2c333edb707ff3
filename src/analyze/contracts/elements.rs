//! Adds the invariants about array elements, and those about scalars that follow from them, to the contracts.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::{ContractRequest, InferredContracts};
use crate::algebra::Term;
use crate::analyze::arrays::{ArrayName, ScalarName, Vocabulary, has_branch_on_element, infer_named_invariants};
use crate::analyze::regions::{LoopInstance, LoopModel};
use crate::ir::contract::{
    ElementInvariant, Location, LoopOutcome, LvalueKind, Measure, Moment, Operand, Quantity, Scope, ScopedProgram,
};
use crate::ir::{Context, Failure, Node, Program, Property, Span};

/// A larger program rarely has a proof within the limits of the array analysis.
const MAX_NODE_COUNT: usize = 3000;

pub struct ElementProof {
    /// By the index of the loop.
    invariants: BTreeMap<usize, Vec<ElementInvariant>>,
    unproved_checks: BTreeSet<(Span, Failure)>,
}

fn build_vocabulary(program: &Program, scope: &Scope, instance: &LoopInstance) -> Vocabulary {
    let (mut vocabulary, mut scalars) = (Vocabulary::default(), Vec::new());
    for (index, (lvalue, state)) in scope.lvalues.iter().zip(&instance.lvalues).enumerate() {
        let (measure, value) = match (lvalue.kind, &lvalue.location) {
            // The slice may compute only the definition of an unchanging variable.
            (LvalueKind::Integer(_), Location::Variable(id)) if state.is_modified || state.value.is_none() => {
                (Measure::Value, Some(program.get_term(*id)))
            }
            (LvalueKind::Integer(_), _) => (Measure::Value, state.value.clone()),
            _ => (Measure::Offset, state.value.clone()),
        };
        let Some(value) = value else { continue };
        let moments = [Moment::Current].into_iter().chain(state.is_modified.then_some(Moment::LoopEntry));
        for moment in moments.filter(|_| measure == Measure::Value || state.is_modified) {
            let name = Quantity { operand: Operand { lvalue: index, moment }, measure }.to_term(scope);
            let scalar = ScalarName { name, value: value.clone(), is_at_entry: moment == Moment::LoopEntry };
            // A dead variable may equal a live one only because the slice omits an assignment.
            scalars.push(((moment, measure, !state.is_read), scalar));
        }
        for &array in state.target.iter().flat_map(|target| &target.arrays).filter(|_| !state.is_modified) {
            let size = Term::from_constant(program.get_variable(array).ty.bits.div_ceil(8));
            let length = state.target.as_ref().and_then(|target| Some(target.size.as_ref()?.make_quotient(&size)));
            vocabulary.arrays.push(ArrayName { lvalue: index, array, first_index: value.make_quotient(&size), length });
        }
    }
    vocabulary.scalars = scalars.into_iter().sorted_by_key(|(rank, _)| *rank).map(|(_, scalar)| scalar).collect();
    vocabulary
}

/// Returns the model of `scoped` and the vocabulary of each head, if `scoped` is small and tests an array element.
pub fn build_element_model(
    scoped: &ScopedProgram,
    property: Property,
) -> Option<(LoopModel, BTreeMap<Node, Vocabulary>)> {
    (scoped.memory.program.count_nodes() <= MAX_NODE_COUNT).then_some(())?;
    let model =
        LoopModel::new_with_arrays(scoped, property).ok().filter(|model| has_branch_on_element(&model.graph))?;
    let make_vocabulary = |instance: &LoopInstance| {
        (instance.head, build_vocabulary(&model.program, &scoped.loops[instance.scope], instance))
    };
    let vocabularies = model.instances.iter().map(make_vocabulary).collect();
    Some((model, vocabularies))
}

impl ElementProof {
    pub fn infer_invariants(request: &ContractRequest) -> Option<Self> {
        request.infers_elements.then_some(())?;
        let (model, vocabularies) = build_element_model(request.program, request.property)?;
        let context = Context::new(&model.program, request.property);
        let mut proof = infer_named_invariants(&context, &model.graph, &vocabularies, request.deadline)?;
        let mut invariants = BTreeMap::<usize, Vec<ElementInvariant>>::new();
        for instance in &model.instances {
            let Some(own) = proof.heads.remove(&instance.head) else { continue };
            // One contract must serve each call of the function.
            (*invariants.entry(instance.scope).or_insert_with(|| own.clone()) == own).then_some(())?;
        }
        let unproved_checks =
            proof.unproved_nodes.iter().map(|node| model.checks.get(node).copied()).collect::<Option<_>>()?;
        Some(Self { invariants, unproved_checks })
    }

    pub fn is_complete(&self) -> bool {
        self.unproved_checks.is_empty()
    }

    /// Changes `contracts` only if that proves one of their unproved checks.
    pub fn extend_contracts(self, contracts: &mut InferredContracts) {
        if contracts.unproved_checks.iter().all(|check| self.unproved_checks.contains(check)) {
            return;
        }
        contracts.unproved_checks.retain(|check| self.unproved_checks.contains(check));
        for (index, invariants) in self.invariants {
            if let LoopOutcome::Contract(contract) = &mut contracts.outcomes[index] {
                contract.add_element_invariants(invariants);
            }
        }
    }
}
