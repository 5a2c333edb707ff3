//! Finds an access through a pointer whose object the points-to analysis does not know.

use super::MAX_INLINED_NODES;
use super::builder::Builder;
use super::layout::Tag;
use super::translate::{Precision, Source};
use crate::ir::{Context, MemoryProgram, Op, Property};

/// Returns false only if each reachable access and `free` of the whole program has a pointer to a known object.
pub fn may_access_through_unknown_pointer(memory: &MemoryProgram, property: Property) -> bool {
    let context = Context::new(&memory.program, property);
    let Some(entry) = memory.program.entry else { return true };
    let graph = context.build_graph(entry, MAX_INLINED_NODES);
    let source = Source::new(memory, &context, &graph, Precision::BASIC);
    let Ok(mut translation) = source.translate_to_scalars() else { return true };
    translation.facts.into_iter().any(|(node, facts)| {
        let Some(edge) = graph.edges[node].first() else { return false };
        if let Op::Opaque(opaque) = &edge.op {
            return opaque.may_run_program_code();
        }
        let mut builder = Builder::new(&source, &mut translation.layout, node, facts);
        // A size of 0 marks an operation that depends only on the object's lifetime.
        edge.op.list_accessed_ranges().into_iter().filter(|(_, _, size)| *size != Some(0)).any(|(_, address, _)| {
            let pointer = builder.evaluate_address(address);
            builder.facts.get_tags(&pointer.tag).contains(&Tag::UNKNOWN)
        })
    })
}
