//! C types, with only the distinctions that affect values and sizes.

use std::rc::Rc;

use super::compatibility::Rank;
use super::expressions::fold_constant;
use super::layout::{LayoutAttributes, RecordLayout};
use super::{Lowerer, ObjectKey};
use crate::ir::{BinaryOp, Expr, IntType, VarId};

/// The compiler setting that an integer type depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Fixed,
    DataModel,
    PlainChar,
    /// An enumeration that is `unsigned` in gcc and `int` in CBMC.
    Enumeration,
    /// The integer flag that models a mutex; not an integer type in the source.
    Mutex,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Void,
    Int(IntType, Origin),
    /// A floating-point type, with its size in bytes if known.
    Float(Option<i128>),
    Pointer(Rc<Type>),
    /// The element type and the length, which is a constant or a temporary if known.
    Array(Rc<Type>, Option<Expr>),
    /// An index into the table of structs and unions.
    Record(usize),
    Function(Rc<Signature>),
    /// Any other type, including unmodelled integer types.
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Type {
    pub kind: Kind,
    pub is_const: bool,
    /// Whether accesses are never modelled: the type is atomic or unknown.
    pub is_volatile: bool,
    /// Whether the type is `volatile`-qualified. Always false under `VolatileReads::Memory`.
    pub has_volatile_qualifier: bool,
    /// Whether it is the type of an lvalue with static storage or a constant address.
    pub has_static_address: bool,
    /// Whether an attribute changes its alignment.
    pub is_realigned: bool,
    /// The alignment that a `typedef` gives it.
    pub typedef_attributes: LayoutAttributes,
    /// The size in bytes of a scalar of [`Kind::Unknown`], if known.
    pub opaque_size: Option<u8>,
    /// The rank of an integer type that a declaration or a type name specifies. `None` for that of a computed value.
    pub rank: Option<Rank>,
}

#[derive(Debug)]
pub struct Signature {
    pub result: Type,
    pub parameters: Vec<Parameter>,
    /// Whether calls convert their arguments to the types of `parameters`.
    pub is_prototype: bool,
}

impl Signature {
    pub fn count_parameters(&self) -> usize {
        self.parameters.iter().filter(|parameter| !matches!(parameter.ty.kind, Kind::Void)).count()
    }
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: Option<(Rc<str>, ObjectKey)>,
    pub ty: Type,
}

/// A struct or union.
#[derive(Default)]
pub struct Record {
    /// The type of each member by name, including the members of anonymous members.
    pub members: rustc_hash::FxHashMap<Rc<str>, Type>,
    /// The member names of a struct in order, with `None` for unnamed members. Empty for a union.
    pub member_order: Vec<Option<Rc<str>>>,
    /// The type of each bit-field that can be a variable if the struct is split. It has exactly the field's bits.
    pub bit_field_types: rustc_hash::FxHashMap<Rc<str>, IntType>,
    pub layout: Option<RecordLayout>,
}

impl From<Kind> for Type {
    fn from(kind: Kind) -> Self {
        Self {
            kind,
            is_const: false,
            is_volatile: false,
            has_volatile_qualifier: false,
            has_static_address: false,
            is_realigned: false,
            typedef_attributes: LayoutAttributes::default(),
            opaque_size: None,
            rank: None,
        }
    }
}

impl From<IntType> for Type {
    fn from(ty: IntType) -> Self {
        Kind::Int(ty, Origin::Fixed).into()
    }
}

impl Type {
    /// Returns the type of an unknown object, whose reads may have side effects.
    pub fn make_unknown_object() -> Self {
        Self { is_volatile: true, ..Kind::Unknown.into() }
    }

    pub fn into_pointer(self) -> Self {
        Kind::Pointer(Rc::new(Self { has_static_address: false, ..self })).into()
    }

    pub fn into_array(self, length: Option<Expr>) -> Self {
        Kind::Array(Rc::new(self), length).into()
    }

