//! Lowers assertions over two threads, such as `__unloop_check_pair(c != __unloop_other(c))`.

use lang_c::ast::Expression;
use lang_c::span::Node;

use crate::c::lower::Lowerer;
use crate::c::lower::expressions::Value;
use crate::ir::{Expr, Span, ThreadOp};

impl Lowerer<'_> {
    pub(super) fn lower_pair_check(&mut self, condition: &Node<Expression>, span: Span) -> Result<Value, String> {
        let outer_variables = self.threads.other_variables.replace(Vec::new());
        let lowered = self.run_on_temporary_graph(|this| this.lower_value(condition));
        let other_variables = std::mem::replace(&mut self.threads.other_variables, outer_variables).unwrap_or_default();
        match lowered {
            (Value::Int(condition), true) => self.lower_void_thread_op(
                ThreadOp::PairAssertion { condition, other_thread_variables: other_variables },
                span,
            ),
            _ => Err("a `__unloop_check_pair` condition with a side effect, an array access or a memory access".into()),
        }
    }

    pub(super) fn lower_other_variable(&mut self, operand: &Node<Expression>) -> Result<Value, String> {
        let local = self.resolve_named_variable(operand).and_then(|(variable, ty)| Some((variable, ty.as_int()?)));
        let Some((local, ty)) = local.filter(|(variable, _)| !self.output.program.is_shared(*variable)) else {
            return Err("`__unloop_other` with an operand other than a local or thread-local integer variable".into());
        };
        let new_placeholder = self.create_temporary(ty);
        let other_variables =
            self.threads.other_variables.as_mut().ok_or("`__unloop_other` outside `__unloop_check_pair`")?;
        let existing_placeholder =
            other_variables.iter().find(|(_, variable)| *variable == local).map(|(copy, _)| *copy);
        other_variables.extend(existing_placeholder.is_none().then_some((new_placeholder, local)));
        Ok(Value::Int(Expr::Variable(existing_placeholder.unwrap_or(new_placeholder), ty)))
    }
}
