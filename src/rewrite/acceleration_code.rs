//! Generates loop-free code that transforms a loop's entry state into a state of its summary.

use std::ops::Range;

use super::condition_simplifier::ConditionSimplifier;
use super::cost::COST_MODEL;
use super::nondet::list_nondet_functions;
use super::proposal::LoopContext;
use super::replacement_builder::ReplacementBuilder;
use super::skip_reason::SkipReason;
use crate::algebra::{AtomKind, Formula, Int, Interval, Role, Symbol, Syntax, Term};
use crate::analyze::summary::{Stage, Summary, Values};
use crate::c::outline::get_base_identifier;
use crate::c::print::{Code, Printer};
use crate::ir::{IntType, VarId};

/// How the generated code determines a stage's iteration count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CountChoice {
    Maximum,
    Nondet,
    /// The maximum count minus a nondeterministic offset, so that an enclosing loop's summary can select the offset 0.
    NondetFromMaximum,
}

pub struct AccelerationCode {
    pub summary: Summary,
    /// Each stage's count as a term over the nondeterministic inputs of the generated code.
    pub counts: Vec<(Symbol, Term)>,
    /// The inverse of `counts`: each input as a term over the counts that it must produce.
    pub inputs: Vec<(Symbol, Term)>,
    /// The condition of the `if` that encloses `statements`, if any.
    condition: Option<String>,
    statements: Vec<String>,
    has_declarations: bool,
    /// The closed-form assignments, for the report.
    pub closed_form: Vec<String>,
}

/// Returns the maximum iteration count of `stage`, which is 0 in states where it is not enabled.
pub fn compute_max_count(stage: &Stage) -> Option<Term> {
    Some(Term::make_conditional(&stage.enabled, &stage.compute_max_count()?, &Term::make_zero()))
}

impl AccelerationCode {
    /// Generates the code for `summary`. If `flag` is set, the code also assigns the truth value of its formula over
    /// the counts to the named variable. It does not assign `dead_variables`.
    pub fn new(
        loop_context: &LoopContext,
        summary: Summary,
        choices: &[CountChoice],
        flag: Option<(&str, &Formula)>,
        dead_variables: &[VarId],
    ) -> Result<Self, SkipReason> {
        let (counts, inputs, statements, closed_form) = Default::default();
        let mut acceleration =
            Self { summary, counts, inputs, condition: None, statements, has_declarations: false, closed_form };
        acceleration
            .write_statements(loop_context, choices, flag, dead_variables)
            .ok_or(SkipReason::UnprintableClosedForm)?;
        let token_count =
            acceleration.statements.iter().map(|statement| statement.matches(' ').count()).max().unwrap_or(0);
        let max_token_count = COST_MODEL.max_statement_token_count;
        if token_count > max_token_count {
            return Err(SkipReason::StatementTooLong { token_count, max_token_count });
        }
        Ok(acceleration)
    }

