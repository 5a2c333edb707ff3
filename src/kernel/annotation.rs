//! Verification conditions for loop annotations, by one symbolic execution of a program without memory.
//!
//! Each loop has a ghost count, and for each variable a ghost history of its values at the head. An invariant may mention
//! these, the choices of earlier iterations, and each symbol that was created before the loop, since the loop changes
//! none of those. It holds for all values of its bound variables; the certificate lists the instances to assume.

use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;

use super::certificate::{Annotation, Check, Goal, Observable, instantiate_template};
use super::executor::{Executor, Path};
use super::induction::{collect_failure_obligations, make_initial_path};
use super::obligations::{Obligations, Rejection};
use super::subject::{Slot, Subject, get_value_range};
use super::theorem::Sequent;
use crate::ir::{LoopForest, Node, VarId};
use crate::smt::plain::{Interval, Operator, Sort, Term};

struct Symbols<'a> {
    subject: &'a Subject<'a>,
    annotation: &'a Annotation,
    order: LoopForest,
}

/// A visit of a loop's head: the head, the count and the state that the ghosts record.
type Visit<'a> = (Node, Term, &'a Path);

struct AnnotationChecker<'a, 'b> {
    symbols: &'a Symbols<'a>,
    executor: Executor<'a>,
    is_claimed: &'a dyn Fn(Check) -> bool,
    obligations: &'a mut Obligations<'b>,
    /// The executions that reach each node and have not continued yet.
    paths: BTreeMap<Node, Path>,
    /// The loops that have been entered, with the condition for it.
    entry_conditions: BTreeMap<Node, Term>,
}

pub fn check_annotation(
    subject: &Subject,
    annotation: &Annotation,
    is_claimed: &dyn Fn(Check) -> bool,
    obligations: &mut Obligations,
) -> Result<(), Rejection> {
    let symbols = &Symbols { subject, annotation, order: LoopForest::new(subject.graph) };
    let read_symbol = &|slot| subject.make_symbol(slot, "");
    let choose = &|node, id, _: &Path| {
        let count = symbols.order.find_innermost_head(node).map_or(0.into(), |head| symbols.make_count(head));
        symbols.make_sequence(Observable::Choice(node, id), id, count)
    };
    let mut executor = Executor::new(subject, read_symbol);
    executor.chooser = Some(choose);
    let (paths, entry_conditions) = ([(subject.graph.entry, make_initial_path(subject))].into(), BTreeMap::new());
    AnnotationChecker { symbols, executor, is_claimed, obligations, paths, entry_conditions }
        .execute_range(0..symbols.order.nodes.len())
}

impl Symbols<'_> {
    fn make_count(&self, head: Node) -> Term {
        let high = self.annotation.loops.get(&head).and_then(|annotation| annotation.max_count).map(Into::into);
        Term::make_symbol(&format!("count {head}"), Interval { low: Some(0.into()), high })
    }

    /// Returns the value of the scalar or array `id` that the history or choice `key` has in an iteration.
    fn make_sequence(&self, key: Observable, id: VarId, iteration: Term) -> Term {
        let (variable, is_array) = (self.subject.program.get_variable(id), self.subject.is_array(id));
        let (sort, range) =
            if is_array { (Sort::Array, Interval::UNBOUNDED) } else { (Sort::Integer, get_value_range(variable.ty)) };
        Term::make_application(&format!("{} {key:?}", variable.name), sort, range, &[iteration])
    }

    /// Whether an invariant of the loop at `head` may mention `observable`.
    fn is_in_scope(&self, observable: Observable, head: Node) -> bool {
        let get_position = |node| self.order.get_position(node).unwrap_or(usize::MAX);
        match observable {
            Observable::Count(node) | Observable::History(node, _) => get_position(node) <= get_position(head),
            Observable::Choice(node, _) => {
                get_position(node) < get_position(head) || self.order.find_innermost_head(node) == Some(head)
            }
            Observable::Variable(..) | Observable::Element(..) | Observable::Bound(_) => true,
            _ => false,
        }
    }
}

impl AnnotationChecker<'_, '_> {
    fn execute_range(&mut self, Range { start: mut position, end }: Range<usize>) -> Result<(), Rejection> {
        while position < end {
            let loop_end = self.symbols.order.get_loop_at(position).map(|component| component.end);
            match loop_end {
                Some(loop_end) => self.execute_loop(position..loop_end)?,
                None => self.execute_node(self.symbols.order.nodes[position])?,
            }
            position = loop_end.unwrap_or(position + 1);
        }
        Ok(())
    }

    fn execute_node(&mut self, node: Node) -> Result<(), Rejection> {
        let Some(path) = self.paths.remove(&node) else { return Ok(()) };
        for (target, path) in self.executor.execute_node(node, path)? {
            let merged = self.executor.merge_paths(self.paths.remove(&target), path);
            self.paths.insert(target, merged);
        }
        let conditions = collect_failure_obligations(&self.executor, &[], self.is_claimed);
        self.executor.failures.clear();
        conditions.into_iter().try_for_each(|(label, sequent)| self.discharge_goal(Goal::Check(node), label, sequent))
    }

