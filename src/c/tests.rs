//! Tests of preprocessing, parsing and the mapping from token spans to source ranges.

use std::fs;
use std::ops::Range;

use super::parse::parser::ParseCache;
use super::parse::reader::ParsedTranslationUnit;
use super::parse::syntax::Tree;
use super::{DataModel, Error, Settings, Source, TranslationUnit, read_translation_unit};
use crate::ir::Span;

fn make_source(text: impl AsRef<[u8]>) -> Source {
    Source { path: "in.c".into(), text: text.as_ref().to_vec() }
}

fn read_test_unit(text: impl AsRef<[u8]>) -> TranslationUnit {
    read_translation_unit(make_source(text), &Settings::default()).unwrap()
}

fn get_read_error(source: Source) -> Error {
    read_translation_unit(source, &Settings::default()).err().unwrap()
}

fn parse_test_unit(text: &str, previous_cache: &ParseCache) -> ParsedTranslationUnit {
    ParsedTranslationUnit::new(&make_source(text), &Settings::default(), previous_cache).unwrap()
}

/// Returns the spans of the top-level statements of `main`.
fn get_statement_spans(unit: &TranslationUnit) -> Vec<Span> {
    let main = unit.program.find_function("main").unwrap();
    unit.get_body(main).unwrap().get_children().iter().map(|statement| statement.span).collect()
}

/// Returns the source text of each top-level statement of `main`, or `?` if its byte range is unknown.
fn get_statement_texts(text: impl AsRef<[u8]>) -> Vec<String> {
    let unit = read_test_unit(text);
    let get_text = |range: Range<usize>| String::from_utf8_lossy(&unit.source.text[range]).into_owned();
    get_statement_spans(&unit).into_iter().map(|span| unit.get_byte_range(span).map_or("?".into(), get_text)).collect()
}

fn find_substring_range(text: &str, substring: &str) -> Range<usize> {
    let start = text.find(substring).unwrap();
    start..start + substring.len()
}

#[test]
fn byte_ranges_cover_statements_that_start_or_end_with_macros() {
    let prelude = "#include <assert.h>\n#define N (4 + 4)\n#define STEP 2\n#define sassert(c) if (!(c)) { x = 0; }\n\
                   #define ALIAS assert\n#define TWICE(s) do { s; s; } while (0)\nint i, x;\n";
    let statement_texts = [
        "while (i < N) x += STEP;",
        "assert(x);",
        "assert(x\n > /* ) */ N\n);",
        "ALIAS(i);",
        "TWICE(x++);",
        "for (;;) sassert(i)",
        "x = N + N;",
    ];
    for separator in [" ", "\n", " /* a\n b */ ", "\r\n\r\n"] {
        assert_eq!(
            get_statement_texts(format!("{prelude}int main() {{ {} }}", statement_texts.join(separator))),
            statement_texts
        );
    }
}

#[test]
fn byte_range_is_none_for_boundaries_inside_macro_expansions() {
    assert_eq!(
        get_statement_texts("#define TWO x++; x--\nint x; int main() { x = 1; TWO; x = 2; }"),
        ["x = 1;", "?", "?", "x = 2;"]
    );
    let ambiguous = get_statement_texts("#define A x++; x--\n#define B x++\nint x; int main() {\nB; A;\n}");
    assert_eq!(ambiguous, ["?", "?", "?"]);
    let interrupted = get_statement_texts("#define F(a) a\nint x; int main() {\nF(x++;\n#if 1\n)\n#endif\nx--; }");
    assert_eq!(interrupted, ["?", "x--;"]);
}

#[test]
fn alignment_handles_macros_with_unmatched_brackets() {
    let actual =
        get_statement_texts("#define BEGIN {\n#define END }\nint x; int main() { while (x) BEGIN x--; END x = 1; }");
    assert_eq!(actual, ["while (x) BEGIN x--; END", "x = 1;"]);
}

#[test]
fn reader_accepts_any_encoding_and_line_ending() {
    let text = b"\xef\xbb\xbfint x; // \xe9\r\n\x0cint main() {\r  wh\\\r\nile (x) x-\\\n-; char *s = \"\xe9\";\n\
                 #if 0\n don't (\n#endif\nif (x) <% x = 1; %> int \xc3\xa9t\xc3\xa9 = 1; }";
    let expected = ["wh\\\r\nile (x) x-\\\n-;", "char *s = \"\u{fffd}\";", "if (x) <% x = 1; %>", "int été = 1;"];
    assert_eq!(get_statement_texts(text), expected);
    let unit = read_test_unit(text);
    assert_eq!(
        get_statement_spans(&unit).into_iter().map(|span| unit.get_location(span).line).collect::<Vec<_>>(),
        [3, 5, 9, 9]
    );
}

