//! Calls with memory modelled: struct arguments and results, function pointers and library models.
//!
//! A struct argument is passed as its address, and the callee copies it. A struct result is written through a last
//! parameter.

use std::rc::Rc;

use super::library::MODEL_PREFIX;
use super::objects::make_object_lvalue;
use crate::c::libc::is_listed;
use crate::c::lower::Lowerer;
use crate::c::lower::calls::{Arguments, CallKind};
use crate::c::lower::expressions::Value;
use crate::c::lower::lvalues::Lvalue;
use crate::c::lower::names::Entity;
use crate::c::lower::types::{Kind, Parameter, Signature, Type};
use crate::ir::{BinaryOp, Expr, Failure, FunctionId, IntType, MemoryOp, Op, Span, Storage, VarId, Variable};

/// Whether a value of type `left` is passed and returned in the same way as one of type `right`.
fn has_same_representation(left: &Type, right: &Type) -> bool {
    match (&left.kind, &right.kind) {
        (Kind::Int(left, _), Kind::Int(right, _)) => left == right,
        (Kind::Record(left), Kind::Record(right)) => left == right,
        (Kind::Float(left), Kind::Float(right)) => left == right,
        (Kind::Pointer(_), Kind::Pointer(_)) | (Kind::Void, Kind::Void) => true,
        _ => false,
    }
}

/// Whether a function of type `function` may be called with `argument_count` arguments through a pointer to `pointee`.
fn is_callable_through(pointee: &Signature, function: &Signature, argument_count: usize) -> bool {
    let has_same_parameters = || {
        let mut pairs = pointee.parameters.iter().zip(&function.parameters);
        pointee.count_parameters() == function.count_parameters()
            && pairs.all(|(left, right)| has_same_representation(&left.ty, &right.ty))
    };
    has_same_representation(&pointee.result, &function.result)
        && if pointee.is_prototype {
            has_same_parameters()
        } else {
            argument_count == 0 && function.count_parameters() == 0
        }
}

