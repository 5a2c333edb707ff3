//! The static variables that pass values between the abstractions of different loops.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use crate::c::TranslationUnit;
use crate::ir::{Graph, IntType, LoopForest, Node};
use crate::rewrite::contract_abstraction::names::make_fresh_name;

pub struct Ghosts<'a> {
    pub unit: &'a TranslationUnit,
    pub names: Vec<String>,
    /// The lines that precede the first edited function.
    pub definitions: Vec<String>,
}

impl<'a> Ghosts<'a> {
    pub fn new(unit: &'a TranslationUnit) -> Self {
        Self { unit, names: Vec::new(), definitions: Vec::new() }
    }

    /// Returns a new name that describes the `role` of a variable for the C `expression`.
    pub fn reserve_name(&mut self, expression: &str, role: &str) -> String {
        let name = make_fresh_name(self.unit, expression, role, &self.names);
        self.names.push(name.clone());
        name
    }

    pub fn define_variable(&mut self, ty: IntType, name: &str, comment: &str) {
        self.definitions
            .push(format!("static {} {name}; /* {comment} */", self.unit.get_int_width().get_type_name(ty)));
    }
}

/// Returns, for each of `heads`, how many of them an execution passes before it, if it repeats no loop.
pub fn count_earlier_heads(graph: &Graph, heads: &BTreeSet<Node>) -> BTreeMap<Node, RangeInclusive<u32>> {
    let (order, mut counts) = (LoopForest::new(graph), BTreeMap::from([(graph.entry, 0..=0)]));
    for node in &order.nodes {
        let Some(before) = counts.get(node) else { continue };
        let [low, high] = [before.start(), before.end()].map(|count| count + u32::from(heads.contains(node)));
        for target in graph.iter_successors(*node).filter(|target| !order.is_back_edge(*node, *target)) {
            let range = counts.entry(target).or_insert(low..=high);
            *range = low.min(*range.start())..=high.max(*range.end());
        }
    }
    counts.retain(|node, _| heads.contains(node));
    counts
}
