//! Translates expressions to terms over the mathematical integers. This is the only module that encodes wrap-around in
//! terms.

use super::{BinaryOp, Expr, Failure, IntType, UnaryOp, VarId};
use crate::algebra::{BitOp, Formula, Int, Interval, Role, Symbol, Syntax, Term};

/// A product with more summands, or a degree above `MAX_PRODUCT_DEGREE`, becomes an uninterpreted function, since
/// expansion is exponential.
const MAX_PRODUCT_SUMMANDS: usize = 4096;
const MAX_PRODUCT_DEGREE: usize = 16;
pub const PRODUCT_FUNCTION_ID: u64 = 1;
pub const POWER_OF_TWO_FUNCTION_ID: u64 = 2;

impl IntType {
    pub fn get_range(self) -> Interval {
        if self == Self::UNBOUNDED { Interval::UNBOUNDED } else { Interval::new(self.get_min(), self.get_max()) }
    }

    /// Returns the narrowest type that can represent every value in `range`.
    pub fn from_range(range: &Interval) -> Self {
        let machine_types =
            [8, 16, 32, 64].into_iter().flat_map(|bits| [false, true].map(|signed| Self { bits, signed }));
        [Self::BOOL]
            .into_iter()
            .chain(machine_types)
            .find(|ty| range.is_within(&ty.get_range()))
            .unwrap_or(Self::UNBOUNDED)
    }
}

impl VarId {
    /// Returns the symbol for this variable's value, bounded by `range`.
    pub fn to_symbol(self, range: &Interval) -> Symbol {
        Symbol::new(Role::Variable, self.as_u32(), range)
    }
}

/// Translates expressions to terms and formulas, and collects the conditions under which they are defined.
pub struct ExprTranslator<F> {
    read_variable: F,
    wraps: bool,
    /// In evaluation order: each failure occurs unless its formula holds. Translated values are valid only if all
    /// formulas hold.
    pub requirements: Vec<(Failure, Formula)>,
}

impl<F: FnMut(VarId, IntType) -> Term> ExprTranslator<F> {
    pub fn new(wraps: bool, read_variable: F) -> Self {
        Self { read_variable, wraps, requirements: Vec::new() }
    }

    pub fn translate_condition(&mut self, expr: &Expr) -> Formula {
        let Expr::Binary(op, _, left, right) = expr else {
            return match expr {
                Expr::Unary(UnaryOp::Not, operand) => self.translate_condition(operand).not(),
                _ => self.translate_value(expr).make_nonzero_test(),
            };
        };
        match op {
            BinaryOp::And => {
                let first = self.translate_condition(left);
                first.and(&self.translate_guarded(&first, |translator| translator.translate_condition(right)))
            }
            BinaryOp::Or => {
                let first = self.translate_condition(left);
                let second = self.translate_guarded(&first.not(), |translator| translator.translate_condition(right));
                Formula::make_disjunction([first, second])
            }
            BinaryOp::Less => self.translate_value(left).make_less_than(&self.translate_value(right)),
            BinaryOp::LessEqual => self.translate_value(left).make_less_equal(&self.translate_value(right)),
            BinaryOp::Greater => self.translate_value(left).make_less_equal(&self.translate_value(right)).not(),
            BinaryOp::GreaterEqual => self.translate_value(left).make_greater_equal(&self.translate_value(right)),
            BinaryOp::Equal => self.translate_value(left).make_equality(&self.translate_value(right)),
            BinaryOp::NotEqual => self.translate_value(left).make_equality(&self.translate_value(right)).not(),
            _ => self.translate_value(expr).make_nonzero_test(),
        }
    }

