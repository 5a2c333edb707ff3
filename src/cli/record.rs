//! `--report`: the JSON format that `docs/review.md` describes.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::diagnostics::Result;
use super::property;
use crate::c::{DataModel, Settings, Source};
use crate::ir::Property;
use crate::rewrite::{LoopReport, Rewritten, Step};

/// Incremented when a field is removed or its semantics change.
const FORMAT_VERSION: u32 = 1;

#[derive(Serialize)]
struct Report<'a> {
    format_version: u32,
    unloop_version: &'a str,
    programs: &'a [ProgramRecord],
    not_written: &'a [Omission],
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ProgramRecord {
    input: String,
    pub output: String,
    pub tasks: Vec<String>,
    property: Option<String>,
    data_model: String,
    timed_out: bool,
    pub loops: Vec<LoopRecord>,
    line_map: Vec<u32>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct LoopRecord {
    file: String,
    line: u32,
    function: String,
    bytes: Option<[usize; 2]>,
    steps: Vec<StepRecord>,
    #[serde(rename = "left_because")]
    skip_reason: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    unwinding_bound: Option<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
struct StepRecord {
    #[serde(rename = "rung")]
    pass_name: String,
    summary: String,
    trusted: Vec<String>,
    rechecked: Vec<String>,
}

/// A batch input that was skipped or failed, and therefore has no output file.
#[derive(Serialize)]
pub struct Omission {
    pub input: String,
    pub failed: bool,
    pub reason: String,
}

pub fn format_report(programs: &[ProgramRecord], not_written: &[Omission]) -> Result<String> {
    let unloop_version = env!("CARGO_PKG_VERSION");
    let report = Report { format_version: FORMAT_VERSION, unloop_version, programs, not_written };
    Ok(serde_json::to_string_pretty(&report)? + "\n")
}

impl ProgramRecord {
    pub fn new(source: &Source, output: &Path, settings: &Settings, property: Property, result: &Rewritten) -> Self {
        let data_model = match settings.data_model {
            DataModel::Ilp32 => "ILP32",
            DataModel::Lp64 => "LP64",
        };
        Self {
            input: source.path.display().to_string(),
            output: output.display().to_string(),
            tasks: Vec::new(),
            property: property::get_name(property).map(str::to_owned),
            data_model: data_model.to_owned(),
            timed_out: result.timed_out,
            loops: result.loops.iter().cloned().map(LoopRecord::from).collect(),
            line_map: result.line_map.clone(),
        }
    }

    pub fn count_rewritten_loops(&self) -> usize {
        self.loops.iter().filter(|record| !record.steps.is_empty()).count()
    }
}

impl From<LoopReport> for LoopRecord {
    fn from(LoopReport { function, file, line, range, steps, left_because, bound }: LoopReport) -> Self {
        let record = |Step { pass, summary, trusted, rechecked }| StepRecord {
            pass_name: pass.name().to_owned(),
            summary,
            trusted,
            rechecked,
        };
        let bytes = range.map(|range| [range.start, range.end]);
        Self {
            file,
            line,
            function,
            bytes,
            steps: steps.into_iter().map(record).collect(),
            skip_reason: left_because,
            unwinding_bound: bound,
        }
    }
}
