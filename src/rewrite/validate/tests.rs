//! Mutation tests: the validator must reject each mutated proposal.

use super::Obligation;
use crate::analyze::entry_invariants::EntryInvariants;
use crate::c::{self, Settings, Source};
use crate::ir::{Context, Property};
use crate::rewrite::Pass;
use crate::rewrite::candidates::{Candidate, collect_candidates};
use crate::rewrite::round::Rewriter;
use crate::rewrite::skip_reason::SkipReason;
use crate::smt;

const DECLARATIONS: &str = "void reach_error(void); void abort(void); void use(int); int __VERIFIER_nondet_int(void);";

struct TestCase<'a> {
    pass: Pass,
    property: Property,
    function: &'a str,
}

impl<'a> TestCase<'a> {
    fn new(pass: Pass, function: &'a str) -> Self {
        Self { pass, property: Property::All, function }
    }

    fn create_rewriter(&self, function: &str) -> Rewriter {
        let source = Source { path: "in.c".into(), text: format!("{DECLARATIONS}\n{function}\n").into() };
        Rewriter::new(
            c::read_translation_unit(source, &Settings::default()).unwrap(),
            self.property,
            crate::rewrite::Consumer::Checker,
            None,
        )
    }

    fn generate_candidate(&self, function: &str) -> Candidate {
        let mut rewriter = self.create_rewriter(function);
        let path_end = rewriter.select_path_end();
        let Rewriter { unit, rewrite_log, solver, .. } = &mut rewriter;
        let context = Context::new(&unit.program, self.property);
        collect_candidates(unit, &EntryInvariants::new(&context), path_end, &[self.pass], false, rewrite_log, solver)
            .pop()
            .expect("the pass has a proposal")
    }

    fn is_accepted(&self, candidate: &Candidate) -> bool {
        let mut rewriter = self.create_rewriter(self.function);
        let tentative =
            rewriter.apply_tentatively(candidate.function, &[&candidate.proposal.edit]).expect("the fault is valid C");
        let rejections =
            rewriter.validate_candidates(std::slice::from_ref(candidate), &tentative).err().unwrap_or_default();
        assert!(
            rejections.iter().all(|(_, reason)| *reason != SkipReason::ValidationFailed(Obligation::StatementOffsets))
        );
        rejections.is_empty()
    }

    /// Asserts that the proposal is accepted, and is rejected after each of `mutations` replaces the last occurrence of
    /// `old` with `new`.
    fn assert_mutations_rejected(&self, mutations: &[(&str, &str)]) {
        smt::run_isolated(|| {
            let mut candidate = self.generate_candidate(self.function);
            let original = String::from_utf8(candidate.proposal.edit.replacement.text.clone()).unwrap();
            assert!(self.is_accepted(&candidate), "{original}");
            for (old, new) in mutations {
                let mutated = apply_mutation(&original, old, new);
                candidate.proposal.edit.replacement.text = mutated.clone().into();
                assert!(!self.is_accepted(&candidate), "{mutated}");
            }
        });
    }

    /// Applies each of `mutations` to the pass's input, so that the replacement and its hint are consistently
    /// incorrect, and asserts that the proposal is rejected.
    fn assert_input_mutations_rejected(&self, mutations: &[(&str, &str)]) {
        smt::run_isolated(|| {
            for (old, new) in mutations {
                assert!(
                    !self.is_accepted(&self.generate_candidate(&apply_mutation(self.function, old, new))),
                    "{old} as {new}"
                );
            }
        });
    }
}

/// Replaces the last `old` in `text` with `new`, padded to the same length so that the offsets in the `ValidationHint`
/// remain valid.
fn apply_mutation(text: &str, old: &str, new: &str) -> String {
    let (before, after) = text.rsplit_once(old).unwrap_or_else(|| panic!("no `{old}` in\n{text}"));
    assert!(new.len() <= old.len(), "`{new}` is longer than `{old}`");
    format!("{before}{new:width$}{after}", width = old.len())
}

