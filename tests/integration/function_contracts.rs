//! `unloop annotate --to cbmc --function-contracts`, checked by the real CBMC.

use crate::common::{CommandOutput, TestDirectory};

const PARSER: &str = "\
#include <stdlib.h>
size_t nondet_size(void);
static void skip_word(const char *text, size_t *start, size_t max)
{
  size_t i = *start + 1;
  while (i < max && text[i] != ' ')
    i++;
  *start = i;
}
int main(void) {
  size_t length = nondet_size(), position = 0;
  if (length > 4096) return 0;
  char *text = malloc(length);
  if (!text) return 0;
  while (position < length)
    skip_word(text, &position, length);
  __CPROVER_assert(position == length, \"consumed\");
  free(text);
}
";

/// Returns the directory with the annotated `in.c`, its text, and the summary.
fn annotate_program(program: &str) -> (TestDirectory, String, String) {
    let directory = TestDirectory::with_files(&[("in.c", program.as_bytes())]);
    let output = directory.run_unloop(&["annotate", "--to", "cbmc", "--function-contracts", "--in-place", "in.c"]);
    let text = String::from_utf8(directory.read_file("in.c")).unwrap();
    (directory, text, output.assert_success().stderr)
}

fn run_commands(directory: &TestDirectory, summary: &str) -> CommandOutput {
    let commands: Vec<_> = summary.lines().filter(|line| line.starts_with("  ")).collect();
    CommandOutput::from_command(directory.build_command("sh").args(["-c", &commands.join("\n")]))
}

#[test]
fn cbmc_proves_parser_one_function_at_a_time() {
    let (directory, text, summary) = annotate_program(PARSER);
    for clause in ["is_fresh(text, max)", "ensures(*start > __CPROVER_old(*start))", "ensures(*start <= max)"] {
        assert!(text.contains(clause), "{clause} is missing in {text}{summary}");
    }
    assert!(summary.contains("--replace-call-with-contract skip_word"), "{summary}");
    let report = run_commands(&directory, &summary).assert_success().get_stdout();
    assert_eq!(report.matches("VERIFICATION SUCCESSFUL").count(), 2, "{report}");
    let (_, repeated_text, repeated_summary) = annotate_program(&text);
    assert_eq!((repeated_text, repeated_summary), (text.clone(), summary));

    let (directory, _, summary) = annotate_program(&text.replace("*start = i;", "*start = i + 1;"));
    assert!(summary.contains("did not prove the postcondition"), "{summary}");
    assert!(run_commands(&directory, &summary).get_stdout().contains("VERIFICATION FAILED"));
}

/// Asserts that the contracts of `program` include `clauses`, that unloop and CBMC prove them, and that a second
/// annotation changes nothing. Then asserts that both reject the annotated text in which `new` replaces `old`.
fn assert_proof_and_mutation(program: &str, clauses: &[&str], [old, new]: [&str; 2]) {
    let (directory, text, summary) = annotate_program(program);
    for clause in clauses {
        assert!(text.contains(clause), "{clause} is missing in {text}{summary}");
    }
    assert!(!summary.contains("did not prove") && !summary.contains("inlined"), "{summary}");
    run_commands(&directory, &summary).assert_success();
    let (_, repeated_text, repeated_summary) = annotate_program(&text);
    assert_eq!((repeated_text, repeated_summary), (text.clone(), summary));

    let (directory, _, summary) = annotate_program(&text.replace(old, new));
    assert!(summary.contains("did not prove"), "{summary}");
    assert!(run_commands(&directory, &summary).get_stdout().contains("VERIFICATION FAILED"), "{summary}");
}

#[test]
fn cbmc_proves_returned_pointer() {
    let program = "\
static const char *skip_space(const char *p, const char *end)
{
  if (p < end && *p == ' ')
    p++;
  return p;
}
int main(void) {
  char text[300];
  const char *word = skip_space(text + 1, text + 300);
  return word < text + 300 && *word == 'x';
}
";
    let clause = "ensures(__CPROVER_pointer_in_range_dfcc(p, __CPROVER_return_value, end))";
    assert_proof_and_mutation(program, &[clause], ["return p;", "return p + 1;"]);
}

#[test]
fn cbmc_proves_pointer_cursor() {
    let program = "\
static void skip_sign(const char **cursor, const char *end)
{
  if (**cursor == '-') ++*cursor;
}
int main(void) {
  char text[300];
  const char *cursor = text;
  skip_sign(&cursor, text + 300);
  return cursor < text + 300 && *cursor == '0';
}
";
    let clause = "ensures(__CPROVER_pointer_in_range_dfcc(__CPROVER_old(*cursor), *cursor, end))";
    assert_proof_and_mutation(program, &[clause], ["++*cursor", "*cursor += 300"]);
}

#[test]
fn cbmc_proves_cursor_with_length() {
    let program = "\
struct cursor { const char *ptr; unsigned len; };
static void skip_sign(struct cursor *input)
{
  if (input->len > 0 && *input->ptr == '-') { input->ptr++; input->len--; }
}
int main(void) {
  char text[300];
  struct cursor input = {text, 300};
  skip_sign(&input);
  return input.len > 0 && input.ptr[input.len - 1] == '0';
}
";
    let clauses = ["is_fresh(input->ptr, input->len)", "pointer_in_range_dfcc(__CPROVER_old(input->ptr), input->ptr,"];
    assert_proof_and_mutation(program, &clauses, ["input->len--;", ""]);
}

const READER: &str = "\
unsigned read_bytes(char *buffer, unsigned size)
  __CPROVER_requires(__CPROVER_is_fresh(buffer, size))
  __CPROVER_assigns(__CPROVER_object_upto(buffer, size))
  __CPROVER_ensures(__CPROVER_return_value <= size);
int main(void) {
  char text[300];
  unsigned count = read_bytes(text, 299);
  text[count] = 0;
}
";

#[test]
fn contract_without_body_is_used_at_calls() {
    assert_proof_and_mutation(READER, &[], ["(text, 299)", "(text, 300)"]);
    let (_, _, summary) = annotate_program(&READER.replace("(text, 299)", "(text + 2, 299)"));
    for expected in ["`read_bytes` has no body", "did not prove that `buffer` is valid"] {
        assert!(summary.contains(expected), "{expected} is missing in {summary}");
    }
}

#[test]
fn commands_use_unmodelled_contract_without_body() {
    let (directory, _, summary) = annotate_program(&READER.replace("<= size", "<= (size & 255)"));
    assert!(summary.contains("the clause on line 4 is not modelled"), "{summary}");
    run_commands(&directory, &summary).assert_success();
}

#[test]
fn summary_reports_unproved_clauses_of_user_contract() {
    let program = "\
int count;
int next(int value) __CPROVER_requires(value < 10) __CPROVER_ensures(__CPROVER_return_value > value)
{ count = 1; return value + 1; }
int main(void) { __CPROVER_assert(next(10) == 11, \"exact\"); }
";
    let (_, text, summary) = annotate_program(program);
    assert_eq!(text, program);
    for expected in ["precondition 1 of `next`", "it may assign `count`", "in.c:4: unloop did not prove a check"] {
        assert!(summary.contains(expected), "{expected} is missing in {summary}");
    }
    assert!(!summary.contains("postcondition"), "{summary}");
}

#[test]
fn summary_explains_each_function_without_contract() {
    let program = "\
int recurse(int depth) { return depth > 0 ? recurse(depth - 1) : 0; }
void advance(int **cursor) { ++*cursor; }
void copy(int *target, int *source) { *target = *source; }
int main(void) { int values[2], *cursor = values, value = 0; advance(&cursor); copy(&value, &value); return recurse(1); }
";
    let (_, text, summary) = annotate_program(program);
    assert_eq!(text, program);
    for expected in ["`recurse` is inlined, since it is recursive", "assigns the pointer `*cursor`", "may overlap"] {
        assert!(summary.contains(expected), "{expected} is missing in {summary}");
    }
}
