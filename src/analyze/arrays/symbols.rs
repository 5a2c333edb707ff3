//! The unknowns of the analysis. They are those of the kernel's annotations, with positions of the loop forest for nodes.

use crate::algebra::{Atom, AtomKind, Interval, Role, Symbol, Syntax, Term};
use crate::analyze::summary::MIN_WRAPAROUND_MODULUS;
use crate::ir::VarId;

const FIELD_BITS: u32 = 28;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    /// The contents of an array at the start of the program.
    Initial = 1,
    /// The values at the head of a loop.
    History,
    /// The arbitrary values that an operation assigns.
    Choice,
}

/// The values of a variable in each iteration of a loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sequence {
    pub origin: Origin,
    pub position: usize,
    pub variable: VarId,
}

/// One value of a sequence. `index` is present for an array.
#[derive(Clone, Debug)]
pub struct Read {
    pub sequence: Sequence,
    pub iteration: Term,
    pub index: Option<Term>,
    pub range: Interval,
}

pub enum Unknown {
    Symbol(Symbol),
    Read(Read),
}

impl Sequence {
    fn to_function(self) -> u64 {
        ((self.origin as u64) << FIELD_BITS | self.position as u64) << FIELD_BITS | u64::from(self.variable.as_u32())
    }

    pub fn from_function(function: u64) -> Option<Self> {
        let get_field = |index: u32| (function >> (index * FIELD_BITS)) % (1 << FIELD_BITS);
        let origin =
            [Origin::Initial, Origin::History, Origin::Choice].into_iter().find(|o| *o as u64 == get_field(2))?;
        Some(Self { origin, position: get_field(1) as usize, variable: VarId::from_u32(get_field(0) as u32) })
    }
}

impl Read {
    pub fn from_atom(atom: &Atom) -> Option<Self> {
        let AtomKind::Application(function, arguments, range) = atom.get_kind() else { return None };
        let (sequence, index) = (Sequence::from_function(*function)?, arguments.get(1).cloned());
        Some(Self { sequence, iteration: arguments[0].clone(), index, range: range.clone() })
    }

    pub fn from_term(term: &Term) -> Option<Self> {
        Self::from_atom(term.as_atom()?)
    }

    pub fn to_term(&self) -> Term {
        Term::make_application(
            self.sequence.to_function(),
            self.iter_arguments().cloned().collect(),
            self.range.clone(),
        )
    }

    pub fn iter_arguments(&self) -> impl Iterator<Item = &Term> {
        std::iter::once(&self.iteration).chain(&self.index)
    }

    pub fn at_iteration(&self, iteration: &Term) -> Term {
        Self { iteration: iteration.clone(), ..self.clone() }.to_term()
    }

    pub fn is_history_of(&self, position: usize) -> bool {
        self.sequence.origin == Origin::History && self.sequence.position == position
    }
}

pub fn collect_reads(syntax: &impl Syntax) -> Vec<Read> {
    syntax.collect_atoms().iter().filter_map(Read::from_atom).collect()
}

pub fn list_elements(syntax: &impl Syntax) -> Vec<Read> {
    collect_reads(syntax).into_iter().filter(|read| read.index.is_some()).collect()
}

/// Replaces each unknown for which `replace` returns a term. The arguments of a read are replaced before the read.
pub fn replace_unknowns<S: Syntax>(syntax: &S, replace: &dyn Fn(&Unknown) -> Option<Term>) -> S {
    syntax.replace_atoms(|atom| {
        if let Some(symbol) = atom.as_symbol() {
            return replace(&Unknown::Symbol(symbol));
        }
        let read = Read::from_atom(atom)?;
        let (iteration, index) = (
            replace_unknowns(&read.iteration, replace),
            read.index.as_ref().map(|term| replace_unknowns(term, replace)),
        );
        let read = Read { iteration, index, ..read };
        Some(replace(&Unknown::Read(read.clone())).unwrap_or_else(|| read.to_term()))
    })
}

pub fn make_bound_symbol(index: usize) -> Symbol {
    Symbol::new(Role::Auxiliary, index as u32, &Interval::UNBOUNDED)
}

pub fn make_bound_variable(index: usize) -> Term {
    make_bound_symbol(index).into()
}

pub fn get_bound_index(symbol: Symbol) -> Option<usize> {
    (symbol.role == Role::Auxiliary).then_some(symbol.index as usize)
}

/// Returns one more than the highest index of a bound variable.
pub fn count_bound_variables(syntax: &impl Syntax) -> usize {
    syntax.collect_symbols().into_iter().filter_map(get_bound_index).max().map_or(0, |index| index + 1)
}

pub fn substitute_bound_variables<S: Syntax + Clone>(syntax: &S, values: &[Term]) -> S {
    if values.is_empty() {
        return syntax.clone();
    }
    syntax.substitute_symbols(|symbol| values.get(get_bound_index(symbol)?).cloned())
}

/// Returns the position of the loop whose count `symbol` is.
pub fn get_counted_loop(symbol: Symbol) -> Option<usize> {
    (symbol.role == Role::Count).then_some(symbol.index as usize)
}

/// Whether each unknown of `syntax` is created before `position`, so that a loop there does not change it.
pub fn is_rigid(syntax: &impl Syntax, position: usize) -> bool {
    syntax.collect_atoms().iter().all(|atom| match Read::from_atom(atom) {
        Some(read) => read.sequence.origin == Origin::Initial || read.sequence.position < position,
        None => atom.as_symbol().and_then(get_counted_loop).is_none_or(|other| other < position),
    })
}

/// Returns the dividend and the modulus if `atom` is the wrap-around of a machine integer.
pub fn as_wrapped(atom: &Atom) -> Option<(&Term, &Term)> {
    let AtomKind::Modulo(dividend, modulus) = atom.get_kind() else { return None };
    let size = u128::try_from(modulus.as_constant()?).ok()?;
    (size.is_power_of_two() && size >= MIN_WRAPAROUND_MODULUS.into()).then_some((dividend, modulus))
}

/// Returns the value that `syntax` has if nothing wraps around.
pub fn ignore_wraparound<S: Syntax>(syntax: &S) -> S {
    syntax.replace_atoms(|atom| {
        let (dividend, modulus) = as_wrapped(atom)?;
        let dividend = ignore_wraparound(dividend);
        // The offset of a signed type may have been reduced to its negative.
        let is_offset_reduced = (dividend.get_constant_part() * -4) > modulus.get_constant_part();
        Some(if is_offset_reduced { dividend + modulus } else { dividend })
    })
}
