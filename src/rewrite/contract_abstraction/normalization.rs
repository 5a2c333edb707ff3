//! Turns a `goto` loop, and a loop that a jump enters, into a loop statement that is entered only at its head.
//!
//! ```c
//! top: body                          for (;;) { body  break; top: ; }
//! goto test; top: body test: exit    for (;;) { goto new; top: body  test: continue; new: exit  break; }
//! while (guard) entered_body         { if (0) entered_body  while (guard) copy_without_entries }
//! ```
//!
//! `validate::control_flow` checks that both programs execute the same operations.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

use itertools::Itertools;

use super::names::make_fresh_name;
use crate::c::TranslationUnit;
use crate::c::outline::{Loop, LoopForm, Statement, StatementKind};
use crate::ir::{Context, FunctionId, Property, Span};
use crate::rewrite::candidates::get_movable_range;
use crate::rewrite::document::{Edit, EditHistory, MappedText, apply_edits};
use crate::rewrite::proposal::get_clause_range;
use crate::rewrite::replacement_builder::ReplacementBuilder;
use crate::rewrite::site::{LoopSite, LoopSyntax, collect_descendants, find_breaks, has_continue};
use crate::rewrite::validate::control_flow::executes_same_operations;

/// A round converts the `goto` loops of a function, or else copies the body of each outermost loop that a jump enters.
const MAX_ROUND_COUNT: usize = 4;
const MAX_COPIED_TOKEN_COUNT: u32 = 5000;
/// The keywords of the constructs whose copy has another meaning.
const UNIQUE_KEYWORDS: [&str; 6] = ["static", "asm", "__asm", "__asm__", "__label__", "_Thread_local"];

pub struct Normalization {
    pub unit: TranslationUnit,
    /// The text after each round.
    pub rounds: Vec<MappedText>,
    pub history: EditHistory,
    /// The offset in the input of each edited loop.
    pub loop_offsets: BTreeSet<usize>,
}

/// Normalizes the loops of `input` whose offset satisfies `is_selected`. `None` if no loop is edited.
pub fn normalize_loops(input: &TranslationUnit, is_selected: &dyn Fn(usize) -> bool) -> Option<Normalization> {
    let (mut latest, mut rounds, mut history, mut loop_offsets) =
        (None, Vec::new(), EditHistory::default(), BTreeSet::new());
    while rounds.len() < MAX_ROUND_COUNT {
        let unit = latest.as_ref().unwrap_or(input);
        let Some((edited, text, offsets)) = run_round(unit, &|offset| is_selected(history.map_to_input_offset(offset)))
        else {
            break;
        };
        loop_offsets.extend(offsets.into_iter().map(|offset| history.map_to_input_offset(offset)));
        history.record_round(text.clone());
        rounds.push(text);
        latest = Some(edited);
    }
    Some(Normalization { unit: latest?, rounds, history, loop_offsets })
}

/// Normalizes each loop of the linked program `input`, whose statements keep their files and lines.
pub fn normalize_linked_program(input: TranslationUnit) -> Result<TranslationUnit, String> {
    let Some(Normalization { unit, history, .. }) = normalize_loops(&input, &|_| true) else { return Ok(input) };
    let text = history.restore_locations(&input.source.text, &unit.source.text);
    unit.read_edited_text(text).map_err(|error| error.to_string())
}

/// Returns the edited program, its text, and the offset in `unit` of each edited loop.
fn run_round(
    unit: &TranslationUnit,
    is_selected: &dyn Fn(usize) -> bool,
) -> Option<(TranslationUnit, MappedText, Vec<usize>)> {
    let context = Context::new(&unit.program, Property::All);
    let editors = unit.program.functions.keys().map(|function| FunctionEditor::new(unit, function));
    let mut editors = editors.filter_map(|editor| editor.edit_loops(&context, is_selected)).collect_vec();
    while !editors.is_empty() {
        // Of two blocks that end at the same offset, the inner one was opened last.
        let edits = editors.iter().flat_map(|editor| editor.edits.iter().rev());
        let edits = edits.sorted_by_key(|edit| (edit.range.start, edit.range.end)).collect_vec();
        let (text, new_ranges) = apply_edits(&unit.source.text, &edits);
        let old_ranges = edits.iter().map(|edit| edit.range.clone()).collect_vec();
        let edited = unit.read_edited_text(text.text.clone()).ok()?;
        unit.has_same_tokens_outside(&old_ranges, &edited, &new_ranges).then_some(())?;
        let editor_count = editors.len();
        editors.retain(|editor| executes_same_operations(unit, editor.function, &edited, &text));
        if editors.len() == editor_count {
            return Some((edited, text, editors.into_iter().flat_map(|editor| editor.loop_offsets).collect()));
        }
    }
    None
}

