//! Recognizes the templates of inline assembly whose x86 instructions access no memory but their operands.

use crate::c::libc::is_listed;

/// Each is without its size suffix.
const MNEMONICS: &str = "lock rep nop pause mfence lfence sfence mov xchg xadd cmpxchg add adc sub sbb inc dec neg not and \
    or xor cmp test bt sete setne setz setnz setc sets";
/// Their bit index may select a byte outside the operand.
const BIT_STRING_MNEMONICS: &str = "bts btr btc";

#[derive(Debug, Default, PartialEq, Eq)]
pub struct OperandWrites {
    /// The numbers of the operands that may be written.
    pub operands: Vec<usize>,
    /// True if a write may be anywhere in the object of its operand.
    pub is_unbounded: bool,
    /// The most bytes that one instruction may write, whatever the type of its operand is.
    pub max_size: u64,
}

/// Returns the number of an operand such as `%1` or `%b1`. Other modifiers may turn a value into an address.
fn parse_operand(text: &str) -> Option<usize> {
    text.strip_prefix('%')?.trim_start_matches(['b', 'h', 'w', 'k', 'q']).parse().ok()
}

/// Without a suffix, the size is that of a register operand.
fn compute_max_size(mnemonic: &str) -> u64 {
    match mnemonic.as_bytes().last() {
        _ if mnemonic.starts_with("set") => 1,
        _ if is_listed(MNEMONICS, mnemonic) => 8,
        Some(b'b') => 1,
        Some(b'w') => 2,
        Some(b'l') => 4,
        _ => 8,
    }
}

/// `literals` are the string literals of a template. Returns `None` if it may have an effect on anything but its operands.
pub fn find_operand_writes(literals: &[String]) -> Option<OperandWrites> {
    let template: String =
        literals.iter().map(|text| text.strip_prefix('"')?.strip_suffix('"')).collect::<Option<_>>()?;
    let template = template.replace("\\n", ";").replace("\\t", " ");
    let (mut writes, mut is_in_other_section) = (OperandWrites::default(), false);
    for statement in template.split(';').map(str::trim) {
        let label = statement.split_once(':').filter(|(label, _)| label.parse::<u32>().is_ok());
        let statement = label.map_or(statement, |(_, rest)| rest.trim());
        let (mnemonic, operands) = statement.split_once(' ').unwrap_or((statement, ""));
        let is_among = |list| {
            is_listed(list, mnemonic)
                || mnemonic.strip_suffix(['b', 'w', 'l', 'q']).is_some_and(|stem| is_listed(list, stem))
        };
        match mnemonic {
            "" => {}
            ".pushsection" | ".section" if !is_in_other_section && !operands.contains("text") => {
                is_in_other_section = true
            }
            ".popsection" | ".previous" if is_in_other_section => is_in_other_section = false,
            ".balign" | ".long" | ".quad" if is_in_other_section => {}
            _ if is_among(MNEMONICS) || is_among(BIT_STRING_MNEMONICS) => {
                let is_constant =
                    |text: &&str| text.strip_prefix('$').is_some_and(|number| number.parse::<i64>().is_ok());
                let operands = operands.split(',').map(str::trim).enumerate();
                for (position, text) in operands.filter(|(_, text)| !text.is_empty() && !is_constant(text)) {
                    let operand = parse_operand(text)?;
                    writes.operands.extend((position > 0 || !is_among("mov")).then_some(operand));
                    writes.max_size = writes.max_size.max(compute_max_size(mnemonic));
                }
                writes.is_unbounded |= is_among(BIT_STRING_MNEMONICS);
            }
            _ => return None,
        }
    }
    Some(writes)
}
