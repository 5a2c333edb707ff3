//! Verification conditions for a simulation, one step of the source at a time.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::certificate::{Argument, Check, Conjunct, Observable, Side, Simulation, Witness, instantiate_template};
use super::executor::{Executor, Path};
use super::expressions::Evaluator;
use super::induction::collect_failure_obligations;
use super::leaks::LeakChecker;
use super::memory::Heap;
use super::memory_effects::Effects;
use super::obligations::{Obligations, Rejection};
use super::subject::{Slot, Subject, make_fresh_name};
use super::theorem::Sequent;
use super::valuation::{Definitions, Relation, Valuation, collect_definitions, make_index_symbol};
use crate::ir::{Node, VarId};
use crate::smt::plain::{Operator, Term};

struct SimulationChecker<'a> {
    source: &'a Subject<'a>,
    target: &'a Subject<'a>,
    simulation: &'a Simulation,
    is_claimed: &'a dyn Fn(Check) -> bool,
    /// The failures of the target that may be reachable.
    target_unproved: BTreeSet<Check>,
    position_nodes: FxHashSet<Node>,
    observables: &'a FxHashMap<Conjunct, Vec<Observable>>,
    common_relation: Relation<'a>,
    common_definitions: Definitions,
    leak_checker: Option<LeakChecker<'a>>,
}

/// The state of the source after one step, or at its start.
struct SourceState<'a> {
    before: &'a Valuation<'a>,
    values: BTreeMap<Slot, Term>,
    memory_effects: Option<Effects<'a>>,
    /// Holds if the step completes.
    facts: RefCell<Vec<Term>>,
}

pub fn check_simulation(
    source: &Subject,
    simulation: &Simulation,
    is_claimed: &dyn Fn(Check) -> bool,
    obligations: &mut Obligations,
) -> Result<(), Rejection> {
    let target = &Subject { program: &simulation.program, graph: &simulation.graph, memory: None, ..source.clone() };
    let malformed = Rejection::new(source.get_span(source.graph.entry), "the simulation is well-formed");
    let observables = &collect_observables(source, target, simulation).ok_or(malformed)?;
    let common_relation: Relation = simulation.relation.iter().map(|key| (*key, &observables[key][..])).collect();
    let checker = SimulationChecker {
        source,
        target,
        simulation,
        is_claimed,
        target_unproved: super::check_certificates(target, &simulation.certificates, obligations)?,
        position_nodes: simulation.positions.values().map(|position| position.node).collect(),
        observables,
        common_definitions: collect_definitions(&common_relation),
        common_relation,
        leak_checker: source.memory.map(|memory| LeakChecker::new(source, memory, simulation)).transpose()?,
    };
    checker.check_step(None, obligations)?;
    simulation.positions.keys().try_for_each(|node| checker.check_step(Some(*node), obligations))
}

/// Returns the observables of each conjunct, or `None` if `simulation` breaks a rule of its definition.
fn collect_observables(
    source: &Subject,
    target: &Subject,
    simulation: &Simulation,
) -> Option<FxHashMap<Conjunct, Vec<Observable>>> {
    let get_subject = |side| if side == Side::Source { source } else { target };
    let collect = |templates: &[Term], allows_index: bool| {
        let is_allowed = |observable: &Observable| match *observable {
            Observable::Variable(side, id) => !get_subject(side).is_array(id),
            Observable::Element(side, id) => get_subject(side).is_array(id),
            Observable::Index => allows_index,
            _ => true,
        };
        Observable::collect_all(templates.iter().copied()).filter(|observables| observables.iter().all(is_allowed))
    };
    let has_same_type = |(id, variable): (VarId, &crate::ir::Variable)| {
        target.program.variables.get(id).is_some_and(|copy| (copy.ty, &copy.length) == (variable.ty, &variable.length))
    };
    (source.program.variables.iter().all(has_same_type) && target.program.is_well_typed(target.graph)).then_some(())?;
    // The interpreter fixes some inputs and bounds all integers, so it does not cover each execution of the target.
    simulation.certificates.iter().all(|inner| !matches!(inner.argument, Argument::Execution(_))).then_some(())?;
    let witnesses = simulation.variable_witnesses.iter().map(|(id, witness)| (witness, target.is_array(*id)));
    for (witness, is_array) in witnesses.chain(simulation.node_witnesses.values().map(|witness| (witness, false))) {
        if let Witness::Template(template) = witness {
            collect(&[*template], is_array)?;
        }
    }
    let conjuncts = simulation.positions.values().flat_map(|position| &position.relation).chain(&simulation.relation);
    let collect_conjunct = |conjunct: &Conjunct| match *conjunct {
        Conjunct::Formula(formula) => Some((*conjunct, collect(&[formula], true)?)),
        Conjunct::Definition(placeholder, value) => Some((*conjunct, collect(&[placeholder, value], false)?)),
    };
    FxHashSet::from_iter(conjuncts).into_iter().map(collect_conjunct).collect()
}

