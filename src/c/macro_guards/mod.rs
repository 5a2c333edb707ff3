//! Builds compile-time guards for the macros that the command line or the compiler predefines.

mod forced_includes;

use std::collections::{BTreeMap, BTreeSet};

use super::guards::{Guard, format_type_equality, format_value_equality};
use super::parse::conditionals::{
    Condition, list_code_identifiers, list_conditions, list_header_conditions, list_overridden_names,
};
use super::parse::gcc::Gcc;
use super::parse::keywords::classify_keyword;
use super::parse::macro_values::{
    expand_macros, is_integer_constant, is_integer_type_name, is_single_operand, join_tokens,
};
use super::parse::macros::{Definition, Macros};
use super::parse::preprocessed::Preprocessed;
use super::{Dialect, Error, TranslationUnit};

const CBMC_MACRO: &str = "__CPROVER__";
const MAX_NAMES_PER_GUARD: usize = 3;
/// Operators of gcc's preprocessor. `defined` is true for them, but they have no definition.
const FEATURE_QUERIES: [&str; 6] = [
    "__has_attribute",
    "__has_builtin",
    "__has_c_attribute",
    "__has_cpp_attribute",
    "__has_include",
    "__has_include_next",
];

#[derive(Default)]
pub struct MacroGuards {
    pub at_file_start: Vec<Guard>,
    /// For `-D` values that refer to the file's macros or typedefs.
    pub at_file_end: Vec<Guard>,
    /// Set if the program depends on a macro whose definition no guard can assert exactly.
    pub unsupported_reason: Option<String>,
}

struct GuardBuilder<'a> {
    unit: &'a TranslationUnit,
    macros: &'a Macros,
    conditions: &'a [Condition],
    /// The macros of `-D` options.
    command_line: BTreeMap<&'a str, Definition>,
    /// The identifiers that conditions may expand.
    condition_names: BTreeSet<&'a str>,
    /// The identifiers that the code may expand.
    code_names: BTreeSet<&'a str>,
    /// `condition_names`, the operands of `defined`, and `NDEBUG` if the program uses `assert`.
    tested_names: BTreeSet<&'a str>,
    guards: MacroGuards,
}

pub fn build_macro_guards(unit: &TranslationUnit) -> MacroGuards {
    let (translation_unit, macros) = (&unit.parsed_unit, &unit.parsed_unit.macros);
    let mut conditions: Vec<Condition> = translation_unit.headers.iter().flat_map(list_header_conditions).collect();
    let header_condition_count = conditions.len();
    conditions.extend(list_conditions(&translation_unit.source_tokens));

    let expanded_names = conditions.iter().flat_map(|condition| &condition.value_names).map(String::as_str);
    let condition_names = collect_reachable_names(macros, expanded_names);
    let files = translation_unit.headers.iter().chain([&translation_unit.source_tokens]);
    let code_names = collect_reachable_names(macros, files.flat_map(list_code_identifiers));
    let uses_assert =
        code_names.contains("assert") && macros.iter_definitions(b"assert").any(|definition| definition.is_system);
    let mut tested_names = condition_names.clone();
    tested_names.extend(conditions.iter().flat_map(Condition::list_names).chain(uses_assert.then_some("NDEBUG")));

    let header_names = conditions[..header_condition_count].iter().flat_map(Condition::list_names);
    let header_tested_names = collect_reachable_names(macros, header_names.chain(["NDEBUG"]));
    let overridden_names = list_overridden_names(&translation_unit.source_tokens, &header_tested_names);

    // Preprocessing has succeeded, so the options are valid.
    let options = Gcc { source: &unit.source, settings: &unit.settings }.resolve_options().unwrap_or_default();
    let command_line = options.defines.iter().map(|define| parse_define(define)).collect();
    let (conditions, guards) = (conditions.as_slice(), MacroGuards::default());
    let mut builder =
        GuardBuilder { unit, macros, conditions, command_line, condition_names, code_names, tested_names, guards };
    builder.guard_command_line_macros();
    builder.guard_cbmc_macro();
    builder
        .tested_names
        .extend(options.undefines.iter().map(String::as_str).filter(|name| builder.code_names.contains(name)));
    match builder.guard_forced_includes(&options).and_then(|()| builder.guard_compiler_macros()) {
        Ok(()) => builder.guard_undefined_macros(&overridden_names),
        Err(error) => {
            let reason =
                format!("cannot generate guards for the conditionals on predefined macros ({})", error.message);
            builder.guards.unsupported_reason.get_or_insert(reason);
        }
    }
    builder.guards
}

