//! Prints formulas and frames in ACSL, whose integers are mathematical.

use std::rc::Rc;

use itertools::Itertools;

use super::source_text::count_dimensions;
use crate::algebra::notation::{collect_product_operands, format_signed_sum, parenthesize_if};
use crate::algebra::{Atom, AtomKind, BitOp, Formula, FormulaKind, Int, Monomial, Syntax, Term, compute_abs};
use crate::annotate::dialect::Context;
use crate::ir::contract::{Clause, FrameItem, LvalueKind, Measure, Moment, Operand, Quantity, Scope};

/// The unsigned types to which a cast is a reduction modulo a power of 2, with their widths.
pub const UNSIGNED_TYPES: [(usize, &str); 2] = [(32, "unsigned"), (64, "unsigned long long")];

/// Each method that returns an `Option` returns `None` if ACSL has no exact text.
#[derive(Clone)]
pub struct FormulaPrinter<'a> {
    pub scope: &'a Scope,
    pub frame: &'a [FrameItem],
    /// The lvalue that is `\result`.
    pub result: Option<usize>,
    /// Whether `Moment::LoopEntry` is the start of a call.
    pub is_function: bool,
    /// The invariants of the loop, which say which pointers share an object.
    pub clauses: &'a [Clause],
    /// Holds wherever the text is evaluated.
    pub context: Formula,
    /// For the pointers whose buffers are known: the text of the pointer, and that of its range of indices.
    pub index_ranges: Vec<(Rc<str>, String)>,
    /// The macros that replace constants.
    pub constants: Vec<(Int, String)>,
}

