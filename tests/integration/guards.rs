//! A rewritten file fails to compile, with a message that names unloop and the setting, under other settings.

use std::process::Command;

use crate::common::cbmc::SEARCH_PATH;
use crate::common::{CommandOutput, TestDirectory, rewrite_program};

const COMPILERS: [&str; 3] = ["gcc", "clang", "cbmc"];

fn build_program(prelude: &str, step: &str) -> String {
    format!(
        "{prelude}\nint main(void) {{\n  unsigned total = 0;\n  for (int i = 0; i < 1000; i++) total += {step};\n  \
         return total == 7;\n}}\n"
    )
}

/// The output for `program`, whose loop must be rewritten. Rewriting the output again must not change it.
#[track_caller]
fn rewrite_loop(program: &str, options: &[&str]) -> String {
    let result = rewrite_program(program, options);
    assert_ne!(result.get_stdout(), program, "{}", result.stderr);
    assert_eq!(rewrite_program(result.get_stdout(), options).get_stdout(), result.get_stdout());
    result.get_stdout()
}

/// clang is optional; gcc and CBMC are required.
fn is_available(compiler: &str) -> bool {
    compiler != "clang" || Command::new("clang").arg("--version").output().is_ok()
}

/// CBMC quotes a `-D` value with parentheses for its preprocessor only if the value also contains a space.
fn compile_output(compiler: &str, output: &str, options: &[&str]) -> CommandOutput {
    let directory = TestDirectory::with_files(&[("out.c", output.as_bytes())]);
    let mode = if compiler == "cbmc" { "--show-properties" } else { "-fsyntax-only" };
    CommandOutput::from_command(
        directory.build_command(compiler).env("PATH", &*SEARCH_PATH).args([mode, "out.c"]).args(options),
    )
}

#[track_caller]
fn assert_accepted(compilers: &[&str], output: &str, options: &[&str]) {
    for compiler in compilers.iter().filter(|compiler| is_available(compiler)) {
        let result = compile_output(compiler, output, options);
        assert_eq!(result.status, Some(0), "{compiler} {options:?}\n{}\n{output}", result.stderr);
    }
}

#[track_caller]
fn assert_rejected(compilers: &[&str], output: &str, options: &[&str], expected_setting: &str) {
    for compiler in compilers.iter().filter(|compiler| is_available(compiler)) {
        let result = compile_output(compiler, output, options);
        let log = result.get_stdout() + &result.stderr;
        let names_setting = log.lines().any(|line| line.contains("unloop assumed") && line.contains(expected_setting));
        assert!(result.status != Some(0) && names_setting, "{compiler} {options:?}\n{log}\n{output}");
    }
}

#[test]
fn pins_type_widths() {
    let output = rewrite_loop(&build_program("", "3"), &[]);
    assert_accepted(&COMPILERS, &output, &[]);
    assert_accepted(&["cbmc"], &output, &["--32"]);
    assert_rejected(&["cbmc"], &output, &["--16"], "32-bit int");
    assert_rejected(&["cbmc"], &output, &["--ILP64"], "32-bit int");
    assert_rejected(&["clang"], &output, &["--target=msp430"], "32-bit int");

    let output = rewrite_loop(&build_program("", "sizeof(void *)"), &["--data-model", "ILP32"]);
    assert_accepted(&["cbmc"], &output, &["--32"]);
    assert_rejected(&["cbmc"], &output, &["--LLP64"], "32-bit long and pointers");
}

#[test]
fn pins_enum_width_only_for_enum_types() {
    let output = rewrite_loop(&build_program("typedef enum { IDLE, BUSY } state;", "(state)300"), &[]);
    assert_accepted(&COMPILERS, &output, &[]);
    assert_rejected(&["gcc", "clang"], &output, &["-fshort-enums"], "-fshort-enums");
    let output = rewrite_loop(&build_program("enum { STEP = 300 };", "STEP"), &[]);
    assert_accepted(&["gcc"], &output, &["-fshort-enums"]);
}

