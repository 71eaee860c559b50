//! How a transaction begins.

use std::fmt;

/// A transaction's isolation level. A driver refuses the levels that its database lacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum IsolationLevel {
    /// Whatever the database or the session is set to.
    #[doc(alias = "LevelDefault")]
    #[default]
    Default,
    /// `READ UNCOMMITTED`.
    #[doc(alias = "LevelReadUncommitted")]
    ReadUncommitted,
    /// `READ COMMITTED`.
    #[doc(alias = "LevelReadCommitted")]
    ReadCommitted,
    /// Write committed.
    #[doc(alias = "LevelWriteCommitted")]
    WriteCommitted,
    /// `REPEATABLE READ`.
    #[doc(alias = "LevelRepeatableRead")]
    RepeatableRead,
    /// Snapshot isolation.
    #[doc(alias = "LevelSnapshot")]
    Snapshot,
    /// `SERIALIZABLE`.
    #[doc(alias = "LevelSerializable")]
    Serializable,
    /// Linearizable.
    #[doc(alias = "LevelLinearizable")]
    Linearizable,
}

impl fmt::Display for IsolationLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Default => "Default",
            Self::ReadUncommitted => "Read Uncommitted",
            Self::ReadCommitted => "Read Committed",
            Self::WriteCommitted => "Write Committed",
            Self::RepeatableRead => "Repeatable Read",
            Self::Snapshot => "Snapshot",
            Self::Serializable => "Serializable",
            Self::Linearizable => "Linearizable",
        })
    }
}

/// Options for [`begin_tx`](crate::DB::begin_tx).
///
/// ```
/// use sql_core::{IsolationLevel, TxOptions};
///
/// let options = TxOptions::new().isolation(IsolationLevel::Serializable).read_only(true);
/// assert!(options.read_only);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TxOptions {
    /// The isolation level.
    pub isolation: IsolationLevel,
    /// Whether writes are refused.
    pub read_only: bool,
}

impl TxOptions {
    /// The database's default level, with writes allowed.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the isolation level.
    #[must_use]
    pub fn isolation(mut self, isolation: IsolationLevel) -> Self {
        self.isolation = isolation;
        self
    }

    /// Sets whether writes are refused.
    #[must_use]
    pub fn read_only(mut self, read_only: bool) -> Self {
        self.read_only = read_only;
        self
    }
}