    fn write_statements(
        &mut self,
        loop_context: &LoopContext,
        choices: &[CountChoice],
        flag: Option<(&str, &Formula)>,
        dead_variables: &[VarId],
    ) -> Option<()> {
        let stages = self.summary.stages.clone();
        let mut values = self.summary.get_final_values(&loop_context.symbolic_loop);
        values.retain(|variable, _| !dead_variables.contains(variable));
        let suffix = |index: usize| if stages.len() == 1 { String::new() } else { (index + 1).to_string() };
        let names: Vec<_> =
            (0..stages.len()).map(|index| loop_context.make_fresh_name(&format!("k{}", suffix(index)))).collect();
        let ranges: Vec<_> = stages.iter().map(|stage| compute_count_range(loop_context, stage)).collect();
        let int_width = loop_context.unit.get_int_width();
        let find_nondet_function = |range: &Interval| {
            list_nondet_functions(int_width).into_iter().find(|(_, ty)| range.is_within(&ty.get_range()))
        };
        let get_count_type = |index: usize| match choices[index] {
            CountChoice::Maximum => int_width
                .select_type(&ranges[index])
                .filter(|ty| ty.bits <= 32)
                .or(Some(find_nondet_function(&ranges[index])?.1)),
            _ => Some(find_nondet_function(&ranges[index])?.1),
        };
        let get_name = |symbol: Symbol| match symbol.role {
            Role::Count => Some(Code::from_name(&names[symbol.index as usize], get_count_type(symbol.index as usize)?)),
            _ => loop_context.get_symbol_name(symbol),
        };
        let macros =
            loop_context.unit.list_macro_constants(loop_context.site.function, loop_context.site.region.get_span());
        let mut simplifier = ConditionSimplifier::new(&loop_context.symbolic_loop.entry.condition);
        let mut printer = Printer::new(&get_name)
            .with_macros(&macros)
            .with_int_width(int_width)
            .with_assumption(&loop_context.symbolic_loop.entry.condition);
        // Substitutions for counts that are inlined at their uses, or narrowed to the range of their C variable.
        let mut inlined: Vec<(Symbol, Term)> = Vec::new();
        // The index in `statements` and the name of each count that is declared without a side effect.
        let mut pure_declarations = Vec::new();

        for (index, stage) in stages.iter().enumerate() {
            let (name, ty, count) = (&names[index], get_count_type(index)?, Term::from(stage.count));
            let max_count = compute_max_count(stage);
            let declare = |name: &str, value: &str| format!("{} {name} = {value};", int_width.get_type_name(ty));
            let input = Symbol::new(Role::Input, self.inputs.len() as u32, &ty.get_range());
            let nondet_call = format!("{}()", find_nondet_function(&ranges[index])?.0);
            let count_term = match choices[index] {
                CountChoice::Maximum => {
                    let mut max_count = substitute_terms(&max_count?, &inlined);
                    if stages.len() == 1 && max_count.as_constant().is_none() {
                        let enabled = simplifier.simplify_formula(&stage.enabled);
                        self.condition =
                            printer.print_condition(&enabled).filter(|_| !enabled.is_true()).map(|c| c.text);
                        simplifier.add_premise(&stage.enabled);
                        printer = printer.with_assumption(&stage.enabled);
                        max_count = stage.compute_max_count()?;
                        values.values_mut().for_each(|value| *value = assume_positive_count(value, &count));
                    }
                    let max_count = simplifier.simplify_term(&max_count);
                    let is_short = |value: &Term| {
                        estimate_size(&value.replace_symbol(stage.count, &max_count)) <= estimate_size(value) + 2
                    };
                    let is_variable = max_count.as_atom().is_some_and(|atom| atom.as_symbol().is_some());
                    if max_count.as_constant().is_some()
                        || is_variable
                        || (index + 1 == stages.len() && values.values().all(is_short))
                    {
                        inlined.push((stage.count, max_count));
                    } else {
                        pure_declarations.push((self.statements.len(), name));
                        self.statements.push(declare(name, &printer.print_modular(&max_count, ty)?.text));
                        simplifier.add_premise(&count.make_equality(&max_count));
                    }
                    compute_max_count(stage)?
                }
                CountChoice::Nondet => {
                    self.statements.push(declare(name, &nondet_call));
                    let (allowed, input_value) = (
                        substitute_terms(&stage.build_count_constraint(), &inlined),
                        compute_representative_count(stage, &ranges[index]),
                    );
                    self.inputs.push((input, input_value));
                    // The range check must not assume `stage.count.get_range()`, valid only after the check has
                    // passed.
                    let unchecked = Term::from(Symbol::new(Role::Count, stage.count.index, &ty.get_range()));
                    let in_range = unchecked.make_range_test(&stage.count.get_range());
                    let allowed = simplifier.simplify_formula(&allowed.replace_symbol(stage.count, &unchecked));
                    let excluded = in_range.and(&allowed).not();
                    if !excluded.is_false() {
                        self.statements
                            .push(loop_context.path_end?.format_exclusion(&printer.print_condition(&excluded)?.text));
                    }
                    if stage.count.high.is_none() {
                        inlined.push((stage.count, unchecked));
                    }
                    input.into()
                }
                CountChoice::NondetFromMaximum => {
                    let (max_count, offset_name) =
                        (max_count?, loop_context.make_fresh_name(&format!("back{}", suffix(index))));
                    self.statements.extend([
                        declare(name, &printer.print_modular(&substitute_terms(&max_count, &inlined), ty)?.text),
                        declare(&offset_name, &nondet_call),
                        loop_context.path_end?.format_exclusion(&format!("{offset_name} > {name}")),
                        format!("{name} -= {offset_name};"),
                    ]);
                    self.inputs.push((input, &max_count - &count));
                    max_count - Term::from(input)
                }
            };
            self.counts.push((stage.count, substitute_terms(&count_term, &self.counts)));
        }
        let mut declaration_count = self.statements.len();
        if let Some((name, formula)) = flag {
            self.statements
                .push(format!("{name} = {};", printer.print_condition(&substitute_terms(formula, &inlined))?.text));
        }
        let start = loop_context.symbolic_loop.get_entry_values();
        values.retain(|variable, value| {
            *value = simplifier.simplify_term(&substitute_terms(value, &inlined));
            *value != start[variable]
        });
        self.write_assignments(loop_context, &printer, values)?;
        for (index, name) in pure_declarations.into_iter().rev() {
            if !self.statements[index + 1..].iter().any(|statement| contains_identifier(statement, name)) {
                self.statements.remove(index);
                declaration_count -= 1;
            }
        }
        self.has_declarations |= declaration_count > 0;
        self.condition.take_if(|_| self.statements.is_empty());
        Some(())
    }

