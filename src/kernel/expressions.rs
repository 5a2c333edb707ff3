//! Translates expressions to plain terms over the mathematical integers.

use super::subject::{Slot, Subject, get_value_range};
use crate::ir::{self, BinaryOp, Expr, Failure, IntType, ObjectId, UnaryOp, VarId};
use crate::smt::plain::{BitOp, Importer, Int, Interval, Sort, Term};

/// The object of a pointer that may be anything.
pub const UNKNOWN_OBJECT: i32 = -1;

#[derive(Clone, Copy)]
pub struct Pointer {
    /// An [`ObjectId`], or `UNKNOWN_OBJECT`. A pointer to an object whose lifetime has ended has `ObjectId::INVALID`.
    pub object: Term,
    pub offset: Term,
}

impl Pointer {
    pub fn make_unknown() -> Self {
        Self { object: UNKNOWN_OBJECT.into(), offset: 0.into() }
    }

    pub fn has_object(self, object: ObjectId) -> Term {
        self.object.make_equal(object.as_u32())
    }

    pub fn is_null(self) -> Term {
        self.has_object(ObjectId::NULL) & self.offset.make_equal(0)
    }

    /// The condition that the object and the offset determine the result of a comparison.
    pub fn is_exact(self) -> Term {
        !self.object.make_equal(UNKNOWN_OBJECT) & !self.has_object(ObjectId::INVALID)
    }
}

impl Subject<'_> {
    pub(super) fn make_constant_pointer(&self, value: i128) -> Pointer {
        let ir::Pointer { object, offset } = ir::Pointer::from_value(value);
        let size = self.memory.and_then(|memory| memory.objects.get(object)?.size);
        if object > ObjectId::INVALID && size.is_none() {
            return Pointer::make_unknown();
        }
        Pointer { object: object.as_u32().into(), offset: offset.into() }
    }
}

pub fn convert_term(value: Term, ty: IntType) -> Term {
    if ty == IntType::BOOL { (!value.make_equal(0)).to_indicator() } else { value.wrap_to_range(&ty.get_range()) }
}

pub struct Evaluator<'a> {
    pub subject: &'a Subject<'a>,
    pub read_slot: &'a dyn Fn(Slot) -> Term,
    /// In evaluation order: unless the condition holds, the execution ends, with the failure if there is one.
    pub requirements: Vec<(Option<Failure>, Term)>,
    /// Set by an operation on a pointer that the memory model does not define.
    pub is_malformed: bool,
}

