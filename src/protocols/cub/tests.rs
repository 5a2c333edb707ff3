//! Tests of the `.cub` parser: the lowering of each construct, and the error messages.

use super::{format_region, read_protocol};
use crate::protocols::model::Protocol;
use crate::source::{Error, Source};

const DECLARATIONS: &str = "type t = | A | B type d var X : t var F : bool var N : int var R : real const K : int var D : d \
    var P : proc array C[proc] : t array E[proc] : t array M[proc, proc] : int init { true }\n";

fn parse_protocol(text: &str) -> Result<Protocol, Error> {
    read_protocol(&Source { path: "in.cub".into(), text: text.into() })
}

/// Parses and prints `formula`, and asserts that the printed text round-trips, ignoring parentheses.
fn normalize_formula(formula: &str) -> String {
    let predicates = "predicate both(f, g) { f && g } predicate all(v) { forall q. C[q] = v } \
        predicate some(f) { exists s. C[s] = A && f }";
    let parse_and_print = |item: &str| {
        let protocol = parse_protocol(&format!("{DECLARATIONS}{item} {predicates}")).unwrap();
        format_region(&protocol, &protocol.invariants[0])
    };
    let text = parse_and_print(&format!("invariant (p) {{ {formula} }}"));
    assert_eq!(parse_and_print(&text).replace(['(', ')'], ""), text.replace(['(', ')'], ""));
    text["invariant (z1) { ".len()..text.len() - 2].into()
}

#[test]
fn formulas_lower_to_documented_normal_form() {
    for (input, expected) in [
        ("not X = A && F = True || N > 0", "(X <> A && F = True) || 0 < N"),
        ("X = A => F = True => N >= 0", "X <> A || F <> True || 0 <= N"),
        ("not (X = A <=> N < 0)", "(X = A && 0 <= N) || (X <> A && N < 0)"),
        ("if X = A then N = 0 else N = 1 && F = True", "((X = A && N = 0) || (X <> A && N = 1)) && F = True"),
        ("forall_other q. C[q] = A && X = B", "forall z2. z2 = z1 || (C[z2] = A && X = B)"),
        ("not forall q <> r. q < r", "exists z2. (exists z3. z3 <> z2 && z3 <= z2)"),
        ("exists q r. M[q, r] = -1", "exists z2. (exists z3. M[z2, z3] = -1)"),
        ("N -1 = N + 2 * K - K * 5", "N - 1 = N - 3 * K"),
        ("R + 1 < 0.250 && -1.5 <= R && R <> 2.", "R + 1.0 < 0.25 && -1.5 <= R && R <> 2.0"),
        ("(* a (* nested *) comment *) not false", "true"),
        ("not both(P = p, all(X))", "P <> z1 || (exists z2. C[z2] <> X)"),
        ("some(C[p] = B)", "exists z2. (C[z2] = A && C[z1] = B)"),
        ("some(all(B))", "exists z2. (C[z2] = A && (forall z3. C[z3] = B))"),
    ] {
        assert_eq!(normalize_formula(input), expected, "{input}");
    }
}

#[test]
fn equivalent_transition_syntaxes_lower_identically() {
    let lower_transition = |text: &str| {
        format!("{:?}", parse_protocol(&format!("{DECLARATIONS}transition t (p) {text}")).unwrap().transitions)
    };
    for (left, right) in [
        ("{ C[p] := A; }", "{ C[k] := case | k = p : A | _ : C[k] }"),
        ("{ C[k] := case | k = p : A | p <> k : B }", "{ C[k] := case | k = p : A | _ : B }"),
        ("{ N := case | X = A : 1 | X = B : 2 }", "{ N := case | X = A : 1 | _ : 2 }"),
        ("{ X := case | N < 0 : A | N = 0 : B | N > 0 : X }", "{ X := case | N < 0 : A | N = 0 : B | _ : X }"),
        ("requires { F = True } { X := case | F <> False : A }", "requires { F = True } { X := A }"),
        ("{ M[p, k] := case _ : 0 }", "{ M[j, k] := case j = p : 0 | _ : M[j, k] }"),
        ("{ let n = N + 1 in let n = n + 1 in N := n; X := ? }", "requires { true } { N := N + 2; X := . }"),
        (
            "require { X = A } uguard (q) { C[q] = A } assign { E := C } C[k] := {| k = p : B | _ : A }",
            "requires { X = A && forall_other q. C[q] = A } { E[k] := case _ : C[k]; C[k] := case k = p : B | _ : A }",
        ),
    ] {
        assert_eq!(lower_transition(left), lower_transition(right));
    }
}

/// Returns the parse error for `text`. Runs on a thread with a large stack, as the CLI does.
fn get_parse_error(text: &str) -> Error {
    crate::smt::run_isolated(|| parse_protocol(text)).unwrap_err()
}

