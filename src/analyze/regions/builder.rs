//! Emits the scalar statements for one operation, and applies each to the facts as it is emitted.
//!
//! So a memory operation has one semantics: its statements are both its translation and its transfer function.

use std::rc::Rc;

use super::facts::{Facts, match_constant};
use super::layout::{Layout, Tag};
use super::translate::Source;
use crate::algebra::{Atom, AtomKind, Formula, Syntax, Term};
use crate::ir::{Expr, ExprTranslator, Failure, IntType, Node, Op, Opaque, Program, VarId};

/// What a failure of the scalar program means for the source program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obligation {
    /// The operation at the node of the source graph may cause the failure.
    Check(Node, Failure),
    /// The scalar program may omit executions of the source program, so that no proof about it is valid.
    Coverage,
}

/// The value for which an arbitrary one stands in the source program. The certificate needs it.
#[derive(Clone, Debug)]
pub enum HavocMeaning {
    /// The value of the source variable or the cell that the variable represents.
    Variable,
    /// The integer at an offset in a region.
    Contents(Tag, Term, IntType),
    /// 1 if the formula holds, which violates the obligation.
    Violation(Formula, Obligation),
    Expression(Expr),
    /// The value that the operation assigns to this source variable.
    Result(VarId),
}

#[derive(Clone, Debug)]
pub enum Statement {
    Op(Op),
    /// An operation whose failures the preceding statements have reported.
    Checked(Op),
    Havoc(Op, HavocMeaning),
    If(Expr, Vec<Statement>, Vec<Statement>),
    /// The execution continues.
    Fail(Obligation),
    /// Continues at the translation of the node of the source graph.
    Goto(Node),
}

pub struct Builder<'a> {
    pub source: &'a Source<'a>,
    pub layout: &'a mut Layout,
    /// The node of the source graph that is being translated.
    pub node: Node,
    pub facts: Facts,
    /// If false, emitted statements are discarded and `facts` has no meaning.
    is_reachable: bool,
    statements: Vec<Statement>,
    successors: Vec<(Node, Facts)>,
    scratch_count: usize,
    /// Set if an expression applies an operation to a pointer that the memory model does not define.
    pub has_malformed_pointer: bool,
}

pub fn make_translator(program: &Program) -> ExprTranslator<impl FnMut(VarId, IntType) -> Term> {
    ExprTranslator::new(program.wraps, |variable, _| program.get_term(variable))
}

/// Returns an operation that assigns any value to `target`.
pub fn make_havoc(target: VarId) -> Op {
    // Symbolic execution numbers the results of `Op::Declare` by a count, which grows into long conditional terms.
    Op::Opaque(Rc::new(Opaque {
        reason: "an unknown value".into(),
        fingerprint: u64::from(target.as_u32()),
        reads: Vec::new(),
        writes: vec![target],
        has_effects: false,
        failures: Vec::new(),
        may_stop: false,
        calls_back: false,
    }))
}

/// Whether `expr` has an `&`, `|` or `^` without a constant operand, which the solver treats as uninterpreted.
pub fn has_uninterpreted_operation(program: &Program, expr: &Expr) -> bool {
    let is_bitwise = |atom: &Atom| matches!(atom.get_kind(), AtomKind::Bitwise(..));
    make_translator(program).translate_value(expr).collect_atoms().iter().any(is_bitwise)
}

impl<'a> Builder<'a> {
    pub fn new(source: &'a Source<'a>, layout: &'a mut Layout, node: Node, facts: Facts) -> Self {
        let (statements, successors) = Default::default();
        Self {
            source,
            layout,
            node,
            facts,
            is_reachable: true,
            statements,
            successors,
            scratch_count: 0,
            has_malformed_pointer: false,
        }
    }

    /// Returns the statements, and the facts at each `Statement::Goto`.
    pub fn into_parts(self) -> (Vec<Statement>, Vec<(Node, Facts)>) {
        (self.statements, self.successors)
    }

    pub fn emit_statement(&mut self, statement: Statement) {
        if self.is_reachable {
            self.statements.push(statement);
        }
    }

    pub fn emit_goto(&mut self, target: Node) {
        self.emit_statement(Statement::Goto(target));
        if std::mem::take(&mut self.is_reachable) {
            self.successors.push((target, std::mem::take(&mut self.facts)));
        }
    }

    pub fn emit_stop(&mut self) {
        self.emit_statement(Statement::Op(Op::Stop));
        self.is_reachable = false;
    }

    /// Reports that the operation may cause `failure`, if the property observes it. The execution continues.
    pub fn report_failure(&mut self, failure: Failure) {
        if self.source.property.observes(failure) || (self.source.checks_accesses && failure == Failure::BadAccess) {
            self.emit_statement(Statement::Fail(Obligation::Check(self.node, failure)));
        }
    }

