//! Generates deterministic C programs from the templates in `templates/`.
//!
//! A template is a line `=== NAME`, file-scope declarations, a line `---`, and statements that update `long long r`.
//! `=== NAME unspecified` marks one that may fail although both compilers run it without an error: it depends on the
//! order of evaluation, or has undefined behaviour that no sanitizer detects.
//!
//! `@(a@|b@)` selects an alternative. Each parameter has one value per instance:
//!
//! | Parameter | Value |
//! |---|---|
//! | `$I` | a suffix that makes a file-scope name unique |
//! | `$A`, `$B` | small positive integers |
//! | `$N` | an iteration count |
//! | `$FOR` | the header of a loop over `i` with `$N` iterations |
//! | `$T`, `$U` | integer types |
//! | `$V`, `$W` | integer constants near the limits of a type |
//! | `$OP`, `$CMP` | an arithmetic operator and a comparison |

use std::sync::LazyLock;

use fastrand::Rng;

const TEMPLATE_FILES: [&str; 7] = [
    include_str!("templates/attributes.txt"),
    include_str!("templates/control_flow.txt"),
    include_str!("templates/conversions.txt"),
    include_str!("templates/evaluation.txt"),
    include_str!("templates/library.txt"),
    include_str!("templates/objects.txt"),
    include_str!("templates/scopes.txt"),
];
const INTEGER_TYPES: &str = "@(_Bool@|char@|signed char@|unsigned char@|short@|unsigned short@|int@|unsigned@|long@|\
    unsigned long@|long long@)";
const BOUNDARY_CONSTANTS: &str = "@(0@|1@|(-1)@|127@|(-128)@|250@|32760@|65530@|2147483640@|(-2147483640)@|\
    0x80000000@|4294967290u@|4294967296@)";
const LOOP_HEADERS: &str = "@(for (int i = 0; i < $N; i++)@|for (int i = $N; i > 0; i--)@|\
    for (unsigned i = 0; i != $N; ++i)@|for (long i = 0; i < 2 * $N; i += 2)@|for (unsigned char i = 1; i <= $N; i++)@)";
/// Greater than the iteration count of every loop.
pub const UNWIND_BOUND: u32 = 70;

pub struct Template {
    pub name: &'static str,
    is_unspecified: bool,
    declarations: &'static str,
    statements: &'static str,
}

/// Shuffled, so that a short range of seeds covers several files.
pub static TEMPLATES: LazyLock<Vec<Template>> = LazyLock::new(|| {
    let texts = TEMPLATE_FILES.iter().flat_map(|file| file.split("=== ").skip(1));
    let mut templates: Vec<Template> = texts.map(parse_template).collect();
    Rng::with_seed(0).shuffle(&mut templates);
    templates
});

fn parse_template(text: &'static str) -> Template {
    let (header, body) = text.split_once('\n').unwrap();
    let (declarations, statements) = body.split_once("---\n").unwrap_or_else(|| panic!("{header} lacks `---`"));
    let name = header.trim_end_matches(" unspecified");
    Template { name, is_unspecified: name != header, declarations, statements }
}

pub struct Program {
    pub template_names: Vec<&'static str>,
    pub is_unspecified: bool,
    /// The variables of `main` that hold the results.
    pub result_names: Vec<String>,
    /// Whether the assertion states that the results differ from the observed ones.
    pub is_negated: bool,
    /// The source up to the last statement of `main`.
    prefix: String,
}

impl Program {
    pub fn from_seed(seed: u64) -> Self {
        let mut rng = Rng::with_seed(!seed);
        let mut templates = vec![&TEMPLATES[(seed % TEMPLATES.len() as u64) as usize]];
        // One unsupported construct makes a whole program unknown, so most programs have a single template.
        while templates.len() < 3 && rng.u8(..4) == 0 {
            templates.push(&TEMPLATES[rng.usize(..TEMPLATES.len())]);
        }
        Self::from_templates(&templates, seed)
    }

    pub fn from_templates(templates: &[&Template], seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (mut functions, mut calls) = ("#include <assert.h>\n".to_owned(), String::new());
        let mut result_names = Vec::new();
        for (index, Template { declarations, statements, .. }) in templates.iter().enumerate() {
            let body: String = statements.trim_end().lines().map(|line| format!("  {line}\n")).collect();
            let function = format!("static long long compute$I(void) {{\n  long long r = 0;\n{body}  return r;\n}}\n");
            functions += &instantiate_template(&format!("{declarations}{function}"), index, &mut rng);
            calls += &format!("  long long result_{index} = compute_{index}();\n");
            result_names.push(format!("result_{index}"));
        }
        // This loop can be rewritten even where those of the templates cannot.
        calls += &instantiate_template("  long long total = result_0 % 1000;\n  $FOR total += $A;\n", 0, &mut rng);
        result_names.push("total".to_owned());
        Self {
            template_names: templates.iter().map(|template| template.name).collect(),
            is_unspecified: templates.iter().any(|template| template.is_unspecified),
            result_names,
            is_negated: rng.bool(),
            prefix: format!("{functions}int main(void) {{\n{calls}"),
        }
    }

    pub fn format_source(&self, last_statement: &str) -> String {
        format!("{}  {last_statement}\n  return 0;\n}}\n", self.prefix)
    }
}

fn instantiate_template(text: &str, index: usize, rng: &mut Rng) -> String {
    let parameters = [
        ("$FOR", LOOP_HEADERS.to_owned()),
        ("$CMP", "@(<@|<=@|>@|>=@|==@|!=@)".to_owned()),
        ("$OP", "@(+@|-@|*@|/@|%@|&@|^@)".to_owned()),
        ("$I", format!("_{index}")),
        ("$A", rng.u32(1..=9).to_string()),
        ("$B", rng.u32(2..=7).to_string()),
        ("$N", rng.u32(12..=30).to_string()),
        ("$T", INTEGER_TYPES.to_owned()),
        ("$U", INTEGER_TYPES.to_owned()),
        ("$V", BOUNDARY_CONSTANTS.to_owned()),
        ("$W", BOUNDARY_CONSTANTS.to_owned()),
    ];
    let text = select_alternatives(text.to_owned(), rng);
    parameters.into_iter().fold(text, |text, (name, value)| text.replace(name, &select_alternatives(value, rng)))
}

/// Replaces each `@(a@|b@)` by one alternative, innermost first.
fn select_alternatives(mut text: String, rng: &mut Rng) -> String {
    while let Some(end) = text.find("@)") {
        let start = text[..end].rfind("@(").expect("`@)` lacks `@(`");
        let alternatives: Vec<&str> = text[start + 2..end].split("@|").collect();
        let selected = alternatives[rng.usize(..alternatives.len())].to_owned();
        text.replace_range(start..end + 2, &selected);
    }
    text
}