#[test]
fn locations_use_physical_lines_and_line_macro_uses_logical_lines() {
    let text = "# 1 \"a.h\" 1 3\nint x;\n# 9 \"b.c\" 2\nint main() {\n#line 500\nx = __LINE__;\n}";
    let unit = read_test_unit(text);
    let location = unit.get_location(get_statement_spans(&unit)[0]);
    assert_eq!((&*location.file, location.line, location.in_main_file), ("in.c", 6, true));
    assert_eq!(get_statement_texts(text), ["x = __LINE__;"]);
    let syntax = parse_test_unit(text, &ParseCache::default()).syntax;
    assert_eq!(syntax.get_spelling(get_statement_spans(&unit)[0].first + 2), "500");
}

#[test]
fn errors_report_the_physical_source_line() {
    let missing = get_read_error(make_source("\n#line 70 \"other.c\"\n#include \"absent.h\"\n"));
    assert_eq!(missing.to_string(), "in.c:3: absent.h: No such file or directory");
    for text in ["int main() {\n int x = ;\n}", "int x;\nunknown y;", "int x;\n}", "int x;\n/* open", "\nint f( {"] {
        let actual = get_read_error(make_source(text));
        assert_eq!((actual.file.as_str(), actual.line), ("in.c", Some(2)), "{text}");
    }
}

#[test]
fn quoted_includes_resolve_relative_to_the_source_directory() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("good.h"), "#define K 3\nint main() {\n return K; }\n").unwrap();
    fs::write(directory.path().join("bad.h"), "int x = ;\n").unwrap();
    let make_including_source =
        |name| Source { path: directory.path().join("in.c"), text: format!("\n#include \"{name}\"\n").into() };
    let unit = read_translation_unit(make_including_source("good.h"), &Settings::default()).unwrap();
    let span = get_statement_spans(&unit)[0];
    let location = unit.get_location(span);
    assert_eq!((&*location.file, location.line), (directory.path().join("good.h").to_str().unwrap(), 3));
    assert_eq!((location.in_main_file, unit.get_byte_range(span)), (false, None));
    assert!(unit.list_value_guards(span)[0].lines[0].contains("(K) == 3"));
    let header_error = get_read_error(make_including_source("bad.h"));
    assert!(header_error.line == Some(2) && header_error.message.contains("bad.h:1: "), "{header_error}");
}

#[test]
fn parser_accepts_old_style_and_gnu_syntax() {
    let text = "static n; count = 1; *p; f(a, b) register a; char *b; { register i; const j = 1; return a; }\n\
                int (*g(a))() int a; { return 0; } typedef int T; typedef int T, (*F)(T), A[2]; F h; A pair;;\n\
                struct __attribute__((packed)) S { T t; } const s = { 1 }; enum { E } e(void) { return E; }\n\
                __thread int a$b; unsigned __int128 wide; __uint128_t wider;\n\
                main() { typedef char L; static L l; switch (n) { case 1: T t; __attribute__((fallthrough)); default: }\n\
                again: __attribute__((unused)) int k = n ? 1 : '\\e'; end: }";
    let syntax = parse_test_unit(text, &ParseCache::default()).syntax;
    assert_eq!(syntax.items.len(), 15);
    for item in &syntax.items {
        assert!(matches!(item.get_tree(), Tree::Parsed(_)), "{:?}", item.get_tree());
    }
}

#[test]
fn attribute_before_tag_is_not_parsed_as_function() {
    let unit = read_test_unit(
        "struct __attribute__((packed)) S { int t; }; enum __attribute__((packed)) E { A }; int main() {}",
    );
    assert_eq!(unit.program.functions.values().map(|function| &*function.name).collect::<Vec<_>>(), ["main"]);
}

#[test]
fn parse_failure_affects_only_one_function() {
    let text = "int odd(int x) { return __real__ x; }\nint main() { return odd(0); }";
    let syntax = parse_test_unit(text, &ParseCache::default()).syntax;
    let Tree::Unparsed { name, header, reason } = syntax.items[0].get_tree() else { panic!("it was parsed") };
    assert!(name.as_deref() == Some("odd") && header.is_some() && reason.contains("__real__"), "{reason}");
    assert_eq!(get_statement_texts(text), ["return odd(0);"]);
}

#[test]
fn unchanged_declarations_are_parsed_once() {
    let first = parse_test_unit("int T(); int f(void) { return 1; } void g(int x) { (T)(x); }", &ParseCache::default());
    let second =
        parse_test_unit("typedef int T;\nint f(void) {\nreturn 1; } void g(int x) { (T)(x); }", &first.parsed.cache);
    let pairs = first.syntax.items.iter().zip(&second.syntax.items);
    assert_eq!(pairs.map(|(a, b)| std::ptr::eq(a.get_tree(), b.get_tree())).collect::<Vec<_>>(), [false, true, false]);
}

