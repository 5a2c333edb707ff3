//! Prints a program as text, for `--dump-ir`. Chains of `Skip` edges are elided.

use std::fmt;

use itertools::Itertools;

use super::{
    Expr, FillValue, Function, IntType, MemoryOp, Node, ObjectId, Op, Pointer, Program, Storage, VarId, find_reachable,
    format_term,
};

impl fmt::Display for IntType {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if *self == Self::POINTER {
            return write!(formatter, "ptr");
        }
        write!(formatter, "{}{}", if self.signed { "i" } else { "u" }, self.bits)
    }
}

impl fmt::Display for Program {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        for (id, variable) in &self.variables {
            let length = variable.length.iter().map(|length| format!("[{}]", self.format_expression(length))).join("");
            let storage = match &variable.storage {
                Storage::Static { initial: Some(values), .. } => format!("static = {values:?}"),
                Storage::Static { initial: None, .. } => "static".into(),
                Storage::Local => "local".into(),
                Storage::Temporary => "temporary".into(),
            };
            writeln!(formatter, "var {}: {}{length} {storage}", self.format_variable(id), variable.ty)?;
        }
        self.functions.values().try_for_each(|function| self.write_function(formatter, function))
    }
}

impl Program {
    fn write_function(&self, formatter: &mut fmt::Formatter, function: &Function) -> fmt::Result {
        let parameters = function.parameters.iter().map(|parameter| self.format_variable(*parameter)).join(", ");
        let entry = find_skip_target(function, function.entry);
        writeln!(formatter, "function {}({parameters}), entry {entry}, exit {}", function.name, function.exit)?;
        let get_successors = |node| {
            let edges = function.edges[node].iter().filter(|edge| edge.op != Op::Stop);
            edges.map(|edge| find_skip_target(function, edge.target))
        };
        for node in find_reachable([entry], get_successors).into_iter().sorted() {
            for edge in &function.edges[node] {
                write!(formatter, "  {node}: {}", self.format_operation(&edge.op))?;
                if edge.op != Op::Stop {
                    write!(formatter, " -> {}", find_skip_target(function, edge.target))?;
                }
                writeln!(formatter)?;
            }
        }
        Ok(())
    }

    /// The id follows the name only if another variable has that name too.
    fn format_variable(&self, id: VarId) -> String {
        let name = &self.get_variable(id).name;
        let is_ambiguous = !name.starts_with('%')
            && self.variables.iter().any(|(other, variable)| other != id && variable.name == *name);
        if is_ambiguous { format!("{name}.{id}") } else { name.to_string() }
    }

    fn format_operation(&self, op: &Op) -> String {
        let (name, value) = (|id: &VarId| self.format_variable(*id), |expr: &Expr| self.format_expression(expr));
        match op {
            Op::Skip => "skip".into(),
            Op::Jump(jump) => format!("jump {jump:?}"),
            Op::Branch(condition, true) => format!("if {}", value(condition)),
            Op::Branch(_, false) => "else".into(),
            Op::Assign(target, source) => format!("{} = {}", name(target), value(source)),
            Op::Input(target, function) => format!("{} = input {function}", name(target)),
            Op::Declare(target) => format!("declare {}", name(target)),
            Op::Clear(array) => format!("clear {}", name(array)),
            Op::Load { target, array, index } => format!("{} = {}[{}]", name(target), name(array), value(index)),
            Op::Store { array, index, value: source } => {
                format!("{}[{}] = {}", name(array), value(index), value(source))
            }
            Op::Call { function, arguments, result } => {
                let target = result.iter().map(|result| format!("{} = ", name(result))).join("");
                format!("{target}call {}({})", self.functions[*function].name, arguments.iter().map(value).join(", "))
            }
            Op::Fail(failure) => format!("fail {failure:?}"),
            Op::Stop => "stop".into(),
            Op::Opaque(opaque) => {
                let [reads, writes] = [&opaque.reads, &opaque.writes].map(|list| list.iter().map(name).join(", "));
                format!("opaque \"{}\" reads({reads}) writes({writes}) fails{:?}", opaque.reason, opaque.failures)
            }
            Op::Memory(op) => self.format_memory_operation(op),
            Op::Thread(op) => format!("thread {op:?}"),
        }
    }

