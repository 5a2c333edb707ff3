//! The verification problem of `check` and `verify`: a C program, its settings and a property.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::answer::Answer;
use super::arguments::ProgramArguments;
use super::diagnostics::Result;
use super::language::require_linkable_input;
use super::link_arguments::LinkArguments;
use super::property::Specification;
use super::task::Task;
use super::worker::{Stage, WorkerRequest};
use super::{files, worker};
use crate::c::link::link_sources;
use crate::c::{Dialect, Settings, Source};
use crate::ir::Property;
use crate::source::SizeLimit;

#[derive(Clone)]
pub struct Problem {
    pub source: Source,
    pub settings: Settings,
    pub property: Property,
    /// The index of `settings.entry` in `entries`.
    pub entry_index: usize,
    /// The values of `--function`, if each needs its own verdict.
    entries: Vec<String>,
    /// Paths of all input files: the program, the task, the files that the task references, and the property file.
    inputs: Vec<PathBuf>,
    /// The files that were linked to `source`, which no longer has their `#include` directives.
    linked_sources: Vec<Source>,
}

impl Problem {
    /// Loads the problem from `input`, the path of a C program or a task file.
    pub fn from_arguments(input: &Path, program: &ProgramArguments) -> Result<Self> {
        let task = Task::is_task_path(input).then(|| Task::from_file(input)).transpose()?;
        let specification = match (&program.property, &task) {
            (Some(property), _) => Specification::from_argument(property)?,
            (None, Some(task)) => select_task_property(task, input)?,
            (None, None) => Specification::default(),
        };
        let mut program = program.clone();
        program.data_model = program.data_model.or(task.as_ref().and_then(|task| task.data_model));
        let path = task.as_ref().map_or(input, |task| &task.program);
        let source = worker::read_source(path, SizeLimit::C)?;
        let mut inputs = vec![input.to_owned(), path.to_owned()];
        inputs.extend(program.property.iter().map(PathBuf::from));
        inputs.extend(task.iter().flat_map(|_| Task::list_referenced_files(input)));
        let settings = Settings { dialect: Dialect::Cbmc, ..program.to_settings(&specification) };
        Ok(Self {
            source,
            settings,
            property: specification.property,
            entry_index: 0,
            entries: Vec::new(),
            inputs,
            linked_sources: Vec::new(),
        })
    }

    /// Loads the problem from `input` and links the other files with it. A worker gets the linked program as its input.
    pub fn from_files(input: &Path, linking: &LinkArguments, program: &ProgramArguments) -> Result<Self> {
        let LinkArguments { other_files, functions } = linking;
        if !other_files.is_empty() {
            [input].into_iter().chain(other_files.iter().map(PathBuf::as_path)).try_for_each(require_linkable_input)?;
        }
        let mut problem = Self::from_arguments(input, program)?;
        problem.entries.clone_from(functions);
        if let Some(request) = WorkerRequest::<Stage>::from_environment() {
            problem.select_entry(request.entry_index);
            problem.entries.clear();
        } else if !other_files.is_empty() {
            let other_sources = other_files.iter().map(|path| files::read_source(path, SizeLimit::C));
            let sources: Vec<Source> = [Ok(problem.source)].into_iter().chain(other_sources).try_collect()?;
            let entries = match &functions[..] {
                [] => problem.settings.entry.as_slice(),
                functions => functions,
            };
            problem.source = link_sources(&sources, &problem.settings, entries)?;
            problem.inputs.extend_from_slice(other_files);
            problem.linked_sources = sources;
        }
        Ok(problem)
    }

    fn select_entry(&mut self, entry_index: usize) {
        self.entry_index = entry_index;
        self.settings.entry = self.entries.get(entry_index).cloned().or(self.settings.entry.take());
    }

    /// Returns the answer of `decide`. With several entry functions, prints the answer for each and returns their
    /// conjunction.
    pub fn decide_each_entry(&self, mut decide: impl FnMut(&Self) -> Result<Answer>) -> Result<Answer> {
        if self.entries.len() <= 1 {
            return decide(self);
        }
        let (mut problem, mut verdicts) = (self.clone(), Vec::new());
        for (entry_index, name) in self.entries.iter().enumerate() {
            problem.select_entry(entry_index);
            let mut answer = decide(&problem)?;
            verdicts.push(answer.property_holds);
            answer.lines.insert(0, format!("Function `{name}`:"));
            answer.print_lines(&format!("Verdict for `{name}`"))?;
        }
        let property_holds = [Some(false), None].into_iter().find(|verdict| verdicts.contains(verdict));
        Ok(Answer::with_lines(property_holds.unwrap_or(Some(true)), Vec::new()))
    }

    pub fn reject_input_overwrite(&self, output: &Path) -> Result<()> {
        self.inputs.iter().try_for_each(|input| files::reject_input_overwrite(input, output))?;
        let mut sources = [&self.source].into_iter().chain(&self.linked_sources);
        Ok(sources.try_for_each(|source| files::reject_header_overwrite(source, &self.settings, output))?)
    }
}

/// Selects a property of `task`, preferring unreach-call, then no-overflow. An unreadable property file is an error
/// only if neither is listed.
fn select_task_property(task: &Task, path: &Path) -> Result<Specification> {
    let loaded = task.property_files.iter().map(|file| Specification::from_argument(&file.to_string_lossy()));
    let best = loaded.min_by_key(|loaded| match loaded.as_ref().map(|specification| specification.property) {
        Ok(Property::UnreachCall) => 0,
        Ok(Property::NoOverflow) => 1,
        Err(_) => 2,
        Ok(_) => 3,
    });
    Ok(best.ok_or_else(|| format!("{}: the task has no property; pass --property", path.display()))??)
}
