//! Keeps `go-tests.md` complete and true.

use std::fs;
use std::path::Path;

const GO_TESTS: &str = include_str!("../go-parity/tests.txt");
const TABLE: &str = include_str!("../go-tests.md");

/// Each row as the Go test, the Rust tests and the note.
fn rows() -> impl Iterator<Item = [&'static str; 3]> {
    let rows = TABLE.lines().filter(|line| line.starts_with("| Test"));
    rows.map(|row| {
        let cells: Vec<&str> = row.trim_matches('|').split('|').map(str::trim).collect();
        cells.try_into().expect("three cells")
    })
}

#[test]
fn the_table_lists_each_go_test_once() {
    let listed: Vec<&str> = rows().map(|[go_test, ..]| go_test).collect();
    assert_eq!(listed, GO_TESTS.lines().collect::<Vec<_>>());
}

#[test]
fn each_go_test_has_a_rust_test_that_runs_or_a_reason_for_none() {
    for [go_test, rust_tests, note] in rows() {
        if rust_tests == "none" {
            assert!(!note.is_empty(), "{go_test} needs a reason");
            continue;
        }
        for rust_test in rust_tests.split(", ") {
            assert!(runs(rust_test.trim_matches('`')), "no test {rust_test}");
        }
    }
}

/// Whether sql-core's integration tests declare every module of `path`, and the test in the last.
fn runs(path: &str) -> bool {
    let (modules, test) = path.rsplit_once("::").expect("a module path");
    let mut place = Path::new(env!("CARGO_MANIFEST_DIR")).join("../sql-core/tests/core");
    let mut source = fs::read_to_string(place.join("main.rs")).unwrap();
    for module in modules.split("::") {
        if !source.lines().any(|line| line == format!("mod {module};")) {
            return false;
        }
        place.push(module);
        let file = fs::read_to_string(place.with_extension("rs"));
        source = file.unwrap_or_else(|_| fs::read_to_string(place.join("mod.rs")).unwrap());
    }
    source.contains(&format!("\n\n#[test]\nfn {test}()"))
}
