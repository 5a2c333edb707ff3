//! Relates folds by their histories. If two loops combine the same elements, then over a range of iterations
//! `new(u) + old(start) = old(u + shift) + new(start)`, for any associative and commutative operation `+`. The iterations
//! outside that range are unfolded one by one.

use itertools::Itertools;

use super::Analysis;
use super::accumulators::Accumulator;
use super::growth::{find_period, test_residue};
use super::invariant::{Invariant, Purpose};
use super::iteration::Iteration;
use super::prover::Effort;
use super::symbols::{Read, collect_reads, make_bound_variable};
use crate::algebra::{AtomKind, BitOp, Formula, Int, Symbol, Syntax, Term};

/// The number of leading iterations whose elements may differ from those of the other fold.
const MAX_LEADING_ITERATIONS: i32 = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operation {
    Add { wraps: bool },
    Bitwise(BitOp),
    Maximum,
    Minimum,
}

#[derive(Clone)]
pub struct Fold {
    history: Read,
    count: Symbol,
    operation: Operation,
    /// What the iteration `count` combines with the value.
    element: Term,
}

/// Iteration `u` of the new fold has the element of iteration `direction * u + shift` of the old one, times `sign`, plus
/// `offset`.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Correspondence {
    direction: i32,
    shift: Term,
    sign: i32,
    offset: i32,
}

impl Fold {
    fn combine_values(&self, a: &Term, b: &Term) -> Term {
        match self.operation {
            Operation::Add { wraps: false } => a + b,
            Operation::Add { wraps: true } => (a + b).wrap_to_range(&self.history.range),
            Operation::Bitwise(op) => Term::make_bitwise(op, a, b),
            Operation::Maximum => -(-a).make_minimum(&-b),
            Operation::Minimum => a.make_minimum(b),
        }
    }

    /// Returns each read whose index has the slope 1 or -1, with its offset and that slope.
    fn list_traversals(&self) -> Vec<(Read, Term, i32)> {
        let split_index = |read: Read| {
            let (offset, slope) = read.index.as_ref()?.split_affine(self.count)?;
            let slope = i32::try_from(slope.as_constant()?).ok().filter(|slope| slope.abs() == 1)?;
            Some((read, offset, slope))
        };
        collect_reads(&self.element).into_iter().filter_map(split_index).collect()
    }

    fn list_correspondences(&self, old: &Self) -> Vec<Correspondence> {
        let pairs = self.list_traversals().into_iter().cartesian_product(old.list_traversals());
        let maps = pairs
            .filter(|(new, old)| new.0.sequence == old.0.sequence)
            .map(|(new, old)| (new.2 * old.2, (new.1 - old.1) * old.2));
        // Two counts may have complementary conditions.
        let signs: &[_] =
            if matches!(self.operation, Operation::Add { .. }) { &[(1, 0), (-1, 0), (-1, 1)] } else { &[(1, 0)] };
        let maps = maps.chain([(1, Term::make_zero())]).unique().cartesian_product(signs);
        maps.map(|((direction, shift), &(sign, offset))| Correspondence { direction, shift, sign, offset }).collect()
    }

    /// Returns the summands of a sum's element that read no array, such as the index.
    fn extract_polynomial(&self) -> Term {
        let is_sum = matches!(self.operation, Operation::Add { .. });
        let count = Term::from(self.count);
        self.element.filter_summands(|monomial, _| is_sum && monomial.iter().all(|atom| count.as_atom() == Some(atom)))
    }
}

