//! Tests the witnesses that `unloop check --witness` writes.

use yaml_rust2::{Yaml, YamlLoader};

use crate::common::{CommandOutput, TestDirectory};

/// Occupies exactly one line, so that each test program starts at line 2.
const PRELUDE: &str = "void abort(void); void reach_error(void) { abort(); } int __VERIFIER_nondet_int(void);\n";
const CHECK_ARGUMENTS: [&str; 5] = ["check", "--property", "unreach-call", "--witness", "w.yml"];

fn create_program(program: &str) -> TestDirectory {
    TestDirectory::with_files(&[("in.c", format!("{PRELUDE}{program}\n").as_bytes())])
}

fn read_witness_entry(directory: &TestDirectory) -> Yaml {
    YamlLoader::load_from_str(&String::from_utf8(directory.read_file("w.yml")).unwrap()).unwrap()[0][0].clone()
}

#[track_caller]
fn generate_witness_content(program: &str, expected_status: i32) -> Vec<Yaml> {
    let directory = create_program(program);
    let result = directory.run_unloop(&[&CHECK_ARGUMENTS[..], &["in.c"]].concat());
    assert_eq!(result.status, Some(expected_status), "{}{}", result.get_stdout(), result.stderr);
    read_witness_entry(&directory)["content"].as_vec().unwrap().clone()
}

fn get_position(item: &Yaml) -> (i64, i64) {
    (item["location"]["line"].as_i64().unwrap(), item["location"]["column"].as_i64().unwrap())
}

/// Returns each waypoint of the violation witness for `program` as `LINE:COLUMN`, followed by its constraint or type.
fn list_waypoints(program: &str) -> Vec<String> {
    let format_waypoint = |item: &Yaml| {
        let waypoint = &item["segment"][0]["waypoint"];
        let (line, column) = get_position(waypoint);
        format!("{line}:{column} {}", waypoint["constraint"]["value"].as_str().or(waypoint["type"].as_str()).unwrap())
    };
    generate_witness_content(program, 10).iter().map(format_waypoint).collect()
}

/// Returns the result of `tools/check-witnesses`, which validates the witness for `program` and `property` with gcc
/// builds.
fn validate_program_witness(program: &str, property: &str) -> String {
    validate_witness(&create_program(program), &["--property", property])
}

fn validate_witness(directory: &TestDirectory, options: &[&str]) -> String {
    let mut command = directory.build_command(concat!(env!("CARGO_MANIFEST_DIR"), "/tools/check-witnesses"));
    command.arg("--unloop").arg(directory.build_unloop_command(&[]).get_program());
    command.args(["--timeout", "300", "--runs", "10", "in.c"]).args(options);
    CommandOutput::from_command(&mut command).assert_success().get_stdout().trim().replace("in.c\t", "")
}

#[test]
fn metadata_identifies_input_file_and_settings() {
    let name = "a: #1.c";
    let directory = TestDirectory::with_files(&[(name, b"int main(void) { return 0; }\n")]);
    directory
        .run_unloop(&[&CHECK_ARGUMENTS[..], &["--data-model", "ILP32", "--timeout", "60", name]].concat())
        .assert_success();
    let entry = read_witness_entry(&directory);
    let task = &entry["metadata"]["task"];
    let checksum = CommandOutput::from_command(directory.build_command("sha256sum").arg(name)).get_stdout();
    assert_eq!(task["input_file_hashes"][name].as_str(), Some(&checksum[..64]));
    assert_eq!(task["data_model"].as_str(), Some("ILP32"));
    assert_eq!(task["specification"].as_str(), Some("CHECK( init(main()), LTL(G ! call(reach_error())) )"));
    assert_eq!(entry["metadata"]["format_version"].as_str(), Some("2.0"));
    assert_eq!(entry["content"][0]["invariant"]["value"].as_str(), Some("1"));
}

#[test]
fn valid_invariant_is_emitted_for_each_loop_kind() {
    let program = "int main(void) { int i = 0, j = 0;\n  while (__VERIFIER_nondet_int()) if (i < 77) i++;\n \
        do j += 2; while (j < 10);\n for (int k = 0;; k++) if (k == 5) break;\n if (i > 77) reach_error(); }";
    let positions: Vec<_> =
        generate_witness_content(program, 0).iter().map(|item| get_position(&item["invariant"])).collect();
    assert_eq!(positions, [(3, 3), (4, 2), (5, 2)]);
    assert_eq!(validate_program_witness(program, "unreach-call"), "holds");
}

