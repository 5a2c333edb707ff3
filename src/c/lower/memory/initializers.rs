//! Resolves an initializer, with its designators and elided braces, to values at byte offsets.

use lang_c::ast::{Designator, Expression, Initializer, InitializerListItem};
use lang_c::span::Node;
use rustc_hash::FxHashMap;

use crate::c::lower::Lowerer;
use crate::c::lower::layout::BitField;
use crate::c::lower::literals::decode_string_literal;
use crate::c::lower::names::get_identifier_name;
use crate::c::lower::types::{Kind, Type};
use crate::ir::Expr;

/// An initializer that expands to more values, through range designators, is not modelled.
const MAX_VALUE_COUNT: usize = 1 << 20;

#[derive(Clone)]
pub struct Subobject {
    pub ty: Type,
    pub offset: u64,
    pub bit_field: Option<BitField>,
}

pub enum InitialValue<'t> {
    Expression(&'t Node<Expression>),
    /// The bytes of a string literal that fit its array.
    Bytes(Vec<u8>),
    /// This many bytes of an automatic union, beyond its initialized member. Compilers differ on whether they are 0.
    Unspecified(u64),
}

/// The explicitly initialized subobjects. A later one overlaps an earlier one only if it replaces all of it.
pub type InitialValues<'t> = Vec<(Subobject, InitialValue<'t>)>;

#[derive(Default)]
struct Resolution<'t> {
    values: InitialValues<'t>,
    is_static: bool,
    /// Maps the first bit of each value to its end.
    bit_ranges: std::collections::BTreeMap<u128, u128>,
    /// The initialized member of each union, by the union's offset and type.
    union_members: FxHashMap<(u64, usize), usize>,
}

/// The enclosing aggregates of the current subobject, each with the index of its current element or member.
type Path = Vec<(Subobject, usize)>;

