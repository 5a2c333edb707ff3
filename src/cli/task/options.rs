//! Validates a task's `options`. An ignored `data_model` or `language` could change the verdict.

use clap::ValueEnum;
use yaml_rust2::Yaml;

use crate::cli::arguments::DataModelName;

const SEMANTIC_KEYS: [&str; 2] = ["data_model", "language"];
/// Only validation tasks have this option.
const WITNESS_KEY: &str = "witness";
/// A key within this edit distance of a semantic key counts as its misspelling.
const MAX_EDIT_DISTANCE: usize = 2;

/// Returns the data model, if the task has one. Each error names the offending key.
pub fn parse_options(task: &Yaml) -> Result<Option<DataModelName>, String> {
    let options = &task["options"];
    if !matches!(options, Yaml::Hash(_) | Yaml::Null | Yaml::BadValue) {
        return Err("`options` must be a mapping with the keys `language` and `data_model`".into());
    }
    match &options["language"] {
        Yaml::BadValue => {}
        Yaml::String(language) if language.eq_ignore_ascii_case("C") => {}
        other => return Err(format!("`options.language` must be C, but is {}", describe_value(other))),
    }
    let data_model =
        match &options["data_model"] {
            Yaml::BadValue => None,
            value => Some(parse_data_model(value).ok_or_else(|| {
                format!("`options.data_model` must be ILP32 or LP64, but is {}", describe_value(value))
            })?),
        };
    reject_misplaced_keys(task, "", data_model.is_some())?;
    let mut keys = options.as_hash().into_iter().flat_map(|mapping| mapping.keys()).map(format_key);
    match keys.find(|key| !SEMANTIC_KEYS.contains(&key.as_str()) && key != WITNESS_KEY) {
        Some(key) if data_model.is_none() => {
            Err(format!("`options.{key}` is an unknown key, and `options.data_model` is missing"))
        }
        _ => Ok(data_model),
    }
}

fn parse_data_model(value: &Yaml) -> Option<DataModelName> {
    DataModelName::from_str(value.as_str()?, true).ok()
}

/// Returns an error if `node`, whose key path is `path`, contains a misplaced or misspelled key of `SEMANTIC_KEYS`.
fn reject_misplaced_keys(node: &Yaml, path: &str, has_data_model: bool) -> Result<(), String> {
    for (index, element) in node.as_vec().into_iter().flatten().enumerate() {
        reject_misplaced_keys(element, &format!("{path}[{index}]"), has_data_model)?;
    }
    for (key, value) in node.as_hash().into_iter().flatten() {
        let key = format_key(key);
        if path == "options" && SEMANTIC_KEYS.contains(&key.as_str()) {
            continue;
        }
        let key_path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
        let is_similar =
            |expected_key: &&str| strsim::osa_distance(&key.to_lowercase(), expected_key) <= MAX_EDIT_DISTANCE;
        let is_data_model_value = !has_data_model && parse_data_model(value).is_some();
        if let Some(expected_key) =
            SEMANTIC_KEYS.into_iter().find(is_similar).or(is_data_model_value.then_some("data_model"))
        {
            return Err(format!(
                "the key `{key_path}` is misplaced or misspelt; expected `{expected_key}` under `options`"
            ));
        }
        reject_misplaced_keys(value, &key_path, has_data_model)?;
    }
    Ok(())
}

fn format_key(key: &Yaml) -> String {
    key.as_str().map_or_else(|| describe_value(key), str::to_owned)
}

fn describe_value(value: &Yaml) -> String {
    match value {
        Yaml::String(text) | Yaml::Real(text) if !text.is_empty() => format!("`{text}`"),
        Yaml::Integer(number) => format!("`{number}`"),
        Yaml::Boolean(flag) => format!("`{flag}`"),
        Yaml::Array(_) => "a sequence".into(),
        Yaml::Hash(_) => "a mapping".into(),
        _ => "empty".into(),
    }
}
