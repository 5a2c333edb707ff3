//! The program that a certificate is about, and the symbols of its state.

use std::cell::Cell;
use std::collections::BTreeMap;

use super::expressions::Pointer;
use crate::ir::{Context, Graph, IntType, MemoryProgram, Node, Program, Property, Span, VarId};
use crate::smt::plain::{Interval, Operator, Sort, Term};

#[derive(Clone)]
pub struct Subject<'a> {
    pub program: &'a Program,
    pub graph: &'a Graph,
    pub property: Property,
    pub memory: Option<&'a MemoryProgram>,
    /// The value of a scalar at the entry, or the leading elements of an array; the rest is 0. Other variables are
    /// arbitrary.
    pub initial_values: BTreeMap<VarId, Vec<i128>>,
}

/// A component of the state of the variables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Slot {
    /// An integer, an array, or the offset of a pointer.
    Value(VarId),
    Object(VarId),
}

thread_local! {
    static FRESH_SYMBOL_COUNT: Cell<u64> = const { Cell::new(0) };
}

/// Returns a name that no earlier call has returned.
pub fn make_fresh_name(stem: &str) -> String {
    format!("{stem} #{}", FRESH_SYMBOL_COUNT.replace(FRESH_SYMBOL_COUNT.get() + 1))
}

pub fn make_arbitrary_condition() -> Term {
    Term::make_application(&make_fresh_name("choice"), Sort::Boolean, Interval::UNBOUNDED, &[])
}

/// The range of an integer of type `ty`, or of the offset of a pointer.
pub fn get_value_range(ty: IntType) -> Interval {
    if ty == IntType::POINTER { Interval::UNBOUNDED } else { ty.get_range() }
}

impl<'a> Subject<'a> {
    /// The executions of `graph` from the start of the program, when static variables have their initial values.
    pub fn from_program_start(context: &Context<'a>, graph: &'a Graph) -> Self {
        let program = context.program;
        let get_initial_value = |id: &VarId| Some((*id, program.get_variable(*id).get_initial_values()?.to_vec()));
        let read_statics = &context.calls.get_effects(graph.frames[0].function).reads;
        let initial_values = read_statics.iter().filter_map(get_initial_value).collect();
        Self { program, graph, property: context.property, memory: None, initial_values }
    }

    pub(super) fn get_span(&self, node: Node) -> Span {
        let span = self.graph.edges.get(node).and_then(|edges| edges.first()).map(|edge| edge.span).unwrap_or_default();
        self.memory.map_or(span, |memory| memory.find_source_span(self.graph, node, span))
    }

    pub(super) fn is_array(&self, variable: VarId) -> bool {
        self.program.get_variable(variable).length.is_some()
    }

    /// Returns an unconstrained value for `slot`. Symbols with different `version`s are independent.
    pub(super) fn make_symbol(&self, slot: Slot, version: &str) -> Term {
        let (Slot::Value(id) | Slot::Object(id)) = slot;
        let variable = self.program.get_variable(id);
        let (sort, range) = match slot {
            Slot::Value(_) if self.is_array(id) => (Sort::Array, Interval::UNBOUNDED),
            Slot::Value(_) => (Sort::Integer, get_value_range(variable.ty)),
            Slot::Object(_) => (Sort::Integer, Interval::UNBOUNDED),
        };
        Term::make_application(&format!("{} {slot:?} {version}", variable.name), sort, range, &[])
    }

    pub(super) fn build_initial_state(&self) -> BTreeMap<Slot, Term> {
        let mut state = BTreeMap::new();
        for (&id, values) in &self.initial_values {
            let first = values.first().copied().unwrap_or(0);
            if self.is_array(id) {
                let store = |array, (index, value): (u64, &i128)| {
                    Term::from_parts(&Operator::Store, &[array, index.into(), (*value).into()])
                };
                let zeros = Term::from_parts(&Operator::ZeroArray, &[]);
                state.insert(Slot::Value(id), (0..).zip(values).fold(zeros, store));
            } else if self.program.get_variable(id).ty == IntType::POINTER {
                let Pointer { object, offset } = self.make_constant_pointer(first);
                state.extend([(Slot::Object(id), object), (Slot::Value(id), offset)]);
            } else {
                state.insert(Slot::Value(id), first.into());
            }
        }
        state
    }
}
