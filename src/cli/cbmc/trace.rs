//! The steps of a trace in CBMC's JSON output, and the program's inputs among them.

use serde::Deserialize;

use super::locations::Locations;
use crate::c::exactness::{INPUT_MARKER, VOLATILE_MARKER};
use crate::check::{TraceInputs, TraceSite, TraceValue};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Step {
    pub step_type: String,
    pub assignment_type: String,
    pub hidden: bool,
    pub lhs: String,
    pub value: Value,
    pub source_location: Location,
    function: Function,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Function {
    identifier: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Value {
    pub data: serde_json::Value,
    /// The kind of value.
    name: String,
    binary: String,
    #[serde(alias = "members")]
    elements: Vec<Element>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Element {
    value: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Location {
    pub file: String,
    pub line: String,
    pub function: String,
}

impl Value {
    /// Appends the bits, least significant first. Returns `None` at the first part whose size the trace omits.
    fn append_bits(&self, pointer_size: u8, bits: &mut Vec<bool>) -> Option<()> {
        match &*self.name {
            "array" | "struct" => {
                return self.elements.iter().try_for_each(|element| element.value.append_bits(pointer_size, bits));
            }
            // An input pointer is either null or invalid.
            "pointer" => {
                let is_null = self.data.as_str()?.contains("NULL");
                bits.extend((0..8 * pointer_size).map(|index| index == 0 && !is_null));
            }
            _ if self.binary.is_empty() => return None,
            _ => bits.extend(self.binary.bytes().rev().map(|digit| digit == b'1')),
        }
        Some(())
    }

    /// Returns the known bytes, at the offsets of the element `index` of an array of such values.
    fn encode_bytes(&self, pointer_size: u8, index: u64) -> TraceValue {
        let mut bits = Vec::new();
        self.append_bits(pointer_size, &mut bits);
        let bytes = bits.chunks(8).map(|chunk| chunk.iter().rev().fold(0, |byte, bit| byte << 1 | u8::from(*bit)));
        (index * bytes.len() as u64..).zip(bytes).collect()
    }
}

/// Returns `INDEX` for `dynamic_object$N[INDEX]`, and 0 for the whole object.
fn parse_dynamic_element(lhs: &str) -> Option<u32> {
    let rest = lhs.strip_prefix("dynamic_object")?;
    match rest.trim_start_matches(|letter: char| letter == '$' || letter.is_ascii_digit()) {
        "" => Some(0),
        subscript => subscript.strip_prefix('[')?.strip_suffix(']')?.trim_end_matches('l').parse().ok(),
    }
}

/// Collects the inputs of `steps`. Slicing removes assignments but no call, so each input has an entry, possibly empty.
pub fn collect_inputs(steps: &[Step], locations: &Locations, pointer_size: u8) -> TraceInputs {
    let (mut inputs, mut stack) = (TraceInputs::default(), Vec::<&Step>::new());
    // The site whose marker precedes the current step.
    let mut marked_site = None;
    for step in steps {
        match &*step.step_type {
            "function-call" => stack.push(step),
            "function-return" => _ = stack.pop(),
            "assignment" if !step.hidden => {}
            _ => continue,
        }
        let Location { file, line: line_number, .. } = &step.source_location;
        let mut frames = [step].into_iter().chain(stack.iter().rev().copied()).map(|frame| &frame.source_location);
        let Some(line) = frames.find_map(|frame| locations.format_location(&frame.file, &frame.line)) else { continue };
        let function = stack.last().map_or("", |call| &call.function.identifier);
        let is_allocator = matches!(function, "malloc" | "calloc" | "alloca" | "__builtin_alloca");
        let encode_value = |index| step.value.encode_bytes(pointer_size, index);
        let mut append_value = |site, value| inputs.entry(site).or_default().push(value);
        match &*step.step_type {
            "function-return" => {}
            "function-call" => {
                marked_site = match function {
                    INPUT_MARKER if locations.is_added_input(file, line_number) => Some(TraceSite::AddedCall { line }),
                    INPUT_MARKER => Some(TraceSite::Call { line }),
                    VOLATILE_MARKER => Some(TraceSite::VolatileRead { line }),
                    _ if is_allocator => {
                        if !function.ends_with("alloca") {
                            append_value(TraceSite::AllocationFailure { line: line.clone() }, [(0, 0)].into());
                        }
                        append_value(TraceSite::DynamicObject { line }, TraceValue::new());
                        None
                    }
                    _ => None,
                };
                marked_site.iter().for_each(|site| append_value(site.clone(), TraceValue::new()));
            }
            _ if step.assignment_type == "actual-parameter" => {
                if stack.len() == 1 {
                    append_value(TraceSite::Parameter { name: step.lhs.clone() }, encode_value(0));
                }
            }
            _ if is_allocator && step.lhs == "should_malloc_fail" => {
                if step.value.binary.contains('1') {
                    extend_last_value(
                        &mut inputs,
                        &TraceSite::AllocationFailure { line: line.clone() },
                        [(0, 1)].into(),
                    );
                    inputs.entry(TraceSite::DynamicObject { line }).or_default().pop();
                }
            }
            _ if is_allocator => {
                if let Some(index) = parse_dynamic_element(&step.lhs) {
                    extend_last_value(&mut inputs, &TraceSite::DynamicObject { line }, encode_value(index.into()));
                }
            }
            _ => match marked_site.take() {
                Some(site) if is_input_result(&step.lhs) => extend_last_value(&mut inputs, &site, encode_value(0)),
                _ if file.starts_with('<') => {}
                _ => append_value(TraceSite::Local { line, name: step.lhs.clone() }, encode_value(0)),
            },
        }
    }
    inputs
}

fn is_input_result(lhs: &str) -> bool {
    lhs.strip_prefix("return_value_").is_some_and(|callee| callee.contains("nondet_"))
}

fn extend_last_value(inputs: &mut TraceInputs, site: &TraceSite, bytes: TraceValue) {
    if let Some(value) = inputs.get_mut(site).and_then(|values| values.last_mut()) {
        value.extend(bytes);
    }
}
