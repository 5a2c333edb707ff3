//! Checks that rewriting preserves CBMC's verdict for each entry point and property, also when linked with user stubs.

use crate::common::cbmc::SEARCH_PATH;
use crate::common::{CommandOutput, TestDirectory, rewrite_program};

const SAFE: Option<i32> = Some(0);
const UNSAFE: Option<i32> = Some(10);

/// Proving its assertion requires a loop invariant, since its branches are nondeterministic.
const SATURATING_COUNTER: &str = "
int nondet_int(void);
static void count(int limit) {
  int level = 0;
  while (nondet_int()) {
    if (nondet_int()) { if (level < 900) level += 3; } else level = level / 2;
    assert(level <= limit);
  }
}
";

/// The exit status of CBMC, with its default checks, on `program` linked with `library`.
fn run_cbmc(program: &str, library: &str, options: &[&str]) -> Option<i32> {
    let directory = TestDirectory::with_files(&[("out.c", program.as_bytes()), ("library.c", library.as_bytes())]);
    let mut command = directory.build_command("prlimit");
    command.args(["--cpu=60", "--as=4000000000", "cbmc", "out.c", "library.c"]).args(options);
    CommandOutput::from_command(command.env("PATH", &*SEARCH_PATH)).status
}

fn run_bounded_cbmc(program: &str, options: &[&str]) -> Option<i32> {
    run_cbmc(program, "", &[&["--unwind", "20", "--no-unwinding-assertions"], options].concat())
}

/// Fails unless CBMC proves `program` with one unwinding of each loop.
#[track_caller]
fn assert_proved(program: &str, library: &str, options: &[&str]) {
    assert_eq!(run_cbmc(program, library, &[&["--unwind", "2"], options].concat()), SAFE, "{program}");
}

fn run_check(program: &str, options: &[&str]) -> CommandOutput {
    TestDirectory::with_files(&[("in.c", program.as_bytes())]).run_unloop(&[&["check", "in.c"], options].concat())
}

fn build_counter_program(declarations: &str, main_body: &str) -> String {
    format!("#include <assert.h>\n{SATURATING_COUNTER}{declarations}\nint main(void) {{ {main_body} return 0; }}\n")
}

#[test]
fn uncalled_function_preserves_its_verdict() {
    for storage_class in ["static", ""] {
        let program =
            build_counter_program(&format!("{storage_class} void proof(void) {{ count(5); }}"), "count(902);");
        let output = rewrite_program(&program, &[]).get_stdout();
        assert_eq!(run_bounded_cbmc(&output, &["--function", "proof"]), UNSAFE, "{output}");
        assert_proved(&rewrite_program(&program, &["--function", "main"]).get_stdout(), "", &[]);
    }
}

#[test]
fn check_reports_unproved_harness() {
    let program = build_counter_program("static void proof() { count(5); }", "count(902);");
    let result = run_check(&program, &[]);
    assert_eq!(result.status, Some(20), "{}", result.get_stdout());
    assert!(
        result.get_stdout().contains("`proof` (in.c:11)") && result.get_stdout().contains("--function proof"),
        "{}",
        result.get_stdout()
    );
    assert_eq!(run_check(&program, &["--function", "proof"]).status, UNSAFE);
    assert_eq!(run_check(&program, &["--function", "main"]).status, SAFE);

    let directory = TestDirectory::with_files(&[("in.c", program.as_bytes())]);
    let verified =
        CommandOutput::from_command(directory.build_unloop_command(&["verify", "in.c"]).env("PATH", &*SEARCH_PATH));
    assert_eq!(verified.status, Some(20), "{}", verified.get_stdout());
    assert!(verified.get_stdout().contains("--function proof"), "{}", verified.get_stdout());

    let safe_harness = build_counter_program("void proof(void) { count(1000); }", "count(902);");
    assert_eq!(run_check(&safe_harness, &[]).status, SAFE);
    let with_parameter = build_counter_program("void api(char *unused) { count(5); }", "count(902);");
    assert_eq!(run_check(&with_parameter, &[]).status, SAFE);
}

