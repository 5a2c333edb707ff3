//! Mutates the output of inference so that it claims that an unsafe program is safe. `--nocapture` shows the counts.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use unloop::internals::kernel::{
    Argument, Certificate, Check, Conjunct, Expr, Graph, Instance, Obligations, Observable, Side, Simulation,
    SplittingTactic, Subject, Term, View, Witness, check_certificates, check_safety, prove_checks,
};
use unloop::internals::{Context, FixpointOptions, Op, Program, Solver, run_isolated};

use super::AnalyzedProgram;
use super::program_pairs::{Category, ProgramPair, list_program_pairs};
use crate::common::get_seed_range;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum MutationKind {
    /// The unchanged certificates of the safe program.
    SafeCertificate,
    Invariant,
    Bound,
    /// Changes the loop annotations of the safe program.
    Annotation,
    /// Changes the target of the unsafe program's own simulation, and proves it again.
    MemoryTarget,
    /// This kind and the following ones change the simulation of the safe program.
    Witness,
    Relation,
    PointsTo,
    Position,
}

fn list_mutation_kinds(category: Category) -> Vec<MutationKind> {
    use MutationKind::*;
    match category {
        Category::Scalar => vec![Invariant, Invariant, Bound],
        Category::Array => vec![Annotation; 7],
        Category::Memory => vec![MemoryTarget, Witness, Relation, PointsTo, Position],
    }
}

fn choose_variable(program: &Program, side: Side, random: &mut Rng) -> Term {
    let scalars: Vec<_> = program.variables.keys().filter(|id| program.get_variable(*id).length.is_none()).collect();
    Observable::Variable(side, random.choice(scalars).unwrap()).to_term()
}

fn mutate_invariants(certificate: &mut Certificate, program: &Program, random: &mut Rng) {
    let Argument::Induction(invariants) = &mut certificate.argument else { panic!("expected an induction") };
    let node = random.choice(Vec::from_iter(invariants.keys().copied())).unwrap();
    let [a, b] = [(); 2].map(|()| choose_variable(program, Side::Source, random));
    let invariant = invariants[&node];
    match random.u8(..5) {
        0 => invariants.remove(&node),
        1 => invariants.insert(node, Term::from_bool(false)),
        2 => invariants.insert(node, invariant & a.make_at_most(b + random.i32(-1..2))),
        3 => invariants.insert(node, invariant & a.make_equal(random.i32(0..3))),
        _ => {
            let shifted = Term::substitute_all(&[invariant], |term, _| (term == a).then(|| a + 1));
            invariants.insert(node, shifted[0])
        }
    };
}

/// Claims more for one loop, and lets each goal use each of its invariants, also a goal that precedes the loop.
fn mutate_annotation(certificates: &mut [Certificate], random: &mut Rng) {
    let certificate = certificates.last_mut().unwrap();
    certificate.unproved.clear();
    let Argument::Annotation(annotation) = &mut certificate.argument else { panic!("expected an annotation") };
    let Some(head) = random.choice(Vec::from_iter(annotation.loops.keys().copied())) else { return };
    let (mutated, count) = (annotation.loops.get_mut(&head).unwrap(), Observable::Count(head).to_term());
    match random.u8(..5) {
        0 => mutated.max_count = Some(random.u64(..3)),
        1 => mutated.values.values_mut().for_each(|value| *value = *value + count),
        2 => mutated.invariants.push(Term::from_bool(false)),
        3 => mutated.invariants.push(count.make_at_most(random.i32(0..3))),
        _ => mutated.invariants.push(!Observable::Bound(0).to_term().make_equal(count - 1)),
    }
    let make_instance = |index| Instance { head, index, values: vec![count - 1] };
    let instances = Vec::from_iter((0..mutated.invariants.len()).map(make_instance));
    annotation.instances.values_mut().for_each(|others| others.extend(instances.iter().cloned()));
}

/// Drops or changes one operation that precedes one of the `unproved` checks.
fn mutate_operation(graph: &mut Graph, unproved: &BTreeSet<Check>, random: &mut Rng) {
    let predecessors = graph.compute_predecessors();
    let (mut pending, mut nodes) = (Vec::from_iter(unproved.iter().map(|check| check.0)), BTreeSet::new());
    while let Some(node) = pending.pop() {
        if nodes.insert(node) {
            pending.extend(predecessors[node].iter().copied());
        }
    }
    nodes.retain(|node| !matches!(graph.edges[*node][0].op, Op::Skip | Op::Jump(_) | Op::Declare(_)));
    let edges = &mut graph.edges[random.choice(nodes).unwrap()];
    match (edges[0].op.clone(), random.u8(..3)) {
        (Op::Branch(..), 0) => (edges[0].target, edges[1].target) = (edges[1].target, edges[0].target),
        (Op::Branch(..), _) => {
            edges.remove(random.usize(..2));
            edges[0].op = Op::Skip;
        }
        (Op::Assign(target, value), 0) => {
            let ty = value.get_type();
            edges[0].op = Op::Assign(target, Expr::Constant(ty.convert_value(random.i128(0..8)), ty));
        }
        (_, choice) => edges[0].op = if choice == 1 { Op::Stop } else { Op::Skip },
    }
}