impl Lowerer<'_> {
    /// Returns `None` if `initializer` is not modelled. If `ty` is an array without a length, sets that length.
    pub(super) fn resolve_initializer<'t>(
        &mut self,
        ty: &mut Type,
        initializer: &'t Initializer,
    ) -> Option<InitialValues<'t>> {
        self.resolve_with(ty, |this, root, resolution| this.resolve_subobject(root, initializer, resolution))
    }

    pub(super) fn resolve_initializer_list<'t>(
        &mut self,
        ty: &mut Type,
        items: &'t [Node<InitializerListItem>],
    ) -> Option<InitialValues<'t>> {
        self.resolve_with(ty, |this, root, resolution| this.resolve_list(root, items, resolution))
    }

    fn resolve_with<'t>(
        &mut self,
        ty: &mut Type,
        resolve: impl FnOnce(&mut Self, Subobject, &mut Resolution<'t>) -> Option<usize>,
    ) -> Option<InitialValues<'t>> {
        let mut resolution = Resolution { is_static: ty.has_static_address, ..Resolution::default() };
        let element_count = resolve(self, Subobject { ty: ty.clone(), offset: 0, bit_field: None }, &mut resolution)?;
        if let Kind::Array(_, length @ None) = &mut ty.kind {
            *length = Some(Expr::Constant(element_count.try_into().ok()?, self.get_size_type(false)));
        }
        // The initializer of a flexible array member enlarges its object.
        let size_in_bits = 8 * u128::from(self.compute_layout(ty)?.size);
        resolution.bit_ranges.values().all(|end| *end <= size_in_bits).then_some(resolution.values)
    }

    /// Adds the values of `object`, and returns the number of its elements that they span.
    fn resolve_subobject<'t>(
        &mut self,
        object: Subobject,
        initializer: &'t Initializer,
        resolution: &mut Resolution<'t>,
    ) -> Option<usize> {
        let expression = match initializer {
            Initializer::List(items) => return self.resolve_list(object, items, resolution),
            Initializer::Expression(expression) => expression,
        };
        let mut bit_count = match object.bit_field {
            Some(field) => Some(field.width.into()),
            None => self.compute_layout(&object.ty).map(|layout| 8 * u128::from(layout.size)),
        };
        let (value, element_count) = match (&object.ty.kind, &expression.node) {
            (Kind::Array(element, _), Expression::StringLiteral(parts)) if element.as_int()?.bits == 8 => {
                let mut bytes = decode_string_literal(&parts.node)?;
                let element_count = bytes.len();
                bytes.truncate((*bit_count.get_or_insert(8 * element_count as u128) / 8).try_into().ok()?);
                (InitialValue::Bytes(bytes), element_count)
            }
            (Kind::Array(..), _) => return None,
            _ => (InitialValue::Expression(expression), 1),
        };
        let start = 8 * u128::from(object.offset) + object.bit_field.map_or(0, |field| field.shift.into());
        let end = start + bit_count?;
        match resolution.bit_ranges.range(..end).next_back() {
            // It is unspecified whether a replaced initializer is evaluated, which matters unless it is constant.
            Some((&other_start, &other_end)) if other_end > start => {
                let is_scalar = self.get_scalar_type(&object.ty).is_some();
                (is_scalar && (other_start, other_end) == (start, end) && resolution.is_static).then_some(())?;
            }
            _ => _ = resolution.bit_ranges.insert(start, end),
        }
        resolution.values.push((object, value));
        (resolution.values.len() <= MAX_VALUE_COUNT).then_some(element_count)
    }

    fn resolve_list<'t>(
        &mut self,
        object: Subobject,
        items: &'t [Node<InitializerListItem>],
        resolution: &mut Resolution<'t>,
    ) -> Option<usize> {
        // A list resets its whole object, which would discard an earlier value in it.
        let start = 8 * u128::from(object.offset);
        if let (Some(layout), None) = (self.compute_layout(&object.ty), object.bit_field) {
            resolution.bit_ranges.range(start..start + 8 * u128::from(layout.size)).next().is_none().then_some(())?;
        }
        let is_aggregate = matches!(object.ty.kind, Kind::Array(..) | Kind::Record(_));
        match items {
            [only]
                if only.node.designation.is_empty()
                    && (!is_aggregate || is_string_for(&object.ty, &only.node.initializer.node)) =>
            {
                return self.resolve_subobject(object, &only.node.initializer.node, resolution);
            }
            [_, ..] if !is_aggregate => return None,
            _ => {}
        }
        let (mut path, mut element_count) = (vec![(object, 0)], 0);
        for item in items {
            let (designators, initializer) = (&item.node.designation[..], &item.node.initializer);
            let repeat_count = self.move_to_designated(&mut path, designators)?;
            if repeat_count > 1 && !resolution.is_static && self.has_side_effect_token(initializer.span) {
                return None;
            }
            for _ in 0..repeat_count {
                let depth = path.len();
                let mut subobject = self.get_current_subobject(&path)?;
                while self.has_elided_braces(&subobject.ty, &initializer.node)? {
                    path.push((subobject, 0));
                    subobject = self.get_current_subobject(&path)?;
                }
                (repeat_count == 1 || path.len() == depth).then_some(())?;
                for (parent, index) in &path {
                    if let (Kind::Record(record), Some(true)) =
                        (&parent.ty.kind, self.get_record_layout(&parent.ty).map(|layout| layout.is_union))
                    {
                        if !resolution.is_static && !resolution.union_members.contains_key(&(parent.offset, *record)) {
                            resolution.values.extend(self.find_union_tail(parent, *index));
                        }
                        let first_index = *resolution.union_members.entry((parent.offset, *record)).or_insert(*index);
                        (first_index == *index).then_some(())?;
                    }
                }
                self.resolve_subobject(subobject, &initializer.node, resolution)?;
                element_count = element_count.max(path[0].1 + 1);
                self.advance_path(&mut path);
            }
        }
        Some(element_count)
    }

    /// Moves `path` to the subobject of an item with `designators`. Returns the number of elements that they select.
    fn move_to_designated(&mut self, path: &mut Path, designators: &[Node<Designator>]) -> Option<usize> {
        while designators.is_empty() && path.len() > 1 && self.get_current_subobject(path).is_none() {
            path.pop();
            self.advance_path(path);
        }
        let mut repeat_count = 1;
        for (position, designator) in designators.iter().enumerate() {
            (repeat_count == 1).then_some(())?;
            match position {
                0 => path.truncate(1),
                _ => path.push((self.get_current_subobject(path)?, 0)),
            }
            let indices = match &designator.node {
                Designator::Member(name) => self.find_member_path(&path.last()?.0.ty, &get_identifier_name(name))?,
                Designator::Index(index) => vec![self.evaluate_constant(index)?.try_into().ok()?],
                Designator::Range(range) => {
                    let (first, last) =
                        (self.evaluate_constant(&range.node.from)?, self.evaluate_constant(&range.node.to)?);
                    repeat_count = (last - first + 1).try_into().ok().filter(|count| *count <= MAX_VALUE_COUNT)?;
                    vec![first.try_into().ok()?]
                }
            };
            for (depth, index) in indices.into_iter().enumerate() {
                if depth > 0 {
                    path.push((self.get_current_subobject(path)?, 0));
                }
                path.last_mut()?.1 = index;
            }
        }
        Some(repeat_count)
    }

    /// Returns `None` after the last element or member of the innermost aggregate.
    fn get_current_subobject(&self, path: &Path) -> Option<Subobject> {
        let (parent, index) = path.last()?;
        if let Kind::Array(element, length) = &parent.ty.kind {
            let is_within = length.as_ref().is_none_or(|length| length.evaluate_constant() > Some(*index as i128));
            let offset = self.compute_layout(element)?.size.checked_mul(*index as u64)?.checked_add(parent.offset)?;
            return is_within.then(|| Subobject { ty: Type::clone(element), offset, bit_field: None });
        }
        let member = self.get_record_layout(&parent.ty)?.members.get(*index)?;
        let is_modelled = member.bit_field.is_none_or(|field| field.count_bytes() <= 8 && member.ty.as_int().is_some());
        // An error rather than the end of the aggregate: an unknown type has no layout, so resolution fails on it.
        let ty = if is_modelled { member.ty.clone() } else { Kind::Unknown.into() };
        Some(Subobject {
            ty,
            offset: parent.offset + member.offset,
            bit_field: member.bit_field.filter(|_| is_modelled),
        })
    }

    /// Returns the bytes of `union` that its member `index` does not cover.
    fn find_union_tail<'t>(&self, union: &Subobject, index: usize) -> Option<(Subobject, InitialValue<'t>)> {
        let layout = self.get_record_layout(&union.ty)?;
        let member = layout.members.get(index)?;
        let covered = match member.bit_field {
            Some(field) => field.count_bytes().into(),
            None => self.compute_layout(&member.ty)?.size,
        };
        let tail = Subobject { offset: union.offset + covered, ..union.clone() };
        (covered < layout.layout.size).then(|| (tail, InitialValue::Unspecified(layout.layout.size - covered)))
    }

    fn advance_path(&self, path: &mut Path) {
        if let Some((parent, index)) = path.last_mut() {
            let union_layout = self.get_record_layout(&parent.ty).filter(|layout| layout.is_union);
            *index = union_layout.map_or(*index + 1, |layout| layout.members.len());
        }
    }

    /// Whether `initializer` belongs to the first element or member of an object of type `ty`, and not to all of it.
    /// `None` if its type is not known.
    fn has_elided_braces(&mut self, ty: &Type, initializer: &Initializer) -> Option<bool> {
        Some(match (&ty.kind, initializer) {
            (Kind::Array(..), Initializer::Expression(_)) => !is_string_for(ty, initializer),
            (Kind::Record(expected), Initializer::Expression(expression)) => {
                match self.run_unevaluated(|this| this.lower_lvalue(expression)).get_type().kind {
                    Kind::Unknown => return None,
                    Kind::Record(actual) => actual != *expected,
                    _ => true,
                }
            }
            _ => false,
        })
    }

    fn has_side_effect_token(&self, span: lang_c::span::Span) -> bool {
        let span = self.get_span(span);
        (span.first..=span.last).any(|token| self.can_start_side_effect(token))
    }
}

/// Whether `initializer` is a string literal for the character array `ty`.
fn is_string_for(ty: &Type, initializer: &Initializer) -> bool {
    matches!(&ty.kind, Kind::Array(element, _) if element.as_int().is_some())
        && matches!(initializer, Initializer::Expression(value) if matches!(value.node, Expression::StringLiteral(_)))
}
