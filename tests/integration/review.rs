//! Tests the options `--diff`, `--report` and `--line-directives`.

use serde_json::{Value, json};

use crate::common::{CommandOutput, TestDirectory, rewrite_program};

const FUNCTION_PREFIX: &str =
    "unsigned count(unsigned n) {\n  unsigned i = 0, s = 0;\n  while (i < n) { i++; s += 2; }\n";

fn build_program(suffix: &str) -> String {
    format!("{FUNCTION_PREFIX}{suffix}")
}

#[test]
fn applying_diff_to_input_yields_output() {
    let ascii_source = build_program("  return s;\n}\n");
    let latin1_source = [b"/* caf\xe9 \r */\n", ascii_source.as_bytes()].concat();
    for (name, input) in [
        ("crlf.c", ascii_source.replace('\n', "\r\n").as_bytes()),
        ("a \"b\" \u{e9}.c", &latin1_source),
        ("open end.c", build_program("  return s; }").as_bytes()),
    ] {
        let directory = TestDirectory::with_files(&[(name, input)]);
        let expected = directory.run_unloop(&[name]).assert_success().stdout;
        assert_ne!(expected, input);
        directory.run_unloop(&["--diff", "-o", "changes", name]).assert_success();
        CommandOutput::from_command(directory.build_command("patch").args(["--batch", "-p0", "-i", "changes"]))
            .assert_success();
        assert_eq!(directory.read_file(name), expected, "{name}");
    }
    assert_eq!(rewrite_program("int x;\n", &["--diff"]).get_stdout(), "");
}

#[test]
fn diff_respects_color_variables() {
    let directory = TestDirectory::with_files(&[("in.c", build_program("  return s;\n}\n").as_bytes())]);
    let mut command = directory.build_unloop_command(&["--diff", "in.c"]);
    assert!(
        CommandOutput::from_command(command.env("CLICOLOR_FORCE", "1").env_remove("NO_COLOR"))
            .get_stdout()
            .contains("\x1b[31m-  while")
    );
    assert!(
        CommandOutput::from_command(command.env("NO_COLOR", "1")).get_stdout().starts_with("--- in.c\n+++ in.c\n@@ ")
    );
}

#[test]
fn report_contains_loop_records_and_line_map() {
    let input = build_program("  return s;\n}\nvoid spin(volatile int *p) {\n  while (*p) {}\n}\n");
    let directory = TestDirectory::with_files(&[("in.c", input.as_bytes())]);
    for options in [&[][..], &["--line-directives"]] {
        let output =
            directory.run_unloop(&[options, &["--report", "r.json", "in.c"]].concat()).assert_success().get_stdout();
        let report: Value = serde_json::from_slice(&directory.read_file("r.json")).unwrap();
        assert_eq!(report["format_version"], 1);
        let (loops, line_map) = (&report["programs"][0]["loops"], &report["programs"][0]["line_map"]);
        assert_eq!((&loops[0]["line"], &loops[0]["steps"][0]["rung"]), (&json!(3), &json!("close")));
        assert!(loops[0]["steps"][0]["trusted"][0].is_string() && loops[0]["left_because"].is_null());
        assert!(loops[1]["function"] == "spin" && loops[1]["left_because"].is_string());
        assert_eq!(line_map.as_array().unwrap().len(), output.lines().count());
        assert_eq!(line_map[output.lines().position(|line| line.contains("while (*p)")).unwrap()], 7);
    }
    for conflicting_path in ["in.c", "out.c"] {
        assert_eq!(directory.run_unloop(&["--report", conflicting_path, "-o", "out.c", "in.c"]).status, Some(1));
    }
}

/// Returns the `FILE:LINE` location of each unused-variable warning that gcc reports for the file `name`.
fn find_unused_variable_warnings(directory: &TestDirectory, name: &str) -> Vec<String> {
    let mut gcc = directory.build_command("gcc");
    let result =
        CommandOutput::from_command(gcc.args(["-fsyntax-only", "-Wunused-variable", "-fno-show-column", name]))
            .assert_success();
    let warnings = result.stderr.lines().filter_map(|line| line.split_once(": warning: unused variable"));
    warnings.map(|(location, _)| location.to_owned()).collect()
}

#[test]
fn line_directives_preserve_gcc_warning_locations() {
    let function_suffix = "  int unused;\n  return s + i;\n}\n";
    let in_comment = FUNCTION_PREFIX.replace("}\n", "} /* a\n b */\n");
    let spliced = FUNCTION_PREFIX.replace("}\n", "} s = \\\n s;\n");
    let in_arguments = FUNCTION_PREFIX.replace("}\n", "} s = SAME\n(\ns\n);\n");
    for (name, input) in [
        ("a \"b\\ ??.c", build_program(function_suffix)),
        ("marked.c", format!("\u{feff}{}", build_program(function_suffix).replace('\n', "\r\n"))),
        ("comment.c", format!("{in_comment}/* c */{function_suffix}")),
        ("spliced.c", format!("{spliced}{function_suffix}")),
        ("arguments.c", format!("#define SAME(x) x\n{in_arguments}{function_suffix}")),
        ("branch.c", format!("#if 1\n{FUNCTION_PREFIX}#else\nint no;\n#endif\n{function_suffix}")),
        ("own.c", format!("#line 70 \"first.y\"\n{FUNCTION_PREFIX}  int early;\n#line 500\n{function_suffix}")),
        ("done.i", format!("# 40 \"done.c\"\n{FUNCTION_PREFIX}{function_suffix}")),
    ] {
        let directory = TestDirectory::with_files(&[(name, input.as_bytes())]);
        let output = if name.ends_with(".i") { "out.i" } else { "out.c" };
        let result = directory.run_unloop(&["--line-directives", "--no-audit", "-o", output, name]).assert_success();
        let text = String::from_utf8(directory.read_file(output)).unwrap();
        assert!(
            result.stderr.contains("1 rewritten") && !find_unused_variable_warnings(&directory, name).is_empty(),
            "{name}: {}",
            result.stderr
        );
        assert_eq!(
            find_unused_variable_warnings(&directory, output),
            find_unused_variable_warnings(&directory, name),
            "{text}"
        );
        for fragment in ["/* a\n b */", "\\\n s;", "SAME\n(\ns\n)"] {
            assert_eq!(text.contains(fragment), input.contains(fragment), "{text}");
        }
    }
}
