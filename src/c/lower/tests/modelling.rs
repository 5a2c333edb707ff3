//! Tests which constructs are modelled or opaque, and the semantics of verifier intrinsics.

use super::{find_function, lower_source, lower_with_settings};
use crate::c::outline::StatementKind;
use crate::c::{DataModel, Settings, TranslationUnit};
use crate::ir::{Failure, IntType, Op, Opaque, Storage};

/// Returns the sorted, space-separated names of the objects in `text` that are lowered to IR variables.
fn list_variable_names(text: &str) -> String {
    let unit = lower_source(text);
    let named = unit.program.variables.values().filter(|variable| variable.storage != Storage::Temporary);
    let mut names: Vec<_> = named.map(|variable| &*variable.name).collect();
    names.sort_unstable();
    names.join(" ")
}

fn iter_main_ops(unit: &TranslationUnit) -> impl Iterator<Item = &Op> {
    find_function(unit, "main").edges.values().flatten().map(|edge| &edge.op)
}

/// Lowers `body` as `void main`, and returns its operation kinds in node order.
fn format_op_kinds(declarations: &str, body: &str) -> String {
    let unit = lower_source(&format!("{declarations}\nvoid main(int x) {{ {body} }}"));
    let kinds = iter_main_ops(&unit).filter_map(|op| match op {
        Op::Skip | Op::Branch(_, false) => None,
        Op::Fail(failure) => Some(format!("{failure:?}")),
        Op::Jump(..)
        | Op::Branch(..)
        | Op::Assign(..)
        | Op::Input(..)
        | Op::Declare(..)
        | Op::Clear(..)
        | Op::Load { .. }
        | Op::Store { .. }
        | Op::Call { .. }
        | Op::Stop
        | Op::Opaque(..)
        | Op::Thread(..)
        | Op::Memory(..) => format!("{op:?}").split(['(', ' ']).next().map(str::to_owned),
    });
    kinds.collect::<Vec<_>>().join(" ")
}

fn list_opaque_ops(declarations: &str, body: &str) -> Vec<Opaque> {
    let unit = lower_source(&format!("{declarations}\nvoid main(int x) {{ {body} }}"));
    iter_main_ops(&unit)
        .filter_map(|op| if let Op::Opaque(opaque_op) = op { Some(Opaque::clone(opaque_op)) } else { None })
        .collect()
}

#[test]
fn aliased_and_volatile_objects_are_demoted_to_memory() {
    assert_eq!(
        list_variable_names("int a, b, *p = &a; int main() { int c[2], d[2]; f(c); return sizeof &b + d[0]; }"),
        "b d"
    );
    assert_eq!(
        list_variable_names("typedef volatile int v; v a[2]; _Atomic int b; __thread int c; float d; int e;"),
        "e"
    );
    assert_eq!(list_variable_names("int a __attribute__((mode(TI))), b __attribute__((weak)), c; __int128 d;"), "c");
    assert_eq!(list_variable_names("void f() { int a, b; __asm__(\"\" : \"=r\"(a) : \"r\"(b)); }"), "b");
}

#[test]
fn pointer_is_an_alias_only_if_every_use_is_a_dereference() {
    let list_variables_after =
        |uses: &str| list_variable_names(&format!("void f() {{ int a, b; int *p = &a; {uses} }}"));
    assert_eq!(list_variables_after("*p = 1;"), "a b");
    for uses in ["p++;", "g(p);", "p[1] = 0;", "g(&*p);", "int *q = p;", "if (p) *p = 1;"] {
        assert_eq!(list_variables_after(uses), "b", "{uses}");
    }
    assert_eq!(list_variables_after("p = &b;"), "");
    assert_eq!(list_variable_names("void f() { int a; char *p = &a; *p = 0; }"), "");
}

