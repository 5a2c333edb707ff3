//! Tests of lowering with threads modelled.

use super::lower_source;
use crate::ir::{Op, Program, Storage, ThreadOp};

const PRELUDE: &str = "#define _GNU_SOURCE\n#include <pthread.h>\nvoid reach_error(void); void unknown();\n";

/// Lowers a program that contains `declarations` and executes `body` in a thread. `Err` has the description and line of
/// an unsupported construct.
fn lower_thread_program(declarations: &str, body: &str) -> Result<Program, (String, u32)> {
    let main =
        "int main(void) { pthread_t t[2]; pthread_create(&t[1], NULL, &run, (void *)7L); pthread_join(t[1], 0); }";
    let unit = lower_source(&format!("{PRELUDE}{declarations}\nvoid *run(void *arg) {{ {body} return 0; }}\n{main}"));
    unit.lower_concurrent_program().map_err(|(description, span)| (description, unit.get_location(span).line))
}

/// Formats the variable accesses and thread operations of `body` and its callees in source order, omitting temporaries.
fn format_trace(declarations: &str, body: &str) -> String {
    let program = lower_thread_program(declarations, body).unwrap();
    let function_id = program.find_function("run").unwrap();
    collect_trace_events(&program, function_id).join(" ")
}

fn collect_trace_events(program: &Program, function: crate::ir::FunctionId) -> Vec<String> {
    let mut events = Vec::new();
    for edge in program.functions[function].edges.values().filter_map(|edges| edges.first()) {
        let named = |variables: &[_], suffix: &str| {
            let variables = variables.iter().map(|variable| program.get_variable(*variable));
            let named = variables.filter(|variable| variable.storage != Storage::Temporary);
            named.map(|variable| format!("{}{suffix}", variable.name)).collect::<Vec<_>>()
        };
        match (&edge.op, edge.op.as_thread_op()) {
            (_, Some(ThreadOp::BeginAtomic)) => events.push("[".into()),
            (_, Some(ThreadOp::EndAtomic)) => events.push("]".into()),
            (_, Some(ThreadOp::Lock(mutex))) => events.extend(named(&[*mutex], "+")),
            (_, Some(ThreadOp::Unlock(mutex))) => events.extend(named(&[*mutex], "-")),
            (Op::Opaque(_), _) => events.push("memory".into()),
            (Op::Declare(_), _) => {}
            (Op::Store { array, .. }, _) => events.extend(named(&[*array], "!")),
            (op, _) => {
                events.extend(
                    named(&op.collect_read_variables(), "?").into_iter().chain(named(op.get_written_variables(), "!")),
                );
                events.extend(op.get_callee().into_iter().flat_map(|callee| collect_trace_events(program, callee)));
            }
        }
    }
    events
}

#[test]
fn shared_variables_are_tracked_and_read_once() {
    assert_eq!(format_trace("int g;", "int r = ++g;"), "g? g! r!");
    assert_eq!(format_trace("int g, a[4];", "a[g]++; g = 0;"), "g? a? a! g!");
    assert_eq!(format_trace("int g;", "switch (g) { case 1: case 2:; }"), "g?");
    assert_eq!(format_trace("int g, h, a[4]; int get(void) { return h; }", "g < a[0]; g < get();"), "a? g? h? g?");
    assert_eq!(format_trace("_Atomic int g;", "g = 1;"), "memory");
}

#[test]
fn program_lists_thread_local_variables() {
    let program =
        lower_thread_program("__thread int mine; int ours;", "static _Thread_local int too; mine = ours = too;")
            .unwrap();
    let names: Vec<&str> =
        program.thread_locals.iter().map(|variable| &*program.get_variable(*variable).name).collect();
    assert_eq!(names, ["mine", "too"]);
}

#[test]
fn void_pointer_parameter_passes_an_integer() {
    assert_eq!(format_trace("", "int id = (int)(long)arg;"), "arg? id!");
    assert_eq!(format_trace("void *f(void *p) { int id = (long)p; return 0; }", "f((void *)1);"), "p? id!");
    assert!(!format_trace("", "int id = *(int *)arg + (long)arg;").contains("arg"));
}

#[test]
fn reference_parameters_alias_caller_variables() {
    let copy = "int g, h; void set(int *p, int v) { *p = v; } void __VERIFIER_atomic_copy(int *to, int *from) { set(to, *from); }";
    assert_eq!(format_trace(copy, "int x; __VERIFIER_atomic_copy(&x, &g);"), "[ g? v? x! ]");
    assert_eq!(format_trace(copy, "__VERIFIER_atomic_copy(&g, &g); set(&h, 1);"), "[ g? v? g! ] v? h!");
    assert_eq!(format_trace("int g; void __VERIFIER_atomic_f(int v) {}", "__VERIFIER_atomic_f(g);"), "g? [ ]");
    assert!(!format_trace("int g, *kept; void keep(int *p) { kept = p; }", "keep(&g); g = 1;").contains("g!"));
}

#[test]
fn specializations_share_static_variables() {
    let program =
        lower_thread_program("int g, h; void next(int *p) { static int n; *p = n++; }", "next(&g); next(&h);").unwrap();
    assert_eq!(program.variables.values().filter(|variable| &*variable.name == "n").count(), 1);
}