#[test]
fn the_parameters_of_the_entry_function_are_inputs_and_statics_are_initialized() {
    let program = "#include <assert.h>\nint key = 41;\nvoid probe(int guess) { assert(guess != key + 1); }\n";
    let result = run_check(program, &["--function", "probe"]);
    assert_eq!(result.status, UNSAFE);
    assert!(result.get_stdout().contains("parameter guess = 42"), "{}", result.get_stdout());

    let missing = run_check(program, &["--function", "prob"]);
    assert_eq!(missing.status, Some(1));
    assert!(missing.stderr.contains("`prob` is not defined"), "{}", missing.stderr);
}

#[test]
fn path_termination_avoids_user_defined_abort() {
    let output = rewrite_program(build_counter_program("", "count(902);"), &[]).get_stdout();
    assert!(output.contains("extern void _Exit(int) __attribute__((__noreturn__));"), "{output}");
    assert_proved(&output, "#include <assert.h>\nvoid abort(void) { assert(0); }", &[]);

    let declarations = [
        "enum reaction { resume, abort };",
        "void abort(void) { assert(0); }",
        "#define abort() assert(0)",
        "#include <signal.h>\nstatic void on_abort(int number) {}\nvoid install(int n) { signal(SIGABRT, on_abort); }",
    ];
    for declaration in declarations {
        let output =
            rewrite_program(build_counter_program(declaration, "count(902);"), &["--property", "unreach-call"])
                .get_stdout();
        assert!(output.contains("_Exit(0)"), "{output}");
        assert_proved(&output, "", &[]);
    }
}

#[test]
fn abort_is_declared_noreturn_where_the_input_declares_it_without() {
    let program = format!("void abort(void);\n{}", build_counter_program("", "count(902);"));
    let output = rewrite_program(program, &["--property", "unreach-call"]).get_stdout();
    assert_eq!(output.matches("extern void abort(void) __attribute__((__noreturn__));").count(), 1, "{output}");
}

#[test]
fn cbmc_dialect_uses_builtins_and_defines_cprover_macro() {
    let program = build_counter_program("#ifndef __CPROVER__\n#error not for CBMC\n#endif", "count(902);");
    let output = rewrite_program(program, &["--for", "cbmc"]).get_stdout();
    assert!(output.contains("__CPROVER_assume(0)") && output.contains("__CPROVER_assert("), "{output}");
    assert_proved(&output, "", &[]);
}

#[test]
fn every_property_preserves_assertions() {
    let program = "#include <assert.h>
        int nondet_int(void);
        int main(void) {
          int length = nondet_int(), last = -1;
          if (length < 1 || length > 9) return 0;
          char text[9];
          text[0] = 1;
          for (int i = 0; i < length; i++) { text[i] = 2; last = i; }
          assert(text[0] == EXPECTED);
          return last;
        }";
    for property in ["assertions", "unreach-call", "no-overflow", "valid-memsafety", "termination"] {
        for (value, expected) in [("1", UNSAFE), ("2", SAFE)] {
            let output = rewrite_program(program.replace("EXPECTED", value), &["--property", property]).get_stdout();
            assert_eq!(run_bounded_cbmc(&output, &[]), expected, "{property}\n{output}");
        }
    }
}

#[test]
fn unreach_call_by_name_is_a_usage_error_where_it_ignores_every_check() {
    let program = "#include <assert.h>\nint main(void) {\n  assert(0);\n}\n";
    let result = run_check(program, &["--property", "unreach-call"]);
    assert_eq!(result.status, Some(2));
    assert!(result.stderr.contains("in.c:3") && result.stderr.contains("--property assertions"), "{}", result.stderr);
    assert_eq!(run_check(program, &["--property", "assertions"]).status, UNSAFE);

    let with_error_call =
        "#include <assert.h>\nvoid reach_error(void);\nint main(void) {\n  assert(0);\n  reach_error();\n}\n";
    let result = run_check(with_error_call, &["--property", "unreach-call"]);
    assert_eq!(result.status, SAFE);
    assert!(result.get_stdout().contains("in.c:4: ignored: assertion"), "{}", result.get_stdout());
}

