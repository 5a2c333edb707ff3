//! Houdini over function contracts, from callees to callers. Each function is proved in its harness, with stubs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use itertools::Itertools;

use super::super::attempt::run_attempt;
use super::super::{ContractRequest, PRECISIONS};
use super::find_proof_functions;
use super::instrument::{Goal, GoalKind, Instrumenter};
use super::sampling::omit_repeated_calls;
use super::templates::{Templates, are_lvalues_valid, is_lvalue_valid};
use crate::algebra::{Formula, Syntax, Term};
use crate::analyze::regions::LoopModel;
use crate::ir::contract::{FrameItem, LoopOutcome, Measure, Quantity, ScopedProgram};
use crate::ir::function_contract::{Buffer, FunctionContract};
use crate::ir::{Failure, FunctionId, Span};
use crate::smt::Solver;

const MAX_UNKNOWN_RESULTS: u32 = 8;

pub struct ContractSearch<'a> {
    pub request: &'a ContractRequest<'a>,
    /// The checks that are not proved without function contracts either, and such goals of functions without a body.
    pub unprovable_checks: BTreeSet<Span>,
    /// If true, an unproved check costs no function its contract, and only invalid accesses guide the choice of buffers.
    pub leaves_checks_open: bool,
    /// Callees precede their callers. The last one is the entry function.
    pub order: Vec<FunctionId>,
    pub contracts: BTreeMap<FunctionId, FunctionContract>,
    /// For each contract that is inferred, and not the user's.
    pub templates: BTreeMap<FunctionId, Templates>,
    /// For each of `templates`, the buffers that are not refuted, in order of preference.
    pub buffer_candidates: BTreeMap<FunctionId, Vec<Buffer>>,
    /// The functions that have lost their contract, with the reason.
    pub rejected: Vec<(FunctionId, String)>,
}

/// What the proof of one function leaves open.
struct ProofResult {
    goals: BTreeSet<Goal>,
    check_count: usize,
    /// The loops that have neither a ranking function nor a bound.
    unranked_loop_count: usize,
}

impl ProofResult {
    fn count_failures(&self) -> usize {
        self.check_count + self.goals.len()
    }
}

