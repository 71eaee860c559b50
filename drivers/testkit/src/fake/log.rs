//! The record of calls.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use sql_core::{TxOptions, Value};

/// A kind of driver call, named after its method.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Op {
    /// `Connector::connect` or `Driver::open`.
    Connect,
    /// `Conn::exec`, and each row of `Conn::exec_many`.
    Exec,
    /// `Conn::query`.
    Query,
    /// `Conn::fetch`.
    Fetch,
    /// `Conn::close_cursor`.
    CloseCursor,
    /// `Conn::prepare`.
    Prepare,
    /// `Conn::close_stmt`.
    CloseStmt,
    /// `Conn::begin`.
    Begin,
    /// `Conn::commit`.
    Commit,
    /// `Conn::rollback`.
    Rollback,
    /// `Conn::ping`.
    Ping,
    /// `Conn::reset_session`.
    ResetSession,
    /// `Conn::clear_session`.
    ClearSession,
    /// `Conn::recover`.
    Recover,
    /// `Conn::close`.
    Close,
    /// `Connector::close`.
    CloseConnector,
}

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It has not ended yet.
    Running,
    /// It returned `Ok`.
    Succeeded,
    /// It returned an error.
    Failed,
    /// It was dropped before its end, or it panicked.
    Dropped,
}

/// One call to the driver.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Event {
    /// The kind of call.
    pub op: Op,
    /// The connection's number; 0 for a connect that has made none, and for the connector's close.
    pub conn: usize,
    /// The SQL of the statement or cursor, or the DSN of a connect; else empty.
    pub sql: String,
    /// Whether the statement was named by the id that it was prepared under.
    pub prepared: bool,
    /// The arguments.
    pub args: Vec<Value>,
    /// The name of each argument.
    pub arg_names: Vec<Option<String>>,
    /// The options of a begin.
    pub tx_options: Option<TxOptions>,
    /// When the call began, on tokio's clock, since the [`Fake`](super::Fake) was made.
    pub at: Duration,
    /// How it ended.
    pub outcome: Outcome,
}

impl Event {
    /// The text, followed by any arguments in brackets.
    pub(super) fn statement(&self) -> String {
        if self.args.is_empty() {
            return self.sql.clone();
        }
        let show = |arg| match Value::as_ref(arg).to_text() {
            Some(text) => text,
            None => Cow::Owned(format!("{arg:?}")),
        };
        let args: Vec<_> = self.args.iter().map(show).collect();
        format!("{}({})", self.sql, args.join(", "))
    }
}

/// Shows the kind and any statement, such as `Exec insert(1, ann)`.
impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.statement().as_str() {
            "" => write!(f, "{:?}", self.op),
            statement => write!(f, "{:?} {statement}", self.op),
        }
    }
}
