//! Several C files as one program: `check`, `verify` and the rewrite.

use crate::common::{CommandOutput, TestDirectory};

const SHARED_HEADER: &str = "\
#include <assert.h>
typedef struct { int x; } point;
enum { RED, BLACK };
static inline int next_ticket(void) { static int ticket; return ++ticket; }
inline int twice(int value) { return 2 * value; }
int get_other(void);
";

fn create_files(files: &[(&str, &str)]) -> TestDirectory {
    TestDirectory::with_files(&Vec::from_iter(files.iter().map(|(name, text)| (*name, text.as_bytes()))))
}

fn run_command(directory: &TestDirectory, command_line: &str) -> CommandOutput {
    directory.run_unloop(&Vec::from_iter(command_line.split(' ')))
}

/// Returns a directory with `a.c` and `b.c`, in which line 1 includes `SHARED_HEADER`.
fn create_pair(first: &str, second: &str) -> TestDirectory {
    let [first, second] = [first, second].map(|text| format!("#include \"shared.h\"\n{text}\n"));
    create_files(&[("shared.h", SHARED_HEADER), ("a.c", &first), ("b.c", &second)])
}

#[test]
fn linked_program_computes_the_same_value_as_with_gcc() {
    // The declarations of `a.c`, an expression in `a.c`, and the text of `b.c`.
    let cases = [
        (
            "static int count = 5; typedef char T; enum { K = 1 };",
            "count + sizeof(T) + K + BLACK + get_other()",
            "static int count = 20; typedef long T; enum { K = 3, ERROR };
             int get_other(void) { struct { int count; } s = { .count = K }; goto count; count: { int count = 9; s.count += count; }
               return s.count + count + sizeof(T); }",
        ),
        (
            "extern inline int twice(int); int shared;",
            "next_ticket() + 10 * get_other() + shared",
            "int shared = 3; int get_other(void) { next_ticket(); return twice(next_ticket()); }",
        ),
        (
            "struct s { int a; }; static struct s v = {1}; __attribute__((weak)) int get_other(void) { return 1; }",
            "v.a + get_other()",
            "struct s { char b; long a; }; static struct s v = {2, 30}; int get_other(void) { return v.a + v.b; }",
        ),
        (
            "static int helper(void) { return 1; } int late = 40;",
            "helper() + get_other()",
            "static int helper(void) { return 7; } int get_other(void) { extern int late; return helper() + late; }",
        ),
        (
            "static int table[] = {1, 2}; enum { N = sizeof table };",
            "N + get_other()",
            "static int table[] = {1, 2, 3}; enum { N = sizeof table }; int get_other(void) { return N; }",
        ),
    ];
    for (declarations, expression, second) in cases {
        let first = format!(
            "{declarations}\nint main(void) {{ int value = {expression};\n#ifdef VALUE\nassert(value == VALUE);\n#endif\nreturn value; }}"
        );
        let directory = create_pair(&first, second);
        CommandOutput::from_command(directory.build_command("gcc").args(["-fcommon", "a.c", "b.c"])).assert_success();
        let value =
            CommandOutput::from_command(&mut directory.build_command(directory.get_path("a.out"))).status.unwrap();
        for (files, value, expected) in [("a.c b.c", value, 0), ("b.c a.c", value + 1, 10)] {
            let output = run_command(&directory, &format!("check --function main -DVALUE={value} {files}"));
            assert_eq!(output.status, Some(expected), "{expression}: {}{}", output.get_stdout(), output.stderr);
        }
    }
}

#[test]
fn link_errors_name_both_locations() {
    let cases = [
        ("int get_other(void) { return 1; }", "int get_other(void) { return 2; }", "defined twice"),
        ("extern long x; int main(void) { return x; }", "int x = 1;", "incompatible"),
        (
            "struct s { int a; }; extern struct s x; int main(void) { return x.a; }",
            "struct s { int b; } x;",
            "incompatible",
        ),
        ("extern int x[2 + 1]; int main(void) { return x[0]; }", "int x[4];", "incompatible"),
        ("long get_size(void) { return 1; }", "int main(void) { return get_size(); }", "without a declaration"),
    ];
    for (first, second, cause) in cases {
        let output = run_command(&create_pair(first, second), "check a.c b.c");
        assert_eq!(output.status, Some(1), "{first}");
        assert!(["a.c:2", "b.c:2", cause].iter().all(|part| output.stderr.contains(part)), "{}", output.stderr);
    }
}

