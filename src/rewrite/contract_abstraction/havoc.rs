//! Generates the statements that give each entry of a frame an arbitrary value, and the assertions on which they rely.
//!
//! CBMC drops a store through a pointer whose object it has lost. So a pointer is computed from its anchor, and bytes are
//! havocked on only one of two branches, which keeps the objects of the pointers among them.

use std::rc::Rc;

use itertools::Itertools;

use super::frame::{Anchor, FrameEntry};
use super::names::LoopNames;
use crate::analyze::loop_effects::Offsets;
use crate::ir::IntType;
use crate::ir::contract::{Location, LvalueKind};
use crate::rewrite::nondet::format_nondet_value;

#[derive(Clone, Debug)]
pub enum Statement {
    Plain(String),
    /// Asserts a condition on which the frame relies.
    FrameAssertion(String),
}

/// In portable C, the variable that has the distance of a pointer from its initial value.
pub struct PointerIndex {
    pub lvalue: usize,
    pub name: String,
    pub offsets: Offsets,
}

#[derive(Default)]
pub struct HavocCode {
    pub before_assumptions: Vec<Statement>,
    pub after_assumptions: Vec<Statement>,
    /// The invariants on which the havoc relies.
    pub required_invariants: Vec<String>,
    /// The expressions that an iteration evaluates before its assertions.
    pub index_updates: Vec<String>,
    /// The conditions that the frame requires after an iteration.
    pub final_conditions: Vec<String>,
    pub pointer_indices: Vec<PointerIndex>,
    /// The lvalue that names each [`FrameEntry::ComparedObject`], and whether it is a pointer into that object.
    pub compared_objects: Vec<(Rc<str>, bool)>,
}

pub struct HavocWriter<'a, 'names> {
    pub names: &'a mut LoopNames<'names>,
    /// The function that havocs bytes in portable C; `None` if CBMC's built-ins are available.
    pub havoc_function: Option<&'a str>,
    pub code: HavocCode,
}

/// Formats `statement`, which is executed if each of `conditions` holds.
fn format_conditional(conditions: impl IntoIterator<Item = String>, statement: &str) -> Statement {
    let condition = conditions.into_iter().join(" && ");
    Statement::Plain(if condition.is_empty() {
        format!("{statement};")
    } else {
        format!("if ({condition}) {statement};")
    })
}

fn format_implication(guard: Option<String>, condition: String) -> String {
    guard.map_or(condition.clone(), |guard| format!("!({guard}) || {condition}"))
}

fn format_division(dividend: &str, divisor: i128) -> String {
    if divisor == 1 { dividend.into() } else { format!("({dividend}) / {divisor}") }
}

fn format_addend(value: i128) -> String {
    match value {
        0 => String::new(),
        ..0 => format!(" - {}", -value),
        _ => format!(" + {value}"),
    }
}

/// Formats the number of steps of `stride` bytes from `start` to `pointer`, whose elements have `element_size` bytes.
/// CBMC reports an overflow for a negative difference of pointers, so none is computed.
pub fn format_distance(pointer: &str, start: &str, element_size: Option<u64>, offsets: Offsets) -> String {
    let is_typed = element_size.map(i128::from) == Some(offsets.stride);
    let [pointer, start] = [pointer, start].map(|text| if is_typed { text.into() } else { format!("(char *){text}") });
    let subtract =
        |left, right| format_division(&format!("{left} - {right}"), if is_typed { 1 } else { offsets.stride });
    match offsets.is_nonnegative {
        true => subtract(&pointer, &start),
        false => format!("{pointer} < {start} ? -({}) : {}", subtract(&start, &pointer), subtract(&pointer, &start)),
    }
}

