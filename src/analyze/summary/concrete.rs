//! Summarizes an input-independent loop by concrete execution.

use super::{IterationExit, Loop, Summary, Values};
use crate::algebra::Term;
use crate::ir::Interpreter;

impl Summary {
    /// Returns the state before the first iteration that the interpreter cannot execute back to the loop head, and the
    /// number of preceding iterations. Returns `None` if that needs more than `max_steps` steps or a modified variable
    /// has an unknown value.
    pub fn from_concrete_execution(loop_model: &Loop, max_steps: usize) -> Option<(Self, usize)> {
        let mut interpreter =
            Interpreter::new(loop_model.executor.context.program, loop_model.executor.graph, loop_model.head);
        for (variable, value) in &loop_model.entry.values {
            interpreter.set_value(*variable, value.as_constant().and_then(|value| i128::try_from(value).ok()));
        }
        let (mut head_values, mut iteration_count) = (Vec::new(), 0);
        for _ in 0..max_steps {
            let source = interpreter.node;
            match interpreter
                .execute_step(&mut |_| None)
                .map_or(Some(IterationExit::LoopSuccessor), |edge| (loop_model.classify_edge)(source, edge))
            {
                None => {}
                Some(IterationExit::BackEdge) => {
                    iteration_count += 1;
                    head_values.clear();
                    head_values.extend(
                        loop_model.get_modified_variables().iter().map(|variable| interpreter.get_value(*variable)),
                    );
                }
                Some(_) => {
                    let constant_values = loop_model
                        .get_modified_variables()
                        .iter()
                        .zip(head_values)
                        .map(|(variable, value)| Some((*variable, Term::from_constant(value?))));
                    let final_values: Values =
                        constant_values.collect::<Option<_>>().filter(|_| iteration_count > 0)?;
                    return Some((Self { stages: Vec::new(), concrete_values: Some(final_values) }, iteration_count));
                }
            }
        }
        None
    }
}