    fn format_memory_operation(&self, op: &MemoryOp) -> String {
        let mnemonic = match op {
            MemoryOp::Allocate { kind, name, .. } => format!("allocate {kind:?} \"{name}\""),
            MemoryOp::Deallocate { .. } => "deallocate".into(),
            MemoryOp::ReleaseAllocas => "release_allocas".into(),
            MemoryOp::Free { .. } => "free".into(),
            MemoryOp::Load { size, is_volatile: false, .. } => format!("load{size}"),
            MemoryOp::Load { size, is_volatile: true, .. } => format!("load{size} volatile"),
            MemoryOp::Store { size, .. } => format!("store{size}"),
            MemoryOp::Copy { may_overlap, .. } => if *may_overlap { "move" } else { "copy" }.into(),
            MemoryOp::Fill { value: FillValue::Byte(_), .. } => "fill".into(),
            MemoryOp::Fill { value, .. } => format!("fill {value:?}"),
            MemoryOp::RequireAccess { kind, .. } => format!("require {kind:?}"),
            MemoryOp::TestAccess { kind, .. } => format!("test {kind:?}"),
            MemoryOp::Protect { .. } => "protect".into(),
            MemoryOp::RequireComparable { .. } => "require_comparable".into(),
            MemoryOp::Difference { .. } => "difference".into(),
            MemoryOp::TestSameObject { .. } => "same_object".into(),
            MemoryOp::Query { query, .. } => format!("query {query:?}"),
            MemoryOp::FromAddress { .. } => "from_address".into(),
            MemoryOp::Terminate { is_abort } => if *is_abort { "abort" } else { "exit" }.into(),
        };
        let target = op.get_written_variables().iter().map(|id| format!("{} = ", self.format_variable(*id))).join("");
        let operands = op.get_expressions().into_iter().map(|operand| self.format_expression(operand)).join(", ");
        format!("{target}{mnemonic}({operands})")
    }

    fn format_expression(&self, expr: &Expr) -> String {
        let format_operand = |operand: &Expr| match operand {
            Expr::Constant(..) | Expr::Variable(..) | Expr::Convert(..) => self.format_expression(operand),
            Expr::Unary(..) | Expr::Binary(..) | Expr::Conditional(..) | Expr::Exact(..) => {
                format!("({})", self.format_expression(operand))
            }
        };
        match expr {
            Expr::Constant(value, IntType::POINTER) => match Pointer::from_value(*value) {
                Pointer { object: ObjectId::NULL, offset } => offset.to_string(),
                Pointer { object, offset } => format!("&{object}[{offset}]"),
            },
            Expr::Constant(value, _) => value.to_string(),
            Expr::Variable(variable, _) => self.format_variable(*variable),
            Expr::Convert(ty, operand) => format!("{ty}({})", self.format_expression(operand)),
            Expr::Unary(op, operand) => format!("{}{}", op.get_symbol(), format_operand(operand)),
            Expr::Binary(op, _, left, right) => {
                format!("{} {} {}", format_operand(left), op.get_symbol(), format_operand(right))
            }
            Expr::Conditional(condition, then, otherwise) => {
                format!("{} ? {} : {}", format_operand(condition), format_operand(then), format_operand(otherwise))
            }
            Expr::Exact(term, ..) => format_term(&self.variables, term),
        }
    }
}

/// The first node from `node` on that is not a `Skip`. The number of steps is bounded, since `for (;;);` is a cycle.
fn find_skip_target(function: &Function, node: Node) -> Node {
    let follow_skip = |node: &Node| match &function.edges[*node][..] {
        [edge] if edge.op == Op::Skip => Some(edge.target),
        _ => None,
    };
    std::iter::successors(Some(node), follow_skip).take(function.edges.len()).last().unwrap_or(node)
}
