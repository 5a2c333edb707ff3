//! Function contracts, over the C lvalues that are in scope at the start of a function.

use super::contract::{FrameItem, Location, Lvalue, LvalueKind, Measure, Moment, Operand, Quantity, Scope};
use super::{IntType, Program};
use crate::algebra::{Formula, Syntax, Term};

/// The pointer with this index in [`Scope::lvalues`] points to `size` valid bytes, in an object of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Buffer {
    pub pointer: usize,
    pub size: Term,
    /// The pointer into the same object at which the buffer ends. `size` is then the difference of the two offsets.
    pub limit: Option<usize>,
}

/// After the call, the lvalue `pointer` points into the buffer with the index `buffer`, or to its end. The buffer's
/// address and size are those from the start of the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PointerRange {
    pub pointer: usize,
    pub buffer: usize,
}

/// Its formulas are over the `Value` and `Offset` quantities of `scope`. In `ensures`, `Moment::LoopEntry` is the start of the call,
/// and a parameter always has its value from then.
#[derive(Clone, Debug)]
pub struct FunctionContract {
    pub scope: Scope,
    /// The index of the lvalue of `scope` that stands for the result. It has no text.
    pub result: Option<usize>,
    pub buffers: Vec<Buffer>,
    pub requires: Vec<Formula>,
    /// A `PointedObject` is one of `buffers`.
    pub frame: Vec<FrameItem>,
    pub pointer_ranges: Vec<PointerRange>,
    pub ensures: Vec<Formula>,
}

impl FunctionContract {
    /// Creates the contract that requires, assigns and ensures nothing.
    pub fn new(program: &Program, scope: &Scope) -> Self {
        let (mut scope, variable) = (scope.clone(), program.functions[scope.function].result);
        let result = variable.map(|id| {
            let kind = match program.get_variable(id).ty {
                IntType::POINTER => LvalueKind::Pointer { element_size: None },
                ty => LvalueKind::Integer(ty),
            };
            scope.lvalues.push(Lvalue {
                text: "".into(),
                kind,
                size: None,
                location: Location::Variable(id),
                is_const: false,
                has_integer_elements: false,
            });
            scope.lvalues.len() - 1
        });
        let (buffers, requires, frame, pointer_ranges, ensures) = Default::default();
        Self { scope, result, buffers, requires, frame, pointer_ranges, ensures }
    }

    pub fn is_pointer(&self, lvalue: usize) -> bool {
        matches!(self.scope.lvalues[lvalue].kind, LvalueKind::Pointer { .. })
    }

    /// Returns the current offset of the lvalue `pointer` in its object.
    pub fn make_offset(&self, pointer: usize) -> Term {
        Quantity { operand: Operand { lvalue: pointer, moment: Moment::Current }, measure: Measure::Offset }
            .to_term(&self.scope)
    }

    pub fn make_limited_buffer(&self, pointer: usize, limit: usize) -> Buffer {
        Buffer { pointer, size: self.make_offset(limit) - self.make_offset(pointer), limit: Some(limit) }
    }

    /// Returns the value that `term` has at the start of the call, for a postcondition. Only the lvalues of `frame` get
    /// `Moment::LoopEntry`.
    pub fn express_at_entry(&self, term: &Term) -> Term {
        term.substitute_symbols(|symbol| {
            let Quantity { operand: Operand { lvalue, .. }, measure } = Quantity::from_symbol(symbol);
            let is_assigned = self.frame.contains(&FrameItem::Lvalue(lvalue));
            let moment = if is_assigned { Moment::LoopEntry } else { Moment::Current };
            Some(Quantity { operand: Operand { lvalue, moment }, measure }.to_term(&self.scope))
        })
    }

    /// Returns the offsets of the start and the end of `buffer`, for a postcondition.
    pub fn compute_entry_bounds(&self, buffer: &Buffer) -> [Term; 2] {
        let start = self.make_offset(buffer.pointer);
        [&start, &(&start + &buffer.size)].map(|offset| self.express_at_entry(offset))
    }

    pub fn get_element_size(&self, pointer: usize) -> Option<u64> {
        let LvalueKind::Pointer { element_size } = self.scope.lvalues[pointer].kind else { return None };
        element_size.filter(|size| *size > 0)
    }

    pub fn is_changing(&self, Operand { lvalue, moment }: Operand) -> bool {
        moment == Moment::Current && (self.frame.contains(&FrameItem::Lvalue(lvalue)) || self.result == Some(lvalue))
    }
}
