//! Steps a bound statement through its rows.

use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rusqlite::{Connection, Statement};
use sql_core::Result;
use sql_core::driver::{self, Batch, Progress};

use crate::columns::Columns;
use crate::error::convert;
use crate::signals::Signals;
use crate::stmt_cache::{Compiled, StmtInfo};
use crate::time::Times;
use crate::workarounds::{self, shared_cache::TableWait};

/// Rows that come slowly are handed over after this long, without waiting for a full batch.
const LINGER: Duration = Duration::from_millis(20);

/// A batch with fewer rows has large or slow ones. Reading those ahead would gain little, and could
/// double the memory.
const ROWS_WORTH_READING_AHEAD: usize = 64;

/// How much of a result the caller will look at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wanted {
    AllRows,
    /// The same, and nothing else will run meanwhile, so each batch can be read before it is due.
    AllRowsAhead,
    FirstRow,
}

impl Wanted {
    pub(crate) fn by(statement: driver::Statement<'_>) -> Self {
        if statement.first_row_only {
            Self::FirstRow
        } else if statement.has_conn_to_itself {
            Self::AllRowsAhead
        } else {
            Self::AllRows
        }
    }
}

/// Starts statements, which is when they take their locks.
#[derive(Clone, Copy)]
pub(crate) struct Stepper<'s> {
    conn: &'s Connection,
    signals: &'s Signals,
    times: &'s Arc<Times>,
}

impl<'s> Stepper<'s> {
    pub(crate) fn new(conn: &'s Connection, signals: &'s Signals, times: &'s Arc<Times>) -> Self {
        Self {
            conn,
            signals,
            times,
        }
    }

    /// Runs `prepare`, which may have to read the schema.
    pub(crate) fn compile<T>(self, prepare: impl Fn() -> rusqlite::Result<T>) -> Result<T> {
        let mut wait = TableWait::new(self.conn, self.signals, false);
        loop {
            match prepare().map_err(convert) {
                Err(error) if wait.tries_again(&error) => {}
                result => return result,
            }
        }
    }

    /// Runs a statement to its end.
    pub(crate) fn drain(self, statement: &mut Statement<'_>) -> Result<()> {
        let mut wait = TableWait::new(self.conn, self.signals, !statement.readonly());
        loop {
            match drain(statement) {
                Err(error) if wait.tries_again(&error) => {}
                result => return result,
            }
        }
    }

    /// Sets the batch's columns and adds the first rows. There is a cursor if more may follow.
    pub(crate) fn open<'c>(
        self,
        mut statement: Compiled<'c>,
        info: &mut StmtInfo,
        wanted: Wanted,
        batch: &mut Batch,
    ) -> Result<Option<Cursor<'c>>> {
        let mut wait = TableWait::new(self.conn, self.signals, !statement.readonly());
        loop {
            match self.first_rows(&mut statement, info, wanted, batch) {
                Err(error) if batch.is_empty() && wait.tries_again(&error) => {}
                result => {
                    let reads_ahead = wanted == Wanted::AllRowsAhead && info.only_reads;
                    return Ok(result?.map(|columns| Cursor {
                        statement,
                        columns,
                        last_batch_len: batch.len(),
                        ahead: reads_ahead.then(Ahead::default),
                    }));
                }
            }
        }
    }

    /// Returns the columns if more rows may follow.
    fn first_rows(
        self,
        statement: &mut Statement<'_>,
        info: &mut StmtInfo,
        wanted: Wanted,
        batch: &mut Batch,
    ) -> Result<Option<Arc<Columns>>> {
        let mut rows = statement.raw_query();
        let Some(row) = rows.next().map_err(convert)? else {
            drop(rows);
            info.notice_if_recompiled(statement);
            batch.set_columns(Arc::clone(&info.columns(statement, self.times)?.types));
            return Ok(None);
        };
        info.notice_if_recompiled(row.as_ref());
        let only_reads = info.only_reads;
        let columns = info.columns(row.as_ref(), self.times)?;
        batch.set_columns(Arc::clone(&columns.types));
        columns.push_row(row, batch);
        if wanted == Wanted::FirstRow {
            // A write is run to its end, where its constraints are checked.
            while !only_reads && rows.next().map_err(convert)?.is_some() {}
            return Ok(None);
        }
        if fill(rows, columns, batch)? == Progress::Done {
            return Ok(None);
        }
        Ok(Some(Arc::clone(columns)))
    }
}

/// A query that has more rows.
pub(crate) struct Cursor<'c> {
    statement: Compiled<'c>,
    columns: Arc<Columns>,
    last_batch_len: usize,
    /// Set if it may read one batch ahead of its caller.
    ahead: Option<Ahead>,
}

#[derive(Default)]
struct Ahead {
    batch: Batch,
    /// What follows the rows in `batch`, once they have been read.
    progress: Option<Result<Progress>>,
}

impl Cursor<'_> {
    /// After anything but [`Progress::More`] the cursor must be dropped: it would start again.
    pub(crate) fn fetch(&mut self, batch: &mut Batch) -> Result<Progress> {
        let progress = if let Some(ahead) = &mut self.ahead
            && let Some(progress) = ahead.progress.take()
        {
            mem::swap(batch, &mut ahead.batch);
            progress
        } else {
            fill(self.statement.raw_query(), &self.columns, batch)
        };
        self.last_batch_len = batch.len();
        progress
    }

    /// Reads the next batch while the caller is busy with the last.
    pub(crate) fn read_ahead(&mut self) {
        if let Some(Ahead { batch, progress }) = &mut self.ahead
            && progress.is_none()
            && self.last_batch_len >= ROWS_WORTH_READING_AHEAD
        {
            batch.set_columns(Arc::clone(&self.columns.types));
            *progress = Some(fill(self.statement.raw_query(), &self.columns, batch));
        }
    }

    pub(crate) fn reads_ahead(&self) -> bool {
        self.ahead.is_some()
    }

    /// Adds all the rows that are left, however full `batch` is.
    pub(crate) fn fetch_rest(mut self, batch: &mut Batch) -> Result<()> {
        let mut rows = self.statement.raw_query();
        while let Some(row) = rows.next().map_err(convert)? {
            self.columns.push_row(row, batch);
        }
        Ok(())
    }

    pub(crate) fn writes(&self) -> bool {
        !self.statement.readonly()
    }

    /// A write is run to its end, where it commits and its deferred constraints are checked.
    pub(crate) fn close(mut self) -> Result<()> {
        if !self.writes() {
            return Ok(());
        }
        drain(&mut self.statement)
    }
}

fn fill(mut rows: rusqlite::Rows<'_>, columns: &Columns, batch: &mut Batch) -> Result<Progress> {
    let mut start = None;
    while !batch.is_full() {
        let Some(row) = rows.next().map_err(convert)? else {
            return Ok(Progress::Done);
        };
        columns.push_row(row, batch);
        // Reading the clock for every row would slow a scan by a tenth.
        let check = batch.len().is_power_of_two() || batch.len().is_multiple_of(64);
        if check && start.get_or_insert_with(Instant::now).elapsed() > LINGER {
            break;
        }
    }
    workarounds::suspend(rows);
    Ok(Progress::More)
}

/// Runs a statement to its end, since an error may follow the last row.
fn drain(statement: &mut Statement<'_>) -> Result<()> {
    let mut rows = statement.raw_query();
    while rows.next().map_err(convert)?.is_some() {}
    Ok(())
}
