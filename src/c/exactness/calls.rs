//! The allowlist of library functions and built-ins.

use lang_c::ast::{CallExpression, Expression};
use lang_c::span::Node;

use super::annotations::contains_word;
use super::expressions::Usage;
use super::instrument::{GUARD_PREFIX, INPUT_MARKER};
use super::order::Effect;
use super::types::{Kind, Signature, Type};
use super::{Analyzer, Binding, Impact};
use crate::c::parse::syntax::unescape_identifier;
use crate::ir::{Failure, Span};

#[derive(Clone, Copy, PartialEq)]
pub enum Model {
    Input,
    /// May end the execution without a failure.
    Exit,
    /// Checks its first argument.
    Assertion,
    FailedAssertion,
    Unreachable,
    Allocation,
    /// A pure function of its arguments.
    Arithmetic,
    /// Reads through its arguments.
    Reader,
    /// Writes through its first argument, and reads through the others.
    Writer,
    /// Stores the result of an arithmetic operation through its last argument, and returns whether it overflowed.
    CheckedArithmetic,
    /// Writes only to a stream.
    Output,
    /// Returns null or a new stream.
    Open,
}

const MODELS: [(Model, &str); 10] = [
    (Model::Exit, "abort exit _Exit __builtin_abort __builtin_trap __CPROVER_assume __VERIFIER_assume"),
    (Model::Assertion, "assert __CPROVER_assert"),
    (Model::FailedAssertion, "__assert_fail __assert_func"),
    (Model::Unreachable, "__builtin_unreachable"),
    (Model::Allocation, "malloc calloc"),
    (
        Model::Arithmetic,
        "abs labs llabs fabs fabsf floor floorf ceil ceilf trunc truncf __builtin_expect __builtin_bswap16 \
        __builtin_bswap32 __builtin_bswap64 __builtin_popcount __builtin_popcountl __builtin_popcountll \
        __builtin_isnan __builtin_inf __builtin_inff __builtin_huge_val __builtin_huge_valf",
    ),
    (
        Model::Reader,
        "memcmp strlen strcmp strncmp __CPROVER_r_ok __CPROVER_w_ok __CPROVER_rw_ok __CPROVER_same_object \
        __CPROVER_OBJECT_SIZE __CPROVER_POINTER_OFFSET __CPROVER_DYNAMIC_OBJECT",
    ),
    (Model::Writer, "free memcpy memmove memset strcpy strncpy __CPROVER_havoc_slice __CPROVER_havoc_object"),
    (Model::Open, "fopen"),
    (Model::Output, "printf fprintf puts fputs putchar fflush"),
];

/// Returns CBMC's model of the external function `name`, or `None` if CBMC has no exact model.
pub fn find_model(name: &str) -> Option<Model> {
    if name.starts_with("__VERIFIER_nondet_") || name.starts_with("nondet_") {
        return Some(Model::Input);
    }
    if name.starts_with("__builtin_") && name.ends_with("_overflow") {
        return Some(Model::CheckedArithmetic);
    }
    MODELS.iter().find(|(_, names)| contains_word(names, name)).map(|(model, _)| *model)
}

/// The conversion specifiers of a `printf` format, with `*` for each width or precision argument.
fn list_conversions(format: &str) -> Option<Vec<char>> {
    let mut conversions = Vec::new();
    let mut characters = format.chars();
    while let Some(character) = characters.next() {
        match character {
            // A numeric escape sequence could encode `%`.
            '\\' if characters.next()?.is_ascii_digit() || characters.as_str().is_empty() => return None,
            '%' => loop {
                match characters.next()? {
                    '%' => break,
                    '*' => conversions.push('*'),
                    flag if "0123456789-+ #.hljzt".contains(flag) => {}
                    specifier if "diouxXfFeEgGaAcsp".contains(specifier) => break conversions.push(specifier),
                    _ => return None,
                }
            },
            _ => {}
        }
    }
    (!format.contains("\\x")).then_some(conversions)
}

