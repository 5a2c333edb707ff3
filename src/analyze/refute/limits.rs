//! The resource limits that apply to every strategy of the counterexample search.

use std::time::Instant;

pub struct SearchLimits {
    pub deadline: Option<Instant>,
    /// Interpreter steps between two checks of `deadline`.
    pub steps_per_deadline_check: usize,
    /// The smallest step limit of a random execution, before 1 step per node is added. Each doubling of the limit is
    /// used half as often.
    pub base_execution_steps: usize,
    /// Steps charged for starting a random execution, in addition to a cost proportional to the program size.
    pub startup_cost_steps: usize,
    pub max_unrolled_node_count: usize,
    /// Unrolling stops after a formula exceeds this size, since the time to build formulas is superlinear.
    pub max_formula_size: usize,
    /// Unrolling stops after this many z3 models fail to replay. Arrays and bitwise operations cause such models.
    pub max_spurious_model_count: usize,
}

impl SearchLimits {
    pub fn with_deadline(deadline: Option<Instant>) -> Self {
        Self {
            deadline,
            steps_per_deadline_check: 1 << 20,
            base_execution_steps: 400,
            startup_cost_steps: 20,
            max_unrolled_node_count: 6000,
            max_formula_size: 3000,
            max_spurious_model_count: 3,
        }
    }
}
