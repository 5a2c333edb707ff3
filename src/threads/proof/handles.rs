//! Ghost variables that track which variables own the handle of an unjoined thread.
//!
//! A proof counts the terminated threads, and a join decrements that count. This is sound only for joins of distinct,
//! created threads. So each handle has at most one owner: `Spawn` creates the ownership, a copy moves it, and a join or
//! any other write releases it. A join of a variable that is not an owner may return immediately.
//!
//! All ghost variables are thread-local. A shared variable can be an owner only in the main thread, and only if no
//! other thread writes it, so no thread owns its own handle.

use std::collections::{BTreeMap, BTreeSet};

use super::Routine;
use crate::algebra::{Formula, Term};
use crate::ir::{Expr, IntType, Op, Program, Storage, ThreadOp, VarId, Variable};

/// The ghost variables of one program variable.
enum Ownership {
    /// A flag for a scalar.
    Scalar(VarId),
    /// A flag for each index of an array that has only constant subscripts.
    Elements(BTreeMap<i128, VarId>),
    /// The elements with an index in `start..end` are owners. A path does not continue after an access out of bounds,
    /// so both fit the type of the array's length.
    Range { start: VarId, end: VarId },
}

pub struct HandleTracker {
    ownership: BTreeMap<VarId, Ownership>,
}

impl HandleTracker {
    /// Adds ghost variables to `program` for each variable whose value may reach a join.
    pub fn new(program: &mut Program, routines: &[Routine]) -> Self {
        let written_by_others: BTreeSet<VarId> = get_operations(&routines[1..])
            .flat_map(Op::get_written_variables)
            .copied()
            .filter(|id| program.is_shared(*id))
            .collect();
        let mut ownership = BTreeMap::new();
        let mut pending: Vec<VarId> = get_operations(routines).filter_map(get_joined_variable).collect();
        while let Some(variable) = pending.pop() {
            if written_by_others.contains(&variable) || ownership.contains_key(&variable) {
                continue;
            }
            ownership.insert(variable, Ownership::new(program, routines, variable));
            pending.extend(
                get_operations(routines)
                    .filter(|op| op.get_written_variables() == [variable])
                    .filter_map(get_copy_source),
            );
        }
        Self { ownership }
    }

    /// The condition under which `join` is known to name a created thread that has not been joined.
    pub fn get_join_validity(&self, program: &Program, join: &Op) -> Formula {
        get_joined_variable(join).map_or(Formula::from_bool(false), |handle| self.is_owner(program, handle, None))
    }

    /// Returns the ghost assignments for `op`. They execute before `op`, since `op` may overwrite its own index.
    pub fn build_ghost_updates(&self, program: &mut Program, op: &Op) -> Vec<Op> {
        let mut updates = UpdateBuilder { program, ops: Vec::new() };
        if let Some(handle) = get_joined_variable(op) {
            self.release_ownership(&mut updates, handle, None);
        }
        for &target in op.get_written_variables().iter().filter(|target| self.ownership.contains_key(target)) {
            let index = get_subscript(op).map(|(_, index)| updates.evaluate_to_term(index));
            let (source_index, target_index) =
                if matches!(op, Op::Load { .. }) { (index.as_ref(), None) } else { (None, index.as_ref()) };
            let is_owner = match get_copy_source(op) {
                Some(source) => {
                    let was_owner = updates.save_condition(&self.is_owner(updates.program, source, source_index));
                    self.release_ownership(&mut updates, source, source_index);
                    was_owner
                }
                None => Formula::from_bool(matches!(op.as_thread_op(), Some(ThreadOp::Spawn { .. }))),
            };
            self.set_owner(&mut updates, target, target_index, &is_owner);
        }
        updates.ops
    }

