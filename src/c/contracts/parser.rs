//! Parses the preprocessed tokens of a loop invariant: linear arithmetic, and the forms that `clauses` prints.
//!
//! The result is only a candidate for the inference, so operations on variables are assumed not to wrap.

use crate::algebra::{Formula, Int, Term};
use crate::c::Target;
use crate::c::print::IntWidth;
use crate::ir::IntType;
use crate::ir::contract::{Clause, LvalueKind, Measure, Moment, Operand, Quantity, Scope};

/// In increasing order of precedence.
const BINARY_OPERATORS: [&[&str]; 8] =
    [&["==>"], &["||"], &["&&"], &["==", "!="], &["<", "<=", ">", ">="], &["<<", ">>"], &["+", "-"], &["*", "/", "%"]];

#[derive(Clone)]
enum Value {
    Integer(Term, IntType),
    /// At `distance` bytes from the value of `base`.
    Pointer {
        base: Operand,
        distance: Term,
        element_size: Option<u64>,
    },
    Null,
    IsNull(Operand),
    /// The last byte of the object of this pointer.
    LastByte(Operand),
    Conjunction(Vec<Clause>),
}

struct Parser<'a> {
    tokens: &'a [&'a str],
    scope: Option<&'a Scope>,
    target: Target,
    moment: Moment,
}

/// Returns the conjuncts of the invariant `tokens`, or `None` if a construct is not modelled.
pub fn parse_invariant(tokens: &[&str], scope: &Scope, target: Target) -> Option<Vec<Clause>> {
    Parser { tokens, scope: Some(scope), target, moment: Moment::Current }.parse_to_end()?.into_clauses()
}

pub fn parse_term(tokens: &[&str], scope: &Scope, target: Target) -> Option<Term> {
    Some(Parser { tokens, scope: Some(scope), target, moment: Moment::Current }.parse_to_end()?.into_integer()?.0)
}

pub fn evaluate_constant(tokens: &[&str], target: Target) -> Option<(Int, IntType)> {
    let (term, ty) = Parser { tokens, scope: None, target, moment: Moment::Current }.parse_to_end()?.into_integer()?;
    Some((term.as_constant()?, ty))
}

impl Value {
    fn from_formula(formula: &Formula) -> Self {
        Self::Conjunction(formula.get_conjuncts().iter().cloned().map(Clause::Arithmetic).collect())
    }

    fn into_clauses(self) -> Option<Vec<Clause>> {
        match self {
            Self::Conjunction(clauses) => Some(clauses),
            Self::Integer(term, _) => Self::from_formula(&term.make_nonzero_test()).into_clauses(),
            Self::Pointer { .. } | Self::Null | Self::IsNull(_) | Self::LastByte(_) => None,
        }
    }

    fn into_formula(self) -> Option<Formula> {
        let get_formula = |clause| if let Clause::Arithmetic(formula) = clause { Some(formula) } else { None };
        Some(Formula::make_conjunction(self.into_clauses()?.into_iter().map(get_formula).collect::<Option<Vec<_>>>()?))
    }

    fn into_integer(self) -> Option<(Term, IntType)> {
        match self {
            Self::Integer(term, ty) => Some((term, ty)),
            other => Some((Term::make_indicator(&other.into_formula()?), IntType::BOOL)),
        }
    }

    fn is_null(&self) -> bool {
        matches!(self, Self::Null) || matches!(self, Self::Integer(term, _) if term.is_zero())
    }
}

