//! Serializes witnesses in the SV-COMP YAML format 2.0.

use itertools::Itertools;
use sha2::{Digest, Sha256};
use yaml_rust2::{Yaml, YamlEmitter};

use super::diagnostics::Result;
use super::problem::Problem;
use crate::c::DataModel;
use crate::check::{Evidence, Location};
use crate::ir::{Failure, Property};

pub fn format_witness(problem: &Problem, evidence: &Evidence) -> Result<String> {
    let file = problem.source.path.display().to_string();
    let (entry_type, content) = match evidence {
        Evidence::Invariants(invariants) => {
            let item = |(location, value): &(_, String)| {
                build_invariant("loop_invariant", build_location(&file, location), value)
            };
            ("invariant_set", invariants.iter().map(item).collect())
        }
        Evidence::NoInvariant(start) => {
            ("invariant_set", vec![build_invariant("location_invariant", build_location(&file, start), "1")])
        }
        Evidence::Violation { arguments, inputs, target, .. } => {
            let assumption_segments = arguments.iter().map(|(location, arguments)| {
                let mut equalities =
                    arguments.iter().map(|(name, value)| format!("{name} == {}", format_constant(*value)));
                let constraint = to_yaml_map([
                    ("value", to_yaml_string(equalities.join(" && "))),
                    ("format", to_yaml_string("c_expression")),
                ]);
                build_segment("assumption", build_location(&file, location), Some(constraint))
            });
            let item = |(location, value): &(_, i128)| {
                let value = to_yaml_string(format!("\\result == {value}"));
                let constraint = to_yaml_map([("value", value), ("format", to_yaml_string("acsl_expression"))]);
                build_segment("function_return", build_location(&file, location), Some(constraint))
            };
            let target_segment = build_segment("target", build_location(&file, target), None);
            ("violation_sequence", assumption_segments.chain(inputs.iter().map(item)).chain([target_segment]).collect())
        }
    };
    let entry = to_yaml_map([
        ("entry_type", to_yaml_string(entry_type)),
        ("metadata", build_metadata(problem, &file, evidence)),
        ("content", Yaml::Array(content)),
    ]);
    let mut text = String::new();
    YamlEmitter::new(&mut text).dump(&Yaml::Array(vec![entry]))?;
    Ok(text + "\n")
}

fn build_metadata(problem: &Problem, file: &str, evidence: &Evidence) -> Yaml {
    let data_model = match problem.settings.data_model {
        DataModel::Ilp32 => "ILP32",
        DataModel::Lp64 => "LP64",
    };
    let task = to_yaml_map([
        ("input_files", Yaml::Array(vec![to_yaml_string(file)])),
        ("input_file_hashes", to_yaml_map([(file, to_yaml_string(hex::encode(Sha256::digest(&problem.source.text))))])),
        ("specification", to_yaml_string(format_specification(problem, evidence))),
        ("data_model", to_yaml_string(data_model)),
        ("language", to_yaml_string("C")),
    ]);
    to_yaml_map([
        ("format_version", to_yaml_string("2.0")),
        ("uuid", to_yaml_string(uuid::Uuid::new_v4())),
        ("creation_time", to_yaml_string(format!("{:.0}", jiff::Timestamp::now()))),
        (
            "producer",
            to_yaml_map([("name", to_yaml_string("unloop")), ("version", to_yaml_string(env!("CARGO_PKG_VERSION")))]),
        ),
        ("task", task),
    ])
}

/// Formats the `specification` field: the failure kind of a violation, or one of the proved failure kinds of a proof.
fn format_specification(problem: &Problem, evidence: &Evidence) -> String {
    let occurs_in_source = |name: &&str| memchr::memmem::find(&problem.source.text, name.as_bytes()).is_some();
    let default_error_function = ["reach_error", "__VERIFIER_error"].into_iter().find(occurs_in_source);
    let error_function = problem.settings.error_function.as_deref().or(default_error_function);
    let failure = match (evidence, problem.property) {
        (Evidence::Violation { failure, .. }, _) => *failure,
        (_, Property::NoOverflow) => Failure::Overflow,
        (_, Property::ValidMemsafety) => Failure::BadAccess,
        (_, Property::ValidMemcleanup) => Failure::MemoryLeak,
        (_, Property::Assertions) if error_function.is_none() => Failure::Assertion,
        _ => Failure::ErrorCall,
    };
    let formula = match failure {
        Failure::ErrorCall => &format!("! call({}())", error_function.unwrap_or("reach_error")),
        Failure::ErrorLabel => "! label(ERROR)",
        Failure::Assertion => "assert",
        Failure::Overflow | Failure::UnsignedOverflow | Failure::Conversion => "! overflow",
        Failure::BadAccess | Failure::PointerOverflow => "valid-deref",
        Failure::InvalidFree => "valid-free",
        Failure::MemoryLeak => "valid-memcleanup",
        Failure::LostMemory => "valid-memtrack",
        Failure::DivisionByZero | Failure::BadShift | Failure::BadPointerRelation => "def-behavior",
    };
    format!("CHECK( init({}()), LTL(G {formula}) )", problem.settings.entry.as_deref().unwrap_or("main"))
}

/// A C constant expression for a `value` of at most 64 bits.
fn format_constant(value: i128) -> String {
    match i64::try_from(value) {
        Ok(i64::MIN) => format!("({} - 1)", i64::MIN + 1),
        Ok(_) => value.to_string(),
        Err(_) => format!("{value}U"),
    }
}

fn build_invariant(kind: &str, location: Yaml, value: &str) -> Yaml {
    let fields = [
        ("type", to_yaml_string(kind)),
        ("location", location),
        ("value", to_yaml_string(value)),
        ("format", to_yaml_string("c_expression")),
    ];
    to_yaml_map([("invariant", to_yaml_map(fields))])
}

fn build_segment(kind: &str, location: Yaml, constraint: Option<Yaml>) -> Yaml {
    let fields = [("type", to_yaml_string(kind)), ("action", to_yaml_string("follow")), ("location", location)];
    let waypoint = to_yaml_map(fields.into_iter().chain(constraint.map(|constraint| ("constraint", constraint))));
    to_yaml_map([("segment", Yaml::Array(vec![to_yaml_map([("waypoint", waypoint)])]))])
}

fn build_location(file: &str, Location { line, column, function }: &Location) -> Yaml {
    let fields = [("file_name", to_yaml_string(file)), ("line", Yaml::Integer((*line).into()))];
    let column = column.map(|column| ("column", Yaml::Integer(column.into())));
    to_yaml_map(fields.into_iter().chain(column).chain([("function", to_yaml_string(function))]))
}

fn to_yaml_map<'a>(fields: impl IntoIterator<Item = (&'a str, Yaml)>) -> Yaml {
    Yaml::Hash(fields.into_iter().map(|(key, value)| (to_yaml_string(key), value)).collect())
}

fn to_yaml_string(value: impl ToString) -> Yaml {
    Yaml::String(value.to_string())
}