    fn is_owner(&self, program: &Program, variable: VarId, index: Option<&Term>) -> Formula {
        match (self.ownership.get(&variable), index) {
            (Some(&Ownership::Range { start, end }), Some(index)) => {
                index.make_greater_equal(&program.get_term(start)).and(&index.make_less_than(&program.get_term(end)))
            }
            (Some(ownership), _) => ownership
                .get_flag(index)
                .map_or(Formula::from_bool(false), |flag| program.get_term(flag).make_nonzero_test()),
            (None, _) => Formula::from_bool(false),
        }
    }

    fn release_ownership(&self, updates: &mut UpdateBuilder, variable: VarId, index: Option<&Term>) {
        self.set_owner(updates, variable, index, &Formula::from_bool(false));
    }

    /// Sets the ownership of `variable` at `index` to `is_owner`. For an array and no `index`, releases all elements.
    fn set_owner(&self, updates: &mut UpdateBuilder, variable: VarId, index: Option<&Term>, is_owner: &Formula) {
        match (self.ownership.get(&variable), index) {
            (None, _) => {}
            (Some(&Ownership::Range { start, end }), Some(index)) => {
                let old_range = [start, end].map(|bound| updates.program.get_term(bound));
                let [new_start, new_end] =
                    choose_range(is_owner, insert_index(&old_range, index), remove_index(&old_range, index));
                // Both bounds are computed from the old range.
                let new_start = updates.save_value(new_start, updates.program.get_variable(start).ty);
                updates.emit_assignment(end, new_end);
                updates.emit_assignment(start, new_start);
            }
            (Some(&Ownership::Range { start, end }), None) => {
                [start, end].into_iter().for_each(|bound| updates.emit_assignment(bound, Term::make_zero()));
            }
            (Some(Ownership::Elements(flags)), None) => {
                flags.values().for_each(|flag| updates.emit_assignment(*flag, Term::make_zero()));
            }
            (Some(ownership), _) => {
                ownership
                    .get_flag(index)
                    .into_iter()
                    .for_each(|flag| updates.emit_assignment(flag, Term::make_indicator(is_owner)));
            }
        }
    }
}

impl Ownership {
    fn new(program: &mut Program, routines: &[Routine], variable: VarId) -> Self {
        let Variable { name, length, .. } = program.get_variable(variable).clone();
        let mut add_ghost = |name: String, ty| {
            let storage = Storage::Static { initial: Some(vec![0]), exported: false };
            let ghost = program.add_variable(Variable { storage, ..Variable::make_scalar(name, ty) });
            program.thread_locals.insert(ghost);
            ghost
        };
        let Some(length) = length else { return Self::Scalar(add_ghost(format!("#joinable_{name}"), IntType::BOOL)) };
        let subscripts = get_operations(routines).filter_map(get_subscript).filter(|(array, _)| *array == variable);
        match subscripts.map(|(_, index)| index.evaluate_constant()).collect::<Option<BTreeSet<i128>>>() {
            Some(indices) => {
                let add_flag = |index| (index, add_ghost(format!("#joinable_{name}_{index}"), IntType::BOOL));
                Self::Elements(indices.into_iter().map(add_flag).collect())
            }
            None => {
                let [start, end] =
                    ["start", "end"].map(|bound| add_ghost(format!("#joinable_{name}_{bound}"), length.get_type()));
                Self::Range { start, end }
            }
        }
    }

    fn get_flag(&self, index: Option<&Term>) -> Option<VarId> {
        match self {
            Self::Scalar(flag) => Some(*flag),
            Self::Elements(flags) => flags.get(&i128::try_from(index?.as_constant()?).ok()?).copied(),
            Self::Range { .. } => None,
        }
    }
}

/// The start and the exclusive end of a range of indices.
type IndexRange = [Term; 2];

fn choose_range(condition: &Formula, then: IndexRange, otherwise: IndexRange) -> IndexRange {
    [0, 1].map(|bound| Term::make_conditional(condition, &then[bound], &otherwise[bound]))
}

