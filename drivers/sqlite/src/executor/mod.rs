//! Runs statements and transactions. Everything here blocks, apart from the `try_` methods.

mod compile;
mod pipeline;
mod tx;

use std::sync::Arc;
use std::time::{Duration, Instant};

use rusqlite::{Connection, StatementStatus};
use sql_core::driver::{Batch, CursorId, Progress};
use sql_core::{Error, ExecResult, Result};

use self::compile::Piece;
pub(crate) use self::pipeline::{OwnedFlight, OwnedStep};
use crate::args::OwnedArgs;
use crate::binder::Binder;
use crate::cursor::{Cursor, Stepper, Wanted};
use crate::error::{self, convert};
use crate::inline::{self, Limits, RunsOn};
use crate::open_conn::State;
use crate::params;
use crate::script::Verb;
use crate::stmt_cache::{Compiled, StmtInfo};

/// A connection in use, with the cursors that borrow it.
pub(crate) struct Executor<'c> {
    conn: &'c Connection,
    state: &'c mut State,
    cursors: Vec<(CursorId, Cursor<'c>)>,
}

/// What became of an attempt to run a query on the caller's thread.
pub(crate) struct Attempt {
    /// `None` if it has to run on a worker thread.
    pub(crate) result: Option<Result<Progress>>,
    pub(crate) held: Duration,
}

impl<'c> Executor<'c> {
    pub(crate) fn new(conn: &'c Connection, state: &'c mut State) -> Self {
        let cursors = Vec::new();
        Self {
            conn,
            state,
            cursors,
        }
    }

    pub(crate) fn has_cursors(&self) -> bool {
        !self.cursors.is_empty()
    }

    /// The open cursors whose statements write.
    pub(crate) fn write_cursors(&self) -> impl Iterator<Item = CursorId> {
        let writing = self.cursors.iter().filter(|(_, cursor)| cursor.writes());
        writing.map(|(id, _)| *id)
    }

    pub(crate) fn reads_ahead(&self) -> bool {
        self.cursors.iter().any(|(_, cursor)| cursor.reads_ahead())
    }

    pub(crate) fn read_ahead(&mut self) {
        for (_, cursor) in &mut self.cursors {
            cursor.read_ahead();
        }
    }

    /// Runs `sql` once for each row of `args`.
    pub(crate) fn exec(&mut self, sql: &str, args: &OwnedArgs) -> Result<ExecResult> {
        let (conn, pieces) = (self.conn, self.split(sql)?);
        let mut affected = 0;
        let mut before = conn.total_changes();
        let mut count = || {
            // `changes` keeps its value through statements that change no rows, such as DDL.
            let now = conn.total_changes();
            if std::mem::replace(&mut before, now) != now {
                affected += conn.changes();
            }
        };
        match pieces[..] {
            [piece] if matches!(piece.verb, Verb::Query | Verb::Change) => {
                let signals = Arc::clone(&self.state.signals);
                self.run(piece, |mut statement, info, stepper| {
                    for row in args.rows() {
                        if signals.is_cancelled() {
                            return Err(Error::Canceled);
                        }
                        Binder::new(row).bind(&mut statement, &info.params, true)?;
                        stepper.drain(&mut statement)?;
                        count();
                    }
                    Ok(None)
                })?;
            }
            _ => {
                let highest = highest_number(sql, &pieces);
                for row in args.rows() {
                    let mut binder = Binder::for_script(row, highest);
                    self.run_all(&pieces, &mut binder)?;
                    binder.finish()?;
                    count();
                }
            }
        }
        let affected = i64::try_from(affected).unwrap_or(i64::MAX);
        Ok(ExecResult::new(affected).with_last_insert_id(conn.last_insert_rowid()))
    }

    /// Runs the statements of `sql`, and returns the rows of the last.
    pub(crate) fn query(
        &mut self,
        sql: &str,
        args: &OwnedArgs,
        wanted: Wanted,
        id: CursorId,
        batch: &mut Batch,
    ) -> Result<Progress> {
        let pieces = self.split(sql)?;
        let mut binder = Binder::for_script(args.only_row(), highest_number(sql, &pieces));
        let Some((&last, earlier)) = pieces.split_last() else {
            binder.finish()?;
            batch.set_columns([].into());
            return Ok(Progress::Done);
        };
        self.run_all(earlier, &mut binder)?;
        let cursor = self.run(last, |mut statement, info, stepper| {
            binder.bind(&mut statement, &info.params, true)?;
            stepper.open(statement, info, wanted, batch)
        })?;
        let Some(cursor) = cursor else {
            return Ok(Progress::Done);
        };
        self.cursors.push((id, cursor));
        Ok(Progress::More)
    }

