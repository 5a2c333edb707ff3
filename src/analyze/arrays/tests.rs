//! Tests of proofs about array elements. Each test has a safe program and an unsafe variant.

use crate::analyze::fixpoint::Options;
use crate::analyze::prove::prove_checks;
use crate::analyze::tactic::SplittingTactic;
use crate::c::{self, Settings, Source};
use crate::ir::{Context, Property};
use crate::kernel::{Obligations, Subject, check_safety};
use crate::smt::Solver;

const PRELUDE: &str = "void abort(void); void reach_error(void) { abort(); } int __VERIFIER_nondet_int(void);
    int any(void) { return __VERIFIER_nondet_int(); } void assume(int holds) { if (!holds) abort(); }
    void verify(int holds) { if (!holds) reach_error(); }\n";

fn is_proved(globals: &str, body: &str) -> bool {
    let text = format!("{PRELUDE}{globals} int main(void) {{ int i, j, n = any(); assume(n > 2); {body} }}\n");
    let source = Source { path: "test.i".into(), text: text.into_bytes() };
    let program = c::read_translation_unit(source, &Settings::default()).expect("the test is valid C").program;
    let context = Context::new(&program, Property::UnreachCall);
    let graph = context.build_graph(program.entry.expect("there is a main"), 1000);
    let proof = prove_checks(&context, &graph, &Options::default(), &mut Solver::new(3, None));
    let (subject, mut tactic) = (Subject::from_program_start(&context, &graph), SplittingTactic { deadline: None });
    if proof.is_complete() {
        assert_eq!(check_safety(&subject, &proof.certificates, &mut Obligations::new(&mut tactic)), Ok(()), "{body}");
    }
    proof.is_complete()
}

/// Asserts that `body` is proved, and that the variant with the first `safe_text` replaced by `unsafe_text` is not.
#[track_caller]
fn assert_only_safe_variant_proved(globals: &str, body: &str, safe_text: &str, unsafe_text: &str) {
    assert!(!is_proved(globals, &body.replacen(safe_text, unsafe_text, 1)), "the unsafe variant is proved");
    assert!(is_proved(globals, body), "the safe program is not proved");
}

#[test]
fn proves_fill_with_function_of_index() {
    let body = "long long a[n]; for (i = 0; i < n; i++) a[i] = 3LL * i + 1;
        for (j = 0; j < n; j++) verify(a[j] == 3LL * j + 1);";
    assert_only_safe_variant_proved("", body, "i < n", "i < n - 1");
}

#[test]
fn proves_descending_partial_fill() {
    let body = "short a[n]; i = n - 1; while (i > 1) a[--i] = 7; for (j = 1; j < n - 1; j++) verify(a[j] == 7);";
    assert_only_safe_variant_proved("", body, "j = 1", "j = 0");
}

#[test]
fn strided_fill_preserves_other_elements() {
    let body = "i = 0; do { a[i] = 1; i += 2; } while (i < 5000);
        for (j = 1; j < 5000; j += 2) verify(a[j] == 0 && a[j - 1] == 1);";
    assert_only_safe_variant_proved("unsigned char a[5000];", body, "i += 2", "i += 1");
}

#[test]
fn proves_shifted_copy() {
    let body = "int a[n], b[n]; for (i = 0; i < n; i++) a[i] = any(); for (i = 1; i < n; i++) b[i - 1] = a[i];
        for (j = 0; j < n - 1; j++) verify(a[j + 1] == b[j]);";
    assert_only_safe_variant_proved("", body, "b[i - 1] = a[i]", "b[i - 1] = a[i - 1]");
}

#[test]
fn proves_reversed_copy() {
    let body = "char a[n], b[n]; for (i = 0; i < n; i++) a[i] = any();
        for (i = n - 1, j = 0; i >= 0; i--, j++) b[j] = a[i];
        for (i = 0; i < n; i++) verify(b[n - 1 - i] == a[i]);";
    assert_only_safe_variant_proved("", body, "b[n - 1 - i]", "b[i]");
}

#[test]
fn element_written_twice_has_last_value() {
    let body = "int a[n], b[n]; for (i = 0; i < n; i++) a[i] = i; j = 0;
        for (i = 0; i < n; i++) { b[j] = a[i]; j += 1; } for (i = 0; i < j || i < 1; i++) verify(b[i] == i);";
    assert_only_safe_variant_proved("", body, "j += 1", "j += 0");
}

