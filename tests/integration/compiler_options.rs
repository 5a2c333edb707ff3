//! Compiler options, compilation databases and targets.

use serde_json::json;

use crate::common::cbmc::SEARCH_PATH;
use crate::common::{CommandOutput, TestDirectory};

const TRUE: i32 = 0;
const INVALID_INPUT: i32 = 1;
const FALSE: i32 = 10;
const UNKNOWN: i32 = 20;
const ARM: &str = "clang --target=arm-none-eabi";
const MSP430: &str = "clang --target=msp430";

fn format_assertion(declarations: &str, condition: &str) -> String {
    format!("void reach_error(void);\n{declarations}\nint main(void) {{ if (!({condition})) reach_error(); }}\n")
}

fn create_directory(files: &[(&str, &str)]) -> TestDirectory {
    TestDirectory::with_files(&files.iter().map(|(name, text)| (*name, text.as_bytes())).collect::<Vec<_>>())
}

/// Runs unloop with the shell-quoted `arguments`, and asserts the exit status and a part of the output.
#[track_caller]
fn assert_result(directory: &TestDirectory, arguments: &str, expected_status: i32, expected_text: &str) {
    let words = shlex::split(arguments).unwrap();
    let mut command = directory.build_unloop_command(&words.iter().map(String::as_str).collect::<Vec<_>>());
    let output = CommandOutput::from_command(command.env("PATH", &*SEARCH_PATH));
    let text = output.get_stdout() + &output.stderr;
    assert!(output.status == Some(expected_status) && text.contains(expected_text), "{arguments}: {text}");
}

/// Whether the shell-quoted compiler `command` accepts `out.c`.
fn is_output_accepted(directory: &TestDirectory, command: &str) -> bool {
    let words = shlex::split(command).unwrap();
    let mut command = directory.build_command(&words[0]);
    CommandOutput::from_command(command.args(&words[1..]).args(["-fsyntax-only", "-w", "out.c"])).status == Some(0)
}

#[test]
fn options_reach_the_preprocessor_in_the_compilers_spellings() {
    let declarations = "#include <limit.h>\n#ifndef A\n#define A 0\n#endif";
    let program = format_assertion(declarations, "A + FORCED + LIMIT == 111 && __STDC_VERSION__ == 199901L");
    let directory = create_directory(&[
        ("src/in.c", &program),
        ("forced.h", "#define FORCED 10\n"),
        ("system/limit.h", "#define LIMIT 100\n"),
    ]);
    for (options, status) in [
        ("-include forced.h -isystem system -std=c99 -U A -D A", TRUE),
        ("-includeforced.h -isystemsystem -std=c99 -DA=5 -UA -DA --cc clang", TRUE),
        ("-include forced.h -isystem system -std=c99 -DA -UA", FALSE),
        ("-include forced.h -isystem system -DA", FALSE),
        ("--cc 'gcc -include forced.h -Isystem -std=c99 -DA'", TRUE),
        ("-isystem system -std=c99 -DA", INVALID_INPUT),
    ] {
        assert_result(&directory, &format!("check {options} src/in.c"), status, "");
    }
}

#[test]
fn a_rewrite_compiles_only_with_its_options() {
    let program = "#include <step.h>\nunsigned f(void) {\n  unsigned n = read_count(), sum = 0;\n\
        for (unsigned i = 0; i < n; i++) sum += STEP;\n#ifdef EXTRA\n  sum++;\n#endif\n  return sum;\n}\n";
    let directory = create_directory(&[
        ("in.c", program),
        ("macros.h", "#define EXTRA\n"),
        ("functions.h", "unsigned char read_count(void);\n"),
        ("default.h", "#ifndef EXTRA\n#define EXTRA\n#define OTHER\n#endif\nint unused;\n"),
        ("system/step.h", "#ifdef BIG\n#define STEP 7\n#else\n#define STEP 3\n#endif\n"),
    ]);
    let options = "-isystem system -include macros.h -include functions.h";
    assert_result(&directory, &format!("{options} in.c -o out.c"), 0, "");
    assert!(is_output_accepted(&directory, &format!("gcc {options}")));
    for other_options in
        ["-isystem system -include macros.h", "-isystem system -include functions.h", &format!("{options} -DBIG")]
    {
        assert!(!is_output_accepted(&directory, &format!("gcc {other_options}")), "{other_options}");
    }
    assert_result(&directory, "--explain -isystem system -include default.h in.c", 0, "macro `EXTRA`");
}

