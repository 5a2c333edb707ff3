//! Decides whether the conditions of a `case` cover every state, by case analysis on their operands.

use std::cmp::Ordering;

use crate::protocols::model::{Condition, Protocol, Relation, Sort, Value};

/// The maximum number of conditions evaluated for one `case`.
const MAX_EVALUATIONS: usize = 200_000;
/// The maximum number of simultaneous assumptions, which bounds the recursion depth.
const MAX_ASSUMPTIONS: usize = 64;
const ORDERINGS: [Ordering; 3] = [Ordering::Less, Ordering::Equal, Ordering::Greater];

/// True if `condition` is proved valid. Arithmetic and quantifiers are not interpreted, so `false` may mean undecided.
pub fn is_exhaustive(protocol: &Protocol, condition: &Condition) -> bool {
    CaseSplitter { protocol, assumptions: Vec::new(), evaluation_count: 0 }.prove_condition(condition)
}

/// A variable on which the search branches.
#[derive(Clone, Copy, PartialEq)]
enum DecisionVariable<'a> {
    /// The constructor of a value of the enumeration with this index.
    Constructor(usize, &'a Value),
    /// The ordering of two values, as an index into `ORDERINGS`.
    Ordering(&'a Value, &'a Value),
}

struct CaseSplitter<'a> {
    protocol: &'a Protocol,
    assumptions: Vec<(DecisionVariable<'a>, usize)>,
    evaluation_count: usize,
}

impl<'a> CaseSplitter<'a> {
    fn prove_condition(&mut self, condition: &'a Condition) -> bool {
        let variable = match self.evaluate_condition(condition) {
            Ok(truth_value) => return truth_value,
            Err(_) if self.evaluation_count > MAX_EVALUATIONS || self.assumptions.len() == MAX_ASSUMPTIONS => {
                return false;
            }
            Err(variable) => variable,
        };
        let choice_count = match variable {
            DecisionVariable::Constructor(index, _) => self.protocol.enumerations[index].constructors.len(),
            DecisionVariable::Ordering(..) => ORDERINGS.len(),
        };
        (0..choice_count).all(|choice| {
            self.assumptions.push((variable, choice));
            let is_proved = self.prove_condition(condition);
            self.assumptions.pop();
            is_proved
        })
    }

    /// Returns the truth value of `condition` under `assumptions`, or an unassigned variable that it depends on.
    fn evaluate_condition(&mut self, condition: &'a Condition) -> Result<bool, DecisionVariable<'a>> {
        self.evaluation_count += 1;
        match condition {
            Condition::Compare(sort, left, relation, right) => {
                let ordering = self.compare_values(*sort, left, right)?;
                Ok(match relation {
                    Relation::Equal => ordering.is_eq(),
                    Relation::Unequal => ordering.is_ne(),
                    Relation::Less => ordering.is_lt(),
                    Relation::AtMost => ordering.is_le(),
                })
            }
            Condition::All(parts) | Condition::Any(parts) => {
                let identity = matches!(condition, Condition::All(_));
                let mut result = Ok(identity);
                for part in parts {
                    match self.evaluate_condition(part) {
                        Ok(truth_value) if truth_value != identity => return Ok(truth_value),
                        other => result = result.and(other),
                    }
                }
                result
            }
            // In negation normal form, this under-approximates the condition.
            Condition::Forall(_) | Condition::Exists(_) => Ok(false),
        }
    }

    fn compare_values(&self, sort: Sort, left: &'a Value, right: &'a Value) -> Result<Ordering, DecisionVariable<'a>> {
        if let Sort::Enumeration(index) = sort {
            let get_constructor = |value: &'a Value| match value {
                Value::Constructor(position) => Ok(*position),
                _ => self.get_choice(DecisionVariable::Constructor(index, value)),
            };
            return Ok(get_constructor(left)?.cmp(&get_constructor(right)?));
        }
        match self.get_choice(DecisionVariable::Ordering(right, left)) {
            _ if left == right => Ok(Ordering::Equal),
            Ok(choice) => Ok(ORDERINGS[choice].reverse()),
            Err(_) => Ok(ORDERINGS[self.get_choice(DecisionVariable::Ordering(left, right))?]),
        }
    }

    fn get_choice(&self, variable: DecisionVariable<'a>) -> Result<usize, DecisionVariable<'a>> {
        self.assumptions.iter().find(|(assumed, _)| *assumed == variable).map(|(_, choice)| *choice).ok_or(variable)
    }
}