impl SimulationChecker<'_> {
    fn get_own_relation(&self, node: Node) -> Relation<'_> {
        self.simulation.positions[&node].relation.iter().map(|key| (*key, &self.observables[key][..])).collect()
    }

    /// Checks the step from `node`, or the initial state if it is `None`.
    fn check_step(&self, node: Option<Node>, obligations: &mut Obligations) -> Result<(), Rejection> {
        let own_relation = node.map_or(Vec::new(), |node| self.get_own_relation(node));
        let own_definitions = collect_definitions(&own_relation);
        let common_definitions = if node.is_some() { &self.common_definitions } else { &own_definitions };
        let before = &Valuation::new(self.source, self.target, [&own_definitions, common_definitions]);
        let relation = || own_relation.iter().chain(self.common_relation.iter().filter(|_| node.is_some())).copied();

        let read_source = &|slot| before.read_slot(Side::Source, slot);
        let mut source = Executor::new(self.source, read_source);
        let heap = self.source.memory.map(|memory| Heap::new(memory, before, &self.simulation.objects));
        let (successors, memory_effects) = match (node, heap.as_ref().zip(self.leak_checker.as_ref())) {
            (None, _) => {
                let path = Path { conditions: Vec::new(), values: self.source.build_initial_state() };
                (vec![(self.source.graph.entry, path)], heap.as_ref().map(Effects::from_program_start))
            }
            (Some(node), Some((heap, leak_checker))) => {
                leak_checker.report_leaks(node, heap, &mut relation(), &mut source);
                heap.execute_node(node, &mut source)?
            }
            (Some(node), None) => (source.execute_node(node, Path::default())?, None),
        };
        // The two arms of a branch have the same values.
        let values = successors.first().map(|(_, path)| path.values.clone()).unwrap_or_default();
        let after = &SourceState { before, values, memory_effects, facts: RefCell::default() };

        let array_definitions = RefCell::new(Vec::new());
        let read_target = &|slot| before.read_slot(Side::Target, slot);
        let choose = &|node, id, path: &Path| self.choose_value(Some(node), id, after, path, &array_definitions);
        let mut target = Executor::new(self.target, read_target);
        target.chooser = Some(choose);
        let target_ends = match node.map(|node| &self.simulation.positions[&node]) {
            Some(position) if position.is_stuttering => BTreeMap::from([(position.node, Path::default())]),
            Some(position) => self.run_target(&mut target, position.node, Path::default())?,
            None => self.start_target(&mut target, after, &array_definitions)?,
        };
        let excluded_failures = target.failures.iter().filter(|(check, _)| !self.target_unproved.contains(check));
        let is_target_safe = !Term::make_disjunction(excluded_failures.map(|(_, condition)| *condition));

        let mut conditions = collect_failure_obligations(&source, &[], self.is_claimed);
        let own_conjuncts = FxHashSet::from_iter(own_relation.iter().map(|(conjunct, _)| *conjunct));
        for (next, path) in successors {
            let end = self.simulation.positions.get(&next).and_then(|position| target_ends.get(&position.node));
            let mut goals = end.map_or(vec![Term::from_bool(false)], |end| end.conditions.clone());
            if let Some(end) = end {
                let own =
                    self.get_own_relation(next).into_iter().map(|entry| (entry, own_conjuncts.contains(&entry.0)));
                let common = self.common_relation.iter().map(|entry| (*entry, node.is_some()));
                for ((conjunct, observables), held_before) in own.chain(common) {
                    if !held_before || observables.iter().any(|observable| after.has_changed(*observable, end)) {
                        goals.push(after.instantiate_template(conjunct.to_formula(), end));
                    }
                }
            }
            let premises = [path.conditions, after.facts.borrow().clone()].concat();
            goals.retain(|goal| !premises.contains(goal));
            let label =
                Rejection::new(self.source.get_span(node.unwrap_or(next)), "the abstraction simulates the step");
            conditions.push((label, Sequent { premises, goal: Term::make_conjunction(goals) }));
        }
        conditions.retain(|(_, sequent)| !sequent.goal.is_true() && !is_target_safe.is_false());
        if conditions.is_empty() {
            return Ok(());
        }
        let mut premises = [before.collect_premises(relation().collect()), array_definitions.take()].concat();
        // These hold for every index. The goals are about one arbitrary index.
        let (universal, index_symbol) = (premises.clone(), make_index_symbol());
        for index in source.read_indices.iter().chain(&target.read_indices).unique() {
            premises.extend(Term::substitute_all(&universal, |term, _| (term == index_symbol).then_some(*index)));
        }
        premises.push(is_target_safe);
        conditions.iter_mut().for_each(|(_, sequent)| _ = sequent.premises.splice(..0, premises.iter().copied()));
        obligations.discharge_all(conditions)
    }

    fn run_target(&self, target: &mut Executor, start: Node, path: Path) -> Result<BTreeMap<Node, Path>, Rejection> {
        let get_next = |_, next| if self.position_nodes.contains(&next) { Err(next) } else { Ok((next, ())) };
        target.execute_region((start, ()), path, get_next)
    }

    fn start_target(
        &self,
        target: &mut Executor,
        start: &SourceState,
        array_definitions: &RefCell<Vec<Term>>,
    ) -> Result<BTreeMap<Node, Path>, Rejection> {
        let mut path = Path { conditions: Vec::new(), values: self.target.build_initial_state() };
        for id in self.target.program.variables.keys().filter(|id| !self.target.initial_values.contains_key(id)) {
            let mut value = self.choose_value(None, id, start, &path, array_definitions);
            if !self.target.is_array(id) {
                value = value.wrap_to_range(&start.before.get_range(Observable::Variable(Side::Target, id)));
            }
            path.values.insert(Slot::Value(id), value);
        }
        let entry = self.target.graph.entry;
        if self.position_nodes.contains(&entry) {
            Ok([(entry, path)].into())
        } else {
            self.run_target(target, entry, path)
        }
    }

    /// Returns the witness for the target variable `id`. An array is a symbol, defined in `array_definitions`.
    fn choose_value(
        &self,
        node: Option<Node>,
        id: VarId,
        after: &SourceState,
        path: &Path,
        array_definitions: &RefCell<Vec<Term>>,
    ) -> Term {
        let is_array = self.target.is_array(id);
        let node_witness = node.and_then(|node| self.simulation.node_witnesses.get(&node));
        let value = match node_witness.or(self.simulation.variable_witnesses.get(&id)) {
            Some(Witness::Template(template)) => after.instantiate_template(*template, path),
            Some(Witness::Expression(expr)) => {
                let read_slot = &|slot| after.before.read_slot(Side::Source, slot);
                Evaluator { subject: self.source, read_slot, requirements: vec![], is_malformed: false }
                    .evaluate_integer(expr)
            }
            None if self.source.program.variables.is_valid(id) => return after.read_slot(Slot::Value(id)),
            None => 0.into(),
        };
        if !is_array {
            return value;
        }
        let array = self.target.make_symbol(Slot::Value(id), &make_fresh_name("witness"));
        let element = value.wrap_to_range(&after.before.get_range(Observable::Element(Side::Target, id)));
        array_definitions
            .borrow_mut()
            .push(Term::from_parts(&Operator::Select, &[array, make_index_symbol()]).make_equal(element));
        array
    }
}