#[test]
fn invariant_reads_no_uninitialized_variable() {
    let program = "int main(void) { int i = 0, last;\n while (i < 50) { last = i; i++; }\n \
        if (i != 50 || last != 49) reach_error(); }";
    let invariant = generate_witness_content(program, 0)[0]["invariant"]["value"].as_str().unwrap().to_owned();
    assert!(invariant.contains('i') && !invariant.contains("last"), "{invariant}");
}

#[test]
fn invariant_in_recursive_function_holds_for_all_calls() {
    let program = "void f(int n) { for (int i = 0; i < n; i++) {} if (n < 9) f(n + 1); }\n \
        int main(void) { f(2); int j = 0; while (j < 3) j++; if (j != 3) reach_error(); }";
    assert_eq!(validate_program_witness(program, "unreach-call"), "holds");
}

#[test]
fn violation_witness_lists_inputs_before_target() {
    let program = "int main(void) { int a = __VERIFIER_nondet_int();\nint b = __VERIFIER_nondet_int( );\n\
        if (a == -7 && b == 1234) reach_error(); }";
    assert_eq!(list_waypoints(program), ["2:48 \\result == -7", "3:32 \\result == 1234", "4:27 target"]);
    assert_eq!(validate_program_witness(program, "unreach-call"), "reaches");
}

#[test]
fn overflow_witness_reaches_target() {
    assert_eq!(
        validate_program_witness("int main(void) { int a = __VERIFIER_nondet_int(); return a + 5; }", "no-overflow"),
        "reaches"
    );
}

#[test]
fn accelerated_loop_expands_to_per_iteration_inputs() {
    let program = "int main(void) { unsigned x = 0; int n = __VERIFIER_nondet_int();\n\
        while (__VERIFIER_nondet_int()) x += 3;\n if (x == 9003 && n == 8) reach_error(); }";
    let waypoints = list_waypoints(program);
    assert_eq!(waypoints.len(), 1 + 3002 + 1);
    assert_eq!([&waypoints[0], &waypoints[3002]], ["2:64 \\result == 8", "3:30 \\result == 0"]);
    assert_eq!(validate_program_witness(program, "unreach-call"), "reaches");
}

#[test]
fn oversized_counterexample_retains_inputs_outside_loop() {
    let program = "int main(void) { unsigned x = 0; int n = __VERIFIER_nondet_int();\n\
        while (__VERIFIER_nondet_int()) x += 3;\n if (x == 3000000000u && n == 8) reach_error(); }";
    assert_eq!(list_waypoints(program), ["2:64 \\result == 8", "4:34 target"]);
}

#[test]
fn witness_requires_verdict_and_never_overwrites_input() {
    let directory =
        TestDirectory::with_files(&[("in.c", b"int main(void) {}\n"), ("task.yml", b"input_files: in.c\n")]);
    for target in ["in.c", "task.yml"] {
        let before = directory.read_file(target);
        let result = directory.run_unloop(&["check", "--property", "unreach-call", "--witness", target, "task.yml"]);
        assert_eq!((result.status, directory.read_file(target)), (Some(1), before));
    }
    let result = directory.run_unloop(&["check", "--property", "termination", "--witness", "w.yml", "in.c"]);
    assert_eq!(result.status, Some(20));
    assert!(result.stderr.contains("no witness") && !directory.get_path("w.yml").exists());
}

#[test]
fn do_loop_invariant_holds_at_condition() {
    for body in [
        "{ count += 3; }",
        "if (count < 30) count += 3; else count += 6;",
        "{ count += 3; if (count > 50) continue; do count++; while (0); count--; }",
    ] {
        let program = format!(
            "int main(void) {{ int count = 0;\n do {body} while (count < 60);\n if (count < 60) reach_error(); }}"
        );
        let invariant = generate_witness_content(&program, 0)[0]["invariant"]["value"].as_str().unwrap().to_owned();
        assert!(invariant.contains("count"), "{body}: {invariant}");
        assert_eq!(validate_program_witness(&program, "unreach-call"), "holds", "{body}: {invariant}");
    }
}

