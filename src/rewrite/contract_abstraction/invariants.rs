//! Restates the invariants of a contract over variables that plain C can name, and prints them.
//!
//! The same text is asserted and assumed, so a mistake here causes a spurious alarm, and never a wrong proof.

mod elements;
mod narrowing;

use std::cell::RefCell;
use std::collections::BTreeMap;

use itertools::Itertools;

pub use self::elements::InstancePrinter;
use super::frame::{Anchor, FrameEntry, is_printable};
use super::havoc::{PointerIndex, format_distance};
use super::names::LoopNames;
use crate::algebra::{Formula, FormulaKind, Syntax, Term};
use crate::analyze::loop_effects::Offsets;
use crate::c::contracts::clauses::print_contract;
use crate::c::contracts::parser::parse_invariant;
use crate::c::libc::is_listed;
use crate::c::{ClauseKind, TranslationUnit, is_write_operator};
use crate::ir::contract::{
    Clause, FrameItem, LoopContract, Lvalue, LvalueKind, Measure, Moment, Operand, Quantity, Scope,
};
use crate::ir::{IntType, Span};
use crate::smt::Solver;

#[derive(Clone, Debug)]
pub struct Invariant {
    pub text: String,
    /// True if the user wrote it as a `__CPROVER_loop_invariant`.
    pub is_from_user: bool,
    /// An assignment that changes no state in which the invariant holds, and that establishes it.
    pub(super) assignment: Option<String>,
}

/// The words before a parenthesis that do not call a function with a side effect.
const PURE_OPERATORS: &str = "sizeof __CPROVER_loop_entry __CPROVER_same_object __CPROVER_POINTER_OFFSET \
    __CPROVER_POINTER_OBJECT __CPROVER_OBJECT_SIZE __CPROVER_r_ok __CPROVER_w_ok __CPROVER_rw_ok";
/// The words that end the type of a cast, and cannot end an expression.
const TYPE_ENDS: &str = "* char short int long unsigned size_t __int128";

/// A side effect of an assumed invariant would overwrite the havocked state.
fn may_have_side_effect(unit: &TranslationUnit, span: Span) -> bool {
    (span.first..=span.last).any(|token| match (unit.get_spelling(token), unit.get_spelling(token + 1)) {
        (")", "(") => !is_listed(TYPE_ENDS, unit.get_spelling(token - 1)),
        ("]", "(") | ("{", _) => true,
        (word, "(") if word.ends_with(|letter: char| letter.is_alphanumeric() || "_$".contains(letter)) => {
            !is_listed(PURE_OPERATORS, word)
        }
        (word, _) => is_write_operator(word),
    })
}

/// Returns the tokens of the argument of each invariant without side effects that the user wrote for the loop of `scope`.
fn list_user_invariants(unit: &TranslationUnit, scope: &Scope) -> Vec<Span> {
    let clauses =
        unit.list_loop_clauses(scope.span).into_iter().filter(|clause| clause.kind == ClauseKind::LoopInvariant);
    clauses
        .map(|clause| Span { first: clause.span.first + 2, last: clause.span.last - 1 })
        .filter(|span| !may_have_side_effect(unit, *span))
        .collect()
}

fn list_spellings(unit: &TranslationUnit, span: Span) -> Vec<&str> {
    (span.first..=span.last).map(|token| unit.get_spelling(token)).collect()
}

/// Returns the modelled conjuncts of the user's invariants, or `None` if the loop of `scope` has no invariant.
pub fn parse_user_invariants(unit: &TranslationUnit, scope: &Scope) -> Option<Vec<Clause>> {
    let spans = list_user_invariants(unit, scope);
    let clauses =
        spans.iter().filter_map(|span| parse_invariant(&list_spellings(unit, *span), scope, unit.get_target()));
    (!spans.is_empty()).then(|| clauses.flatten().collect())
}

