//! Reconstructs a counterexample of the original program from one of a rewritten program.
//!
//! A rewrite preserves the inputs that are read outside loops. Inputs inside loops are searched for again and confirmed
//! by a replay.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Instant;

use fastrand::Rng;

use super::evidence::{Evidence, MAX_WITNESS_INPUTS, locate_call_end, locate_first_statement, locate_target};
use super::version::ProgramVersion;
use super::{FailingRun, Line, MAX_INLINED_NODES};
use crate::analyze::refute::{Counterexample, CounterexampleFinder, SearchResult};
use crate::ir::{Edge, Expr, Failure, FunctionId, Graph, LoopForest, Node, Op, Property, Span, Storage};

/// Pairs of the number of replay attempts and the step limit per attempt.
const REPLAY_LIMITS: [(usize, usize); 3] = [(1000, 5000), (60, 200_000), (4, 5_000_000)];
const MAX_SEARCH_STEPS: usize = 3_000_000;

/// Maps each input call to its return values, in execution order.
type InputValues = BTreeMap<Span, Vec<i128>>;

/// The return values of an input call inside a loop: `first` for the first `repeat_count` calls, and `then` for all
/// later calls.
#[derive(Clone, Copy)]
struct InputPattern {
    first: i128,
    repeat_count: i128,
    then: i128,
}

pub struct TraceReconstructor<'a> {
    original: &'a ProgramVersion,
    property: Property,
    entry: FunctionId,
    deadline: Option<Instant>,
    refuter: CounterexampleFinder<'a>,
    /// The spans of the input calls that are on a cycle of the graph.
    loop_input_calls: BTreeSet<Span>,
}

impl<'a> TraceReconstructor<'a> {
    pub fn new(original: &'a ProgramVersion, property: Property, entry: FunctionId, deadline: Option<Instant>) -> Self {
        let refuter = CounterexampleFinder::new(&original.unit.program, property, entry, MAX_INLINED_NODES, deadline);
        let graph = &refuter.graph;
        let loops = LoopForest::new(graph);
        let loop_nodes = loops.nodes.iter().filter(|node| loops.get_outermost_head(**node).is_some());
        let loop_input_calls = loop_nodes.filter_map(|node| Some(get_input_call(graph, *node)?.0)).collect();
        Self { original, property, entry, deadline, refuter, loop_input_calls }
    }

    /// Builds the violation evidence for `counterexample`, an execution of `graph` in `version` that `failing`
    /// describes.
    pub fn build_evidence(
        &self,
        version: &ProgramVersion,
        graph: &Graph,
        counterexample: &Counterexample,
        failing: &FailingRun,
    ) -> Option<Evidence> {
        if !version.is_rewritten() {
            return self.convert_counterexample(counterexample);
        }
        let preserved = self.map_preserved_inputs(version, graph, counterexample);
        let mut known = InputValues::new();
        preserved.iter().for_each(|(call, value)| known.entry(*call).or_default().push(*value));
        if let Some(counterexample) =
            self.search_input_patterns(&known, failing).or_else(|| self.search_with_known_inputs(&known))
        {
            return self.convert_counterexample(&counterexample);
        }
        let line =
            (!failing.may_fail_earlier).then(|| version.get_original_line(graph.edges[counterexample.node][0].span));
        self.build_violation(
            preserved,
            self.find_unique_failure_span(counterexample.failure, line)?,
            counterexample.failure,
        )
    }

    fn convert_counterexample(&self, counterexample: &Counterexample) -> Option<Evidence> {
        let span = |node: Node| self.refuter.graph.edges[node][0].span;
        let mut inputs: Vec<_> = counterexample.inputs.iter().map(|(node, value)| (span(*node), *value)).collect();
        let later = inputs.split_off(MAX_WITNESS_INPUTS.min(inputs.len()));
        inputs.extend(later.into_iter().filter(|(call, _)| !self.loop_input_calls.contains(call)));
        self.build_violation(inputs, span(counterexample.node), counterexample.failure)
    }

