//! One session with the server.

mod answer;
mod copy;
mod cursor;
mod execute;
mod recover;
mod sql;
mod statements;
mod transaction;

use std::sync::Arc;

use sql_core::driver::{
    Batch, Call, Conn, CursorId, NamedValue, Progress, Statement, StmtId, TxStatus,
};
use sql_core::{DatabaseError, Error, ExecResult, Result, TxOptions};

pub(crate) use self::copy::{CHUNK, Source};
use self::statements::Statements;
use crate::Config;
use crate::dial::Canceller;
use crate::error::repeatable;
use crate::types::Shape;
use crate::wire::{Request, Status, Wire};

pub(crate) struct Connection {
    wire: Wire,
    config: Arc<Config>,
    canceller: Canceller,
    statements: Statements,
    /// The columns of the result set being read; `None` before a script's next set.
    shape: Option<Arc<Shape>>,
    /// The error that failed the open transaction, for a later commit to report.
    aborted_by: Option<DatabaseError>,
    /// Whether a COMMIT has worked since the last `begin`, as in a script that then fails.
    saw_commit: bool,
    /// Whether the last request could commit the transaction that it was sent in.
    request_may_commit: bool,
    in_read_only_tx: bool,
    /// The session cannot go on.
    broken: bool,
    /// The session can serve its borrower, but should have no other.
    retired: bool,
}

impl Connection {
    pub(crate) fn new(wire: Wire, config: Arc<Config>, canceller: Canceller) -> Self {
        Self {
            wire,
            statements: Statements::new(config.statement_cache_capacity),
            config,
            canceller,
            shape: None,
            aborted_by: None,
            saw_commit: false,
            request_may_commit: false,
            in_read_only_tx: false,
            broken: false,
            retired: false,
        }
    }

    /// Refuses a new request unless the last one was answered in full.
    fn check_ready(&mut self) -> Result<()> {
        self.broken |= self.wire.request() != Request::None;
        if self.broken {
            Err(Error::BadConn)
        } else {
            Ok(())
        }
    }

    /// Also notices a hang-up, with no round trip.
    fn check_alive(&mut self) -> Result<()> {
        self.check_ready()?;
        self.wire.check_idle().map_err(|cause| {
            self.sever(&cause);
            Error::BadConn
        })
    }
}

impl Conn for Connection {
    fn exec<'a>(
        &'a mut self,
        statement: Statement<'a>,
        args: &'a [NamedValue<'a>],
    ) -> Call<'a, ExecResult> {
        Call::new(self.execute(statement, args))
    }

    fn query<'a>(
        &'a mut self,
        statement: Statement<'a>,
        args: &'a [NamedValue<'a>],
        _: CursorId,
        batch: &'a mut Batch,
    ) -> Call<'a, Progress> {
        Call::new(self.open_cursor(statement, args, batch))
    }

    fn fetch<'a>(&'a mut self, _: CursorId, batch: &'a mut Batch) -> Call<'a, Progress> {
        Call::new(self.fill(batch))
    }

    fn close_cursor(&mut self, _: CursorId) -> Call<'_, ()> {
        Call::new(async move { self.finish().await.map(drop) })
    }

    fn exec_many<'a>(
        &'a mut self,
        statement: Statement<'a>,
        rows: &'a [&'a [NamedValue<'a>]],
    ) -> Call<'a, ExecResult> {
        Call::new(self.execute_many(statement, rows))
    }

    fn prepare<'a>(&'a mut self, id: StmtId, sql: &'a str) -> Call<'a, Option<usize>> {
        Call::new(async move { self.prepare_held(id, sql).await.map(Some) })
    }

    fn close_stmt(&mut self, id: StmtId) -> Call<'_, ()> {
        self.statements.release(id, self.wire.outbox());
        Call::ready(Ok(()))
    }

    fn begin(&mut self, options: TxOptions) -> Call<'_, ()> {
        Call::new(self.begin_transaction(options))
    }

    fn commit(&mut self) -> Call<'_, ()> {
        Call::new(self.commit_transaction())
    }

    fn rollback(&mut self) -> Call<'_, ()> {
        Call::new(async move { self.command("ROLLBACK").await.map(drop) })
    }

    fn tx_status(&mut self) -> TxStatus {
        match self.wire.status() {
            Status::Idle => TxStatus::Idle,
            Status::InTransaction | Status::Failed => TxStatus::Open,
        }
    }

    fn may_have_committed(&mut self) -> bool {
        let is_cut_off = self.wire.request() != Request::None && self.wire.has_sent();
        self.saw_commit || (self.request_may_commit && is_cut_off)
    }

    fn ping(&mut self) -> Call<'_, ()> {
        Call::new(async move { self.command("-- ping").await.map(drop).map_err(repeatable) })
    }

    fn reset_session(&mut self) -> Call<'_, ()> {
        // A busy runtime may not have seen a hang-up that the kernel has.
        self.wire.stream().probe().arm();
        Call::ready(self.check_alive())
    }

    fn clear_session(&mut self) -> Call<'_, ()> {
        Call::new(async move {
            self.command("DISCARD ALL")
                .await
                .map(drop)
                .map_err(repeatable)
        })
    }

    fn is_valid(&mut self) -> bool {
        !self.broken
    }

    fn wants_retirement(&mut self) -> bool {
        self.retired || !self.wire.speaks_utf8()
    }

    fn recover(&mut self) -> Call<'_, ()> {
        Call::new(self.settle())
    }

    fn close(&mut self) -> Call<'_, ()> {
        Call::new(self.terminate())
    }
}