/// Copies the user's invariants, with a variable for each `__CPROVER_loop_entry`.
pub fn copy_user_invariants(names: &mut LoopNames) -> Vec<Invariant> {
    let (unit, scope) = (names.unit, names.scope);
    let copy_invariant = |span: Span| {
        let (mut words, mut token) = (Vec::new(), span.first);
        while token <= span.last {
            let mut word = unit.get_spelling(token).to_owned();
            if word == "__CPROVER_loop_entry" {
                let end = unit.find_closing_bracket(token + 1);
                word = names
                    .save_expression(&list_spellings(unit, Span { first: token + 2, last: end - 1 }).join(" "), None);
                token = end;
            }
            words.push(word);
            token += 1;
        }
        Invariant { text: words.join(" "), is_from_user: true, assignment: None }
    };
    list_user_invariants(unit, scope).into_iter().map(copy_invariant).collect()
}

pub struct InvariantPrinter<'a, 'names> {
    names: &'a mut LoopNames<'names>,
    contract: &'a LoopContract,
    /// The scope of the loop, followed by the generated variables.
    scope: Scope,
    /// `None` if CBMC's built-ins are available.
    pointer_indices: Option<&'a [PointerIndex]>,
    /// The variable with the distance in bytes from one pointer to another.
    distances: BTreeMap<[Operand; 2], Term>,
}

impl<'a, 'names> InvariantPrinter<'a, 'names> {
    pub fn new(
        names: &'a mut LoopNames<'names>,
        contract: &'a LoopContract,
        pointer_indices: Option<&'a [PointerIndex]>,
    ) -> Self {
        Self { scope: names.scope.clone(), names, contract, pointer_indices, distances: BTreeMap::new() }
    }

    pub fn print_invariants(&mut self, solver: &RefCell<Solver>) -> Vec<Invariant> {
        let mut frame = self.contract.frame.clone();
        let mut clauses = Vec::new();
        for index in self.pointer_indices.unwrap_or_default() {
            let operand = self.add_variable(&index.name, LvalueKind::Integer(IntType::LONG_LONG));
            frame.push(FrameItem::Lvalue(operand.lvalue));
            let sign_test = self.get_value(operand).make_greater_equal(&Term::make_zero());
            clauses.extend(index.offsets.is_nonnegative.then_some(Clause::Arithmetic(sign_test)));
        }
        clauses.extend(self.contract.invariants.iter().filter_map(|clause| self.restate_clause(clause)).collect_vec());
        let context = self.select_current_context();
        let terminator_count = clauses.iter().filter(|clause| matches!(clause, Clause::Terminated { .. })).count();
        let contract = LoopContract { frame, invariants: clauses, ranking: None, context, ..self.contract.clone() };
        let texts = match self.names.avoids_wide_integers {
            true => self.print_narrow_invariants(&contract, solver),
            false => print_contract(self.names.unit, &[], &self.scope, &contract, &[], solver).invariants,
        };
        let first_terminator = texts.len() - terminator_count;
        let build_invariant = |(position, text): (usize, String)| {
            // An analysis that tracks a string's terminator sees it only in a store.
            let sides = text.rsplit_once(" == ").filter(|_| position >= first_terminator);
            let assignment = sides.map(|(element, byte)| format!("*(unsigned char *)&{element} = {byte};"));
            Invariant { text, is_from_user: false, assignment }
        };
        texts.into_iter().enumerate().map(build_invariant).collect()
    }

    /// Returns the part of the context that needs no value at loop entry.
    fn select_current_context(&self) -> Formula {
        let is_current = |formula: &&Formula| {
            list_quantities(formula).iter().all(|quantity| quantity.operand.moment == Moment::Current)
        };

        Formula::make_conjunction(self.contract.context.get_conjuncts().iter().filter(is_current).cloned())
    }

    fn add_variable(&mut self, name: &str, kind: LvalueKind) -> Operand {
        let lvalues = &mut self.scope.lvalues;
        let lvalue = lvalues.iter().position(|lvalue| *lvalue.text == *name).unwrap_or_else(|| {
            lvalues.push(Lvalue { text: name.into(), kind, ..lvalues[0].clone() });
            lvalues.len() - 1
        });
        Operand { lvalue, moment: Moment::Current }
    }

    fn get_value(&self, operand: Operand) -> Term {
        Quantity { operand, measure: Measure::Value }.to_term(&self.scope)
    }

    fn is_usable(&self, operand: Operand) -> bool {
        !self.names.frame.dead_pointers.contains(&operand.lvalue)
            && is_printable(self.names.unit, &self.scope, operand.lvalue)
    }

