//! Compares `ExprTranslator::translate_op` with one step of the interpreter.

use std::collections::{BTreeMap, HashSet};
use std::mem::discriminant;
use std::rc::Rc;

use super::generator::Generator;
use super::{check_requirements, evaluate_formula, evaluate_term};
use crate::ir::{
    BinaryOp, Command, Edge, Expr, ExprTranslator, Failure, Graph, GuardedCommand, HavocSource, IntType, Interpreter,
    Jump, Op, Opaque, Program, Span, StopReason, Storage, UpperBounds, VarId, Variable,
};

const SEED_COUNT: u64 = 2000;
const COMMAND_VARIANT_COUNT: usize = 9;
/// Every type can represent it.
const INPUT_VALUE: i128 = 1;

/// The elements of each variable, of which a scalar has one. `None` is an unknown value.
type State = BTreeMap<VarId, Vec<Option<i128>>>;

struct TestCase {
    program: Program,
    op: Op,
    initial_state: State,
}

impl TestCase {
    fn from_seed(seed: u64) -> Self {
        let mut generator = Generator::new(seed);
        let (target, element_count) = (generator.choose_scalar(), generator.rng.i128(1..5));
        let ty = generator.program.get_variable(target).ty;
        let length_variable = generator.program.add_temporary(IntType::LONG_LONG);
        let length = match generator.rng.bool() {
            true => Expr::Constant(element_count, IntType::LONG_LONG),
            false => Expr::Variable(length_variable, IntType::LONG_LONG),
        };
        let array = generator.program.add_variable(Variable { length: Some(length), ..Variable::make_scalar("a", ty) });
        let op = generate_op(&mut generator, target, array);
        let (mut program, mut initial_state) = (generator.program.clone(), State::new());
        for (id, variable) in program.variables.iter_mut() {
            let values = match id {
                _ if id == length_variable => vec![element_count],
                _ if id == array => (0..element_count).map(|_| generator.generate_value(ty)).collect(),
                _ => vec![generator.generate_value(variable.ty)],
            };
            initial_state.insert(id, values.iter().copied().map(Some).collect());
            variable.storage = Storage::Static { initial: Some(values), exported: false };
        }
        Self { program, op, initial_state }
    }

    fn translate_op(&self, upper_bounds: UpperBounds) -> GuardedCommand<'_> {
        let translator = ExprTranslator::new(self.program.wraps, |variable, _| self.program.get_term(variable));
        translator.translate_op(&self.program, &self.op, upper_bounds)
    }

    fn get_initial_value(&self, scalar: VarId) -> i128 {
        self.initial_state[&scalar][0].expect("every initial value is known")
    }

    /// Returns the state after `guarded`, or the reason why the execution stops.
    fn execute_command(&self, guarded: &GuardedCommand) -> Result<State, StopReason> {
        let valuation = |variable| self.get_initial_value(variable);
        check_requirements(&guarded.requirements, &valuation).map_err(StopReason::Failed)?;
        let evaluate = |term| evaluate_term(term, &valuation);
        let mut state = self.initial_state.clone();
        match &guarded.command {
            Command::Skip => {}
            Command::Assume(condition) if evaluate_formula(condition, &valuation) => {}
            Command::Assume(_) | Command::Stop => return Err(StopReason::Terminated),
            Command::Fail(failure) => return Err(StopReason::Failed(*failure)),
            Command::Assign(target, value) => _ = state.insert(*target, vec![Some(evaluate(value))]),
            Command::Havoc(targets, source) => {
                let value = matches!(source, HavocSource::Input).then_some(INPUT_VALUE);
                targets.iter().for_each(|target| state.get_mut(target).unwrap().fill(value));
            }
            Command::ReadElement { target, array, index } => {
                state.insert(*target, vec![self.initial_state[array][evaluate(index) as usize]]);
            }
            Command::WriteElement { array, index, value } => {
                state.get_mut(array).unwrap()[evaluate(index) as usize] = Some(evaluate(value));
            }
            Command::ZeroFill(array) => state.get_mut(array).unwrap().fill(Some(0)),
        }
        Ok(state)
    }

    /// Returns the interpreter's state after `self.op`, or the reason why it stops.
    fn interpret_op(&self) -> Result<State, StopReason> {
        let mut program = self.program.clone();
        let mut graph = Graph::default();
        let exit = graph.edges.push(Vec::new());
        let mut add_node = |op| graph.edges.push(vec![Edge { op, target: exit, span: Span::default() }]);
        let entry = add_node(self.op.clone());
        // The interpreter exposes array elements only through loads.
        let mut element_loads = Vec::new();
        for (array, variable) in self.program.variables.iter().filter(|(_, variable)| variable.length.is_some()) {
            for index in 0..self.initial_state[&array].len() {
                let target = program.add_temporary(variable.ty);
                let node = add_node(Op::Load { target, array, index: Expr::from_int(index as i128) });
                element_loads.push((array, index, target, node));
            }
        }
        graph.entry = entry;
        let mut interpreter = Interpreter::from_initial_state(&program, &graph);
        if !interpreter.try_skip_opaque() {
            interpreter.execute_step(&mut |_| Some(INPUT_VALUE))?;
        }
        let mut state: State = self
            .initial_state
            .iter()
            .map(|(id, values)| (*id, vec![interpreter.get_value(*id); values.len()]))
            .collect();
        for (array, index, target, node) in element_loads {
            interpreter.node = node;
            interpreter.execute_step(&mut |_| None).expect("the index is within the bounds");
            state.get_mut(&array).unwrap()[index] = interpreter.get_value(target);
        }
        Ok(state)
    }
}