    pub fn translate_value(&mut self, expr: &Expr) -> Term {
        match expr {
            Expr::Constant(value, _) => Term::from_constant(*value),
            Expr::Variable(variable, ty) => (self.read_variable)(*variable, *ty),
            Expr::Convert(IntType::BOOL, operand) => Term::make_indicator(&self.translate_condition(operand)),
            Expr::Convert(ty, operand) if operand.get_type().get_range().is_within(&ty.get_range()) => {
                self.translate_value(operand)
            }
            Expr::Convert(ty, operand) => self.translate_value(operand).wrap_to_range(&ty.get_range()),
            Expr::Unary(UnaryOp::Not, _) => Term::make_indicator(&self.translate_condition(expr)),
            Expr::Unary(UnaryOp::Negate, operand) => {
                let value = self.translate_value(operand);
                self.apply_overflow_rule(-value, operand.get_type())
            }
            Expr::Unary(UnaryOp::Complement, operand) => {
                Term::from_constant(operand.get_type().get_min() + operand.get_type().get_max())
                    - self.translate_value(operand)
            }
            Expr::Binary(op, ..) if op.is_boolean() => Term::make_indicator(&self.translate_condition(expr)),
            Expr::Binary(op, ty, left, right) => {
                let (a, b) = (self.translate_value(left), self.translate_value(right));
                self.translate_arithmetic(*op, *ty, &a, &b)
            }
            Expr::Exact(term, ..) => term.substitute_symbols(|symbol| {
                Some((self.read_variable)(VarId::from_symbol(symbol)?, expr.get_symbol_type(symbol)?))
            }),
            Expr::Conditional(condition, then, otherwise) => {
                let condition = self.translate_condition(condition);
                let then = self.translate_guarded(&condition, |translator| translator.translate_value(then));
                Term::make_conditional(
                    &condition,
                    &then,
                    &self.translate_guarded(&condition.not(), |translator| translator.translate_value(otherwise)),
                )
            }
        }
    }

    fn translate_arithmetic(&mut self, op: BinaryOp, ty: IntType, a: &Term, b: &Term) -> Term {
        match op {
            BinaryOp::Add => self.apply_overflow_rule(a + b, ty),
            BinaryOp::Subtract => self.apply_overflow_rule(a - b, ty),
            BinaryOp::Multiply => self.apply_overflow_rule(multiply_bounded(a, b), ty),
            BinaryOp::Divide | BinaryOp::Remainder => {
                self.add_requirement(Failure::DivisionByZero, b.make_nonzero_test());
                if ty.signed {
                    let traps = a
                        .make_equality(&Term::from_constant(ty.get_min()))
                        .and(&b.make_equality(&Term::from_constant(-1)));
                    self.add_requirement(Failure::Overflow, traps.not());
                }
                match (op, ty.signed) {
                    (BinaryOp::Divide, true) => a.make_truncated_quotient(b),
                    (BinaryOp::Divide, false) => a.make_quotient(b),
                    (_, true) => a.make_truncated_remainder(b),
                    (_, false) => a.make_modulo(b),
                }
            }
            BinaryOp::ShiftLeft | BinaryOp::ShiftRight => {
                self.add_requirement(Failure::BadShift, b.make_range_test(&Interval::new(0, ty.bits - 1)));
                let factor = match b.as_constant().and_then(|count| u8::try_from(count).ok()) {
                    Some(count) => Term::from_constant(Int::ONE << usize::from(count)),
                    None => {
                        Term::make_application(POWER_OF_TWO_FUNCTION_ID, vec![b.clone()], Interval::from_lower_bound(1))
                    }
                };
                if op == BinaryOp::ShiftRight {
                    return a.make_quotient(&factor);
                }
                if ty.signed && !self.wraps {
                    self.add_requirement(Failure::BadShift, a.make_greater_equal(&Term::make_zero()));
                }
                self.apply_overflow_rule(a.shift_left(b, ty.bits), ty)
            }
            BinaryOp::BitAnd => Term::make_bitwise(BitOp::And, a, b),
            BinaryOp::BitOr => Term::make_bitwise(BitOp::Or, a, b),
            _ => Term::make_bitwise(BitOp::Xor, a, b),
        }
    }

    fn apply_overflow_rule(&mut self, value: Term, ty: IntType) -> Term {
        if !ty.signed || self.wraps {
            return value.wrap_to_range(&ty.get_range());
        }
        self.add_requirement(Failure::Overflow, value.make_range_test(&ty.get_range()));
        value
    }

    fn add_requirement(&mut self, failure: Failure, condition: Formula) {
        if !condition.is_true() {
            self.requirements.push((failure, condition));
        }
    }

    fn translate_guarded<T>(&mut self, condition: &Formula, translate: impl FnOnce(&mut Self) -> T) -> T {
        let start = self.requirements.len();
        let result = translate(self);
        for (failure, requirement) in self.requirements.split_off(start) {
            self.add_requirement(failure, condition.make_implication(&requirement));
        }
        result
    }
}

fn multiply_bounded(a: &Term, b: &Term) -> Term {
    if a.get_summands().len() * b.get_summands().len() <= MAX_PRODUCT_SUMMANDS
        && a.get_degree() + b.get_degree() <= MAX_PRODUCT_DEGREE
    {
        return a * b;
    }
    Term::make_application(PRODUCT_FUNCTION_ID, vec![a.clone(), b.clone()], Interval::UNBOUNDED)
}
