//! Records the constructs that are unsupported in multithreaded programs, and reports those in reachable functions.

use super::{Value, is_atomic_function};
use crate::c::libc as library;
use crate::c::lower::Lowerer;
use crate::c::lower::types::Kind;
use crate::ir::{FunctionId, Op, Program, Span, find_reachable};

/// A noun phrase that describes the construct, and its span.
pub type UnsupportedConstruct = (String, Span);

pub fn is_thread_api_function(name: &str) -> bool {
    let prefixes =
        ["pthread_", "thrd_", "mtx_", "cnd_", "tss_", "sem_", "omp_", "__unloop_check_pair", "__unloop_other"];
    prefixes.iter().any(|prefix| name.starts_with(prefix))
        || library::is_thread_creation_function(name)
        || matches!(name, "call_once" | "clone3" | "syscall" | "fork")
}

fn iter_operations(program: &Program, function: FunctionId) -> impl Iterator<Item = &Op> {
    program.functions[function].edges.values().flatten().map(|edge| &edge.op)
}

/// Returns the sorted IDs of `roots` and of all functions that they transitively call or start as threads.
fn collect_reachable_functions(program: &Program, roots: impl IntoIterator<Item = FunctionId>) -> Vec<FunctionId> {
    let mut functions =
        Vec::from_iter(find_reachable(roots, |function| iter_operations(program, function).filter_map(Op::get_callee)));
    functions.sort_unstable();
    functions
}

impl Lowerer<'_> {
    pub(super) fn reject_thread_construct(&mut self, description: String, span: Span) -> Value {
        let opaque_op = self.build_unknown_code(&description, Vec::new(), span);
        if self.is_evaluated {
            self.threads.unsupported_constructs.push((self.function, (description, span)));
        }
        self.emit_opaque_value(opaque_op, Kind::Unknown.into(), span)
    }

    /// Called when the function `name` escapes. Records an unsupported construct if it is a thread API, atomic or error
    /// function.
    pub(in crate::c::lower) fn reject_escaping_function(&mut self, name: &str) {
        let is_special = is_thread_api_function(name) || is_atomic_function(name) || self.is_error_function(name);
        if self.flags.models_threads
            && is_special
            && self.threads.unsupported_constructs.iter().all(|(enclosing_function, _)| enclosing_function.is_some())
        {
            let token =
                (0..self.syntax.get_token_count()).rfind(|&token| self.syntax.get_spelling(token) == name).unwrap_or(0);
            let description = format!("a use of `{name}` other than in a direct call");
            self.threads.unsupported_constructs.push((None, (description, Span { first: token, last: token })));
        }
    }

    /// True if `attribute` belongs to the declaration of a thread API function. Calls of such a function are modelled
    /// or rejected regardless of the symbol that the attribute names.
    pub(in crate::c::lower) fn is_thread_api_attribute(&self, attribute: Span) -> bool {
        let spelling = |token| self.syntax.get_spelling(token);
        let is_declarator = |token| is_thread_api_function(spelling(token)) && spelling(token + 1) == "(";
        self.flags.models_threads
            && self.function.is_none()
            && (self.item.span.first..attribute.first).any(is_declarator)
    }

    pub(in crate::c::lower) fn find_unsupported_thread_construct(&self) -> Option<UnsupportedConstruct> {
        let program = &self.output.program;
        let escaping: Vec<_> = program.functions.keys().filter(|id| program.functions[*id].escapes).collect();
        let reachable_functions = collect_reachable_functions(program, escaping.iter().copied().chain(program.entry));
        let is_reachable = |enclosing_function: &Option<FunctionId>| {
            enclosing_function.is_none_or(|id| reachable_functions.binary_search(&id).is_ok())
        };
        let recorded =
            self.threads.unsupported_constructs.iter().find(|(enclosing_function, _)| is_reachable(enclosing_function));
        let unmodelled = reachable_functions.iter().map(|id| &program.functions[*id]).find_map(|function| {
            Some((format!("{} in `{}`", function.unsupported_reason.as_ref()?, function.name), function.span))
        });
        let is_visible =
            |id: &FunctionId| iter_operations(program, *id).any(|op| matches!(op, Op::Thread(_) | Op::Fail(_)));
        let callback_construct =
            collect_reachable_functions(program, escaping).into_iter().find(is_visible).map(|id| {
                let function = &program.functions[id];
                let description = format!(
                    "a check or a thread operation in `{}`, which may be called through a pointer,",
                    function.name
                );
                (description, function.span)
            });
        unmodelled.or_else(|| recorded.map(|(_, construct)| construct.clone())).or(callback_construct)
    }
}
