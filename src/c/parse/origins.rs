//! Maps each preprocessed token to its source byte range by aligning it with the unpreprocessed tokens.
//!
//! Each source line is a pattern: a non-macro token matches itself, and a macro invocation matches any token sequence.
//! The actual alignment lies between the leftmost and the rightmost match, so it is unique wherever those are equal.

use std::ops::Range;

use super::lexer::{Kind, get_depth_change};
use super::macros::{MacroUsage, Macros};
use super::preprocessed::{Lines, MAIN_FILE};
use super::source_tokens::SourceTokens;

/// The byte range of the main file that produces a token. It is empty for a token from another file.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin {
    pub start: u32,
    pub end: u32,
    /// True if the token is the first in the expansion of the text that starts at `start`.
    pub is_first: bool,
    /// True if the token is the last in the expansion of the text that ends at `end`.
    pub is_last: bool,
}

/// A sequence of source tokens that ends at the end of a line and splits no macro invocation.
#[derive(Default)]
struct LinePattern {
    /// The ranges of non-macro tokens between macro invocations. Only the first and the last can be empty.
    segments: Vec<Range<usize>>,
    /// Whether an invocation may expand to unmatched brackets.
    is_unbalanced: bool,
    /// True if a directive or the end of the file interrupts a macro invocation.
    is_truncated: bool,
}

pub struct TokenAligner<'a> {
    pub source_tokens: &'a SourceTokens,
    pub macros: &'a Macros,
    pub usage: &'a MacroUsage,
    /// The preprocessed tokens.
    pub spellings: &'a [&'a str],
}

