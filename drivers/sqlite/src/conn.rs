//! One connection as the pool sees it: each call is done in place or sent to the thread.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, mem};

use sql_core::driver::{
    self, Batch, Call, CursorId, Description, Flight, NamedValue, Progress, Severer, Statement,
    StmtId, TxEnd, TxStatus,
};
use sql_core::{Answer, Error, ExecResult, IsolationLevel, Result, TxOptions};

use crate::args::OwnedArgs;
use crate::cursor::Wanted;
use crate::database::Database;
use crate::executor::{Attempt, Executor, OwnedFlight, OwnedStep};
use crate::open_conn::OpenConn;
use crate::worker::{Mode, Worker};
use crate::{TxLock, pacing, script};

/// A connection beyond this many opens its file at its first use. In a burst of writers each gets a
/// connection, and those that wait in the queue would otherwise use up the file descriptors.
const OPENED_AT_ONCE: usize = 16;

/// A connection to SQLite, as [`sql_core::Conn::raw`] gives it.
#[doc(alias = "SQLiteConn")]
pub struct Conn {
    worker: Worker,
    database: Arc<Database>,
    /// Kept between calls, so that a read on the caller's thread needs no new buffer.
    args: OwnedArgs,
    /// The pool was told that a statement ended the transaction.
    has_reported_tx_end: bool,
}

impl Conn {
    pub(crate) async fn open(database: Arc<Database>) -> Result<Self> {
        let mut conn = Self {
            worker: Worker::new(Arc::clone(&database)),
            database,
            args: OwnedArgs::default(),
            has_reported_tx_end: false,
        };
        if conn.database.conn_count() <= OPENED_AT_ONCE {
            conn.open_file().await?;
        }
        Ok(conn)
    }

