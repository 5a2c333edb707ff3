//! Generates the task and set files of the output tree.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use yaml_rust2::{Yaml, YamlEmitter};

use super::inputs::SetFile;
use super::item::Item;
use super::paths::to_relative_pattern;
use crate::cli::arguments::DataModelName;
use crate::cli::diagnostics::Result;
use crate::cli::task::Task;

/// Serializes `task` with `program` as its input file. All fields except paths, properties and the data model are
/// copied uninterpreted.
pub fn format_task(item: &Item, task: &Task, program: &Path, keeps_all_properties: bool) -> Result<String> {
    let to_pattern = |file: &Path| Yaml::String(to_relative_pattern(&item.path, file));
    let entries = task.document["properties"].as_vec().into_iter().flatten().zip(&item.properties);
    let properties = entries
        .filter(|(_, (_, is_preserved))| keeps_all_properties || *is_preserved)
        .map(|(entry, (file, _))| replace_value(entry.clone(), "property_file", to_pattern(file)));
    let required = item.required.iter().map(|file| to_pattern(if *file == item.program { program } else { file }));

    let document = replace_value(task.document.clone(), "input_files", to_pattern(program));
    let document = replace_value(document, "required_files", Yaml::Array(required.collect()));
    let document = replace_value(document, "properties", Yaml::Array(properties.collect()));
    let document = match task.data_model.unwrap_or(DataModelName::Lp64) == item.mode.data_model {
        true => document,
        false => set_data_model(document, item.mode.data_model),
    };
    let mut text = task.header_comments.clone();
    YamlEmitter::new(&mut text).dump(&document)?;
    Ok(text + "\n")
}

/// Returns one pattern line for each member of `set` that has an entry in `written_outputs`.
pub fn format_set(set: &SetFile, written_outputs: &BTreeMap<&PathBuf, &PathBuf>) -> String {
    let outputs = set.members.iter().filter_map(|member| written_outputs.get(member));
    // The `./` prefix prevents a name that starts with `#` from being parsed as a comment.
    outputs.map(|output| format!("./{}\n", to_relative_pattern(&set.path, output))).collect()
}

/// Sets `options.data_model`, and raises `format_version` to at least 2.0, the first version with `options`.
fn set_data_model(mut document: Yaml, data_model: DataModelName) -> Yaml {
    let to_yaml = |text: &str| Yaml::String(text.to_owned());
    let mut options = document["options"].as_hash().cloned().unwrap_or_default();
    options.replace(to_yaml("language"), to_yaml("C"));
    options.replace(to_yaml("data_model"), to_yaml(data_model.get_name()));
    if let Some(mapping) = document.as_mut_hash() {
        mapping.replace(to_yaml("options"), Yaml::Hash(options));
    }
    match &document["format_version"] {
        Yaml::String(version) | Yaml::Real(version) if version.starts_with('2') => document,
        _ => replace_value(document, "format_version", to_yaml("2.0")),
    }
}

fn replace_value(mut mapping: Yaml, key: &str, value: Yaml) -> Yaml {
    if let Some(old) = mapping.as_mut_hash().and_then(|hash| hash.get_mut(&Yaml::String(key.to_owned()))) {
        *old = value;
    }
    mapping
}
