//! Begins and ends transactions.

use sql_core::{Error, IsolationLevel, Result, TxOptions};

use super::{Conn, never_ran};

impl Conn {
    pub(super) async fn start_transaction(&mut self, options: TxOptions) -> Result<()> {
        let start = if options.read_only {
            "START TRANSACTION READ ONLY"
        } else {
            "START TRANSACTION"
        };
        let outcome = match isolation_name(options.isolation)? {
            Some(level) => {
                let sql = format!("SET TRANSACTION ISOLATION LEVEL {level}; {start}");
                // The level would otherwise wait for the next borrower's transaction.
                self.control(&sql).await.inspect_err(|_| self.wire.sever())
            }
            None => self.control(start).await,
        };
        self.read_only_by_request = options.read_only && outcome.is_ok();
        outcome.map_err(never_ran)
    }

    pub(super) async fn end_transaction(&mut self, sql: &str) -> Result<()> {
        self.read_only_by_request = false;
        self.control(sql).await
    }
}

fn isolation_name(level: IsolationLevel) -> Result<Option<&'static str>> {
    Ok(Some(match level {
        IsolationLevel::Default => return Ok(None),
        IsolationLevel::ReadUncommitted => "READ UNCOMMITTED",
        IsolationLevel::ReadCommitted => "READ COMMITTED",
        IsolationLevel::RepeatableRead => "REPEATABLE READ",
        IsolationLevel::Serializable => "SERIALIZABLE",
        _ => {
            return Err(Error::Unsupported(format!(
                "MySQL has no isolation level {level}"
            )));
        }
    }))
}
