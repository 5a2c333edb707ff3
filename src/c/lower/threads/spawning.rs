//! Lowers `pthread_create` and `pthread_join`, and integers passed in the `void *` argument of a thread function.

use lang_c::ast::Expression;
use lang_c::span::Node;

use super::{is_atomic_function, make_success_value, strip_address_of};
use crate::c::lower::Lowerer;
use crate::c::lower::expressions::Value;
use crate::c::lower::lvalues::Lvalue;
use crate::c::lower::names::{Entity, get_identifier_name};
use crate::c::lower::types::{Kind, Signature, Type};
use crate::ir::{Expr, FunctionId, IntType, Op, Span, ThreadOp, VarId};

pub fn is_void_pointer(ty: &Type) -> bool {
    matches!(&ty.kind, Kind::Pointer(target) if matches!(target.kind, Kind::Void))
}

impl Lowerer<'_> {
    pub(super) fn lower_thread_create(
        &mut self,
        handle: &Node<Expression>,
        attributes: &Node<Expression>,
        function: &Node<Expression>,
        argument: &Node<Expression>,
        span: Span,
    ) -> Result<Value, String> {
        self.flags.has_threads = true;
        if !self.is_null_constant(attributes) {
            return Err("a thread with attributes".into());
        }
        let function = self.resolve_thread_function(function)?;
        let mut order = self.begin_operands();
        let lvalue = self.lower_pointee(handle, span);
        order.end_operand(self, |visit| lvalue.visit_variables(visit));
        let argument = self.strip_pointer_casts(argument);
        let argument = self.lower_value(argument);
        order.end_operand(self, |visit| argument.visit_variables(visit));
        self.record_unsequenced_operands(order);
        let arguments = match self.output.program.functions[function].parameters[..] {
            [parameter] => vec![self.convert_to_int(argument, self.output.program.get_variable(parameter).ty, span)],
            _ => {
                self.discard_value(argument, span);
                Vec::new()
            }
        };
        let ty = self.get_long_type(false);
        let handle = self.create_temporary(ty);
        let status = if self.settings.thread_creation_succeeds {
            self.emit_thread_op(ThreadOp::Spawn { function, arguments, handle }, span);
            make_success_value()
        } else {
            self.emit_fallible_spawn(function, arguments, handle, span)
        };
        self.store_lvalue(lvalue, Value::Int(Expr::Variable(handle, ty)), span);
        Ok(status)
    }

    /// Returns the result of `pthread_create`.
    fn emit_fallible_spawn(&mut self, function: FunctionId, arguments: Vec<Expr>, handle: VarId, span: Span) -> Value {
        // The arguments are evaluated even if the call fails.
        let arguments = arguments.into_iter().map(|argument| self.materialize_value(argument, span)).collect();
        let (succeeds, status) = (self.create_temporary(IntType::BOOL), self.create_temporary(IntType::INT));
        self.emit_thread_op(ThreadOp::SpawnOutcome { succeeds, status }, span);
        let (on_success, on_failure) = self.graph.fork_on_condition(Expr::Variable(succeeds, IntType::BOOL), span);
        let arms = [
            (on_success, ThreadOp::Spawn { function, arguments, handle }, 0),
            (on_failure, ThreadOp::InvalidHandle(handle), ThreadOp::SPAWN_ERROR),
        ];
        let arm_ends = arms.map(|(start, op, result)| {
            self.graph.current = start;
            self.emit_thread_op(op, span);
            self.graph.emit_op(Op::Assign(status, Expr::from_int(result)), span)
        });
        self.graph.join_nodes(&arm_ends, span);
        Value::Int(Expr::Variable(status, IntType::INT))
    }

    fn resolve_thread_function(&mut self, pointer: &Node<Expression>) -> Result<FunctionId, String> {
        let pointer = self.strip_pointer_casts(pointer);
        let name = match &strip_address_of(pointer).unwrap_or(pointer).node {
            Expression::Identifier(name) => Some(get_identifier_name(name)),
            _ => None,
        };
        let name = name.filter(|name| matches!(self.names.lookup_name(name), Some(Entity::Function(_))));
        let name = name.ok_or("a thread function that is passed through a pointer")?;
        let function = self
            .resolve_function_id(&name)
            .ok_or_else(|| format!("the thread function `{name}`, which has no definition,"))?;
        if self.definitions[function].signature.count_parameters() > 1
            || is_atomic_function(&name)
            || self.is_error_function(&name)
        {
            return Err(format!("`{name}` as a thread function"));
        }
        Ok(function)
    }

    pub(super) fn lower_thread_join(
        &mut self,
        handle: &Node<Expression>,
        result: &Node<Expression>,
        span: Span,
    ) -> Value {
        let has_result = !self.is_null_constant(result);
        let mut order = self.begin_operands();
        let lvalue = self.lower_lvalue(handle);
        let is_known = !matches!(lvalue, Lvalue::Memory { .. } | Lvalue::Split(_));
        let handle = self.load_lvalue(lvalue, span);
        order.end_operand(self, |visit| handle.visit_variables(visit));
        let result = self.lower_value(result);
        order.end_operand(self, |visit| result.visit_variables(visit));
        self.record_unsequenced_operands(order);
        let handle = match handle {
            Value::Int(handle) if is_known => Some(handle),
            _ => None,
        };
        self.emit_thread_op(ThreadOp::Join(handle), span);
        if has_result {
            let reads = self.collect_reads(result, span);
            self.emit_memory_write(reads, true, span);
        }
        make_success_value()
    }

    pub(super) fn strip_pointer_casts<'t>(&mut self, mut expression: &'t Node<Expression>) -> &'t Node<Expression> {
        while let Expression::Cast(cast) = &expression.node
            && let Kind::Pointer(_) =
                self.run_unevaluated(|this| this.resolve_type_name(&cast.node.type_name.node)).kind
        {
            expression = &cast.node.expression;
        }
        expression
    }

    pub(super) fn is_null_constant(&mut self, pointer: &Node<Expression>) -> bool {
        let pointer = self.strip_pointer_casts(pointer);
        self.run_unevaluated(|this| this.evaluate_constant(pointer)) == Some(0)
    }

    /// Returns the integer type that stores the only parameter of `signature`, if threads are modelled and that
    /// parameter is a `void *` used in `tokens`.
    pub(in crate::c::lower) fn get_void_argument_type(&self, signature: &Signature, tokens: Span) -> Option<Type> {
        let [parameter] = &signature.parameters[..] else { return None };
        let (name, _) =
            parameter.name.as_ref().filter(|_| self.flags.models_threads && is_void_pointer(&parameter.ty))?;
        self.syntax
            .iter_spellings(tokens)
            .filter(|word| *word == &**name)
            .nth(1)
            .map(|_| self.get_long_type(false).into())
    }

    /// Lowers a cast of `operand`, a `void *` parameter stored as an integer, to the integer `target_type`. Any other
    /// use demotes the parameter to memory.
    pub(in crate::c::lower) fn lower_void_argument_cast(
        &self,
        operand: &Node<Expression>,
        target_type: &Type,
    ) -> Option<Value> {
        let Expression::Identifier(name) = &operand.node else { return None };
        let Entity::Alias { ty, target, .. } = self.names.lookup_name(&get_identifier_name(name))? else { return None };
        let word = self.get_long_type(false);
        // Reject types wider than a pointer: compilers differ on sign or zero extension.
        let target_type =
            target_type.as_int().filter(|target_type| is_void_pointer(ty) && target_type.bits <= word.bits)?;
        Some(Value::Int(Expr::Variable(*target, word).convert_to_type(target_type)))
    }
}
