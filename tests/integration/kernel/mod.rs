//! The kernel rejects every certificate for an unsafe program, whatever inference has done wrong.

mod forged_certificates;
mod mutations;
mod program_pairs;
mod random_arrays;

use unloop::internals::kernel::{
    Certificate, Graph, MemoryProgram, Obligations, Rejection, SplittingTactic, Subject, check_safety, prove_checks,
};
use unloop::internals::machine::{Code, InputList, Machine, Outcome};
use unloop::internals::{
    Context, FixpointOptions, Program, Solver, prove_memory_checks, read_translation_unit, run_isolated,
};
use unloop::{Dialect, Property, Settings, Source};

const PRELUDE: &str = "void *malloc(unsigned long), free(void *), reach_error(void); int __VERIFIER_nondet_int(void);";

/// A program, with the certificates that inference produces for the checks that it can prove.
struct AnalyzedProgram {
    program: Program,
    graph: Graph,
    property: Property,
    memory_program: MemoryProgram,
    models_memory: bool,
    certificates: Vec<Certificate>,
}

impl AnalyzedProgram {
    /// `any()` in `text` is an input.
    fn new(text: &str, property: Property, models_memory: bool) -> Self {
        let text = format!("{PRELUDE}\n{}\n", text.replace("any()", "__VERIFIER_nondet_int()"));
        let settings = Settings { dialect: Dialect::Cbmc, ..Settings::default() }.apply_property(property);
        let unit = read_translation_unit(Source { path: "test.i".into(), text: text.into_bytes() }, &settings).unwrap();
        let memory_program = unit.lower_memory_program(property).unwrap();
        let program = if models_memory { memory_program.program.clone() } else { unit.program.clone() };
        let (options, mut solver) = (FixpointOptions::default(), Solver::new(4, None));
        let context = Context::new(&program, property);
        let (certificates, graph) = if models_memory {
            let mut proof = prove_memory_checks(&memory_program, property, &options, &mut solver).unwrap();
            (proof.take_certificates(&memory_program, &context), proof.graph)
        } else {
            let graph = context.build_graph(program.entry.unwrap(), 1000);
            (prove_checks(&context, &graph, &options, &mut solver).certificates, graph)
        };
        Self { program, graph, property, memory_program, models_memory, certificates }
    }

    fn get_subject(&self) -> Subject<'_> {
        let subject = Subject::from_program_start(&Context::new(&self.program, self.property), &self.graph);
        Subject { memory: self.models_memory.then_some(&self.memory_program), ..subject }
    }

    fn check_certificates(&self, certificates: &[Certificate]) -> Result<(), Rejection> {
        check_safety(&self.get_subject(), certificates, &mut Obligations::new(&mut SplittingTactic { deadline: None }))
    }

    /// Searches for a failure by concrete execution, which is independent of the kernel's translation.
    fn has_failing_execution(&self) -> bool {
        let (code, mut random) = (Code::new(&self.memory_program, self.property).unwrap(), fastrand::Rng::with_seed(0));
        (0..200).any(|_| {
            let inputs: Vec<_> = (0..30).map(|_| random.i128(0..5)).collect();
            matches!(Machine::new(&code).run_until(5000, &mut InputList(&inputs)), Outcome::Failed(_))
        })
    }
}

#[test]
fn proofs_about_static_arrays_without_zeros_are_accepted() {
    for text in [
        "const int days[3] = {31, 28, 31}; int main(void) { int i = any(); if (days[i] < 28) reach_error(); }",
        "int a[2] = {-1, -2}; int main(void) { a[any()] = -3; if (a[any()] >= 0) reach_error(); }",
    ] {
        run_isolated(|| {
            let analyzed = AnalyzedProgram::new(text, Property::UnreachCall, false);
            assert_eq!(analyzed.check_certificates(&analyzed.certificates), Ok(()), "{text}");
        });
    }
}