/// Asserts that parsing `marked` fails with `expected_message` at the position of the `^` on its last line.
#[track_caller]
fn assert_rejected(marked: &str, expected_message: &str) {
    let error = get_parse_error(&marked.replace('^', ""));
    let column = marked.lines().last().unwrap().find('^').unwrap() + 1;
    assert!(error.message.contains(expected_message), "{marked}: {error}");
    assert_eq!((error.line, error.column), (Some(marked.lines().count() as u32), Some(column as u32)), "{error}");
}

#[test]
fn item_errors_report_message_and_location() {
    for (item, expected_message) in [
        ("unsafe { ^Y = A }", "`Y` is not declared"),
        ("unsafe { X = ^True }", "of type `t`, found one of type `bool`"),
        ("unsafe { N = ^0.5 }", "of type `int`, found one of type `real`"),
        ("unsafe { ^X + 1 = 2 }", "of type `int`, found one of type `t`"),
        ("unsafe { D ^< D }", "the type `d` has no order"),
        ("unsafe { ^F }", "compare it with `True` or `False`"),
        ("unsafe { N ^* N = 1 }", "must be an integer constant"),
        ("unsafe { C[^P] = A }", "a process variable as the index"),
        ("unsafe { C[^#1] = A }", "declares no process `#1`"),
        ("unsafe (p) { ^M[p] = 0 }", "takes two indices"),
        ("unsafe (p ^p) { true }", "duplicate name `p`"),
        ("unsafe { (forall q. true) && C[^q] = A }", "`q` is not declared"),
        ("unsafe { N = ^1099511627777 }", "exceeds the limit of 2"),
        ("unsafe { R = ^0.0000000001 }", "fractional digits exceeds"),
        ("unsafe (a b c d e f g h i j k l ^m) { true }", "processes in scope exceeds"),
        ("predicate f(a) { a } unsafe { ^f() }", "is 1, not 0"),
        ("predicate f() { ^f() } unsafe { f() }", "a predicate may be recursive"),
        ("^init { true }", "only one `init`"),
        ("^(* (* *)", "unterminated comment"),
        ("transition t () { ^K := 1 }", "is a constant"),
        ("transition t (p q) { C[p] := A; ^C[q] := B }", "updates `C` twice"),
        ("transition t (p) { C[^q] := A }", "`q` is not declared"),
        ("transition t (p) { ^C[p] := . }", "only a global"),
        ("transition t (p) { ^X := case | N = 0 : A }", "a `case` without a default"),
        ("transition t (p) { ^X := case | R <= 0 : A | R >= 1 : B }", "a `case` without a default"),
        ("transition t (p) { ^C[k] := case | k < p : A | p < k : B }", "a `case` without a default"),
        ("transition t (p) { M[k, ^k] := case | _ : 0 }", "repeats the index `k`"),
        ("transition t (p) requires { forall_other ^p. C[p] = A } { }", "`p` shadows a process variable"),
        ("predicate f(a) { exists ^p. C[p] = C[a] } unsafe (p) { f(p) }", "`p` shadows a process variable"),
        ("unsafe { not ^if X = A then N = 0 else N = 1 }", "a negated `if`"),
        ("unsafe { (^if X = A then N = 0 else N = 1) => F = True }", "a negated `if`"),
        ("transition t (p) { X := A ^N := 0 }", "`;` or `}`"),
    ] {
        assert_rejected(&format!("{DECLARATIONS}{item}"), expected_message);
    }
}

#[test]
fn declaration_errors_report_message_and_location() {
    let repeat_item = |count, format_item: fn(usize) -> String| (0..count).map(format_item).collect::<String>();
    assert_rejected("var X : bool^", "expected an `init`");
    assert_rejected("var X : ^colour", "the type `colour` is not declared");
    assert_rejected("type t = A var ^A : t", "already declared");
    assert_rejected("array A[proc, proc^, proc] : int", "expected `]`");
    assert_rejected("number_procs ^0", "from 1 to 12");
    assert_rejected(&format!("type t = {}^Z", repeat_item(64, |n| format!("C{n} | "))), "constructor count exceeds");
    assert_rejected(
        &format!("{}var ^Z : int", repeat_item(8000, |n| format!("var V{n} : int\n"))),
        "variable count exceeds",
    );
}

#[test]
fn excessive_expansion_and_nesting_are_rejected() {
    let doubling: String = (0..60).map(|n| format!("predicate f{}() {{ f{n}() && f{n}() }}", n + 1)).collect();
    for (items, expected_message) in [
        (format!("predicate f0() {{ true }} {doubling} unsafe {{ f60() }}"), "expanded formulas exceed"),
        (format!("unsafe {{ {} true }}", "not ".repeat(9000)), "nested deeper"),
        (format!("unsafe {{ {} }}", "(".repeat(9000)), "nested deeper"),
    ] {
        let error = get_parse_error(&format!("{DECLARATIONS}{items}"));
        assert!(error.message.contains(expected_message), "{error}");
    }
}
