//! Decides plain terms with z3.

use rustc_hash::FxHashMap;
use z3::ast::{self, Ast, Dynamic};

use super::{Function, Int, Operator, Sort, Term};
use crate::smt::configure_backend;
use crate::smt::encode::{decode_numeral, encode_numeral};

pub enum Answer {
    Satisfiable(Model),
    Unsatisfiable,
    Unknown,
}

pub struct Model(z3::Model);

#[derive(Default)]
pub struct Solver {
    /// With the factor of its resource limit.
    backend: Option<(z3::Solver, u32)>,
    encoded_terms: FxHashMap<Term, Dynamic>,
    functions: FxHashMap<(Function, usize), z3::FuncDecl>,
}

impl Solver {
    /// Decides the conjunction of `assertions`, with the usual resource limit multiplied by `limit_factor`. A factor
    /// above 1 also allows the axioms for bitwise operations.
    pub fn check_satisfiability(&mut self, assertions: &[Term], limit_factor: u32) -> Answer {
        self.check_with_hypotheses(assertions, &[], limit_factor).0
    }

    /// Like `check_satisfiability` for `assertions` and `hypotheses` together. If they are unsatisfiable, also returns
    /// the indices of the hypotheses that the proof uses.
    pub fn check_with_hypotheses(
        &mut self,
        assertions: &[Term],
        hypotheses: &[Term],
        limit_factor: u32,
    ) -> (Answer, Vec<usize>) {
        if Term::make_conjunction(assertions.iter().copied()).is_false() {
            return (Answer::Unsatisfiable, Vec::new());
        }
        let roots = [assertions, hypotheses].concat();
        let mut assertions = [assertions, &Term::collect_axioms(&roots)].concat();
        let result = self.run_backend(&assertions, hypotheses, limit_factor);
        if limit_factor > 1
            && matches!(result.0, Answer::Satisfiable(_))
            && let bit_axioms = Term::collect_bit_axioms(&assertions, hypotheses)
            && !bit_axioms.is_empty()
        {
            assertions.extend(bit_axioms);
            return self.run_backend(&assertions, hypotheses, limit_factor);
        }
        result
    }

    fn run_backend(&mut self, assertions: &[Term], hypotheses: &[Term], limit_factor: u32) -> (Answer, Vec<usize>) {
        let mut assertions: Vec<_> = assertions.iter().map(|term| self.encode_boolean(*term)).collect();
        let selectors: Vec<_> = (0..hypotheses.len()).map(|index| ast::Bool::new_const(index as u32)).collect();
        assertions.extend(selectors.iter().zip(hypotheses).map(|(on, term)| on.implies(self.encode_boolean(*term))));
        let (backend, current_factor) = self.backend.get_or_insert_with(|| (z3::Solver::new(), 0));
        if std::mem::replace(current_factor, limit_factor) != limit_factor {
            configure_backend(backend, limit_factor);
        }
        backend.push();
        assertions.iter().for_each(|assertion| backend.assert(assertion));
        let mut core = Vec::new();
        let answer = match backend.check_assumptions(&selectors) {
            z3::SatResult::Unsat => {
                core = backend.get_unsat_core();
                Answer::Unsatisfiable
            }
            z3::SatResult::Sat => {
                backend.get_model().map_or(Answer::Unknown, |model| Answer::Satisfiable(Model(model)))
            }
            z3::SatResult::Unknown => Answer::Unknown,
        };
        backend.pop(1);
        (answer, (0..selectors.len()).filter(|index| core.contains(&selectors[*index])).collect())
    }

    /// Evaluates the integer `term`. A symbol that the query does not contain is 0.
    pub fn evaluate_term(&mut self, model: &Model, term: Term) -> Option<Int> {
        decode_numeral(&model.0.eval(&self.encode_integer(term), true)?)
    }

    fn encode_boolean(&mut self, term: Term) -> ast::Bool {
        self.encode_term(term).as_bool().expect("the term is Boolean")
    }

    fn encode_integer(&mut self, term: Term) -> ast::Int {
        self.encode_term(term).as_int().expect("the term is an integer")
    }

    fn encode_array(&mut self, term: Term) -> ast::Array {
        self.encode_term(term).as_array().expect("the term is an array")
    }

    fn encode_term(&mut self, term: Term) -> Dynamic {
        if let Some(encoded) = self.encoded_terms.get(&term) {
            return encoded.clone();
        }
        let node = term.get_node();
        let encoded: Dynamic = match (&node.operator, &node.operands[..]) {
            (Operator::Sum(constant, _), []) => encode_numeral(constant).into(),
            (Operator::Sum(constant, coefficients), operands) => {
                let scale = |(operand, factor): (&Term, &Int)| encode_numeral(factor) * self.encode_integer(*operand);
                let summands = operands.iter().zip(coefficients).map(scale).chain([encode_numeral(constant)]);
                ast::Int::add(&summands.collect::<Vec<_>>()).into()
            }
            (Operator::Multiply, &[a, b]) => (self.encode_integer(a) * self.encode_integer(b)).into(),
            (Operator::Divide, &[a, b]) => self.encode_integer(a).div(self.encode_integer(b)).into(),
            (Operator::Modulo, &[a, b]) => self.encode_integer(a).modulo(self.encode_integer(b)).into(),
            (Operator::IsZero, &[a]) => self.encode_integer(a).eq(0).into(),
            (Operator::IsAtMostZero, &[a]) => self.encode_integer(a).le(0).into(),
            (Operator::Not, &[a]) => self.encode_boolean(a).not().into(),
            (Operator::And, operands) => {
                ast::Bool::and(&operands.iter().map(|operand| self.encode_boolean(*operand)).collect::<Vec<_>>()).into()
            }
            (Operator::IfThenElse, &[c, a, b]) => {
                self.encode_boolean(c).ite(&self.encode_term(a), &self.encode_term(b))
            }
            (Operator::Select, &[array, index]) => self.encode_array(array).select(&self.encode_term(index)),
            (Operator::Store, &[array, index, value]) => {
                self.encode_array(array).store(&self.encode_term(index), &self.encode_term(value)).into()
            }
            (Operator::ZeroArray, _) => ast::Array::const_array(&z3::Sort::int(), &ast::Int::from_i64(0)).into(),
            (_, operands) => {
                self.encode_application(node.get_function().expect("the operator is a function"), operands)
            }
        };
        self.encoded_terms.insert(term, encoded.clone());
        encoded
    }

    fn encode_application(&mut self, function: Function, operands: &[Term]) -> Dynamic {
        let operands: Vec<_> = operands.iter().map(|operand| self.encode_term(*operand)).collect();
        let (index, sort, integer) = (self.functions.len(), function.sort, z3::Sort::int());
        let declaration = self.functions.entry((function, operands.len())).or_insert_with(|| {
            let range = match sort {
                Sort::Boolean => z3::Sort::bool(),
                Sort::Integer => z3::Sort::int(),
                Sort::Array => z3::Sort::array(&integer, &integer),
            };
            z3::FuncDecl::new(format!("p{index}"), &vec![&integer; operands.len()], &range)
        });
        declaration.apply(&operands.iter().map(|operand| operand as &dyn Ast).collect::<Vec<_>>())
    }
}
