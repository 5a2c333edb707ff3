//! Reference oracle, independent of unloop: explores all interleavings of a generated program, with one step per shared
//! access.

use std::collections::{BTreeSet, VecDeque};

use rustc_hash::FxHashSet;

use super::generator::{Expr, Program, SHARED_VARIABLE_COUNT, Statement, VARIABLE_NAMES};

/// Excludes the main thread.
const MAX_SPAWNED_THREADS: usize = 3;
const MAX_STATE_COUNT: usize = 20_000;
const MAX_ABSOLUTE_VALUE: i8 = 12;

/// A stack machine instruction. Jump offsets are relative to the next instruction.
enum Instruction<'a> {
    Push(i8),
    Load(usize),
    Input,
    Apply(&'static str),
    Store(usize),
    Jump(isize),
    JumpUnless(isize),
    AdjustAtomicDepth(i8),
    /// Executes a single-step statement; its condition, if any, is on top of the stack.
    Execute(&'a Statement),
}

fn compile_value(expr: &Expr) -> Vec<Instruction<'static>> {
    match expr {
        Expr::Number(value) => vec![Instruction::Push(*value)],
        Expr::Variable(variable) => vec![Instruction::Load(*variable)],
        Expr::Input => vec![Instruction::Input],
        Expr::Binary(operator, left, right) => {
            concat_parts([compile_value(left), compile_value(right), vec![Instruction::Apply(operator)]])
        }
        Expr::OtherThreadVariable(_) => unreachable!("a check of two threads is evaluated at once"),
    }
}

fn compile_block(block: &[Statement]) -> Vec<Instruction<'_>> {
    use Instruction::{AdjustAtomicDepth, Execute, Jump, JumpUnless, Store};
    concat_parts(block.iter().map(|statement| match statement {
        Statement::Assign(target, value) => concat_parts([compile_value(value), vec![Store(*target)]]),
        Statement::Assume(test) | Statement::Assert(_, test) => {
            concat_parts([compile_value(test), vec![Execute(statement)]])
        }
        Statement::If(test, then, otherwise) => {
            let (then, otherwise) = (compile_block(then), compile_block(otherwise));
            let (conditional_jump, exit_jump) = (JumpUnless(then.len() as isize + 1), Jump(otherwise.len() as isize));
            concat_parts([compile_value(test), vec![conditional_jump], then, vec![exit_jump], otherwise])
        }
        Statement::While(test, body) => {
            let (test, body) = (compile_value(test), compile_block(body));
            let (conditional_jump, back_jump) =
                (JumpUnless(body.len() as isize + 1), Jump(-((test.len() + body.len() + 2) as isize)));
            concat_parts([test, vec![conditional_jump], body, vec![back_jump]])
        }
        Statement::Atomic(body) => {
            concat_parts([vec![AdjustAtomicDepth(1)], compile_block(body), vec![AdjustAtomicDepth(-1)]])
        }
        _ => vec![Execute(statement)],
    }))
}

fn concat_parts<T>(parts: impl IntoIterator<Item = Vec<T>>) -> Vec<T> {
    parts.into_iter().flatten().collect()
}

