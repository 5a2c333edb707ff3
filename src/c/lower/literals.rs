//! The values and types of integer, character and string literals.

use lang_c::ast::{Constant, FloatFormat, Integer, IntegerBase, IntegerSize};

use super::Lowerer;
use super::expressions::Value;
use super::types::{Kind, Origin, Type};
use crate::ir::{Expr, IntType};

/// Decodes the bytes between the quotes of the unprefixed `literal`. Returns `None` if they are not UTF-8.
fn decode_literal(literal: &str) -> Option<Vec<u8>> {
    let mut rest = literal
        .strip_prefix(['"', '\''])?
        .strip_suffix(['"', '\''])
        .filter(|text| !text.contains(char::REPLACEMENT_CHARACTER))?;
    let mut bytes = Vec::new();
    while let Some((unescaped, escaped)) = rest.split_once('\\') {
        bytes.extend(unescaped.bytes());
        let byte;
        (byte, rest) = parse_escape(escaped)?;
        bytes.push(byte);
    }
    bytes.extend(rest.bytes());
    Some(bytes)
}

/// Parses the escape sequence in `text`, which follows a backslash. Returns its byte and the remaining text.
fn parse_escape(text: &str) -> Option<(u8, &str)> {
    fn parse_numeric_escape(text: &str, radix: u32, max_digit_count: usize) -> Option<(u8, &str)> {
        let (digits, rest) =
            text.split_at(text.chars().take(max_digit_count).take_while(|c| c.is_digit(radix)).count());
        Some((u8::from_str_radix(digits, radix).ok()?, rest))
    }
    let byte = match text.bytes().next()? {
        b'0'..=b'7' => return parse_numeric_escape(text, 8, 3),
        b'x' => return parse_numeric_escape(&text[1..], 16, usize::MAX),
        b'a' => 7,
        b'b' => 8,
        b't' => 9,
        b'n' => 10,
        b'v' => 11,
        b'f' => 12,
        b'r' => 13,
        b'e' => 27,
        byte @ (b'\\' | b'\'' | b'"' | b'?') => byte,
        _ => return None,
    };
    Some((byte, &text[1..]))
}

/// Decodes and concatenates the adjacent string literals `parts`, and appends the null terminator.
pub fn decode_string_literal(parts: &[String]) -> Option<Vec<u8>> {
    let mut bytes = parts.iter().map(|part| decode_literal(part)).collect::<Option<Vec<_>>>()?.concat();
    bytes.push(0);
    Some(bytes)
}

impl Lowerer<'_> {
    pub(super) fn get_string_type(&self, parts: &[String]) -> Type {
        let is_unprefixed = parts.iter().all(|part| part.starts_with('"'));
        let character = if is_unprefixed { Kind::Int(self.get_char_type(), Origin::PlainChar) } else { Kind::Unknown };
        Type::from(character).into_array(decode_string_literal(parts).map(|bytes| Expr::from_int(bytes.len() as i128)))
    }

    pub(super) fn lower_literal(&mut self, constant: &Constant) -> Value {
        let value = match constant {
            Constant::Integer(integer) => self.lower_integer_literal(integer),
            Constant::Character(text) => self.lower_character_literal(text),
            Constant::Float(float) => {
                let size = match float.suffix.format {
                    _ if float.suffix.imaginary => None,
                    FloatFormat::Float => Some(4),
                    FloatFormat::Double => Some(self.syntax.target.double_size.into()),
                    _ => None,
                };
                return Value::from_kind(Kind::Float(size));
            }
        };
        value.map_or_else(|| Value::from_kind(Kind::Unknown), Value::Int)
    }

    fn lower_integer_literal(&mut self, integer: &Integer) -> Option<Expr> {
        let radix = match integer.base {
            IntegerBase::Binary => 2,
            IntegerBase::Octal => 8,
            IntegerBase::Decimal => 10,
            IntegerBase::Hexadecimal => 16,
        };
        let value = i128::from_str_radix(&integer.number, radix).ok().filter(|_| !integer.suffix.imaginary)?;
        let min_bits = match integer.suffix.size {
            IntegerSize::Int => self.get_int_type().bits,
            IntegerSize::Long => {
                self.record_type_dependency(Origin::DataModel);
                self.get_long_type(true).bits
            }
            IntegerSize::LongLong => 64,
        };
        let is_allowed = |ty: &IntType| if integer.suffix.unsigned { !ty.signed } else { ty.signed || radix != 10 };
        [16, 32, 64]
            .into_iter()
            .flat_map(|bits| [true, false].map(|signed| IntType { bits, signed }))
            .find(|ty| ty.bits >= min_bits && is_allowed(ty) && ty.contains_value(value))
            .map(|ty| Expr::Constant(value, ty))
    }

    fn lower_character_literal(&mut self, text: &str) -> Option<Expr> {
        let [byte] = decode_literal(text)?[..] else { return None };
        if !byte.is_ascii() {
            self.record_type_dependency(Origin::PlainChar);
        }
        Some(self.make_int(self.get_char_type().convert_value(byte.into())))
    }
}
