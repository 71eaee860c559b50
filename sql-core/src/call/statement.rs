//! Go's `execDC` and `queryDC`: running one statement.

use std::collections::VecDeque;
use std::mem;

use tokio::task::coop;

use super::bound::{BoundStatement, OwnedArgs};
use super::run::GrabbedConn;
use super::target::OwnedTarget;
use super::{Handle, Source, Target};
use crate::args::{Binder, Params};
use crate::driver::CursorId;
use crate::error::{Error, Result};
use crate::pool::{DriverConn, Fetched, LetGo, Operation, READ_AHEAD_BYTES};
use crate::result::ExecResult;
use crate::rows::Rows;
use crate::scan::{Batch, FromRowOwned, Progress, Row};
use crate::trace::StatementTrace;

type Trace = Option<Box<StatementTrace>>;

impl<'a> Target<'a> {
    pub(crate) fn exec_dc(
        self,
        source: Source<'a>,
        args: impl Params,
    ) -> impl Future<Output = Result<ExecResult>> {
        self.run_statement(source, args, Exec)
    }

    pub(crate) async fn query_dc(self, source: Source<'a>, args: impl Params) -> Result<Rows> {
        let query = Query {
            is_on_pool: self.is_on_pool(),
            reads_all: false,
        };
        Ok(self.run_statement(source, args, query).await?.claimed())
    }

    pub(crate) async fn query_all_dc<T: FromRowOwned>(
        self,
        source: Source<'a>,
        args: impl Params,
    ) -> Result<Vec<T>> {
        // On a held connection open rows would make other statements fail, where they can wait.
        let is_on_pool = self.is_on_pool();
        let query = Query {
            is_on_pool,
            reads_all: !is_on_pool,
        };
        let rows = self.run_statement(source, args, query).await?;
        rows.claimed().collect().await
    }

    /// Runs a query to its end, and passes its first row, if any, to `convert`.
    pub(crate) async fn query_row_dc<T>(
        self,
        source: Source<'a>,
        args: impl Params,
        convert: impl FnOnce(Option<Row<'_>>) -> Result<T>,
    ) -> Result<T> {
        let mut first_row = self.run_statement(source, args, QueryRow).await?;
        // A task that yielded with its connection would make the others queue for theirs.
        if !coop::has_budget_remaining() && self.is_on_pool() {
            first_row = first_row.apart();
            coop::consume_budget().await;
        }
        let result = convert(first_row.batch().row(0));
        first_row.batch().reset();
        result
    }

    #[inline]
    pub(super) fn trace(&self, source: Source<'_>) -> Trace {
        let parent = || match self.handle {
            Handle::Pool(_) => None,
            Handle::Held(held) => held.state.span.lock().clone(),
        };
        let pool = self.pool();
        pool.tracer
            .statement(source.written(), pool.dialect(), parent)
    }

    #[expect(
        clippy::manual_async_fn,
        reason = "an `async fn` copies its arguments again"
    )]
    fn run_statement<K: Kind>(
        self,
        source: Source<'a>,
        args: impl Params,
        kind: K,
    ) -> impl Future<Output = Result<K::Answer>> {
        async move {
            if self.pool().may_learn_dialect() {
                Box::pin(self.learn_dialect(&args)).await?;
            }
            let mut binder = Binder::default();
            let sql = self.bind(source, &args, &mut binder)?;
            let (trace, bound) = (self.trace(source), sql.with(binder.values()));
            if !bound.is_large() {
                let (sql, args) = (sql.into_owned(), OwnedArgs::new(binder.values()));
                let work = |target: OwnedTarget| async move {
                    let (target, args) = (target.borrow(), args.borrow());
                    let bound = sql.with(&args);
                    let mut operation = RunStatement { bound, kind, trace };
                    let outcome = target.grab_and_run(&mut operation).await;
                    operation.answer(outcome, &target)
                };
                return self.keep_running(K::LET_GO, work).await;
            }
            let mut operation = RunStatement { bound, kind, trace };
            let outcome = Box::pin(self.run(&mut operation)).await;
            operation.answer(outcome, &self)
        }
    }
}

#[inline]
pub(super) fn finish(trace: Trace, rows: u64, error: Option<&Error>) {
    if let Some(mut trace) = trace {
        trace.count_rows(rows);
        trace.finish(error);
    }
}

pub(super) fn rows_affected(result: ExecResult) -> u64 {
    result.known_rows_affected().map_or(0, i64::unsigned_abs)
}

struct RunStatement<'a, K> {
    bound: BoundStatement<'a>,
    kind: K,
    trace: Trace,
}

impl<K: Kind> RunStatement<'_, K> {
    fn answer(
        &mut self,
        outcome: Result<(K::Output, GrabbedConn)>,
        target: &Target<'_>,
    ) -> Result<K::Answer> {
        match outcome {
            Ok((output, conn)) => Ok(self.kind.answer(output, conn, target, self.trace.take())),
            Err(error) => {
                finish(self.trace.take(), 0, Some(&error));
                Err(error)
            }
        }
    }
}

impl<K: Kind> Operation for RunStatement<'_, K> {
    type Output = K::Output;

    fn deferred_error(output: &K::Output) -> Option<&Error> {
        K::deferred_error(output)
    }

    async fn run<'c>(&'c mut self, conn: &'c mut DriverConn) -> Result<K::Output> {
        if let Some(trace) = &mut self.trace {
            trace.got_conn();
        }
        if self.bound.is_from_stmt() {
            self.bound.prepare_on(conn).await?;
        }
        self.kind.run(conn, self.bound).await
    }
}