struct FunctionEditor<'a> {
    unit: &'a TranslationUnit,
    function: FunctionId,
    /// Those of an outer loop come first.
    edits: Vec<Edit>,
    loop_offsets: Vec<usize>,
    /// The tokens of each edited loop, and the first token of its head's label.
    edited_spans: Vec<(Span, u32)>,
    new_labels: Vec<String>,
}

fn contains_token(span: Span, token: u32) -> bool {
    (span.first..=span.last).contains(&token)
}

/// Returns the `case` and `default` labels in `body` whose `switch` is outside it.
fn find_outer_cases(body: &Statement) -> Vec<&Statement> {
    let statements = collect_descendants(body, &|statement| !matches!(statement.kind, StatementKind::Switch(_)));
    statements.into_iter().filter(|statement| matches!(statement.kind, StatementKind::Case(_))).collect()
}

fn get_label_name(statement: &Statement) -> Option<&str> {
    if let StatementKind::Label { name, .. } = &statement.kind { Some(name) } else { None }
}

fn get_goto_target(statement: &Statement) -> Option<&str> {
    if let StatementKind::Goto(name) = &statement.kind { Some(name) } else { None }
}

/// Returns the tokens of the label of `statement`, with its colon.
fn get_label_span(statement: &Statement) -> Span {
    Span { last: statement.get_children()[0].span.first - 1, ..statement.span }
}

impl<'a> FunctionEditor<'a> {
    fn new(unit: &'a TranslationUnit, function: FunctionId) -> Self {
        let (edits, loop_offsets, edited_spans, new_labels) = Default::default();
        Self { unit, function, edits, loop_offsets, edited_spans, new_labels }
    }

    /// Returns `None` if no loop is edited.
    fn edit_loops(mut self, context: &Context, is_selected: &dyn Fn(usize) -> bool) -> Option<Self> {
        let statements = collect_descendants(self.unit.get_body(self.function)?, &|_| true);
        let gotos = statements.into_iter().filter(|statement| get_goto_target(statement).is_some()).collect_vec();
        let mut sites = LoopSite::find_all(self.unit, self.function);
        sites.retain(|site| {
            let LoopSyntax::Statement(Loop { body, .. }) = site.form else { return true };
            let labels = collect_descendants(body, &|_| true).into_iter().filter_map(get_label_name).collect_vec();
            let mut outer_gotos = gotos.iter().filter(|goto| !contains_token(body.span, goto.span.first));
            !find_outer_cases(body).is_empty()
                || outer_gotos.any(|goto| get_goto_target(goto).is_some_and(|name| labels.contains(&name)))
        });
        let graph = sites.first().map(|_| context.build_graph(self.function, 0))?;
        sites.retain(|site| site.can_repeat(&graph));
        sites.sort_by_key(|site| {
            let span = site.region.get_span();
            (matches!(site.form, LoopSyntax::Statement(_)), Reverse(span.last - span.first))
        });
        let mut has_goto_edit = false;
        for site in &sites {
            let Some(range) = self.unit.get_byte_range(site.region.get_span()).filter(|own| is_selected(own.start))
            else {
                continue;
            };
            let edits = match site.form {
                LoopSyntax::Statement(_) if has_goto_edit => None,
                LoopSyntax::Statement(statement) => self.copy_body(site, statement).map(|edit| vec![edit]),
                LoopSyntax::Label { fallthrough_target, .. } => {
                    self.convert_goto_loop(site, fallthrough_target, range.end).inspect(|_| has_goto_edit = true)
                }
            };
            self.loop_offsets.extend(edits.as_ref().map(|_| range.start));
            self.edits.extend(edits.into_iter().flatten());
        }
        (!self.edits.is_empty()).then_some(self)
    }

    fn create_label(&mut self, stem: &str) -> String {
        let label = make_fresh_name(self.unit, "", stem, &self.new_labels);
        self.new_labels.push(label.clone());
        label
    }

    /// Replaces `range` by `lines`, of which the first continues the current line.
    fn replace_range(&self, range: Range<usize>, lines: &[&str]) -> Edit {
        let mut builder = ReplacementBuilder::new(&self.unit.source.text, range);
        builder.write_text(lines[0]);
        lines[1..].iter().for_each(|line| _ = builder.write_line(line));
        builder.into_edit()
    }

    fn replace_tokens(&self, span: Span, text: &str) -> Option<Edit> {
        Some(self.replace_range(self.unit.get_byte_range(span)?, &[text]))
    }