/// Returns a subset of the union of the range and `index`; the union is exact if `index` is adjacent to either bound.
fn insert_index([start, end]: &IndexRange, index: &Term) -> IndexRange {
    let next = index + 1;
    let non_appended = [index.clone(), Term::make_conditional(&next.make_equality(start), end, &next)];
    choose_range(&index.make_equality(end), [start.clone(), next], non_appended)
}

/// A subset of the range without `index`.
fn remove_index(range @ [start, end]: &IndexRange, index: &Term) -> IndexRange {
    let remainder = choose_range(&index.make_equality(start), [index + 1, end.clone()], [start.clone(), index.clone()]);
    choose_range(&index.make_greater_equal(start).and(&index.make_less_than(end)), remainder, range.clone())
}

/// A sequence of operations under construction.
struct UpdateBuilder<'a> {
    program: &'a mut Program,
    ops: Vec<Op>,
}

impl UpdateBuilder<'_> {
    fn emit_assignment(&mut self, target: VarId, value: Term) {
        self.ops.push(Op::Assign(
            target,
            Expr::from_term(value, self.program.get_variable(target).ty, &self.program.variables),
        ));
    }

    fn evaluate_to_term(&mut self, value: &Expr) -> Term {
        value.evaluate_constant().map(Term::from_constant).unwrap_or_else(|| {
            let temporary = self.program.add_temporary(value.get_type());
            self.ops.push(Op::Assign(temporary, value.clone()));
            self.program.get_term(temporary)
        })
    }

    fn save_value(&mut self, value: Term, ty: IntType) -> Term {
        let temporary = self.program.add_temporary(ty);
        self.emit_assignment(temporary, value);
        self.program.get_term(temporary)
    }

    fn save_condition(&mut self, condition: &Formula) -> Formula {
        self.save_value(Term::make_indicator(condition), IntType::BOOL).make_nonzero_test()
    }
}

fn get_operations(routines: &[Routine]) -> impl Iterator<Item = &Op> {
    routines.iter().flat_map(|routine| routine.graph.edges.values().flatten()).map(|edge| &edge.op)
}

fn get_joined_variable(op: &Op) -> Option<VarId> {
    match op.as_thread_op()? {
        ThreadOp::Join(Some(Expr::Variable(handle, _))) => Some(*handle),
        ThreadOp::Spawn { .. }
        | ThreadOp::SpawnOutcome { .. }
        | ThreadOp::InvalidHandle(..)
        | ThreadOp::Join(..)
        | ThreadOp::Lock(..)
        | ThreadOp::Unlock(..)
        | ThreadOp::BeginAtomic
        | ThreadOp::EndAtomic
        | ThreadOp::WeakOrder
        | ThreadOp::Exit
        | ThreadOp::PairAssertion { .. } => None,
    }
}

/// The scalar or array from which `op` copies a value unchanged.
fn get_copy_source(op: &Op) -> Option<VarId> {
    match op {
        Op::Assign(_, Expr::Variable(source, _))
        | Op::Store { value: Expr::Variable(source, _), .. }
        | Op::Load { array: source, .. } => Some(*source),
        Op::Skip
        | Op::Jump(..)
        | Op::Branch(..)
        | Op::Assign(..)
        | Op::Input(..)
        | Op::Declare(..)
        | Op::Clear(..)
        | Op::Store { .. }
        | Op::Call { .. }
        | Op::Fail(..)
        | Op::Stop
        | Op::Opaque(..)
        | Op::Thread(..)
        | Op::Memory(..) => None,
    }
}

fn get_subscript(op: &Op) -> Option<(VarId, &Expr)> {
    match op {
        Op::Load { array, index, .. } | Op::Store { array, index, .. } => Some((*array, index)),
        Op::Skip
        | Op::Jump(..)
        | Op::Branch(..)
        | Op::Assign(..)
        | Op::Input(..)
        | Op::Declare(..)
        | Op::Clear(..)
        | Op::Call { .. }
        | Op::Fail(..)
        | Op::Stop
        | Op::Opaque(..)
        | Op::Thread(..)
        | Op::Memory(..) => None,
    }
}
