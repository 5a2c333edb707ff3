//! Symbolic execution of acyclic parts of a graph, merging paths where they join.

use std::collections::BTreeMap;
use std::hash::Hash;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::certificate::Check;
use super::expressions::{Evaluator, Pointer};
use super::obligations::Rejection;
use super::subject::{Slot, Subject, get_value_range, make_fresh_name};
use crate::ir::{Edge, Expr, Failure, IntType, Node, Op, VarId, compute_sccs, is_cyclic};
use crate::smt::plain::{Operator, Term};

/// The executions that reach one point.
#[derive(Clone, Default)]
pub struct Path {
    pub conditions: Vec<Term>,
    /// The slots that have been assigned.
    pub values: BTreeMap<Slot, Term>,
}

impl Path {
    pub fn add_condition(&mut self, condition: Term) {
        self.conditions.extend(condition.collect_conjuncts());
    }

    pub fn build_condition(&self) -> Term {
        Term::make_conjunction(self.conditions.iter().copied())
    }

    pub fn assign_pointer(&mut self, target: VarId, value: Pointer) {
        self.values.extend([(Slot::Object(target), value.object), (Slot::Value(target), value.offset)]);
    }
}

pub type Successors = Vec<(Node, Path)>;

/// Returns the value for a variable that gets an arbitrary one at a node.
pub type Chooser<'a> = &'a dyn Fn(Node, VarId, &Path) -> Term;

pub struct Executor<'a> {
    pub subject: &'a Subject<'a>,
    read_unassigned: &'a dyn Fn(Slot) -> Term,
    /// If `None`, each arbitrary value is a fresh symbol.
    pub chooser: Option<Chooser<'a>>,
    /// Each failure, with the condition under which it occurs.
    pub failures: Vec<(Check, Term)>,
    /// The index of each array element that has been read.
    pub read_indices: Vec<Term>,
    is_malformed: bool,
}

impl<'a> Executor<'a> {
    pub fn new(subject: &'a Subject, read_unassigned: &'a dyn Fn(Slot) -> Term) -> Self {
        Self { subject, read_unassigned, chooser: None, failures: vec![], read_indices: vec![], is_malformed: false }
    }

    pub fn read_slot(&self, path: &Path, slot: Slot) -> Term {
        path.values.get(&slot).copied().unwrap_or_else(|| (self.read_unassigned)(slot))
    }

    /// Executes from `start` to the nodes where `get_next` returns `Err`, and returns the paths that reach those. A key is
    /// a node with the context `C`, so that one node may be executed several times.
    pub fn execute_region<C: Copy + Eq + Hash>(
        &mut self,
        start: (Node, C),
        path: Path,
        get_next: impl Fn((Node, C), Node) -> Result<(Node, C), Node>,
    ) -> Result<BTreeMap<Node, Path>, Rejection> {
        let (graph, get_next) = (self.subject.graph, &get_next);
        let get_successors =
            |key: (Node, C)| graph.iter_successors(key.0).filter_map(move |next| get_next(key, next).ok());
        let mut paths = FxHashMap::from_iter([(Ok(start), path)]);
        for component in compute_sccs([start], get_successors) {
            let key = component[0];
            if is_cyclic(&component, get_successors) {
                return Err(Rejection::new(self.subject.get_span(key.0), "each cycle has a cut point"));
            }
            let Some(path) = paths.remove(&Ok(key)) else { continue };
            for (target, path) in self.execute_node(key.0, path)? {
                let next = get_next(key, target);
                let merged = self.merge_paths(paths.remove(&next), path);
                paths.insert(next, merged);
            }
        }
        Ok(paths.into_iter().filter_map(|(key, path)| Some((key.err()?, path))).collect())
    }

    /// The conditions of the two paths exclude each other, since they took different arms of some branch.
    pub fn merge_paths(&self, first: Option<Path>, second: Path) -> Path {
        let Some(mut first) = first else { return second };
        let shared_count = first.conditions.iter().zip(&second.conditions).take_while(|(a, b)| a == b).count();
        let [own, other] =
            [&first, &second].map(|path| Term::make_conjunction(path.conditions[shared_count..].iter().copied()));
        // Usually the next conditions are the two arms, which are a smaller selector.
        let arm = first.conditions.get(shared_count).filter(|arm| second.conditions.get(shared_count) == Some(&!**arm));
        let selector = arm.copied().unwrap_or(own);
        let select =
            |slot: &Slot| (*slot, selector.select_term(self.read_slot(&first, *slot), self.read_slot(&second, *slot)));
        first.values = first.values.keys().merge(second.values.keys()).dedup().map(select).collect();
        first.conditions.truncate(shared_count);
        first.add_condition(own | other);
        first
    }

    /// Returns the feasible successors of `node`, whose operation must not be on memory.
    pub fn execute_node(&mut self, node: Node, mut path: Path) -> Result<Successors, Rejection> {
        let mut successors = Vec::new();
        match &self.subject.graph.edges[node][..] {
            [] | [Edge { op: Op::Stop, .. }] => {}
            [Edge { op: Op::Branch(expr, true), target, .. }, other] if other.op == Op::Branch(expr.clone(), false) => {
                let condition = self.evaluate_operands(node, &mut path, |evaluator| evaluator.evaluate_condition(expr));
                successors = vec![(*target, path.clone()), (other.target, path)];
                successors[0].1.conditions.push(condition);
                successors[1].1.conditions.push(!condition);
            }
            [edge] => {
                self.execute_operation(node, &edge.op, &mut path);
                successors.push((edge.target, path));
            }
            _ => self.is_malformed = true,
        }
        successors.retain(|(_, path)| !path.conditions.last().is_some_and(|condition| condition.is_false()));
        self.reject_if_malformed(node).map(|()| successors)
    }

