//! Prints the invariants of one call of a loop, their instances, and the havoc of the elements that follow its head.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::code::{CodeWriter, GhostIndices, is_at_ghost_index};
use super::exclusions::Exclusions;
use super::ghosts::count_earlier_heads;
use crate::algebra::{Formula, Term};
use crate::analyze::arrays::{ElementAccess, HeadProof};
use crate::analyze::regions::LoopInstance;
use crate::c::contracts::clauses::{GuardedCode, format_subscript};
use crate::c::print::Precedence;
use crate::ir::contract::{Element, LvalueKind, Scope, substitute_quantified_variables};
use crate::ir::{LoopForest, Op, VarId};
use crate::rewrite::contract_abstraction::invariants::{InstancePrinter, InvariantPrinter};

/// What is printed for one call of a loop.
#[derive(Default)]
pub struct CallCode {
    pub instance: usize,
    pub invariants: Vec<String>,
    /// An lvalue, or the index of a slot if the array has a table.
    pub havocs: Vec<(VarId, GuardedCode)>,
    instances: Vec<String>,
    /// The conditions that exclude undefined behaviour before the first loop.
    pub preconditions: Vec<String>,
}

struct CallPrinter<'a, 'b, 'names> {
    writer: &'a CodeWriter<'a>,
    printer: InstancePrinter<'a, 'b, 'names>,
    indices: &'a GhostIndices,
    /// One variable for each of `indices`, whose text is a placeholder.
    ghosts: Vec<Term>,
}

fn format_implication(GuardedCode { guard, code }: GuardedCode) -> String {
    guard.map_or(code.text.clone(), |guard| {
        format!("!({}) || {}", guard.text, code.format_operand(Precedence::Comparison))
    })
}

/// Returns the text that stands for the ghost index `number` until an instance replaces it.
fn make_placeholder(number: usize) -> String {
    format!("\0{number}\0")
}

fn fill_placeholders(template: &str, names: &[String]) -> String {
    names.iter().enumerate().fold(template.into(), |text, (number, name)| text.replace(&make_placeholder(number), name))
}

impl CallPrinter<'_, '_, '_> {
    fn fill_ghosts(&self, template: &str) -> String {
        fill_placeholders(template, &self.indices.names)
    }

    /// Returns the text of each invariant about elements, by its index, with placeholders for the ghost indices.
    fn print_templates(&mut self, head: &HeadProof) -> Option<BTreeMap<usize, String>> {
        let invariants = head.invariants.iter().enumerate().filter(|(_, invariant)| !invariant.is_scalar());
        let invariants = invariants.map(|(index, own)| (index, own.substitute_variables(&self.ghosts)));
        invariants
            .map(|(index, own)| Some((index, format_implication(self.printer.print_formula(&own.guard, &own.body)?))))
            .collect()
    }

    /// An instance is the asserted text with other variables, so it needs no proof of its own.
    fn print_instances(&mut self, head: &HeadProof, templates: &BTreeMap<usize, String>) -> Vec<String> {
        let (planner, ty, always) = (self.writer.planner, self.indices.ty, Formula::from_bool(true));
        let mut variables = self.ghosts.iter().cloned().zip(self.indices.names.clone()).collect_vec();
        let (mut statements, type_name) = (Vec::new(), planner.unit.get_int_width().get_type_name(ty));
        let print_instance = |(index, values): &(usize, Vec<Term>)| {
            let (mut names, mut cases) = (Vec::new(), Vec::new());
            for value in values {
                let value = substitute_quantified_variables(value, &self.ghosts);
                if variables.iter().all(|(known, _)| *known != value) {
                    let text = self.printer.print_term(&always, &value, Some(ty))?.code.text;
                    let name = self.printer.reserve_name("instance");
                    statements.push(format!("{type_name} {name} = {};", self.fill_ghosts(&text)));
                    variables.push((value.clone(), name));
                }
                // After a conversion, the instance would read an element that is not havocked.
                for bound in value.make_range_test(&ty.get_range()).get_conjuncts() {
                    if !self.printer.is_implied(bound) {
                        let text = self.printer.print_formula(&always, &bound.not())?.code.text;
                        cases.push(self.fill_ghosts(&text));
                    }
                }
                names.push(variables.iter().find(|(known, _)| *known == value)?.1.clone());
            }
            cases.push(fill_placeholders(templates.get(index)?, &names));
            Some(cases.join(" || "))
        };
        let unquantified = templates.iter().filter(|(index, _)| head.invariants[**index].count_variables() == 0);
        let conditions =
            unquantified.map(|(_, text)| text.clone()).chain(head.instances.iter().filter_map(print_instance));
        let assumptions = conditions.map(|condition| planner.path_end.format_assumption(&condition)).collect_vec();
        [statements, assumptions].concat()
    }

    /// Returns no entry if `access` needs no havoc or has no text, and several if only its conditions keep it in bounds.
    fn print_havocs(&mut self, instance: &LoopInstance, access: &ElementAccess) -> Vec<GuardedCode> {
        let (writer, ElementAccess { array, element, bounds, conditions, is_read }) = (self.writer, access);
        let has_table = writer.tables.contains_key(array);
        let needs_havoc =
            if has_table { !is_at_ghost_index(access) } else { *is_read && writer.is_stale(instance, *array) };
        let element = substitute_quantified_variables(element, &self.ghosts);
        let Some(element) = element.as_atom().and_then(Element::from_atom).filter(|_| needs_havoc) else {
            return Vec::new();
        };
        let mut print_target = |guard: &Formula| {
            let guard = substitute_quantified_variables(guard, &self.ghosts);
            let mut target = self.printer.print_term(&guard, &element.index, None)?;
            if !has_table {
                target.code.text = writer.format_writable_element(instance, *array, &element, &target.code.text);
            }
            target.guard.iter_mut().chain([&mut target.code]).for_each(|own| own.text = self.fill_ghosts(&own.text));
            Some(target)
        };
        // A table may have an index that the array has not.
        let guards = has_table.then(|| Formula::from_bool(true)).into_iter().chain(bounds.clone());
        match guards.filter(|guard| !guard.is_false()).find_map(|guard| print_target(&guard)) {
            Some(havoc) => vec![havoc],
            None => conditions.iter().filter_map(print_target).collect(),
        }
    }
}

