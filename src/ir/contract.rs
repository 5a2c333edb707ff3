//! Loop contracts, over the C lvalues that are in scope at a loop. They are independent of any annotation language.

mod elements;

pub use elements::{Element, ElementInvariant, make_quantified_variable, substitute_quantified_variables};
use std::collections::BTreeMap;
use std::rc::Rc;

use super::{Expr, FunctionId, IntType, MemoryProgram, Node, Span, VarId};
use crate::algebra::{Formula, Int, Interval, Role, Symbol, Term};

/// A program with memory, and what its source text can name at each loop and at the start of each function.
#[derive(Clone)]
pub struct ScopedProgram {
    pub memory: MemoryProgram,
    /// In source order. Includes `do { } while (0)`, but no loop of a library model.
    pub loops: Vec<Scope>,
    pub functions: Vec<Scope>,
}

#[derive(Clone, Debug)]
pub struct Scope {
    pub function: FunctionId,
    /// The loop statement, which starts with its keyword, or the function definition.
    pub span: Span,
    /// The node of `function` at which each iteration starts, or its entry.
    pub node: Node,
    /// Variables come before the lvalues that are reached through them.
    pub lvalues: Vec<Lvalue>,
}

#[derive(Clone, Debug)]
pub struct Lvalue {
    /// A C expression such as `i`, `*count`, `cursor.len` or `stuffer->blob.data`. In a linked program, a `static` name
    /// has its linked spelling.
    pub text: Rc<str>,
    pub kind: LvalueKind,
    /// In bytes; `None` for a variable-length array or an incomplete type.
    pub size: Option<u64>,
    pub location: Location,
    /// True for an array of integers, and a pointer to one.
    pub has_integer_elements: bool,
    /// True if it, or a struct that contains it, is `const`, so that C cannot assign it.
    pub is_const: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LvalueKind {
    Integer(IntType),
    /// `element_size` is `None` for `void` and incomplete types.
    Pointer {
        element_size: Option<u64>,
    },
    Array {
        element_size: Option<u64>,
    },
    /// A struct, a union or a floating-point value.
    Other,
}

#[derive(Clone, Debug)]
pub enum Location {
    Variable(VarId),
    /// At a byte offset from an address.
    Object(Expr, u64),
    /// At a byte offset from the value of the pointer with this index in [`Scope::lvalues`].
    Pointee(usize, u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Moment {
    Current,
    /// Before the first iteration: `__CPROVER_loop_entry`.
    LoopEntry,
}

/// The value of the lvalue with this index in [`Scope::lvalues`]. That of an array is its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Operand {
    pub lvalue: usize,
    pub moment: Moment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Measure {
    /// The value of an integer.
    Value,
    /// The distance in bytes of a pointer from the start of its object.
    Offset,
    /// The size in bytes of a pointer's object.
    ObjectSize,
}

/// A mathematical integer that a contract can mention. The symbols of a contract's formulas denote quantities.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity {
    pub operand: Operand,
    pub measure: Measure,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Clause {
    Arithmetic(Formula),
    /// `pointer` is in the object of `anchor`, which the loop does not change, or is null if `may_be_null`.
    SameObject {
        pointer: Operand,
        anchor: Operand,
        may_be_null: bool,
    },
    /// The last byte of the object of `pointer` is `byte`.
    Terminated {
        pointer: Operand,
        byte: u8,
    },
}

/// What a loop may assign. Each number is an index in [`Scope::lvalues`], evaluated before the first iteration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FrameItem {
    Lvalue(usize),
    /// The whole object that this pointer points into.
    PointedObject(usize),
}

#[derive(Clone, Debug)]
pub struct LoopContract {
    /// Omits what is declared inside the loop's body.
    pub frame: Vec<FrameItem>,
    /// Holds at each [`Scope::node`]. Omits the user's own clauses; `SameObject` clauses come first.
    pub invariants: Vec<Clause>,
    /// Hold wherever `invariants` do.
    pub element_invariants: Vec<ElementInvariant>,
    /// Decreases in each iteration, and is not negative at the start of one that is completed.
    pub ranking: Option<Term>,
    /// Holds wherever the invariants are evaluated, and is about quantities that the loop does not change. A printer may
    /// use it to omit casts.
    pub context: Formula,
    /// The offsets and object sizes that have one value whenever the loop is entered, and that it does not change.
    pub constants: BTreeMap<Quantity, Int>,
}

#[derive(Clone, Debug)]
pub enum LoopOutcome {
    Contract(LoopContract),
    /// The loop needs no contract, since its body is entered at most this many times.
    Bounded(u64),
    Unreachable,
    /// Why there is no contract, as a clause.
    Unsupported(String),
}

const MEASURES: [Measure; 3] = [Measure::Value, Measure::Offset, Measure::ObjectSize];
const MOMENTS: [Moment; 2] = [Moment::Current, Moment::LoopEntry];

impl Scope {
    /// Returns the index of the lvalue that is the variable `id`.
    pub fn find_variable(&self, id: VarId) -> Option<usize> {
        self.lvalues.iter().position(|lvalue| matches!(lvalue.location, Location::Variable(own) if own == id))
    }
}

impl Quantity {
    pub fn from_symbol(symbol: Symbol) -> Self {
        let (rest, measure) =
            (symbol.index as usize / MEASURES.len(), MEASURES[symbol.index as usize % MEASURES.len()]);
        Self { operand: Operand { lvalue: rest / MOMENTS.len(), moment: MOMENTS[rest % MOMENTS.len()] }, measure }
    }

    pub fn to_term(self, scope: &Scope) -> Term {
        let index = (self.operand.lvalue * MOMENTS.len() + self.operand.moment as usize) * MEASURES.len()
            + self.measure as usize;
        let range = match scope.lvalues[self.operand.lvalue].kind {
            LvalueKind::Integer(ty) => ty.get_range(),
            LvalueKind::Pointer { .. } | LvalueKind::Array { .. } | LvalueKind::Other => Interval::UNBOUNDED,
        };
        Symbol::new(Role::Auxiliary, index as u32, &range).into()
    }
}
