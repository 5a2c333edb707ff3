//! Infers function contracts, with which the program is proved one function at a time.

mod instrument;
mod sampling;
mod search;
mod templates;
mod wrappers;

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use self::instrument::Instrumenter;
pub use self::instrument::{Goal, GoalKind, UsedStatics};
use self::search::ContractSearch;
use self::templates::Templates;
pub use self::wrappers::derive_wrapper_contract;
use super::{ContractRequest, InferredContracts, Verifier, infer_contracts};
use crate::ir::contract::{FrameItem, Location, Scope};
use crate::ir::function_contract::FunctionContract;
use crate::ir::{CallGraph, Expr, FunctionId, IntType, Program, compute_sccs, find_reachable};

const UNMODELLED_PARAMETER: &str =
    "a parameter or the result is a struct, a floating-point value or a variable whose address is taken";

/// A function that should have a contract.
pub struct FunctionRequest<'a> {
    pub scope: &'a Scope,
    /// The user's contract, which is proved and used as it is.
    pub user_contract: Option<FunctionContract>,
    /// If false, `user_contract` is used without a proof.
    pub has_body: bool,
}

#[derive(Default)]
pub struct FunctionContracts {
    /// Includes the user's.
    pub contracts: BTreeMap<FunctionId, FunctionContract>,
    /// The functions that have a contract of the user and no body. Those whose contract is modelled are in `contracts`.
    pub assumed: BTreeSet<FunctionId>,
    /// The functions that are inlined, or are unknown code if they have no body, each with the reason as a clause.
    pub rejected: Vec<(FunctionId, String)>,
    pub unproved_goals: Vec<Goal>,
    /// The functions whose frame is the user's and is not proved, each with the reason as a clause.
    pub unproved_frames: Vec<(FunctionId, String)>,
}

/// Also returns the loop contracts, which hold in the proof of each function. A function gets a contract only if the
/// modular proof covers each check that the proof of the inlined program covers.
pub fn infer_function_contracts(
    request: &ContractRequest,
    functions: Vec<FunctionRequest>,
) -> (InferredContracts, FunctionContracts) {
    let (defined, declared): (Vec<_>, Vec<_>) = functions.into_iter().partition(|function| function.has_body);
    let assumed = declared.iter().map(|function| function.scope.function).collect();
    let (mut contracts, mut rejected) = (BTreeMap::new(), Vec::new());
    for contract in declared.into_iter().filter_map(|function| function.user_contract) {
        match has_unmodelled_parameter(&request.program.memory.program, &contract.scope) {
            true => rejected.push((contract.scope.function, UNMODELLED_PARAMETER.into())),
            false => _ = contracts.insert(contract.scope.function, contract),
        }
    }
    let program = &Instrumenter::with_stubs(request.program, contracts.values()).build_proof_program(&[], true);
    let (mut inferred, mut functions) = prove_defined_functions(&ContractRequest { program, ..*request }, defined);
    functions.contracts.extend(contracts);
    functions.rejected.extend(rejected);
    let unproved_goals =
        inferred.unproved_checks.iter().filter_map(|(span, _)| Goal::from_span(*span)).dedup().collect();
    inferred.unproved_checks.retain(|(span, _)| Goal::from_span(*span).is_none());
    (inferred, FunctionContracts { assumed, unproved_goals, ..functions })
}

/// Returns the strongest contracts for `scopes`, for a verifier that decides the checks that unloop does not prove. No proof
/// inlines the whole program, and no clause is removed because unloop does not need it.
pub fn infer_modular_contracts<'a>(
    request: &ContractRequest,
    scopes: impl Iterator<Item = &'a Scope>,
) -> BTreeMap<FunctionId, FunctionContract> {
    let functions = scopes.map(|scope| FunctionRequest { scope, user_contract: None, has_body: true }).collect();
    let mut search = ContractSearch { leaves_checks_open: true, ..create_search(request, functions) };
    if !search.contracts.is_empty() {
        search.find_contracts();
    }
    search.contracts
}

fn create_search<'a>(request: &'a ContractRequest, functions: Vec<FunctionRequest>) -> ContractSearch<'a> {
    let memory = &request.program.memory;
    let calls = CallGraph::new(&memory.program, request.property);
    let components = compute_sccs(memory.program.entry, |id| calls.iter_callees(id));
    let mut search = ContractSearch {
        request,
        unprovable_checks: BTreeSet::new(),
        leaves_checks_open: false,
        order: components.concat().into_iter().rev().collect(),
        contracts: BTreeMap::new(),
        templates: BTreeMap::new(),
        buffer_candidates: BTreeMap::new(),
        rejected: Vec::new(),
    };
    for FunctionRequest { scope, user_contract, .. } in functions {
        let id = scope.function;
        match (find_obstacle(&memory.program, &calls, scope, request.verifier), user_contract) {
            _ if !search.order.contains(&id) => {}
            (Some(reason), _) => search.rejected.push((id, reason.into())),
            (None, Some(contract)) => _ = search.contracts.insert(id, contract),
            (None, None) => {
                let contract = FunctionContract::new(&memory.program, scope);
                search.templates.insert(id, Templates::new(memory, &contract, request.verifier == Verifier::Cbmc));
                search.contracts.insert(id, contract);
            }
        }
    }
    search
}

