//! Applies edits to text and tracks the source offset of each byte.

use std::ops::Range;

use crate::c::link::update_line_markers;

/// A text segment that begins at offset `start` and originates at offset `origin` of the previous text.
#[derive(Clone, Copy, Debug)]
struct Segment {
    start: usize,
    origin: usize,
    /// If false, the segment is generated text and all its bytes map to `origin`.
    is_copy: bool,
}

/// Text with a mapping from its byte offsets to those of the previous text.
#[derive(Clone, Debug, Default)]
pub struct MappedText {
    pub text: Vec<u8>,
    segments: Vec<Segment>,
}

impl MappedText {
    pub fn push_segment(&mut self, bytes: &[u8], origin: usize, is_copy: bool) {
        self.segments.push(Segment { start: self.text.len(), origin, is_copy });
        self.text.extend(bytes);
    }

    pub fn append_text(&mut self, other: &Self) {
        let start = self.text.len();
        self.segments.extend(other.segments.iter().map(|segment| Segment { start: start + segment.start, ..*segment }));
        self.text.extend(&other.text);
    }

    /// True if no byte in `range` is a copy of the previous text.
    pub fn is_generated(&self, range: Range<usize>) -> bool {
        let first = self.segments.partition_point(|segment| segment.start <= range.start).saturating_sub(1);
        let ends = self.segments[first + 1..].iter().map(|next| next.start).chain([self.text.len()]);
        let mut overlapping =
            self.segments[first..].iter().zip(ends).take_while(|(segment, _)| segment.start < range.end);
        overlapping.all(|(segment, end)| !segment.is_copy || segment.start == end)
    }

    /// Maps `offset` to the corresponding offset in the previous text.
    pub fn map_offset(&self, offset: usize) -> usize {
        let segment = self.segments[self.segments.partition_point(|segment| segment.start <= offset) - 1];
        segment.origin + if segment.is_copy { offset - segment.start } else { 0 }
    }
}

/// Replaces the bytes in `range` with `replacement`.
#[derive(Clone, Debug)]
pub struct Edit {
    pub range: Range<usize>,
    pub replacement: MappedText,
}

/// Returns the edited `text` and the byte range of each replacement in it. `edits` must be sorted and disjoint.
pub fn apply_edits(text: &[u8], edits: &[&Edit]) -> (MappedText, Vec<Range<usize>>) {
    let (mut result, mut replacement_ranges, mut copied_end) = (MappedText::default(), Vec::new(), 0);
    for Edit { range, replacement } in edits {
        result.push_segment(&text[copied_end..range.start], copied_end, true);
        let start = result.text.len();
        result.append_text(replacement);
        replacement_ranges.push(start..result.text.len());
        copied_end = range.end;
    }
    result.push_segment(&text[copied_end..], copied_end, true);
    (result, replacement_ranges)
}

/// The offset mappings of all rounds, in order.
#[derive(Clone, Default)]
pub struct EditHistory(Vec<MappedText>);

impl EditHistory {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn record_round(&mut self, round: MappedText) {
        self.0.push(MappedText { text: Vec::new(), ..round });
    }

    /// Maps `offset` in the current text to the corresponding offset in the input.
    pub fn map_to_input_offset(&self, offset: usize) -> usize {
        self.0.iter().rev().fold(offset, |offset, round| round.map_offset(offset))
    }

    /// Returns, for each line of `output`, the number of the `input` line from which its first non-whitespace character
    /// originates.
    pub fn build_line_map(&self, input: &[u8], output: &[u8]) -> Vec<u32> {
        let (find_line, mut start) = (self.make_line_finder(input), 0);
        let map_line = |line: &[u8]| {
            let origin = find_line(start + line.iter().position(|byte| !byte.is_ascii_whitespace()).unwrap_or(0));
            start += line.len();
            origin
        };
        output.split_inclusive(|byte| *byte == b'\n').map(map_line).collect()
    }

    /// Returns `output`, which is preprocessed, with line breaks and markers that give each token the location of its
    /// origin. A check must not move to another line, since `verify` omits those of the lines that the kernel proves.
    pub fn restore_locations(&self, input: &[u8], output: &[u8]) -> Vec<u8> {
        let (find_line, mut text, mut line_map) = (self.make_line_finder(input), Vec::new(), Vec::new());
        let mut offset = 0;
        for line in output.split_inclusive(|byte| *byte == b'\n') {
            let start = line.iter().position(|byte| !byte.is_ascii_whitespace()).unwrap_or(0);
            line_map.push(find_line(offset + start));
            for byte in line {
                let origin = (!byte.is_ascii_whitespace()).then(|| find_line(offset));
                if let Some(origin) = origin.filter(|origin| line_map.last() != Some(origin)) {
                    text.push(b'\n');
                    line_map.push(origin);
                }
                text.push(*byte);
                offset += 1;
            }
        }
        update_line_markers(input, &text, &line_map).0
    }

    /// Returns a function from an offset in the current text to the number of the `input` line that it originates from.
    fn make_line_finder(&self, input: &[u8]) -> impl Fn(usize) -> u32 {
        // Text appended after the final newline maps to the last line.
        let line_ends: Vec<usize> =
            (0..input.len().saturating_sub(1)).filter(|offset| input[*offset] == b'\n').collect();
        move |offset| {
            let origin = self.map_to_input_offset(offset);
            line_ends.partition_point(|end| *end < origin) as u32 + 1
        }
    }
}
