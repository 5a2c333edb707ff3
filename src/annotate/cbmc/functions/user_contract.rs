//! Reads the contract that the user's text has for a function.

use itertools::Itertools;

use super::super::user_contract::{list_argument_tokens, split_tokens};
use super::{RANGE_PREDICATE, RESULT_NAME, format_limit_clause};
use crate::algebra::{Formula, Syntax, Term};
use crate::annotate::dialect::Context;
use crate::annotate::functions::UserFunctionContract;
use crate::c::contracts::parser::{parse_invariant, parse_term};
use crate::c::{ClauseKind, ContractClause, Target};
use crate::ir::contract::{Clause, FrameItem, Measure, Moment, Operand, Quantity, Scope};
use crate::ir::function_contract::{Buffer, FunctionContract, PointerRange};

/// Returns the clauses of the definition of the function of `scope`, or else those of its first declaration that has any.
pub fn list_written_clauses(context: &Context, scope: &Scope) -> Vec<ContractClause> {
    let program = context.program;
    let find_name = |first, last| {
        (first..last)
            .rfind(|token| program.get_spelling(token + 1) == "(" && program.find_closing_bracket(token + 1) == last)
    };
    let name = &*context.scoped.memory.program.functions[scope.function].name;
    let mut clauses = program.list_function_clauses();
    clauses.retain(|(end, _)| find_name(0, *end).is_some_and(|token| program.get_spelling(token) == name));
    let declarator_ends = clauses.iter().map(|(end, _)| *end);
    let selected = declarator_ends.min_by_key(|end| !(scope.span.first..scope.span.last).contains(end));
    clauses.into_iter().filter(|(end, _)| Some(*end) == selected).map(|(_, clause)| clause).collect()
}

pub fn read_function_contract(context: &Context, scope: &Scope) -> UserFunctionContract {
    let (program, written) = (context.program, list_written_clauses(context, scope));
    let mut parser = ClauseParser {
        contract: FunctionContract::new(&context.scoped.memory.program, scope),
        target: program.get_target(),
        pending_limit: None,
    };
    if let Some(result) = parser.contract.result {
        parser.contract.scope.lvalues[result].text = RESULT_NAME.into();
    }
    // A pointer range refers to a buffer and to the frame.
    for clause in written.iter().sorted_by_key(|clause| clause.kind == ClauseKind::Ensures) {
        if parser.parse_clause(clause.kind, &list_argument_tokens(program, clause.span)).is_none() {
            let line = program.unit.get_location(clause.span).line;
            return UserFunctionContract::Unmodelled(format!("the clause on line {line} is not modelled"));
        }
    }
    if parser.pending_limit.is_some() {
        return UserFunctionContract::Unmodelled(
            "a buffer's size has a pointer that no clause relates to the buffer".into(),
        );
    }
    if written.is_empty() { UserFunctionContract::Missing } else { UserFunctionContract::Modelled(parser.contract) }
}

struct ClauseParser {
    contract: FunctionContract,
    target: Target,
    /// The precondition, without spaces, that the limit of the last buffer still needs.
    pending_limit: Option<String>,
}

/// Each method returns `None` if a construct is not modelled.
impl ClauseParser {
    fn parse_clause(&mut self, kind: ClauseKind, tokens: &[&str]) -> Option<()> {
        let is_conjunction = ["||", "==>", "?"].iter().all(|operator| split_tokens(tokens, operator).len() == 1);
        let parts = match kind {
            ClauseKind::Assigns => split_tokens(tokens, ","),
            _ if is_conjunction => split_tokens(tokens, "&&"),
            _ => vec![tokens],
        };
        for part in parts.into_iter().filter(|part| !part.is_empty()) {
            match (kind, part) {
                (ClauseKind::Requires, _) if let Some(expected) = self.pending_limit.take() => {
                    (part.concat() == expected).then_some(())?;
                }
                (ClauseKind::Requires, ["__CPROVER_is_fresh", "(", arguments @ .., ")"]) => {
                    let (buffer, lvalues) = (self.parse_buffer(arguments)?, &self.contract.scope.lvalues);
                    let format_clause =
                        |limit: usize| format_limit_clause(&lvalues[buffer.pointer].text, &lvalues[limit].text);
                    self.pending_limit = buffer.limit.map(|limit| format_clause(limit).replace(' ', ""));
                    self.contract.buffers.push(buffer);
                }
                (ClauseKind::Ensures, [RANGE_PREDICATE, "(", arguments @ .., ")"]) => {
                    self.contract.pointer_ranges.push(self.parse_pointer_range(arguments)?);
                }
                (ClauseKind::Requires, _) => self.contract.requires.push(self.parse_formula(part)?),
                (ClauseKind::Ensures, _) => self.contract.ensures.push(self.parse_formula(part)?),
                (ClauseKind::Assigns, ["__CPROVER_object_upto", "(", arguments @ .., ")"]) => {
                    let buffer =
                        self.parse_buffer(arguments).filter(|buffer| self.contract.buffers.contains(buffer))?;
                    self.contract.frame.push(FrameItem::PointedObject(buffer.pointer));
                }
                (ClauseKind::Assigns, _) => self.contract.frame.push(FrameItem::Lvalue(self.find_lvalue(part)?)),
                _ => return None,
            }
        }
        Some(())
    }

