//! Models default mutexes as boolean flags: 1 while locked, 0 otherwise.

use lang_c::ast::{Expression, Initializer};
use lang_c::span::Node;

use super::make_success_value;
use crate::c::lower::Lowerer;
use crate::c::lower::expressions::Value;
use crate::c::lower::lvalues::Lvalue;
use crate::c::lower::types::{Kind, Origin, Type};
use crate::ir::{BinaryOp, Expr, IntType, Op, Span, Storage, ThreadOp, UnaryOp, VarId};

const EBUSY: i128 = 16;

#[derive(Clone)]
pub struct Mutex {
    variable: VarId,
    /// The element index, if `variable` is an array.
    index: Option<Expr>,
}

impl Lowerer<'_> {
    /// Returns the type of the `typedef` called `name`: a boolean flag for `pthread_mutex_t` if threads are modelled,
    /// otherwise `ty`.
    pub(in crate::c::lower) fn resolve_typedef_type(&self, name: &str, ty: Type) -> Type {
        if self.flags.models_threads && name == "pthread_mutex_t" && matches!(ty.kind, Kind::Record(_)) {
            // `is_realigned` marks the layout as unknown, since the size of `pthread_mutex_t` differs from that of the
            // flag.
            return Type { is_realigned: true, ..Kind::Int(IntType::BOOL, Origin::Mutex).into() };
        }
        ty
    }

    /// True if every value in `initializer` is zero, as in `PTHREAD_MUTEX_INITIALIZER`. The initializers of other mutex
    /// types are nonzero.
    pub(in crate::c::lower) fn is_all_zeros(&mut self, initializer: &Initializer) -> bool {
        match initializer {
            Initializer::Expression(value) => self.is_null_constant(value),
            Initializer::List(items) => items.iter().all(|item| self.is_all_zeros(&item.node.initializer.node)),
        }
    }

    /// Demotes `lvalue` to memory if it is a mutex, since it is being copied or inspected instead of passed to a mutex
    /// function.
    pub(in crate::c::lower) fn demote_accessed_mutex(&mut self, lvalue: &Lvalue) {
        if let (Origin::Mutex, Lvalue::Variable(variable, _) | Lvalue::ArrayElement { array: variable, .. }) =
            (lvalue.get_type().get_origin(), lvalue)
        {
            self.demote_variable(*variable);
        }
    }

    pub(super) fn resolve_mutex(&mut self, pointer: &Node<Expression>, span: Span) -> Result<Mutex, String> {
        let lvalue = self.lower_pointee(pointer, span);
        let mutex = match (lvalue.get_type().get_origin(), lvalue) {
            (Origin::Mutex, Lvalue::Variable(variable, _)) => Some(Mutex { variable, index: None }),
            (Origin::Mutex, Lvalue::ArrayElement { array, offset, .. }) => {
                Some(Mutex { variable: array, index: Some(offset) })
            }
            _ => None,
        };
        let program = &self.output.program;
        let is_defined =
            |variable| matches!(program.get_variable(variable).storage, Storage::Static { initial: Some(_), .. });
        mutex.filter(|mutex| program.is_shared(mutex.variable) && is_defined(mutex.variable)).ok_or_else(|| {
            "a mutex that is not static, is accessed through a pointer, or has a non-default type".into()
        })
    }

    pub(super) fn initialize_mutex(
        &mut self,
        pointer: &Node<Expression>,
        attributes: &Node<Expression>,
        span: Span,
    ) -> Result<Value, String> {
        if !self.is_null_constant(attributes) {
            return Err("a mutex with attributes".into());
        }
        let mutex = self.resolve_mutex(pointer, span)?;
        self.store_mutex_flag(mutex, false, span);
        Ok(make_success_value())
    }

    pub(super) fn lower_mutex_lock(&mut self, mutex: Mutex, span: Span) -> Value {
        if mutex.index.is_none() {
            self.emit_thread_op(ThreadOp::Lock(mutex.variable), span);
            return make_success_value();
        }
        self.lower_atomic_section(span, |this| {
            let is_held = this.load_mutex_flag(&mutex, span);
            this.graph.require_condition(Expr::make_unary(UnaryOp::Not, is_held), [Op::Stop], span);
            this.store_mutex_flag(mutex, true, span);
        });
        make_success_value()
    }

    pub(super) fn lower_mutex_unlock(&mut self, mutex: Mutex, span: Span) -> Value {
        match mutex.index {
            None => self.emit_thread_op(ThreadOp::Unlock(mutex.variable), span),
            Some(_) => self.lower_atomic_section(span, |this| this.store_mutex_flag(mutex, false, span)),
        }
        make_success_value()
    }

    pub(super) fn lower_mutex_trylock(&mut self, mutex: Mutex, span: Span) -> Value {
        self.lower_atomic_section(span, |this| {
            let was_held = this.load_mutex_flag(&mutex, span);
            this.store_mutex_flag(mutex, true, span);
            Value::Int(Expr::make_binary(BinaryOp::Multiply, was_held, Expr::from_int(EBUSY)))
        })
    }

    pub(super) fn lower_condition_wait(
        &mut self,
        condition: &Node<Expression>,
        pointer: &Node<Expression>,
        span: Span,
    ) -> Result<Value, String> {
        let mut order = self.begin_operands();
        self.lower_discarded_expression(condition);
        order.end_operand(self, |_| {});
        let mutex = self.resolve_mutex(pointer, span)?;
        order.end_operand(self, |visit| {
            mutex.index.iter().for_each(|index| index.visit_variables(&mut |read| visit(read)))
        });
        self.record_unsequenced_operands(order);
        self.lower_mutex_unlock(mutex.clone(), span);
        Ok(self.lower_mutex_lock(mutex, span))
    }

    fn load_mutex_flag(&mut self, mutex: &Mutex, span: Span) -> Expr {
        let target = self.create_temporary(IntType::BOOL);
        let read = match mutex.index.clone() {
            Some(index) => Op::Load { target, array: mutex.variable, index },
            None => Op::Assign(target, Expr::Variable(mutex.variable, IntType::BOOL)),
        };
        self.graph.emit_op(read, span);
        Expr::Variable(target, IntType::BOOL)
    }

    fn store_mutex_flag(&mut self, mutex: Mutex, is_held: bool, span: Span) {
        let value = Expr::Constant(is_held.into(), IntType::BOOL);
        let write = match mutex.index {
            Some(index) => Op::Store { array: mutex.variable, index, value },
            None => Op::Assign(mutex.variable, value),
        };
        self.graph.emit_op(write, span);
    }
}
