//! States how unsigned arithmetic wraps. WP only knows that a conversion preserves a value that is in range.

use super::formulas::UNSIGNED_TYPES;
use super::source_text::{list_declarations, read_preceding_annotation};
use crate::algebra::{AtomKind, Int, Syntax};
use crate::annotate::dialect::{Anchor, Context, Insertion};
use crate::ir::contract::{Clause, FrameItem, LoopContract, LvalueKind, Scope};

/// Returns the axioms for each unsigned type that a loop of `contracts` assigns, if its invariant has a remainder.
pub fn build_wrapping_axioms(context: &Context, contracts: &[(&Scope, &LoopContract)]) -> Vec<Insertion> {
    let build_axioms = |(bits, type_name): (usize, &str)| {
        let header = format!("axiomatic UnsignedWrapping{bits} {{");
        let is_written =
            context.program.files.iter().any(|file| memchr::memmem::find(&file.text, header.as_bytes()).is_some());
        let users =
            contracts.iter().filter(|(scope, contract)| !is_written && may_need_wrapping(scope, contract, bits));
        let anchor = find_anchor(context, users.map(|(scope, _)| scope.span.first).min()?)?;
        let modulus = Int::ONE << bits;
        let lines = vec![
            format!("/*@ {header}"),
            format!("      axiom overflow_{bits}: \\forall integer x;"),
            format!("        0 <= x - {modulus:#x} < {modulus:#x} ==>"),
            format!("        ({type_name})x == x - {modulus:#x};"),
            format!("      axiom underflow_{bits}: \\forall integer x;"),
            format!("        -{modulus:#x} <= x < 0 ==> ({type_name})x == x + {modulus:#x};"),
            "    } */".into(),
        ];
        Some(Insertion { anchor, lines })
    };
    UNSIGNED_TYPES.into_iter().filter_map(build_axioms).collect()
}

fn may_need_wrapping(scope: &Scope, contract: &LoopContract, bits: usize) -> bool {
    let is_unsigned = |item: &FrameItem| {
        matches!(*item, FrameItem::Lvalue(index)
            if matches!(scope.lvalues[index].kind, LvalueKind::Integer(ty) if !ty.signed && usize::from(ty.bits) == bits))
    };
    let has_remainder = |clause: &Clause| {
        matches!(clause, Clause::Arithmetic(formula)
            if formula.collect_atoms().iter().any(|atom| matches!(atom.get_kind(), AtomKind::Modulo(..))))
    };
    contract.frame.iter().any(is_unsigned) && contract.invariants.iter().any(has_remainder)
}

/// Returns the start of the last function declaration before `token` that has no contract, from which the axioms would
/// separate it.
fn find_anchor(context: &Context, token: u32) -> Option<Anchor> {
    let starts = list_declarations(context.program).into_values().flatten().map(|found| found.first_token);
    let is_available = |start: &u32| {
        *start < token
            && context.locate_anchor(Anchor::Before(*start)).is_ok()
            && read_preceding_annotation(context, *start).is_empty()
    };
    starts.filter(is_available).max().map(Anchor::Before)
}
