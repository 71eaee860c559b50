//! Holds the library to Go's `database/sql`: replays the recordings in `go-parity/cases`, or in the
//! folder that `GO_PARITY_CASES` names.

mod api_tour;
mod go_names;
mod go_tests;
mod pool;
mod scan;

use std::path::{Path, PathBuf};
use std::{env, fs};

/// The text of one file of recordings.
fn recording(name: &str) -> String {
    let folder = match env::var_os("GO_PARITY_CASES") {
        Some(folder) => PathBuf::from(folder),
        None => Path::new(env!("CARGO_MANIFEST_DIR")).join("go-parity/cases"),
    };
    let path = folder.join(name);
    let text = fs::read_to_string(&path).unwrap_or_else(|e| panic!("{}: {e}", path.display()));
    assert!(!text.trim().is_empty(), "{} is empty", path.display());
    text
}
