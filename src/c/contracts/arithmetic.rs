//! Prints formulas as C in which no operation wraps, overflows or converts a value inexactly. CBMC applies its checks to
//! the clauses too, also to the havocked values before it assumes them.

use std::cell::RefCell;

use itertools::Itertools;

use crate::algebra::{Atom, AtomKind, Formula, FormulaKind, Int, Interval, Symbol, Syntax, Term, compute_abs};
use crate::c::print::{self, Code, IntWidth, Precedence};
use crate::ir::IntType;
use crate::smt::Solver;

/// A macro that equals a divisor up to this one probably means something else.
const MAX_UNNAMED_DIVISOR: u8 = 4;

/// What is constant while the clauses of one contract are printed.
pub struct Vocabulary<'a> {
    pub get_name: &'a dyn Fn(Symbol) -> Option<Code>,
    /// Returns the range of the symbol's values in CBMC.
    pub get_range: &'a dyn Fn(Symbol) -> Interval,
    /// Whether the loop changes the symbol's value. Such a symbol is preferably on the left of a comparison.
    pub is_changing: &'a dyn Fn(Symbol) -> bool,
    /// The macros that replace constants.
    pub constants: &'a [(Int, Code)],
    pub int_width: IntWidth,
    /// Whether a congruence modulo 2^w may use the wrap-around of an unsigned type.
    pub allows_wrapping: bool,
    /// Whether `__int128` is available. If not, a comparison may divide one side, or have a difference on each side.
    pub allows_wide_integers: bool,
    pub solver: &'a RefCell<Solver>,
}

/// Each method returns `None` if there is no exact text.
#[derive(Clone)]
pub struct ExactPrinter<'a> {
    vocabulary: &'a Vocabulary<'a>,
    assumption: Formula,
    allows_casts: bool,
}

/// A C expression and its value.
type Printed = (Code, Term);

impl<'a> ExactPrinter<'a> {
    pub fn new(vocabulary: &'a Vocabulary<'a>) -> Self {
        Self { vocabulary, assumption: Formula::from_bool(true), allows_casts: false }
    }

    pub fn with_assumption(&self, formula: &Formula) -> Self {
        Self { assumption: self.assumption.and(formula), ..*self }
    }

    pub fn with_casts(&self) -> Self {
        Self { allows_casts: true, ..self.clone() }
    }

    pub fn can_prove(&self, goal: &Formula) -> bool {
        let symbols = self.assumption.and(&goal.not()).collect_symbols().into_iter();
        let ranges = symbols.map(|symbol| Term::from(symbol).make_range_test(&(self.vocabulary.get_range)(symbol)));
        let premise = self.assumption.and(&Formula::make_conjunction(ranges));
        goal.is_true() || self.vocabulary.solver.borrow_mut().can_prove(&premise, goal)
    }

    pub fn is_within(&self, term: &Term, range: &Interval) -> bool {
        let get_range = |atom: &Atom| atom.as_symbol().map_or(atom.get_bounds().clone(), self.vocabulary.get_range);
        term.compute_bounds_with(&mut |atom| get_range(atom)).is_within(range)
            || self.can_prove(&term.make_range_test(range))
    }

    pub fn print_formula(&self, formula: &Formula) -> Option<Code> {
        match formula.get_kind() {
            _ if let Some(value) = formula.as_bool() => Some(self.print_constant(&Int::from(value))?.0),
            FormulaKind::And(operands) => self.print_connective(operands, "&&", Precedence::And, Formula::clone),
            FormulaKind::Or(operands) => self.print_connective(operands, "||", Precedence::Or, Formula::not),
            FormulaKind::AtMostZero(term) => {
                self.print_comparison(&[(term.clone(), ["<=", ">="]), (term - 1, ["<", ">"])])
            }
            FormulaKind::Zero(term) => self.print_equality(formula, term, "=="),
            FormulaKind::NonZero(term) => self.print_equality(formula, term, "!="),
        }
    }

    /// An operand is evaluated only if `get_guard` of each preceding one holds.
    fn print_connective(
        &self,
        operands: &[Formula],
        operator: &str,
        precedence: Precedence,
        get_guard: fn(&Formula) -> Formula,
    ) -> Option<Code> {
        let (mut printer, mut texts) = (self.clone(), Vec::new());
        for operand in operands.iter().sorted_by_key(|operand| operand.collect_symbols().len()) {
            texts.push(printer.print_formula(operand)?.format_operand(Precedence::Comparison));
            printer = printer.with_assumption(&get_guard(operand));
        }
        Some(self.make_code(&texts.join(&format!(" {operator} ")), self.get_int_type(), precedence))
    }