/// What is wanted of a statement: its count, its rows, or its first row.
trait Kind: Copy + Send + Sync + 'static {
    /// What comes from the connection.
    type Output: Send;
    /// What the caller gets.
    type Answer: Send + 'static;

    const LET_GO: Option<LetGo<Result<Self::Answer>>> = None;

    fn run<'c>(
        self,
        conn: &'c mut DriverConn,
        bound: BoundStatement<'c>,
    ) -> impl Future<Output = Result<Self::Output>> + Send;

    fn deferred_error(_: &Self::Output) -> Option<&Error> {
        None
    }

    fn answer(
        self,
        output: Self::Output,
        conn: GrabbedConn,
        target: &Target<'_>,
        trace: Trace,
    ) -> Self::Answer;
}

#[derive(Clone, Copy)]
struct Exec;

impl Kind for Exec {
    type Output = ExecResult;
    type Answer = ExecResult;

    #[inline]
    fn run<'c>(
        self,
        conn: &'c mut DriverConn,
        bound: BoundStatement<'c>,
    ) -> impl Future<Output = Result<ExecResult>> + Send {
        conn.call(move |ci, _| ci.exec(bound.statement, bound.args))
    }

    #[inline]
    fn answer(
        self,
        result: ExecResult,
        conn: GrabbedConn,
        _: &Target<'_>,
        trace: Trace,
    ) -> ExecResult {
        drop(conn);
        finish(trace, rows_affected(result), None);
        result
    }
}

#[derive(Clone, Copy)]
struct Query {
    is_on_pool: bool,
    reads_all: bool,
}

impl Kind for Query {
    type Output = (CursorId, Result<Progress>, VecDeque<Fetched>);
    type Answer = Rows;

    const LET_GO: Option<LetGo<Result<Rows>>> = Some(|rows| rows.map(Rows::let_go));

    /// An error that follows some rows is kept for when those have been read.
    async fn run<'c>(
        self,
        conn: &'c mut DriverConn,
        mut bound: BoundStatement<'c>,
    ) -> Result<Self::Output> {
        bound.statement.has_conn_to_itself = self.is_on_pool;
        conn.batch.reset();
        let (cursor, progress) = match conn.query(bound.statement, bound.args).await {
            (_, Err(error)) if conn.batch.is_empty() => return Err(error),
            started => started,
        };
        let mut ahead = VecDeque::new();
        // A write runs to its end first, so that it is seen by whatever follows its first row.
        if conn.has_cursor(cursor) && (self.reads_all || !conn.may_cancel(cursor)) {
            let limit = if self.reads_all {
                usize::MAX
            } else {
                READ_AHEAD_BYTES
            };
            let columns = conn.batch.sibling();
            Box::pin(conn.read_ahead(cursor, columns, limit, &mut ahead)).await;
        }
        Ok((cursor, progress, ahead))
    }

    fn deferred_error((_, progress, ahead): &Self::Output) -> Option<&Error> {
        ahead
            .back()
            .map_or(progress, |last| &last.progress)
            .as_ref()
            .err()
    }

    fn answer(
        self,
        output: Self::Output,
        mut conn: GrabbedConn,
        target: &Target<'_>,
        trace: Trace,
    ) -> Rows {
        let (cursor, progress, ahead) = output;
        let batch = mem::take(&mut conn.conn().batch);
        let rows = Rows::new(cursor, Fetched { batch, progress }, ahead, trace);
        match self.reads_all {
            true => rows.complete(),
            false => rows.holding(conn.into_guard(), target.ctx),
        }
    }
}

#[derive(Clone, Copy)]
struct QueryRow;

/// A batch with the first row, if there is one.
enum FirstRow {
    /// It is converted in place, so that the buffer stays with the connection.
    OnConn(GrabbedConn),
    Apart(Box<Batch>),
}

impl FirstRow {
    fn batch(&mut self) -> &mut Batch {
        match self {
            Self::OnConn(conn) => &mut conn.conn().batch,
            Self::Apart(batch) => batch,
        }
    }

    fn apart(mut self) -> Self {
        Self::Apart(mem::take(self.batch()).into())
    }
}

impl Kind for QueryRow {
    type Output = ();
    type Answer = FirstRow;

    const LET_GO: Option<LetGo<Result<FirstRow>>> = Some(|row| row.map(FirstRow::apart));

    async fn run<'c>(self, conn: &'c mut DriverConn, mut bound: BoundStatement<'c>) -> Result<()> {
        bound.statement.first_row_only = true;
        conn.batch.reset();
        // Room for a second row lets the driver reach the end of a one-row result in one call.
        conn.batch.limit_rows(2);
        let (cursor, mut progress) = conn.query(bound.statement, bound.args).await;
        while conn.batch.is_empty() && matches!(progress, Ok(Progress::More)) {
            progress = conn.fetch(cursor, None).await;
        }
        let result = match progress {
            Ok(Progress::Done) => Ok(()),
            // An error may follow the row, as that of a deferred constraint does.
            Ok(_) => conn.close_cursor(cursor).await,
            Err(error) => Err(error),
        };
        result.inspect_err(|_| conn.batch.reset())
    }

    fn answer(self, (): (), mut conn: GrabbedConn, _: &Target<'_>, trace: Trace) -> FirstRow {
        finish(trace, u64::from(!conn.conn().batch.is_empty()), None);
        FirstRow::OnConn(conn)
    }
}
