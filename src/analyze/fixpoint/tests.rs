//! Tests the fixpoint engine against concrete executions of random graphs, including irreducible ones.

use cranelift_entity::EntityRef;
use fastrand::Rng;

use super::{DomainKind, InitialValues, Options, analyze_graph};
use crate::algebra::{Formula, Syntax, Term};
use crate::analyze::houdini::{CutPointPolicy, InductivenessChecker};
use crate::analyze::symbolic::Executor;
use crate::ir::{
    BinaryOp, Context, Edge, Expr, Function, FunctionId, IntType, Node, Op, Program, Property, Span, Storage, UnaryOp,
    VarId, Variable,
};
use crate::smt::Solver;

const TYPES: [IntType; 5] = [
    IntType::INT,
    IntType::INT,
    IntType::UNSIGNED,
    IntType { bits: 8, signed: false },
    IntType { bits: 8, signed: true },
];
const NODE_COUNT: usize = 16;

const LINEAR_OPERATORS: &[BinaryOp] = {
    use BinaryOp::*;
    &[Add, Add, Add, Subtract, Less, LessEqual, Equal, NotEqual, And, Or]
};
const ALL_OPERATORS: &[BinaryOp] = {
    use BinaryOp::*;
    &[Add, Subtract, Multiply, Divide, Remainder, ShiftLeft, ShiftRight, BitAnd, BitXor, Less, Equal, NotEqual, And, Or]
};

fn generate_value(rng: &mut Rng, ty: IntType) -> i128 {
    let base_value = [0, 0, 0, 0, 100, ty.get_min(), ty.get_max()][rng.usize(..7)];
    ty.convert_value(base_value + rng.i128(-3..8))
}

fn generate_expression(rng: &mut Rng, operators: &[BinaryOp], depth: usize) -> Expr {
    let operand = |rng: &mut Rng| generate_expression(rng, operators, depth - 1);
    let index = rng.usize(..TYPES.len());
    match rng.u8(..if depth == 0 { 3 } else { 12 }) {
        0 => Expr::from_int(generate_value(rng, IntType::INT)),
        1 | 2 => Expr::Variable(VarId::from_u32(index as u32), TYPES[index]),
        3 => operand(rng).convert_to_type(TYPES[index]),
        4 => Expr::make_unary([UnaryOp::Negate, UnaryOp::Not, UnaryOp::Complement][index % 3], operand(rng)),
        5 => Expr::make_conditional(operand(rng), operand(rng), operand(rng)),
        _ => Expr::make_binary(operators[rng.usize(..operators.len())], operand(rng), operand(rng)),
    }
}

fn generate_program(rng: &mut Rng, operators: &[BinaryOp]) -> Program {
    let edge = |op, target| Edge { op, target: Node::new(target), span: Span::default() };
    let mut edges = Vec::new();
    for node in 0..NODE_COUNT {
        let index = rng.usize(..TYPES.len());
        let (variable, ty, value) =
            (VarId::from_u32(index as u32), TYPES[index], generate_expression(rng, operators, 2));
        let increment = Expr::make_binary(BinaryOp::Add, Expr::Variable(variable, ty), Expr::from_int(rng.i128(-2..4)));
        edges.push(match rng.u8(..8) {
            0..3 => vec![
                edge(Op::Branch(value.clone(), true), rng.usize(..NODE_COUNT)),
                edge(Op::Branch(value, false), node + 1),
            ],
            3 => vec![edge(Op::Input(variable, "input".into()), node + 1)],
            4 | 5 => vec![edge(Op::Assign(variable, increment.convert_to_type(ty)), node + 1)],
            _ => vec![edge(Op::Assign(variable, value.convert_to_type(ty)), node + 1)],
        });
    }
    edges.push(Vec::new());
    let variable = |ty| Variable {
        name: "v".into(),
        ty,
        storage: Storage::Local,
        function: Some(FunctionId::FIRST),
        length: None,
    };
    let main = Function {
        name: "main".into(),
        span: Span::default(),
        parameters: Vec::new(),
        result: None,
        edges: edges.into(),
        entry: Node::FIRST,
        exit: Node::new(NODE_COUNT),
        exported: true,
        escapes: false,
        unsupported_reason: None,
    };
    Program {
        variables: TYPES.into_iter().map(variable).collect(),
        functions: vec![main].into(),
        wraps: rng.bool(),
        ..Program::default()
    }
}

fn generate_initial_values(rng: &mut Rng) -> InitialValues {
    (0..).map(VarId::from_u32).zip(TYPES).map(|(variable, ty)| (variable, generate_value(rng, ty))).collect()
}

