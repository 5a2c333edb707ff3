//! Scalar replacement of struct variables: each member is declared as a separate object, named like `s.count`.
//!
//! The members share the struct's key, so all are demoted to memory if the struct is copied or any address within it is
//! taken. Members of unions and of anonymous members are always in memory.

use std::rc::Rc;

use lang_c::ast::{Designator, Initializer, InitializerListItem};
use lang_c::span::Node;

use super::compatibility::Rank;
use super::declarations::Object;
use super::initializers::ElementInitializer;
use super::lvalues::Lvalue;
use super::names::{Entity, get_identifier_name};
use super::types::{Kind, Origin, Type};
use super::{Lowerer, ObjectKey};
use crate::c::outline::get_base_identifier;
use crate::ir::IntType;

/// A struct with more members than this, including nested ones, is not split.
const MAX_MEMBER_COUNT: usize = 64;

/// A struct that is split into its members, or one of its members that is not an IR variable.
#[derive(Clone)]
pub struct SplitStruct {
    pub key: ObjectKey,
    pub path: Rc<str>,
    pub ty: Type,
}

impl Lowerer<'_> {
    /// Returns the member objects that replace `object`, or `None` if it cannot be split.
    pub(super) fn split_struct<'t>(&mut self, object: &Object<'t>) -> Option<Vec<Object<'t>>> {
        let is_self_referential = |initializer: &Node<Initializer>| self.contains_identifier(initializer, &object.name);
        if self.get_members(&object.ty).is_empty()
            || self.flags.memory_objects.contains(&object.key)
            || self.syntax.is_system_token(object.span.first)
            || object.initializer.is_some_and(is_self_referential)
        {
            return None;
        }
        let (mut pending, mut leaves) = (vec![(object.name.clone(), object.ty.clone(), object.initializer)], vec![]);
        for _ in 0..=MAX_MEMBER_COUNT {
            let Some((name, mut ty, initializer)) = pending.pop() else { return Some(leaves) };
            let members = self.get_members(&ty).to_vec();
            if members.is_empty() {
                // A constant has no key, so taking its address would not demote the other members.
                ty.is_const = false;
                let zero = if ty.is_array() { vec![] } else { vec![(0, ElementInitializer::Number(0))] };
                let elements = match initializer {
                    Some(initializer) => Some(self.flatten_initializer(&mut ty, initializer)?),
                    None => object.initializer.map(|_| zero),
                };
                leaves.push(Object { name, ty, initializer, elements, ..*object });
                continue;
            }
            let values = match initializer.map(|initializer| &initializer.node) {
                Some(Initializer::List(items)) => match_member_initializers(&members, items)?,
                Some(Initializer::Expression(_)) => return None,
                None => vec![None; members.len()],
            };
            for (member, value) in members.iter().zip(values).rev() {
                match member {
                    Some(member) => {
                        pending.push((format_member_path(&name, member), self.get_split_type(&ty, member), value))
                    }
                    None if initializer.is_some() => return None,
                    None => {}
                }
            }
        }
        None
    }

    /// Returns the type of a variable for a bit-field of `width` bits and type `declared`, if its values are promoted to `int`.
    pub(super) fn get_bit_field_type(&self, declared: &Type, width: u8) -> Option<IntType> {
        let Kind::Int(ty, Origin::Fixed) = declared.kind else { return None };
        let int_bits = self.get_int_type().bits;
        // An `IntType` of one bit converts like `_Bool`. Adjacent bit-fields are one memory location for threads.
        let is_exact =
            (2..int_bits).contains(&width) && ty.bits <= int_bits && declared.rank != Some(Rank::Enumeration);
        (is_exact && !self.flags.models_threads && !self.settings.optional_checks.conversion)
            .then_some(IntType { bits: width, ..ty })
    }

    /// Returns the type of the object for `member` of a split `record`.
    fn get_split_type(&self, record: &Type, member: &str) -> Type {
        let ty = self.get_member_type(record, member);
        let Kind::Record(index) = record.kind else { return ty };
        match self.records[index].bit_field_types.get(member) {
            Some(exact) => Type { kind: Kind::Int(*exact, Origin::Fixed), rank: None, ..ty },
            None => ty,
        }
    }

    fn get_members(&self, ty: &Type) -> &[Option<Rc<str>>] {
        if let Kind::Record(record) = ty.kind { &self.records[record].member_order } else { &[] }
    }

    pub(super) fn resolve_split_member(&mut self, record: &SplitStruct, member: &str, ty: Type) -> Lvalue {
        let path = format_member_path(&record.path, member);
        if let Some(&Entity::Variable(variable, _)) =
            self.names.lookup_in_declaring_block(get_base_identifier(&path), &path)
        {
            let ty = self.get_split_type(&record.ty, member);
            self.record_type_dependency(ty.get_leaf_type().get_origin());
            self.read_only.extend(ty.get_leaf_type().is_const.then_some(variable));
            return Lvalue::Variable(variable, ty);
        }
        Lvalue::Split(SplitStruct { key: record.key, path, ty })
    }
}

impl SplitStruct {
    /// True if an access to this member cannot affect another member or expose an address.
    pub fn is_scalar(&self) -> bool {
        matches!(self.ty.kind, Kind::Int(..) | Kind::Float(_) | Kind::Pointer(_))
    }
}

fn format_member_path(record: &str, member: &str) -> Rc<str> {
    format!("{record}.{member}").into()
}

/// Returns the initializer in `items` for each of `members`, or `None` unless `items` is in member order.
fn match_member_initializers<'t>(
    members: &[Option<Rc<str>>],
    items: &'t [Node<InitializerListItem>],
) -> Option<Vec<Option<&'t Node<Initializer>>>> {
    let (mut values, mut next) = (vec![None; members.len()], 0);
    for item in items {
        match &item.node.designation[..] {
            [] => {}
            [Node { node: Designator::Member(name), .. }] => {
                next += members[next..].iter().position(|member| *member == Some(get_identifier_name(name)))?;
            }
            _ => return None,
        }
        *values.get_mut(next)? = Some(&*item.node.initializer);
        next += 1;
    }
    Some(values)
}
