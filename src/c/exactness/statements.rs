//! The allowlist of statements.

use lang_c::ast::{BlockItem, ForInitializer, Statement};
use lang_c::span::Node;

use super::Analyzer;
use super::expressions::Usage;
use super::order::Effect;
use super::types::{Kind, Type};

impl Analyzer<'_> {
    pub(super) fn visit_statement(&mut self, statement: &Node<Statement>) {
        match &statement.node {
            Statement::Labeled(labeled) => {
                let is_error_label = self.syntax.get_spelling(self.get_span(labeled).first) == "ERROR";
                if is_error_label && !self.property.is_sv_comp() {
                    self.record_effect(Effect::Failure);
                }
                self.visit_statement(&labeled.node.statement);
            }
            Statement::Compound(items) => _ = self.visit_block(items, false),
            Statement::Expression(expression) => {
                expression.iter().for_each(|value| self.visit_discarded_expression(value))
            }
            Statement::If(branch) => {
                self.visit_condition(&branch.node.condition);
                self.visit_statement(&branch.node.then_statement);
                branch.node.else_statement.iter().for_each(|statement| self.visit_statement(statement));
            }
            Statement::Switch(switch) => {
                self.set_usage(&switch.node.expression, Usage::Bits);
                self.visit_value(&switch.node.expression);
                self.visit_statement(&switch.node.statement);
            }
            Statement::While(header) => {
                self.visit_condition(&header.node.expression);
                self.visit_statement(&header.node.statement);
            }
            Statement::DoWhile(header) => {
                self.visit_statement(&header.node.statement);
                self.visit_condition(&header.node.expression);
            }
            Statement::For(header) => self.visit_in_scope(|analyzer| {
                match &header.node.initializer.node {
                    ForInitializer::Expression(expression) => analyzer.visit_discarded_expression(expression),
                    ForInitializer::Declaration(declaration) => analyzer.visit_declaration(declaration, false),
                    ForInitializer::Empty | ForInitializer::StaticAssert(_) => {}
                }
                header.node.condition.iter().for_each(|condition| _ = analyzer.visit_condition(condition));
                header.node.step.iter().for_each(|step| analyzer.visit_discarded_expression(step));
                analyzer.visit_statement(&header.node.statement);
            }),
            Statement::Return(Some(value)) => self.visit_converted_value(value, &self.return_type.clone()),
            Statement::Return(None) if self.return_type.kind != Kind::Void => {
                self.report_unchecked(self.get_span(statement), "a `return` without a value");
            }
            Statement::Goto(_) | Statement::Continue | Statement::Break | Statement::Return(None) => {}
            Statement::Asm(assembly) => self.visit_assembly(self.get_span(statement), &assembly.node),
        }
    }

    /// Returns the type of the last expression if `has_value`, as for a statement expression.
    pub(super) fn visit_block(&mut self, items: &[Node<BlockItem>], has_value: bool) -> Type {
        self.visit_in_scope(|analyzer| {
            for (index, item) in items.iter().enumerate() {
                match &item.node {
                    BlockItem::Statement(Node { node: Statement::Expression(Some(value)), .. })
                        if has_value && index + 1 == items.len() =>
                    {
                        return analyzer.visit_value(value);
                    }
                    BlockItem::Statement(statement) => analyzer.visit_statement(statement),
                    BlockItem::Declaration(declaration) => analyzer.visit_declaration(declaration, true),
                    BlockItem::StaticAssert(_) => {}
                }
            }
            Kind::Void.into()
        })
    }
}
