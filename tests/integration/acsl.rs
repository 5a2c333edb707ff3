//! `unloop annotate --to acsl`, checked by the real Frama-C.

use crate::common::{CommandOutput, TestDirectory};

const PRELUDE: &str = "\
extern void abort(void);
extern int __VERIFIER_nondet_int(void);
void reach_error(void) { abort(); }
void assume(int condition) { if (!condition) abort(); }
void check(int condition) { if (!condition) { ERROR: reach_error(); } }
";

const SCALAR_PROGRAM: &str = "\
#define LIMIT 1000
int main(void) {
  int count = __VERIFIER_nondet_int(), sum = 0;
  assume(0 <= count && count <= LIMIT);
  for (int i = 0; i < count; i++)
    sum += 2;
  check(sum == 2 * count);
}
";

const CALLEE_PROGRAM: &str = "\
static int count_down(int start) {
  int steps = 0;
  while (start > 0) {
    start--;
    steps++;
  }
  return steps;
}
int main(void) {
  int count = __VERIFIER_nondet_int();
  assume(count >= 0);
  check(count_down(count) == count);
}
";

const BUFFER_PROGRAM: &str = "\
int __VERIFIER_nondet_int(void);
static void clear(char *bytes, int count) {
  for (int i = 0; i < count; i++)
    bytes[i] = 0;
}
int main(void) {
  char buffer[64];
  int count = __VERIFIER_nondet_int();
  if (count < 0 || count > 64) return 0;
  clear(buffer, count);
}
";

struct Annotated {
    directory: TestDirectory,
    text: String,
    summary: String,
}

fn annotate_program(program: &str, options: &[&str]) -> Annotated {
    let directory = TestDirectory::with_files(&[("in.c", program.as_bytes())]);
    let output = directory.run_unloop(&[&["annotate", "--to", "acsl", "--in-place", "in.c"], options].concat());
    let text = String::from_utf8(directory.read_file("in.c")).unwrap();
    Annotated { directory, text, summary: output.assert_success().stderr }
}

impl Annotated {
    /// Runs the command of the summary, and returns whether WP proves all goals.
    #[track_caller]
    fn is_proved(&self, options: &str) -> bool {
        let command = self.summary.lines().last().unwrap().strip_prefix("  frama-c").expect(&self.summary);
        let command = format!("frama-c -wp-par 1 {options} {command}");
        let output = CommandOutput::from_command(self.directory.build_command("sh").args(["-c", &command]));
        let report = output.get_stdout();
        let counts = report.lines().find_map(|line| line.strip_prefix("[wp] Proved goals:")?.split_once('/'));
        let (proved_count, count) = counts.unwrap_or_else(|| panic!("{}{report}{}", self.text, output.stderr));
        assert_eq!(output.status == Some(0), proved_count.trim() == count.trim(), "{report}");
        output.status == Some(0)
    }
}

/// Requires that WP proves `program`, and that it rejects the same contracts once `correct` is replaced by `buggy`.
#[track_caller]
fn check_proof(program: &str, options: &[&str], [correct, buggy]: [&str; 2]) -> String {
    let annotated = annotate_program(program, options);
    assert!(annotated.is_proved("-wp-timeout 60"), "{}", annotated.text);
    let repeated = annotate_program(&annotated.text, options);
    assert_eq!((&repeated.text, repeated.summary.lines().last()), (&annotated.text, annotated.summary.lines().last()));
    assert_eq!(remove_annotations(&annotated.text), remove_annotations(program));
    let variant = annotate_program(&annotated.text.replace(correct, buggy), options);
    assert!(!variant.is_proved("-wp-timeout 1"), "{}", variant.text);
    annotated.text
}

/// Returns the words of `text` outside ACSL comments.
fn remove_annotations(text: &str) -> Vec<String> {
    let code: String = text.split("/*@").map(|part| part.split_once("*/").map_or(part, |(_, code)| code)).collect();
    code.split_whitespace().map(str::to_owned).collect()
}

#[test]
fn wp_proves_scalar_loop_through_wrapper_contracts() {
    let program = PRELUDE.to_owned() + SCALAR_PROGRAM;
    let text = check_proof(&program, &["--property", "unreach-call"], ["sum == 2 * count)", "sum != 8)"]);
    for clause in ["requires \\false;", "requires condition != 0;", "ensures condition != 0;", "loop assigns"] {
        assert!(text.contains(clause), "{clause} is missing in {text}");
    }
}

#[test]
fn wp_proves_loop_of_inlined_callee() {
    check_proof(
        &(PRELUDE.to_owned() + CALLEE_PROGRAM),
        &["--property", "unreach-call"],
        ["count >= 0)", "count >= -1)"],
    );
}

#[test]
fn wp_proves_buffer_accesses() {
    check_proof(BUFFER_PROGRAM, &[], ["count > 64", "count > 65"]);
}

