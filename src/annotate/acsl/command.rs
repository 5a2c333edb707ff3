//! The Frama-C command that checks the annotated program.

use itertools::Itertools;

use super::functions::FunctionPlan;
use crate::annotate::dialect::{Context, Note, format_command};
use crate::c::Target;
use crate::ir::{AllocationKind, MemoryOp, Op, Property, Span};

/// Without these options, the exit status is 0 even if a goal is not proved.
const STATUS_OPTIONS: &str = "-then -report-classify -report-unclassified-unknown ERROR";

/// The error says why WP cannot check the property.
pub fn build_commands(context: &Context, plan: &FunctionPlan) -> Result<Vec<String>, Note> {
    let Context { program, scoped, settings, options, .. } = context;
    let functions = &scoped.memory.program.functions;
    let entry_span = scoped.memory.program.entry.map_or(Span::default(), |id| functions[id].span);
    let reject = |text: &str| Err(Note { span: entry_span, text: text.into() });
    let checks = settings.optional_checks;
    let mut operations = functions.values().flat_map(|function| function.edges.values().flatten());
    let uses_heap = operations.any(|edge| {
        matches!(&edge.op, Op::Memory(op)
            if matches!(**op, MemoryOp::Allocate { kind: AllocationKind::Heap, .. } | MemoryOp::Free { .. }))
    });
    if uses_heap && (options.property.is_about_memory() || checks.memory_leak) {
        return reject("WP checks neither deallocation nor leaks");
    }
    if let Some(span) = scoped.memory.reinterpretation {
        return Err(Note { span, text: "WP's memory model misses a write under another type".into() });
    }
    if options.property == Property::Termination && plan.has_recursion {
        return reject("a recursive function has no variant");
    }
    let Some(machine) = find_machine(program.get_target()) else { return reject("Frama-C does not have this target") };
    let mut words: Vec<String> = ["frama-c", "-c11", "-machdep", machine].map(Into::into).into();
    let mut arguments = program.list_compiler_arguments();
    arguments.iter_mut().for_each(|arguments| arguments.retain(|argument| !argument.starts_with("-m")));
    // The output may be in another directory than the input and its headers.
    let directory = program.files[0].path.parent().filter(|_| !options.edits_all_files && program.files.len() > 1);
    let directory = directory.filter(|directory| !directory.as_os_str().is_empty());
    arguments[0].splice(..0, directory.map(|directory| format!("-I{}", directory.display())));
    let escape_list = |arguments: &[String]| format_command(arguments).replace('\\', "\\\\").replace(',', "\\,");
    if !arguments.iter().all_equal() {
        let files = options.output_paths.iter().zip(&arguments).filter(|(_, arguments)| !arguments.is_empty());
        let mut entries = files.map(|(path, arguments)| format!("{}:{}", path.display(), escape_list(arguments)));
        words.push(format!("-cpp-extra-args-per-file={}", entries.join(",")));
    } else if !arguments[0].is_empty() {
        words.push(format!("-cpp-extra-args={}", escape_list(&arguments[0])));
    }
    words.extend(options.output_paths.iter().map(|path| path.display().to_string()));
    let has_run_time_checks =
        matches!(options.property, Property::All | Property::NoOverflow | Property::ValidMemsafety)
            || checks.unsigned_overflow
            || checks.conversion
            || checks.pointer_overflow;
    let inlined = plan.inlined.iter().unique().join(",");
    let selections = [
        // A call in the original of an inlined function would be an unproved instance of its callee's precondition.
        (!inlined.is_empty(), vec!["-inline-calls", &inlined, "-remove-inlined", &inlined]),
        (settings.wraps, vec!["-no-warn-signed-overflow"]),
        (checks.unsigned_overflow, vec!["-warn-unsigned-overflow"]),
        (checks.conversion, vec!["-warn-signed-downcast", "-warn-unsigned-downcast"]),
        (checks.pointer_overflow, vec!["-warn-invalid-pointer"]),
        (true, vec!["-wp"]),
        (plan.may_alias_statics, vec!["-wp-model", "+raw"]),
        (has_run_time_checks, vec!["-wp-rte"]),
        // The filter drops the ranges of the variables that WP eliminates. Pruning is exponential in a chain of `if`s.
        (true, vec!["-wp-no-filter", "-wp-no-pruning", "-wp-prover", "z3", "-wp-fct"]),
    ];
    words.extend(
        selections.into_iter().filter(|selection| selection.0).flat_map(|selection| selection.1).map(Into::into),
    );
    let entries = context.list_entries();
    let build_command = |entry: &&str| {
        let verified = plan.verified.iter().filter(|name| name == entry || !entries.contains(&name.as_str()));
        let main_option = ["-main", entry].into_iter().filter(|_| *entry != "main").map(str::to_owned);
        let words = words.iter().cloned().chain([verified.unique().join(",")]).chain(main_option);
        format!("{} {STATUS_OPTIONS}", format_command(words))
    };
    Ok(entries.iter().map(build_command).collect())
}

fn find_machine(target: Target) -> Option<&'static str> {
    match (target.int_size, target.long_size, target.pointer_size) {
        _ if !target.is_char_signed || target.has_short_enums => None,
        (4, 4, 4) => Some("gcc_x86_32"),
        (4, 8, 8) => Some("gcc_x86_64"),
        _ => None,
    }
}
