//! Expresses function contracts as code, so that the inference of loop contracts proves them.
//!
//! A stub replaces a call: it checks the preconditions, havocs the frame and assumes the postconditions. A harness proves
//! a function: it assumes the preconditions, calls the body and checks the postconditions.

mod pointers;

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use crate::algebra::{Formula, Interval, Syntax, Term};
use crate::ir::contract::{FrameItem, Location, LvalueKind, Measure, Moment, Quantity, Scope, ScopedProgram};
use crate::ir::function_contract::FunctionContract;
use crate::ir::{
    AccessKind, AllocationKind, Edge, Edges, Expr, Failure, FillValue, Function, FunctionId, IntType, MemoryOp,
    MemoryProgram, Node, ObjectId, Op, Pointer, Span, Storage, VarId, Variable, find_reachable,
};

/// Every property observes this failure.
const GOAL_FAILURE: Failure = Failure::Conversion;
const GOAL_KINDS: [GoalKind; 5] =
    [GoalKind::Buffer, GoalKind::Separation, GoalKind::Requires, GoalKind::Ensures, GoalKind::PointerRange];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GoalKind {
    Buffer,
    /// The buffer shares its object with no other buffer, and with no static variable that the function uses.
    Separation,
    Requires,
    Ensures,
    PointerRange,
}

/// The clause with this index in its list of the contract of `function`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Goal {
    pub function: FunctionId,
    pub kind: GoalKind,
    pub index: usize,
}

impl Goal {
    /// The check of a goal has a span that no token has.
    fn to_span(self) -> Span {
        Span { first: !self.function.as_u32(), last: (self.index * GOAL_KINDS.len() + self.kind as usize) as u32 }
    }

    pub fn from_span(span: Span) -> Option<Self> {
        let (index, kind) = (span.last as usize / GOAL_KINDS.len(), GOAL_KINDS[span.last as usize % GOAL_KINDS.len()]);
        (span.first > span.last && span.first > u32::MAX / 2).then(|| Self {
            function: FunctionId::from_u32(!span.first),
            kind,
            index,
        })
    }
}

/// A copy of a program, to which functions are added.
pub struct Instrumenter<'a> {
    source: &'a ScopedProgram,
    memory: MemoryProgram,
}

impl<'a> Instrumenter<'a> {
    /// Replaces each call of a function of `contracts` by its stub.
    pub fn with_stubs<'c>(source: &'a ScopedProgram, contracts: impl Iterator<Item = &'c FunctionContract>) -> Self {
        Self::new(source, contracts, |builder| builder.emit_stub())
    }

    /// Checks the buffers and preconditions of `contracts` at each call, and then executes the body.
    pub fn with_probes<'c>(source: &'a ScopedProgram, contracts: impl Iterator<Item = &'c FunctionContract>) -> Self {
        Self::new(source, contracts, |builder| {
            builder.check_preconditions();
            builder.call_body();
        })
    }

    fn new<'c>(
        source: &'a ScopedProgram,
        contracts: impl Iterator<Item = &'c FunctionContract>,
        emit_replacement: fn(&mut CodeBuilder),
    ) -> Self {
        let (mut memory, mut replacements) = (source.memory.clone(), BTreeMap::new());
        for contract in contracts {
            let mut builder = CodeBuilder::new(&mut memory, &source.memory, contract);
            emit_replacement(&mut builder);
            replacements.insert(contract.scope.function, builder.add_function(true));
        }
        for id in source.memory.program.functions.keys() {
            for edge in memory.program.functions[id].edges.values_mut().flatten() {
                if let Op::Call { function, .. } = &mut edge.op {
                    *function = *replacements.get(function).unwrap_or(function);
                }
            }
        }
        Self { source, memory }
    }

    /// Returns a program that runs the harness of any of `contracts` or, if `includes_entry`, the entry function.
    pub fn build_proof_program(mut self, contracts: &[&FunctionContract], includes_entry: bool) -> ScopedProgram {
        let mut harnesses = Vec::new();
        for contract in contracts {
            let mut builder = CodeBuilder::new(&mut self.memory, &self.source.memory, contract);
            builder.emit_harness();
            harnesses.push(builder.add_function(false));
        }
        if let Some(first) = contracts.first() {
            let entry = self.memory.program.entry.filter(|_| includes_entry);
            let mut builder = CodeBuilder::new(&mut self.memory, &self.source.memory, first);
            for function in harnesses.into_iter().chain(entry) {
                let other = builder.choose_branch();
                let parameters = builder.memory.program.functions[function].parameters.clone();
                let make_argument = |id: VarId| builder.make_arbitrary(builder.memory.program.get_variable(id).ty);
                let arguments = parameters.into_iter().map(make_argument).collect();
                builder.emit_op(Op::Call { function, arguments, result: None });
                builder.edges[builder.current] = vec![Edge { op: Op::Skip, target: Node::SECOND, span: builder.span }];
                builder.current = other;
            }
            builder.emit_op(Op::Stop);
            self.memory.program.entry = Some(builder.add_function(false));
        }
        ScopedProgram { memory: self.memory, loops: self.source.loops.clone(), functions: Vec::new() }
    }

    /// Returns a program whose only listed loop calls the function of `contract`, so that both have the same frame.
    pub fn build_frame_program(mut self, contract: &FunctionContract) -> ScopedProgram {
        let mut builder = CodeBuilder::new(&mut self.memory, &self.source.memory, contract);
        builder.assume_preconditions();
        let head = builder.current;
        builder.emit_op(Op::Skip);
        let exit = builder.choose_branch();
        builder.call_body();
        builder.edges[builder.current] = vec![Edge { op: Op::Skip, target: head, span: builder.span }];
        builder.current = exit;
        // The points-to analysis discards dead variables.
        for variable in builder.variables.clone().into_values() {
            builder.emit_op(Op::Assign(variable, builder.to_expression(variable)));
        }
        builder.emit_op(Op::Stop);
        let mut lvalues = contract.scope.lvalues.clone();
        for lvalue in &mut lvalues {
            if let Location::Variable(id) = &mut lvalue.location {
                *id = builder.rename_variable(*id);
            }
        }
        let function = builder.add_function(false);
        self.memory.program.entry = Some(function);
        let scope = Scope { function, span: contract.scope.span, node: head, lvalues };
        ScopedProgram { memory: self.memory, loops: vec![scope], functions: Vec::new() }
    }
}

