//! Side-effect-free expressions over machine integers, with all conversions explicit.

use std::rc::Rc;

use super::{ExprTranslator, VarId, Variables, iter_variables};
use crate::algebra::{Symbol, Syntax, Term};

/// A machine integer type. `_Bool` is the unsigned type of one bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct IntType {
    pub bits: u8,
    pub signed: bool,
}

impl IntType {
    pub const BOOL: Self = Self { bits: 1, signed: false };
    pub const BYTE: Self = Self { bits: 8, signed: false };
    pub const INT: Self = Self { bits: 32, signed: true };
    pub const UNSIGNED: Self = Self { bits: 32, signed: false };
    pub const LONG_LONG: Self = Self { bits: 64, signed: true };
    pub const UNSIGNED_LONG_LONG: Self = Self { bits: 64, signed: false };

    /// The mathematical integers. The interpreter supports only values from `get_min` to `get_max`.
    pub const UNBOUNDED: Self = Self { bits: 120, signed: true };

    /// The type of a pointer where memory is modelled; see [`super::Pointer`].
    pub const POINTER: Self = Self { bits: 126, signed: false };

    pub fn get_min(self) -> i128 {
        if self.signed { -(1 << (self.bits - 1)) } else { 0 }
    }

    pub fn get_max(self) -> i128 {
        self.get_min() + (1 << self.bits) - 1
    }

    pub fn contains_value(self, value: i128) -> bool {
        (self.get_min()..=self.get_max()).contains(&value)
    }

    /// Returns `value` converted to this type: wrapped modulo 2^`bits`, or `value != 0` for `BOOL`.
    pub fn convert_value(self, value: i128) -> i128 {
        if self == Self::BOOL {
            return i128::from(value != 0);
        }
        (value.wrapping_sub(self.get_min()) & ((1 << self.bits) - 1)) + self.get_min()
    }

    /// Returns the type after C's integer promotions.
    pub fn to_promoted(self) -> Self {
        self.promote_to(Self::INT)
    }

    /// Like [`Self::to_promoted`], on a target whose `int` is `int`.
    pub fn promote_to(self, int: Self) -> Self {
        if self.bits < int.bits { int } else { self }
    }

    /// Returns the common type of `self` and `other` under C's usual arithmetic conversions.
    pub fn get_common_type(self, other: Self) -> Self {
        self.get_target_common_type(other, Self::INT)
    }

    /// Like [`Self::get_common_type`], on a target whose `int` is `int`.
    pub fn get_target_common_type(self, other: Self, int: Self) -> Self {
        let (a, b) = (self.promote_to(int), other.promote_to(int));
        match a.bits.cmp(&b.bits) {
            std::cmp::Ordering::Equal => Self { bits: a.bits, signed: a.signed && b.signed },
            std::cmp::Ordering::Less => b,
            std::cmp::Ordering::Greater => a,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnaryOp {
    Negate,
    Complement,
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum BinaryOp {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    ShiftLeft,
    ShiftRight,
    BitAnd,
    BitOr,
    BitXor,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
    Equal,
    NotEqual,
    And,
    Or,
}

impl UnaryOp {
    /// The operator in C.
    pub fn get_symbol(self) -> &'static str {
        match self {
            Self::Negate => "-",
            Self::Complement => "~",
            Self::Not => "!",
        }
    }
}

impl BinaryOp {
    /// The operator in C.
    pub fn get_symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Remainder => "%",
            Self::ShiftLeft => "<<",
            Self::ShiftRight => ">>",
            Self::BitAnd => "&",
            Self::BitOr => "|",
            Self::BitXor => "^",
            Self::Less => "<",
            Self::LessEqual => "<=",
            Self::Greater => ">",
            Self::GreaterEqual => ">=",
            Self::Equal => "==",
            Self::NotEqual => "!=",
            Self::And => "&&",
            Self::Or => "||",
        }
    }

    /// Whether the result is an `int` that is 0 or 1.
    pub fn is_boolean(self) -> bool {
        self >= Self::Less
    }
}

/// The operands of arithmetic and comparisons, and the two branches of `Conditional`, have the same promoted type.
/// Shift operands are promoted separately; conditions and the operands of `Not`, `And` and `Or` may have any type.
/// `And`, `Or` and `Conditional` short-circuit, so an unevaluated operand causes no undefined behaviour.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    Constant(i128, IntType),
    Variable(VarId, IntType),
    Convert(IntType, Rc<Expr>),
    Unary(UnaryOp, Rc<Expr>),
    /// A binary operation; the `IntType` is the result type.
    Binary(BinaryOp, IntType, Rc<Expr>, Rc<Expr>),
    Conditional(Rc<Expr>, Rc<Expr>, Rc<Expr>),
    /// A mathematical term over the symbols of the listed variables. Its values are within the range of the `IntType`.
    Exact(Term, IntType, Rc<[(VarId, IntType)]>),
}

