//! Builds a function's [`Graph`] by inlining its callees.

use std::rc::Rc;

use super::{
    CallGraph, Edge, Effects, Expr, Frame, FunctionId, Graph, Node, Op, Opaque, Program, Property, Span, VarId,
    intern_fingerprint,
};

/// Node count above which `is_large_program` is set: about 1 MB of C source.
const LARGE_PROGRAM_NODE_COUNT: usize = 100_000;

/// A program together with the property to verify and the call graph under that property.
pub struct Context<'a> {
    pub program: &'a Program,
    pub property: Property,
    pub calls: CallGraph,
    /// The static variables that any function, or external code, may read.
    read_statics: Vec<VarId>,
    entry_is_called: bool,
    /// True if the program has more than `LARGE_PROGRAM_NODE_COUNT` nodes; only low-cost analyses then run on its
    /// loops.
    pub is_large_program: bool,
}

impl<'a> Context<'a> {
    pub fn new(program: &'a Program, property: Property) -> Self {
        let calls = CallGraph::new(program, property);
        let mut read_statics = calls.get_external_effects().reads.clone();
        program.functions.keys().for_each(|function| read_statics.extend(&calls.get_effects(function).reads));
        let entry_is_called = program.entry.is_some_and(|entry| {
            calls.get_externally_callable().contains(&entry)
                || program.functions.keys().any(|f| calls.iter_callees(f).any(|callee| callee == entry))
        });
        let is_large_program = program.count_nodes() > LARGE_PROGRAM_NODE_COUNT;
        Self {
            program,
            property,
            calls,
            read_statics: read_statics.into_iter().collect(),
            entry_is_called,
            is_large_program,
        }
    }

    /// True if `function` is the program's entry function and is never called again. Static variables then have their
    /// initial values on entry, except those that escaping functions write.
    pub fn is_program_entry(&self, function: FunctionId) -> bool {
        self.program.is_whole(self.property) && self.program.entry == Some(function) && !self.entry_is_called
    }

    /// Returns a function that may execute without a direct call and may cause a failure that `property` checks.
    pub fn find_failing_escaping_function(&self) -> Option<FunctionId> {
        let may_fail =
            |function| self.calls.get_effects(function).failures.iter().any(|kind| self.property.observes(*kind));
        self.program.functions.keys().find(|id| self.program.functions[*id].escapes && may_fail(*id))
    }

    /// Builds the graph of `root`, inlining calls breadth-first until `max_added_nodes` nodes are added. Recursive
    /// calls, calls of replaceable functions and calls beyond the limit become `Op::Opaque`.
    pub fn build_graph(&self, root: FunctionId, max_added_nodes: usize) -> Graph {
        let function = &self.program.functions[root];
        let mut graph = Graph { entry: function.entry, exit: function.exit, ..Graph::default() };
        graph.outputs.extend(function.result);
        graph.outputs.extend(match self.is_program_entry(root) {
            true => self.calls.get_external_effects().reads.iter().copied().collect(),
            false => self.read_statics.clone(),
        });
        self.add_frame(&mut graph, root, None);
        let max_node_count = graph.edges.len() + max_added_nodes;
        let mut node = Node::FIRST;
        while graph.edges.is_valid(node) {
            if let [Edge { op: Op::Call { .. } | Op::Fail(_) | Op::Opaque(_), .. }] = &graph.edges[node][..] {
                graph.edges[node][0] = self.resolve_edge(&mut graph, node, max_node_count);
            }
            node = node.get_next();
        }
        debug_assert_eq!(self.program.verify_graph(&graph), Ok(()));
        graph
    }

    fn add_frame(&self, graph: &mut Graph, function: FunctionId, caller: Option<(usize, Span)>) -> Node {
        let base = graph.edges.next_key();
        graph.frames.push(Frame { function, base, caller });
        let relocate_edge = |edge: &Edge| Edge { target: edge.target.add_base(base), ..edge.clone() };
        graph.edges.extend(
            self.program.functions[function]
                .edges
                .values()
                .map(|out_edges| out_edges.iter().map(relocate_edge).collect()),
        );
        base
    }