/// The name and the definition in `NAME`, `NAME=VALUE` or `NAME(PARAMETERS)=VALUE`.
fn parse_define(define: &str) -> (&str, Definition) {
    let (head, value) = define.split_once('=').unwrap_or((define, "1"));
    let (name, parameters) = head.split_at(head.find('(').unwrap_or(head.len()));
    (name, Definition::new(&format!("{parameters} {value}"), false))
}

/// `names`, and the identifiers that the user's macros among them may expand to.
fn collect_reachable_names<'a>(macros: &'a Macros, names: impl Iterator<Item = &'a str>) -> BTreeSet<&'a str> {
    let mut reached_names: BTreeSet<&str> = names.collect();
    let mut pending: Vec<&str> = reached_names.iter().copied().collect();
    while let Some(name) = pending.pop() {
        let definitions = macros.iter_definitions(name.as_bytes()).filter(|definition| !definition.is_system);
        pending
            .extend(definitions.flat_map(Definition::list_free_identifiers).filter(|&name| reached_names.insert(name)));
    }
    reached_names
}

impl<'a> GuardBuilder<'a> {
    fn guard_command_line_macros(&mut self) {
        // Token pasting can form any name.
        let has_pasting = self.code_names.iter().chain(&self.condition_names).any(|name| {
            let mut definitions =
                self.macros.iter_definitions(name.as_bytes()).filter(|definition| !definition.is_system);
            definitions.any(|definition| definition.iter_tokens().any(|(_, token)| token == "##"))
        });
        let is_preprocessed = self.unit.source.path.extension().is_some_and(|extension| extension == "i");
        for (&name, definition) in &self.command_line {
            let is_expanded = self.code_names.contains(name) || self.condition_names.contains(name) || has_pasting;
            // The system's headers test reserved names such as `_FILE_OFFSET_BITS`.
            let is_feature_macro = name.starts_with('_') && name != CBMC_MACRO && !is_preprocessed;
            let tokens: Vec<&str> = definition.iter_tokens().map(|(_, token)| token).collect();
            let is_object_like = !definition.has_parameters();
            let exact_guard = build_definition_guard(name, &tokens, true).filter(|_| is_object_like);
            if let Some(guard) = exact_guard.filter(|_| is_expanded || is_feature_macro) {
                self.guards.at_file_start.push(guard);
                continue;
            }
            if is_expanded || is_feature_macro || self.tested_names.contains(name) {
                let guard = Guard::new(&format!("that {name} is defined; give it the verifier's -D options"));
                self.guards.at_file_start.push(guard.add_line(format!("#ifndef {name}")).end_with_error());
            }
            if !is_expanded {
                continue;
            }
            match self.build_file_end_guard(name) {
                Some(guard) => self.guards.at_file_end.push(guard),
                None => {
                    self.guards.unsupported_reason.get_or_insert(format!(
                        "cannot generate a guard for the macro `{name}`: its -D value is neither one integer operand \
                         nor an integer type; define it in the file instead"
                    ));
                }
            }
        }
    }

    /// Builds a guard for the `-D` value of `name` if it is an integer typedef, or expands further to an integer
    /// operand or type.
    fn build_file_end_guard(&self, name: &'a str) -> Option<Guard> {
        let reached_names = collect_reachable_names(self.macros, [name].into_iter());
        let is_redefined = |name: &&str| {
            self.macros.is_redefined(name.as_bytes())
                && self.macros.iter_definitions(name.as_bytes()).any(|definition| !definition.is_system)
        };
        if reached_names.iter().any(is_redefined) {
            return None;
        }
        let tokens = expand_macros(self.macros, vec![name], self.unit.get_end_span().first)?;
        let value = join_tokens(&tokens);
        let condition = if is_integer_type_name(&tokens) || self.unit.integer_typedefs.contains_key(value.as_str()) {
            format_type_equality(name, &value)
        } else {
            let value_equality = is_single_operand(&tokens).then(|| format_value_equality(name, &tokens))?;
            format!("{value_equality} && {}", format_operand_type_equality(name, &value))
        };
        Some(Guard::new(&format!("-D{name}={value}")).add_assertion(&condition))
    }

