//! The clauses that a loop already has, and the positions at which further ones may be added.

use itertools::Itertools;

use crate::algebra::{Formula, Syntax, Term};
use crate::annotate::dialect::{Anchor, Annotations, Context, Insertion, Note};
use crate::c::contracts::parser::{parse_invariant, parse_term};
use crate::c::link::EditableProgram;
use crate::c::{ClauseKind, ContractClause};
use crate::ir::Span;
use crate::ir::contract::{Clause, FrameItem, LoopContract, Moment, Quantity, Scope};
use crate::smt::Solver;

pub struct UserContract {
    keyword: u32,
    /// The token that the first clause follows.
    header_end: u32,
    written: Vec<ContractClause>,
    /// The conjuncts of the invariants that are modelled.
    pub conjuncts: Vec<Clause>,
    /// The invariant that contains each of `conjuncts`.
    pub conjunct_spans: Vec<Span>,
    pub unmodelled_spans: Vec<Span>,
}

impl UserContract {
    pub fn new(program: &EditableProgram, scope: &Scope) -> Self {
        let keyword = scope.span.first;
        let is_do_loop = program.get_spelling(keyword) == "do";
        let header_end = if is_do_loop { keyword } else { program.find_closing_bracket(keyword + 1) };
        let written = program.list_loop_clauses(scope.span);
        let (mut conjuncts, mut conjunct_spans, mut unmodelled_spans) = (Vec::new(), Vec::new(), Vec::new());
        for clause in written.iter().filter(|clause| clause.kind == ClauseKind::LoopInvariant) {
            match parse_invariant(&list_argument_tokens(program, clause.span), scope, program.get_target()) {
                Some(parsed) => conjuncts.extend(parsed),
                None => unmodelled_spans.push(clause.span),
            }
            conjunct_spans.resize(conjuncts.len(), clause.span);
        }
        Self { keyword, header_end, written, conjuncts, conjunct_spans, unmodelled_spans }
    }

    pub fn is_empty(&self) -> bool {
        self.written.is_empty()
    }

    pub fn iter_spans(&self, kind: ClauseKind) -> impl Iterator<Item = Span> {
        self.written.iter().filter(move |clause| clause.kind == kind).map(|clause| clause.span)
    }

    /// CBMC requires the order assigns, invariants, decreases.
    pub fn find_anchor(&self, kind: ClauseKind) -> Anchor {
        let is_preceding = |clause: &&ContractClause| match kind {
            ClauseKind::Assigns => false,
            _ => clause.kind != ClauseKind::Decreases,
        };
        let token = self.written.iter().rfind(is_preceding).map_or(self.header_end, |clause| clause.span.last);
        Anchor::After { token, parent: self.keyword }
    }
}

/// Returns the tokens between the parentheses of the clause `span`.
pub fn list_argument_tokens(program: &EditableProgram, span: Span) -> Vec<&str> {
    (span.first + 2..span.last).map(|token| program.get_spelling(token)).collect_vec()
}

/// Splits `tokens` at each `separator` outside brackets.
pub fn split_tokens<'a>(tokens: &'a [&'a str], separator: &str) -> Vec<&'a [&'a str]> {
    let mut depth = 0;
    let is_separator = |token: &&str| {
        depth += i32::from(matches!(*token, "(" | "[")) - i32::from(matches!(*token, ")" | "]"));
        depth == 0 && *token == separator
    };
    tokens.split(is_separator).collect()
}

/// Inserts into the user's assigns clause `span` those of `targets` that it lacks. It omits memory that one of the
/// user's targets may cover under another name, since a larger frame could invalidate the user's proof.
pub fn extend_assigns_clause(context: &Context, span: Span, targets: &[String], output: &mut Annotations) {
    let tokens = list_argument_tokens(context.program, span);
    let written = split_tokens(&tokens, ",").into_iter().map(<[_]>::concat).collect_vec();
    let is_variable = |target: &str| target.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
    let has_only_variables = written.iter().all(|target| is_variable(target));
    let is_missing = |target: &&String| match is_variable(target) {
        true => !written.contains(target) && !written.iter().any(|other| other.contains(&format!("&{target}"))),
        false => has_only_variables && !tokens.iter().any(|name| target.starts_with(&format!("{name}."))),
    };
    let (missing, anchor) = (targets.iter().filter(is_missing).join(", "), Anchor::Before(span.first + 2));
    if missing.is_empty() {
        return;
    }
    // A target before `condition:` would become part of the condition.
    if context.locate_anchor(anchor).is_ok() && !tokens.contains(&":") {
        let separator = if tokens.is_empty() { "" } else { "," };
        output.insertions.push(Insertion { anchor, lines: vec![missing + separator] });
    } else {
        output.notes.push(Note { span, text: format!("this clause may need the targets `{missing}`") });
    }
}

/// Whether the user's decreases clause `span` equals the inferred ranking function, plus a term
/// that the loop does not change. In a lexicographic tuple, the first component must do so.
pub fn is_proved_measure(
    context: &Context,
    span: Span,
    scope: &Scope,
    contract: &LoopContract,
    user: &UserContract,
) -> bool {
    let tokens = list_argument_tokens(context.program, span);
    let measure = parse_term(split_tokens(&tokens, ",")[0], scope, context.program.get_target());
    let Some((measure, ranking)) = measure.zip(contract.ranking.as_ref()) else { return false };
    let is_constant = |quantity: Quantity| {
        quantity.operand.moment == Moment::LoopEntry
            || !contract.frame.contains(&FrameItem::Lvalue(quantity.operand.lvalue))
    };
    let get_formula =
        |clause: &Clause| if let Clause::Arithmetic(formula) = clause { Some(formula.clone()) } else { None };
    let invariant =
        Formula::make_conjunction(contract.invariants.iter().chain(&user.conjuncts).filter_map(get_formula));
    // `parse_term` disregards wrap-around, which would increase an unsigned measure.
    let may_wrap = measure.collect_symbols().iter().any(|symbol| symbol.low == Some(0));
    let is_natural = measure.make_greater_equal(&Term::make_zero());
    (&measure - ranking).collect_symbols().into_iter().map(Quantity::from_symbol).all(is_constant)
        && (!may_wrap || Solver::new(1, None).can_prove(&invariant.and(&contract.context), &is_natural))
}