impl HavocWriter<'_, '_> {
    pub fn write_havoc(mut self) -> HavocCode {
        let frame = self.names.frame;
        // Addresses are computed from the initial pointers, which are assigned last.
        let statements = frame.entries.iter().filter_map(|entry| self.format_data_havoc(entry)).collect_vec();
        let mut unassigned = frame.unaliased_pointers.clone();
        self.code.before_assumptions = statements;
        let assertions = unassigned.iter().map(|(index, _)| self.assert_unchanged(*index)).collect_vec();
        self.code.before_assumptions.extend(assertions);
        for entry in &frame.entries {
            let FrameEntry::Pointer(index, alternatives) = entry else { continue };
            let mut statements = self.assign_pointer(*index, alternatives);
            let own_base = unassigned.iter().position(|(other, _)| other == index).map(|at| unassigned.remove(at).1);
            let is_in_memory = !matches!(self.names.scope.lvalues[*index].location, Location::Variable(_));
            let possible_aliases =
                unassigned.iter().filter(|(_, base)| is_in_memory && Some(base) != own_base.as_ref());
            statements.extend(possible_aliases.map(|(other, _)| self.assert_unchanged(*other)));
            // Portable C cannot query an object's size, so only the invariants keep the pointer within its object.
            let code = &mut self.code;
            if self.havoc_function.is_some() { &mut code.after_assumptions } else { &mut code.before_assumptions }
                .extend(statements);
        }
        for entry in &frame.entries {
            if let FrameEntry::ComparedObject(anchor) = entry {
                self.compare_object(*anchor);
            }
        }
        self.code
    }

    fn format_nondet(&self, ty: IntType) -> String {
        format_nondet_value(ty, self.names.unit.get_settings().optional_checks.conversion)
    }

    fn get_size_type(&self) -> IntType {
        IntType { bits: 8 * self.names.unit.get_target().pointer_size, signed: false }
    }

    /// Returns the declaration of a new variable with an arbitrary value, and its name.
    fn declare_nondet(&mut self, ty: IntType, expression: &str, role: &str) -> (Statement, String) {
        let (name, type_name) =
            (self.names.reserve_name(expression, role), self.names.unit.get_int_width().get_type_name(ty));
        (Statement::Plain(format!("{type_name} {name} = {};", self.format_nondet(ty))), name)
    }

    fn assert_unchanged(&mut self, pointer: usize) -> Statement {
        let condition = format!("{} == {}", self.names.get_text(pointer), self.names.save_lvalue(pointer));
        Statement::FrameAssertion(format_implication(self.names.format_guard(pointer), condition))
    }

    /// Returns the text of `anchor` before any pointer is assigned, and the condition that it is not null.
    fn format_initial_anchor(&self, anchor: Anchor) -> (String, Option<String>) {
        match anchor {
            Anchor::Null => ("0".into(), Some("0".into())),
            Anchor::Pointer(index) => (self.names.get_text(index).into(), self.names.format_pointer_guard(index)),
            Anchor::Object(index) => (format!("&{}", self.names.get_text(index)), None),
        }
    }

    fn format_data_havoc(&self, entry: &FrameEntry) -> Option<Statement> {
        let format_lvalue_bytes = |index: usize| format!("(void *)&{0}, sizeof({0})", self.names.get_text(index));
        let slice_function = self.havoc_function.unwrap_or("__CPROVER_havoc_slice");
        let (guard, call) = match *entry {
            FrameEntry::Integer(index) => {
                let LvalueKind::Integer(ty) = self.names.scope.lvalues[index].kind else { return None };
                let text = self.names.get_text(index);
                // A store through another type can give the byte of a `_Bool` in memory any value.
                let assignment = match (ty, &self.names.scope.lvalues[index].location) {
                    (IntType::BOOL, Location::Object(..) | Location::Pointee(..)) => {
                        format!("*(unsigned char *)&{text} = {}", self.format_nondet(IntType::BYTE))
                    }
                    _ => format!("{text} = {}", self.format_nondet(ty)),
                };
                return Some(format_conditional(self.names.format_guard(index), &assignment));
            }
            FrameEntry::Bytes(_, _, Some(index)) => {
                (self.names.format_guard(index), format!("{slice_function}({})", format_lvalue_bytes(index)))
            }
            FrameEntry::Bytes(anchor, ref range, None) => {
                let ((start, guard), size) = (self.format_initial_anchor(anchor), range.end - range.start);
                (guard, format!("{slice_function}((char *){start}{}, {size})", format_addend(range.start)))
            }
            FrameEntry::Object(Anchor::Object(index)) if self.havoc_function.is_some() => {
                (None, format!("{slice_function}({})", format_lvalue_bytes(index)))
            }
            FrameEntry::Object(anchor) => {
                let guard = if let Anchor::Pointer(index) = anchor { self.names.format_guard(index) } else { None };
                let pointer = match anchor {
                    Anchor::Pointer(index) => self.names.format_unsigned_pointer(index),
                    Anchor::Null | Anchor::Object(_) => self.format_initial_anchor(anchor).0,
                };
                (guard, format!("__CPROVER_havoc_object((void *){pointer})"))
            }
            FrameEntry::Pointer(..) | FrameEntry::ComparedObject(_) => return None,
        };
        let choice = self.havoc_function.is_none().then(|| self.format_nondet(IntType::UNSIGNED));
        Some(format_conditional(guard.into_iter().chain(choice), &call))
    }

