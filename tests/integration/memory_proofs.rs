//! Proofs about programs with memory: each safe program is proved, its defective variant is not, and no execution
//! contradicts a proof.

use unloop::internals::kernel::{MemoryProgram, Obligations, SplittingTactic, Subject, check_safety};
use unloop::internals::machine::{Code, InputList, Machine, Outcome};
use unloop::internals::{
    Context, FixpointOptions, Solver, Span, prove_memory_checks, read_translation_unit, run_isolated,
};
use unloop::{Dialect, Failure, Property, Settings, Source};

const PRELUDE: &str = "
    typedef unsigned long size_t;
    void *malloc(size_t), *calloc(size_t, size_t), *realloc(void *, size_t), free(void *), exit(int), abort(void);
    void *memcpy(void *, const void *, size_t), *memmove(void *, const void *, size_t), *memset(void *, int, size_t);
    size_t strlen(const char *);
    int __VERIFIER_nondet_int(void);
    void reach_error(void);
    #define any __VERIFIER_nondet_int()
    #define check(condition) if (!(condition)) reach_error()
    #define SIZE(name) int name = any; if (name < 1 || name > 100000) name = 1
";

fn make_source(text: &str) -> Source {
    Source { path: "test.c".into(), text: format!("{PRELUDE}{text}\n").into_bytes() }
}

fn make_settings(property: Property) -> Settings {
    Settings { dialect: Dialect::Cbmc, ..Settings::default() }.apply_property(property)
}

/// Returns the checks of `program` that are not proved. If there is none, the kernel must accept the proof.
fn find_unproved_checks(
    program: &MemoryProgram,
    property: Property,
    text: &str,
) -> Result<Vec<(Span, Failure)>, String> {
    let mut proof = prove_memory_checks(program, property, &FixpointOptions::default(), &mut Solver::new(4, None))?;
    let unproved: Vec<_> = proof.checks.iter().filter(|check| !check.2).map(|check| (check.0, check.1)).collect();
    if unproved.is_empty() {
        let context = Context::new(&program.program, property);
        let certificates = proof.take_certificates(program, &context);
        let subject = Subject { memory: Some(program), ..Subject::from_program_start(&context, &proof.graph) };
        let result =
            check_safety(&subject, &certificates, &mut Obligations::new(&mut SplittingTactic { deadline: None }));
        assert_eq!(result, Ok(()), "the kernel rejects the proof of {text}");
    }
    Ok(unproved)
}

/// Returns the kinds of the checks of `text` that are not proved.
fn find_unproved_failures(text: &str, property: Property, settings: &Settings) -> Result<Vec<Failure>, String> {
    run_isolated(|| {
        let unit = read_translation_unit(make_source(text), settings).expect("the test program is valid C");
        let program = unit.lower_memory_program(property).expect("the test program is supported");
        Ok(find_unproved_checks(&program, property, text)?.into_iter().map(|check| check.1).collect())
    })
}

/// Each `«safe|defective»` in `template` gives the text of both variants. Only the safe one may be proved.
#[track_caller]
fn assert_distinguishes(property: Property, expected_failure: Failure, template: &str) {
    for variant in 0..2 {
        let parts = template.split(['«', '»']).enumerate();
        let text: String = parts
            .map(|(index, part)| if index % 2 == 0 { part } else { part.split('|').nth(variant).unwrap() })
            .collect();
        let unproved = find_unproved_failures(&text, property, &make_settings(property)).unwrap();
        match variant {
            0 => assert_eq!(unproved, [], "{text}"),
            _ => assert!(unproved.contains(&expected_failure), "only {unproved:?} are unproved in {text}"),
        }
    }
}

#[track_caller]
fn assert_distinguishes_all(property: Property, expected_failure: Failure, templates: &[&str]) {
    templates.iter().for_each(|template| assert_distinguishes(property, expected_failure, template));
}

#[test]
fn bounds_are_proved_for_any_size() {
    let templates = [
        "int main(void) { SIZE(n); int *a = __builtin_alloca(n * sizeof(int)); for (int i = 0; i «<|<=» n; i++) a[i] = i; }",
        "struct cursor { char *ptr; size_t len; };
         void advance(struct cursor *c) { c->ptr++; c->len--; }
         int main(void) { SIZE(n); char b[n]; struct cursor c = {b, n}, d = c;
                          while (d.len > «1|0») { advance(&d); *d.ptr = 1; } }",
        "void put(char *p, int i) { p[i] = 0; }
         int main(void) { char a[2], b[9]; put(b, 8); put(«b|a», 2); put(a, 1); }",
        "int main(void) { char a[2], b[9]; int c = any; char *p = c ? a : b; p[«c|!c» ? 1 : 8] = 0; }",
        "int main(void) { char a[2], b[9], *table[2] = {a, b}; table[any != 0][«1|2»] = 0; }",
        "int main(void) { SIZE(n); char a[n], *p = a; while (p «<|<=» a + n) *p++ = 0; }",
    ];
    assert_distinguishes_all(Property::ValidMemsafety, Failure::BadAccess, &templates);
}

