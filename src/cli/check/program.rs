//! Checks a C program and reports the status of each check.

use std::process::ExitCode;

use itertools::Itertools;

use super::arguments::CheckArguments;
use crate::c::link::restore_names;
use crate::check::{
    CallFrame, FailingRun, Findings, Input, Line, MemoryObject, Options, Phase, Status, ThreadInvariant, Turn, Verdict,
    run_check,
};
use crate::cli::answer::Answer;
use crate::cli::diagnostics::Result;
use crate::cli::problem::Problem;
use crate::cli::witness;
use crate::ir::{Failure, Property};
use crate::smt::plain::format_certificate;

const MAX_PRINTED_FRAMES: usize = 40;

pub fn run_program_check(arguments: &CheckArguments) -> Result<ExitCode> {
    let problem = Problem::from_files(&arguments.input, &arguments.linking, &arguments.program)?;
    for output in arguments.witness.iter().chain(&arguments.certificate) {
        problem.reject_input_overwrite(output)?;
    }
    let mut certificate_sections = Vec::new();
    let decide = |problem: &Problem| {
        let mut answer =
            Answer::compute_with_timeout(arguments.timeout, &problem.source, problem.entry_index, |timeout| {
                let options = Options {
                    property: problem.property,
                    fixpoint: arguments.get_fixpoint_options().unwrap_or_default(),
                    threads: arguments.get_thread_options(),
                    only_invariants: arguments.plain,
                    timeout,
                    ignores_harnesses: false,
                    gathers_evidence: arguments.witness.is_some(),
                    describes_thread_invariants: arguments.invariants,
                    writes_certificate: arguments.certificate.is_some(),
                    phase: Phase::All,
                };
                compute_answer(problem, &options, arguments.invariants)
            })?;
        certificate_sections.extend(answer.certificate.take());
        Ok(answer)
    };
    let mut answer = problem.decide_each_entry(decide)?;
    if answer.property_holds == Some(true) && !certificate_sections.is_empty() {
        answer.certificate = Some(format_certificate(&certificate_sections));
    }
    answer.print_verdict_with_files(arguments.witness.as_deref(), arguments.certificate.as_deref())
}

/// The certificate of the answer consists of sections, without the header.
pub fn compute_answer(problem: &Problem, options: &Options, with_invariants: bool) -> Result<Answer> {
    let findings = run_check(problem.source.clone(), &problem.settings, options)?;
    // A property file specifies `error_function`. `--property unreach-call` without a file may be a mistake for
    // `assertions`.
    let is_unreach_call_by_name =
        problem.property == Property::UnreachCall && problem.settings.error_function.is_none();
    if let Some(line) =
        findings.ignored_assertions.first().filter(|_| is_unreach_call_by_name && !findings.has_error_call)
    {
        return Ok(Answer::from_usage_error(format!(
            "`--property unreach-call` ignores assertions, and they are this program's only checks ({line}); \
             use `--property assertions`"
        )));
    }
    let mut answer = match &findings.verdict {
        Verdict::True => Answer {
            certificate: (!findings.certificate.is_empty()).then(|| restore_names(&findings.certificate.concat())),
            ..Answer::with_lines(Some(true), Vec::new())
        },
        Verdict::False(counterexample) => Answer {
            subproperty: get_subproperty(problem.property, counterexample.failure).map(Into::into),
            ..Answer::with_lines(Some(false), format_counterexample(counterexample))
        },
        Verdict::Unknown(reason) => Answer::from_unknown_reason(reason),
    };
    answer.lines.splice(..0, describe_checks(&findings, with_invariants));
    answer.progress = Some(findings.progress);
    answer.witness = findings.evidence.map(|evidence| witness::format_witness(problem, &evidence)).transpose()?;
    Ok(answer)
}

/// Returns SV-COMP's name for the part of `property` that `failure` violates, if `property` is about memory.
pub fn get_subproperty(property: Property, failure: Failure) -> Option<&'static str> {
    match (property, failure) {
        (Property::ValidMemsafety, Failure::BadAccess) => Some("valid-deref"),
        (Property::ValidMemsafety, Failure::InvalidFree) => Some("valid-free"),
        (Property::ValidMemsafety, Failure::LostMemory) => Some("valid-memtrack"),
        (Property::ValidMemcleanup, Failure::MemoryLeak) => Some("valid-memcleanup"),
        _ => None,
    }
}

fn describe_checks(findings: &Findings, with_invariants: bool) -> Vec<String> {
    let mut lines = Vec::new();
    for invariant in findings.invariants.iter().filter(|_| with_invariants) {
        let loop_description = if invariant.is_of_rewrite { "the rewritten loop" } else { "the loop" };
        lines.push(format!(
            "{}: invariant of {loop_description} in `{}`: {}",
            invariant.line, invariant.function, invariant.expression
        ));
    }
    lines.extend(findings.thread_invariants.iter().map(describe_thread_invariant));
    for check in &findings.checks {
        let status = match check.status {
            Status::Proved => "proved",
            Status::Violated => "violated",
            Status::Unknown => "unknown",
        };
        lines.push(format!("{}: {status}: {}", check.line, get_check_label(check.failure)));
    }
    lines.extend(findings.ignored_assertions.iter().map(describe_ignored_assertion));
    lines
}