#[test]
fn do_loop_invariant_reads_variables_initialized_in_body() {
    let program = "int main(void) { int i = 0, last;\n do { last = i; i++; } while (i < 50);\n \
        if (last != 49) reach_error(); }";
    assert!(generate_witness_content(program, 0)[0]["invariant"]["value"].as_str().unwrap().contains("last"));
    assert_eq!(validate_program_witness(program, "unreach-call"), "holds");
}

#[test]
fn invariant_holds_after_unchecked_overflow() {
    let program = "int main(void) { int total = 1, i = 0;\n \
        while (i < 9) { i++; if (__VERIFIER_nondet_int()) total += 1000000000; }\n if (i != 9) reach_error(); }";
    for property in ["unreach-call", "assertions"] {
        assert_eq!(validate_program_witness(program, property), "holds", "{property}");
    }
}

#[test]
fn target_location_is_the_full_expression() {
    // `@` marks the expected target.
    for statement in [
        "int low = n / 2, high = @7 + n, other = 3;",
        "int pair[1 + 1] = {n, @(n + 1) / 2};",
        "int pair[2] = {[1] = @n * 2, [0] = 4};",
        "int low = 0, buffer[@n > 9 ? n + 1 : 1];",
        "for (int i = 0, end = @n + 1; i < 1; i++) {}",
        "int i; for (@i = 0, n = n + 1; i < 1; i++) {}",
        "switch (@n - 1) { default: break; }",
        "do {} while (@n + 1 == n);",
        "if (n) @n = 2 * n;",
        "return @n + 1;",
    ] {
        let directory = create_program(&format!(
            "int main(void) {{ int n = __VERIFIER_nondet_int();\n{} }}",
            statement.replace('@', "")
        ));
        let result = directory.run_unloop(&["check", "--property", "no-overflow", "--witness", "w.yml", "in.c"]);
        assert_eq!(result.status, Some(10), "{statement}: {}{}", result.get_stdout(), result.stderr);
        let expected_column = statement.find('@').unwrap() as i64 + 1;
        assert_eq!(
            get_position(&read_witness_entry(&directory)["content"][1]["segment"][0]["waypoint"]),
            (3, expected_column),
            "{statement}"
        );
    }
}

#[test]
fn witness_specifies_assertion_property_and_entry_function() {
    let options = ["--property", "assertions", "--function", "harness"];
    for (limit, expected_status, expected_outcome) in [(20, 0, "holds"), (19, 10, "reaches")] {
        let program = format!(
            "#include <assert.h>\nint __VERIFIER_nondet_int(void);\n\
            void harness(void) {{ int n = __VERIFIER_nondet_int(), i = 0;\n while (i < n && i < 20) i++;\n \
            assert(i <= {limit}); }}\nint main(void) {{ assert(0); }}\n"
        );
        let directory = TestDirectory::with_files(&[("in.c", program.as_bytes())]);
        let result = directory.run_unloop(&[&["check", "--witness", "w.yml", "in.c"], &options[..]].concat());
        assert_eq!(result.status, Some(expected_status), "{}{}", result.get_stdout(), result.stderr);
        let entry = read_witness_entry(&directory);
        assert_eq!(
            entry["metadata"]["task"]["specification"].as_str(),
            Some("CHECK( init(harness()), LTL(G assert) )")
        );
        if expected_status == 10 {
            assert_eq!(get_position(&entry["content"][1]["segment"][0]["waypoint"]), (5, 2));
        }
        assert_eq!(validate_witness(&directory, &options), expected_outcome);
    }
}

#[test]
fn violation_witness_constrains_entry_function_arguments() {
    let directory =
        create_program("void scale(int v, unsigned factor) {\n if (v == -7 && factor == 4000000000u) reach_error(); }");
    let options = ["--property", "unreach-call", "--function", "scale"];
    assert_eq!(
        directory.run_unloop(&[&["check", "--witness", "w.yml", "in.c"], &options[..]].concat()).status,
        Some(10)
    );
    let content = read_witness_entry(&directory)["content"].clone();
    let [assumption, target] = [0, 1].map(|index| &content[index]["segment"][0]["waypoint"]);
    assert_eq!((assumption["type"].as_str(), get_position(assumption)), (Some("assumption"), (3, 2)));
    assert_eq!(assumption["constraint"]["value"].as_str(), Some("v == -7 && factor == 4000000000"));
    assert_eq!(target["type"].as_str(), Some("target"));
    assert_eq!(validate_witness(&directory, &options), "reaches");
}