#[test]
fn struct_members_are_variables_only_if_no_address_is_taken() {
    let types = "struct in { char c; int row[2]; }; struct out { int n; struct in in; int *p; const int k; \
        union { int u, v; } either; struct { int hidden; }; volatile int port; float weights[2]; };";
    let list_variables_after =
        |uses: &str| list_variable_names(&format!("{types} struct out s, *other; void f() {{ {uses} }}"));
    let all_members = "s.in.c s.in.row s.k s.n";
    assert_eq!(
        list_variables_after("s.n = s.in.row[s.in.c] + *s.p + s.either.u + s.hidden + s.port + sizeof s; s.p = 0;"),
        all_members
    );
    let escapes = ["g(&s);", "g(&s.n);", "g(&s.k);", "g(&s.p);", "g(s.in.row);", "g(s.weights);", "g(&s.either.v);"];
    let copies = ["g(s);", "struct out copy = s;", "other->in = s.in;", "s.in = other->in;"];
    for uses in escapes.into_iter().chain(copies).chain(["extern struct out s; s.n++;", "setjmp(0); s.n++;"]) {
        assert_eq!(list_variables_after(uses), "", "{uses}");
    }
    assert_eq!(list_variable_names("union { struct { int a; } s; int b; } u; struct { int a; } many[2];"), "");
    assert_eq!(list_variable_names("struct p { int a, b; } s; struct p s = { .b = 1, .a = 2 };"), "");
    assert_eq!(
        list_variable_names("struct p { int a[2], b; }; void f() { struct p s = { 1, 2 }, t = { .b = t.b }; }"),
        ""
    );
}

#[test]
fn order_dependent_variables_are_demoted_to_memory() {
    let functions = "int a, b; int set() { return a = b; } int outer() { return set(); }";
    assert_eq!(list_variable_names(&format!("{functions} int f() {{ return a + outer() + b; }}")), "b");
    assert_eq!(list_variable_names(&format!("{functions} int f() {{ a += set(); }}")), "b");
    assert_eq!(list_variable_names(&format!("{functions} int f() {{ a = set(); return set() && a; }}")), "a b");
    assert_eq!(list_variable_names("int a; int f(int b) { return a + b + unknown(); }"), "b");
    assert_eq!(
        list_variable_names("int a, b; void *t(void *p) { a = b; } int main() { pthread_create(0, 0, t, 0); }"),
        "b"
    );
}

#[test]
fn unmodelled_function_exposes_referenced_symbols() {
    for body in ["setjmp(0);", "void *l = &&m; m: goto *l;", "__builtin_apply_args();"] {
        let text = format!("int a, b; static void g() {{}} static void h() {{}} void f() {{ {body} a++; g(); }}");
        let unit = lower_source(&text);
        assert!(find_function(&unit, "f").unsupported_reason.is_some(), "{body}");
        assert!(
            find_function(&unit, "g").escapes
                && !find_function(&unit, "h").escapes
                && !find_function(&unit, "f").escapes
        );
        assert_eq!(list_variable_names(&text), "b");
    }
}

#[test]
fn simple_statements_lower_to_minimal_operations() {
    assert_eq!(format_op_kinds("", "x++;"), "Assign");
    assert_eq!(format_op_kinds("", "x = x > 0 && x < 9 ? -x : !x;"), "Assign");
    assert_eq!(format_op_kinds("", "int a, b = 1, c = c; static int d = 1;"), "Declare Assign Declare Assign");
    assert_eq!(format_op_kinds("", "while (1) do break; while (0);"), "Jump");
    assert_eq!(format_op_kinds("", "x / x;"), "Assign");
    assert_eq!(format_op_kinds("int m[2][2];", "m[1][x] = 0;"), "Branch BadAccess Stop Store");
}

#[test]
fn assertions_and_assumptions_lower_to_fail_and_stop_operations() {
    assert_eq!(format_op_kinds("", "reach_error();"), "ErrorCall");
    assert_eq!(
        format_op_kinds("void reach_error() {}", "ERROR: reach_error(); abort();"),
        "ErrorLabel ErrorCall Call Stop"
    );
    assert_eq!(format_op_kinds("#include <assert.h>", "assert(x);"), "Branch Assertion Stop");
    assert_eq!(format_op_kinds("", "assert(x); __CPROVER_assume(x);"), "Branch Assertion Stop Branch Stop");
    assert_eq!(format_op_kinds("", "__CPROVER_assert(x, \"\");"), "Branch Assertion");
    assert_eq!(format_op_kinds("_Noreturn void die();", "exit(x); die();"), "Opaque Stop Opaque Stop");
    assert_eq!(
        format_op_kinds("void abort() {} int nondet_int() { return 0; }", "abort(); nondet_int();"),
        "Call Call"
    );
}

