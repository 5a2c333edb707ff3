//! Prints a function contract as ACSL clauses.

use std::rc::Rc;

use itertools::Itertools;

use super::formulas::FormulaPrinter;
use crate::algebra::{Formula, Int, Syntax};
use crate::annotate::cbmc::list_constants;
use crate::annotate::dialect::Context;
use crate::ir::contract::{FrameItem, Location, Quantity, Scope};
use crate::ir::function_contract::{Buffer, FunctionContract};

fn make_printer<'a>(context: &Context, contract: &'a FunctionContract) -> FormulaPrinter<'a> {
    FormulaPrinter {
        scope: &contract.scope,
        frame: &contract.frame,
        result: contract.result,
        is_function: true,
        clauses: &[],
        context: Formula::from_bool(true),
        index_ranges: Vec::new(),
        constants: list_constants(context, &contract.scope)
            .into_iter()
            .map(|(value, code)| (value, code.text))
            .collect(),
    }
}

fn print_index_range(
    printer: &FormulaPrinter,
    contract: &FunctionContract,
    buffer: &Buffer,
) -> Option<(Rc<str>, String)> {
    let element_size = Int::from(contract.get_element_size(buffer.pointer)?);
    let last = buffer.size.map_coefficients(|number| number / &element_size) - 1;
    Some((contract.scope.lvalues[buffer.pointer].text.clone(), format!("0 .. {}", printer.print_sum(&last)?)))
}

/// Returns [`FormulaPrinter::index_ranges`] for the loop of `scope`: the buffers of its function that it still names.
pub fn list_index_ranges(context: &Context, scope: &Scope) -> Vec<(Rc<str>, String)> {
    let Some(contract) = context.functions.contracts.get(&scope.function) else { return Vec::new() };
    let edges = || context.scoped.memory.program.functions[scope.function].edges.values().flatten();
    let is_unchanged = |index: usize| match contract.scope.lvalues[index].location {
        Location::Variable(id) => edges().all(|edge| !edge.op.get_written_variables().contains(&id)),
        Location::Object(..) | Location::Pointee(..) => !contract.frame.contains(&FrameItem::Lvalue(index)),
    };
    let is_named = |buffer: &&Buffer| {
        let symbols = buffer.size.collect_symbols().into_iter();
        symbols.map(|symbol| Quantity::from_symbol(symbol).operand.lvalue).chain([buffer.pointer]).all(is_unchanged)
    };
    let printer = make_printer(context, contract);
    contract
        .buffers
        .iter()
        .filter(is_named)
        .filter_map(|buffer| print_index_range(&printer, contract, buffer))
        .collect()
}

/// Returns `None` if a clause has no exact text.
pub fn print_function_contract(context: &Context, contract: &FunctionContract) -> Option<Vec<String>> {
    let (scope, frame, mut printer) = (&contract.scope, &contract.frame, make_printer(context, contract));
    let index_ranges = contract.buffers.iter().map(|buffer| print_index_range(&printer, contract, buffer));
    printer.index_ranges = index_ranges.collect::<Option<_>>()?;
    let print_range = |(name, range): &(Rc<str>, String)| match &**range {
        "0 .. 0" => name.to_string(),
        _ => format!("{name} + ({range})"),
    };
    let is_written = |buffer: &Buffer| {
        frame.iter().any(|item| match *item {
            FrameItem::PointedObject(pointer) => pointer == buffer.pointer,
            FrameItem::Lvalue(index) => {
                matches!(scope.lvalues[index].location, Location::Pointee(pointer, _) if pointer == buffer.pointer)
            }
        })
    };
    let ranges = printer.index_ranges.iter().map(print_range).collect_vec();
    let print_validity =
        |(buffer, range)| format!("requires \\valid{}({range})", if is_written(buffer) { "" } else { "_read" });
    let mut clauses = contract.buffers.iter().zip(&ranges).map(print_validity).collect_vec();
    if ranges.len() > 1 && contract.buffers.iter().any(is_written) {
        clauses.push(format!("requires \\separated({})", ranges.join(", ")));
    }
    let print_clause = |keyword, formula| Some(format!("{keyword} {}", printer.print_formula(formula)?));
    let requires = contract.requires.iter().map(|formula| print_clause("requires", formula));
    let ensures = contract.ensures.iter().map(|formula| print_clause("ensures", formula));
    let assigns = Some(format!("assigns {}", printer.print_frame(context)));
    clauses.into_iter().map(Some).chain(requires).chain([assigns]).chain(ensures).collect()
}