#[test]
fn forced_headers_and_the_database_are_not_overwritten() {
    let database = json!([{"directory": ".", "file": "in.c", "command": "cc -include forced.h -c in.c"}]).to_string();
    let directory =
        create_directory(&[("in.c", "int x;\n"), ("forced.h", "int y;\n"), ("compile_commands.json", &database)]);
    for arguments in ["-include forced.h -o forced.h", "-p . -o forced.h", "-p . -o compile_commands.json"] {
        assert_result(&directory, &format!("{arguments} in.c"), INVALID_INPUT, "would overwrite");
    }
}

#[test]
fn a_batch_does_not_mix_compiler_options() {
    let directory = create_directory(&[("src/in.c", "int x;\n")]);
    assert_result(&directory, "-funsigned-char src -o out", 0, "");
    assert_result(&directory, "-funsigned-char src -o out", 0, "");
    assert_result(&directory, "-fsigned-char src -o out", INVALID_INPUT, "--overwrite");
}

fn create_project(commands: &[&str]) -> TestDirectory {
    let entries = commands.iter().map(|command| json!({"directory": ".", "file": "../src/in.c", "command": command}));
    let other = json!({"directory": ".", "file": "../in.c", "arguments": ["cc", "-I../include", "-D", "N=4"]});
    let database = json!(entries.chain([other]).collect::<Vec<_>>()).to_string();
    let program = format_assertion("#include <m.h>", "N == M");
    create_directory(&[
        ("src/in.c", &program),
        ("in.c", &program),
        ("include/m.h", "#define M 3\n"),
        ("build/compile_commands.json", &database),
    ])
}

#[test]
fn each_file_gets_its_options_from_the_database() {
    let directory = create_project(&[
        "ccache /usr/bin/gcc-12 -I ../include '-DN=(1 + 2)' -O2 -Wall -fPIC -MD -MF in.d -Wp,-MMD,in.d -o in.o -c in.c",
        "cc -I../include -Wp,-DN='(1 + 2)' -fno-common -o other.o -c ../src/in.c",
    ]);
    assert_result(&directory, "check -p build src/in.c", TRUE, "");
    assert_result(&directory, "check -p build in.c", FALSE, "");
    assert_result(&directory, "check -p build -DN=3 in.c", TRUE, "");
    assert_result(&directory, "check -p build include/m.h", INVALID_INPUT, "has no entry");
    assert_result(&directory, "check -p src src/in.c", INVALID_INPUT, "cannot read src/compile_commands.json");
    for subdirectory in ["src", "build"] {
        assert_eq!(std::fs::read_dir(directory.get_path(subdirectory)).unwrap().count(), 1);
    }
}

#[test]
fn unsupported_database_entries_are_named() {
    let flags = "-fplugin=x.so -specs=x.specs -wrapper -B. -Xclang @flags -fpack-struct -fwrapv -funsigned-bitfields";
    for flag in flags.split(' ') {
        assert_result(&create_project(&[&format!("cc {flag}")]), "check -p build src/in.c", INVALID_INPUT, flag);
    }
    for (commands, message) in [
        (&["cc -DN=1", "cc -DN=2"][..], "different options"),
        (&["avr-gcc -DN=1"], "select it with --cc"),
        (&["cc 'x"], "unterminated quote"),
    ] {
        assert_result(&create_project(commands), "check -p build src/in.c", INVALID_INPUT, message);
    }
    assert_result(&create_project(&["cc -fwrapv -I../include -DN=3"]), "check --wrapv -p build src/in.c", TRUE, "");
}

#[test]
fn unsupported_targets_are_named() {
    let directory = create_directory(&[("in.c", "int main(void) { return 0; }\n")]);
    for (compiler, message) in [
        ("clang --target=powerpc", "big endian"),
        ("clang --target=i386-linux-gnu -malign-double", "alignment"),
        ("gcc -mcpu=none -mno-such-option", "-mno-such-option"),
        ("no-such-compiler", "cannot run no-such-compiler"),
    ] {
        assert_result(&directory, &format!("check --cc '{compiler}' in.c"), INVALID_INPUT, message);
    }
}

