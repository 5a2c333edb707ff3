//! Splits a loop at a predicate that remains true once it becomes true, and removes the branches that are dead in each
//! phase.
//!
//! ```c
//! while (x < 100) {                while (x <= 49) { x = x + 1; }
//!   x = x + 1;                     while (x < 100 && x >= 50) { x = x + 1; y = y + 1; }
//!   if (x > 50) y = y + 1;
//! }
//! ```
//!
//! After Sharma, Dillig, Dillig and Aiken, "Simplifying loop invariant generation using splitter predicates".

use std::ops::Range;

use crate::algebra::{AtomKind, Formula, Role, Syntax};
use crate::analyze::summary::{remove_implied_conjuncts, substitute_current};
use crate::c::outline::{Loop, LoopForm, Statement, StatementKind};
use crate::c::print::{Precedence, Printer};
use crate::ir::{Node, Op, iterate_edges};
use crate::rewrite::Pass;
use crate::rewrite::proposal::{LoopContext, Proposal, ValidationHint, get_clause_range};
use crate::rewrite::replacement_builder::ReplacementBuilder;
use crate::rewrite::report::Step;
use crate::rewrite::site::{LoopSyntax, collect_descendants, find_breaks, has_declaration};
use crate::rewrite::skip_reason::SkipReason;
use crate::smt::Solver;

/// Limits the conditionals examined per loop, since each requires several solver queries.
const MAX_CONDITIONALS: usize = 24;

/// An `if` statement of the loop body. `reached`, `taken` and `skipped` are the conditions on the loop-head state under
/// which the statement is reached, its `then` branch is taken, and that branch is skipped.
struct Conditional<'a> {
    statement: &'a Statement,
    reached: Formula,
    taken: Formula,
    skipped: Formula,
}

/// The conditionals whose condition is constant in one phase, each with its truth value.
type Decisions<'a> = Vec<(&'a Statement, bool)>;

pub fn propose_split(loop_context: &LoopContext, solver: &mut Solver) -> Result<Proposal, SkipReason> {
    let LoopSyntax::Statement(statement) = loop_context.site.form else { return Err(SkipReason::NoSplitter) };
    if statement.form == LoopForm::Do || !loop_context.site.can_be_copied() {
        return Err(SkipReason::NotDuplicable);
    }
    let symbolic_loop = &loop_context.symbolic_loop;
    let (continue_condition, next) = symbolic_loop.get_condition_and_values().ok_or(SkipReason::NoSplitter)?;
    let (invariant, conditionals) =
        (symbolic_loop.get_loop_invariant_conjuncts(), Vec::from_iter(find_conditionals(loop_context, statement)));
    let continues = invariant.and(continue_condition);
    for conditional in &conditionals {
        for splitter in generate_splitters(conditional, &invariant, solver) {
            let is_useful =
                solver.can_prove(&continues.and(&splitter), &substitute_current(&splitter, next))
                    && solver.find_model(&continues.and(&splitter)).is_some()
                    && solver
                        .find_model(&symbolic_loop.entry.condition.and(&substitute_current(
                            &continues.and(&splitter.not()),
                            &symbolic_loop.get_entry_values(),
                        )))
                        .is_some();
            let phases = [splitter.not(), splitter.clone()].map(|phase| invariant.and(&phase));
            if is_useful
                && let [Some(a), Some(b)] = phases.each_ref().map(|phase| conditional.evaluate_in_phase(phase, solver))
                && a != b
            {
                let decisions = resolve_conditionals(loop_context, &conditionals, &phases, solver);
                if let Some(proposal) = build_proposal(loop_context, statement, &splitter, &decisions, solver)? {
                    return Ok(proposal);
                }
            }
        }
    }
    Err(SkipReason::NoSplitter)
}

/// True if some condition in the body depends only on variables, not on memory or inputs.
pub fn has_candidate(loop_context: &LoopContext) -> bool {
    let LoopSyntax::Statement(statement) = loop_context.site.form else { return false };
    find_conditionals(loop_context, statement)
        .any(|c| c.taken.remove_shared_conjuncts(&c.reached).get_conjuncts().iter().any(is_valid_splitter))
}

