//! The factors of polynomials: symbols and non-polynomial operations.

use std::cell::RefCell;
use std::cmp::Ordering;
use std::fmt;

use super::intern::{InternTable, Interned};
use super::{Formula, Int, Interval, Term};

/// The kind of value that a symbol denotes. Each role is a separate namespace for `Symbol::index`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Role {
    Variable,
    Input,
    /// The initial value of a variable declared without an initializer.
    Indeterminate,
    /// The value of a variable in an arbitrary later iteration of a loop.
    Current,
    Count,
    Auxiliary,
}

/// An integer unknown. The range `low..=high` is part of its identity and is assumed at every occurrence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Symbol {
    pub role: Role,
    pub index: u32,
    pub low: Option<i128>,
    pub high: Option<i128>,
}

impl Symbol {
    /// A bound of `range` that does not fit in `i128` is stored as `None` (unbounded).
    pub fn new(role: Role, index: u32, range: &Interval) -> Self {
        let [low, high] =
            [&range.low, &range.high].map(|bound| bound.as_ref().and_then(|bound| i128::try_from(bound).ok()));
        Self { role, index, low, high }
    }

    pub fn get_range(&self) -> Interval {
        Interval { low: self.low.map(Int::from), high: self.high.map(Int::from) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BitOp {
    And,
    Or,
    Xor,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum AtomKind {
    Symbol(Symbol),
    /// Euclidean division, which rounds down for a positive divisor. The result is unspecified for a divisor of 0.
    Quotient(Term, Term),
    /// The non-negative remainder of `Quotient`.
    Modulo(Term, Term),
    Conditional(Formula, Term, Term),
    /// A bitwise operation on two's complement integers of unbounded width.
    Bitwise(BitOp, Term, Term),
    /// An uninterpreted function application: the function ID, the arguments and the range of the result.
    Application(u64, Vec<Term>, Interval),
}

impl AtomKind {
    /// Computes the range of the atom, with `term_bounds` giving the range of each operand.
    pub fn compute_bounds(&self, term_bounds: &mut impl FnMut(&Term) -> Interval) -> Interval {
        match self {
            Self::Symbol(symbol) => symbol.get_range(),
            Self::Quotient(a, b) => Some(term_bounds(b))
                .filter(|b| b.is_at_least(1))
                .map_or(Interval::UNBOUNDED, |b| term_bounds(a).divide_interval(&b)),
            Self::Modulo(a, b) => {
                let (a, b) = (term_bounds(a), term_bounds(b));
                if !b.is_at_least(1) {
                    return Interval::UNBOUNDED;
                }
                let remainder_range = Interval { low: Some(Int::ZERO), high: b.high.map(|high| high - 1) };
                if a.is_at_least(0) {
                    remainder_range.compute_meet(&Interval { low: None, high: a.high })
                } else {
                    remainder_range
                }
            }
            Self::Conditional(_, a, b) => term_bounds(a).compute_join(&term_bounds(b)),
            Self::Bitwise(op, a, b) => term_bounds(a).compute_bitwise_bounds(*op, &term_bounds(b)),
            Self::Application(_, _, range) => range.clone(),
        }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Atom(Interned<AtomKind, Interval>);

thread_local! {
    static ATOMS: RefCell<InternTable<AtomKind, Interval>> = RefCell::default();
}

impl Atom {
    pub(super) fn new(kind: AtomKind) -> Self {
        Self(
            ATOMS.with_borrow_mut(|atoms| {
                atoms.intern_value(kind, |kind| kind.compute_bounds(&mut Term::compute_bounds))
            }),
        )
    }

    pub fn get_kind(&self) -> &AtomKind {
        &self.0.kind
    }

    pub fn get_bounds(&self) -> &Interval {
        &self.0.derived
    }

    pub fn as_symbol(&self) -> Option<Symbol> {
        if let AtomKind::Symbol(symbol) = self.get_kind() { Some(*symbol) } else { None }
    }
}

impl Ord for Atom {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self.get_kind(), other.get_kind()) {
            _ if self == other => Ordering::Equal,
            (AtomKind::Symbol(a), AtomKind::Symbol(b)) => a.cmp(b),
            (AtomKind::Symbol(_), _) => Ordering::Less,
            (_, AtomKind::Symbol(_)) => Ordering::Greater,
            // Break ties, so that distinct atoms with colliding digests never compare equal.
            (a, b) => self
                .0
                .digest
                .cmp(&other.0.digest)
                .then_with(|| format!("{a:?}").cmp(&format!("{b:?}")))
                .then_with(|| std::ptr::from_ref(a).cmp(&std::ptr::from_ref(b))),
        }
    }
}

impl PartialOrd for Atom {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Debug for Atom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.get_kind() {
            AtomKind::Symbol(symbol) => {
                write!(f, "{}{}", ["v", "in", "u", "x", "k", "t"][symbol.role as usize], symbol.index)
            }
            AtomKind::Quotient(a, b) => write!(f, "div({a:?}, {b:?})"),
            AtomKind::Modulo(a, b) => write!(f, "mod({a:?}, {b:?})"),
            AtomKind::Conditional(c, a, b) => write!(f, "({c:?} ? {a:?} : {b:?})"),
            AtomKind::Bitwise(op, a, b) => write!(f, "{op:?}({a:?}, {b:?})"),
            AtomKind::Application(function, arguments, _) => write!(f, "f{function:x}{arguments:?}"),
        }
    }
}
