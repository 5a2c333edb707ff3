//! Reads the failure and the inputs of a counterexample from CBMC's JSON output.

use std::path::Path;

use serde::Deserialize;

use super::commands::list_error_functions;
use super::locations::Locations;
use super::trace::{Location, Step, collect_inputs};
use crate::c::OptionalChecks;
use crate::c::exactness::{GUARD_PREFIX, LEAK_CHECK, VOLATILE_INPUT};
use crate::check::{FailingRun, ReplayResult, Replayer, TraceInputs};
use crate::cli::answer::Answer;
use crate::cli::check::program::{format_counterexample, get_check_label, get_subproperty};
use crate::cli::diagnostics::Result;
use crate::cli::problem::Problem;
use crate::ir::{Failure, Property};

const MAX_SHOWN_INPUTS: usize = 20;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    property: String,
    description: String,
    trace: Vec<Step>,
}

struct Input {
    location: String,
    /// The name of the input function, if the value is the result of a call of one.
    function: Option<String>,
    description: String,
}

pub struct Counterexample {
    pub description: String,
    /// The location of the failure, and then those of its callers.
    pub call_stack: Vec<String>,
    /// The function that contains the failed check.
    function: String,
    /// CBMC's name for the kind of check.
    class: String,
    is_error_call: bool,
    is_in_library: bool,
    inputs: Vec<Input>,
    trace_inputs: TraceInputs,
}

impl Counterexample {
    pub fn parse_json(json: &[u8], problem: &Problem, locations: &Locations, pointer_size: u8) -> Result<Self> {
        let messages: Vec<Message> = serde_json::from_str(&String::from_utf8_lossy(json))
            .map_err(|error| format!("CBMC's JSON output cannot be parsed: {error}"))?;
        let failure = messages
            .iter()
            .find(|message| !message.trace.is_empty())
            .ok_or("CBMC's output contains no counterexample")?;
        let format_location = |location: &Location| locations.format_location(&location.file, &location.line);
        let (mut stack, mut inputs) = (Vec::new(), Vec::new());
        for step in &failure.trace {
            match &*step.step_type {
                "function-call" | "failure" => stack.push(&step.source_location),
                "function-return" => _ = stack.pop(),
                "assignment" if !step.hidden => {
                    let location = stack.iter().copied().chain([&step.source_location]).rev().find_map(format_location);
                    inputs.extend(location.and_then(|location| parse_input(step, location, stack.len() == 1)));
                }
                _ => {}
            }
        }
        // A property is named FUNCTION.CLASS.NUMBER.
        let mut parts = failure.property.split('.').map(str::to_owned);
        let (function, class) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        let is_error_call = list_error_functions(problem).contains(&function.as_str());
        let is_in_library = stack.last().is_some_and(|location| location.file.starts_with('<'));
        stack.truncate(stack.len().saturating_sub(usize::from(is_error_call)));
        let in_functions = stack.into_iter().rev().filter(|location| !location.function.is_empty());
        Ok(Self {
            description: if is_error_call { "the error function is called" } else { &failure.description }.to_owned(),
            call_stack: in_functions.filter_map(format_location).collect(),
            function,
            class,
            is_error_call,
            is_in_library,
            inputs,
            trace_inputs: collect_inputs(&failure.trace, locations, pointer_size),
        })
    }

    /// Replays the inputs on the original program, whose main file is `path`.
    pub fn replay_inputs(&self, replayer: &Replayer, path: &Path) -> ReplayResult {
        let original = Locations::from_path(path);
        replayer.replay_trace(&self.trace_inputs, &|location| original.format_source_location(location))
    }

    pub fn is_guard_violation(&self) -> bool {
        self.function.starts_with(GUARD_PREFIX)
    }

    pub fn is_arithmetic_failure(&self) -> bool {
        matches!(&*self.class, "overflow" | "undefined-shift")
    }

    pub fn is_leak(&self) -> bool {
        self.class == "memory-leak" || self.function == LEAK_CHECK
    }

