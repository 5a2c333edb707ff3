//! Checks on the reparsed output that the code before each abstracted loop havocs all that an iteration may change.
//!
//! The generated path ends are removed, so that each abstracted loop is a loop again. The effects of its iterations, from
//! the states that the generated code produces, must then be among the effects of that code.

use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

use itertools::Itertools;

use super::havoc_values::HavocValues;
use super::{Obligation, ValidationResult, require_obligation};
use crate::analyze::loop_effects::{
    ANY_RANGE, Address, Base, Contents, EffectAnalysis, LoopEffects, PointerState, Write,
};
use crate::c::TranslationUnit;
use crate::ir::contract::{Location, Scope, ScopedProgram};
use crate::ir::{
    Context, Edge, IntType, Liveness, MemoryOp, MemoryProgram, Node, Op, Program, Property, Span, Storage, VarId,
    find_reachable,
};
use crate::rewrite::document::MappedText;
use crate::rewrite::nondet::NONDET_FUNCTIONS;
use crate::rewrite::skip_reason::SkipReason;

pub struct FrameHint {
    /// Identifies the loop in the result.
    pub loop_index: usize,
    /// The offset of the loop in the input, to which all its generated text maps.
    pub input_offset: usize,
    /// The objects of which an assertion compares an arbitrary byte: an lvalue, and whether it points to the object.
    pub compared_objects: Vec<(Rc<str>, bool)>,
    /// True if the report lists memory that is not havocked. Only the variables are then checked.
    pub omits_memory: bool,
    /// The generated static variables, if `validate::elements` checks the writes at unknown offsets.
    pub ghost_names: Option<Vec<String>>,
}

pub struct FrameValidator<'a> {
    unit: &'a TranslationUnit,
    text: &'a MappedText,
    property: Property,
    havoc_function: Option<&'a str>,
    scoped: ScopedProgram,
}

/// Returns the offset in the input to which `span` of the edited `unit` maps, if it is generated text.
pub fn find_generated_origin(unit: &TranslationUnit, text: &MappedText, span: Span) -> Option<usize> {
    let offset = unit.get_token_offset(span.first)?;
    text.is_generated(offset..offset + 1).then(|| text.map_offset(offset))
}

impl<'a> FrameValidator<'a> {
    /// `unit` is the reparsed `text`, which may define `havoc_function`. `over_approximates` selects its lowering.
    pub fn new(
        unit: &'a TranslationUnit,
        text: &'a MappedText,
        property: Property,
        havoc_function: Option<&'a str>,
        over_approximates: bool,
    ) -> Result<Self, SkipReason> {
        let scoped = unit
            .lower_loop_scopes(property, over_approximates)
            .map_err(|(construct, _)| SkipReason::UnmodelledProgram { construct })?;
        Ok(Self { unit, text, property, havoc_function, scoped })
    }

    pub fn get_program(&self) -> &MemoryProgram {
        &self.scoped.memory
    }

    /// Returns the index and the reason of each loop of `hints` whose frame is not valid.
    pub fn validate_frames(&self, hints: &[FrameHint]) -> Vec<(usize, SkipReason)> {
        let mut memory = self.scoped.memory.clone();
        for edge in memory.program.functions.values_mut().flat_map(|function| function.edges.values_mut().flatten()) {
            // After a failed assertion, the verdict no longer depends on the execution.
            if matches!(edge.op, Op::Stop | Op::Fail(_)) && self.find_origin(edge.span).is_some() {
                edge.op = if edge.op == Op::Stop { Op::Skip } else { Op::Stop };
            }
        }
        let (context, mut analysis) =
            (Context::new(&memory.program, self.property), EffectAnalysis::new(&memory, self.property));
        analysis.havoc_function = self.havoc_function.and_then(|name| memory.program.find_function(name));
        let mut validate_hint = |hint: &FrameHint| {
            let is_own = |scope: &&Scope| self.find_origin(scope.span) == Some(hint.input_offset);
            let scope = self.scoped.loops.iter().filter(is_own).exactly_one().map_err(|_| Obligation::LoopStatement)?;
            self.validate_frame(&context, &mut analysis, scope, hint)
        };
        hints
            .iter()
            .filter_map(|hint| Some((hint.loop_index, SkipReason::ValidationFailed(validate_hint(hint).err()?))))
            .collect()
    }

    fn find_origin(&self, span: Span) -> Option<usize> {
        find_generated_origin(self.unit, self.text, span)
    }

    fn validate_frame(
        &self,
        context: &Context,
        analysis: &mut EffectAnalysis,
        scope: &Scope,
        hint: &FrameHint,
    ) -> ValidationResult {
        let program = context.program;
        let is_in_prefix = |(node, edges): &(Node, &Vec<Edge>)| {
            let is_generated =
                |edge: &Edge| edge.op != Op::Skip && self.find_origin(edge.span) == Some(hint.input_offset);
            *node < scope.node && edges.iter().any(is_generated)
        };
        let prefix_edges = program.functions[scope.function].edges.iter().filter(is_in_prefix).collect_vec();
        let has_nondet_values =
            prefix_edges.iter().flat_map(|(_, edges)| *edges).all(|edge| is_nondet_call_intact(program, &edge.op));
        require_obligation(has_nondet_values, Obligation::CompleteHavoc)?;
        let start = prefix_edges.first().map_or(scope.node, |(node, _)| *node);
        analysis.allows_unknown_writes = false;
        let mut prefix = analysis.analyze_prefix(scope, start).map_err(|_| Obligation::GeneratedStatements)?;
        analysis.allows_unknown_writes = hint.omits_memory;
        let iterations = analysis.analyze_loop(scope, prefix.state.clone()).map_err(|_| Obligation::CompleteFrame)?;

        let graph = context.build_graph(scope.function, 0);
        let liveness = Liveness::new(program, &graph);
        remove_partial_havocs(&mut prefix, program, scope, start);
        let is_covered = |id: &VarId| {
            let (variable, value) = (program.get_variable(*id), iterations.state.read_variable(*id));
            let is_havocked = match variable.ty {
                IntType::POINTER => !value.is_unknown() && value == prefix.state.read_variable(*id),
                _ => prefix.variables.contains(id),
            };
            // The generated code may read a variable that the loop does not.
            let is_live = || [start, scope.node].iter().any(|node| liveness.is_live(*id, *node));
            let is_ghost = hint.ghost_names.iter().flatten().any(|name| **name == *variable.name);
            is_havocked || is_ghost || !(matches!(variable.storage, Storage::Static { .. }) || is_live())
        };
        let is_complete = iterations.variables.iter().all(is_covered)
            && (hint.omits_memory || self.covers_memory(analysis, scope, hint, &prefix, &iterations));
        require_obligation(is_complete, Obligation::CompleteFrame)
    }

