//! Generates harnesses whose loops traverse a buffer of symbolic size. Half of them have one injected bug.

use fastrand::Rng;

/// A bug that needs a large input occurs only if the size exceeds this value.
pub const LARGE_SIZE: usize = 300;
const ELEMENT_TYPES: [&str; 4] = ["char", "unsigned char", "short", "unsigned"];

const PRELUDE: &str = "\
#include <assert.h>
#include <stdlib.h>
#include <string.h>
size_t nondet_size_t(void);
struct buffer { element *data; size_t length, position; };
struct record { char tag; size_t index; };
double scale = 1;
unsigned checksum;
static void *allocate(size_t size) {
  void *object = malloc(size);
  if (!object) abort();
  return object;
}
static element read_next(struct buffer *cursor) { return cursor->data[cursor->position++]; }
static void increment(size_t *counter) { ++*counter; }
static size_t count_calls(void) { static size_t call_count; return call_count++; }
";

/// Statements over `struct buffer *b`, its length `n` and `size_t i`. Each is safe if `FLAW` is 0, and fails for some
/// `n` of at most 4, and for `LARGE_SIZE + 1`, if it is 1.
const IDIOMS: [&[&str]; 24] = [
    &["for (i = 0; i < n + FLAW; i++) b->data[i] = 1;"],
    &["for (i = n + FLAW; i > 0; i--) checksum += b->data[i - 1];"],
    &["for (element *p = b->data, *end = p + n + FLAW; p != end; p++) *p = 2;"],
    &["element *p = b->data;", "for (i = n + FLAW; i--;) checksum ^= *p++;"],
    &["for (i = 0; i + 1 < n + FLAW; i += 2) b->data[i] = b->data[i + 1];", "if (n && FLAW) b->data[n] = 0;"],
    &["for (i = 0; i < n; i++)", "  if (b->data[i] == 7) break;", "if (i < n + FLAW) b->data[i] = 0;"],
    &["b->position = 0;", "while (b->position < b->length + FLAW) checksum += read_next(b);"],
    &["i = 0;", "if (n) do b->data[i] = 3; while (++i < n + FLAW);"],
    &["for (i = 0; i < n; i++)", "  for (size_t j = i; j < n + FLAW && j - i < 2; j++) checksum += b->data[j];"],
    &[
        "struct record *records = allocate(n * sizeof *records);",
        "for (i = 0; i < n + FLAW; i++) records[i].tag = 1, records[i].index = i;",
        "free(records);",
    ],
    &[
        "element *copy = allocate(n * sizeof *copy), *target = copy;",
        "for (i = 0; i < n; i++) if (b->data[i] != 7) *target++ = b->data[i];",
        "if (FLAW) *target = 0;",
        "free(copy);",
    ],
    &[
        "char *text = allocate(n + 1), *p = text;",
        "text[n] = FLAW;",
        "while (*p) p++;",
        "assert(p <= text + n);",
        "free(text);",
    ],
    &[
        "char *text = allocate(n + 1);",
        "text[n] = 0;",
        "char *copy = allocate(strlen(text) + 1 - FLAW);",
        "strcpy(copy, text);",
        "free(copy), free(text);",
    ],
    &[
        "char *text = allocate(n + 1);",
        "text[n] = 0;",
        "for (i = 0; i < n; i++) checksum += strchr(text + i + 2 * FLAW, 'a') != 0;",
        "free(text);",
    ],
    // The assertions after these loops fail only through a store that a frame could omit.
    &[
        "int flag = 0, other = 0, *target = FLAW ? &flag : &other;",
        "for (i = 0; i < n; i++) if (i > 0) *target = 1;",
        "assert(flag == 0);",
    ],
    &["size_t count = 0;", "for (i = 0; i < n; i++) increment(&count);", "assert(count <= (FLAW ? 1 : n));"],
    &[
        "size_t first = count_calls();",
        "for (i = 0; i < n; i++) count_calls();",
        "assert(count_calls() - first <= (FLAW ? 2 : n + 1));",
    ],
    &[
        "struct { char bytes[4], guard; } state = {{0}, 0};",
        "for (i = 0; i < n; i++) memset(&state, 1, 4 + FLAW);",
        "assert(state.guard == 0);",
    ],
    &["if (n) b->data[0] = 5;", "for (i = 1 - FLAW; i < n; i++) b->data[i] = 6;", "assert(!n || b->data[0] == 5);"],
    &[
        "for (i = 0; i < n; i++) {",
        "  struct record *record = allocate(sizeof *record);",
        "  record->index = i;",
        "  free(record);",
        "  if (FLAW && i == 2) record->tag = 0;",
        "}",
    ],
    &[
        "for (i = 0; i < n; i++) {",
        "  char *chunk = allocate(i + 1);",
        "  chunk[i] = 0;",
        "  if (!FLAW || i != 1) free(chunk);",
        "}",
    ],
    &[
        "char *shared = allocate(1);",
        "for (i = 0; i < n; i++) if (i == 0 || (FLAW && i == 2)) free(shared);",
        "if (!n) free(shared);",
    ],
    &[
        "char *shared = allocate(1);",
        "for (i = 0; i < n; i++) if (FLAW && i == 1) free(shared);",
        "*shared = 0;",
        "free(shared);",
    ],
    &[
        "char *first = allocate(1), *current = first;",
        "for (i = 0; i < n; i++) {",
        "  char *next = allocate(1);",
        "  free(current);",
        "  current = next;",
        "}",
        "*(FLAW ? first : current) = 0;",
        "free(current);",
    ],
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bug {
    /// It occurs for a size of at most 4.
    Shallow,
    /// It needs a size above `LARGE_SIZE`.
    Deep,
}

/// Returns the program of `seed`, and its bug.
pub fn generate_harness(seed: u64) -> (String, Option<Bug>) {
    let mut random = Rng::with_seed(seed);
    let bug = random.choice([Bug::Shallow, Bug::Shallow, Bug::Deep]).filter(|_| random.bool());
    let mut text = format!("/* seed {seed} */\ntypedef {} element;\n{PRELUDE}", random.choice(ELEMENT_TYPES).unwrap());
    let function_count = random.usize(1..=2);
    let (flawed_index, mut calls) = (random.usize(..function_count), String::new());
    for index in 0..function_count {
        // `check` does not model `scale`, so CBMC must decide what depends on it.
        let flaw = match (bug.filter(|_| index == flawed_index), random.u32(..3) == 0) {
            (None, false) => "0".to_owned(),
            (None, true) => "(scale < 0.5)".to_owned(),
            (Some(Bug::Shallow), false) => "1".to_owned(),
            (Some(Bug::Shallow), true) => "(scale > 0.5)".to_owned(),
            (Some(Bug::Deep), _) => format!("(n > {LARGE_SIZE})"),
        };
        let (declaration, flaw) =
            if flaw.len() > 1 { (format!(", flaw = {flaw}"), "flaw") } else { (String::new(), &*flaw) };
        let body = random.choice(IDIOMS).unwrap().join("\n  ").replace("FLAW", flaw);
        text += &format!(
            "static void step{index}(struct buffer *b) {{\n  size_t n = b->length, i{declaration};\n  {body}\n}}\n"
        );
        calls += &format!("  step{index}(&buffer);\n");
    }
    text += &format!(
        "int main(void) {{\n  size_t n = nondet_size_t();\n  if (n > {}) return 0;\n\
         \x20 struct buffer buffer = {{allocate(n * sizeof(element)), n, 0}};\n{calls}  free(buffer.data);\n  return 0;\n}}\n",
        random.choice([1000, 100_000, 1 << 28]).unwrap()
    );
    (text, bug)
}
