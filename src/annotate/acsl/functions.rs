//! Decides how WP treats each function: by a contract, or by inlining its calls, as the inference does.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::function_clauses::print_function_contract;
use super::source_text::{Declaration, format_annotation, is_identifier, list_declarations, read_preceding_annotation};
use crate::analyze::contracts::functions::derive_wrapper_contract;
use crate::annotate::dialect::{Anchor, Annotations, Context, Note};
use crate::annotate::functions::find_header_end;
use crate::c::libc::{FunctionClass, classify_function, is_listed};
use crate::c::link::restore_names;
use crate::ir::contract::Scope;
use crate::ir::{self, Edge, Failure, FunctionId, Op, Span, compute_sccs, find_reachable, is_cyclic};

const REQUIRES_FALSE: &str = "requires \\false";
const ASSIGNS_NOTHING: &str = "assigns \\nothing";
const ASSERT_FALSE: &str = "assert \\false";
/// The library functions that write no object of the program, except `errno`.
const READ_ONLY_FUNCTIONS: &str = "abs atoi atol calloc fopen getchar labs malloc memcmp putchar puts rand random srand \
    strchr strcmp strlen strncmp strnlen strrchr strstr";

/// The names are those of the user's text.
#[derive(Default)]
pub struct FunctionPlan {
    pub verified: Vec<String>,
    pub inlined: Vec<String>,
    pub has_recursion: bool,
    /// By default, WP assumes that no pointer from outside a function refers to a variable that the function names.
    pub may_alias_statics: bool,
    /// Why WP would miss a violation of the property.
    pub obstacles: Vec<Note>,
}

pub struct FunctionPlanner<'a> {
    context: &'a Context<'a>,
    analysis: ir::Context<'a>,
    declarations: BTreeMap<&'a str, Vec<Declaration>>,
    output: &'a mut Annotations,
    plan: FunctionPlan,
    /// If true, the error function has an assertion in place of a precondition, and it and its wrappers are inlined.
    inlines_checks: bool,
}

fn is_recursive(analysis: &ir::Context, id: FunctionId) -> bool {
    find_reachable(analysis.calls.iter_callees(id), |id| analysis.calls.iter_callees(id)).contains(&id)
}

impl<'a> FunctionPlanner<'a> {
    pub fn new(context: &'a Context<'a>, output: &'a mut Annotations) -> Self {
        let analysis = ir::Context::new(&context.scoped.memory.program, context.options.property);
        Self {
            context,
            analysis,
            declarations: list_declarations(context.program),
            output,
            plan: FunctionPlan::default(),
            inlines_checks: false,
        }
    }

    pub fn annotate_functions(mut self) -> FunctionPlan {
        let (program, calls) = (self.analysis.program, &self.analysis.calls);
        let roots = program.functions.keys().filter(|id| program.functions[*id].escapes).chain(program.entry);
        let live_functions: BTreeSet<_> = find_reachable(roots, |id| calls.iter_callees(id)).into_iter().collect();
        let mut used_names = BTreeMap::new();
        // WP proves an assertion in dead code, but leaves the precondition of a call there unproved.
        self.inlines_checks =
            self.can_inline_error_functions() && live_functions.iter().any(|id| self.has_dead_check(*id));
        for id in live_functions.difference(&self.context.scoped.memory.library_functions) {
            let function = &program.functions[*id];
            let is_entry = self.context.list_entries().contains(&&*restore_names(&function.name));
            if Some(*id) == program.entry && !is_entry {
                continue;
            }
            self.annotate_definition(*id, is_entry);
            self.annotate_labels(*id);
            self.reject_goto_loops(*id);
            let tokens = function.span.first..function.span.last;
            let calls = tokens.filter(|token| self.is_call(*token));
            used_names.extend(calls.rev().map(|token| (self.context.program.get_spelling(token), token)));
        }
        for (name, token) in used_names.into_iter().filter(|(name, _)| program.find_function(name).is_none()) {
            self.annotate_external(name, Span { first: token, last: token });
        }
        self.verify_incompletely_inlined(&live_functions);
        self.remove_dead_callers();
        self.reject_error_pointers();
        self.reject_entry_calls(&live_functions);
        self.plan.may_alias_statics = self.may_alias_statics(&live_functions);
        self.plan
    }

