//! Scalar promotion: an integer field in memory becomes a variable at the accesses that are known to denote it.
//!
//! Other accesses stay opaque. So each opaque operation reads every promoted variable, and one with effects writes it.

use std::rc::Rc;

use lang_c::ast::{BinaryOperator, Expression, UnaryOperator};
use lang_c::span::Node;
use rustc_hash::FxHashMap;

use super::Lowerer;
use super::lvalues::Lvalue;
use super::types::Origin;
use crate::ir::{IntType, Op, Span, Storage, Variable};

/// The accesses that a points-to analysis has resolved.
#[derive(Clone, Debug, Default)]
pub struct Promotion {
    /// The type of each field, which its first access determines if it is `None`. The fields do not overlap.
    pub field_types: Vec<Option<IntType>>,
    /// Maps the span of an access path that is always valid to the index of its field.
    pub accesses: FxHashMap<Span, usize>,
}

/// Whether `expression` is a name followed by dereferences, members and literal indices. Its evaluation has no effect.
pub fn is_access_path(expression: &Node<Expression>) -> bool {
    match &expression.node {
        Expression::Identifier(_) => true,
        Expression::Member(member) => is_access_path(&member.node.expression),
        Expression::UnaryOperator(unary) => {
            unary.node.operator.node == UnaryOperator::Indirection && is_access_path(&unary.node.operand)
        }
        Expression::BinaryOperator(binary) => {
            binary.node.operator.node == BinaryOperator::Index
                && matches!(binary.node.rhs.node, Expression::Constant(_))
                && is_access_path(&binary.node.lhs)
        }
        _ => false,
    }
}

impl Lowerer<'_> {
    /// Creates the variables first and by index, so that they correspond between two versions of a program.
    pub(super) fn declare_promoted_variables(&mut self) {
        for (index, ty) in self.flags.promotion.field_types.iter().enumerate() {
            let storage = Storage::Static { initial: None, exported: false };
            let variable = ty.map(|ty| Variable { storage, ..Variable::make_scalar(format!("%field{index}"), ty) });
            self.output.promoted_variables.push(variable.map(|variable| self.output.program.add_variable(variable)));
        }
    }

    /// Returns the variable that `expression` denotes, if it is a promoted access. `lower` lowers it as memory.
    pub(super) fn find_promoted_lvalue(
        &mut self,
        expression: &Node<Expression>,
        lower: impl FnOnce(&mut Self) -> Lvalue,
    ) -> Option<Lvalue> {
        let accesses = Some(&self.flags.promotion.accesses).filter(|accesses| !accesses.is_empty())?;
        let index = *accesses.get(&self.get_unparenthesized_span(expression))?;
        // Any other lvalue is a variable already, which has no alias in memory.
        let (Lvalue::Memory { ty, .. }, _) = self.run_on_temporary_graph(lower) else { return None };
        let int_type = ty.as_int().filter(|_| !ty.is_volatile && !ty.has_volatile_qualifier)?;
        let field_type = *self.flags.promotion.field_types[index].get_or_insert(int_type);
        // The offsets and the object sizes depend on the widths of all types.
        self.record_type_dependency(Origin::DataModel);
        self.output.promoted_variables[index]
            .filter(|_| field_type == int_type)
            .map(|variable| Lvalue::Variable(variable, ty))
    }

    pub(super) fn add_promoted_effects(&mut self) {
        let variables: Vec<_> = self.output.promoted_variables.iter().flatten().copied().collect();
        let functions = self.output.program.functions.values_mut().filter(|_| !variables.is_empty());
        for edge in functions.flat_map(|function| function.edges.values_mut().flatten()) {
            if let Op::Opaque(opaque) = &mut edge.op {
                let opaque = Rc::make_mut(opaque);
                opaque.reads.extend(&variables);
                opaque.writes.extend(variables.iter().filter(|_| opaque.has_effects));
            }
        }
    }
}
