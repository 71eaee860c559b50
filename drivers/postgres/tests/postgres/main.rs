//! What is particular to this driver. The behaviour that all drivers share is tested in `tests/`.

mod cancel;
mod dsn;
mod errors;
mod files;
mod hosts;
mod login;
mod pgbouncer;
mod statements;
mod support;
#[cfg(feature = "tls")]
mod tls;
mod types;