    pub fn reject_if_malformed(&self, node: Node) -> Result<(), Rejection> {
        if self.is_malformed {
            Err(Rejection::new(self.subject.get_span(node), "the operation is modelled"))
        } else {
            Ok(())
        }
    }

    fn execute_operation(&mut self, node: Node, op: &Op, path: &mut Path) {
        match op {
            Op::Skip | Op::Jump(_) => {}
            Op::Assign(target, value) if value.get_type() == IntType::POINTER => {
                let value = self.evaluate_operands(node, path, |evaluator| evaluator.evaluate_pointer(value));
                path.assign_pointer(*target, value);
            }
            Op::Assign(target, value) => {
                let value = self.evaluate_operands(node, path, |evaluator| evaluator.evaluate_integer(value));
                path.values.insert(Slot::Value(*target), value);
            }
            Op::Input(target, _) | Op::Declare(target) => self.havoc_variable(node, *target, path),
            Op::Clear(array) => {
                _ = path.values.insert(Slot::Value(*array), Term::from_parts(&Operator::ZeroArray, &[]))
            }
            Op::Load { target, array, index } => {
                let index = self.evaluate_index(node, path, *array, index);
                let value = Term::from_parts(&Operator::Select, &[self.read_slot(path, Slot::Value(*array)), index]);
                self.read_indices.push(index);
                self.assign_in_range(*target, value, path);
            }
            Op::Store { array, index, value } => {
                let value = self.evaluate_operands(node, path, |evaluator| evaluator.evaluate_integer(value));
                let index = self.evaluate_index(node, path, *array, index);
                let contents = self.read_slot(path, Slot::Value(*array));
                path.values.insert(Slot::Value(*array), Term::from_parts(&Operator::Store, &[contents, index, value]));
            }
            Op::Fail(failure) => self.report_failure((node, *failure), path, Term::from_bool(true)),
            Op::Opaque(opaque) => {
                opaque.failures.iter().for_each(|kind| self.report_failure((node, *kind), path, Term::from_bool(true)));
                opaque.writes.iter().for_each(|target| self.havoc_variable(node, *target, path));
            }
            Op::Branch(..) | Op::Stop | Op::Call { .. } | Op::Thread(_) | Op::Memory(_) => self.is_malformed = true,
        }
    }

    pub fn havoc_variable(&self, node: Node, target: VarId, path: &mut Path) {
        let (slot, variable) = (Slot::Value(target), self.subject.program.get_variable(target));
        let make_fresh_symbol = || self.subject.make_symbol(slot, &make_fresh_name("havoc"));
        let value = self.chooser.map_or_else(make_fresh_symbol, |choose| choose(node, target, path));
        match variable.length {
            Some(_) => _ = path.values.insert(slot, value),
            None if variable.ty == IntType::POINTER => path.assign_pointer(target, Pointer::make_unknown()),
            None => self.assign_in_range(target, value, path),
        }
    }

    fn assign_in_range(&self, target: VarId, value: Term, path: &mut Path) {
        path.add_condition(value.make_range_test(&get_value_range(self.subject.program.get_variable(target).ty)));
        path.values.insert(Slot::Value(target), value);
    }

    fn evaluate_index(&mut self, node: Node, path: &mut Path, array: VarId, index: &Expr) -> Term {
        let length = self.subject.program.get_variable(array).length.as_ref().unwrap_or(&Expr::NULL);
        let [index, length] = self
            .evaluate_operands(node, path, |evaluator| [index, length].map(|expr| evaluator.evaluate_integer(expr)));
        self.require_condition((node, Failure::BadAccess), path, index.make_at_least(0) & index.make_less_than(length));
        index
    }

    /// Runs `evaluate` in the state of `path`, and then restricts `path` to the executions in which that is defined.
    pub fn evaluate_operands<T>(
        &mut self,
        node: Node,
        path: &mut Path,
        evaluate: impl FnOnce(&mut Evaluator) -> T,
    ) -> T {
        let read_slot = &|slot| self.read_slot(path, slot);
        let mut evaluator = Evaluator { subject: self.subject, read_slot, requirements: vec![], is_malformed: false };
        let result = evaluate(&mut evaluator);
        let Evaluator { requirements, is_malformed, .. } = evaluator;
        self.is_malformed |= is_malformed;
        for (failure, condition) in requirements {
            match failure {
                Some(failure) => self.require_condition((node, failure), path, condition),
                None => path.add_condition(condition),
            }
        }
        result
    }

    /// Records that `check` fails if `condition` holds. The execution continues.
    pub fn report_failure(&mut self, check: Check, path: &Path, condition: Term) {
        if !condition.is_false() && self.subject.property.observes(check.1) {
            self.failures.push((check, path.build_condition() & condition));
        }
    }

    /// Unless `condition` holds, `check` fails and the execution ends.
    pub fn require_condition(&mut self, check: Check, path: &mut Path, condition: Term) {
        self.report_failure(check, path, !condition);
        path.add_condition(condition);
    }
}
