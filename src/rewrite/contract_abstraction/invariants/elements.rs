//! Prints expressions with array elements over the variables that the abstraction of a loop declares.

use std::cell::RefCell;

use itertools::Itertools;

use super::InvariantPrinter;
use crate::algebra::{Formula, Interval, Term};
use crate::c::contracts::clauses::{ElementPrinter, FormatElement, GuardedCode};
use crate::ir::IntType;
use crate::ir::contract::{Clause, Element, FrameItem, LoopContract, LvalueKind};
use crate::smt::Solver;

pub struct InstancePrinter<'a, 'b, 'names> {
    printer: &'a mut InvariantPrinter<'b, 'names>,
    /// It has the invariants about scalars, which hold wherever an expression is evaluated.
    contract: LoopContract,
    format_element: &'a FormatElement<'a>,
    solver: RefCell<Solver>,
}

impl<'b, 'names> InvariantPrinter<'b, 'names> {
    pub fn with_elements<'a>(
        &'a mut self,
        known: &[Formula],
        format_element: &'a FormatElement<'a>,
    ) -> InstancePrinter<'a, 'b, 'names> {
        let invariants =
            known.iter().filter_map(|formula| self.restate_formula(formula)).map(Clause::Arithmetic).collect_vec();
        let contract = LoopContract {
            invariants,
            frame: Vec::new(),
            context: self.select_current_context(),
            ..self.contract.clone()
        };
        InstancePrinter { printer: self, contract, format_element, solver: RefCell::new(Solver::new(0, None)) }
    }
}

impl InstancePrinter<'_, '_, '_> {
    pub fn add_ghost(&mut self, name: &str, ty: IntType) -> Term {
        let operand = self.printer.add_variable(name, LvalueKind::Integer(ty));
        // A comparison then has it on the left.
        self.contract.frame.push(FrameItem::Lvalue(operand.lvalue));
        self.printer.get_value(operand)
    }

    pub fn reserve_name(&mut self, role: &str) -> String {
        self.printer.names.reserve_name("", role)
    }

    fn make_printer(&self) -> ElementPrinter<'_> {
        let Self { contract, format_element, solver, .. } = self;
        ElementPrinter { unit: self.printer.names.unit, contract, solver, format_element }
    }

    /// Whether the invariants about scalars imply `formula`.
    pub fn is_implied(&mut self, formula: &Formula) -> bool {
        let restated = self.printer.restate_formula(formula);
        restated.is_some_and(|formula| {
            self.solver
                .borrow_mut()
                .can_prove(&super::conjoin_formulas(&self.contract).and(&self.contract.context), &formula)
        })
    }

    pub fn print_formula(&mut self, guard: &Formula, formula: &Formula) -> Option<GuardedCode> {
        let (guard, formula) = (self.printer.restate_formula(guard)?, self.printer.restate_formula(formula)?);
        self.make_printer().print_formula(&self.printer.scope, &guard, &formula)
    }

    /// See [`ElementPrinter::print_term`].
    pub fn print_term(&mut self, guard: &Formula, term: &Term, modular_type: Option<IntType>) -> Option<GuardedCode> {
        // Only a formula is restated, and its normal form keeps an index as it is.
        let carrier =
            Element { lvalue: 0, index: term.clone(), range: Interval::UNBOUNDED }.to_term().make_nonzero_test();
        let (guard, carrier) = (self.printer.restate_formula(guard)?, self.printer.restate_formula(&carrier)?);
        let term = Element::from_atom(carrier.get_compared_term()?.as_atom()?)?.index;
        self.make_printer().print_term(&self.printer.scope, &guard, &term, modular_type)
    }
}
