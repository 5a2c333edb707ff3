//! Loop contracts in CBMC's syntax: which loops get one, and which clauses each one lacks.

mod commands;
mod constants;
mod functions;
mod nesting;
mod user_contract;

use std::cell::RefCell;

use itertools::Itertools;

use self::commands::CommandBuilder;
pub(super) use self::constants::list_constants;
use self::nesting::LoopBody;
use self::user_contract::{UserContract, extend_assigns_clause, is_proved_measure};
use super::dialect::{Annotations, Context, Dialect, Insertion, Note};
use super::functions::UserFunctionContract;
use super::summary::is_single_pass;
use crate::analyze::contracts::{InferredContracts, Verifier};
use crate::c::ClauseKind;
use crate::c::contracts::clauses::{PrintedContract, print_contract};
use crate::c::link::restore_names;
use crate::ir::contract::{Clause, LoopOutcome, Scope};
use crate::ir::{Property, Span};
use crate::smt::Solver;

/// Each kind of clause, in CBMC's order, with its keyword and its name under `--macros`.
const LOOP_CLAUSES: [(ClauseKind, &str, &str); 3] = [
    (ClauseKind::Assigns, "__CPROVER_assigns", "CONTRACT_ASSIGNS"),
    (ClauseKind::LoopInvariant, "__CPROVER_loop_invariant", "CONTRACT_INVARIANT"),
    (ClauseKind::Decreases, "__CPROVER_decreases", "CONTRACT_DECREASES"),
];

#[derive(Default)]
pub struct Cbmc {
    /// For each loop.
    user_contracts: Vec<UserContract>,
}

impl Dialect for Cbmc {
    const VERIFIER: Verifier = Verifier::Cbmc;

    fn read_user_clauses(&mut self, context: &Context) -> Vec<Option<Vec<Clause>>> {
        self.user_contracts =
            context.scoped.loops.iter().map(|scope| UserContract::new(context.program, scope)).collect();
        self.user_contracts.iter().map(|user| (!user.is_empty()).then(|| user.conjuncts.clone())).collect()
    }

    fn read_function_contract(context: &Context, scope: &Scope) -> UserFunctionContract {
        functions::read_function_contract(context, scope)
    }

    fn print_annotations(self, context: &Context, inferred: &InferredContracts) -> Annotations {
        let (loops, outcomes) = (&context.scoped.loops, &inferred.outcomes);
        let bodies = loops.iter().map(|scope| LoopBody::new(context.scoped, scope)).collect_vec();
        let mut annotations = Annotations { prelude: format_prelude(context), ..Annotations::default() };
        let contracted_loops = self.select_loops(context, outcomes, &bodies, &mut annotations.notes);
        let (solver, mut proves_termination) = (RefCell::new(Solver::new(0, None)), true);
        for &index in &contracted_loops {
            let (scope, user) = (&loops[index], &self.user_contracts[index]);
            let mut printed = PrintedContract::default();
            match &outcomes[index] {
                LoopOutcome::Contract(contract) => {
                    let measures = user.iter_spans(ClauseKind::Decreases);
                    let unproved = measures.filter(|span| !is_proved_measure(context, *span, scope, contract, user));
                    let text = "unloop could not prove this decreases clause; it is kept";
                    annotations.notes.extend(unproved.map(|span| Note { span, text: text.into() }));
                    let constants = list_constants(context, scope);
                    printed =
                        print_contract(&context.program.unit, &constants, scope, contract, &user.conjuncts, &solver);
                    add_clauses(context, scope.span, user, &printed, &mut annotations);
                }
                LoopOutcome::Unreachable if user.is_empty() => {
                    (printed.invariants, printed.ranking) = (vec!["0".into()], Some("0".into()));
                    add_clauses(context, scope.span, user, &printed, &mut annotations);
                }
                LoopOutcome::Unsupported(reason) => {
                    let text = format!("the contract is neither checked nor extended, since {reason}");
                    annotations.notes.push(Note { span: scope.span, text });
                }
                LoopOutcome::Unreachable | LoopOutcome::Bounded(_) => {}
            }
            let unproved = inferred.unproved_user_clauses.iter().filter(|(loop_index, _)| *loop_index == index);
            let unproved = unproved.map(|(_, conjunct)| (user.conjunct_spans[*conjunct], "could not prove"));
            for (span, verb) in unproved.chain(user.unmodelled_spans.iter().map(|span| (*span, "does not model"))) {
                if !printed.invariants.iter().any(|text| has_argument(context, span, text)) {
                    annotations.notes.push(Note { span, text: format!("unloop {verb} this invariant; it is kept") });
                }
            }
            let has_ranking = printed.ranking.is_some() || user.iter_spans(ClauseKind::Decreases).next().is_some();
            if context.options.property == Property::Termination && !has_ranking {
                let text = "no ranking function was found, so no command checks termination".into();
                annotations.notes.push(Note { span: scope.span, text });
                proves_termination = false;
            }
        }
        functions::add_function_contracts(context, &mut annotations);
        let builder = CommandBuilder { context, outcomes, bodies: &bodies, contracted_loops: &contracted_loops };
        match builder.build_commands() {
            Ok(commands) => annotations.commands.extend(commands.into_iter().filter(|_| proves_termination)),
            Err(note) => annotations.notes.push(note),
        }
        Annotations { contracted_loops, ..annotations }
    }
}

