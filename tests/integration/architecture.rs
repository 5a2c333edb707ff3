//! Checks that the table in `docs/architecture.md` lists every module, and that each imports only modules listed before
//! it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use crate::common::{read_example, rewrite_program};

/// Returns the first segment of each `crate::` path in `code`.
fn find_used_modules(code: &str) -> Vec<&str> {
    let paths = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(group) => group.split(';').next().unwrap().split(',').collect(),
        None => vec![rest],
    });
    paths.filter_map(|path| path.trim_start().split(|character: char| !character.is_alphanumeric()).next()).collect()
}

#[test]
fn module_dependencies_follow_documented_layer_order() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let document = fs::read_to_string(root.join("docs/architecture.md")).unwrap();
    let rows = document.lines().take_while(|line| !line.starts_with("## "));
    let order: Vec<_> = rows.filter_map(|row| Some(row.strip_prefix("| `")?.split_once('`')?.0)).collect();
    let library = fs::read_to_string(root.join("src/lib.rs")).unwrap();
    let declared =
        library.lines().filter_map(|line| line.trim_start_matches("pub ").strip_prefix("mod ")?.strip_suffix(';'));
    assert_eq!(declared.collect::<BTreeSet<_>>(), order.iter().copied().collect());

    for (index, module) in order.iter().enumerate() {
        let entries = walkdir::WalkDir::new(root.join("src").join(module)).into_iter().flatten();
        let files = entries.map(|entry| entry.into_path()).chain([root.join(format!("src/{module}.rs"))]);
        for file in files.filter(|file| file.is_file()) {
            let code = fs::read_to_string(&file).unwrap();
            let later_module = find_used_modules(&code).into_iter().find(|used| order[index + 1..].contains(used));
            assert_eq!(later_module, None, "{} uses a module below its own", file.display());
            assert!(*module == "smt" || !code.contains("z3::"), "{} names z3", file.display());
        }
    }
}

/// Expands the path or `use` tree at the start of `text`: `a::{b, c::d}` gives `a::b` and `a::c::d`.
fn expand_use_tree(text: &str) -> Vec<String> {
    let (mut paths, mut prefixes, mut path) = (Vec::new(), Vec::new(), String::new());
    for character in text.chars() {
        match character {
            _ if character.is_alphanumeric() || "_:".contains(character) => path.push(character),
            '{' if path.ends_with("::") => prefixes.push(path.clone()),
            _ if prefixes.is_empty() => break,
            ',' | '}' => {
                if Some(&path) != prefixes.last() {
                    paths.push(path);
                }
                if character == '}' {
                    prefixes.pop();
                }
                path = prefixes.last().cloned().unwrap_or_default();
            }
            _ => {}
        }
    }
    paths.extend((!path.is_empty()).then_some(path));
    paths
}

/// Returns the absolute paths of the submodules that `module` declares and of the items that its `code` imports.
fn list_imported_paths(module: &str, code: &str) -> Vec<String> {
    let code = code.split("#[cfg(test)]").next().unwrap();
    let submodules =
        code.lines().filter_map(|line| line.trim_start_matches("pub ").strip_prefix("mod ")?.strip_suffix(';'));
    let mut paths: Vec<_> = submodules.map(|name| format!("{module}::{name}")).collect();
    let parent = module.rsplit_once("::").map_or("", |(parent, _)| parent);
    for (keyword, prefix) in [("crate::cli::", "cli"), ("super::", parent)] {
        paths.extend(code.split(keyword).skip(1).flat_map(|rest| expand_use_tree(&format!("{prefix}::{rest}"))));
    }
    paths
}

#[test]
fn cli_files_have_no_import_cycle() {
    let source_directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut imports = BTreeMap::new();
    for entry in walkdir::WalkDir::new(source_directory.join("cli")) {
        let file = entry.unwrap().into_path();
        if let Some(stem) = file.strip_prefix(&source_directory).unwrap().to_str().unwrap().strip_suffix(".rs") {
            let module = stem.trim_end_matches("/mod").replace('/', "::");
            imports.insert(module.clone(), list_imported_paths(&module, &fs::read_to_string(&file).unwrap()));
        }
    }
    let find_defining_module =
        |path: &String| imports.keys().filter(|module| format!("{path}::").starts_with(&format!("{module}::"))).max();
    let mut dependencies: BTreeMap<_, BTreeSet<_>> = imports
        .iter()
        .map(|(module, paths)| (module, paths.iter().filter_map(find_defining_module).collect()))
        .collect();
    assert!(dependencies[&"cli::verify".to_owned()].contains(&"cli::diagnostics".to_owned()));

    while let Some(leaf) = dependencies.iter().find(|(_, imported)| imported.is_empty()).map(|(module, _)| *module) {
        dependencies.remove(leaf);
        dependencies.values_mut().for_each(|imported| _ = imported.remove(leaf));
    }
    assert!(dependencies.is_empty(), "these modules are in an import cycle or depend on one: {dependencies:#?}");
}

/// Whether the arm at `lines[index]` is a wildcard in a `match` with an arm for an operation. Relies on rustfmt's layout.
fn is_wildcard_over_operations(lines: &[&str], index: usize) -> bool {
    let Some((indentation, _)) = lines[index].split_once("_ =>").filter(|(prefix, _)| prefix.trim().is_empty()) else {
        return false;
    };
    let mut earlier_arms = lines[..index].iter().rev().map_while(|line| line.strip_prefix(indentation));
    earlier_arms.any(|arm| ["Op::", "ThreadOp::", "Some(ThreadOp::"].iter().any(|prefix| arm.starts_with(prefix)))
}

#[test]
fn no_match_over_operations_has_a_wildcard_arm() {
    let entries = walkdir::WalkDir::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("src")).into_iter().flatten();
    for entry in entries.filter(|entry| entry.file_type().is_file()) {
        let code = fs::read_to_string(entry.path()).unwrap();
        let lines: Vec<&str> = code.lines().collect();
        let wildcard_index = (0..lines.len()).find(|index| is_wildcard_over_operations(&lines, *index));
        assert_eq!(wildcard_index.map(|index| index + 1), None, "wildcard arm in {}", entry.path().display());
    }
}

#[test]
fn the_architecture_page_shows_the_real_dump_and_output() {
    let page = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/architecture.md")).unwrap();
    let program = read_example("triple");
    for text in [rewrite_program(&program, &["--dump-ir"]).get_stdout(), rewrite_program(&program, &[]).get_stdout()] {
        assert!(page.contains(&text), "docs/architecture.md lacks:\n{text}");
    }
}

#[test]
fn the_kernel_is_small_and_imports_only_the_ir_and_plain_terms() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/kernel");
    let mut line_count = 0;
    for entry in fs::read_dir(&directory).unwrap() {
        let code = fs::read_to_string(entry.unwrap().path()).unwrap();
        line_count += code.lines().filter(|line| !line.is_empty() && !line.trim_start().starts_with("//")).count();
        for path in code.split("crate::").skip(1).flat_map(|rest| expand_use_tree(&format!("crate::{rest}"))) {
            assert!(
                path.starts_with("crate::ir::") || path.starts_with("crate::smt::plain::"),
                "the kernel uses {path}"
            );
            // These give the analyses their semantics, which the kernel must not share.
            assert!(!["ExprTranslator", "Command"].iter().any(|name| path.ends_with(name)), "the kernel uses {path}");
        }
    }
    assert!(line_count <= 2000, "the kernel has {line_count} lines of code");
}