#[test]
fn strings_end_at_their_terminator() {
    let templates = [
        "int main(void) { SIZE(n); char s[n], d[n], *p = s, *q = d; s[n - 1] = «0|1»; while ((*q++ = *p++)); }",
        "int main(void) { SIZE(n); char s[n]; s[n - 1] = 0; s[«0|any > 0 ? n - 1 : 0»] = n > 1; return strlen(s); }",
        "int main(void) { char s[8]; s[7] = 0; *(int *)(s + «0|4») = any; return strlen(s); }",
        "int main(void) { char s[8]; memcpy(s, \"abcd\", «5|4»); return strlen(s); }",
        "int main(void) { SIZE(n); SIZE(m); char s[n], t[m], *p = s, *q = t; s[n - 1] = t[m - 1] = 0;
                          while (*p && *p «==|!=» *q) p++, q++; }",
    ];
    assert_distinguishes_all(Property::ValidMemsafety, Failure::BadAccess, &templates);
}

#[test]
fn invalid_and_unknown_pointers_are_not_proved() {
    let templates = [
        "int main(void) { int *p = malloc(4), *q = p; «*q = 1;|» free(p); «|*q = 1;» }",
        "int *f(int *p) { int x = 0; int *q = &x; return *q ? p : «p|q»; } int main(void) { int y; *f(&y) = 1; }",
        "int main(void) { int y, *old = &y; while (any) { int x; *old = 1; old = «&y|&x»; } }",
        "int main(void) { char a[2] = \"x\", *p = «a|\"x\"»; *p = 0; }",
        "int main(void) { «|const» int x = 1; *(int *)&x = 2; }",
        "int main(void) { int x, *p = &x; int **q = &p; «|((char *)q)[0] += 8;» *p = 1; }",
        "int main(void) { int x; union { int *p; long n; } u; u.p = &x; «|u.n = any;» *u.p = 1; }",
        "int main(void) { int x, *p; if («1|any») p = &x; *p = 1; }",
        "int main(void) { struct { int a, b; } s, *p = any ? &s : 0; int *q = «p ? &p->b : 0|&p->b»; if (q) *q = 1; }",
        "void f(char *p, int n) { *p = 0; «|if (n) f(p + 1, n - 1);» } int main(void) { char a[2]; f(a, 2); }",
        "int main(int argc, char **argv) { return «argc|argv[5] != 0»; }",
    ];
    assert_distinguishes_all(Property::ValidMemsafety, Failure::BadAccess, &templates);
}

#[test]
fn only_the_start_of_a_live_heap_object_is_freed() {
    let templates = [
        "int main(void) { char *p = malloc(4); free(p + «0|1»); }",
        "int main(void) { char a[1], *p = any ? malloc(4) : «0|a»; free(p); }",
        "int main(void) { char *p = malloc(4); while (any) { free(p); «p = 0;|» } free(p); }",
    ];
    assert_distinguishes_all(Property::ValidMemsafety, Failure::InvalidFree, &templates);
}

#[test]
fn lost_objects_are_not_proved() {
    let templates = [
        "«char *p;|» int main(void) { «|char *» p = malloc(1); }",
        "int main(void) { while (any) { char *p = malloc(1); if («1|any») free(p); } }",
        "char *p; int main(void) { p = malloc(1); «|p = 0;» for (;;); }",
        "int main(void) { char *p = malloc(1); if (any) { «|p = 0;» abort(); } free(p); }",
        "char **p; int main(void) { p = malloc(8); *p = malloc(1); «|free(p);» }",
    ];
    assert_distinguishes_all(Property::ValidMemsafety, Failure::LostMemory, &templates);
}

#[test]
fn cleanup_requires_every_object_to_be_freed() {
    let templates = [
        "char *p; int main(void) { p = malloc(1); «free(p);|» }",
        "int main(void) { char *p = malloc(1); if (any) { «free(p);|» exit(0); } free(p); }",
    ];
    assert_distinguishes_all(Property::ValidMemcleanup, Failure::MemoryLeak, &templates);
    let mut settings = make_settings(Property::All);
    let text = "int main(void) { char *p = malloc(1); }";
    assert_eq!(find_unproved_failures(text, Property::All, &settings), Ok(vec![]));
    settings.optional_checks.memory_leak = true;
    assert_eq!(find_unproved_failures(text, Property::All, &settings), Ok(vec![Failure::MemoryLeak]));
}

