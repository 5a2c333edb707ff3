//! Rewrites of whole programs whose loops access integer fields in memory.

use crate::common::cbmc::SEARCH_PATH;
use crate::common::{CommandOutput, TestDirectory, rewrite_program};

const PRELUDE: &str = "#include <assert.h>
#include <stdlib.h>
#include <string.h>
unsigned nondet_unsigned(void);
struct counter { char tag; unsigned count, limit; struct counter *next; };
static void advance(struct counter *counter, unsigned *total) {
  while (counter->count < counter->limit) { counter->count++; *total += 2; }
}
";

/// Rewrites the program whose `main` has `body`. Returns the output, and whether it still has the loop of `advance`.
fn rewrite_main(body: &str, options: &[&str]) -> (String, bool) {
    let program = format!("{PRELUDE}int main(void) {{ unsigned n = nondet_unsigned(), total = 0; {body} }}\n");
    let output = rewrite_program(program, options).assert_success().get_stdout();
    let has_loop = output.contains("while (counter->count < counter->limit)");
    (output, has_loop)
}

fn run_cbmc(program: &str, options: &[&str]) -> Option<i32> {
    let directory = TestDirectory::with_files(&[("out.c", program.as_bytes())]);
    let mut command = directory.build_command("prlimit");
    command
        .args(["--cpu=60", "--as=4000000000", "cbmc", "out.c", "--unwind", "3"])
        .args(options)
        .env("PATH", &*SEARCH_PATH);
    CommandOutput::from_command(&mut command).status
}

#[test]
fn loops_over_fields_are_closed_with_the_same_verdict() {
    let setups = [
        "struct counter object = { .limit = n }, *c = &object;",
        "static struct counter object; struct counter *c = &object; c->limit = n;",
        "struct counter *c = calloc(1, sizeof *c); if (!c) return 0; c->limit = n;",
    ];
    for setup in setups {
        for (condition, expected_status) in [("c->count == n", 0), ("total != 2000000", 10)] {
            let (output, has_loop) =
                rewrite_main(&format!("{setup} advance(c, &total); assert({condition});"), &["--function", "main"]);
            assert!(!has_loop, "{output}");
            assert_eq!(run_cbmc(&output, &[]), Some(expected_status), "{output}");
        }
    }
}

#[test]
fn aliased_paths_denote_one_variable() {
    let body = "struct counter c = { .limit = 300000 }; advance(&c, &c.count); assert(c.count != 300000);";
    let (output, has_loop) = rewrite_main(body, &["--function", "main"]);
    assert!(!has_loop, "{output}");
    assert_eq!(run_cbmc(&output, &["--no-unwinding-assertions"]), Some(10), "{output}");
}

#[test]
fn unresolved_or_invalid_accesses_are_not_promoted() {
    let bodies = [
        "struct counter a = { .limit = n }; advance(&a, n % 2 ? &total : &a.limit);",
        "struct counter a = { .limit = n }, b = a; advance(&a, &total); advance(&b, &total);",
        "struct counter *c = calloc(1, sizeof *c); advance(c, &total);",
        "struct counter *c = calloc(1, 8); if (c) advance(c, &total);",
        "struct counter *c = calloc(1, sizeof *c); if (!c) return 0; if (n == 7) free(c); advance(c, &total);",
        "struct counter a = { .limit = n }; advance(&a, (unsigned *)((char *)&a.count + 1));",
        "static const unsigned constant = 1; struct counter a = { .limit = n }; advance(&a, (unsigned *)&constant);",
        "void register_callback(void (*)(struct counter *, unsigned *)); register_callback(advance);
         struct counter a = { .limit = n }; advance(&a, &total);",
    ];
    for body in bodies {
        let (output, has_loop) = rewrite_main(body, &["--function", "main", "--passes", "split,close,accelerate"]);
        assert!(has_loop, "{output}");
    }
    // Another file may call into a program that is not whole.
    assert!(
        rewrite_main(
            "struct counter a = { .limit = n }; advance(&a, &total);",
            &["--passes", "split,close,accelerate"]
        )
        .1
    );
}

#[test]
fn other_writes_invalidate_a_promoted_field() {
    let body = "struct counter c; c.count = 0; c.limit = 5; memset(&c.limit, 1, sizeof c.limit); advance(&c, &total);
        assert(c.count == 5);";
    let (output, has_loop) = rewrite_main(body, &["--function", "main"]);
    assert!(!has_loop, "{output}");
    assert_eq!(run_cbmc(&output, &["--no-unwinding-assertions"]), Some(10), "{output}");
}
