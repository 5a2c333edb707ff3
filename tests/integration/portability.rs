//! Checks that a rewrite introduces no construct that CPAchecker cannot parse or that is specific to CBMC.

use crate::common::{CommandOutput, TestDirectory, format_diff, read_examples, rewrite_program};

/// Extensions that gcc may accept without a diagnostic.
const FORBIDDEN_TEXT: [&str; 6] = ["__int128", "({", "__extension__", "__attribute__", "__builtin", "__CPROVER"];

/// gcc options that reject nonportable C. A duplicate label or definition is an error under each of them.
const STRICT_GCC_OPTIONS: [&str; 5] = [
    "-pedantic-errors",
    "-Werror=vla",
    "-Werror=nested-externs",
    "-Werror=strict-prototypes",
    "-Werror=implicit-function-declaration",
];

fn compile_program(program: &str, options: &[&str]) -> CommandOutput {
    let directory = TestDirectory::with_files(&[("program.c", program.as_bytes())]);
    CommandOutput::from_command(
        directory.build_command("gcc").args(["-std=c11", "-fsyntax-only", "program.c"]).args(options),
    )
}

/// Returns the `FORBIDDEN_TEXT` and `STRICT_GCC_OPTIONS` entries that `output` violates and `input` does not.
fn find_nonportable_constructs(input: &str, output: &str) -> Vec<&'static str> {
    // Every verifier supports this attribute, since the C library declares `abort` and `_Exit` with it.
    let without_noreturn = output.replace("__attribute__((__noreturn__))", "");
    let is_accepted = |program, options: &[&str]| compile_program(program, options).status == Some(0);
    let mut constructs: Vec<_> =
        FORBIDDEN_TEXT.into_iter().filter(|text| without_noreturn.contains(text) && !input.contains(text)).collect();
    if !is_accepted(output, &STRICT_GCC_OPTIONS) {
        constructs.extend(
            STRICT_GCC_OPTIONS
                .into_iter()
                .filter(|option| is_accepted(input, &[option]) && !is_accepted(output, &[option])),
        );
    }
    constructs
}

fn assert_example_outputs_portable(options: &[&str]) {
    for (name, input) in read_examples("") {
        let output = rewrite_program(&input, &[&["--no-audit"], options].concat()).get_stdout();
        let constructs = find_nonportable_constructs(&input, &output);
        assert!(
            constructs.is_empty(),
            "{name}.c: {constructs:?}\n{}{}",
            compile_program(&output, &STRICT_GCC_OPTIONS).stderr,
            format_diff(&input, &output)
        );
    }
}

#[test]
fn outputs_are_portable() {
    assert_example_outputs_portable(&[]);
}

#[test]
fn unreach_call_outputs_are_portable() {
    assert_example_outputs_portable(&["--property", "unreach-call"]);
}

#[test]
fn nonportable_constructs_are_detected() {
    let program = |body: &str| format!("void __CPROVER_assume(int); void f(int n) {{ {body} }}\n");
    let portable_program = "void f(int n) { n++; }\n";
    assert_eq!(find_nonportable_constructs(portable_program, &program("")), ["__CPROVER"]);
    for body in [
        "__int128 wide;",
        "n = ({ 1; });",
        "int cells[n];",
        "extern int outer;",
        "int spare __attribute__((unused));",
        "twice: n++; twice: n++;",
        "int (*old)();",
        "undeclared(n);",
    ] {
        assert!(!find_nonportable_constructs(&program(""), &program(body)).is_empty(), "{body}");
    }
}
