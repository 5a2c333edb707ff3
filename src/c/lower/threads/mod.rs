//! Lowering with threads modelled: recognizes calls that are thread operations, and prevents repeated reads of shared
//! variables.

mod atomics;
mod mutexes;
mod pairs;
mod references;
mod spawning;
mod unsupported;

use std::rc::Rc;

pub use atomics::is_atomic_function;
use lang_c::ast::{CallExpression, Expression, UnaryOperator};
use lang_c::span::Node;
pub use references::References;
use rustc_hash::FxHashMap;
pub use unsupported::UnsupportedConstruct;

use super::expressions::Value;
use super::lvalues::Lvalue;
use super::types::Kind;
use super::{Lowerer, ObjectKey};
use crate::ir::{Expr, FunctionId, Op, Span, ThreadOp, VarId};

/// The thread-related state of one lowering pass.
#[derive(Default)]
pub struct ThreadLoweringState {
    /// Each unsupported construct with its enclosing function. It is reported only if that function is reachable, or is
    /// `None`.
    unsupported_constructs: Vec<(Option<FunctionId>, UnsupportedConstruct)>,
    specializations: FxHashMap<(FunctionId, References), FunctionId>,
    /// The static variables, which all specializations of a function share.
    pub statics: FxHashMap<(ObjectKey, Rc<str>), VarId>,
    /// Inside `__unloop_check_pair`, the pairs of placeholder and variable for each `__unloop_other` so far; otherwise
    /// `None`.
    other_variables: Option<Vec<(VarId, VarId)>>,
}

fn make_success_value() -> Value {
    Value::Int(Expr::from_int(0))
}

/// Returns `x` if `pointer` has the form `&x`.
fn strip_address_of(pointer: &Node<Expression>) -> Option<&Node<Expression>> {
    let Expression::UnaryOperator(unary) = &pointer.node else { return None };
    (unary.node.operator.node == UnaryOperator::Address).then_some(&unary.node.operand)
}

impl Lowerer<'_> {
    /// Lowers `call` if threads are modelled and `name` is a thread operation; otherwise returns `None`.
    pub(super) fn lower_thread_call(&mut self, name: &Rc<str>, call: &CallExpression, span: Span) -> Option<Value> {
        if !self.flags.models_threads {
            return None;
        }
        let lowered = match (&**name, &call.arguments[..]) {
            ("__VERIFIER_atomic_begin" | "__CPROVER_atomic_begin", []) => {
                self.lower_void_thread_op(ThreadOp::BeginAtomic, span)
            }
            ("__VERIFIER_atomic_end" | "__CPROVER_atomic_end", []) => {
                self.lower_void_thread_op(ThreadOp::EndAtomic, span)
            }
            ("__unloop_check_pair", [condition]) => self.lower_pair_check(condition, span),
            ("__unloop_other", [variable]) => self.lower_other_variable(variable),
            _ if self.resolve_function_id(name).is_some() => return None,
            ("pthread_create", [handle, attributes, function, argument]) => {
                self.lower_thread_create(handle, attributes, function, argument, span)
            }
            ("pthread_join", [handle, result]) => Ok(self.lower_thread_join(handle, result, span)),
            ("pthread_exit", [_]) => {
                self.evaluate_arguments(call);
                self.lower_void_thread_op(ThreadOp::Exit, span)
            }
            ("pthread_mutex_init", [mutex, attributes]) => self.initialize_mutex(mutex, attributes, span),
            ("pthread_mutex_destroy", [mutex]) => self.resolve_mutex(mutex, span).map(|_| make_success_value()),
            ("pthread_mutex_lock", [mutex]) => {
                self.resolve_mutex(mutex, span).map(|mutex| self.lower_mutex_lock(mutex, span))
            }
            ("pthread_mutex_unlock", [mutex]) => {
                self.resolve_mutex(mutex, span).map(|mutex| self.lower_mutex_unlock(mutex, span))
            }
            ("pthread_mutex_trylock", [mutex]) => {
                self.resolve_mutex(mutex, span).map(|mutex| self.lower_mutex_trylock(mutex, span))
            }
            ("pthread_cond_wait", [condition, mutex]) => self.lower_condition_wait(condition, mutex, span),
            // Spurious wakeups are modelled, so a signal has no additional effect.
            ("pthread_cond_init" | "pthread_cond_destroy" | "pthread_cond_signal" | "pthread_cond_broadcast", _)
            | ("sched_yield" | "pthread_yield" | "sleep" | "usleep" | "__sync_synchronize", _) => {
                self.evaluate_arguments(call);
                Ok(make_success_value())
            }
            _ if unsupported::is_thread_api_function(name) => Err(format!("a call of `{name}`")),
            _ => return self.lower_atomic_builtin(name, &call.arguments, span),
        };
        Some(lowered.unwrap_or_else(|description| self.reject_thread_construct(description, span)))
    }

    fn evaluate_arguments(&mut self, call: &CallExpression) {
        let arguments = self.lower_operands(&call.arguments);
        self.collect_all_reads(arguments);
    }

    fn emit_thread_op(&mut self, op: ThreadOp, span: Span) {
        self.graph.emit_op(Op::Thread(Rc::new(op)), span);
    }

    fn lower_void_thread_op(&mut self, op: ThreadOp, span: Span) -> Result<Value, String> {
        self.emit_thread_op(op, span);
        Ok(Value::from_kind(Kind::Void))
    }

    /// Returns the lvalue that `pointer` points to, without marking its address as taken.
    fn lower_pointee(&mut self, pointer: &Node<Expression>, span: Span) -> Lvalue {
        match strip_address_of(pointer) {
            Some(object) => self.lower_lvalue(object),
            None => self.lower_dereference(pointer, span),
        }
    }

    /// Copies `value` to a temporary if it reads a shared variable, so that repeated or later uses do not read that
    /// variable again.
    pub(super) fn snapshot_shared_reads(&mut self, value: Expr, span: Span) -> Expr {
        let mut is_shared = false;
        if self.flags.models_threads {
            value.visit_variables(&mut |variable| is_shared |= self.output.program.is_shared(variable));
        }
        if is_shared { self.materialize_value(value, span) } else { value }
    }

    /// True inside the condition of `__unloop_check_pair`, which is evaluated atomically.
    pub(super) fn is_in_pair_check(&self) -> bool {
        self.threads.other_variables.is_some()
    }

    /// Returns `value` in a form that can be stored in `lvalue` and reused as the result of the assignment.
    pub(super) fn prepare_stored_value(&mut self, lvalue: &Lvalue, value: Value, span: Span) -> Value {
        match (lvalue, value) {
            (Lvalue::Variable(variable, _), Value::Int(new_value)) if self.is_contended(*variable) => {
                Value::Int(self.materialize_value(new_value, span))
            }
            (Lvalue::ArrayElement { .. } | Lvalue::Memory { .. } | Lvalue::Split(_), Value::Int(new_value)) => {
                Value::Int(self.snapshot_shared_reads(new_value, span))
            }
            (_, value) => value,
        }
    }

    /// True if threads are modelled and `variable` is shared, so that another thread may modify it between two
    /// operations.
    pub(super) fn is_contended(&self, variable: VarId) -> bool {
        self.flags.models_threads && self.output.program.is_shared(variable)
    }
}