impl SourceState<'_> {
    fn read_slot(&self, slot: Slot) -> Term {
        self.values.get(&slot).copied().unwrap_or_else(|| self.before.read_slot(Side::Source, slot))
    }

    fn has_changed(&self, observable: Observable, target: &Path) -> bool {
        match observable {
            Observable::Variable(side, id) | Observable::Element(side, id) => {
                (if side == Side::Source { &self.values } else { &target.values }).contains_key(&Slot::Value(id))
            }
            Observable::Object(id) if self.values.contains_key(&Slot::Object(id)) => true,
            _ => self.memory_effects.as_ref().is_some_and(|effects| effects.may_change(observable)),
        }
    }

    /// Instantiates `template` in this state of the source and the state `target`.
    fn instantiate_template(&self, template: Term, target: &Path) -> Term {
        instantiate_template(template, |observable, operands| match (observable, &self.memory_effects) {
            _ if !self.has_changed(observable, target) => self.before.read_observable(observable, operands),
            (Observable::Variable(Side::Source, id), _) => self.values[&Slot::Value(id)],
            (Observable::Variable(Side::Target, id), _) => target.values[&Slot::Value(id)],
            (Observable::Element(Side::Source, id), _) => {
                let element = Term::from_parts(&Operator::Select, &[self.values[&Slot::Value(id)], operands[0]]);
                self.facts.borrow_mut().push(element.make_range_test(&self.before.get_range(observable)));
                element
            }
            (Observable::Element(Side::Target, id), _) => {
                Term::from_parts(&Operator::Select, &[target.values[&Slot::Value(id)], operands[0]])
            }
            (Observable::Object(id), _) if let Some(object) = self.values.get(&Slot::Object(id)) => *object,
            (_, Some(effects)) => effects.read_observable(observable, operands),
            (_, None) => unreachable!("only memory effects change {observable:?}"),
        })
    }
}