    /// WP verifies an entry function only in the initial state.
    fn reject_entry_calls(&mut self, live_functions: &BTreeSet<FunctionId>) {
        let (program, entries) = (self.analysis.program, self.context.list_entries());
        let is_entry = |id: &FunctionId| entries.contains(&&*restore_names(&program.functions[*id].name));
        let callers = live_functions.iter().filter(|id| Some(**id) != program.entry || is_entry(id));
        let callees = callers.flat_map(|id| self.analysis.calls.iter_callees(*id));
        let called = callees.chain(program.functions.keys().filter(|id| program.functions[*id].escapes)).find(is_entry);
        if let Some(function) = called.map(|id| &program.functions[id]) {
            self.add_obstacle(function.span, format!("the program calls the entry function `{}`", function.name));
        }
    }

    /// Whether a pointer may pass between functions that WP verifies separately, and a static object is writable.
    fn may_alias_statics(&self, live_functions: &BTreeSet<FunctionId>) -> bool {
        let (memory, entries) = (&self.context.scoped.memory, self.context.list_entries());
        let is_separate = |id: &&FunctionId| {
            let name = restore_names(&memory.program.functions[**id].name);
            self.plan.verified.contains(&name) && !entries.contains(&&*name) && !self.is_error_function(&name)
        };
        let separate = find_reachable(live_functions.iter().filter(is_separate).copied(), |id| {
            self.analysis
                .calls
                .iter_callees(id)
                .filter(|id| !self.is_error_function(&memory.program.functions[*id].name))
        });
        let edges = separate.into_iter().flat_map(|id| memory.program.functions[id].edges.values().flatten());
        let mut variables =
            edges.flat_map(|edge| [&edge.op.collect_read_variables(), edge.op.get_written_variables()].concat());
        memory.has_writable_static_object()
            && variables.any(|id| memory.program.get_variable(id).ty == ir::IntType::POINTER)
    }

    fn is_call(&self, token: u32) -> bool {
        is_identifier(self.context.program.get_spelling(token)) && self.context.program.get_spelling(token + 1) == "("
    }

    fn is_variadic(&self, function_span: Span) -> bool {
        let header = (function_span.first..function_span.last).map(|token| self.context.program.get_spelling(token));
        header.take_while(|word| *word != "{").any(|word| word == "...")
    }