#[test]
fn a_havocked_variable_raises_no_new_alarm() {
    let program = "void reach_error(void) { __CPROVER_assert(0, \"error\"); }
        int nondet_int(void);
        int main(void) {
          TYPE noise = 0;
          int step = 0;
          for (; step < 3000; step++) {
            UPDATE
            if (nondet_int()) noise = noise / 2;
          }
          if (step != 3000) reach_error();
          return noise == 0;
        }";
    for (ty, update) in [("short", "noise++;"), ("short", "--noise;"), ("int", "noise += step * step % 11;")] {
        for options in [&[][..], &["--property", "unreach-call"], &["--property", "assertions"]] {
            let output = rewrite_program(program.replace("TYPE", ty).replace("UPDATE", update), options).get_stdout();
            assert_eq!(run_bounded_cbmc(&output, &[]), SAFE, "{output}");
        }
    }
}

#[test]
fn an_enum_state_machine_is_abstracted_for_signed_and_unsigned_enums() {
    let program = "#include <assert.h>
        int nondet_int(void);
        enum door { CLOSED, OPENING, OPEN };
        int main(void) {
          enum door door = CLOSED;
          for (;;)
            switch (door) {
            case CLOSED: if (nondet_int()) door = OPENING; break;
            case OPENING: door = OPEN; break;
            case OPEN: if (nondet_int()) door = CLOSED; break;
            default: assert(0);
            }
        }";
    assert_proved(&rewrite_program(program, &[]).get_stdout(), "", &[]);
}

#[test]
fn optional_checks_are_neither_lost_nor_added() {
    let build_program = |body: &str| {
        format!(
            "unsigned nondet_uint(void);
            int main(void) {{
              unsigned count = nondet_uint(), credit = 3;
              unsigned char low = 0;
              int balance = 2;
              __CPROVER_assume(count <= 12);
              for (unsigned i = 0; i < count; i++) {{ {body} }}
              return low + balance > 0 && credit > 0;
            }}"
        )
    };
    let cases = [
        ("--unsigned-overflow-check", "credit -= 4; credit += 4;", UNSAFE),
        ("--unsigned-overflow-check", "credit += 4; credit -= 3;", SAFE),
        ("--unsigned-overflow-check", "low--;", UNSAFE),
        ("--unsigned-overflow-check", "low += 100;", SAFE),
        ("--conversion-check", "low += 100;", UNSAFE),
        ("--conversion-check", "low--;", SAFE),
        ("--conversion-check", "balance--; credit = credit + balance - balance;", UNSAFE),
        ("--conversion-check", "low ^= nondet_uint() % 256;", SAFE),
    ];
    for (option, body, expected) in cases {
        let program = build_program(body);
        assert_eq!(run_bounded_cbmc(&program, &[option]), expected, "{option} {body}");
        let output = rewrite_program(&program, &[option]).get_stdout();
        assert_eq!(run_bounded_cbmc(&output, &[option]), expected, "{option}\n{output}");
        assert_eq!(run_check(&program, &[option]).status, expected, "{option} {body}");
    }
}

#[test]
fn check_refutes_the_optional_memory_checks() {
    let leak = "#include <stdlib.h>\nint main(void) { malloc(4); return 0; }";
    assert_eq!(run_check(leak, &["--memory-leak-check"]).status, UNSAFE);
    let overflow = "int main(void) { char text[4]; (void)(text + 9); return 0; }";
    assert_eq!(run_check(overflow, &["--pointer-overflow-check"]).status, UNSAFE);
}

#[test]
fn a_harness_may_include_a_header_before_the_rewritten_file() {
    let header = "#ifndef SUM_H\n#define SUM_H\nint sum(int count);\n#endif\n";
    let program = "#include \"sum.h\"\nint sum(int count) { int i = 0; while (i < count) i++; return i; }\n";
    let harness = "#include \"sum.h\"\n#include \"out.c\"\n";
    let files = [("sum.h", header), ("sum.c", program), ("harness.c", harness)];
    let directory = TestDirectory::with_files(&files.map(|(name, text)| (name, text.as_bytes())));
    directory.run_unloop(&["sum.c", "-o", "out.c"]).assert_success();
    assert_ne!(directory.read_file("out.c"), program.as_bytes());
    CommandOutput::from_command(directory.build_command("gcc").args(["-fsyntax-only", "harness.c"])).assert_success();
}
