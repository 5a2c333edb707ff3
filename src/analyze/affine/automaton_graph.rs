//! Converts an automaton to a control-flow graph, so that the analyses and the interpreter for C programs apply to it.

use std::collections::BTreeMap;

use cranelift_entity::EntityRef;

use super::{Automaton, ControlState, Transition};
use crate::algebra::{Formula, FormulaKind, Int, Interval, Role, Symbol, Syntax, Term, compute_abs};
use crate::ir::{
    Edge, Expr, Failure, Frame, Function, FunctionId, Graph, IntType, Node, Op, Program, Span, VarId,
    sequentialize_updates,
};

const ENTRY: Node = Node::FIRST;
const EXIT: Node = Node::SECOND;

/// A single-function program and its graph. The automaton's variables keep their `VarId`.
pub struct AutomatonGraph {
    pub program: Program,
    pub graph: Graph,
    /// Maps the last node of each transition to the transition's index.
    pub transitions: BTreeMap<Node, usize>,
    /// Maps each nondeterministic symbol to the temporary that stores its value.
    choices: BTreeMap<Symbol, VarId>,
}

impl Automaton {
    /// Builds a graph in which inputs select the transitions. A bad state causes `Failure::ErrorCall`, after which the
    /// execution continues.
    pub fn to_executable_graph(&self) -> AutomatonGraph {
        let mut result = AutomatonGraph::new(self);
        result.add_input_selected_transitions(
            ENTRY,
            self.build_initial_transitions().iter().map(|start| (None, start)),
            EXIT,
        );
        for (state_index, outgoing) in self.index_outgoing_transitions().into_iter().enumerate() {
            let (node, failing, continuation) =
                (AutomatonGraph::get_state_node(state_index), result.add_node(), result.add_node());
            result.add_branch(node, &self.states[state_index].bad, failing, continuation);
            result.add_edge(failing, Op::Fail(Failure::ErrorCall), continuation);
            result.add_input_selected_transitions(
                continuation,
                outgoing.into_iter().map(|index| (Some(index), &self.transitions[index])),
                node,
            );
        }
        result.into_finalized()
    }

    /// Builds a graph for abstract interpretation only: a node may have two unconditional edges, and bad states are
    /// omitted.
    pub fn to_nondeterministic_graph(&self) -> AutomatonGraph {
        let mut result = AutomatonGraph::new(self);
        let start = |(to, state): (usize, &ControlState)| Transition {
            name: state.name.clone(),
            from: to,
            to,
            guard: state.initial.clone(),
            updates: BTreeMap::new(),
        };
        result.add_nondeterministic_transitions(ENTRY, &self.states.iter().enumerate().map(start).collect::<Vec<_>>());
        for (number, outgoing) in self.index_outgoing_transitions().into_iter().enumerate() {
            result.add_nondeterministic_transitions(
                AutomatonGraph::get_state_node(number),
                outgoing.into_iter().map(|index| &self.transitions[index]),
            );
        }
        result.graph.outputs = self.collect_used_variables().into_iter().collect();
        result.into_finalized()
    }

    /// Returns the indices of the outgoing transitions of each control state.
    pub fn index_outgoing_transitions(&self) -> Vec<Vec<usize>> {
        let mut outgoing = vec![Vec::new(); self.states.len()];
        self.transitions.iter().enumerate().for_each(|(index, transition)| outgoing[transition.from].push(index));
        outgoing
    }

    /// Builds transitions that select the initial values. Equalities become updates, since random inputs are unlikely
    /// to satisfy them.
    fn build_initial_transitions(&self) -> Vec<Transition> {
        let make_input_term = |variable: VarId| {
            Term::from(Symbol::new(Role::Input, variable.as_u32(), &self.program.variables[variable].ty.get_range()))
        };
        let havoc_updates: BTreeMap<_, _> = (0..self.program.variables.len() as u32)
            .map(|v| (VarId::from_u32(v), make_input_term(VarId::from_u32(v))))
            .collect();
        let mut starts = Vec::new();
        for (to, state) in self.states.iter().enumerate() {
            for case in state.initial.get_disjuncts() {
                let (name, updates) = (state.name.clone(), havoc_updates.clone());
                let mut start = Transition { name, from: to, to, guard: Formula::from_bool(true), updates };
                start.guard = start.compute_precondition(case);
                while let Some((symbol, value)) = start.guard.get_conjuncts().iter().find_map(solve_linear_equation) {
                    start.guard = start.guard.replace_symbol(symbol, &value);
                    start.updates.values_mut().for_each(|update| *update = update.replace_symbol(symbol, &value));
                }
                starts.push(start);
            }
        }
        starts
    }
}

/// If `formula` is a linear equality with an unbounded symbol of coefficient 1 or -1, returns that symbol and its
/// solution.
fn solve_linear_equation(formula: &Formula) -> Option<(Symbol, Term)> {
    let FormulaKind::Zero(term) = formula.get_kind() else { return None };
    let is_linear = term.get_degree() == 1 && term.iter_factors().all(|atom| atom.as_symbol().is_some());
    term.get_summands().iter().filter(|_| is_linear).find_map(|(monomial, coefficient)| {
        let symbol = monomial.first()?.as_symbol().filter(|symbol| symbol.get_range() == Interval::UNBOUNDED)?;
        (compute_abs(coefficient) == Int::ONE)
            .then(|| (symbol, Term::from(symbol) - term.scale_coefficients(coefficient)))
    })
}

impl AutomatonGraph {
    /// Returns the graph node of the control state with index `state`.
    pub fn get_state_node(state: usize) -> Node {
        Node::new(state + 2)
    }

    /// The inverse of [`Self::node`], for a node of a control state.
    pub fn get_state(node: Node) -> usize {
        node.index() - 2
    }

