//! Lowers statements to control-flow graph nodes and outline entries.

use lang_c::ast::{
    self, AsmStatement, BlockItem, Declaration, DeclarationSpecifier, Expression, ForInitializer, ForStatement,
    GnuAsmOperand, IfStatement, Label, LabeledStatement, StorageClassSpecifier, SwitchStatement,
};
use lang_c::span::Node;

use super::Lowerer;
use super::expressions::Value;
use super::graph::{SwitchCases, UnresolvedJump};
use super::names::get_identifier_name;
use super::order::Access;
use super::types::Kind;
use crate::c::outline::{Loop, LoopForm, Statement, StatementKind};
use crate::ir::{self, BinaryOp, Expr, Failure, IntType, Jump, Op, Opaque, Span};

/// A statement lowered except for its exit node: its kind, and the `break` jumps that target the exit.
type PartialStatement = (StatementKind, Vec<UnresolvedJump>);

impl Lowerer<'_> {
    fn build_outline(&mut self, span: Span, lower: impl FnOnce(&mut Self) -> PartialStatement) -> Statement {
        let scope = self.names.scope.clone();
        let entry = self.graph.emit_op(Op::Skip, span);
        let outer_span = std::mem::replace(&mut self.statement_span, span);
        let (unique_entity_count, compound_literal_count) = (self.unique_entity_count, self.compound_literal_count);
        self.mark_unchecked_statement(span);
        self.graph.lifetimes.open_statement();
        let (kind, breaks) = lower(self);
        self.statement_span = outer_span;
        let exit = self.graph.emit_op(Op::Skip, span);
        self.graph.lifetimes.close_statement(entry..exit);
        self.graph.backpatch_jumps(breaks, exit);
        // Start the next statement at a new node, so that the only edge of `exit` is a `Skip`.
        self.graph.emit_op(Op::Skip, span);
        let has_unique_entity = self.unique_entity_count > unique_entity_count;
        let has_compound_literal = self.compound_literal_count > compound_literal_count;
        Statement {
            span,
            entry,
            exit,
            nodes: entry..exit.get_next(),
            scope,
            kind,
            has_unique_entity,
            has_compound_literal,
        }
    }

    pub(super) fn lower_statement(&mut self, statement: &Node<ast::Statement>) -> Statement {
        use ast::Statement::{DoWhile, If, Switch, While};
        match statement.node {
            If(_) | Switch(_) | While(_) | DoWhile(_) => self.lower_as_block(statement),
            _ => self.lower_in_current_scope(statement),
        }
    }

    /// Lowers `statement` in its own block scope if it may declare tags, enumerators or compound literals, as C requires for selection and
    /// iteration statements and their substatements.
    fn lower_as_block(&mut self, statement: &Node<ast::Statement>) -> Statement {
        let span = self.get_span(statement.span);
        let next_keyword = self.tag_keywords.get(self.tag_keywords.partition_point(|&token| token < span.first));
        if self.flags.models_memory() || next_keyword.is_some_and(|&token| token < span.last) {
            self.run_in_block_scope(|this| this.lower_in_current_scope(statement))
        } else {
            self.lower_in_current_scope(statement)
        }
    }

    fn lower_in_current_scope(&mut self, statement: &Node<ast::Statement>) -> Statement {
        let span = self.get_span(statement.span);
        self.build_outline(span, |this| match &statement.node {
            ast::Statement::While(inner) => {
                this.lower_pretest_loop(LoopForm::While, Some(&inner.node.expression), None, &inner.node.statement)
            }
            ast::Statement::DoWhile(inner) => this.lower_do_loop(&inner.node.statement, &inner.node.expression),
            ast::Statement::For(inner) => this.run_in_block_scope(|this| this.lower_for_loop(&inner.node)),
            ast::Statement::Switch(inner) => this.lower_switch(&inner.node),
            ast::Statement::Compound(items) => {
                let items =
                    this.run_in_block_scope(|this| items.iter().map(|item| this.lower_block_item(item)).collect());
                (StatementKind::Block(items), Vec::new())
            }
            ast::Statement::If(inner) => (this.lower_if(&inner.node), Vec::new()),
            ast::Statement::Labeled(inner) => (this.lower_labeled_statement(&inner.node), Vec::new()),
            simple => (this.lower_simple_statement(simple, span), Vec::new()),
        })
    }

    fn lower_simple_statement(&mut self, statement: &ast::Statement, span: Span) -> StatementKind {
        let (jump, kind) = match statement {
            ast::Statement::Goto(label) => {
                (Jump::Goto(get_identifier_name(label)), StatementKind::Goto(get_identifier_name(label)))
            }
            ast::Statement::Continue => (Jump::Continue, StatementKind::Continue),
            ast::Statement::Break => (Jump::Break, StatementKind::Break),
            ast::Statement::Return(value) => {
                self.set_result(value.as_deref(), span);
                (Jump::Return, StatementKind::Other)
            }
            ast::Statement::Expression(Some(expression)) => {
                self.lower_discarded_expression(expression);
                return StatementKind::Other;
            }
            ast::Statement::Asm(assembly) => {
                self.lower_assembly(&assembly.node, span);
                return StatementKind::Other;
            }
            _ => return StatementKind::Other,
        };
        self.graph.accesses.push(if matches!(jump, Jump::Goto(_)) { Access::Goto } else { Access::Jump });
        if !self.graph.emit_jump(jump, span) {
            self.mark_function_unsupported("a break or continue outside a loop's body");
        }
        kind
    }

    fn lower_block_item(&mut self, item: &Node<BlockItem>) -> Statement {
        let declaration = match &item.node {
            BlockItem::Statement(statement) => return self.lower_statement(statement),
            BlockItem::Declaration(declaration) => Some(&declaration.node),
            BlockItem::StaticAssert(_) => None,
        };
        self.build_outline(self.get_span(item.span), |this| {
            let Some(declaration) = declaration else { return (StatementKind::Other, Vec::new()) };
            this.lower_declaration(declaration);
            (StatementKind::Declaration { is_static: is_static(declaration) }, Vec::new())
        })
    }

    pub(super) fn lower_statement_expression(&mut self, block: &Node<ast::Statement>) -> Value {
        let items = if let ast::Statement::Compound(items) = &block.node { &items[..] } else { &[] };
        self.run_in_block_scope(|this| {
            for (index, item) in items.iter().enumerate() {
                match &item.node {
                    BlockItem::Statement(Node { node: ast::Statement::Expression(Some(last)), .. })
                        if index + 1 == items.len() =>
                    {
                        this.mark_unchecked_statement(this.get_span(item.span));
                        let value = this.lower_value(last);
                        return this.copy_to_temporary(value, this.statement_span);
                    }
                    _ => _ = this.lower_block_item(item),
                }
            }
            Value::from_kind(Kind::Void)
        })
    }

    fn set_result(&mut self, value: Option<&Node<Expression>>, span: Span) {
        if value.is_none() {
            self.record_missing_result(span);
        }
        match (self.get_result_variable(), value) {
            (Some((result, ty)), Some(value)) => {
                let (operand_span, value) = (self.get_unparenthesized_span(value), self.lower_value(value));
                let value = self.convert_to_scalar(value, ty, operand_span);
                self.graph.emit_op(Op::Assign(result, value), span);
            }
            (Some((result, _)), None) => _ = self.graph.emit_op(Op::Declare(result), span),
            (None, Some(value)) => {
                let value = self.lower_value(value);
                if let Some(result) = self.get_result_object() {
                    self.store_lvalue(result, value, span);
                } else if !matches!(value.get_type().kind, Kind::Void) {
                    let reads = self.collect_reads(value, span);
                    self.pass_through_memory(self.build_memory_write(reads, false, span), span);
                }
            }
            (None, None) => {}
        }
    }

    /// Lowers a compiler barrier, which has no instruction and so leaves each `+` operand unchanged. Returns false for
    /// other assembly.
    fn try_lower_empty_assembly(&mut self, assembly: &AsmStatement) -> bool {
        let is_empty = |pieces: &[String]| pieces.iter().all(|piece| piece.trim_matches(['"', ' ']).is_empty());
        let extended = match assembly {
            AsmStatement::GnuBasic(template) => return is_empty(&template.node),
            AsmStatement::GnuExtended(extended) => extended,
        };
        let has_no_effect = |operand: &Node<GnuAsmOperand>, is_output: bool| {
            let constraint = operand.node.constraints.node.concat();
            let is_variable = matches!(operand.node.variable_name.node, Expression::Identifier(_));
            match is_output {
                true => is_variable && constraint.starts_with("\"+"),
                false => constraint == "\"r\"" || (is_variable && !constraint.contains(char::is_numeric)),
            }
        };
        let is_barrier = is_empty(&extended.template.node)
            && extended.outputs.iter().all(|output| has_no_effect(output, true))
            && extended.inputs.iter().all(|input| has_no_effect(input, false));
        if is_barrier {
            let inputs = self.lower_operands(extended.inputs.iter().map(|input| &input.node.variable_name));
            self.collect_all_reads(inputs);
        }
        is_barrier
    }

    fn lower_assembly(&mut self, assembly: &AsmStatement, span: Span) {
        if self.flags.models_memory()
            && (self.try_lower_empty_assembly(assembly) || self.try_lower_assembly_by_operands(assembly, span))
        {
            return;
        }
        // The template may define labels.
        self.unique_entity_count += 1;
        let mut reads = Vec::new();
        match assembly {
            AsmStatement::GnuBasic(template) => self.expose_words(self.get_span(template.span)),
            AsmStatement::GnuExtended(extended) => {
                self.expose_words(self.get_span(extended.template.span));
                // An input operand that may be passed in memory exposes its address to the assembly code.
                let (by_value, in_memory): (Vec<_>, Vec<_>) = extended.inputs.iter().partition(|input| {
                    input.node.constraints.node.concat().chars().all(|letter| "\"abcdinqrDS0123456789".contains(letter))
                });
                for operand in extended.outputs.iter().chain(in_memory) {
                    let lvalue = self.lower_lvalue(&operand.node.variable_name);
                    let address = self.take_address(lvalue);
                    reads.extend(self.collect_reads(address, span));
                }
                let inputs = self.lower_operands(by_value.iter().map(|input| &input.node.variable_name));
                reads.extend(self.collect_all_reads(inputs));
            }
        }
        let mut opaque_op = self.build_unknown_code(Opaque::ASSEMBLY_REASON, reads, span);
        opaque_op.failures.push(Failure::BadAccess);
        self.emit_opaque(opaque_op, span);
    }

    fn lower_if(&mut self, statement: &IfStatement) -> StatementKind {
        let condition = self.get_span(statement.condition.span);
        let (true_exits, false_exits) = self.lower_branch(&statement.condition);
        self.graph.resume_from_nodes(&true_exits, condition);
        let then = Box::new(self.lower_as_block(&statement.then_statement));
        let after_then = self.graph.current;
        self.graph.resume_from_nodes(&false_exits, condition);
        let otherwise = statement.else_statement.as_ref().map(|otherwise| Box::new(self.lower_as_block(otherwise)));
        self.graph.join_nodes(&[after_then, self.graph.current], condition);
        StatementKind::If { condition, then, otherwise }
    }

    /// Lowers the loop `body` up to the target of `continue`. Returns its outline and its unresolved `break` jumps.
    fn lower_loop_body(&mut self, body: &Node<ast::Statement>) -> (Statement, Vec<UnresolvedJump>) {
        self.graph.breaks.push(Vec::new());
        self.graph.continues.push(Vec::new());
        let body = self.lower_as_block(body);
        let continues = self.graph.continues.pop().unwrap_or_default();
        self.graph.backpatch_jumps(continues, self.graph.current);
        (body, self.graph.breaks.pop().unwrap_or_default())
    }

    fn lower_for_loop(&mut self, statement: &ForStatement) -> PartialStatement {
        let without_semicolon = |span: Span| Span { last: span.last.saturating_sub(1), ..span };
        let init = match &statement.initializer.node {
            ForInitializer::Empty => None,
            ForInitializer::Expression(expression) => {
                self.lower_discarded_expression(expression);
                Some(self.get_span(expression.span))
            }
            ForInitializer::Declaration(declaration) => {
                self.lower_declaration(&declaration.node);
                Some(without_semicolon(self.get_span(declaration.span)))
            }
            ForInitializer::StaticAssert(assertion) => Some(without_semicolon(self.get_span(assertion.span))),
        };
        let (guard, step) = (statement.condition.as_deref(), statement.step.as_deref());
        let (mut kind, breaks) = self.lower_pretest_loop(LoopForm::For, guard, step, &statement.statement);
        if let StatementKind::Loop(outline) = &mut kind {
            outline.init = init;
        }
        (kind, breaks)
    }

    fn lower_pretest_loop(
        &mut self,
        form: LoopForm,
        guard: Option<&Node<Expression>>,
        step: Option<&Node<Expression>>,
        body: &Node<ast::Statement>,
    ) -> PartialStatement {
        let [guard_span, step_span] = [guard, step].map(|part| part.map(|part| self.get_span(part.span)));
        let span = guard_span.unwrap_or_else(|| self.get_span(body.span));
        let scope = self.names.scope.clone();
        let head = self.graph.emit_op(Op::Skip, span);
        self.record_scope(head);
        let (true_exits, false_exits) =
            guard.map_or_else(|| (vec![head], Vec::new()), |guard| self.lower_branch(guard));
        self.graph.resume_from_nodes(&true_exits, span);
        self.graph.accesses.push(Access::Loop);
        let (body, breaks) = self.lower_loop_body(body);
        if let Some(step) = step {
            self.lower_discarded_expression(step);
        }
        self.graph.link_nodes(&[self.graph.current], head, span);
        self.graph.resume_from_nodes(&false_exits, span);
        let outline = Loop { form, init: None, guard: guard_span, step: step_span, head, scope, body };
        (StatementKind::Loop(Box::new(outline)), breaks)
    }

    fn lower_do_loop(&mut self, body: &Node<ast::Statement>, guard: &Node<Expression>) -> PartialStatement {
        let span = self.get_span(guard.span);
        let scope = self.names.scope.clone();
        let head = self.graph.emit_op(Op::Skip, span);
        self.record_scope(head);
        let (body, breaks) = self.lower_loop_body(body);
        let (true_exits, false_exits) = self.lower_branch(guard);
        let is_constant_false = self.syntax.iter_spellings(span).eq(["0"]);
        self.graph.accesses.extend((!is_constant_false).then_some(Access::Loop));
        self.graph.link_nodes(&true_exits, head, span);
        self.graph.resume_from_nodes(&false_exits, span);
        let outline = Loop { form: LoopForm::Do, init: None, guard: Some(span), step: None, head, scope, body };
        (StatementKind::Loop(Box::new(outline)), breaks)
    }

    fn lower_switch(&mut self, statement: &SwitchStatement) -> PartialStatement {
        let span = self.get_span(statement.expression.span);
        let selector = match self.lower_value(&statement.expression) {
            Value::Int(selector) => selector.apply_promotion(self.get_int_type()),
            Value::Enumeration(bits) => bits,
            other => self.convert_to_int(other, IntType::LONG_LONG, span),
        };
        // Evaluate a non-variable `selector` exactly once, even if the `switch` has no case label.
        let selector =
            if matches!(selector, Expr::Variable(..)) { selector } else { self.materialize_value(selector, span) };
        let selector = self.snapshot_shared_reads(selector, span);
        let mut dispatch = self.graph.current;
        self.graph.start_node();
        self.graph.breaks.push(Vec::new());
        self.graph.switches.push(SwitchCases::default());
        let body = Box::new(self.lower_statement(&statement.statement));
        let cases = self.graph.switches.pop().unwrap_or_default();
        let end = self.graph.current;
        let labels = cases.ranges.iter().map(|(_, _, target, _)| *target).chain(cases.default);
        self.graph.jumps_to_labels.extend(labels.map(|label| (dispatch, label)));
        for (low, high, target, label) in cases.ranges {
            let next = self.graph.start_node();
            self.graph.add_branch(dispatch, build_range_condition(&selector, low, high), target, next, label);
            dispatch = next;
        }
        self.graph.link_nodes(&[dispatch], cases.default.unwrap_or(end), span);
        self.graph.current = end;
        (StatementKind::Switch(body), self.graph.breaks.pop().unwrap_or_default())
    }

    fn lower_labeled_statement(&mut self, statement: &LabeledStatement) -> StatementKind {
        let span = self.get_span(statement.label.span);
        let target = self.graph.emit_op(Op::Skip, span);
        let Label::Identifier(name) = &statement.label.node else {
            if self.add_case(&statement.label.node, target, span).is_none() {
                self.mark_function_unsupported("a case label whose value is not known");
            }
            return StatementKind::Case(Box::new(self.lower_statement(&statement.statement)));
        };
        let name = get_identifier_name(name);
        self.unique_entity_count += 1;
        if self.graph.labels.insert(name.clone(), target).is_some() {
            self.mark_function_unsupported("two labels of one name");
        }
        if name.starts_with("__CPROVER_ASYNC_") {
            self.flags.has_threads = true;
            self.mark_function_unsupported("a statement that runs as a thread");
        }
        if &*name == "ERROR" {
            self.graph.emit_op(Op::Fail(Failure::ErrorLabel), span);
        }
        StatementKind::Label { name, target, body: Box::new(self.lower_statement(&statement.statement)) }
    }

    fn add_case(&mut self, label: &Label, target: ir::Node, span: Span) -> Option<()> {
        let (low, high) = match label {
            Label::Case(value) => (value, value),
            Label::CaseRange(range) => (&range.node.low, &range.node.high),
            Label::Default | Label::Identifier(_) => {
                self.graph.switches.last_mut()?.default = Some(target);
                return Some(());
            }
        };
        let range = (self.evaluate_constant(low)?, self.evaluate_constant(high)?, target, span);
        self.graph.switches.last_mut().map(|cases| cases.ranges.push(range))
    }
}

fn is_static(declaration: &Declaration) -> bool {
    declaration.specifiers.iter().any(|specifier| {
        matches!(&specifier.node, DeclarationSpecifier::StorageClass(class) if class.node == StorageClassSpecifier::Static)
    })
}

fn build_range_condition(selector: &Expr, low: i128, high: i128) -> Expr {
    let ty = selector.get_type();
    let compare = |op, bound| Expr::make_binary(op, selector.clone(), Expr::Constant(ty.convert_value(bound), ty));
    if low == high {
        return compare(BinaryOp::Equal, low);
    }
    Expr::make_binary(BinaryOp::And, compare(BinaryOp::GreaterEqual, low), compare(BinaryOp::LessEqual, high))
}
