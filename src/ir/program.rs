//! A program: variables, and functions as control-flow graphs.
//!
//! Only integers and integer arrays without aliases are variables. All other storage is "memory", which only
//! [`Op::Opaque`] accesses.

use std::collections::BTreeSet;
use std::rc::Rc;

use cranelift_entity::PrimaryMap;

use super::{Edges, Expr, Failure, FunctionId, IntType, MemoryOp, Node, Property, ThreadOp, VarId, Variables};
use crate::algebra::Term;

/// The indices of the first and last token of a source range. Only the translation unit that created it can map it to a
/// location.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Span {
    pub first: u32,
    pub last: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Storage {
    /// Static storage duration: a global or a static local variable.
    Static {
        /// The initial value, if known. For an array, the leading elements; the remaining elements are 0.
        initial: Option<Vec<i128>>,
        /// True if other translation units can reference and modify the variable.
        exported: bool,
    },
    /// A parameter or automatic variable.
    Local,
    /// An intermediate value that has no name in the source.
    Temporary,
}

#[derive(Clone, Debug)]
pub struct Variable {
    /// The source name within its scope: `x`, or `s.count` for a struct member.
    pub name: Rc<str>,
    /// The variable's type; for an array, the element type.
    pub ty: IntType,
    pub storage: Storage,
    /// The declaring function; `None` at file scope.
    pub function: Option<FunctionId>,
    /// For an array, the element count: a constant, or a temporary that is assigned at the declaration.
    pub length: Option<Expr>,
}

/// The kind of a jump statement.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Jump {
    Break,
    Continue,
    Return,
    Goto(Rc<str>),
}

/// An unmodelled operation. It modifies only the variables in `writes` and, if `calls_back`, those that callees modify.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Opaque {
    /// A noun phrase that describes the operation in diagnostics, such as "a floating-point operation".
    pub reason: Rc<str>,
    /// Identifies the operation's tokens and role; equal only for copies of the same code. See `intern_fingerprint`.
    pub fingerprint: u64,
    /// All variables that the operation may read.
    pub reads: Vec<VarId>,
    /// The variables that the operation sets to unknown values.
    pub writes: Vec<VarId>,
    /// True if the operation may modify memory or perform I/O.
    pub has_effects: bool,
    /// The failure kinds that the operation may cause directly.
    pub failures: Vec<Failure>,
    /// True if the operation may not return, as with a call.
    pub may_stop: bool,
    /// True if the operation may execute external code. That code may call any function with `escapes` set and, unless
    /// the file is the whole program, may call exported functions and read and write exported variables.
    pub calls_back: bool,
}

/// The operation on an edge. Undefined behaviour in the evaluation of an expression terminates the execution.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Op {
    Skip,
    /// A no-op whose edge leads to the target of the jump statement.
    Jump(Jump),
    /// The edge is taken if the truth value of the expression equals the `bool`. `Branch` edges occur in complementary
    /// pairs.
    Branch(Expr, bool),
    /// Assigns the expression, which has the variable's type, to the variable.
    Assign(VarId, Expr),
    /// Assigns a nondeterministic value of the variable's type, returned by the named input function.
    Input(VarId, Rc<str>),
    /// Makes the variable, or each array element, indeterminate.
    Declare(VarId),
    /// Sets each array element to 0.
    Clear(VarId),
    /// Assigns `array[index]` to `target`, which has the element type. An out-of-bounds `index` is a
    /// [`Failure::BadAccess`].
    Load {
        target: VarId,
        array: VarId,
        index: Expr,
    },
    Store {
        array: VarId,
        index: Expr,
        value: Expr,
    },
    /// Calls a defined function. `arguments` match its `parameters` in number and type, and `result` has the type of
    /// its `result`.
    Call {
        function: FunctionId,
        arguments: Vec<Expr>,
        result: Option<VarId>,
    },
    /// Causes the failure. Execution continues after a failed check unless `Stop` follows.
    Fail(Failure),
    /// Terminates the execution without a failure. The edge's `target` is not reachable through this edge.
    Stop,
    Opaque(Rc<Opaque>),
    Thread(Rc<ThreadOp>),
    /// Occurs only in a [`super::MemoryProgram`].
    Memory(Rc<MemoryOp>),
}

