//! The state of all threads of one execution, and the semantics of thread operations. The interpreter executes all
//! other operations.

use super::Interleaver;
use crate::analyze::refute::{ExecutionEnd, execute_step};
use crate::ir::{Edge, Expr, Failure, IntType, Interpreter, Node, Span, StopReason, ThreadOp, VarId};

/// The reason why a thread does not execute its next edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Suspension {
    Failed(Failure),
    /// The thread may resume after a step of another thread.
    Blocked,
    /// The thread has terminated, or is suspended permanently because its next edge would end the process or is not
    /// allowed in a counterexample.
    Halted,
}

#[derive(Clone)]
pub struct Thread<'a> {
    pub routine: usize,
    /// Stores the shared variables only while this thread is `running_thread`.
    pub interpreter: Interpreter<'a>,
    pub atomic_depth: usize,
    is_joined: bool,
}

#[derive(Clone)]
pub struct GlobalState<'a> {
    interleaver: &'a Interleaver,
    /// The main thread, then the others in order of creation. The index of a thread is also its handle.
    pub threads: Vec<Thread<'a>>,
    pub running_thread: usize,
}

impl<'a> GlobalState<'a> {
    pub fn new(interleaver: &'a Interleaver) -> Self {
        let mut state = Self { interleaver, threads: Vec::new(), running_thread: 0 };
        state.threads.push(state.create_thread(0));
        state
    }

    fn create_thread(&self, routine: usize) -> Thread<'a> {
        let code = &self.interleaver.code;
        let interpreter = Interpreter::from_initial_state(&code.program, &code.routines[routine].graph);
        Thread { routine, interpreter, atomic_depth: 0, is_joined: false }
    }

    pub fn switch_to_thread(&mut self, thread: usize) {
        if let Ok([from, to]) = self.threads.get_disjoint_mut([self.running_thread, thread]) {
            from.interpreter.swap_variables(&mut to.interpreter, &self.interleaver.shared);
        }
        self.running_thread = thread;
    }

    pub fn get_current_thread(&self) -> &Thread<'a> {
        &self.threads[self.running_thread]
    }

    pub fn get_next_edge(&self, thread: &Thread) -> Option<&'a Edge> {
        self.interleaver.code.routines[thread.routine].graph.edges[thread.interpreter.node].first()
    }

    pub fn get_next_thread_op(&self, thread: &Thread) -> Option<&'a ThreadOp> {
        self.get_next_edge(thread)?.op.as_thread_op()
    }

    /// Executes one edge of the running thread. `read_input` supplies the value of an input.
    pub fn execute_step(
        &mut self,
        read_input: &mut impl FnMut(Node, IntType) -> Option<i128>,
    ) -> Result<(), Suspension> {
        let edge = self.get_next_edge(self.get_current_thread()).ok_or(Suspension::Halted)?;
        let Some(op) = edge.op.as_thread_op() else {
            return match execute_step(
                &mut self.threads[self.running_thread].interpreter,
                self.interleaver.property,
                read_input,
            ) {
                None => Ok(()),
                Some(ExecutionEnd::Failed(_, failure)) => Err(Suspension::Failed(failure)),
                Some(_) => Err(Suspension::Halted),
            };
        };
        match op {
            ThreadOp::Spawn { function, arguments, handle } => {
                let code = &self.interleaver.code;
                let mut new_thread = self.create_thread(code.get_routine_index(*function));
                for (parameter, argument) in code.program.functions[*function].parameters.iter().zip(arguments) {
                    new_thread.interpreter.set_value(*parameter, Some(self.evaluate_expression(argument)?));
                }
                self.set_variable(*handle, self.threads.len() as i128);
                self.threads.push(new_thread);
            }
            ThreadOp::Join(handle) => self.join_thread(handle.as_ref().ok_or(Suspension::Halted)?, edge.span)?,
            ThreadOp::SpawnOutcome { .. } => unreachable!("`Code::new` replaces each `SpawnOutcome`"),
            ThreadOp::InvalidHandle(handle) => self.set_variable(*handle, 0),
            ThreadOp::WeakOrder => {}
            ThreadOp::Lock(mutex) => {
                match self.get_current_thread().interpreter.get_value(*mutex).ok_or(Suspension::Halted)? {
                    0 => self.set_variable(*mutex, 1),
                    _ => return Err(Suspension::Blocked),
                }
            }
            ThreadOp::Unlock(mutex) => self.set_variable(*mutex, 0),
            ThreadOp::BeginAtomic => self.threads[self.running_thread].atomic_depth += 1,
            ThreadOp::EndAtomic => self.threads[self.running_thread].atomic_depth -= 1,
            ThreadOp::Exit => return Err(Suspension::Halted),
            ThreadOp::PairAssertion { condition, other_thread_variables: other_variables } => {
                self.check_pairs(edge, condition, other_variables)?
            }
        }
        self.threads[self.running_thread].interpreter.node = edge.target;
        Ok(())
    }

    fn set_variable(&mut self, variable: VarId, value: i128) {
        self.threads[self.running_thread].interpreter.set_value(variable, Some(value));
    }

    fn evaluate_expression(&self, expr: &Expr) -> Result<i128, Suspension> {
        self.get_current_thread().interpreter.evaluate_expression(expr).map_err(|stop_reason| match stop_reason {
            StopReason::Failed(failure) => self.classify_failure(failure),
            _ => Suspension::Halted,
        })
    }

    fn classify_failure(&self, failure: Failure) -> Suspension {
        if self.interleaver.property.observes(failure) { Suspension::Failed(failure) } else { Suspension::Halted }
    }

    fn join_thread(&mut self, handle: &Expr, span: Span) -> Result<(), Suspension> {
        let index = usize::try_from(self.evaluate_expression(handle)?).unwrap_or(0);
        let is_joinable = |thread: &&Thread| index != 0 && index != self.running_thread && !thread.is_joined;
        let Some(thread) = self.threads.get(index).filter(is_joinable) else {
            self.interleaver.invalid_join.get_or_init(|| span);
            return Err(self.classify_failure(Failure::BadAccess));
        };
        let has_returned = thread.interpreter.node == self.interleaver.code.routines[thread.routine].graph.exit;
        if !has_returned && self.get_next_thread_op(thread) != Some(&ThreadOp::Exit) {
            return Err(Suspension::Blocked);
        }
        self.threads[index].is_joined = true;
        Ok(())
    }

    fn check_pairs(
        &mut self,
        edge: &Edge,
        condition: &Expr,
        other_variables: &[(VarId, VarId)],
    ) -> Result<(), Suspension> {
        let running_thread = self.running_thread;
        for other in (0..self.threads.len()).filter(|other| *other != running_thread) {
            // Compare spans and operations, since inlining may create several nodes for one statement.
            if !self
                .get_next_edge(&self.threads[other])
                .is_some_and(|other_edge| other_edge.span == edge.span && other_edge.op == edge.op)
            {
                continue;
            }
            for &(copy, variable) in other_variables {
                let owner = if self.interleaver.code.program.is_shared(variable) { running_thread } else { other };
                let value = self.threads[owner].interpreter.get_value(variable);
                self.threads[running_thread].interpreter.set_value(copy, value);
            }
            if self.evaluate_expression(condition)? == 0 {
                return Err(self.classify_failure(Failure::ErrorCall));
            }
        }
        Ok(())
    }
}
