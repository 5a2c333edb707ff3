//! Checks a counter automaton and reports its invariants or a counterexample.

use std::process::ExitCode;
use std::time::Duration;

use super::arguments::{CheckArguments, RestructuringStep};
use crate::automata::certificate::format_certificate;
use crate::automata::check::{Options, Verdict, check_model};
use crate::automata::fsm;
use crate::automata::report::{self, NO_BAD_REGION_REASON};
use crate::cli::answer::Answer;
use crate::cli::arguments::select_restructuring;
use crate::cli::diagnostics::Result;
use crate::cli::{files, worker};
use crate::source::{SizeLimit, Source};

pub fn run_model_check(arguments: &CheckArguments) -> Result<ExitCode> {
    let source = worker::read_source(&arguments.input, SizeLimit::OTHER)?;
    if let Some(path) = &arguments.certificate {
        files::reject_input_overwrite(&arguments.input, path)?;
    }
    Answer::compute_with_timeout(arguments.timeout, &source, 0, |timeout| compute_answer(&source, arguments, timeout))?
        .print_verdict_with_files(None, arguments.certificate.as_deref())
}

fn compute_answer(source: &Source, arguments: &CheckArguments, timeout: Option<Duration>) -> Result<Answer> {
    let (automaton, offsets) = fsm::read_automaton_with_offsets(source, &arguments.regions.to_region_names())?;
    let steps = &arguments.restructure;
    let restructuring =
        select_restructuring(steps.contains(&RestructuringStep::Merge), steps.contains(&RestructuringStep::Split));
    let options =
        Options { method: arguments.method, restructuring, fixpoint: arguments.get_fixpoint_options(), timeout };
    let findings = check_model(&automaton, &options);
    let mut answer = match &findings.verdict {
        Verdict::False(trace) => return Ok(Answer::with_lines(Some(false), report::format_trace(&automaton, trace))),
        Verdict::True => Answer {
            certificate: arguments
                .certificate
                .is_some()
                .then(|| format_certificate(source, &automaton, &offsets, &findings.invariants)),
            ..Answer::with_lines(Some(true), Vec::new())
        },
        Verdict::Unknown(reason) => Answer::from_unknown_reason(reason),
        Verdict::NothingToProve => Answer::new(None, format!("There is nothing to prove: {NO_BAD_REGION_REASON}.")),
    };
    answer.lines.splice(..0, report::format_invariants(&automaton, &findings));
    Ok(answer)
}
