//! Inner loops yield equal terms only if their structure is equal.

use super::{Executor, State};
use crate::algebra::{Formula, Term};
use crate::c::{self, Settings, Source};
use crate::ir::{Context, Edge, Graph, Op, Property};
use crate::smt;

const FUNCTION: &str = "int __VERIFIER_nondet_int(void), nondet_other(void); void use(int); int weak(int, int);
    __attribute__((weak)) int weak(int a, int b) { return a; }
    void f(int n, int s) {
      int a[8] = {0}; unsigned char c = 0;
      while (s < n) { if (s == 3) break; a[s] = __VERIFIER_nondet_int(); c += 2; use(c); s = weak(s - n, n); }
    }";

/// Returns the term that identifies the loop of `text`, after `edit_graph`.
fn compute_history(text: &str, edit_graph: impl FnOnce(&mut Graph)) -> Term {
    let source = Source { path: "in.c".into(), text: text.into() };
    let unit = c::read_translation_unit(source, &Settings::default()).unwrap();
    let context = Context::new(&unit.program, Property::All);
    let mut graph = context.build_graph(unit.program.find_function("f").unwrap(), 1000);
    edit_graph(&mut graph);
    let classify_edge = |_, edge: &Edge| (edge.target == graph.exit).then_some(());
    let start = State::new(Formula::from_bool(true));
    Executor::new(&context, &graph).execute_region(graph.entry, start, &classify_edge).exit_states[&()].history.clone()
}

#[test]
fn inner_loops_with_different_text_are_distinct() {
    smt::run_isolated(|| {
        let original = compute_history(FUNCTION, |_| {});
        assert!(original == compute_history(&FUNCTION.replace("c += 2", "c  +=  2"), |_| {}));
        for (old, new) in [
            ("a[8]", "a[9]"),
            ("unsigned char c", "signed char c"),
            ("= __VERIFIER_nondet_int()", "= nondet_other()"),
            ("if (s == 3) break;", "if (s == 3) ; else break;"),
            ("use(c)", "use(c + 0)"),
            ("s - n, n", "n - s, n"),
            ("s - n, n", "s - n, s"),
        ] {
            assert!(original != compute_history(&FUNCTION.replace(old, new), |_| {}), "{new}");
        }
    });
}

#[test]
fn inner_loops_with_different_edges_are_distinct() {
    smt::run_isolated(|| {
        let original = compute_history(FUNCTION, |_| {});
        let edits: [fn(&mut Vec<Edge>); 3] = [
            |edges| {
                for edge in edges {
                    if let Op::Branch(_, expected) = &mut edge.op {
                        *expected = !*expected;
                    }
                }
            },
            |edges| {
                if let [first, second] = &mut edges[..] {
                    std::mem::swap(&mut first.target, &mut second.target);
                }
            },
            |edges| {
                if let [Edge { op: Op::Input(_, name), .. }] = &mut edges[..] {
                    *name = "other".into();
                }
            },
        ];
        for (index, edit) in edits.into_iter().enumerate() {
            assert!(original != compute_history(FUNCTION, |graph| graph.edges.values_mut().for_each(edit)), "{index}");
        }
    });
}