impl Expr {
    pub fn from_int(value: i128) -> Self {
        Self::Constant(value, IntType::INT)
    }

    pub fn from_term(term: Term, ty: IntType, variables: &Variables) -> Self {
        let read_variables = iter_variables(&term).map(|variable| (variable, variables[variable].ty)).collect();
        Self::Exact(term, ty, read_variables)
    }

    pub fn get_type(&self) -> IntType {
        match self {
            Self::Constant(_, ty) | Self::Variable(_, ty) | Self::Convert(ty, _) | Self::Binary(_, ty, ..) => *ty,
            Self::Exact(_, ty, _) => *ty,
            Self::Unary(UnaryOp::Not, _) => IntType::INT,
            Self::Unary(_, operand) | Self::Conditional(_, operand, _) => operand.get_type(),
        }
    }

    pub fn convert_to_type(self, ty: IntType) -> Self {
        match self {
            _ if self.get_type() == ty => self,
            Self::Constant(value, _) => Self::Constant(ty.convert_value(value), ty),
            _ => Self::Convert(ty, Rc::new(self)),
        }
    }

    /// Returns the type of the variable that `symbol` denotes in an `Exact` expression.
    pub(super) fn get_symbol_type(&self, symbol: Symbol) -> Option<IntType> {
        let Self::Exact(_, _, read_variables) = self else { return None };
        read_variables.iter().find(|(variable, _)| Some(*variable) == VarId::from_symbol(symbol)).map(|(_, ty)| *ty)
    }

    pub fn apply_promotion(self, int: IntType) -> Self {
        let ty = self.get_type().promote_to(int);
        self.convert_to_type(ty)
    }

    /// Builds `op operand`, inserting C's implicit conversions.
    pub fn make_unary(op: UnaryOp, operand: Self) -> Self {
        Self::make_target_unary(IntType::INT, op, operand)
    }

    /// Builds `left op right`, inserting C's implicit conversions.
    pub fn make_binary(op: BinaryOp, left: Self, right: Self) -> Self {
        Self::make_target_binary(IntType::INT, op, left, right)
    }

    /// Builds `condition ? then : otherwise`, inserting C's implicit conversions.
    pub fn make_conditional(condition: Self, then: Self, otherwise: Self) -> Self {
        Self::make_target_conditional(IntType::INT, condition, then, otherwise)
    }

    /// Like [`Self::make_unary`], on a target whose `int` is `int`; likewise the next two functions.
    pub fn make_target_unary(int: IntType, op: UnaryOp, operand: Self) -> Self {
        match op {
            UnaryOp::Not => Self::Unary(op, Rc::new(operand)).convert_to_type(int),
            UnaryOp::Negate | UnaryOp::Complement => Self::Unary(op, Rc::new(operand.apply_promotion(int))),
        }
    }

