//! The section of a certificate that encodes the protocol. It does not depend on the proof.

use itertools::Itertools;

use super::CertificateWriter;
use super::terms::{escape_symbol, format_forall_running, format_is_running};
use crate::algebra::sexpr::{format_application, format_cases, format_disjunction};
use crate::protocols::model::{Condition, Protocol, Relation, Sort, Transition, Update, Value};

impl CertificateWriter<'_> {
    pub fn encode_protocol(&mut self, is_ordered: bool) {
        self.declare_processes(is_ordered);
        self.declare_state();
        let (terms, protocol) = (self.terms, self.terms.protocol);
        self.emit_heading("The initial and the unsafe states.");
        let processes = terms.format_processes(terms.get_parameter_range(protocol.initial.parameter_count));
        self.define_function(
            "initial",
            &[],
            "Bool",
            &format_forall_running(&processes, &terms.format_condition(&protocol.initial.condition)),
        );
        for (index, region) in protocol.unsafe_regions.iter().enumerate() {
            let processes = terms.format_processes(terms.get_parameter_range(region.parameter_count));
            self.define_function(&format!("unsafe.{index}"), &processes, "Bool", &terms.format_region(region));
        }
        for (index, transition) in protocol.transitions.iter().enumerate() {
            self.define_transition(&format_transition_name(index, transition), transition);
        }
        self.define_step();
    }

    fn declare_processes(&mut self, is_ordered: bool) {
        self.emit_heading("Processes. At least one runs, and a value of sort Proc need not be one that does.");
        self.emit_line(if is_ordered { "(define-sort Proc () Int)" } else { "(declare-sort Proc 0)" });
        self.emit_line("(declare-fun runs (Proc) Bool)");
        let fixed = self.terms.format_processes(0..self.terms.protocol.get_first_parameter());
        fixed.iter().for_each(|process| self.declare_running_process(process));
        if fixed.len() > 1 {
            self.emit_assertion(&format_application("distinct", &fixed));
        }
        if !fixed.is_empty() {
            self.emit_assertion(&format_forall_running(
                &["p".into()],
                &format_disjunction(fixed.iter().map(|process| format!("(= p {process})"))),
            ));
        }
    }

    pub fn declare_running_process(&mut self, process: &str) {
        self.emit_line(&format!("(declare-const {process} Proc) (assert {})", format_is_running(process)));
    }

    fn declare_state(&mut self) {
        let (terms, protocol) = (self.terms, self.terms.protocol);
        self.emit_heading("Types, and the present state.");
        for (index, enumeration) in protocol.enumerations.iter().enumerate().skip(1) {
            let sort = Sort::Enumeration(index);
            let constructors = (0..enumeration.constructors.len())
                .map(|constructor| terms.format_value(sort, &Value::Constructor(constructor)));
            self.declare_enumeration(&terms.format_sort(sort), constructors);
        }
        for index in 0..protocol.abstract_types.len() {
            self.emit_line(&format!("(declare-sort {} 0)", terms.format_sort(Sort::Abstract(index))));
        }
        for (index, variable) in protocol.variables.iter().enumerate() {
            let indices = vec!["Proc"; variable.arity].join(" ");
            self.emit_line(&format!(
                "(declare-fun now.{} ({indices}) {})",
                terms.format_variable(index),
                terms.format_sort(variable.sort)
            ));
        }
    }

    fn declare_enumeration(&mut self, sort: &str, constructors: impl Iterator<Item = String>) {
        self.emit_line(&format!(
            "(declare-datatype {sort} ({}))",
            constructors.map(|name| format!("({name})")).join(" ")
        ));
    }

    fn define_transition(&mut self, name: &str, transition: &Transition) {
        let terms = self.terms;
        self.emit_heading(&format!("Transition {}, of line {}.", escape_symbol(&transition.name), transition.line));
        let parameters = terms.format_processes(terms.get_parameter_range(transition.parameter_count));
        self.define_function(
            &format!("requires.{name}"),
            &parameters,
            "Bool",
            &terms.format_instantiation(transition.parameter_count, &transition.guard),
        );
        for Update { variable, cases } in &transition.updates {
            let declaration = &terms.protocol.variables[*variable];
            let (function, sort) =
                (format!("{name}.{}", terms.format_variable(*variable)), terms.format_sort(declaration.sort));
            let Some(((_, default_value), guarded_cases)) = cases.split_last() else {
                self.emit_line(&format!(
                    "(declare-fun {function} ({}) {sort})",
                    vec!["Proc"; parameters.len()].join(" ")
                ));
                continue;
            };
            let guarded_cases = guarded_cases.iter().map(|(condition, value)| {
                (terms.format_condition(condition), terms.format_value(declaration.sort, value))
            });
            let value = format_cases(guarded_cases, &terms.format_value(declaration.sort, default_value));
            self.define_function(
                &function,
                &terms.format_processes(terms.get_parameter_range(parameters.len() + declaration.arity)),
                &sort,
                &value,
            );
        }
    }

    /// Defines the post-state of one step as a function of the pre-state.
    fn define_step(&mut self) {
        let (terms, protocol) = (self.terms, self.terms.protocol);
        self.emit_heading(
            "A step takes any transition, or none, with any arguments. What it does not update keeps its value.",
        );
        let names = protocol
            .transitions
            .iter()
            .enumerate()
            .map(|(index, own)| format_transition_name(index, own))
            .collect_vec();
        self.declare_enumeration("Transition", names.iter().cloned().chain(["none".into()]));
        self.emit_line("(declare-const taken Transition)");
        let max_parameter_count =
            protocol.transitions.iter().map(|transition| transition.parameter_count).max().unwrap_or(0);
        let arguments = (0..max_parameter_count.max(1)).map(|index| format!("argument.{index}")).collect_vec();
        arguments.iter().for_each(|argument| self.declare_running_process(argument));
        let mut updating_transitions = vec![Vec::new(); protocol.variables.len()];
        for (name, transition) in names.iter().zip(&protocol.transitions) {
            let own = &arguments[..transition.parameter_count];
            self.emit_assertion(&format!(
                "(=> (= taken {name}) {})",
                format_application(&format!("requires.{name}"), own)
            ));
            transition.updates.iter().for_each(|update| updating_transitions[update.variable].push((name, own)));
        }
        self.emit_heading("next.X is X after the step, and (at.X later) is X after or before it.");
        for (index, (variable, updating_transitions)) in protocol.variables.iter().zip(updating_transitions).enumerate()
        {
            let (name, sort) = (terms.format_variable(index), terms.format_sort(variable.sort));
            let indices = terms.format_processes(terms.get_parameter_range(variable.arity));
            let [now, next] = ["now", "next"].map(|state| format_application(&format!("{state}.{name}"), &indices));
            let updates = updating_transitions.into_iter().map(|(transition, arguments)| {
                (
                    format!("(= taken {transition})"),
                    format_application(&format!("{transition}.{name}"), [arguments, &indices].concat()),
                )
            });
            self.define_function(&format!("next.{name}"), &indices, &sort, &format_cases(updates, &now));
            self.define_two_state_function(
                &format!("at.{name}"),
                &indices,
                &sort,
                &format!("(ite later {next} {now})"),
            );
        }
    }
}

fn format_transition_name(index: usize, transition: &Transition) -> String {
    format!("t{index}.{}", escape_symbol(&transition.name))
}

pub fn list_conditions(protocol: &Protocol) -> impl Iterator<Item = &Condition> {
    let regions = protocol.unsafe_regions.iter().chain([&protocol.initial]).map(|region| &region.condition);
    let cases = protocol.transitions.iter().flat_map(|transition| &transition.updates).flat_map(|update| &update.cases);
    regions
        .chain(protocol.transitions.iter().map(|transition| &transition.guard))
        .chain(cases.map(|(condition, _)| condition))
}

pub fn has_process_ordering(condition: &Condition) -> bool {
    match condition {
        Condition::Compare(sort, _, relation, _) => {
            *sort == Sort::Proc && matches!(relation, Relation::Less | Relation::AtMost)
        }
        Condition::All(parts) | Condition::Any(parts) => parts.iter().any(has_process_ordering),
        Condition::Forall(inner) | Condition::Exists(inner) => has_process_ordering(&inner.body),
    }
}