#[test]
fn assertions_depend_on_every_aliasing_write() {
    let templates = [
        "int main(void) { int x = 1, y = 1, z, *p = any ? &y : «&z|&x»; *p = 2; check(x == 1); }",
        "int main(void) { int x = 1, *p = &x; «|*(int *)((size_t)p + any) = 2;» check(x == 1); }",
        "void f(int *); int main(void) { int x = 1, *p = &x; «|f(p);» check(*p == 1); }",
        "int main(void) { int *old = 0; while (any) { int *p = malloc(4); *p = 1; 
                          if (old) *old = 2; check(*«p|(old ? old : p)» == 1); old = «0|p»; } }",
        "int main(void) { int a[3] = {1, 2, 3}; «|memmove(a + 1, a, 8);» check(a[2] == 3); }",
        "int main(void) { char a[4], b[4]; check(«a|b» + 1 - a == 1); }",
        "int main(void) { SIZE(n); int a[n]; for (int i = «0|1»; i < n; i++) a[i] = 7;
                          for (int i = 0; i < n; i++) check(a[i] == 7); }",
    ];
    assert_distinguishes_all(Property::UnreachCall, Failure::Assertion, &templates);
    let volatile_read =
        "«|volatile» struct { int x; } s; int main(void) { volatile int *p = &s.x; *p = 1; check(*p == 1); }";
    assert_distinguishes(Property::Assertions, Failure::Assertion, volatile_read);
}

#[test]
fn operands_are_proved_in_every_order() {
    assert_distinguishes_all(
        Property::All,
        Failure::BadAccess,
        &[
            // The second call fails if it runs before the first one exits.
            "int require(int n) { if (n > 3) exit(0); return n; } int get(int *a, unsigned n) { return a[«n % 4|n»] & 1; }
             int main(void) { int a[4] = {0}, n = any & 7; return require(n) + get(a, n); }",
            "char *create(int n) { char *s = calloc(n, 1); if (!s) exit(0); s[n - 1] = 1; return s; }
             int compare(char *a, char *b, int n) { return a[n - 1] == b[«n - 1|n»]; }
             int main(void) { SIZE(n); return compare(create(n), create(n), n); }",
            "struct queue { int count, items[4]; };
             int main(void) { struct queue q = {0}; int x = 1, *p = «&x|&q.count»; q.items[q.count++] = *p; }",
            "int square(int x) { return x * x; }
             int main(void) { int v = 0, w = 0, *p = &v, *q = «&w|&v»; *p = (*q)++ + square(1); }",
            "struct pair { int a, b; };
             int main(void) { struct pair x = {0}, *p = &x, *q = &x; p->«a|b» = q->b++; }",
        ],
    );
}

#[test]
fn a_callee_that_writes_a_shared_object_prevents_a_proof() {
    let text = "int *select(int *p) { return p; } int set(int *p) { int *q = select(p); memset(q, 1, 4); return 0; }
        int get(int *a) { return a[a[0]]; } int main(void) { int a[2] = {0}; return get(a) + set(a); }";
    let result = find_unproved_failures(text, Property::ValidMemsafety, &make_settings(Property::ValidMemsafety));
    assert_eq!(result, Err("an expression in `main` depends on an unspecified order of evaluation".into()));
}

#[test]
fn only_heap_addresses_are_aligned_and_only_empty_assembly_has_no_effect() {
    assert_distinguishes_all(
        Property::UnreachCall,
        Failure::Assertion,
        &[
            "int main(void) { char local[32], *p = «malloc(32)|local»; check(((size_t)(p + 11) & 7) == 3); }",
            "int main(void) { char *p = malloc(64); check((size_t)p % «16|32» == 0); }",
            r#"int main(void) { int x = 1, *p = &x; __asm__ volatile("«|incl (%0)»" : "+r"(p) :: "memory"); check(x == 1); }"#,
            r#"int main(void) { int x = 1; __asm__("" : "«+|=»r"(x)); check(x == 1); }"#,
        ],
    );
}

