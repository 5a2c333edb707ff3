//! Contracts as ACSL comments, for the WP plug-in of Frama-C.

mod axioms;
mod command;
mod formulas;
mod function_clauses;
mod functions;
mod source_text;

use itertools::Itertools;

use self::formulas::FormulaPrinter;
use self::functions::FunctionPlanner;
use self::source_text::{format_annotation, read_preceding_annotation};
use super::cbmc::list_constants;
use super::dialect::{Anchor, Annotations, Context, Dialect, Note};
use super::functions::UserFunctionContract;
use super::summary::is_single_pass;
use crate::analyze::contracts::{InferredContracts, Verifier};
use crate::c::contracts::clauses::choose_variable_names;
use crate::c::print::get_type_name;
use crate::ir::contract::{Clause, ElementInvariant, LoopContract, LoopOutcome, Scope};
use crate::ir::{IntType, Property};

pub struct Acsl;

impl Dialect for Acsl {
    const VERIFIER: Verifier = Verifier::Deductive;

    /// An existing annotation is kept as it is, and is not parsed.
    fn read_user_clauses(&mut self, context: &Context) -> Vec<Option<Vec<Clause>>> {
        vec![None; context.scoped.loops.len()]
    }

    fn read_function_contract(_: &Context, _: &Scope) -> UserFunctionContract {
        UserFunctionContract::Missing
    }

    fn print_annotations(self, context: &Context, inferred: &InferredContracts) -> Annotations {
        let mut output = Annotations::default();
        let mut plan = FunctionPlanner::new(context, &mut output).annotate_functions();
        let mut new_contracts = Vec::new();
        for (index, (scope, outcome)) in context.scoped.loops.iter().zip(&inferred.outcomes).enumerate() {
            let (span, mut annotation) = (scope.span, read_preceding_annotation(context, scope.span.first));
            match (outcome, context.locate_anchor(Anchor::Before(span.first))) {
                _ if is_single_pass(context.program, scope) => continue,
                _ if annotation.contains("loop ") => output.contracted_loops.push(index),
                (LoopOutcome::Contract(_), Err(reason)) => {
                    output.notes.push(Note { span, text: format!("no contract, since {reason}") });
                }
                (LoopOutcome::Contract(contract), Ok(_)) => {
                    let clauses = print_loop_contract(context, scope, contract, &mut output.notes);
                    annotation = clauses.concat();
                    new_contracts.push((scope, contract));
                    output.insertions.push(format_annotation(span.first, &clauses));
                    output.contracted_loops.push(index);
                }
                _ => {}
            }
            if context.options.property == Property::Termination && !annotation.contains("loop variant") {
                plan.obstacles.push(Note { span, text: "this loop has no variant".into() });
            }
        }
        output.insertions.splice(..0, axioms::build_wrapping_axioms(context, &new_contracts));
        match command::build_commands(context, &plan) {
            Ok(commands) if plan.obstacles.is_empty() => output.commands = commands,
            result => plan.obstacles.extend(result.err()),
        }
        let explain =
            |note: Note| Note { text: format!("no command checks the property, since {}", note.text), ..note };
        output.notes.extend(plan.obstacles.into_iter().map(explain));
        output
    }
}

fn print_quantified(context: &Context, printer: &FormulaPrinter, invariant: &ElementInvariant) -> Option<String> {
    let (mut scope, names) =
        (printer.scope.clone(), choose_variable_names(&context.program.unit, invariant.count_variables()));
    let invariant = invariant
        .substitute_variables(&names.iter().map(|name| scope.add_integer(name, IntType::UNBOUNDED)).collect_vec());
    let body = scope.declare_elements(&invariant.body, |scope, element| {
        let index = FormulaPrinter { scope, ..printer.clone() }.print_sum(&element.index)?;
        Some(format!("{}[{index}]", element.format_base(scope, get_type_name(element.get_type()))))
    })?;
    let printer = FormulaPrinter { scope: &scope, ..printer.clone() };
    let binder = if names.is_empty() { String::new() } else { format!("\\forall integer {}; ", names.join(", ")) };
    let premise =
        if invariant.guard.is_true() { String::new() } else { printer.print_formula(&invariant.guard)? + " ==> " };
    Some(format!("{binder}{premise}{}", printer.print_formula(&body)?))
}

fn print_loop_contract(
    context: &Context,
    scope: &Scope,
    contract: &LoopContract,
    notes: &mut Vec<Note>,
) -> Vec<String> {
    let printer = FormulaPrinter {
        scope,
        frame: &contract.frame,
        result: None,
        is_function: false,
        clauses: &contract.invariants,
        context: contract.context.clone(),
        index_ranges: function_clauses::list_index_ranges(context, scope),
        constants: list_constants(context, scope).into_iter().map(|(value, code)| (value, code.text)).collect(),
    };
    let conjuncts = contract.invariants.iter().flat_map(|clause| match clause {
        Clause::Arithmetic(formula) => formula.get_conjuncts().iter().cloned().map(Clause::Arithmetic).collect(),
        Clause::SameObject { .. } | Clause::Terminated { .. } => vec![clause.clone()],
    });
    let mut texts = conjuncts.map(|clause| printer.print_clause(&clause)).collect_vec();
    texts.extend(contract.element_invariants.iter().map(|invariant| print_quantified(context, &printer, invariant)));
    if texts.contains(&None) {
        notes.push(Note { span: scope.span, text: "an invariant is omitted, since ACSL cannot express it".into() });
    }
    // Under these properties, a ranking function may rely on the absence of undefined behaviour that WP does not assume.
    let needs_variant = !matches!(context.options.property, Property::UnreachCall | Property::Assertions);
    let variant = contract.ranking.as_ref().filter(|_| needs_variant).and_then(|ranking| printer.print_sum(ranking));
    let invariants = texts.into_iter().flatten().unique().map(|text| format!("loop invariant {text}"));
    let assigns = format!("loop assigns {}", printer.print_frame(context));
    invariants.chain([assigns]).chain(variant.map(|text| format!("loop variant {text}"))).collect()
}