    /// Runs `work` with the rusqlite connection, on a thread where it may block.
    /// It fails with [`Error::RowsOpen`] while a result is still being read from SQLite.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> sql_core::Result<()> {
    /// # let db = sql_core::open_db(sql_sqlite::Connector::new(sql_sqlite::Config::memory()));
    /// let conn = db.conn().await?;
    /// let changes = conn
    ///     .raw(async |conn| {
    ///         let conn = conn.downcast_mut::<sql_sqlite::Conn>()?;
    ///         conn.with_rusqlite(|sqlite| Ok(sqlite.total_changes())).await
    ///     })
    ///     .await?;
    /// assert_eq!(changes, 0);
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// Dropping the future interrupts the statements that `work` runs, and `work` then goes on to
    /// its end. If `work` panics, the connection is closed.
    pub async fn with_rusqlite<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut rusqlite::Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        if self.worker.is_settled() && !self.worker.is_lost() && self.worker.free_conn().is_none() {
            return Err(Error::RowsOpen);
        }
        self.open_file().await?;
        let lend =
            |open_conn: &mut Option<OpenConn>| open_conn.as_mut().ok_or(Error::BadConn)?.lend(work);
        self.worker.run_alone(lend).await
    }

    async fn open_file(&mut self) -> Result<()> {
        if !self.is_unopened() {
            return Ok(());
        }
        self.worker.run(Mode::Plain, |_| Ok(())).await
    }

    async fn close_file(&mut self) -> Result<()> {
        let close = |open_conn: &mut Option<OpenConn>| {
            *open_conn = None;
            Ok(())
        };
        self.worker.run_alone(close).await
    }

    fn is_unopened(&self) -> bool {
        self.worker
            .free_conn()
            .is_some_and(|open_conn| open_conn.is_none())
    }

    /// Runs `work` on the caller's thread, if the configuration lets anything touch the file there.
    fn inline<T>(&mut self, work: impl FnOnce(&mut Executor<'_>) -> Option<T>) -> Option<T> {
        self.database
            .runs_inline()
            .then(|| self.worker.inline(work))?
    }

    /// Only what is sure to need the write lock, and to hold it while it runs, queues for it.
    fn mode_for(&self, sql: &str) -> Mode {
        let would_wait = || match self.worker.free_conn().as_deref() {
            Some(Some(open_conn)) => open_conn.would_wait_to_write(),
            Some(None) => !self.database.opens_other_databases(),
            None => false,
        };
        if would_wait() && script::is_one_change(sql) {
            Mode::QueuedWrite
        } else {
            Mode::Plain
        }
    }

    /// The `BEGIN` that takes the write lock, if transactions are to begin with it.
    fn locking_begin(&self) -> Option<(&'static str, Mode)> {
        let sql = match self.database.config.tx_lock {
            TxLock::Deferred => return None,
            TxLock::Immediate => "BEGIN IMMEDIATE",
            TxLock::Exclusive => "BEGIN EXCLUSIVE",
        };
        let is_free = self.worker.free_conn().is_some() && !self.worker.in_transaction();
        Some((
            sql,
            if is_free {
                Mode::QueuedWrite
            } else {
                Mode::Plain
            },
        ))
    }

    /// The `BEGIN` of a flight, if it needs one, and how the flight starts. Its statements are known
    /// ahead, so one that writes waits for the lock before it reads, and one that only reads takes none.
    fn start_of(&self, flight: &Flight<'_>) -> (Option<&'static str>, Mode) {
        let mut statements = flight.steps.iter().map(|step| step.statement.sql);
        if !flight.begins {
            return (
                None,
                statements
                    .next()
                    .map_or(Mode::Plain, |sql| self.mode_for(sql)),
            );
        }
        let (begin, mode) = match self.locking_begin() {
            _ if flight.commits && statements.clone().all(script::is_read) => {
                ("BEGIN", Mode::Plain)
            }
            Some(locking) => locking,
            None if statements.any(|sql| self.mode_for(sql) == Mode::QueuedWrite) => {
                ("BEGIN IMMEDIATE", Mode::QueuedWrite)
            }
            None => ("BEGIN", Mode::Plain),
        };
        (Some(begin), mode)
    }

    fn forget_tx_end(&mut self) {
        self.worker.signals().set_tx_ended(false);
        self.has_reported_tx_end = false;
    }

    fn exec_rows<'a>(&'a mut self, sql: &str, rows: &[&[NamedValue<'_>]]) -> Call<'a, ExecResult> {
        let mut args = OwnedArgs::default();
        let filled = args.fill(rows, &self.database.times);
        if args.rows().len() == 0 {
            return Call::ready(filled.map(|()| ExecResult::new(0)));
        }
        let (mode, sql) = (self.mode_for(sql), sql.to_owned());
        // As in a loop, an error in an earlier row comes before that of a bad argument.
        let exec = move |executor: &mut Executor<'_>| {
            let result = executor.exec(&sql, &args)?;
            filled.map(|()| result)
        };
        Call::new(self.worker.run(mode, exec))
    }

    /// Has a worker thread fill `batch`. The rows before an error come back too.
    fn fill<'a>(
        &'a mut self,
        mode: Mode,
        batch: &'a mut Batch,
        work: impl FnOnce(&mut Executor<'_>, &mut Batch) -> Result<Progress> + Send + 'static,
    ) -> Call<'a, Progress> {
        Call::new(async move {
            let mut lent = mem::take(batch);
            let fill = move |executor: &mut Executor<'_>| Ok((work(executor, &mut lent), lent));
            let (progress, filled) = self.worker.run(mode, fill).await?;
            *batch = filled;
            pacing::charge_for_rows(batch.len());
            progress
        })
    }

    fn end_transaction(&mut self, end: fn(&mut Executor<'_>) -> Result<()>) -> Call<'_, ()> {
        match self.inline(|executor| executor.try_end(end)) {
            Some(result) => pacing::finish(Duration::ZERO, result),
            None => Call::new(self.worker.run(Mode::Plain, end)),
        }
    }

    fn check(&self) -> Call<'static, ()> {
        let result = if self.worker.is_lost() {
            Err(Error::BadConn)
        } else {
            Ok(())
        };
        pacing::finish(Duration::ZERO, result)
    }
}

impl driver::Conn for Conn {
    fn exec<'a>(
        &'a mut self,
        statement: Statement<'a>,
        args: &'a [NamedValue<'a>],
    ) -> Call<'a, ExecResult> {
        self.exec_rows(statement.sql, &[args])
    }

    fn exec_many<'a>(
        &'a mut self,
        statement: Statement<'a>,
        rows: &'a [&'a [NamedValue<'a>]],
    ) -> Call<'a, ExecResult> {
        self.exec_rows(statement.sql, rows)
    }

    fn pipeline<'a>(
        &'a mut self,
        flight: Flight<'a>,
        answers: &'a mut Vec<Answer>,
    ) -> Call<'a, ()> {
        let (begin, mode) = self.start_of(&flight);
        if flight.begins {
            self.forget_tx_end();
        }
        let copy = |step| OwnedStep::new(step, &self.database.times);
        let flight = OwnedFlight {
            begin,
            steps: flight.steps.iter().map(copy).collect(),
            commits: flight.commits,
        };
        let run = move |executor: &mut Executor<'_>| {
            let mut answers = Vec::with_capacity(flight.steps.len());
            Ok((executor.pipeline(flight, &mut answers), answers))
        };
        Call::new(async move {
            let (result, given) = self.worker.run(mode, run).await?;
            *answers = given;
            result
        })
    }

    fn query<'a>(
        &'a mut self,
        statement: Statement<'a>,
        args: &'a [NamedValue<'a>],
        cursor: CursorId,
        batch: &'a mut Batch,
    ) -> Call<'a, Progress> {
        if let Err(error) = self.args.fill(&[args], &self.database.times) {
            return Call::ready(Err(error));
        }
        let wanted = Wanted::by(statement);
        if self.database.runs_inline() {
            let try_query = |executor: &mut Executor<'_>| {
                executor.try_query(statement.sql, &self.args, wanted, batch)
            };
            if let Some(Attempt { result, held }) = self.worker.inline(try_query) {
                match result {
                    Some(result) => return pacing::finish(held, result),
                    None => pacing::charge(held),
                }
            }
        }
        let (sql, args) = (statement.sql.to_owned(), mem::take(&mut self.args));
        self.fill(self.mode_for(&sql), batch, move |executor, batch| {
            executor.query(&sql, &args, wanted, cursor, batch)
        })
    }

    fn fetch<'a>(&'a mut self, cursor: CursorId, batch: &'a mut Batch) -> Call<'a, Progress> {
        self.fill(Mode::Fetch, batch, move |executor, batch| {
            executor.fetch(cursor, batch)
        })
    }

    /// Cancelling this would undo a write whose first rows the caller has seen.
    fn close_cursor(&mut self, cursor: CursorId) -> Call<'_, ()> {
        Call::new(
            self.worker
                .run(Mode::ToEnd, move |executor| executor.close_cursor(cursor)),
        )
    }

    fn only_reads(&mut self, cursor: CursorId) -> Option<bool> {
        Some(!self.worker.write_cursors().contains(&cursor))
    }

    /// Outside a transaction, nothing commits until an open write has ended, and a later write would
    /// be undone with it.
    fn interleaves_cursors(&mut self) -> bool {
        self.worker.in_transaction() || self.worker.write_cursors().is_empty()
    }

    /// The number of arguments is checked as they are bound, since one name may fill several
    /// placeholders.
    fn prepare<'a>(&'a mut self, id: StmtId, sql: &'a str) -> Call<'a, Option<usize>> {
        if self
            .worker
            .inline(|executor| executor.try_prepare(id, sql))
            .is_some()
        {
            return pacing::finish(Duration::ZERO, Ok(None));
        }
        let sql = sql.to_owned();
        let prepare = move |executor: &mut Executor<'_>| executor.prepare(id, &sql).map(|()| None);
        Call::new(self.worker.run(Mode::Plain, prepare))
    }

    fn close_stmt(&mut self, id: StmtId) -> Call<'_, ()> {
        if self.is_unopened() {
            return Call::ready(Ok(()));
        }
        let close = move |executor: &mut Executor<'_>| {
            executor.close_stmt(id);
            Ok(())
        };
        match self.inline(|executor| Some(close(executor))) {
            Some(result) => Call::ready(result),
            None => Call::new(self.worker.run(Mode::Plain, close)),
        }
    }

    fn describe<'a>(&'a mut self, sql: &'a str) -> Call<'a, Description> {
        let sql = sql.to_owned();
        Call::new(
            self.worker
                .run(Mode::Plain, move |executor| executor.describe(&sql)),
        )
    }

    fn begin(&mut self, options: TxOptions) -> Call<'_, ()> {
        use IsolationLevel as Level;
        // Every transaction is serializable, which honours the weaker levels too.
        if !matches!(
            options.isolation,
            Level::Default
                | Level::ReadUncommitted
                | Level::ReadCommitted
                | Level::RepeatableRead
                | Level::Snapshot
                | Level::Serializable
        ) {
            let level = options.isolation;
            let message = format!("SQLite does not support the isolation level {level}");
            return Call::ready(Err(Error::Unsupported(message)));
        }
        let read_only = options.read_only;
        self.forget_tx_end();
        // A writer needs a thread next anyway, and is faster if it keeps to one core's cache.
        let (sql, mode) = match self.locking_begin() {
            Some(locking) if !read_only => locking,
            _ => match self.inline(|executor| executor.try_begin(read_only)) {
                Some(()) => return pacing::finish(Duration::ZERO, Ok(())),
                None => ("BEGIN", Mode::Plain),
            },
        };
        Call::new(
            self.worker
                .run(mode, move |executor| executor.begin(sql, read_only)),
        )
    }

    fn commit(&mut self) -> Call<'_, ()> {
        self.end_transaction(|executor| executor.commit())
    }

    fn rollback(&mut self) -> Call<'_, ()> {
        self.end_transaction(|executor| executor.rollback())
    }

    fn tx_status(&mut self) -> TxStatus {
        // A job that is still running may yet open one.
        if self.worker.in_transaction() || !self.worker.is_settled() {
            TxStatus::Open
        } else {
            TxStatus::Idle
        }
    }

    fn take_tx_end(&mut self) -> Option<TxEnd> {
        let is_news = self.worker.signals().has_tx_ended()
            && !mem::replace(&mut self.has_reported_tx_end, true);
        is_news.then_some(TxEnd::Explicit)
    }

    /// After a `ROLLBACK` in a script, each later statement commits by itself.
    fn may_have_committed(&mut self) -> bool {
        self.worker.signals().has_tx_ended()
    }

    fn ping(&mut self) -> Call<'_, ()> {
        if self.is_unopened() {
            return Call::new(self.open_file());
        }
        self.check()
    }

    /// SQLite cannot reset a session, so one that may have changed is opened anew.
    fn clear_session(&mut self) -> Call<'_, ()> {
        let is_fresh =
            |open_conn: &Option<OpenConn>| open_conn.as_ref().is_none_or(OpenConn::is_as_opened);
        if self.worker.free_conn().as_deref().is_some_and(is_fresh) {
            return Call::ready(Ok(()));
        }
        Call::new(async move {
            self.close_file().await?;
            self.open_file().await
        })
    }

    fn is_valid(&mut self) -> bool {
        !self.worker.is_lost()
    }

    /// The dropped call has cancelled its job, and this one runs after it.
    fn recover(&mut self) -> Call<'_, ()> {
        if self.worker.free_conn().is_some() {
            return self.check();
        }
        Call::new(self.worker.run_alone(|_| Ok(())))
    }

    fn severer(&mut self) -> Option<Severer> {
        Some(self.worker.severer())
    }

    fn close(&mut self) -> Call<'_, ()> {
        if self.worker.is_lost() || self.is_unopened() {
            return Call::ready(Ok(()));
        }
        Call::new(self.close_file())
    }
}

impl fmt::Debug for Conn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let database = self.database.config.location.name();
        f.debug_struct("Conn")
            .field("database", &database)
            .finish_non_exhaustive()
    }
}
