//! Certificates for unsafe programs, each of which violates exactly one rule of the kernel.

use std::collections::{BTreeMap, BTreeSet};

use unloop::internals::kernel::{
    Annotation, Argument, Certificate, Conjunct, Function, LoopAnnotation, Observable, Operator, Position, Side,
    Simulation, Sort, Term,
};
use unloop::internals::{Context, Interval, Op, run_isolated};
use unloop::{Failure, Property};

use super::AnalyzedProgram;

fn analyze_unsafe_program() -> AnalyzedProgram {
    AnalyzedProgram::new("int main(void) { if (any()) reach_error(); }", Property::UnreachCall, false)
}

/// The target is a copy of `source`, with its incomplete proof.
fn make_identity_simulation(source: &AnalyzedProgram) -> Simulation {
    let make_agreement = |id| {
        Conjunct::Definition(
            Observable::Variable(Side::Source, id).to_term(),
            Observable::Variable(Side::Target, id).to_term(),
        )
    };
    let make_position = |node| (node, Position { node, is_stuttering: false, relation: Vec::new() });
    Simulation {
        program: source.program.clone(),
        graph: source.graph.clone(),
        certificates: source.certificates.clone(),
        positions: source.graph.edges.keys().map(make_position).collect(),
        relation: source.program.variables.keys().map(make_agreement).collect(),
        ..Simulation::default()
    }
}

#[track_caller]
fn assert_malformed(source: &AnalyzedProgram, simulation: Simulation) {
    let certificate = Certificate { unproved: BTreeSet::new(), argument: Argument::Simulation(simulation.into()) };
    let result = source.check_certificates(&[certificate]);
    assert_eq!(result.map_err(|rejection| rejection.statement), Err("the simulation is well-formed"));
}

#[test]
fn one_execution_does_not_prove_the_target_of_a_simulation() {
    run_isolated(|| {
        let source = analyze_unsafe_program();
        let mut simulation = make_identity_simulation(&source);
        // The interpreter takes 0 for this input.
        for edge in simulation.graph.edges.values_mut().flatten() {
            if let Op::Input(_, name) = &mut edge.op {
                *name = Op::ORDER_CHOICE.into();
            }
        }
        simulation.certificates = vec![Certificate { unproved: BTreeSet::new(), argument: Argument::Execution(100) }];
        assert_malformed(&source, simulation);
    });
}

#[test]
fn an_invariant_cannot_mention_the_count_of_an_inner_loop() {
    run_isolated(|| {
        let text = "int main(void) { while (any()) while (any()); reach_error(); }";
        let source = AnalyzedProgram::new(text, Property::UnreachCall, false);
        let Argument::Induction(cut_points) = &source.certificates[0].argument else { panic!("expected an induction") };
        let heads = Vec::from_iter(cut_points.keys().copied().filter(|node| *node != source.graph.entry));
        let invariants = vec![Observable::Count(heads[1]).to_term().make_at_least(0)];
        let loops = [(heads[0], LoopAnnotation { invariants, ..LoopAnnotation::default() })].into();
        let argument = Argument::Annotation(Annotation { loops, ..Annotation::default() });
        let result = source.check_certificates(&[Certificate { unproved: BTreeSet::new(), argument }]);
        assert_eq!(result.map_err(|rejection| rejection.statement), Err("the annotation is well-formed"));
    });
}

#[test]
fn a_scalar_argument_does_not_exclude_a_leak_in_a_callee() {
    run_isolated(|| {
        let text = "void allocate(void) { malloc(1); } int main(void) { allocate(); }";
        let mut source = AnalyzedProgram::new(text, Property::ValidMemcleanup, true);
        assert!(source.has_failing_execution());
        source.graph = Context::new(&source.program, source.property).build_graph(source.program.entry.unwrap(), 0);
        let unproved: BTreeSet<_> = source.graph.edges.keys().map(|node| (node, Failure::BadAccess)).collect();
        for argument in [Argument::Induction(BTreeMap::new()), Argument::Unwinding(0)] {
            let result = source.check_certificates(&[Certificate { unproved: unproved.clone(), argument }]);
            assert_eq!(result.map_err(|rejection| rejection.statement), Err("the argument models memory"));
        }
    });
}

#[test]
#[should_panic = "the range of `x` is empty"]
fn a_tactic_cannot_create_a_symbol_with_an_empty_range() {
    let function = Function { name: "x".into(), sort: Sort::Integer, bounds: Interval::new(1, 0) };
    Term::from_parts(&Operator::Apply(function), &[]);
}
