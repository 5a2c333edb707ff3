//! Checks that source text is preserved byte for byte in skipped loops and around rewritten loops.

use crate::common::outcomes::{Comparison, Mode, compare_programs};
use crate::common::{CommandOutput, TestDirectory, format_diff, read_example, read_examples, rewrite_program};

const FUNCTION_PREFIX: &[u8] = b"int count(int n) {\n  int i = 0;\n  ";
const LOOP: &[u8] = b"while (i < n) {\n    i++;\n  }";
const FUNCTION_SUFFIX: &[u8] = b"\n  return i;\n}\n";

/// Asserts that a rewrite preserves `prefix` and `suffix`. Declarations may be inserted between `prefix` and the
/// function.
#[track_caller]
fn assert_context_preserved(prefix: &[u8], suffix: &[u8]) {
    let input = [prefix, FUNCTION_PREFIX, LOOP, FUNCTION_SUFFIX, suffix].concat();
    let output = rewrite_program(&input, &[]).stdout;
    let escaped_output = output.escape_ascii();
    assert_ne!(output, input, "the loop was not rewritten");
    assert!(output.windows(prefix.len().max(1)).any(|window| window.starts_with(prefix)), "{escaped_output}");
    assert!(output.ends_with(&[FUNCTION_SUFFIX, suffix].concat()), "{escaped_output}");
    assert_eq!(compile_program(&output, &[]).status, Some(0), "{escaped_output}");
}

fn compile_program(program: &[u8], options: &[&str]) -> CommandOutput {
    let directory = TestDirectory::with_files(&[("out.c", program)]);
    CommandOutput::from_command(
        directory.build_command("gcc").args(["-std=gnu11", "-fsyntax-only", "out.c"]).args(options),
    )
}

#[test]
fn unsupported_loops_are_unchanged_and_report_a_reason() {
    for (name, input) in read_examples("left-alone") {
        let result = rewrite_program(&input, &["--explain"]);
        assert_eq!(format_diff(&input, &result.get_stdout()), "", "{name}.c");
        assert!(result.stderr.contains("reason: "), "{name}.c: {}", result.stderr);
    }
}

#[test]
fn file_without_loops_is_copied() {
    for input in ["", "\n", "/* nothing */", "#include <stdio.h>\r\nint  main( ) {\treturn 0; }"] {
        let result = rewrite_program(input, &[]);
        assert_eq!(result.get_stdout(), input);
        assert_eq!(result.stderr, "unloop: in.c: no loops\n");
    }
}

#[test]
fn comments_and_directives_are_preserved() {
    assert_context_preserved(b"#include <stddef.h>\n#if 0\nwhile (broken {\n#endif\n", b"// while (1) {}\n");
}

#[test]
fn latin1_bytes_are_preserved() {
    assert_context_preserved(b"const char *word = \"caf\xe9\"; /* \xa9 \xff */\n", b"/* na\xefve */\n");
}

#[test]
fn missing_final_newline_is_not_added() {
    assert_context_preserved(b"", b"int last;");
}

#[test]
fn byte_order_mark_remains_at_offset_zero() {
    let input = format!("\u{feff}{}", read_example("while-nondet"));
    let output = rewrite_program(&input, &[]).get_stdout();
    assert_ne!(output, input);
    assert_eq!(output.rfind('\u{feff}'), Some(0));
}

#[test]
fn rewrite_preserves_crlf_line_endings() {
    let input = read_example("check-inside");
    let output = rewrite_program(input.replace('\n', "\r\n"), &[]).get_stdout();
    assert_eq!(output, rewrite_program(&input, &[]).get_stdout().replace('\n', "\r\n"));
}

#[test]
fn line_macro_value_is_preserved() {
    let input = "int main(void) {\n  int i = 0;\n  while (i < 50) i++;\n  return i + __LINE__;\n}\n";
    assert_eq!(
        compare_programs(input, &rewrite_program(input, &[]).get_stdout(), Mode::Default),
        Comparison::Equivalent
    );
}

#[test]
fn output_for_one_macro_value_does_not_compile_with_another() {
    let output = rewrite_program(read_example("macros"), &["-DLIMIT=90"]).stdout;
    compile_program(&output, &["-DLIMIT=90"]).assert_success();
    assert!(compile_program(&output, &["-DLIMIT=91"]).stderr.contains("static assertion"));
}

#[test]
fn output_for_one_data_model_does_not_compile_with_the_other() {
    let input = "unsigned long f(int n) { unsigned long x = -5; for (int i = 0; i < n; i++) x += 3; return x; }\n";
    for (data_model, matching_flag, mismatched_flag) in [("ILP32", "-m32", "-m64"), ("LP64", "-m64", "-m32")] {
        let output = rewrite_program(input, &["--data-model", data_model]).stdout;
        compile_program(&output, &[matching_flag]).assert_success();
        assert!(compile_program(&output, &[mismatched_flag]).stderr.contains("static assertion"), "{data_model}");
    }
}

#[test]
fn rewrite_is_deterministic() {
    let input = read_example("three-phases");
    assert_eq!(rewrite_program(&input, &[]).get_stdout(), rewrite_program(&input, &[]).get_stdout());
}
