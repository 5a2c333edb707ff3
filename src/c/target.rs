//! The properties of a compilation target that determine the widths of C's types and the layouts of structs.

use super::DataModel;
use crate::ir::IntType;

/// A little-endian target with 8-bit `char`, 16-bit `short` and 64-bit `long long`. Sizes and alignments are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub int_size: u8,
    pub long_size: u8,
    /// Also the size of `size_t` and `ptrdiff_t`.
    pub pointer_size: u8,
    pub double_size: u8,
    pub long_double_size: u8,
    /// A scalar member is aligned to the minimum of this value and its size rounded up to a power of two.
    pub max_scalar_alignment: u8,
    /// The alignment that the attribute `aligned` selects without an argument.
    pub biggest_alignment: u8,
    pub is_char_signed: bool,
    /// Whether an enumeration has the narrowest integer type that represents its enumerators.
    pub has_short_enums: bool,
    pub wide_character: IntType,
    pub is_x86: bool,
}

impl Target {
    /// Returns gcc's target on x86 for `data_model`.
    pub fn from_data_model(data_model: DataModel) -> Self {
        let is_ilp32 = data_model == DataModel::Ilp32;
        Self {
            int_size: 4,
            long_size: data_model.word_bytes(),
            pointer_size: data_model.word_bytes(),
            double_size: 8,
            long_double_size: if is_ilp32 { 12 } else { 16 },
            max_scalar_alignment: if is_ilp32 { 4 } else { 16 },
            biggest_alignment: 16,
            is_char_signed: true,
            has_short_enums: false,
            wide_character: IntType::INT,
            is_x86: true,
        }
    }
}

impl Default for Target {
    fn default() -> Self {
        Self::from_data_model(DataModel::default())
    }
}
