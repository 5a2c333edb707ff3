//! Reference parameters: pointer parameters that only alias a variable of the caller. The function is specialized for
//! each binding.
//!
//! In a specialization the parameter is an alias, so any use other than `*p`, `p[i]` or passing it as an argument
//! demotes both the parameter and the variable to memory.

use lang_c::ast::{Expression, MemberOperator, UnaryOperator};
use lang_c::span::Node;

use super::spawning::is_void_pointer;
use super::strip_address_of;
use crate::c::lower::Lowerer;
use crate::c::lower::lvalues::Lvalue;
use crate::c::lower::names::{Entity, get_identifier_name};
use crate::c::lower::order::Access;
use crate::c::lower::types::{Kind, Origin, Parameter, Type};
use crate::ir::{FunctionId, VarId};

/// Beyond this limit, calls with a new binding pass their pointers through memory.
const MAX_SPECIALIZATION_COUNT: usize = 1000;

/// For each parameter, the variable that it points to, or `None` if it is not bound.
pub type References = Vec<Option<VarId>>;

/// True if `expression` has the form `x`, `s.x` or `*p`, so that resolving it emits no operation.
fn is_simple_lvalue(expression: &Node<Expression>) -> bool {
    match &expression.node {
        Expression::Identifier(_) => true,
        Expression::Member(member) => {
            member.node.operator.node == MemberOperator::Direct && is_simple_lvalue(&member.node.expression)
        }
        Expression::UnaryOperator(unary) => {
            unary.node.operator.node == UnaryOperator::Indirection && is_simple_lvalue(&unary.node.operand)
        }
        _ => false,
    }
}

impl Lowerer<'_> {
    pub(super) fn resolve_named_variable(&mut self, expression: &Node<Expression>) -> Option<(VarId, Type)> {
        match is_simple_lvalue(expression).then(|| self.run_unevaluated(|this| this.lower_lvalue(expression)))? {
            Lvalue::Variable(variable, ty) => Some((variable, ty)),
            _ => None,
        }
    }

    /// Returns the specialization of `function` for the reference arguments in `arguments`, or `function` itself, and
    /// the arguments still passed by value.
    pub(in crate::c::lower) fn bind_references<'t>(
        &mut self,
        function: FunctionId,
        arguments: &'t [Node<Expression>],
    ) -> (FunctionId, Vec<&'t Node<Expression>>) {
        let signature = self.definitions[function].signature.clone();
        if let ([parameter], [argument]) = (&signature.parameters[..], arguments)
            && is_void_pointer(&parameter.ty)
        {
            return (function, vec![self.strip_pointer_casts(argument)]);
        }
        let pairs = signature.parameters.iter().zip(arguments);
        let references: References =
            pairs.map(|(parameter, argument)| self.resolve_referent(parameter, argument)).collect();
        let key = (function, references);
        let is_new = !self.threads.specializations.contains_key(&key);
        if key.1.iter().all(Option::is_none)
            || (is_new && self.threads.specializations.len() == MAX_SPECIALIZATION_COUNT)
        {
            return (function, arguments.iter().collect());
        }
        if is_new {
            let specialization = self.copy_function(function, key.1.clone());
            self.threads.specializations.insert(key.clone(), specialization);
        }
        let is_passed = |argument_index: &usize| key.1.get(*argument_index).is_none_or(Option::is_none);
        (
            self.threads.specializations[&key],
            (0..arguments.len()).filter(is_passed).map(|index| &arguments[index]).collect(),
        )
    }

    /// Records a write to each non-static variable in `references`, for the analysis of operand evaluation order.
    pub(in crate::c::lower) fn record_referent_writes(&mut self, references: &References) {
        let locals: Vec<VarId> =
            references.iter().flatten().copied().filter(|target| !self.is_static(*target)).collect();
        self.graph.accesses.extend(locals.into_iter().map(Access::Write));
    }

    fn resolve_referent(&mut self, parameter: &Parameter, argument: &Node<Expression>) -> Option<VarId> {
        let (Kind::Pointer(pointee), Some((_, key))) = (&parameter.ty.kind, &parameter.name) else { return None };
        if !self.flags.models_threads || pointee.is_volatile || self.flags.memory_objects.contains(key) {
            return None;
        }
        let get_element_type = |ty: &Type| Some((ty.as_int()?, ty.get_origin() == Origin::Mutex));
        let (target, pointer) = match (strip_address_of(argument), &argument.node) {
            (Some(object), _) => {
                self.resolve_named_variable(object).map(|(variable, ty)| (variable, ty.into_pointer()))?
            }
            (None, Expression::Identifier(name)) => match self.names.lookup_name(&get_identifier_name(name))? {
                Entity::Alias { target, ty, .. } | Entity::Variable(target, ty) => (*target, ty.clone()),
                _ => return None,
            },
            _ => return None,
        };
        (get_element_type(pointer.get_target_type()?)? == get_element_type(pointee)?).then_some(target)
    }
}
