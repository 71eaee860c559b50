//! BEGIN and COMMIT.

use sql_core::{Error, IsolationLevel, Result, TxOptions};

use super::Connection;
use crate::error::repeatable;

impl Connection {
    pub(super) async fn begin_transaction(&mut self, options: TxOptions) -> Result<()> {
        let begin = match options.isolation {
            IsolationLevel::Default => "BEGIN",
            IsolationLevel::ReadUncommitted => "BEGIN ISOLATION LEVEL READ UNCOMMITTED",
            IsolationLevel::ReadCommitted => "BEGIN ISOLATION LEVEL READ COMMITTED",
            // PostgreSQL's repeatable read is snapshot isolation.
            IsolationLevel::RepeatableRead | IsolationLevel::Snapshot => {
                "BEGIN ISOLATION LEVEL REPEATABLE READ"
            }
            IsolationLevel::Serializable => "BEGIN ISOLATION LEVEL SERIALIZABLE",
            level => {
                let message = format!("PostgreSQL does not support the isolation level {level}");
                return Err(Error::Unsupported(message));
            }
        };
        self.aborted_by = None;
        self.saw_commit = false;
        self.in_read_only_tx = options.read_only;
        let begun = match options.read_only {
            true => self.command(&format!("{begin} READ ONLY")).await,
            false => self.command(begin).await,
        };
        begun.map(drop).map_err(repeatable)
    }

    /// The server answers the COMMIT of a failed transaction with success, tagged `ROLLBACK`.
    pub(super) async fn commit_transaction(&mut self) -> Result<()> {
        if !self.command("COMMIT").await?.rolled_back {
            return Ok(());
        }
        Err(match self.aborted_by.take() {
            Some(error) => Error::tx_aborted(Error::Database(error)),
            None => Error::tx_aborted("an earlier statement failed"),
        })
    }
}