#[test]
fn an_input_has_its_declared_type_in_the_data_model() {
    let text = "unsigned long __VERIFIER_nondet_int(); int main() { return __VERIFIER_nondet_int(); }";
    for (data_model, bits) in [(DataModel::Ilp32, 32), (DataModel::Lp64, 64)] {
        let unit = lower_with_settings(text, &Settings { data_model, ..Settings::default() });
        let input = iter_main_ops(&unit).find_map(|op| if let Op::Input(input, _) = op { Some(*input) } else { None });
        assert_eq!(unit.program.get_variable(input.unwrap()).ty, IntType { bits, signed: false });
    }
}

#[test]
fn opaque_operations_record_effects_and_failures() {
    let get_single_opaque =
        |declarations, body| <[Opaque; 1]>::try_from(list_opaque_ops(declarations, body)).unwrap()[0].clone();
    let read = get_single_opaque("int *p;", "x = p[x];");
    assert!(!read.has_effects && read.reads.len() == 1 && read.failures == [Failure::BadAccess]);
    assert!(get_single_opaque("volatile int v;", "x = v;").has_effects);
    let write = get_single_opaque("union { int f; } s;", "s.f = x + 1;");
    assert!(write.has_effects && write.reads.len() == 1 && write.failures.is_empty());
    assert!(!get_single_opaque("", "putchar(x);").calls_back && get_single_opaque("", "unknown(x);").calls_back);
    assert!(get_single_opaque("void (*f)(void);", "f();").calls_back);
    assert!(
        !get_single_opaque("", "exit(x);").calls_back
            && get_single_opaque("void g() { atexit(g); }", "exit(x);").calls_back
    );
    assert!(
        get_single_opaque("void reach_error(); void (*f)() = reach_error;", "f();")
            .failures
            .contains(&Failure::ErrorCall)
    );
}

#[test]
fn identical_expressions_have_equal_fingerprints() {
    let opaque_ops = list_opaque_ops("int *p, *q;", "x = *p;\n x = (* p); x = *q;");
    assert_eq!(opaque_ops[0].fingerprint, opaque_ops[1].fingerprint);
    assert_ne!(opaque_ops[0].fingerprint, opaque_ops[2].fingerprint);
}

#[test]
fn loop_outline_records_header_spans_and_scope() {
    let text = "void main(int n) { float f; for (int i = 0; (i) < (n); i++, f++) { int j; } }";
    let unit = lower_source(text);
    let StatementKind::Loop(outline) = &unit.get_body(crate::ir::FunctionId::FIRST).unwrap().get_children()[1].kind
    else {
        panic!("no loop")
    };
    let parts =
        [outline.init, outline.guard, outline.step].map(|part| &text[unit.get_byte_range(part.unwrap()).unwrap()]);
    assert_eq!(parts, ["int i = 0", "(i) < (n)", "i++, f++"]);
    let bindings: Vec<_> =
        outline.scope.iter_bindings().map(|binding| (&*binding.name, binding.variable.is_some())).collect();
    assert_eq!(bindings, [("i", true), ("f", false), ("n", true)]);
}

#[test]
fn outline_finds_unique_entities_and_compound_literals_in_expressions() {
    let unit =
        lower_source("void main(int x) { x = ({ static int s; s; }); if (({ a: 0; x; })) {} x = (int){ 1 }; x++; }");
    let statements = unit.get_body(crate::ir::FunctionId::FIRST).unwrap().get_children();
    let flags = statements.iter().map(|statement| (statement.has_unique_entity(), statement.has_compound_literal()));
    assert_eq!(flags.collect::<Vec<_>>(), [(true, false), (true, false), (false, true), (false, false)]);
}