    fn print_equality(&self, formula: &Formula, term: &Term, operator: &'static str) -> Option<Code> {
        let Some(AtomKind::Modulo(dividend, divisor)) = term.as_atom().map(Atom::get_kind) else {
            return self.print_comparison(&[(term.clone(), [operator; 2])]);
        };
        let is_word_size = |modulus: Int| [32, 64].iter().any(|bits| modulus == Int::ONE << *bits);
        if self.vocabulary.allows_wrapping && divisor.as_constant().is_some_and(is_word_size) {
            let printer = print::Printer::new(self.vocabulary.get_name).with_int_width(self.vocabulary.int_width);
            return printer.print_condition(formula);
        }
        let compare_remainders = |left: &Term, right: &Term| {
            let is_natural = |side: &Term| self.is_within(side, &Interval::from_lower_bound(0));
            let right = right.make_modulo(divisor);
            let left = (right.is_zero() || is_natural(left)).then(|| self.print_division(left, "%", divisor))??;
            self.compare_operands(left, operator, self.print_sum(&right)?)
        };
        // Modulo 2, `a + b` equals `a - b`, which needs no addition.
        let is_parity = divisor.as_constant() == Some(Int::from(2)) && dividend.split_by_sign().1.is_zero();
        let second = dividend.drop_constant().get_summands().get(1).filter(|_| is_parity).cloned();
        let sides = (dividend - Term::from_summands(second.into_iter().collect()) * 2).to_comparison_sides();
        compare_remainders(&sides.left, &sides.right).or_else(|| compare_remainders(dividend, &Term::make_zero()))
    }

