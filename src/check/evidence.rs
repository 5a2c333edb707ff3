//! The content of a witness: invariants or input values, with their locations in the original source file.

use std::time::Instant;

use super::target::{find_full_expression, get_token_text};
use super::witness_invariants::adapt_proof;
use crate::analyze::fixpoint::Options;
use crate::analyze::prove::Proof;
use crate::analyze::refute::MemoryCounterexample;
use crate::c::TranslationUnit;
use crate::ir::machine::{Code, Fault, InputKind};
use crate::ir::{Context, Failure, FunctionId, Graph, Op, Span, Storage, find_reachable};
use crate::rewrite::format_loop_invariants;

/// A witness lists about this many inputs at most.
pub const MAX_WITNESS_INPUTS: usize = 20_000;

#[derive(Clone, Debug)]
pub enum Evidence {
    /// A non-empty list of C expressions, each located at a loop keyword and true before the loop's condition is
    /// evaluated.
    Invariants(Vec<(Location, String)>),
    /// The proof has no printable loop invariant. The location is the first statement of the entry function.
    NoInvariant(Location),
    Violation {
        /// The first statement of the entry function, and the name and value of each parameter, if it has any.
        arguments: Option<(Location, Vec<(String, i128)>)>,
        /// The location of the closing parenthesis and the return value of each input call, in execution order. The
        /// list may be incomplete, but every entry is correct.
        inputs: Vec<(Location, i128)>,
        /// The statement or full expression that fails.
        target: Location,
        failure: Failure,
    },
}

/// A location in the original source file. `line` and `column` are 1-based.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    pub line: u32,
    pub column: Option<u32>,
    pub function: String,
}

/// Builds the evidence from the invariants of `proof`, a complete or partial proof of the original program.
pub fn build_proof_evidence(
    unit: &TranslationUnit,
    context: &Context,
    graph: &Graph,
    proof: Proof,
    options: &Options,
    deadline: Option<Instant>,
) -> Option<Evidence> {
    let proof = adapt_proof(unit, context, graph, proof, options, deadline);
    // The invariants are not valid for functions that are reachable through calls that `graph` does not inline.
    let functions = unit.program.functions.iter();
    let escaping = functions.filter(|(_, function)| function.escapes).map(|(id, _)| id);
    let called_back = context.calls.get_externally_callable().iter().copied().filter(|_| graph.calls_external);
    let roots = graph
        .opaque_callees
        .iter()
        .copied()
        .chain(escaping)
        .chain(called_back.filter(|id| Some(*id) != unit.program.entry));
    let unanalyzed = find_reachable(roots, |function| context.calls.iter_callees(function));

    let mut invariants = format_loop_invariants(unit, graph, &proof);
    invariants.retain(|invariant| invariant.is_loop_statement && !unanalyzed.contains(&invariant.function));
    let located = invariants.into_iter().filter_map(|invariant| {
        let keyword = get_token_text(unit, invariant.span.first);
        let location = locate_start(unit, invariant.span).filter(|_| matches!(keyword, b"for" | b"while" | b"do"))?;
        Some((location, invariant.expression))
    });
    let located: Vec<_> = located.collect();
    if !located.is_empty() {
        return Some(Evidence::Invariants(located));
    }
    locate_first_statement(unit, unit.program.entry?).map(Evidence::NoInvariant)
}

/// Builds the violation for a counterexample of the memory stage. It leaves uninitialized values unconstrained, since the
/// witness format has no waypoint for them, and is `None` for a leak, which has no failing expression.
pub fn build_memory_evidence(
    unit: &TranslationUnit,
    code: &Code,
    counterexample: &MemoryCounterexample,
) -> Option<Evidence> {
    let (_, failing_span) =
        counterexample.frames.first().filter(|_| !matches!(counterexample.fault, Some(Fault::Leak(_))))?;
    let (mut arguments, mut inputs) = (Vec::new(), Vec::new());
    for input in counterexample.inputs.iter().filter(|input| !input.request.is_pointer) {
        let variable = input.request.target.map(|target| code.memory_program.program.get_variable(target));
        match (input.request.kind, code.instructions[input.request.instruction].op, variable) {
            (InputKind::Parameter, _, Some(parameter)) if parameter.storage != Storage::Temporary => {
                arguments.push((parameter.name.to_string(), input.value));
            }
            (InputKind::Call, Some(Op::Input(_, name)), _) if inputs.len() < MAX_WITNESS_INPUTS => {
                inputs.extend(locate_call_end(unit, input.span, name).map(|location| (location, input.value)));
            }
            _ => {}
        }
    }
    let start = locate_first_statement(unit, unit.program.entry?).filter(|_| !arguments.is_empty());
    let (arguments, target) = (start.map(|start| (start, arguments)), locate_target(unit, *failing_span)?);
    Some(Evidence::Violation { arguments, inputs, target, failure: counterexample.failure })
}

pub fn locate_first_statement(unit: &TranslationUnit, function: FunctionId) -> Option<Location> {
    let first = unit.get_body(function).and_then(|body| body.get_children().first().map(|statement| statement.span));
    locate_start(unit, first.unwrap_or(unit.program.functions[function].span))
}

/// Returns the location of the closing parenthesis of `call`, a call of `name`; `None` if it is in a macro or a header.
pub fn locate_call_end(unit: &TranslationUnit, call: Span, name: &str) -> Option<Location> {
    let text = &unit.source.text[unit.get_byte_range(call)?];
    locate_start(unit, make_token_span(call.last))
        .filter(|end| end.column.is_some() && text.starts_with(name.as_bytes()))
}

/// Returns the start of the full expression that evaluates the operation at `span`; `None` if that expression is
/// ambiguous.
pub fn locate_target(unit: &TranslationUnit, span: Span) -> Option<Location> {
    let body = unit.get_body(find_enclosing_function(unit, span)?)?;
    locate_start(unit, find_full_expression(unit, body, span)?)
}

/// Returns the location of the first token of `span`, without a `column` inside a macro expansion; `None` in a header.
fn locate_start(unit: &TranslationUnit, span: Span) -> Option<Location> {
    let source_location = Some(unit.get_location(span)).filter(|source_location| source_location.in_main_file)?;
    let column = unit.get_byte_range(make_token_span(span.first)).or_else(|| unit.get_byte_range(span)).map(|range| {
        let before = &unit.source.text[..range.start];
        let line_start = memchr::memrchr2(b'\n', b'\r', before).map_or(0, |end| end + 1);
        String::from_utf8_lossy(&before[line_start..]).chars().count() as u32 + 1
    });
    let function = unit.program.functions[find_enclosing_function(unit, span)?].name.to_string();
    Some(Location { line: source_location.line, column, function })
}

fn find_enclosing_function(unit: &TranslationUnit, span: Span) -> Option<FunctionId> {
    unit.program.functions.keys().find(|id| contains_span(unit.program.functions[*id].span, span))
}

fn contains_span(outer: Span, inner: Span) -> bool {
    outer.first <= inner.first && inner.last <= outer.last
}

fn make_token_span(index: u32) -> Span {
    Span { first: index, last: index }
}
