//! The argument of `--property`: a name, or an SV-COMP property file.

use std::path::Path;

use super::files;
use crate::ir::Property;

const NAMES: [(&str, Property); 6] = [
    ("assertions", Property::Assertions),
    ("unreach-call", Property::UnreachCall),
    ("no-overflow", Property::NoOverflow),
    ("valid-memsafety", Property::ValidMemsafety),
    ("valid-memcleanup", Property::ValidMemcleanup),
    ("termination", Property::Termination),
];

/// A property with the entry function and error function from its `.prp` file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Specification {
    pub property: Property,
    pub entry: Option<String>,
    pub error_function: Option<String>,
}

impl Specification {
    pub fn from_argument(argument: &str) -> Result<Self, String> {
        if let Some(property) = find_by_name(argument) {
            return Ok(Self { property, ..Self::default() });
        }
        let text = files::read_text(Path::new(argument))?;
        let mut specification: Option<Self> = None;
        for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
            let check = Self::parse_line(line).map_err(|cause| format!("{argument}:{number}: {cause}"))?;
            if *specification.get_or_insert_with(|| check.clone()) != check {
                return Err(format!(
                    "{argument}:{number}: the file has more than one property; omit --property to preserve several"
                ));
            }
        }
        specification.ok_or_else(|| format!("{argument}: the file contains no property"))
    }

    fn parse_line(line: &str) -> Result<Self, String> {
        let compact: String = line.split_whitespace().collect();
        let (entry, formula) = strip_delimiters(&compact, "CHECK(init(", "))")
            .and_then(|body| body.split_once("()),LTL("))
            .ok_or("expected CHECK( init(FUNCTION()), LTL(FORMULA) )")?;
        let error_function = strip_delimiters(formula, "G!call(", "())");
        let property = match formula {
            _ if error_function.is_some() => Property::UnreachCall,
            "G!overflow" => Property::NoOverflow,
            "Gvalid-free" | "Gvalid-deref" | "Gvalid-memtrack" => Property::ValidMemsafety,
            "Gvalid-memcleanup" => Property::ValidMemcleanup,
            "Fend" => Property::Termination,
            _ => {
                return Err(format!(
                    "unsupported property `{formula}`; the supported properties are {}",
                    format_names()
                ));
            }
        };
        Ok(Self { property, entry: Some(entry.to_owned()), error_function: error_function.map(str::to_owned) })
    }
}

/// Rejects an `argument` that is neither a property name nor a file path, so that a misspelled name is a usage error
/// and an invalid file is an input error.
pub fn validate_argument(argument: &str) -> Result<String, String> {
    if find_by_name(argument).is_some() || argument.ends_with(".prp") || Path::new(argument).is_file() {
        Ok(argument.to_owned())
    } else {
        Err(format!("expected a .prp file or one of {}", format_names()))
    }
}

pub fn format_help() -> String {
    format!(
        "Treat the input as the whole program and consider only this property: {}, or a property file \
         [default: every kind of failure]",
        format_names()
    )
}

pub fn get_name(property: Property) -> Option<&'static str> {
    NAMES.iter().find(|(_, candidate)| *candidate == property).map(|&(name, _)| name)
}

fn find_by_name(name: &str) -> Option<Property> {
    NAMES.iter().find(|(candidate, _)| *candidate == name).map(|&(_, property)| property)
}

fn format_names() -> String {
    NAMES.map(|(name, _)| name).join(", ")
}

fn strip_delimiters<'a>(text: &'a str, prefix: &str, suffix: &str) -> Option<&'a str> {
    text.strip_prefix(prefix)?.strip_suffix(suffix)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parse_line_extracts_entry_and_error_function() {
        let parsed = Specification::parse_line("CHECK( init(start()), LTL(G ! call(boom())) )").unwrap();
        assert_eq!(parsed.property, Property::UnreachCall);
        assert_eq!(parsed.entry.as_deref(), Some("start"));
        assert_eq!(parsed.error_function.as_deref(), Some("boom"));
    }

    #[test]
    fn parse_line_maps_formula_to_property() {
        for (formula, expected) in [
            ("G ! overflow", Some(Property::NoOverflow)),
            ("G valid-deref", Some(Property::ValidMemsafety)),
            ("G valid-memcleanup", Some(Property::ValidMemcleanup)),
            ("F end", Some(Property::Termination)),
            ("G ! data-race", None),
        ] {
            let parsed = Specification::parse_line(&format!("CHECK( init(main()), LTL({formula}) )"));
            assert_eq!(parsed.ok().map(|parsed| parsed.property), expected, "{formula}");
        }
    }
}