impl Evaluator<'_> {
    pub fn evaluate_condition(&mut self, expr: &Expr) -> Term {
        match expr {
            Expr::Unary(UnaryOp::Not, operand) => !self.evaluate_condition(operand),
            Expr::Binary(BinaryOp::And, _, left, right) => {
                let first = self.evaluate_condition(left);
                first & self.evaluate_guarded(first, |this| this.evaluate_condition(right))
            }
            Expr::Binary(BinaryOp::Or, _, left, right) => {
                let first = self.evaluate_condition(left);
                first | self.evaluate_guarded(!first, |this| this.evaluate_condition(right))
            }
            Expr::Binary(BinaryOp::Equal, _, left, right) => self.evaluate_equality(left, right),
            Expr::Binary(BinaryOp::NotEqual, _, left, right) => !self.evaluate_equality(left, right),
            Expr::Binary(BinaryOp::Less, _, a, b) => self.evaluate_integer(a).make_less_than(self.evaluate_integer(b)),
            Expr::Binary(BinaryOp::LessEqual, _, a, b) => {
                self.evaluate_integer(a).make_at_most(self.evaluate_integer(b))
            }
            Expr::Binary(BinaryOp::Greater, _, a, b) => {
                !self.evaluate_integer(a).make_at_most(self.evaluate_integer(b))
            }
            Expr::Binary(BinaryOp::GreaterEqual, _, a, b) => {
                self.evaluate_integer(a).make_at_least(self.evaluate_integer(b))
            }
            _ => !self.evaluate_equality(expr, &Expr::Constant(0, expr.get_type())),
        }
    }

    fn evaluate_equality(&mut self, left: &Expr, right: &Expr) -> Term {
        if left.get_type() != IntType::POINTER {
            return self.evaluate_integer(left).make_equal(self.evaluate_integer(right));
        }
        let (a, b) = (self.evaluate_pointer(left), self.evaluate_pointer(right));
        // Named after the operands, so that a witness can repeat the comparison. No query spans two pointer operations.
        let name = format!("is_equal {left:?} {right:?}");
        let unknown = Term::make_application(&name, Sort::Boolean, Interval::UNBOUNDED, &[]);
        (a.is_exact() & b.is_exact())
            .select_term(a.object.make_equal(b.object) & a.offset.make_equal(b.offset), unknown)
    }

    pub fn evaluate_integer(&mut self, expr: &Expr) -> Term {
        let ty = expr.get_type();
        self.is_malformed |= ty == IntType::POINTER;
        match expr {
            Expr::Constant(value, _) => (*value).into(),
            Expr::Variable(variable, _) => (self.read_slot)(Slot::Value(*variable)),
            Expr::Convert(IntType::BOOL, operand) => self.evaluate_condition(operand).to_indicator(),
            Expr::Convert(_, operand) if operand.get_type().get_range().is_within(&ty.get_range()) => {
                self.evaluate_integer(operand)
            }
            Expr::Convert(_, operand) => convert_term(self.evaluate_integer(operand), ty),
            Expr::Unary(UnaryOp::Not, _) => self.evaluate_condition(expr).to_indicator(),
            Expr::Unary(UnaryOp::Negate, operand) => {
                let value = self.evaluate_integer(operand);
                self.apply_overflow_rule(-value, ty)
            }
            Expr::Unary(UnaryOp::Complement, operand) => {
                -self.evaluate_integer(operand) + (ty.get_min() + ty.get_max())
            }
            Expr::Binary(op, ..) if op.is_boolean() => self.evaluate_condition(expr).to_indicator(),
            Expr::Binary(op, _, left, right) => {
                let (a, b) = (self.evaluate_integer(left), self.evaluate_integer(right));
                self.evaluate_arithmetic(*op, ty, a, b)
            }
            Expr::Conditional(condition, then, otherwise) => {
                let condition = self.evaluate_condition(condition);
                let then = self.evaluate_guarded(condition, |this| this.evaluate_integer(then));
                condition.select_term(then, self.evaluate_guarded(!condition, |this| this.evaluate_integer(otherwise)))
            }
            Expr::Exact(term, ..) => {
                let read_symbol = |symbol| Some((self.read_slot)(Slot::Value(VarId::from_symbol(symbol)?)));
                let value = Importer::new(read_symbol).import_term(term);
                self.requirements.push((None, value.make_range_test(&get_value_range(ty))));
                value
            }
        }
    }

    fn evaluate_arithmetic(&mut self, op: BinaryOp, ty: IntType, a: Term, b: Term) -> Term {
        match op {
            BinaryOp::Add => self.apply_overflow_rule(a + b, ty),
            BinaryOp::Subtract => self.apply_overflow_rule(a - b, ty),
            BinaryOp::Multiply => self.apply_overflow_rule(a * b, ty),
            BinaryOp::Divide | BinaryOp::Remainder => {
                self.requirements.push((Some(Failure::DivisionByZero), !b.make_equal(0)));
                let divide = |a: Term| if op == BinaryOp::Divide { a.make_quotient(b) } else { a.make_modulo(b) };
                if !ty.signed {
                    return divide(a);
                }
                self.requirements.push((Some(Failure::Overflow), !(a.make_equal(ty.get_min()) & b.make_equal(-1))));
                a.make_at_least(0).select_term(divide(a), -divide(-a))
            }
            BinaryOp::ShiftLeft | BinaryOp::ShiftRight => {
                self.requirements.push((Some(Failure::BadShift), b.make_range_test(&Interval::new(0, ty.bits - 1))));
                if op == BinaryOp::ShiftRight {
                    return a.make_quotient(b.make_power_of_two());
                }
                if ty.signed && !self.subject.program.wraps {
                    self.requirements.push((Some(Failure::BadShift), a.make_at_least(0)));
                }
                let add_case =
                    |rest, count: u8| b.make_at_most(count).select_term(a * (Int::ONE << usize::from(count)), rest);
                self.apply_overflow_rule((0..ty.bits).rev().fold(0.into(), add_case), ty)
            }
            BinaryOp::BitAnd => Term::make_bitwise(BitOp::And, a, b),
            BinaryOp::BitOr => Term::make_bitwise(BitOp::Or, a, b),
            _ => Term::make_bitwise(BitOp::Xor, a, b),
        }
    }

    fn apply_overflow_rule(&mut self, value: Term, ty: IntType) -> Term {
        if !ty.signed || self.subject.program.wraps {
            return value.wrap_to_range(&ty.get_range());
        }
        self.requirements.push((Some(Failure::Overflow), value.make_range_test(&ty.get_range())));
        value
    }

    pub fn evaluate_pointer(&mut self, expr: &Expr) -> Pointer {
        self.is_malformed |= expr.get_type() != IntType::POINTER || self.subject.memory.is_none();
        match expr {
            Expr::Constant(value, _) => self.subject.make_constant_pointer(*value),
            Expr::Variable(id, _) => {
                Pointer { object: (self.read_slot)(Slot::Object(*id)), offset: (self.read_slot)(Slot::Value(*id)) }
            }
            Expr::Binary(BinaryOp::Add, _, base, byte_count) => {
                let base = self.evaluate_pointer(base);
                Pointer { offset: base.offset + self.evaluate_byte_count(byte_count), ..base }
            }
            Expr::Conditional(condition, then, otherwise) => {
                let condition = self.evaluate_condition(condition);
                let a = self.evaluate_guarded(condition, |this| this.evaluate_pointer(then));
                let b = self.evaluate_guarded(!condition, |this| this.evaluate_pointer(otherwise));
                Pointer {
                    object: condition.select_term(a.object, b.object),
                    offset: condition.select_term(a.offset, b.offset),
                }
            }
            _ => {
                self.is_malformed = true;
                Pointer::make_unknown()
            }
        }
    }

    fn evaluate_byte_count(&mut self, expr: &Expr) -> Term {
        match expr {
            Expr::Constant(value, ty) => IntType { signed: true, ..*ty }.convert_value(*value).into(),
            Expr::Convert(_, index) => self.evaluate_integer(index),
            Expr::Binary(BinaryOp::Multiply, _, a, b) => self.evaluate_byte_count(a) * self.evaluate_byte_count(b),
            _ => self.evaluate_integer(expr),
        }
    }

    /// Evaluates an operand that is reached only if `condition` holds.
    fn evaluate_guarded<T>(&mut self, condition: Term, evaluate: impl FnOnce(&mut Self) -> T) -> T {
        let start = self.requirements.len();
        let result = evaluate(self);
        self.requirements[start..].iter_mut().for_each(|entry| entry.1 = condition.make_implication(entry.1));
        result
    }
}