#[test]
fn specialization_terminates_on_recursive_calls() {
    let program = lower_thread_program("void down(int *p) { int x = *p; down(&x); }", "int y = 0; down(&y);").unwrap();
    assert!(program.functions.len() < 10);
}

#[test]
fn unsequenced_operands_demote_variables_to_memory() {
    assert!(!format_trace("int bump(int *p) { return ++*p; }", "int x = 0, y = x + bump(&x);").contains("x!"));
    let locking = "int g; pthread_mutex_t m; int enter(void) { return pthread_mutex_lock(&m); }";
    assert!(!format_trace(locking, "g = g + enter();").contains("g!"));
    assert_eq!(format_trace(locking, "g = enter();"), "m+ g!");
}

#[test]
fn mutexes_lower_to_boolean_flags() {
    let declarations = "struct { int n; pthread_mutex_t m; } s = { 1, PTHREAD_MUTEX_INITIALIZER }; pthread_cond_t c;\
        pthread_mutex_t m = PTHREAD_MUTEX_INITIALIZER, all[3]; void take(pthread_mutex_t *p) { pthread_mutex_lock(p); }";
    assert_eq!(format_trace(declarations, "take(&m); pthread_cond_wait(&c, &m); pthread_cond_signal(&c);"), "m+ m- m+");
    assert_eq!(format_trace(declarations, "take(&s.m); s.n = 2; pthread_mutex_unlock(&s.m);"), "s.m+ s.n! s.m-");
    assert_eq!(format_trace(declarations, "pthread_mutex_lock(&all[1]);"), "[ all? all! ]");
    assert_eq!(format_trace(declarations, "pthread_mutex_init(&m, NULL); pthread_mutex_trylock(&m);"), "m! [ m? m! ]");
}

#[test]
fn atomic_builtins_lower_to_atomic_sections() {
    assert_eq!(format_trace("int g, h;", "int r = __sync_fetch_and_add(&g, h);"), "h? [ g? g! ] r!");
    assert_eq!(format_trace("int g;", "int r = __atomic_load_n(&g, __ATOMIC_SEQ_CST);"), "[ g? ] r!");
}

#[test]
fn pair_check_records_variables_of_other_thread() {
    let program =
        lower_thread_program("", "long c = 1; __unloop_check_pair(c < __unloop_other(c) || c > __unloop_other(c));")
            .unwrap();
    let mut edges = program.functions.values().flat_map(|function| function.edges.values().flatten());
    let others = edges.find_map(|edge| match edge.op.as_thread_op()? {
        ThreadOp::PairAssertion { other_thread_variables: others, .. } => Some(others.clone()),
        ThreadOp::Spawn { .. }
        | ThreadOp::SpawnOutcome { .. }
        | ThreadOp::InvalidHandle(..)
        | ThreadOp::Join(..)
        | ThreadOp::Lock(..)
        | ThreadOp::Unlock(..)
        | ThreadOp::BeginAtomic
        | ThreadOp::EndAtomic
        | ThreadOp::WeakOrder
        | ThreadOp::Exit => None,
    });
    let [(copy, local)] = others.unwrap()[..] else { panic!("one variable is named") };
    assert_eq!(
        (&*program.get_variable(local).name, program.get_variable(local).ty),
        ("c", program.get_variable(copy).ty)
    );
}

#[test]
fn lowering_reports_unsupported_constructs_with_line() {
    for (declarations, body, reason, line) in [
        ("pthread_rwlock_t l;", "pthread_rwlock_rdlock(&l);", "pthread_rwlock_rdlock", 5),
        ("int (*f)() = pthread_mutex_lock;", "", "a use of `pthread_mutex_lock`", 4),
        ("pthread_mutex_t m = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;", "pthread_mutex_lock(&m);", "a mutex", 5),
        ("pthread_mutex_t m, n;", "m = n; pthread_mutex_lock(&m);", "a mutex", 5),
        ("pthread_mutex_t m;", "unknown(&m); pthread_mutex_lock(&m);", "a mutex", 5),
        ("", "pthread_mutex_t m; pthread_mutex_lock(&m);", "a mutex", 5),
        ("pthread_mutex_t m; pthread_mutexattr_t a;", "pthread_mutex_init(&m, &a);", "attributes", 5),
        ("void *(*f)(void *); pthread_t t;", "pthread_create(&t, 0, f, 0);", "through a pointer", 5),
        ("void fail(void) { reach_error(); } void f(void) { fail(); }", "unknown(f);", "`fail`", 4),
        ("void f(void) { __VERIFIER_atomic_begin(); }", "unknown(f);", "`f`", 4),
        ("int f(void) { return !__builtin_apply_args(); }", "f();", "__builtin_apply_args", 4),
        ("int g;", "__unloop_check_pair(__unloop_other(g));", "__unloop_other", 5),
        ("", "int c = 0; __unloop_check_pair(c++);", "side effect", 5),
        ("", "int c = 0; c = __unloop_other(c);", "outside", 5),
    ] {
        let (description, actual_line) = lower_thread_program(declarations, body).expect_err(body);
        assert!(
            description.contains(reason) && actual_line == line,
            "{declarations} {body}: {description} at {actual_line}"
        );
    }
    assert!(lower_thread_program("void unused(void) { pthread_self(); }", "").is_ok());
}
