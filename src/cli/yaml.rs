//! Parses YAML with depth and size limits, since `yaml_rust2` has no recursion limit and copies the target of each
//! alias.

use rustc_hash::FxHashMap;
use yaml_rust2::parser::Parser;
use yaml_rust2::{Event, ScanError, Yaml, YamlLoader};

use crate::source::SizeLimit;
use crate::tokens::MAX_NESTING_DEPTH;

/// Parses `text` and returns its non-empty documents.
pub fn parse_documents(text: &str) -> Result<Vec<Yaml>, ScanError> {
    let text: String = text.split_inclusive('\n').map(replace_tabs).collect();
    check_limits(&text)?;
    Ok(YamlLoader::load_from_str(&text)?
        .into_iter()
        .filter(|document| !document.is_null() && !document.is_badvalue())
        .collect())
}

/// Replaces tabs in the indentation of `line` and after colons with spaces, since YAML forbids tab indentation.
fn replace_tabs(line: &str) -> String {
    let (indentation, rest) = line.split_at(line.len() - line.trim_start().len());
    indentation.replace('\t', "  ") + &rest.replace(":\t", ": ")
}

fn check_limits(text: &str) -> Result<(), ScanError> {
    let mut parser = Parser::new_from_str(text);
    // `size` counts nodes plus scalar bytes. Anchor ID 0 means that the node has no anchor.
    let (mut size, mut collection_stack, mut anchor_sizes) = (0, Vec::new(), FxHashMap::default());
    loop {
        let (event, marker) = parser.next_token()?;
        let completed_node = match event {
            Event::StreamEnd => return Ok(()),
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                collection_stack.push((anchor, size));
                size += 1;
                None
            }
            Event::SequenceEnd | Event::MappingEnd => collection_stack.pop(),
            Event::Scalar(value, _, anchor, _) => {
                let start = size;
                size += 1 + value.len();
                Some((anchor, start))
            }
            Event::Alias(anchor) => {
                size += anchor_sizes.get(&anchor).unwrap_or(&1);
                None
            }
            _ => None,
        };
        if let Some((anchor @ 1.., start)) = completed_node {
            anchor_sizes.insert(anchor, size - start);
            // `yaml_rust2` stores a copy of each anchored node, even if no alias references it.
            size += size - start;
        }
        if collection_stack.len() > MAX_NESTING_DEPTH as usize {
            return Err(ScanError::new(marker, &format!("nested deeper than the limit of {MAX_NESTING_DEPTH} levels")));
        }
        if size > SizeLimit::OTHER.0 {
            let limit = SizeLimit::OTHER.0 >> 20;
            return Err(ScanError::new(
                marker,
                &format!("after alias expansion, the file is larger than the limit of {limit} MB"),
            ));
        }
    }
}
