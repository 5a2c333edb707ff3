//! Parses SV-COMP task definitions. The `expected_verdict` fields are never read.

mod options;

use std::path::{Path, PathBuf};

use yaml_rust2::Yaml;

use super::arguments::DataModelName;
use super::{files, yaml};
use crate::source::SizeLimit;

pub struct Task {
    pub program: PathBuf,
    pub data_model: Option<DataModelName>,
    pub property_files: Vec<PathBuf>,
    pub document: Yaml,
    /// The file's leading comment lines, which often contain its license.
    pub header_comments: String,
}

impl Task {
    pub fn is_task_path(path: &Path) -> bool {
        path.extension().is_some_and(|extension| extension == "yml" || extension == "yaml")
    }

    /// True if `path` exceeds `SizeLimit::OTHER`, or is valid YAML without `input_files` and `format_version` (a
    /// witness, for example).
    pub fn is_other_yaml(path: &Path) -> bool {
        let has_no_keys = |task: &Yaml| task["input_files"].is_badvalue() && task["format_version"].is_badvalue();
        path.metadata().is_ok_and(|metadata| metadata.len() > SizeLimit::OTHER.0 as u64)
            || parse_yaml_file(path).is_ok_and(|(documents, _)| documents.iter().all(has_no_keys))
    }

    pub fn from_file(path: &Path) -> Result<Self, String> {
        let name = path.display();
        let (mut documents, header_comments) = parse_yaml_file(path)?;
        if documents.len() > 1 {
            return Err(format!("{name}: a task must be one YAML document, with `data_model` under `options`"));
        }
        let task = documents.pop().unwrap_or(Yaml::Null);
        let data_model = options::parse_options(&task).map_err(|cause| format!("{name}: {cause}"))?;
        let resolve_single_file =
            |key: &str, value: &Yaml| match <[PathBuf; 1]>::try_from(expand_file_patterns(path, value)) {
                Ok([file]) => Ok(files::to_literal_path(&file)),
                Err(_) => Err(format!("{name}: `{key}` must name one file")),
            };
        let properties = task["properties"].as_vec().into_iter().flatten();
        Ok(Self {
            program: resolve_single_file("input_files", &task["input_files"])?,
            data_model,
            property_files: properties
                .map(|property| resolve_single_file("property_file", &property["property_file"]))
                .collect::<Result<_, _>>()?,
            document: task,
            header_comments,
        })
    }

    /// Returns the programs, property files and required files that the task at `path` references, even if the task is
    /// invalid.
    pub fn list_referenced_files(path: &Path) -> Vec<PathBuf> {
        let mut referenced = Vec::new();
        for task in parse_yaml_file(path).map(|(documents, _)| documents).unwrap_or_default() {
            let properties = task["properties"].as_vec().into_iter().flatten().map(|entry| &entry["property_file"]);
            let values = [&task["input_files"], &task["required_files"]].into_iter().chain(properties);
            referenced.extend(values.flat_map(|value| expand_file_patterns(path, value)));
        }
        referenced
    }
}

/// Expands `value`, a glob pattern or a list of them, relative to the file `task`. A pattern without matches is
/// returned as a literal path.
pub fn expand_file_patterns(task: &Path, value: &Yaml) -> Vec<PathBuf> {
    let patterns = value.as_vec().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(Yaml::as_str);
    let expand = |pattern| {
        let matches = files::expand_glob(task, pattern);
        if matches.is_empty() { vec![task.with_file_name(pattern)] } else { matches }
    };
    patterns.flat_map(expand).collect()
}

fn parse_yaml_file(path: &Path) -> Result<(Vec<Yaml>, String), String> {
    let text = files::read_text(path)?;
    let documents = yaml::parse_documents(&text)
        .map_err(|error| format!("{}:{}: {}", path.display(), error.marker().line(), error.info()))?;
    let header_comments = text.lines().take_while(|line| line.starts_with('#')).flat_map(|line| [line, "\n"]).collect();
    Ok((documents, header_comments))
}