/// Executes `program` from `values` for at most 60 steps, asserting that `formulas[node]` holds at each visited node.
fn check_execution(rng: &mut Rng, program: &Program, mut values: InitialValues, formulas: &[Formula], seed: u64) {
    let mut node = 0;
    for _ in 0..60 {
        let instance = formulas[node]
            .substitute_symbols(|symbol| Some(Term::from_constant(values[&VarId::from_u32(symbol.index)])));
        assert!(instance.is_true(), "seed {seed}, node {node}: {values:?} is outside {:?}", formulas[node]);
        let edges = &program.functions[FunctionId::FIRST].edges[Node::new(node)];
        let Some(first_edge) = edges.first() else { return };
        let operand =
            first_edge.op.get_expressions().pop().map(|value| value.compute_value(program.wraps, &|v| values[&v]));
        node = first_edge.target.index();
        match (&first_edge.op, operand) {
            (_, Some(Err(_))) => return,
            (Op::Branch(..), Some(Ok(0))) => node = edges[1].target.index(),
            (Op::Assign(target, _), Some(Ok(value))) => drop(values.insert(*target, value)),
            (Op::Input(target, _), _) => {
                _ = values.insert(*target, generate_value(rng, program.get_variable(*target).ty))
            }
            _ => {}
        }
    }
}

fn check_domain_soundness(domain: DomainKind, seeds: std::ops::Range<u64>) {
    for seed in seeds {
        let rng = &mut Rng::with_seed(seed);
        let (program, initial_values) = (
            generate_program(rng, if seed % 2 == 0 { ALL_OPERATORS } else { LINEAR_OPERATORS }),
            generate_initial_values(rng),
        );
        let options = Options {
            domain,
            max_disjuncts: rng.usize(1..5),
            peel_first_iteration: rng.bool(),
            max_phase_predicates: rng.usize(..3),
            work_budget: rng.usize(..2) * 2000,
            ..Options::default()
        };
        let graph = Context::new(&program, Property::All).build_graph(FunctionId::FIRST, 0);
        let invariants = analyze_graph(&program, &graph, &initial_values, &options);
        let formulas: Vec<_> =
            (0..=NODE_COUNT).map(Node::new).map(|node| invariants.get_invariant(&program, node)).collect();
        (0..5).for_each(|_| check_execution(rng, &program, initial_values.clone(), &formulas, seed));
    }
}

#[test]
fn interval_invariants_hold_in_all_executions() {
    check_domain_soundness(DomainKind::Intervals, 0..200);
}

#[test]
fn relational_invariants_hold_in_all_executions() {
    (0..)
        .zip(&DomainKind::ALL[1..])
        .for_each(|(index, domain)| check_domain_soundness(*domain, 60 * index..60 * index + 60));
}

#[test]
fn inductiveness_checker_accepts_fixpoint_invariants() {
    for seed in 0..30 {
        let rng = &mut Rng::with_seed(seed);
        let (program, initial_values) = (generate_program(rng, LINEAR_OPERATORS), generate_initial_values(rng));
        let context = Context::new(&program, Property::All);
        let graph = context.build_graph(FunctionId::FIRST, 0);
        let options = Options { max_disjuncts: 2, max_phase_predicates: 0, ..Options::default() };
        let invariants = analyze_graph(&program, &graph, &initial_values, &options);
        let mut checker = InductivenessChecker::new(
            Executor::new(&context, &graph),
            &initial_values,
            invariants.get_order(),
            CutPointPolicy::SmallSegments,
            1000,
        );
        let (proposed, solver) = (|node| invariants.get_invariant(&program, node), &mut Solver::new(1, None));
        for cut_point in (0..=NODE_COUNT).map(Node::new).filter(|node| checker.is_cut_point(*node)).collect::<Vec<_>>()
        {
            let accepted = checker.compute_invariant(cut_point, &proposed, solver);
            assert!(accepted == proposed(cut_point) || solver.is_exhausted(), "seed {seed}, node {cut_point}");
        }
    }
}

#[test]
fn accepted_candidates_hold_in_all_executions() {
    for seed in 0..30 {
        let rng = &mut Rng::with_seed(seed);
        let (program, initial_values) = (generate_program(rng, LINEAR_OPERATORS), generate_initial_values(rng));
        let context = Context::new(&program, Property::All);
        let graph = context.build_graph(FunctionId::FIRST, 0);
        let candidate = Formula::make_conjunction(initial_values.iter().flat_map(|(variable, value)| {
            let (term, value) = (program.get_term(*variable), Term::from_constant(*value));
            [term.make_less_equal(&value), term.make_greater_equal(&value), term.make_equality(&value)]
        }));
        let mut checker = InductivenessChecker::new(
            Executor::new(&context, &graph),
            &initial_values,
            &crate::ir::LoopForest::new(&graph),
            CutPointPolicy::SmallSegments,
            1000,
        );
        let solver = &mut Solver::new(1, None);
        let accepted_invariant = |node| match checker.is_cut_point(node) {
            true => checker.compute_invariant(node, &|_| candidate.clone(), solver),
            false => Formula::from_bool(true),
        };
        let formulas: Vec<_> = (0..=NODE_COUNT).map(Node::new).map(accepted_invariant).collect();
        (0..5).for_each(|_| check_execution(rng, &program, initial_values.clone(), &formulas, seed));
    }
}
