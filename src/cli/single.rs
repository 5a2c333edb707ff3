//! Rewrites a single input program (non-batch mode).

use std::path::Path;

use itertools::Itertools;

use super::diagnostics::{Result, print_diagnostic};
use super::property::Specification;
use super::record::{self, ProgramRecord};
use super::rewrite_arguments::RewriteArguments;
use super::{diff, explain, files, language, summary};
use crate::c::{self, Settings, Source, insert_line_directives};
use crate::ir::Property;
use crate::rewrite::{CertifiedRewrite, Consumer, Rewritten, rewrite_for_consumer};
use crate::smt::plain::format_certificate;
use crate::source::SizeLimit;

pub fn rewrite_single_file(arguments: &RewriteArguments) -> Result<()> {
    let (input, output) = (&arguments.inputs[0], &arguments.output);
    let destinations = || [output].into_iter().chain(&arguments.report).chain(&arguments.certificate);
    for destination in destinations() {
        files::reject_input_overwrite(input, destination)?;
        if let Some(property) = &arguments.program.property {
            files::reject_input_overwrite(Path::new(property), destination)?;
        }
    }
    let options = [
        ("--certificate", arguments.certificate.as_ref()),
        ("--report", arguments.report.as_ref()),
        ("--output", Some(output)),
    ];
    let given_options = options.into_iter().filter_map(|(name, path)| Some((name, path?)));
    for [(name, path), (other_name, other_path)] in given_options.array_combinations() {
        if files::is_same_destination(path, other_path) {
            return Err(format!("{}: {name} and {other_name} must be different files", path.display()).into());
        }
    }

    let (source, settings, property) = read_input(arguments)?;
    for destination in destinations() {
        files::reject_header_overwrite(&source, &settings, destination)?;
        files::require_writable(destination)?;
    }

    if arguments.dump_ir {
        let program = c::read_translation_unit(source, &settings)?.program;
        return Ok(files::write_output(output, program.to_string().as_bytes())?);
    }

    let (CertifiedRewrite { rewritten, certificate_sections }, record) =
        rewrite_source(arguments, &source, &settings, property)?;
    // The program is written only if its certificate is.
    if let Some(certificate) = &arguments.certificate {
        files::write_output(certificate, format_certificate(&certificate_sections).as_bytes())?;
    }
    if arguments.diff {
        let use_color = files::is_stream(output) && diff::is_color_enabled();
        files::write_output(output, &diff::format_unified_diff(&source, &rewritten.text, use_color))?;
    } else {
        files::write_output(output, &rewritten.text)?;
    }
    if let Some(report) = &arguments.report {
        files::write_output(report, record::format_report(&[record], &[])?.as_bytes())?;
    }
    print_diagnostics(arguments, &source, &rewritten);
    Ok(())
}

/// Prints the intermediate representation of the program that is linked from `arguments.inputs`.
pub fn dump_linked_program(arguments: &RewriteArguments) -> Result<()> {
    let (sources, settings, _) = read_linker_inputs(arguments)?;
    let linked = c::link::link_sources(&sources, &settings, settings.entry.as_slice())?;
    let unit = c::read_translation_unit(linked, &settings)?;
    unit.require_entry_function()?;
    Ok(files::write_output(&arguments.output, unit.program.to_string().as_bytes())?)
}

pub fn read_linker_inputs(arguments: &RewriteArguments) -> Result<(Vec<Source>, Settings, Property)> {
    arguments.inputs.iter().try_for_each(|input| language::require_linkable_input(input))?;
    let (first_source, settings, property) = read_input(arguments)?;
    let mut sources = vec![first_source];
    for input in &arguments.inputs[1..] {
        sources.push(files::read_source(input, SizeLimit::C)?);
    }
    Ok((sources, settings, property))
}

pub fn read_input(arguments: &RewriteArguments) -> Result<(Source, Settings, Property)> {
    let specification =
        arguments.program.property.as_deref().map(Specification::from_argument).transpose()?.unwrap_or_default();
    let source = files::read_source(&arguments.inputs[0], SizeLimit::C)?;
    let settings = Settings { dialect: arguments.dialect, ..arguments.program.to_settings(&specification) };
    Ok((source, settings, specification.property))
}

pub fn rewrite_source(
    arguments: &RewriteArguments,
    source: &Source,
    settings: &Settings,
    property: Property,
) -> Result<(CertifiedRewrite, ProgramRecord)> {
    let (options, request) = (arguments.to_options(property), arguments.get_certificate_request());
    let mut result = rewrite_for_consumer(Consumer::User, source.clone(), settings, &options, request)?;
    let rewritten = &mut result.rewritten;
    if arguments.line_directives {
        (rewritten.text, rewritten.line_map) =
            insert_line_directives(source, settings, &rewritten.text, &rewritten.line_map)?;
    }
    let record = ProgramRecord::new(source, &arguments.output, settings, property, rewritten);
    Ok((result, record))
}

/// Prints the `--explain` output, warnings and the summary line for `rewritten` to standard error.
pub fn print_diagnostics(arguments: &RewriteArguments, source: &Source, rewritten: &Rewritten) {
    let name = source.path.display();
    if arguments.explain {
        // Ignore write errors: standard error may be closed.
        explain::print_explanations(source, &rewritten.loops).ok();
    }
    if rewritten.timed_out {
        print_diagnostic(format_args!(
            "warning: {name}: the timeout expired; the output is valid, but a larger --timeout may rewrite more loops"
        ));
    }
    if rewritten.contradiction {
        print_diagnostic(format_args!(
            "internal error: {name}: the analyses of input and output disagree, so no loop was rewritten; please report this"
        ));
    }
    if !arguments.quiet {
        print_diagnostic(format_args!(
            "{name}: {}{}",
            summary::format_loop_summary(&rewritten.loops, arguments.explain),
            summary::format_proof_counts(rewritten.tallies)
        ));
    }
}
