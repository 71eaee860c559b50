//! Go's `database/sql` for async Rust: one API and one connection pool over pluggable drivers.

#![forbid(unsafe_code)]

#[macro_use]
mod tuples;

mod args;
mod column;
mod database_error;
pub mod driver;
mod error;
mod monitor;
mod rebind;
mod result;
mod scan;
mod tx_options;
mod value;

pub use jiff;

pub use self::args::{Args, Bind, Binder, In, NamedArg, Params, Valuer, named};
pub use self::column::ColumnType;
pub use self::database_error::{DatabaseError, ErrorKind};
pub use self::error::{BoxError, Cause, Error, Result};
pub use self::monitor::{AcquireTimeout, Holder, Stats};
pub use self::result::ExecResult;
pub use self::scan::{Dest, FromRow, FromRowOwned, Row, ScanError, ScanInto, Scanner};
pub use self::tx_options::{IsolationLevel, TxOptions};
pub use self::value::{Time, Value, ValueKind, ValueRef};
