//! Lowers atomic sections, and gcc's atomic builtins as atomic sections.

use lang_c::ast::Expression;
use lang_c::span::Node;

use crate::c::MemoryModel;
use crate::c::lower::Lowerer;
use crate::c::lower::expressions::Value;
use crate::c::lower::lvalues::Lvalue;
use crate::c::lower::types::Kind;
use crate::ir::{BinaryOp, Expr, IntType, Span, ThreadOp};

/// The value of `__ATOMIC_SEQ_CST`.
const SEQUENTIALLY_CONSISTENT: i128 = 5;

pub fn is_atomic_function(name: &str) -> bool {
    name.starts_with("__VERIFIER_atomic_")
}

/// Whether the builtin `name` may be weaker than sequentially consistent, given the arguments after its operands.
fn has_weak_order(name: &str, memory_orders: &[(Value, Span)]) -> bool {
    if name.starts_with("__sync_") {
        // An acquire and a release operation. The other `__sync` builtins are full barriers.
        return matches!(name, "__sync_lock_test_and_set" | "__sync_lock_release");
    }
    !matches!(memory_orders, [(Value::Int(order), _)] if order.evaluate_constant() == Some(SEQUENTIALLY_CONSISTENT))
}

#[derive(Clone, Copy)]
enum Builtin {
    Load,
    Clear,
    Exchange,
    Update { op: BinaryOp, returns_old: bool },
    CompareAndSwap { returns_old: bool },
}

impl Builtin {
    fn from_name(name: &str) -> Option<Self> {
        let name = name.strip_prefix("__sync_").or_else(|| name.strip_prefix("__atomic_"))?;
        let fetch_first_op = name.strip_prefix("fetch_and_").or_else(|| name.strip_prefix("fetch_"));
        let fetch_last_op = name.strip_suffix("_and_fetch").or_else(|| name.strip_suffix("_fetch"));
        let op = match (name, fetch_first_op.or(fetch_last_op)) {
            ("load_n", _) => return Some(Self::Load),
            ("lock_release", _) => return Some(Self::Clear),
            ("store_n" | "exchange_n" | "lock_test_and_set", _) => return Some(Self::Exchange),
            ("val_compare_and_swap", _) => return Some(Self::CompareAndSwap { returns_old: true }),
            ("bool_compare_and_swap", _) => return Some(Self::CompareAndSwap { returns_old: false }),
            (_, Some("add")) => BinaryOp::Add,
            (_, Some("sub")) => BinaryOp::Subtract,
            (_, Some("and")) => BinaryOp::BitAnd,
            (_, Some("or")) => BinaryOp::BitOr,
            (_, Some("xor")) => BinaryOp::BitXor,
            _ => return None,
        };
        Some(Self::Update { op, returns_old: fetch_first_op.is_some() })
    }

    /// Returns the number of value operands after the pointer argument.
    fn get_operand_count(self) -> usize {
        match self {
            Self::Load | Self::Clear => 0,
            Self::Exchange | Self::Update { .. } => 1,
            Self::CompareAndSwap { .. } => 2,
        }
    }

    /// Returns the value to store, or `None` for a load, and the result of the builtin, given `old_value` and
    /// `operands`.
    fn apply_operation(self, old_value: Expr, operands: &[Expr]) -> (Option<Expr>, Expr) {
        let ty = old_value.get_type();
        match self {
            Self::Load => (None, old_value),
            Self::Clear => (Some(Expr::Constant(0, ty)), old_value),
            Self::Exchange => (Some(operands[0].clone()), old_value),
            Self::Update { op, returns_old } => {
                // Atomic arithmetic wraps around for signed types too.
                let unsigned = IntType { signed: false, ..ty.to_promoted() };
                let [left, right] = [&old_value, &operands[0]].map(|operand| operand.clone().convert_to_type(unsigned));
                let new_value = Expr::make_binary(op, left, right).convert_to_type(ty);
                (Some(new_value.clone()), if returns_old { old_value } else { new_value })
            }
            Self::CompareAndSwap { returns_old } => {
                let is_equal = Expr::make_binary(BinaryOp::Equal, old_value.clone(), operands[0].clone());
                let new_value = Expr::make_conditional(is_equal.clone(), operands[1].clone(), old_value.clone());
                (Some(new_value), if returns_old { old_value } else { is_equal.convert_to_type(IntType::BOOL) })
            }
        }
    }
}

impl Lowerer<'_> {
    pub(in crate::c::lower) fn lower_atomic_section<T>(&mut self, span: Span, lower: impl FnOnce(&mut Self) -> T) -> T {
        self.emit_thread_op(ThreadOp::BeginAtomic, span);
        let result = lower(self);
        self.emit_thread_op(ThreadOp::EndAtomic, span);
        result
    }

    pub(super) fn lower_atomic_builtin(
        &mut self,
        name: &str,
        arguments: &[Node<Expression>],
        span: Span,
    ) -> Option<Value> {
        let builtin = Builtin::from_name(name).filter(|builtin| builtin.get_operand_count() < arguments.len())?;
        let mut order = self.begin_operands();
        let object = self.lower_pointee(&arguments[0], span);
        order.end_operand(self, |visit| object.visit_variables(visit));
        let mut argument_values = self.lower_operands(&arguments[1..]);
        order.end_operand(self, |visit| argument_values.iter().for_each(|(value, _)| value.visit_variables(visit)));
        self.record_unsequenced_operands(order);
        let (Some(ty), &(Lvalue::Variable(variable, _) | Lvalue::ArrayElement { array: variable, .. })) =
            (object.get_type().as_int(), &object)
        else {
            argument_values.push((self.take_address(object), span));
            let reads = self.collect_all_reads(argument_values);
            self.emit_memory_write(reads, true, span);
            return Some(Value::from_kind(Kind::Unknown));
        };
        let memory_orders = argument_values.split_off(builtin.get_operand_count());
        let is_weak = self.settings.memory_model == MemoryModel::C11
            && self.output.program.is_shared(variable)
            && has_weak_order(name, &memory_orders);
        self.collect_all_reads(memory_orders);
        let operands: Vec<Expr> =
            argument_values.into_iter().map(|(value, _)| self.snapshot_as_int(value, ty, span)).collect();
        Some(self.lower_atomic_section(span, |this| {
            if is_weak {
                this.emit_thread_op(ThreadOp::WeakOrder, span);
            }
            let old_value = this.load_lvalue(object.clone(), span);
            let (new_value, result) = builtin.apply_operation(this.snapshot_as_int(old_value, ty, span), &operands);
            if let Some(new_value) = new_value {
                this.store_lvalue(object, Value::Int(new_value), span);
            }
            Value::Int(result)
        }))
    }

    fn snapshot_as_int(&mut self, value: Value, ty: IntType, span: Span) -> Expr {
        let value = self.convert_to_int(value, ty, span);
        self.materialize_value(value, span)
    }
}
