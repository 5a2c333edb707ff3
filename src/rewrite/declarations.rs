//! Declares the functions that replacements call.

use super::document::Edit;
use super::nondet::NONDET_FUNCTIONS;
use super::path_end::PathEnd;
use super::replacement_builder::ReplacementBuilder;
use crate::c::TranslationUnit;
use crate::c::print::get_type_name;
use crate::ir::FunctionId;

/// Builds an edit that declares, before `function`, the functions that `edits` call and that are not yet declared
/// there.
pub fn build_declaration_edit(unit: &TranslationUnit, function: FunctionId, edits: &[&Edit]) -> Option<Edit> {
    let span = unit.program.functions[function].span;
    let start = unit.get_byte_range(span)?.start;
    let path_end_declarations = PathEnd::ALL.into_iter().filter_map(|end| {
        let declaration = end.format_declaration().filter(|_| edits_contain_text(edits, end.format_call()))?;
        let is_present = unit.is_declared_by_system_header(end.get_function_name(), span)
            || (unit.is_declared(end.get_function_name(), span)
                && memchr::memmem::find(&unit.source.text[..start], declaration.as_bytes()).is_some());
        (!is_present).then(|| declaration.to_owned())
    });
    let nondet_declarations = NONDET_FUNCTIONS.into_iter().filter_map(|(name, ty)| {
        let result = get_type_name(ty);
        // Existing calls without a declaration implicitly return `int`; a new declaration must not change their type.
        let changes_type = unit.calls.undeclared.contains(name) && result != "int";
        let is_missing =
            edits_contain_text(edits, &format!("{name}()")) && !unit.is_declared(name, span) && !changes_type;
        is_missing.then(|| format!("extern {result} {name}(void);"))
    });
    let mut missing = path_end_declarations.chain(nondet_declarations).peekable();
    missing.peek()?;
    let mut builder = ReplacementBuilder::new(&unit.source.text, start..start);
    missing.for_each(|declaration| _ = builder.write_text(&declaration).write_line(""));
    Some(builder.into_edit())
}

pub fn edits_contain_text(edits: &[&Edit], text: &str) -> bool {
    edits.iter().any(|edit| memchr::memmem::find(&edit.replacement.text, text.as_bytes()).is_some())
}