    pub fn is_empty(&self) -> bool {
        self.statements.is_empty()
    }

    /// True if the code may read the variable `name`.
    pub fn may_read_variable(&self, name: &str) -> bool {
        let operands = self.statements.iter().map(|statement| strip_assignment(statement, name).unwrap_or(statement));
        operands.chain(self.condition.as_deref()).any(|code| contains_identifier(code, get_base_identifier(name)))
    }

    /// True if each execution of the code assigns the variable `name`.
    pub fn must_assign_variable(&self, name: &str) -> bool {
        self.condition.is_none() && self.statements.iter().any(|statement| strip_assignment(statement, name).is_some())
    }

    /// Emits the simultaneous assignment `values`: each variable after the last read of its old value, or through a
    /// temporary if the dependencies are cyclic.
    fn write_assignments(&mut self, loop_context: &LoopContext, printer: &Printer, mut values: Values) -> Option<()> {
        let mut deferred = Vec::new();
        let reads = |value: &Term, variable: VarId| {
            value
                .collect_symbols()
                .iter()
                .any(|symbol| symbol.role == Role::Variable && symbol.index == variable.as_u32())
        };
        while let Some(&first) = values.keys().next() {
            let is_unread =
                |variable: &VarId| values.iter().all(|(other, value)| other == variable || !reads(value, *variable));
            let unread = values.keys().copied().find(is_unread);
            let variable = unread.unwrap_or(first);
            let target = loop_context.get_symbol_name(loop_context.symbolic_loop.get_current_symbol(variable))?;
            let value = printer.print_modular(&values.remove(&variable)?, target.ty)?.text;
            self.closed_form.push(format!("{} = {value}", target.text));
            if unread.is_some() {
                self.statements.push(format!("{} = {value};", target.text));
            } else {
                let temporary = loop_context
                    .make_fresh_name(&format!("new_{}", target.text.replace(|c: char| !c.is_alphanumeric(), "_")));
                self.statements.push(format!(
                    "{} {temporary} = {value};",
                    loop_context.unit.get_int_width().get_type_name(target.ty)
                ));
                deferred.push(format!("{} = {temporary};", target.text));
                self.has_declarations = true;
            }
        }
        self.statements.extend(deferred);
        Some(())
    }

    /// Puts the code under `if (guard)`. `guard` must hold whenever a count is positive, and no count may be
    /// `CountChoice::Maximum`. Does nothing if `guard` is true or cannot be printed.
    pub fn add_guard(&mut self, loop_context: &LoopContext, guard: &Formula) {
        let get_name = |symbol| loop_context.get_symbol_name(symbol);
        let printer = Printer::new(&get_name)
            .with_int_width(loop_context.unit.get_int_width())
            .with_assumption(&loop_context.symbolic_loop.entry.condition);
        let Some(code) = printer.print_condition(guard).filter(|_| !guard.is_true()) else { return };
        self.condition = Some(code.text);
        for (_, count) in &mut self.counts {
            *count = Term::make_conditional(guard, count, &Term::make_zero());
        }
    }

