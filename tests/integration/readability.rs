//! Rewrites use the conjuncts, names and arithmetic that a programmer would write.

use crate::common::TestDirectory;

/// Returns the rewritten body of `main`.
fn rewrite_main(definitions: &str, body: &str) -> String {
    let declarations = "void reach_error(void);\nunsigned char __VERIFIER_nondet_uchar(void);\n";
    let program = format!("{declarations}{definitions}int main(void) {{\n{body}}}\n");
    let directory = TestDirectory::with_files(&[("in.c", program.as_bytes())]);
    let text = directory.run_unloop(&["--property", "unreach-call", "in.c"]).assert_success().get_stdout();
    text.split_once("int main(void) {").unwrap().1.to_owned()
}

#[test]
fn invariant_has_flag_implication_and_macro_names() {
    let body = "  unsigned char flags = 0; _Bool motor_on = 0; int heat = 0;
  while (__VERIFIER_nondet_uchar()) {
    unsigned char command = __VERIFIER_nondet_uchar();
    if (command == 1 && flags < FAULT) motor_on = 1;
    else if (command == 2) { flags = __VERIFIER_nondet_uchar(); motor_on = 0; }
    if (motor_on && heat < LIMIT) heat++; else if (heat > 0) heat--;
    if ((motor_on && flags >= FAULT) || heat > LIMIT) reach_error();
  }
";
    let text = rewrite_main("#define FAULT 0x80\n#define LIMIT 100\n", body);
    let assumptions: Vec<_> = text.lines().filter_map(|line| line.trim().strip_suffix(" abort();")).collect();
    assert_eq!(assumptions, ["if (!(heat <= LIMIT))", "if (!(motor_on == 0 || flags < FAULT))"], "{text}");
}

#[test]
fn closed_form_omits_conditions_that_entry_invariant_decides() {
    let body = "  int n = __VERIFIER_nondet_uchar() % 100, x = 0, y = 0;
  while (x < 100) { if (x < n) x++; else { x += 2; y++; } }
  if (y == 17) reach_error();
";
    let text = rewrite_main("", body);
    assert!(text.contains("y = (99 - n) / 2 + 1;") && !text.contains('?'), "{text}");
}

#[test]
fn closed_form_divides_non_negative_dividend() {
    let body = "  int x = __VERIFIER_nondet_uchar() % 100, steps = 0;
  while (x < 99) { x += 2; steps++; }
  if (steps == 17) reach_error();
";
    let text = rewrite_main("", body);
    assert!(text.contains("steps = 50 - (x + 1) / 2;"), "{text}");
}
