//! Executes the plan of a batch: prepares the output directory, runs the jobs and writes their results.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use rayon::ThreadPool;
use rayon::prelude::*;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::inputs::OmittedInput;
use super::manifest::{self, Manifest};
use super::plan::{AuxiliaryFile, Job, Plan};
use super::table::SummaryTable;
use super::{conflicts, inputs, paths, stages, task_file};
use crate::c;
use crate::cli::diagnostics::{Result, print_diagnostic};
use crate::cli::property::Specification;
use crate::cli::record::{self, Omission, ProgramRecord};
use crate::cli::rewrite_arguments::RewriteArguments;
use crate::cli::{diff, files};
use crate::source::SizeLimit;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(50);
const INTERRUPTED_EXIT_STATUS: u8 = 130;

pub fn run_separate_rewrites(arguments: &RewriteArguments) -> Result<ExitCode> {
    let plan = Plan::new(inputs::collect_inputs(arguments)?, arguments)?;
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&interrupted))?;
    }
    let thread_count = arguments.jobs.or(thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count.min(plan.jobs.len()).max(1)).build()?;
    let batch = Batch { arguments, plan: &plan, pool, interrupted: &interrupted };
    let status = batch.execute_plan();
    if interrupted.load(Ordering::Relaxed) {
        print_diagnostic("interrupted; the files written so far are complete");
        return Ok(ExitCode::from(INTERRUPTED_EXIT_STATUS));
    }
    status
}

pub struct Batch<'a> {
    pub arguments: &'a RewriteArguments,
    pub plan: &'a Plan,
    pub pool: ThreadPool,
    pub interrupted: &'a AtomicBool,
}

/// The report record, diff and diagnostics of a completed job, which are output at the end of the batch.
struct JobOutput {
    record: ProgramRecord,
    diff: Vec<u8>,
    messages: String,
}

type JobResult = std::result::Result<JobOutput, String>;

