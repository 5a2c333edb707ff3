//! Plain SMT terms over integers and arrays, for the kernel and for certificates. They share no simplification with
//! `algebra`: products are not expanded, and comparisons are not normalized.
//!
//! Terms are hash-consed per thread, so equal terms have equal handles.

mod arithmetic;
mod bits;
mod import;
mod logic;
mod script;
mod solver;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;

pub use import::Importer;
use rustc_hash::{FxHashMap, FxHashSet};
pub use script::{Script, format_certificate};
pub use solver::{Answer, Model, Solver};

pub use crate::algebra::{BitOp, Int, Interval};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Term(u32, PhantomData<Rc<Node>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sort {
    Boolean,
    Integer,
    /// From integers to integers.
    Array,
}

/// An uninterpreted function of integers, or a constant if it has no operands.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    pub name: Rc<str>,
    pub sort: Sort,
    /// The range of the results, which every query assumes. It is not empty.
    pub bounds: Interval,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    /// A constant, plus each operand times its coefficient.
    Sum(Int, Vec<Int>),
    Multiply,
    /// Euclidean division, as in SMT-LIB.
    Divide,
    Modulo,
    /// Uninterpreted for the solver, apart from its bounds; likewise `Bitwise`.
    PowerOfTwo,
    Bitwise(BitOp),
    IsZero,
    IsAtMostZero,
    Not,
    /// True if it has no operands.
    And,
    IfThenElse,
    Select,
    Store,
    ZeroArray,
    Apply(Function),
    /// An integer that is replaced before the term reaches a solver.
    Placeholder(u32),
}

#[derive(Debug)]
pub struct Node {
    pub operator: Operator,
    pub operands: Vec<Term>,
    pub sort: Sort,
    /// Contains the value of an integer term under every interpretation.
    pub bounds: Interval,
}

#[derive(Default)]
struct TermTable {
    nodes: Vec<Rc<Node>>,
    handles: FxHashMap<(Operator, Vec<Term>), Term>,
}

thread_local! {
    static TERMS: RefCell<TermTable> = RefCell::default();
}

impl Term {
    fn intern(operator: Operator, operands: Vec<Self>) -> Self {
        let key = (operator, operands);
        if let Some(term) = TERMS.with_borrow(|table| table.handles.get(&key).copied()) {
            return term;
        }
        let (operator, operands) = key.clone();
        let sort = match &operator {
            Operator::IsZero | Operator::IsAtMostZero | Operator::Not | Operator::And => Sort::Boolean,
            Operator::Store | Operator::ZeroArray => Sort::Array,
            Operator::IfThenElse => operands[1].get_node().sort,
            Operator::Apply(Function { name, sort, bounds }) => {
                // Every query assumes the range, so an empty one would prove any goal.
                assert!(!bounds.is_empty(), "the range of `{name}` is empty");
                *sort
            }
            _ => Sort::Integer,
        };
        let bounds = arithmetic::compute_bounds(&operator, &operands);
        TERMS.with_borrow_mut(|table| {
            let term = Self(table.nodes.len() as u32, PhantomData);
            table.nodes.push(Rc::new(Node { operator, operands, sort, bounds }));
            table.handles.insert(key, term);
            term
        })
    }

    pub fn get_node(self) -> Rc<Node> {
        TERMS.with_borrow(|table| table.nodes[self.0 as usize].clone())
    }

    /// Applies `operator` to `operands`, with the simplifications of its constructor.
    pub fn from_parts(operator: &Operator, operands: &[Self]) -> Self {
        match (operator, operands) {
            (Operator::Sum(constant, coefficients), _) => {
                Self::make_sum(constant.clone(), operands.iter().copied().zip(coefficients.iter().cloned()))
            }
            (Operator::Multiply, &[a, b]) => a * b,
            (Operator::Divide, &[a, b]) => a.make_quotient(b),
            (Operator::Modulo, &[a, b]) => a.make_modulo(b),
            (Operator::PowerOfTwo, &[exponent]) => exponent.make_power_of_two(),
            (Operator::Bitwise(op), &[a, b]) => Self::make_bitwise(*op, a, b),
            (Operator::IsZero, &[a]) => a.make_equal(0),
            (Operator::IsAtMostZero, &[a]) => a.make_at_most(0),
            (Operator::Not, &[a]) => !a,
            (Operator::And, _) => Self::make_conjunction(operands.iter().copied()),
            (Operator::IfThenElse, &[condition, a, b]) => condition.select_term(a, b),
            _ => Self::intern(operator.clone(), operands.to_vec()),
        }
    }

    /// Applies the function that `name`, `sort` and `bounds` together identify.
    pub fn make_application(name: &str, sort: Sort, bounds: Interval, operands: &[Self]) -> Self {
        Self::intern(Operator::Apply(Function { name: name.into(), sort, bounds }), operands.to_vec())
    }

    pub fn make_symbol(name: &str, bounds: Interval) -> Self {
        Self::make_application(name, Sort::Integer, bounds, &[])
    }

    /// Returns the distinct subterms of `roots`, each after its operands.
    pub fn collect_subterms(roots: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let (mut pending, mut visited) = (Vec::from_iter(roots), FxHashSet::default());
        while let Some(term) = pending.pop() {
            if visited.insert(term) {
                pending.extend(&term.get_node().operands);
            }
        }
        let mut subterms = Vec::from_iter(visited);
        subterms.sort_unstable();
        subterms
    }

    /// Rebuilds `roots` from the leaves. `replace` receives each subterm and its rebuilt operands, and may replace it.
    pub fn substitute_all(roots: &[Self], mut replace: impl FnMut(Self, &[Self]) -> Option<Self>) -> Vec<Self> {
        let mut results = FxHashMap::<Self, Self>::default();
        for term in Self::collect_subterms(roots.iter().copied()) {
            let node = term.get_node();
            let operands: Vec<_> = node.operands.iter().map(|operand| results[operand]).collect();
            let rebuild = || if operands == node.operands { term } else { Self::from_parts(&node.operator, &operands) };
            results.insert(term, replace(term, &operands).unwrap_or_else(rebuild));
        }
        roots.iter().map(|root| results[root]).collect()
    }

    /// Returns what a solver must assume about the uninterpreted subterms of `assertions`.
    fn collect_axioms(assertions: &[Self]) -> Vec<Self> {
        let mut axioms = Vec::new();
        for term in Self::collect_subterms(assertions.iter().copied()) {
            let node = term.get_node();
            if node.get_function().is_some() {
                // `make_at_most` would simplify these to true.
                let excesses =
                    [node.bounds.low.clone().map(|low| -term + low), node.bounds.high.clone().map(|high| term - high)];
                axioms.extend(
                    excesses.into_iter().flatten().map(|excess| Self::intern(Operator::IsAtMostZero, vec![excess])),
                );
            }
        }
        axioms
    }
}

impl Node {
    /// Returns the uninterpreted function that represents the operator for a solver, if there is one.
    fn get_function(&self) -> Option<Function> {
        let name = match &self.operator {
            Operator::Apply(function) => return Some(function.clone()),
            Operator::PowerOfTwo => "power_of_two".into(),
            Operator::Bitwise(op) => format!("bitwise_{op:?}").to_lowercase(),
            Operator::Placeholder(index) => format!("placeholder_{index}"),
            _ => return None,
        };
        // The empty range distinguishes these from each function of `make_application`.
        Some(Function { name: name.into(), sort: Sort::Integer, bounds: Interval::new(1, 0) })
    }
}

impl std::fmt::Debug for Term {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&Script::default().format_term(*self))
    }
}
