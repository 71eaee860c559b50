//! Memory must not grow with the size of a result or the number of statements.
//!
//! This is a binary of its own because it counts the whole process's memory. The counts of rows and
//! statements are reduced unless `SQL_TEST_FULL_SIZE` is set.

mod growth;
mod memory;