impl Batch<'_> {
    fn execute_plan(&self) -> Result<ExitCode> {
        let Self { arguments, plan, .. } = self;
        let (_lock, manifest) = self.prepare_output_directory()?;
        let manifest = Mutex::new(manifest);
        let outcomes = self.run_jobs(&manifest)?;
        let mut manifest = lock_manifest(&manifest);
        let status =
            self.check_not_interrupted().and_then(|()| report_results(arguments, plan, &mut manifest, outcomes));
        manifest.save_entries()?;
        status
    }

    /// Rejects every conflict, locks the output directory, and deletes the outputs that the plan invalidates.
    pub fn prepare_output_directory(&self) -> Result<(File, Manifest)> {
        let Self { arguments, plan, .. } = self;
        let inputs = self.list_inputs()?;
        conflicts::reject_input_overwrite(&inputs, plan.list_destinations())?;
        conflicts::reject_duplicate_outputs(plan)?;
        conflicts::require_writable_outputs(plan)?;

        let lock = self.lock_output_directory()?;
        let mut manifest = Manifest::from_directory(&plan.output, arguments.overwrite)?;
        if !arguments.overwrite {
            conflicts::reject_conflicts(plan, &manifest)?;
        }
        let invalidated = conflicts::find_invalidated_outputs(plan, &manifest);
        let list_invalidated = || invalidated.iter().map(|(path, _)| plan.get_destination(path));
        conflicts::reject_input_overwrite(&inputs, list_invalidated())?;
        list_invalidated().try_for_each(|path| files::require_writable(&path))?;
        self.check_not_interrupted()?;

        manifest.save_entries()?;
        for (path, dependency) in &invalidated {
            manifest.delete_file(path)?;
            let (path, dependency) = (plan.get_destination(path), plan.get_destination(dependency));
            print_diagnostic(format_args!(
                "warning: deleted {}, since its dependency {} changes",
                path.display(),
                dependency.display()
            ));
        }
        Ok((lock, manifest))
    }

    /// Returns `plan.inputs`. If any destination already exists, adds the programs' headers, since it could be one of
    /// them.
    fn list_inputs(&self) -> Result<BTreeSet<PathBuf>> {
        let Self { arguments, plan, .. } = self;
        let mut inputs = plan.inputs.clone();
        if !plan.list_destinations().any(|path| files::resolve_path(&path).exists()) {
            return Ok(inputs);
        }
        let settings = arguments.program.to_settings(&Specification::default());
        let programs = plan.jobs.iter().map(|job| &job.items[0].program).chain(&plan.omitted_programs);
        for program in programs.filter(|program| program.is_file()) {
            let source = files::read_source(program, SizeLimit::C);
            inputs.extend(source.iter().flat_map(|source| c::scan_included_files(source, &settings)));
        }
        let list_headers = |job: &Job| {
            self.check_not_interrupted().map_err(|error| error.to_string())?;
            stages::list_headers(job, self.get_timeout(), self.interrupted).map_err(|error| error.to_string())
        };
        let headers: std::result::Result<Vec<_>, _> =
            self.pool.install(|| plan.jobs.par_iter().map(list_headers).collect());
        inputs.extend(headers?.into_iter().flatten());
        Ok(inputs)
    }

    /// Creates the output directory, and waits until no other batch writes to it. Dropping the result unlocks it.
    fn lock_output_directory(&self) -> Result<File> {
        let path = &self.plan.output;
        let directory = fs::create_dir_all(path).and_then(|()| File::open(path));
        let directory = directory.map_err(|error| format!("cannot create {}: {error}", path.display()))?;
        // Ignore other lock errors: some network file systems cannot lock a directory.
        let is_locked_elsewhere = || matches!(directory.try_lock(), Err(TryLockError::WouldBlock));
        if is_locked_elsewhere() {
            print_diagnostic(format_args!("waiting for another batch that writes to {}", path.display()));
            while is_locked_elsewhere() {
                self.check_not_interrupted()?;
                thread::sleep(LOCK_POLL_INTERVAL);
            }
        }
        Ok(directory)
    }

    fn get_timeout(&self) -> Duration {
        self.arguments.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    /// Runs the jobs in parallel and returns their results in the order of `plan.jobs`.
    fn run_jobs(&self, manifest: &Mutex<Manifest>) -> Result<Vec<JobResult>> {
        let jobs = &self.plan.jobs;
        let progress_bar =
            if self.arguments.quiet { ProgressBar::hidden() } else { ProgressBar::new(jobs.len() as u64) };
        progress_bar.set_style(ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {wide_msg}")?);
        progress_bar.enable_steady_tick(Duration::from_millis(500));

        let run_indexed_job = |(index, job): (usize, &Job)| {
            progress_bar.set_message(paths::to_display_path(&job.items[0].path).display().to_string());
            let outcome = self.run_job(job, manifest).map_err(|error| error.to_string());
            progress_bar.inc(1);
            (index, outcome)
        };
        let mut outcomes: Vec<_> =
            self.pool.install(|| jobs.iter().enumerate().par_bridge().map(run_indexed_job).collect());
        progress_bar.finish_and_clear();
        outcomes.sort_by_key(|(index, _)| *index);
        Ok(outcomes.into_iter().map(|(_, outcome)| outcome).collect())
    }

    fn check_not_interrupted(&self) -> Result<()> {
        if self.interrupted.load(Ordering::Relaxed) { Err("interrupted".into()) } else { Ok(()) }
    }

    /// Rewrites the program of `job` and writes its outputs. Task files are deleted first and written last, so that
    /// they never reference a missing or stale file.
    fn run_job(&self, job: &Job, manifest: &Mutex<Manifest>) -> Result<JobOutput> {
        let Self { arguments, plan, interrupted, .. } = self;
        self.check_not_interrupted()?;
        let program = paths::to_display_path(&job.items[0].program);
        let reply = stages::rewrite_program(job, self.get_timeout(), interrupted);
        // On an interrupt, return before modifying the outputs of earlier batches.
        self.check_not_interrupted()?;
        let mut manifest = lock_manifest(manifest);
        for (item, _) in job.list_tasks() {
            manifest.delete_file(&plan.get_relative_path(&item.path))?;
        }
        let target = plan.get_relative_path(&job.target);
        if reply.is_err() && !manifest.list_entries().any(|entry| entry.provenance.dependencies.contains(&target)) {
            manifest.delete_file(&target)?;
        }
        let stages::RewrittenProgram { mut record, text, stderr_text } = reply?;

        for dependency in job.items.iter().flat_map(|item| &item.copied_files) {
            self.copy_dependency(dependency, &mut manifest)?;
        }
        record.output = write_mirrored_output(plan, &mut manifest, &job.target, &text)?;
        let keeps_all_properties = record.count_rewritten_loops() == 0 && arguments.program.property.is_none();
        for (item, task) in job.list_tasks() {
            let task_text = task_file::format_task(item, task, &job.target, keeps_all_properties)?;
            record.tasks.push(write_mirrored_output(plan, &mut manifest, &item.path, task_text.as_bytes())?);
        }
        drop(manifest);
        let diff = match arguments.diff {
            true => {
                diff::format_unified_diff(&files::read_source(&program, SizeLimit::C)?, &text, diff::is_color_enabled())
            }
            false => Vec::new(),
        };
        Ok(JobOutput { record, diff, messages: stderr_text })
    }

    pub fn copy_dependency(&self, dependency: &Path, manifest: &mut Manifest) -> Result<()> {
        let path = self.plan.get_relative_path(dependency);
        let output = &self.plan.outputs[&path];
        // Do not add an identical existing file to the manifest: if it is unlisted, the user owns it.
        if !self.arguments.overwrite && conflicts::is_identical_copy(self.plan, &path, output) {
            return Ok(());
        }
        let open_result = manifest::hash_file(dependency).and_then(|sha256| Ok((sha256, File::open(dependency)?)));
        let (sha256, file) = open_result.map_err(|error| format!("{}: {error}", dependency.display()))?;
        manifest.write_stream(&path, &output.provenance, sha256, file)
    }
}

fn lock_manifest(manifest: &Mutex<Manifest>) -> MutexGuard<'_, Manifest> {
    manifest.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Writes `text` to the output path that corresponds to `input`, and returns that path.
pub fn write_mirrored_output(plan: &Plan, manifest: &mut Manifest, input: &Path, text: &[u8]) -> Result<String> {
    let path = plan.get_relative_path(input);
    manifest.write_file(&path, &plan.outputs[&path].provenance, text)?;
    Ok(plan.get_destination(&path).display().to_string())
}

/// Writes the set files and the JSON report, and prints the diffs, the errors and the summary table.
fn report_results(
    arguments: &RewriteArguments,
    plan: &Plan,
    manifest: &mut Manifest,
    outcomes: Vec<JobResult>,
) -> Result<ExitCode> {
    let (mut table, mut records, mut written_outputs) = (SummaryTable::default(), Vec::new(), Vec::new());
    let mut omitted = plan.omitted.clone();
    for (job, outcome) in plan.jobs.iter().zip(outcomes) {
        match outcome {
            Ok(JobOutput { record, diff, messages }) => {
                files::write_output(Path::new("-"), &diff)?;
                io::stderr().write_all(messages.as_bytes()).ok();
                for item in &job.items {
                    table.count_written_input(&item.path, &record);
                    written_outputs.push((&item.path, if item.task.is_some() { &item.path } else { &job.target }));
                }
                records.push(record);
            }
            Err(cause) => omitted.extend(job.items.iter().map(|item| OmittedInput::from_error(&item.path, &cause))),
        }
    }
    let written_outputs = written_outputs.into_iter().collect();
    for set in &plan.sets {
        write_mirrored_output(plan, manifest, &set.path, task_file::format_set(set, &written_outputs).as_bytes())?;
    }

    omitted.sort_by(|a, b| a.path.cmp(&b.path));
    let mut omissions = Vec::new();
    for OmittedInput { path, failed, reason } in omitted {
        let input = paths::to_display_path(&path).display().to_string();
        if failed || arguments.explain {
            print_diagnostic(format_args!("{}: {reason}", if failed { "error" } else { "skipped" }));
        }
        table.count_omitted_input(&path, failed);
        omissions.push(Omission { input, failed, reason });
    }
    if !arguments.quiet {
        write!(io::stderr(), "{table}").ok();
    }
    write_auxiliary_file(plan, manifest, plan.report.as_ref(), &record::format_report(&records, &omissions)?)?;
    Ok(if omissions.iter().any(|omission| omission.failed) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

pub fn write_auxiliary_file(
    plan: &Plan,
    manifest: &mut Manifest,
    file: Option<&AuxiliaryFile>,
    text: &str,
) -> Result<()> {
    match file {
        Some(AuxiliaryFile::Internal(path)) => {
            manifest.write_file(path, &plan.outputs[path].provenance, text.as_bytes())
        }
        Some(AuxiliaryFile::External(path)) => Ok(files::write_output(path, text.as_bytes())?),
        None => Ok(()),
    }
}