#[test]
fn proves_maximum_scan() {
    let body = "int a[n], top = 0; for (i = 0; i < n; i++) a[i] = any();
        for (i = 0; i < n; i++) if (a[i] > top) top = a[i]; for (j = 0; j < n; j++) verify(a[j] <= top);";
    assert_only_safe_variant_proved("", body, "<= top", "< top");
}

#[test]
fn linear_search_finds_stored_value() {
    let body = "int a[n]; a[n / 2] = 3; for (i = 0; i < n && a[i] != 3; i++) {} verify(i < n);";
    assert_only_safe_variant_proved("", body, "i = 0", "i = 2");
}

#[test]
fn previous_iteration_value_differs_from_current_element() {
    let body = "int a[n], last = 0; for (i = 0; i < n; i++) a[i] = i;
        for (i = 0; i < n; i++) { j = a[i]; last = j; verify(last == i && j == i); last = j; }";
    assert_only_safe_variant_proved("", body, "last = j;", "");
}

#[test]
fn constant_array_bounds_loaded_values() {
    let body = "for (j = 0, i = 0; i < n; i++) j = table[i % 4]; verify(j < 9 && (j > 1 || i == 0));";
    assert_only_safe_variant_proved("int table[5] = {2, 8, 5, 3, 4}, part[5] = {2, 8, 5};", body, "table", "part");
}

#[test]
fn proves_constant_index_load_after_fill() {
    assert_only_safe_variant_proved(
        "",
        "int a[9000]; for (i = 0; i < 8000; i++) a[i] = i; verify(a[7999] == 7999);",
        "8000",
        "7999",
    );
}

#[test]
fn non_inlined_call_may_overwrite_elements() {
    let globals = "int a[900]; void spoil(int depth) { if (depth) spoil(depth - 1); else a[5] = 0; }
        void keep(int depth) { if (depth) keep(depth - 1); }";
    let body = "for (i = 0; i < 900; i++) a[i] = 1; keep(n); for (i = 0; i < 900; i++) verify(a[i]);";
    assert_only_safe_variant_proved(globals, body, "keep", "spoil");
}

#[test]
fn load_is_not_redundant_after_index_or_array_write() {
    let body = "int a[n]; for (i = 0; i < n; i++) a[i] = any(); i = 0; j = a[i]; n = 1; verify(a[i] == j);";
    assert_only_safe_variant_proved("", body, "n = 1", "i = 1");
    assert_only_safe_variant_proved("", body, "n = 1", "a[0] = 1");
    assert_only_safe_variant_proved("", body, "n = 1", "if (n > 5) i = 1");
}

#[test]
fn proves_recurrence_along_array() {
    let body = "long long a[n]; a[0] = 5; for (i = 1; i < n; i++) a[i] = a[i - 1] + i;
        for (j = 0; j < n; j++) verify(2 * a[j] == 10 + (long long)j * (j + 1));";
    assert_only_safe_variant_proved("", body, "+ i;", "+ 1;");
}

#[test]
fn proves_sum_of_known_elements() {
    let body = "int a[n]; long long sum = 0; for (i = 0; i < n; i++) a[i] = 2 * i + 1;
        for (i = n; i > 0; i--) sum += a[i - 1]; verify(sum == (long long)n * n);";
    assert_only_safe_variant_proved("", body, "i > 0", "i > 1");
}

#[test]
fn proves_bound_of_sum() {
    let body = "int a[n]; long long sum = 0; for (i = 0; i < n; i++) { a[i] = any(); assume(a[i] <= 40); }
        for (i = 0; i < n; i++) sum += a[i]; verify(sum <= 40LL * n);";
    assert_only_safe_variant_proved("", body, "<= 40)", "<= 41)");
}

#[test]
fn proves_equal_sums_in_opposite_orders() {
    let body = "int a[n]; long long up = 0, down = 0; for (i = 0; i < n; i++) up += a[i];
        for (i = n - 1; i >= 0; i--) down += a[i]; verify(up == down);";
    assert_only_safe_variant_proved("", body, "i >= 0", "i > 0");
}

#[test]
fn proves_equal_checksums_after_swap() {
    let body = "int a[n], before = 0, after = 0; for (i = 0; i < n; i++) before ^= a[i];
        j = a[0]; a[0] = a[1]; a[1] = j; for (i = 0; i < n; i++) after ^= a[i]; verify(before == after);";
    assert_only_safe_variant_proved("", body, "a[1] = j", "a[2] = j");
}

