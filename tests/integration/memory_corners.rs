//! Programs on which a simpler memory model gives a wrong verdict.

use crate::common::TestDirectory;

const TRUE: &[i32] = &[0];
const FALSE: &[i32] = &[10];
const NOT_TRUE: &[i32] = &[10, 20];
const NOT_FALSE: &[i32] = &[0, 20];

#[test]
fn verdicts_agree_with_native_executions() {
    let cases = [
        ("", "char *p = malloc(4); if (!p) assert(errno == ENOMEM); free(p);", TRUE),
        ("", "errno = 0; free(malloc(4)); assert(errno == 0);", FALSE),
        (
            "struct B { char *start, *cursor; };",
            "char d[1] = {0}; struct B b = {d, b.start}; return *b.cursor;",
            NOT_FALSE,
        ),
        ("void hook(void) __attribute__((weak));", "assert(hook);", NOT_TRUE),
        ("extern int w __attribute__((weak));", "return w;", NOT_TRUE),
        ("struct S { int a[1]; } f(void) { return (struct S){{1}}; }", "int *p = f().a; return *p;", FALSE),
        ("struct S { int a[1]; } f(void) { return (struct S){{1}}; }", "assert(f().a[0] == 1);", TRUE),
        ("", "int a[2] = {0}; return *(int *)((char *)a + 1);", NOT_TRUE),
        ("", "int a[2] = {0}; return *(int *)((char *)a + 4);", TRUE),
        ("", "const char *p = \"abc\", *q = \"bc\"; assert(p + 1 != q);", NOT_TRUE),
        ("", "int a[2], b[2]; assert(a + 2 != b);", NOT_TRUE),
        ("", "int a[2], b[2]; assert(a + 1 != b);", TRUE),
        ("", "const int c = 1; goto next; next: *(int *)&c = 2;", FALSE),
        ("", "*(int *)&(const int){1} = 2;", FALSE),
        ("", "char b[8] = \"ab\"; strncpy(b + 2, b, 4);", NOT_TRUE),
        ("struct P { int x, y; };", "int a[3] = {0}; *(struct P *)a = *(struct P *)(a + 1);", FALSE),
        ("char b[2] __attribute__((aligned(65536)));", "assert((unsigned long)b % 65536 == 0);", NOT_FALSE),
        ("", "union { char a; int b; } u = {0}; assert(u.b == 0);", NOT_TRUE),
        (
            "void external(void); static int x; void set(void) { x = 1; }",
            "int a, *p = &a; external(); assert(x == 0);",
            NOT_TRUE,
        ),
        ("", "assert(strcmp(\"a\", \"d\") == -3);", NOT_FALSE),
    ];
    let headers = "#include <assert.h>\n#include <errno.h>\n#include <stdlib.h>\n#include <string.h>\n";
    for (declarations, body, expected) in cases {
        let program = format!("{headers}{declarations}\nint main(void) {{ {body} }}\n");
        let result = TestDirectory::with_files(&[("in.c", program.as_bytes())]).run_unloop(&["check", "in.c"]);
        assert!(
            result.status.is_some_and(|status| expected.contains(&status)),
            "{body}\n{}{}",
            result.get_stdout(),
            result.stderr
        );
    }
}