#[test]
fn wp_proves_each_function_against_its_contract() {
    let text = check_proof(BUFFER_PROGRAM, &["--function-contracts"], ["count > 64", "count > 65"]);
    assert!(text.contains("requires \\valid(bytes + (0 .. count - 1));"), "{text}");
    assert!(text.contains("assigns bytes[0 .. count - 1];"), "{text}");
}

#[test]
fn error_label_is_proof_goal() {
    let program = "int main(int count) {\n  if (count == 3) {\n  ERROR:\n    return 1;\n  }\n}\n";
    assert!(!annotate_program(program, &[]).is_proved("-wp-timeout 1"));
}

#[test]
fn summary_has_no_command_if_violation_is_no_proof_goal() {
    let cases = [
        ("int main(int count) { again: if (count-- > 0) goto again; }", "`goto`"),
        ("int main(void) { reach_error(); }", "`reach_error` has no declaration"),
        ("/*@ assigns \\nothing; */ void reach_error(void);\nint main(void) { reach_error(); }", "requires \\false"),
        ("void reach_error(void) {}\nint main(void) { void (*call)(void) = reach_error; call(); }", "address"),
        ("int main(void) { unsigned word = 0; *(unsigned char *)&word = 1; return word; }", "another type"),
        ("int main(void) { int word = 0; void *p = &word; char *q = p; return *q; }", "another type"),
        ("int main(void) { union { int word; char bytes[4]; } u; u.bytes[0] = 1; return u.word; }", "another type"),
        ("int depth;\nint main(void) { return depth++ ? 0 : main(); }", "calls the entry function `main`"),
    ];
    for (program, expected) in cases {
        let Annotated { summary, .. } = annotate_program(program, &["--property", "unreach-call"]);
        assert!(summary.contains(expected) && !summary.contains("frama-c"), "{summary}");
    }
}

#[test]
fn library_function_without_precondition_prevents_a_memory_safety_proof() {
    let program = "char *strncpy(char *to, const char *from, unsigned long n);
        int main(void) { char name[4]; strncpy(name, \"abcdefgh\", 8); }";
    let Annotated { summary, .. } = annotate_program(program, &["--property", "valid-memsafety"]);
    assert!(summary.contains("requires valid pointers") && !summary.contains("frama-c"), "{summary}");
}

#[test]
fn wp_does_not_assume_that_a_parameter_differs_from_a_global() {
    let program = "void reach_error(void);\nint flag;
        void set(int *p) { flag = 0; *p = 1; if (flag) reach_error(); }
        void (*callback)(int *) = set;\nint main(void) { set(&flag); }";
    assert!(!annotate_program(program, &["--property", "unreach-call"]).is_proved("-wp-timeout 1"));
}

#[test]
fn wp_proves_checks_in_inlined_and_uncalled_functions() {
    let functions = "void unused(void) { check(0); }\n\
        void count_to(int count) {\n  int i = 0;\n  while (i < count) i++;\n  check(i == count);\n}\n\
        int main(void) {\n  int count = __VERIFIER_nondet_int();\n  assume(count >= 0);\n  count_to(count);\n}\n";
    check_proof(&(PRELUDE.to_owned() + functions), &["--property", "unreach-call"], ["count >= 0)", "count >= -1)"]);
}

#[test]
fn wp_proves_program_with_check_in_dead_code() {
    let main = "int main(void) {\n  int level = 0;\n  while (1) check(level == 0);\n  check(0);\n}\n";
    let text = check_proof(&(PRELUDE.to_owned() + main), &["--property", "unreach-call"], ["level == 0", "level == 1"]);
    assert!(text.contains("assert \\false;") && !text.contains("requires"), "{text}");
}

#[test]
fn wp_proves_parity_across_unsigned_wrap_around() {
    for type_name in ["unsigned", "unsigned long long"] {
        let main = format!(
            "int main(void) {{\n  {type_name} sum = 0;\n  while (__VERIFIER_nondet_int()) sum += 2;\n  check(sum % 2 == 0);\n}}\n"
        );
        check_proof(&(PRELUDE.to_owned() + &main), &["--property", "unreach-call"], ["sum += 2", "sum += 3"]);
    }
}

#[test]
fn wp_proves_frame_of_two_dimensional_array() {
    let program = "int grid[8][4];\nint main(void) {\n  for (int i = 0; i < 8; i++) grid[i][3] = i;\n}\n";
    let text = check_proof(program, &[], ["grid[i][3]", "grid[i][4]"]);
    assert!(text.contains("grid[0 .. 7][..]"), "{text}");
}

#[test]
fn wp_checks_function_that_frama_c_cannot_inline() {
    let functions = "void outer(void);\nvoid inner(void) { int level = 1; check(level == 1); }\n\
        int main(void) { outer(); }\nvoid outer(void) { inner(); }\n";
    check_proof(&(PRELUDE.to_owned() + functions), &["--property", "unreach-call"], ["level == 1", "level == 2"]);
}
