//! Flattens initializers into pairs of element index and value.

use lang_c::ast::{Designator, Expression, Initializer, InitializerListItem};
use lang_c::span::Node;

use super::Lowerer;
use super::expressions::Value;
use super::literals::decode_string_literal;
use super::types::{Kind, Origin, Type};
use crate::ir::{Expr, IntType, VarId};

/// An array with a larger designated index is demoted to memory, to bound the size of its initial value.
const MAX_DESIGNATED_INDEX: usize = 1 << 20;

pub enum ElementInitializer<'t> {
    Expression(&'t Node<Expression>),
    Number(i128),
}

/// Ascending element indices in the flattened object, each with its initializer.
pub type ElementInitializers<'t> = Vec<(usize, ElementInitializer<'t>)>;

fn get_constant_size(size: Option<Expr>) -> Option<usize> {
    size?.evaluate_constant()?.try_into().ok()
}

/// Returns the adjacent string literals if `initializer` is `"text"` or `{ "text" }` and `ty` is an array that it can
/// initialize.
fn find_string_initializer<'t>(ty: &Type, initializer: &'t Initializer) -> Option<&'t [String]> {
    let Kind::Array(element, _) = &ty.kind else { return None };
    match initializer {
        _ if !matches!(element.kind, Kind::Int(..) | Kind::Unknown) => None,
        Initializer::Expression(value) => match &value.node {
            Expression::StringLiteral(string_parts) => Some(&string_parts.node),
            _ => None,
        },
        Initializer::List(items) => match &items[..] {
            [only] if only.node.designation.is_empty() => find_string_initializer(ty, &only.node.initializer.node),
            _ => None,
        },
    }
}

impl Lowerer<'_> {
    /// Flattens the initializer `value`. If `ty` is an array without a length, sets the length from the initializer.
    pub(super) fn flatten_initializer<'t>(
        &mut self,
        ty: &mut Type,
        value: &'t Node<Initializer>,
    ) -> Option<ElementInitializers<'t>> {
        let mut elements = Vec::new();
        let extent = self.flatten_at_offset(ty, &value.node, 0, &mut elements)?;
        if let Kind::Array(element, length @ None) = &mut ty.kind {
            let stride = get_constant_size(element.count_elements()).filter(|&stride| stride > 0)?;
            *length = Some(Expr::from_int(extent.div_ceil(stride) as i128));
        }
        Some(elements)
    }

    /// Appends to `elements` the initializers of the subobject at `offset`, and returns the number of elements that
    /// they span.
    fn flatten_at_offset<'t>(
        &mut self,
        ty: &Type,
        value: &'t Initializer,
        offset: usize,
        elements: &mut ElementInitializers<'t>,
    ) -> Option<usize> {
        let capacity = get_constant_size(ty.count_elements()).unwrap_or(usize::MAX);
        if let Some(string_parts) = find_string_initializer(ty, value) {
            let bytes = decode_string_literal(string_parts).filter(|_| ty.get_leaf_type().as_int().is_some())?;
            let numbers = bytes.iter().take(capacity).map(|&byte| ElementInitializer::Number(byte.into()));
            elements.extend((offset..).zip(numbers));
            return Some(bytes.len());
        }
        match (&ty.kind, value) {
            (Kind::Array(element, _), Initializer::List(items)) => {
                self.flatten_initializer_list(element, items, offset, elements).filter(|&extent| extent <= capacity)
            }
            (Kind::Record(_), Initializer::List(_)) => Some(1),
            (Kind::Int(_, Origin::Mutex), _) => {
                elements.push((offset, ElementInitializer::Number(0)));
                (matches!(value, Initializer::List(_)) && self.is_all_zeros(value)).then_some(1)
            }
            (Kind::Int(..) | Kind::Float(_) | Kind::Pointer(_), Initializer::Expression(expression)) => {
                let is_elided_row = ty.as_int().is_some() && matches!(expression.node, Expression::StringLiteral(_));
                elements.push((offset, ElementInitializer::Expression(expression)));
                (!is_elided_row).then_some(1)
            }
            (Kind::Int(..), Initializer::List(items)) if items.len() == 1 => {
                self.flatten_at_offset(ty, &items[0].node.initializer.node, offset, elements)
            }
            _ => None,
        }
    }

    fn flatten_initializer_list<'t>(
        &mut self,
        element: &Type,
        items: &'t [Node<InitializerListItem>],
        offset: usize,
        elements: &mut ElementInitializers<'t>,
    ) -> Option<usize> {
        let stride =
            get_constant_size(element.count_elements()).filter(|stride| (1..=MAX_DESIGNATED_INDEX).contains(stride))?;
        let mut position = 0;
        for item in items {
            match &item.node.designation[..] {
                [] => {}
                [Node { node: Designator::Index(index), .. }] => {
                    let start = usize::try_from(self.evaluate_constant(index)?).ok()?.checked_mul(stride)?;
                    position = (position..=MAX_DESIGNATED_INDEX).contains(&start).then_some(start)?;
                }
                _ => return None,
            }
            let value = &item.node.initializer.node;
            let is_whole_element =
                matches!(value, Initializer::List(_)) || find_string_initializer(element, value).is_some();
            if is_whole_element && position % stride != 0 {
                return None;
            }
            let (ty, size) = if is_whole_element { (element, stride) } else { (element.get_leaf_type(), 1) };
            self.flatten_at_offset(ty, value, offset + position, elements)?;
            position += size;
        }
        Some(position)
    }

    pub(super) fn lower_element_values(&mut self, elements: &ElementInitializers, ty: IntType) -> Vec<(usize, Expr)> {
        let expressions = elements.iter().filter_map(|(_, source)| match source {
            ElementInitializer::Expression(expression) => Some(*expression),
            ElementInitializer::Number(_) => None,
        });
        let convert = |this: &mut Self, value, span| Value::Int(this.convert_to_int(value, ty, span));
        let mut values = self.evaluate_unsequenced(&Vec::from_iter(expressions), convert).into_iter();
        let element_values = elements.iter().filter_map(|(index, source)| match source {
            ElementInitializer::Number(number) => Some((*index, Expr::from_int(*number).convert_to_type(ty))),
            ElementInitializer::Expression(_) => Some((*index, values.next()?.0.as_scalar_mut()?.clone())),
        });
        element_values.collect()
    }

    /// Lowers the `initializer` of an object in memory, and returns the variables that it reads.
    pub(super) fn lower_memory_initializer(&mut self, initializer: &Node<Initializer>) -> Vec<VarId> {
        self.lower_memory_initializers([initializer])
    }

    pub(super) fn lower_memory_initializers<'t>(
        &mut self,
        list: impl IntoIterator<Item = &'t Node<Initializer>>,
    ) -> Vec<VarId> {
        fn collect_expressions<'t>(initializer: &'t Node<Initializer>, expressions: &mut Vec<&'t Node<Expression>>) {
            match &initializer.node {
                Initializer::Expression(expression) => expressions.push(expression),
                Initializer::List(items) => {
                    items.iter().for_each(|item| collect_expressions(&item.node.initializer, expressions))
                }
            }
        }
        let mut expressions = Vec::new();
        list.into_iter().for_each(|initializer| collect_expressions(initializer, &mut expressions));
        let values = self.lower_operands(expressions);
        self.collect_all_reads(values)
    }
}