    /// Writes the code on new lines of `builder`, and returns its byte range. Empty code has an empty range.
    pub fn write_code(&self, builder: &mut ReplacementBuilder) -> Range<usize> {
        let Some((first, others)) = self.statements.split_first() else {
            return builder.get_offset()..builder.get_offset();
        };
        let start = builder.write_line("").get_offset();
        let needs_braces = self.has_declarations || self.condition.is_some();
        if let Some(condition) = &self.condition {
            builder.write_text(&format!("if ({condition}) "));
        }
        if needs_braces {
            builder.open_block().write_line("");
        }
        builder.write_wrapped_text(first);
        others.iter().for_each(|statement| _ = builder.write_wrapped_line(statement));
        if needs_braces {
            builder.close_block();
        }
        start..builder.get_offset()
    }
}

/// Returns the text after `=` if the generated `statement` assigns the variable `name`.
fn strip_assignment<'a>(statement: &'a str, name: &str) -> Option<&'a str> {
    statement.strip_prefix(name)?.strip_prefix(" = ")
}

fn contains_identifier(code: &str, identifier: &str) -> bool {
    code.split(|c: char| c.is_ascii() && !c.is_alphanumeric() && !"_$".contains(c)).any(|word| word == identifier)
}

/// Returns `syntax` with each symbol in `substitutions` replaced by its term.
pub fn substitute_terms<S: Syntax>(syntax: &S, substitutions: &[(Symbol, Term)]) -> S {
    syntax.substitute_symbols(|symbol| {
        substitutions.iter().find(|(other, _)| *other == symbol).map(|(_, term)| term.clone())
    })
}

/// Returns the range of counts that the generated code must be able to select. If the count is unbounded, the values
/// are periodic and a finite range suffices.
fn compute_count_range(loop_context: &LoopContext, stage: &Stage) -> Interval {
    if stage.count.high.is_some() {
        return stage.count.get_range();
    }
    let unsigned = IntType { signed: false, ..loop_context.unit.get_int_width().get_int_type() };
    let count_dependent = stage.values.iter().filter(|(_, value)| value.contains_symbol(stage.count));
    let is_simple = |(variable, value): (&VarId, &Term)| {
        let is_periodic = |atom: &crate::algebra::Atom| {
            !matches!(atom.get_kind(), AtomKind::Quotient(..) | AtomKind::Conditional(..))
        };
        loop_context.unit.program.get_variable(*variable).ty.bits <= unsigned.bits
            && value.collect_atoms().iter().all(is_periodic)
    };
    if count_dependent.into_iter().all(is_simple) { unsigned } else { IntType::UNSIGNED_LONG_LONG }.get_range()
}

/// Returns a count within `range` that yields the same state as `stage.count`.
fn compute_representative_count(stage: &Stage, range: &Interval) -> Term {
    let count = Term::from(stage.count);
    if *range != IntType::UNSIGNED_LONG_LONG.get_range() || stage.count.high.is_some() {
        return count.wrap_to_range(range);
    }
    let first_differs = stage.values.values().any(|value| assume_positive_count(value, &count) != *value);
    let half_range = Interval::new(1, Int::ONE << 63);
    if first_differs {
        Term::make_conditional(&count.make_less_equal(&Term::make_zero()), &count, &count.wrap_to_range(&half_range))
    } else {
        count.wrap_to_range(range)
    }
}

fn assume_positive_count(value: &Term, count: &Term) -> Term {
    let positive: Formula = count.make_greater_equal(&Term::from_constant(1));
    value.replace_atoms(|atom| match atom.get_kind() {
        AtomKind::Conditional(condition, then, _) if *condition == positive => Some(then.clone()),
        _ => None,
    })
}

/// Estimates the operand count of `term` when printed.
fn estimate_size(term: &Term) -> usize {
    let estimate_atom_size = |atom: &crate::algebra::Atom| match atom.get_kind() {
        AtomKind::Quotient(a, _) => estimate_size(a) + 1,
        AtomKind::Modulo(a, _) => estimate_size(a),
        AtomKind::Conditional(_, a, b) => estimate_size(a) + estimate_size(b) + 4,
        _ => 1,
    };
    term.iter_factors().map(estimate_atom_size).sum()
}