fn is_valid_splitter(candidate: &Formula) -> bool {
    candidate.as_bool().is_none()
        && candidate.collect_atoms().iter().all(|atom| match atom.get_kind() {
            AtomKind::Symbol(symbol) => matches!(symbol.role, Role::Variable | Role::Current),
            kind => !matches!(kind, AtomKind::Application(..) | AtomKind::Conditional(..)),
        })
}

fn find_conditionals<'a>(loop_context: &LoopContext, statement: &'a Loop) -> impl Iterator<Item = Conditional<'a>> {
    let body_statements = collect_descendants(&statement.body, &|s| !matches!(s.kind, StatementKind::Loop(_)));
    let graph = loop_context.symbolic_loop.executor.graph;
    let conditional = move |statement: &'a Statement| {
        let StatementKind::If { condition, then, .. } = &statement.kind else { return None };
        // A resolved condition is removed from the output, so it must have no side effects.
        let is_pure =
            iterate_edges(&graph.edges, statement.entry..then.entry).all(|e| matches!(e.op, Op::Skip | Op::Branch(..)));
        loop_context.unit.get_byte_range(*condition).filter(|_| is_pure)?;
        let taken = compute_reach_condition(loop_context, &|target| target == then.entry);
        let is_after_then_branch = |target| target >= then.nodes.end && statement.nodes.contains(&target);
        let skipped = compute_reach_condition_avoiding(loop_context, &is_after_then_branch, then.entry);
        Some(Conditional {
            statement,
            reached: compute_reach_condition(loop_context, &|target| target == statement.entry),
            taken,
            skipped,
        })
    };
    body_statements
        .into_iter()
        .filter(|s| matches!(s.kind, StatementKind::If { .. }))
        .take(MAX_CONDITIONALS)
        .filter_map(conditional)
}

fn compute_reach_condition(loop_context: &LoopContext, is_goal: &dyn Fn(Node) -> bool) -> Formula {
    compute_reach_condition_avoiding(loop_context, is_goal, loop_context.site.head)
}

/// Returns the weakest precondition at the loop head under which an iteration reaches a node that satisfies `is_goal`
/// without passing `avoided`.
fn compute_reach_condition_avoiding(
    loop_context: &LoopContext,
    is_goal: &dyn Fn(Node) -> bool,
    avoided: Node,
) -> Formula {
    let symbolic_loop = &loop_context.symbolic_loop;
    let classify_edge = |_, edge: &crate::ir::Edge| match is_goal(edge.target) {
        true => Some(true),
        false => (edge.target == avoided || loop_context.site.classify_iteration_end(edge).is_some()).then_some(false),
    };
    symbolic_loop.executor.compute_reach_condition(
        symbolic_loop.head,
        symbolic_loop.make_state(&symbolic_loop.get_current_values()),
        &classify_edge,
    )
}

/// Returns splitter candidates: the condition of `conditional` expressed at the loop head, and its conjuncts, each in
/// both polarities.
fn generate_splitters(conditional: &Conditional, invariant: &Formula, solver: &mut Solver) -> Vec<Formula> {
    let condition = remove_implied_conjuncts(
        &conditional.taken.remove_shared_conjuncts(&conditional.reached),
        &invariant.and(&conditional.reached),
        solver,
    );
    let mut candidates = [condition.get_conjuncts(), std::slice::from_ref(&condition)].concat();
    candidates.dedup();
    candidates
        .into_iter()
        .filter(is_valid_splitter)
        .flat_map(|candidate| [candidate.clone(), candidate.not()])
        .collect()
}

impl Conditional<'_> {
    fn evaluate_in_phase(&self, phase: &Formula, solver: &mut Solver) -> Option<bool> {
        let premise = phase.and(&self.reached);
        [(&self.taken, true), (&self.skipped, false)]
            .into_iter()
            .find(|(branch, _)| solver.can_prove(&premise, branch))
            .map(|branch| branch.1)
    }
}

