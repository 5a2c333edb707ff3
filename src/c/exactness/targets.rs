//! The targets and target-dependent constants that CBMC models exactly.

use super::{Analyzer, Finding, Impact};
use crate::ir::Span;

pub const SHORT_ENUM: &str = "an enum type on a target with short enums";

impl Analyzer<'_> {
    /// Returns a finding for a target other than those of `goto-cc -m32` and `-m64`. `cbmc --16` has 32-bit pointers and natural
    /// alignment, so it matches no 16-bit compiler.
    pub(super) fn check_target(&self) -> Option<Finding> {
        let target = self.syntax.target;
        let cause = if target.int_size != 4 {
            format!("a target with {}-bit `int`", 8 * target.int_size)
        } else if target.long_size != target.pointer_size {
            "a target on which `long` and pointers differ in size".to_owned()
        } else if target.double_size != 8 {
            format!("a target with {}-bit `double`", 8 * target.double_size)
        } else if target.max_scalar_alignment < 4 {
            format!("a target that aligns members to at most {} bytes", target.max_scalar_alignment)
        } else {
            return None;
        };
        let entry = self.definitions.get(self.get_entry_name()).map(|&index| self.syntax.items[index].span);
        Some((entry.unwrap_or(Span { first: 0, last: 0 }), Impact::Both, cause))
    }

    /// Whether the character constant `text` is above 127 with unsigned `char`, where CBMC still sign-extends it.
    pub(super) fn is_sign_extended_by_cbmc(&self, text: &str) -> bool {
        !self.syntax.target.is_char_signed
            && matches!(text.as_bytes(), [_, b'\\', b'x', b'8'..=b'f', _, b'\''] | [_, b'\\', b'2' | b'3', _, _, b'\''])
    }
}
