//! The result of a query.

mod away;
mod source;

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use futures_core::Stream;
use futures_util::stream;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::coop;

use self::away::FromReader;
use crate::column::ColumnType;
use crate::driver::CursorId;
use crate::error::Result;
use crate::held::HeldHandle;
use crate::pool::{Fetched, Parked};
use crate::scan::{Batch, FromRowOwned, Progress, Row};
use crate::trace::StatementTrace;

/// The rows of a query, streamed in bounded memory.
///
/// They hold their connection until [`next`](Self::next) has returned `None` for the last result
/// set, or they are closed or dropped. Dropping them discards the rest, and cancels the query only
/// if it is plainly a read, outside a transaction, and would take long.
///
/// A query that may write runs to its end before its first row is given, up to 16 MiB of rows. To
/// know that it worked, read to the end or call [`close`](Self::close).
pub struct Rows {
    /// `None` once nothing more is needed from the connection.
    held: Option<HeldHandle>,
    cursor: CursorId,
    batch: Batch,
    next_row: usize,
    /// What follows the rows in `batch`. An error stays, so rows never look complete after one.
    progress: Result<Progress>,
    /// What was read from the connection and follows `batch`.
    ahead: VecDeque<Fetched>,
    only_reads: bool,
    /// The holder has been told how the query ended.
    is_finished: bool,
    trace: Option<Box<StatementTrace>>,
    /// Set while they wait for a caller that is not polling.
    parked: Option<Arc<Parked>>,
    /// Set while a task has the connection and reads ahead.
    reader: Option<UnboundedReceiver<FromReader>>,
}

impl Rows {
    /// The next row, or `None` at the end of the result set. Errors arrive here, so there is no
    /// `rows.Err()` to forget.
    ///
    /// Dropping the future while it waits cancels the query, and later calls give
    /// [`Canceled`](crate::Error::Canceled). Use [`into_stream`](Self::into_stream) in a `select!` loop.
    #[doc(alias("Next", "Err"))]
    #[inline]
    pub async fn next(&mut self) -> Result<Option<Row<'_>>> {
        if !self.has_row_at_hand() && !self.advance().await? {
            return Ok(None);
        }
        Ok(self.take_row())
    }

    /// Skips the rest of this result set and moves to the next. Returns whether there is one.
    ///
    /// Dropping the future while it waits cancels the query.
    #[doc(alias = "NextResultSet")]
    pub async fn next_result_set(&mut self) -> Result<bool> {
        self.next_row = self.batch.len();
        while self.advance().await? {
            self.next_row = self.batch.len();
        }
        if !matches!(self.progress, Ok(Progress::NextSet)) {
            return Ok(false);
        }
        self.refill().await;
        match &self.progress {
            Err(_) if self.batch.is_empty() => self.advance().await,
            _ => Ok(true),
        }
    }

    /// The names of the current result set's columns.
    #[doc(alias = "Columns")]
    pub fn columns(&self) -> Vec<&str> {
        self.column_types().iter().map(ColumnType::name).collect()
    }

    /// The current result set's columns.
    #[doc(alias = "ColumnTypes")]
    pub fn column_types(&self) -> &[ColumnType] {
        self.batch.columns()
    }

    /// Reads everything that is left into memory and lets the connection go, so that the `Tx` or
    /// `Conn` can run other statements while these rows are read, or end before they are.
    ///
    /// Dropping the future while it waits cancels the query.
    pub async fn buffer(&mut self) -> Result<()> {
        while self.take_from_reader().await {}
        let mut result = self.check();
        if result.is_ok() && self.has_more() {
            self.on_conn(|mut rows| async move {
                rows.read_all_ahead().await;
                rows
            })
            .await;
        }
        result = result.and(self.last_progress().clone().map(drop));
        match &result {
            Ok(()) => self.release(None),
            Err(error) => self.finish(Err(error.clone())),
        }
        result
    }

    /// Discards the rest, and reports an error that was still to come. It waits for the query to
    /// end, which dropping the rows does not.
    ///
    /// Dropping the future cancels the query.
    #[doc(alias = "Close")]
    pub async fn close(&mut self) -> Result<()> {
        if self.is_finished {
            return Ok(());
        }
        while self.take_from_reader().await {}
        if self.has_more() {
            self.on_conn(|mut rows| async move {
                if let Some(held) = &rows.held {
                    let closed = held.close_cursor(rows.cursor).await;
                    rows.ahead.clear();
                    rows.progress = closed.map(|()| Progress::Done);
                    held.note_error(&rows.progress);
                }
                rows
            })
            .await;
        }
        let result = self.last_progress().clone().map(drop);
        self.finish(result.clone().map(|()| Progress::Done));
        result
    }

    /// Converts and collects the rest of this result set, then closes the rows.
    ///
    /// Dropping the future cancels the query.
    pub async fn collect<T: FromRowOwned>(mut self) -> Result<Vec<T>> {
        let mut all = Vec::with_capacity(self.batch.len() - self.next_row);
        while let Some(row) = self.next().await? {
            all.push(T::from_row(&row)?);
        }
        self.close().await?;
        Ok(all)
    }

    /// The rest of this result set as a stream, which ends after its first error. Unlike
    /// [`next`](Self::next), polling it can be abandoned and resumed.
    pub fn into_stream<T: FromRowOwned + 'static>(
        self,
    ) -> impl Stream<Item = Result<T>> + Send + Unpin + 'static {
        let rows = stream::try_unfold(self, |mut rows| async move {
            match rows
                .next()
                .await?
                .map(|row| T::from_row(&row))
                .transpose()?
            {
                Some(item) => Ok(Some((item, rows))),
                None => rows.close().await.map(|()| None),
            }
        });
        Box::pin(stream::StreamExt::fuse(rows))
    }

    #[inline]
    fn has_row_at_hand(&self) -> bool {
        self.next_row < self.batch.len() && self.check().is_ok()
    }

    #[inline]
    fn take_row(&mut self) -> Option<Row<'_>> {
        self.next_row += 1;
        self.batch.row(self.next_row - 1)
    }

    /// Whether the rows may still be read. Those that came before the query's own error are given
    /// first, even if that error has ended their transaction or connection.
    #[inline]
    fn check(&self) -> Result<()> {
        match (&self.held, self.last_progress()) {
            (Some(held), Ok(_)) => held.check(),
            _ => Ok(()),
        }
    }

    /// Makes a row of this result set ready, if one is left.
    async fn advance(&mut self) -> Result<bool> {
        loop {
            let is_used_up = self.next_row == self.batch.len();
            let is_complete = is_used_up && matches!(self.progress, Ok(Progress::Done));
            if !is_complete && let Err(error) = self.check() {
                self.finish(Err(error.clone()));
                return Err(error);
            }
            if !is_used_up {
                return Ok(true);
            }
            match self.progress.clone() {
                Ok(Progress::More) => self.refill().await,
                Ok(Progress::NextSet) => return Ok(false),
                last => {
                    self.finish(last.clone());
                    // The connection is free again, so this is the place to let other tasks run.
                    if last.is_ok() && !coop::has_budget_remaining() {
                        coop::consume_budget().await;
                    }
                    return last.map(|_| false);
                }
            }
        }
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows")
            .field("columns", &self.columns())
            .finish_non_exhaustive()
    }
}