    fn guard_cbmc_macro(&mut self) {
        if !self.tested_names.remove(CBMC_MACRO) || self.command_line.contains_key(CBMC_MACRO) {
            return;
        }
        let (directive, assumption) = match self.unit.settings.dialect {
            Dialect::Portable => ("#ifdef", "undefined; for CBMC, rewrite with --for cbmc"),
            Dialect::Cbmc => ("#ifndef", "defined; for other tools, rewrite without --for cbmc"),
        };
        let guard = Guard::new(&format!("that {CBMC_MACRO} is {assumption}"));
        self.guards.at_file_start.push(guard.add_line(format!("{directive} {CBMC_MACRO}")).end_with_error());
    }

    fn get_compiler(&self) -> Gcc<'a> {
        Gcc { source: &self.unit.source, settings: &self.unit.settings }
    }

    fn preprocess_probe(&self, text: &str) -> Result<Preprocessed, Error> {
        Ok(Preprocessed::new(self.get_compiler().preprocess_text(text.as_bytes())?, &self.unit.source.get_file_name()))
    }

    /// Adds guards for compiler-defined macros and removes them from `tested_names`. Their values differ between
    /// compilers, so a guard asserts only the result of a condition if that can be evaluated at the start of the file.
    fn guard_compiler_macros(&mut self) -> Result<(), Error> {
        let expanded_names = self.code_names.iter().filter(|name| self.macros.contains_macro(name.as_bytes()));
        let reserved_names: BTreeSet<&str> =
            self.tested_names.iter().chain(expanded_names).copied().filter(|name| is_reserved_name(name)).collect();
        if reserved_names.is_empty() {
            return Ok(());
        }
        let predefined = self.preprocess_probe("")?.macros;
        let is_predefined = |name: &str| predefined.contains_macro(name.as_bytes()) || FEATURE_QUERIES.contains(&name);
        let is_compiler_macro = |name: &&str| {
            let is_clang_macro = ["__clang", "__llvm", "__has_"].iter().any(|prefix| name.starts_with(prefix));
            (is_predefined(name) || is_clang_macro) && !self.command_line.contains_key(name) && *name != CBMC_MACRO
        };
        let compiler_names: BTreeSet<&str> = reserved_names.into_iter().filter(is_compiler_macro).collect();
        let is_constant = |name: &str| {
            let is_defined_later = self.macros.contains_macro(name.as_bytes()) && !is_predefined(name);
            !is_defined_later && !self.macros.is_redefined(name.as_bytes()) && name != "__LINE__"
        };

        let mut expressions = BTreeSet::new();
        let mut value_names: BTreeSet<&str> = compiler_names.intersection(&self.code_names).copied().collect();
        for condition in self.conditions {
            // A call of an undefined name is an error, so that condition is in a skipped group.
            if condition
                .called_names
                .iter()
                .any(|name| !is_predefined(name) && !self.macros.contains_macro(name.as_bytes()))
            {
                continue;
            }
            let reached_names = collect_reachable_names(self.macros, condition.value_names.iter().map(String::as_str));
            let presence_names = condition.presence_names.iter().filter(|name| compiler_names.contains(name.as_str()));
            if !reached_names.iter().copied().chain(condition.list_names()).all(is_constant) {
                expressions.extend(presence_names.map(|name| format!("defined({name})")));
                value_names.extend(reached_names.intersection(&compiler_names));
            } else if presence_names.count() > 0 || !reached_names.is_disjoint(&compiler_names) {
                expressions.insert(condition.text.clone());
            }
        }
        for name in value_names {
            match expand_macros(&predefined, vec![name], 0).filter(|tokens| is_preprocessor_constant(tokens)) {
                Some(tokens) => _ = expressions.insert(format_value_equality(name, &tokens)),
                None if !is_predefined(name) => _ = expressions.insert(format!("defined({name})")),
                None => {}
            }
        }
        self.tested_names.retain(|name| !compiler_names.contains(name));
        self.guard_condition_results(&expressions)
    }

    fn guard_condition_results(&mut self, expressions: &BTreeSet<String>) -> Result<(), Error> {
        if expressions.is_empty() {
            return Ok(());
        }
        let probe: Vec<String> = expressions.iter().map(|text| format!("#if {text}\n1\n#else\n0\n#endif\n")).collect();
        let results = self.preprocess_probe(&probe.concat())?.syntax;
        for (expression, index) in expressions.iter().zip(0..) {
            let is_true = results.get_spelling(index) == "1";
            let guard = Guard::new(&format!("a compiler for which `{expression}` is {is_true}"));
            let directive = if is_true { format!("#if !({expression})") } else { format!("#if {expression}") };
            self.guards.at_file_start.push(guard.add_line(directive).end_with_error());
        }
        Ok(())
    }

    fn guard_undefined_macros(&mut self, overridden_names: &BTreeSet<String>) {
        let mut undefined_names = Vec::new();
        for &name in &self.tested_names {
            let is_keyword = classify_keyword(name).is_some() || matches!(name, "defined" | "sizeof");
            if is_keyword || self.command_line.contains_key(name) || overridden_names.contains(name) {
                continue;
            }
            match self.build_default_guard(name) {
                Some(guard) => self.guards.at_file_start.push(guard),
                None => undefined_names.push(name),
            }
        }
        for names in undefined_names.chunks(MAX_NAMES_PER_GUARD) {
            let tests: Vec<String> = names.iter().map(|name| format!("defined({name})")).collect();
            let guard = Guard::new(&format!("no -D{}; give it the verifier's -D options", names.join(" or -D")));
            self.guards.at_file_start.push(guard.add_line(format!("#if {}", tests.join(" || "))).end_with_error());
        }
    }

    /// A guard that accepts a `-D` of the default value, if the only test of `name` selects that default.
    fn build_default_guard(&self, name: &str) -> Option<Guard> {
        let mut tests = self.conditions.iter().filter(|condition| condition.list_names().any(|other| other == name));
        let default_value = tests.next()?.default_value.as_ref().filter(|tokens| !tokens.is_empty())?;
        let is_only_test = tests.next().is_none() && !self.condition_names.contains(name) && name != "NDEBUG";
        let tokens: Vec<&str> = default_value.iter().map(String::as_str).collect();
        // The default may be in a skipped group, or follow another definition.
        let mut definitions = self.macros.iter_definitions(name.as_bytes());
        let is_selected = definitions.next()?.iter_tokens().map(|(_, token)| token).eq(tokens.iter().copied());
        build_definition_guard(name, &tokens, false).filter(|_| is_only_test && is_selected)
    }
}

