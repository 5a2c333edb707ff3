//! Decides whether the harness of a function covers each of its calls.
//!
//! In the harness each buffer is a separate heap object of exactly its size, and each static variable is arbitrary. A
//! function that makes no invalid access there behaves equally within larger objects, unless it observes where they are.

use itertools::Itertools;

use crate::analyze::contracts::functions::UsedStatics;
use crate::c::TranslationUnit;
use crate::ir::contract::{Location, LvalueKind};
use crate::ir::function_contract::FunctionContract;
use crate::ir::{
    AllocationKind, Expr, FunctionId, IntType, MemoryOp, MemoryProgram, ObjectId, Op, Pointer, PointerQuery,
    find_reachable,
};

/// The built-ins of CBMC that depend on no object's size or offset, without their prefix.
const LOCAL_BUILTINS: [&str; 5] = ["assert", "assume", "loop_invariant", "loop_entry", "decreases"];

/// Whether `op` depends only on the bytes that it accesses, and changes the lifetime of no object of a caller.
fn is_local_operation(op: &Op, memory: &MemoryProgram, is_in_library: bool) -> bool {
    match op {
        Op::Skip | Op::Jump(_) | Op::Branch(..) | Op::Assign(..) | Op::Declare(_) | Op::Input(..) => true,
        Op::Fail(_) | Op::Stop | Op::Call { .. } => true,
        Op::Clear(_) | Op::Load { .. } | Op::Store { .. } | Op::Thread(_) => false,
        // An opaque access does not show its address.
        Op::Opaque(opaque) => !opaque.has_effects && !opaque.calls_back && !opaque.reason.ends_with(" of memory"),
        Op::Memory(op) => match **op {
            MemoryOp::Allocate { kind, .. } => kind != AllocationKind::Heap,
            MemoryOp::Free { .. } | MemoryOp::FromAddress { .. } => false,
            MemoryOp::Load { is_volatile, .. } => !is_volatile,
            // The test of a converted pointer's alignment is a query too.
            MemoryOp::Query { query, .. } => is_in_library || query == PointerQuery::IsLiteral,
            MemoryOp::Terminate { is_abort } => is_abort || !memory.checks_leaks,
            MemoryOp::Deallocate { .. }
            | MemoryOp::ReleaseAllocas
            | MemoryOp::Store { .. }
            | MemoryOp::Copy { .. }
            | MemoryOp::Fill { .. }
            | MemoryOp::RequireAccess { .. }
            | MemoryOp::TestAccess { .. }
            | MemoryOp::Protect { .. }
            | MemoryOp::RequireComparable { .. }
            | MemoryOp::Difference { .. }
            | MemoryOp::TestSameObject { .. } => true,
        },
    }
}

/// Returns the lvalue of each writable static variable that the function of `contract` or a callee uses. `None` if the
/// harness does not cover each call that satisfies the preconditions.
pub fn find_used_statics(
    unit: &TranslationUnit,
    memory: &MemoryProgram,
    contract: &FunctionContract,
) -> Option<Vec<usize>> {
    let (functions, lvalues) = (&memory.program.functions, &contract.scope.lvalues);
    let iter_operations = |id: FunctionId| functions[id].edges.values().flatten().map(|edge| &edge.op);
    let is_local_token =
        |token| unit.get_spelling(token).strip_prefix("__CPROVER_").is_none_or(|name| LOCAL_BUILTINS.contains(&name));
    let is_local_function = |&id: &FunctionId| {
        let (is_in_library, span) = (memory.library_functions.contains(&id), functions[id].span);
        functions[id].unsupported_reason.is_none()
            && iter_operations(id).all(|op| is_local_operation(op, memory, is_in_library))
            && (is_in_library || (span.first..span.last).all(is_local_token))
    };
    let called = find_reachable([contract.scope.function], |id| iter_operations(id).filter_map(Op::get_callee));
    called.iter().all(is_local_function).then_some(())?;

    // The library's only writable variable is `errno`, which is arbitrary at each read.
    let user_functions = called.into_iter().filter(|id| !memory.library_functions.contains(id)).collect_vec();
    let UsedStatics { variables, objects } = UsedStatics::from_functions(memory, user_functions.iter().copied());
    let (constants, objects): (Vec<ObjectId>, Vec<ObjectId>) =
        objects.into_iter().partition(|id| memory.objects[*id].is_read_only);
    let has_only_numbers =
        |id: &ObjectId| memory.objects[*id].contents.as_ref().is_some_and(|contents| contents.pointers.is_empty());
    constants.iter().all(has_only_numbers).then_some(())?;

    // In a call, a buffer may be one of `constants`, and two string literals may overlap.
    let is_comparison = |op: &Op| matches!(op, Op::Memory(op) if matches!(**op, MemoryOp::TestSameObject { .. }));
    let byte_buffers = contract.buffers.iter().filter(|buffer| contract.get_element_size(buffer.pointer) <= Some(1));
    let may_overlap = byte_buffers.count() > 1 || (!constants.is_empty() && !contract.buffers.is_empty());
    if may_overlap && user_functions.iter().any(|id| iter_operations(*id).any(is_comparison)) {
        return None;
    }

    let find_object = |id: ObjectId| {
        lvalues.iter().position(|lvalue| {
            let Location::Object(Expr::Constant(address, IntType::POINTER), 0) = lvalue.location else { return false };
            Pointer::from_value(address).object == id && lvalue.size.is_some() && lvalue.size == memory.objects[id].size
        })
    };
    let found =
        variables.into_iter().map(|id| contract.scope.find_variable(id)).chain(objects.into_iter().map(find_object));
    let mut statics: Vec<usize> = found.collect::<Option<_>>()?;
    statics.retain(|index| !(lvalues[*index].is_const && matches!(lvalues[*index].kind, LvalueKind::Integer(_))));
    // A `const` pointer refers to an object that the function does not mention.
    statics.iter().all(|index| !lvalues[*index].is_const).then_some(statics)
}