    fn find_lvalue(&self, tokens: &[&str]) -> Option<usize> {
        let text = tokens.concat();
        self.contract.scope.lvalues.iter().position(|lvalue| *lvalue.text == text)
    }

    fn parse_buffer(&self, arguments: &[&str]) -> Option<Buffer> {
        let [pointer, size] = split_tokens(arguments, ",").into_iter().collect_array()?;
        let (pointer, mut product) = (self.find_lvalue(pointer)?, Term::from_constant(1));
        if let ["__CPROVER_POINTER_OFFSET", "(", rest @ ..] = size {
            let limit = self.find_lvalue(rest.split(|token| *token == ")").next()?)?;
            let buffer = self.contract.make_limited_buffer(pointer, limit);
            let has_size =
                self.contract.get_element_size(pointer) == Some(1) && self.parse_integer(size)? == buffer.size;
            return has_size.then_some(buffer);
        }
        let is_sum = ["+", "-", "/"].iter().any(|operator| split_tokens(size, operator).len() > 1);
        let factors = if size.contains(&"sizeof") && !is_sum { split_tokens(size, "*") } else { vec![size] };
        for factor in factors {
            product = product
                * match factor {
                    ["sizeof", "(", operand @ .., ")"] | ["sizeof", operand @ ..] => {
                        Term::from_constant(self.contract.scope.lvalues[self.find_lvalue(operand)?].size?)
                    }
                    _ => self.parse_integer(factor).filter(|term| has_only_measures(term, &[Measure::Value]))?,
                };
        }
        Some(Buffer { pointer, size: product, limit: None })
    }

    /// Accepts only a pointer that the call returns or assigns, between the bounds that a buffer had before the call.
    fn parse_pointer_range(&self, arguments: &[&str]) -> Option<PointerRange> {
        let ([start, pointer, end], contract) =
            (split_tokens(arguments, ",").into_iter().collect_array()?, &self.contract);
        let pointer = self.find_lvalue(pointer).filter(|&lvalue| {
            contract.is_pointer(lvalue) && contract.is_changing(Operand { lvalue, moment: Moment::Current })
        })?;
        let parse_bound = |tokens: &[&str]| {
            let offset = self.parse_integer(&[&["__CPROVER_POINTER_OFFSET", "("], tokens, &[")"]].concat())?;
            let is_changing = |symbol| contract.is_changing(Quantity::from_symbol(symbol).operand);
            (!offset.collect_symbols().into_iter().any(is_changing)).then(|| contract.express_at_entry(&offset))
        };
        let bounds = [parse_bound(start)?, parse_bound(end)?];
        let buffer = contract.buffers.iter().position(|buffer| contract.compute_entry_bounds(buffer) == bounds)?;
        Some(PointerRange { pointer, buffer })
    }

    fn parse_integer(&self, tokens: &[&str]) -> Option<Term> {
        parse_term(&rename_old_values(tokens), &self.contract.scope, self.target)
    }

    fn parse_formula(&self, tokens: &[&str]) -> Option<Formula> {
        let get_formula = |clause| if let Clause::Arithmetic(formula) = clause { Some(formula) } else { None };
        let clauses = parse_invariant(&rename_old_values(tokens), &self.contract.scope, self.target)?;
        Some(Formula::make_conjunction(clauses.into_iter().map(get_formula).collect::<Option<Vec<_>>>()?))
            .filter(|formula| has_only_measures(formula, &[Measure::Value, Measure::Offset]))
    }
}

/// Replaces `__CPROVER_old` with its counterpart in the syntax of loop invariants.
fn rename_old_values<'a>(tokens: &[&'a str]) -> Vec<&'a str> {
    tokens.iter().map(|token| if *token == "__CPROVER_old" { "__CPROVER_loop_entry" } else { *token }).collect()
}

fn has_only_measures(syntax: &impl Syntax, measures: &[Measure]) -> bool {
    syntax.collect_symbols().into_iter().all(|symbol| measures.contains(&Quantity::from_symbol(symbol).measure))
}
