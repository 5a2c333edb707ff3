//! Handles local variables whose declaration a `goto` or a `switch` skips.
//!
//! After such a jump the variable is indeterminate, unless the execution has passed its declaration since entering the
//! block. If it is live at the jump target, it is demoted to memory, which leaves its value unconstrained.

use std::ops::Range;

use super::{Lowerer, ObjectKey};
use crate::ir::{Graph, Liveness, Node, VarId};

pub struct Local {
    key: ObjectKey,
    /// `None` for a pointer that is an alias of another variable.
    variable: Option<VarId>,
    /// The nodes from the declaration to the end of the enclosing block.
    scope: Range<Node>,
}

impl Lowerer<'_> {
    pub(super) fn open_scope(&mut self, key: ObjectKey, variable: Option<VarId>) {
        let start = self.graph.edges.next_key();
        self.graph.open_locals.push(Local { key, variable, scope: start..start });
    }

    /// Ends the scopes of all `open_locals` except the first `retained_count`.
    pub(super) fn close_scopes(&mut self, retained_count: usize) {
        let end = self.graph.edges.next_key();
        let closed = self
            .graph
            .open_locals
            .drain(retained_count..)
            .map(|local| Local { scope: local.scope.start..end, ..local });
        self.graph.closed_locals.extend(closed);
    }

    pub(super) fn demote_skipped_locals(&mut self) {
        let mut jumps = std::mem::take(&mut self.graph.jumps_to_labels);
        if jumps.is_empty() {
            return;
        }
        jumps.sort_by_key(|(_, label)| *label);
        let graph = Graph { edges: self.graph.edges.clone(), ..Graph::default() };
        let liveness = Liveness::new(&self.output.program, &graph);
        for Local { key, variable, scope } in std::mem::take(&mut self.graph.closed_locals) {
            let [first, end] = [scope.start, scope.end].map(|node| jumps.partition_point(|(_, label)| *label < node));
            let mut entries = jumps[first..end].iter().filter(|(from, _)| !scope.contains(from));
            if entries.any(|(_, label)| variable.is_none_or(|variable| liveness.is_live(variable, *label))) {
                self.flags.memory_objects.insert(key);
            }
        }
    }
}