/// Determines the constant `conditionals` of each of `phases`. A branch that contains calls or checks is removed from a
/// phase only if it is feasible in the other phase.
fn resolve_conditionals<'a>(
    loop_context: &LoopContext,
    conditionals: &[Conditional<'a>],
    phases: &[Formula; 2],
    solver: &mut Solver,
) -> [Decisions<'a>; 2] {
    let edges = &loop_context.unit.program.functions[loop_context.site.function].edges;
    let mut decisions = [Vec::new(), Vec::new()];
    for conditional in conditionals {
        let values = phases.each_ref().map(|phase| conditional.evaluate_in_phase(phase, solver));
        let mut inner = iterate_edges(edges, conditional.statement.nodes.clone());
        let has_checks = inner.any(|edge| matches!(edge.op, Op::Call { .. } | Op::Fail(_) | Op::Opaque(_)));
        for (phase, value) in (0..2).filter_map(|phase| Some((phase, values[phase]?))) {
            let dropped = if value { &conditional.skipped } else { &conditional.taken };
            if !has_checks || solver.find_model(&phases[1 - phase].and(dropped)).is_some() {
                decisions[phase].push((conditional.statement, value));
            }
        }
    }
    decisions
}

fn build_proposal(
    loop_context: &LoopContext,
    statement: &Loop,
    splitter: &Formula,
    decisions: &[Decisions; 2],
    solver: &mut Solver,
) -> Result<Option<Proposal>, SkipReason> {
    let get_name = |symbol| loop_context.get_symbol_name(symbol);
    let (printer, invariant) = (
        Printer::new(&get_name).with_int_width(loop_context.unit.get_int_width()),
        loop_context.symbolic_loop.get_loop_invariant_conjuncts(),
    );
    let (Some(before), Some(after)) = (printer.print_condition(&splitter.not()), printer.print_condition(splitter))
    else {
        return Ok(None);
    };
    let (mut init, guard, step) = (
        get_clause_range(loop_context.unit, statement.init)?,
        get_clause_range(loop_context.unit, statement.guard)?,
        get_clause_range(loop_context.unit, statement.step)?,
    );
    let header = iterate_edges(&loop_context.symbolic_loop.executor.graph.edges, statement.head..statement.body.entry);
    let guard_span = statement.guard.unwrap_or_default();
    let mut guard_edges = header.filter(|edge| (guard_span.first..=guard_span.last).contains(&edge.span.first));
    let is_pure = guard_edges.all(|edge| matches!(edge.op, Op::Skip | Op::Branch(..)));
    let enters = compute_reach_condition(loop_context, &|target| target == statement.body.entry);
    let exit_label = loop_context.make_fresh_name("done");

    let mut builder = loop_context.create_builder();
    let needs_braces = !loop_context.site.in_block || loop_context.site.has_init_declaration();
    if needs_braces {
        builder.open_block().write_line("");
    }
    let summary = format!("split into the phases {} and {}", before.text, after.text);
    builder.write_header("a loop split into its phases", &loop_context.guards);
    let start = builder.get_offset();
    if let Some(declaration) = init.take_if(|_| loop_context.site.has_init_declaration()) {
        builder.write_line("").copy_source(declaration).write_text(";");
    }
    let (mut loops, mut uses_exit_label) = ([0..0, 0..0], false);
    for (phase, (formula, condition)) in [(splitter.not(), before), (splitter.clone(), after)].into_iter().enumerate() {
        loops[phase].start = builder.write_line("").get_offset();
        match statement.form {
            LoopForm::For => builder.write_text("for (").copy_source(init.take().unwrap_or_default()).write_text("; "),
            _ => builder.write_text("while ("),
        };
        match guard.clone().filter(|_| !is_pure || !solver.can_prove(&invariant.and(&formula), &enters)) {
            None => _ = builder.write_text(&condition.text),
            Some(guard) if is_pure => {
                _ = copy_operand(&mut builder, loop_context, guard)
                    .write_text(" && ")
                    .write_text(&condition.format_operand(Precedence::And))
            }
            Some(guard) => {
                _ = copy_operand(
                    builder.write_text(&condition.format_operand(Precedence::And)).write_text(" && "),
                    loop_context,
                    guard,
                )
            }
        }
        if statement.form == LoopForm::For {
            builder.write_text("; ").copy_source(step.clone().unwrap_or_default());
        }
        let exiting_breaks = if phase == 0 { find_breaks(&statement.body) } else { Vec::new() };
        let mut body = PhaseBodyWriter {
            loop_context,
            decisions: &decisions[phase],
            exiting_breaks,
            exit_label: &exit_label,
            uses_exit_label: false,
        };
        body.write_contents(builder.write_text(") ").open_block(), &statement.body)?;
        uses_exit_label |= body.uses_exit_label;
        loops[phase].end = builder.close_block().get_offset();
    }
    if uses_exit_label {
        builder.write_line(&format!("{exit_label}:;"));
    }
    let region = start..builder.get_offset();
    if needs_braces {
        builder.close_block();
    }
    let step = Step { pass: Pass::Split, summary, trusted: vec![], rechecked: vec![] };
    Ok(Some(Proposal {
        edit: builder.into_edit(),
        region,
        hint: ValidationHint::Split { splitter: splitter.clone(), loops },
        step,
        is_single_iteration_loop: false,
    }))
}

