//! Function contracts in CBMC's syntax.

mod commands;
mod user_contract;

use std::cell::RefCell;

use itertools::Itertools;

pub use self::commands::{FunctionProof, list_proofs};
use self::user_contract::list_written_clauses;
pub use self::user_contract::read_function_contract;
use super::constants::list_constants;
use crate::algebra::{Formula, Int, Interval, Symbol, Syntax, Term};
use crate::annotate::dialect::{Anchor, Annotations, Context, Insertion, Note};
use crate::annotate::functions::find_header_end;
use crate::c::contracts::arithmetic::{ExactPrinter, Vocabulary};
use crate::c::contracts::clauses::MIN_OBJECT_BITS;
use crate::c::print::{Code, IntWidth, Precedence};
use crate::ir::IntType;
use crate::ir::contract::{FrameItem, Location, LvalueKind, Measure, Moment, Operand, Quantity};
use crate::ir::function_contract::{Buffer, FunctionContract, PointerRange};
use crate::smt::Solver;

const MAX_UNKNOWN_RESULTS: u32 = 20;
const RESULT_NAME: &str = "__CPROVER_return_value";
const RANGE_PREDICATE: &str = "__CPROVER_pointer_in_range_dfcc";

/// The keyword of each clause that only functions have, and its name under `--macros`.
pub const FUNCTION_CLAUSES: [(&str, &str); 2] =
    [("__CPROVER_requires", "CONTRACT_REQUIRES"), ("__CPROVER_ensures", "CONTRACT_ENSURES")];

/// Inserts each contract of `context.functions` that is not the user's.
pub fn add_function_contracts(context: &Context, output: &mut Annotations) {
    for contract in context.functions.contracts.values() {
        let scope = &contract.scope;
        if list_written_clauses(context, scope).is_empty() {
            let clauses = print_contract(context, contract);
            if clauses.contains(&None) {
                let text = "a clause is omitted, since C cannot express it exactly".into();
                output.notes.push(Note { span: scope.span, text });
            }
            let anchor = Anchor::After { token: find_header_end(context.program, scope), parent: scope.span.first };
            output.insertions.push(Insertion { anchor, lines: clauses.into_iter().flatten().collect() });
        }
    }
}

/// Returns the precondition that puts `limit` in the object of `pointer`. Its upper bound is the end of the object, since
/// in a harness the value of `limit` is arbitrary until this predicate assigns it.
fn format_limit_clause(pointer: &str, limit: &str) -> String {
    let remainder = format!("__CPROVER_OBJECT_SIZE({pointer}) - __CPROVER_POINTER_OFFSET({pointer})");
    format!("{RANGE_PREDICATE}({pointer}, {limit}, {pointer} + ({remainder}))")
}