#[test]
fn name_queries_include_unparsed_header_declarations() {
    let text = "#include <stdlib.h>\n#define mine 1\nint main() { size_t n = 0; }\nint later;";
    assert_eq!(parse_test_unit(text, &ParseCache::default()).syntax.items.len(), 3);
    let unit = read_test_unit(text);
    let span = get_statement_spans(&unit)[0];
    assert!(unit.is_declared("abort", span) && !unit.is_declared("later", span) && !unit.is_declared("div_t", span));
    assert!(unit.is_macro("mine") && unit.is_macro("NULL") && !unit.is_macro("abort"));
    assert!(unit.is_name_used("div_t") && unit.is_name_used("mine") && !unit.is_name_used("steps"));
}

#[test]
fn guards_assert_values_of_used_macros() {
    let text = "#define N 0x10\n#define M ((int)N / 2)\n#define UNUSED 1\n#define REAL 1.5\n#define BAD (1 / 0)\n\
                #define VAR x\nint main() { long x = M + REAL + __INT_MAX__ + BAD;\n#undef N\n#define N 5\nVAR = N; }";
    let settings = Settings { data_model: DataModel::Ilp32, defines: vec!["FLAG".into()], ..Settings::default() };
    let unit = read_translation_unit(make_source(text), &settings).unwrap();
    let spans = get_statement_spans(&unit);
    let list_messages = |span| unit.list_value_guards(span).into_iter().map(|guard| guard.message).collect::<Vec<_>>();
    let expected = ["unloop assumed that M is ((int) 0x10 / 2)", "unloop assumed that N is 0x10"];
    assert_eq!(list_messages(spans[0]), expected);
    assert_eq!(list_messages(spans[1])[1], "unloop assumed that N is 5");
    assert!(unit.list_file_guards().iter().any(|guard| guard.lines[0].contains("sizeof(long) == 4")));
}

#[test]
fn pragmas_and_line_macros_are_detected_in_macro_expansions() {
    let text = "#include <assert.h>\n#define HERE __LINE__\n#define ID HERE\n#define HINT _Pragma(\"GCC ivdep\")\n\
                int x; int main() { assert(x); x = ID; HINT while (x) {\n#if 1\nx--;\n#endif\n} }";
    let unit = read_test_unit(text);
    assert!(
        unit.has_position_macro(find_substring_range(text, "x = ID;"))
            && !unit.has_position_macro(find_substring_range(text, "assert(x);"))
    );
    assert!(
        unit.has_directive(find_substring_range(text, "HINT while"))
            && unit.has_directive(find_substring_range(text, "{\n#if 1\nx--;"))
    );
    assert!(!unit.has_directive(find_substring_range(text, "x--;")));
}

#[test]
fn token_comparison_detects_changes_outside_edited_ranges() {
    let is_remainder_unchanged = |last: &str, replacement: &str| {
        let text = format!("#include <assert.h>\nint x; int main() {{ x++; {last} }}");
        let edited = text.replace("x++;", replacement);
        let before = read_test_unit(&text);
        let after = before.read_edited_text(edited.clone().into_bytes()).unwrap();
        before.has_same_tokens_outside(
            &[find_substring_range(&text, "x++;")],
            &after,
            &[find_substring_range(&edited, replacement)],
        )
    };
    assert!(is_remainder_unchanged("assert(x);", "{\nx += 1;\n}"));
    assert!(is_remainder_unchanged("x = __LINE__;", "x += 1;"));
    assert!(!is_remainder_unchanged("x = __LINE__;", "{\nx += 1;\n}"));
    assert!(!is_remainder_unchanged("x = __COUNTER__;", "x = __COUNTER__;\t"));
}

#[test]
fn reader_rejects_only_nesting_above_the_depth_limit() {
    let make_nested_sources = |count: usize| {
        [
            format!("x = {}x{};", "(".repeat(count / 5), ")".repeat(count / 5)),
            format!("{}{}", "{".repeat(count / 5), "}".repeat(count / 5)),
            format!("{};", "if (x) { x++; } else ".repeat(count)),
            format!("x = {}x;", "x + ".repeat(count)),
            format!("x = {}x;", "~".repeat(count)),
        ]
        .map(|body| make_source(format!("int x;\nint main() {{ {body} }}")))
    };
    let check = move || {
        for nested_source in make_nested_sources(9_900) {
            assert_eq!(read_translation_unit(nested_source, &Settings::default()).unwrap().program.functions.len(), 1);
        }
        for nested_source in make_nested_sources(10_100) {
            assert!(get_read_error(nested_source).to_string().starts_with("in.c:2: nesting is deeper"));
        }
        assert_eq!(
            get_statement_spans(&read_test_unit(format!("int x; int main() {{ {} }}", "if (x) {} ".repeat(11_000))))
                .len(),
            11_000
        );
    };
    std::thread::Builder::new().stack_size(256 << 20).spawn(check).unwrap().join().unwrap();
}
