//! The width of `int`, which determines the promotions and the spellings of types and literals.

use crate::algebra::Interval;
use crate::c::Target;
use crate::ir::IntType;

/// The width of `int` in bits: 32, or 16 with a 32-bit `long`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IntWidth(pub u8);

impl IntWidth {
    pub const DEFAULT: Self = Self(32);

    pub fn from_target(target: Target) -> Self {
        Self(8 * target.int_size)
    }

    pub fn get_int_type(self) -> IntType {
        IntType { bits: self.0, signed: true }
    }

    pub fn promote_type(self, ty: IntType) -> IntType {
        if ty.bits < self.0 { self.get_int_type() } else { ty }
    }

    /// Returns the result of the usual arithmetic conversions.
    pub fn get_common_type(self, left: IntType, right: IntType) -> IntType {
        std::cmp::max_by_key(self.promote_type(left), self.promote_type(right), |ty| (ty.bits, !ty.signed))
    }

    /// Iterates over the promoted integer types, in increasing order of verification cost.
    pub fn iter_arithmetic_types(self) -> impl Iterator<Item = IntType> {
        let widths = [16, 32, 64].into_iter().filter(move |bits| *bits >= self.0);
        widths.flat_map(|bits| [true, false].map(|signed| IntType { bits, signed }))
    }

    /// Returns the first arithmetic type that can represent every value in `range`.
    pub fn select_type(self, range: &Interval) -> Option<IntType> {
        self.iter_arithmetic_types().find(|ty| range.is_within(&ty.get_range()))
    }

    pub fn get_type_name(self, ty: IntType) -> &'static str {
        let [unsigned, signed] = match ty.bits {
            1 => ["_Bool"; 2],
            8 => ["unsigned char", "signed char"],
            bits if bits == self.0 => ["unsigned", "int"],
            16 => ["unsigned short", "short"],
            32 => ["unsigned long", "long"],
            65.. => ["unsigned __int128", "__int128"],
            _ => ["unsigned long long", "long long"],
        };
        if ty.signed { signed } else { unsigned }
    }

    pub(super) fn get_literal_suffix(self, ty: IntType) -> &'static str {
        let suffixes = match ty.bits {
            64 => ["ULL", "LL"],
            32 if self.0 < 32 => ["UL", "L"],
            _ => ["U", ""],
        };
        suffixes[usize::from(ty.signed)]
    }
}
