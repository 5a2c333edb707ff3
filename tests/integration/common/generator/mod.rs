//! Generates seeded random loop programs whose state space is small enough for `outcomes` to explore.

mod idioms;
mod loops;
mod storage;

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::{ILP32_MARKER, outcomes};

const PRELUDE: &str = "\
extern int printf(const char *, ...);
extern void exit(int);
extern void abort(void);
extern void __assert_fail(const char *, const char *, unsigned, const char *);
void reach_error(void) { __assert_fail(\"0\", \"in.c\", 1, \"reach_error\"); }
extern int __VERIFIER_nondet_int(void);
extern _Bool __VERIFIER_nondet_bool(void);
void __VERIFIER_assert(int holds) { if (!holds) reach_error(); }
";
/// Replaced by the assertion once the reachable values of the checked expression are known.
const CHECK_PLACEHOLDER: &str = "CHECK;";
const INPUT_STATEMENT: &str = "n = __VERIFIER_nondet_int();";
/// Enumerates every input value from -4 to 27; the explorer samples only a few values of `__VERIFIER_nondet_int`.
const EXHAUSTIVE_INPUT_STATEMENT: &str =
    "n = -4; for (int bit = 1; bit < 32; bit *= 2) n += bit * __VERIFIER_nondet_bool();";

#[derive(Clone, Copy)]
struct Type {
    name: &'static str,
    min: i128,
    max: i128,
}

const INT: Type = Type { name: "int", min: i32::MIN as i128, max: i32::MAX as i128 };
const UNSIGNED: Type = Type { name: "unsigned", min: 0, max: u32::MAX as i128 };
const TYPES: [Type; 12] = [
    INT,
    INT,
    INT,
    INT,
    UNSIGNED,
    UNSIGNED,
    Type { name: "signed char", min: i8::MIN as i128, max: i8::MAX as i128 },
    Type { name: "unsigned char", min: 0, max: u8::MAX as i128 },
    Type { name: "short", min: i16::MIN as i128, max: i16::MAX as i128 },
    Type { name: "unsigned short", min: 0, max: u16::MAX as i128 },
    Type { name: "long long", min: i64::MIN as i128, max: i64::MAX as i128 },
    Type { name: "unsigned long long", min: 0, max: u64::MAX as i128 },
];

#[derive(Clone)]
struct Variable {
    name: String,
    ty: Type,
    start: i128,
    /// The increment per iteration of a counter, or the typical increment of a data variable.
    stride: i128,
}

impl Variable {
    fn compute_value_after(&self, iterations: i128) -> i128 {
        (self.start + iterations * self.stride).clamp(self.ty.min, self.ty.max)
    }

    /// Casts to the type of `target` where gcc would narrow the computation to that type and miss a signed overflow.
    fn format_operand(&self, target: &Self) -> String {
        let may_hide_overflow = self.ty.min < 0 && self.start.abs() > 1 << 20 && target.ty.max < self.ty.max;
        if may_hide_overflow { format!("({}){}", target.ty.name, self.name) } else { self.name.clone() }
    }

    fn format_increment(&self) -> String {
        match self.stride {
            1 => format!("{}++", self.name),
            -1 => format!("{}--", self.name),
            stride => format!("{} {}= {}", self.name, if stride > 0 { '+' } else { '-' }, stride.abs()),
        }
    }
}

/// Generates a program that prints its final values and has one assertion whose bound is an extremum of the checked
/// value.
pub fn generate_program(seed: u64) -> String {
    let mut generator = Generator::new(Rng::with_seed(seed));
    let body = generator.generate_body();
    let variables = generator.data_variables.iter().chain(&generator.counters);
    let names: Vec<String> = variables.map(|variable| variable.name.clone()).collect();
    let prints: String = names
        .iter()
        .map(|name| format!("  {}\n", format_print_statement(name, &generator.substitute_lvalues(name))))
        .collect();
    let text = generator.assemble_program("", &format!("{body}\n{prints}"));
    let probe_values = parse_probe_values(&outcomes::collect_outcomes(&generator.insert_probe(&text)));
    text.replace(CHECK_PLACEHOLDER, &generator.generate_boundary_check(&probe_values).0)
}

/// A program without undefined behavior, whose executions have been explored exhaustively.
pub struct Task {
    pub text: String,
    pub is_unsafe: bool,
}

pub fn generate_task(seed: u64) -> Task {
    let mut rng = Rng::with_seed(seed);
    loop {
        let mut generator = Generator::new(rng.fork());
        let assumption = format!("  if (n < {} || n > {}) abort();\n", rng.i32(-4..3), rng.i32(12..28));
        let body = generator.generate_body();
        let text = generator.assemble_program(&assumption, &body);
        let Some(outcomes) = outcomes::collect_defined_outcomes(
            &generator.insert_probe(&text).replace(INPUT_STATEMENT, EXHAUSTIVE_INPUT_STATEMENT),
        ) else {
            continue;
        };
        let probe_values = parse_probe_values(&outcomes);
        if !probe_values.is_empty() {
            let (check, is_unsafe) = generator.generate_boundary_check(&probe_values);
            return Task { text: text.replace(CHECK_PLACEHOLDER, &check), is_unsafe };
        }
    }
}

/// Returns a `printf` statement that prints `label` and the integer expression `value`, of any type.
fn format_print_statement(label: &str, value: &str) -> String {
    format!("printf(({value}) < 0 ? \"{label}=%lld \" : \"{label}=%llu \", (long long)({value}));")
}

fn parse_probe_values(outcomes: &BTreeSet<String>) -> BTreeSet<i128> {
    outcomes.iter().filter_map(|outcome| outcome.strip_prefix("exit 9: probe=")?.parse().ok()).collect()
}

#[derive(Default)]
struct Generator {
    rng: Rng,
    is_ilp32: bool,
    data_variables: Vec<Variable>,
    counters: Vec<Variable>,
    /// The lvalue expressions that access each variable, by variable name.
    lvalues: BTreeMap<String, Vec<String>>,
    /// The names of the variables that have a getter function `get_NAME`.
    getters: Vec<String>,
    file_scope: String,
    declarations: String,
    lines: Vec<String>,
    /// The expression that the assertion compares with a bound.
    checked_expression: Option<String>,
}

impl Generator {
    fn new(mut rng: Rng) -> Self {
        Self { is_ilp32: rng.u8(..4) == 0, rng, ..Self::default() }
    }

    fn generate_body(&mut self) -> String {
        if self.rng.bool() {
            self.emit_idiom()
        } else {
            self.emit_random_loops()
        }
        self.checked_expression =
            self.checked_expression.take().map(|checked_expression| self.substitute_lvalues(&checked_expression));
        let statements = self.substitute_lvalues(&self.lines.join("\n"));
        format!("{}{statements}", self.declarations)
    }

    fn assemble_program(&self, assumption: &str, body: &str) -> String {
        let (marker, helpers, file_scope) =
            (if self.is_ilp32 { ILP32_MARKER } else { "" }, idioms::HELPER_FUNCTIONS, &self.file_scope);
        format!(
            "{marker}{PRELUDE}{helpers}{file_scope}\nint main(void) {{\n  int {INPUT_STATEMENT}\n{assumption}{body}\n  return 0;\n}}\n"
        )
    }

    fn select_type(&mut self) -> Type {
        let bits = if self.is_ilp32 { 32 } else { 64 };
        match self.rng.u8(0..if self.is_ilp32 { 4 } else { 14 }) {
            0 => Type { name: "long", min: -(1 << (bits - 1)), max: (1 << (bits - 1)) - 1 },
            1 => Type { name: "unsigned long", min: 0, max: (1 << bits) - 1 },
            _ => self.select_element(&TYPES),
        }
    }

    /// Returns a `#line` directive with probability 1/8, as in preprocessed files, and an empty string otherwise.
    fn generate_line_marker(&mut self) -> String {
        if self.is_one_in(8) { format!("\n#line {}\n", self.rng.u16(1..900)) } else { String::new() }
    }

    /// Replaces `CHECK_PLACEHOLDER` in `text` by a nondeterministic branch that prints the checked value and exits with
    /// 9.
    fn insert_probe(&self, text: &str) -> String {
        let print = format_print_statement("probe", self.checked_expression.as_ref().unwrap());
        text.replace(CHECK_PLACEHOLDER, &format!("if (__VERIFIER_nondet_bool()) {{ {print} exit(9); }}"))
    }

    /// Returns an assertion whose bound is the minimum or maximum of `probe_values`, and whether one of them violates
    /// it.
    fn generate_boundary_check(&mut self, probe_values: &BTreeSet<i128>) -> (String, bool) {
        let (extremum, comparisons) = if self.rng.bool() {
            (probe_values.last(), ["<=", "<", "!="])
        } else {
            (probe_values.first(), [">=", ">", "!="])
        };
        let (comparison, is_unsafe) = match self.rng.u8(0..8) {
            0..2 if probe_values.len() == 1 => ("==", false),
            0..4 => (comparisons[0], false),
            4 => ("==", probe_values.len() > 1),
            _ => (self.select_element(&comparisons[1..]), extremum.is_some()),
        };
        let checked_expression = self.checked_expression.as_ref().unwrap();
        (
            format!(
                "__VERIFIER_assert(({checked_expression}) {comparison} {});",
                format_literal(*extremum.unwrap_or(&0))
            ),
            is_unsafe,
        )
    }

    fn emit_line(&mut self, depth: usize, line: &str) {
        self.lines.push(format!("{}{line}", "  ".repeat(depth)));
    }

    fn select_data_variable(&mut self) -> Variable {
        self.data_variables[self.rng.usize(..self.data_variables.len())].clone()
    }

    fn select_element<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn is_one_in(&mut self, denominator: u8) -> bool {
        self.rng.u8(..denominator) == 0
    }
}

fn format_literal(value: i128) -> String {
    match value {
        _ if value == i64::MIN.into() => format!("({}LL - 1)", value + 1),
        _ if value > i64::MAX.into() => format!("{value}ULL"),
        _ if value > INT.max && value <= UNSIGNED.max => format!("{value}U"),
        _ => value.to_string(),
    }
}
