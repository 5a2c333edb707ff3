//! Lowers unsequenced operands so that the result covers every evaluation order, where the cost is low.
//!
//! A call may not return, so operands without calls are evaluated first. With memory, each further operand is
//! also evaluated first, on a path that then ends. With threads, each read of a shared scalar is repeated
//! nondeterministically. The `order` module handles the remaining order dependencies.

use std::cell::RefCell;

use lang_c::ast::Expression;
use lang_c::span::Node;

use super::Lowerer;
use super::expressions::Value;
use super::lvalues::Lvalue;
use super::order::Operands;
use crate::c::libc as library;
use crate::c::libc::FunctionClass;
use crate::c::parse::lexer::{get_depth_change, is_write_operator};
use crate::ir::{Expr, IntType, Op, Span, VarId};

/// Limits the operations needed to cover every order, whose count is quadratic in the number of reads.
const MAX_PERMUTED_READS: usize = 8;
/// Limits the copies of an operand, whose count is exponential in the nesting depth.
const MAX_REORDERING_DEPTH: usize = 3;

impl Lowerer<'_> {
    /// Whether the token starts a statement expression, or a call of something other than an input function.
    fn is_call_start(&self, token: u32) -> bool {
        match (self.syntax.get_spelling(token), self.syntax.get_spelling(token + 1)) {
            ("(", "{") => true,
            (name, "(") => {
                self.syntax.is_word(token)
                    && name != "sizeof"
                    && library::classify_function(name) != FunctionClass::Input
            }
            _ => false,
        }
    }

    pub(super) fn has_call(&self, expression: &Node<Expression>) -> bool {
        let span = self.get_span(expression.span);
        !self.is_in_pair_check() && (span.first..span.last).any(|token| self.is_call_start(token))
    }

    /// False if each write of `expression` is in a call or a statement expression, and so precedes the value.
    pub(super) fn may_write_outside_calls(&self, expression: &Node<Expression>) -> bool {
        let (span, mut depth, mut call_depth) = (self.get_span(expression.span), 0, None);
        let is_write = |token: u32| {
            let word = self.syntax.get_spelling(token);
            depth += get_depth_change(word);
            if call_depth.is_none() && self.is_call_start(token) {
                call_depth = Some(depth - get_depth_change(word));
            } else if word == ")" && call_depth == Some(depth) {
                call_depth = None;
            }
            call_depth.is_none() && is_write_operator(word)
        };
        !self.has_call(expression) || (span.first..=span.last).any(is_write)
    }

    /// Evaluates `list`, and converts each value with `convert`.
    pub(super) fn evaluate_unsequenced(
        &mut self,
        list: &[&Node<Expression>],
        convert: impl Fn(&mut Self, Value, Span) -> Value,
    ) -> Vec<(Value, Span)> {
        let mut schedule: Vec<(bool, usize)> =
            list.iter().map(|operand| list.len() > 1 && self.has_call(operand)).zip(0..).collect();
        schedule.sort_unstable();
        let has_calls = schedule.last().is_some_and(|(has_call, _)| *has_call);
        let scheduled: Vec<_> = schedule.iter().map(|(_, index)| list[*index]).collect();
        let group = has_calls.then(|| self.identify_reorderable_group(&scheduled)).flatten();
        if group.is_some_and(|group| self.flags.masking_groups.contains(&group)) {
            for operand in scheduled[1..].iter().filter(|operand| !matches!(operand.node, Expression::Constant(_))) {
                self.evaluate_as_first_operand(operand, &convert);
            }
        }
        let (mut operands, mut values) = (self.begin_operands(), Vec::with_capacity(list.len()));
        for (_, index) in schedule {
            let (value, span) = (self.lower_value(list[index]), self.get_unparenthesized_span(list[index]));
            let mut value = convert(self, value, span);
            if let Some(integer) = value.as_scalar_mut().filter(|_| has_calls && values.len() + 1 < list.len()) {
                self.evaluate_eagerly(integer, span);
            }
            operands.end_operand_value(self, &value);
            values.push((index, value, span));
        }
        if let [(_, _, span), _, ..] = values[..] {
            let integers = values.iter_mut().filter_map(|(_, value, _)| value.as_scalar_mut());
            self.permute_reads(&mut operands, integers.collect(), span);
        }
        // The bytes of a struct are read after all operands.
        operands.reorderable_group =
            group.filter(|_| values.iter_mut().all(|(_, value, _)| value.as_scalar_mut().is_some()));
        self.record_unsequenced_operands(operands);
        values.sort_unstable_by_key(|(index, ..)| *index);
        values.into_iter().map(|(_, value, span)| (value, span)).collect()
    }

    /// Returns the span of the first of `operands`, if the others can be lowered twice. A brace may declare an object or a label.
    fn identify_reorderable_group(&self, operands: &[&Node<Expression>]) -> Option<Span> {
        let [first, others @ ..] = operands else { return None };
        let has_brace = |operand: &&Node<Expression>| {
            let span = self.get_span(operand.span);
            (span.first..span.last).any(|token| self.syntax.get_spelling(token) == "{")
        };
        let is_allowed = self.flags.models_memory() && self.function.is_some() && self.is_evaluated;
        (is_allowed && self.reordering_depth < MAX_REORDERING_DEPTH && !others.iter().any(has_brace))
            .then(|| self.get_span(first.span))
    }

    /// Emits an optional path that evaluates only `operand`, so that no other operand masks its failures.
    fn evaluate_as_first_operand(
        &mut self,
        operand: &Node<Expression>,
        convert: &impl Fn(&mut Self, Value, Span) -> Value,
    ) {
        let (span, access_count) = (self.get_unparenthesized_span(operand), self.graph.accesses.len());
        let choice = self.create_temporary(IntType::BOOL);
        self.graph.emit_op(Op::Input(choice, Op::OPERAND_CHOICE.into()), span);
        let (reordered, original) = self.graph.fork_on_condition(Expr::Variable(choice, IntType::BOOL), span);
        (self.graph.current, self.reordering_depth) = (reordered, self.reordering_depth + 1);
        let value = self.lower_value(operand);
        let value = convert(self, value, span);
        self.collect_reads(value, span);
        self.reordering_depth -= 1;
        self.graph.emit_op(Op::Stop, span);
        self.graph.join_nodes(&[original], span);
        // The operand's own evaluation records the same accesses.
        self.graph.accesses.truncate(access_count);
    }

    /// Emits the computation of `value`, so that its failures precede the calls of other operands.
    fn evaluate_eagerly(&mut self, value: &mut Expr, span: Span) {
        if !matches!(value, Expr::Variable(..)) {
            *value = self.materialize_value(value.clone(), span);
        }
    }

    /// Emits the bounds check of `lvalue`, so that it precedes the calls of other operands.
    pub(super) fn emit_bounds_check(&mut self, lvalue: &mut Lvalue, span: Span) {
        let Lvalue::ArrayElement { array, offset, ty } = lvalue else { return };
        let Some(element_type) = ty.as_int() else { return };
        self.evaluate_eagerly(offset, span);
        let (target, access_count) = (self.create_temporary(element_type), self.graph.accesses.len());
        self.graph.emit_op(Op::Load { target, array: *array, index: offset.clone() }, span);
        // The loaded value is not used, so another operand may write the array.
        self.graph.accesses.truncate(access_count);
    }

    /// Whether another thread may write `variable`.
    pub(super) fn can_race(&self, variable: VarId) -> bool {
        self.is_contended(variable)
            && !self.is_in_pair_check()
            && self.object_keys.get(&variable).is_some_and(|key| self.flags.written_statics.contains(key))
    }

    /// Returns `value` with each racing read replaced by a snapshot temporary, which [`Self::permute_reads`] can
    /// reload.
    pub(super) fn snapshot_reads(&mut self, value: Expr, span: Span) -> Expr {
        if !self.flags.models_threads {
            return value;
        }
        let lowerer = RefCell::new(self);
        value.substitute_variables(&|variable| {
            let mut this = lowerer.borrow_mut();
            let ty = this.can_race(variable).then(|| this.output.program.get_variable(variable).ty)?;
            let (snapshot, access_count) = (this.create_temporary(ty), this.graph.accesses.len());
            this.graph.emit_op(Op::Assign(snapshot, Expr::Variable(variable, ty)), span);
            // The access is recorded at the use of the snapshot instead.
            this.graph.accesses.truncate(access_count);
            this.snapshots.insert(snapshot, variable);
            Some(Expr::Variable(snapshot, ty))
        })
    }

    /// Emits nondeterministic reloads that cover every order of the racing reads in `values`, the deferred expressions
    /// of `operands`.
    pub(super) fn permute_reads(&mut self, operands: &mut Operands, values: Vec<&mut Expr>, span: Span) {
        if !self.flags.models_threads {
            return;
        }
        let count_reads = |value: &&mut Expr| {
            let mut count = 0;
            value.visit_variables(&mut |variable| {
                count += usize::from(self.can_race(self.get_snapshot_source(variable)))
            });
            count
        };
        let counts: Vec<usize> = values.iter().map(count_reads).filter(|count| *count > 0).collect();
        operands.are_reads_permuted = counts.iter().sum::<usize>() <= MAX_PERMUTED_READS;
        if counts.len() < 2 || !operands.are_reads_permuted {
            return;
        }
        let mut snapshots = Vec::new();
        for value in values {
            *value = self.snapshot_reads(value.clone(), span);
            value.visit_variables(&mut |read| snapshots.extend(self.snapshots.contains_key(&read).then_some(read)));
        }
        // With the first reads, this sequence has every permutation as a subsequence.
        let (repeat_count, access_count) = (snapshots.len() * (snapshots.len() - 2) + 1, self.graph.accesses.len());
        for &snapshot in snapshots.iter().cycle().take(repeat_count) {
            let (choice, ty) = (self.create_temporary(IntType::BOOL), self.output.program.get_variable(snapshot).ty);
            self.graph.emit_op(Op::Input(choice, Op::ORDER_CHOICE.into()), span);
            let [new, old] =
                [self.get_snapshot_source(snapshot), snapshot].map(|variable| Expr::Variable(variable, ty));
            let value = Expr::make_conditional(Expr::Variable(choice, IntType::BOOL), new, old).convert_to_type(ty);
            self.graph.emit_op(Op::Assign(snapshot, value), span);
        }
        self.graph.accesses.truncate(access_count);
    }

    /// The shared variable of which `variable` is a snapshot, or else `variable`.
    pub(super) fn get_snapshot_source(&self, variable: VarId) -> VarId {
        self.snapshots.get(&variable).copied().unwrap_or(variable)
    }
}
