//! Generates the code of each loop from the proofs of its calls. If those differ, a counter selects among them.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::ElementModel;
use super::call_code::CallCode;
use super::exclusions::Exclusions;
use super::ghosts::{Ghosts, count_earlier_heads};
use super::tables::{Table, Tables};
use crate::algebra::{Formula, Int, Role, Syntax, Term};
use crate::analyze::arrays::{ElementAccess, HeadProof, NamedProof};
use crate::analyze::regions::LoopInstance;
use crate::ir::contract::{Clause, Element, LoopContract, Quantity, make_quantified_variable};
use crate::ir::{IntType, VarId};
use crate::rewrite::contract_abstraction::edits::LoopCode;
use crate::rewrite::contract_abstraction::frame::Frame;
use crate::rewrite::contract_abstraction::invariants::InvariantPrinter;
use crate::rewrite::contract_abstraction::{AssertionSyntax, Planner};
use crate::rewrite::nondet::format_nondet_value;

#[derive(Default)]
pub struct ElementCode {
    /// The statements before the first assertion.
    pub preamble: Vec<String>,
    /// The invariants at the ghost indices.
    pub invariants: Vec<String>,
    /// The statements that follow the havoc of the scalars and their invariants.
    pub assumptions: Vec<String>,
    /// The conditions that are assumed and not asserted.
    pub trusted: Vec<String>,
}

pub struct CodeWriter<'a> {
    pub planner: &'a Planner<'a>,
    pub input: &'a ElementModel,
    pub proof: &'a NamedProof<HeadProof>,
    pub tables: &'a Tables,
    /// One entry for each instance.
    pub exclusions: &'a [Exclusions],
    pub syntax: AssertionSyntax<'a>,
}

/// The indices at which the invariants are asserted.
pub struct GhostIndices {
    pub names: Vec<String>,
    pub ty: IntType,
}

/// The variable that numbers the calls of a loop from 1.
struct CallCounter {
    name: String,
    /// By instance. `None` unless each call has a number of its own.
    numbers: Option<BTreeMap<usize, u32>>,
}

pub fn is_at_ghost_index(access: &ElementAccess) -> bool {
    access
        .element
        .as_atom()
        .and_then(Element::from_atom)
        .is_some_and(|element| element.index == make_quantified_variable(0))
}

fn write_block(header: &str, statements: Vec<String>) -> Vec<String> {
    let body = statements.iter().map(|statement| format!("  {statement}"));
    if statements.is_empty() {
        statements
    } else {
        [format!("{header}{{")].into_iter().chain(body).chain(["}".into()]).collect()
    }
}