    fn covers_memory(
        &self,
        analysis: &EffectAnalysis,
        scope: &Scope,
        hint: &FrameHint,
        prefix: &LoopEffects,
        iterations: &LoopEffects,
    ) -> bool {
        let mut whole_objects: Vec<Base> = Vec::new();
        let is_object_havoc = |write: &&Write| self.unit.get_spelling(write.span.first) == "__CPROVER_havoc_object";
        whole_objects.extend(prefix.writes.iter().filter(is_object_havoc).map(|write| write.base.clone()));
        for (lvalue, located) in scope.lvalues.iter().zip(analysis.locate_lvalues(scope, &PointerState::default())) {
            let pointee = located.value.and_then(|value| value.as_address());
            whole_objects.extend(
                pointee
                    .filter(|_| hint.compared_objects.contains(&(lvalue.text.clone(), true)))
                    .map(|address| address.base),
            );
            let is_named_object = matches!(lvalue.location, Location::Object(_, 0)) && !lvalue.text.contains('.');
            let Some(Address { base, .. }) = located.address.filter(|_| is_named_object) else { continue };
            if hint.compared_objects.contains(&(lvalue.text.clone(), false))
                || lvalue.size.is_some_and(|size| is_range_written(prefix, &base, 0..size.into()))
            {
                whole_objects.push(base);
            }
        }
        let is_covered = |Write { base, range, contents, .. }: &Write| {
            let is_pointer = *contents == Contents::Pointer;
            if is_pointer && *range != ANY_RANGE {
                let cell = Address { base: base.clone(), offset: range.start };
                let [before, after] =
                    [prefix, iterations].map(|effects| effects.state.read_cell(&cell, analysis.get_pointer_size()));
                return !after.is_unknown() && before == after;
            }
            !is_pointer && (whole_objects.contains(base) || is_range_written(prefix, base, range.clone()))
        };
        // The havoc of an inner loop stands for writes that are checked by themselves.
        let is_element = |write: &Write| {
            let is_havoc = |scope: &Scope| {
                self.find_origin(scope.span).is_some_and(|own| Some(own) == self.find_origin(write.span))
            };
            hint.ghost_names.is_some()
                && write.contents != Contents::Pointer
                && (write.range == ANY_RANGE || self.scoped.loops.iter().any(is_havoc))
        };
        iterations.writes.iter().all(|write| is_covered(write) || is_element(write))
    }
}

/// Removes from `prefix`, the effects of the code from `start` to the head of `scope`, each integer that this code cannot
/// give every value. A variable must get it on each path.
fn remove_partial_havocs(prefix: &mut LoopEffects, program: &Program, scope: &Scope, start: Node) {
    let (edges, mut values) = (&program.functions[scope.function].edges, HavocValues::default());
    let is_on_each_path = |node: Node| {
        let iter_successors = |source: Node| {
            let is_expanded = source != node && (start..scope.node).contains(&source);
            edges[source].iter().filter(move |edge| is_expanded && edge.op != Op::Stop).map(|edge| edge.target)
        };
        !find_reachable([start], iter_successors).contains(&scope.node)
    };
    let mut havocked = BTreeSet::<VarId>::new();
    for node in (start.as_u32()..scope.node.as_u32()).map(Node::from_u32) {
        for Edge { op, span, .. } in &edges[node] {
            if values.execute_operation(op, |id| program.get_variable(id).ty) {
                havocked.extend(op.get_written_variables().iter().filter(|_| is_on_each_path(node)));
            } else if matches!(op, Op::Memory(op) if matches!(**op, MemoryOp::Store { .. })) {
                prefix.writes.retain(|write| write.span != *span || write.contents == Contents::Pointer);
            }
        }
    }
    prefix.variables.retain(|id| havocked.contains(id));
}

/// Whether the writes of `effects` at constant offsets from `base` together include `range`.
fn is_range_written(effects: &LoopEffects, base: &Base, range: Range<i128>) -> bool {
    let writes = effects.writes.iter().filter(|write| write.base == *base && write.range != ANY_RANGE);
    let ranges = writes.map(|write| &write.range).sorted_by_key(|own| own.start);
    ranges.fold(range.start, |end, own| if own.start <= end { end.max(own.end) } else { end }) >= range.end
}

/// False if `op` calls a function of `NONDET_FUNCTIONS` that the program defines, or declares with another type.
fn is_nondet_call_intact(program: &Program, op: &Op) -> bool {
    NONDET_FUNCTIONS.iter().all(|(name, ty)| {
        let has_other_type =
            matches!(op, Op::Input(target, own) if **own == **name && program.get_variable(*target).ty != *ty);
        !has_other_type && op.get_callee().is_none_or(|callee| *program.functions[callee].name != **name)
    })
}