    /// Replaces a value at loop entry by its variable.
    fn restate_operand(&mut self, operand: Operand) -> Operand {
        match self.scope.lvalues[operand.lvalue].kind {
            kind @ (LvalueKind::Integer(_) | LvalueKind::Pointer { .. }) if operand.moment == Moment::LoopEntry => {
                let name = self.names.save_lvalue(operand.lvalue);
                self.add_variable(&name, kind)
            }
            _ => Operand { moment: Moment::Current, ..operand },
        }
    }

    fn restate_clause(&mut self, clause: &Clause) -> Option<Clause> {
        let has_alternatives = |entry: &FrameEntry, pointer: Operand| matches!(entry, FrameEntry::Pointer(index, values) if *index == pointer.lvalue && values.iter().any(|(anchor, _)| *anchor != Anchor::Pointer(*index)));
        let (frame, uses_builtins) = (self.names.frame, self.pointer_indices.is_none());
        match *clause {
            Clause::Arithmetic(ref formula) => {
                let restated =
                    formula.get_conjuncts().iter().filter_map(|conjunct| self.restate_formula(conjunct)).collect_vec();
                Some(Formula::make_conjunction(restated))
                    .filter(|formula| formula.as_bool().is_none())
                    .map(Clause::Arithmetic)
            }
            // A pointer that is computed from its own initial value keeps its object.
            Clause::SameObject { pointer, anchor, may_be_null } => {
                let is_needed = uses_builtins && frame.entries.iter().any(|entry| has_alternatives(entry, pointer));
                (is_needed && self.is_usable(anchor)).then(|| Clause::SameObject {
                    pointer,
                    anchor: self.restate_operand(anchor),
                    may_be_null,
                })
            }
            Clause::Terminated { pointer, byte } => (uses_builtins && frame.havocs_bytes() && self.is_usable(pointer))
                .then(|| Clause::Terminated { pointer: self.restate_operand(pointer), byte }),
        }
    }

    fn restate_formula(&mut self, formula: &Formula) -> Option<Formula> {
        list_quantities(formula).iter().all(|quantity| self.is_usable(quantity.operand)).then_some(())?;
        let formula = match self.pointer_indices {
            Some(indices) => self.eliminate_offsets(formula, indices)?,
            None => formula.clone(),
        };
        Some(formula.substitute_symbols(|symbol| {
            let Quantity { operand, measure } = Quantity::from_symbol(symbol);
            let Some(shifted) = self.names.shifted_pointers.get(&operand.lvalue).cloned() else {
                return Some(Quantity { operand: self.restate_operand(operand), measure }.to_term(&self.scope));
            };
            let name = if operand.moment == Moment::Current { shifted.current } else { shifted.initial };
            let operand = self.add_variable(&name, LvalueKind::Pointer { element_size: Some(1) });
            let shift = if measure == Measure::Offset { shifted.shift } else { 0 };
            Some(Quantity { operand, measure }.to_term(&self.scope) - Term::from_constant(shift))
        }))
    }

    /// Expresses offsets and object sizes by constants and by differences of pointers.
    fn eliminate_offsets(&mut self, formula: &Formula, indices: &[PointerIndex]) -> Option<Formula> {
        let formula = formula.substitute_symbols(|symbol| {
            let quantity @ Quantity { operand, measure } = Quantity::from_symbol(symbol);
            let is_moving = |index: &&PointerIndex| {
                (index.lvalue, Moment::Current, Measure::Offset) == (operand.lvalue, operand.moment, measure)
            };
            let index = indices.iter().find(is_moving)?;
            let start = Quantity { operand: Operand { moment: Moment::LoopEntry, ..operand }, ..quantity };
            let steps = self.add_variable(&index.name, LvalueKind::Integer(IntType::LONG_LONG));
            Some(start.to_term(&self.scope) + self.get_value(steps) * Term::from_constant(index.offsets.stride))
        });
        let solved = self
            .substitute_constants(&formula)
            .substitute_symbols(|symbol| self.solve_at_entry(Quantity::from_symbol(symbol)));
        self.subtract_offsets(solved).or_else(|| self.subtract_offsets(formula))
    }

