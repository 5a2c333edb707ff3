//! Computes the path and provenance of every output before any is written.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use super::inputs::{CollectedInputs, OmittedInput, SetFile};
use super::item::Item;
use super::manifest::{self, Provenance, RelativePath};
use super::mode::Mode;
use crate::cli::diagnostics::Result;
use crate::cli::files;
use crate::cli::property::{self, Specification};
use crate::cli::rewrite_arguments::RewriteArguments;
use crate::cli::task::Task;

pub struct Plan {
    pub jobs: Vec<Job>,
    pub sets: Vec<SetFile>,
    pub omitted: Vec<OmittedInput>,
    /// Every file that the batch reads, except for the headers that it does not copy.
    pub inputs: BTreeSet<PathBuf>,
    /// The programs of the inputs that are skipped or failed to load.
    pub omitted_programs: Vec<PathBuf>,
    /// Every file that the batch writes below the output directory, except for the manifest.
    pub outputs: BTreeMap<RelativePath, Output>,
    pub report: Option<AuxiliaryFile>,
    pub certificate: Option<AuxiliaryFile>,
    /// The longest common ancestor directory of all inputs. The output directory mirrors its tree.
    root: PathBuf,
    pub output: PathBuf,
}

/// The destination of `--report` or `--certificate`.
pub enum AuxiliaryFile {
    /// Below the output directory. The manifest lists it.
    Internal(RelativePath),
    External(PathBuf),
}

#[derive(Default)]
pub struct Output {
    pub provenance: Provenance,
    pub is_copy: bool,
}

/// One program rewrite, and the inputs that share its result.
pub struct Job {
    pub items: Vec<Item>,
    /// The input-tree path whose corresponding output path receives the rewritten program.
    pub target: PathBuf,
}

impl Job {
    pub fn list_tasks(&self) -> impl Iterator<Item = (&Item, &Task)> {
        self.items.iter().filter_map(|item| Some((item, item.task.as_ref()?)))
    }
}

impl Plan {
    pub fn new(
        CollectedInputs { items, sets, mut omitted, directories }: CollectedInputs,
        arguments: &RewriteArguments,
    ) -> Result<Self> {
        let mut inputs: BTreeSet<PathBuf> = items.iter().flat_map(Item::list_files).cloned().collect();
        inputs.extend(sets.iter().map(|set| set.path.clone()));
        let root = find_common_ancestor(
            inputs.iter().filter_map(|file| file.parent()).chain(directories.iter().map(|f| &**f)),
        );
        inputs.extend(omitted.iter().map(|omitted| omitted.path.clone()));
        let mut omitted_programs = Vec::new();
        for path in omitted.iter().map(|omitted| &omitted.path).filter(|path| path.is_file()) {
            match Task::is_task_path(path) {
                true => omitted_programs.extend(Task::list_referenced_files(path)),
                false => omitted_programs.push(path.clone()),
            }
        }
        inputs.extend(omitted_programs.iter().cloned());
        inputs.extend(arguments.program.property.iter().map(PathBuf::from));

        let (skipped, items): (Vec<_>, Vec<_>) = items.into_iter().partition(|item| item.skip_reason.is_some());
        omitted.extend(
            skipped.iter().filter_map(|item| Some(OmittedInput::from_skip_reason(&item.path, item.skip_reason?))),
        );
        omitted_programs.extend(skipped.into_iter().map(|item| item.program));
        let tasks = items.iter().filter(|item| item.task.is_some()).map(|item| &item.path);
        let generated_files: BTreeSet<PathBuf> = tasks.chain(sets.iter().map(|set| &set.path)).cloned().collect();
        // Paths that are never renamed. A program whose path collides with one gets a numeric suffix.
        let mut reserved_paths = generated_files.clone();
        let mut groups: BTreeMap<_, Vec<Item>> = BTreeMap::new();
        for mut item in items {
            // A copy of a required file must not replace a task or set file that the batch generates.
            item.copied_files.retain(|file| !generated_files.contains(file));
            reserved_paths.extend(item.copied_files.iter().cloned());
            groups.entry((item.program.clone(), item.mode.clone())).or_default().push(item);
        }
        let mut jobs = Vec::new();
        for ((program, _), items) in groups {
            let (mut target, mut suffix_number) = (program.clone(), 1);
            while reserved_paths.contains(&target) || (suffix_number > 1 && inputs.contains(&target)) {
                suffix_number += 1;
                let extension = program.extension().unwrap_or("c".as_ref());
                target = program.with_extension(format!("{suffix_number}.{}", extension.display()));
            }
            reserved_paths.insert(target.clone());
            jobs.push(Job { items, target });
        }

        // If the output path does not exist and contains `..`, resolve it; otherwise the overwrite checks would miss
        // existing files.
        let is_ambiguous =
            !arguments.output.exists() && arguments.output.components().any(|part| part == Component::ParentDir);
        let output = if is_ambiguous { files::resolve_path(&arguments.output) } else { arguments.output.clone() };
        let mut plan = Self {
            jobs,
            sets,
            omitted,
            inputs,
            omitted_programs,
            outputs: BTreeMap::new(),
            report: None,
            certificate: None,
            root,
            output,
        };
        plan.outputs = plan.describe_outputs(arguments)?;
        plan.report = arguments.report.as_ref().map(|path| plan.add_auxiliary_file(path));
        plan.certificate = arguments.certificate.as_ref().map(|path| plan.add_auxiliary_file(path));
        Ok(plan)
    }

