//! The allowlist of inline assembly: a compiler barrier, which has no instructions and keeps the values of its operands.

use lang_c::ast::{AsmStatement, Expression, GnuAsmOperand, StringLiteral};
use lang_c::span::Node;

use super::Analyzer;
use crate::ir::Span;

fn is_empty_template(template: &Node<StringLiteral>) -> bool {
    template.node.iter().all(|part| part == "\"\"")
}

fn is_barrier(assembly: &AsmStatement) -> bool {
    let is_variable =
        |operand: &Node<GnuAsmOperand>| matches!(operand.node.variable_name.node, Expression::Identifier(_));
    let is_preserved = |output: &Node<GnuAsmOperand>| output.node.constraints.node.concat().starts_with("\"+");
    match assembly {
        AsmStatement::GnuBasic(template) => is_empty_template(template),
        AsmStatement::GnuExtended(extended) => {
            is_empty_template(&extended.template)
                && extended.inputs.iter().chain(&extended.outputs).all(is_variable)
                && extended.outputs.iter().all(is_preserved)
        }
    }
}

impl Analyzer<'_> {
    /// Deletes the statement at `span` if it is a barrier. `check_annotations` reports each `asm` that remains.
    pub(super) fn visit_assembly(&mut self, span: Span, assembly: &AsmStatement) {
        if is_barrier(assembly) && !self.syntax.iter_spellings(span).any(|word| word == "goto") {
            let tokens = (span.first..=span.last).filter(|token| self.syntax.get_spelling(*token) != ";");
            self.edits.replacements.extend(tokens.map(|token| (token, String::new())));
        }
    }
}
