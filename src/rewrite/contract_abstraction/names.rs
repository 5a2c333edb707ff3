//! The variables that the code before a loop declares, and the text of the lvalues and pointers that it mentions.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::frame::{Anchor, Frame};
use crate::c::TranslationUnit;
use crate::ir::contract::{Clause, FrameItem, Location, LoopContract, LvalueKind, Scope};

/// The variables that are `shift` bytes after a pointer, whose own offset may be negative.
#[derive(Clone)]
pub struct ShiftedPointer {
    pub shift: i128,
    /// For its value before the first iteration.
    pub initial: String,
    pub current: String,
    /// The assignment that follows a change of the pointer.
    pub update: String,
}

pub struct LoopNames<'a> {
    pub unit: &'a TranslationUnit,
    pub scope: &'a Scope,
    pub frame: &'a Frame,
    pub contract: Option<&'a LoopContract>,
    /// In an order in which each one may mention the preceding ones.
    pub declarations: Vec<String>,
    pub declared_names: Vec<String>,
    pub shifted_pointers: BTreeMap<usize, ShiftedPointer>,
    /// If true, no invariant is printed with `__int128`.
    pub avoids_wide_integers: bool,
    /// The variable that has the initial value of each expression.
    snapshots: BTreeMap<String, String>,
}

/// Returns a name for the `role` of a variable for the C `expression`, which neither `unit` nor `reserved_names` has.
pub fn make_fresh_name(unit: &TranslationUnit, expression: &str, role: &str, reserved_names: &[String]) -> String {
    let words = expression.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let stem = words.take(3).chain([role]).join("_");
    let mut candidates =
        [format!("unloop_{stem}")].into_iter().chain((2..).map(|number| format!("unloop_{stem}_{number}")));
    candidates.find(|name| !unit.is_name_used(name) && !reserved_names.contains(name)).unwrap_or_default()
}

impl<'a> LoopNames<'a> {
    pub fn new(
        unit: &'a TranslationUnit,
        scope: &'a Scope,
        frame: &'a Frame,
        contract: Option<&'a LoopContract>,
    ) -> Self {
        let (declarations, declared_names, shifted_pointers, avoids_wide_integers, snapshots) = Default::default();
        Self {
            unit,
            scope,
            frame,
            contract,
            declarations,
            declared_names,
            shifted_pointers,
            avoids_wide_integers,
            snapshots,
        }
    }

    pub fn get_text(&self, lvalue: usize) -> &'a str {
        &self.scope.lvalues[lvalue].text
    }

    /// Returns a new name that describes the `role` of a variable for the C `expression`.
    pub fn reserve_name(&mut self, expression: &str, role: &str) -> String {
        let name = make_fresh_name(self.unit, expression, role, &self.declared_names);
        self.declared_names.push(name.clone());
        name
    }

    pub fn declare_variable(&mut self, type_name: &str, expression: &str, role: &str, value: &str) -> String {
        let name = self.reserve_name(expression, role);
        let separator = if type_name.ends_with('*') { "" } else { " " };
        self.declarations.push(format!("{type_name}{separator}{name} = {value};"));
        name
    }

    /// Returns a variable with the value that `expression` has before the first iteration, or 0 unless `guard` holds.
    pub fn save_expression(&mut self, expression: &str, guard: Option<&str>) -> String {
        if !self.snapshots.contains_key(expression) {
            let value = guard.map_or(expression.into(), |guard| format!("{guard} ? {expression} : 0"));
            let name = self.declare_variable(&format!("__typeof__({expression})"), expression, "start", &value);
            self.snapshots.insert(expression.into(), name);
        }
        self.snapshots[expression].clone()
    }

    /// Returns the variable that [`Self::save_lvalue`] has declared for `lvalue`.
    pub fn find_snapshot(&self, lvalue: usize) -> Option<&str> {
        self.snapshots.get(self.get_text(lvalue)).map(String::as_str)
    }

    /// Returns the size of the elements of both `pointers`, if it is the same and exceeds a byte.
    pub fn get_common_element_size(&self, pointers: [usize; 2]) -> Option<u64> {
        let sizes = pointers.map(|index| match self.scope.lvalues[index].kind {
            LvalueKind::Pointer { element_size } | LvalueKind::Array { element_size } => element_size,
            LvalueKind::Integer(_) | LvalueKind::Other => None,
        });
        sizes[0].filter(|size| *size > 1 && sizes[1] == Some(*size))
    }

    pub fn save_lvalue(&mut self, lvalue: usize) -> String {
        let guard = self.format_guard(lvalue);
        self.save_expression(self.get_text(lvalue), guard.as_deref())
    }

    /// Returns a pointer into the object of `pointer` whose offset is not negative before the first iteration.
    pub fn format_unsigned_pointer(&self, pointer: usize) -> String {
        self.shifted_pointers.get(&pointer).map_or(self.get_text(pointer).into(), |shifted| shifted.initial.clone())
    }

    fn get_parent(&self, lvalue: usize) -> Option<usize> {
        if let Location::Pointee(pointer, _) = self.scope.lvalues[lvalue].location { Some(pointer) } else { None }
    }

    /// Whether the inference has found that `pointer` is not null at the loop's head.
    pub fn is_non_null(&self, pointer: usize) -> bool {
        let Some(contract) = self.contract else { return false };
        let is_dereferenced = |&(FrameItem::Lvalue(lvalue) | FrameItem::PointedObject(lvalue)): &FrameItem| {
            std::iter::successors(self.get_parent(lvalue), |parent| self.get_parent(*parent)).contains(&pointer)
        };
        let is_in_object = |clause: &Clause| matches!(clause, Clause::SameObject { pointer: own, may_be_null: false, .. } if own.lvalue == pointer);
        contract.frame.iter().any(is_dereferenced) || contract.invariants.iter().any(is_in_object)
    }

    /// Returns the condition that no pointer through which `lvalue` is reached is null, unless that is known.
    pub fn format_guard(&self, lvalue: usize) -> Option<String> {
        self.format_pointer_guard(self.get_parent(lvalue)?)
    }

    /// Returns the condition that `pointer` can be read and is not null, unless that is known.
    pub fn format_pointer_guard(&self, pointer: usize) -> Option<String> {
        let tests = self.format_guard(pointer).into_iter().chain([self.get_text(pointer).to_owned()]);
        (!self.is_non_null(pointer)).then(|| tests.collect_vec().join(" && "))
    }

    /// Returns an operand with the value of `anchor` that is valid throughout the loop, and the size of its elements.
    pub fn format_anchor(&mut self, anchor: Anchor) -> (String, Option<u64>) {
        let (Anchor::Pointer(index) | Anchor::Object(index)) = anchor else { return ("0".into(), None) };
        match (anchor, self.scope.lvalues[index].kind) {
            (Anchor::Pointer(_), LvalueKind::Pointer { element_size }) => {
                let is_stable = !self.frame.is_modified(index)
                    && !self.frame.dead_pointers.contains(&index)
                    && self.get_parent(index).is_none();
                (if is_stable { self.get_text(index).into() } else { self.save_lvalue(index) }, element_size)
            }
            (_, LvalueKind::Array { element_size }) => (self.get_text(index).into(), element_size),
            _ => (format!("&{}", self.get_text(index)), None),
        }
    }
}