    fn find_scope(&self, id: FunctionId) -> Option<&'a Scope> {
        self.context.scoped.functions.iter().find(|scope| scope.function == id)
    }

    /// Returns the first token after the `{` of the function `id`, if an annotation can precede it.
    fn find_body_start(&self, id: FunctionId) -> Option<u32> {
        let token = find_header_end(self.context.program, self.find_scope(id)?) + 2;
        self.context.locate_anchor(Anchor::Before(token)).ok().map(|_| token)
    }

    /// Whether each declared error function has an editable body, in which an assertion can replace its precondition.
    fn can_inline_error_functions(&self) -> bool {
        let can_inline = |id| {
            !is_recursive(&self.analysis, id)
                && !self.is_variadic(self.analysis.program.functions[id].span)
                && self.find_body_start(id).is_some()
        };
        self.declarations.keys().filter(|name| self.is_error_function(name)).all(|name| {
            self.read_contract(name).is_none() && self.analysis.program.find_function(name).is_some_and(can_inline)
        })
    }

    /// Whether the function `id` has a syntactically unreachable call of the error function or of one of its callers.
    fn has_dead_check(&self, id: FunctionId) -> bool {
        let functions = &self.analysis.program.functions;
        let is_feasible = |edge: &&Edge| {
            edge.op != Op::Stop
                && !matches!(&edge.op, Op::Branch(condition, expected)
                    if condition.evaluate_constant().is_some_and(|value| (value != 0) != *expected))
        };
        let edges = &functions[id].edges;
        let reachable =
            find_reachable([functions[id].entry], |node| edges[node].iter().filter(is_feasible).map(|e| e.target));
        let is_error_call = |edge: &Edge| edge.op == Op::Fail(Failure::ErrorCall);
        let is_check = |edge: &Edge| {
            let callee_edges =
                edge.op.get_callee().into_iter().flat_map(|callee| functions[callee].edges.values().flatten());
            callee_edges.chain([edge]).any(is_error_call)
        };
        edges.keys().any(|node| !reachable.contains(&node) && edges[node].iter().any(is_check))
    }

    /// Frama-C 25 does not inline a function that is defined before a caller and is called through inlined functions that
    /// are defined after that caller. WP must verify such a function on its own, or it would miss the checks in it.
    fn verify_incompletely_inlined(&mut self, live_functions: &BTreeSet<FunctionId>) {
        let program = self.analysis.program;
        let get_name = |id: FunctionId| restore_names(&program.functions[id].name);
        let list_inlined_callees = |id: FunctionId| {
            let span = program.functions[id].span;
            let calls = (span.first..span.last).filter(|token| self.is_call(*token));
            let callees = calls.filter_map(|token| program.find_function(self.context.program.get_spelling(token)));
            callees.filter(|callee| *callee != id && self.plan.inlined.contains(&get_name(*callee))).collect_vec()
        };
        let mut names = BTreeSet::new();
        for &caller in live_functions {
            let is_later = |id: &FunctionId| program.functions[*id].span.first > program.functions[caller].span.first;
            let list_later_callees = |id| list_inlined_callees(id).into_iter().filter(is_later);
            let later_callees = find_reachable(list_later_callees(caller), list_later_callees);
            let nested_callees = later_callees.into_iter().flat_map(list_inlined_callees);
            names.extend(nested_callees.filter(|id| !is_later(id)).map(get_name));
        }
        self.plan.inlined.retain(|name| !names.contains(name));
        self.plan.verified.extend(names);
    }

    /// Has the command remove the functions that are never called and that call a function of the program, whose
    /// precondition would otherwise stay unproved. Only `unit.program` has these functions.
    fn remove_dead_callers(&mut self) {
        let program = self.context.program;
        let analysis = ir::Context::new(&program.unit.program, self.context.options.property);
        let is_program_call = |token: u32| {
            let name = program.get_spelling(token);
            self.is_call(token) && (self.is_error_function(name) || analysis.program.find_function(name).is_some())
        };
        let mut names = Vec::new();
        for (id, function) in analysis.program.functions.iter().filter(|(_, function)| !function.escapes) {
            let (name, span) = (restore_names(&function.name), function.span);
            let mut body = (span.first..span.last).skip_while(|token| program.get_spelling(*token) != "{");
            let is_dead = !self.plan.verified.contains(&name) && !self.plan.inlined.contains(&name);
            let can_inline = || !is_recursive(&analysis, id) && !self.is_variadic(span);
            if is_dead && program.find_file(span.first).is_some() && body.any(is_program_call) && can_inline() {
                names.extend((!self.is_error_function(&function.name)).then_some(name));
            }
        }
        self.plan.inlined.extend(names);
    }

    fn is_error_function(&self, name: &str) -> bool {
        self.context.options.property.observes(Failure::ErrorCall)
            && self.context.settings.get_error_functions().contains(&&*restore_names(name))
    }

    fn annotate_definition(&mut self, id: FunctionId, is_entry: bool) {
        let (function, scope) = (&self.analysis.program.functions[id], self.find_scope(id));
        let (is_recursive, is_variadic) = (is_recursive(&self.analysis, id), self.is_variadic(function.span));
        self.plan.has_recursion |= is_recursive;
        let is_modular = if self.is_error_function(&function.name) {
            let assertion_token = self.find_body_start(id).filter(|_| self.inlines_checks);
            match assertion_token {
                Some(token) => self.assert_unreachable(token),
                None => self.add_goal(&function.name, function.span, REQUIRES_FALSE),
            }
            assertion_token.is_none()
        } else {
            // WP does not check the precondition of an entry function or of a call through a pointer.
            is_entry
                || function.escapes
                || is_recursive
                || is_variadic
                || self.read_contract(&function.name).is_some()
                || scope.is_some_and(|scope| self.add_contract(scope))
        };
        let names = if is_modular { &mut self.plan.verified } else { &mut self.plan.inlined };
        names.push(restore_names(&function.name).to_string());
    }

    /// Returns false if the function of `scope` gets no contract.
    fn add_contract(&mut self, scope: &Scope) -> bool {
        let inferred = self.context.functions.contracts.get(&scope.function).cloned();
        let contract = inferred.or_else(|| {
            derive_wrapper_contract(&self.analysis, scope)
                .filter(|wrapper| !self.inlines_checks || wrapper.requires.is_empty())
        });
        let clauses = contract.and_then(|contract| print_function_contract(self.context, &contract));
        let clauses = clauses.filter(|_| self.context.locate_anchor(Anchor::Before(scope.span.first)).is_ok());
        clauses.map(|clauses| self.output.insertions.push(format_annotation(scope.span.first, &clauses))).is_some()
    }

    /// Makes each `ERROR:` label a proof goal, if the property checks them.
    fn annotate_labels(&mut self, id: FunctionId) {
        let (function, program) = (&self.analysis.program.functions[id], self.context.program);
        let has_label = function.edges.values().flatten().any(|edge| edge.op == Op::Fail(Failure::ErrorLabel));
        if !has_label || !self.context.options.property.is_violated_by(Failure::ErrorLabel) {
            return;
        }
        let is_label = |token: &u32| program.get_spelling(*token) == "ERROR" && program.get_spelling(token + 1) == ":";
        for token in (function.span.first..function.span.last).filter(is_label).map(|token| token + 2) {
            if let Err(reason) = self.context.locate_anchor(Anchor::Before(token)) {
                self.add_obstacle(Span { first: token, last: token }, format!("the label has no assertion: {reason}"));
            } else {
                self.assert_unreachable(token);
            }
        }
    }

    fn assert_unreachable(&mut self, token: u32) {
        if !read_preceding_annotation(self.context, token).contains(ASSERT_FALSE) {
            self.output.insertions.push(format_annotation(token, &[ASSERT_FALSE.into()]));
        }
    }

    /// WP assumes the contract of a function without a body, so each one restates the function's documented meaning.
    fn annotate_external(&mut self, name: &str, call: Span) {
        let checks_assertions = self.context.options.property.observes(Failure::Assertion);
        let declarations = self.declarations.get(name).cloned().unwrap_or_default();
        let is_system = |declaration: &Declaration| self.context.program.find_file(declaration.name_token).is_none();
        let (program, declaration) = (self.context.program, self.find_declaration(name));
        let find_parameter = |index, is_pointer| declaration?.find_parameter(program, index, is_pointer);
        let (parameter, mut assigns) = (find_parameter(0, false), ASSIGNS_NOTHING.to_owned());
        let ensures = match classify_function(name) {
            _ if self.is_error_function(name) => return self.add_goal(name, call, REQUIRES_FALSE),
            // Frama-C has its own headers, with contracts.
            _ if declarations.iter().any(is_system) && !self.is_preprocessed() => return,
            FunctionClass::FailAssertion if checks_assertions => return self.add_goal(name, call, REQUIRES_FALSE),
            FunctionClass::Assert | FunctionClass::Check if checks_assertions => {
                return match parameter {
                    Some(parameter) => self.add_goal(name, call, &format!("requires {parameter} != 0")),
                    None => self.add_obstacle(call, format!("`{name}` has no declaration with a named parameter")),
                };
            }
            FunctionClass::Abort | FunctionClass::Exit | FunctionClass::FailAssertion => Some("\\false".into()),
            FunctionClass::Assume | FunctionClass::Assert => parameter.map(|parameter| format!("{parameter} != 0")),
            FunctionClass::Input if !self.has_pointer_parameter(&declarations) => None,
            FunctionClass::Unknown | FunctionClass::Leaf
                if self.context.options.property.observes(Failure::BadAccess)
                    && self.has_pointer_parameter(&declarations)
                    && !self.read_contract(name).is_some_and(|contract| contract.contains("requires")) =>
            {
                return self.add_obstacle(call, format!("`{name}` has no contract that requires valid pointers"));
            }
            FunctionClass::Leaf if is_listed(READ_ONLY_FUNCTIONS, name) && !program.unit.is_name_used("errno") => None,
            FunctionClass::Leaf
                if name == "strncpy"
                    && let Some((destination, size)) = find_parameter(0, true).zip(find_parameter(2, false)) =>
            {
                assigns = format!("assigns {destination}[0 .. {size} - 1]");
                None
            }
            FunctionClass::Unknown | FunctionClass::Leaf
                if !declarations.is_empty() && !name.starts_with("__") && self.read_contract(name).is_none() =>
            {
                let text = format!("`{name}` has no body, so the command fails until you give it a contract");
                return self.output.notes.push(Note { span: call, text });
            }
            _ => return,
        };
        if let Some(declaration) = declaration.filter(|_| self.read_contract(name).is_none()) {
            let clauses = [assigns].into_iter().chain(ensures.map(|text| format!("ensures {text}")));
            self.output.insertions.push(format_annotation(declaration.first_token, &clauses.collect_vec()));
        }
    }

    fn is_preprocessed(&self) -> bool {
        self.context.options.output_paths.iter().any(|path| path.extension().is_some_and(|end| end == "i"))
    }

    fn has_pointer_parameter(&self, declarations: &[Declaration]) -> bool {
        let program = self.context.program;
        let list_tokens = |found: &Declaration| found.name_token..program.find_closing_bracket(found.name_token + 1);
        declarations.iter().flat_map(list_tokens).any(|token| matches!(program.get_spelling(token), "*" | "["))
    }

    /// Gives the function `name` the clause `precondition`, which makes each of its calls a proof goal.
    fn add_goal(&mut self, name: &str, span: Span, precondition: &str) {
        match (self.read_contract(name), self.find_declaration(name)) {
            (Some(contract), _) if contract.starts_with(&format!("{precondition};")) => {}
            (Some(_), _) => {
                self.add_obstacle(span, format!("the contract of `{name}` does not start with `{precondition}`"))
            }
            (None, Some(declaration)) => {
                let clauses = [precondition.into(), ASSIGNS_NOTHING.into()];
                self.output.insertions.push(format_annotation(declaration.first_token, &clauses));
            }
            (None, None) if self.declarations.contains_key(name) && !self.context.options.edits_all_files => self
                .add_obstacle(
                    span,
                    format!("`{name}` needs a contract in a header, which only --in-place and --diff edit"),
                ),
            (None, None) => self.add_obstacle(span, format!("`{name}` has no declaration that can take a contract")),
        }
    }

    fn reject_goto_loops(&mut self, id: FunctionId) {
        let function = &self.analysis.program.functions[id];
        let loops = self.context.scoped.loops.iter().filter(|scope| scope.function == id);
        let heads: BTreeSet<_> = loops.map(|scope| scope.node).collect();
        let iter_successors = |node| {
            let edges = function.edges[node].iter().filter(|edge| edge.op != Op::Stop);
            edges.map(|edge| edge.target).filter(|target| !heads.contains(target))
        };
        let components = compute_sccs(heads.iter().copied().chain([function.entry]), iter_successors);
        if let Some(cycle) = components.iter().find(|nodes| is_cyclic(nodes, iter_successors)) {
            self.add_obstacle(function.edges[cycle[0]][0].span, "WP does not support a loop made with `goto`".into());
        }
    }

    /// WP does not check the precondition of a call through a pointer.
    fn reject_error_pointers(&mut self) {
        let program = self.context.program;
        let is_address = |token: &u32| {
            program.get_spelling(token + 1) != "(" && self.is_error_function(program.get_spelling(*token))
        };
        if let Some(token) = (0..program.unit.get_end_span().first).find(is_address) {
            self.add_obstacle(Span { first: token, last: token }, "the address of the error function is taken".into());
        }
    }

    fn add_obstacle(&mut self, span: Span, text: String) {
        self.plan.obstacles.push(Note { span, text });
    }

    fn find_declaration(&self, name: &str) -> Option<Declaration> {
        let is_editable = |found: &&Declaration| self.context.locate_anchor(Anchor::Before(found.first_token)).is_ok();
        self.declarations.get(name)?.iter().find(is_editable).copied()
    }

    /// Returns the contract that the user's text already has for the function `name`.
    fn read_contract(&self, name: &str) -> Option<String> {
        let annotations = self.declarations.get(name)?.iter();
        let mut annotations = annotations.map(|found| read_preceding_annotation(self.context, found.first_token));
        annotations.find(|text| ["requires", "assigns", "ensures"].iter().any(|keyword| text.contains(keyword)))
    }
}