    fn build_violation(&self, inputs: Vec<(Span, i128)>, failing: Span, failure: Failure) -> Option<Evidence> {
        let (unit, graph) = (&self.original.unit, &self.refuter.graph);
        // The entry function's arguments are inputs with the span of the function itself.
        let entry = &unit.program.functions[self.entry];
        let (values, inputs): (Vec<_>, Vec<_>) = inputs.into_iter().partition(|(span, _)| *span == entry.span);
        let parameters = entry.parameters.iter().map(|parameter| unit.program.get_variable(*parameter));
        let named = parameters.zip(&values).filter(|(parameter, _)| parameter.storage != Storage::Temporary);
        let named: Vec<_> = named.map(|(parameter, (_, value))| (parameter.name.to_string(), *value)).collect();
        let has_arguments = values.len() == entry.parameters.len() && !named.is_empty();
        let arguments = locate_first_statement(unit, self.entry).filter(|_| has_arguments).map(|start| (start, named));
        let calls = graph.edges.keys().filter_map(|node| get_input_call(graph, node));
        let ends: BTreeMap<_, _> =
            calls.filter_map(|(call, name)| Some((call, locate_call_end(unit, call, name)?))).collect();
        let inputs = inputs.into_iter().filter_map(|(call, value)| Some((ends.get(&call)?.clone(), value))).collect();
        Some(Evidence::Violation { arguments, inputs, target: locate_target(unit, failing)?, failure })
    }

    /// Returns the span at which the original program can cause `failure`, restricted to `line` if set. `None` unless
    /// all such spans are in one full expression.
    fn find_unique_failure_span(&self, failure: Failure, line: Option<Line>) -> Option<Span> {
        let unit = &self.original.unit;
        let may_fail = |edge: &&Edge| {
            edge.op.collect_possible_failures(unit.program.wraps).into_iter().any(|kind| kind == failure)
                && line.as_ref().is_none_or(|line| self.original.get_original_line(edge.span) == *line)
        };
        let mut spans = self.refuter.graph.edges.values().flatten().filter(may_fail).map(|edge| edge.span);
        let first = spans.next()?;
        let target = locate_target(unit, first);
        spans.all(|span| locate_target(unit, span) == target).then_some(first)
    }

    /// Returns the input values that `counterexample` reads outside the original program's loops, each with the span of
    /// the original call.
    fn map_preserved_inputs(
        &self,
        version: &ProgramVersion,
        graph: &Graph,
        counterexample: &Counterexample,
    ) -> Vec<(Span, i128)> {
        let (original_calls, mut call_map) = (group_calls_by_line(self.original, &self.refuter.graph), BTreeMap::new());
        for (key, rewritten_calls) in group_calls_by_line(version, graph) {
            // Match the calls on one line in order, unless the rewrite has added, removed or duplicated calls.
            let Some(original_calls) = original_calls.get(&key) else { continue };
            if original_calls.len() == rewritten_calls.len() && original_calls.is_disjoint(&self.loop_input_calls) {
                call_map.extend(rewritten_calls.into_iter().zip(original_calls.iter().copied()));
            }
        }
        let preserved = |(node, value): &(Node, i128)| Some((*call_map.get(&graph.edges[*node][0].span)?, *value));
        counterexample.inputs.iter().filter_map(preserved).collect()
    }

