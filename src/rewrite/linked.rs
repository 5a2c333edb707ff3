//! Rewrites a program of several files, one C file or header at a time. Each rewrite is validated in the linked program.

use std::path::PathBuf;
use std::time::Instant;

use super::document::{Edit, EditHistory, apply_edits};
use super::guards::{build_leading_guards, build_trailing_guards};
use super::round::Rewriter;
use super::skip_reason::SkipReason;
use super::{CertificateRequest, CertifiedRewrite, Consumer, LoopReport, Options, Rewritten, run_pass_pipeline};
use crate::c::link::{Project, restore_names};
use crate::{c, smt};

/// One C file or non-system header of a linked program.
pub struct RewrittenFile {
    /// The absolute path.
    pub path: PathBuf,
    pub input: Vec<u8>,
    pub rewritten: Rewritten,
    pub certificate_sections: Vec<String>,
}

/// Rewrites the program that starts in `settings.entry`. Returns the C files in order, and then their headers.
pub fn rewrite_linked_program(
    sources: &[c::Source],
    settings: &c::Settings,
    options: &Options,
    certificate_request: Option<CertificateRequest>,
) -> Result<Vec<RewrittenFile>, c::Error> {
    let deadline = options.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    let settings = settings.apply_property(options.property);
    let linked = c::link::link_sources(sources, &settings, settings.entry.as_slice())?;
    c::read_translation_unit(linked, &settings)?.require_entry_function()?;
    let project = Project::new(sources, &settings)?;
    let mut files = Vec::new();
    for (index, path) in project.paths.iter().enumerate() {
        let input = project.read_source(index)?.text;
        files.push(RewrittenFile {
            path: path.clone(),
            rewritten: make_unchanged_result(&input),
            input,
            certificate_sections: Vec::new(),
        });
    }
    for &(index, includer) in &project.files_with_loops {
        let CertifiedRewrite { mut rewritten, certificate_sections } = smt::run_isolated(|| {
            let unit = c::TranslationUnit::from_project(&project, index, includer)?;
            let mut rewriter = Rewriter::new(unit, options.property, Consumer::User, deadline);
            rewriter.certificate_request.clone_from(&certificate_request);
            run_pass_pipeline(&mut rewriter, options);
            Ok(rewriter.into_result(options))
        })?;
        select_own_loops(&mut rewritten.loops, &project, &files[index].path.display().to_string());
        project.write_source(index, rewritten.text.clone())?;
        files[index].rewritten = rewritten;
        files[index].certificate_sections =
            certificate_sections.iter().map(|text| project.restore_paths(text)).collect();
    }
    if files.iter().any(|file| file.rewritten.text != file.input)
        && let Err(reason) = (0..sources.len()).try_for_each(|index| add_guards(&project, index, &mut files[index]))
    {
        files.iter_mut().for_each(|file| revert_file(file, &project.restore_paths(&reason.to_string())));
    }
    Ok(files)
}

fn make_unchanged_result(text: &[u8]) -> Rewritten {
    let line_map = EditHistory::default().build_line_map(text, text);
    Rewritten { text: text.to_vec(), loops: vec![], timed_out: false, line_map, tallies: None, contradiction: false }
}

/// Keeps one report for each loop in the file `name`.
fn select_own_loops(loops: &mut Vec<LoopReport>, project: &Project, name: &str) {
    loops.retain(|report| project.restore_paths(&report.file) == name);
    let edited_lines: Vec<u32> =
        loops.iter().filter(|report| report.range.is_some()).map(|report| report.line).collect();
    // A loop of a header that is compiled more than once has a byte range only in its first copy.
    let is_copy = |report: &mut LoopReport| report.range.is_none() && edited_lines.contains(&report.line);
    let copied_lines: Vec<u32> = loops.extract_if(.., is_copy).map(|report| report.line).collect();
    let changed_tokens_reason = SkipReason::PositionMacroChanged.to_string();
    for report in loops {
        if copied_lines.contains(&report.line) && report.left_because.as_ref() == Some(&changed_tokens_reason) {
            report.left_because = Some(SkipReason::SeveralInclusions.to_string());
        }
        report.function = restore_names(&report.function);
        report.left_because = report.left_because.as_ref().map(|reason| restore_names(&project.restore_paths(reason)));
    }
}

/// Pins the target and the macros of the C file `index`, since a rewrite in another file may depend on them.
fn add_guards(project: &Project, index: usize, file: &mut RewrittenFile) -> Result<(), SkipReason> {
    let to_reason = |error: c::Error| SkipReason::ParseError { message: error.to_string() };
    let source = project.read_source(index).map_err(to_reason)?;
    let unit = c::read_translation_unit(source, &project.settings[index]).map_err(to_reason)?;
    unit.require_exact_guards().map_err(|message| SkipReason::UnguardableMacro { message })?;
    let edits: Vec<Edit> = build_leading_guards(&unit).into_iter().chain(build_trailing_guards(&unit, &[])).collect();
    if edits.is_empty() {
        return Ok(());
    }
    let (edited, new_ranges) = apply_edits(&unit.source.text, &Vec::from_iter(&edits));
    let source = c::Source { path: unit.source.path.clone(), text: edited.text.clone() };
    let guarded = c::read_translation_unit(source, &project.settings[index]).map_err(to_reason)?;
    let old_ranges: Vec<_> = edits.iter().map(|edit| edit.range.clone()).collect();
    if !unit.has_same_tokens_outside(&old_ranges, &guarded, &new_ranges) {
        return Err(SkipReason::PositionMacroChanged);
    }
    let mut history = EditHistory::default();
    history.record_round(edited);
    let line_map = history.build_line_map(&unit.source.text, &guarded.source.text);
    let get_input_line = |line: u32| file.rewritten.line_map.get(line as usize - 1).copied().unwrap_or(line);
    file.rewritten.line_map = line_map.into_iter().map(get_input_line).collect();
    file.rewritten.text = guarded.source.text;
    Ok(())
}

fn revert_file(file: &mut RewrittenFile, reason: &str) {
    file.certificate_sections.clear();
    let mut loops = std::mem::take(&mut file.rewritten.loops);
    for report in loops.iter_mut().filter(|report| !report.steps.is_empty()) {
        (report.steps, report.left_because) = (Vec::new(), Some(reason.to_owned()));
    }
    file.rewritten = Rewritten { loops, timed_out: file.rewritten.timed_out, ..make_unchanged_result(&file.input) };
}
