//! Proves the checks of a program with memory, by translating it to a scalar program.
//!
//! Calls are inlined, and each static object and each allocation site is a region that holds one object. A pointer is a
//! tag, which names its region, and an offset. A field at a constant offset is a scalar variable.

mod access_paths;
mod array_updates;
mod builder;
mod certificate;
mod contents;
mod facts;
mod frames;
mod layout;
mod lifetimes;
mod loop_model;
mod operations;
mod pointers;
mod scalar_program;
mod slice;
mod statics;
mod strategies;
mod translate;
mod unknown_accesses;

use std::collections::{BTreeMap, BTreeSet};

pub use access_paths::{Field, resolve_access_paths};
use builder::Obligation;
pub use loop_model::{LoopInstance, LoopModel, LvalueState};
use scalar_program::ScalarProgram;
use slice::SliceMap;
use strategies::Strategy;
use translate::{Precision, Source, Translation};
pub use unknown_accesses::may_access_through_unknown_pointer;

use super::arrays::prove_by_closed_forms;
use super::fixpoint::Options;
use super::prove::{Proof, get_failure_location, prove_by_constant_control, prove_checks};
use crate::ir::{AllocationKind, Context, Failure, Graph, MemoryProgram, Node, Op, Property, Span, find_reachable};
use crate::kernel::{Argument, Certificate, Check};
use crate::smt::Solver;

pub const MAX_INLINED_NODES: usize = 40_000;
/// The number of `unknown` solver results after which one attempt is abandoned.
const MAX_UNKNOWN_RESULTS: u32 = 4;
const MAX_CLOSED_FORM_NODE_COUNT: usize = 1000;

pub struct MemoryProof {
    /// `(span, failure, is_proved)` for each failure that the property observes and an execution from the entry function
    /// may cause, leaks included. A span is never inside a library model.
    pub checks: Vec<(Span, Failure, bool)>,
    /// The graph of the entry function.
    pub graph: Graph,
    attempts: Vec<Attempt>,
}

/// One translation, and the proofs of its slices.
struct Attempt {
    precision: Precision,
    translation: Translation,
    slice_proofs: Vec<SliceProof>,
}

struct SliceProof {
    slice: ScalarProgram,
    slice_map: SliceMap,
    proof: Proof,
}

/// The error is the reason why no proof is possible.
pub fn prove_memory_checks(
    memory_program: &MemoryProgram,
    property: Property,
    options: &Options,
    solver: &mut Solver,
) -> Result<MemoryProof, String> {
    let context = Context::new(&memory_program.program, property);
    if context.program.has_threads {
        return Err("threads are not modelled together with memory".into());
    }
    let entry = context.program.entry.ok_or("the program has no entry function")?;
    let graph = context.build_graph(entry, MAX_INLINED_NODES);
    let mut checks = collect_checks(&Source::new(memory_program, &context, &graph, Precision::BASIC));
    let (mut unproved, mut attempts) = (None::<BTreeSet<Obligation>>, Vec::<Attempt>::new());
    let mut has_havoc = false;
    for strategy in Strategy::ALL {
        let is_assertion = |open: &Obligation| matches!(open, Obligation::Check(_, failure) if failure.is_user_check());
        let may_have_closed_forms = graph.edges.len() <= MAX_CLOSED_FORM_NODE_COUNT
            && unproved.as_ref().unwrap_or(&checks).iter().any(is_assertion);
        if (strategy == Strategy::ExactBits && !has_havoc)
            || (strategy == Strategy::ArrayClosedForms && !may_have_closed_forms)
        {
            continue;
        }
        let precision = strategy.get_precision();
        if attempts.last().is_none_or(|attempt| attempt.precision != precision) {
            let translation = match Source::new(memory_program, &context, &graph, precision).translate_to_scalars() {
                Ok(translation) => translation,
                Err(_) if unproved.is_some() => break,
                Err(reason) => return Err(reason),
            };
            // Until an execution enters such a function, it is an execution of `graph`, so the facts include that entry.
            if let Some(dependency) =
                memory_program.find_order_dependency(&graph, property, translation.facts.keys().copied())
            {
                let name = &context.program.functions[dependency.function].name;
                return Err(format!("an expression in `{name}` depends on an unspecified order of evaluation"));
            }
            checks.extend(translation.scalar_program.obligations.values());
            attempts.push(Attempt { precision, translation, slice_proofs: Vec::new() });
        }
        let Attempt { translation, slice_proofs, .. } = attempts.last_mut().expect("an attempt was added");
        let is_open = |obligation| {
            obligation == Obligation::Coverage || unproved.as_ref().is_none_or(|open| open.contains(&obligation))
        };
        let (slice, slice_map) =
            translation.scalar_program.slice_with_roots(is_open, &BTreeMap::new(), strategy.havocs_bit_operations());
        has_havoc |= strategy == Strategy::Disjunctive && !slice_map.havocked_nodes.is_empty();
        // Until `Obligation::Coverage` is proved, a strategy without that obligation may succeed.
        let avoids_coverage = unproved.is_none() && !precision.assumes_small_distances;
        if !avoids_coverage && !strategy.affects_slice(&translation.layout, &slice) {
            continue;
        }
        solver.reset_unknown_limit(MAX_UNKNOWN_RESULTS);
        let options = strategy.build_options(options, &slice);
        let slice_context = &Context::new(&slice.program, property);
        let proof = match strategy {
            Strategy::ConstantControl => prove_by_constant_control(slice_context, &slice.graph),
            Strategy::ArrayClosedForms => prove_by_closed_forms(slice_context, &slice.graph, solver.get_deadline()),
            _ => prove_checks(slice_context, &slice.graph, &options, solver),
        };
        let remaining = slice.find_obligations(&proof.collect_unproved_checks());
        if !remaining.contains(&Obligation::Coverage) {
            if unproved.as_ref() != Some(&remaining) {
                slice_proofs.push(SliceProof { slice, slice_map, proof });
            }
            unproved = Some(remaining);
        }
        if unproved.as_ref().is_some_and(BTreeSet::is_empty) || solver.has_timed_out() {
            break;
        }
    }
    attempts.retain(|attempt| !attempt.slice_proofs.is_empty());
    let mut statuses = BTreeMap::new();
    for check in checks {
        let Obligation::Check(node, failure) = check else { continue };
        let is_proved = unproved.as_ref().is_some_and(|unproved| !unproved.contains(&check));
        *statuses.entry(locate_check(memory_program, &graph, node, failure)).or_insert(true) &= is_proved;
    }
    let checks = statuses.into_iter().map(|((span, failure), is_proved)| (span, failure, is_proved)).collect();
    Ok(MemoryProof { checks, graph, attempts })
}

