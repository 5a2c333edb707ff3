//! The functions that generated code calls to obtain nondeterministic values.

use crate::c::print::IntWidth;
use crate::ir::IntType;

/// Function names and result types with 32-bit `int`. Iteration counts use the unsigned functions.
pub const NONDET_FUNCTIONS: [(&str, IntType); 3] = [
    ("__VERIFIER_nondet_uint", IntType::UNSIGNED),
    ("__VERIFIER_nondet_ulonglong", IntType::UNSIGNED_LONG_LONG),
    ("__VERIFIER_nondet_int", IntType::INT),
];

/// Returns `NONDET_FUNCTIONS` with the result types for `int_width`.
pub fn list_nondet_functions(int_width: IntWidth) -> [(&'static str, IntType); 3] {
    NONDET_FUNCTIONS.map(|(name, ty)| (name, if ty.bits == 32 { IntType { bits: int_width.0, ..ty } } else { ty }))
}

/// Formats an expression that can yield every value of `ty` when assigned to a variable of that type. If
/// `checks_conversions`, the expression has no value outside `ty`.
pub fn format_nondet_value(ty: IntType, checks_conversions: bool) -> String {
    let [uint, ulonglong, int] = NONDET_FUNCTIONS.map(|(name, _)| format!("{name}()"));
    match (ty.bits, ty.signed) {
        (32, true) => int,
        (64, true) if checks_conversions => format!("{int} * 4294967296LL + {uint}"),
        (bits @ 2..32, false) if checks_conversions => format!("{uint} % {}", 1u32 << bits),
        (bits @ 2..32, true) if checks_conversions => format!("(int)({uint} % {}) - {}", 1u32 << bits, -ty.get_min()),
        (33.., _) => ulonglong,
        _ => uint,
    }
}
