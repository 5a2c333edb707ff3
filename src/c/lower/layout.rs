//! Sizes, alignments and member offsets, by gcc's rules for the target.

use std::rc::Rc;

use super::Lowerer;
use super::expressions::fold_constant;
use super::types::{Kind, Type};
use crate::ir::{BinaryOp, Expr, IntType, Span};

/// All values are in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub size: u64,
    pub alignment: u64,
    /// The size of the largest scalar in the type. Under ILP32, CBMC aligns to it and gcc does not.
    pub natural_alignment: u64,
    /// True if the size follows from the widths of the scalar types alone, which a guard can assert.
    pub is_portable: bool,
}

/// The effect of `packed`, `aligned` and `_Alignas`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LayoutAttributes {
    pub is_packed: bool,
    pub alignment: Option<u64>,
    /// True for an attribute or an alignment that is not modelled.
    pub is_unknown: bool,
}

impl LayoutAttributes {
    pub fn add_attributes(&mut self, other: Self) {
        self.is_packed |= other.is_packed;
        self.alignment = self.alignment.max(other.alignment);
        self.is_unknown |= other.is_unknown;
    }
}

/// The position of a bit-field, relative to the byte that contains its lowest bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BitField {
    pub shift: u8,
    pub width: u8,
}

/// A member as it is declared.
pub struct MemberDeclaration {
    pub name: Option<Rc<str>>,
    pub ty: Type,
    /// The width of a bit-field, or `Some(None)` if that width is not known.
    pub width: Option<Option<u8>>,
    pub attributes: LayoutAttributes,
}

/// A named member, or an anonymous struct or union, with its position.
#[derive(Clone, Debug)]
pub struct Member {
    pub name: Option<Rc<str>>,
    pub ty: Type,
    pub offset: u64,
    pub bit_field: Option<BitField>,
}

/// The layout of a struct or union.
pub struct RecordLayout {
    pub layout: Layout,
    pub members: Vec<Member>,
    pub is_union: bool,
}

