//! Prints the parts of a loop contract as arguments of CBMC's clauses.
//!
//! CBMC checks that both operands of `p <= end`, `p - start` and `__CPROVER_r_ok(p, n)` are in bounds, which a havocked
//! pointer is not. So pointers are related by `__CPROVER_POINTER_OFFSET`, or as `p == start + i`.

mod elements;

pub use elements::{ElementPrinter, FormatElement, GuardedCode, choose_variable_names, format_subscript};
use std::cell::RefCell;

use itertools::Itertools;

use super::arithmetic::{ExactPrinter, Vocabulary};
use crate::algebra::{Formula, FormulaKind, Int, Interval, Symbol, Syntax, Term, compute_abs};
use crate::c::TranslationUnit;
use crate::c::print::{Code, IntWidth, Precedence};
use crate::ir::IntType;
use crate::ir::contract::{Clause, FrameItem, LoopContract, LvalueKind, Measure, Moment, Operand, Quantity, Scope};
use crate::smt::Solver;

/// CBMC uses at least this many bits of a pointer for its object.
pub const MIN_OBJECT_BITS: u8 = 8;
/// `p == start + i` is exact if the distance needs at most the bits of a pointer less these.
const RESERVED_DISTANCE_BITS: u8 = 16;
const MAX_UNKNOWN_RESULTS: u32 = 20;

#[derive(Default)]
pub struct PrintedContract {
    pub targets: Vec<String>,
    /// In an order in which each one is defined if the preceding ones hold.
    pub invariants: Vec<String>,
    pub ranking: Option<String>,
    /// The number of invariants that have no exact text.
    pub omitted_count: usize,
}

struct ContractPrinter<'a> {
    scope: &'a Scope,
    contract: &'a LoopContract,
    /// The user's clauses, followed by the inferred ones.
    clauses: Vec<&'a Clause>,
    size_type: IntType,
    checks_pointer_overflow: bool,
}

/// Prints `contract` for the position after `user_clauses`. `constants` has the macros that replace integers.
pub fn print_contract(
    unit: &TranslationUnit,
    constants: &[(Int, Code)],
    scope: &Scope,
    contract: &LoopContract,
    user_clauses: &[Clause],
    solver: &RefCell<Solver>,
) -> PrintedContract {
    print_clauses(unit, constants, scope, contract, user_clauses, solver, true)
}

/// Prints the parts of `contract` that need no `__int128`.
pub fn print_narrow_contract(
    unit: &TranslationUnit,
    scope: &Scope,
    contract: &LoopContract,
    solver: &RefCell<Solver>,
) -> PrintedContract {
    print_clauses(unit, &[], scope, contract, &[], solver, false)
}

fn print_clauses(
    unit: &TranslationUnit,
    constants: &[(Int, Code)],
    scope: &Scope,
    contract: &LoopContract,
    user_clauses: &[Clause],
    solver: &RefCell<Solver>,
    allows_wide_integers: bool,
) -> PrintedContract {
    let request = PrintRequest { unit, constants, contract, user_clauses, solver, allows_wide_integers };
    let mut printed = request.print_in_scope(scope, |printer, exact| printer.print_parts(exact, user_clauses));
    for invariant in &contract.element_invariants {
        let text = request.print_quantified(scope, invariant);
        printed.omitted_count += usize::from(text.is_none());
        printed.invariants.extend(text);
    }
    printed
}

struct PrintRequest<'a> {
    unit: &'a TranslationUnit,
    constants: &'a [(Int, Code)],
    contract: &'a LoopContract,
    user_clauses: &'a [Clause],
    solver: &'a RefCell<Solver>,
    allows_wide_integers: bool,
}

impl PrintRequest<'_> {
    fn print_in_scope<T>(&self, scope: &Scope, print: impl FnOnce(&ContractPrinter, &ExactPrinter) -> T) -> T {
        let Self { unit, constants, contract, user_clauses, solver, allows_wide_integers } = *self;
        let (target, checks) = (unit.parsed_unit.syntax.target, unit.settings.optional_checks);
        let printer = ContractPrinter {
            scope,
            contract,
            clauses: user_clauses.iter().chain(&contract.invariants).collect(),
            size_type: IntType { bits: 8 * target.pointer_size, signed: false },
            checks_pointer_overflow: checks.pointer_overflow,
        };
        let vocabulary = Vocabulary {
            get_name: &|symbol| Some(printer.print_quantity(Quantity::from_symbol(symbol))),
            get_range: &|symbol| printer.get_range(symbol),
            is_changing: &|symbol| printer.is_changing(Quantity::from_symbol(symbol).operand),
            constants,
            int_width: IntWidth::from_target(target),
            allows_wrapping: !checks.unsigned_overflow && !checks.conversion,
            allows_wide_integers,
            solver,
        };
        solver.borrow_mut().reset_unknown_limit(MAX_UNKNOWN_RESULTS);
        print(&printer, &ExactPrinter::new(&vocabulary))
    }
}

