//! Keeps `docs/go-names.md` in step with the list of Go's exported names.

use std::collections::BTreeSet;

#[test]
fn the_table_of_go_names_has_a_counterpart_for_each_and_no_other() {
    let mut package = None;
    let mut listed = BTreeSet::new();
    for line in include_str!("../../docs/go-names.md").lines() {
        if let Some(heading) = line.strip_prefix("## ") {
            package = heading
                .starts_with("database/")
                .then(|| heading.rsplit('/').next().unwrap());
        } else if let (Some(package), Some(row)) = (package, line.strip_prefix("| `")) {
            let (names, counterpart) = row.split_once(" | ").unwrap();
            assert!(counterpart.len() > " |".len(), "{names} has no counterpart");
            for name in names.split(", ") {
                assert!(
                    listed.insert(format!("{package}.{}", name.trim_matches('`'))),
                    "{name} is listed twice"
                );
            }
        }
    }
    let exported: BTreeSet<String> = include_str!("../go-parity/api.txt")
        .lines()
        .map(str::to_owned)
        .collect();
    let differing: Vec<_> = listed.symmetric_difference(&exported).collect();
    assert!(
        differing.is_empty() && !exported.is_empty(),
        "missing or unknown: {differing:?}"
    );
}