#[test]
fn legacy_c_is_accepted_by_each_compiler() {
    let program = "static count;\nint k(void);\nf(x) { if (x) return; return 1; }\nvoid g(void) { return 1; }\n\
        int h(void) { int *p = 5; long *q = p; void (*r)(int) = k; return undeclared(q); }\n\
        main() { if (count != 1) reach_error(); }\n";
    let directory = create_directory(&[("in.c", program)]);
    for compiler in ["gcc", "clang"] {
        assert_result(&directory, &format!("check --function main --cc {compiler} in.c"), FALSE, "");
    }
}

#[test]
fn verdicts_follow_the_target() {
    for (options, condition) in [
        ("-funsigned-char".to_owned(), "(char)200 > 0"),
        ("-fshort-enums".to_owned(), "sizeof(enum color) == 1"),
        (format!("--cc '{ARM}'"), "(char)200 > 0 && sizeof(long) == 4"),
        (format!("--cc '{MSP430}'"), "65535u + 1 == 0 && sizeof(void *) == 2"),
    ] {
        let directory = create_directory(&[("in.c", &format_assertion("enum color { RED };", condition))]);
        assert_result(&directory, &format!("check {options} in.c"), TRUE, "");
        assert_result(&directory, "check in.c", FALSE, "");
    }
}

#[test]
fn a_rewrite_compiles_only_for_its_target() {
    let program = "enum color { RED } color;\nunsigned f(unsigned n, char step) {\n  unsigned sum = 0;\n\
        for (unsigned i = 0; i < n; i++) sum += 3;\n  return sum + step;\n}\n";
    let directory = create_directory(&[("in.c", program)]);
    for compiler in ["gcc -funsigned-char", "gcc -fshort-enums", ARM, MSP430] {
        assert_result(&directory, &format!("--cc '{compiler}' in.c -o out.c"), 0, "");
        assert!(is_output_accepted(&directory, compiler), "{compiler}");
        assert!(!is_output_accepted(&directory, "gcc"), "{compiler}");
    }
}

#[test]
fn closed_forms_use_the_types_of_a_target_with_16_bit_int() {
    let program = "unsigned long f(unsigned n, unsigned step) {\n  unsigned long sum = 0;\n\
        for (unsigned i = 0; i < n; i++) sum += 70000;\n  return sum;\n}\n\
        long g(int a, int b) {\n  long count = 0;\n  while (a < b) { a++; count += 3; }\n  return count;\n}\n";
    let directory = create_directory(&[("in.c", program)]);
    assert_result(&directory, &format!("--cc '{MSP430}' in.c -o out.c"), 0, "2 closed");
    assert!(is_output_accepted(&directory, MSP430));
    let output = String::from_utf8(directory.read_file("out.c")).unwrap();
    assert!(output.contains("70000L") || output.contains("70000UL"), "{output}");
}

#[test]
fn cbmc_gets_the_target_or_the_verdict_is_unknown() {
    let arm = format!("--cc '{ARM}'");
    let declarations = "float half = 0.5f; struct wide { char c; long long x; }; enum color { RED };";
    for (options, condition, status, text) in [
        (arm.as_str(), "sizeof(struct wide) == 16 && sizeof(long) == 4 && (char)200 > 0", TRUE, "CBMC proves"),
        ("-funsigned-char", "\"\\xff\"[0] == 255", TRUE, "CBMC proves"),
        ("--cc clang -include stdlib.h", "sizeof(long) == 8", TRUE, "CBMC proves"),
        ("-funsigned-char", "(char)200 < 0", FALSE, ""),
        ("-funsigned-char", "'\\xff' == 255", UNKNOWN, "the constant"),
        ("-fshort-enums", "RED == 0", TRUE, "CBMC proves"),
        ("-fshort-enums", "sizeof(enum color) == 1", UNKNOWN, "short enums"),
        (&format!("--cc '{MSP430}'"), "1", UNKNOWN, "16-bit `int`"),
    ] {
        // The floating-point operand makes `check` inconclusive.
        let program = format_assertion(declarations, &format!("half < 1 && {condition}"));
        assert_result(&create_directory(&[("in.c", &program)]), &format!("verify {options} in.c"), status, text);
    }
}
