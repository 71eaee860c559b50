//! The SQLite driver, through the public API of `sql-core`.

mod cancellation;
mod dsn;
mod hooks;
mod memory;
mod runtimes;
mod statements;
mod support;
mod transactions;
mod values;
