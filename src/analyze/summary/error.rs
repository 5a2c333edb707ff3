//! The reasons why a loop has no summary.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SummaryError {
    SolverUnknown,
    UnsolvedRecurrence { max_degree: usize },
    UnmodelledDependency,
    TooManyPaths { max_stage_count: usize },
    AlternatingPaths { max_stages_per_path: usize },
}

impl fmt::Display for SummaryError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::SolverUnknown => write!(f, "z3 returned `unknown` for a query within its resource limit"),
            Self::UnsolvedRecurrence { max_degree } => write!(
                f,
                "a variable is not a polynomial of degree at most {max_degree} in the iteration count, \
                 or a path condition is periodic"
            ),
            Self::UnmodelledDependency => write!(f, "the next iteration depends on memory or on a nested loop"),
            Self::TooManyPaths { max_stage_count } => {
                write!(f, "the closed form exceeds the limit of {max_stage_count} consecutive paths")
            }
            Self::AlternatingPaths { max_stages_per_path } => {
                write!(f, "the paths alternate: one path occurs in more than {max_stages_per_path} phases")
            }
        }
    }
}