#[test]
fn proves_that_zero_accumulator_implies_equal_elements() {
    let body = "unsigned char a[n], b[n], difference = 0;
        for (i = 0; i < n; i++) difference |= a[i] ^ b[i];
        for (j = 0; j < n; j++) verify(difference != 0 || a[j] == b[j]);";
    assert_only_safe_variant_proved("", body, "|=", "^=");
}

#[test]
fn proves_transposed_matrix() {
    let body = "short a[70][90], b[90][70];
        for (i = 0; i < 70; i++) for (j = 0; j < 90; j++) b[j][i] = a[i][j];
        for (j = 0; j < 90; j++) for (i = 0; i < 70; i++) verify(a[i][j] == b[j][i]);";
    assert_only_safe_variant_proved("", body, "j = 0; j < 90", "j = 1; j < 90");
}

#[test]
fn proves_reversal_in_place() {
    let body = "int a[n], b[n]; for (i = 0; i < n; i++) b[i] = a[i];
        for (i = 0, j = n - 1; i < j; i++, j--) { int saved = a[i]; a[i] = a[j]; a[j] = saved; }
        for (i = 0; i < n; i++) verify(a[i] == b[n - 1 - i]);";
    assert_only_safe_variant_proved("", body, "i < j;", "i < j - 1;");
}

#[test]
fn proves_partition() {
    let body = "int a[n], small[n], count = 0;
        for (i = 0; i < n; i++) if (a[i] < 10) small[count++] = a[i];
        for (j = 0; j < count; j++) verify(small[j] <= 9);";
    assert_only_safe_variant_proved("", body, "< 10", "< 11");
}

#[test]
fn proves_insertion_sort() {
    let body = "int a[n]; for (i = 1; i < n; i++) { int key = a[i];
            for (j = i - 1; j >= 0 && a[j] > key; j--) a[j + 1] = a[j];
            a[j + 1] = key; }
        for (i = 1; i < n; i++) verify(a[i - 1] <= a[i]);";
    assert_only_safe_variant_proved("", body, "j >= 0", "j > 0");
}

#[test]
fn proves_bubble_sort() {
    let body = "int a[n], has_swapped = 1; while (has_swapped) { has_swapped = 0;
            for (i = 1; i < n; i++) if (a[i - 1] > a[i]) { j = a[i]; a[i] = a[i - 1]; a[i - 1] = j; has_swapped = 1; } }
        for (i = 1; i < n; i++) verify(a[i - 1] <= a[i]);";
    assert_only_safe_variant_proved("", body, "i = 1", "i = 2");
}

#[test]
fn proves_index_of_search() {
    let body = "int a[n], key = any(), found = -1; for (i = 0; i < n; i++) if (a[i] == key) found = i;
        if (found >= 0) verify(a[found] == key); else for (j = 0; j < n; j++) verify(a[j] != key);";
    assert_only_safe_variant_proved("", body, "i = 0", "i = 1");
}

#[test]
fn proves_relation_under_stores_at_inputs() {
    let body = "int a[n], b[n]; for (i = 0; i < n; i++) a[i] = b[i] = 0;
        while (any()) { i = any(); assume(0 <= i && i < n); a[i] += 2; b[i] -= 2; }
        for (j = 0; j < n; j++) verify(a[j] == -b[j]);";
    assert_only_safe_variant_proved("", body, "-= 2", "-= 1");
}

#[test]
fn bounds_count_by_residues() {
    let body = "int a[n], count = 0; for (i = 0; i < n; i++) a[i] = i % 3 == 0 ? any() : 0;
        for (i = 0; i < n; i++) if (a[i] != 0) count++; verify(3LL * count <= n + 2LL);";
    assert_only_safe_variant_proved("", body, "% 3", "% 2");
}

#[test]
fn proves_complementary_counts() {
    let body = "int a[n], high = 0, low = 0; for (i = 0; i < n; i++) if (a[i] > 4) high++;
        for (i = 0; i < n; i++) if (a[i] <= 4) low++; verify(high + low == n);";
    assert_only_safe_variant_proved("", body, "<= 4", "< 4");
}

#[test]
fn proves_accumulation_by_outer_loop() {
    let body = "long long a[n]; for (i = 0; i < n; i++) a[i] = 0;
        for (i = 0; i < n; i++) for (j = 0; j < n; j++) a[j] += 2; verify(a[1] == 2LL * n);";
    assert_only_safe_variant_proved("", body, "j = 0", "j = i");
}
