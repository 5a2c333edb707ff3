//! The concrete interpreter. An execution that depends on an unknown value stops with `StopReason::Unknown`.

use std::cell::Cell;
use std::rc::Rc;

use cranelift_entity::PrimaryMap;
use rustc_hash::FxHashMap;

use super::{Edge, Expr, Failure, Graph, IntType, Node, Op, Opaque, Program, VarId};

/// The reason why an execution cannot take another step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopReason {
    /// A failed check, after which the execution may be resumed, or undefined behaviour.
    Failed(Failure),
    /// The execution reached `Op::Stop` or returned from the entry function.
    Terminated,
    /// The next step depends on an indeterminate value, a missing input or an unmodelled operation.
    Unknown,
}

impl Opaque {
    /// True if the operation always returns, calls no external code and causes no failure that the property checks.
    pub fn is_total_and_safe(&self) -> bool {
        self.failures.is_empty() && !self.may_stop && !self.calls_back
    }
}

#[derive(Clone, Default)]
struct Array {
    elements: FxHashMap<i128, i128>,
    /// If true, indices absent from `elements` have the value 0; otherwise their value is unknown.
    is_zero_initialized: bool,
}

#[derive(Clone)]
pub struct Interpreter<'a> {
    program: &'a Program,
    graph: &'a Graph,
    pub node: Node,
    values: PrimaryMap<VarId, Option<i128>>,
    /// Copy-on-write: clones of the interpreter share an array until one of them writes to it.
    arrays: FxHashMap<VarId, Rc<Array>>,
}

impl<'a> Interpreter<'a> {
    /// Creates an interpreter at `node` with all variables unknown.
    pub fn new(program: &'a Program, graph: &'a Graph, node: Node) -> Self {
        Self { program, graph, node, values: vec![None; program.variables.len()].into(), arrays: FxHashMap::default() }
    }

    /// Creates an interpreter at `graph.entry` with static variables set to their initial values.
    pub fn from_initial_state(program: &'a Program, graph: &'a Graph) -> Self {
        let initial_values =
            program.variables.iter().filter_map(|(id, variable)| Some((id, variable.get_initial_values()?)));
        Self::with_values(program, graph, initial_values)
    }

    /// Creates an interpreter at `graph.entry`. `values` has a scalar's value, or the leading elements of an array.
    pub fn with_values<'v>(
        program: &'a Program,
        graph: &'a Graph,
        values: impl Iterator<Item = (VarId, &'v [i128])>,
    ) -> Self {
        let mut interpreter = Self::new(program, graph, graph.entry);
        for (id, initial) in values {
            match program.get_variable(id).length {
                Some(_) => {
                    let elements = (0..).zip(initial.iter().copied()).collect();
                    interpreter.arrays.insert(id, Rc::new(Array { elements, is_zero_initialized: true }));
                }
                None => interpreter.set_value(id, Some(initial.first().copied().unwrap_or(0))),
            }
        }
        interpreter
    }

    pub fn get_value(&self, variable: VarId) -> Option<i128> {
        self.values[variable]
    }

    pub fn set_value(&mut self, variable: VarId, value: Option<i128>) {
        self.values[variable] = value;
    }

    /// Swaps the values of `variables` with those in `other`, which must interpret the same program.
    pub fn swap_variables(&mut self, other: &mut Self, variables: &[VarId]) {
        for &variable in variables {
            std::mem::swap(&mut self.values[variable], &mut other.values[variable]);
            if self.program.get_variable(variable).length.is_some() {
                let [own_array, other_array] =
                    [&mut *self, &mut *other].map(|interpreter| interpreter.arrays.remove(&variable));
                self.arrays.extend(other_array.map(|array| (variable, array)));
                other.arrays.extend(own_array.map(|array| (variable, array)));
            }
        }
    }

    /// Returns the number of stored scalars and array elements, as an estimate of the cost of a clone.
    pub fn count_values(&self) -> usize {
        self.values.len() + self.arrays.values().map(|array| array.elements.len()).sum::<usize>()
    }

