//! The SQLite driver, through the public API of `sql-core`.

mod cancellation;
mod describe;
mod dsn;
mod extras;
mod hooks;
mod memory;
mod pipelines;
mod read_ahead;
mod runtimes;
mod statements;
mod support;
mod times;
mod transactions;
mod values;
mod writers;