impl Lowerer<'_> {
    /// Returns the IR parameter from which the object of the parameter `name` is initialized, if its value is modelled.
    pub(in crate::c::lower) fn create_parameter_source(&mut self, name: &str, ty: &Type) -> Option<VarId> {
        self.flags.memory_mode?;
        let ty = self.get_scalar_type(ty).or(self.get_record_layout(ty).map(|_| IntType::POINTER))?;
        let variable = Variable { storage: Storage::Local, function: self.function, ..Variable::make_scalar(name, ty) };
        Some(self.output.program.add_variable(variable))
    }

    pub(in crate::c::lower) fn lower_modelled_call(
        &mut self,
        function: FunctionId,
        supplied: Arguments,
        span: Span,
    ) -> Value {
        let definition = self.definitions[function].clone();
        let (mut supplied, mut arguments) = (supplied.into_iter(), Vec::new());
        let name = self.output.program.functions[function].name.clone();
        for (position, (parameter, variable)) in
            definition.signature.parameters.iter().zip(&definition.parameters).enumerate()
        {
            let (value, span) = supplied.next().unwrap_or((Value::from_kind(Kind::Unknown), span));
            let Some(variable) = variable else {
                self.discard_value(value, span);
                continue;
            };
            let argument = match self.convert_value(value, &parameter.ty, span) {
                Value::Aggregate(address, _) => address,
                value if matches!(parameter.ty.kind, Kind::Record(_)) => match self.copy_to_temporary(value, span) {
                    Value::Aggregate(address, _) => address,
                    other => self.convert_to_pointer(other, span),
                },
                Value::Enumeration(bits) => bits,
                value => self.convert_to_scalar(value, self.output.program.get_variable(*variable).ty, span),
            };
            let is_nonnull = ["nonnull()".into(), format!("nonnull({})", position + 1)]
                .iter()
                .any(|marker| self.has_attribute(&name, marker));
            if is_nonnull && matches!(parameter.ty.kind, Kind::Pointer(_)) {
                let is_present = Expr::make_binary(BinaryOp::NotEqual, argument.clone(), Expr::NULL);
                self.emit_undefined_unless(is_present, "a null argument for a `nonnull` parameter", span);
            }
            arguments.push(argument);
        }
        // `va_arg` is opaque, so the variable arguments are only evaluated.
        supplied.for_each(|(value, span)| self.discard_value(value, span));
        let ty = &definition.signature.result;
        let result_address = definition.result_address.and_then(|_| self.create_temporary_object(ty, span));
        arguments.extend(result_address.clone());
        let result = self.get_scalar_type(ty).map(|scalar| (self.create_temporary(scalar), scalar));
        self.graph.emit_op(Op::Call { function, arguments, result: result.map(|(result, _)| result) }, span);
        match (result, result_address) {
            (Some((result, scalar)), _) => Value::from_scalar(Expr::Variable(result, scalar), ty),
            (None, Some(address)) => Value::Aggregate(address, ty.clone()),
            (None, None) => Value::Other(ty.clone(), Vec::new()),
        }
    }

    /// Returns the object to which the current function writes its struct or union result.
    pub(in crate::c::lower) fn get_result_object(&self) -> Option<Lvalue> {
        let definition = &self.definitions[self.function?];
        let address = Expr::Variable(definition.result_address?, IntType::POINTER);
        Some(make_object_lvalue(address, definition.signature.result.clone()))
    }

    /// Lowers a call through `pointer` to one branch for each function whose address is taken and whose type matches.
    pub(in crate::c::lower) fn lower_dispatch(
        &mut self,
        pointer: Expr,
        pointee: &Rc<Signature>,
        arguments: &Arguments,
        span: Span,
    ) -> Value {
        let (pointer, mut branches) = (self.materialize_value(pointer, span), Vec::new());
        for name in self.flags.address_taken_functions.clone() {
            let Some(Entity::Function(Type { kind: Kind::Function(signature), .. })) =
                self.names.lookup_global(&name).cloned()
            else {
                continue;
            };
            let defined = self.resolve_function_id(&name).map(|id| self.definitions[id].signature.clone());
            if is_callable_through(pointee, defined.as_ref().unwrap_or(&signature), arguments.len()) {
                let is_selected = Expr::make_binary(BinaryOp::Equal, pointer.clone(), self.get_function_address(&name));
                let (selected, other) = self.graph.fork_on_condition(is_selected, span);
                self.graph.current = selected;
                let value = self.lower_named_call(&name, &signature, arguments.clone(), CallKind::ThroughPointer, span);
                branches.push((self.graph.current, value));
                self.graph.current = other;
            }
        }
        let is_present = Expr::make_binary(BinaryOp::NotEqual, pointer.clone(), Expr::NULL);
        self.graph.require_condition(is_present, [Op::Fail(Failure::BadAccess), Op::Stop], span);
        let reads = self.collect_all_reads(arguments.clone());
        let value = self.emit_unknown_call(reads, pointee.result.clone(), span);
        branches.push((self.graph.current, value));
        for (end, value) in &mut branches {
            if !matches!(value, Value::Aggregate(..)) {
                self.graph.current = *end;
                let converted = self.convert_value(value.clone(), &pointee.result, span);
                *value = self.copy_to_temporary(converted, span);
                *end = self.graph.current;
            }
        }
        self.merge_values(branches, &pointee.result, span)
    }

    /// Lowers a call of the function `name`, which the program does not define, if it is a builtin or has a model.
    pub(in crate::c::lower) fn lower_library_call(
        &mut self,
        name: &str,
        signature: &Signature,
        arguments: &Arguments,
        span: Span,
    ) -> Option<Value> {
        if !self.flags.models_memory() || self.has_attribute(name, "asm") {
            return None;
        }
        // An output function may allocate its buffer with the program's own `malloc`.
        if is_listed("printf fprintf puts putchar fflush", name.trim_start_matches("__builtin_"))
            && self.expose_allocator()
        {
            return None;
        }
        let model_name = format!("{MODEL_PREFIX}{}", name.strip_prefix("__builtin_").unwrap_or(name)).into();
        let model = self.resolve_function_id(&model_name).filter(|model| {
            let parameters = &self.definitions[*model].signature.parameters;
            // An integer where the model expects a pointer is a null pointer constant or a different function.
            let is_compatible = |((value, _), parameter): (&(Value, Span), &Parameter)| match value {
                Value::Pointer(..) => matches!(parameter.ty.kind, Kind::Pointer(_)),
                Value::Int(Expr::Constant(0, _)) => true,
                _ => parameter.ty.as_int().is_some(),
            };
            parameters.len() == arguments.len() && arguments.iter().zip(parameters).all(is_compatible)
        });
        let value = match model {
            Some(model) => self.lower_modelled_call(model, arguments.clone(), span),
            None => self.lower_builtin(name, &signature.result, arguments, span)?,
        };
        let is_declared = self.callables.contains_key(name) && !matches!(signature.result.kind, Kind::Unknown);
        Some(if is_declared { self.convert_value(value, &signature.result, span) } else { value })
    }

    /// Returns the operations that end the program, after which leaks are checked.
    pub(in crate::c::lower) fn build_termination(&self, is_abort: bool) -> Vec<Op> {
        let marker = self.flags.models_memory().then(|| Op::Memory(Rc::new(MemoryOp::Terminate { is_abort })));
        marker.into_iter().chain([Op::Stop]).collect()
    }
}
