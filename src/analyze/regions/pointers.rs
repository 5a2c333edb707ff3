//! Translates expressions: a pointer becomes a tag and an offset, which is a mathematical integer.

use std::rc::Rc;

use super::builder::{Builder, HavocMeaning, make_translator};
use super::layout::{Origin, PointerVariables, Scalar, Tag};
use crate::algebra::{Formula, Term};
use crate::ir::{BinaryOp, Expr, IntType, ObjectId, Pointer, UnaryOp};

/// The terms are not simplified, so that they stay valid while the operation changes memory.
#[derive(Clone, Debug)]
pub struct PointerValue {
    /// A constant or a tag variable.
    pub tag: Term,
    pub offset: Term,
}

impl PointerValue {
    pub fn from_tag(tag: Tag) -> Self {
        Self { tag: tag.to_term(), offset: Term::make_zero() }
    }
}

fn is_pointer(expr: &Expr) -> bool {
    expr.get_type() == IntType::POINTER
}

impl Builder<'_> {
    pub fn read_pointer(&self, variables: PointerVariables) -> PointerValue {
        PointerValue { tag: self.get_term(variables.tag), offset: self.get_term(variables.offset) }
    }

    pub fn assign_pointer(&mut self, target: PointerVariables, value: &PointerValue) {
        self.assign_term(target.offset, &value.offset);
        self.assign_tag(target.tag, &value.tag);
    }

    pub fn havoc_scalar(&mut self, target: Scalar) {
        match target {
            Scalar::Integer(variable) => self.havoc_integer(variable),
            Scalar::Pointer(variables) => self.assign_pointer(variables, &PointerValue::from_tag(Tag::UNKNOWN)),
        }
    }

    /// Returns an equivalent of the integer `expr` without pointers. A pointer `expr` gives its truth value.
    pub fn translate_integer(&mut self, expr: &Expr) -> Expr {
        if is_pointer(expr) {
            return self.compare_pointers(BinaryOp::NotEqual, expr, &Expr::NULL);
        }
        let mut translate = |operand: &Expr| Rc::new(self.translate_integer(operand));
        match expr {
            Expr::Constant(..) | Expr::Variable(..) | Expr::Exact(..) => expr.clone(),
            Expr::Binary(op @ (BinaryOp::Equal | BinaryOp::NotEqual), _, left, right) if is_pointer(left) => {
                self.compare_pointers(*op, left, right)
            }
            Expr::Convert(ty, operand) => {
                let converted = Expr::Convert(*ty, translate(operand));
                self.has_malformed_pointer |= *ty != IntType::BOOL && is_pointer(operand);
                converted
            }
            Expr::Unary(op @ (UnaryOp::Not | UnaryOp::Negate | UnaryOp::Complement), operand) => {
                Expr::Unary(*op, translate(operand))
            }
            Expr::Binary(op, ty, left, right) => {
                let result = Expr::Binary(*op, *ty, translate(left), translate(right));
                self.has_malformed_pointer |= is_pointer(left) && !matches!(op, BinaryOp::And | BinaryOp::Or);
                result
            }
            Expr::Conditional(c, a, b) => Expr::Conditional(translate(c), translate(a), translate(b)),
        }
    }

    /// Returns the value of the integer operand `expr`, and reports the failures of its evaluation. The execution
    /// continues after them, because the operand may be one that is not evaluated.
    pub fn evaluate_integer(&mut self, expr: &Expr) -> Term {
        let get_constant = |id| Some(Expr::Constant(self.facts.get_constant(id)?, self.get_type(id)));
        let expr = expr.substitute_variables(&get_constant);
        let expr = self.translate_integer(&expr);
        let (value, requirements) = {
            let mut translator = make_translator(&self.layout.program);
            (translator.translate_value(&expr), translator.requirements)
        };
        for (failure, requirement) in requirements {
            if self.source.property.observes(failure) {
                self.assert_condition(&requirement, super::Obligation::Check(self.node, failure));
            }
        }
        value
    }

    fn compare_pointers(&mut self, op: BinaryOp, left: &Expr, right: &Expr) -> Expr {
        let equality = Expr::Binary(BinaryOp::Equal, IntType::INT, left.clone().into(), right.clone().into());
        let (left, right) = (self.evaluate_pointer(left), self.evaluate_pointer(right));
        let may_be_non_null = self.test_same_tag(&left, &right, |tag| tag.is_exact() && tag != Tag::NULL);
        let is_equal = self
            .test_same_tag(&left, &right, |tag| tag == Tag::NULL)
            .or(&may_be_non_null.and(&left.offset.make_equality(&right.offset)));
        let is_equal = is_equal.or(&self.make_inexact_outcome(&left, &right, HavocMeaning::Expression(equality)));
        let result = Term::make_indicator(&if op == BinaryOp::Equal { is_equal } else { is_equal.not() });
        Expr::from_term(result, IntType::INT, &self.layout.program.variables)
    }

    /// Returns the condition that both pointers have the same tag, and that it satisfies `is_selected`.
    pub fn test_same_tag(&self, left: &PointerValue, right: &PointerValue, is_selected: fn(Tag) -> bool) -> Formula {
        let has_tag = |pointer: &PointerValue, tag| self.test_tag(&pointer.tag, |value| value == tag);
        let tags = self.facts.get_tags(&left.tag).into_iter().filter(|tag| is_selected(*tag));
        Formula::make_disjunction(tags.map(|tag| has_tag(left, tag).and(&has_tag(right, tag))))
    }

    /// Returns a condition that is false if both pointers are exact, and is otherwise arbitrary.
    pub fn make_inexact_outcome(
        &mut self,
        left: &PointerValue,
        right: &PointerValue,
        meaning: HavocMeaning,
    ) -> Formula {
        let is_inexact = [left, right].map(|pointer| self.test_tag(&pointer.tag, |tag| !tag.is_exact()));
        let is_inexact = Formula::make_disjunction(is_inexact);
        if is_inexact.is_false() { is_inexact } else { is_inexact.and(&self.make_arbitrary_condition(meaning)) }
    }

    pub fn evaluate_pointer(&mut self, expr: &Expr) -> PointerValue {
        let pointer = self.evaluate_address(expr);
        let is_null = self.test_tag(&pointer.tag, |tag| tag == Tag::NULL);
        if !matches!(expr, Expr::Binary(..)) || is_null.is_false() {
            return pointer;
        }
        let tag = self.allocate_scratch_variable(IntType::INT);
        self.assign_tag(tag, &pointer.tag);
        let is_displaced = is_null.and(&pointer.offset.make_nonzero_test());
        self.emit_if(&is_displaced, |this| this.assign_tag(tag, &Tag::INVALID.to_term()));
        PointerValue { tag: self.get_term(tag), ..pointer }
    }

    /// Like `evaluate_pointer`, but the result may be `Tag::NULL` with any offset.
    pub fn evaluate_address(&mut self, expr: &Expr) -> PointerValue {
        match expr {
            Expr::Constant(value, _) => self.evaluate_constant_pointer(Pointer::from_value(*value)),
            Expr::Variable(variable, _) if let Scalar::Pointer(parts) = self.layout.resolve_variable(*variable) => {
                self.read_pointer(parts)
            }
            Expr::Binary(BinaryOp::Add, _, base, byte_count) => {
                let base = self.evaluate_address(base);
                PointerValue { offset: &base.offset + &self.evaluate_byte_count(byte_count), ..base }
            }
            Expr::Conditional(condition, then, otherwise) => {
                let [tag, offset] = [IntType::INT, IntType::UNBOUNDED].map(|ty| self.allocate_scratch_variable(ty));
                let result = PointerVariables { tag, offset };
                let select = |this: &mut Self, operand| {
                    let value = this.evaluate_pointer(operand);
                    this.assign_pointer(result, &value);
                };
                let condition = self.evaluate_integer(condition).make_nonzero_test();
                self.emit_if_else(&condition, |this| select(this, then), |this| select(this, otherwise));
                self.read_pointer(result)
            }
            _ => {
                self.has_malformed_pointer = true;
                PointerValue::from_tag(Tag::UNKNOWN)
            }
        }
    }

    fn evaluate_byte_count(&mut self, expr: &Expr) -> Term {
        match expr {
            Expr::Constant(value, ty) => Term::from_constant(IntType { signed: true, ..*ty }.convert_value(*value)),
            Expr::Convert(_, index) if !is_pointer(index) => self.evaluate_integer(index),
            Expr::Binary(BinaryOp::Multiply, _, left, right) => {
                &self.evaluate_byte_count(left) * &self.evaluate_byte_count(right)
            }
            _ => {
                self.has_malformed_pointer = true;
                Term::make_zero()
            }
        }
    }

    pub fn evaluate_constant_pointer(&mut self, Pointer { object, offset }: Pointer) -> PointerValue {
        let tag = match object {
            ObjectId::NULL if offset == 0 => Tag::NULL,
            ObjectId::NULL | ObjectId::INVALID => Tag::INVALID,
            ObjectId::ABSOLUTE => Tag::ABSOLUTE,
            _ => match self.source.memory.objects.get(object).filter(|object| object.size.is_some()) {
                Some(definition) => self.layout.resolve_region(Origin::Static(object), &definition.name),
                None => Tag::UNKNOWN,
            },
        };
        PointerValue { tag: tag.to_term(), offset: Term::from_constant(offset) }
    }
}