    fn execute_loop(&mut self, range: Range<usize>) -> Result<(), Rejection> {
        let Symbols { subject, annotation, order } = self.symbols;
        let (head, nodes) = (order.nodes[range.start], &order.nodes[range.clone()]);
        let is_reducible = order.get_loop_at(range.start).is_some_and(|component| !component.exceeds_nesting_limit)
            && nodes[1..].iter().all(|node| !self.paths.contains_key(node));
        let annotation = annotation.loops.get(&head).cloned().unwrap_or_default();
        let observables =
            Observable::collect_all(annotation.invariants.iter().chain(annotation.values.values()).copied());
        if !is_reducible || !observables.is_some_and(|all| all.iter().all(|key| self.symbols.is_in_scope(*key, head))) {
            return Err(Rejection::new(subject.get_span(head), "the annotation is well-formed"));
        }
        let Some(mut path) = self.paths.remove(&head) else { return Ok(()) };
        self.check_visit((head, 0.into(), &path), Goal::Entry, "the invariant is established")?;
        self.entry_conditions.insert(head, path.build_condition());
        let (count, edges) = (self.symbols.make_count(head), nodes.iter().flat_map(|node| &subject.graph.edges[*node]));
        for &id in edges.flat_map(|edge| edge.op.get_written_variables()).unique() {
            let mut value = self.symbols.make_sequence(Observable::History(head, id), id, count);
            if let Some(template) = annotation.values.get(&id).filter(|_| !subject.is_array(id)) {
                value = self.read_template(*template, &[], None, &mut path.conditions);
                path.add_condition(value.make_range_test(&get_value_range(subject.program.get_variable(id).ty)));
            }
            path.values.insert(Slot::Value(id), value);
        }
        self.paths.insert(head, path);
        self.execute_node(head)?;
        self.execute_range(range.start + 1..range.end)?;
        let Some(path) = self.paths.remove(&head) else { return Ok(()) };
        self.check_visit((head, count + 1, &path), Goal::Step, "the invariant is preserved")
    }

    fn check_visit(
        &mut self,
        visit @ (head, count, path): Visit,
        make_goal: fn(Node, Option<usize>) -> Goal,
        statement: &'static str,
    ) -> Result<(), Rejection> {
        let Symbols { subject, annotation, .. } = self.symbols;
        let Some(annotation) = annotation.loops.get(&head) else { return Ok(()) };
        let (label, mut premises) = (Rejection::new(subject.get_span(head), statement), path.conditions.clone());
        let mut equations = Vec::from_iter(annotation.max_count.map(|max_count| count.make_at_most(max_count)));
        for (id, template) in annotation.values.iter().filter(|(id, _)| !subject.is_array(**id)) {
            let value = self.read_template(*template, &[], Some(visit), &mut premises);
            equations.push(value.make_equal(self.executor.read_slot(path, Slot::Value(*id))));
        }
        let goal = Term::make_conjunction(equations);
        self.discharge_goal(make_goal(head, None), label, Sequent { premises, goal })?;
        annotation.invariants.iter().enumerate().try_for_each(|(index, invariant)| {
            let mut premises = path.conditions.clone();
            let goal = self.read_template(*invariant, &[], Some(visit), &mut premises);
            self.discharge_goal(make_goal(head, Some(index)), label, Sequent { premises, goal })
        })
    }

    /// Proves `sequent` with the instances for `goal`, except those of loops that have not been entered.
    fn discharge_goal(&mut self, goal: Goal, label: Rejection, mut sequent: Sequent) -> Result<(), Rejection> {
        let (annotation, premises) = (self.symbols.annotation, &mut sequent.premises);
        for instance in annotation.instances.get(&goal).into_iter().flatten() {
            let invariant = annotation.loops.get(&instance.head).and_then(|of| of.invariants.get(instance.index));
            let Some((invariant, is_entered)) = invariant.zip(self.entry_conditions.get(&instance.head)) else {
                continue;
            };
            let values = instance.values.iter().map(|value| self.read_template(*value, &[], None, premises));
            let values = values.collect_vec();
            let conclusion = self.read_template(*invariant, &values, None, premises);
            premises.push(is_entered.make_implication(conclusion));
        }
        self.obligations.discharge_all(vec![(label, sequent)])
    }

    /// Instantiates `template` after the ghosts have recorded `visit`. A bound variable without an entry in `values` is
    /// arbitrary. Adds the range of each element to `facts`.
    fn read_template(&self, template: Term, values: &[Term], visit: Option<Visit>, facts: &mut Vec<Term>) -> Term {
        let (symbols, subject) = (self.symbols, self.symbols.subject);
        instantiate_template(template, |observable, operands| {
            let get_operand = |index: usize| operands.get(index).copied().unwrap_or(0.into());
            let (id, value) = match (observable, visit) {
                (Observable::Count(node), Some((head, count, _))) if node == head => return count,
                (Observable::Count(node), _) => return symbols.make_count(node),
                (Observable::Bound(index), _) if index < values.len() => return values[index],
                (Observable::History(node, id), Some((head, count, path))) if node == head => {
                    let recorded = self.executor.read_slot(path, Slot::Value(id));
                    let earlier = symbols.make_sequence(observable, id, get_operand(0));
                    (id, get_operand(0).make_equal(count).select_term(recorded, earlier))
                }
                (Observable::History(_, id) | Observable::Choice(_, id), _) => {
                    (id, symbols.make_sequence(observable, id, get_operand(0)))
                }
                (Observable::Variable(_, id) | Observable::Element(_, id), _) => {
                    (id, subject.make_symbol(Slot::Value(id), ""))
                }
                _ => return Term::make_symbol(&format!("{observable:?}"), Interval::UNBOUNDED),
            };
            if !subject.is_array(id) {
                return value;
            }
            let element = Term::from_parts(&Operator::Select, &[value, get_operand(operands.len().saturating_sub(1))]);
            facts.push(element.make_range_test(&get_value_range(subject.program.get_variable(id).ty)));
            element
        })
    }
}
