//! Verification conditions for invariants at cut points, and for an unwinding bound. Both are for programs without memory.

use std::collections::BTreeMap;

use super::certificate::{Check, Observable, Side, instantiate_template};
use super::executor::{Executor, Path};
use super::obligations::{Obligation, Obligations, Rejection};
use super::subject::{Slot, Subject};
use super::theorem::Sequent;
use crate::ir::{LoopForest, Node};
use crate::smt::plain::Term;

pub const MAX_INITIALIZER_LENGTH: usize = 256;

pub fn check_induction(
    subject: &Subject,
    invariants: &BTreeMap<Node, Term>,
    is_claimed: &dyn Fn(Check) -> bool,
    obligations: &mut Obligations,
) -> Result<(), Rejection> {
    let entry = subject.graph.entry;
    let is_scalar = |observable: &Observable| matches!(*observable, Observable::Variable(Side::Source, id) if !subject.is_array(id));
    if !Observable::collect_all(invariants.values().copied()).is_some_and(|all| all.iter().all(is_scalar)) {
        return Err(Rejection::new(subject.get_span(entry), "the invariants mention only scalar variables"));
    }
    let read_symbol = &|slot| subject.make_symbol(slot, "");
    let instantiate_invariant = |node: Node, path: &Path| {
        instantiate_template(invariants[&node], |observable, _| match observable {
            Observable::Variable(_, id) => Executor::new(subject, read_symbol).read_slot(path, Slot::Value(id)),
            _ => unreachable!("the invariants mention only variables"),
        })
    };
    for cut_point in [None].into_iter().chain(invariants.keys().copied().map(Some)) {
        let (start, mut path) =
            cut_point.map_or_else(|| (entry, make_initial_path(subject)), |node| (node, Path::default()));
        let premises = Vec::from_iter(cut_point.map(|node| instantiate_invariant(node, &path)));
        if premises.iter().any(|premise| premise.is_false()) {
            continue;
        }
        let mut executor = Executor::new(subject, read_symbol);
        let ends = if cut_point.is_none() && invariants.contains_key(&entry) {
            BTreeMap::from([(entry, std::mem::take(&mut path))])
        } else {
            let get_next = |_, next| if invariants.contains_key(&next) { Err(next) } else { Ok((next, ())) };
            executor.execute_region((start, ()), path, get_next)?
        };
        let mut conditions = collect_failure_obligations(&executor, &premises, is_claimed);
        for (end, path) in ends {
            let statement =
                if Some(end) == cut_point { "the invariant is preserved" } else { "the invariant is established" };
            let sequent = Sequent {
                goal: instantiate_invariant(end, &path),
                premises: [&premises[..], &path.conditions].concat(),
            };
            conditions.push((Rejection::new(subject.get_span(end), statement), sequent));
        }
        obligations.discharge_all(conditions)?;
    }
    Ok(())
}

pub fn check_unwinding(
    subject: &Subject,
    bound: usize,
    is_claimed: &dyn Fn(Check) -> bool,
    obligations: &mut Obligations,
) -> Result<(), Rejection> {
    let loops = LoopForest::new(subject.graph);
    let get_next = |(node, iteration_count): (Node, usize), next| {
        let is_same_nest = loops.get_outermost_head(node) == loops.get_outermost_head(next);
        let iteration_count =
            if is_same_nest { iteration_count + usize::from(loops.is_back_edge(node, next)) } else { 0 };
        if iteration_count > bound { Err(next) } else { Ok((next, iteration_count)) }
    };
    let read_symbol = &|slot| subject.make_symbol(slot, "");
    let mut executor = Executor::new(subject, read_symbol);
    let ends = executor.execute_region((subject.graph.entry, 0), make_initial_path(subject), get_next)?;
    let mut conditions = collect_failure_obligations(&executor, &[], is_claimed);
    conditions.extend(ends.into_iter().map(|(head, path)| {
        let label = Rejection::new(subject.get_span(head), "the loop ends within the unwinding bound");
        (label, Sequent { premises: Vec::new(), goal: !path.build_condition() })
    }));
    obligations.discharge_all(conditions)
}

/// Leaves an array arbitrary if its initializer would make large formulas.
pub fn make_initial_path(subject: &Subject) -> Path {
    let mut subject = subject.clone();
    subject.initial_values.retain(|_, values| values.len() <= MAX_INITIALIZER_LENGTH);
    Path { conditions: Vec::new(), values: subject.build_initial_state() }
}

pub fn collect_failure_obligations(
    executor: &Executor,
    premises: &[Term],
    is_claimed: &dyn Fn(Check) -> bool,
) -> Vec<Obligation> {
    let make_obligation = |((node, _), condition): &(Check, Term)| {
        let sequent = Sequent { premises: premises.to_vec(), goal: !*condition };
        (Rejection::new(executor.subject.get_span(*node), "the check cannot fail"), sequent)
    };
    executor.failures.iter().filter(|(check, _)| is_claimed(*check)).map(make_obligation).collect()
}