#[test]
fn pins_ndebug_in_both_directions() {
    let program = build_program("#include <assert.h>", "3").replace("return", "assert(total == 3000); return");
    let output = rewrite_loop(&program, &[]);
    assert_accepted(&COMPILERS, &output, &[]);
    assert_rejected(&COMPILERS, &output, &["-DNDEBUG"], "NDEBUG");
    let output = rewrite_loop(&program, &["-DNDEBUG"]);
    assert_accepted(&COMPILERS, &output, &["-DNDEBUG"]);
    assert_rejected(&COMPILERS, &output, &[], "NDEBUG");
    assert_accepted(&["gcc"], &rewrite_loop(&format!("#undef NDEBUG\n{program}"), &[]), &["-DNDEBUG"]);
}

fn build_conditional_program(condition: &str) -> String {
    build_program(&format!("{condition}\nenum {{ STEP = 9 }};\n#else\nenum {{ STEP = 2 }};\n#endif"), "STEP")
}

#[test]
fn pins_tested_macros() {
    for (condition, name) in [
        ("#ifdef FAST", "FAST"),
        ("#if defined __PROOF__", "__PROOF__"),
        ("#define LEVEL (BASE + 1)\n#if LEVEL > 1", "BASE"),
        ("#ifndef SIZE\n#define SIZE 1", "SIZE"),
        ("#ifndef SEEN\n#define SEEN", "SEEN"),
    ] {
        let output = rewrite_loop(&build_conditional_program(condition), &[]);
        assert_accepted(&COMPILERS, &output, &[]);
        assert_rejected(&COMPILERS, &output, &[&format!("-D{name}")], name);
    }
}

#[test]
fn pins_macros_that_a_header_tests() {
    let header = b"#ifdef FAST\nenum { STEP = 9 };\n#else\nenum { STEP = 2 };\n#endif\n";
    let program = build_program("#include \"step.h\"\n#undef FAST", "STEP");
    let directory = TestDirectory::with_files(&[("in.c", program.as_bytes()), ("step.h", header)]);
    let output = directory.run_unloop(&["in.c"]).assert_success().get_stdout();
    let include_option = format!("-I{}", directory.get_path("").display());
    assert_accepted(&["gcc"], &output, &[&include_option]);
    assert_rejected(&["gcc"], &output, &[&include_option, "-DFAST"], "FAST");
}

#[test]
fn advises_the_cbmc_dialect() {
    let program = build_conditional_program("#ifdef __CPROVER__");
    let output = rewrite_loop(&program, &[]);
    assert_accepted(&["gcc", "clang"], &output, &[]);
    assert_rejected(&["cbmc"], &output, &[], "with --for cbmc");
    let output = rewrite_loop(&program, &["--for", "cbmc"]);
    assert_accepted(&["cbmc"], &output, &[]);
    assert_rejected(&["gcc"], &output, &[], "without --for cbmc");
}

#[test]
fn accepts_compilers_that_take_the_same_branch() {
    for condition in [
        "#ifdef __cplusplus",
        "#if __GNUC__ >= 4 && !defined(_MSC_VER)",
        "#if defined(__clang__) || defined(__GNUC__)",
        "#if __STDC_VERSION__ >= 199901L",
        "#ifdef __clang__\n#pragma clang diagnostic ignored \"-Wall\"\n#endif\n#if __has_include(<stdint.h>)",
    ] {
        assert_accepted(&COMPILERS, &rewrite_loop(&build_conditional_program(condition), &[]), &[]);
    }
    let output = rewrite_loop(&build_conditional_program("#ifdef __clang__"), &[]);
    assert_accepted(&["gcc", "cbmc"], &output, &[]);
    assert_rejected(&["clang"], &output, &[], "__clang__");
}