    /// Runs a query on the caller's thread if it has proved short and harmless.
    pub(crate) fn try_query(
        &mut self,
        sql: &str,
        args: &OwnedArgs,
        wanted: Wanted,
        batch: &mut Batch,
    ) -> Option<Attempt> {
        let (conn, state, key) = (self.conn, &mut *self.state, sql.trim());
        let info = state.stmts.get(key)?;
        // Compiling may turn the query into one that was never vetted. That is allowed only for a
        // query that is compiled for every run, and only where the program has added no code.
        let compiles = info.recompiled_last_time;
        if info.runs_on != RunsOn::Caller
            || (compiles && state.was_lent)
            || state.wrote
            || state.has_attached
            || args.byte_len() > inline::MAX_VALUE_BYTES
        {
            return None;
        }
        let autocommit = conn.is_autocommit();
        let start = Instant::now();
        state.signals.start_inline(Some(start + inline::BUDGET));
        let limits = Limits::enforce(conn, compiles);
        let stepper = Stepper::new(conn, &state.signals, &state.times);
        let cached = conn.prepare_cached(info.compiled_text(key));
        let ended = cached.map_err(convert).and_then(|statement| {
            let mut statement = Compiled::Cached(statement);
            info.notice_if_new(&statement);
            if info.runs_on != RunsOn::Caller
                || statement.get_status(StatementStatus::RePrepare) > 0
            {
                return Ok(false);
            }
            Binder::new(args.only_row()).bind(&mut statement, &info.params, true)?;
            Ok(stepper.open(statement, info, wanted, batch)?.is_none())
        });
        drop(limits);
        let held = start.elapsed();
        if info.runs_on == RunsOn::Caller && (held > inline::BUDGET || !matches!(ended, Ok(true))) {
            info.runs_on = RunsOn::OVERRAN;
        }
        let result = match ended {
            Ok(true) => Some(Ok(Progress::Done)),
            // The error took the transaction with it, so a second run would be outside it.
            Err(error) if conn.is_autocommit() != autocommit => Some(Err(error)),
            // The limits may have caused any other error, so only a second run can tell.
            Ok(false) | Err(_) => {
                batch.clear();
                None
            }
        };
        Some(Attempt { result, held })
    }

    pub(crate) fn fetch(&mut self, id: CursorId, batch: &mut Batch) -> Result<Progress> {
        let mut cursor = self.take_cursor(id).ok_or(Error::Canceled)?;
        let progress = cursor.fetch(batch)?;
        if progress == Progress::More {
            self.cursors.push((id, cursor));
        }
        Ok(progress)
    }

    pub(crate) fn close_cursor(&mut self, id: CursorId) -> Result<()> {
        self.take_cursor(id).map_or(Ok(()), Cursor::close)
    }

    fn take_cursor(&mut self, id: CursorId) -> Option<Cursor<'c>> {
        let index = self.cursors.iter().position(|(open, _)| *open == id)?;
        Some(self.cursors.swap_remove(index).1)
    }

    fn run_all(&mut self, pieces: &[Piece<'_>], binder: &mut Binder<'_>) -> Result<()> {
        for &piece in pieces {
            self.run(piece, |mut statement, info, stepper| {
                binder.bind(&mut statement, &info.params, piece.last)?;
                stepper.drain(&mut statement).map(|()| None)
            })?;
        }
        Ok(())
    }

    /// Has `step` run one statement, and learns from how that went.
    fn run(
        &mut self,
        piece: Piece<'_>,
        step: impl FnOnce(Compiled<'c>, &mut StmtInfo, Stepper<'_>) -> Result<Option<Cursor<'c>>>,
    ) -> Result<Option<Cursor<'c>>> {
        let (conn, signals) = (self.conn, &self.state.signals);
        let is_first_end =
            piece.verb == Verb::EndTx && !conn.is_autocommit() && !signals.has_tx_ended();
        if is_first_end {
            signals.set_tx_ended(true);
        }
        if signals.is_cancelled() {
            return Err(Error::Canceled);
        }
        let (read_only, was_lent) = (self.state.read_only, self.state.was_lent);
        let mut may_write = false;
        let result = self.with_compiled(piece, |statement, info, stepper| {
            if read_only && !statement.readonly() && statement.is_explain() == 0 {
                return Err(error::read_only());
            }
            may_write = !info.only_reads;
            if info.runs_on == RunsOn::Worker {
                return step(statement, info, stepper);
            }
            let start = Instant::now();
            let result = step(statement, info, stepper);
            let quick = matches!(result, Ok(None)) && start.elapsed() < inline::BUDGET / 2;
            let vet = || inline::is_harmless(conn, info.compiled_text(piece.sql), was_lent);
            info.runs_on = info.runs_on.after_run(quick, vet);
            result
        });
        self.state.wrote |= may_write;
        if is_first_end && !conn.is_autocommit() {
            self.state.signals.set_tx_ended(false);
        }
        if piece.verb == Verb::Other {
            self.state.note_databases(conn);
        }
        result
    }
}

/// A single statement's own parameters tell the same, at no cost.
fn highest_number(sql: &str, pieces: &[Piece<'_>]) -> Option<usize> {
    (pieces.len() > 1).then(|| params::highest_number(sql))?
}
