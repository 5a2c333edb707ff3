//! Removes locations from frames, and checks the interface for `verify`.

use itertools::Itertools;

use super::frame::FrameEntry;
use super::havoc::Statement;
use super::verification::make_planner;
use super::{
    AbstractedProgram, Decision, GeneratedCheck, GeneratedCheckKind, LoopTreatment, Refinement, VerificationPlan,
};
use crate::c::{Settings, Source};
use crate::ir::{Property, Span};
use crate::smt::run_isolated;

const PRELUDE: &str = "unsigned nondet_unsigned(void);
void *malloc(unsigned long), free(void *), *memset(void *, int, unsigned long);
struct pair { int first; char second; };
struct cursor { char *position; unsigned remaining; };
int global, callee_global;
static void bump_global(void) { callee_global++; }
static void set_through(int *target) { *target = 3; }
static void advance(struct cursor *cursor) { cursor->position++; }
";

/// Each statement changes a location that no other one does.
const STATEMENTS: [&str; 13] = [
    "local += 2;",
    "global = 1;",
    "bump_global();",
    "if (i == 5) set_through(&escaped);",
    "pair_pointer->second = 1;",
    "constant_array[2] = 1;",
    "indexed_array[i % 8] = 1;",
    "heap[i % 8] = 1;",
    "walker++;",
    "advance(&cursor);",
    "real *= 2;",
    "copy = pair;",
    "memset(filled, 1, i % 8);",
];

fn format_program(body: &str) -> String {
    format!(
        "{PRELUDE}int main(void) {{
  unsigned count = nondet_unsigned();
  int local = 0, escaped = 0, constant_array[8] = {{0}}, indexed_array[8] = {{0}};
  char filled[8] = {{0}}, *heap = malloc(count + 8UL), *walker = heap;
  struct pair pair = {{0}}, copy = {{0}}, *pair_pointer = &pair;
  struct cursor cursor = {{heap, 0}};
  double real = 1;
  if (!heap) return 0;
  for (unsigned i = 0; i < count; i++) {{ {body} }}
  return local + *walker;
}}"
    )
}

fn make_plan(text: &str) -> VerificationPlan {
    let source = Source { path: "input.c".into(), text: text.into() };
    VerificationPlan::new(&source, &Settings::default(), Property::Assertions, None).unwrap()
}

fn get_text(program: &AbstractedProgram) -> String {
    String::from_utf8(program.unit.source.text.clone()).unwrap()
}

/// Returns the number of frames, each without one of its locations, that the validator has rejected.
fn count_rejected_frames(program_count: u64) -> usize {
    let mut rejected_count = 0;
    for seed in 0..program_count {
        let body = fastrand::Rng::with_seed(seed).choose_multiple(STATEMENTS, 4).join(" ");
        let mut plan = make_plan(&format_program(&body));
        let treatment = plan.build_program(&Refinement::default()).unwrap().loops.remove(0).treatment;
        let Decision::Abstract(original) = &plan.plan.decisions[0] else { panic!("{body}: {treatment:?}") };
        let frame = original.frame.clone();
        for position in 0..frame.entries.len() {
            let mut mutated = frame.clone();
            let removed: FrameEntry = mutated.entries.remove(position);
            let abstraction = make_planner(&plan.unit, Property::Assertions).build_abstraction(
                &plan.plan.scoped.loops[0],
                mutated,
                None,
            );
            plan.plan.decisions[0] = Decision::Abstract(abstraction.into());
            let program = plan.build_program(&Refinement::default()).unwrap();
            let is_rejected = matches!(&program.loops[0].treatment, LoopTreatment::Unchanged(reason) if reason.contains("the havoc includes"));
            assert!(is_rejected, "{removed:?} is missing from:\n{}", get_text(&program));
            rejected_count += 1;
        }
    }
    rejected_count
}

#[test]
fn a_frame_without_one_of_its_locations_is_rejected() {
    assert!(run_isolated(|| count_rejected_frames(3)) >= 15);
}

#[test]
#[ignore = "takes a minute"]
fn a_hundred_frames_without_one_of_their_locations_are_rejected() {
    let rejected_count = run_isolated(|| count_rejected_frames(25));
    assert!(rejected_count >= 100);
    println!("{rejected_count} frames rejected");
}

