//! Tests `unloop reflect` by compiling its output with gcc and verifying it with CBMC.

use crate::common::cbmc::{Verdict, compute_verdict};
use crate::common::{CommandOutput, TestDirectory, read_example};

const PRELUDE: &str = "#include <pthread.h>\nvoid reach_error(void);\n";

fn run_reflect(program: &str, options: &[&str]) -> CommandOutput {
    TestDirectory::with_files(&[]).run_unloop_with_stdin(program.as_bytes(), &[&["reflect", "-"], options].concat())
}

/// Runs `unloop reflect` on `program`, and asserts that the output compiles without warnings.
fn reflect_and_compile(program: &str) -> CommandOutput {
    let result = run_reflect(program, &["--property", "unreach-call"]).assert_success();
    let directory = TestDirectory::with_files(&[("out.c", &result.stdout)]);
    CommandOutput::from_command(directory.build_command("gcc").args([
        "-std=c11",
        "-pedantic",
        "-Wall",
        "-Werror",
        "-c",
        "out.c",
    ]))
    .assert_success();
    result
}

/// Builds a program that executes `body` in an unbounded number of threads.
fn build_threaded_program(declarations: &str, body: &str) -> String {
    let main = "int main(void) { pthread_t t; while (1) pthread_create(&t, 0, run, 0); }";
    format!("{PRELUDE}{declarations}\nvoid *run(void *arg) {{ {body} return 0; }}\n{main}\n")
}

#[test]
fn cbmc_proves_safe_programs() {
    let add = "int g; int __VERIFIER_atomic_add(int n) { return g += n; }";
    let tickets =
        build_threaded_program(add, "int c = __VERIFIER_atomic_add(1); __unloop_check_pair(c != __unloop_other(c));");
    let visits =
        "__VERIFIER_atomic_add(1); __VERIFIER_atomic_add(1); if (__VERIFIER_atomic_add(-2) < 0) reach_error();";
    for (program, expected_text) in [
        (read_example("threads/borrow"), "invariant_1(mirror)"),
        (tickets, "(t1, t2)"),
        (build_threaded_program(add, visits), "total_1"),
    ] {
        let result = reflect_and_compile(&program);
        assert!(
            result.stderr.contains("no alarm is expected") && result.get_stdout().contains(expected_text),
            "{}",
            result.get_stdout()
        );
        assert_eq!(compute_verdict(&result.get_stdout()), Verdict::Safe, "{program}");
    }
}

#[test]
fn cbmc_refutes_unsafe_programs() {
    let race = build_threaded_program("int g;", "g = 1; g = 0; if (g) reach_error();");
    let pair = build_threaded_program("int g;", "int c = g; g = c + 1; __unloop_check_pair(c != __unloop_other(c));");
    for program in [read_example("threads/borrow-unsafe"), race, pair] {
        let result = reflect_and_compile(&program);
        assert!(
            result.stderr.contains("an alarm can be trusted")
                && result.get_stdout().contains("an alarm can be trusted")
        );
        assert_eq!(compute_verdict(&result.get_stdout()), Verdict::Unsafe, "{program}");
    }
}

#[test]
fn cbmc_refutes_invalid_invariants() {
    let text = reflect_and_compile(&read_example("threads/borrow")).get_stdout();
    for (original, replacement) in [
        // The initial state violates the invariant.
        ("return shared.lock == 0 && shared.g == 0", "return shared.lock == 0 && shared.g == 1"),
        // A step of the concrete thread does not preserve the invariant.
        ("t1.x >= 2", "t1.x >= 3"),
        // The invariant holds, but does not imply the check.
        ("shared.g >= 0", "1"),
    ] {
        assert!(text.contains(original), "no {original} in:\n{text}");
        assert_eq!(compute_verdict(&text.replace(original, replacement)), Verdict::Unsafe, "{replacement}");
    }
    // Only a mirror step violates this invariant: another thread may increase `g` while `t1` holds the borrowed value.
    let racy = text.replace("t1.x >= 2", "t1.x >= 2 && shared.g == 0");
    assert_eq!(compute_verdict(&racy), Verdict::Unsafe);
    assert_eq!(compute_verdict(&racy.replace("step(&mirror)", "idle")), Verdict::Safe);
}

#[test]
fn updates_of_a_step_are_simultaneous() {
    let swap =
        "__VERIFIER_atomic_begin(); int at = a; a = b; b = at; if (a == b) reach_error(); __VERIFIER_atomic_end();";
    assert_eq!(
        compute_verdict(&reflect_and_compile(&build_threaded_program("int a, b = 1;", swap)).get_stdout()),
        Verdict::Safe
    );
}

#[test]
fn undecided_check_marks_alarm_as_untrusted() {
    let result = reflect_and_compile(&build_threaded_program("float f;", "if (f > 0) reach_error();"));
    assert!(result.stderr.contains("cannot be trusted: 1 check is undecided"), "{}", result.stderr);
    assert_eq!(compute_verdict(&result.get_stdout()), Verdict::Unsafe);
}

#[test]
fn unsupported_program_is_an_error() {
    for (program, message) in [
        (
            build_threaded_program("pthread_rwlock_t l;", "pthread_rwlock_rdlock(&l);"),
            ":4: a call of `pthread_rwlock_rdlock` is not",
        ),
        ("int main(void) { return 0; }".into(), "starts no threads"),
    ] {
        let result = run_reflect(&program, &[]);
        assert_eq!((result.status, result.get_stdout().as_str()), (Some(1), ""));
        assert!(result.stderr.contains(message), "{}", result.stderr);
    }
}

#[test]
fn reflect_writes_output_but_never_overwrites_input() {
    let program = read_example("threads/borrow");
    let directory = TestDirectory::with_files(&[("in.c", program.as_bytes())]);
    let expected_output = directory.run_unloop(&["reflect", "in.c"]).assert_success().stdout;
    directory.run_unloop(&["reflect", "in.c", "-o", "out.c"]).assert_success();
    assert_eq!(directory.read_file("out.c"), expected_output);
    assert_eq!(directory.run_unloop(&["reflect", "in.c", "-o", "in.c"]).status, Some(1));
}

#[test]
fn cbmc_validates_join_handles() {
    for (second_handle, expected) in [("t[1]", Verdict::Safe), ("t[0]", Verdict::Unsafe)] {
        let program = format!(
            "{PRELUDE}int g; void *run(void *arg) {{ __sync_fetch_and_or(&g, 1); return 0; }}\n\
             int main(void) {{ pthread_t t[2]; for (int i = 0; i < 2; i++) pthread_create(&t[i], 0, run, 0);\n\
             pthread_join(t[0], 0); pthread_join({second_handle}, 0); }}\n"
        );
        assert_eq!(compute_verdict(&run_reflect(&program, &[]).assert_success().get_stdout()), expected, "{program}");
    }
}

#[test]
fn library_applies_the_conventions_of_the_property() {
    use unloop::{Alarm, Property, ReflectOptions as Options, Settings, Source, reflect};

    let program = format!(
        "{PRELUDE}void *run(void *arg) {{ return 0; }}\n\
         int main(void) {{ pthread_t t; if (pthread_create(&t, 0, run, 0)) reach_error(); }}\n"
    );
    for (property, expected) in [(Property::UnreachCall, Alarm::Unexpected), (Property::Assertions, Alarm::Real)] {
        let source = Source { path: "in.c".into(), text: program.clone().into() };
        let reflected = reflect(source, &Settings::default(), &Options { property, timeout: None }).unwrap();
        assert_eq!(reflected.alarm, expected);
    }
}
