//! Checks that run before a batch's first write, so that it overwrites no input or user file and invalidates no earlier
//! output.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::manifest::{self, Manifest, RelativePath};
use super::paths;
use super::plan::{Output, Plan};
use crate::cli::diagnostics::Result;
use crate::cli::files;

/// The maximum number of conflicts listed in an error message.
const MAX_LISTED_CONFLICTS: usize = 10;

/// Returns an error if two outputs of `plan` resolve to the same path.
pub fn reject_duplicate_outputs(plan: &Plan) -> Result<()> {
    let mut destinations = BTreeMap::new();
    for path in plan.list_destinations() {
        if let Some(other) = destinations.insert(files::resolve_path(&path), path.clone()) {
            let (path, other) = (path.display(), other.display());
            return Err(format!("output {path} would overwrite the output {other}; specify a different path").into());
        }
    }
    Ok(())
}

/// Returns an error if a path in `destinations` has the same device and inode as a path in `inputs`.
pub fn reject_input_overwrite(inputs: &BTreeSet<PathBuf>, destinations: impl Iterator<Item = PathBuf>) -> Result<()> {
    let get_identity = |path: &Path| path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()));
    let inputs: BTreeMap<_, _> = inputs.iter().filter_map(|input| Some((get_identity(input)?, input))).collect();
    for destination in destinations.filter(|path| !files::is_stream(path)) {
        if let Some(input) = get_identity(&files::resolve_path(&destination)).and_then(|key| inputs.get(&key)) {
            let (destination, input) = (destination.display(), paths::to_display_path(input));
            let input = input.display();
            return Err(
                format!("output {destination} would overwrite the input {input}; specify a different path").into()
            );
        }
    }
    Ok(())
}

/// Returns `(output, dependency)` for each output in `manifest` that `plan` does not rewrite but whose dependency it
/// changes.
pub fn find_invalidated_outputs(plan: &Plan, manifest: &Manifest) -> Vec<(RelativePath, RelativePath)> {
    let is_changed = |path: &&RelativePath| {
        plan.outputs.get(path).is_some_and(|output| match manifest.get_entry(path) {
            _ if output.is_copy => !is_identical_copy(plan, path, output),
            Some(entry) => {
                entry.provenance.settings != output.provenance.settings
                    || entry.provenance.input_sha256 != output.provenance.input_sha256
            }
            None => true,
        })
    };
    let retained = manifest.list_entries().filter(|entry| !plan.outputs.contains_key(&entry.path));
    retained
        .filter_map(|entry| Some((entry.path.clone(), entry.provenance.dependencies.iter().find(is_changed)?.clone())))
        .collect()
}

/// Returns an error if an output of `plan` is read-only or a directory, even with `--overwrite`.
pub fn require_writable_outputs(plan: &Plan) -> Result<()> {
    for (path, _) in plan.outputs.iter().filter(|(path, output)| !is_identical_copy(plan, path, output)) {
        files::require_writable(&plan.get_destination(path))?;
    }
    Ok(plan.list_external_files().try_for_each(|path| files::require_writable(path))?)
}

/// Returns an error that lists the changes in `plan` that require `--overwrite`, if there are any.
pub fn reject_conflicts(plan: &Plan, manifest: &Manifest) -> Result<()> {
    let format_path = |path| plan.get_destination(path).display().to_string();
    let mut conflicts = Vec::new();
    for (path, output) in plan.outputs.iter().filter(|(path, output)| !is_identical_copy(plan, path, output)) {
        let cause = match manifest.get_entry(path) {
            Some(entry) if entry.provenance.settings != output.provenance.settings => format!(
                "an earlier batch wrote it with the settings `{}`, not `{}`",
                entry.provenance.settings.join(" "),
                output.provenance.settings.join(" ")
            ),
            None if plan.get_destination(path).symlink_metadata().is_ok() => {
                "the manifest does not list it, or it was modified after a batch wrote it".to_owned()
            }
            _ => continue,
        };
        conflicts.push(format!("{}: {cause}", format_path(path)));
    }
    let invalidated = find_invalidated_outputs(plan, manifest);
    for (path, dependency) in &invalidated {
        let (path, dependency) = (format_path(path), format_path(dependency));
        conflicts.push(format!("{path}: this output of an earlier batch depends on {dependency}, which would change"));
    }
    if conflicts.is_empty() {
        return Ok(());
    }
    if conflicts.len() > MAX_LISTED_CONFLICTS {
        let omitted_count = conflicts.split_off(MAX_LISTED_CONFLICTS).len();
        conflicts.push(format!("and {omitted_count} more"));
    }
    let advice = "specify a different output directory, or pass --overwrite to replace these files";
    Err(format!("nothing was written; {advice}:\n  {}", conflicts.join("\n  ")).into())
}

pub fn is_identical_copy(plan: &Plan, path: &RelativePath, output: &Output) -> bool {
    let input_sha256 = output.provenance.input_sha256.as_ref();
    output.is_copy && input_sha256.is_some_and(|sha256| manifest::has_hash(&plan.get_destination(path), sha256))
}
