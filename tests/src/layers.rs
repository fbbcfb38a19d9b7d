//! Imports between a crate's folders point one way.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use crate::harness::project;

#[test]
fn a_folder_of_core_imports_only_from_the_rows_below_it() {
    let rows: &[&[&str]] = &[
        &["fleet"],
        &["report"],
        &["execute", "checks"],
        &["planner"],
        &["state"],
        &["request", "cloudformation", "rollout"],
        &["change"],
        &["cluster"],
        &["images"],
        &["base"],
    ];
    assert_layers(&project("crates/core/src"), rows);
}

#[test]
fn a_folder_of_the_simulator_imports_only_from_the_rows_below_it() {
    let rows: &[&[&str]] =
        &[&["stepfunctions"], &["engine"], &["api"], &["safety", "access"], &["model"], &["scenario"], &["base"]];
    assert_layers(&project("crates/sim/src"), rows);
}

#[test]
fn imports_are_found_in_every_form() {
    let source = "use crate::{a::{X, y::Z}, b};\n// crate::c\nfn f() { crate::d::g() }\nmod tests { crate::e }";
    assert_eq!(imports(source), ["a", "b", "d"].map(str::to_owned).into());
}

fn assert_layers(source: &Path, rows: &[&[&str]]) {
    let entries = fs::read_dir(source).unwrap().map(|entry| entry.unwrap().path());
    let folders = entries.filter(|path| path.is_dir()).map(|path| path.file_name().unwrap().display().to_string());
    assert_eq!(folders.collect::<BTreeSet<_>>(), rows.concat().into_iter().map(str::to_owned).collect());

    for (index, row) in rows.iter().enumerate() {
        let below = rows[index + 1..].concat();
        for folder in *row {
            for file in files_in(&source.join(folder)) {
                for import in imports(&fs::read_to_string(&file).unwrap()) {
                    let is_allowed = import == *folder || import == "compat" || below.contains(&import.as_str());
                    assert!(is_allowed, "{} imports from {import}, which is not below {folder}", file.display());
                }
            }
        }
    }
}

/// Without unit tests, which may use any folder.
fn files_in(path: &Path) -> Vec<PathBuf> {
    if path.file_stem().is_some_and(|stem| stem == "tests" || stem == "fuzz") {
        Vec::new()
    } else if path.is_dir() {
        fs::read_dir(path).unwrap().flat_map(|entry| files_in(&entry.unwrap().path())).collect()
    } else {
        vec![path.to_owned()]
    }
}

/// The first segment of each path that starts at `crate`.
fn imports(source: &str) -> BTreeSet<String> {
    let lines = source.lines().take_while(|line| !line.starts_with("mod tests {"));
    let code: String = lines.filter(|line| !line.trim_start().starts_with("//")).collect();
    let first_word = |text: &str| text.trim_start().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();

    let mut found = BTreeSet::<String>::new();
    for path in code.split("crate::").skip(1) {
        let mut depth = 0;
        found.insert(first_word(path));
        for (at, character) in path.char_indices() {
            depth += i32::from(character == '{') - i32::from(character == '}');
            match (depth, character) {
                (0, _) => break,
                (1, '{' | ',') => found.extend([first_word(&path[at + 1..])]),
                _ => {}
            }
        }
    }
    found.remove("");
    found
}