/// The static variables and objects that some functions mention.
#[derive(Default)]
pub struct UsedStatics {
    pub variables: BTreeSet<VarId>,
    pub objects: BTreeSet<ObjectId>,
}

impl UsedStatics {
    /// Returns the writable ones of `function` and its callees.
    pub fn new(memory: &MemoryProgram, function: FunctionId) -> Self {
        let iter_operations = |id| memory.program.functions[id].edges.values().flatten().map(|edge: &Edge| &edge.op);
        let functions = find_reachable([function], |id| iter_operations(id).filter_map(Op::get_callee));
        let mut used = Self::from_functions(memory, functions);
        used.objects.retain(|id| !memory.objects[*id].is_read_only && memory.objects[*id].size > Some(0));
        used
    }

    pub fn from_functions(memory: &MemoryProgram, functions: impl IntoIterator<Item = FunctionId>) -> Self {
        let mut used = Self::default();
        for Edge { op, .. } in
            functions.into_iter().flat_map(|id| memory.program.functions[id].edges.values().flatten())
        {
            used.variables.extend(op.collect_read_variables().iter().chain(op.get_written_variables()));
            op.get_expressions().into_iter().flat_map(list_constants).for_each(|(value, ty)| {
                used.objects.extend((ty == IntType::POINTER).then(|| Pointer::from_value(value).object));
            });
        }
        used.variables.retain(|id| matches!(memory.program.get_variable(*id).storage, Storage::Static { .. }));
        used.objects.retain(|id| *id > ObjectId::INVALID && memory.objects.is_valid(*id));
        used
    }
}

pub fn list_constants(expression: &Expr) -> Vec<(i128, IntType)> {
    match expression {
        Expr::Constant(value, ty) => vec![(*value, *ty)],
        Expr::Variable(..) | Expr::Exact(..) => Vec::new(),
        Expr::Convert(_, operand) | Expr::Unary(_, operand) => list_constants(operand),
        Expr::Binary(_, _, left, right) => [list_constants(left), list_constants(right)].concat(),
        Expr::Conditional(condition, then, otherwise) => {
            [condition, then, otherwise].map(|e| list_constants(e)).concat()
        }
    }
}

/// Builds one function, in which the lvalues of `contract` have their meaning.
struct CodeBuilder<'a> {
    memory: &'a mut MemoryProgram,
    contract: &'a FunctionContract,
    statics: UsedStatics,
    /// This function's copy of each parameter and of the result.
    variables: BTreeMap<VarId, VarId>,
    /// For each lvalue, the variable with its value at the start of the call.
    snapshots: BTreeMap<usize, VarId>,
    edges: Edges,
    current: Node,
    span: Span,
}

