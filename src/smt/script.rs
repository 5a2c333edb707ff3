//! Solves SMT-LIB assertions over integers and reals.

use std::time::Instant;

use z3::ast;

/// The z3 `rlimit` for one script; corresponds to a few seconds.
const SCRIPT_RESOURCE_LIMIT: u32 = 30_000_000;

pub struct Unknown {
    pub name: String,
    pub is_real: bool,
}

/// Returns a `(numerator, denominator)` for each of `unknowns` such that `assertions` hold. Returns `None` if they are
/// unsatisfiable, the resource limit or `deadline` is reached, or a value does not fit in `i64`.
pub fn solve_assertions(
    unknowns: &[Unknown],
    assertions: &[String],
    deadline: Option<Instant>,
) -> Option<Vec<(i64, i64)>> {
    let solver = z3::Solver::new();
    let mut params = z3::Params::new();
    params.set_u32("rlimit", SCRIPT_RESOURCE_LIMIT);
    params.set_bool("ctrl_c", false);
    if let Some(deadline) = deadline {
        let remaining_ms = deadline.saturating_duration_since(Instant::now()).as_millis();
        params.set_u32("timeout", u32::try_from(remaining_ms + 1).unwrap_or(u32::MAX));
    }
    solver.set_params(&params);
    // `push` selects z3's incremental solver, which has a lower startup time.
    solver.push();
    let declarations = unknowns
        .iter()
        .map(|Unknown { name, is_real }| format!("(declare-const {name} {})", if *is_real { "Real" } else { "Int" }));
    let assertions = assertions.iter().map(|assertion| format!("(assert {assertion})"));
    solver.from_string(declarations.chain(assertions).collect::<String>());
    let model = (solver.check() == z3::SatResult::Sat).then(|| solver.get_model())??;
    let evaluate_unknown = |Unknown { name, is_real }: &Unknown| match is_real {
        true => model.eval(&ast::Real::new_const(name.as_str()), true)?.as_rational(),
        false => Some((model.eval(&ast::Int::new_const(name.as_str()), true)?.as_i64()?, 1)),
    };
    unknowns.iter().map(evaluate_unknown).collect()
}
