//! Runs a script by one path or the other, and notes what each step gives.

use std::fmt::Write;
use std::mem::{Discriminant, discriminant};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use sql_core::{
    Conn, Context, DB, Error, ErrorKind, ExecResult, Pipeline, Querier, Result, Rows, Target, Tx,
    Value,
};
use sql_sqlite::rusqlite::functions::FunctionFlags;
use sql_tests::{Backend, Database, Dsn, eventually, promptly, settled};

use super::script::{Method, Script, Step, Stop};
use super::vocabulary::Vocabulary;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Path {
    Default,
    Plain,
}

/// What a step gave, as text, in which NaN equals NaN and a time shows its offset.
pub(crate) type Outcome = Result<String, Failure>;

/// An error. Only its kind is compared, since a message may quote the SQL that was sent.
#[derive(Clone)]
pub(crate) struct Failure {
    kind: (Discriminant<Error>, Option<ErrorKind>),
    pub(crate) message: String,
}

impl PartialEq for Failure {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let own = match &error {
            Error::InPipeline { source, .. } => source.downcast_ref().unwrap(),
            error => error,
        };
        Self {
            kind: (discriminant(own), error.kind()),
            message: error.to_string(),
        }
    }
}

/// The database that scripts are played on.
pub(crate) struct Stage<'a> {
    database: &'a Database,
    vocabulary: &'a Vocabulary,
    default: Dsn,
    plain: Dsn,
    /// Sets up, migrates and observes, by the plain path.
    elsewhere: DB,
    /// Set by SQLite's function `running()`, since it has no list of sessions.
    is_running: Arc<AtomicBool>,
}

impl<'a> Stage<'a> {
    pub(crate) fn new(
        database: &'a Database,
        vocabulary: &'a Vocabulary,
        default: Dsn,
        plain: Dsn,
    ) -> Self {
        Self {
            database,
            vocabulary,
            elsewhere: plain.pool(1),
            default,
            plain,
            is_running: Arc::default(),
        }
    }

    pub(crate) async fn play(&self, script: &Script, path: Path) -> Vec<Outcome> {
        for sql in &script.setup {
            let result = promptly(sql, self.elsewhere.exec(sql, ())).await;
            result.unwrap_or_else(|error| panic!("{sql}: {error}"));
        }
        let mut player = Player {
            stage: self,
            path,
            db: self.open(path),
            conn: None,
            txs: Vec::new(),
            needs_new_session: false,
        };
        let mut outcomes = Vec::new();
        for (index, step) in script.steps.iter().enumerate() {
            let outcome = tokio::time::timeout(sql_tests::PATIENCE, player.take(step)).await;
            let outcome = outcome.unwrap_or_else(|_| panic!("step {index} hangs:\n{script}"));
            outcomes.push(outcome.map_err(Failure::from));
        }
        player.let_go().await;
        player.db.close().await.unwrap();
        outcomes
    }

    pub(crate) async fn close(self) {
        self.elsewhere.close().await.unwrap();
    }

    /// A pool of one connection, so that every statement meets what the earlier ones left.
    fn open(&self, path: Path) -> DB {
        let dsn = match path {
            Path::Default => &self.default,
            Path::Plain => &self.plain,
        };
        if dsn.backend() != Backend::Sqlite {
            return dsn.pool(1);
        }
        let is_running = self.is_running.clone();
        let config: sql_sqlite::Config = dsn.text().parse().unwrap();
        let config = config.connect_hook(move |conn| {
            let is_running = is_running.clone();
            conn.create_scalar_function("running", 0, FunctionFlags::SQLITE_UTF8, move |_| {
                Ok(is_running.swap(true, SeqCst))
            })
        });
        let db = sql_core::open_db(sql_sqlite::Connector::new(config));
        db.set_max_open_conns(1);
        db
    }