#[test]
fn pins_the_value_type_and_grouping_of_an_integer_macro() {
    let given = rewrite_loop(&build_program("int other;", "2 * STEP"), &["-DSTEP=6"]);
    let defaulted = rewrite_loop(&build_program("int other;\n#ifndef STEP\n#define STEP 6\n#endif", "2 * STEP"), &[]);
    assert_rejected(&COMPILERS, &given, &[], "STEP=6");
    assert_accepted(&COMPILERS, &defaulted, &[]);
    for output in [given, defaulted] {
        assert_accepted(&COMPILERS, &output, &["-DSTEP=6"]);
        for value in ["7", "6u", "6L", "2+4", "6.0f", "other", "sizeof (short)"] {
            assert_rejected(&COMPILERS, &output, &[&format!("-DSTEP={value}")], "STEP=6");
        }
    }
}

#[test]
fn pins_other_exact_command_line_values() {
    for (prelude, step, given, other) in [
        ("", "VALUE", "-DVALUE=sizeof (short)", "-DVALUE=sizeof (int)"),
        ("", "VALUE", "-DVALUE=-1", "-DVALUE=-1u"),
        ("", "VALUE 3", "-DVALUE=", "-DVALUE=-"),
        ("", "(VALUE)200", "-DVALUE=unsigned char", "-DVALUE=signed char"),
        ("#define BASE 4", "VALUE", "-DVALUE=BASE", "-DVALUE=4u"),
    ] {
        let output = rewrite_loop(&build_program(prelude, step), &[given]);
        assert_accepted(&COMPILERS, &output, &[given]);
        assert_rejected(&COMPILERS, &output, &[other], "VALUE");
    }
}

/// The use of `VALUE` in the step, its parameter list, and its replacement list.
const INEXACT_MACROS: [(&str, &str, &str); 8] = [
    ("4 VALUE 2", "", "+"),
    ("VALUE", "", "sizeof(table)"),
    ("VALUE", "", "stride"),
    ("VALUE()", "", "get_stride"),
    ("sizeof(table) + 0 * sizeof(int); (void)VALUE", "", "\"text\""),
    ("3; (void)VALUE", "", "1.5"),
    ("VALUE(4)", "(x)", "(x + 1)"),
    ("2 * VALUE", "", "2 + 3"),
];
const DECLARATIONS: &str = "char table[5]; static const int stride = 3; static int get_stride(void) { return 3; }";

#[test]
fn keeps_loops_under_a_command_line_macro_without_an_exact_guard() {
    for (step, parameters, value) in INEXACT_MACROS {
        let (program, option) = (build_program(DECLARATIONS, step), format!("-DVALUE{parameters}={value}"));
        let result = rewrite_program(&program, &["--explain", &option]);
        assert_eq!(result.get_stdout(), program);
        assert!(result.stderr.contains("cannot generate a guard for the macro `VALUE`"), "{option}: {}", result.stderr);
        assert_accepted(&["gcc"], &rewrite_loop(&build_program("", "3"), &[&option]), &[]);
    }
}

#[test]
fn rejects_overriding_a_default_without_an_exact_guard() {
    for (step, parameters, value) in INEXACT_MACROS {
        let prelude = format!("{DECLARATIONS}\n#ifndef VALUE\n#define VALUE{parameters} {value}\n#endif");
        let output = rewrite_loop(&build_program(&prelude, step), &[]);
        assert_accepted(&["cbmc"], &output, &[]);
        assert_rejected(&["gcc", "cbmc"], &output, &["-DVALUE=1"], "VALUE");
    }
}

#[test]
fn preserves_line_numbers_that_the_program_computes_with() {
    let prelude = "#ifndef FAST\nenum { STEP = __LINE__ };\n#endif\n_Static_assert(STEP == 2, \"line\");";
    let output = rewrite_loop(&build_program(prelude, "STEP"), &[]);
    assert_accepted(&COMPILERS, &output, &[]);
    assert_rejected(&["gcc"], &output, &["-DFAST"], "FAST");
}