impl ContractSearch<'_> {
    pub fn find_contracts(&mut self) {
        self.probe_call_sites();
        let mut position = 0;
        while let Some(&id) = self.order.get(position) {
            let changed = match self.templates.contains_key(&id) {
                true if self.has_timed_out() => self.reject_contract(id, "the timeout expired"),
                true if let Err(reason) = self.propose_contract(id) => self.reject_contract(id, &reason),
                _ if self.contracts.contains_key(&id) || self.order.last() == Some(&id) => self.weaken_contracts(id),
                _ => None,
            };
            position = self.order.iter().position(|id| Some(*id) == changed).unwrap_or(position + 1);
        }
        let inferred = self.order.iter().copied().filter(|id| self.templates.contains_key(id)).collect_vec();
        inferred.iter().for_each(|id| self.remove_implied_clauses(*id));
        if self.leaves_checks_open {
            return;
        }
        // Each removal of one kind of clause may make one of the other kind unnecessary.
        for _ in 0..2 {
            inferred.iter().rev().for_each(|id| self.remove_unneeded_clauses(*id, GoalKind::Ensures));
            inferred.iter().for_each(|id| self.remove_unneeded_clauses(*id, GoalKind::Requires));
        }
    }

    fn has_timed_out(&self) -> bool {
        self.request.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    fn get_contract(&mut self, id: FunctionId) -> &mut FunctionContract {
        self.contracts.get_mut(&id).expect("the function has a contract")
    }

    /// Returns `id`, from which the search continues.
    fn reject_contract(&mut self, id: FunctionId, reason: &str) -> Option<FunctionId> {
        self.contracts.remove(&id);
        self.templates.remove(&id);
        self.rejected.push((id, reason.into()));
        Some(id)
    }

    fn build_model(&self, program: &ScopedProgram) -> Result<LoopModel, String> {
        LoopModel::new(program, self.request.property)
    }

    /// The search runs many proofs, so only an unproved check or buffer justifies the cost of disjunctions.
    fn run_proof(&self, program: &ScopedProgram) -> ProofResult {
        let request = ContractRequest { program, ..*self.request };
        let is_new_check = |(span, failure): &(Span, Failure)| {
            Goal::from_span(*span).is_none()
                && !self.unprovable_checks.contains(span)
                && (!self.leaves_checks_open || *failure == Failure::BadAccess)
        };
        let infer = |model| {
            let convex = run_attempt(&request, &model, PRECISIONS[0], usize::MAX, &|_| None)?;
            let needs_precision = convex.unproved_checks.iter().any(|check| {
                is_new_check(check) || Goal::from_span(check.0).is_some_and(|goal| goal.kind == GoalKind::Buffer)
            });
            let precision = PRECISIONS.into_iter().find(|precision| precision.is_disjunctive && needs_precision);
            let max_count = convex.unproved_checks.len();
            precision
                .and_then(|precision| run_attempt(&request, &model, precision, max_count, &|_| None))
                .or(Some(convex))
        };
        let Some(inferred) = self.build_model(program).ok().and_then(infer) else {
            return ProofResult { goals: BTreeSet::new(), check_count: u32::MAX as usize, unranked_loop_count: 0 };
        };
        let spans = inferred.unproved_checks.iter().map(|(span, _)| *span);
        let is_unranked =
            |outcome: &&LoopOutcome| matches!(outcome, LoopOutcome::Contract(contract) if contract.ranking.is_none());
        ProofResult {
            goals: spans.filter(|span| !self.unprovable_checks.contains(span)).filter_map(Goal::from_span).collect(),
            check_count: inferred.unproved_checks.iter().filter(|check| is_new_check(check)).count(),
            unranked_loop_count: inferred.outcomes.iter().filter(is_unranked).count(),
        }
    }

    /// Proves `id`, in which the functions that satisfy `is_inlined` have no contract.
    fn prove_function(&self, id: FunctionId, is_inlined: &dyn Fn(FunctionId) -> bool) -> ProofResult {
        let stubs = self.contracts.values().filter(|contract| !is_inlined(contract.scope.function));
        let harnesses = Vec::from_iter(self.contracts.get(&id));
        self.run_proof(&Instrumenter::with_stubs(self.request.program, stubs).build_proof_program(&harnesses, false))
    }

    /// Sets the preconditions that hold at each call in the whole program, and the candidates for buffers. The proofs
    /// of the callers refute variable sizes, since they relate those more reliably.
    fn probe_call_sites(&mut self) {
        for (id, templates) in &self.templates {
            self.contracts.entry(*id).and_modify(|contract| {
                (contract.buffers, contract.requires) =
                    (templates.list_buffers(contract), templates.list_preconditions(contract));
                self.buffer_candidates.insert(*id, contract.buffers.clone());
                contract.buffers.retain(|buffer| buffer.size.get_degree() == 0 || buffer.limit.is_some());
            });
        }
        let probes = self.templates.keys().map(|id| &self.contracts[id]);
        // The proofs of the callers refute the preconditions that only hold at the remaining calls.
        let sample = self
            .leaves_checks_open
            .then(|| omit_repeated_calls(self.request.program, &self.order, &self.templates.keys().copied().collect()));
        let program = sample.as_ref().unwrap_or(self.request.program);
        let result = self.run_proof(&Instrumenter::with_probes(program, probes).build_proof_program(&[], true));
        for (id, candidates) in &mut self.buffer_candidates {
            let Some(contract) = self.contracts.get_mut(id) else { continue };
            remove_failed(&mut contract.buffers, &result, *id, GoalKind::Buffer);
            remove_failed(&mut contract.requires, &result, *id, GoalKind::Requires);
            let is_natural = |size: &Term| {
                let condition = size.make_greater_equal(&Term::make_zero());
                condition.is_true() || contract.requires.contains(&condition)
            };
            candidates.retain(|buffer| {
                contract.buffers.contains(buffer) || (buffer.size.get_degree() > 0 && is_natural(&buffer.size))
            });
        }
    }

    /// Selects one buffer for each pointer, infers the frame, and proposes all postconditions.
    fn propose_contract(&mut self, id: FunctionId) -> Result<(), String> {
        let (requires, buffers) = (self.contracts[&id].requires.clone(), &self.buffer_candidates[&id].clone());
        let select_buffers = |this: &mut Self, selected: &[&Buffer]| {
            let contract = this.get_contract(id);
            contract.buffers.clear();
            // A limit is not a buffer itself, and ends only one.
            for &buffer in selected {
                let shares_pointer = |other: &Buffer| {
                    [Some(buffer.pointer), buffer.limit]
                        .into_iter()
                        .flatten()
                        .any(|pointer| other.pointer == pointer || other.limit == Some(pointer))
                };
                if !contract.buffers.iter().any(shares_pointer) {
                    contract.buffers.push(buffer.clone());
                }
            }
            contract.buffers.sort_by_key(|buffer| buffer.size.get_degree());
            let is_valid = |buffer: &&Buffer| {
                is_lvalue_valid(contract, buffer.pointer) && are_lvalues_valid(contract, &buffer.size)
            };
            contract.buffers = contract.buffers.iter().filter(is_valid).cloned().collect();
            contract.requires = requires
                .iter()
                .filter(|formula| are_lvalues_valid(contract, *formula) && has_comparable_offsets(contract, formula))
                .cloned()
                .collect();
            contract.pointer_ranges.clear();
            contract.ensures.clear();
        };
        let mut selected = buffers.iter().unique_by(|buffer| buffer.pointer).collect_vec();
        select_buffers(self, &selected);
        let mut failure_count =
            if buffers.len() > selected.len() { self.prove_function(id, &|_| false).count_failures() } else { 0 };
        for buffer in buffers {
            if failure_count > 0 && !selected.contains(&buffer) && !self.has_timed_out() {
                let changed =
                    selected.iter().map(|old| if old.pointer == buffer.pointer { buffer } else { *old }).collect_vec();
                select_buffers(self, &changed);
                let count = self.prove_function(id, &|_| false).count_failures();
                if count < failure_count {
                    (selected, failure_count) = (changed, count);
                }
            }
        }
        select_buffers(self, &selected);
        self.get_contract(id).frame = self.infer_frame(id)?;
        self.select_pointer_ranges(id)?;
        self.get_contract(id).ensures = self.templates[&id].list_postconditions(&self.contracts[&id]);
        Ok(())
    }

    /// Finds a buffer for each pointer that `id` returns or assigns. The error is a reason.
    fn select_pointer_ranges(&mut self, id: FunctionId) -> Result<(), String> {
        let contract = &self.contracts[&id];
        let assigned = contract
            .frame
            .iter()
            .filter_map(|item| if let FrameItem::Lvalue(index) = item { Some(*index) } else { None });
        let pointers = assigned.chain(contract.result).filter(|index| contract.is_pointer(*index)).collect_vec();
        let candidates =
            pointers.iter().flat_map(|pointer| self.templates[&id].list_pointer_ranges(contract, *pointer));
        let mut ranges = candidates.collect_vec();
        if !ranges.is_empty() {
            self.get_contract(id).pointer_ranges.clone_from(&ranges);
            remove_failed(&mut ranges, &self.prove_function(id, &|_| false), id, GoalKind::PointerRange);
        }
        let contract = self.get_contract(id);
        let select_range = |pointer: usize| {
            ranges.iter().copied().find(|range| range.pointer == pointer).ok_or_else(|| {
                let action = match contract.result == Some(pointer) {
                    true => "returns a pointer".into(),
                    false => format!("assigns the pointer `{}`", contract.scope.lvalues[pointer].text),
                };
                format!("it {action}, for which no range in a byte buffer was found")
            })
        };
        contract.pointer_ranges = pointers.into_iter().map(select_range).collect::<Result<_, _>>()?;
        Ok(())
    }

    /// The error is a reason.
    pub fn infer_frame(&self, id: FunctionId) -> Result<Vec<FrameItem>, String> {
        let contract = &self.contracts[&id];
        let program =
            Instrumenter::with_stubs(self.request.program, self.contracts.values()).build_frame_program(contract);
        let frames = self.build_model(&program)?.frames;
        let mut frame = frames[0].clone().map_err(|reason| reason.replace(" at the loop", ""))?;
        frame.retain(|item| Some(*item) != contract.result.map(FrameItem::Lvalue));
        for item in &frame {
            let FrameItem::PointedObject(index) = *item else { continue };
            let name = &contract.scope.lvalues[index].text;
            match contract.buffers.iter().find(|buffer| buffer.pointer == index || buffer.limit == Some(index)) {
                None => return Err(format!("`{name}` has no known size")),
                // A loop's frame is the whole object, which in CBMC's harness extends beyond the limit.
                Some(Buffer { limit: Some(_), .. }) => {
                    return Err(format!("it writes through `{name}` to a buffer that ends at a pointer"));
                }
                Some(_) => {}
            }
        }
        Ok(frame.into_iter().collect())
    }

    /// Removes what the proof of `id` does not establish. Returns a function whose proof must be repeated.
    fn weaken_contracts(&mut self, id: FunctionId) -> Option<FunctionId> {
        let result = self.prove_function(id, &|_| false);
        let is_precondition = |goal: &&Goal| {
            !matches!(goal.kind, GoalKind::Ensures | GoalKind::PointerRange)
                && self.templates.contains_key(&goal.function)
        };
        if let Some(&Goal { function, kind, index }) = result.goals.iter().find(is_precondition) {
            match kind {
                GoalKind::Separation => return self.reject_contract(function, "its buffers may overlap at a call"),
                GoalKind::Buffer => {
                    let refuted = &self.contracts[&function].buffers[index];
                    self.buffer_candidates.entry(function).or_default().retain(|buffer| buffer != refuted);
                }
                _ => remove_failed(&mut self.get_contract(function).requires, &result, function, kind),
            }
            return Some(function);
        }
        let is_inferred = self.templates.contains_key(&id);
        if is_inferred {
            remove_failed(&mut self.get_contract(id).ensures, &result, id, GoalKind::Ensures);
        }
        // A postcondition of the user counts as a check.
        let count_failures = |result: &ProofResult| {
            result.check_count + result.goals.iter().filter(|goal| !self.templates.contains_key(&goal.function)).count()
        };
        let failure_count = Some(count_failures(&result)).filter(|count| *count > 0 && !self.leaves_checks_open)?;
        let callees = self.order.iter().take_while(|other| **other != id).filter(|id| self.templates.contains_key(id));
        let callees = callees.copied().collect_vec();
        // The contracts of the first functions stay, if the proof allows that.
        let is_sufficient = |kept_count: &usize| {
            count_failures(&self.prove_function(id, &|other| callees[*kept_count..].contains(&other))) < failure_count
        };
        match (0..callees.len()).rev().find(is_sufficient) {
            Some(index) => {
                let name = &self.request.program.memory.program.functions[id].name;
                self.reject_contract(callees[index], &format!("no postcondition was found that suffices for `{name}`"))
            }
            None if is_inferred => self.reject_contract(id, "no precondition was found that proves its checks"),
            None => None,
        }
    }

    fn remove_implied_clauses(&mut self, id: FunctionId) {
        let mut solver = Solver::new(MAX_UNKNOWN_RESULTS, self.request.deadline);
        let contract = self.get_contract(id);
        for clauses in [&mut contract.requires, &mut contract.ensures] {
            for index in (0..clauses.len()).rev() {
                let clause = clauses.remove(index);
                if !solver.can_prove(&Formula::make_conjunction(clauses.iter().cloned()), &clause) {
                    clauses.insert(index, clause);
                }
            }
        }
    }

    /// Removes the preconditions that the proof of `id` does not need, or the postconditions that no caller needs.
    fn remove_unneeded_clauses(&mut self, id: FunctionId, kind: GoalKind) {
        let mut users = match kind {
            GoalKind::Ensures => self.order.iter().copied().skip_while(|other| *other != id).skip(1).collect(),
            _ => vec![id],
        };
        users.retain(|user| {
            (self.contracts.contains_key(user) || self.order.last() == Some(user))
                && find_proof_functions(&self.request.program.memory.program, &self.contracts, *user).contains(&id)
        });
        let measure_proofs = |this: &Self| {
            let results = users.iter().map(|user| this.prove_function(*user, &|_| false));
            results.fold([0, 0], |[a, b], result| [a + result.count_failures(), b + result.unranked_loop_count])
        };
        let mut previous = None;
        for index in (0..get_clauses(self.get_contract(id), kind).len()).rev() {
            let contract = &self.contracts[&id];
            if self.has_timed_out()
                || (kind == GoalKind::Requires && bounds_buffer_size(contract, &contract.requires[index]))
            {
                continue;
            }
            let [failure_count, unranked_count] = *previous.get_or_insert_with(|| measure_proofs(self));
            let clause = get_clauses(self.get_contract(id), kind).remove(index);
            if !matches!(measure_proofs(self), [a, b] if a <= failure_count && b <= unranked_count) {
                get_clauses(self.get_contract(id), kind).insert(index, clause);
            }
        }
    }
}