    fn slow_query(&self) -> &'static str {
        match self.database.backend {
            Backend::Sqlite => {
                "with recursive c (n) as (select running() union all select n + 1 from c) \
                 select max(n) from c"
            }
            _ => self.database.slow_query(),
        }
    }

    async fn slow_query_runs(&self) -> bool {
        match self.database.backend {
            Backend::Sqlite => self.is_running.swap(false, SeqCst),
            _ => self.database.sleeping().await > 0,
        }
    }

    async fn contents(&self) -> Result<String> {
        let mut text = String::new();
        for sql in self.vocabulary.contents {
            let rows: Vec<Vec<Value>> = self.elsewhere.query_all(sql, ()).await.expect(sql);
            write!(text, "{rows:?} ").unwrap();
        }
        Ok(text)
    }
}

struct Player<'a> {
    stage: &'a Stage<'a>,
    path: Path,
    db: DB,
    conn: Option<Conn>,
    /// The transaction, then its savepoints.
    txs: Vec<Tx>,
    /// Whether a dropped read is cancelled, which clears the session, depends on timing.
    needs_new_session: bool,
}

impl Player<'_> {
    fn target(&self) -> Target<'_> {
        match (self.txs.last(), &self.conn) {
            (Some(tx), _) => tx.target(),
            (None, Some(conn)) => conn.target(),
            (None, None) => self.db.target(),
        }
    }

    async fn take(&mut self, step: &Step) -> Result<String> {
        if self.needs_new_session && self.txs.is_empty() && self.conn.is_none() {
            self.needs_new_session = false;
            self.db.reset();
        }
        match step {
            Step::Call(method, sql, args) => return self.call(*method, sql, args).await,
            Step::ExecMany(sql, rows) => return self.exec_many(sql, rows).await.map(show_result),
            Step::Pipeline(queue) => return Ok(self.pipeline(queue).await?.join("; ")),
            Step::DropWrite(sql) => return self.first_row(sql).await,
            Step::DropRead => {
                self.needs_new_session = true;
                let first = self.first_row("select n from numbers order by n").await?;
                return Ok(first + &self.call(Method::Query, "select 7", &[]).await?);
            }
            // Another connection would wait for the transaction's locks.
            Step::Elsewhere(_) | Step::Contents | Step::TakeConn if !self.txs.is_empty() => {}
            Step::Elsewhere(sql) => drop(self.stage.elsewhere.exec(sql, ()).await?),
            Step::Contents => return self.stage.contents().await,
            Step::TakeConn if self.conn.is_some() => {}
            Step::TakeConn => self.conn = Some(self.db.conn().await?),
            Step::Begin => self.txs.push(self.begin().await?),
            Step::Commit | Step::Rollback => match (self.txs.pop(), step) {
                (Some(tx), Step::Commit) => tx.commit().await?,
                (Some(tx), _) => tx.rollback().await?,
                (None, _) => {}
            },
            Step::Drop => {
                if self.txs.pop().is_none() {
                    self.conn = None;
                }
            }
            Step::Cancel(stop) => self.cancel(*stop).await?,
        }
        Ok(String::new())
    }

    async fn begin(&self) -> Result<Tx> {
        match (self.txs.last(), &self.conn) {
            (Some(tx), _) => tx.savepoint().await,
            (None, Some(conn)) => conn.begin().await,
            (None, None) => self.db.begin().await,
        }
    }

    async fn call(&self, method: Method, sql: &str, args: &[Value]) -> Result<String> {
        let target = self.target();
        match method {
            Method::Exec => target.exec(sql, args).await.map(show_result),
            Method::Query => show_rows(target.query(sql, args).await?).await,
            Method::QueryRow => {
                let row: Vec<Value> = target.query_row(sql, args).scan().await?;
                Ok(format!("{row:?}"))
            }
            Method::Stmt => show_rows(target.prepare(sql).await?.query(args).await?).await,
        }
    }

    async fn exec_many(&self, sql: &str, rows: &[Vec<Value>]) -> Result<ExecResult> {
        if self.path == Path::Default {
            return self.target().exec_many(sql, rows).await;
        }
        let tx = self.begin().await?;
        let mut total = ExecResult::new(0);
        for row in rows {
            match tx.exec(sql, row).await {
                Ok(result) => total = total.then(result),
                Err(error) => return tx.rollback().await.and(Err(error)),
            }
        }
        tx.commit().await.map(|()| total)
    }

    /// The answer of each statement.
    async fn pipeline(&self, queue: &[(Method, String, Vec<Value>)]) -> Result<Vec<String>> {
        if self.path == Path::Default {
            let mut pipeline = Pipeline::new();
            for (method, sql, args) in queue {
                match method {
                    Method::Exec => pipeline.exec(sql, args),
                    Method::QueryRow => pipeline.query_row(sql, args),
                    Method::Query | Method::Stmt => pipeline.query_all(sql, args),
                };
            }
            let answers = pipeline.run(&self.target()).await?;
            let shown = queue
                .iter()
                .zip(answers)
                .map(|((method, ..), answer)| match method {
                    Method::Exec => answer.result().map(show_result),
                    _ => answer.all().map(show_values),
                });
            return shown.collect();
        }
        let tx = self.begin().await?;
        let mut answers = Vec::new();
        for (method, sql, args) in queue {
            let answer = match method {
                Method::Exec => tx.exec(sql, args).await.map(show_result),
                Method::QueryRow => {
                    let first = tx.query_row(sql, args).optional().await;
                    first.map(Vec::from_iter).map(show_values)
                }
                Method::Query | Method::Stmt => tx.query_all(sql, args).await.map(show_values),
            };
            match answer {
                Ok(answer) => answers.push(answer),
                Err(error) => return tx.rollback().await.and(Err(error)),
            }
        }
        tx.commit().await.map(|()| answers)
    }

    async fn first_row(&self, sql: &str) -> Result<String> {
        let mut rows = self.target().query(sql, ()).await?;
        let first = format!("{:?}", rows.next().await?);
        if self.path == Path::Plain {
            while rows.next().await?.is_some() || rows.next_result_set().await? {}
        }
        Ok(first)
    }

    async fn cancel(&mut self, stop: Stop) -> Result<()> {
        let stage = self.stage;
        let (ctx, token) = Context::background().with_cancel();
        {
            let sql = stage.slow_query();
            let mut call = pin!(async {
                match (stop, self.txs.last(), &self.conn) {
                    (Stop::DropFuture, ..) => self.target().exec(sql, ()).await,
                    (_, Some(tx), _) => tx.with(&ctx).exec(sql, ()).await,
                    (_, None, Some(conn)) => conn.with(&ctx).exec(sql, ()).await,
                    (_, None, None) => self.db.with(&ctx).exec(sql, ()).await,
                }
            });
            // Not raced against the call: dropping the observer's own query would cancel that too.
            let observer = eventually("the slow query runs", async || {
                token.is_cancelled() || stage.slow_query_runs().await
            });
            let mut observer = pin!(observer);
            tokio::select! {
                ended = &mut call => {
                    token.cancel();
                    observer.await;
                    return Err(ended.expect_err("the slow query ended"));
                }
                () = &mut observer => token.cancel(),
            }
            if let Stop::EndContext = stop {
                assert!(matches!(call.await, Err(Error::Canceled)));
            }
        }
        self.let_go().await;
        eventually("the slow query stops", async || {
            !stage.slow_query_runs().await
        })
        .await;
        if self.path == Path::Plain {
            self.db.reset();
        }
        Ok(())
    }

    async fn let_go(&mut self) {
        while self.txs.pop().is_some() {}
        self.conn = None;
        settled(&self.db).await;
    }
}

fn show_result(result: ExecResult) -> String {
    let (count, id) = (result.rows_affected().ok(), result.last_insert_id().ok());
    format!("{count:?} rows, id {id:?}")
}

fn show_values(rows: Vec<Vec<Value>>) -> String {
    format!("{rows:?}")
}

async fn show_rows(mut rows: Rows) -> Result<String> {
    let mut text = String::new();
    loop {
        for column in rows.column_types() {
            write!(text, "{} {}, ", column.name(), column.database_type_name()).unwrap();
        }
        while let Some(row) = rows.next().await? {
            write!(text, "{:?}", row.values().collect::<Vec<_>>()).unwrap();
        }
        if !rows.next_result_set().await? {
            return Ok(text);
        }
    }
}
