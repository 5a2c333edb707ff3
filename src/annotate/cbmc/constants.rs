//! The macros that replace integer constants in a printed contract.

use crate::algebra::{Int, compute_abs};
use crate::annotate::dialect::Context;
use crate::c::contracts::parser::evaluate_constant;
use crate::c::print::{Code, IntWidth};
use crate::ir::contract::Scope;

/// Returns the integer macros in the function of `scope`. Those for -1, 0 and 1 are more often flags than bounds.
pub fn list_constants(context: &Context, scope: &Scope) -> Vec<(Int, Code)> {
    let (function, target) = (&context.scoped.memory.program.functions[scope.function], context.program.get_target());
    // A small value of a macro elsewhere in the function is probably a coincidence.
    let macros = [(scope.span, 2), (function.span, 8)].into_iter();
    let constants = macros.flat_map(|(span, min_value)| {
        context.program.list_integer_macros(span, scope.span.first).into_iter().filter_map(move |(name, expansion)| {
            let (value, ty) = evaluate_constant(&expansion, target)
                .filter(|(value, _)| compute_abs(value) >= Int::from(min_value))?;
            Some((value, Code::from_name(name, ty).with_int_width(IntWidth::from_target(target))))
        })
    });
    constants.collect()
}
