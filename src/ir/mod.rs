//! Intermediate representation: programs as control-flow graphs of typed operations. Independent of parsers and
//! solvers.

pub mod contract;
mod dump;
mod effects;
mod evaluate;
mod expr;
mod fingerprint;
pub mod function_contract;
mod graph;
mod guarded_command;
mod ids;
mod infix;
mod inline;
mod interpreter;
mod liveness;
mod loop_forest;
pub mod machine;
mod memory;
mod memory_queries;
mod program;
mod property;
mod semantics;
mod sync;
#[cfg(test)]
mod tests;
mod variables;
mod verify;

pub use effects::{CallGraph, Effects};
pub use expr::{BinaryOp, Expr, IntType, UnaryOp};
pub use fingerprint::intern_fingerprint;
pub use graph::{Frame, Graph, Predecessors, compute_sccs, find_reachable, is_cyclic};
pub use guarded_command::{Command, GuardedCommand, HavocSource, UpperBounds};
pub use ids::{Edges, FunctionId, Node, ObjectId, VarId, Variables, iterate_edges};
pub use infix::{format_formula, format_term};
pub use inline::Context;
pub use interpreter::{Interpreter, StopReason};
pub use liveness::Liveness;
pub use loop_forest::LoopForest;
pub use memory::{
    AccessKind, AllocationKind, FillValue, InitialContents, MemoryOp, MemoryProgram, OrderDependency, Pointer,
    PointerQuery, StaticObject,
};
pub use memory_queries::MAX_TABLE_SIZE;
pub use program::{Edge, Function, Jump, Op, Opaque, Program, Span, Storage, Variable};
pub use property::{Failure, Property};
pub use semantics::{ExprTranslator, POWER_OF_TWO_FUNCTION_ID, PRODUCT_FUNCTION_ID};
pub use sync::ThreadOp;
pub use variables::{iter_variables, make_unique_name, sequentialize_updates};
