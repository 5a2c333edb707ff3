//! The state of a simulation before a step: symbols for the observables, constrained by the relation.

use std::cell::RefCell;

use rustc_hash::{FxHashMap, FxHashSet};

use super::certificate::{Conjunct, Observable, Side, View, instantiate_template};
use super::subject::{Slot, Subject, get_value_range};
use crate::ir::IntType;
use crate::smt::plain::{Int, Interval, Operator, Sort, Term};

/// Each conjunct of a relation, with its observables.
pub type Relation<'a> = Vec<(Conjunct, &'a [Observable])>;

/// The first definition of each placeholder in a relation.
pub type Definitions = FxHashMap<Term, Term>;

pub struct Valuation<'a> {
    source: &'a Subject<'a>,
    target: &'a Subject<'a>,
    definitions: [&'a Definitions; 2],
    values: RefCell<FxHashMap<Term, Term>>,
    /// The observables that have been read. Conjuncts without any of them are irrelevant.
    observed: RefCell<FxHashSet<Observable>>,
    /// What the ranges of the observables imply for the terms that have been returned.
    range_facts: RefCell<Vec<Term>>,
}

pub fn collect_definitions(relation: &Relation) -> Definitions {
    let get_definition = |(conjunct, _): &(Conjunct, _)| match *conjunct {
        Conjunct::Definition(placeholder, value) => Some((placeholder, value)),
        Conjunct::Formula(_) => None,
    };
    relation.iter().rev().filter_map(get_definition).collect()
}

pub fn make_index_symbol() -> Term {
    Term::make_symbol("index", Interval::UNBOUNDED)
}

impl<'a> Valuation<'a> {
    pub fn new(source: &'a Subject, target: &'a Subject, definitions: [&'a Definitions; 2]) -> Self {
        let (values, observed, range_facts) = Default::default();
        Self { source, target, definitions, values, observed, range_facts }
    }

    pub fn get_subject(&self, side: Side) -> &'a Subject<'a> {
        if side == Side::Source { self.source } else { self.target }
    }

    pub fn get_range(&self, observable: Observable) -> Interval {
        match observable {
            Observable::Variable(side, id) | Observable::Element(side, id) => {
                get_value_range(self.get_subject(side).program.get_variable(id).ty)
            }
            Observable::Size(_) => IntType::UNSIGNED_LONG_LONG.get_range(),
            Observable::MayBeLive(_) | Observable::IsProtected(_) => Interval::new(0, 1),
            Observable::Contents(_, View::Unsigned(size)) => {
                Interval::new(0, (Int::ONE << (8 * usize::from(size))) - 1)
            }
            _ => Interval::UNBOUNDED,
        }
    }

    /// Returns an unconstrained value of `observable`. Symbols with different `version`s are independent.
    pub fn make_symbol(&self, observable: Observable, operands: &[Term], version: &str) -> Term {
        match observable {
            Observable::Variable(side, id) => self.get_subject(side).make_symbol(Slot::Value(id), &format!("{side:?}")),
            Observable::Element(side, id) => {
                Term::from_parts(&Operator::Select, &[self.read_slot(side, Slot::Value(id)), operands[0]])
            }
            Observable::Index => make_index_symbol(),
            _ => {
                let name = format!("{observable:?} {version}");
                Term::make_application(&name, Sort::Integer, self.get_range(observable), operands)
            }
        }
    }

    pub fn read_observable(&self, observable: Observable, operands: &[Term]) -> Term {
        let placeholder = observable.make_placeholder(operands);
        if let Some(value) = self.values.borrow().get(&placeholder) {
            return *value;
        }
        self.observed.borrow_mut().insert(observable);
        let mut value = self.make_symbol(observable, operands, "");
        // A cyclic definition then reads the symbol.
        self.values.borrow_mut().insert(placeholder, value);
        if let Some(definition) = self.definitions.iter().find_map(|definitions| definitions.get(&placeholder)) {
            value = self.instantiate_template(*definition);
            self.values.borrow_mut().insert(placeholder, value);
        }
        self.range_facts.borrow_mut().push(value.make_range_test(&self.get_range(observable)));
        value
    }

    pub fn read_slot(&self, side: Side, slot: Slot) -> Term {
        match slot {
            Slot::Value(id) if self.get_subject(side).is_array(id) => {
                self.observed.borrow_mut().insert(Observable::Element(side, id));
                self.get_subject(side).make_symbol(slot, &format!("{side:?}"))
            }
            Slot::Value(id) => self.read_observable(Observable::Variable(side, id), &[]),
            Slot::Object(id) => self.read_observable(Observable::Object(id), &[]),
        }
    }

    pub fn instantiate_template(&self, template: Term) -> Term {
        instantiate_template(template, |observable, operands| self.read_observable(observable, operands))
    }

    /// Returns the conjuncts of `relation` that are connected to the observables read so far, and the range facts.
    pub fn collect_premises(&self, mut relation: Relation) -> Vec<Term> {
        let mut premises = Vec::new();
        loop {
            let is_relevant = |(_, observables): &mut (_, &[Observable])| {
                observables.iter().any(|other| *other != Observable::Index && self.observed.borrow().contains(other))
            };
            let relevant: Vec<_> = relation.extract_if(.., is_relevant).collect();
            if relevant.is_empty() {
                return [premises, self.range_facts.borrow().clone()].concat();
            }
            for (conjunct, _) in relevant {
                premises.push(self.instantiate_template(conjunct.to_formula()));
                // A read at another operand that turns out to be equal uses the symbol.
                if let Conjunct::Definition(placeholder, _) = conjunct
                    && let (Some(observable), [operand]) =
                        (Observable::from_placeholder(placeholder), &placeholder.get_node().operands[..])
                {
                    let symbol = self.make_symbol(observable, &[self.instantiate_template(*operand)], "");
                    premises.push(symbol.make_equal(self.instantiate_template(placeholder)));
                }
            }
        }
    }
}

impl Conjunct {
    pub(super) fn to_formula(self) -> Term {
        match self {
            Self::Formula(formula) => formula,
            Self::Definition(placeholder, value) => placeholder.make_equal(value),
        }
    }
}
