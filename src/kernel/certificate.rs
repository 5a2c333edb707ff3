//! Certificates, and the state that their formulas may mention.
//!
//! A *template* is a plain term whose only unknowns are the placeholders of [`Observable`]s.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use crate::ir::{Expr, Failure, Graph, Node, ObjectId, Program, VarId};
use crate::smt::plain::{Operator, Term};

/// A failure that the operation at a node may cause. A leak belongs to the allocation.
pub type Check = (Node, Failure);

/// Claims that each failure which the property observes, other than those in `unproved`, is unreachable.
#[derive(Clone)]
pub struct Certificate {
    pub unproved: BTreeSet<Check>,
    pub argument: Argument,
}

#[derive(Clone)]
pub enum Argument {
    /// A template over [`Side::Source`] variables for each cut point. Each cycle must contain a cut point.
    Induction(BTreeMap<Node, Term>),
    Annotation(Annotation),
    /// No execution has more iterations than this in one loop nest.
    Unwinding(usize),
    /// The program has only one execution, which ends within this many steps.
    Execution(u64),
    Simulation(Box<Simulation>),
}

/// Quantified loop invariants for a program without memory, whose loops are entered only at their heads.
///
/// In its templates, [`Observable::Variable`] and [`Observable::Element`] are the values at the start of the program.
#[derive(Clone, Default)]
pub struct Annotation {
    pub loops: BTreeMap<Node, LoopAnnotation>,
    pub instances: BTreeMap<Goal, Vec<Instance>>,
}

#[derive(Clone, Default)]
pub struct LoopAnnotation {
    pub max_count: Option<u64>,
    /// The value of a scalar at the head, which replaces the latest entry of its history.
    pub values: BTreeMap<VarId, Term>,
    pub invariants: Vec<Term>,
}

/// A verification condition. For a loop it is about the invariant with an index, or else about the count and the values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Goal {
    Check(Node),
    Entry(Node, Option<usize>),
    Step(Node, Option<usize>),
}

/// The invariant `index` of the loop at `head`, with `values` for its bound variables.
#[derive(Clone)]
pub struct Instance {
    pub head: Node,
    pub index: usize,
    pub values: Vec<Term>,
}

/// Shows that the target, a program without memory, matches each step of the source or reaches a failure that
/// `certificates` exclude. Regions and slices are checked in this way.
#[derive(Clone, Default)]
pub struct Simulation {
    /// Starts with the variables of the source.
    pub program: Program,
    pub graph: Graph,
    pub certificates: Vec<Certificate>,
    /// A source node without a position must be unreachable.
    pub positions: BTreeMap<Node, Position>,
    /// The part of the relation that holds at every position.
    pub relation: Vec<Conjunct>,
    /// The value to choose for a target variable, at the start and wherever it gets an arbitrary one. The default is the
    /// value of the same variable in the source, or else 0.
    pub variable_witnesses: BTreeMap<VarId, Witness>,
    /// Takes precedence over `variable_witnesses` at a node of the target.
    pub node_witnesses: BTreeMap<Node, Witness>,
    /// The objects that a pointer with several possible objects is resolved against.
    pub objects: Vec<ObjectId>,
}

/// Where the target is, and how the two states are related, when the source is at some node.
#[derive(Clone)]
pub struct Position {
    pub node: Node,
    /// If true, the target does not move while the source takes its step.
    pub is_stuttering: bool,
    pub relation: Vec<Conjunct>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Conjunct {
    /// A Boolean template. It holds for all values of [`Observable::Index`].
    Formula(Term),
    /// A placeholder equals a template. The first definition of a placeholder is substituted for it.
    Definition(Term, Term),
}

#[derive(Clone)]
pub enum Witness {
    /// A template over the source after its step and the current target. For an array, the element at
    /// [`Observable::Index`].
    Template(Term),
    /// An expression over the source before its step.
    Expression(Expr),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    Source,
    Target,
}

/// A way to read the bytes at an offset. Bytes that are not a stored pointer or zeros have an unknown object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum View {
    /// An unsigned integer of this many bytes.
    Unsigned(u8),
    PointerObject,
    PointerOffset,
}

/// An integer that depends on the state. Memory belongs to the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Observable {
    /// The value of an integer, or the offset of a pointer.
    Variable(Side, VarId),
    /// The object of a pointer.
    Object(VarId),
    /// Its operand is the index.
    Element(Side, VarId),
    Size(ObjectId),
    /// 0 or 1; 0 means that the site's latest object is not live.
    MayBeLive(ObjectId),
    IsProtected(ObjectId),
    /// Its operand is the offset.
    Contents(ObjectId, View),
    Index,
    /// The number of iterations that the loop with this head has completed.
    Count(Node),
    /// The value at a loop's head. Its operands are the iteration and, for an array, the index.
    History(Node, VarId),
    /// The arbitrary value that the node assigns, with the same operands. Outside all loops the iteration is 0.
    Choice(Node, VarId),
    /// A universally quantified variable of an annotation.
    Bound(usize),
}

thread_local! {
    static OBSERVABLES: RefCell<(Vec<Observable>, FxHashMap<Observable, u32>)> = RefCell::default();
}

impl Observable {
    pub fn make_placeholder(self, operands: &[Term]) -> Term {
        let index = OBSERVABLES.with_borrow_mut(|(observables, indices)| {
            *indices.entry(self).or_insert_with(|| {
                observables.push(self);
                observables.len() as u32 - 1
            })
        });
        Term::from_parts(&Operator::Placeholder(index), operands)
    }

    pub fn to_term(self) -> Term {
        self.make_placeholder(&[])
    }

    pub fn from_placeholder(term: Term) -> Option<Self> {
        let Operator::Placeholder(index) = term.get_node().operator else { return None };
        OBSERVABLES.with_borrow(|(observables, _)| observables.get(index as usize).copied())
    }

    /// Returns the observables of `terms`, or `None` unless they are templates.
    pub(super) fn collect_all(terms: impl IntoIterator<Item = Term>) -> Option<Vec<Self>> {
        let mut observables = Vec::new();
        for term in Term::collect_subterms(terms) {
            match term.get_node().operator {
                Operator::Apply(_) => return None,
                Operator::Placeholder(_) => observables.push(Self::from_placeholder(term)?),
                _ => {}
            }
        }
        Some(observables)
    }
}

/// Replaces each placeholder of `template` by the result of `read` for its observable and its operands.
pub(super) fn instantiate_template(template: Term, mut read: impl FnMut(Observable, &[Term]) -> Term) -> Term {
    Term::substitute_all(&[template], |term, operands| Some(read(Observable::from_placeholder(term)?, operands)))[0]
}