    fn new(automaton: &Automaton) -> Self {
        let frames = vec![Frame { function: FunctionId::FIRST, base: ENTRY, caller: None }];
        let edges = vec![Vec::new(); Self::get_state_node(automaton.states.len()).index()].into();
        Self {
            program: Program { entry: Some(FunctionId::FIRST), ..automaton.program.clone() },
            graph: Graph { edges, entry: ENTRY, exit: EXIT, frames, ..Graph::default() },
            transitions: BTreeMap::new(),
            choices: BTreeMap::new(),
        }
    }

    fn into_finalized(mut self) -> Self {
        self.program.functions.push(Function {
            name: "automaton".into(),
            span: Span::default(),
            parameters: Vec::new(),
            result: None,
            edges: self.graph.edges.clone(),
            entry: ENTRY,
            exit: EXIT,
            exported: false,
            escapes: false,
            unsupported_reason: None,
        });
        debug_assert_eq!(self.program.verify_graph(&self.graph), Ok(()));
        self
    }

    fn add_node(&mut self) -> Node {
        self.graph.edges.push(Vec::new())
    }

    fn add_edge(&mut self, source: Node, op: Op, target: Node) {
        self.graph.edges[source].push(Edge { op, target, span: Span::default() });
    }

    fn append_operation(&mut self, source: Node, op: Op) -> Node {
        let target = self.add_node();
        self.add_edge(source, op, target);
        target
    }

    fn make_branch_op(&self, condition: &Formula, expected: bool) -> Op {
        Op::Branch(Expr::from_term(Term::make_indicator(condition), IntType::INT, &self.program.variables), expected)
    }

    fn add_branch(&mut self, source: Node, condition: &Formula, then: Node, otherwise: Node) {
        self.add_edge(source, self.make_branch_op(condition, true), then);
        self.add_edge(source, self.make_branch_op(condition, false), otherwise);
    }

    /// Adds `transitions` in sequence from `node`, each taken or skipped according to an input. If all are skipped,
    /// execution continues at `end`.
    fn add_input_selected_transitions<'a>(
        &mut self,
        mut node: Node,
        transitions: impl Iterator<Item = (Option<usize>, &'a Transition)>,
        end: Node,
    ) {
        let is_selected = self.get_choice_variable(Symbol::new(Role::Auxiliary, u32::MAX, &IntType::BOOL.get_range()));
        for (transition_index, transition) in transitions {
            let selected_node = self.append_operation(node, Op::Input(is_selected, "choice".into()));
            let (guard_node, transition) = self.add_choice_inputs(selected_node, transition);
            let taken;
            (taken, node) = (self.add_node(), self.add_node());
            self.add_branch(
                guard_node,
                &self.program.get_term(is_selected).make_nonzero_test().and(&transition.guard),
                taken,
                node,
            );
            let last = self.add_updates(taken, &transition);
            self.transitions.extend(transition_index.map(|transition_index| (last, transition_index)));
        }
        self.add_edge(node, Op::Skip, end);
    }

    fn add_nondeterministic_transitions<'a>(
        &mut self,
        mut node: Node,
        transitions: impl IntoIterator<Item = &'a Transition>,
    ) {
        for transition in transitions.into_iter().filter(|transition| !transition.guard.is_false()) {
            let taken = self.append_operation(node, Op::Skip);
            node = self.append_operation(node, Op::Skip);
            let (guard_node, transition) = self.add_choice_inputs(taken, transition);
            let enabled_node = self.append_operation(guard_node, self.make_branch_op(&transition.guard, true));
            self.add_updates(enabled_node, &transition);
        }
        self.add_edge(node, Op::Skip, EXIT);
    }

    fn get_choice_variable(&mut self, symbol: Symbol) -> VarId {
        if !self.choices.contains_key(&symbol) {
            let variable = self.program.add_temporary(IntType::from_range(&symbol.get_range()));
            self.choices.insert(symbol, variable);
        }
        self.choices[&symbol]
    }

    /// Adds an `Op::Input` after `node` for each nondeterministic symbol of `transition`. Returns the last node, and
    /// the transition with those symbols replaced by variables.
    fn add_choice_inputs(&mut self, mut node: Node, transition: &Transition) -> (Node, Transition) {
        let mut symbols = transition.guard.collect_symbols();
        symbols.extend(transition.updates.values().flat_map(Syntax::collect_symbols));
        symbols.retain(|symbol| VarId::from_symbol(*symbol).is_none());
        symbols.sort_unstable();
        symbols.dedup();
        let mut in_range = Vec::new();
        for symbol in symbols {
            let variable = self.get_choice_variable(symbol);
            node = self.append_operation(node, Op::Input(variable, "?".into()));
            in_range.push(self.program.get_term(variable).make_range_test(&symbol.get_range()));
        }
        let get_choice_term = |symbol| Some(self.program.get_term(*self.choices.get(&symbol)?));
        let guard = Formula::make_conjunction(in_range).and(&transition.guard.substitute_symbols(get_choice_term));
        let updates = transition
            .updates
            .iter()
            .map(|(target, value)| (*target, value.substitute_symbols(get_choice_term)))
            .collect();
        (node, Transition { guard, updates, ..transition.clone() })
    }

    /// Adds the updates of `transition` as assignments after `node`, and returns the last node.
    fn add_updates(&mut self, mut node: Node, transition: &Transition) -> Node {
        for (target, value) in sequentialize_updates(&mut self.program, &transition.updates) {
            let value = Expr::from_term(value, self.program.get_variable(target).ty, &self.program.variables);
            node = self.append_operation(node, Op::Assign(target, value));
        }
        self.add_edge(node, Op::Skip, Self::get_state_node(transition.to));
        node
    }
}