impl<'a> CodeBuilder<'a> {
    fn new(memory: &'a mut MemoryProgram, source: &MemoryProgram, contract: &'a FunctionContract) -> Self {
        let function = &source.program.functions[contract.scope.function];
        let copy_variable = |id: &VarId| {
            (*id, memory.program.add_variable(Variable::make_scalar("ghost", source.program.get_variable(*id).ty)))
        };
        let variables = function.parameters.iter().chain(&function.result).map(copy_variable).collect();
        let (edges, statics) = (Edges::from_iter([vec![], vec![]]), UsedStatics::new(source, contract.scope.function));
        let (current, span) = (Node::FIRST, contract.scope.span);
        Self { memory, contract, statics, variables, snapshots: BTreeMap::new(), edges, current, span }
    }

    fn add_function(mut self, has_signature: bool) -> FunctionId {
        self.edges[self.current] = vec![Edge { op: Op::Skip, target: Node::SECOND, span: self.span }];
        let original = &self.memory.program.functions[self.contract.scope.function];
        let function = Function {
            name: original.name.clone(),
            span: original.span,
            parameters: original.parameters.iter().filter(|_| has_signature).map(|id| self.variables[id]).collect(),
            result: original.result.filter(|_| has_signature).map(|id| self.variables[&id]),
            edges: self.edges,
            entry: Node::FIRST,
            exit: Node::SECOND,
            exported: false,
            escapes: false,
            unsupported_reason: None,
        };
        self.memory.program.functions.push(function)
    }

    fn emit_stub(&mut self) {
        self.check_preconditions();
        let (contract, lvalues) = (self.contract, &self.contract.scope.lvalues);
        for (index, buffer) in contract.buffers.iter().enumerate() {
            self.check_goal(GoalKind::Separation, index, |this| {
                let left = this.read_expression(buffer.pointer);
                let statics =
                    this.statics.objects.iter().map(|&object| Expr::from_pointer(Pointer { object, offset: 0 }));
                let mut others = statics.collect_vec();
                others.extend(contract.buffers[..index].iter().map(|other| this.read_expression(other.pointer)));
                let differs = |right| {
                    this.test_memory(|target| MemoryOp::TestSameObject { target, left: left.clone(), right }).not()
                };
                Formula::make_conjunction(others.into_iter().map(differs).collect_vec())
            });
        }
        self.take_snapshots();
        let range_buffers = self.snapshot_ranges();
        let find_range = |item: &FrameItem| match *item {
            FrameItem::Lvalue(index) => {
                Some((self.evaluate_address(index)?, Expr::Constant(lvalues[index].size?.into(), IntType::UNBOUNDED)))
            }
            FrameItem::PointedObject(pointer) => {
                let buffer = contract.buffers.iter().find(|buffer| buffer.pointer == pointer)?;
                Some((self.read_expression(pointer), self.evaluate_size(&buffer.size)))
            }
        };
        for (destination, size) in contract.frame.iter().filter_map(find_range).collect_vec() {
            self.emit_memory_op(MemoryOp::Fill { destination, size, value: FillValue::Indeterminate });
        }
        for item in contract.frame.iter().copied().chain(contract.result.map(FrameItem::Lvalue)) {
            if let FrameItem::Lvalue(index) = item
                && let Location::Variable(id) = lvalues[index].location
            {
                self.emit_op(Op::Declare(self.rename_variable(id)));
            }
        }
        self.assume_ranges(range_buffers);
        contract.ensures.iter().for_each(|formula| self.assume_clause(formula));
    }

    fn emit_harness(&mut self) {
        self.assume_preconditions();
        self.take_snapshots();
        let range_buffers = self.snapshot_ranges();
        self.call_body();
        self.check_ranges(range_buffers);
        for (index, formula) in self.contract.ensures.iter().enumerate() {
            self.check_goal(GoalKind::Ensures, index, |this| this.evaluate_syntax(formula));
        }
        self.emit_op(Op::Stop);
    }

