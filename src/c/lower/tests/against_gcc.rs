//! Interprets lowered functions, and compares their results with those of the same functions compiled by gcc.

use std::process::Command;

use rustc_hash::FxHashMap;

use super::{find_function, lower_source};
use crate::ir::{Expr, Function, Op, Program, Storage, VarId};

const PRELUDE: &str = r"
typedef unsigned char byte; enum colour { RED, GREEN = 5, BLUE }; enum sign { MINUS = -1 };
struct pair { int a, b; }; union either { char c[8]; long long l; };
int zero, table[5] = { 1, [2] = 7, 8 }; const int limit = 3 * 4; extern int late;
int counter(void) { static int n = 10; return n++; }
int old_style(a, b) char b; { return a - b; }
byte narrow(byte x) { return x + 1; }
int factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }
int late = 9;
";

const BODIES: &[&str] = &[
    "return (-1 < 1u) + 2 * (-1 < 1L) + 4 * (-1 < 0xffffffff) + 8 * (-1 < 4294967295) + 010 * 0b10;",
    r#"return '\377' + '\n' * 3 + '\x41' * 100 + sizeof 'a' + sizeof("ab\0" "c");"#,
    "byte b = 250; b += 10; signed char c = 127; c++; _Bool t = 256; t++; short s = 70000; return b + c * 3 + t + s;",
    "unsigned u = 1; u -= 2; u >>= 4; int i = -7; i /= 2u; return u + (long long)i + -7 / 2 + -7 % 2 + ~(byte)1;",
    "enum colour c = RED; enum sign s = 0; return (c - 1 == -1) + 2 * (s - 1 > 0) + BLUE * 4;",
    "int a[3][4]; int (*p)[2]; typeof(a[0]) row; return sizeof a + sizeof *p * 100 + sizeof row * 1000;",
    "return sizeof(struct pair) + 100 * sizeof(union either[2]) + 10000 * sizeof(int *(*[3])(void));",
    "int i = 5, j = i++; int k = --i; j += (i = 2, i + 1); return i * 100 + j * 10 + k;",
    "int x = 0, y = 0; if (x++ && y++) x = 9; if (x || y++) y += 2; int z = !(x-- && ++y); return x + y * 10 + z;",
    "int x = 1, y = 1; long long r = x ? y++ - 2 : 1u; x ? (void)0 : (void)y++; return r + y;",
    "int s = 0; for (int i = 0; i < 10; i++) { if (i == 2) continue; if (i == 7) break; s += i; } return s;",
    "int i = 0, s = 0; do { if (++i & 1) continue; s += i; } while (i < 7); while (i--) s++; do s++; while (0); return s;",
    "int s = 0; for (int i = 0; i < 9; i++) switch (i) { case 1: s++; default: s += 10; break; case 3 ... 5: continue;
        case 7: switch (s) { default: break; } s *= 2; } return s;",
    "int n = 5, s = 0; switch (n % 2) { case 0: do { s++; case 1: s += 3; } while ((n -= 2) > 0); } return s;",
    "int i = 0; again: if (++i < 5) goto again; goto out; i = 0; out: return i;",
    "int x = 1; { int x = 2; { typedef char x; x y = 3; zero += y; } zero += x; } { extern int late; x += late; }
        return x + zero;",
    "int m[][3] = { { 1 }, 2, 3, 4, { 5, 6 } }, s = 0; for (int i = 0; i < 3; i++) for (byte j = 0; j < 3; j++)
        s = s * 3 + m[i][j]; return s + sizeof m;",
    r#"char t[] = "hi", u[2][3] = { "a", "bcd" }; return t[1] + t[2] + u[0][1] + u[1][2] * 7 + 1[t] + *t + sizeof t;"#,
    "int n = 3, v[n][n + 1]; n = 0; v[2][3] = 4; v[1][0] = 5; v[2][3] *= v[1][0]; return v[2][3] + sizeof v + sizeof *v;",
    "int x = 1, a[2] = { 0 }; int *p = &x, *q = a; *p += 2; p[0]++; q[1] = *p; (*q)--; return x + a[1] * 10 + a[0];",
    "int x = ({ int t = 3; for (;;) if (t++ > 5) break; t * 2; }); return x + __builtin_expect(x, 0);",
    "struct { byte b; struct pair in; int row[3]; } s = { 255, { .b = 4 }, { 7 } }; static struct pair t = { 2 };
        s.b += 3; s.row[s.b] = t.a++; { struct pair s = { .a = 5 }; t.b = s.a + s.b; }
        return s.b + s.in.a * 3 + s.in.b * 10 + s.row[0] * 100 + s.row[1] + s.row[2] * 1000 + t.a * t.b * 10000;",
    "counter(); int c = counter(); return c + old_style(1, 300) + narrow(511) + factorial(5);",
    "return table[0] + table[1] + table[2] * 10 + table[3] * 100 + table[4] + limit;",
    "int a[4] = { 3, 2, 1 }, i = 0; while (i < 4 && a[i]) i++; a[i]++; int j = a[0]--; return i + j * 10 + a[0] + a[3];",
];