    /// The memory failure that the failed check implies, if any. An index beyond a member or a row may be within the
    /// enclosing object, and a pointer relation accesses no memory.
    pub fn get_memory_failure(&self) -> Option<Failure> {
        let description = &*self.description;
        match &*self.class {
            _ if self.is_leak() => Some(Failure::MemoryLeak),
            "pointer_dereference" => Some(Failure::BadAccess),
            "array_bounds" => {
                let (_, suffix) = description.strip_prefix("array '")?.split_once('\'')?;
                (suffix.starts_with(" upper bound") || suffix.starts_with(" lower bound")).then_some(Failure::BadAccess)
            }
            class if !class.starts_with("precondition") => None,
            _ if description.starts_with("free ") || description == "double free" => Some(Failure::InvalidFree),
            _ => {
                (description.ends_with("readable") || description.ends_with("writeable")).then_some(Failure::BadAccess)
            }
        }
    }

    /// Whether the failed check is one that the property or an optional check of `problem` selects.
    pub fn is_property_violation(&self, problem: &Problem) -> bool {
        let OptionalChecks { unsigned_overflow, conversion, pointer_overflow, memory_leak } =
            problem.settings.optional_checks;
        let property = problem.property;
        match &*self.class {
            _ if self.is_error_call => true,
            "no-body" => false,
            // An object that is never freed may still be reachable.
            _ if self.is_leak() && property.is_about_memory() => property == Property::ValidMemcleanup,
            _ if property == Property::ValidMemsafety && self.get_memory_failure().is_some() => true,
            // An overflow inside CBMC's library models is not a failure of the program.
            "overflow" if self.is_in_library => false,
            _ if property == Property::All => true,
            "overflow" => property == Property::NoOverflow || unsigned_overflow || conversion,
            "pointer_arithmetic" => pointer_overflow,
            "memory-leak" => memory_leak,
            "assertion" | "error_label" => property == Property::Assertions && !self.is_in_library,
            _ => false,
        }
    }

    /// A line for each input. Of input functions, only the locations and names in `original_calls` are listed.
    pub fn format_inputs(&self, original_calls: &[(String, &str)]) -> Vec<String> {
        let is_original = |input: &&Input| match &input.function {
            Some(name) => original_calls.iter().any(|call| call.0 == input.location && call.1 == name),
            None => true,
        };
        let inputs = self.inputs.iter().filter(is_original);
        let mut lines: Vec<_> = inputs.map(|input| format!("  {}: {}", input.location, input.description)).collect();
        if lines.len() > MAX_SHOWN_INPUTS {
            let omitted_count = lines.split_off(MAX_SHOWN_INPUTS).len();
            lines.push(format!("  and {omitted_count} more"));
        }
        if !lines.is_empty() {
            lines.insert(0, "Inputs, in order:".to_owned());
        }
        lines
    }
}

/// The verdict false. `origin` is a phrase that says how CBMC has found the counterexample.
pub fn build_replayed_answer(property: Property, failing: &FailingRun, origin: &str) -> Answer {
    let mut lines = vec![
        format!("{}: violated: {}", failing.line, get_check_label(failing.failure)),
        format!("CBMC finds a counterexample {origin}, and the interpreter has replayed it."),
    ];
    lines.extend(format_counterexample(failing));
    let subproperty = get_subproperty(property, failing.failure).map(Into::into);
    Answer { subproperty, ..Answer::with_lines(Some(false), lines) }
}

/// The input that the assignment `step` reads, if any. `is_in_entry` is set outside all callees of the entry function.
fn parse_input(step: &Step, location: String, is_in_entry: bool) -> Option<Input> {
    let value = match &step.value.data {
        serde_json::Value::Null => return None,
        serde_json::Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    // A temporary is named `return_value_FUNCTION`, with `$NUMBER` after the first.
    let callee = step.lhs.strip_prefix("return_value_").and_then(|name| name.split('$').next());
    let (function, description) = match callee {
        _ if is_in_entry && step.assignment_type == "actual-parameter" => (None, format!("{} = {value}", step.lhs)),
        Some(name) if name.starts_with(VOLATILE_INPUT) => (None, format!("a volatile read returns {value}")),
        Some(name) => (Some(name.to_owned()), format!("{name}() returns {value}")),
        None if step.lhs == "should_malloc_fail" && value.eq_ignore_ascii_case("true") => {
            (None, "the allocation fails".to_owned())
        }
        None => return None,
    };
    Some(Input { location, function, description })
}
