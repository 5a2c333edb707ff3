//! One iteration of a loop from an arbitrary count, and how a fact about it becomes a fact about all past iterations.

use std::ops::Range;

use super::Analysis;
use super::simplification::Simplifier;
use super::state::State;
use super::symbols::{Origin, Read, Unknown, get_counted_loop, make_bound_variable, replace_unknowns};
use crate::algebra::{Formula, Interval, Role, Symbol, Syntax, Term};
use crate::ir::Program;

pub struct Iteration {
    /// The positions of the loop.
    pub range: Range<usize>,
    pub count: Symbol,
    pub entry: State,
    /// The state at the head, and after the back edge.
    pub start: State,
    pub end: State,
}

/// What a scalar of a past iteration becomes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PastScalars {
    History,
    Current,
    Entry,
}

/// An iteration that `Iteration::generalize` turns into the current one.
pub fn make_latest_iteration() -> Term {
    Symbol::new(Role::Current, 0, &Interval::UNBOUNDED).into()
}

/// Returns `syntax` after the ghosts of the loop at `position` have recorded `state` as iteration `count`.
pub fn record_visit<S: Syntax>(syntax: &S, program: &Program, position: usize, count: &Term, state: &State) -> S {
    replace_unknowns(syntax, &|unknown| match unknown {
        Unknown::Symbol(symbol) => (get_counted_loop(*symbol) == Some(position)).then(|| count.clone()),
        Unknown::Read(read) => read.is_history_of(position).then(|| {
            let is_recorded = read.iteration.make_equality(count);
            Term::make_conditional(&is_recorded, &state.evaluate_read(program, read), &read.to_term())
        }),
    })
}

impl Iteration {
    pub fn get_position(&self) -> usize {
        self.range.start
    }

    pub fn get_count(&self) -> Term {
        self.count.into()
    }

    /// States that the bound variable `index` is a past iteration.
    pub fn test_past_iteration(&self, index: usize) -> Formula {
        let iteration = make_bound_variable(index);
        iteration.make_greater_equal(&Term::make_zero()).and(&iteration.make_less_than(&self.get_count()))
    }

    pub fn test_after_first_iteration(&self) -> Formula {
        self.get_count().make_greater_equal(&Term::from_constant(1))
    }

    /// Restates `syntax` for the iteration `past`. The arrays keep their current contents.
    pub fn generalize_expression<S: Syntax>(
        &self,
        program: &Program,
        syntax: &S,
        past: &Term,
        scalars: PastScalars,
    ) -> S {
        replace_unknowns(syntax, &|unknown| match unknown {
            Unknown::Symbol(symbol) if Term::from(*symbol) == make_latest_iteration() => Some(self.get_count()),
            Unknown::Symbol(symbol) => (*symbol == self.count).then(|| past.clone()),
            Unknown::Read(read) if !read.is_history_of(self.get_position()) => None,
            Unknown::Read(read) => {
                let is_latest = read.index.is_some() || read.iteration == self.get_count();
                match scalars {
                    _ if is_latest => Some(read.at_iteration(&self.get_count())),
                    PastScalars::History => None,
                    PastScalars::Current => Some(read.at_iteration(&self.get_count())),
                    PastScalars::Entry => Some(self.entry.evaluate_read(program, read)),
                }
            }
        })
    }

    pub fn restate_for_entry<S: Syntax>(&self, program: &Program, syntax: &S) -> S {
        record_visit(syntax, program, self.get_position(), &Term::make_zero(), &self.entry)
    }

    /// Whether `syntax` depends on the iteration other than by its count.
    pub fn has_varying_read(&self, syntax: &impl Syntax) -> bool {
        let is_varying = |read: &Read| !super::symbols::is_rigid(&read.to_term(), self.get_position());
        super::symbols::collect_reads(syntax).iter().any(is_varying)
    }
}

impl<'a> Analysis<'a> {
    pub fn make_body_simplifier(&mut self, iteration: &Iteration) -> Simplifier<'_, 'a> {
        self.make_simplifier(iteration.get_position(), iteration.range.end)
    }

    /// Simplifies `term` for the executions that reach the back edge.
    pub fn simplify_at_end(&mut self, iteration: &Iteration, term: &Term) -> Term {
        self.make_body_simplifier(iteration).simplify_term(term, &iteration.end.condition)
    }

    /// Whether the kernel allows `syntax` in an invariant of the loop at `position`.
    pub fn is_in_scope(&self, syntax: &impl Syntax, position: usize) -> bool {
        syntax.collect_atoms().iter().all(|atom| match Read::from_atom(atom).map(|read| read.sequence) {
            Some(sequence) if sequence.origin == Origin::Choice && sequence.position >= position => {
                self.order.find_innermost_head(self.order.nodes[sequence.position]) == Some(self.order.nodes[position])
            }
            Some(sequence) => sequence.position <= position,
            None => atom.as_symbol().and_then(get_counted_loop).is_none_or(|other| other <= position),
        })
    }
}