impl Analysis<'_> {
    /// Counts the folds, and records the signs of their summands as goals for the earlier loops.
    pub fn record_accumulators(&mut self, iteration: &Iteration, accumulators: &[Accumulator]) {
        for accumulator in accumulators {
            self.accumulator_count += usize::from(accumulator.is_read_by(&accumulator.next));
            let Some(increment) = accumulator.find_increment() else { continue };
            let conditions = iteration.end.condition.remove_shared_conjuncts(&iteration.entry.condition);
            let is_guard = |conjunct: &&Formula| {
                !iteration.has_varying_read(*conjunct) && !super::guards::is_overflow_test(conjunct)
            };
            let guard = Formula::make_conjunction(conditions.get_conjuncts().iter().filter(is_guard).cloned());
            let signs = [1, -1].map(|sign| guard.and(&Formula::make_at_most_zero(&(&increment * sign)).not()));
            let (count, period) = (iteration.get_count(), find_period(&increment));
            let exceeds = |bound: i32| increment.make_greater_equal(&Term::from_constant(bound + 1));
            let residues =
                (0..period).map(|residue| test_residue(&count, period, residue).and(&exceeds(0))).chain([exceeds(1)]);
            self.violations
                .extend(signs.into_iter().chain(residues.filter(|_| period > 1).map(|case| guard.and(&case))));
        }
    }

    pub fn infer_folds(&mut self, iteration: &Iteration, accumulators: &[Accumulator]) {
        let (count, past) = (iteration.get_count(), make_bound_variable(0));
        for accumulator in accumulators.iter().map(|accumulator| accumulator.unpeeled.as_deref().unwrap_or(accumulator))
        {
            let history = &accumulator.current;
            let following = Read { iteration: &past + 1, ..history.clone() };
            let step = following.to_term().make_equality(&accumulator.next.replace_symbol(iteration.count, &past));
            let first = Read { iteration: Term::make_zero(), ..history.clone() };
            let recurrence = [
                Invariant::from_definition(
                    Purpose::History,
                    Formula::from_bool(true),
                    &first,
                    accumulator.initial.clone(),
                ),
                Invariant::new(Purpose::History, iteration.test_past_iteration(0), step).with_trigger(&following),
            ];
            if !self.add_lemmas(iteration, recurrence.map(|invariant| (invariant, Effort::Exact)).into()) {
                continue;
            }
            let Some(fold) = self.classify_fold(iteration, accumulator) else { continue };
            let (latest, earlier) = (history.to_term(), history.at_iteration(&past));
            let absorptions = match fold.operation {
                Operation::Bitwise(BitOp::Xor) | Operation::Add { wraps: true } => Vec::new(),
                Operation::Bitwise(_) => vec![fold.combine_values(&latest, &earlier).make_equality(&latest)],
                _ => vec![earlier.make_less_equal(&latest), earlier.make_greater_equal(&latest)],
            };
            let is_recorded = past.make_greater_equal(&Term::make_zero()).and(&past.make_less_equal(&count));
            for body in absorptions {
                self.add_lemmas(
                    iteration,
                    vec![(Invariant::new(Purpose::History, is_recorded.clone(), body), Effort::Exact)],
                );
            }
            let is_complete = |state: &&super::inference::LoopState| state.range.end <= iteration.get_position();
            let earlier_folds = self.loops.values().filter(is_complete).flat_map(|state| state.folds.clone());
            for old in earlier_folds.filter(|old| old.operation == fold.operation).collect_vec() {
                if fold.list_correspondences(&old).iter().any(|map| self.relate_folds(iteration, &fold, &old, map)) {
                    break;
                }
            }
            self.get_loop_mut(iteration.get_position()).folds.push(fold);
        }
    }

    fn classify_fold(&mut self, iteration: &Iteration, accumulator: &Accumulator) -> Option<Fold> {
        let current = accumulator.current.to_term();
        let get_other = |a: &Term, b: &Term| {
            [(a, b), (b, a)].into_iter().find(|pair| *pair.0 == current).map(|pair| pair.1.clone())
        };
        let (operation, element) =
            match (accumulator.find_increment(), accumulator.next.as_atom().map(|atom| atom.get_kind())) {
                (Some(increment), _) => (Operation::Add { wraps: accumulator.may_wrap() }, increment),
                (_, Some(AtomKind::Bitwise(op, a, b))) => (Operation::Bitwise(*op), get_other(a, b)?),
                (_, Some(AtomKind::Conditional(_, a, b))) => {
                    let grows = accumulator.next.make_greater_equal(&current);
                    let is_maximum = self.can_prove(iteration.range.end, &iteration.end.condition, &grows);
                    (if is_maximum { Operation::Maximum } else { Operation::Minimum }, get_other(a, b)?)
                }
                _ if accumulator.next.get_coefficient(std::slice::from_ref(current.as_atom()?)).is_one() => {
                    (Operation::Add { wraps: false }, &accumulator.next - &current)
                }
                _ => return None,
            };
        Some(Fold { history: accumulator.current.clone(), count: iteration.count, operation, element })
    }

    fn relate_folds(&mut self, iteration: &Iteration, new: &Fold, old: &Fold, map: &Correspondence) -> bool {
        let (count, old_count) = (iteration.get_count(), Term::from(old.count));
        let map_iteration = |iteration: &Term| iteration * map.direction + &map.shift;
        let is_executed = |iteration: &Term| {
            iteration.make_greater_equal(&Term::make_zero()).and(&iteration.make_less_than(&old_count))
        };
        let map_element = |element: &Term| substitute_bare_count(element, old, &map_iteration(&count)) * map.sign;
        let difference = new.extract_polynomial() - map_element(&old.extract_polynomial()) + map.offset;
        let is_same = new.element.make_equality(&(map_element(&old.element) + &difference));
        let context = iteration.end.condition.and(&is_executed(&map_iteration(&count)));
        let mut starts = (0..=MAX_LEADING_ITERATIONS).map(Term::from_constant);
        let Some(start) = starts.find(|start| {
            self.can_prove(iteration.range.end, &context.and(&count.make_greater_equal(start)), &is_same)
        }) else {
            return false;
        };
        // Only a constant difference keeps the relation linear.
        let Some(difference) = difference.as_constant() else { return false };
        let past = make_bound_variable(0);
        let [old_start, old_end] = match map.direction {
            1 => [map_iteration(&start), map_iteration(&past)],
            _ => [map_iteration(&past) + 1, map_iteration(&start) + 1],
        };
        let is_recorded = old_start.make_greater_equal(&Term::make_zero()).and(&old_end.make_less_equal(&old_count));
        let guard = start.make_less_equal(&past).and(&past.make_less_equal(&count)).and(&is_recorded);
        let [old_start, old_end] =
            [old_start, old_end].map(|at| old.history.at_iteration(&at).scale_coefficients(&Int::from(map.sign)));
        let extra = (&past - &start).scale_coefficients(&difference);
        let latest = Read { iteration: past.clone(), ..new.history.clone() };
        let [left, right] = [(latest.to_term(), old_start), (new.history.at_iteration(&start) + extra, old_end)]
            .map(|(a, b)| new.combine_values(&a, &b));
        let invariant = Invariant::new(Purpose::History, guard, left.make_equality(&right)).with_trigger(&latest);
        self.add_lemmas(iteration, vec![(invariant, Effort::Exact)])
    }
}

/// Returns what `element` of `fold` is in `iteration`. The arrays that the fold's loop modifies keep their last contents.
fn substitute_bare_count(element: &Term, fold: &Fold, iteration: &Term) -> Term {
    super::symbols::replace_unknowns(element, &|unknown| match unknown {
        super::symbols::Unknown::Symbol(symbol) => (*symbol == fold.count).then(|| iteration.clone()),
        super::symbols::Unknown::Read(read) => {
            let is_modified = read.index.is_some() && read.is_history_of(fold.history.sequence.position);
            is_modified.then(|| read.at_iteration(&fold.count.into()))
        }
    })
}