/// The unproved checks of the result include the unproved goals.
fn prove_defined_functions(
    request: &ContractRequest,
    functions: Vec<FunctionRequest>,
) -> (InferredContracts, FunctionContracts) {
    let inlined = infer_contracts(request);
    let unprovable_checks = inlined.unproved_checks.iter().map(|(span, _)| *span).collect();
    let mut search = ContractSearch { unprovable_checks, ..create_search(request, functions) };
    if !search.contracts.is_empty() {
        search.find_contracts();
    }
    let user_functions = search.contracts.keys().filter(|id| !search.templates.contains_key(id));
    let unproved_frames = user_functions.filter_map(|id| Some((*id, check_frame(&search, *id).err()?))).collect();
    let ContractSearch { contracts, rejected, .. } = search;
    if contracts.is_empty() {
        return (inlined, FunctionContracts { rejected, ..FunctionContracts::default() });
    }
    let instrumenter = Instrumenter::with_stubs(request.program, contracts.values());
    let program = &instrumenter.build_proof_program(&contracts.values().collect_vec(), true);
    let inferred = infer_contracts(&ContractRequest { program, ..*request });
    (inferred, FunctionContracts { contracts, rejected, unproved_frames, ..FunctionContracts::default() })
}

/// Returns `root` and the functions that its proof inlines or replaces by their `contracts`.
pub fn find_proof_functions(
    program: &Program,
    contracts: &BTreeMap<FunctionId, FunctionContract>,
    root: FunctionId,
) -> BTreeSet<FunctionId> {
    let list_callees = |id: FunctionId| {
        let edges = program.functions[id].edges.values().flatten();
        edges.filter(move |_| id == root || !contracts.contains_key(&id)).filter_map(|edge| edge.op.get_callee())
    };
    find_reachable([root], list_callees).into_iter().collect()
}

fn has_unmodelled_parameter(program: &Program, scope: &Scope) -> bool {
    let is_named = |parameter| scope.find_variable(parameter).is_some();
    scope.lvalues.iter().any(|lvalue| matches!(lvalue.location, Location::Object(Expr::Variable(..), _)))
        || !program.functions[scope.function].parameters.iter().copied().all(is_named)
}

fn find_obstacle(program: &Program, calls: &CallGraph, scope: &Scope, verifier: Verifier) -> Option<&'static str> {
    let (id, function) = (scope.function, &program.functions[scope.function]);
    let returns_pointer = function.result.is_some_and(|id| program.get_variable(id).ty == IntType::POINTER);
    let obstacles = [
        (function.escapes, "its address is taken"),
        (find_reachable(calls.iter_callees(id), |id| calls.iter_callees(id)).contains(&id), "it is recursive"),
        (returns_pointer && verifier != Verifier::Cbmc, "it returns a pointer"),
        (has_unmodelled_parameter(program, scope), UNMODELLED_PARAMETER),
    ];
    obstacles.into_iter().find_map(|(applies, reason)| applies.then_some(reason))
}

/// Checks that the user's frame of `id` covers the inferred one. The error is a reason.
fn check_frame(search: &ContractSearch, id: FunctionId) -> Result<(), String> {
    let FunctionContract { scope, frame, .. } = &search.contracts[&id];
    let contains_item = |outer: &FrameItem, inner: &FrameItem| match (*outer, *inner) {
        (FrameItem::PointedObject(pointer), FrameItem::Lvalue(index)) => {
            matches!(scope.lvalues[index].location, Location::Pointee(base, _) if base == pointer)
        }
        (FrameItem::Lvalue(outer), FrameItem::Lvalue(inner)) if outer != inner => {
            let (outer, inner) = (&scope.lvalues[outer].text, &scope.lvalues[inner].text);
            inner.starts_with(&outer.strip_prefix('*').map_or(format!("{outer}."), |pointer| format!("{pointer}->")))
        }
        _ => outer == inner,
    };
    match search.infer_frame(id)?.into_iter().find(|item| !frame.iter().any(|outer| contains_item(outer, item))) {
        Some(FrameItem::Lvalue(index)) => Err(format!("it may assign `{}`", scope.lvalues[index].text)),
        Some(FrameItem::PointedObject(index)) => Err(format!("it may write through `{}`", scope.lvalues[index].text)),
        None => Ok(()),
    }
}