/// Maps a variable and an element index to its value. A scalar has only index 0.
type ElementValues = FxHashMap<(VarId, i128), i128>;

fn interpret_function(
    program: &Program,
    function: &Function,
    arguments: Vec<i128>,
    statics: &mut ElementValues,
) -> Option<i128> {
    let mut local_values: ElementValues =
        function.parameters.iter().map(|&parameter| (parameter, 0)).zip(arguments).collect();
    let mut node = function.entry;
    while node != function.exit {
        let read_element = |variable, index: i128| match &program.get_variable(variable).storage {
            Storage::Static { initial, .. } => {
                *statics.get(&(variable, index)).or(initial.as_ref().unwrap().get(index as usize)).unwrap_or(&0)
            }
            _ => local_values[&(variable, index)],
        };
        let evaluate = |value: &Expr| value.compute_value(false, &|variable| read_element(variable, 0)).unwrap();
        let is_taken = |op: &Op| !matches!(op, Op::Branch(condition, truth) if (evaluate(condition) != 0) != *truth);
        let edge = function.edges[node].iter().find(|edge| is_taken(&edge.op)).unwrap();
        let writes = match &edge.op {
            Op::Skip | Op::Jump(_) | Op::Branch(..) | Op::Declare(_) => Vec::new(),
            Op::Assign(variable, value) => vec![(*variable, 0, evaluate(value))],
            Op::Load { target, array, index } => vec![(*target, 0, read_element(*array, evaluate(index)))],
            Op::Store { array, index, value } => vec![(*array, evaluate(index), evaluate(value))],
            Op::Clear(array) => {
                let length = evaluate(program.get_variable(*array).length.as_ref().unwrap());
                (0..length).map(|index| (*array, index, 0)).collect()
            }
            Op::Call { function, arguments, result } => {
                let arguments = arguments.iter().map(evaluate).collect();
                let value = interpret_function(program, &program.functions[*function], arguments, statics);
                result.zip(value).map(|(result, value)| (result, 0, value)).into_iter().collect()
            }
            other => panic!("{} has {other:?}", function.name),
        };
        for (variable, index, value) in writes {
            let is_static = matches!(program.get_variable(variable).storage, Storage::Static { .. });
            if is_static { &mut *statics } else { &mut local_values }.insert((variable, index), value);
        }
        node = edge.target;
    }
    local_values.get(&(function.result?, 0)).copied()
}

#[test]
fn lowered_functions_match_gcc_results() {
    let cases = BODIES.iter().enumerate();
    let functions: String = cases.clone().map(|(i, body)| format!("long long case{i}(void) {{ {body} }}\n")).collect();
    let calls: String = cases.clone().map(|(i, _)| format!(r#"printf("%lld\n", case{i}());"#)).collect();
    let text = format!("#include <stdio.h>\n{PRELUDE}{functions}int main(void) {{ {calls} }}\n");

    let directory = tempfile::tempdir().unwrap();
    let (source, binary) = (directory.path().join("cases.c"), directory.path().join("cases"));
    std::fs::write(&source, &text).unwrap();
    let mut gcc = Command::new("gcc");
    assert!(gcc.args(["-w", "-std=gnu11", "-fsigned-char", "-o"]).args([&binary, &source]).status().unwrap().success());
    let output = String::from_utf8(Command::new(binary).output().unwrap().stdout).unwrap();
    let expected: Vec<i128> = output.lines().map(|line| line.parse().unwrap()).collect();

    let (unit, mut statics) = (lower_source(&text), ElementValues::default());
    for (i, body) in cases {
        let result =
            interpret_function(&unit.program, find_function(&unit, &format!("case{i}")), Vec::new(), &mut statics);
        assert_eq!(result, Some(expected[i]), "{body}");
    }
}