const SUM_FUNCTION: &str =
    "unsigned f(unsigned i, unsigned n, unsigned s) { while (i < n) { i += 1; s += 2; } return i + s; }";

#[test]
fn validator_rejects_incorrect_closed_form() {
    let case = TestCase::new(Pass::Close, SUM_FUNCTION);
    case.assert_mutations_rejected(&[
        ("i = n;", "i=n-1;"),
        ("i = n;", "i=n+1;"),
        ("i = n;", ";"),
        ("2 * n + s", "2*n+s+2"),
        ("2 * n + s", "2 * n"),
        ("if (i < n)", "if (1)"),
        ("if (i < n)", "if (i+1<n)"),
    ]);
    case.assert_input_mutations_rejected(&[("s += 2", "s += 3"), ("i < n", "i<n-1"), ("s += 2", "s -= 2")]);
}

#[test]
fn validator_rejects_off_by_one_guard() {
    let function = "int f(int i, int n, int s) { while (i < n) { i++; s = 7; } return i + s; }";
    TestCase::new(Pass::Close, function).assert_mutations_rejected(&[
        ("i < n", "i<=n"),
        ("i < n", "i!=n"),
        ("s = 7;", ";"),
    ]);
}

#[test]
fn validator_rejects_incorrect_integer_width() {
    let function = "long long f(int n) { long long s = 0; for (int i = 0; i < n; i++) s += 100000; return s; }";
    for property in [Property::All, Property::UnreachCall] {
        TestCase { property, ..TestCase::new(Pass::Close, function) }
            .assert_mutations_rejected(&[("100000LL", "100000"), ("100000LL", "100000U")]);
    }
}

#[test]
fn validator_rejects_incorrect_init_clause() {
    let function = "int f(int m, int n) { int s = 0; for (int i = m; i < n; i++) s = 7; return s; }";
    TestCase::new(Pass::Close, function).assert_mutations_rejected(&[
        ("int i = m", "char i=m"),
        ("int i = m", "int i = 1"),
        ("int i = m", "int i"),
    ]);
    let function = "int f(int n) { int i; for (i = 0; i < n; i++) {} return i; }";
    TestCase::new(Pass::Close, function).assert_mutations_rejected(&[("i = 0;", ";")]);
}

/// Each proposal is generated with spaces at `@`, and is validated against the function that has `read` there.
#[test]
fn validator_rejects_omitted_assignment_to_live_variable() {
    const LOOP: &str = "for (i = 0; i < 500; i++) s += 2;";
    for (template, read) in [
        ("unsigned f(unsigned s) { int i; LOOP return s @; }", "+ i"),
        ("void f(unsigned s) { int i; LOOP if (s == 3) use(1 @); }", "+ i"),
        ("void f(unsigned s) { int i = 0; top: use(1 @); { LOOP } if (s) goto top; }", "+ i"),
        ("void f(unsigned s) { @ int i; use(s); LOOP use(s); }", "static"),
        ("void f(unsigned s) { int i; LOOP use(s); @ }", "/*@ assert i == 500; */"),
        ("void f(unsigned s) { int i; LOOP while (s) @ use(1); }", "__CPROVER_loop_invariant(i == 500)"),
    ] {
        smt::run_isolated(|| {
            let [dead, live] =
                [&" ".repeat(read.len()), read].map(|text| template.replace('@', text).replace("LOOP", LOOP));
            let case = TestCase::new(Pass::Close, &dead);
            let candidate = case.generate_candidate(&dead);
            let replacement = String::from_utf8_lossy(&candidate.proposal.edit.replacement.text);
            assert!(!replacement.contains("i = ") && case.is_accepted(&candidate), "{dead}: {replacement}");
            let case = TestCase::new(Pass::Close, &live);
            assert!(!case.is_accepted(&candidate), "{live}");
            assert!(case.is_accepted(&case.generate_candidate(&live)), "{live}");
        });
    }
}