impl FormulaPrinter<'_> {
    pub fn print_clause(&self, clause: &Clause) -> Option<String> {
        match *clause {
            Clause::Arithmetic(ref formula) => self.print_formula(formula),
            Clause::SameObject { pointer, anchor, may_be_null } => {
                let [pointer, anchor] = [pointer, anchor].map(|operand| self.print_operand(operand));
                let null_test = if may_be_null { format!("{pointer} == \\null || ") } else { String::new() };
                Some(format!("{null_test}\\base_addr({pointer}) == \\base_addr({anchor})"))
            }
            Clause::Terminated { pointer, byte } => {
                let name = self.print_operand(pointer);
                Some(format!("\\base_addr({name})[\\block_length({name}) - 1] == {byte}")).filter(|_| byte.is_ascii())
            }
        }
    }

    pub fn print_frame(&self, context: &Context) -> String {
        let function_span = context.scoped.memory.program.functions[self.scope.function].span;
        let print_item = |item: &FrameItem| match *item {
            FrameItem::Lvalue(index) => match &self.scope.lvalues[index] {
                lvalue if let LvalueKind::Array { element_size } = lvalue.kind => {
                    let length = lvalue.size.zip(element_size).and_then(|(size, element)| size.checked_div(element));
                    let range = length.map_or("..".into(), |length| {
                        format!("0 .. {}", self.print_sum(&Term::from_constant(length - 1)).unwrap_or_default())
                    });
                    let name = self.print_indexed(Operand { lvalue: index, moment: Moment::Current });
                    let inner_ranges =
                        "[..]".repeat(count_dimensions(context.program, function_span, &lvalue.text) - 1);
                    format!("{name}[{range}]{inner_ranges}")
                }
                lvalue => lvalue.text.to_string(),
            },
            FrameItem::PointedObject(lvalue) => {
                let is_moving = self.frame.contains(&FrameItem::Lvalue(lvalue));
                let moment = if is_moving { Moment::LoopEntry } else { Moment::Current };
                let (name, text) = (self.print_indexed(Operand { lvalue, moment }), &self.scope.lvalues[lvalue].text);
                // WP rejects the unbounded range `p[..]`.
                match self.index_ranges.iter().find(|(pointer, _)| pointer == text) {
                    Some((_, range)) => format!("{name}[{range}]"),
                    None => format!("{name}[-\\block_length({name}) .. \\block_length({name})]"),
                }
            }
        };
        if self.frame.is_empty() { "\\nothing".into() } else { self.frame.iter().map(print_item).unique().join(", ") }
    }

    pub fn print_indexed(&self, operand: Operand) -> String {
        let text = match operand.moment {
            Moment::Current => self.scope.lvalues[operand.lvalue].text.to_string(),
            Moment::LoopEntry => self.print_operand(operand),
        };
        parenthesize_if(text.starts_with('*'), text)
    }

    /// An array is printed as the address of its first element, since ACSL does not convert it.
    fn print_operand(&self, operand: Operand) -> String {
        let lvalue = &self.scope.lvalues[operand.lvalue];
        match operand.moment {
            _ if self.result == Some(operand.lvalue) => "\\result".into(),
            _ if matches!(lvalue.kind, LvalueKind::Array { .. }) => {
                format!("&{}[0]", self.print_indexed(Operand { moment: Moment::Current, ..operand }))
            }
            Moment::Current => lvalue.text.to_string(),
            Moment::LoopEntry if self.is_function => format!("\\old({})", lvalue.text),
            Moment::LoopEntry => format!("\\at({}, LoopEntry)", lvalue.text),
        }
    }

    pub fn print_formula(&self, formula: &Formula) -> Option<String> {
        let print_connective = |operands: &[Formula], operator| {
            let print_operand = |operand: &Formula| {
                Some(parenthesize_if(operand.get_compared_term().is_none(), self.print_formula(operand)?))
            };
            Some(operands.iter().map(print_operand).collect::<Option<Vec<_>>>()?.join(operator))
        };
        match formula.get_kind() {
            _ if let Some(value) = formula.as_bool() => Some(format!("\\{value}")),
            FormulaKind::And(operands) => print_connective(operands, " && "),
            FormulaKind::Or(operands) => print_connective(operands, " || "),
            FormulaKind::AtMostZero(term) => self.print_inequality(term),
            FormulaKind::Zero(term) => self.print_equality(term, "=="),
            FormulaKind::NonZero(term) => self.print_equality(term, "!="),
        }
    }

    fn print_inequality(&self, term: &Term) -> Option<String> {
        let constant = term.get_constant_part();
        let is_round = |value: &Int| self.find_macro(&compute_abs(value)).is_some() || value.is_zero();
        let is_strict = !is_round(&constant) && is_round(&(&constant - 1));
        if is_strict {
            self.print_comparison(&(term - 1), ["<", ">"])
        } else {
            self.print_comparison(term, ["<=", ">="])
        }
    }

    fn print_equality(&self, term: &Term, operator: &str) -> Option<String> {
        let variable_part = term.drop_constant();
        let Some(AtomKind::Modulo(dividend, divisor)) = variable_part.as_atom().map(Atom::get_kind) else {
            return self.print_comparison(term, [operator; 2]);
        };
        let (dividend, remainder) = (dividend.clone(), -term.get_constant_part());
        let Some(modulus) = divisor.as_constant().filter(|modulus| (Int::ZERO..modulus.clone()).contains(&remainder))
        else {
            return self.print_comparison(term, [operator; 2]);
        };
        let difference = (&dividend - Term::from_constant(remainder)).reduce_modulo(&modulus);
        if find_unsigned_type(&modulus).is_some() {
            // WP simplifies nested casts, and knows nothing else about the wrap-around.
            let isolate =
                |left: Term| Some((left.clone(), &left - &difference)).filter(|_| left.make_modulo(divisor) == left);
            let summands = difference.get_summands().iter().filter(|(monomial, _)| !monomial.is_empty());
            let mut sides = summands.filter_map(|summand| isolate(Term::from_summands(vec![summand.clone()])));
            let (left, right) = sides.next().unwrap_or((difference.clone(), Term::make_zero()));
            let [left, right] = [left, right].map(|side| self.print_sum(&side.make_modulo(divisor)));
            return Some(format!("{} {operator} {}", left?, right?));
        }
        let is_natural = dividend.compute_bounds().is_at_least(0);
        let (left, right) = if is_natural { (dividend, -term.get_constant_part()) } else { (difference, Int::ZERO) };
        Some(format!("{} % {} {operator} {right}", self.print_factor(&left)?, self.print_factor(divisor)?))
    }

    /// Prints `term <operator> 0`. The second operator applies to swapped sides.
    fn print_comparison(&self, term: &Term, [operator, swapped]: [&str; 2]) -> Option<String> {
        let pointer_forms = [(term.clone(), operator), (-term, swapped)];
        if let Some(text) =
            pointer_forms.iter().find_map(|(term, operator)| self.print_pointer_comparison(term, operator))
        {
            return Some(text);
        }
        let count_changing = |side: &Term| {
            side.collect_symbols()
                .into_iter()
                .filter(|symbol| self.is_changing(Quantity::from_symbol(*symbol).operand))
                .count()
        };
        let (positive, negative) = term.drop_constant().split_by_sign();
        let is_swapped = positive.is_zero() || (count_changing(&positive) == 0 && count_changing(&negative) > 0);
        let (left, right, operator) = if is_swapped {
            (negative.clone(), negative + term, swapped)
        } else {
            (positive.clone(), positive - term, operator)
        };
        Some(format!("{} {operator} {}", self.print_sum(&left)?, self.print_sum(&right)?))
    }

    /// Prints `term <operator> 0` as `pointer <operator> anchor + index`, since WP hardly reasons about `\offset`.
    fn print_pointer_comparison(&self, term: &Term, operator: &str) -> Option<String> {
        let get_offset = |operand| Quantity { operand, measure: Measure::Offset }.to_term(self.scope);
        let is_integer = |symbol| Quantity::from_symbol(symbol).measure == Measure::Value;
        let pairs = self.clauses.iter().filter_map(|clause| match *clause {
            Clause::SameObject { pointer, anchor, may_be_null: false } => Some((pointer, anchor)),
            _ => None,
        });
        let mentioned = term.collect_symbols().into_iter().map(Quantity::from_symbol);
        let mentioned =
            mentioned.filter(|quantity| quantity.measure == Measure::Offset).map(|quantity| quantity.operand);
        mentioned.collect_vec().into_iter().array_combinations().map(|[a, b]| (a, b)).chain(pairs).find_map(
            |(pointer, anchor)| {
                let size =
                    self.get_element_size(pointer).filter(|size| Some(*size) == self.get_element_size(anchor))?;
                let mut distance = get_offset(pointer) - term - get_offset(anchor);
                let has_anchor =
                    term.collect_symbols().into_iter().any(|symbol| Term::from(symbol) == get_offset(anchor));
                if !has_anchor {
                    let is_at_start =
                        Formula::make_equal_zero(&get_offset(anchor)).remove_shared_conjuncts(&self.context);
                    distance = is_at_start.is_true().then(|| distance + get_offset(anchor))?;
                }
                let size = Int::from(size);
                let is_whole =
                    !size.is_zero() && distance.get_summands().iter().all(|(_, number)| (number % &size).is_zero());
                (is_whole && distance.collect_symbols().into_iter().all(is_integer)).then_some(())?;
                let index = distance.map_coefficients(|coefficient| coefficient / &size);
                let summands = [Some((false, self.print_operand(anchor)))].into_iter();
                let summands = summands.chain(index.sort_summands_by_sign().map(|summand| self.print_summand(summand)));
                let right = format_signed_sum(summands.collect::<Option<Vec<_>>>()?);
                Some(format!("{} {operator} {right}", self.print_operand(pointer)))
            },
        )
    }

    pub fn print_sum(&self, term: &Term) -> Option<String> {
        let summands = term.sort_summands_by_sign().map(|summand| self.print_summand(summand));
        Some(format_signed_sum(summands.collect::<Option<Vec<_>>>()?))
    }

    fn print_summand(&self, (monomial, coefficient): &(Monomial, Int)) -> Option<(bool, String)> {
        let (magnitude, is_negative) = (compute_abs(coefficient), *coefficient < Int::ZERO);
        if let Some(name) = self.find_macro(&magnitude).filter(|_| monomial.is_empty()) {
            return Some((is_negative, name.into()));
        }
        let is_product = monomial.len() > 1 || !coefficient.is_one();
        let print_factor =
            |atom: &Atom| Some(parenthesize_if(is_product && atom.as_symbol().is_none(), self.print_atom(atom)?));
        let factors = monomial.iter().map(print_factor).collect::<Option<Vec<_>>>()?;
        Some((is_negative, collect_product_operands(&magnitude, Int::to_string, factors).join(" * ")))
    }

    fn print_factor(&self, term: &Term) -> Option<String> {
        let is_simple = term.as_constant().is_some() || term.as_atom().is_some_and(|atom| atom.as_symbol().is_some());
        Some(parenthesize_if(!is_simple, self.print_sum(term)?))
    }

    fn print_atom(&self, atom: &Atom) -> Option<String> {
        let print_operands = |left, right| self.print_factor(left).zip(self.print_factor(right));
        let is_natural = |term: &Term| term.compute_bounds().is_at_least(0);
        Some(match atom.get_kind() {
            AtomKind::Symbol(symbol) => match Quantity::from_symbol(*symbol) {
                Quantity { operand, measure: Measure::Value } => self.print_operand(operand),
                Quantity { operand, measure: Measure::Offset } => format!("\\offset({})", self.print_operand(operand)),
                Quantity { operand, .. } => format!("\\block_length({})", self.print_operand(operand)),
            },
            AtomKind::Modulo(dividend, divisor)
                if let Some(name) = divisor.as_constant().as_ref().and_then(find_unsigned_type) =>
            {
                format!("({name}){}", self.print_factor(dividend)?)
            }
            // ACSL's division truncates.
            AtomKind::Modulo(_, divisor) | AtomKind::Quotient(_, divisor)
                if !divisor.compute_bounds().is_at_least(1) =>
            {
                return None;
            }
            AtomKind::Modulo(dividend, divisor) => match print_operands(dividend, divisor)? {
                (left, right) if is_natural(dividend) => format!("{left} % {right}"),
                (left, right) => format!("({left} % {right} + {right}) % {right}"),
            },
            AtomKind::Quotient(dividend, divisor) => match print_operands(dividend, divisor)? {
                (left, right) if is_natural(dividend) => format!("{left} / {right}"),
                (left, right) => format!("({left} >= 0 ? {left} : {left} - {right} + 1) / {right}"),
            },
            AtomKind::Conditional(condition, then, otherwise) => {
                format!(
                    "({} ? {} : {})",
                    self.print_formula(condition)?,
                    self.print_sum(then)?,
                    self.print_sum(otherwise)?
                )
            }
            AtomKind::Bitwise(op, left, right) => {
                let operator = match op {
                    BitOp::And => "&",
                    BitOp::Or => "|",
                    BitOp::Xor => "^",
                };
                print_operands(left, right).map(|(left, right)| format!("({left} {operator} {right})"))?
            }
            AtomKind::Application(..) => return None,
        })
    }

    fn find_macro(&self, value: &Int) -> Option<&str> {
        self.constants.iter().find(|(other, _)| other == value).map(|(_, name)| name.as_str())
    }

    pub fn get_element_size(&self, operand: Operand) -> Option<u64> {
        match self.scope.lvalues[operand.lvalue].kind {
            LvalueKind::Pointer { element_size } | LvalueKind::Array { element_size } => element_size,
            LvalueKind::Integer(_) | LvalueKind::Other => None,
        }
    }

    fn is_changing(&self, operand: Operand) -> bool {
        let is_assigned = self.frame.contains(&FrameItem::Lvalue(operand.lvalue));
        operand.moment == Moment::Current && (is_assigned || self.result == Some(operand.lvalue))
    }
}

fn find_unsigned_type(modulus: &Int) -> Option<&'static str> {
    UNSIGNED_TYPES.iter().find(|(bits, _)| *modulus == Int::ONE << *bits).map(|(_, name)| *name)
}