    fn describe_outputs(&self, arguments: &RewriteArguments) -> Result<BTreeMap<RelativePath, Output>> {
        let mut outputs = BTreeMap::new();
        for job in &self.jobs {
            let settings = describe_settings(&job.items[0].mode, arguments)?;
            let target = self.get_relative_path(&job.target);
            let describe = |input_sha256, dependencies| Output {
                provenance: Provenance { settings: settings.clone(), input_sha256, dependencies },
                is_copy: false,
            };
            for item in &job.items {
                for copied_file in &item.copied_files {
                    outputs.entry(self.get_relative_path(copied_file)).or_insert_with(|| Output {
                        provenance: Provenance {
                            input_sha256: manifest::hash_file(copied_file).ok(),
                            ..Provenance::default()
                        },
                        is_copy: true,
                    });
                }
                if item.task.is_some() {
                    let dependencies =
                        item.copied_files.iter().chain([&job.target]).map(|path| self.get_relative_path(path));
                    outputs.insert(self.get_relative_path(&item.path), describe(None, dependencies.collect()));
                }
            }
            let headers = job.items[0].headers.iter().map(|path| self.get_relative_path(path));
            outputs.insert(target, describe(manifest::hash_file(&job.items[0].program).ok(), headers.collect()));
        }
        outputs.extend(self.sets.iter().map(|set| (self.get_relative_path(&set.path), Output::default())));
        Ok(outputs)
    }

    fn add_auxiliary_file(&mut self, file: &Path) -> AuxiliaryFile {
        let resolved = files::resolve_path(file);
        let relative = resolved.strip_prefix(files::resolve_path(&self.output)).map(|path| RelativePath(path.into()));
        match relative {
            // A file that collides with an output stays external, so that `reject_duplicate_outputs` rejects it.
            Ok(path) if !files::is_stream(file) && !self.outputs.contains_key(&path) => {
                self.outputs.insert(path.clone(), Output::default());
                AuxiliaryFile::Internal(path)
            }
            _ => AuxiliaryFile::External(file.to_owned()),
        }
    }

    /// Returns the report and the certificate, if the manifest does not list them.
    pub fn list_external_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.report.iter().chain(&self.certificate).filter_map(|file| match file {
            AuxiliaryFile::Internal(_) => None,
            AuxiliaryFile::External(path) => Some(path),
        })
    }

    /// The path of the output that mirrors `input`.
    pub fn get_relative_path(&self, input: &Path) -> RelativePath {
        RelativePath(input.components().skip(self.root.components().count()).collect())
    }

    pub fn get_destination(&self, path: &RelativePath) -> PathBuf {
        self.output.join(&path.0)
    }

    /// Returns every path that the batch writes, including the manifest, the report and the certificate.
    pub fn list_destinations(&self) -> impl Iterator<Item = PathBuf> {
        let outputs = self.outputs.keys().map(|path| self.get_destination(path));
        outputs.chain([self.output.join(manifest::FILE_NAME)]).chain(self.list_external_files().cloned())
    }
}

/// Returns the `Provenance::settings` for `mode`. Records the parsed property, since the path of its file does not
/// affect the verdict.
fn describe_settings(mode: &Mode, arguments: &RewriteArguments) -> Result<Vec<String>> {
    let specification =
        mode.property.as_ref().map(|argument| Specification::from_argument(&argument.to_string_lossy()));
    let specification = specification.transpose()?.unwrap_or_default();
    let mut settings =
        Vec::from_iter(property::get_name(specification.property).map(|name| format!("--property={name}")));
    settings.extend(specification.entry.map(|name| format!("init({name})")));
    settings.extend(specification.error_function.map(|name| format!("call({name})")));
    settings.extend(arguments.list_semantic_options(mode.data_model));
    Ok(settings)
}

fn find_common_ancestor<'a>(directories: impl Iterator<Item = &'a Path>) -> PathBuf {
    let common = |a: &'a Path, b: &'a Path| a.ancestors().find(|ancestor| b.starts_with(ancestor)).unwrap_or(a);
    directories.reduce(common).map(Path::to_owned).unwrap_or_default()
}