impl Lowerer<'_> {
    pub(super) fn compute_layout(&self, ty: &Type) -> Option<Layout> {
        let target = self.syntax.target;
        let make_scalar_layout = |size: u64| Layout {
            size,
            alignment: size.next_power_of_two().min(target.max_scalar_alignment.into()),
            natural_alignment: size.next_power_of_two(),
            is_portable: size <= 8,
        };
        let layout = match &ty.kind {
            _ if ty.typedef_attributes.is_unknown => return None,
            Kind::Int(int, _) => make_scalar_layout(int.bits.div_ceil(8).into()),
            Kind::Float(size) => make_scalar_layout((*size)?.try_into().ok()?),
            Kind::Pointer(_) => make_scalar_layout(target.pointer_size.into()),
            Kind::Array(element, length) => {
                let element = self.compute_layout(element)?;
                let size = element.size.checked_mul(length.as_ref()?.evaluate_constant()?.try_into().ok()?)?;
                self.get_size_type(true).contains_value(size.into()).then_some(Layout { size, ..element })?
            }
            Kind::Record(record) => self.records[*record].layout.as_ref()?.layout,
            Kind::Unknown => Layout { is_portable: false, ..make_scalar_layout(ty.opaque_size?.into()) },
            Kind::Void | Kind::Function(_) => return None,
        };
        let alignment = ty.typedef_attributes.alignment.unwrap_or(layout.alignment);
        Some(Layout { alignment, is_portable: layout.is_portable && !ty.is_realigned, ..layout })
    }

    /// Lays out a struct or union whose definition is at `span`.
    pub(super) fn compute_record_layout(
        &self,
        declarations: Vec<MemberDeclaration>,
        is_union: bool,
        attributes: LayoutAttributes,
        span: Span,
    ) -> Option<RecordLayout> {
        let pack_limit = self.extensions.find_pack_limit(span)?;
        let is_portable = attributes == LayoutAttributes::default();
        let mut record = Layout { size: 0, alignment: 1, natural_alignment: 1, is_portable };
        let (mut members, mut end_bit, mut unnamed_alignment) = (Vec::new(), 0u128, 1);
        for MemberDeclaration { name, ty, width, attributes: own_attributes } in declarations {
            let layout = match &ty.kind {
                Kind::Array(element, None) => Layout { size: 0, is_portable: false, ..self.compute_layout(element)? },
                _ => self.compute_layout(&ty)?,
            };
            let is_packed = attributes.is_packed || own_attributes.is_packed;
            // For a bit-field, `#pragma pack` overrides the attribute `packed`.
            let is_unaligned = is_packed && (width.is_none() || pack_limit.is_none());
            let alignment = if is_unaligned { 1 } else { layout.alignment };
            let alignment = alignment.max(own_attributes.alignment.unwrap_or(1)).min(pack_limit.unwrap_or(u64::MAX));
            let first_free_bit = if is_union { 0 } else { end_bit };
            let align_to = |bytes: u64| first_free_bit.next_multiple_of(8 * u128::from(bytes));
            let width = match width {
                Some(_) if own_attributes.alignment.is_some() || ty.typedef_attributes.alignment.is_some() => {
                    return None;
                }
                Some(width) => Some(width?),
                None => None,
            };
            let bit_count = width.map_or(8 * u128::from(layout.size), u128::from);
            let start_bit = match width {
                _ if attributes.is_unknown || own_attributes.is_unknown => return None,
                None => align_to(alignment),
                Some(0) => align_to(layout.alignment),
                Some(_) if is_packed || pack_limit.is_some() || self.syntax.target.max_scalar_alignment == 1 => {
                    first_free_bit
                }
                // A bit-field lies within one aligned object of its declared type.
                Some(_) if first_free_bit % (8 * u128::from(alignment)) + bit_count > 8 * u128::from(layout.size) => {
                    align_to(alignment)
                }
                Some(_) => first_free_bit,
            };
            end_bit = end_bit.max(start_bit + bit_count);
            record.is_portable &= layout.is_portable
                && name.is_some()
                && width.is_none()
                && start_bit == first_free_bit
                && start_bit == align_to(layout.natural_alignment);
            record.natural_alignment = record.natural_alignment.max(layout.natural_alignment);
            if name.is_none() && width.is_some() {
                unnamed_alignment = unnamed_alignment.max(if width == Some(0) { layout.alignment } else { alignment });
                continue;
            }
            record.alignment = record.alignment.max(alignment);
            let bit_field = width.map(|width| BitField { shift: (start_bit % 8) as u8, width });
            members.push(Member { name, ty, offset: (start_bit / 8).try_into().ok()?, bit_field });
        }
        record.alignment = record.alignment.max(attributes.alignment.unwrap_or(1));
        let unpadded_size = u64::try_from(end_bit.div_ceil(8)).ok()?;
        record.size = unpadded_size.checked_next_multiple_of(record.alignment)?;
        record.is_portable &= record.size == unpadded_size && record.size.is_multiple_of(record.natural_alignment);
        // An unnamed bit-field does not align its struct on x86. Other ABIs differ.
        (self.syntax.target.is_x86 || unnamed_alignment <= record.alignment).then_some(RecordLayout {
            layout: record,
            members,
            is_union,
        })
    }

    pub(super) fn get_record_layout(&self, ty: &Type) -> Option<&RecordLayout> {
        if let Kind::Record(record) = ty.kind { self.records[record].layout.as_ref() } else { None }
    }

    /// Returns the index of the member `name` of `record`, preceded by those of the anonymous members that contain it.
    pub(super) fn find_member_path(&self, record: &Type, name: &str) -> Option<Vec<usize>> {
        self.get_record_layout(record)?.members.iter().enumerate().find_map(|(index, member)| match &member.name {
            Some(own_name) => (**own_name == *name).then(|| vec![index]),
            None => Some([vec![index], self.find_member_path(&member.ty, name)?].concat()),
        })
    }

    /// Returns the size of `ty`. Unless memory is modelled, only a portable size is known, since a rewrite must hold for
    /// every compiler that its guards accept.
    pub(super) fn compute_size(&self, ty: &Type) -> Option<Expr> {
        let size_type = self.get_size_type(false);
        let leaf =
            self.compute_layout(ty.get_leaf_type()).filter(|leaf| leaf.is_portable || self.flags.models_memory())?;
        let leaf_size = Expr::Constant(size_type.convert_value(leaf.size.into()), size_type);
        let count = ty.count_elements()?.convert_to_type(size_type);
        Some(fold_constant(Expr::make_target_binary(self.get_int_type(), BinaryOp::Multiply, count, leaf_size)))
    }

    pub(super) fn get_int_type(&self) -> IntType {
        IntType { bits: 8 * self.syntax.target.int_size, signed: true }
    }

    pub(super) fn get_char_type(&self) -> IntType {
        IntType { bits: 8, signed: self.syntax.target.is_char_signed }
    }

    pub(super) fn get_long_type(&self, signed: bool) -> IntType {
        IntType { bits: 8 * self.syntax.target.long_size, signed }
    }

    /// Returns `ptrdiff_t` if `signed`, and `size_t` otherwise.
    pub(super) fn get_size_type(&self, signed: bool) -> IntType {
        IntType { bits: 8 * self.syntax.target.pointer_size, signed }
    }

    /// Returns `value` as a constant of the target's `int`.
    pub(super) fn make_int(&self, value: i128) -> Expr {
        Expr::Constant(value, self.get_int_type())
    }

    pub(super) fn make_size(&self, bytes: u64) -> Expr {
        Expr::Constant(bytes.into(), self.get_size_type(false))
    }
}