/// Returns `None` for each clause that has no exact text.
fn print_contract(context: &Context, contract: &FunctionContract) -> Vec<Option<String>> {
    let (lvalues, checks) = (&contract.scope.lvalues, context.settings.optional_checks);
    let size_type = IntType { bits: 8 * context.program.get_target().pointer_size, signed: false };
    let print_operand = |Operand { lvalue, moment }| match moment {
        _ if contract.result == Some(lvalue) => RESULT_NAME.to_owned(),
        Moment::Current => lvalues[lvalue].text.to_string(),
        Moment::LoopEntry => format!("__CPROVER_old({})", lvalues[lvalue].text),
    };
    let get_name = |symbol| {
        let Quantity { operand, measure } = Quantity::from_symbol(symbol);
        match (measure, lvalues[operand.lvalue].kind) {
            (Measure::Value, LvalueKind::Integer(ty)) => Some(Code::from_name(&print_operand(operand), ty)),
            (Measure::Offset, _) => {
                Some(Code::from_name(&format!("__CPROVER_POINTER_OFFSET({})", print_operand(operand)), size_type))
            }
            _ => None,
        }
    };
    let vocabulary = Vocabulary {
        get_name: &get_name,
        get_range: &|symbol| match Quantity::from_symbol(symbol).measure {
            Measure::Value => symbol.get_range(),
            _ => Interval::new(0, (Int::ONE << usize::from(size_type.bits - MIN_OBJECT_BITS)) - 1),
        },
        is_changing: &|symbol| contract.is_changing(Quantity::from_symbol(symbol).operand),
        constants: &list_constants(context, &contract.scope),
        int_width: IntWidth::from_target(context.program.get_target()),
        allows_wrapping: !checks.unsigned_overflow && !checks.conversion,
        allows_wide_integers: true,
        solver: &RefCell::new(Solver::new(MAX_UNKNOWN_RESULTS, None)),
    };
    let printer = ExactPrinter::new(&vocabulary);
    let print_formula = |formula: &Formula| {
        Some(printer.print_formula(formula).or_else(|| printer.with_casts().print_formula(formula))?.text)
    };
    let print_size = |Buffer { pointer, size, limit }: &Buffer| {
        if let Some(limit) = limit {
            return Some(
                [limit, pointer]
                    .map(|lvalue| format!("__CPROVER_POINTER_OFFSET({})", lvalues[*lvalue].text))
                    .join(" - "),
            );
        }
        let element_size = Int::from(contract.get_element_size(*pointer).unwrap_or(1));
        let count = printer.print_sum(&size.map_coefficients(|number| number / &element_size))?.0.text;
        Some(match (&*count, &lvalues[*pointer].text) {
            _ if element_size.is_one() => count,
            ("1", name) => format!("sizeof(*{name})"),
            (_, name) => format!("{count} * sizeof(*{name})"),
        })
    };
    let print_buffer = |buffer: &Buffer| {
        let pointer = &lvalues[buffer.pointer].text;
        let mut clauses = vec![print_size(buffer).map(|size| format!("__CPROVER_is_fresh({pointer}, {size})"))];
        if let Some(limit) = buffer.limit {
            clauses.push(Some(format_limit_clause(pointer, &lvalues[limit].text)));
            if checks.unsigned_overflow {
                clauses.insert(0, print_formula(&buffer.size.make_greater_equal(&Term::make_zero())));
            }
        }
        clauses
    };
    let print_entry_value = |lvalue: usize| {
        let is_assigned = contract.frame.contains(&FrameItem::Lvalue(lvalue));
        print_operand(Operand { lvalue, moment: if is_assigned { Moment::LoopEntry } else { Moment::Current } })
    };
    let print_range = |range: &PointerRange| {
        let buffer = &contract.buffers[range.buffer];
        let start = print_entry_value(buffer.pointer);
        let end = match buffer.limit {
            Some(limit) => print_entry_value(limit),
            None => {
                let size = printer.print_sum(&contract.express_at_entry(&buffer.size))?.0;
                format!("{start} + {}", size.format_operand(Precedence::Product))
            }
        };
        let pointer = print_operand(Operand { lvalue: range.pointer, moment: Moment::Current });
        Some(format!("{RANGE_PREDICATE}({start}, {pointer}, {end})"))
    };
    let print_target = |item: &FrameItem| match *item {
        FrameItem::Lvalue(index) => Some(lvalues[index].text.to_string()),
        FrameItem::PointedObject(pointer) => {
            let size = print_size(contract.buffers.iter().find(|buffer| buffer.pointer == pointer)?)?;
            Some(format!("__CPROVER_object_upto({}, {size})", lvalues[pointer].text))
        }
    };
    // A pointer is read only after its `is_fresh`, a size is bounded before it is used, and an offset has its final value
    // only after the clauses of its buffer.
    let rank_symbol = |symbol: Symbol| match Quantity::from_symbol(symbol) {
        Quantity { measure: Measure::Offset, .. } => 4,
        Quantity { operand, .. } if matches!(lvalues[operand.lvalue].location, Location::Pointee(..)) => 2,
        _ => 1,
    };
    let rank_formula = |formula: &Formula| formula.collect_symbols().into_iter().map(rank_symbol).max().unwrap_or(1);
    let formulas = contract.requires.iter().map(|formula| (rank_formula(formula), print_formula(formula)));
    let buffers = contract
        .buffers
        .iter()
        .flat_map(|buffer| print_buffer(buffer).into_iter().map(|text| (3 * buffer.size.get_degree(), text)));
    let (_, assigns_keyword, assigns_macro) = super::LOOP_CLAUSES[0];
    let [requires, ensures, assigns] = [FUNCTION_CLAUSES[0], FUNCTION_CLAUSES[1], (assigns_keyword, assigns_macro)]
        .map(|(keyword, macro_name)| if context.options.uses_macros { macro_name } else { keyword });
    let preconditions = formulas.chain(buffers).sorted_by_key(|(rank, _)| *rank).map(|(_, text)| (requires, text));
    let targets = contract.frame.iter().map(print_target).collect::<Option<Vec<_>>>().map(|texts| texts.join(", "));
    let ranges = contract.pointer_ranges.iter().map(print_range);
    let postconditions = ranges.chain(contract.ensures.iter().map(print_formula)).map(|text| (ensures, text));
    let mut clauses = preconditions.chain([(assigns, targets)]).chain(postconditions).collect_vec();
    // CBMC ignores an empty assigns clause, and a function without any clause has no contract.
    if clauses == [(assigns, Some(String::new()))] {
        clauses.insert(0, (requires, Some("1".into())));
    }
    clauses.into_iter().map(|(keyword, argument)| Some(format!("{keyword}({})", argument?))).collect()
}
