//! Prints regions in Cubicle syntax that the parser accepts.

use std::ops::Range;

use itertools::Itertools;

use crate::algebra::notation::{format_signed_sum, join_with_connective, parenthesize_if};
use crate::protocols::model::{Condition, Lvalue, Process, Protocol, Quantified, Region, Relation, Sort, Value};

/// Formats `region`, for example as `invariant (z1 z2) { Cache[z1] = Exclusive && Cache[z2] = Shared }`.
pub fn format_region(protocol: &Protocol, region: &Region) -> String {
    let first = protocol.get_first_parameter() as Process;
    let printer = Printer { protocol, parameters: first..first + region.parameter_count as Process };
    let parameters = printer.parameters.clone().map(|process| printer.format_process(process)).join(" ");
    format!("invariant ({parameters}) {{ {} }}", printer.format_condition(&region.condition))
}

/// Formats `number` as an integer, or as the decimal `number / protocol.scale` if `sort` is `Real`.
fn format_number(protocol: &Protocol, sort: Sort, number: u64) -> String {
    if sort != Sort::Real {
        return number.to_string();
    }
    let scale = protocol.scale.unsigned_abs();
    let fraction = format!("{:0digit_count$}", number % scale, digit_count = scale.ilog10() as usize);
    format!("{}.{:0<1}", number / scale, fraction.trim_end_matches('0'))
}

struct Printer<'a> {
    protocol: &'a Protocol,
    parameters: Range<Process>,
}

impl Printer<'_> {
    fn format_condition(&self, condition: &Condition) -> String {
        match condition {
            Condition::Compare(sort, left, relation, right) => {
                let relation = match relation {
                    Relation::Equal => "=",
                    Relation::Unequal => "<>",
                    Relation::Less => "<",
                    Relation::AtMost => "<=",
                };
                format!("{} {relation} {}", self.format_value(*sort, left), self.format_value(*sort, right))
            }
            Condition::All(parts) => join_with_connective(true, parts.iter().map(|part| self.format_operand(part))),
            Condition::Any(parts) => join_with_connective(false, parts.iter().map(|part| self.format_operand(part))),
            Condition::Forall(inner) => self.format_quantifier("forall", inner, "=", "||"),
            Condition::Exists(inner) => self.format_quantifier("exists", inner, "<>", "&&"),
        }
    }

    fn format_operand(&self, condition: &Condition) -> String {
        parenthesize_if(!matches!(condition, Condition::Compare(..)), self.format_condition(condition))
    }

    fn format_quantifier(&self, keyword: &str, inner: &Quantified, relation: &str, connective: &str) -> String {
        let bound = self.format_process(inner.process);
        // In a region, `exists` excludes the parameters implicitly.
        let explicit = inner.excluded.iter().filter(|other| keyword == "forall" || !self.parameters.contains(other));
        let exceptions =
            explicit.map(|other| format!("{bound} {relation} {} {connective} ", self.format_process(*other)));
        format!("{keyword} {bound}. {}{}", exceptions.format(""), self.format_operand(&inner.body))
    }

    fn format_value(&self, sort: Sort, value: &Value) -> String {
        match (value, sort) {
            (Value::Constructor(position), Sort::Enumeration(index)) => {
                self.protocol.enumerations[index].constructors[*position].clone()
            }
            (Value::Constructor(_), _) => unreachable!("only enumerations have constructors"),
            (Value::Process(process), _) => self.format_process(*process),
            (Value::Lvalue(lvalue), _) => self.format_lvalue(lvalue),
            (Value::Sum(terms, number), _) => self.format_sum(sort, terms, *number),
        }
    }

    fn format_sum(&self, sort: Sort, terms: &[(Lvalue, i64)], number: i64) -> String {
        let summands = terms.iter().map(|(lvalue, factor)| match factor.unsigned_abs() {
            1 => (*factor < 0, self.format_lvalue(lvalue)),
            magnitude => (*factor < 0, format!("{magnitude} * {}", self.format_lvalue(lvalue))),
        });
        let constant = (number != 0 || terms.is_empty())
            .then(|| (number < 0, format_number(self.protocol, sort, number.unsigned_abs())));
        format_signed_sum(summands.chain(constant))
    }

    fn format_lvalue(&self, lvalue: &Lvalue) -> String {
        let variable = &self.protocol.variables[lvalue.variable];
        match &lvalue.indices[..variable.arity] {
            [] => variable.name.clone(),
            indices => {
                format!("{}[{}]", variable.name, indices.iter().map(|index| self.format_process(*index)).join(", "))
            }
        }
    }

    fn format_process(&self, process: Process) -> String {
        match usize::from(process).checked_sub(self.protocol.get_first_parameter()) {
            Some(index) => format!("z{}", index + 1),
            None => format!("#{}", process + 1),
        }
    }
}