impl MemoryProof {
    /// Returns certificates about `graph` that together cover each proved check. `context` is that of `memory_program`.
    pub fn take_certificates(&mut self, memory_program: &MemoryProgram, context: &Context) -> Vec<Certificate> {
        let build_certificate = |attempt: Attempt| {
            attempt.into_certificate(|precision| Source::new(memory_program, context, &self.graph, precision))
        };
        std::mem::take(&mut self.attempts).into_iter().map(build_certificate).collect()
    }
}

impl Attempt {
    fn into_certificate<'a>(self, make_source: impl FnOnce(Precision) -> Source<'a>) -> Certificate {
        let Self { precision, translation, slice_proofs } = self;
        let whole = &translation.scalar_program;
        let of_whole: Vec<_> = slice_proofs.into_iter().map(|proof| proof.into_certificate(whole)).collect();
        let is_unproved = |check: &Check| of_whole.iter().all(|certificate| certificate.unproved.contains(check));
        let obligations = whole.find_obligations(&whole.list_checks().filter(is_unproved).collect());
        certificate::build_certificate(&make_source(precision), &translation, of_whole, &obligations)
    }
}

impl SliceProof {
    fn into_certificate(self, whole: &ScalarProgram) -> Certificate {
        let Self { slice, slice_map, proof } = self;
        let unproved_in_slice = proof.collect_unproved_checks();
        let is_proved = |(node, failure): &Check| {
            let copy = slice_map.new_nodes.get(node).map(|copy| (*copy, *failure));
            copy.is_some_and(|copy| slice.obligations.contains_key(&copy) && !unproved_in_slice.contains(&copy))
        };
        let unproved = whole.list_checks().filter(|check| !is_proved(check)).collect();
        let of_slice = slice_map.into_simulation(slice.program, slice.graph, proof.certificates);
        Certificate { unproved, argument: Argument::Simulation(of_slice.into()) }
    }
}

fn may_leak(op: &Op) -> bool {
    op.get_allocation_kind() == Some(AllocationKind::Heap)
        || matches!(op, Op::Opaque(opaque) if opaque.may_run_program_code())
}

/// Returns the checks of the graph, including those that the translation will decide by itself.
fn collect_checks(source: &Source) -> BTreeSet<Obligation> {
    let mut checks = BTreeSet::new();
    for node in find_reachable([source.graph.entry], |node| source.graph.iter_successors(node)) {
        let Some(edge) = source.graph.edges[node].first() else { continue };
        let mut failures = edge.op.collect_possible_failures(source.memory.program.wraps);
        failures.retain(|failure| source.property.observes(*failure));
        failures.extend(source.leak_failures.iter().filter(|_| may_leak(&edge.op)));
        checks.extend(failures.into_iter().map(|failure| Obligation::Check(node, failure)));
    }
    checks
}

/// Returns the span and the failure to report. A check in a library model is reported at the call.
fn locate_check(memory_program: &MemoryProgram, graph: &Graph, node: Node, failure: Failure) -> (Span, Failure) {
    let (span, failure) = get_failure_location(&memory_program.program, graph, node, failure);
    (memory_program.find_source_span(graph, node, span), failure)
}
