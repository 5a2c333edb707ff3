//! Lists CBMC's checks and loops, and reads the status of each check from its output.

use itertools::Itertools;
use serde::Deserialize;

use crate::c::exactness::GUARD_PREFIX;
use crate::cli::cbmc::commands::Commands;
use crate::cli::cbmc::locations::Locations;
use crate::cli::cbmc::trace::Location;
use crate::cli::diagnostics::Result;

/// The classes of checks that CBMC locates at the expression that fails.
const LOCATED_CLASSES: [&str; 9] = [
    "array_bounds",
    "assertion",
    "division-by-zero",
    "overflow",
    "pointer",
    "pointer_arithmetic",
    "pointer_dereference",
    "precondition_instance",
    "undefined-shift",
];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    properties: Vec<Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    name: String,
    description: String,
    source_location: Location,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Proved,
    Failed,
    /// CBMC has timed out, or has not decided the check since an earlier one fails.
    Undecided,
}

#[derive(Clone, Debug)]
pub struct Check {
    /// `FUNCTION.CLASS.NUMBER`.
    pub id: String,
    pub description: String,
    /// `FILE:LINE`, unless the check is in a guard or a library function.
    pub line: Option<String>,
    pub status: Status,
}

pub struct Loop {
    /// `FUNCTION.NUMBER`.
    pub id: String,
    pub line: Option<String>,
}

impl Check {
    pub fn get_function(&self) -> &str {
        self.id.split('.').next().unwrap_or_default()
    }

    pub fn is_guard(&self) -> bool {
        self.get_function().starts_with(GUARD_PREFIX)
    }

    /// Whether the kernel's proof of the check's line replaces it.
    pub fn is_implied_by_line(&self) -> bool {
        // CBMC drops a store through an invalid pointer, which an abstraction may have where the program has none.
        self.id.split('.').nth(1).is_some_and(|class| LOCATED_CLASSES.contains(&class))
            && !self.description.starts_with("dereference failure: pointer invalid")
    }

    /// The identifier of the loop, or of the recursive function, if this is an unwinding assertion.
    pub fn get_unwound_id(&self) -> Option<String> {
        match self.id.split('.').collect::<Vec<_>>()[..] {
            [function, "unwind", number] => Some(format!("{function}.{number}")),
            [function, "recursion"] => Some(function.to_owned()),
            _ => None,
        }
    }
}

pub fn list_checks(commands: &Commands, locations: &Locations) -> Result<Vec<Check>> {
    let output = commands.run_cbmc(&[], &["--show-properties", "--json-ui"])?;
    let messages: Vec<Message> = serde_json::from_str(&String::from_utf8_lossy(&output.stdout))
        .map_err(|error| format!("the JSON output of `cbmc --show-properties` cannot be parsed: {error}"))?;
    let build_check = |Entry { name, description, source_location }| {
        let line = locations.format_location(&source_location.file, &source_location.line);
        Check { id: name, description, line, status: Status::Undecided }
    };
    Ok(messages.into_iter().flat_map(|message| message.properties).map(build_check).collect())
}

/// Parses `Loop ID:` and `file FILE line LINE function FUNCTION`, since CBMC 6.6 prints invalid JSON for loops.
pub fn list_loops(commands: &Commands, locations: &Locations) -> Result<Vec<Loop>> {
    let output = commands.run_cbmc(&[], &["--show-loops"])?;
    let parse_loop = |(header, location): (&str, &str)| {
        let id = header.strip_prefix("Loop ")?.strip_suffix(':')?.to_owned();
        let (file, rest) = location.trim_start().strip_prefix("file ")?.rsplit_once(" line ")?;
        Some(Loop { id, line: locations.format_location(file, rest.split(' ').next()?) })
    };
    Ok(String::from_utf8_lossy(&output.stdout).lines().tuple_windows().filter_map(parse_loop).collect())
}

/// Parses each line `[ID] DESCRIPTION: STATUS` of `output`. The JSON output would include a trace for each failure.
pub fn parse_results(output: &str) -> impl Iterator<Item = Check> {
    output.lines().filter_map(|line| {
        let (id, rest) = line.strip_prefix('[')?.split_once("] ")?;
        let (description, status) = rest.rsplit_once(": ")?;
        let status = match status {
            "SUCCESS" => Status::Proved,
            "FAILURE" => Status::Failed,
            _ => Status::Undecided,
        };
        Some(Check { id: id.to_owned(), description: description.to_owned(), line: None, status })
    })
}
