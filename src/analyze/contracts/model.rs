//! Adds the values at loop entry to a `LoopModel`, and translates between quantities and its variables.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use crate::algebra::{Formula, Syntax, Term};
use crate::analyze::regions::{LoopInstance, LoopModel};
use crate::ir::contract::{Clause, LvalueKind, Measure, Moment, Operand, Quantity, Scope};
use crate::ir::{
    Edge, Expr, Graph, IntType, LoopForest, Node, Op, Program, Span, Storage, VarId, Variable, iter_variables,
};

pub struct Instance<'a> {
    pub scope: &'a Scope,
    pub source: &'a LoopInstance,
    /// The nodes of the loop, and the last node before its entry.
    pub nodes: BTreeSet<Node>,
    pub preheader: Node,
    /// For each modified variable in a quantity, the variable that keeps its value at loop entry.
    pub snapshots: BTreeMap<VarId, VarId>,
    /// For each quantity that has a value: that value, and a variable that nothing else uses.
    pub quantities: BTreeMap<Quantity, (Term, VarId)>,
}

pub struct Model<'a> {
    pub program: Program,
    pub graph: Graph,
    pub instances: Vec<Instance<'a>>,
}

fn add_variable(program: &mut Program, ty: IntType) -> VarId {
    program.add_variable(Variable::make_scalar("ghost", ty))
}

impl<'a> Model<'a> {
    /// If `relates_snapshots`, the values at loop entry are live in the loop, so that the fixpoint relates them.
    pub fn new(source: &'a LoopModel, scopes: &'a [Scope], relates_snapshots: bool) -> Self {
        let mut model = Self { program: source.program.clone(), graph: source.graph.clone(), instances: Vec::new() };
        // Symbolic execution discards dead temporaries, and a candidate may mention one.
        model.program.variables.values_mut().for_each(|variable| variable.storage = Storage::Local);
        let (order, predecessors) = (LoopForest::new(&source.graph), source.graph.compute_predecessors());
        for instance in &source.instances {
            let nodes = collect_loop_nodes(&order, instance.head);
            let entries = predecessors[instance.head].iter().copied().filter(|node| !nodes.contains(node)).collect();
            model.add_instance(instance, &scopes[instance.scope], entries);
        }
        (0..model.instances.len()).for_each(|index| model.keep_quantities_live(index, relates_snapshots));
        let order = LoopForest::new(&model.graph);
        model
            .instances
            .iter_mut()
            .for_each(|instance| instance.nodes = collect_loop_nodes(&order, instance.source.head));
        model.program.functions.values_mut().for_each(|function| function.edges = model.graph.edges.clone());
        model
    }

    fn prepend_assignment(&mut self, target: VarId, value: VarId, next: Node) -> Node {
        let [target_type, value_type] = [target, value].map(|id| self.program.get_variable(id).ty);
        let op = Op::Assign(target, Expr::Variable(value, value_type).convert_to_type(target_type));
        self.graph.edges.push(vec![Edge { op, target: next, span: Span::default() }])
    }

    /// `entries` are the nodes outside the loop that lead to its head.
    fn add_instance(&mut self, source: &'a LoopInstance, scope: &'a Scope, entries: Vec<Node>) {
        let (mut snapshots, mut quantities) = (BTreeMap::new(), BTreeMap::new());
        for (lvalue, state) in source.lvalues.iter().enumerate() {
            let (measure, ty) = match scope.lvalues[lvalue].kind {
                LvalueKind::Integer(ty) => (Measure::Value, ty),
                _ => (Measure::Offset, IntType::UNBOUNDED),
            };
            let make_quantity = |moment, measure| Quantity { operand: Operand { lvalue, moment }, measure };
            let mut values =
                Vec::from_iter(state.value.clone().map(|value| (make_quantity(Moment::Current, measure), value, ty)));
            if let Some(value) = state.value.as_ref().filter(|_| state.is_modified) {
                let at_entry = value.substitute_symbols(|symbol| {
                    let id = VarId::from_symbol(symbol).filter(|id| source.modified.contains(id))?;
                    let ty = self.program.get_variable(id).ty;
                    let snapshot = *snapshots.entry(id).or_insert_with(|| add_variable(&mut self.program, ty));
                    Some(self.program.get_term(snapshot))
                });
                values.push((make_quantity(Moment::LoopEntry, measure), at_entry, ty));
            }
            let size =
                state.target.as_ref().filter(|target| !target.may_be_null).and_then(|target| target.size.clone());
            let moment = if state.is_modified { Moment::LoopEntry } else { Moment::Current };
            values.extend(size.map(|size| (make_quantity(moment, Measure::ObjectSize), size, IntType::UNBOUNDED)));
            quantities.extend(
                values
                    .into_iter()
                    .map(|(quantity, value, ty)| (quantity, (value, add_variable(&mut self.program, ty)))),
            );
        }
        let head = source.head;
        let preheader = self.graph.edges.push(vec![Edge { op: Op::Skip, target: head, span: Span::default() }]);
        let entry =
            snapshots.iter().fold(preheader, |next, (id, snapshot)| self.prepend_assignment(*snapshot, *id, next));
        for node in entries {
            self.graph.edges[node].iter_mut().filter(|edge| edge.target == head).for_each(|edge| edge.target = entry);
        }
        self.instances.push(Instance { scope, source, nodes: BTreeSet::new(), preheader, snapshots, quantities });
    }

