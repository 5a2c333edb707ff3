//! Detects conditions under which the executions of the entry function differ from those of the program.

use crate::ir::{Context, Edge, Node, Op, Program, Property, compute_sccs, is_cyclic};

/// Returns the reason why no verdict is possible: `property` is unsupported, or an escaping function of `program` may
/// fail.
pub fn find_unsupported_reason(program: &Program, property: Property) -> Option<String> {
    if property == Property::Termination {
        return Some("`check` does not decide termination".into());
    }
    let escaping_function = &program.functions[Context::new(program, property).find_failing_escaping_function()?];
    Some(format!(
        "function `{}` may be invoked without a direct call, and may violate the property",
        escaping_function.name
    ))
}

/// Returns a reason if the entry function of `program` may never be reached, so that its counterexamples may be
/// infeasible.
pub fn find_entry_unreachable_reason(program: &Program) -> Option<String> {
    let reason = "a counterexample was found, but a constructor or an address-taken function may prevent the entry function from starting";
    (!is_entry_always_reached(program)).then(|| reason.into())
}

/// True if every execution reaches the entry function. An escaping function may be a constructor, which executes first
/// and may not return.
fn is_entry_always_reached(program: &Program) -> bool {
    let may_stop = |edge: &Edge| match &edge.op {
        Op::Opaque(opaque) => opaque.may_stop,
        op @ (Op::Skip
        | Op::Jump(..)
        | Op::Branch(..)
        | Op::Assign(..)
        | Op::Input(..)
        | Op::Declare(..)
        | Op::Clear(..)
        | Op::Load { .. }
        | Op::Store { .. }
        | Op::Call { .. }
        | Op::Fail(..)
        | Op::Stop
        | Op::Thread(..)
        | Op::Memory(..)) => matches!(op, Op::Stop | Op::Call { .. }),
    };
    program.functions.values().filter(|function| function.escapes).all(|function| {
        let successors = |node: Node| function.edges[node].iter().map(|edge| edge.target);
        let is_cycle = |scc: &Vec<_>| is_cyclic(scc, successors);
        !function.edges.values().flatten().any(may_stop)
            && !compute_sccs([function.entry], successors).iter().any(is_cycle)
    })
}