fn mutate_simulation(simulation: &mut Simulation, kind: MutationKind, random: &mut Rng) {
    let [node, other_node] =
        [(); 2].map(|()| random.choice(Vec::from_iter(simulation.positions.keys().copied())).unwrap());
    let (variable, choice) = (choose_variable(&simulation.program, Side::Target, random), random.u8(..4));
    if kind == MutationKind::Witness {
        // The last value is outside the range of each type.
        let value = [0.into(), 1.into(), variable, Term::from(1_i128 << 110)][usize::from(choice)];
        let ids = Vec::from_iter(simulation.program.variables.keys());
        let witnesses = simulation.variable_witnesses.values_mut().chain(simulation.node_witnesses.values_mut());
        witnesses.filter(|_| random.bool()).for_each(|witness| *witness = Witness::Template(value));
        simulation.variable_witnesses.insert(random.choice(ids).unwrap(), Witness::Template(value));
    } else if kind == MutationKind::Relation {
        let contradiction = Conjunct::Formula(variable.make_equal(0) & variable.make_equal(1));
        let relation = &mut simulation.positions.get_mut(&node).unwrap().relation;
        match choice {
            0 => relation.push(contradiction),
            1 => relation.push(Conjunct::Definition(variable, variable + 1)),
            2 => simulation.relation.push(contradiction),
            _ => simulation.relation.retain(|_| random.bool()),
        }
    } else if kind == MutationKind::PointsTo {
        mutate_points_to_sets(simulation, random);
    } else {
        let other_target = simulation.positions[&other_node].node;
        let position = simulation.positions.get_mut(&node).unwrap();
        match choice {
            0 => position.is_stuttering ^= true,
            1 => position.node = other_target,
            2 => _ = simulation.positions.remove(&node),
            _ if random.bool() => simulation.positions.clear(),
            _ => simulation.positions.retain(|other, _| *other < node),
        }
    }
}

/// Claims another object for one pointer at every position, and may omit objects from the list.
fn mutate_points_to_sets(simulation: &mut Simulation, random: &mut Rng) {
    let mut objects_by_pointer = BTreeMap::<Term, Vec<&mut Term>>::new();
    for conjunct in simulation.positions.values_mut().flat_map(|position| &mut position.relation) {
        if let Conjunct::Definition(pointer, object) = conjunct
            && let Some(Observable::Object(_) | Observable::Contents(_, View::PointerObject)) =
                Observable::from_placeholder(*pointer)
        {
            objects_by_pointer.entry(*pointer).or_default().push(object);
        }
    }
    let new_object = Term::from(random.choice(&simulation.objects).unwrap().as_u32());
    for object in random.choice(objects_by_pointer.into_values()).unwrap() {
        *object = if *object == new_object { 0.into() } else { new_object };
    }
    simulation.objects.retain(|_| random.u8(..4) != 0);
}

fn get_simulation(certificate: &mut Certificate) -> Option<&mut Simulation> {
    if let Argument::Simulation(simulation) = &mut certificate.argument { Some(simulation) } else { None }
}

/// Returns the first simulation in `certificates` or, if `prefers_nested`, the slice in it. Clears `unproved` on the way.
fn select_simulation(certificates: &mut [Certificate], prefers_nested: bool) -> &mut Simulation {
    let certificate =
        certificates.iter_mut().find(|certificate| matches!(certificate.argument, Argument::Simulation(_)));
    let certificate = certificate.expect("inference produces a simulation");
    certificate.unproved.clear();
    let simulation = get_simulation(certificate).unwrap();
    if prefers_nested && get_simulation(&mut simulation.certificates[0]).is_some() {
        return select_simulation(&mut simulation.certificates, false);
    }
    simulation
}

struct MutationRunner<'a> {
    safe_program: &'a AnalyzedProgram,
    unsafe_program: &'a AnalyzedProgram,
    /// Shared between the mutants, so that the kernel proves each verification condition once.
    obligations: Obligations<'a>,
}