    /// If the next edge is an `Op::Opaque` that satisfies `is_total_and_safe`, advances past it, marks its `writes` as
    /// unknown and returns true. Unlike `execute_step`, this ignores its effects on memory and I/O.
    pub fn try_skip_opaque(&mut self) -> bool {
        let [Edge { op: Op::Opaque(opaque), target, .. }] = &self.graph.edges[self.node][..] else { return false };
        if opaque.is_total_and_safe() {
            opaque.writes.iter().for_each(|variable| self.invalidate_variable(*variable));
            self.node = *target;
        }
        opaque.is_total_and_safe()
    }

    /// Executes one edge and returns it. For `Op::Input`, the callback `input` supplies a value of the given type.
    #[inline]
    pub fn execute_step(&mut self, input: &mut impl FnMut(IntType) -> Option<i128>) -> Result<&'a Edge, StopReason> {
        let edges = &self.graph.edges[self.node];
        let mut edge = edges.first().ok_or(StopReason::Terminated)?;
        match &edge.op {
            Op::Skip | Op::Jump(_) => {}
            Op::Branch(condition, expected) => {
                if (self.evaluate_expression(condition)? != 0) != *expected {
                    edge = edges.get(1).ok_or(StopReason::Terminated)?;
                }
            }
            Op::Assign(target, Expr::Variable(source, _)) => self.set_value(*target, self.get_value(*source)),
            Op::Assign(target, value) => self.set_value(*target, Some(self.evaluate_expression(value)?)),
            Op::Input(target, name) if &**name == Op::ORDER_CHOICE => self.set_value(*target, Some(0)),
            Op::Input(target, _) => {
                let ty = self.program.get_variable(*target).ty;
                self.set_value(*target, Some(ty.convert_value(input(ty).ok_or(StopReason::Unknown)?)));
            }
            Op::Declare(target) if self.has_nonpositive_length(*target) => return Err(StopReason::Unknown),
            Op::Declare(target) => self.invalidate_variable(*target),
            Op::Clear(array) => {
                _ = self.arrays.insert(*array, Rc::new(Array { is_zero_initialized: true, ..Array::default() }))
            }
            Op::Load { target, array, index } => {
                let index = self.evaluate_index(*array, index)?;
                let element = self
                    .arrays
                    .get(array)
                    .and_then(|a| a.elements.get(&index).copied().or(a.is_zero_initialized.then_some(0)));
                self.set_value(*target, element);
            }
            Op::Store { array, index, value } => {
                let (value, index) = (self.evaluate_expression(value)?, self.evaluate_index(*array, index)?);
                Rc::make_mut(self.arrays.entry(*array).or_default()).elements.insert(index, value);
            }
            Op::Fail(failure) => {
                self.node = edge.target;
                return Err(StopReason::Failed(*failure));
            }
            Op::Stop => return Err(StopReason::Terminated),
            Op::Opaque(_) | Op::Call { .. } | Op::Thread(_) | Op::Memory(_) => return Err(StopReason::Unknown),
        }
        self.node = edge.target;
        Ok(edge)
    }

    pub fn invalidate_variable(&mut self, variable: VarId) {
        self.set_value(variable, None);
        if self.program.get_variable(variable).length.is_some() {
            self.arrays.remove(&variable);
        }
    }

    /// True if `variable` is a variable-length array whose length is less than 1, which is undefined behaviour.
    fn has_nonpositive_length(&self, variable: VarId) -> bool {
        let length = self.program.get_variable(variable).length.as_ref();
        length.is_some_and(|length| {
            !matches!(length, Expr::Constant(..)) && self.evaluate_expression(length).is_ok_and(|n| n < 1)
        })
    }

    pub fn evaluate_expression(&self, expr: &Expr) -> Result<i128, StopReason> {
        let is_known = Cell::new(true);
        let read_variable = |variable| {
            self.get_value(variable).unwrap_or_else(|| {
                is_known.set(false);
                0
            })
        };
        let value = expr.compute_value(self.program.wraps, &read_variable);
        if is_known.get() { value.map_err(StopReason::Failed) } else { Err(StopReason::Unknown) }
    }

    fn evaluate_index(&self, array: VarId, index: &Expr) -> Result<i128, StopReason> {
        let length =
            self.evaluate_expression(self.program.get_variable(array).length.as_ref().ok_or(StopReason::Unknown)?)?;
        Some(self.evaluate_expression(index)?)
            .filter(|index| (0..length).contains(index))
            .ok_or(StopReason::Failed(Failure::BadAccess))
    }
}
