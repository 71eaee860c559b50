#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

#[macro_use]
mod tuples;

#[cfg(feature = "derive")]
#[doc(hidden)]
#[path = "types/fields.rs"]
pub mod __derive;
mod api;
mod args;
mod column;
mod context;
mod database_error;
pub mod driver;
mod error;
mod monitor;
mod pool;
mod rebind;
mod registry;
mod result;
mod rt;
mod scan;
mod session;
mod settings;
mod tx_options;
mod types;
mod value;

pub use jiff;
#[cfg(feature = "prometheus")]
pub use prometheus;
#[cfg(feature = "derive")]
pub use sql_derive::{FromRow, Scanner, Valuer};
pub use tokio_util::sync::CancellationToken;

pub use self::api::{Conn, DB, Querier, QueryRow, Retry, Rows, Stmt, Target, Tx, With};
pub use self::args::{Args, Bind, Binder, In, NamedArg, Params, Valuer, named};
pub use self::column::ColumnType;
pub use self::context::Context;
pub use self::database_error::{DatabaseError, ErrorKind};
pub use self::error::{BoxError, Cause, Error, Result};
#[cfg(feature = "prometheus")]
pub use self::monitor::StatsCollector;
pub use self::monitor::{AcquireTimeout, Advice, Holder, Stats, Symptom};
pub use self::registry::{drivers, open, open_db, register};
pub use self::result::ExecResult;
pub use self::scan::{Dest, FromRow, FromRowOwned, Row, ScanError, ScanInto, Scanner};
pub use self::settings::{Eviction, Lifecycle, Settings};
pub use self::tx_options::{IsolationLevel, TxOptions};
pub use self::types::ArrayElement;
#[cfg(feature = "serde_json")]
pub use self::types::Json;
pub use self::value::{Time, Value, ValueKind, ValueRef};