    /// Returns statements that leave the pointer `index` unchanged, or assign any of `alternatives` to it.
    fn assign_pointer(&mut self, index: usize, alternatives: &[(Anchor, Offsets)]) -> Vec<Statement> {
        let (pointer, guard, mut statements) = (self.names.get_text(index), self.names.format_guard(index), Vec::new());
        let shifted = self.names.shifted_pointers.get(&index).cloned();
        for &(anchor, offsets) in alternatives {
            let ((start, element_size), is_own) = (self.names.format_anchor(anchor), anchor == Anchor::Pointer(index));
            let is_only = is_own && alternatives.len() == 1;
            let (condition, step_count) = match (offsets.stride, self.havoc_function) {
                (0, _) => (Some(self.format_nondet(IntType::UNSIGNED)), None),
                (_, Some(_)) if is_only => (None, Some(self.declare_index(index, &start, element_size, offsets))),
                (_, Some(_)) => {
                    (Some(self.format_nondet(IntType::UNSIGNED)), Some(self.format_nondet(IntType::LONG_LONG)))
                }
                (_, None) => {
                    let ty = if is_own && offsets.is_nonnegative { self.get_size_type() } else { IntType::LONG_LONG };
                    let (declaration, name) = self.declare_nondet(ty, pointer, "index");
                    statements.push(declaration);
                    let (current, initial) =
                        shifted.as_ref().map_or((pointer, &start), |own| (&own.current, &own.initial));
                    let bound = format!("__CPROVER_POINTER_OFFSET({current}) <= __CPROVER_OBJECT_SIZE({initial})");
                    let other_object = (!is_only).then(|| format!("!__CPROVER_same_object({pointer}, {start}) || "));
                    self.code
                        .required_invariants
                        .push(format_implication(guard.clone(), other_object.unwrap_or_default() + &bound));
                    (Some(self.format_range_test(anchor, initial, &name, ty, offsets)), Some(name))
                }
            };
            let unit_size = element_size
                .map(i128::from)
                .filter(|size| *size > 0 && offsets.stride % size == 0 && offsets.residue % size == 0);
            let (cast, size) =
                if anchor == Anchor::Null { ("", 1) } else { unit_size.map_or(("(char *)", 1), |size| ("", size)) };
            let steps = step_count.map(|count| match offsets.stride / size {
                1 => format!(" + {count}"),
                factor => format!(" + {factor} * ({count})"),
            });
            let value = format!("{cast}{start}{}{}", format_addend(offsets.residue / size), steps.unwrap_or_default());
            let value = if (is_own && cast.is_empty()) || anchor == Anchor::Null {
                value
            } else {
                format!("(void *)({value})")
            };
            statements
                .push(format_conditional(guard.clone().into_iter().chain(condition), &format!("{pointer} = {value}")));
        }
        statements.extend(shifted.iter().map(|own| Statement::Plain(format!("{};", own.update))));
        self.code.index_updates.extend(shifted.map(|own| own.update));
        statements
    }