#[test]
fn invariants_from_models_prove_what_the_fixpoint_does_not() {
    assert_distinguishes_all(
        Property::ValidMemsafety,
        Failure::BadAccess,
        &[
            // The position is before the terminator only if the character read last is not 0.
            "int main(void) { SIZE(n); char *text = malloc(n), *p = text; text[n - 1] = 0; char c = *p;
               while (c >= «'0'|0») { while (c == 'x' || (c >= '0' && c <= '9')) c = *++p; if (c != «'.'|0») break; c = *++p; }
               free(text); }",
            "int main(void) { SIZE(size); char *data = calloc(size, 1), *p = data; size_t n = size;
               while (n >= 640) { unsigned count = «40|41»; n -= 640; do { p[15] = 1; p += 16; } while (--count); }
               while (n--) *p++ = 1;
               free(data); }",
        ],
    );
}

#[test]
fn exact_entry_conditions_are_invariants() {
    assert_distinguishes_all(
        Property::ValidMemsafety,
        Failure::BadAccess,
        &[
            "int main(void) { size_t n = (unsigned)any, capacity = (unsigned)any; char *out = calloc(capacity, 1), *p = out;
               size_t groups = n / 5 + (n % 5 «!=|==» 0); if (capacity < 8 * groups) exit(0);
               size_t end = n / 5 * 5, i; for (i = 0; i < end; i += 5) { p[7] = 0; p += 8; }
               if (i < n) p[7] = 1;
               free(out); }",
            // The loop changes both sides of `byte == (bits + 7) / 8 - 1`.
            "int main(void) { size_t bits = (unsigned)any, size = (bits + 7) / 8; if (bits == 0) return 0;
               char data[size], *byte = data + size - 1;
               while (any) { if (--bits == 0) break; if (bits % 8 == «0|1») *--byte = 0; } }",
        ],
    );
}

#[test]
fn a_byte_that_is_loaded_again_has_the_same_value() {
    assert_distinguishes_all(
        Property::ValidMemsafety,
        Failure::BadAccess,
        &[
            "int main(void) { SIZE(n); char text[n]; int i = 0, limit = any;
               while (i < n - 1 && i != limit && text[i] != ',') i++;
               «|text[any != 0 && n > 1] = 'a';»
               if (i < n - 1 && i != limit && text[i] != ',') text[n] = 0; }",
            // Each word has a byte only because the inner loop's first iteration cannot exit.
            "int main(void) { SIZE(n); char text[n], lengths[n]; int position = 0, count = 0;
               while (position < n) {
                 if (text[position] == ' ') { position++; continue; }
                 while (position < n && text[position] != «' '|','») position++;
                 lengths[count++] = 1; } }",
        ],
    );
}

#[test]
fn bit_operations_are_havocked_only_if_no_check_needs_them() {
    assert_distinguishes_all(
        Property::All,
        Failure::BadAccess,
        &[
            "unsigned decode(int c) { const unsigned x = ((c - 65u) & (c - 1u)) | (c & 62); return x; }
             int main(void) { SIZE(n); char text[n], out[n]; unsigned bits = 0, pending = 0; int count = 0;
               for (int i = 0; i < n; i++) { unsigned digit = decode(text[i]); if (digit == 255) break;
                 bits = (bits << 6) + digit; pending += 6;
                 if (pending >= 8) { pending -= 8; out[count++ + «0|2»] = bits >> pending; } }
               return (bits & ((1u << pending) - 1)) != 0; }",
            "int main(void) { char table[«16|15»]; unsigned a = any, b = any, low = a % 16, index = low & b; table[index] = 0; }",
            // Only the loop's guard reads `end`.
            "int main(void) { char table[«16|14»]; unsigned a = any, b = any, end = a % 16 & b;
               for (unsigned i = 0; i < end; i++) table[i] = 0; }",
        ],
    );
}

#[test]
fn a_heap_size_is_constant_only_if_each_allocation_has_it() {
    assert_distinguishes(
        Property::All,
        Failure::BadAccess,
        "int main(void) { int size = 8;
           while (any) { char *p = malloc(size); if (!p) return 0; p[7] = 0; free(p); size = «9|7»; } }",
    );
}

#[test]
fn an_order_dependency_prevents_a_proof() {
    let text = "int set(int *p) { return *p = 9; } int main(void) { int a[2] = {0}; return a[a[0]] + set(a); }";
    let result = find_unproved_failures(text, Property::ValidMemsafety, &make_settings(Property::ValidMemsafety));
    assert_eq!(result, Err("an expression in `main` depends on an unspecified order of evaluation".into()));
    let text = text.replace("main", "unused") + "int main(void) { int mode = 0; return mode ? unused() : 0; }";
    let result = find_unproved_failures(&text, Property::ValidMemsafety, &make_settings(Property::ValidMemsafety));
    assert_eq!(result, Ok(vec![]));
}