/// Copies the `guard` range as an operand of `&&`, in parentheses if it may have lower precedence.
fn copy_operand<'d, 'a>(
    builder: &'d mut ReplacementBuilder<'a>,
    loop_context: &LoopContext,
    guard: Range<usize>,
) -> &'d mut ReplacementBuilder<'a> {
    let text = String::from_utf8_lossy(&loop_context.unit.source.text[guard.clone()]);
    let stripped = ["<=", ">=", "==", "!="].iter().fold(text.to_string(), |text, operator| text.replace(operator, " "));
    let has_macro = text.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| loop_context.unit.is_macro(word));
    let needs_parentheses =
        has_macro || stripped.contains(['|', '?', ',', '=']) || text.contains("<<=") || text.contains(">>=");
    if needs_parentheses {
        builder.write_text("(").copy_source(guard).write_text(")")
    } else {
        builder.copy_source(guard)
    }
}

/// Writes the body of one phase.
struct PhaseBodyWriter<'a> {
    loop_context: &'a LoopContext<'a>,
    decisions: &'a Decisions<'a>,
    /// The `break` statements that must also skip the second phase, by jumping to `exit_label`.
    exiting_breaks: Vec<&'a Statement>,
    exit_label: &'a str,
    uses_exit_label: bool,
}

impl PhaseBodyWriter<'_> {
    fn get_decision(&self, statement: &Statement) -> Option<bool> {
        self.decisions.iter().find(|(decided, _)| std::ptr::eq(*decided, statement)).map(|(_, value)| *value)
    }

    fn is_modified(&self, statement: &Statement) -> bool {
        let changed = self.decisions.iter().map(|(decided, _)| *decided).chain(self.exiting_breaks.iter().copied());
        changed.into_iter().any(|changed| statement.nodes.contains(&changed.entry))
    }

    /// Writes `statement`, or its items if it is a block, starting on a new line.
    fn write_contents(&mut self, builder: &mut ReplacementBuilder, statement: &Statement) -> Result<(), SkipReason> {
        match &statement.kind {
            _ if !self.is_modified(statement) => builder.copy_body(self.loop_context.unit, statement).map(drop),
            StatementKind::Block(items) => items.iter().try_for_each(|item| self.write_line(builder, item)),
            _ => self.write_line(builder, statement),
        }
    }

    fn write_line(&mut self, builder: &mut ReplacementBuilder, statement: &Statement) -> Result<(), SkipReason> {
        let Some(value) = self.get_decision(statement) else {
            return self.write_statement(builder.write_line(""), statement);
        };
        match statement.get_children().get(usize::from(!value)) {
            Some(branch) if has_declaration(branch) => self.write_line(builder, branch),
            Some(branch) => self.write_contents(builder, branch),
            None => Ok(()),
        }
    }

    fn write_statement(&mut self, builder: &mut ReplacementBuilder, statement: &Statement) -> Result<(), SkipReason> {
        let range = self.loop_context.get_byte_range(statement.span)?;
        match &statement.kind {
            _ if !self.is_modified(statement) => _ = builder.copy_source(range),
            StatementKind::Break => {
                builder.write_text(&format!("goto {};", self.exit_label));
                self.uses_exit_label = true;
            }
            _ if self.get_decision(statement).is_some() || matches!(statement.kind, StatementKind::Block(_)) => {
                self.write_contents(builder.open_block(), statement)?;
                builder.close_block();
            }
            _ => {
                let mut copied_end = range.start;
                for child in statement.get_children() {
                    let inner = self.loop_context.get_byte_range(child.span)?;
                    self.write_statement(builder.copy_reindented(copied_end..inner.start, range.start), child)?;
                    copied_end = inner.end;
                }
            }
        }
        Ok(())
    }
}