    /// Replaces the offsets in `formula` by distances between their pointers, if the loop changes none of them.
    fn subtract_offsets(&mut self, formula: Formula) -> Option<Formula> {
        let list_measures = |formula: &Formula| {
            list_quantities(formula).into_iter().filter(|quantity| quantity.measure != Measure::Value).collect_vec()
        };
        let measures = list_measures(&formula);
        let Some(&origin) = measures.iter().max_by_key(|quantity| quantity.operand.moment) else {
            return Some(formula);
        };
        let is_fixed = |quantity: &Quantity| {
            quantity.measure == Measure::Offset
                && (quantity.operand.moment == Moment::LoopEntry
                    || !self.names.frame.is_modified(quantity.operand.lvalue))
        };
        let make_relative = |formula: &Formula, get_distance: &mut dyn FnMut(Quantity) -> Term, origin_term: &Term| {
            formula.substitute_symbols(|symbol| {
                let quantity = Some(Quantity::from_symbol(symbol))
                    .filter(|quantity| measures.contains(quantity) && *quantity != origin)?;
                Some(origin_term + &get_distance(quantity))
            })
        };
        // Only pointers whose offsets cancel are in the same object.
        let origin_term = origin.to_term(&self.scope);
        let shifted = make_relative(&formula, &mut |quantity| quantity.to_term(&self.scope), &origin_term);
        (measures.iter().all(is_fixed) && !list_measures(&shifted).contains(&origin)).then_some(())?;
        Some(make_relative(
            &formula,
            &mut |quantity| self.declare_distance([origin.operand, quantity.operand]),
            &origin_term,
        ))
    }

    fn substitute_constants<S: Syntax>(&self, syntax: &S) -> S {
        syntax.substitute_symbols(|symbol| {
            self.contract.constants.get(&Quantity::from_symbol(symbol)).cloned().map(Term::from_constant)
        })
    }

    /// Returns the term over integers that an equality among the invariants gives for the offset or size `unknown` on entry.
    fn solve_at_entry(&self, unknown: Quantity) -> Option<Term> {
        let unknown_term = (unknown.measure != Measure::Value).then(|| unknown.to_term(&self.scope))?;
        let move_to_entry = |symbol| {
            let quantity =
                Some(Quantity::from_symbol(symbol)).filter(|own| self.names.frame.is_modified(own.operand.lvalue))?;
            let operand = Operand { moment: Moment::LoopEntry, ..quantity.operand };
            Some(Quantity { operand, ..quantity }.to_term(&self.scope))
        };
        conjoin_formulas(self.contract).get_conjuncts().iter().find_map(|conjunct| {
            let FormulaKind::Zero(term) = conjunct.get_kind() else { return None };
            let term = self.substitute_constants(&term.substitute_symbols(move_to_entry));
            let is_over_integers = |solution: &Term| {
                solution
                    .collect_symbols()
                    .into_iter()
                    .all(|symbol| Quantity::from_symbol(symbol).measure == Measure::Value)
            };
            [&unknown_term - &term, &unknown_term + &term].into_iter().find(is_over_integers)
        })
    }

    fn declare_distance(&mut self, operands: [Operand; 2]) -> Term {
        if let Some(distance) = self.distances.get(&operands) {
            return distance.clone();
        }
        let size = self.names.get_common_element_size(operands.map(|operand| operand.lvalue));
        let [start, pointer] = operands.map(|operand| self.names.get_text(operand.lvalue));
        let value = format_distance(
            pointer,
            start,
            None,
            Offsets { stride: size.unwrap_or(1).into(), residue: 0, is_nonnegative: false },
        );
        let name = self.names.declare_variable("long long", pointer, "distance", &value);
        let variable = self.add_variable(&name, LvalueKind::Integer(IntType::LONG_LONG));
        let distance = self.get_value(variable) * Term::from_constant(size.unwrap_or(1));
        self.distances.insert(operands, distance.clone());
        distance
    }
}

pub fn list_quantities(formula: &Formula) -> Vec<Quantity> {
    formula.collect_symbols().into_iter().map(Quantity::from_symbol).collect()
}

/// Returns the conjunction of the arithmetic invariants of `contract`.
pub fn conjoin_formulas(contract: &LoopContract) -> Formula {
    let get_formula =
        |clause: &Clause| if let Clause::Arithmetic(formula) = clause { Some(formula.clone()) } else { None };
    Formula::make_conjunction(contract.invariants.iter().filter_map(get_formula))
}