impl Parser<'_> {
    fn parse_to_end(&mut self) -> Option<Value> {
        self.parse_binary(0).filter(|_| self.tokens.is_empty())
    }

    fn skip_token(&mut self, expected: &str) -> Option<()> {
        self.tokens = self.tokens.split_first().filter(|(first, _)| **first == expected)?.1;
        Some(())
    }

    /// Parses an expression and the `terminator` after it.
    fn parse_until(&mut self, terminator: &str) -> Option<Value> {
        let value = self.parse_binary(0)?;
        self.skip_token(terminator).map(|()| value)
    }

    fn parse_binary(&mut self, level: usize) -> Option<Value> {
        let Some(operators) = BINARY_OPERATORS.get(level) else { return self.parse_unary() };
        let mut left = self.parse_binary(level + 1)?;
        while let Some(operator) = operators.iter().find(|operator| self.skip_token(operator).is_some()) {
            let right = self.parse_binary(if *operator == "==>" { level } else { level + 1 })?;
            left = self.apply_operator(left, operator, right)?;
        }
        Some(left)
    }

    fn parse_unary(&mut self) -> Option<Value> {
        if let Some(value) = self.parse_lvalue() {
            return self.parse_subscript(value);
        }
        let (&token, rest) = self.tokens.split_first()?;
        self.tokens = rest;
        let make_constant = |value| Value::Integer(Term::from_constant(value), self.get_int_width().get_int_type());
        let [zero, minus_one] = [0, -1].map(make_constant);
        let value = match token {
            "!" => match self.parse_unary()? {
                Value::Pointer { base, distance, .. } if distance.is_zero() => Value::IsNull(base),
                operand => Value::from_formula(&operand.into_formula()?.not()),
            },
            "+" | "-" | "~" => {
                let operand = self.parse_unary()?;
                self.apply_operator(if token == "~" { minus_one } else { zero }, &token.replace('~', "-"), operand)?
            }
            "(" if self.tokens.first().is_some_and(|word| is_type_word(word)) => self.parse_cast()?,
            "(" => self.parse_until(")")?,
            _ if self.skip_token("(").is_some() => self.parse_call(token)?,
            _ => self.parse_literal(token)?,
        };
        self.parse_subscript(value)
    }

    fn parse_lvalue(&mut self) -> Option<Value> {
        let scope = self.scope?;
        let matches = scope.lvalues.iter().enumerate().filter_map(|(index, lvalue)| {
            let mut rest = &*lvalue.text;
            let is_prefix = |token: &&&str| rest.trim_start().strip_prefix(**token).map(|tail| rest = tail).is_some();
            let length = self.tokens.iter().take_while(is_prefix).count();
            let is_dereferenced_first = lvalue.text.starts_with('*') && self.tokens.get(length) == Some(&"[");
            (rest.is_empty() && !is_dereferenced_first).then_some((length, index))
        });
        let (length, lvalue) = matches.max()?;
        let operand = Operand { lvalue, moment: self.moment };
        let value = match scope.lvalues[lvalue].kind {
            LvalueKind::Integer(ty) => Value::Integer(Quantity { operand, measure: Measure::Value }.to_term(scope), ty),
            LvalueKind::Pointer { element_size } | LvalueKind::Array { element_size } => {
                Value::Pointer { base: operand, distance: Term::make_zero(), element_size }
            }
            LvalueKind::Other => return None,
        };
        self.tokens = &self.tokens[length..];
        Some(value)
    }

    fn parse_subscript(&mut self, value: Value) -> Option<Value> {
        if self.skip_token("[").is_none() {
            return Some(value);
        }
        let index = self.parse_until("]")?;
        let Value::Pointer { base, distance, element_size: Some(1) } = self.apply_operator(value, "+", index)? else {
            return None;
        };
        // `p[size - 1]` is in bounds only if the offset of `p` is 0.
        let excess = self.measure_pointer(base, Measure::ObjectSize)? - distance - 1;
        (excess.is_zero() || excess == self.measure_pointer(base, Measure::Offset)?).then_some(Value::LastByte(base))
    }

    fn parse_cast(&mut self) -> Option<Value> {
        let (words, rest) = self.tokens.split_at(self.tokens.iter().position(|token| !is_type_word(token))?);
        self.tokens = rest;
        let is_pointer = self.skip_token("*").is_some();
        self.skip_token(")")?;
        match (self.parse_unary()?, is_pointer) {
            (operand, true) if operand.is_null() => Some(Value::Null),
            (Value::Pointer { base, distance, .. }, true) => {
                Some(Value::Pointer { base, distance, element_size: Some(self.find_type(words)?.bits as u64 / 8) })
            }
            (operand, false) => {
                let ((term, own_type), ty) = (operand.into_integer()?, self.find_type(words)?);
                Some(Value::Integer(if ty.bits > own_type.bits && ty.signed { term } else { wrap_term(&term, ty) }, ty))
            }
            (_, true) => None,
        }
    }

    fn find_type(&self, words: &[&str]) -> Option<IntType> {
        let count = |word| words.iter().filter(|other| **other == word).count();
        let is_plain_char = count("char") > count("signed");
        let size = match count("long") {
            _ if count("void") > 0 => return None,
            _ if count("size_t") > 0 => return Some(self.get_size_type()),
            _ if count("__int128") > 0 => return Some(IntType::UNBOUNDED).filter(|_| count("unsigned") == 0),
            0 if count("char") > 0 => 1,
            0 if count("short") > 0 => 2,
            0 => self.target.int_size,
            1 => self.target.long_size,
            _ => 8,
        };
        Some(IntType {
            bits: 8 * size,
            signed: count("unsigned") == 0 && (!is_plain_char || self.target.is_char_signed),
        })
    }

    fn parse_call(&mut self, function: &str) -> Option<Value> {
        let measure = match function {
            "__CPROVER_loop_entry" => {
                let outer_moment = std::mem::replace(&mut self.moment, Moment::LoopEntry);
                let value = self.parse_until(")");
                self.moment = outer_moment;
                return value;
            }
            "__CPROVER_same_object" => {
                let (Value::Pointer { base: left, .. }, Value::Pointer { base: right, .. }) =
                    (self.parse_until(",")?, self.parse_until(")")?)
                else {
                    return None;
                };
                return Some(Value::Conjunction(vec![self.make_same_object(left, right)?]));
            }
            "__CPROVER_POINTER_OFFSET" => Measure::Offset,
            "__CPROVER_OBJECT_SIZE" => Measure::ObjectSize,
            _ => return None,
        };
        let Value::Pointer { base, distance, .. } = self.parse_until(")")? else { return None };
        let term = self.measure_pointer(base, measure)?;
        Some(Value::Integer(if measure == Measure::Offset { term + distance } else { term }, self.get_size_type()))
    }

    fn parse_literal(&self, token: &str) -> Option<Value> {
        let int_width = self.get_int_width();
        if let [b'\'', letter, b'\''] = token.as_bytes() {
            return Some(Value::Integer(Term::from_constant(*letter), int_width.get_int_type()));
        }
        let token = token.replace("'\\0'", "0").to_ascii_lowercase();
        let (digits, suffix) = token.split_at(token.trim_end_matches(['u', 'l']).len());
        let (digits, radix) = match digits.strip_prefix("0x") {
            Some(digits) => (digits, 16),
            None => (digits, if digits.starts_with('0') { 8 } else { 10 }),
        };
        let value = i128::from_str_radix(digits, radix).ok()?;
        let min_size = *[0, self.target.long_size, 8].get(suffix.matches('l').count())?;
        let is_allowed = |ty: &IntType| if suffix.contains('u') { !ty.signed } else { ty.signed || radix != 10 };
        let mut types = int_width.iter_arithmetic_types().filter(is_allowed);
        let ty = types.find(|ty| ty.bits >= 8 * min_size && ty.contains_value(value))?;
        Some(Value::Integer(Term::from_constant(value), ty))
    }

    fn apply_operator(&self, left: Value, operator: &str, right: Value) -> Option<Value> {
        Some(match (left, operator, right) {
            (left, "&&", right) => Value::Conjunction([left.into_clauses()?, right.into_clauses()?].concat()),
            (Value::IsNull(null), "||", Value::Conjunction(clauses)) => match clauses[..] {
                [Clause::SameObject { pointer, anchor, .. }] if pointer == null => {
                    Value::Conjunction(vec![Clause::SameObject { pointer, anchor, may_be_null: true }])
                }
                _ => return None,
            },
            (left, "||", right) => Value::from_formula(&left.into_formula()?.or(&right.into_formula()?)),
            (left, "==>", right) => Value::from_formula(&left.into_formula()?.make_implication(&right.into_formula()?)),
            (Value::LastByte(pointer), "==", Value::Integer(term, _)) => {
                Value::Conjunction(vec![Clause::Terminated { pointer, byte: term.as_constant()?.try_into().ok()? }])
            }
            (Value::Pointer { base, distance, .. }, "==", right) if right.is_null() && distance.is_zero() => {
                Value::IsNull(base)
            }
            (Value::Pointer { base, distance, element_size }, "+" | "-", Value::Integer(index, _)) => {
                let bytes = index * Term::from_constant(element_size?);
                Value::Pointer {
                    base,
                    distance: if operator == "+" { distance + bytes } else { distance - bytes },
                    element_size,
                }
            }
            (
                Value::Pointer { base, distance, element_size },
                _,
                Value::Pointer { base: other, distance: other_distance, .. },
            ) => {
                let left = self.measure_pointer(base, Measure::Offset)? + distance;
                let right = self.measure_pointer(other, Measure::Offset)? + other_distance;
                if operator == "-" {
                    let size = Term::from_constant(element_size.filter(|size| *size > 0)?);
                    let ty = IntType { signed: true, ..self.get_size_type() };
                    return Some(Value::Integer((left - right).make_quotient(&size), ty));
                }
                let relation = Clause::Arithmetic(compare_terms(&left, operator, &right).filter(|_| operator != "!=")?);
                let same_object = self.make_same_object(base, other).filter(|_| operator == "==");
                Value::Conjunction(same_object.into_iter().chain([relation]).collect())
            }
            (left, _, right) => self.apply_integer_operator(left.into_integer()?, operator, right.into_integer()?)?,
        })
    }

    fn apply_integer_operator(&self, left: (Term, IntType), operator: &str, right: (Term, IntType)) -> Option<Value> {
        let ((left, left_type), (right, right_type)) = (left, right);
        let is_shift = matches!(operator, "<<" | ">>");
        let ty = self.get_int_width().get_common_type(left_type, if is_shift { left_type } else { right_type });
        let convert_constant = |term: Term| if term.get_degree() == 0 { wrap_term(&term, ty) } else { term };
        let right = match is_shift {
            true => Term::from_constant(Int::ONE << usize::try_from(right.as_constant()?).ok().filter(|n| *n < 64)?),
            false => right,
        };
        let divide = |apply: fn(&Term, &Term) -> Term| {
            right.as_constant().filter(|divisor| *divisor > Int::ZERO)?;
            let is_natural = left.make_greater_equal(&Term::make_zero());
            let truncated = Term::make_conditional(&is_natural, &apply(&left, &right), &-apply(&-&left, &right));
            Some(if ty.signed { truncated } else { apply(&left, &right) })
        };
        let term = match operator {
            "+" => &left + &right,
            "-" => &left - &right,
            "*" | "<<" => &left * &right,
            ">>" => left.make_quotient(&right),
            "/" => divide(Term::make_quotient)?,
            "%" => divide(Term::make_modulo)?,
            _ => {
                return Some(Value::from_formula(&compare_terms(
                    &convert_constant(left),
                    operator,
                    &convert_constant(right),
                )?));
            }
        };
        Some(Value::Integer(convert_constant(term), ty))
    }

    /// The anchor is the operand that the loop certainly does not change, or else `right`.
    fn make_same_object(&self, left: Operand, right: Operand) -> Option<Clause> {
        let is_array = matches!(self.scope?.lvalues[left.lvalue].kind, LvalueKind::Array { .. });
        let (pointer, anchor) =
            if is_array || left.moment == Moment::LoopEntry { (right, left) } else { (left, right) };
        Some(Clause::SameObject { pointer, anchor, may_be_null: false })
    }

    fn measure_pointer(&self, operand: Operand, measure: Measure) -> Option<Term> {
        Some(Quantity { operand, measure }.to_term(self.scope?))
    }

    fn get_int_width(&self) -> IntWidth {
        IntWidth::from_target(self.target)
    }

    fn get_size_type(&self) -> IntType {
        IntType { bits: 8 * self.target.pointer_size, signed: false }
    }
}

fn is_type_word(word: &str) -> bool {
    matches!(word, "const" | "void" | "char" | "short" | "int" | "long" | "signed" | "unsigned" | "__int128" | "size_t")
}

fn wrap_term(term: &Term, ty: IntType) -> Term {
    let minimum = Term::from_constant(ty.get_min());
    (term - &minimum).make_modulo(&Term::from_constant(Int::ONE << usize::from(ty.bits))) + minimum
}

fn compare_terms(left: &Term, operator: &str, right: &Term) -> Option<Formula> {
    Some(match operator {
        "==" => left.make_equality(right),
        "!=" => left.make_equality(right).not(),
        "<" => left.make_less_than(right),
        "<=" => left.make_less_equal(right),
        ">" => right.make_less_than(left),
        ">=" => right.make_less_equal(left),
        _ => return None,
    })
}