    fn check_preconditions(&mut self) {
        for (index, buffer) in self.contract.buffers.iter().enumerate() {
            self.check_goal(GoalKind::Buffer, index, |this| {
                let (address, size) = (this.read_expression(buffer.pointer), this.evaluate_size(&buffer.size));
                let has_limit = buffer.limit.map_or(Formula::from_bool(true), |limit| {
                    let limit = this.read_expression(limit);
                    this.measure_distance(address.clone(), limit).0
                });
                has_limit.and(&this.test_memory(|target| MemoryOp::TestAccess {
                    target,
                    address,
                    size,
                    kind: AccessKind::Read,
                }))
            });
        }
        for (index, formula) in self.contract.requires.iter().enumerate() {
            self.check_goal(GoalKind::Requires, index, |this| this.evaluate_syntax(formula));
        }
    }

    fn assume_preconditions(&mut self) {
        for variable in self.variables.values().chain(&self.statics.variables).copied().collect_vec() {
            self.emit_op(Op::Declare(variable));
        }
        for object in self.statics.objects.clone() {
            let size = Expr::Constant(self.memory.objects[object].size.unwrap_or(0).into(), IntType::UNBOUNDED);
            let destination = Expr::from_pointer(Pointer { object, offset: 0 });
            self.emit_memory_op(MemoryOp::Fill { destination, size, value: FillValue::Indeterminate });
        }
        let max_size = IntType { bits: 8 * self.memory.pointer_bytes, signed: true }.get_max();
        for buffer in &self.contract.buffers {
            let size = if buffer.limit.is_some() {
                let size = self.choose_distance(&Term::from_constant(max_size));
                self.memory.program.get_term(size)
            } else {
                let size = self.evaluate_syntax(&buffer.size);
                self.assume_formula(&size.make_range_test(&Interval::new(0, max_size)));
                size
            };
            let (target, name) =
                (self.add_variable(IntType::POINTER), self.contract.scope.lvalues[buffer.pointer].text.clone());
            let byte_count = Expr::from_term(size.clone(), IntType::UNBOUNDED, &self.memory.program.variables);
            self.emit_memory_op(MemoryOp::Allocate { target, size: byte_count, kind: AllocationKind::Local, name });
            self.assign_pointer(buffer.pointer, self.to_expression(target));
            // As in CBMC's harness, the object may extend beyond the limit.
            if let Some(limit) = buffer.limit {
                self.assign_in_range(limit, self.to_expression(target), &size);
            }
        }
        self.contract.requires.iter().for_each(|formula| self.assume_clause(formula));
    }

    fn call_body(&mut self) {
        let function = self.contract.scope.function;
        let original = &self.memory.program.functions[function];
        let arguments = original.parameters.iter().map(|id| self.to_expression(self.variables[id])).collect();
        self.emit_op(Op::Call { function, arguments, result: original.result.map(|id| self.variables[&id]) });
    }

    fn take_snapshots(&mut self) {
        let symbols = self.contract.ensures.iter().flat_map(Formula::collect_symbols);
        let operands = symbols.map(|symbol| Quantity::from_symbol(symbol).operand);
        for operand in operands.filter(|operand| operand.moment == Moment::LoopEntry).unique() {
            let value = self.read_expression(operand.lvalue);
            let snapshot = self.copy_to_variable(value);
            self.snapshots.insert(operand.lvalue, snapshot);
        }
    }

    /// Checks the result of `evaluate` on a side path, so that no goal depends on another.
    fn check_goal(&mut self, kind: GoalKind, index: usize, evaluate: impl FnOnce(&mut Self) -> Formula) {
        let main_path = self.choose_branch();
        self.span = Goal { function: self.contract.scope.function, kind, index }.to_span();
        let condition = evaluate(self);
        self.assume_formula(&condition.not());
        self.emit_op(Op::Fail(GOAL_FAILURE));
        self.emit_op(Op::Stop);
        (self.current, self.span) = (main_path, self.contract.scope.span);
    }

    fn assume_clause(&mut self, formula: &Formula) {
        let condition = self.evaluate_syntax(formula);
        self.assume_formula(&condition);
    }

    fn assume_formula(&mut self, formula: &Formula) {
        let other = self.emit_branch(Expr::from_term(
            Term::make_indicator(formula),
            IntType::INT,
            &self.memory.program.variables,
        ));
        self.edges[other] = vec![Edge { op: Op::Stop, target: Node::SECOND, span: self.span }];
    }

