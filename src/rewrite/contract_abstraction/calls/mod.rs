//! Replaces each call of a function by its inferred contract, so that CBMC's formula has one copy of the function.
//!
//! ```c
//! T f(parameters) body      T f(parameters) body
//!                           T stub(parameters) { assert(requires); havoc(frame); assume(ensures); }
//!                           void harness(parameters) { assume(requires); f(parameters); assert(frame, ensures); assume(0); }
//! ```
//!
//! Each call refers to the stub, and the entry function first executes any one harness. No contract is trusted: if the
//! output has neither a failed assertion nor undefined behaviour, then neither has the input.

mod code;
mod footprint;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use itertools::Itertools;
use memchr::memmem;

use self::code::ContractWriter;
use self::footprint::find_used_statics;
use super::names::make_fresh_name;
use super::verification::read_linked_unit;
use crate::analyze::contracts::functions::infer_modular_contracts;
use crate::analyze::contracts::{ContractRequest, Verifier};
use crate::analyze::inlining_costs::InliningCosts;
use crate::c::link::restore_names;
use crate::c::{Settings, Source, SourceLocation, TranslationUnit};
use crate::ir::contract::Scope;
use crate::ir::function_contract::FunctionContract;
use crate::ir::{FunctionId, Property, Span};

const DESCRIPTION_PREFIX: &str = "unloop: contract ";

/// Identifies an assertion of a stub or a harness.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct ContractCheck {
    function: FunctionId,
    /// An index into the preconditions followed by the postconditions. `None` if the contract is void without the check.
    clause: Option<usize>,
}

impl ContractCheck {
    fn from_description(description: &str) -> Option<Self> {
        let (function, clause) = description.strip_prefix(DESCRIPTION_PREFIX)?.split_once(", ")?;
        Some(Self { function: FunctionId::from_u32(function.parse().ok()?), clause: clause.parse().ok() })
    }

    fn format_description(self) -> String {
        let clause = self.clause.map_or("memory".into(), |index| index.to_string());
        format!("{DESCRIPTION_PREFIX}{}, {clause}", self.function.as_u32())
    }
}

/// A function whose calls are replaced.
struct Callee {
    contract: FunctionContract,
    /// The token of the name in its definition.
    name_token: u32,
    /// The lvalue of each parameter.
    parameters: Vec<usize>,
    /// The lvalue of each writable static variable that it may use.
    statics: Vec<usize>,
}

pub struct CallAbstraction {
    /// The linked input.
    unit: TranslationUnit,
    /// The definition of the entry function.
    entry_span: Span,
    callees: BTreeMap<FunctionId, Callee>,
    dropped_clauses: BTreeSet<ContractCheck>,
    max_object_size: u64,
}

/// Returns the `{` of the body of the function definition `span`.
fn find_body_start(unit: &TranslationUnit, span: Span) -> Option<u32> {
    (span.first..span.last)
        .find(|token| unit.get_spelling(*token) == "{" && unit.find_closing_bracket(*token) == span.last)
}

/// Returns `None` unless the definition `span` has `name`, a fixed parameter list and the body in direct succession.
fn find_name_token(unit: &TranslationUnit, span: Span, name: &str) -> Option<u32> {
    let body = find_body_start(unit, span)?;
    let is_declarator = |&token: &u32| {
        unit.get_spelling(token) == name
            && unit.get_spelling(token + 1) == "("
            && unit.find_closing_bracket(token + 1) + 1 == body
    };
    (span.first..body).find(is_declarator).filter(|_| unit.get_spelling(body - 2) != "...")
}

/// Whether a pragma in `text` may disable the checks that confine a function to the buffers of its harness.
fn disables_access_checks(text: &[u8]) -> bool {
    text.split(|byte| *byte == b'\n').any(|line| {
        let contains = |word: &str| memmem::find(line, word.as_bytes()).is_some();
        contains("CPROVER") && contains("disable") && (contains("pointer") || contains("bounds"))
    })
}