    /// Prints one of the equivalent `forms`, each `term <operator> 0` with the operator for swapped sides.
    fn print_comparison(&self, forms: &[(Term, [&'static str; 2])]) -> Option<Code> {
        let mut arrangements = Vec::new();
        for (term, [operator, swapped]) in forms {
            let (positive, negative) = term.split_by_sign();
            let mut left_sides = vec![positive.drop_constant(), -negative.drop_constant(), positive, -negative];
            left_sides.extend(term.get_summands().iter().map(|summand| Term::from_summands(vec![summand.clone()])));
            let pairs = term.get_summands().iter().cloned().combinations(2).map(Term::from_summands);
            left_sides.extend(pairs.filter(|_| !self.vocabulary.allows_wide_integers));
            for left in left_sides.into_iter().filter(|left| left.get_degree() > 0).unique() {
                let right = &left - term;
                let is_negated = left.get_summands().iter().all(|(_, coefficient)| *coefficient < Int::ZERO);
                arrangements.push(if is_negated { (-left, *swapped, -right) } else { (left, *operator, right) });
            }
        }
        arrangements.sort_by_cached_key(|(left, operator, right)| self.rank_arrangement(left, operator, right));
        let print_arrangements = |printer: Self| {
            arrangements.iter().filter_map(move |(left, operator, right)| {
                printer.compare_operands(printer.print_sum(left)?, operator, printer.print_sum(right)?)
            })
        };
        let count_casts = |code: &Code| (code.text.matches("(__int128)").count(), code.text.matches("long)").count());
        print_arrangements(Self { allows_casts: false, ..self.clone() })
            .next()
            .or_else(|| self.allows_casts.then(|| print_arrangements(self.clone()).min_by_key(count_casts))?)
            .or_else(|| {
                arrangements.iter().find_map(|(left, operator, right)| self.print_quotient_bound(left, operator, right))
            })
    }

    /// Prints `k * x <= right` as `x <= right / k`, in which no product can overflow.
    fn print_quotient_bound(&self, left: &Term, operator: &str, right: &Term) -> Option<Code> {
        let factor = left.compute_content();
        let is_applicable = self.allows_casts && !self.vocabulary.allows_wide_integers && operator == "<=";
        if !is_applicable
            || factor <= Int::ONE
            || !left.get_constant_part().is_zero()
            || !self.is_within(right, &Interval::from_lower_bound(0))
        {
            return None;
        }
        let quotient = self.print_division(right, "/", &Term::from_constant(factor.clone()))?;
        self.compare_operands(self.print_sum(&left.map_coefficients(|own| own / &factor))?, operator, quotient)
    }

    /// A lower rank is more readable.
    fn rank_arrangement(&self, left: &Term, operator: &str, right: &Term) -> impl Ord + use<> {
        let constant = compute_abs(&(left - right).get_constant_part());
        let is_named = constant.is_zero() || self.find_macro(&constant).is_some();
        let count_changing = |term: &Term| {
            term.collect_symbols().into_iter().filter(|symbol| (self.vocabulary.is_changing)(*symbol)).count()
        };
        let negative_count = right.drop_constant().split_by_sign().1.get_summands().len();
        let is_negated = right.get_degree() > 0 && right.split_by_sign().0.is_zero();
        let has_left_constant = !left.get_constant_part().is_zero();
        // Of two plain bounds, the round one is probably the program's own.
        let is_irregular = ![10, 8].iter().any(|divisor| (&constant % divisor) == 0);
        let shape = (!is_named, is_negated, count_changing(left) == 0, negative_count, has_left_constant);
        (shape, count_changing(right), is_irregular, operator.len() == 1)
    }

    /// Prints `term`, with the positive summands first.
    pub fn print_sum(&self, term: &Term) -> Option<Printed> {
        if let Some(value) = term.as_constant() {
            return self.print_constant(&value);
        }
        let mut sum = None;
        for (monomial, coefficient) in term.sort_summands_by_sign() {
            let summand = self.print_product(monomial, &compute_abs(coefficient))?;
            sum = Some(match (sum, *coefficient < Int::ZERO) {
                (None, false) => summand,
                (None, true) => self.negate_operand(summand)?,
                (Some(sum), is_negative) => self.combine_operands(sum, if is_negative { "-" } else { "+" }, summand)?,
            });
        }
        sum
    }

    /// Prints an expression that equals `term` after both are converted to `ty`.
    pub fn print_modular(&self, term: &Term, ty: IntType) -> Option<Code> {
        let printer = print::Printer::new(self.vocabulary.get_name).with_int_width(self.vocabulary.int_width);
        printer.print_modular(term, ty).filter(|_| self.vocabulary.allows_wrapping)
    }

    fn negate_operand(&self, (code, value): Printed) -> Option<Printed> {
        let own_type = self.vocabulary.int_width.promote_type(code.ty);
        let ty = self.find_type(own_type, &[&value, &-&value]).filter(|ty| ty.signed)?;
        let code = if ty == own_type { code } else { code.cast_to_type(ty) };
        Some((self.make_code(&format!("-{}", code.format_operand(Precedence::Product)), ty, code.precedence), -value))
    }

    fn print_product(&self, monomial: &[Atom], coefficient: &Int) -> Option<Printed> {
        if monomial.is_empty() {
            return self.print_constant(coefficient);
        }
        let numeral = (!coefficient.is_one()).then(|| self.print_literal(coefficient));
        let factors = numeral.into_iter().chain(monomial.iter().map(|atom| self.print_atom(atom)));
        factors.reduce(|product, factor| self.combine_operands(product?, "*", factor?))?
    }

    fn print_atom(&self, atom: &Atom) -> Option<Printed> {
        let is_natural = |term: &Term| self.is_within(term, &Interval::from_lower_bound(0));
        let code = match atom.get_kind() {
            AtomKind::Symbol(symbol) => (self.vocabulary.get_name)(*symbol)?,
            AtomKind::Quotient(dividend, divisor) if is_natural(dividend) => {
                self.print_division(dividend, "/", divisor)?.0
            }
            AtomKind::Modulo(dividend, divisor) if is_natural(dividend) => {
                self.print_division(dividend, "%", divisor)?.0
            }
            AtomKind::Quotient(..)
            | AtomKind::Modulo(..)
            | AtomKind::Conditional(..)
            | AtomKind::Bitwise(..)
            | AtomKind::Application(..) => {
                let printer = print::Printer::new(self.vocabulary.get_name).with_int_width(self.vocabulary.int_width);
                let printer = printer.with_assumption(&self.assumption);
                printer.print_exact(&atom.clone().into()).filter(|_| self.vocabulary.allows_wrapping)?
            }
        };
        Some((code.with_int_width(self.vocabulary.int_width), atom.clone().into()))
    }

    /// The value is exact if `dividend` is not negative; otherwise only a remainder's comparison with 0 is.
    fn print_division(&self, dividend: &Term, operator: &str, divisor: &Term) -> Option<Printed> {
        let value = if operator == "/" { dividend.make_quotient(divisor) } else { dividend.make_modulo(divisor) };
        let small_divisor = divisor.as_constant().filter(|value| *value <= Int::from(MAX_UNNAMED_DIVISOR));
        let right = small_divisor.map_or_else(|| self.print_sum(divisor), |value| self.print_literal(&value));
        let right = right.filter(|_| self.is_within(divisor, &Interval::from_lower_bound(1)))?;
        Some((self.apply_operator(self.print_sum(dividend)?, operator, Precedence::Product, right, None)?, value))
    }

    fn combine_operands(&self, left: Printed, operator: &str, right: Printed) -> Option<Printed> {
        let (value, precedence) = match operator {
            "+" => (&left.1 + &right.1, Precedence::Sum),
            "-" => (&left.1 - &right.1, Precedence::Sum),
            _ => (&left.1 * &right.1, Precedence::Product),
        };
        Some((self.apply_operator(left, operator, precedence, right, Some(&value))?, value))
    }

    fn compare_operands(&self, left: Printed, operator: &str, right: Printed) -> Option<Code> {
        self.apply_operator(left, operator, Precedence::Comparison, right, None)
    }

    /// Applies `operator` in a type that can represent both operands and `result`.
    fn apply_operator(
        &self,
        (mut left, left_value): Printed,
        operator: &str,
        precedence: Precedence,
        (mut right, right_value): Printed,
        result: Option<&Term>,
    ) -> Option<Code> {
        let own_type = self.vocabulary.int_width.get_common_type(left.ty, right.ty);
        let converted = [(&left, &left_value), (&right, &right_value)].into_iter();
        let converted = converted.filter(|(code, _)| code.ty.signed && !own_type.signed).map(|(_, value)| value);
        let ty = self.find_type(own_type, &converted.chain(result).collect_vec())?;
        if ty != own_type {
            let is_left_simple = left.precedence == Precedence::Unary || right.precedence != Precedence::Unary;
            match left_value.get_degree() > 0 && (is_left_simple || right_value.get_degree() == 0) {
                true => left = left.cast_to_type(ty),
                false => right = right.cast_to_type(ty),
            }
        }
        Some(left.apply_binary(operator, precedence, &right))
    }

    /// Returns `own_type` if it can represent `values`, or else a wider type that can.
    fn find_type(&self, own_type: IntType, values: &[&Term]) -> Option<IntType> {
        let widest_type = self.vocabulary.allows_wide_integers.then_some(IntType::UNBOUNDED);
        let wider_types = [IntType::LONG_LONG].into_iter().chain(widest_type);
        let mut types =
            [own_type].into_iter().chain(wider_types.filter(|ty| self.allows_casts && ty.bits > own_type.bits));
        types.find(|ty| values.iter().all(|value| self.is_within(value, &ty.get_range())))
    }

    fn find_macro(&self, value: &Int) -> Option<&Code> {
        self.vocabulary.constants.iter().find(|(other, _)| other == value).map(|(_, code)| code)
    }

    fn print_constant(&self, value: &Int) -> Option<Printed> {
        let named = self.find_macro(value).map(|code| (code.clone(), Term::from_constant(value.clone())));
        named.or_else(|| self.print_literal(value))
    }

    fn print_literal(&self, value: &Int) -> Option<Printed> {
        let mut types = self.vocabulary.int_width.iter_arithmetic_types().filter(|ty| ty.signed || ty.bits == 64);
        let ty = types.find(|ty| compute_abs(value) <= Int::from(ty.get_max()))?;
        let text = format!("{value}{}", if ty.signed { "" } else { "ULL" });
        let code = self.make_code(&text, ty, Precedence::Unary);
        (ty.signed || *value > Int::ZERO).then(|| (code, Term::from_constant(value.clone())))
    }

    fn get_int_type(&self) -> IntType {
        self.vocabulary.int_width.get_int_type()
    }

    fn make_code(&self, text: &str, ty: IntType, precedence: Precedence) -> Code {
        let mut code = Code::from_name(text, ty).with_int_width(self.vocabulary.int_width);
        code.precedence = precedence;
        code
    }
}