impl CodeWriter<'_> {
    /// `known` has the invariants about scalars of the instance `index`.
    pub fn print_call(
        &self,
        printer: &mut InvariantPrinter,
        index: usize,
        known: &[Formula],
        indices: &GhostIndices,
    ) -> Option<CallCode> {
        let (model, mut code) = (&self.input.model, CallCode { instance: index, ..CallCode::default() });
        let (instance, Some(head)) = self.get_instance(index) else { return Some(code) };
        let (unit, names) = (self.planner.unit, &self.input.vocabularies[&instance.head].arrays);
        let format_element = |scope: &Scope, element: &Element, index: &str| {
            let table =
                names.iter().filter(|name| name.lvalue == element.lvalue).find_map(|name| self.tables.get(&name.array));
            table.map_or_else(|| format_subscript(unit, scope, element, index), |table| table.format_element(index))
        };
        let counts =
            count_earlier_heads(&model.source_graph, &model.instances.iter().map(|own| own.source_head).collect());
        let may_be_first = counts.get(&instance.source_head).is_some_and(|own| own.contains(&0));
        for assumption in head.assumptions.iter().filter(|_| may_be_first) {
            let printed =
                printer.with_elements(&[], &format_element).print_formula(&Formula::from_bool(true), assumption)?;
            code.preconditions.push(printed.code.text);
        }
        let mut printer = printer.with_elements(known, &format_element);
        let ghosts =
            (0..indices.names.len()).map(|number| printer.add_ghost(&make_placeholder(number), indices.ty)).collect();
        let mut printer = CallPrinter { writer: self, printer, indices, ghosts };
        let templates = printer.print_templates(head)?;
        code.invariants = templates.values().map(|template| printer.fill_ghosts(template)).collect();
        code.instances = printer.print_instances(head, &templates);
        for access in &head.accesses {
            code.havocs.extend(printer.print_havocs(instance, access).into_iter().map(|havoc| (access.array, havoc)));
        }
        Some(code)
    }

    /// Whether an earlier or enclosing loop, or that of `instance` itself, stores to `array`.
    fn is_stale(&self, instance: &LoopInstance, array: VarId) -> bool {
        let (graph, order) = (&self.input.model.graph, LoopForest::new(&self.input.model.graph));
        let is_store = |op: &Op| matches!(op, Op::Store { array: own, .. } if *own == array);
        let stores = order.nodes.iter().filter(|node| graph.edges[**node].iter().any(|edge| is_store(&edge.op)));
        stores
            .filter_map(|node| order.get_outermost_head(*node))
            .any(|head| order.get_position(head) <= order.get_position(instance.head))
    }

    /// A loop that only reads an array may have a pointer to `const` elements.
    fn format_writable_element(&self, instance: &LoopInstance, array: VarId, element: &Element, index: &str) -> String {
        let (unit, scope) = (self.planner.unit, &self.input.scoped.loops[instance.scope]);
        let lvalue = &scope.lvalues[element.lvalue];
        match (lvalue.is_const || matches!(lvalue.kind, LvalueKind::Pointer { .. }))
            && !instance.modified.contains(&array)
        {
            true => format!("(({} *){})[{index}]", unit.get_int_width().get_type_name(element.get_type()), lvalue.text),
            false => format_subscript(unit, scope, element, index),
        }
    }

    /// `slots` has the index variables of each table.
    pub fn write_assumptions(&self, call: &CallCode, slots: &BTreeMap<VarId, Vec<String>>) -> Vec<String> {
        let forgotten = self.get_instance(call.instance).1.into_iter().flat_map(|head| head.arrays.keys());
        let mut free_slots: BTreeMap<_, _> =
            forgotten.filter_map(|array| Some((array, slots.get(array)?.iter().enumerate()))).collect();
        let format_value = |array: &VarId| self.format_nondet(self.input.model.program.get_variable(*array).ty);
        let mut statements = Vec::new();
        for (array, slots) in free_slots.iter_mut().filter(|(array, _)| self.has_ghost_slot(***array)) {
            statements
                .extend(slots.next().map(|_| format!("{}[0] = {};", self.tables[*array].values, format_value(array))));
        }
        for (array, GuardedCode { guard, code }) in &call.havocs {
            let value = format_value(array);
            statements.push(match (free_slots.get_mut(array).and_then(Iterator::next), guard) {
                (Some((slot, name)), _) => {
                    let index = guard.as_ref().map_or(code.text.clone(), |guard| {
                        format!("{} ? (long long)({}) : -1", guard.format_operand(Precedence::And), code.text)
                    });
                    format!("{name} = {index}, {}[{slot}] = {value};", self.tables[array].values)
                }
                (None, Some(guard)) => format!("if ({}) {} = {value};", guard.text, code.text),
                (None, None) => format!("{} = {value};", code.text),
            });
        }
        let resets = free_slots.into_values().flatten().map(|(_, name)| format!("{name} = -1")).collect_vec();
        statements.extend(resets.first().map(|_| resets.join(", ") + ";"));
        let Exclusions { snapshots, statements: exclusions, .. } = &self.exclusions[call.instance];
        statements.into_iter().chain([&call.instances, snapshots, exclusions].into_iter().flatten().cloned()).collect()
    }
}