/// Whether a compiler may predefine `name`.
fn is_reserved_name(name: &str) -> bool {
    name.starts_with('_') || matches!(name, "linux" | "unix" | "i386" | "AVR" | "MSP430")
}

fn is_preprocessor_constant(tokens: &[&str]) -> bool {
    is_integer_constant(tokens) && !tokens.iter().any(|token| classify_keyword(token).is_some())
}

/// Builds a guard for the start of the file that `name` is defined as `tokens`, if those are empty, an integer type or
/// one integer operand. Unless `is_required`, the guard also accepts an undefined `name`.
fn build_definition_guard(name: &str, tokens: &[&str], is_required: bool) -> Option<Guard> {
    let value = join_tokens(tokens);
    let setting = if is_required { format!("-D{name}={value}") } else { format!("the default {name}={value}") };
    let guard = Guard::new(&format!("{setting}; give it the verifier's -D options"));
    // Compare with `#if` first where possible: CBMC omits the message of an ill-formed static assertion.
    let guard = if tokens.is_empty() {
        guard.add_line(format!("#if defined({name}) && ({name} 1) == (1 {name})"))
    } else if is_integer_type_name(tokens) {
        guard.add_line(format!("#ifdef {name}")).add_assertion(&format_type_equality(name, &value))
    } else if is_single_operand(tokens) {
        let (same_value, same_type) = (format_value_equality(name, tokens), format_operand_type_equality(name, &value));
        if is_preprocessor_constant(tokens) {
            guard.add_line(format!("#if defined({name}) && {same_value}")).add_assertion(&same_type)
        } else {
            guard.add_line(format!("#ifdef {name}")).add_assertion(&format!("{same_value} && {same_type}"))
        }
    } else {
        return None;
    };
    Some(
        guard
            .add_line(if is_required { "#else".to_owned() } else { format!("#elif defined({name})") })
            .end_with_error(),
    )
}

/// Formats a condition that `name` and `value` have the same width and signedness. The cast to `char` covers all of
/// `name` only if that is one operand, so `2 + 3` is not accepted as `5`.
fn format_operand_type_equality(name: &str, value: &str) -> String {
    format!("sizeof({name}) == sizeof({value}) && ({name} | ~0) / 2 == ({value} | ~0) / 2 && sizeof((char){name}) == 1")
}