#[test]
fn a_havoc_that_cannot_yield_every_value_is_rejected() {
    let mutations = [
        ("local = __VERIFIER_nondet_int()", "local = __VERIFIER_nondet_int() & 1"),
        ("local = __VERIFIER_nondet_int()", "local = (short)__VERIFIER_nondet_int()"),
        ("local = __VERIFIER_nondet_int()", "if (count) local = __VERIFIER_nondet_int()"),
        ("escaped = __VERIFIER_nondet_int()", "escaped = !__VERIFIER_nondet_int()"),
    ];
    for (complete, partial) in mutations {
        let treatment = run_isolated(|| {
            let mut plan = make_plan(&format_program("local += 2; set_through(&escaped);"));
            let Decision::Abstract(abstraction) = &mut plan.plan.decisions[0] else { panic!("the loop has no frame") };
            for statement in &mut abstraction.code.havoc.before_assumptions {
                let (Statement::Plain(text) | Statement::FrameAssertion(text)) = statement;
                *text = text.replace(complete, partial);
            }
            format!("{:?}", plan.build_program(&Refinement::default()).unwrap().loops[0].treatment)
        });
        assert!(treatment.contains("the havoc includes"), "{partial}: {treatment}");
    }
}

#[test]
fn a_loop_whose_effects_no_frame_describes_is_unchanged() {
    let cases = [
        ("if (__CPROVER_r_ok(heap, 1)) free(heap);", "allocates or frees"),
        ("walker = malloc(1);", "`walker` points to"),
        ("((void (*)(void))(unsigned long)count)();", "whose targets are not known"),
        ("static int calls; calls++;", "`calls`, which is not in scope"),
        ("extern int rand(void); rand();", "a call of rand"),
        ("walker = *(char **)walker;", "`walker` points to"),
        ("((char **)heap)[i] = walker;", "stores a pointer"),
        ("if (i > 3) *(char *)(unsigned long)count = 0;", "whose object is not known"),
    ];
    for (body, expected) in cases {
        let treatment = run_isolated(|| {
            let program = make_plan(&format_program(body)).build_program(&Refinement::default()).unwrap();
            format!("{:?}", program.loops[0].treatment)
        });
        assert!(treatment.starts_with("Unchanged") && treatment.contains(expected), "{body}: {treatment}");
    }
}

#[test]
fn a_loop_that_copies_the_bytes_of_a_pointer_is_unchanged() {
    let text = "unsigned nondet_unsigned(void);
int main(void) {
  int value = 0, *source = &value, *copy = 0;
  for (unsigned i = 0, count = nondet_unsigned(); i < count; i++) ((char *)&copy)[i % 8] = ((char *)&source)[i % 8];
  if (copy) *copy = 1;
}";
    run_isolated(|| {
        let program = make_plan(text).build_program(&Refinement::default()).unwrap();
        assert!(
            matches!(&program.loops[0].treatment, LoopTreatment::Unchanged(reason) if reason.contains("bytes of a pointer"))
        );
    });
}

#[test]
fn a_refinement_keeps_loops_and_drops_invariants_without_moving_a_line() {
    let text = "unsigned nondet_unsigned(void);
#define COUNT_DOWN(n) while (n > 0) n--
int main(void) {
  unsigned count = nondet_unsigned(), other = count, done = 0;
  while (count > 0)
    __CPROVER_loop_invariant((count | 1) && count + done == __CPROVER_loop_entry(count))
  {
    count--, done++;
  }
  COUNT_DOWN(other);
  for (int i = 0; i < 4; i++) done++;
  __CPROVER_assert(done, \"last\");
}";
    run_isolated(|| {
        let mut plan = make_plan(text);
        let program = plan.build_program(&Refinement::default()).unwrap();
        let describe = |own: &super::AbstractedLoop| {
            (own.location.line, matches!(own.treatment, LoopTreatment::Abstracted { .. }), own.bound)
        };
        assert_eq!(
            program.loops.iter().map(describe).collect_vec(),
            [(5, true, None), (10, true, None), (11, false, Some(5))]
        );
        let tokens = 0..program.unit.get_end_span().first;
        let find_token =
            |spelling: &str| tokens.clone().find(|token| program.unit.get_spelling(*token) == spelling).unwrap();
        let get_line = |token| program.unit.get_location(Span { first: token, last: token }).line;
        assert_eq!([get_line(find_token("--")), get_line(find_token("\"last\""))], [8, 12]);
        let user_invariant = "( count | 1 ) && count + done == unloop_count_start";
        let description = "unloop: loop 0, invariant 0 after an iteration";
        assert!(get_text(&program).contains(&format!("__CPROVER_assert({user_invariant}, \"{description}\")")));
        let expected = GeneratedCheck { loop_index: 0, kind: GeneratedCheckKind::InvariantPreserved(0) };
        assert_eq!([description, "last"].map(GeneratedCheck::from_description), [Some(expected), None]);

        let refined =
            plan.build_program(&Refinement { kept_loops: [1].into(), dropped_invariants: [(0, 0)].into() }).unwrap();
        assert!(matches!(refined.loops[1].treatment, LoopTreatment::Unchanged(_)));
        assert!(!get_text(&refined).contains(user_invariant) && get_text(&refined).contains("while (other > 0)"));
    });
}