    /// Replays the original program with the inputs in `known`, and an `InputPattern` derived from the values in
    /// `failing` for each other call.
    fn search_input_patterns(&self, known: &InputValues, failing: &FailingRun) -> Option<Counterexample> {
        let select_values = |is_count: bool| {
            failing.inputs.iter().filter(move |input| input.is_iteration_count == is_count).map(|input| input.value)
        };
        let total: i128 = select_values(true).sum();
        let counts: Vec<_> = select_values(true).chain([total]).collect();
        let values: Vec<_> = select_values(false).chain([0, 1]).collect();
        let mut rng = Rng::with_seed(0);
        for (attempts, steps) in REPLAY_LIMITS {
            for attempt in 0..if self.loop_input_calls.is_empty() { 1 } else { attempts } {
                if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                    return None;
                }
                let generate_pattern = || match attempt {
                    // A typical loop continues while its input is nonzero, and one original iteration may follow the
                    // acceleration code.
                    0..3 => InputPattern { first: 1, repeat_count: total + attempt as i128, then: 0 },
                    3 => InputPattern { first: 0, repeat_count: total, then: 1 },
                    _ => generate_random_pattern(&counts, &values, &mut rng),
                };
                if let SearchResult::Found(counterexample) = self.replay_with_patterns(known, steps, generate_pattern) {
                    return Some(counterexample);
                }
            }
        }
        None
    }

    fn replay_with_patterns(
        &self,
        known: &InputValues,
        steps: usize,
        mut generate_pattern: impl FnMut() -> InputPattern,
    ) -> SearchResult {
        let (mut read_counts, mut patterns) = (BTreeMap::<Span, usize>::new(), BTreeMap::new());
        self.refuter.replay_inputs(steps, |node, _| {
            let call = self.refuter.graph.edges[node][0].span;
            let read_index = *read_counts.entry(call).and_modify(|count| *count += 1).or_default();
            known.get(&call).and_then(|values| values.get(read_index)).copied().or_else(|| {
                let InputPattern { first, repeat_count, then } =
                    *patterns.entry(call).or_insert_with(&mut generate_pattern);
                Some(if (read_index as i128) < repeat_count { first } else { then })
            })
        })
    }

    /// Searches the original program for a counterexample, with the single-valued inputs in `known` replaced by
    /// constants.
    fn search_with_known_inputs(&self, known: &InputValues) -> Option<Counterexample> {
        let program = &self.original.unit.program;
        let constant = |call: Span| known.get(&call).filter(|values| values.len() == 1).map(|values| values[0]);
        let mut specialized =
            CounterexampleFinder::new(program, self.property, self.entry, MAX_INLINED_NODES, self.deadline);
        for edge in specialized.graph.edges.values_mut().flatten() {
            if let (Op::Input(target, _), Some(value)) = (&edge.op, constant(edge.span)) {
                edge.op = Op::Assign(*target, Expr::Constant(value, program.get_variable(*target).ty));
            }
        }
        let counterexample = extract_counterexample(specialized.search_by_execution(MAX_SEARCH_STEPS))
            .or_else(|| extract_counterexample(specialized.search_by_unrolling(&[4, 16, 64])))?;
        let mut others = counterexample.inputs.into_iter().map(|(_, value)| value);
        let input = |node: Node, _| constant(self.refuter.graph.edges[node][0].span).or_else(|| others.next());
        extract_counterexample(self.refuter.replay_inputs(MAX_SEARCH_STEPS, input))
    }
}

fn extract_counterexample(search: SearchResult) -> Option<Counterexample> {
    if let SearchResult::Found(counterexample) = search { Some(counterexample) } else { None }
}

fn generate_random_pattern(counts: &[i128], values: &[i128], rng: &mut Rng) -> InputPattern {
    let mut pick = |from: &[i128]| from[rng.u32(..from.len() as u32) as usize];
    let (flag, repeat_count) = (pick(&[0, 1]), pick(counts) + pick(&[0, 0, 1, 1, 2]));
    match pick(&[0, 1, 2, 3]) {
        0 => InputPattern { first: flag, repeat_count, then: flag },
        1 => InputPattern { first: pick(values), repeat_count, then: pick(values) },
        _ => InputPattern { first: flag, repeat_count, then: 1 - flag },
    }
}

fn get_input_call(graph: &Graph, node: Node) -> Option<(Span, &Rc<str>)> {
    let Edge { op: Op::Input(_, function), span, .. } = graph.edges[node].first()? else { return None };
    Some((*span, function))
}

fn group_calls_by_line(version: &ProgramVersion, graph: &Graph) -> BTreeMap<(Line, Rc<str>), BTreeSet<Span>> {
    let mut calls = BTreeMap::<_, BTreeSet<_>>::new();
    for (call, function) in graph.edges.keys().filter_map(|node| get_input_call(graph, node)) {
        calls.entry((version.get_original_line(call), function.clone())).or_default().insert(call);
    }
    calls
}