    /// Replaces the quantities of `syntax` by variables that have their values.
    fn evaluate_syntax<S: Syntax>(&mut self, syntax: &S) -> S {
        let mut values = BTreeMap::new();
        for symbol in syntax.collect_symbols() {
            let Quantity { operand, measure } = Quantity::from_symbol(symbol);
            let snapshot = self.snapshots.get(&operand.lvalue).filter(|_| operand.moment == Moment::LoopEntry).copied();
            let variable = snapshot.unwrap_or_else(|| self.read_lvalue(operand.lvalue));
            let value = match measure {
                Measure::Offset => self.read_offset(self.to_expression(variable)),
                _ => self.memory.program.get_term(variable),
            };
            values.insert(symbol, value);
        }
        syntax.substitute_symbols(|symbol| values.get(&symbol).cloned())
    }

    fn evaluate_size(&mut self, size: &Term) -> Expr {
        Expr::from_term(self.evaluate_syntax(size), IntType::UNBOUNDED, &self.memory.program.variables)
    }

    /// Returns `None` for an lvalue that is not in memory.
    fn evaluate_address(&mut self, lvalue: usize) -> Option<Expr> {
        match &self.contract.scope.lvalues[lvalue].location {
            Location::Variable(_) => None,
            Location::Object(address, offset) => Some(address.clone().add_byte_offset((*offset).into())),
            Location::Pointee(pointer, offset) => {
                Some(self.read_expression(*pointer).add_byte_offset((*offset).into()))
            }
        }
    }

    fn read_lvalue(&mut self, index: usize) -> VarId {
        let lvalue = &self.contract.scope.lvalues[index];
        if let Location::Variable(id) = lvalue.location {
            return self.rename_variable(id);
        }
        let size = lvalue.size.unwrap_or(0) as u8;
        let (ty, storage_type) = match lvalue.kind {
            LvalueKind::Integer(ty) => (ty, ty.get_storage_type(size)),
            LvalueKind::Pointer { .. } | LvalueKind::Array { .. } | LvalueKind::Other => {
                (IntType::POINTER, IntType::POINTER)
            }
        };
        let (target, address) = (self.add_variable(storage_type), self.evaluate_address(index).unwrap_or(Expr::NULL));
        self.emit_memory_op(MemoryOp::Load { target, address, size, is_volatile: false });
        if ty == storage_type {
            return target;
        }
        let converted = self.add_variable(ty);
        self.emit_op(Op::Assign(converted, self.to_expression(target).convert_to_type(ty)));
        converted
    }

    fn read_expression(&mut self, lvalue: usize) -> Expr {
        let variable = self.read_lvalue(lvalue);
        self.to_expression(variable)
    }

    fn test_memory(&mut self, make_op: impl FnOnce(VarId) -> MemoryOp) -> Formula {
        let target = self.add_variable(IntType::BOOL);
        self.emit_memory_op(make_op(target));
        self.memory.program.get_term(target).make_nonzero_test()
    }

    fn rename_variable(&self, variable: VarId) -> VarId {
        *self.variables.get(&variable).unwrap_or(&variable)
    }

    fn to_expression(&self, variable: VarId) -> Expr {
        Expr::Variable(variable, self.memory.program.get_variable(variable).ty)
    }

    fn add_variable(&mut self, ty: IntType) -> VarId {
        self.memory.program.add_temporary(ty)
    }

    fn copy_to_variable(&mut self, value: Expr) -> VarId {
        let variable = self.add_variable(value.get_type());
        self.emit_op(Op::Assign(variable, value));
        variable
    }

    fn make_arbitrary(&mut self, ty: IntType) -> Expr {
        let variable = self.add_variable(ty);
        self.emit_op(Op::Declare(variable));
        self.to_expression(variable)
    }

    /// Continues on one arm of a nondeterministic branch, and returns the first node of the other.
    fn choose_branch(&mut self) -> Node {
        let choice = self.make_arbitrary(IntType::BOOL);
        self.emit_branch(choice)
    }

    /// Continues where `condition` holds, and returns the first node of the other arm.
    fn emit_branch(&mut self, condition: Expr) -> Node {
        let arms = [true, false].map(|value| (Op::Branch(condition.clone(), value), self.edges.push(Vec::new())));
        let (then, otherwise) = (arms[0].1, arms[1].1);
        self.edges[self.current] = arms.map(|(op, target)| Edge { op, target, span: self.span }).into();
        self.current = then;
        otherwise
    }

    fn emit_memory_op(&mut self, op: MemoryOp) {
        self.emit_op(Op::Memory(op.into()));
    }

    fn emit_op(&mut self, op: Op) {
        let target = self.edges.push(Vec::new());
        self.edges[self.current] = vec![Edge { op, target, span: self.span }];
        self.current = target;
    }
}
