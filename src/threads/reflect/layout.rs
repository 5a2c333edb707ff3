//! Maps each variable of the parameterized system to its storage in the sequential program, and formats terms over
//! those variables as C.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::totals::{COUNTER_TYPE, Totals, format_total_name};
use crate::algebra::{Formula, Role, Symbol, Syntax, Term};
use crate::c::print::{Code, Printer};
use crate::c::{TranslationUnit, quote_path};
use crate::ir::{IntType, Span, VarId, make_unique_name};
use crate::threads::proof::{ParameterizedSystem, Proof, Rule};

/// Assumed upper bound of a thread count, which is unbounded in the model. One step cannot overflow a count within this
/// bound.
pub const MAX_COUNTER_VALUE: i32 = i32::MAX;

/// Generated C text, or the span of a value that does not fit in 64 bits.
pub type TextResult = Result<String, Span>;

/// Maps each variable to its member name in a generated struct.
pub type Members = BTreeMap<VarId, String>;

pub struct Layout<'a> {
    pub unit: &'a TranslationUnit,
    pub system: &'a ParameterizedSystem,
    pub proof: &'a Proof,
    pub shared: Members,
    pub main_members: Members,
    pub thread_members: Members,
    /// Maps each location to its counter. Empty unless an invariant uses `Rule::Counting`.
    pub counters: BTreeMap<usize, VarId>,
    pub totals: Totals,
    /// The inputs and unknown values referenced by the text generated so far.
    pub choices: RefCell<Vec<VarId>>,
}

/// Selects the thread structs to which local variables resolve in generated code.
#[derive(Clone, Copy)]
pub enum LocalScope<'a> {
    /// `main_thread` for the main thread; the i-th name for slot `i + 1`.
    Slots(&'a [String]),
    /// The thread struct that the C parameter `self` points to.
    SelfPointer,
}

impl<'a> Layout<'a> {
    pub fn new(unit: &'a TranslationUnit, system: &'a ParameterizedSystem, proof: &'a Proof) -> Self {
        let collect_members = |is_main: bool| {
            let locations = system.locations.iter().filter(|location| location.is_main == is_main);
            assign_member_names(system, locations.flat_map(|location| location.live.iter().copied()).collect())
        };
        let has_counting_invariant = proof.invariants.iter().any(|invariant| invariant.rule == Rule::Counting);
        Self {
            unit,
            system,
            proof,
            shared: assign_member_names(system, system.shared.iter().copied().collect()),
            main_members: collect_members(true),
            thread_members: collect_members(false),
            counters: if has_counting_invariant { system.counters.clone() } else { BTreeMap::new() },
            totals: Totals::new(system, proof),
            choices: RefCell::default(),
        }
    }

    /// Returns all sections of the sequential program except the header comment.
    pub fn emit_sections(&self) -> Result<Vec<String>, Span> {
        let code = [self.emit_invariants()?, self.emit_step_functions()?, self.emit_obligations()?].concat();
        Ok([self.emit_state()?, code].concat())
    }

    /// True if `variable` is a thread count, which is unbounded in the model.
    pub fn is_thread_count(&self, variable: VarId) -> bool {
        let is_counter = || self.system.counters.values().any(|counter| *counter == variable);
        self.system.program.get_variable(variable).ty == IntType::UNBOUNDED
            && (self.shared.contains_key(&variable) || is_counter())
    }

    pub fn has_thread_counts(&self) -> bool {
        !self.counters.is_empty() || self.shared.keys().any(|variable| self.is_thread_count(*variable))
    }

    pub fn get_variable_type(&self, variable: VarId) -> IntType {
        if self.is_thread_count(variable) { COUNTER_TYPE } else { self.system.program.get_variable(variable).ty }
    }

    pub fn format_variable(&self, variable: VarId, scope: LocalScope) -> String {
        let member = |prefix: &str, members: &Members, variable| Some(format!("{prefix}{}", members.get(&variable)?));
        let local = || match (scope, self.system.get_original(variable)) {
            (LocalScope::Slots(names), Some((slot, local))) => {
                member(&format!("{}.", names[slot - 1]), &self.thread_members, local)
            }
            (LocalScope::Slots(_), None) => member("main_thread.", &self.main_members, variable),
            (LocalScope::SelfPointer, _) => member("self->", &self.thread_members, variable),
        };
        let counter = || {
            self.counters
                .iter()
                .find(|(_, counter)| **counter == variable)
                .map(|(location, _)| format_counter_name(*location))
        };
        member("shared.", &self.shared, variable).or_else(local).or_else(counter).unwrap_or_else(|| {
            let mut choices = self.choices.borrow_mut();
            let choice_index = choices.iter().position(|choice| *choice == variable).unwrap_or_else(|| {
                choices.push(variable);
                choices.len() - 1
            });
            format!("choice_{}", choice_index + 1)
        })
    }

