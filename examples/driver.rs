//! `cargo run --example driver`
//!
//! A small but complete driver, run through the conformance suite. It puts a blocking library,
//! rusqlite, behind the async traits in the plainest way: one thread hop for each call, and each
//! result read whole.

use std::sync::{Arc, Mutex};

use sql_core::driver::{Batch, Call, Conn, CursorId, Driver, NamedValue, Progress, Statement};
use sql_core::{ColumnType, Error, ExecResult, Result, TxOptions, ValueRef};
use sql_sqlite::rusqlite::{self, Connection, params_from_iter, types};
use sql_testkit::conformance::{Capability, Report, Suite};

struct TinyDriver;

impl Driver for TinyDriver {
    fn open<'a>(&'a self, dsn: &'a str) -> Call<'a, Box<dyn Conn>> {
        let path = dsn.to_owned();
        Call::new(async move {
            let connection = off_thread(move || Connection::open(path)).await?;
            Ok(Box::new(TinyConn(Arc::new(Mutex::new(connection)))) as Box<dyn Conn>)
        })
    }
}

/// It has no `recover`, so the pool closes it after a dropped call.
struct TinyConn(Arc<Mutex<Connection>>);

impl TinyConn {
    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let connection = Arc::clone(&self.0);
        off_thread(move || work(&connection.lock().expect("no call panics"))).await
    }

    fn command(&mut self, sql: &'static str) -> Call<'_, ()> {
        Call::new(self.run(move |connection| connection.execute_batch(sql)))
    }
}

impl Conn for TinyConn {
    fn exec<'a>(
        &'a mut self,
        statement: Statement<'a>,
        args: &'a [NamedValue<'a>],
    ) -> Call<'a, ExecResult> {
        Call::new(async move {
            let (sql, args) = (statement.sql.to_owned(), to_library(args)?);
            self.run(move |connection| {
                let mut statement = connection.prepare(&sql)?;
                let mut rows = statement.query(params_from_iter(args))?;
                while rows.next()?.is_some() {}
                Ok(ExecResult::new(connection.changes().cast_signed()))
            })
            .await
        })
    }

    fn query<'a>(
        &'a mut self,
        statement: Statement<'a>,
        args: &'a [NamedValue<'a>],
        _: CursorId,
        batch: &'a mut Batch,
    ) -> Call<'a, Progress> {
        Call::new(async move {
            let (sql, args) = (statement.sql.to_owned(), to_library(args)?);
            *batch = self
                .run(move |connection| read_all(connection, &sql, args))
                .await?;
            Ok(Progress::Done)
        })
    }

    fn begin(&mut self, options: TxOptions) -> Call<'_, ()> {
        if options != TxOptions::new() {
            return Call::ready(Err(Error::Unsupported("transaction options".to_owned())));
        }
        self.command("begin")
    }

    fn commit(&mut self) -> Call<'_, ()> {
        self.command("commit")
    }

    fn rollback(&mut self) -> Call<'_, ()> {
        self.command("rollback")
    }
}

/// A driver that streams would stop at `batch.is_full()`, return `Progress::More`, and go on in
/// `fetch`.
fn read_all(
    connection: &Connection,
    sql: &str,
    args: Vec<types::Value>,
) -> rusqlite::Result<Batch> {
    let mut statement = connection.prepare(sql)?;
    let mut batch = Batch::default();
    let columns = |statement: &rusqlite::Statement<'_>| {
        statement.column_names().map(ColumnType::new).collect()
    };
    batch.set_columns(columns(&statement));
    let mut rows = statement.query(params_from_iter(args))?;
    while let Some(row) = rows.next()? {
        if batch.is_empty() {
            // SQLite notices a changed schema only when the statement starts to run.
            batch.set_columns(columns(row.as_ref()));
        }
        for index in 0..batch.columns().len() {
            match row.get_ref(index)? {
                types::ValueRef::Null => batch.push(ValueRef::Null),
                types::ValueRef::Integer(value) => batch.push(ValueRef::Int(value)),
                types::ValueRef::Real(value) => batch.push(ValueRef::Float(value)),
                types::ValueRef::Text(text) => batch.push_text(text),
                types::ValueRef::Blob(bytes) => batch.push(ValueRef::Bytes(bytes)),
            }
        }
        batch.end_row();
    }
    Ok(batch)
}

fn to_library(args: &[NamedValue<'_>]) -> Result<Vec<types::Value>> {
    let convert = |(arg, ordinal): (&NamedValue<'_>, usize)| match arg.value() {
        _ if arg.name().is_some() => Err(Error::arg(ordinal, "names are not supported")),
        ValueRef::Null => Ok(types::Value::Null),
        ValueRef::Bool(value) => Ok(value.into()),
        ValueRef::Int(value) => Ok(value.into()),
        ValueRef::Uint(value) => i64::try_from(value)
            .map(Into::into)
            .map_err(|error| Error::arg(ordinal, error)),
        ValueRef::Float(value) => Ok(value.into()),
        ValueRef::Text(text) => Ok(text.to_owned().into()),
        ValueRef::Bytes(bytes) => Ok(bytes.to_owned().into()),
        ValueRef::Time(time) => Ok(time.to_string().into()),
    };
    args.iter().zip(1..).map(convert).collect()
}

async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> rusqlite::Result<T> + Send + 'static,
) -> Result<T> {
    let result = tokio::task::spawn_blocking(work)
        .await
        .map_err(Error::outcome_unknown)?;
    result.map_err(|error| match error {
        rusqlite::Error::InvalidParameterCount(got, expected) => Error::ArgCount { expected, got },
        error => Error::other(error),
    })
}

async fn conformance() -> Report {
    sql_core::register("tiny", TinyDriver);
    let folder = tempfile::tempdir().expect("a temporary folder");
    let path = folder.path().join("tiny.db").display().to_string();
    Suite::new(move || sql_core::open("tiny", &path))
        .with([
            Capability::RowsAffected,
            Capability::Transactions,
            Capability::Savepoints,
        ])
        .bytes_type("blob")
        .run()
        .await
}

#[tokio::main]
async fn main() {
    let report = conformance().await;
    println!("{report}");
    report.assert_passed();
}

#[tokio::test]
async fn the_example_driver_passes_the_conformance_suite() {
    conformance().await.assert_passed();
}