impl Cbmc {
    /// Returns the loops that get a contract. CBMC requires one for each loop inside such a loop, even if unreachable.
    fn select_loops(
        &self,
        context: &Context,
        outcomes: &[LoopOutcome],
        bodies: &[LoopBody],
        notes: &mut Vec<Note>,
    ) -> Vec<usize> {
        let (loops, users) = (&context.scoped.loops, &self.user_contracts);
        let locate_loop = |index: usize| context.locate_anchor(users[index].find_anchor(ClauseKind::Assigns));
        let is_loop = |index: &usize| !is_single_pass(context.program, &loops[*index]);
        let lacks_contract = |&index: &usize| {
            let is_inferred = matches!(outcomes[index], LoopOutcome::Contract(_) | LoopOutcome::Unreachable);
            users[index].is_empty() && !(is_inferred && locate_loop(index).is_ok())
        };
        let mut selected = Vec::new();
        for index in (0..loops.len()).filter(is_loop) {
            let inner_loops = bodies[index].inner_loops.iter().copied().filter(is_loop);
            let reason = match (locate_loop(index), inner_loops.clone().find(lacks_contract)) {
                _ if !users[index].is_empty() => None,
                _ if !matches!(outcomes[index], LoopOutcome::Contract(_)) => continue,
                (Err(reason), _) => Some(reason.to_owned()),
                (Ok(_), inner) => inner.map(|inner| {
                    let location = context.program.unit.get_location(loops[inner].span);
                    format!("it executes the loop at {}:{}, which has none", location.file, location.line)
                }),
            };
            match reason {
                Some(reason) => {
                    notes.push(Note { span: loops[index].span, text: format!("no contract, since {reason}") })
                }
                None => selected.extend(inner_loops.filter(|inner| !lacks_contract(inner)).chain([index])),
            }
        }
        selected.into_iter().sorted().dedup().collect()
    }
}

/// Inserts the parts of `printed` that `user` lacks into the loop `span`.
fn add_clauses(
    context: &Context,
    span: Span,
    user: &UserContract,
    printed: &PrintedContract,
    output: &mut Annotations,
) {
    if printed.omitted_count > 0 {
        output.notes.push(Note { span, text: "an invariant is omitted, since C cannot express it exactly".into() });
    }
    if let Some(span) = user.iter_spans(ClauseKind::Assigns).next() {
        extend_assigns_clause(context, span, &printed.targets, output);
    }
    for (kind, keyword, macro_name) in LOOP_CLAUSES {
        let is_written = |text: &&String| user.iter_spans(kind).any(|span| has_argument(context, span, text));
        let arguments = match kind {
            // CBMC ignores an empty assigns clause, and a loop without any clause has no contract.
            ClauseKind::LoopInvariant
                if user.is_empty() && printed.targets.is_empty() && printed.invariants.is_empty() =>
            {
                vec!["1".into()]
            }
            ClauseKind::LoopInvariant => printed.invariants.iter().filter(|text| !is_written(text)).cloned().collect(),
            _ if user.iter_spans(kind).next().is_some() => continue,
            ClauseKind::Assigns if printed.targets.is_empty() => continue,
            ClauseKind::Assigns => vec![printed.targets.join(", ")],
            _ => printed.ranking.iter().cloned().collect(),
        };
        let name = if context.options.uses_macros { macro_name } else { keyword };
        let lines = arguments.iter().map(|argument| format!("{name}({argument})")).collect();
        output.insertions.push(Insertion { anchor: user.find_anchor(kind), lines });
    }
}

/// Whether the user's text of the clause `span` has the argument `text`, apart from white space.
fn has_argument(context: &Context, span: Span, text: &str) -> bool {
    let Some((file, range)) = context.program.find_enclosing_range(span) else { return false };
    let written = String::from_utf8_lossy(&context.program.files[file].text[range]).split_whitespace().join("");
    let argument = written.split_once('(').and_then(|(_, rest)| rest.strip_suffix(')'));
    argument == Some(&restore_names(text).replace(' ', ""))
}

fn format_prelude(context: &Context) -> Vec<String> {
    if !context.options.uses_macros {
        return Vec::new();
    }
    let mut lines = vec!["#if defined(__CPROVER__) || defined(CBMC)".to_owned()];
    let function_clauses = functions::FUNCTION_CLAUSES.into_iter().filter(|_| context.options.adds_function_contracts);
    let clauses = LOOP_CLAUSES.into_iter().map(|(_, keyword, name)| (keyword, name)).chain(function_clauses);
    lines.extend(clauses.clone().map(|(keyword, name)| format!("#define {name}(...) {keyword}(__VA_ARGS__)")));
    lines.push("#else".into());
    lines.extend(clauses.map(|(_, name)| format!("#define {name}(...)")));
    lines.push("#endif".into());
    lines
}
