//! Symbolic states, in which the contents of an array are a chain of updates.

use std::collections::BTreeMap;
use std::rc::Rc;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::symbols::{Origin, Read, Sequence};
use crate::algebra::{Formula, Syntax, Term};
use crate::ir::{Program, VarId};

pub enum ArrayTerm {
    Zeros,
    /// Arbitrary contents; the read has no index yet. After a loop, `previous` is what the loop started with.
    Symbol {
        read: Read,
        previous: Option<Rc<ArrayTerm>>,
    },
    Store {
        previous: Rc<ArrayTerm>,
        index: Term,
        value: Term,
    },
    Conditional(Formula, Rc<ArrayTerm>, Rc<ArrayTerm>),
}

#[derive(Clone)]
pub struct State {
    pub condition: Formula,
    /// The part of `condition` that held when the last loop ended.
    pub exit_condition: Formula,
    pub scalars: BTreeMap<VarId, Term>,
    pub arrays: BTreeMap<VarId, Rc<ArrayTerm>>,
}

impl ArrayTerm {
    pub fn read_element(&self, index: &Term) -> Term {
        self.read_with_cache(index, &mut FxHashMap::default())
    }

    fn read_with_cache(&self, at: &Term, cache: &mut FxHashMap<*const Self, Term>) -> Term {
        if let Some(element) = cache.get(&std::ptr::from_ref(self)) {
            return element.clone();
        }
        let element = match self {
            Self::Zeros => Term::make_zero(),
            Self::Symbol { read, .. } => Read { index: Some(at.clone()), ..read.clone() }.to_term(),
            Self::Store { index, value, .. } if index == at => value.clone(),
            Self::Store { previous, index, value } => {
                Term::make_conditional(&index.make_equality(at), value, &previous.read_with_cache(at, cache))
            }
            Self::Conditional(condition, then, otherwise) => Term::make_conditional(
                condition,
                &then.read_with_cache(at, cache),
                &otherwise.read_with_cache(at, cache),
            ),
        };
        cache.insert(self, element.clone());
        element
    }

    /// Returns the contents before the last sequence of stores, and the indices of those stores.
    pub fn split_stores(&self) -> (&Self, Vec<&Term>) {
        let (mut base, mut indices) = (self, Vec::new());
        while let Self::Store { previous, index, .. } = base {
            indices.push(index);
            base = previous;
        }
        (base, indices)
    }

    /// Returns the arbitrary contents from which stores and conditionals lead to these.
    pub fn list_bases(&self) -> Vec<&Read> {
        let (mut pending, mut visited, mut bases) = (vec![self], FxHashSet::default(), Vec::new());
        while let Some(contents) = pending.pop() {
            match contents {
                _ if !visited.insert(std::ptr::from_ref(contents)) => {}
                Self::Zeros => {}
                Self::Symbol { read, .. } => bases.push(read),
                Self::Store { previous, .. } => pending.push(previous),
                Self::Conditional(_, then, otherwise) => pending.extend([&**then, otherwise]),
            }
        }
        bases
    }

    /// Returns the updates that lead from `start` to these contents, each once.
    pub fn list_updates<'a>(&'a self, start: &Self) -> Vec<&'a Self> {
        let (mut pending, mut updates) = (vec![self], Vec::<&Self>::new());
        while let Some(update) = pending.pop() {
            if std::ptr::eq(update, start) || updates.iter().any(|other| std::ptr::eq(*other, update)) {
                continue;
            }
            updates.push(update);
            match update {
                Self::Zeros | Self::Symbol { previous: None, .. } => {}
                Self::Symbol { previous: Some(previous), .. } | Self::Store { previous, .. } => pending.push(previous),
                Self::Conditional(_, then, otherwise) => pending.extend([&**then, otherwise]),
            }
        }
        updates
    }
}

pub fn make_read(program: &Program, origin: Origin, position: usize, variable: VarId, iteration: Term) -> Read {
    let range = program.get_variable(variable).ty.get_range();
    Read { sequence: Sequence { origin, position, variable }, iteration, index: None, range }
}

impl State {
    pub fn make_unconstrained() -> Self {
        let condition = Formula::from_bool(true);
        Self { exit_condition: condition.clone(), condition, scalars: BTreeMap::new(), arrays: BTreeMap::new() }
    }

    pub fn get_scalar(&self, program: &Program, variable: VarId) -> Term {
        self.scalars.get(&variable).cloned().unwrap_or_else(|| program.get_term(variable))
    }

    /// `term` is over the variables of `program`.
    pub fn evaluate_term(&self, program: &Program, term: &Term) -> Term {
        term.substitute_symbols(|symbol| Some(self.get_scalar(program, VarId::from_symbol(symbol)?)))
    }

    pub fn get_array(&self, program: &Program, variable: VarId) -> Rc<ArrayTerm> {
        self.arrays.get(&variable).cloned().unwrap_or_else(|| {
            let read = make_read(program, Origin::Initial, 0, variable, Term::make_zero());
            Rc::new(ArrayTerm::Symbol { read, previous: None })
        })
    }

    /// Returns the value that the variable of `read`, or its element, has in this state.
    pub fn evaluate_read(&self, program: &Program, read: &Read) -> Term {
        match &read.index {
            Some(index) => self.get_array(program, read.sequence.variable).read_element(index),
            None => self.get_scalar(program, read.sequence.variable),
        }
    }

    /// Gives the variable of `read` that value, or those contents.
    pub fn assign_read(&mut self, program: &Program, read: Read) {
        let variable = read.sequence.variable;
        if program.get_variable(variable).length.is_none() {
            self.scalars.insert(variable, read.to_term());
            return;
        }
        let previous = (read.sequence.origin == Origin::History).then(|| self.get_array(program, variable));
        self.arrays.insert(variable, Rc::new(ArrayTerm::Symbol { read, previous }));
    }

    /// Joins two states whose conditions exclude each other. A scalar that is not live keeps one of its values.
    pub fn merge_with(mut self, other: Self, program: &Program, is_live: impl Fn(VarId) -> bool) -> Self {
        let [own, others] =
            [(&self, &other), (&other, &self)].map(|(a, b)| a.condition.remove_shared_conjuncts(&b.condition));
        let arm = own.get_conjuncts().iter().find(|conjunct| others.get_conjuncts().contains(&conjunct.not()));
        let selector = arm.unwrap_or(&own);
        for variable in self.scalars.keys().merge(other.scalars.keys()).dedup().copied().collect_vec() {
            let [a, b] = [&self, &other].map(|state| state.get_scalar(program, variable));
            if a != b && is_live(variable) {
                self.scalars.insert(variable, Term::make_conditional(selector, &a, &b));
            }
        }
        for variable in self.arrays.keys().merge(other.arrays.keys()).dedup().copied().collect_vec() {
            let [a, b] = [&self, &other].map(|state| state.get_array(program, variable));
            if !Rc::ptr_eq(&a, &b) {
                self.arrays.insert(variable, Rc::new(ArrayTerm::Conditional(selector.clone(), a, b)));
            }
        }
        self.condition = self.condition.or(&other.condition);
        if self.exit_condition != other.exit_condition {
            self.exit_condition = self.condition.clone();
        }
        self
    }
}
