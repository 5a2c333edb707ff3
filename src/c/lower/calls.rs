//! Lowers calls of defined functions, verifier intrinsics and external functions.

use std::rc::Rc;

use lang_c::ast::{CallExpression, Expression};

use super::Lowerer;
use super::expressions::Value;
use super::names::{Entity, get_identifier_name};
use super::threads::is_atomic_function;
use super::types::{Kind, Signature, Type};
use crate::c::libc as library;
use crate::c::libc::FunctionClass;
use crate::ir::{Expr, Failure, FunctionId, Op, Opaque, Span, VarId};

pub type Arguments = Vec<(Value, Span)>;

#[derive(Clone, Copy)]
pub enum CallKind {
    Direct {
        /// The copy of the callee that is specialized for its pointer arguments.
        specialized_function: Option<FunctionId>,
        is_result_used: bool,
    },
    /// A call through a pointer whose type matches that of the callee.
    ThroughPointer,
}

fn has_pointer(arguments: &Arguments) -> bool {
    arguments.iter().any(|(value, _)| !matches!(value.get_type().kind, Kind::Int(..) | Kind::Float(_)))
}

impl Lowerer<'_> {
    pub(super) fn is_error_function(&self, name: &str) -> bool {
        match &self.settings.error_function {
            Some(error_function) => name == error_function,
            None => ["reach_error", "__VERIFIER_error"].contains(&name),
        }
    }

    pub(super) fn lower_call(&mut self, call: &CallExpression, is_result_used: bool, span: Span) -> Value {
        let Some((name, signature)) = self.resolve_named_callee(&call.callee.node) else {
            return self.lower_indirect_call(call, span);
        };
        if self.names.lookup_name(&name).is_none() {
            self.output.calls.undeclared.insert(name.clone());
        }
        if call.arguments.len() < signature.count_parameters() {
            self.output.calls.conflicting.insert(name.clone());
        }
        if let Some(value) = self.lower_thread_call(&name, call, span) {
            return value;
        }
        let specialized_function = self.flags.models_threads.then(|| self.resolve_function_id(&name)).flatten();
        let (specialized_function, value_arguments) =
            specialized_function.map(|function| self.bind_references(function, &call.arguments)).unzip();
        let arguments = self.lower_operands(value_arguments.unwrap_or_else(|| call.arguments.iter().collect()));
        self.lower_named_call(
            &name,
            &signature,
            arguments,
            CallKind::Direct { specialized_function, is_result_used },
            span,
        )
    }

    /// Lowers a call of the function `name` whose `arguments` are evaluated.
    pub(super) fn lower_named_call(
        &mut self,
        name: &Rc<str>,
        signature: &Signature,
        arguments: Arguments,
        kind: CallKind,
        span: Span,
    ) -> Value {
        let (specialized_function, is_result_used) = match kind {
            CallKind::Direct { specialized_function, is_result_used } => (specialized_function, is_result_used),
            CallKind::ThroughPointer => (None, true),
        };
        self.record_library_use(name);
        self.record_type_dependency(signature.result.get_origin());
        let function = specialized_function.or_else(|| self.resolve_function_id(name));
        self.begin_call(span);
        if self.has_attribute(name, "returns_twice") {
            self.mark_function_unsupported_at("a call of a function that returns twice", span);
        }
        if self.is_error_function(name) {
            self.graph.emit_op(Op::Fail(Failure::ErrorCall), span);
            if function.is_none() {
                self.collect_all_reads(arguments);
                return Value::from_kind(Kind::Unknown);
            }
        }
        match function {
            Some(function) => {
                self.used_results.extend((is_result_used && self.is_evaluated).then_some(function));
                if matches!(kind, CallKind::Direct { .. }) && !self.is_library_token(span.first) {
                    self.check_arguments(function, &arguments, span);
                }
                let value = match self.flags.models_memory() {
                    true => self.lower_modelled_call(function, arguments, span),
                    false => self.lower_direct_call(function, arguments, span),
                };
                if self.has_attribute(name, "noreturn") {
                    self.emit_possibly_undefined_op("a return from a `noreturn` function", span);
                }
                value
            }
            None => self
                .lower_library_call(name, signature, &arguments, span)
                .or_else(|| self.lower_call_by_prototype(name, signature, &arguments, span))
                .unwrap_or_else(|| self.lower_external_call(name, signature, arguments, span)),
        }
    }

    fn resolve_named_callee(&self, callee: &Expression) -> Option<(Rc<str>, Rc<Signature>)> {
        let Expression::Identifier(name) = callee else { return None };
        let name = get_identifier_name(name);
        let signature = match self.names.lookup_name(&name) {
            Some(Entity::Function(Type { kind: Kind::Function(signature), .. })) => signature.clone(),
            Some(_) => return None,
            None => {
                let is_declared_elsewhere = library::has_builtin_type(&name) || self.unparsed_words.contains(&*name);
                let result = if is_declared_elsewhere { Kind::Unknown.into() } else { self.get_int_type().into() };
                Rc::new(Signature { result, parameters: Vec::new(), is_prototype: false })
            }
        };
        Some((name, signature))
    }

    fn lower_indirect_call(&mut self, call: &CallExpression, span: Span) -> Value {
        let operands = self.lower_operands(std::iter::once(&*call.callee).chain(&call.arguments));
        let result = match operands[0].0.get_type().get_target_type().map(|target| &target.kind) {
            Some(Kind::Function(signature)) if let Value::Pointer(pointer, _) = &operands[0].0 => {
                return self.lower_dispatch(pointer.clone(), signature, &operands[1..].to_vec(), span);
            }
            Some(Kind::Function(signature)) => signature.result.clone(),
            _ => {
                self.output.calls.conflicting.insert(self.syntax.get_spelling(span.first).into());
                Kind::Unknown.into()
            }
        };
        let reads = self.collect_all_reads(operands);
        self.emit_unknown_call(reads, result, span)
    }

    pub(super) fn emit_unknown_call(&mut self, reads: Vec<VarId>, result: Type, span: Span) -> Value {
        self.begin_call(span);
        let mut opaque_op = self.build_unknown_code(Opaque::INDIRECT_CALL_REASON, reads, span);
        opaque_op.failures.push(Failure::BadAccess);
        self.emit_opaque_value(opaque_op, result, span)
    }

    fn lower_direct_call(&mut self, function: FunctionId, supplied_arguments: Arguments, span: Span) -> Value {
        let definition = self.definitions[function].clone();
        let (mut supplied_arguments, mut arguments, mut memory_arguments) =
            (supplied_arguments.into_iter(), Vec::new(), Vec::new());
        for (position, parameter) in definition.parameters.iter().enumerate() {
            if definition.get_reference(position).is_some() {
                continue;
            }
            let (value, span) = supplied_arguments.next().unwrap_or((Value::from_kind(Kind::Unknown), span));
            match parameter {
                Some(variable) => {
                    arguments.push(self.convert_to_int(value, self.output.program.get_variable(*variable).ty, span))
                }
                None => memory_arguments.push((value, span)),
            }
        }
        memory_arguments.extend(supplied_arguments);
        if !memory_arguments.is_empty() {
            let reads = self.collect_all_reads(memory_arguments);
            let memory_write = self.build_opaque("an argument that is passed through memory", reads, span);
            self.pass_through_memory(Opaque { has_effects: true, ..memory_write }, span);
        }
        let ty = &definition.signature.result;
        let result = ty.as_int().map(|ty| (self.create_temporary(ty), ty));
        let call = |arguments| Op::Call { function, arguments, result: result.map(|(result, _)| result) };
        self.record_referent_writes(&definition.references);
        if self.flags.models_threads && is_atomic_function(&self.output.program.functions[function].name) {
            let arguments = arguments.into_iter().map(|argument| self.snapshot_shared_reads(argument, span)).collect();
            self.lower_atomic_section(span, |this| this.graph.emit_op(call(arguments), span));
        } else {
            self.graph.emit_op(call(arguments), span);
        }
        match result {
            Some((result, int_type)) => Value::from_integer(Expr::Variable(result, int_type), ty),
            None => Value::Other(ty.clone(), Vec::new()),
        }
    }

    /// Emits `memory_write` unless memory or threads are modelled. With threads, every memory read is already nondeterministic,
    /// and counterexample replay must be able to pass this point.
    pub(super) fn pass_through_memory(&mut self, memory_write: Opaque, span: Span) {
        if !self.flags.models_threads && !self.flags.models_memory() {
            self.emit_opaque(memory_write, span);
        }
    }

    fn lower_external_call(
        &mut self,
        name: &Rc<str>,
        signature: &Signature,
        mut arguments: Arguments,
        span: Span,
    ) -> Value {
        let role = library::classify_function(name);
        let final_ops = match (role, signature.result.as_int()) {
            (FunctionClass::Expect, _) if !arguments.is_empty() => {
                let (value, span) = arguments.remove(0);
                self.collect_all_reads(arguments);
                return Value::Int(self.convert_to_int(value, self.get_long_type(true), span));
            }
            (FunctionClass::Input, Some(ty)) if !has_pointer(&arguments) => {
                self.collect_all_reads(arguments);
                let input = self.create_temporary(ty);
                self.graph.emit_op(Op::Input(input, name.clone()), span);
                return Value::from_integer(Expr::Variable(input, ty), &signature.result);
            }
            (FunctionClass::Assume, _) => vec![Op::Stop],
            (FunctionClass::Abort, _) => self.build_termination(true),
            (FunctionClass::Exit, _) if self.flags.models_memory() => self.build_termination(false),
            (FunctionClass::Assert | FunctionClass::FailAssertion, _) => {
                [vec![Op::Fail(Failure::Assertion)], self.build_termination(true)].concat()
            }
            (FunctionClass::Check, _) => vec![Op::Fail(Failure::Assertion)],
            _ => return self.lower_opaque_call(name, role, &signature.result, arguments, span),
        };
        let condition = if matches!(role, FunctionClass::Abort | FunctionClass::Exit | FunctionClass::FailAssertion) {
            None
        } else {
            Some(self.take_condition_argument(signature, &mut arguments, span))
        };
        self.collect_all_reads(arguments);
        match condition {
            Some(condition) => self.graph.require_condition(condition, final_ops, span),
            None => final_ops.into_iter().for_each(|op| _ = self.graph.emit_op(op, span)),
        }
        Value::from_kind(Kind::Void)
    }

    /// Removes the first of `arguments` and converts it to the first parameter type of `signature`, or else to a truth
    /// value.
    fn take_condition_argument(&mut self, signature: &Signature, arguments: &mut Arguments, span: Span) -> Expr {
        let value = if arguments.is_empty() { Value::from_kind(Kind::Unknown) } else { arguments.remove(0).0 };
        match signature.parameters.first().and_then(|parameter| parameter.ty.as_int()) {
            Some(ty) => self.convert_to_int(value, ty, span),
            None => self.convert_to_condition(value, span),
        }
    }

    /// Marks the program's exported allocator functions as escaping, since the C library may call them. Returns true if
    /// there are any.
    pub(super) fn expose_allocator(&mut self) -> bool {
        let functions =
            library::ALLOCATOR_FUNCTIONS.map(|name| self.callables.get(name).and_then(|callable| callable.id));
        let mut is_replaced = false;
        for id in functions.into_iter().flatten() {
            let function = &mut self.output.program.functions[id];
            function.escapes |= function.exported;
            is_replaced |= function.exported;
        }
        is_replaced
    }

    fn lower_opaque_call(
        &mut self,
        name: &str,
        role: FunctionClass,
        result: &Type,
        arguments: Arguments,
        span: Span,
    ) -> Value {
        let accesses_memory = has_pointer(&arguments) || library::is_character_function(name);
        let calls_allocator = matches!(role, FunctionClass::Leaf | FunctionClass::Unknown) && self.expose_allocator();
        let reads = self.collect_all_reads(arguments);
        let mut opaque_op = self.build_unknown_code(&format!("a call of {name}"), reads, span);
        opaque_op.calls_back = match role {
            FunctionClass::Exit => self.flags.has_exit_handlers,
            FunctionClass::Leaf => calls_allocator,
            FunctionClass::Input | FunctionClass::Unreachable => false,
            _ => true,
        };
        opaque_op.may_stop = !matches!(role, FunctionClass::Input | FunctionClass::Exit) || opaque_op.calls_back;
        if !opaque_op.calls_back {
            opaque_op.failures.clear();
        }
        opaque_op.failures.extend((role == FunctionClass::Unreachable).then_some(Failure::Assertion));
        opaque_op.failures.extend(library::get_arithmetic_failures(name, self.settings.wraps));
        opaque_op
            .failures
            .extend((accesses_memory || self.is_weak_reference(&name.into())).then_some(Failure::BadAccess));
        if role == FunctionClass::Unmodelled {
            self.mark_function_unsupported_at(&opaque_op.reason, span);
        }
        let value = self.emit_opaque_value(opaque_op, result.clone(), span);
        if self.has_attribute(name, "noreturn") || matches!(role, FunctionClass::Exit | FunctionClass::Unreachable) {
            self.graph.emit_op(Op::Stop, span);
        }
        value
    }
}
