//! Prints invariants about array elements, as CBMC's quantifiers or at one index.

use std::cell::RefCell;

use itertools::Itertools;

use super::{PrintRequest, iter_formulas};
use crate::algebra::{Formula, Syntax, Term};
use crate::c::TranslationUnit;
use crate::c::contracts::arithmetic::ExactPrinter;
use crate::c::print::{Code, IntWidth, Precedence};
use crate::ir::IntType;
use crate::ir::contract::{Element, ElementInvariant, LoopContract, Scope};
use crate::smt::Solver;

/// Returns `count` names for quantified variables that the program does not use.
pub fn choose_variable_names(unit: &TranslationUnit, count: usize) -> Vec<String> {
    let names = ["k", "l", "m"].map(String::from).into_iter().chain((1..).map(|number| format!("k{number}")));
    names.filter(|name| !unit.is_name_used(name)).take(count).collect()
}

/// Formats an element, given the text of its index.
pub type FormatElement<'a> = dyn Fn(&Scope, &Element, &str) -> String + 'a;

/// An expression that is exact and defined if `guard` holds.
pub struct GuardedCode {
    pub guard: Option<Code>,
    pub code: Code,
}

pub fn format_subscript(unit: &TranslationUnit, scope: &Scope, element: &Element, index: &str) -> String {
    format!("{}[{index}]", element.format_base(scope, unit.get_int_width().get_type_name(element.get_type())))
}

/// Prints expressions with elements and without quantified variables, where the invariants of `contract` hold.
pub struct ElementPrinter<'a> {
    pub unit: &'a TranslationUnit,
    pub contract: &'a LoopContract,
    pub solver: &'a RefCell<Solver>,
    pub format_element: &'a FormatElement<'a>,
}

impl ElementPrinter<'_> {
    fn make_request(&self) -> PrintRequest<'_> {
        let Self { unit, contract, solver, .. } = *self;
        PrintRequest { unit, constants: &[], contract, user_clauses: &[], solver, allows_wide_integers: false }
    }

    pub fn print_formula(&self, scope: &Scope, guard: &Formula, formula: &Formula) -> Option<GuardedCode> {
        let print = |printer: &ExactPrinter, formula: &Formula| printer.print_formula(formula);
        self.make_request().print_guarded(&mut scope.clone(), guard, formula, self.format_element, print)
    }

    /// If `modular_type` is given, the value may be exact only after its conversion to that type.
    pub fn print_term(
        &self,
        scope: &Scope,
        guard: &Formula,
        term: &Term,
        modular_type: Option<IntType>,
    ) -> Option<GuardedCode> {
        let print = |printer: &ExactPrinter, term: &Term| {
            let exact = printer.print_sum(term).or_else(|| printer.with_casts().print_sum(term));
            exact.map(|(code, _)| code).or_else(|| printer.print_modular(term, modular_type?))
        };
        self.make_request().print_guarded(&mut scope.clone(), guard, term, self.format_element, print)
    }
}

impl PrintRequest<'_> {
    pub(super) fn print_quantified(&self, scope: &Scope, invariant: &ElementInvariant) -> Option<String> {
        let target = self.unit.parsed_unit.syntax.target;
        let int_width = IntWidth::from_target(target);
        let ty = if target.pointer_size > 4 { IntType::LONG_LONG } else { int_width.get_int_type() };
        let (mut scope, names) = (scope.clone(), choose_variable_names(self.unit, invariant.count_variables()));
        let invariant =
            invariant.substitute_variables(&names.iter().map(|name| scope.add_integer(name, ty)).collect_vec());
        let format_element =
            |scope: &Scope, element: &Element, index: &str| format_subscript(self.unit, scope, element, index);
        let GuardedCode { guard, code } =
            self.print_guarded(&mut scope, &invariant.guard, &invariant.body, &format_element, |printer, body| {
                printer.print_formula(body)
            })?;
        let text = guard.map_or(code.text.clone(), |guard| {
            format!("{} ==> {}", guard.format_operand(Precedence::Comparison), code.text)
        });
        let quantify = |text, name| format!("__CPROVER_forall {{ {} {name}; {text} }}", int_width.get_type_name(ty));
        Some(names.iter().rev().fold(text, quantify))
    }

    fn print_guarded<S: Syntax + Clone>(
        &self,
        scope: &mut Scope,
        guard: &Formula,
        syntax: &S,
        format_element: &FormatElement,
        print: impl Fn(&ExactPrinter, &S) -> Option<Code>,
    ) -> Option<GuardedCode> {
        let known =
            Formula::make_conjunction(iter_formulas(&self.contract.invariants).cloned()).and(&self.contract.context);
        let print_element = |scope: &Scope, element: &Element, assumption: &Formula| {
            let index = self.print_exactly(scope, assumption, |printer| printer.print_sum(&element.index))?.0.text;
            Some(format_element(scope, element, &index))
        };
        let guard = scope.declare_elements(guard, |scope, element| print_element(scope, element, &known))?;
        let guarded = known.and(&guard);
        let syntax = scope.declare_elements(syntax, |scope, element| print_element(scope, element, &guarded))?;
        let code = self.print_exactly(scope, &guarded, |printer| print(printer, &syntax))?;
        let guard = match guard.is_true() {
            true => None,
            false => Some(self.print_exactly(scope, &known, |printer| printer.print_formula(&guard))?),
        };
        Some(GuardedCode { guard, code })
    }

    /// Prints without casts if that is exact under `assumption`.
    fn print_exactly<T>(
        &self,
        scope: &Scope,
        assumption: &Formula,
        print: impl Fn(&ExactPrinter) -> Option<T>,
    ) -> Option<T> {
        self.print_in_scope(scope, |_, printer| {
            let printer = printer.with_assumption(assumption);
            print(&printer).or_else(|| print(&printer.with_casts()))
        })
    }
}