fn get_clauses(contract: &mut FunctionContract, kind: GoalKind) -> &mut Vec<Formula> {
    if kind == GoalKind::Ensures { &mut contract.ensures } else { &mut contract.requires }
}

fn remove_failed<T>(clauses: &mut Vec<T>, result: &ProofResult, function: FunctionId, kind: GoalKind) {
    let mut goals = (0..).map(|index| Goal { function, kind, index });
    clauses.retain(|_| goals.next().is_some_and(|goal| !result.goals.contains(&goal)));
}

/// Whether `formula` has no offset, or only the two that delimit a buffer of `contract`.
fn has_comparable_offsets(contract: &FunctionContract, formula: &Formula) -> bool {
    let symbols = formula.collect_symbols();
    symbols.iter().all(|symbol| Quantity::from_symbol(*symbol).measure == Measure::Value)
        || contract.buffers.iter().any(|buffer| buffer.size.collect_symbols() == symbols)
}

/// Whether `formula` keeps the size of a buffer from being negative or from wrapping, which the harness only assumes.
fn bounds_buffer_size(contract: &FunctionContract, formula: &Formula) -> bool {
    let is_lower_bound = formula.get_compared_term().is_some_and(|term| term.to_comparison_sides().is_reversed);
    contract.buffers.iter().any(|Buffer { size, limit, .. }| {
        let is_needed = if is_lower_bound { !size.compute_bounds().is_at_least(0) } else { size.as_atom().is_none() };
        limit.is_none() && is_needed && size.collect_symbols() == formula.collect_symbols()
    })
}