    /// Causes the undefined behaviour `failure`, which ends the execution, unless `condition` holds.
    pub fn require_condition(&mut self, condition: &Formula, failure: Failure) {
        self.emit_if(&condition.not(), |this| {
            this.report_failure(failure);
            this.emit_stop();
        });
    }

    /// Fails `obligation` unless `condition` holds, on a side path, so that the main path gains no constraint.
    pub fn assert_condition(&mut self, condition: &Formula, obligation: Obligation) {
        if !self.facts.simplify_syntax(condition).is_true() {
            let choice = self.make_arbitrary_condition(HavocMeaning::Violation(condition.not(), obligation));
            self.emit_if(&choice, |this| {
                this.emit_if(&condition.not(), |this| this.emit_statement(Statement::Fail(obligation)));
                this.emit_stop();
            });
        }
    }

    pub fn get_term(&self, variable: VarId) -> Term {
        self.layout.program.get_term(variable)
    }

    pub fn get_type(&self, variable: VarId) -> IntType {
        self.layout.program.get_variable(variable).ty
    }

    pub fn evaluate_constant(&self, term: &Term) -> Option<i128> {
        match_constant(&self.facts.simplify_syntax(term))
    }

    /// `term` must be within the range of `ty`.
    pub fn make_expression(&self, term: &Term, ty: IntType) -> Expr {
        let term = self.facts.simplify_syntax(term);
        match match_constant(&term) {
            Some(value) => Expr::Constant(value, ty),
            None => Expr::from_term(term, ty, &self.layout.program.variables),
        }
    }

    pub fn allocate_scratch_variable(&mut self, ty: IntType) -> VarId {
        self.scratch_count += 1;
        self.layout.resolve_scratch_variable(self.scratch_count, ty)
    }

    pub fn make_arbitrary_condition(&mut self, meaning: HavocMeaning) -> Formula {
        let choice = self.allocate_scratch_variable(IntType::BOOL);
        self.havoc_with_meaning(choice, meaning);
        self.get_term(choice).make_nonzero_test()
    }

    /// Assigns `value`, which has no pointer in it and has the type of `target`.
    pub fn assign_expression(&mut self, target: VarId, value: &Expr) {
        let op = self.apply_assignment(target, value);
        self.emit_statement(Statement::Op(op));
    }

    pub fn is_uninterpreted(&self, expr: &Expr) -> bool {
        let program = &self.layout.program;
        expr.count_bitwise_operations() > 0
            && has_uninterpreted_operation(program, &self.facts.simplify_expression(program, expr))
    }

    /// Like `assign_expression`, but checks `value` separately, so that a slice may replace the assignment by a havoc.
    pub fn assign_uninterpreted(&mut self, target: VarId, value: &Expr) {
        self.evaluate_integer(value);
        let op = self.apply_assignment(target, value);
        self.emit_statement(Statement::Checked(op));
    }

    /// Updates the facts, and returns the simplified assignment.
    fn apply_assignment(&mut self, target: VarId, value: &Expr) -> Op {
        let program = &self.layout.program;
        let value = self.facts.simplify_expression(program, value);
        let term = make_translator(program).translate_value(&value);
        self.facts.assign_integer(program, target, Some(&term));
        Op::Assign(target, value)
    }

    /// `value` must be within the range of the type of `target`.
    pub fn assign_term(&mut self, target: VarId, value: &Term) {
        self.assign_expression(target, &self.make_expression(value, self.get_type(target)));
    }

    /// Assigns `value`, whose values are those of the type `ty`, after converting it to the type of `target`.
    pub fn assign_converted(&mut self, target: VarId, value: &Term, ty: IntType) {
        self.assign_expression(target, &self.make_expression(value, ty).convert_to_type(self.get_type(target)));
    }

    pub fn havoc_integer(&mut self, target: VarId) {
        self.havoc_with_meaning(target, HavocMeaning::Variable);
    }

    pub fn havoc_with_meaning(&mut self, target: VarId, meaning: HavocMeaning) {
        self.facts.assign_integer(&self.layout.program, target, None);
        self.emit_statement(Statement::Havoc(make_havoc(target), meaning));
    }

    /// Assigns `value`, a constant or a tag variable, to the tag variable `target`.
    pub fn assign_tag(&mut self, target: VarId, value: &Term) {
        let value = self.simplify_tag(value);
        self.emit_statement(Statement::Op(Op::Assign(target, self.make_expression(&value, IntType::INT))));
        self.facts.assign_integer(&self.layout.program, target, None);
        self.facts.set_tags(target, self.facts.get_tags(&value));
    }