impl CallAbstraction {
    /// Infers the contracts. No object of the verifier has more than `max_object_size` bytes. The error is a reason, as a
    /// clause.
    pub fn new(source: &Source, settings: &Settings, max_object_size: u64, deadline: Instant) -> Result<Self, String> {
        let unit = read_linked_unit(source, settings)?;
        if unit.program.find_function("malloc").is_some() || disables_access_checks(&unit.source.text) {
            return Err("a harness needs CBMC's allocator and its checks of accesses".into());
        }
        let scoped = unit
            .lower_function_scopes(Property::All)
            .map_err(|(construct, _)| format!("{construct} is not modelled"))?;
        let program = &scoped.memory.program;
        let (entry, costs) = (program.entry.ok_or("it has no entry function")?, InliningCosts::new(program));
        let find_name = |scope: &Scope| find_name_token(&unit, scope.span, &program.functions[scope.function].name);
        let is_candidate = |scope: &&Scope| {
            costs.favors_contract(scope.function)
                && scope.function != entry
                && !settings.get_error_functions().contains(&&*program.functions[scope.function].name)
                && find_name(scope).is_some()
                && find_used_statics(&unit, &scoped.memory, &FunctionContract::new(program, scope)).is_some()
        };
        let request = ContractRequest {
            program: &scoped,
            property: Property::All,
            verifier: Verifier::Cbmc,
            user_clauses: &vec![None; scoped.loops.len()],
            allows_long_unwinding: false,
            infers_elements: false,
            deadline: Some(deadline),
        };
        let make_callee = |(id, contract): (FunctionId, FunctionContract)| {
            let statics = find_used_statics(&unit, &scoped.memory, &contract)?;
            let parameters = program.functions[id].parameters.iter().map(|own| contract.scope.find_variable(*own));
            let parameters = parameters.collect::<Option<_>>()?;
            Some((id, Callee { name_token: find_name(&contract.scope)?, parameters, statics, contract }))
        };
        let contracts = infer_modular_contracts(&request, scoped.functions.iter().filter(is_candidate));
        let (callees, entry_span) =
            (contracts.into_iter().filter_map(make_callee).collect(), program.functions[entry].span);
        Ok(Self { unit, entry_span, callees, dropped_clauses: BTreeSet::new(), max_object_size })
    }

    /// Returns a linked program in which each token of the input keeps its line. The error is a reason, as a clause.
    pub fn build_unit(&mut self) -> Result<TranslationUnit, String> {
        let text = self.format_program().ok_or("no function has a contract")?;
        self.unit.read_edited_text(text).map_err(|error| error.to_string())
    }

    /// Removes each contract that C cannot express. Returns `None` if none remains.
    fn format_program(&mut self) -> Option<Vec<u8>> {
        let unit = &self.unit;
        // Maps a token to the text that replaces it.
        let mut replacements = BTreeMap::<u32, String>::new();
        let (mut stub_names, mut harness_calls) = (BTreeMap::new(), String::new());
        let [dispatcher, choice] = ["run_harness", "choice"].map(|stem| make_fresh_name(unit, "", stem, &[]));
        self.callees.retain(|id, callee| {
            let writer = ContractWriter::new(unit, callee, &self.dropped_clauses, self.max_object_size);
            let Some(code) = writer.format_functions() else { return false };
            let name = unit.get_spelling(callee.name_token);
            replacements.insert(callee.name_token, name.into());
            replacements.insert(callee.contract.scope.span.last, format!("}} {}", code.definitions));
            stub_names.insert(name, code.stub_name);
            harness_calls += &format!("if ({choice} == {}) {}; ", id.as_u32(), code.harness_call);
            true
        });
        self.callees.first_key_value()?;
        // A local variable or a member with a callee's name is renamed consistently.
        for token in 0..=unit.get_end_span().first {
            if let Some(stub_name) = stub_names.get(unit.get_spelling(token)) {
                replacements.entry(token).or_insert_with(|| stub_name.clone());
            }
        }
        let first = self.entry_span.first;
        replacements.insert(first, format!("static void {dispatcher}(void); {}", unit.get_spelling(first)));
        replacements.insert(find_body_start(unit, self.entry_span)?, format!("{{ {dispatcher}();"));
        let (mut text, mut copied_end) = (Vec::new(), 0);
        for (token, replacement) in replacements {
            let range = unit.get_byte_range(Span { first: token, last: token })?;
            text.extend([&unit.source.text[copied_end..range.start], replacement.as_bytes()].concat());
            copied_end = range.end;
        }
        text.extend(&unit.source.text[copied_end..]);
        text.extend(format!("\nstatic void {dispatcher}(void) {{ int {choice}; {harness_calls}}}\n").bytes());
        Some(text)
    }

    /// `failures` has the function and the description of each failed check. Drops the clauses that they refute, or else
    /// the contracts of the functions that they concern. Returns false if nothing changes.
    pub fn refine_contracts(&mut self, failures: &[(&str, &str)]) -> bool {
        let checks = failures.iter().filter_map(|(_, text)| ContractCheck::from_description(text)).collect_vec();
        let previous_counts = (self.dropped_clauses.len(), self.callees.len());
        self.dropped_clauses.extend(checks.iter().filter(|check| check.clause.is_some()));
        if self.dropped_clauses.len() == previous_counts.0 {
            self.callees.retain(|id, callee| {
                let name = self.unit.get_spelling(callee.name_token);
                checks.iter().all(|check| check.function != *id)
                    && failures.iter().all(|(function, _)| *function != name)
            });
        }
        (self.dropped_clauses.len(), self.callees.len()) != previous_counts
    }

    /// Returns the location and the name of each function whose calls are replaced, in source order.
    pub fn list_callees(&self) -> Vec<(SourceLocation, String)> {
        let tokens = self.callees.values().map(|callee| callee.name_token).sorted();
        let describe_callee = |token| {
            (self.unit.get_location(Span { first: token, last: token }), restore_names(self.unit.get_spelling(token)))
        };
        tokens.map(describe_callee).collect()
    }
}
