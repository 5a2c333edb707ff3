//! Edits of a token sequence, and their application.

use std::collections::BTreeMap;
use std::ops::Range;

/// What one token becomes, in the order of the fields. Each text is a sequence of tokens separated by spaces.
#[derive(Debug, Default)]
struct Edit {
    prefix: String,
    replacement: Option<String>,
    /// Later tokens that are repeated here, with their edits.
    copied: Range<usize>,
    suffix: String,
}

#[derive(Debug, Default)]
pub struct Edits {
    by_token: BTreeMap<usize, Edit>,
    /// True if a type was replaced by one of another size, so that a valid static assertion may fail.
    pub changes_sizes: bool,
}

impl Edits {
    pub fn is_empty(&self) -> bool {
        self.by_token.is_empty()
    }

    /// Iterates over the indices of the edited tokens, in increasing order.
    pub fn iter_indices(&self) -> impl Iterator<Item = usize> {
        self.by_token.keys().copied()
    }

    pub(super) fn replace_token(&mut self, index: usize, text: impl Into<String>) {
        self.by_token.entry(index).or_default().replacement = Some(text.into());
    }

    /// Replaces the token at `index` with `text`, the tokens `copied` and `suffix`. `copied` must follow `index`.
    pub(super) fn replace_with_copy(&mut self, index: usize, text: &str, copied: Range<usize>, suffix: &str) {
        let edit = Edit { prefix: String::new(), replacement: Some(text.into()), copied, suffix: suffix.into() };
        self.by_token.insert(index, edit);
    }

    /// Omits the tokens in `range`, with their earlier edits.
    pub(super) fn omit_tokens(&mut self, range: Range<usize>) {
        self.by_token.extend(range.map(|index| (index, Edit { replacement: Some(String::new()), ..Edit::default() })));
    }

    /// Encloses the non-empty `range`, with its earlier edits, in `prefix` and `suffix`.
    pub(super) fn wrap_tokens(&mut self, range: Range<usize>, prefix: &str, suffix: &str) {
        self.by_token.entry(range.start).or_default().prefix.insert_str(0, &format!("{prefix} "));
        self.by_token.entry(range.end - 1).or_default().suffix.extend([" ", suffix]);
    }

    /// Calls `emit` with each token that `spellings[range]` becomes, and the index of the token that it belongs to.
    pub fn apply_to_range<'a>(
        &'a self,
        spellings: &[&'a str],
        range: Range<usize>,
        emit: &mut dyn FnMut(&'a str, usize),
    ) {
        let mut next = range.start;
        for (&index, edit) in self.by_token.range(range.clone()) {
            (next..index).for_each(|unchanged| emit(spellings[unchanged], unchanged));
            edit.prefix.split_whitespace().for_each(|token| emit(token, index));
            match &edit.replacement {
                Some(text) => text.split_whitespace().for_each(|token| emit(token, index)),
                None => emit(spellings[index], index),
            }
            self.apply_to_range(spellings, edit.copied.clone(), emit);
            edit.suffix.split_whitespace().for_each(|token| emit(token, index));
            next = index + 1;
        }
        (next..range.end).for_each(|unchanged| emit(spellings[unchanged], unchanged));
    }

    /// Returns the text that the token at `index` becomes.
    pub fn format_token(&self, spellings: &[&str], index: usize) -> String {
        let mut tokens = Vec::new();
        self.apply_to_range(spellings, index..index + 1, &mut |token, _| tokens.push(token));
        tokens.join(" ")
    }
}