    /// Returns a constant if `tag`, a constant or a tag variable, has only one possible value.
    fn simplify_tag(&self, tag: &Term) -> Term {
        if let [only] = self.facts.get_tags(tag)[..] { only.to_term() } else { tag.clone() }
    }

    /// Returns the condition that `tag`, a constant or a tag variable, satisfies `is_selected`.
    pub fn test_tag(&self, tag: &Term, is_selected: impl Fn(Tag) -> bool) -> Formula {
        let (selected, others): (Vec<_>, Vec<_>) = self.facts.get_tags(tag).into_iter().partition(|t| is_selected(*t));
        // Where the selected tags are an interval's end, one inequality is cheaper for convex domains than equalities.
        match (&selected[..], &others[..]) {
            ([], _) | (_, []) => Formula::from_bool(others.is_empty()),
            ([.., last], [first, ..]) if last < first => tag.make_less_equal(&last.to_term()),
            ([first, ..], [.., last]) if last < first => tag.make_less_equal(&last.to_term()).not(),
            _ => Formula::make_disjunction(selected.iter().map(|value| tag.make_equality(&value.to_term()))),
        }
    }

    /// Calls `emit_case` for each possible value of `tag`, under the condition that `tag` has it.
    pub fn switch_on_tag(&mut self, tag: &Term, emit_case: &dyn Fn(&mut Self, Tag)) {
        let first = self.facts.get_tags(tag)[0];
        let condition = self.test_tag(tag, |value| value == first);
        self.emit_if_else(&condition, |this| emit_case(this, first), |this| this.switch_on_tag(tag, emit_case));
    }

    /// Replaces the value `old` of the tag variable `variable` by `new`.
    pub fn replace_tag(&mut self, variable: VarId, old: Tag, new: Tag) {
        let condition = self.test_tag(&self.get_term(variable), |value| value == old);
        self.emit_if(&condition, |this| this.assign_tag(variable, &new.to_term()));
    }

    pub fn emit_if(&mut self, condition: &Formula, emit_then: impl FnOnce(&mut Self)) {
        self.emit_if_else(condition, emit_then, |_| ());
    }

    pub fn emit_if_else(
        &mut self,
        condition: &Formula,
        emit_then: impl FnOnce(&mut Self),
        emit_else: impl FnOnce(&mut Self),
    ) {
        match self.facts.simplify_syntax(condition).as_bool() {
            Some(true) => emit_then(self),
            Some(false) => emit_else(self),
            None => {
                let condition = self.make_expression(&Term::make_indicator(condition), IntType::INT);
                self.emit_branch(&condition, emit_then, emit_else);
            }
        }
    }

    /// Branches on `condition`, which has no pointer in it. An arm that the facts exclude is not emitted.
    pub fn emit_branch(
        &mut self,
        condition: &Expr,
        emit_then: impl FnOnce(&mut Self),
        emit_else: impl FnOnce(&mut Self),
    ) {
        if !self.is_reachable {
            return;
        }
        let condition = self.facts.simplify_expression(&self.layout.program, condition);
        let formula = make_translator(&self.layout.program).translate_condition(&condition);
        let [then_facts, else_facts] = [&formula, &formula.not()].map(|case| self.facts.assume_condition(case));
        if then_facts.is_none() || else_facts.is_none() {
            if !matches!(condition, Expr::Exact(..)) {
                // The evaluation may still fail.
                let result = self.allocate_scratch_variable(condition.get_type());
                self.assign_expression(result, &condition);
            }
            return if then_facts.is_some() { emit_then(self) } else { emit_else(self) };
        }
        let (then_statements, then_facts) = self.emit_arm(then_facts, emit_then);
        let (else_statements, else_facts) = self.emit_arm(else_facts, emit_else);
        self.statements.push(Statement::If(condition, then_statements, else_statements));
        let joined = then_facts.into_iter().chain(else_facts).reduce(|left, right| left.compute_join(&right));
        (self.is_reachable, self.facts) = (joined.is_some(), joined.unwrap_or_default());
    }

    /// Returns the statements of one arm, and the facts at its end if that is reachable.
    fn emit_arm(&mut self, facts: Option<Facts>, emit: impl FnOnce(&mut Self)) -> (Vec<Statement>, Option<Facts>) {
        let outer_statements = std::mem::take(&mut self.statements);
        (self.is_reachable, self.facts) = (facts.is_some(), facts.unwrap_or_default());
        emit(self);
        let facts = self.is_reachable.then(|| std::mem::take(&mut self.facts));
        (std::mem::replace(&mut self.statements, outer_statements), facts)
    }
}
