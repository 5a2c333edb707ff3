//! Generates the declarations of the sequential program, and the functions that havoc its state.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::layout::{
    Layout, LocalScope, MAX_COUNTER_VALUE, Members, format_counter_name, format_function, indent_lines,
};
use super::totals::format_total_name;
use crate::c::print::get_type_name;
use crate::ir::{IntType, Span, VarId};
use crate::threads::proof::Location;

const HELPER_DEFINITIONS: &str = "\
void reach_error(void) { __assert_fail(\"0\", __FILE__, __LINE__, __func__); }
void assume(_Bool holds) { if (!holds) abort(); }
";

fn format_nondet_function(ty: IntType) -> String {
    let name = get_type_name(ty).replace("unsigned ", "u").replace("unsigned", "uint").replace("signed ", "");
    format!("__VERIFIER_nondet_{}", name.replace("_B", "b").replace(' ', ""))
}

impl Layout<'_> {
    /// Call after all other code is generated, when `choices` is complete.
    pub fn emit_state(&self) -> Result<Vec<String>, Span> {
        Ok(vec![
            self.emit_extern_declarations(),
            HELPER_DEFINITIONS.into(),
            self.emit_location_table(),
            self.emit_declarations(),
            self.emit_state_havoc()?,
            self.emit_thread_havoc(),
        ])
    }

    /// Returns the variables that are not struct members: the counters and the choices.
    fn list_standalone_variables(&self) -> Vec<VarId> {
        self.counters.values().chain(&*self.choices.borrow()).copied().collect()
    }

    fn emit_extern_declarations(&self) -> String {
        let members =
            [&self.shared, &self.main_members, &self.thread_members].into_iter().flat_map(Members::keys).copied();
        let types: BTreeSet<IntType> = members
            .chain(self.list_standalone_variables())
            .map(|variable| self.get_variable_type(variable))
            .chain([IntType::INT])
            .collect();
        let inputs =
            types.into_iter().map(|ty| format!("extern {} {}(void);\n", get_type_name(ty), format_nondet_function(ty)));
        let library = "extern void abort(void);\nextern void __assert_fail(const char *, const char *, unsigned, const char *);\n";
        format!("{library}{}", inputs.format(""))
    }

    fn emit_location_table(&self) -> String {
        let describe = |(location_index, location): (usize, &Location)| {
            let owner = if location.is_main { "the main thread" } else { "a thread" };
            let fixed = location.fixed.iter().map(|(local, value)| {
                format!(", {} = {value}", self.system.program.get_variable(*local).name.replace('%', "value_"))
            });
            format!("// {location_index:>3}: {owner} at {}{}\n", self.format_line(location.span), fixed.format(""))
        };
        let table: String = self.system.locations.iter().enumerate().map(describe).collect();
        format!(
            "// Thread locations between steps. The number of idle (not yet started) threads is unbounded.\n{table}enum {{ IDLE = -1 }};\n"
        )
    }

    fn emit_declarations(&self) -> String {
        let declare =
            |variable: VarId, name: &str| format!("{} {name};", get_type_name(self.get_variable_type(variable)));
        let format_struct_body = |first_member: Option<&str>, members: &Members| {
            let members = members.iter().map(|(variable, name)| declare(*variable, name));
            format!("{{\n{}}}", indent_lines(&first_member.map(String::from).into_iter().chain(members).collect_vec()))
        };
        let mut lines = Vec::new();
        lines.extend(
            (!self.shared.is_empty()).then(|| format!("struct {} shared;", format_struct_body(None, &self.shared))),
        );
        lines.push(format!("struct {} main_thread;", format_struct_body(Some("int at;"), &self.main_members)));
        lines.push(format!("struct thread {};", format_struct_body(Some("int at;"), &self.thread_members)));
        lines.push("const struct thread idle = {.at = IDLE};".into());
        if !self.counters.is_empty() {
            lines.push("// Number of threads at each location.".into());
            lines.extend(
                self.counters.iter().map(|(location, counter)| declare(*counter, &format_counter_name(*location))),
            );
        }
        lines.extend(
            self.totals.sums.first().map(|_| "// Weighted sums of the thread counts, updated by each step.".into()),
        );
        lines.extend((0..self.totals.sums.len()).map(|index| format!("long long {};", format_total_name(index))));
        let choices = self.choices.borrow().clone();
        lines.extend(
            choices.first().map(|_| "// Nondeterministic values of a step: inputs and unmodelled values.".into()),
        );
        lines.extend(
            choices.iter().map(|choice| declare(*choice, &self.format_variable(*choice, LocalScope::SelfPointer))),
        );
        lines.join("\n") + "\n"
    }

    fn format_havoc(&self, variable: VarId, name: &str) -> String {
        let bound = if self.is_thread_count(variable) {
            format!(" assume({name} <= {MAX_COUNTER_VALUE});")
        } else {
            String::new()
        };
        format!("{name} = {}();{bound}", format_nondet_function(self.get_variable_type(variable)))
    }

    fn emit_state_havoc(&self) -> Result<String, Span> {
        let variables =
            self.shared.keys().chain(self.main_members.keys()).copied().chain(self.list_standalone_variables());
        let mut lines = vec!["main_thread.at = __VERIFIER_nondet_int();".to_owned()];
        lines.extend(
            variables
                .map(|variable| self.format_havoc(variable, &self.format_variable(variable, LocalScope::Slots(&[])))),
        );
        lines.extend(self.emit_total_definitions()?);
        Ok(format_function("", "static void any_state(void)", &lines))
    }

    fn emit_thread_havoc(&self) -> String {
        let mut lines = vec!["struct thread any;".to_owned(), "any.at = __VERIFIER_nondet_int();".into()];
        lines.extend(self.thread_members.iter().map(|(local, name)| self.format_havoc(*local, &format!("any.{name}"))));
        lines.push("return any;".into());
        format_function("", "struct thread any_thread(void)", &lines)
    }
}
