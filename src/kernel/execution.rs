//! Checks a program that has only one execution, by interpreting it.

use super::obligations::{Obligations, Rejection};
use super::subject::Subject;
use crate::ir::machine::{Code, InputList, Machine, Outcome};
use crate::ir::{Interpreter, MemoryProgram, StopReason};

pub fn check_execution(subject: &Subject, step_limit: u64, obligations: &mut Obligations) -> Result<(), Rejection> {
    let span = subject.program.functions[subject.graph.frames[0].function].span;
    let statement = Rejection::new(span, "the only execution ends without a failure");
    let is_safe = match subject.memory {
        Some(memory) => is_memory_execution_safe(subject, memory, step_limit),
        None => is_scalar_execution_safe(subject, step_limit),
    };
    is_safe.then(|| obligations.record_evaluation(statement)).ok_or(statement)
}

fn is_memory_execution_safe(subject: &Subject, memory: &MemoryProgram, step_limit: u64) -> bool {
    let Some(code) = Code::new(memory, subject.property) else { return false };
    let mut machine = Machine::new(&code);
    !memory.order_dependencies.iter().any(|dependency| code.contains_function(dependency.function))
        && machine.run_until(step_limit, &mut InputList(&[])) == Outcome::Finished
        && machine.is_exhaustive
}

fn is_scalar_execution_safe(subject: &Subject, step_limit: u64) -> bool {
    let initial_values = subject.initial_values.iter().map(|(id, values)| (*id, &values[..]));
    let mut interpreter = Interpreter::with_values(subject.program, subject.graph, initial_values);
    // In a threaded program, the interpreter picks one order of evaluation.
    for _ in (0..step_limit).take_while(|_| !subject.program.has_threads) {
        match interpreter.execute_step(&mut |_| None) {
            Ok(_) => {}
            Err(StopReason::Terminated) => return true,
            Err(StopReason::Failed(failure)) if failure.is_user_check() && !subject.property.observes(failure) => {}
            Err(StopReason::Unknown) if interpreter.try_skip_opaque() => {}
            Err(_) => break,
        }
    }
    false
}