pub fn describe_ignored_assertion(line: &Line) -> String {
    format!("{line}: ignored: assertion, which the property does not count")
}

fn describe_thread_invariant(ThreadInvariant { lines, formula }: &ThreadInvariant) -> String {
    let other_threads = lines.iter().enumerate().skip(1);
    let other_threads: String = other_threads
        .map(|(index, line)| format!(", thread [{index}] at {}", format_relative_line(line, &lines[0])))
        .collect();
    format!("{}: invariant with the main thread here{other_threads}: {formula}", lines[0])
}

/// Formats `line`, omitting the file name if it equals that of `reference`.
fn format_relative_line(line: &Line, reference: &Line) -> String {
    if line.file == reference.file { format!("line {}", line.number) } else { line.to_string() }
}

pub fn get_check_label(failure: Failure) -> &'static str {
    match failure {
        Failure::ErrorCall | Failure::ErrorLabel | Failure::Assertion => "assertion",
        Failure::UnsignedOverflow => "no unsigned overflow",
        Failure::Conversion => "no conversion that changes a value",
        Failure::PointerOverflow => "no pointer overflow",
        Failure::MemoryLeak => "no memory leak",
        Failure::Overflow => "no overflow",
        Failure::DivisionByZero => "no division by zero",
        Failure::BadShift => "no undefined shift",
        Failure::BadAccess => "no invalid memory access",
        Failure::InvalidFree => "no invalid free",
        Failure::BadPointerRelation => "no invalid pointer comparison or subtraction",
        Failure::LostMemory => "no unreachable heap object",
    }
}

pub fn format_counterexample(counterexample: &FailingRun) -> Vec<String> {
    let FailingRun { inputs, turns, line, may_fail_earlier, fault, objects, call_stack, .. } = counterexample;
    if !turns.is_empty() {
        let describe = |turn: &Turn| {
            let input_lines = describe_inputs(&inputs[turn.inputs.clone()]).map(|input| format!("  {input}"));
            [format_thread_segment(turn)].into_iter().chain(input_lines)
        };
        let heading = format!("A counterexample fails at {line}. Thread schedule:");
        return [heading].into_iter().chain(turns.iter().flat_map(describe)).collect();
    }
    let or_earlier = if *may_fail_earlier { ", or earlier in an iteration that a closed form skips" } else { "" };
    let inputs_heading = match inputs.is_empty() {
        true if objects.iter().any(|object| object.contents.is_some()) => "Its only inputs are uninitialized bytes.",
        true => "It reads no input.",
        false => "Inputs:",
    };
    let fault = fault.as_ref().map_or(String::new(), |fault| format!(": {fault}"));
    let mut lines = vec![format!("A counterexample fails at {line}{or_earlier}{fault}. {inputs_heading}")];
    lines.extend(describe_inputs(inputs));
    if !objects.is_empty() {
        lines.push("Objects:".into());
        lines.extend(objects.iter().map(format_object));
    }
    if call_stack.len() > 1 {
        lines.push("Call stack:".into());
        let mut frames = call_stack.iter().dedup_with_count().map(|(count, CallFrame { function, line })| {
            format!("  {line}: in `{function}`{}", format_repeat_suffix(count))
        });
        lines.extend(frames.by_ref().take(MAX_PRINTED_FRAMES));
        lines.extend(frames.next().map(|_| "  ...".into()));
    }
    lines
}

fn format_object(MemoryObject { name, line, size, contents }: &MemoryObject) -> String {
    let location = line.as_ref().map_or(String::new(), |line| format!("{line}: "));
    let size = size.map_or(String::new(), |size| format!(", size {size}"));
    let contents = contents.as_ref().map_or(String::new(), |bytes| format!(", uninitialized bytes read: {bytes}"));
    format!("  {location}{name}{size}{contents}")
}

fn format_repeat_suffix(count: usize) -> String {
    if count > 1 { format!(" ({count} times)") } else { String::new() }
}

fn format_thread_segment(Turn { thread, function, from, to, .. }: &Turn) -> String {
    format!("  {from}: thread {thread} (`{function}`) runs to {}", format_relative_line(to, from))
}

fn describe_inputs(inputs: &[Input]) -> impl Iterator<Item = String> {
    let describe = |group: &[Input]| {
        let Input { line, function, value, is_iteration_count, is_parameter, description } = &group[0];
        let repeat_suffix = format_repeat_suffix(group.len());
        match is_iteration_count {
            _ if let Some(description) = description => format!("  {line}: {description}{repeat_suffix}"),
            true => format!("  {line}: iteration count in the loop's closed form = {value}{repeat_suffix}"),
            false if *is_parameter => format!("  {line}: parameter {function} = {value}"),
            false => format!("  {line}: {function}() = {value}{repeat_suffix}"),
        }
    };
    inputs.chunk_by(Input::eq).map(describe)
}