impl TokenAligner<'_> {
    pub fn compute_origins(&self, lines: &Lines) -> Vec<Origin> {
        let mut origins = vec![Origin::default(); self.spellings.len()];
        let token_count = self.source_tokens.lexed.tokens.len();
        let get_line_number = |token_index| {
            if token_index < token_count {
                self.source_tokens.get_line_number(self.get_byte_range(token_index..token_index + 1).start)
            } else {
                u32::MAX
            }
        };
        let (mut start, mut output) = (0, 0);
        while start < token_count {
            let (pattern, end) = self.build_pattern(start);
            let (first_line, next_line) = (get_line_number(start), get_line_number(end));
            let rest = lines.token_lines[output..].iter();
            output += rest.take_while(|line| line.file != MAIN_FILE || line.number < first_line).count();
            let rest = lines.token_lines[output..].iter();
            let expansion =
                output..output + rest.take_while(|line| line.file == MAIN_FILE && line.number < next_line).count();
            self.align_pattern(
                &pattern,
                start..end,
                &self.spellings[expansion.clone()],
                &mut origins[expansion.clone()],
            );
            (start, output) = (end, expansion.end);
        }
        origins
    }

    fn get_byte_range(&self, tokens: Range<usize>) -> Range<usize> {
        let source_tokens = &self.source_tokens.lexed.tokens;
        self.source_tokens
            .to_physical_range(source_tokens[tokens.start].start as usize..source_tokens[tokens.end - 1].end as usize)
    }

    fn get_spelling(&self, token_index: usize) -> &[u8] {
        self.source_tokens.lexed.tokens.get(token_index).map_or(b"", |&token| self.source_tokens.get_spelling(token))
    }

    /// Returns the pattern that starts at source token `start`, and the index of the token after it.
    fn build_pattern(&self, start: usize) -> (LinePattern, usize) {
        let (tokens, directives) = (&self.source_tokens.lexed.tokens, &self.source_tokens.lexed.directives);
        let next_directive = directives.get(directives.partition_point(|directive| directive.position <= start));
        let limit = next_directive.map_or(tokens.len(), |directive| directive.position);
        let mut pattern = LinePattern::default();
        let (mut token_index, mut segment_start) = (start, start);
        while token_index < limit && (token_index == start || !tokens[token_index].starts_line) {
            if !self.can_expand(token_index) {
                token_index += 1;
                continue;
            }
            if segment_start < token_index || token_index == start {
                pattern.segments.push(segment_start..token_index);
            }
            // Any macro may expand to the name of a function-like macro, so all following parenthesized groups are part
            // of the invocation.
            let (name, mut depth) = (token_index, 0);
            token_index += 1;
            while token_index < limit && (depth > 0 || self.get_spelling(token_index) == b"(") {
                depth += i32::from(self.get_spelling(token_index) == b"(")
                    - i32::from(self.get_spelling(token_index) == b")");
                token_index += 1;
            }
            pattern.is_truncated |= depth > 0;
            pattern.is_unbalanced |= (name..token_index)
                .any(|token_index| self.usage.unbalanced.contains(self.get_spelling(token_index)))
                || (name..token_index).map(|token_index| get_depth_change(self.get_spelling(token_index))).sum::<i32>()
                    != 0;
            segment_start = token_index;
        }
        pattern.segments.push(segment_start..token_index);
        (pattern, token_index)
    }

    /// True if the preprocessor may replace the source token at `token_index`. It also respells non-ASCII identifiers.
    fn can_expand(&self, token_index: usize) -> bool {
        let word = self.get_spelling(token_index);
        self.source_tokens.lexed.tokens[token_index].kind == Kind::Word
            && (!word.is_ascii()
                || word.contains(&b'\\')
                || self
                    .macros
                    .iter_definitions(word)
                    .any(|definition| !definition.has_parameters() || self.get_spelling(token_index + 1) == b"("))
    }

    fn align_pattern(
        &self,
        pattern: &LinePattern,
        source_range: Range<usize>,
        output: &[&str],
        origins: &mut [Origin],
    ) {
        let Some(positions) = self.find_unique_positions(pattern, output) else {
            return self.assign_origins(source_range, origins, false);
        };
        let (mut source_start, mut output_start) = (source_range.start, 0);
        for (segment, position) in pattern.segments.iter().zip(positions) {
            let Some(position) = position else { continue };
            self.assign_origins(source_start..segment.start, &mut origins[output_start..position], true);
            for (token_index, origin) in segment.clone().zip(origins[position..].chunks_mut(1)) {
                self.assign_origins(token_index..token_index + 1, origin, true);
            }
            (source_start, output_start) = (segment.end, position + segment.len());
        }
    }

    fn assign_origins(&self, source_range: Range<usize>, origins: &mut [Origin], is_exact: bool) {
        let Some(last) = origins.len().checked_sub(1) else { return };
        let bytes = self.get_byte_range(source_range);
        for (index, origin) in origins.iter_mut().enumerate() {
            let (is_first, is_last) = (is_exact && index == 0, is_exact && index == last);
            *origin = Origin { start: bytes.start as u32, end: bytes.end as u32, is_first, is_last };
        }
    }

    /// Returns the index in `output` of each segment of `pattern`, where that is unique. Returns `None` if `pattern`
    /// does not match.
    fn find_unique_positions(&self, pattern: &LinePattern, output: &[&str]) -> Option<Vec<Option<usize>>> {
        let segments = &pattern.segments;
        // Expansions with balanced brackets preserve the bracket depth of each segment.
        let output_depths = compute_prefix_depths(output.iter().map(get_depth_change));
        let segment_depths =
            compute_prefix_depths(segments.iter().map(|segment| {
                segment.clone().map(|token_index| get_depth_change(self.get_spelling(token_index))).sum()
            }));
        let matches_at = |index: usize, position: usize| {
            let (segment, end) = (segments[index].clone(), position + segments[index].len());
            end <= output.len()
                && (index > 0 || position == 0)
                && (index + 1 < segments.len() || end == output.len())
                && (pattern.is_unbalanced || segment_depths[index] == output_depths[position])
                && segment
                    .zip(&output[position..])
                    .all(|(token_index, &token)| String::from_utf8_lossy(self.get_spelling(token_index)) == token)
        };
        let mut positions = Vec::with_capacity(segments.len());
        let mut search_start = 0;
        for (index, segment) in segments.iter().enumerate() {
            let leftmost = (search_start..=output.len()).find(|&position| matches_at(index, position))?;
            positions.push(Some(leftmost));
            search_start = leftmost + segment.len();
        }
        let mut search_end = output.len();
        for (index, segment) in segments.iter().enumerate().rev() {
            search_end = (0..=search_end - segment.len()).rfind(|&position| matches_at(index, position))?;
            positions[index].take_if(|leftmost| *leftmost != search_end);
        }
        (!pattern.is_truncated).then_some(positions)
    }
}

/// Returns the prefix sums of `changes`, starting with 0.
fn compute_prefix_depths(changes: impl Iterator<Item = i32>) -> Vec<i32> {
    let depths = changes.scan(0, |depth, change| {
        *depth += change;
        Some(*depth)
    });
    std::iter::once(0).chain(depths).collect()
}