fn iter_formulas(clauses: &[Clause]) -> impl Iterator<Item = &Formula> {
    clauses.iter().flat_map(|clause| match clause {
        Clause::Arithmetic(formula) => formula.get_conjuncts(),
        Clause::SameObject { .. } | Clause::Terminated { .. } => &[],
    })
}

impl ContractPrinter<'_> {
    fn print_parts(&self, printer: &ExactPrinter, user_clauses: &[Clause]) -> PrintedContract {
        let given = Formula::make_conjunction(iter_formulas(user_clauses).cloned());
        let user_printer = printer.with_assumption(&self.measure_anchors(&given));
        let is_new = |formula: &Formula| {
            !self.is_offset_sign_test(formula) && (user_clauses.is_empty() || !user_printer.can_prove(formula))
        };
        let formulas = iter_formulas(&self.contract.invariants).map(|formula| self.measure_anchors(formula));
        let mut pending = formulas.filter(is_new).unique().sorted_by_cached_key(rank_formula).collect_vec();
        let mut printer = user_printer.with_assumption(&self.measure_anchors(&self.contract.context));
        let (mut texts, mut equated_pointers) = (Vec::new(), Vec::new());
        // A clause that would need a cast waits for the clauses that bound its operands.
        while let Some((index, (text, pointer))) = [printer.clone(), printer.with_casts()].iter().find_map(|printer| {
            pending.iter().enumerate().find_map(|(index, formula)| Some((index, self.print_formula(printer, formula)?)))
        }) {
            printer = printer.with_assumption(&pending.remove(index));
            texts.push(text);
            equated_pointers.extend(pointer);
        }
        let (mut invariants, mut terminators) = (Vec::new(), Vec::new());
        for clause in self.contract.invariants.iter().filter(|clause| !user_clauses.contains(clause)) {
            match *clause {
                Clause::SameObject { pointer, anchor, .. } if equated_pointers.contains(&(pointer, anchor)) => {}
                Clause::SameObject { pointer, anchor, may_be_null } => {
                    let [pointer, anchor] = [pointer, anchor].map(|operand| self.print_operand(operand));
                    let null_test = if may_be_null { format!("!{pointer} || ") } else { String::new() };
                    invariants.push(format!("{null_test}__CPROVER_same_object({pointer}, {anchor})"));
                }
                Clause::Terminated { pointer, byte } => {
                    terminators.push(self.print_terminator(&printer, pointer, byte))
                }
                Clause::Arithmetic(_) => {}
            }
        }
        PrintedContract {
            targets: self.contract.frame.iter().map(|item| self.print_target(*item)).unique().collect(),
            invariants: [invariants, texts, terminators].concat(),
            ranking: self.contract.ranking.as_ref().and_then(|ranking| self.print_ranking(&printer, ranking)),
            omitted_count: pending.len(),
        }
    }

    /// Whether `formula` only says that an offset is not negative. CBMC's offsets are unsigned.
    fn is_offset_sign_test(&self, formula: &Formula) -> bool {
        let FormulaKind::AtMostZero(term) = formula.get_kind() else { return false };
        let symbol = (-term.drop_constant()).as_atom().and_then(|atom| atom.as_symbol());
        term.get_constant_part() <= Int::ZERO
            && symbol.is_some_and(|symbol| Quantity::from_symbol(symbol).measure != Measure::Value)
    }

    /// Also returns the pointer and its anchor, if the text implies that they are in the same object.
    fn print_formula(&self, printer: &ExactPrinter, formula: &Formula) -> Option<(String, Option<(Operand, Operand)>)> {
        let equation = self.clauses.iter().find_map(|clause| match **clause {
            Clause::SameObject { pointer, anchor, may_be_null: false } if !self.checks_pointer_overflow => {
                Some((self.print_pointer_equation(printer, formula, pointer, anchor)?, Some((pointer, anchor))))
            }
            _ => None,
        });
        equation.or_else(|| Some((printer.print_formula(formula)?.text, None)))
    }

    /// Prints `formula` as `pointer == anchor + index`.
    fn print_pointer_equation(
        &self,
        printer: &ExactPrinter,
        formula: &Formula,
        pointer: Operand,
        anchor: Operand,
    ) -> Option<String> {
        let FormulaKind::Zero(term) = formula.get_kind() else { return None };
        let size = self.get_element_size(pointer).filter(|&size| Some(size) == self.get_element_size(anchor))?;
        let [offset, start] =
            [pointer, anchor].map(|operand| Quantity { operand, measure: Measure::Offset }.to_term(self.scope));
        let (offset_atom, start_atom) = (offset.as_atom()?.clone(), start.as_atom()?.clone());
        let sign = Some(term.get_coefficient(&[offset_atom])).filter(|sign| compute_abs(sign).is_one())?;
        let mut distance = &offset - term.scale_coefficients(&sign);
        if distance.get_coefficient(&[start_atom]).is_one() {
            distance = distance - &start;
        } else if !printer.can_prove(&Formula::make_equal_zero(&start)) {
            return None;
        }
        let (size, limit) = (Int::from(size), Int::ONE << usize::from(self.size_type.bits - RESERVED_DISTANCE_BITS));
        let is_integer = |symbol: &Symbol| Quantity::from_symbol(*symbol).measure == Measure::Value;
        if size.is_zero()
            || !(distance.compute_content() % &size).is_zero()
            || !distance.collect_symbols().iter().all(is_integer)
            || !printer.is_within(&distance, &Interval::new(-&limit, limit))
        {
            return None;
        }
        let index = distance.map_coefficients(|coefficient| coefficient / &size);
        let (operator, index) = if index.split_by_sign().0.is_zero() { ("-", -index) } else { ("+", index) };
        let equation = format!("{} == {}", self.print_operand(pointer), self.print_operand(anchor));
        let index_text = printer.print_sum(&index)?.0.format_operand(Precedence::Product);
        Some(if index.is_zero() { equation } else { format!("{equation} {operator} {index_text}") })
    }

    fn print_terminator(&self, printer: &ExactPrinter, pointer: Operand, byte: u8) -> String {
        let anchor = self.find_anchor(pointer);
        let name = self.print_operand(anchor);
        let bytes = match self.get_element_size(anchor) {
            Some(1) if byte.is_ascii() && !name.starts_with('*') => name.clone(),
            _ => format!("((const unsigned char *){name})"),
        };
        let offset = Quantity { operand: anchor, measure: Measure::Offset };
        let start = match printer.can_prove(&Formula::make_equal_zero(&offset.to_term(self.scope))) {
            true => String::new(),
            false => format!(" - {}", self.print_quantity(offset).text),
        };
        format!("{bytes}[__CPROVER_OBJECT_SIZE({name}){start} - 1] == {byte}")
    }

    /// CBMC requires only that the value decreases, since each type has a minimum. So unchanging summands are optional.
    /// It does not evaluate `__CPROVER_loop_entry` in this clause.
    fn print_ranking(&self, printer: &ExactPrinter, ranking: &Term) -> Option<String> {
        let (mut ranking, mut printer) = (self.measure_anchors(ranking), printer.clone());
        for clause in &self.clauses {
            let Clause::SameObject { pointer, anchor, may_be_null: false } = **clause else { continue };
            let measure = |operand, measure| Quantity { operand, measure }.to_term(self.scope);
            let [size, anchor_size] = [pointer, anchor].map(|operand| measure(operand, Measure::ObjectSize));
            if anchor.moment == Moment::LoopEntry
                && printer.can_prove(&measure(pointer, Measure::Offset).make_less_equal(&anchor_size))
            {
                ranking = ranking.replace_atoms(|atom| (Some(atom) == anchor_size.as_atom()).then(|| size.clone()));
                printer = printer.with_assumption(&size.make_equality(&anchor_size));
            }
        }
        let has_operand = |term: &Term, predicate: &dyn Fn(Operand) -> bool| {
            term.collect_symbols().into_iter().any(|symbol| predicate(Quantity::from_symbol(symbol).operand))
        };
        let is_snapshot = |operand: Operand| operand.moment == Moment::LoopEntry;
        let ranking = ranking.filter_summands(|monomial, coefficient| {
            let summand = Term::from_summands(vec![(monomial.clone(), coefficient.clone())]);
            !has_operand(&summand, &is_snapshot) || has_operand(&summand, &|operand| !is_snapshot(operand))
        });
        let shortened = ranking.drop_constant();
        // The bound in the loop's condition is usually one more than the constant of the ranking function.
        let bounded = if ranking.get_constant_part() > Int::ZERO { &ranking + 1 } else { ranking.clone() };
        let terms = match shortened.split_by_sign().0.is_zero() {
            true => [bounded, ranking, shortened],
            false => [shortened, bounded, ranking],
        };
        let terms = terms.iter().filter(|term| !has_operand(term, &is_snapshot));
        let mut candidates = [printer.clone(), printer.with_casts()].into_iter().cartesian_product(terms);
        candidates.find_map(|(printer, term)| Some(printer.print_sum(term)?.0.text))
    }

    /// Replaces the object size of each havocked pointer, for which CBMC would check the offset, with its anchor's.
    fn measure_anchors<T: Syntax>(&self, expression: &T) -> T {
        expression.substitute_symbols(|symbol| {
            let Quantity { operand, measure } = Quantity::from_symbol(symbol);
            (measure == Measure::ObjectSize)
                .then(|| Quantity { operand: self.find_anchor(operand), measure }.to_term(self.scope))
        })
    }

    fn print_target(&self, item: FrameItem) -> String {
        match item {
            FrameItem::Lvalue(index) => self.scope.lvalues[index].text.to_string(),
            FrameItem::PointedObject(index) => format!("__CPROVER_object_whole({})", self.scope.lvalues[index].text),
        }
    }

    fn print_operand(&self, operand: Operand) -> String {
        let lvalue = &self.scope.lvalues[operand.lvalue];
        match operand.moment {
            Moment::LoopEntry if !matches!(lvalue.kind, LvalueKind::Array { .. }) => {
                format!("__CPROVER_loop_entry({})", lvalue.text)
            }
            Moment::LoopEntry | Moment::Current => lvalue.text.to_string(),
        }
    }

    fn print_quantity(&self, Quantity { operand, measure }: Quantity) -> Code {
        let text = match measure {
            Measure::Value => self.print_operand(operand),
            Measure::Offset => format!("__CPROVER_POINTER_OFFSET({})", self.print_operand(operand)),
            Measure::ObjectSize => format!("__CPROVER_OBJECT_SIZE({})", self.print_operand(operand)),
        };
        match self.scope.lvalues[operand.lvalue].kind {
            LvalueKind::Integer(ty) => Code::from_name(&text, ty),
            _ => Code::from_name(&text, self.size_type),
        }
    }

    /// Returns a pointer into the object of `operand` that is not havocked, if there is one.
    fn find_anchor(&self, operand: Operand) -> Operand {
        let anchor = self.clauses.iter().find_map(|clause| match **clause {
            Clause::SameObject { pointer, anchor, may_be_null: false } if pointer == operand => Some(anchor),
            _ => None,
        });
        anchor.unwrap_or(operand)
    }

    fn get_element_size(&self, operand: Operand) -> Option<u64> {
        match self.scope.lvalues[operand.lvalue].kind {
            LvalueKind::Pointer { element_size } | LvalueKind::Array { element_size } => element_size,
            LvalueKind::Integer(_) | LvalueKind::Other => None,
        }
    }

    fn get_range(&self, symbol: Symbol) -> Interval {
        let make_range = |bits: u8| Interval::new(0, (Int::ONE << usize::from(bits)) - 1);
        match Quantity::from_symbol(symbol).measure {
            Measure::Value => symbol.get_range(),
            Measure::Offset => make_range(self.size_type.bits - MIN_OBJECT_BITS),
            Measure::ObjectSize => make_range(self.size_type.bits),
        }
    }

    fn is_changing(&self, operand: Operand) -> bool {
        operand.moment == Moment::Current && self.contract.frame.contains(&FrameItem::Lvalue(operand.lvalue))
    }
}

/// Orders lower bounds before upper bounds, and those before relations and disjunctions.
fn rank_formula(formula: &Formula) -> impl Ord + use<> {
    let is_upper_bound = formula.get_compared_term().is_some_and(|term| !term.to_comparison_sides().is_reversed);
    let is_inequality = matches!(formula.get_kind(), FormulaKind::AtMostZero(_));
    let symbols = formula.collect_symbols();
    (!is_inequality, symbols.len(), symbols, is_upper_bound)
}
