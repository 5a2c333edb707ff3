//! Derives the exact contract of a function that only tests its arguments, and then fails, stops or returns.

use crate::algebra::{Formula, Syntax};
use crate::analyze::symbolic::{Executor, State};
use crate::ir::contract::{Location, LvalueKind, Measure, Moment, Operand, Quantity, Scope};
use crate::ir::function_contract::FunctionContract;
use crate::ir::{Context, Edge, MemoryOp, Op, VarId, compute_sccs, find_reachable, is_cyclic};

const MAX_INLINED_NODE_COUNT: usize = 200;

/// Returns `None` unless the function of `scope` is such a wrapper.
pub fn derive_wrapper_contract(context: &Context, scope: &Scope) -> Option<FunctionContract> {
    let (function, effects) = (&context.program.functions[scope.function], context.calls.get_effects(scope.function));
    (function.result.is_none() && effects.writes.is_empty()).then_some(())?;
    let mut graph = context.build_graph(scope.function, MAX_INLINED_NODE_COUNT);
    for node in find_reachable([graph.entry], |node| graph.iter_successors(node)) {
        for Edge { op, .. } in &mut graph.edges[node] {
            match op {
                Op::Memory(memory_op) if matches!(**memory_op, MemoryOp::Terminate { .. }) => *op = Op::Skip,
                Op::Skip | Op::Jump(_) | Op::Branch(..) | Op::Assign(..) | Op::Declare(_) | Op::Fail(_) | Op::Stop => {}
                Op::Input(..)
                | Op::Clear(_)
                | Op::Load { .. }
                | Op::Store { .. }
                | Op::Call { .. }
                | Op::Opaque(_)
                | Op::Thread(_)
                | Op::Memory(_) => return None,
            }
        }
    }
    let components = compute_sccs([graph.entry], |node| graph.iter_successors(node));
    components.iter().all(|nodes| !is_cyclic(nodes, |node| graph.iter_successors(node))).then_some(())?;
    let classify_edge = |_, edge: &Edge| (edge.target == graph.exit && edge.op != Op::Stop).then_some(());
    let result = Executor::new(context, &graph).execute_region(
        graph.entry,
        State::new(Formula::from_bool(true)),
        &classify_edge,
    );
    let requires = result.get_failure_condition().not();
    let ensures = result.exit_states.get(&()).map_or(Formula::from_bool(false), |state| state.condition.clone());
    let ensures =
        if requires.is_false() { Formula::from_bool(true) } else { ensures.remove_shared_conjuncts(&requires) };
    (result.undefined_condition.is_false() && !(requires.is_true() && ensures.is_true())).then_some(())?;
    Some(FunctionContract {
        requires: express_conjuncts(scope, &requires)?,
        ensures: express_conjuncts(scope, &ensures)?,
        ..FunctionContract::new(context.program, scope)
    })
}

/// Returns the conjuncts of `formula` over quantities, if all its symbols are integer variables of `scope`.
fn express_conjuncts(scope: &Scope, formula: &Formula) -> Option<Vec<Formula>> {
    let find_quantity = |symbol| {
        let variable = VarId::from_symbol(symbol)?;
        let lvalue = scope.lvalues.iter().position(|lvalue| {
            matches!((&lvalue.location, lvalue.kind), (Location::Variable(id), LvalueKind::Integer(_)) if *id == variable)
        })?;
        Some(Quantity { operand: Operand { lvalue, moment: Moment::Current }, measure: Measure::Value }.to_term(scope))
    };
    let is_expressible = formula.collect_symbols().into_iter().all(|symbol| find_quantity(symbol).is_some());
    is_expressible.then(|| formula.substitute_symbols(find_quantity).get_conjuncts().to_vec())
}
