//! Builds the guards that require the headers of `-include` options, which the compiler reads before any guard.

use std::collections::BTreeSet;

use super::{GuardBuilder, MAX_NAMES_PER_GUARD, is_reserved_name};
use crate::c::Error;
use crate::c::compiler_options::CompilerOptions;
use crate::c::guards::Guard;
use crate::c::parse::conditionals::{list_header_conditions, list_overridden_names};
use crate::c::parse::preprocessed::Preprocessed;
use crate::c::parse::reader::read_user_headers;
use crate::ir::Span;

const ADVICE: &str = "give it the verifier's -include options";

impl GuardBuilder<'_> {
    /// Requires the macros and functions of the forced headers that the program uses. Without a header's types or
    /// objects, the program does not compile anyway.
    pub(super) fn guard_forced_includes(&mut self, options: &CompilerOptions) -> Result<(), Error> {
        if options.forced_includes.is_empty() {
            return Ok(());
        }
        let mut prelude = self.preprocess_probe("")?;
        let default_names = self.find_default_names(&mut prelude, options);
        let is_forced_macro = |name: &&str| {
            let definition = prelude.macros.get_definition_at(name.as_bytes(), u32::MAX);
            definition.is_some_and(|definition| !definition.is_system || !is_reserved_name(name))
                && !self.command_line.contains_key(name)
        };
        let macro_names: Vec<&str> =
            self.code_names.union(&self.tested_names).copied().filter(is_forced_macro).collect();
        for names in macro_names.chunks(MAX_NAMES_PER_GUARD) {
            let tests: Vec<String> = names.iter().map(|name| format!("!defined({name})")).collect();
            let guard = Guard::new(&format!("a header that defines {}; {ADVICE}", names.join(", ")));
            self.guards.at_file_start.push(guard.add_line(format!("#if {}", tests.join(" || "))).end_with_error());
        }
        self.tested_names.retain(|name| !macro_names.contains(name) || default_names.contains(*name));
        self.guard_forced_functions(&prelude);
        Ok(())
    }

    /// Returns the macros for which the forced headers select a default. Sets `unsupported_reason` if a header
    /// overwrites a macro in any other way that depends on `-D`, since no later guard can observe that option.
    fn find_default_names(&mut self, prelude: &mut Preprocessed, options: &CompilerOptions) -> BTreeSet<String> {
        let headers = read_user_headers(&self.get_compiler(), &mut prelude.lines);
        let mut tested_names = BTreeSet::new();
        for header in &headers {
            let overridden_names = list_overridden_names(header, &BTreeSet::new());
            let conditions = list_header_conditions(header);
            let names = conditions.iter().flat_map(|condition| condition.list_names());
            tested_names.extend(names.filter(|name| !overridden_names.contains(*name)).map(str::to_owned));
        }
        let is_set_by_header = |name: &String| {
            let mut definitions = prelude.macros.iter_definitions(name.as_bytes());
            let is_system = definitions.next().is_some_and(|definition| definition.is_system);
            prelude.macros.has_history(name.as_bytes()) && !is_system && !self.command_line.contains_key(name.as_str())
        };
        tested_names.retain(|name| is_set_by_header(name) && !options.undefines.contains(name));
        let redefined_name =
            self.command_line.keys().copied().find(|name| prelude.macros.is_redefined(name.as_bytes()));
        let mut names = tested_names.iter().map(String::as_str);
        if let Some(name) = redefined_name.or_else(|| names.find(|name| self.build_default_guard(name).is_none())) {
            self.guards.unsupported_reason.get_or_insert(format!(
                "cannot generate a guard for the macro `{name}`, which an -include header redefines; include that \
                 header in the file instead"
            ));
        }
        tested_names
    }

    /// Requires the declaration of each function of `prelude` that later code calls, which would otherwise be implicit.
    fn guard_forced_functions(&mut self, prelude: &Preprocessed) {
        let syntax = &self.unit.parsed_unit.syntax;
        let first = prelude.syntax.get_token_count();
        let callees = (first + 1..syntax.get_token_count())
            .filter(|&token| syntax.get_spelling(token) == "(" && !syntax.is_system_token(token))
            .map(|token| syntax.get_spelling(token - 1));
        for name in callees.collect::<BTreeSet<_>>() {
            if self.unit.is_declared(name, Span { first, last: first }) && !name.starts_with("__") {
                let guard = Guard::new(&format!("a header that declares {name}; {ADVICE}"));
                self.guards.at_file_start.push(guard.add_assertion(&format!("sizeof(&{name}) > 0")));
            }
        }
    }
}
