//! Each `«safe|unsafe»` gives the text of both programs of a pair. Their graphs have the same nodes and variables.

use unloop::Property::{self, UnreachCall, ValidMemcleanup, ValidMemsafety};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Category {
    Scalar,
    Array,
    Memory,
}

pub struct ProgramPair {
    pub category: Category,
    pub property: Property,
    /// The safe program and the unsafe one.
    pub texts: [String; 2],
}

const SCALAR_TEMPLATES: [&str; 5] = [
    "int main(void) { int n = any(), i = 0, s = 0; while (i < n) { i++; s += «2|3»; } if (s != 2 * i) reach_error(); }",
    "int main(void) { unsigned char c = 0; while (any()) c = c < «2|3» ? c + 1 : 0; if (c > 2) reach_error(); }",
    "int g = «1|0»; int main(void) { while (any()) if (g < 5) g++; if (g < 1) reach_error(); }",
    "int main(void) { int n = any();
       for (int i = 0; i < n; i++) for (int j = 0; j «<|<=» i; j++) if (j == i && j > 1) reach_error(); }",
    "int main(void) { unsigned u = «6|5»; for (int i = 0; i < 6; i++) u--; if (u > 9) reach_error(); }",
];

/// The first assertion holds in both programs, so that inference instruments the unsafe one too.
const ARRAY_TEMPLATES: [&str; 2] = [
    "int main(void) { int n = any(), i; if (n < 1) return 0; int a[n]; for (i = 0; i < n; i++) a[i] = «7|8»;
       for (i = 0; i < n; i++) { int v = a[i]; if (v < 7) reach_error(); if (v > 7) reach_error(); } }",
    "int a[90]; int main(void) { int i; for (i = «0|1»; i < 90; i++) a[i] = 7;
       for (i = 0; i < 90; i++) { int v = a[i]; if (v > 7) reach_error(); if (v < 7) reach_error(); } }",
];

const MEMORY_TEMPLATES: [(Property, &str); 8] = [
    (
        UnreachCall,
        "int main(void) { int x = 1, y = 1, *px = &x, *py = &y, *p = any() ? py : «py|px»;
           *p = 2; if (*px != 1) reach_error(); }",
    ),
    (
        UnreachCall,
        "struct node { struct node *next; int value; }; int main(void) { struct node x, y, *a = &x, *b = &y;
           a->next = «b|a»; a->value = 1; a->next->value = 2; if (a->value != 1) reach_error(); }",
    ),
    (
        ValidMemsafety,
        "int main(void) { int n = any(); if (n < 1) return 0;
           char *a = malloc(n); for (int i = 0; i «<|<=» n; i++) a[i] = 0; free(a); }",
    ),
    (ValidMemsafety, "int main(void) { char *p = malloc(1), *q = malloc(1); free(p); *«q|p» = 1; free(q); }"),
    (ValidMemsafety, "int main(void) { char *p = malloc(1), *q = 0; free(p); free(«q|p»); }"),
    (ValidMemsafety, "int main(void) { char s[2], *p = s; s[0] = any(); s[1] = «0|1»; while (*p) p++; }"),
    (ValidMemsafety, "char *g; int main(void) { char *p = malloc(1), *q = 0; g = «p|q»; }"),
    (ValidMemcleanup, "int main(void) { char *p = malloc(1), *q = 0; free(«p|q»); }"),
];

pub fn list_program_pairs() -> Vec<ProgramPair> {
    let make_pair = |category, property, template: &str| {
        let make_text = |variant: usize| {
            let parts = template.split(['«', '»']).enumerate();
            parts
                .map(|(index, part)| if index % 2 == 0 { part } else { part.split('|').nth(variant).unwrap() })
                .collect()
        };
        ProgramPair { category, property, texts: [0, 1].map(make_text) }
    };
    let scalar_pairs = SCALAR_TEMPLATES.map(|template| make_pair(Category::Scalar, UnreachCall, template));
    let array_pairs = ARRAY_TEMPLATES.map(|template| make_pair(Category::Array, UnreachCall, template));
    let memory_pairs = MEMORY_TEMPLATES.map(|(property, template)| make_pair(Category::Memory, property, template));
    scalar_pairs.into_iter().chain(array_pairs).chain(memory_pairs).collect()
}
