//! Adapts invariants to CBMC's pointer offsets, which are unsigned and have fewer bits than an object's size.
//!
//! CBMC simplifies the offset of a sum to a sum that does not wrap, so each such pointer is a variable.

use std::cell::RefCell;

use itertools::Itertools;

use super::frame::{Anchor, FrameEntry};
use super::invariants::{conjoin_formulas, list_quantities};
use super::names::{LoopNames, ShiftedPointer};
use crate::algebra::{Int, Term};
use crate::ir::contract::{Location, LvalueKind, Measure, Moment, Operand, Quantity};
use crate::smt::Solver;

/// An offset up to this one does not wrap with `--object-bits 11` and 32-bit pointers.
const MAX_EXACT_OFFSET: u32 = 1 << 20;
const MAX_UNKNOWN_RESULTS: u32 = 2;

/// Declares a successor for each pointer that the invariants allow to be one step before its object, as in a backward scan.
pub fn declare_shifted_pointers(names: &mut LoopNames, solver: &RefCell<Solver>) {
    let Some(contract) = names.contract else { return };
    let (premise, mut solver) = (conjoin_formulas(contract).and(&contract.context), solver.borrow_mut());
    solver.reset_unknown_limit(MAX_UNKNOWN_RESULTS);
    for entry in &names.frame.entries {
        let FrameEntry::Pointer(lvalue, alternatives) = entry else { continue };
        let (&[(anchor, offsets)], Location::Variable(_)) = (&alternatives[..], &names.scope.lvalues[*lvalue].location)
        else {
            continue;
        };
        let operand = Operand { lvalue: *lvalue, moment: Moment::Current };
        let offset = Quantity { operand, measure: Measure::Offset }.to_term(names.scope);
        let mut is_at_least =
            |bound: i128| solver.can_prove(&premise, &offset.make_greater_equal(&Term::from_constant(bound)));
        if anchor == Anchor::Pointer(*lvalue)
            && !offsets.is_nonnegative
            && is_at_least(-offsets.stride)
            && !is_at_least(0)
        {
            let (pointer, shift) = (names.get_text(*lvalue), offsets.stride);
            let value = format!("(char *){pointer} + {shift}");
            let [initial, current] =
                ["first", "next"].map(|role| names.declare_variable("char *", pointer, role, &value));
            let update = format!("{current} = {value}");
            names.shifted_pointers.insert(*lvalue, ShiftedPointer { shift, initial, current, update });
        }
    }
}

/// Declares a variable that is false in C. In CBMC it is true if an offset that the invariants mention can wrap within
/// its object, where their assertions would fail although they hold.
pub fn declare_wrap_flag(names: &mut LoopNames) -> Option<String> {
    let contract = names.contract?;
    // A 64-bit CBMC lets an allocation of that size fail, if any may.
    if names.unit.get_target().pointer_size == 8 && names.unit.get_settings().malloc_may_fail != Some(false) {
        return None;
    }
    let is_small = |lvalue: usize| {
        let is_own_size =
            |quantity: &Quantity| (quantity.operand.lvalue, quantity.measure) == (lvalue, Measure::ObjectSize);
        contract.constants.iter().any(|(quantity, size)| is_own_size(quantity) && *size <= Int::from(MAX_EXACT_OFFSET))
    };
    let offsets =
        list_quantities(&conjoin_formulas(contract)).into_iter().filter(|quantity| quantity.measure == Measure::Offset);
    let is_pointer = |lvalue: usize| matches!(names.scope.lvalues[lvalue].kind, LvalueKind::Pointer { .. });
    let pointers = offsets.map(|quantity| quantity.operand.lvalue).sorted().dedup();
    let pointers = pointers
        .filter(|lvalue| is_pointer(*lvalue) && !is_small(*lvalue) && !names.frame.dead_pointers.contains(lvalue));
    let pointers = pointers.collect_vec();
    let format_test = |lvalue: usize| {
        let pointer = &names.format_unsigned_pointer(lvalue);
        let size = format!("__CPROVER_OBJECT_SIZE({pointer})");
        let end = names.declare_variable(
            "char *",
            names.get_text(lvalue),
            "end",
            &format!("(char *){pointer} - __CPROVER_POINTER_OFFSET({pointer}) + {size}"),
        );
        format!("__CPROVER_POINTER_OFFSET({end}) != {size}")
    };
    let condition = pointers.into_iter().map(format_test).join(" || ");
    (!condition.is_empty()).then(|| names.declare_variable("_Bool", "offsets", "wrap", &condition))
}
