//! Writes proof obligations as SMT-LIB. A subterm that occurs more than once is defined once.

use std::fmt::Write;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{Function, Int, Operator, Sort, Term};
use crate::algebra::notation::collect_product_operands;
use crate::algebra::sexpr::{format_application, format_conjunction, format_numeral, format_variadic};

const MAX_NAME_LENGTH: usize = 40;

/// One section of a certificate, with its own declarations.
#[derive(Default)]
pub struct Script {
    /// Each comment, with assertions that must be unsatisfiable.
    obligations: Vec<(String, Vec<Term>)>,
    function_names: FxHashMap<(Function, usize), String>,
    term_names: FxHashMap<Term, String>,
    declarations: String,
}

/// Joins the results of [`Script::into_section`] to a file.
pub fn format_certificate(sections: &[String]) -> String {
    let header = "; Proof obligations written by unloop. The expected answer to every check-sat is unsat.\n\
        ; Check them with `z3 FILE` or `cvc5 --incremental FILE`.\n(set-logic ALL)\n";
    format!("{header}{}", sections.concat())
}

/// File names are users' text, so a line break in `text` must not end the comment.
fn format_comment(text: &str) -> String {
    format!("; {}\n", text.replace(char::is_control, " "))
}

fn get_sort_name(sort: Sort) -> &'static str {
    match sort {
        Sort::Boolean => "Bool",
        Sort::Integer => "Int",
        Sort::Array => "(Array Int Int)",
    }
}

impl Script {
    /// Adds the obligation that the conjunction of `assertions` is unsatisfiable.
    pub fn add_obligation(&mut self, comment: String, assertions: &[Term]) {
        self.obligations.push((
            comment,
            [&Term::collect_axioms(assertions), &Term::collect_bit_axioms(assertions, &[]), assertions].concat(),
        ));
    }

    pub fn into_section(mut self, title: &str) -> String {
        let obligations = std::mem::take(&mut self.obligations);
        let roots = obligations.iter().flat_map(|(_, assertions)| assertions).copied();
        let subterms = Term::collect_subterms(roots.clone());
        let use_counts = subterms.iter().flat_map(|term| term.get_node().operands.clone()).chain(roots).counts();
        for term in subterms.into_iter().filter(|term| use_counts[term] > 1 && !term.get_node().operands.is_empty()) {
            let (name, definition) = (format!("t{}", self.term_names.len()), self.format_term(term));
            _ = writeln!(
                self.declarations,
                "(define-fun {name} () {} {definition})",
                get_sort_name(term.get_node().sort)
            );
            self.term_names.insert(term, name);
        }
        let mut queries = String::new();
        for (comment, assertions) in obligations {
            let assertions = assertions.iter().map(|term| format!("(assert {})\n", self.format_term(*term))).join("");
            _ = write!(queries, "\n{}(push 1)\n{assertions}(check-sat)\n(pop 1)\n", format_comment(&comment));
        }
        format!("\n{}(push 1)\n{}{queries}(pop 1)\n", format_comment(title), self.declarations)
    }

    pub(super) fn format_term(&mut self, term: Term) -> String {
        if let Some(name) = self.term_names.get(&term) {
            return name.clone();
        }
        let node = term.get_node();
        let mut operands: Vec<_> = node.operands.iter().map(|operand| self.format_term(*operand)).collect();
        let function = match &node.operator {
            Operator::Sum(constant, coefficients) => {
                let scale = |(operand, factor): (String, &Int)| {
                    format_variadic(
                        "*",
                        "1",
                        collect_product_operands(factor, |factor| format_numeral(factor), [operand]),
                    )
                };
                let constant = (!constant.is_zero()).then(|| format_numeral(constant));
                return format_variadic("+", "0", operands.into_iter().zip(coefficients).map(scale).chain(constant));
            }
            Operator::And => return format_conjunction(operands),
            Operator::IsZero | Operator::IsAtMostZero => {
                operands.push("0".into());
                if node.operator == Operator::IsZero { "=" } else { "<=" }
            }
            Operator::Multiply => "*",
            Operator::Divide => "div",
            Operator::Modulo => "mod",
            Operator::Not => "not",
            Operator::IfThenElse => "ite",
            Operator::Select => "select",
            Operator::Store => "store",
            Operator::ZeroArray => "((as const (Array Int Int)) 0)",
            Operator::PowerOfTwo | Operator::Bitwise(_) | Operator::Apply(_) | Operator::Placeholder(_) => {
                &self.declare_function(node.get_function().expect("the operator is a function"), operands.len())
            }
        };
        format_application(function, operands)
    }

    /// Returns a unique name for `function`, which is declared on its first use.
    fn declare_function(&mut self, function: Function, arity: usize) -> String {
        let index = self.function_names.len();
        let name = self.function_names.entry((function, arity)).or_insert_with_key(|(function, _)| {
            let first_word = function.name.chars().take_while(|c| *c != ' ');
            let characters = first_word.filter(|c| c.is_ascii_alphanumeric() || "_.%".contains(*c));
            // SMT-LIB reserves the names that start with a digit or a period.
            let stem: String =
                characters.skip_while(|c| *c == '.' || c.is_ascii_digit()).take(MAX_NAME_LENGTH).collect();
            let (name, domain) = (format!("{stem}!{index}"), vec!["Int"; arity].join(" "));
            _ = writeln!(self.declarations, "(declare-fun {name} ({domain}) {})", get_sort_name(function.sort));
            name
        });
        name.clone()
    }
}