impl Analyzer<'_> {
    pub(super) fn visit_call(&mut self, call: &Node<CallExpression>, is_result_used: bool) -> Type {
        let (span, start) = (self.get_span(call), self.count_effects());
        let name = match &call.node.callee.node {
            Expression::Identifier(name) => Some(unescape_identifier(&name.node.name)),
            _ => None,
        };
        let (name, ty) = match name.as_deref().map(|name| (name, self.resolve_name(name))) {
            Some((name, Some(Binding::Function(ty)))) => (name, Some(ty)),
            Some((name, None)) => (name, None),
            _ => {
                let pointer = self.visit_value(&call.node.callee);
                let Some(Kind::Function(signature)) = pointer.get_pointee().map(|ty| &ty.kind) else {
                    return self.reject_construct(call, "a call of an operand of unknown type");
                };
                if signature.parameters.is_none() && !call.node.arguments.is_empty() {
                    self.reject_construct(call, "an indirect call without a prototype");
                }
                self.visit_arguments(call, start, signature.parameters.as_deref());
                self.record_effect(Effect::IndirectCall);
                return signature.result.clone();
            }
        };
        let signature = match ty.as_ref().map(|ty| &ty.kind) {
            Some(Kind::Function(signature)) => Some(&**signature),
            _ => None,
        };
        let result = signature.map_or_else(|| self.get_implicit_result(name), |signature| signature.result.clone());
        let parameters = signature.and_then(|signature| signature.parameters.as_deref());
        if self.is_error_function(name) {
            self.visit_arguments(call, start, parameters);
            self.record_effect(Effect::Failure);
        } else if let Some(&index) = self.definitions.get(name) {
            let arguments = self.visit_arguments(call, start, parameters);
            self.record_effect(Effect::Call(index));
            self.used_results.extend(is_result_used.then(|| name.to_owned()));
            if parameters.is_none() {
                let actual = Signature { result: result.clone(), parameters: Some(arguments) };
                self.get_summary().unprototyped_calls.push((span, name.to_owned(), actual));
            }
        } else if self.has_library_contract(span, name) {
            self.visit_contract_call(call, name, parameters);
        } else {
            let is_ignored_error = matches!(name, "reach_error" | "__VERIFIER_error")
                && self.settings.list_error_functions(self.property).is_empty();
            match if is_ignored_error { Some(Model::Exit) } else { find_model(name) } {
                Some(Model::Output) if !is_result_used => self.visit_output(call, name),
                Some(Model::Input) if call.node.arguments.is_empty() && !result.contains_pointer(&self.records) => {
                    self.record_effect(Effect::Input);
                    self.input_calls.push((span, name.to_owned()));
                    // As a subexpression, the result is assigned to a separate temporary in CBMC's trace.
                    self.edits.wrap_tokens(self.syntax, span, &format!("({INPUT_MARKER}(), "), ")");
                }
                Some(Model::Open) => self.visit_open(call),
                Some(Model::Output) => _ = self.reject_construct(call, format!("the result of `{name}`")),
                Some(Model::Input) | None => {
                    _ = self.reject_construct(call, format!("a call of `{name}`, which has no body"))
                }
                Some(model) => {
                    self.visit_library_call(call, name, model, parameters);
                    if self.property.is_about_memory() {
                        self.instrument_for_leaks(span, name, model);
                    }
                }
            }
        }
        result
    }

    /// C specifies only the sign of the result of `strcmp`, `strncmp` and `memcmp`. If `call` is a call of one of them
    /// whose magnitude may be used, gives it an arbitrary magnitude.
    pub(super) fn havoc_comparison_result(&mut self, span: Span, call: &CallExpression) {
        if let Expression::Identifier(callee) = &call.callee.node
            && let name @ ("strcmp" | "strncmp" | "memcmp") = &*callee.node.name
            && !self.definitions.contains_key(name)
            && !self.has_library_contract(span, name)
            && !matches!(self.get_usage(span), Some(Usage::Sign | Usage::Condition))
        {
            self.edits.wrap_tokens(self.syntax, span, &format!("{GUARD_PREFIX}sign("), ")");
            self.report_approximation(
                span,
                Impact::Counterexample,
                format!("the unspecified magnitude of the result of `{name}`"),
            );
        }
    }

    /// The result type of a function that has no declaration.
    fn get_implicit_result(&self, name: &str) -> Type {
        let word_bytes = self.syntax.target.pointer_size;
        match name {
            "__builtin_expect" | "__CPROVER_POINTER_OFFSET" => Type::make_integer(word_bytes, true),
            "__CPROVER_OBJECT_SIZE" => Type::make_integer(word_bytes, false),
            "__builtin_bswap32" => Type::make_integer(4, false),
            "__builtin_bswap64" => Type::make_integer(8, false),
            "__builtin_inf" | "__builtin_huge_val" => Kind::Float { byte_count: 8 }.into(),
            "__builtin_inff" | "__builtin_huge_valf" => Kind::Float { byte_count: 4 }.into(),
            _ => Type::INT,
        }
    }

    /// Returns the types of the arguments. `start` is the effect count before the callee expression.
    pub(super) fn visit_arguments(
        &mut self,
        call: &Node<CallExpression>,
        start: usize,
        parameters: Option<&[Type]>,
    ) -> Vec<Type> {
        let (mut starts, mut types) = (vec![start], Vec::new());
        for (index, argument) in call.node.arguments.iter().enumerate() {
            starts.push(self.count_effects());
            let parameter = parameters.and_then(|parameters| parameters.get(index));
            parameter.into_iter().for_each(|parameter| self.set_target_type(argument, parameter));
            let ty = self.visit_value(argument);
            if let Some(parameter) = parameter {
                self.check_conversion(argument, &ty, parameter);
            }
            types.push(ty);
        }
        self.record_unordered_operands(self.get_span(call), &starts);
        types
    }

    fn visit_library_call(
        &mut self,
        call: &Node<CallExpression>,
        name: &str,
        model: Model,
        parameters: Option<&[Type]>,
    ) {
        let (span, start) = (self.get_span(call), self.count_effects());
        let needs_prototype = matches!(model, Model::Allocation | Model::Arithmetic | Model::Reader | Model::Writer);
        if needs_prototype && parameters.is_none() && !name.starts_with("__") {
            self.reject_construct(call, format!("a call of `{name}` without a prototype"));
        }
        match model {
            Model::Assertion | Model::FailedAssertion => {
                // The other arguments are messages.
                let condition = call.node.arguments.first().filter(|_| model == Model::Assertion);
                condition.into_iter().for_each(|condition| self.visit_condition_argument(condition, name));
                let is_failure = self.property.is_violated_by(Failure::Assertion);
                return self.record_effect(if is_failure { Effect::Failure } else { Effect::Exit });
            }
            Model::Allocation => {
                let outer = std::mem::replace(&mut self.is_allocation_size, true);
                self.visit_arguments(call, start, parameters);
                self.is_allocation_size = outer;
                self.record_effect(Effect::Input);
                return self.guard_allocation(span, name);
            }
            _ => {}
        }
        let exposed_constant = self.get_summary().exposes_constant;
        let arguments = self.visit_arguments(call, start, parameters);
        self.check_byte_access(call, name, &arguments);
        match model {
            Model::Exit => self.record_effect(Effect::Exit),
            Model::Unreachable => self.guard_unreachable(span),
            Model::Writer if name == "free" => self.record_effect(Effect::Write(None)),
            Model::Writer => self.visit_destination(call.node.arguments.first()),
            Model::CheckedArithmetic => self.visit_destination(call.node.arguments.last()),
            Model::Reader => self.record_effect(Effect::Read(None)),
            _ => {}
        }
        // These functions retain no pointer argument, so a literal or variable that they only read does not escape.
        let is_direct =
            |argument: &Node<Expression>| !matches!(argument.node, Expression::Call(_) | Expression::BinaryOperator(_));
        if !arguments.first().is_some_and(|first| model == Model::Writer && first.has_const_pointee())
            && call.node.arguments.iter().all(is_direct)
        {
            self.get_summary().exposes_constant = exposed_constant;
        }
        if model != Model::Exit {
            self.record_failure(Failure::BadAccess);
        }
        if matches!(name, "abs" | "labs" | "llabs") && self.settings.wraps {
            self.reject_construct(call, format!("`{name}` under `--wrapv`"));
        }
    }

    /// Rejects a `call` of the function `name` that converts between the bytes of a pointer and numbers.
    pub(super) fn check_byte_access(&mut self, call: &Node<CallExpression>, name: &str, arguments: &[Type]) {
        let is_pointer_to =
            |predicate: &dyn Fn(&Type) -> bool| arguments.iter().filter_map(Type::get_pointee).any(predicate);
        let has_pointer_data = is_pointer_to(&|pointee| pointee.contains_pointer(&self.records));
        if name.starts_with("mem") && has_pointer_data && is_pointer_to(&Type::is_arithmetic) {
            self.reject_construct(call, "an access to the representation of a pointer");
        }
    }

    /// Reports a call of `fopen`, which CBMC models as succeeding or failing nondeterministically.
    fn visit_open(&mut self, call: &Node<CallExpression>) {
        let is_literal = |argument: &Node<Expression>| matches!(argument.node, Expression::StringLiteral(_));
        let impact = if call.node.arguments.iter().all(is_literal) { Impact::Counterexample } else { Impact::Both };
        self.report_approximation(self.get_span(call), impact, "a call of `fopen`");
        self.record_effect(Effect::Input);
    }

    fn visit_condition_argument(&mut self, condition: &Node<Expression>, name: &str) {
        let ty = self.visit_condition(condition);
        if name == "assert" && (ty.is_float() || ty.get_byte_count() > Some(4)) {
            self.reject_construct(condition, "a condition that a function `assert` without a body may truncate");
        }
    }

    /// Visits a call of the output function `name`, and replaces it with the evaluation of its arguments.
    fn visit_output(&mut self, call: &Node<CallExpression>, name: &str) {
        let (span, mut arguments) = (self.get_span(call), call.node.arguments.iter().collect::<Vec<_>>());
        let stream_index = match name {
            "fprintf" | "fflush" => Some(0),
            "fputs" => Some(1),
            _ => None,
        };
        if let Some(stream) = stream_index.filter(|&index| index < arguments.len()).map(|index| arguments.remove(index))
            && !matches!(&stream.node, Expression::Identifier(name) if matches!(&*name.node.name, "stdout" | "stderr"))
        {
            self.reject_construct(stream, "a stream other than `stdout` and `stderr`");
        }
        let conversions = match (name, arguments.first().map(|format| &format.node)) {
            ("fflush", _) => Some(Vec::new()),
            ("putchar", _) => Some(vec!['c']),
            ("puts" | "fputs", _) => Some(vec!['s']),
            (_, Some(Expression::StringLiteral(parts))) => {
                let format: String = parts.node.iter().map(|part| part.get(1..part.len() - 1).unwrap_or("")).collect();
                list_conversions(&format!("%s{format} "))
            }
            _ => None,
        };
        let Some(conversions) = conversions.filter(|conversions| conversions.len() == arguments.len()) else {
            self.reject_construct(call, format!("the format of this call of `{name}`"));
            return;
        };
        let mut starts = Vec::new();
        for (argument, conversion) in arguments.into_iter().zip(conversions) {
            if conversion != 's' || !matches!(argument.node, Expression::StringLiteral(_)) {
                starts.push(self.count_effects());
                let ty = self.visit_value(argument);
                if conversion == 's' || ty.is_float() != "fFeEgGaA".contains(conversion) {
                    self.report_unchecked(span, format!("the argument of `{name}` for `%{conversion}`"));
                }
            }
        }
        self.record_unordered_operands(span, &starts);
        self.discard_output(span, name);
    }

    /// CBMC converts the arguments of a call without a prototype to the types of the definition, and C does not.
    pub(super) fn check_unprototyped_calls(&mut self) {
        for summary in &mut self.summaries {
            for (span, name, actual) in &summary.unprototyped_calls {
                let Some(Kind::Function(expected)) = self.definition_types.get(name).map(|ty| &ty.kind) else {
                    continue;
                };
                let [arguments, parameters] = [actual, expected].map(|list| list.parameters.as_deref().unwrap_or(&[]));
                let is_compatible = |(argument, parameter): (&Type, &Type)| match argument.kind {
                    Kind::Float { .. } => parameter.kind == Kind::Float { byte_count: 8 },
                    _ if argument.is_integer() => {
                        parameter.is_integer() && parameter.get_byte_count() == argument.get_byte_count().max(Some(4))
                    }
                    _ => argument.kind == parameter.kind,
                };
                if arguments.len() != parameters.len()
                    || !arguments.iter().zip(parameters).all(is_compatible)
                    || ![&actual.result.kind, &Kind::Void].contains(&&expected.result.kind)
                {
                    let cause = format!("a call of `{name}` that has no prototype and does not match the definition");
                    summary.findings.push((*span, Impact::Both, cause));
                }
            }
        }
    }

    /// The token of the callee `name` in the call at `span`.
    pub(super) fn find_callee_token(&self, span: Span, name: &str) -> u32 {
        (span.first..=span.last).find(|&token| self.syntax.get_spelling(token) == name).unwrap_or(span.first)
    }
}
