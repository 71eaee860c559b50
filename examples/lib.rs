//! Example programs, and the Rust examples of the manual as doctests.