    /// Adds the qualifiers of `other`. For an array, they also apply to the element type.
    pub fn add_qualifiers(mut self, other: &Self) -> Self {
        if let Kind::Array(element, _) = &mut self.kind {
            *element = Rc::new(Self::clone(element).add_qualifiers(other));
        }
        self.is_const |= other.is_const;
        self.is_volatile |= other.is_volatile;
        self.has_volatile_qualifier |= other.has_volatile_qualifier;
        self
    }

    /// Removes `const` and `volatile`, for an array also from the element type.
    pub fn remove_qualifiers(mut self) -> Self {
        if let Kind::Array(element, _) = &mut self.kind {
            *element = Rc::new(Self::clone(element).remove_qualifiers());
        }
        Self { is_const: false, has_volatile_qualifier: false, ..self }
    }

    /// Returns the type after array-to-pointer and function-to-pointer decay.
    pub fn to_decayed(&self) -> Self {
        match &self.kind {
            Kind::Array(element, _) => Kind::Pointer(element.clone()).into(),
            Kind::Function(_) => self.clone().into_pointer(),
            _ => self.clone(),
        }
    }

    pub fn as_int(&self) -> Option<IntType> {
        if let Kind::Int(ty, _) = self.kind { Some(ty) } else { None }
    }

    pub fn get_origin(&self) -> Origin {
        if let Kind::Int(_, origin) = self.kind { origin } else { Origin::Fixed }
    }

    pub fn is_array(&self) -> bool {
        matches!(self.kind, Kind::Array(..))
    }

    /// Returns the pointee type of a pointer or the element type of an array.
    pub fn get_target_type(&self) -> Option<&Self> {
        if let Kind::Pointer(target) | Kind::Array(target, _) = &self.kind { Some(target) } else { None }
    }

    /// Returns the innermost element type of an array, or `self` for any other type.
    pub fn get_leaf_type(&self) -> &Self {
        if let Kind::Array(element, _) = &self.kind { element.get_leaf_type() } else { self }
    }

    /// Returns the number of innermost elements: 1 for a non-array type, `None` if a length is unknown.
    pub fn count_elements(&self) -> Option<Expr> {
        let Kind::Array(element, length) = &self.kind else { return Some(Expr::from_int(1)) };
        let length = length.clone()?;
        if !element.is_array() {
            return Some(length);
        }
        let wide_length = length.convert_to_type(IntType::UNSIGNED_LONG_LONG);
        Some(narrow_constant(fold_constant(Expr::make_binary(
            BinaryOp::Multiply,
            wide_length,
            element.count_elements()?,
        ))))
    }

    /// Whether it is an array, or derived from one by pointers.
    pub fn has_array(&self) -> bool {
        std::iter::successors(Some(self), |ty| ty.get_target_type()).any(Self::is_array)
    }

    /// Whether it is an array whose size is known only at run time.
    pub fn has_variable_size(&self) -> bool {
        matches!(&self.kind, Kind::Array(element, length) if matches!(length, Some(Expr::Variable(..))) || element.has_variable_size())
    }

    /// Returns the temporaries that store the lengths of the variable-length arrays in this type.
    pub fn list_length_variables(&self) -> Vec<VarId> {
        std::iter::successors(Some(self), |ty| ty.get_target_type())
            .filter_map(|ty| match ty.kind {
                Kind::Array(_, Some(Expr::Variable(length, _))) => Some(length),
                _ => None,
            })
            .collect()
    }
}

/// Converts `number` to `int` if it is a constant in that range, since narrower bit widths are cheaper to solve.
pub fn narrow_constant(number: Expr) -> Expr {
    match number {
        Expr::Constant(value, _) if IntType::INT.contains_value(value) => Expr::from_int(value),
        _ => number,
    }
}

impl Lowerer<'_> {
    pub(super) fn get_member_type(&self, record: &Type, name: &str) -> Type {
        let Kind::Record(index) = record.kind else { return Type::make_unknown_object() };
        let member = self.records[index].members.get(name).cloned();
        member.map_or_else(Type::make_unknown_object, |member| Type {
            has_static_address: record.has_static_address,
            ..member.add_qualifiers(record)
        })
    }
}
