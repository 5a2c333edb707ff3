//! Determines a compiler's family and target from its predefined macros, and has the compiler confirm the layouts.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use super::gcc::{run_with_input, split_error};
use super::macros::Macros;
use super::preprocessed::Preprocessed;
use crate::c::compiler_options::CompilerOptions;
use crate::c::target::Target;
use crate::ir::IntType;

const SHORT_ENUMS: &str = "short enums";

#[derive(Clone, Copy)]
pub struct CompilerProperties {
    pub is_clang: bool,
    pub supports_c17: bool,
    pub is_avr: bool,
    pub target: Target,
}

/// Returns the properties of `options.command`. Each distinct command is probed once in a process.
pub fn probe_compiler(options: &CompilerOptions) -> Result<CompilerProperties, String> {
    static RESULTS: Mutex<BTreeMap<Vec<String>, Result<CompilerProperties, String>>> = Mutex::new(BTreeMap::new());
    let mut results = RESULTS.lock().unwrap_or_else(PoisonError::into_inner);
    results.entry(options.command.clone()).or_insert_with(|| run_probes(options)).clone()
}

fn run_probes(options: &CompilerOptions) -> Result<CompilerProperties, String> {
    let name = options.command.join(" ");
    let output = run_with_input(&options.command, |command| _ = command.args(["-E", "-dD"]), b"")?;
    if !output.status.success() {
        let messages = String::from_utf8_lossy(&output.stderr);
        let cause = messages.lines().find_map(split_error).map_or(messages.trim(), |(_, message)| message);
        return Err(format!("`{name}` failed ({}): {cause}", output.status));
    }
    let macros = Preprocessed::new(String::from_utf8_lossy(&output.stdout).into_owned(), "").macros;
    let describe = |cause| format!("the target of `{name}` is not supported: {cause}");
    let mut target = read_target(&macros).map_err(describe)?;
    if options.has_flag("-fpack-struct") && target.max_scalar_alignment > 1 {
        return Err("the compiler option `-fpack-struct` is not supported".into());
    }
    if !options.is_plain_gcc() {
        target.has_short_enums = confirm_layouts(options, target)?.map_err(describe)?;
    }
    let is_clang = macros.contains_macro(b"__clang__");
    let supports_c17 = is_clang || read_number(&macros, "__GNUC__").is_ok_and(|version| version >= 8);
    Ok(CompilerProperties { is_clang, supports_c17, is_avr: macros.contains_macro(b"__AVR__"), target })
}

/// Returns the replacement list that the compiler predefines for `name`.
fn read_predefined<'a>(macros: &'a Macros, name: &str) -> Option<Vec<&'a str>> {
    let definition = macros.iter_definitions(name.as_bytes()).next().filter(|definition| definition.is_system)?;
    Some(definition.iter_tokens().map(|(_, token)| token).collect())
}

fn read_number(macros: &Macros, name: &str) -> Result<u8, String> {
    let number = read_predefined(macros, name).and_then(|tokens| tokens.concat().parse().ok());
    number.ok_or_else(|| format!("the compiler does not predefine {name} as a number"))
}

