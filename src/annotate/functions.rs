//! `--function-contracts`: selects the functions, and explains each one that has no contract.

use super::dialect::{Anchor, Context, Note};
use crate::analyze::contracts::functions::{
    FunctionContracts, FunctionRequest, GoalKind, derive_wrapper_contract, infer_function_contracts,
};
use crate::analyze::contracts::{ContractRequest, InferredContracts};
use crate::c::link::{EditableProgram, restore_names};
use crate::ir::contract::Scope;
use crate::ir::function_contract::FunctionContract;
use crate::ir::{self, FunctionId};

/// The contract that the user's text has for a function.
pub enum UserFunctionContract {
    Missing,
    Modelled(FunctionContract),
    /// It is kept, and unloop inlines the function. The reason is a clause.
    Unmodelled(String),
}

/// False if the span of `scope` is a declaration.
fn has_function_body(program: &EditableProgram, scope: &Scope) -> bool {
    program.get_spelling(scope.span.last) != ";"
}

/// Returns the last token before the body of the function of `scope`.
pub fn find_header_end(program: &EditableProgram, scope: &Scope) -> u32 {
    let is_body =
        |token: &u32| program.get_spelling(*token) == "{" && program.find_closing_bracket(*token) == scope.span.last;
    (scope.span.first..scope.span.last).find(is_body).unwrap_or(scope.span.last) - 1
}

/// Adds a note for each function without a contract, and for each clause that is not proved.
pub fn infer_with_functions(
    context: &Context,
    request: &ContractRequest,
    read_user_contract: fn(&Context, &Scope) -> UserFunctionContract,
    notes: &mut Vec<Note>,
) -> (InferredContracts, FunctionContracts) {
    let (program, mut requests) = (&context.scoped.memory.program, Vec::new());
    let analysis = ir::Context::new(program, request.property);
    let mut add_note = |id: FunctionId, text: String| {
        notes.push(Note { span: program.functions[id].span, text: text.replace("{}", &program.functions[id].name) });
    };
    let (entries, error_functions) = (context.list_entries(), context.settings.get_error_functions());
    for scope in &context.scoped.functions {
        let (id, name) = (scope.function, restore_names(&program.functions[scope.function].name));
        if Some(id) == program.entry || entries.contains(&&*name) || error_functions.contains(&&*name) {
            continue;
        }
        let (first, last) = (scope.span.first, find_header_end(context.program, scope));
        let anchors = [Anchor::Before(first), Anchor::After { token: last, parent: first }];
        let obstacle = match context.program.get_spelling(last) {
            _ if (first..last).any(|token| context.program.get_spelling(token) == "...") => Some("it is variadic"),
            ")" => anchors.into_iter().find_map(|anchor| context.locate_anchor(anchor).err()),
            _ => Some("it has no prototype"),
        };
        let has_body = has_function_body(context.program, scope);
        if !has_body {
            add_note(id, "`{}` has no body, so the commands assume its contract".into());
        }
        match (read_user_contract(context, scope), obstacle) {
            (UserFunctionContract::Modelled(contract), _) => {
                requests.push(FunctionRequest { scope, user_contract: Some(contract), has_body });
            }
            (UserFunctionContract::Unmodelled(reason), _) => {
                add_note(id, format!("unloop neither checks nor uses the contract of `{{}}`, since {reason}"));
                requests.extend((!has_body).then_some(FunctionRequest { scope, user_contract: None, has_body }));
            }
            // A contract would be no smaller than an assertion or an assumption itself.
            _ if derive_wrapper_contract(&analysis, scope).is_some() => {}
            (_, Some(reason)) => add_note(id, format!("`{{}}` is inlined, since {reason}")),
            (_, None) => requests.push(FunctionRequest { scope, user_contract: None, has_body }),
        }
    }
    let (inferred, functions) = infer_function_contracts(request, requests);
    for (id, reason) in &functions.rejected {
        let effect = if functions.assumed.contains(id) {
            "unloop neither checks nor uses the contract of `{}`"
        } else {
            "`{}` is inlined"
        };
        add_note(*id, format!("{effect}, since {reason}"));
    }
    for (id, reason) in &functions.unproved_frames {
        add_note(*id, format!("unloop did not prove the frame of `{{}}`, since {reason}"));
    }
    for goal in &functions.unproved_goals {
        let contract = &functions.contracts[&goal.function];
        let subject = match goal.kind {
            GoalKind::Buffer | GoalKind::Separation => {
                let pointer = &contract.scope.lvalues[contract.buffers[goal.index].pointer].text;
                format!("that `{pointer}` is valid and separate at each call of")
            }
            GoalKind::Requires => format!("at each call the arithmetic precondition {} of", goal.index + 1),
            GoalKind::PointerRange => format!("the pointer range {} of", goal.index + 1),
            GoalKind::Ensures => format!("the postcondition {} of", goal.index + 1),
        };
        add_note(goal.function, format!("unloop did not prove {subject} `{{}}`"));
    }
    (inferred, functions)
}