    pub fn format_condition(&self, formula: &Formula, scope: LocalScope) -> Option<Code> {
        Printer::new(&|symbol| self.format_symbol(symbol, scope))
            .print_condition(&self.bound_counters(&self.totals.abbreviate_sums(formula)))
    }

    /// Returns the C expression that assigns `value` to `target`, valid in states that satisfy `assumption`.
    pub fn format_value(&self, target: VarId, value: &Term, assumption: &Formula, scope: LocalScope) -> Option<Code> {
        let format_name = |symbol| self.format_symbol(symbol, scope);
        Printer::new(&format_name)
            .with_assumption(&self.bound_counters(assumption))
            .print_modular(&self.bound_counters(value), self.get_variable_type(target))
    }

    /// Returns one C assignment per total, which sets it to its weighted sum.
    pub fn emit_total_definitions(&self) -> Result<Vec<String>, Span> {
        let define = |(index, sum)| {
            let value = Printer::new(&|symbol| self.format_symbol(symbol, LocalScope::SelfPointer))
                .print_exact(&self.bound_counters(sum));
            let signed_value = value.filter(|value| value.ty != IntType::UNSIGNED_LONG_LONG);
            Ok(format!("{} = {};", format_total_name(index), signed_value.ok_or(self.system.locations[0].span)?.text))
        };
        self.totals.sums.iter().enumerate().map(define).collect()
    }

    fn format_symbol(&self, symbol: Symbol, scope: LocalScope) -> Option<Code> {
        if symbol.role == Role::Auxiliary {
            return Some(Code::from_name(&format_total_name(symbol.index as usize), IntType::LONG_LONG));
        }
        let variable =
            VarId::from_symbol(symbol).filter(|variable| self.get_variable_type(*variable) != IntType::UNBOUNDED)?;
        Some(Code::from_name(&self.format_variable(variable, scope), self.get_variable_type(variable)))
    }

    fn bound_counters<S: Syntax>(&self, syntax: &S) -> S {
        syntax.substitute_symbols(|symbol| {
            let count = VarId::from_symbol(symbol).filter(|variable| self.is_thread_count(*variable))?;
            Some(count.to_symbol(&COUNTER_TYPE.get_range()).into())
        })
    }

    /// Formats the line of `span` for a generated comment, with the file name if it is not the main file.
    pub fn format_line(&self, span: Span) -> String {
        let source_location = self.unit.get_location(span);
        let file = if source_location.in_main_file {
            String::new()
        } else {
            format!(" of {}", quote_path(Path::new(&*source_location.file)))
        };
        format!("line {}{file}", source_location.line)
    }
}

pub fn format_counter_name(location: usize) -> String {
    format!("count_at_{location}")
}

/// Derives a unique C identifier from the name of each of `variables`. `at` is reserved for the location member.
fn assign_member_names(system: &ParameterizedSystem, variables: BTreeSet<VarId>) -> Members {
    let mut used_names = BTreeSet::from(["at".to_owned()]);
    let member = |variable| {
        let name = &system.program.get_variable(variable).name;
        let sanitized = name.trim_start_matches('#').trim_end_matches(']').replace('%', "value_");
        let sanitized = sanitized.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let name = make_unique_name(&sanitized, |name| used_names.contains(name));
        used_names.insert(name.clone());
        (variable, name)
    };
    variables.into_iter().map(member).collect()
}

/// Formats a C function from `comment`, `signature` and the body `lines`. An entry of `lines` may contain newlines.
pub fn format_function(comment: &str, signature: &str, lines: &[String]) -> String {
    let comment: String = comment.lines().map(|line| format!("// {line}\n")).collect();
    format!("{comment}{signature} {{\n{}}}\n", indent_lines(lines))
}

pub fn indent_lines(lines: &[String]) -> String {
    lines.iter().flat_map(|line| line.lines()).map(|line| format!("  {line}\n")).collect()
}