    /// Formats the condition that `step_count` steps from `start`, which is the text of `anchor`, stay within its object.
    fn format_range_test(
        &self,
        anchor: Anchor,
        start: &str,
        step_count: &str,
        ty: IntType,
        offsets: Offsets,
    ) -> String {
        let cast = if ty.signed { "(long long)" } else { "" };
        let offset = format!("{cast}__CPROVER_POINTER_OFFSET({start})");
        let remaining = format!("{cast}__CPROVER_OBJECT_SIZE({start}) - {offset}{}", format_addend(-offsets.residue));
        let mut test = format!("{step_count} <= {}", format_division(&remaining, offsets.stride));
        if ty.signed {
            let preceding = format_division(&(offset + &format_addend(offsets.residue)), offsets.stride);
            test = format!("{step_count} >= -({preceding}) && {test}");
        }
        match anchor {
            // CBMC gives null an arbitrary size.
            Anchor::Pointer(index) if !self.names.is_non_null(index) => {
                format!("({start} ? {test} : {step_count} == 0)")
            }
            Anchor::Null | Anchor::Pointer(_) | Anchor::Object(_) => test,
        }
    }

    fn declare_index(&mut self, lvalue: usize, start: &str, element_size: Option<u64>, offsets: Offsets) -> String {
        let pointer = self.names.get_text(lvalue);
        let name = self.names.declare_variable("long long", pointer, "index", "0");
        self.code
            .before_assumptions
            .push(Statement::Plain(format!("{name} = {};", self.format_nondet(IntType::LONG_LONG))));
        let distance = format_distance(pointer, start, element_size, offsets);
        let distance =
            self.names.format_guard(lvalue).map_or(distance.clone(), |guard| format!("{guard} ? {distance} : 0"));
        self.code.index_updates.push(format!("{name} = {distance}"));
        self.code.pointer_indices.push(PointerIndex { lvalue, name: name.clone(), offsets });
        name
    }

    /// Requires that an arbitrary byte of the object of `anchor` is havocked, or has the same value after an iteration.
    fn compare_object(&mut self, anchor: Anchor) {
        let (Anchor::Pointer(index) | Anchor::Object(index)) = anchor else { return };
        let (text, (start, _)) = (self.names.get_text(index), self.names.format_anchor(anchor));
        let (declaration, offset) = self.declare_nondet(self.get_size_type(), text, "offset");
        let [byte, value] = ["byte", "value"].map(|role| self.names.reserve_name(text, role));
        let is_present = if anchor == Anchor::Pointer(index) { format!("{start} && ") } else { String::new() };
        let address = format!("(const unsigned char *){start} - __CPROVER_POINTER_OFFSET({start}) + {offset}");
        self.code.after_assumptions.extend([
            declaration,
            Statement::Plain(format!(
                "const unsigned char *{byte} = {is_present}{offset} < __CPROVER_OBJECT_SIZE({start}) ? {address} : 0;"
            )),
            Statement::Plain(format!("unsigned char {value} = {byte} ? *{byte} : 0;")),
        ]);
        let mut cases = vec![format!("!{byte}"), format!("*{byte} == {value}")];
        for (anchor, range) in self
            .names
            .frame
            .extents
            .iter()
            .filter(|(_, range)| range.start >= 0)
            .unique_by(|extent| format!("{extent:?}"))
        {
            let start = self.names.format_anchor(*anchor).0;
            let [low, high] = [range.start, range.end]
                .map(|bound| format!("__CPROVER_POINTER_OFFSET({start}){}", format_addend(bound)));
            cases.push(format!("(__CPROVER_same_object({byte}, {start}) && {offset} >= {low} && {offset} < {high})"));
        }
        self.code.final_conditions.push(cases.join(" || "));
        self.code.compared_objects.push((text.into(), anchor == Anchor::Pointer(index)));
    }
}
