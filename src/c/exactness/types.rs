//! C types, with only the distinctions that the allowlist requires.

use std::rc::Rc;

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Void,
    Bool,
    Integer {
        byte_count: u8,
        is_signed: bool,
    },
    /// An enum without negative enumerators: `unsigned` for gcc, and `int` for CBMC.
    UnsignedEnum,
    Float {
        byte_count: u8,
    },
    Pointer(Rc<Type>),
    /// A pointer converted to an integer of its size. Its numeric value is not modelled.
    Address,
    Array {
        element: Rc<Type>,
        is_variable: bool,
    },
    /// An index into the table of structs and unions.
    Record(usize),
    Function(Rc<Signature>),
    /// The type of a construct that has been reported.
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Type {
    pub kind: Kind,
    pub is_const: bool,
    pub is_volatile: bool,
}

#[derive(Debug, PartialEq)]
pub struct Signature {
    pub result: Type,
    /// `None` without a prototype.
    pub parameters: Option<Vec<Type>>,
}

#[derive(Default)]
pub struct Record {
    /// The name and type of each member; the name is `None` for an anonymous member.
    pub members: Vec<(Option<String>, Type)>,
    /// Whether CBMC's layout may differ from the ABI's.
    pub has_inexact_layout: bool,
}

impl From<Kind> for Type {
    fn from(kind: Kind) -> Self {
        Self { kind, is_const: false, is_volatile: false }
    }
}

impl Type {
    pub const INT: Self =
        Self { kind: Kind::Integer { byte_count: 4, is_signed: true }, is_const: false, is_volatile: false };

    pub fn make_integer(byte_count: u8, is_signed: bool) -> Self {
        Kind::Integer { byte_count, is_signed }.into()
    }

    pub fn make_pointer(self) -> Self {
        Kind::Pointer(Rc::new(self)).into()
    }

    pub fn add_qualifiers(self, other: &Self) -> Self {
        Self { is_const: self.is_const || other.is_const, is_volatile: self.is_volatile || other.is_volatile, ..self }
    }

    pub fn is_integer(&self) -> bool {
        matches!(self.kind, Kind::Bool | Kind::Integer { .. } | Kind::UnsignedEnum)
    }

    pub fn is_unsigned_enum(&self) -> bool {
        self.kind == Kind::UnsignedEnum
    }

    /// Whether this is an integer type that is no wider than an enum.
    pub fn fits_enum(&self) -> bool {
        self.is_integer() && self.get_byte_count() <= Some(4)
    }

    pub fn is_float(&self) -> bool {
        matches!(self.kind, Kind::Float { .. })
    }

    pub fn is_arithmetic(&self) -> bool {
        self.is_integer() || self.is_float()
    }

    pub fn is_function(&self) -> bool {
        matches!(self.kind, Kind::Function(_))
    }

    pub fn is_signed(&self) -> bool {
        matches!(self.kind, Kind::Integer { is_signed: true, .. })
    }

    /// The size of an arithmetic type.
    pub fn get_byte_count(&self) -> Option<u8> {
        match self.kind {
            Kind::Bool => Some(1),
            Kind::UnsignedEnum => Some(4),
            Kind::Integer { byte_count, .. } | Kind::Float { byte_count } => Some(byte_count),
            _ => None,
        }
    }

    pub fn get_pointee(&self) -> Option<&Self> {
        match &self.kind {
            Kind::Pointer(pointee) => Some(pointee),
            _ => None,
        }
    }

    /// The element type of an array, with the array's qualifiers.
    pub fn get_element(&self) -> Option<Self> {
        match &self.kind {
            Kind::Array { element, .. } => Some(Self::clone(element).add_qualifiers(self)),
            _ => None,
        }
    }

    pub fn is_multidimensional(&self) -> bool {
        self.get_element().is_some_and(|element| element.get_element().is_some())
    }

    pub fn is_variably_modified(&self) -> bool {
        match &self.kind {
            Kind::Array { element, is_variable } => *is_variable || element.is_variably_modified(),
            Kind::Pointer(pointee) => pointee.is_variably_modified(),
            _ => false,
        }
    }

    /// Whether this is a pointer to a `const` type, at any level of indirection.
    pub fn has_const_pointee(&self) -> bool {
        self.get_pointee().is_some_and(|pointee| pointee.is_const || pointee.has_const_pointee())
    }

    /// Whether `predicate` holds for this type or for that of a subobject.
    pub fn contains_type(&self, records: &[Record], predicate: &impl Fn(&Self) -> bool) -> bool {
        predicate(self)
            || match &self.kind {
                Kind::Array { element, .. } => element.contains_type(records, predicate),
                Kind::Record(index) => {
                    records[*index].members.iter().any(|(_, member)| member.contains_type(records, predicate))
                }
                _ => false,
            }
    }

    /// Whether an object of this type has the type `prefix`, or its first member starts with it.
    pub fn starts_with(&self, records: &[Record], prefix: &Self) -> bool {
        self.kind == prefix.kind
            || matches!(self.kind, Kind::Record(index) if records[index].members.first().is_some_and(|(_, first)| first.starts_with(records, prefix)))
    }

    pub fn contains_pointer(&self, records: &[Record]) -> bool {
        self.contains_type(records, &|ty| ty.get_pointee().is_some())
    }

    pub fn find_member(&self, records: &[Record], name: &str) -> Option<Self> {
        let Kind::Record(index) = self.kind else { return None };
        let member = records[index].members.iter().find_map(|(member_name, ty)| match member_name {
            Some(member_name) => (member_name == name).then(|| ty.clone()),
            None => ty.find_member(records, name),
        });
        Some(member?.add_qualifiers(self))
    }

    /// The result of the usual arithmetic conversions.
    pub fn find_common_type(&self, other: &Self) -> Self {
        let get_rank = |ty: &Self| (ty.is_float(), ty.get_byte_count(), !ty.is_signed(), !ty.is_unsigned_enum());
        let candidates = [&Self::INT, self, other].into_iter();
        candidates.max_by_key(|ty| get_rank(ty)).map_or(Self::INT, |ty| ty.kind.clone().into())
    }
}