    /// Reads the variables of the quantities at the head of an instance, since the fixpoint discards dead ones.
    fn keep_quantities_live(&mut self, index: usize, relates_snapshots: bool) {
        let Instance { source, snapshots, quantities, .. } = &self.instances[index];
        let is_related = |id: &VarId| relates_snapshots || !snapshots.values().contains(id);
        let variables: BTreeSet<_> =
            quantities.values().flat_map(|(value, _)| iter_variables(value)).filter(is_related).collect();
        let (head, sink) = (source.head, add_variable(&mut self.program, IntType::UNBOUNDED));
        let first = self.graph.edges[head][0].target;
        self.graph.edges[head][0].target =
            variables.into_iter().fold(first, |next, id| self.prepend_assignment(sink, id, next));
    }
}

fn collect_loop_nodes(order: &LoopForest, head: Node) -> BTreeSet<Node> {
    let nodes = order.get_position(head).and_then(|start| Some(&order.nodes[start..order.get_loop_at(start)?.end]));
    nodes.unwrap_or_default().iter().copied().collect()
}

impl Instance<'_> {
    pub fn is_changing(&self, quantity: Quantity) -> bool {
        quantity.operand.moment == Moment::Current && self.source.lvalues[quantity.operand.lvalue].is_modified
    }

    /// Replaces each quantity by its value. Returns `None` if one has none.
    pub fn instantiate_syntax<S: Syntax>(&self, syntax: &S) -> Option<S> {
        let get_value = |symbol| {
            let mut quantity = Quantity::from_symbol(symbol);
            let is_modified = self.source.lvalues[quantity.operand.lvalue].is_modified;
            if !is_modified || quantity.measure == Measure::ObjectSize {
                quantity.operand.moment = if is_modified { Moment::LoopEntry } else { Moment::Current };
            }
            Some(self.quantities.get(&quantity)?.0.clone())
        };
        syntax
            .collect_symbols()
            .into_iter()
            .all(|symbol| get_value(symbol).is_some())
            .then(|| syntax.substitute_symbols(get_value))
    }

    /// Returns the meaning of `clause` over the variables, or `None` if that is not modelled.
    pub fn instantiate_clause(&self, clause: &Clause) -> Option<Formula> {
        let get_target = |operand: &Operand| self.source.lvalues[operand.lvalue].target.as_ref();
        match clause {
            Clause::Arithmetic(formula) => self.instantiate_syntax(formula),
            Clause::SameObject { pointer, anchor, may_be_null } => {
                let (own, other) = (get_target(pointer)?, get_target(anchor)?);
                Some(Formula::from_bool(
                    own.region == other.region && !other.may_be_null && own.may_be_null <= *may_be_null,
                ))
            }
            Clause::Terminated { pointer, byte } => {
                let target = get_target(pointer).filter(|target| !target.may_be_null)?;
                let (_, offset) = target.sentinel.as_ref().filter(|(sentinel, _)| sentinel == byte)?;
                Some((offset + 1).make_equality(target.size.as_ref()?))
            }
        }
    }

    /// Replaces each variable by a quantity that equals it. Returns `None` if there is none.
    pub fn express_syntax<S: Syntax>(&self, program: &Program, syntax: &S) -> Option<S> {
        let find_quantity = |id: VarId| {
            let matching =
                self.quantities.iter().filter(|(_, (value, _))| *value == program.get_term(id)).map(|entry| *entry.0);
            Some(matching.min_by_key(|quantity| self.get_naming_cost(*quantity))?.to_term(self.scope))
        };
        iter_variables(syntax)
            .all(|id| find_quantity(id).is_some())
            .then(|| syntax.substitute_symbols(|symbol| find_quantity(VarId::from_symbol(symbol)?)))
    }

    /// Orders the quantities by how naturally a contract of this loop mentions them.
    pub fn get_naming_cost(&self, quantity: Quantity) -> usize {
        let state = &self.source.lvalues[quantity.operand.lvalue];
        let is_used = state.is_read || state.is_modified;
        match (quantity.measure, quantity.operand.moment) {
            _ if self.is_changing(quantity) => usize::from(state.definition.is_some()),
            (Measure::Value | Measure::Offset, Moment::Current) if is_used => 1,
            (Measure::Value | Measure::Offset, _) => 2,
            (Measure::ObjectSize, _) if is_used => 7,
            (Measure::ObjectSize, _) => 9,
        }
    }
}