impl MutationRunner<'_> {
    /// Returns the checks of the target that remain unproved, or `None` if the kernel rejects its certificates.
    fn check_target(&mut self, simulation: &Simulation) -> Option<BTreeSet<Check>> {
        let (program, graph) = (&simulation.program, &simulation.graph);
        let target = Subject { program, graph, memory: None, ..self.unsafe_program.get_subject() };
        let mut unproved = check_certificates(&target, &simulation.certificates, &mut self.obligations).ok()?;
        unproved.retain(|check| target.property.observes(check.1));
        Some(unproved)
    }

    /// Returns true if the kernel accepts the new proof of the target, and that proves a check that was unproved.
    fn mutate_target(&mut self, simulation: &mut Simulation, random: &mut Rng) -> bool {
        let old_unproved = self.check_target(simulation).expect("the kernel accepts the unmutated target");
        mutate_operation(&mut simulation.graph, &old_unproved, random);
        let context = Context::new(&simulation.program, self.unsafe_program.property);
        simulation.certificates =
            prove_checks(&context, &simulation.graph, &FixpointOptions::default(), &mut Solver::new(4, None))
                .certificates;
        self.check_target(simulation).is_some_and(|unproved| !old_unproved.is_subset(&unproved))
    }

    /// Returns `None` if the kernel accepts the mutant. Otherwise returns true if the mutant has a genuine inner proof:
    /// that of the target of a simulation, or that of the checks up to a wrong invariant or bound.
    fn run_mutant(&mut self, kind: MutationKind, random: &mut Rng) -> Option<bool> {
        let (mut certificates, mut is_target_proved) = (self.safe_program.certificates.clone(), false);
        match kind {
            MutationKind::SafeCertificate => is_target_proved = true,
            MutationKind::Invariant => {
                if random.bool() {
                    certificates = self.unsafe_program.certificates.clone();
                }
                certificates[0].unproved.clear();
                mutate_invariants(&mut certificates[0], &self.unsafe_program.program, random);
            }
            MutationKind::Bound if random.u8(..4) == 0 => {
                certificates[0].argument = Argument::Execution(random.u64(..40))
            }
            MutationKind::Bound => certificates[0].argument = Argument::Unwinding(random.usize(..4)),
            MutationKind::Annotation => mutate_annotation(&mut certificates, random),
            MutationKind::MemoryTarget => {
                certificates = self.unsafe_program.certificates.clone();
                is_target_proved = self.mutate_target(select_simulation(&mut certificates, random.bool()), random);
            }
            _ => {
                let simulation =
                    select_simulation(&mut certificates, kind != MutationKind::PointsTo && random.u8(..4) == 0);
                mutate_simulation(simulation, kind, random);
                is_target_proved = self.check_target(simulation).is_some();
            }
        }
        let statement =
            check_safety(&self.unsafe_program.get_subject(), &certificates, &mut self.obligations).err()?.statement;
        Some(match kind {
            MutationKind::Invariant | MutationKind::Annotation => statement.starts_with("the invariant is"),
            MutationKind::Bound => statement.ends_with("unwinding bound"),
            _ => is_target_proved,
        })
    }
}

/// Returns the kind of each mutant, and whether it has a genuine inner proof.
fn run_mutants(pair: &ProgramPair, pair_index: u64, seeds: std::ops::Range<u64>) -> Vec<(MutationKind, bool)> {
    let analyze = |text: &String| AnalyzedProgram::new(text, pair.property, pair.category == Category::Memory);
    let ([safe_program, unsafe_program], text) = (&pair.texts.each_ref().map(analyze), &pair.texts[1]);
    let get_shape = |analyzed: &AnalyzedProgram| (analyzed.graph.edges.len(), analyzed.program.variables.len());
    assert_eq!(get_shape(safe_program), get_shape(unsafe_program), "{text}");
    assert!(unsafe_program.has_failing_execution(), "no execution fails in {text}");
    let mut tactic = SplittingTactic { deadline: None };
    let mut runner = MutationRunner { safe_program, unsafe_program, obligations: Obligations::new(&mut tactic) };
    let result = check_safety(&safe_program.get_subject(), &safe_program.certificates, &mut runner.obligations);
    assert_eq!(result, Ok(()), "{}", pair.texts[0]);

    let mut results = Vec::new();
    for seed in seeds.clone() {
        let mut random = Rng::with_seed(seed << 8 | pair_index);
        let unmutated = (seed == seeds.start).then_some(MutationKind::SafeCertificate);
        for kind in list_mutation_kinds(pair.category).into_iter().chain(unmutated) {
            let has_inner_proof = runner.run_mutant(kind, &mut random.fork());
            results.push((kind, has_inner_proof.unwrap_or_else(|| panic!("seed {seed}: {kind:?} proves {text}"))));
        }
    }
    results
}

#[test]
fn no_mutated_certificate_proves_an_unsafe_program() {
    let (seeds, mut counts) = (get_seed_range(3), BTreeMap::<MutationKind, (usize, usize)>::new());
    for (index, pair) in (0..).zip(list_program_pairs()) {
        for (kind, has_inner_proof) in run_isolated(|| run_mutants(&pair, index, seeds.clone())) {
            let (mutant_count, inner_proof_count) = counts.entry(kind).or_default();
            *mutant_count += 1;
            *inner_proof_count += usize::from(has_inner_proof);
        }
    }
    println!("mutants, and those with a genuine inner proof: {counts:?}");
    if seeds.count() >= 3 {
        assert!(counts.values().map(|count| count.0).sum::<usize>() >= 200, "{counts:?}");
        assert!(counts.values().all(|(total, with_inner_proof)| 4 * with_inner_proof >= *total), "{counts:?}");
    }
}