    fn resolve_edge(&self, graph: &mut Graph, node: Node, max_node_count: usize) -> Edge {
        let Edge { op, target, span } = graph.edges[node][0].clone();
        let op = match op {
            Op::Fail(failure) if !self.property.observes(failure) => Op::Skip,
            Op::Fail(_) if self.property.has_one_failure() => {
                return prepend_operation(graph, op, Edge { op: Op::Stop, target, span });
            }
            Op::Opaque(opaque) => {
                let no_effects = Effects::default();
                self.add_callee_effects(
                    graph,
                    (*opaque).clone(),
                    if opaque.calls_back { self.calls.get_external_effects() } else { &no_effects },
                )
            }
            Op::Call { function, ref arguments, result } => {
                let frame = graph.find_frame(node);
                let mut callers =
                    std::iter::successors(Some(frame), |f| graph.frames[*f].caller.map(|caller| caller.0));
                let is_recursive = callers.any(|frame| graph.frames[frame].function == function);
                let is_within_limit =
                    graph.edges.len() + self.program.functions[function].edges.len() <= max_node_count;
                if is_within_limit && !is_recursive && !self.program.is_replaceable(function, self.property) {
                    let base = self.add_frame(graph, function, Some((frame, span)));
                    return self.connect_callee(graph, base, arguments, result, Edge { op: Op::Skip, target, span });
                }
                graph.opaque_callees.insert(function);
                self.make_opaque_call(graph, function, &op)
            }
            op @ (Op::Skip
            | Op::Jump(..)
            | Op::Branch(..)
            | Op::Assign(..)
            | Op::Input(..)
            | Op::Declare(..)
            | Op::Clear(..)
            | Op::Load { .. }
            | Op::Store { .. }
            | Op::Fail(..)
            | Op::Stop
            | Op::Thread(..)
            | Op::Memory(..)) => op,
        };
        Edge { op, target, span }
    }

    /// Binds `arguments` to the parameters of the last frame, which starts at `base`, and attaches `return_edge` to its
    /// exit node. Returns the edge that enters the callee.
    fn connect_callee(
        &self,
        graph: &mut Graph,
        base: Node,
        arguments: &[Expr],
        result: Option<VarId>,
        mut return_edge: Edge,
    ) -> Edge {
        let callee = &self.program.functions[graph.frames[graph.frames.len() - 1].function];
        let mut entry_edge = Edge { op: Op::Skip, target: callee.entry.add_base(base), span: return_edge.span };
        if let Some(returned) = callee.result {
            entry_edge.op = Op::Declare(returned);
            let value = Expr::Variable(returned, self.program.get_variable(returned).ty);
            return_edge.op = result.map_or(Op::Skip, |result| Op::Assign(result, value));
        }
        graph.edges[callee.exit.add_base(base)] = vec![return_edge];
        let bindings = callee.parameters.iter().zip(arguments).rev();
        bindings.fold(entry_edge, |next, (parameter, value)| {
            prepend_operation(graph, Op::Assign(*parameter, value.clone()), next)
        })
    }

    fn make_opaque_call(&self, graph: &mut Graph, function: FunctionId, call: &Op) -> Op {
        let name = &self.program.functions[function].name;
        let reads = call.collect_read_variables();
        // A variable is identified by its index in `reads`, which is stable across reparsing.
        let renumber_variable = |variable| {
            let index = reads.iter().position(|read| *read == variable)?;
            Some(Expr::Variable(VarId::from_u32(index as u32), self.program.get_variable(variable).ty))
        };
        let arguments: Vec<Expr> =
            call.get_expressions().iter().map(|argument| argument.substitute_variables(&renumber_variable)).collect();
        let opaque = Opaque {
            reason: format!("a call of `{name}`, which is recursive, large or weak").into(),
            fingerprint: intern_fingerprint((name.clone(), arguments, call.get_written_variables().len())),
            reads,
            writes: call.get_written_variables().to_vec(),
            has_effects: true,
            failures: call.collect_possible_failures(self.program.wraps).into_iter().collect(),
            may_stop: true,
            calls_back: false,
        };
        self.add_callee_effects(graph, opaque, self.calls.get_effects(function))
    }

    fn add_callee_effects(&self, graph: &mut Graph, mut opaque: Opaque, effects: &Effects) -> Op {
        graph.calls_external |= effects.calls_external;
        // Add the writes to `reads`: a variable that a callee may write may also retain its old value.
        opaque.reads.extend(effects.reads.union(&effects.writes));
        opaque.writes.extend(&effects.writes);
        opaque.failures.extend(&effects.failures);
        opaque.failures.sort();
        opaque.failures.dedup();
        opaque.failures.retain(|failure| self.property.observes(*failure));
        Op::Opaque(Rc::new(opaque))
    }
}

/// Returns an edge that executes `op` and targets a new node whose only outgoing edge is `next`.
fn prepend_operation(graph: &mut Graph, op: Op, next: Edge) -> Edge {
    let span = next.span;
    Edge { op, target: graph.edges.push(vec![next]), span }
}

impl Program {
    pub fn count_nodes(&self) -> usize {
        self.functions.values().map(|function| function.edges.len()).sum()
    }
}