/// Returns a statement over the variables of `generate_program`.
fn generate_statement(random: &mut fastrand::Rng, depth: usize) -> String {
    let mut choose = |options: &[&'static str]| *random.choice(options).unwrap();
    let target = choose(&["p", "q", "s.ptr", "r->ptr"]);
    let [pointer, other] = [(); 2].map(|()| choose(&["p", "q", "s.ptr", "r->ptr", "a", "h", "h", "g"]));
    let [index, value] = [(); 2].map(|()| choose(&["0", "0", "1", "2", "i", "n - 1", "s.len", "r->len"]));
    let condition = choose(&["any", "any", "p == q", "*p", "i < n", "q", "s.len == 1"]);
    match random.usize(..if depth == 0 { 13 } else { 16 }) {
        0 => format!("{target} = {pointer};"),
        1 => format!("{target} = {pointer} + {index};"),
        2 | 3 => format!("{pointer}[{index}] = {value};"),
        4 => format!("i = {pointer}[{index}];"),
        5 => format!("r->len = {value};"),
        6 => format!("memmove({pointer}, {other}, {index});"),
        7 => format!("memset({pointer}, {value}, {index});"),
        8 => format!("i = 0; while ({pointer}[i]) i++;"),
        9 => format!("check({pointer}[{index}] == {value});"),
        10 => random.choice(["t = s;", "s = t;", "r = &t;", "*r = s;", "*(short *)a = i;"]).unwrap().into(),
        11 => random
            .choice(["free(h); h = calloc(n, 1);", "{ char b[3] = {0}; q = b; *q = 1; }", "q = 0;"])
            .unwrap()
            .into(),
        12 => format!("check({index} != {value} + 1);"),
        13 | 14 => format!("if ({condition}) {{ {} }}", generate_statement(random, depth - 1)),
        _ => format!("while (any) {{ {} {} }}", generate_statement(random, 0), generate_statement(random, depth - 1)),
    }
}

fn generate_program(random: &mut fastrand::Rng) -> String {
    let statements: Vec<_> = (0..5).map(|_| generate_statement(random, 2)).collect();
    format!(
        "struct buffer {{ char *ptr; int len; }}; char g[3] = {{1, 2}};
         int main(void) {{
           int n = any, i = 0; if (n < 2 || n > 5) n = 3;
           char a[4] = {{1, 1, 2}}, *h = calloc(n, 1), *p = a, *q = h;
           struct buffer s = {{g, 1}}, t = {{h, 0}}, *r = &s;
           {}
           free(h);
         }}",
        statements.join("\n")
    )
}

#[test]
fn no_execution_violates_a_proved_check() {
    let program_count = std::env::var("UNLOOP_PROGRAM_COUNT").map_or(15, |count| count.parse().unwrap());
    let (mut complete_proof_count, mut violation_count) = (0, 0);
    for seed in 0..program_count {
        let mut random = fastrand::Rng::with_seed(seed);
        let text = generate_program(&mut random);
        let property = [Property::ValidMemsafety, Property::Assertions, Property::ValidMemcleanup][seed as usize % 3];
        run_isolated(|| {
            let unit = read_translation_unit(make_source(&text), &make_settings(property)).unwrap();
            let program = unit.lower_memory_program(property).unwrap();
            let unproved = find_unproved_checks(&program, property, &text).unwrap();
            complete_proof_count += usize::from(unproved.is_empty());
            let code = Code::new(&program, property).unwrap();
            for _ in 0..60 {
                let inputs: Vec<_> = (0..30).map(|_| random.choice([0, 0, 0, 1, 2, 5]).unwrap()).collect();
                let mut machine = Machine::new(&code);
                let Outcome::Failed(failure) = machine.run_until(5000, &mut InputList(&inputs)) else { continue };
                let failure = if failure.is_user_check() { Failure::Assertion } else { failure };
                // A leak is reported at its allocation, and the check of a library model at its call.
                let failing_instruction = machine.calls.first().unwrap_or(&machine.instruction);
                let line = unit.get_location(code.instructions[*failing_instruction].span).line;
                let is_leak = matches!(failure, Failure::LostMemory | Failure::MemoryLeak);
                let is_reported = unproved
                    .iter()
                    .any(|check| check.1 == failure && (is_leak || unit.get_location(check.0).line == line));
                assert!(is_reported, "seed {seed}: {failure:?} at line {line} is proved, for {inputs:?} in {text}");
                violation_count += 1;
            }
        });
    }
    let summary = format!("{complete_proof_count} complete proofs and {violation_count} violations");
    assert!(complete_proof_count >= 2 && violation_count >= 20, "the generated programs give only {summary}");
}
