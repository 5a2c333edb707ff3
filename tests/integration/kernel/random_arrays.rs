//! Random array programs against their exhaustive execution. `--nocapture` shows the counts.

use fastrand::Rng;
use itertools::Itertools;
use unloop::Property;
use unloop::internals::machine::{Code, InputList, Machine, Outcome};
use unloop::internals::run_isolated;

use super::AnalyzedProgram;
use crate::common::get_seed_range;

const MAX_SIZE: usize = 4;

/// Each loop body, with a property of its result at the index `i`. Later loops may invalidate it.
const KERNELS: [(&str, &str); 12] = [
    ("b[i] = a[i];", "b[i] == a[i]"),
    ("b[i] = a[n - 1 - i];", "b[n - 1 - i] == a[i]"),
    ("b[i] = 2 * i + 1;", "b[i] > 2 * i"),
    ("b[i] += a[i];", "b[i] >= a[i]"),
    ("if (a[i] == 1) b[i] = 5;", "a[i] != 1 || b[i] == 5"),
    ("if (i > 0) b[i] = b[i - 1] + 1;", "b[i] == i"),
    ("if (a[i] > x) x = a[i];", "a[i] <= x"),
    ("x += a[i];", "x <= 2 * n"),
    ("x += a[i]; y += a[n - 1 - i] & 0;", "x >= y"),
    ("if (a[i] == 2) break; b[i] = 1;", "b[i] == 0 || a[i] < 2"),
    ("x |= a[i] ^ b[i];", "x != 0 || a[i] == b[i]"),
    ("for (int j = 0; j < i; j++) if (a[j] == a[i]) y = 1;", "y || i == 0 || a[i] != a[i - 1]"),
];

const HEADERS: [&str; 8] = [
    "i = 0; i < n; i++",
    "i = 0; i < n; i++",
    "i = 0; i != n; i++",
    "i = n - 1; i >= 0; i--",
    "i = 1; i < n; i++",
    "i = 0; i < n - 1; i++",
    "i = 0; i < n; i += 2",
    "i = 0; i < n / 2; i++",
];

fn generate_program(random: &mut Rng) -> String {
    let kernels = (0..random.usize(1..=2)).map(|_| random.choice(KERNELS).unwrap()).collect_vec();
    let loops =
        kernels.iter().map(|(body, _)| format!("for ({}) {{ {body} }}", random.choice(HEADERS).unwrap())).join("\n");
    let (header, property) = (random.choice(HEADERS).unwrap(), random.choice(&kernels).unwrap().1);
    format!(
        "int main(void) {{ int i, x = 0, y = 0, n = any(); if (n < 1 || n > {MAX_SIZE}) return 0; int a[n], b[n];
        for (i = 0; i < n; i++) {{ a[i] = any(); b[i] = 0; if (a[i] < 0 || a[i] > 2) return 0; }}
        {loops}
        for ({header}) if (!({property})) reach_error(); }}"
    )
}

fn can_fail(program: &AnalyzedProgram) -> bool {
    let code = Code::new(&program.memory_program, program.property).unwrap();
    let mut inputs = (1..=MAX_SIZE).flat_map(|size| {
        let elements = std::iter::repeat_n(0..=2, size).multi_cartesian_product();
        elements.map(move |elements| [vec![size as i128], elements].concat())
    });
    inputs.any(|inputs| matches!(Machine::new(&code).run_until(5000, &mut InputList(&inputs)), Outcome::Failed(_)))
}

#[test]
fn only_array_programs_without_a_failing_execution_are_proved() {
    let check_program = |seed: u64| {
        let text = generate_program(&mut Rng::with_seed(seed));
        let program = AnalyzedProgram::new(&text, Property::UnreachCall, false);
        let (is_proved, is_safe) = (program.check_certificates(&program.certificates).is_ok(), !can_fail(&program));
        assert!(is_safe || !is_proved, "seed {seed}: the kernel accepts a proof of {text}");
        (is_safe, is_proved)
    };
    let results = get_seed_range(12).map(|seed| run_isolated(|| check_program(seed))).collect_vec();
    let [safe_count, proved_count] = [|result: &&(bool, bool)| result.0, |result: &&(bool, bool)| result.1]
        .map(|is_counted| results.iter().filter(is_counted).count());
    println!("{} programs, {safe_count} safe, {proved_count} proved", results.len());
    assert!(safe_count < results.len() && 2 * proved_count > safe_count, "{results:?}");
}
