//! Loop templates for the advanced rewrite passes; independently generated statements rarely form these patterns.
//!
//! Template placeholders: `$D` is a stride, `$K` a small integer, `$P` a period and `$L` a limit.

use super::{CHECK_PLACEHOLDER, Generator, INT, UNSIGNED, Variable};

pub const HELPER_FUNCTIONS: &str = "\
int total;
int plus(int value, int step) { return value + step; }
int capped(int value, int limit) { if (value < limit) return value + 1; return value; }
void count(int step) { total += step; }
";

/// Each entry is a loop body over `x`, `y`, `z` and the counter `i`, with the expressions that an assertion may check.
const SCALAR_LOOP_BODIES: &[(&str, &[&str])] = &[
    // Periodic paths.
    ("if (i % $P == $K) x += $D; else y += $D;", &["x", "y", "x + y - i"]),
    ("if (i % $P) x++; else y++;", &["x", "x + y - i", "x - y"]),
    ("if (i & 1) x += $D; else x -= $K;", &["x", "x % 2"]),
    ("if (z) x += $D; else y++; z = !z;", &["x", "y", "z", "x - y"]),
    ("z = x; x = y; y = z;", &["x", "x + y", "x - y"]),
    ("z = x; x = y + $K; y = z;", &["x", "x + y", "x - y"]),
    ("if (x < $L) x++; else { x = 0; y++; }", &["x", "y", "x + y"]),
    ("x = (x + 1) % $P; if (x == 0) y += $D;", &["x", "y"]),
    ("switch (z) { case 0: x += $D; z = 1; break; case 1: y++; default: z = 0; }", &["x", "y", "x - y"]),
    // Nondeterministic branches.
    ("if (CHOICE) x += $D; else y += $D;", &["x", "x + y", "x - y"]),
    ("if (CHOICE) x++; else if (CHOICE) y++; else z++;", &["x + y + z - i", "x + y", "z - i"]),
    ("if (CHOICE) { x += 1; y += 2; } else { x += 2; y += 1; }", &["x + y - 3 * i", "x - y", "2 * x - y"]),
    ("if (CHOICE) x += 2 * $K; else x += 4;", &["x % 2", "x & 3", "x"]),
    ("if (CHOICE) { if (x < $L) x++; } else if (x > 0) { x--; y++; }", &["x", "x + y", "x + 2 * y - i"]),
    ("if (CHOICE && x < $L) { x++; y += $D; }", &["x", "y", "y - x"]),
    ("if (CHOICE) x++; else x = y;", &["x", "x - y", "x - i"]),
    // Polynomial and geometric sums.
    ("x += i;", &["x", "2 * x - i * (i - 1)"]),
    ("x += i * i;", &["x", "6 * x - (i - 1) * i * (2 * i - 1)"]),
    ("x += 2 * i + 1; y += n;", &["x - i * i", "y - i * n", "x - y"]),
    ("x += y; y += z; z += 6;", &["x", "z - 6 * i", "y - 3 * i * i"]),
    ("if (CHOICE) { x += 2 * y + 1; y++; }", &["x - y * y", "x"]),
    ("if (CHOICE) { y++; x += n; } else z++;", &["x - y * n", "x + z * n - i * n"]),
    ("if (i < $L) { x = 2 * x + 1; y = 2 * y; }", &["x - y", "x & 1", "y"]),
    // Function calls, and global or static variables.
    ("x = plus(x, $D); count($K);", &["x", "total", "x - total"]),
    ("x = capped(x, $L); y += $D;", &["x", "y - x"]),
    ("if (CHOICE) count(1); else x = plus(x, 1);", &["total + x - i", "total"]),
    ("static int calls = $K; calls += $D; x = calls;", &["x", "x - i"]),
];

/// Loop bodies that write the arrays `p` and `q`.
const ARRAY_FILL_BODIES: &[&str] = &[
    "p[i] = $K;",
    "p[i] = $D * i + $K;",
    "p[i] = x; x += $D;",
    "p[i] = i; q[i] = p[i] + $K;",
    "p[i + 1] = p[i] + $K;",
    "p[i] = $K; p[i + 1] = $K;",
    "p[31 - i] = i;",
    "p[i / 2] = i;",
    "if (i != $L) p[i] = $K;",
    "if (i % $P) p[i] = 1; else q[i] = 1;",
    "p[i] = n; q[i] = n; p[$K] = $K;",
    "p[i] += $D; if (p[i] > x) x = p[i];",
];
const ELEMENT_EXPRESSIONS: &[&str] =
    &["p[i]", "p[i]", "p[i] - i", "q[i] - p[i]", "p[i] + q[i]", "p[i] - x", "p[i + 1]"];

