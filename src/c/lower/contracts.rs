//! Calls that are undefined because they contradict the callee's definition or attributes.

use super::Lowerer;
use super::expressions::Value;
use super::graph::ENTRY;
use super::order::Access;
use super::types::{Kind, Type};
use crate::ir::{Expr, Failure, FunctionId, IntType, Node, Op, Opaque, Span, find_reachable};

/// Whether an argument of type `argument` may be passed for `parameter` without a prototype.
fn is_promotion_compatible(argument: &Type, parameter: &Type, int: IntType) -> bool {
    match (&argument.kind, &parameter.kind) {
        (Kind::Int(argument, _), Kind::Int(parameter, _)) => {
            argument.promote_to(int).bits == parameter.promote_to(int).bits
        }
        (argument, parameter) => std::mem::discriminant(argument) == std::mem::discriminant(parameter),
    }
}

impl Lowerer<'_> {
    /// Emits an operation that may have undefined behaviour, and has no other effect.
    pub(super) fn emit_possibly_undefined_op(&mut self, reason: &str, span: Span) {
        self.emit_opaque(
            Opaque { failures: vec![Failure::BadAccess], ..self.build_opaque(reason, Vec::new(), span) },
            span,
        );
    }

    /// Like [`Self::emit_possibly_undefined_op`], only for the executions in which `condition` is false.
    pub(super) fn emit_undefined_unless(&mut self, condition: Expr, reason: &str, span: Span) {
        let (defined, undefined) = self.graph.fork_on_condition(condition, span);
        self.graph.current = undefined;
        self.emit_possibly_undefined_op(reason, span);
        self.graph.join_nodes(&[defined, self.graph.current], span);
    }

    pub(super) fn has_attribute(&self, function_name: &str, attribute: &str) -> bool {
        self.callables.get(function_name).is_some_and(|callable| callable.has_attribute(attribute))
    }

    pub(super) fn check_arguments(&mut self, function: FunctionId, arguments: &[(Value, Span)], span: Span) {
        let callable = self.callables.get(&self.output.program.functions[function].name);
        let has_prototype =
            callable.and_then(|callable| callable.first_prototype).is_some_and(|token| token < span.first);
        let definition = &self.definitions[function];
        let parameters = &definition.signature.parameters;
        let mut pairs = arguments.iter().zip(parameters);
        let is_compatible = has_prototype
            || !definition.references.is_empty()
            || (arguments.len() >= parameters.len()
                && pairs.all(|((argument, _), parameter)| {
                    is_promotion_compatible(&argument.get_type(), &parameter.ty, self.get_int_type())
                }));
        if !is_compatible {
            self.emit_possibly_undefined_op("a call whose arguments do not match the parameters", span);
        }
        if !self.flags.models_memory() && self.has_attribute(&self.output.program.functions[function].name, "nonnull") {
            self.emit_possibly_undefined_op("an argument that must not be null", span);
        }
    }

    /// Records that the current function returns without a value at `span`.
    pub(super) fn record_missing_result(&mut self, span: Span) {
        let Some(function) = self.function.filter(|_| self.is_evaluated) else { return };
        let has_result = !matches!(self.definitions[function].signature.result.kind, Kind::Void);
        if has_result && &*self.output.program.functions[function].name != "main" {
            self.functions_omitting_result.push(function);
            if self.flags.missing_results.contains(&self.item.span.first) {
                self.emit_possibly_undefined_op("a return without the value that a caller uses", span);
            }
        }
    }

    pub(super) fn is_current_node_reachable(&self) -> bool {
        let get_continuing_edges = |node: Node| self.graph.edges[node].iter().filter(|edge| edge.op != Op::Stop);
        find_reachable([ENTRY], |node| get_continuing_edges(node).map(|edge| edge.target)).contains(&self.graph.current)
    }

    /// Records in `flags`, for the next pass, the definitions that contradict their uses or attributes. `bodies`
    /// contains the accesses of each function.
    pub(super) fn check_definitions(&mut self, bodies: &super::order::FunctionAccesses) {
        let used = self.functions_omitting_result.iter().filter(|function| self.used_results.contains(function));
        self.flags.missing_results.extend(used.map(|&function| self.output.program.functions[function].span.first));
        for id in bodies.keys() {
            let function = &self.output.program.functions[id];
            // A compiler may eliminate or merge calls of a `pure` or `const` function.
            let is_pure = self.has_attribute(&function.name, "pure");
            if !is_pure && !self.has_attribute(&function.name, "const") {
                continue;
            }
            let is_allowed = |access: &Access| match access {
                Access::Read(_) => is_pure,
                Access::Fail(failure) => failure.is_undefined_behaviour(),
                Access::Loop | Access::Goto | Access::Memory { .. } | Access::ReportNoMemory => true,
                _ => false,
            };
            let (span, accesses) = (function.span, self.collect_call_accesses(id, bodies));
            if accesses.iter().any(|access| matches!(access, Access::Memory { is_write, .. } if *is_write || !is_pure))
                || accesses.contains(&Access::ReportNoMemory)
            {
                self.record_order_dependency(id, span);
            }
            if !accesses.iter().all(is_allowed) && !self.flags.is_over_approximation() {
                self.record_unsupported_construct(span, "a side effect in a `const` or `pure` function", span);
            }
        }
    }
}