    /// Encloses the loop of `site`, which ends at the offset `end`, in a `for`. `test` is its head, unless that comes first.
    fn convert_goto_loop(&mut self, site: &LoopSite, test: Option<&Statement>, end: usize) -> Option<Vec<Edit>> {
        let (span, first) = (site.region.get_span(), site.region.get_first_statement());
        let depends_on_block = |statement: &Statement| {
            matches!(statement.kind, StatementKind::Declaration { .. })
                || statement.has_compound_literal()
                || has_continue(statement)
                || !find_breaks(statement).is_empty()
        };
        let is_crossing = |&(other, head): &(Span, u32)| {
            contains_token(span, head) || contains_token(other, span.first) != contains_token(other, span.last)
        };
        if site.region.statements.iter().any(depends_on_block) || self.edited_spans.iter().any(is_crossing) {
            return None;
        }
        let edits = match test {
            None => vec![
                self.replace_tokens(get_label_span(first), "for (;;) {")?,
                self.replace_range(end..end, &["", "break;", &format!("{}: ;", get_label_name(first)?), "}"]),
            ],
            Some(test) => {
                let name = get_label_name(test)?;
                let (label, range) = (self.create_label(name), self.unit.get_byte_range(get_label_span(test))?);
                vec![
                    self.replace_tokens(first.span, &format!("for (;;) {{ goto {label};"))?,
                    self.replace_range(range.end..range.end, &[" continue;", &format!("{label}:")]),
                    self.replace_range(end..end, &["", "break;", "}"]),
                ]
            }
        };
        self.edited_spans.push((span, test.unwrap_or(first).span.first));
        Some(edits)
    }

    /// Returns the edits after which no jump from outside enters a copy of `body`.
    fn remove_entries(&mut self, body: &Statement) -> Option<Vec<Edit>> {
        let statements = collect_descendants(body, &|_| true);
        let cases = find_outer_cases(body).into_iter().map(|case| self.replace_tokens(get_label_span(case), ""));
        let mut edits: Vec<Edit> = cases.collect::<Option<_>>()?;
        for (labelled, name) in statements.iter().filter_map(|own| Some((own, get_label_name(own)?))) {
            let label = self.create_label(name);
            edits.push(self.replace_tokens(get_label_span(labelled), &format!("{label}:"))?);
            for goto in statements.iter().filter(|own| get_goto_target(own) == Some(name)) {
                edits.push(self.replace_tokens(goto.span, &format!("goto {label};"))?);
            }
        }
        edits.sort_by_key(|edit| edit.range.start);
        Some(edits)
    }

    /// Separates the partial iteration that a jump enters from the loop of `site`.
    fn copy_body(&mut self, site: &LoopSite, statement: &Loop) -> Option<Edit> {
        let (unit, span, body) = (self.unit, site.region.get_span(), &statement.body);
        if span.last - span.first > MAX_COPIED_TOKEN_COUNT
            || (span.first..=span.last).any(|token| UNIQUE_KEYWORDS.contains(&unit.get_spelling(token)))
            || self.edited_spans.iter().any(|(other, _)| contains_token(*other, span.first))
        {
            return None;
        }
        let (range, body_range) = (get_movable_range(unit, span, None).ok()?, unit.get_byte_range(body.span)?);
        let [init, guard, step] =
            [statement.init, statement.guard, statement.step].map(|own| get_clause_range(unit, own));
        let (init, guard, step) = (init.ok()?, guard.ok()?.unwrap_or_default(), step.ok()?);
        let (exit_label, is_do_loop) = (self.create_label("exit"), statement.form == LoopForm::Do);
        let exit = format!("goto {exit_label};");
        let exits: Vec<Edit> =
            find_breaks(body).into_iter().map(|own| self.replace_tokens(own.span, &exit)).collect::<Option<_>>()?;
        let renamings = self.remove_entries(body)?;
        let mut builder = ReplacementBuilder::new(&unit.source.text, range.clone()).with_inner_edits(&exits);
        builder.write_text("{ ").write_header("the iteration that a jump enters, and then the loop", &[]);
        if let Some(init) = init {
            builder.write_line("").copy_source(init).write_text(";");
        }
        let [opening, closing] = if has_continue(body) { ["do ", " while (0);"] } else { ["", ""] };
        builder.write_line("if (0) { ").write_text(opening).copy_reindented(body_range.clone(), range.start);
        builder.write_text(closing);
        if let Some(step) = step.clone() {
            builder.write_line("").copy_source(step).write_text(";");
        }
        if is_do_loop {
            builder.write_line("if (").copy_source(guard.clone()).write_text(&format!(") {{}} else {exit}"));
        }
        builder.write_line("}");
        let mut builder = builder.with_inner_edits(&renamings);
        if is_do_loop {
            builder.write_line("do ").copy_reindented(body_range, range.start);
            builder.write_text(" while (").copy_source(guard).write_text(");");
        } else {
            builder.write_line("for (; ").copy_source(guard).write_text("; ").copy_source(step.unwrap_or_default());
            builder.write_text(") ").copy_reindented(body_range, range.start);
        }
        if is_do_loop || !exits.is_empty() {
            builder.write_line(&format!("{exit_label}: ;"));
        }
        builder.write_line("}");
        self.edited_spans.push((span, span.first));
        Some(builder.into_edit())
    }
}