#[test]
fn validator_accepts_empty_code_only_without_live_effect() {
    for template in [
        "int f(int n) { int i = 0; while (i < n) i++; return @; }",
        "int f(int n) { unsigned i = 0; if (n) for (int j = 0; j < n; j++) i++; return @; }",
        "int f(int n) { int i; for (i = __VERIFIER_nondet_int(); i < n; i++) {} return @; }",
    ] {
        smt::run_isolated(|| {
            let [dead, live] = ["n", "i"].map(|name| template.replace('@', name));
            let case = TestCase::new(Pass::Close, &dead);
            let candidate = case.generate_candidate(&dead);
            let replacement = String::from_utf8_lossy(&candidate.proposal.edit.replacement.text);
            assert!(!replacement.contains("if") && !replacement.contains(" ;"), "{replacement}");
            assert!(case.is_accepted(&candidate), "{dead}: {replacement}");
            assert!(!TestCase::new(Pass::Close, &live).is_accepted(&candidate), "{live}");
        });
    }
}

#[test]
fn validator_rejects_missed_or_spurious_failure() {
    let function = "void f(int n) { for (int i = 0; i < n; i++) { if (i == 900) { reach_error(); abort(); } } }";
    TestCase::new(Pass::Close, function).assert_mutations_rejected(&[
        ("__VERIFIER_nondet_uint()", "0"),
        ("k >= 901", "k >= 902"),
        ("k >= 901", "k >= 900"),
        ("n < k", "n<k-1"),
        ("unsigned k", "char k"),
        ("reach_error();", ";"),
        ("i == 900", "i == 901"),
        ("_Exit(0);", ";"),
        (") _Exit(0);", ") ;"),
        ("if (i < n)", "if (i<=n)"),
    ]);
}

#[test]
fn validator_rejects_removed_overflow() {
    let function = "int f(int n, int s) { for (int i = 0; i < n; i++) s += 2; return s; }";
    TestCase::new(Pass::Close, function).assert_mutations_rejected(&[
        ("s += 2", "s+=2u"),
        ("2147483645U", "2147483647U"),
        ("s <= 2147483645", "1"),
        ("2U * k", "2 * k"),
    ]);
}

#[test]
fn validator_rejects_residual_loop_with_second_iteration() {
    let function = "int main(int n, char **words) { int i = 0; while (i <= n) i++; return i; }";
    let case = TestCase { property: Property::Termination, ..TestCase::new(Pass::Close, function) };
    case.assert_mutations_rejected(&[("i <= n", "i >= n"), ("i++;", ";")]);
}

#[test]
fn validator_rejects_incorrect_split() {
    let function = "void f(int n) { for (int i = 0; i < n; i++) { if (i < 50) use(1); else use(2); } }";
    TestCase::new(Pass::Split, function).assert_mutations_rejected(&[
        ("i <= 49", "i <= 50"),
        ("i <= 49", "i <= 48"),
        ("i >= 50", "i >= 51"),
        ("i < n && i <= 49", "i <= 49"),
        ("i < n && i >= 50", "i >= 50"),
        ("use(1)", "use(2)"),
        ("use(2);", ";"),
        ("i++", "i--"),
    ]);
}

#[test]
fn validator_rejects_incorrect_unrolling() {
    let function =
        "int f(int n) { int x = 0, y = 0; for (int i = 0; i < n; i++) { if (i % 2) x++; else y++; } return x - y; }";
    TestCase::new(Pass::Unroll, function).assert_mutations_rejected(&[
        ("if (!(i < n)) break;", ";"),
        ("!(i < n)", "i > n"),
        ("i++;", ";"),
        ("x++", "y++"),
    ]);
}

#[test]
fn validator_rejects_incorrect_acceleration() {
    let function = "int f(int x, int y) { while (x < 100) { if (y > 0) { x++; y--; } else { y = __VERIFIER_nondet_int(); } } return y; }";
    TestCase::new(Pass::Accelerate, function).assert_mutations_rejected(&[
        ("__VERIFIER_nondet_ulonglong()", "0"),
        ("x++", "x--"),
        ("x < 100", "x < 101"),
        ("y >= 1", "y >= 2"),
        ("x <= 99", "x <= 98"),
        ("|| y >= 1", ""),
    ]);
}
