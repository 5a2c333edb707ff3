//! Maps a failure to the source location reported to the user.

use crate::ir::{Edge, Failure, Function, Graph, Node, Op, Program, Span, Storage};

/// Returns the source span and failure kind to report for `failure` at `node`. A failure inside an assertion wrapper is
/// attributed to the call site. All assertion kinds map to [`Failure::Assertion`], since one macro may cause several.
pub fn get_failure_location(program: &Program, graph: &Graph, node: Node, failure: Failure) -> (Span, Failure) {
    let mut span = graph.edges[node][0].span;
    if !failure.is_user_check() {
        return (span, failure);
    }
    let mut frame = &graph.frames[graph.find_frame(node)];
    while let Some((caller, call_span)) =
        frame.caller.filter(|_| is_assertion_wrapper(program, &program.functions[frame.function]))
    {
        (frame, span) = (&graph.frames[caller], call_span);
    }
    (span, Failure::Assertion)
}

pub fn is_assertion_wrapper(program: &Program, function: &Function) -> bool {
    let is_temporary = |variable| program.get_variable(variable).storage == Storage::Temporary;
    let writes_non_temporary = |edge: &Edge| !edge.op.get_written_variables().iter().copied().all(is_temporary);
    let branch_count = function.edges.values().filter(|edges| edges.len() > 1).count();
    let call_count = function.edges.values().flatten().filter(|edge| matches!(edge.op, Op::Call { .. })).count();
    function.result.is_none()
        && branch_count <= 1
        && call_count <= 1
        && !function.edges.values().flatten().any(writes_non_temporary)
}