impl Op {
    /// The name of an [`Op::Input`] that selects an order of evaluation or another unspecified behaviour. The interpreter
    /// takes 0, which is the order of the text.
    pub const ORDER_CHOICE: &str = "order of evaluation";
    /// The name of an [`Op::Input`] that is 1 if another operand is evaluated first, only to reach its failures. The
    /// interpreter takes 0.
    pub const OPERAND_CHOICE: &str = "first operand";
    /// The reason of the opaque operation that two unsequenced accesses reach if they overlap.
    pub const UNSEQUENCED_OVERLAP: &str = "a write that is unsequenced with another access to the same bytes";
    /// The name of an [`Op::Input`] that is 1 if an allocation fails.
    pub const ALLOCATION_FAILURE: &str = "allocation failure";

    /// Returns the array of a load or a store.
    pub fn get_accessed_array(&self) -> Option<VarId> {
        if let Self::Load { array, .. } | Self::Store { array, .. } = self { Some(*array) } else { None }
    }
}

#[derive(Clone, Debug)]
pub struct Edge {
    pub op: Op,
    pub target: Node,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Function {
    pub name: Rc<str>,
    pub span: Span,
    /// The parameters that are modelled as variables; the others are passed through memory.
    pub parameters: Vec<VarId>,
    /// The variable to which `return` assigns an integer result.
    pub result: Option<VarId>,
    /// The outgoing edges of each node: none, one, or a pair of `Branch` edges with the true branch first.
    pub edges: Edges,
    pub entry: Node,
    pub exit: Node,
    /// True if other translation units can call the function.
    pub exported: bool,
    /// True if the function may execute without a direct call, e.g. because its address is taken or it is a
    /// constructor.
    pub escapes: bool,
    /// If set, the reason why the body was lowered to a single `Op::Opaque`.
    pub unsupported_reason: Option<Rc<str>>,
}

#[derive(Clone, Debug, Default)]
pub struct Program {
    pub variables: Variables,
    pub functions: PrimaryMap<FunctionId, Function>,
    /// The entry function of a whole program.
    pub entry: Option<FunctionId>,
    /// True if the user specified `entry`; the input is then the whole program under every property.
    pub has_explicit_entry: bool,
    /// Whether signed arithmetic wraps instead of overflowing.
    pub wraps: bool,
    /// True if the program spawns threads. Unless threads are modelled, each static variable that is written anywhere
    /// is then lowered to memory.
    pub has_threads: bool,
    /// The static variables with thread-local storage.
    pub thread_locals: BTreeSet<VarId>,
    /// The functions with weak linkage, which another translation unit may override.
    pub weak_functions: BTreeSet<FunctionId>,
}

impl Program {
    /// True if `variable` is static and not thread-local.
    pub fn is_shared(&self, variable: VarId) -> bool {
        matches!(self.get_variable(variable).storage, Storage::Static { .. }) && !self.thread_locals.contains(&variable)
    }

    /// True if the input is the whole program under `property`, with no other translation units.
    pub fn is_whole(&self, property: Property) -> bool {
        self.has_explicit_entry || property.is_whole_program()
    }

    /// True if another translation unit may override the definition of `function`.
    pub fn is_replaceable(&self, function: FunctionId, property: Property) -> bool {
        !self.is_whole(property) && self.weak_functions.contains(&function)
    }

    pub fn find_function(&self, name: &str) -> Option<FunctionId> {
        self.functions.keys().find(|id| *self.functions[*id].name == *name)
    }

    pub fn add_variable(&mut self, variable: Variable) -> VarId {
        self.variables.push(variable)
    }

    pub fn add_temporary(&mut self, ty: IntType) -> VarId {
        let name = format!("%{}", self.variables.len());
        self.add_variable(Variable { storage: Storage::Temporary, ..Variable::make_scalar(name, ty) })
    }

    /// Returns the symbol of the scalar `variable` as a term.
    pub fn get_term(&self, variable: VarId) -> Term {
        variable.to_symbol(&self.get_variable(variable).ty.get_range()).into()
    }

    pub fn get_variable(&self, id: VarId) -> &Variable {
        &self.variables[id]
    }
}