fn apply_operator(operator: &str, left: i8, right: i8) -> i8 {
    match operator {
        "+" => left + right,
        "-" => left - right,
        "==" => (left == right).into(),
        "!=" => (left != right).into(),
        "<=" => (left <= right).into(),
        _ => (left >= right).into(),
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Thread {
    function: usize,
    program_counter: usize,
    locals: [i8; VARIABLE_NAMES.len()],
    /// The operand stack; index 0 is the top.
    stack: [i8; 4],
    atomic_depth: i8,
}

impl Thread {
    fn push_value(&mut self, value: i8) {
        self.stack = [value, self.stack[0], self.stack[1], self.stack[2]];
    }

    fn pop_value(&mut self) -> i8 {
        let [top, a, b, c] = self.stack;
        self.stack = [a, b, c, 0];
        top
    }
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct State {
    shared: [i8; SHARED_VARIABLE_COUNT],
    is_locked: [bool; 2],
    handles: [usize; 3],
    threads: Vec<Thread>,
}

impl State {
    fn evaluate_atomically(&self, expr: &Expr, thread: &Thread, other: &Thread) -> i8 {
        match expr {
            Expr::Number(value) => *value,
            Expr::Variable(variable) => *self.shared.get(*variable).unwrap_or(&thread.locals[*variable]),
            Expr::OtherThreadVariable(variable) => other.locals[*variable],
            Expr::Binary(operator, a, b) => apply_operator(
                operator,
                self.evaluate_atomically(a, thread, other),
                self.evaluate_atomically(b, thread, other),
            ),
            Expr::Input => unreachable!("a check of two threads reads no input"),
        }
    }
}

pub struct Oracle<'a> {
    program: &'a Program,
    code: Vec<Vec<Instruction<'a>>>,
    /// The IDs of the checks that fail first in some execution.
    pub failing_checks: BTreeSet<usize>,
    /// True if no execution was truncated by a `MAX_` limit.
    pub is_complete: bool,
}

impl<'a> Oracle<'a> {
    pub fn explore_interleavings(program: &'a Program) -> Self {
        let code = program.functions.iter().map(|body| compile_block(body)).collect();
        let mut oracle = Self { program, code, failing_checks: BTreeSet::new(), is_complete: true };
        let [g, h, k, _] = program.initial_values;
        let start = State { shared: [g, h, k], threads: vec![oracle.create_thread(0)], ..State::default() };
        let (mut visited, mut pending) = (FxHashSet::default(), VecDeque::from([start]));
        while let Some(state) = pending.pop_front().filter(|_| visited.len() < MAX_STATE_COUNT) {
            let mut successors = Vec::new();
            (0..state.threads.len())
                .for_each(|thread| oracle.collect_successors(state.clone(), thread, &mut successors));
            pending.extend(successors.into_iter().filter(|next| visited.insert(next.clone())));
        }
        oracle.is_complete &= visited.len() < MAX_STATE_COUNT;
        oracle
    }

    fn create_thread(&self, function: usize) -> Thread {
        Thread {
            function,
            locals: [0, 0, 0, self.program.initial_values[SHARED_VARIABLE_COUNT], 0, 0],
            ..Thread::default()
        }
    }

    /// Executes thread `index` up to its next visible, blocking or back-jump instruction outside an atomic block, and
    /// appends the resulting states to `successors`.
    fn collect_successors(&mut self, state: State, index: usize, successors: &mut Vec<State>) {
        let reads_input = matches!(self.get_next_instruction(&state.threads[index]), Some(Instruction::Input));
        for input in 0..=i8::from(reads_input) {
            let mut state = state.clone();
            if self.execute_instruction(&mut state, index, input).is_none() {
                continue;
            }
            let is_visible = match self.get_next_instruction(&state.threads[index]) {
                Some(Instruction::Load(variable) | Instruction::Store(variable)) => *variable < SHARED_VARIABLE_COUNT,
                Some(Instruction::Jump(offset)) => *offset < 0,
                None | Some(Instruction::AdjustAtomicDepth(_) | Instruction::Execute(_)) => true,
                _ => false,
            };
            match is_visible && state.threads[index].atomic_depth == 0 {
                true => successors.push(state),
                false => self.collect_successors(state, index, successors),
            }
        }
    }

    fn get_next_instruction(&self, thread: &Thread) -> Option<&Instruction<'a>> {
        self.code[thread.function].get(thread.program_counter)
    }

    /// Executes one instruction of thread `index`. Returns `None` if the thread has terminated, blocks, fails a check
    /// or exceeds a limit.
    fn execute_instruction(&mut self, state: &mut State, index: usize, input: i8) -> Option<()> {
        let mut thread = state.threads[index];
        let instruction = self.code[thread.function].get(thread.program_counter)?;
        thread.program_counter += 1;
        match *instruction {
            Instruction::Push(value) => thread.push_value(value),
            Instruction::Input => thread.push_value(input),
            Instruction::Load(variable) => {
                thread.push_value(*state.shared.get(variable).unwrap_or(&thread.locals[variable]))
            }
            Instruction::Store(variable) => {
                let value = thread.pop_value();
                self.record_limit_check(value.abs() <= MAX_ABSOLUTE_VALUE)?;
                *state.shared.get_mut(variable).unwrap_or(&mut thread.locals[variable]) = value;
            }
            Instruction::Apply(operator) => {
                let (right, left) = (thread.pop_value(), thread.pop_value());
                thread.push_value(apply_operator(operator, left, right));
            }
            Instruction::JumpUnless(_) if thread.pop_value() != 0 => {}
            Instruction::Jump(offset) | Instruction::JumpUnless(offset) => {
                thread.program_counter = thread.program_counter.checked_add_signed(offset).unwrap();
            }
            Instruction::AdjustAtomicDepth(change) => thread.atomic_depth += change,
            Instruction::Execute(statement) => self.execute_statement(statement, state, index, &mut thread)?,
        }
        state.threads[index] = thread;
        Some(())
    }

    fn execute_statement(
        &mut self,
        statement: &Statement,
        state: &mut State,
        index: usize,
        thread: &mut Thread,
    ) -> Option<()> {
        match statement {
            Statement::Assume(_) => (thread.pop_value() != 0).then_some(())?,
            Statement::Assert(check_id, _) => self.record_check(*check_id, thread.pop_value() != 0)?,
            Statement::PairCheck(check_id, condition) => {
                for (_, other) in state.threads.iter().enumerate().filter(|(other, _)| *other != index) {
                    let is_at_same_check =
                        (other.function, other.program_counter + 1) == (thread.function, thread.program_counter);
                    self.record_check(
                        *check_id,
                        !is_at_same_check || state.evaluate_atomically(condition, thread, other) != 0,
                    )?;
                }
            }
            Statement::Lock(mutex) => (!std::mem::replace(&mut state.is_locked[*mutex], true)).then_some(())?,
            Statement::Unlock(mutex) => state.is_locked[*mutex] = false,
            Statement::Spawn { function, handle } => {
                self.record_limit_check(state.threads.len() <= MAX_SPAWNED_THREADS)?;
                state.handles[*handle] = state.threads.len();
                state.threads.push(self.create_thread(*function));
            }
            Statement::Join(handle) => {
                self.get_next_instruction(&state.threads[state.handles[*handle]]).is_none().then_some(())?
            }
            Statement::Exit => thread.program_counter = self.code[thread.function].len(),
            _ => unreachable!("{statement:?} is more than one step"),
        }
        Some(())
    }

    fn record_check(&mut self, check_id: usize, is_satisfied: bool) -> Option<()> {
        self.failing_checks.extend((!is_satisfied).then_some(check_id));
        is_satisfied.then_some(())
    }

    fn record_limit_check(&mut self, is_within_limit: bool) -> Option<()> {
        self.is_complete &= is_within_limit;
        is_within_limit.then_some(())
    }
}
