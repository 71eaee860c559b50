//! The raw connection, custom functions and session resets.

use std::sync::{Arc, Mutex};
use std::thread;

use sql_core::{Conn, Error, Result, TxOptions};
use sql_sqlite::rusqlite::functions::FunctionFlags;
use sql_sqlite::rusqlite::{self, Connection};
use sql_sqlite::{Config, Driver};

use crate::support::{NUMBERS, WARM_RUNS, count, one, open_config, run, single};

fn add_double(conn: &mut Connection) -> rusqlite::Result<()> {
    conn.create_scalar_function("double", 1, FunctionFlags::SQLITE_UTF8, |call| {
        Ok(call.get::<i64>(0)? * 2)
    })
}

async fn with_rusqlite<T: Send + 'static>(
    conn: &Conn,
    work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
) -> Result<T> {
    conn.raw(async |conn| {
        conn.downcast_mut::<sql_sqlite::Conn>()?
            .with_rusqlite(work)
            .await
    })
    .await
}

#[tokio::test]
async fn a_driver_with_a_hook_can_be_registered_under_another_name() {
    sql_core::register("sqlite-double", Driver::new().connect_hook(add_double));
    let db = sql_core::open("sqlite-double", ":memory:").unwrap();
    let (first, second) = (db.conn().await.unwrap(), db.conn().await.unwrap());
    for conn in [first, second] {
        assert_eq!(one::<i64>(&conn, "select double(21)").await, 42);
    }
}

#[tokio::test]
async fn a_hook_that_fails_or_panics_fails_the_connection() {
    let failing = Config::memory().connect_hook(|conn| conn.execute_batch("select * from absent"));
    let error = open_config(failing).ping().await.unwrap_err();
    assert_eq!(error.to_string(), "no such table: absent");
    let panicking = Config::memory().connect_hook(|_| panic!("on purpose"));
    let error = open_config(panicking).ping().await.unwrap_err();
    assert!(error.to_string().contains("panic"), "{error}");
}

#[tokio::test]
async fn a_custom_function_runs_once_for_each_call_and_never_on_the_runtime() {
    for name in ["note", "lower"] {
        let threads = Arc::new(Mutex::new(Vec::new()));
        let seen = Arc::clone(&threads);
        let db = open_config(Config::memory().connect_hook(move |conn| {
            let seen = Arc::clone(&seen);
            conn.create_scalar_function(name, 1, FunctionFlags::SQLITE_UTF8, move |_| {
                seen.lock().unwrap().push(thread::current().id());
                Ok(1)
            })
        }));
        run(&db, &format!("create view v as select {name}('a')")).await;
        for _ in 0..WARM_RUNS {
            assert_eq!(one::<i64>(&db, "select * from v").await, 1);
        }
        let threads = threads.lock().unwrap();
        assert_eq!(threads.len(), WARM_RUNS);
        assert!(!threads.contains(&thread::current().id()), "{name}");
    }
}

#[tokio::test]
async fn raw_reaches_rusqlite_unless_a_cursor_is_open() {
    let db = single("").await;
    let conn = db.conn().await.unwrap();
    with_rusqlite(&conn, add_double).await.unwrap();
    let mut rows = conn
        .query(&format!("{NUMBERS} select double(i) from n"), ())
        .await
        .unwrap();
    assert!(matches!(
        with_rusqlite(&conn, add_double).await,
        Err(Error::RowsOpen)
    ));
    for i in 1..5000 {
        assert_eq!(
            rows.next().await.unwrap().unwrap().scan::<i64>().unwrap(),
            2 * i
        );
    }
}

#[tokio::test]
async fn a_panic_in_raw_work_costs_only_that_connection() {
    let db = single("create table t (a)").await;
    let conn = db.conn().await.unwrap();
    run(&conn, "begin; insert into t values (1)").await;
    let result = with_rusqlite::<()>(&conn, |_| panic!("on purpose")).await;
    assert!(
        matches!(result, Err(Error::OutcomeUnknown(_))),
        "{result:?}"
    );
    drop(conn);
    assert_eq!(count(&db, "t").await, 0);
}

#[tokio::test]
async fn a_read_only_transaction_does_not_commit_a_raw_write() {
    let db = single("create table t (a)").await;
    let tx = db.begin_tx(TxOptions::new().read_only(true)).await.unwrap();
    let write = |conn: &mut Connection| conn.execute_batch("insert into t values (1)");
    tx.raw(async |conn| {
        conn.downcast_mut::<sql_sqlite::Conn>()?
            .with_rusqlite(write)
            .await
    })
    .await
    .unwrap();
    tx.commit().await.unwrap_err();
    assert_eq!(count(&db, "t").await, 0);
}

#[tokio::test]
async fn a_full_reset_undoes_session_state_and_repeats_the_set_up() {
    let db = open_config(Config::memory().foreign_keys(true).connect_hook(add_double));
    db.set_max_open_conns(1);
    db.set_full_reset(true);
    run(
        &db,
        "create table kept (a); create temp table gone (a); pragma foreign_keys = off",
    )
    .await;
    assert_eq!(count(&db, "kept").await, 0);
    assert_eq!(count(&db, "sqlite_temp_schema").await, 0);
    assert_eq!(
        one::<i64>(&db, "select double(foreign_keys) from pragma_foreign_keys").await,
        2
    );
}
