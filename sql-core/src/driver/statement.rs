//! What a driver is asked to run.

use std::sync::atomic::{AtomicU64, Ordering};

/// Names a prepared statement. No two in a process are equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StmtId(u64);

impl StmtId {
    /// An id that was not used before.
    pub fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// Names the result of one query. No two on a connection are equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CursorId(pub(crate) u64);

/// The SQL of one call.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Statement<'a> {
    /// The text.
    pub sql: &'a str,
    /// Set if [`Conn::prepare`](super::Conn::prepare) prepared this text on this connection.
    pub id: Option<StmtId>,
    /// The text as the program wrote it, before any [rebinding](crate::DB::set_rebind).
    pub written: &'a str,
    /// Only the first row will be used, so a query that changes nothing may end after it.
    pub first_row_only: bool,
    /// No other statement runs on the connection until this query's cursor is gone, so rows that are
    /// read before they are asked for can hold nothing up.
    pub has_conn_to_itself: bool,
}

impl<'a> Statement<'a> {
    /// SQL that was not prepared.
    pub const fn new(sql: &'a str) -> Self {
        Self {
            sql,
            id: None,
            written: sql,
            first_row_only: false,
            has_conn_to_itself: false,
        }
    }
}
