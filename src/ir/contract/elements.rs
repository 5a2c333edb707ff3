//! Invariants about the elements of arrays. Besides quantities, their formulas have elements and quantified variables.

use super::{Clause, LoopContract, Lvalue, LvalueKind, Measure, Moment, Operand, Quantity, Scope};
use crate::algebra::{Atom, AtomKind, Formula, Interval, Role, Symbol, Syntax, Term};
use crate::ir::IntType;

/// The function of the elements of lvalue 0. It exceeds those of all other applications.
const FIRST_ELEMENT_FUNCTION: u64 = 1 << 62;

/// `guard` implies `body` for all values of the quantified variables. Only `body` has elements.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ElementInvariant {
    pub guard: Formula,
    pub body: Formula,
}

/// An element of the array or pointer `lvalue`, viewed as a one-dimensional array of the integer type with `range`.
pub struct Element {
    pub lvalue: usize,
    pub index: Term,
    pub range: Interval,
}

pub fn make_quantified_variable(index: usize) -> Term {
    Symbol::new(Role::Input, index as u32, &Interval::UNBOUNDED).into()
}

pub fn substitute_quantified_variables<S: Syntax>(syntax: &S, values: &[Term]) -> S {
    syntax
        .substitute_symbols(|symbol| values.get(symbol.index as usize).filter(|_| symbol.role == Role::Input).cloned())
}

fn has_element(formula: &Formula) -> bool {
    formula.collect_atoms().iter().any(|atom| Element::from_atom(atom).is_some())
}

impl Element {
    pub fn to_term(&self) -> Term {
        Term::make_application(
            FIRST_ELEMENT_FUNCTION + self.lvalue as u64,
            vec![self.index.clone()],
            self.range.clone(),
        )
    }

    pub fn from_atom(atom: &Atom) -> Option<Self> {
        let AtomKind::Application(function, arguments, range) = atom.get_kind() else { return None };
        let lvalue = function.checked_sub(FIRST_ELEMENT_FUNCTION)? as usize;
        Some(Self { lvalue, index: arguments[0].clone(), range: range.clone() })
    }

    pub fn get_type(&self) -> IntType {
        IntType::from_range(&self.range)
    }

    /// Returns the operand to subscript. It is cast to a pointer to `type_name` unless its elements have that size.
    pub fn format_base(&self, scope: &Scope, type_name: &str) -> String {
        let Lvalue { text, kind, has_integer_elements, .. } = &scope.lvalues[self.lvalue];
        let size = Some(u64::from(self.get_type().bits / 8));
        match *kind {
            LvalueKind::Pointer { element_size } | LvalueKind::Array { element_size }
                if element_size == size && *has_integer_elements =>
            {
                if text.starts_with('*') {
                    format!("({text})")
                } else {
                    text.to_string()
                }
            }
            _ => format!("(({type_name} *){text})"),
        }
    }
}

impl Scope {
    /// Returns the value of a new integer lvalue.
    pub fn add_integer(&mut self, text: &str, ty: IntType) -> Term {
        self.lvalues.push(Lvalue { text: text.into(), kind: LvalueKind::Integer(ty), ..self.lvalues[0].clone() });
        let operand = Operand { lvalue: self.lvalues.len() - 1, moment: Moment::Current };
        Quantity { operand, measure: Measure::Value }.to_term(self)
    }

    /// Returns `syntax` with a new lvalue for each element. `print_element` gets the inner elements first.
    pub fn declare_elements<S: Syntax + Clone>(
        &mut self,
        syntax: &S,
        mut print_element: impl FnMut(&Self, &Element) -> Option<String>,
    ) -> Option<S> {
        let mut syntax = syntax.clone();
        while let Some((element, atom)) =
            syntax.collect_atoms().into_iter().find_map(|atom| Some((Element::from_atom(&atom)?, atom)))
        {
            let value = self.add_integer(&print_element(self, &element)?, element.get_type());
            syntax = syntax.replace_atoms(|other| (*other == atom).then(|| value.clone()));
        }
        Some(syntax)
    }
}

impl ElementInvariant {
    pub fn new(guard: &Formula, body: &Formula) -> Self {
        let (with_elements, others): (Vec<_>, Vec<_>) = guard.get_conjuncts().iter().cloned().partition(has_element);
        Self {
            guard: Formula::make_conjunction(others),
            body: Formula::make_conjunction(with_elements).make_implication(body),
        }
    }

    pub fn count_variables(&self) -> usize {
        let symbols = self.guard.make_implication(&self.body).collect_symbols().into_iter();
        symbols.filter(|symbol| symbol.role == Role::Input).map(|symbol| symbol.index as usize + 1).max().unwrap_or(0)
    }

    /// Whether it has neither elements nor quantified variables.
    pub fn is_scalar(&self) -> bool {
        !has_element(&self.body) && self.count_variables() == 0
    }

    pub fn substitute_variables(&self, values: &[Term]) -> Self {
        let [guard, body] = [&self.guard, &self.body].map(|formula| substitute_quantified_variables(formula, values));
        Self { guard, body }
    }
}

impl LoopContract {
    /// An invariant without elements and quantified variables becomes an ordinary clause.
    pub fn add_element_invariants(&mut self, invariants: Vec<ElementInvariant>) {
        for invariant in invariants {
            let clause = Clause::Arithmetic(invariant.guard.make_implication(&invariant.body));
            if !invariant.is_scalar() {
                self.element_invariants.push(invariant);
            } else if !self.invariants.contains(&clause) {
                self.invariants.push(clause);
            }
        }
    }
}