    pub fn make_target_binary(int: IntType, op: BinaryOp, left: Self, right: Self) -> Self {
        let (left, right) = match op {
            BinaryOp::And | BinaryOp::Or => (left, right),
            BinaryOp::ShiftLeft | BinaryOp::ShiftRight => (left.apply_promotion(int), right.apply_promotion(int)),
            _ => {
                let ty = left.get_type().get_target_common_type(right.get_type(), int);
                (left.convert_to_type(ty), right.convert_to_type(ty))
            }
        };
        let (ty, target_type) = if op.is_boolean() { (IntType::INT, int) } else { (left.get_type(), left.get_type()) };
        Self::Binary(op, ty, Rc::new(left), Rc::new(right)).convert_to_type(target_type)
    }

    pub fn make_target_conditional(int: IntType, condition: Self, then: Self, otherwise: Self) -> Self {
        let ty = then.get_type().get_target_common_type(otherwise.get_type(), int);
        Self::Conditional(Rc::new(condition), Rc::new(then.convert_to_type(ty)), Rc::new(otherwise.convert_to_type(ty)))
    }

    /// Calls `visit` for each occurrence of a variable.
    pub fn visit_variables(&self, visit: &mut impl FnMut(VarId)) {
        match self {
            Self::Constant(..) => {}
            Self::Variable(variable, _) => visit(*variable),
            Self::Convert(_, operand) | Self::Unary(_, operand) => operand.visit_variables(visit),
            Self::Binary(_, _, left, right) => [left, right].iter().for_each(|e| e.visit_variables(visit)),
            Self::Conditional(c, a, b) => [c, a, b].iter().for_each(|e| e.visit_variables(visit)),
            Self::Exact(_, _, read_variables) => read_variables.iter().for_each(|(variable, _)| visit(*variable)),
        }
    }

    /// Returns the number of `&`, `|` and `^` operators in the expression.
    pub fn count_bitwise_operations(&self) -> usize {
        match self {
            Self::Constant(..) | Self::Variable(..) | Self::Exact(..) => 0,
            Self::Convert(_, operand) | Self::Unary(_, operand) => operand.count_bitwise_operations(),
            Self::Binary(op, _, left, right) => {
                let is_bitwise = matches!(op, BinaryOp::BitAnd | BinaryOp::BitOr | BinaryOp::BitXor);
                usize::from(is_bitwise) + left.count_bitwise_operations() + right.count_bitwise_operations()
            }
            Self::Conditional(c, a, b) => {
                c.count_bitwise_operations() + a.count_bitwise_operations() + b.count_bitwise_operations()
            }
        }
    }

    /// Substitutes each variable for which `replace` returns an expression, which must have the variable's type.
    pub fn substitute_variables(&self, replace: &impl Fn(VarId) -> Option<Self>) -> Self {
        let substitute_operand = |operand: &Rc<Self>| Rc::new(operand.substitute_variables(replace));
        match self {
            Self::Constant(..) => self.clone(),
            Self::Variable(variable, _) => replace(*variable).unwrap_or_else(|| self.clone()),
            Self::Convert(ty, operand) => Self::Convert(*ty, substitute_operand(operand)),
            Self::Unary(op, operand) => Self::Unary(*op, substitute_operand(operand)),
            Self::Binary(op, ty, left, right) => {
                Self::Binary(*op, *ty, substitute_operand(left), substitute_operand(right))
            }
            Self::Conditional(c, a, b) => {
                Self::Conditional(substitute_operand(c), substitute_operand(a), substitute_operand(b))
            }
            Self::Exact(term, ty, _) => {
                let mut read_variables = Vec::new();
                let mut translator = ExprTranslator::new(true, |variable: VarId, ty: IntType| {
                    read_variables.push((variable, ty));
                    variable.to_symbol(&ty.get_range()).into()
                });
                let replace_variable = |variable, ty| replace(variable).unwrap_or(Self::Variable(variable, ty));
                let term =
                    term.substitute_symbols(|symbol| {
                        Some(translator.translate_value(&replace_variable(
                            VarId::from_symbol(symbol)?,
                            self.get_symbol_type(symbol)?,
                        )))
                    });
                Self::Exact(term, *ty, read_variables.into())
            }
        }
    }
}