impl Generator {
    pub(super) fn emit_idiom(&mut self) {
        let ty = if self.is_one_in(3) { self.select_type() } else { self.select_element(&[INT, INT, UNSIGNED]) };
        for name in ["x", "y", "z"] {
            let initial_value = self.select_element(&[0, 0, 0, 1, 1, 6]);
            let variable = Variable { name: name.to_owned(), ty, start: initial_value, stride: 1 };
            self.declare_variable(&variable, &initial_value.to_string());
            self.data_variables.push(variable);
        }
        let counter = self.select_element(&[INT, INT, INT, UNSIGNED]).name;
        self.emit_line(1, &format!("{counter} i;"));
        if self.is_one_in(5) { self.emit_fill_and_scan(ty.name) } else { self.emit_scalar_idiom() }
    }

    fn emit_scalar_idiom(&mut self) {
        let (body, expressions) = self.select_element(SCALAR_LOOP_BODIES);
        let bound = if body.contains("CHOICE") {
            self.select_element(&["n + 4", "n + 4", "$L + 9", "n + 4 && CHOICE"])
        } else {
            self.select_element(&["n + 4", "9 * (n + 4)", "100 + $L", "200 && CHOICE"])
        };
        self.checked_expression = Some(self.select_element(expressions).to_owned());
        if self.is_one_in(4) {
            self.emit_counted_loop("again", bound, &format!("{CHECK_PLACEHOLDER} {body}"));
        } else {
            self.emit_counted_loop("again", bound, body);
            self.emit_line(1, CHECK_PLACEHOLDER);
        }
    }

    fn emit_fill_and_scan(&mut self, element_type: &str) {
        self.emit_line(1, &format!("{element_type} p[34] = {{0}}, q[34] = {{0}};"));
        let (bound, fill) = (self.select_element(&["n + 4", "n + 4", "30"]), self.select_element(ARRAY_FILL_BODIES));
        self.emit_counted_loop("fill", bound, fill);
        self.checked_expression = Some(self.select_element(ELEMENT_EXPRESSIONS).to_owned());
        let bound_offset = self.select_element(&["", "", "", " + 1"]);
        self.emit_counted_loop("scan", &format!("{bound}{bound_offset}"), CHECK_PLACEHOLDER);
    }

    fn emit_counted_loop(&mut self, label: &str, bound: &str, body: &str) {
        let body = format!("{body}{}", self.generate_line_marker());
        let template = match self.rng.u8(0..14) {
            0..5 => format!("for (i = 0; i < {bound}; i++) {{ {body} }}"),
            5..8 => format!("i = 0; while (i < {bound}) {{ {body} i++; }}"),
            8 => format!("i = 0; do {{ {body} }} while (++i < {bound});"),
            9 => format!("i = 0; while (1) {{ if (!(i < {bound})) break; {body} i++; }}"),
            10 => format!("i = 0; {label}: if (i < {bound}) {{ {body} i++; goto {label}; }}"),
            11 | 12 => format!(
                "i = 0; goto test_{label}; {label}: {{ {body} }} i++; test_{label}: if (i < {bound}) goto {label};"
            ),
            _ => format!("i = 0; if (CHOICE) goto {label}; while (i < {bound}) {{ {body} {label}: i++; }}"),
        };
        let line = self.instantiate_template(&template.replace("CHOICE", "__VERIFIER_nondet_bool()"));
        self.emit_line(1, &line);
    }

    fn instantiate_template(&mut self, template: &str) -> String {
        let mut segments = template.split('$');
        let mut text = segments.next().unwrap().to_owned();
        for segment in segments {
            let (kind, rest) = segment.split_at(1);
            let value = match kind {
                "D" => self.select_element(&[1, 1, 2, 3, 7, -1, -2]),
                "K" => self.rng.i32(0..4),
                "P" => self.rng.i32(2..5),
                "L" => self.rng.i32(3..24),
                _ => panic!("no placeholder ${kind}"),
            };
            text += &format!("{value}{rest}");
        }
        text
    }
}
