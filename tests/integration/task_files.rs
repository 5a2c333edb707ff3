//! Checks that `check` and batch mode interpret task and set files identically, and ignore no key that affects the
//! verdict.

use crate::common::TestDirectory;

const TRUE_STATUS: Option<i32> = Some(0);
const FALSE_STATUS: Option<i32> = Some(10);

/// The program is safe under LP64 and unsafe under ILP32. `suffix` ends the task file.
fn create_task(format_version: &str, suffix: &str) -> TestDirectory {
    let task = format!(
        "format_version: '{format_version}'\ninput_files: p.c\nproperties:\n  - property_file: p.prp\n{suffix}\n"
    );
    TestDirectory::with_files(&[
        ("t.yml", task.as_bytes()),
        ("p.c", b"void reach_error(void);\nint main(void) { if (sizeof(long) == 4) reach_error(); }\n"),
        ("p.prp", b"CHECK( init(main()), LTL(G ! call(reach_error())) )\n"),
        ("comments.set", b"# no pattern\n\n"),
    ])
}

#[test]
fn an_invalid_option_is_an_error_that_names_its_key() {
    for (suffix, expected_key) in [
        ("data_model: ILP32", "`data_model`"),
        ("options:\ndata_model: ILP32", "`data_model`"),
        ("    data_model: ILP32", "`properties[0].data_model`"),
        ("option:\n  data_model: ILP32", "`option.data_model`"),
        ("options:\n  data-model: ILP32", "`options.data-model`"),
        ("options:\n  DataModel: 32", "`options.DataModel`"),
        ("options:\n  bits: 32", "`options.bits`"),
        ("architecture: ILP32", "`architecture`"),
        ("options:\n  data_model: 32", "`options.data_model`"),
        ("options:\n  data_model:", "`options.data_model`"),
        ("options:\n  data_model: ''", "`options.data_model`"),
        ("options:\n  data_model: [ILP32]", "`options.data_model`"),
        ("options:\n  data_model: IPL32", "`options.data_model`"),
        ("options:\n  data_model:ILP32", "`options`"),
        ("options:\n  - data_model: ILP32", "`options`"),
        ("---\noptions:\n  data_model: ILP32", "`data_model`"),
        ("options:\n  language: Java", "`options.language`"),
        ("options:\n  language:\n  data_model: LP64", "`options.language`"),
        ("options:\n  langauge: C++\n  data_model: LP64", "`options.langauge`"),
        ("language: Java", "`language`"),
    ] {
        let directory = create_task("2.0", suffix);
        for command in [&["check"][..], &["verify"], &["reflect"], &["-o", "out"], &["check", "--data-model=LP64"]] {
            let result = directory.run_unloop(&[command, &["t.yml"]].concat());
            assert!(result.status == Some(1) && result.stderr.contains(expected_key), "{suffix}: {}", result.stderr);
        }
        assert!(!directory.get_path("out/t.yml").exists());
    }
}

#[test]
fn the_data_model_option_overrides_the_task_in_check_and_in_a_batch() {
    for (format_version, suffix, option, expected_status) in [
        ("2.0", "options: {language: C, data_model: ILP32}\nauthor: me", None, FALSE_STATUS),
        ("2.0", "options: {data_model: ILP32}", Some("--data-model=LP64"), TRUE_STATUS),
        ("2.0", "options: {data_model: LP64}", Some("--data-model=ILP32"), FALSE_STATUS),
        ("1.0", "", Some("--data-model=ILP32"), FALSE_STATUS),
        ("1.0", "", None, TRUE_STATUS),
    ] {
        let directory = create_task(format_version, suffix);
        assert_eq!(directory.run_unloop(&[&["check", "t.yml"], option.as_slice()].concat()).status, expected_status);
        directory.run_unloop(&[&["-o", "out", "t.yml"], option.as_slice()].concat()).assert_success();
        assert_eq!(directory.run_unloop(&["check", "out/t.yml"]).status, expected_status, "{suffix} {option:?}");
    }
}

#[test]
fn a_task_is_skipped_if_function_names_another_entry_point() {
    let directory = create_task("2.0", "");
    let result = directory.run_unloop(&["--explain", "--function=harness", "-o", "out", "t.yml"]).assert_success();
    assert!(result.stderr.contains("skipped: t.yml") && !directory.get_path("out/t.yml").exists(), "{}", result.stderr);
}

#[test]
fn a_set_without_a_pattern_is_an_error() {
    let result = create_task("2.0", "").run_unloop(&["-o", "out", "comments.set"]);
    assert!(
        result.status == Some(1) && result.stderr.contains("comments.set: the set has no pattern"),
        "{}",
        result.stderr
    );
}