impl CodeWriter<'_> {
    pub fn get_instance(&self, index: usize) -> (&LoopInstance, Option<&HeadProof>) {
        let instance = &self.input.model.instances[index];
        (instance, self.proof.heads.get(&instance.head))
    }

    /// Whether slot 0 of the table of `array` is always the element at the first ghost index.
    pub fn has_ghost_slot(&self, array: VarId) -> bool {
        let mut accesses = self.proof.heads.values().flat_map(|head| &head.accesses);
        self.tables.contains_key(&array) && accesses.any(|access| access.array == array && is_at_ghost_index(access))
    }

    /// Returns a signed type for the indices in the tables.
    fn choose_index_type(&self) -> IntType {
        let mut lengths = self
            .proof
            .heads
            .values()
            .flat_map(|head| &head.arrays)
            .filter(|(array, _)| self.tables.contains_key(array));
        let is_narrow = |length: &Option<Int>| {
            length
                .as_ref()
                .map_or(self.planner.unit.get_target().pointer_size <= 4, |length| *length <= Int::from(i32::MAX))
        };
        if lengths.all(|(_, length)| is_narrow(length)) { IntType::INT } else { IntType::LONG_LONG }
    }

    pub fn format_nondet(&self, ty: IntType) -> String {
        format_nondet_value(ty, self.planner.unit.get_settings().optional_checks.conversion)
    }

    /// Returns the code of each loop of `frames`, or `None` if an invariant has no text.
    pub fn write_loops(
        &self,
        frames: &BTreeMap<usize, Frame>,
        ghosts: &mut Ghosts,
    ) -> Option<BTreeMap<usize, LoopCode>> {
        let indices = self.define_ghost_indices(ghosts);
        let mut loops = Vec::new();
        for (&scope, frame) in frames {
            let instances =
                self.input.model.instances.iter().positions(|instance| instance.scope == scope).collect_vec();
            let counter = self.reserve_counter(scope, &instances, ghosts);
            let (code, calls, is_counted) = self.print_loop(scope, frame, &instances, &counter, &indices)?;
            loops.push((scope, code, calls, counter, is_counted));
        }
        let define_slots = |(array, table): (&VarId, &Table)| {
            let calls = loops.iter().flat_map(|(_, _, calls, ..)| calls);
            let counts = calls.map(|call| call.havocs.iter().filter(|(own, _)| own == array).count());
            let ghost = indices.names.first().filter(|_| self.has_ghost_slot(*array));
            let slot_count = counts.max().unwrap_or(0) + usize::from(ghost.is_some());
            (*array, table.define_slots(slot_count.max(1), ghost, self.choose_index_type(), self.syntax, ghosts))
        };
        let slots = self.tables.iter().map(define_slots).collect();
        let mut choices = self.choose_ghost_indices(&indices, ghosts);
        let mut codes = BTreeMap::new();
        for (scope, mut code, calls, counter, mut is_counted) in loops {
            let mut preamble = choices.remove(&scope).unwrap_or_default();
            let mut format_test = |call: &CallCode, operator: &str| {
                is_counted = true;
                Some(format!("{} {operator} {}", counter.name, counter.numbers.as_ref()?[&call.instance]))
            };
            let mut merge_conditions = |get_conditions: fn(&CallCode) -> &Vec<String>| {
                let mut conditions = Vec::new();
                for (call, text) in
                    calls.iter().flat_map(|call| get_conditions(call).iter().map(move |text| (call, text)))
                {
                    conditions.push(match calls.iter().all(|other| get_conditions(other).contains(text)) {
                        true => text.clone(),
                        false => format!("{} || {text}", format_test(call, "!=")?),
                    });
                }
                Some(conditions.into_iter().unique().collect_vec())
            };
            let (invariants, preconditions) =
                (merge_conditions(|call| &call.invariants)?, merge_conditions(|call| &call.preconditions)?);
            let blocks = calls.iter().map(|call| self.write_assumptions(call, &slots)).collect_vec();
            let mut assumptions = blocks.iter().all_equal_value().cloned().unwrap_or_default();
            for (call, block) in calls.iter().zip(&blocks).filter(|_| !blocks.iter().all_equal()) {
                assumptions.extend(write_block(&format!("if ({}) ", format_test(call, "==")?), block.clone()));
            }
            if is_counted {
                ghosts.define_variable(IntType::INT, &counter.name, "unloop: how often a loop has been reached");
                preamble.push(format!("{}++;", counter.name));
            }
            preamble.extend(preconditions.iter().map(|text| self.planner.path_end.format_assumption(text)));
            let exclusions = calls.iter().flat_map(|call| &self.exclusions[call.instance].assumptions);
            let trusted = preconditions.iter().chain(exclusions).cloned().collect();
            let [invariants, assumptions] =
                [invariants, assumptions].map(|texts| self.resolve_ghost_slots(texts, &indices));
            code.elements = ElementCode { preamble, invariants, assumptions, trusted };
            codes.insert(scope, code);
        }
        Some(codes)
    }

    /// Replaces each search of a table for the first ghost index by slot 0.
    fn resolve_ghost_slots(&self, mut texts: Vec<String>, indices: &GhostIndices) -> Vec<String> {
        for (_, table) in self.tables.iter().filter(|(array, _)| self.has_ghost_slot(**array)) {
            let (search, slot) = (table.format_element(&indices.names[0]), format!("{}[0]", table.values));
            texts.iter_mut().for_each(|text| *text = text.replace(&search, &slot));
        }
        texts
    }

    /// The indices have the widest type of a variable that bounds them.
    fn define_ghost_indices(&self, ghosts: &mut Ghosts) -> GhostIndices {
        let invariants =
            self.proof.heads.values().flat_map(|head| &head.invariants).filter(|own| own.count_variables() > 0);
        let bounds = invariants
            .clone()
            .flat_map(|invariant| invariant.guard.collect_symbols())
            .filter(|own| own.role != Role::Input);
        let types = bounds
            .map(|symbol| symbol.get_range())
            .filter(|range| range.high.is_some())
            .map(|range| IntType::from_range(&range));
        let ty = types.fold(IntType::INT, IntType::get_common_type);
        let count = invariants.map(|invariant| invariant.count_variables()).max().unwrap_or(0);
        let names = (0..count).map(|_| ghosts.reserve_name("", "k")).collect_vec();
        names
            .iter()
            .for_each(|name| ghosts.define_variable(ty, name, "unloop: an arbitrary index, which stands for all"));
        GhostIndices { names, ty }
    }

    /// Returns, by loop, the statements that choose the indices when an execution reaches its first loop.
    fn choose_ghost_indices(&self, indices: &GhostIndices, ghosts: &mut Ghosts) -> BTreeMap<usize, Vec<String>> {
        let model = &self.input.model;
        let counts =
            count_earlier_heads(&model.source_graph, &model.instances.iter().map(|own| own.source_head).collect());
        let get_counts = |instance: &LoopInstance| counts.get(&instance.source_head).cloned().unwrap_or(0..=0);
        let scopes: BTreeSet<_> =
            model.instances.iter().filter(|own| get_counts(own).contains(&0)).map(|own| own.scope).collect();
        let mut statements =
            indices.names.iter().map(|name| format!("{name} = {};", self.format_nondet(indices.ty))).collect_vec();
        let may_repeat = model.instances.iter().any(|own| scopes.contains(&own.scope) && get_counts(own) != (0..=0));
        if may_repeat && !statements.is_empty() {
            let flag = ghosts.reserve_name("", "has_index");
            ghosts.define_variable(IntType::INT, &flag, "unloop: whether the arbitrary index has been chosen");
            statements.push(format!("{flag} = 1;"));
            statements = write_block(&format!("if (!{flag}) "), statements);
        }
        scopes.into_iter().map(|scope| (scope, statements.clone())).collect()
    }

    fn reserve_counter(&self, scope: usize, instances: &[usize], ghosts: &mut Ghosts) -> CallCounter {
        let ElementModel { scoped, model, .. } = self.input;
        let get_head = |index: &usize| model.instances[*index].source_head;
        let counts = count_earlier_heads(&model.source_graph, &instances.iter().map(get_head).collect());
        let find_number = |index: &usize| Some((*index, counts.get(&get_head(index))?.clone().exactly_one().ok()? + 1));
        let numbers = instances.iter().map(find_number).collect::<Option<BTreeMap<_, _>>>();
        let name = ghosts.reserve_name(&scoped.memory.program.functions[scoped.loops[scope].function].name, "count");
        CallCounter { name, numbers: numbers.filter(|numbers| numbers.values().all_unique()) }
    }

    fn list_scalar_invariants(&self, instance: usize) -> Vec<Formula> {
        let invariants = self.get_instance(instance).1.into_iter().flat_map(|head| &head.invariants);
        invariants.filter(|own| own.is_scalar()).map(|own| own.guard.make_implication(&own.body)).collect()
    }

    /// Also returns true if the invariants about scalars mention `counter`.
    fn print_loop(
        &self,
        index: usize,
        frame: &Frame,
        instances: &[usize],
        counter: &CallCounter,
        indices: &GhostIndices,
    ) -> Option<(LoopCode, Vec<CallCode>, bool)> {
        let mut scope = self.input.scoped.loops[index].clone();
        let count = scope.add_integer(&counter.name, IntType::INT);
        let scalars = instances.iter().map(|instance| self.list_scalar_invariants(*instance)).collect_vec();
        let (mut invariants, mut is_counted) = (Vec::new(), false);
        for (instance, formula) in
            instances.iter().zip(&scalars).flat_map(|(index, own)| own.iter().map(move |formula| (index, formula)))
        {
            let mut guard = Formula::from_bool(true);
            if !scalars.iter().all(|other| other.contains(formula)) {
                (is_counted, guard) =
                    (true, count.make_equality(&Term::from_constant(counter.numbers.as_ref()?[instance])));
            }
            invariants.push(Clause::Arithmetic(guard.make_implication(formula)));
        }
        let list_constants = |instance: &usize| self.get_instance(*instance).1.map_or(&[][..], |head| &head.constants);
        let constants = list_constants(&instances[0])
            .iter()
            .filter(|own| instances.iter().all(|other| list_constants(other).contains(own)));
        let constants = constants
            .filter_map(|(name, value)| Some((Quantity::from_symbol(name.as_atom()?.as_symbol()?), value.clone())));
        let list_context = |instance: &usize| self.get_instance(*instance).1.map_or(&[][..], |head| &head.context);
        let context = list_context(&instances[0])
            .iter()
            .filter(|own| instances.iter().all(|other| list_context(other).contains(own)));
        let contract = LoopContract {
            frame: self.input.model.frames[index].iter().flatten().copied().collect(),
            invariants: invariants.into_iter().unique().collect(),
            element_invariants: Vec::new(),
            ranking: None,
            context: Formula::make_conjunction(context.cloned()),
            constants: constants.collect(),
        };
        let print_calls = |printer: &mut InvariantPrinter| {
            let print_call =
                |(instance, known): (&usize, &Vec<Formula>)| self.print_call(printer, *instance, known, indices);
            instances.iter().zip(&scalars).map(print_call).collect::<Option<Vec<_>>>()
        };
        let (code, calls) = LoopCode::new_with_printer(self.planner, &scope, frame, Some(&contract), print_calls);
        Some((code, calls.flatten()?, is_counted))
    }
}