/// Returns the target that the predefined `macros` describe. No macro reports `-fshort-enums` on every target.
pub fn read_target(macros: &Macros) -> Result<Target, String> {
    let is_defined = |name| read_predefined(macros, name).is_some();
    let read_one_of = |name: &str, supported_values: &[u8]| match read_number(macros, name)? {
        value if supported_values.contains(&value) => Ok(value),
        value => Err(format!("{name} is {value}")),
    };
    read_one_of("__CHAR_BIT__", &[8])?;
    if read_predefined(macros, "__BYTE_ORDER__").is_none_or(|order| order != ["__ORDER_LITTLE_ENDIAN__"]) {
        return Err("it is big endian (__BYTE_ORDER__ is not __ORDER_LITTLE_ENDIAN__)".into());
    }
    read_one_of("__SIZEOF_SHORT__", &[2])?;
    read_one_of("__SIZEOF_LONG_LONG__", &[8])?;
    read_one_of("__SIZEOF_FLOAT__", &[4])?;
    let pointer_size = read_one_of("__SIZEOF_POINTER__", &[2, 4, 8])?;
    read_one_of("__SIZEOF_SIZE_T__", &[pointer_size])?;
    read_one_of("__SIZEOF_PTRDIFF_T__", &[pointer_size])?;
    let biggest_alignment = read_number(macros, "__BIGGEST_ALIGNMENT__")?;
    let is_x86 = is_defined("__i386__") || is_defined("__x86_64__");
    // On x86, vector extensions raise `__BIGGEST_ALIGNMENT__`, but not the alignment of the attribute `aligned`.
    let biggest_alignment = if is_x86 { biggest_alignment.min(16) } else { biggest_alignment };
    let wide_type = read_predefined(macros, "__WCHAR_TYPE__").unwrap_or_default();
    Ok(Target {
        int_size: read_one_of("__SIZEOF_INT__", &[2, 4])?,
        long_size: read_one_of("__SIZEOF_LONG__", &[4, 8])?,
        pointer_size,
        double_size: read_one_of("__SIZEOF_DOUBLE__", &[4, 8])?,
        long_double_size: read_one_of("__SIZEOF_LONG_DOUBLE__", &[4, 8, 12, 16])?,
        max_scalar_alignment: if is_defined("__i386__") { 4 } else { biggest_alignment },
        biggest_alignment,
        is_char_signed: !is_defined("__CHAR_UNSIGNED__"),
        has_short_enums: read_number(macros, "__ARM_SIZEOF_MINIMAL_ENUM") == Ok(1),
        wide_character: IntType {
            bits: 8 * read_one_of("__SIZEOF_WCHAR_T__", &[2, 4])?,
            signed: !wide_type.contains(&"unsigned"),
        },
        is_x86,
    })
}

/// Has the compiler check the layouts that `target` implies. The inner result is whether enumerations are short, or
/// the first layout that differs.
fn confirm_layouts(options: &CompilerOptions, target: Target) -> Result<Result<bool, String>, String> {
    let scalar_sizes = [
        ("short", 2),
        ("int", target.int_size),
        ("long", target.long_size),
        ("long long", 8),
        ("void *", target.pointer_size),
        ("float", 4),
        ("double", target.double_size),
        ("long double", target.long_double_size),
    ];
    let mut assertions = vec![("sizeof(enum { enumerator }) == sizeof(int)".to_owned(), SHORT_ENUMS.to_owned())];
    assertions.extend(scalar_sizes.map(|(name, size)| {
        let alignment = size.next_power_of_two().min(target.max_scalar_alignment);
        let condition = format!("sizeof(struct {{ char first; {name} second; }}) == {}", alignment + size);
        (condition, format!("a member of type {name} does not have alignment {alignment}"))
    }));
    assertions.push((
        "sizeof(struct { char first : 1; int second : 1; }) <= sizeof(int)".into(),
        "bit-fields of different types do not share storage".into(),
    ));
    let lines = assertions.iter().map(|(condition, cause)| format!("_Static_assert({condition}, \"{cause}\");\n"));
    let text: String = lines.collect();
    let output =
        run_with_input(&options.command, |command| _ = command.args(["-fsyntax-only", "-w"]), text.as_bytes())?;
    let messages = String::from_utf8_lossy(&output.stderr);
    let (enum_errors, errors): (Vec<_>, Vec<_>) =
        messages.lines().filter_map(split_error).partition(|(_, message)| message.contains(SHORT_ENUMS));
    Ok(match errors.first() {
        Some((_, message)) => {
            let cause = assertions.iter().map(|(_, cause)| cause.as_str()).find(|cause| message.contains(cause));
            Err(cause.unwrap_or(message).to_owned())
        }
        None if enum_errors.is_empty() && !output.status.success() => Err(format!("-fsyntax-only failed: {messages}")),
        None => Ok(!enum_errors.is_empty()),
    })
}