#[test]
fn each_function_gets_a_verdict_with_original_names_and_lines() {
    let directory = create_pair(
        "unsigned char __VERIFIER_nondet_uchar(void); int sum(int); static int total;
         void safe(void) { assert(total == 0); }
         void unsafe(void) { sum(__VERIFIER_nondet_uchar()); }",
        "static long total;
         int sum(int n) {
           for (long i = 0; i < n * 100000L; i++)
             total += 2;
           assert(total != 40000000);
           return 0;
         }",
    );
    for command in ["check --invariants", "verify"] {
        let output = run_command(&directory, &format!("{command} --function safe --function unsafe a.c b.c"));
        let report = output.get_stdout();
        assert_eq!(output.status, Some(10), "{report}{}", output.stderr);
        let parts = ["`safe`: true", "fails at b.c:6", "a.c:4: __VERIFIER_nondet_uchar() = 200", "`unsafe`: false"];
        assert!(parts.iter().all(|part| report.contains(part)) && !report.contains("__unloop"), "{report}");
        assert!(report.ends_with("Verdict: false\n"));
    }
}

#[test]
fn cbmc_reads_the_linked_program() {
    let first = "unsigned long strlen(const char *); int get_x(point *); static double scale = 0.5;
                 int main(void) { point p = {4}; assert(get_x(&p) * scale == VALUE && strlen(\"ab\") == 7); }";
    let second = "static double scale = 3; int get_x(point *p) { return p->x * scale; }
                  unsigned long strlen(const char *s) { return 7; }";
    let directory = create_pair(first, second);
    assert_eq!(run_command(&directory, "verify --function main -DVALUE=6 a.c b.c").status, Some(0));
    let output = run_command(&directory, "verify --function main -DVALUE=2 a.c b.c");
    assert!(output.status == Some(10) && output.get_stdout().contains("fails at a.c:3"), "{}", output.get_stdout());
}

const LOOP_HEADER: &str = "\
// The header's comment.
static inline unsigned triple(unsigned n) {
  unsigned sum = 0;
  for (unsigned i = 0; i < n; i++) sum += 3;
  return sum;
}
";

fn create_project(library_result: &str) -> TestDirectory {
    let harness = "#include <assert.h>\n#include \"loop.h\"\nunsigned quintuple(unsigned);\n\
                   void harness(unsigned char n) { assert(triple(n) + quintuple(n) == 8 * n); }\n";
    let library = format!(
        "#include \"loop.h\"\nunsigned quintuple(unsigned n) {{\n  unsigned sum = 0;\n  \
         for (unsigned i = 0; i < n; i++) sum += 5;\n  return {library_result}; // The result.\n}}\n"
    );
    create_files(&[("include/loop.h", LOOP_HEADER), ("harness.c", harness), ("src/library.c", &library)])
}

#[test]
fn rewrite_edits_linked_files_and_their_headers() {
    let directory = create_project("sum");
    let command = "--function harness -Iinclude -o out harness.c src/library.c";
    let summary = run_command(&directory, command).assert_success().stderr;
    for (name, kept_text) in
        [("out/include/loop.h", "// The header's comment."), ("out/src/library.c", "// The result.")]
    {
        let text = String::from_utf8(directory.read_file(name)).unwrap();
        assert!(text.contains(kept_text) && !text.contains("for ("), "{summary}{text}");
    }
    run_command(&directory, "check --function harness -Iout/include out/harness.c out/src/library.c").assert_success();

    run_command(&directory, command).assert_success();
    std::fs::write(directory.get_path("out/include/loop.h"), "edited").unwrap();
    assert_eq!(run_command(&directory, command).status, Some(1));
    assert_eq!(directory.read_file("out/include/loop.h"), b"edited");
}

#[test]
fn header_loop_stays_unless_its_only_inclusion_can_be_written() {
    let directory = create_project("sum + triple(0)");
    let output = run_command(&directory, "--explain --function harness -Iinclude -o out harness.c src/library.c");
    assert!(output.stderr.contains("several inclusions"), "{}", output.stderr);
    assert_eq!(directory.read_file("out/include/loop.h"), LOOP_HEADER.as_bytes());
    assert!(run_command(&directory, "--explain -Iinclude harness.c").assert_success().stderr.contains("-o DIR"));
}

#[test]
fn no_output_overwrites_a_linked_file_or_header() {
    let directory = create_project("sum");
    for options in ["--overwrite -o .", "-o out --report include/loop.h", "check --witness include/loop.h"] {
        let output =
            run_command(&directory, &format!("{options} --function harness -Iinclude harness.c src/library.c"));
        assert!(matches!(output.status, Some(1 | 2)), "{options}: {}", output.stderr);
        assert_eq!(directory.read_file("include/loop.h"), LOOP_HEADER.as_bytes());
    }
}
