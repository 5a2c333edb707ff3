//! Rewrites C files as one program, and writes them and their headers to the output directory of a batch.

use std::path::Path;
use std::process::ExitCode;
use std::sync::atomic::AtomicBool;

use clap::error::ErrorKind;

use super::execution::{Batch, write_auxiliary_file, write_mirrored_output};
use super::plan::{Output, Plan};
use super::{inputs, paths};
use crate::c::Source;
use crate::cli::diagnostics::{Result, UsageError};
use crate::cli::record::{self, ProgramRecord};
use crate::cli::rewrite_arguments::RewriteArguments;
use crate::cli::{diff, files, single};
use crate::rewrite::{RewrittenFile, rewrite_linked_program};
use crate::smt::plain::format_certificate;

/// True if a batch with `arguments` is one program: it has `--function`, and only C files.
pub fn is_linking_requested(arguments: &RewriteArguments) -> bool {
    arguments.program.function.is_some() && !arguments.inputs.iter().any(|input| inputs::is_collection_or_task(input))
}

pub fn run_linked_rewrite(arguments: &RewriteArguments) -> Result<ExitCode> {
    if arguments.line_directives {
        let message = "--line-directives does not apply to a linked program; use `line_map` from --report".to_owned();
        return Err(UsageError { kind: ErrorKind::ArgumentConflict, message }.into());
    }
    let mut collected = inputs::collect_inputs(arguments)?;
    if let Some(omitted) = collected.omitted.pop() {
        return Err(omitted.reason.into());
    }
    let (mut sources, settings, property) = single::read_linker_inputs(arguments)?;
    sources.iter_mut().for_each(|source| source.path = paths::to_display_path(&paths::resolve_argument(&source.path)));
    let files = rewrite_linked_program(
        &sources,
        &settings,
        &arguments.to_options(property),
        arguments.get_certificate_request(),
    )?;

    let headers = &files[sources.len()..];
    collected.items[0].copied_files.extend(headers.iter().map(|header| header.path.clone()));
    let mut plan = Plan::new(collected, arguments)?;
    if let Some(job) = plan.jobs.iter().find(|job| job.target != job.items[0].program) {
        let path = paths::to_display_path(&job.items[0].program);
        return Err(format!("{}: the file is both linked and included; list it only once", path.display()).into());
    }
    describe_linked_outputs(&mut plan, &files);
    let pool = rayon::ThreadPoolBuilder::new().build()?;
    let batch = Batch { arguments, plan: &plan, pool, interrupted: &AtomicBool::new(false) };
    let (_lock, mut manifest) = batch.prepare_output_directory()?;

    let sections: Vec<String> = files.iter().flat_map(|file| file.certificate_sections.clone()).collect();
    write_auxiliary_file(&plan, &mut manifest, plan.certificate.as_ref(), &format_certificate(&sections))?;
    let copied_files = plan.jobs.iter().flat_map(|job| &job.items[0].copied_files);
    for path in copied_files.filter(|path| plan.outputs[&plan.get_relative_path(path)].is_copy) {
        batch.copy_dependency(path, &mut manifest)?;
    }
    let mut records = Vec::new();
    for (index, RewrittenFile { path, input, mut rewritten, .. }) in files.into_iter().enumerate() {
        let output = write_mirrored_output(&plan, &mut manifest, &path, &rewritten.text)?;
        if index >= sources.len() && rewritten.loops.is_empty() {
            continue;
        }
        let source = Source { path: paths::to_display_path(&path), text: input };
        rewritten.loops.iter_mut().for_each(|report| report.file = source.path.display().to_string());
        if arguments.diff {
            let text = diff::format_unified_diff(&source, &rewritten.text, diff::is_color_enabled());
            files::write_output(Path::new(files::STDIO_PATH), &text)?;
        }
        single::print_diagnostics(arguments, &source, &rewritten);
        records.push(ProgramRecord::new(&source, output.as_ref(), &settings, property, &rewritten));
    }
    write_auxiliary_file(&plan, &mut manifest, plan.report.as_ref(), &record::format_report(&records, &[])?)?;
    manifest.save_entries()?;
    Ok(ExitCode::SUCCESS)
}

/// Records that each of `files` is valid only for these settings and together with the others.
fn describe_linked_outputs(plan: &mut Plan, files: &[RewrittenFile]) {
    let programs: Vec<_> = plan.jobs.iter().map(|job| plan.get_relative_path(&job.target)).collect();
    let mut settings = plan.outputs[&programs[0]].provenance.settings.clone();
    settings.extend(programs.iter().map(|program| program.0.display().to_string()));
    let paths: Vec<_> = files.iter().map(|file| plan.get_relative_path(&file.path)).collect();
    for path in &paths {
        let Output { provenance, is_copy } = plan.outputs.entry(path.clone()).or_default();
        (provenance.settings, *is_copy) = (settings.clone(), false);
        if programs.contains(path) {
            provenance.dependencies.extend(paths.iter().filter(|other| *other != path).cloned());
        }
    }
}