/// Returns an operation that the interpreter supports. `target` has the element type of `array`.
fn generate_op(generator: &mut Generator, target: VarId, array: VarId) -> Op {
    let value = generator.generate_expression(2).convert_to_type(generator.program.get_variable(target).ty);
    let index = match generator.rng.u8(..3) {
        0 => Expr::from_int(generator.rng.i128(-1..5)),
        1 => Expr::make_binary(BinaryOp::Remainder, generator.generate_expression(1), Expr::from_int(5)),
        _ => generator.generate_expression(1),
    };
    match generator.rng.u8(..20) {
        0 => Op::Skip,
        1 => Op::Jump(Jump::Break),
        2 => Op::Stop,
        3 => Op::Fail(Failure::Assertion),
        4 => Op::Input(target, "input".into()),
        5 => Op::Declare(generator.choose_item(&[target, array])),
        6 => Op::Clear(array),
        7 => Op::Opaque(Rc::new(Opaque {
            reason: "an opaque operation".into(),
            fingerprint: 0,
            reads: Vec::new(),
            writes: [array, target].into_iter().filter(|_| generator.rng.bool()).collect(),
            has_effects: false,
            failures: Vec::new(),
            may_stop: false,
            calls_back: false,
        })),
        8..10 => Op::Branch(value, generator.rng.bool()),
        10..12 => Op::Assign(target, value),
        12..15 => Op::Load { target, array, index },
        _ => Op::Store { array, index, value },
    }
}

#[test]
fn translated_operations_match_interpreter_step() {
    let mut covered_variants = HashSet::new();
    let (mut valid_access_count, mut invalid_access_count) = (0, 0);
    for seed in 0..SEED_COUNT {
        let case = TestCase::from_seed(seed);
        let (expected, actual) =
            (case.interpret_op(), case.execute_command(&case.translate_op(UpperBounds::AllLengths)));
        assert_eq!(actual, expected, "seed {seed}: {:?} in {:?}", case.op, case.initial_state);
        covered_variants.insert(format!("{:?}", discriminant(&case.op.to_command())));
        valid_access_count += usize::from(matches!(case.op, Op::Load { .. } | Op::Store { .. }) && expected.is_ok());
        invalid_access_count += usize::from(expected == Err(StopReason::Failed(Failure::BadAccess)));
    }
    assert_eq!(covered_variants.len(), COMMAND_VARIANT_COUNT);
    assert!(valid_access_count >= 100, "only {valid_access_count} accesses are within the bounds");
    assert!(invalid_access_count >= 100, "only {invalid_access_count} accesses are outside the bounds");
}

#[test]
fn constant_lengths_omits_only_upper_bound_of_variable_length_array() {
    let mut program = Program::default();
    let [index, length_variable, target] = [IntType::INT; 3].map(|ty| program.add_temporary(ty));
    for (length, expected_above_bounds) in
        [(Expr::from_int(3), Err(Failure::BadAccess)), (Expr::Variable(length_variable, IntType::INT), Ok(()))]
    {
        let array = program.add_variable(Variable { length: Some(length), ..Variable::make_scalar("a", IntType::INT) });
        let op = Op::Load { target, array, index: Expr::Variable(index, IntType::INT) };
        let translator = ExprTranslator::new(false, |variable, _| program.get_term(variable));
        let requirements = translator.translate_op(&program, &op, UpperBounds::ConstantLengths).requirements;
        let actual = [-1, 0, 2, 3]
            .map(|value| check_requirements(&requirements, &|variable| if variable == index { value } else { 3 }));
        assert_eq!(actual, [Err(Failure::BadAccess), Ok(()), Ok(()), expected_above_bounds]);
    }
}
