//! SQLite's locks, memory databases and threads.

use std::future::poll_fn;
use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use sql_core::Querier;
use sql_tests::{Backend, Database, Dsn, eventually, on, promptly, settled};
use tokio::time::timeout;

use super::{create_counters, expect_own_answer, increment};

const WAIT_AN_HOUR: &str = "_journal_mode=WAL&_busy_timeout=3600000";

on!(sqlite: immediate_transactions_that_read_then_write_all_finish);
async fn immediate_transactions_that_read_then_write_all_finish(database: &Database) {
    create_counters(database).await;
    let dsn = database.dsn.param(WAIT_AN_HOUR).param("_txlock=immediate");
    let db = dsn.pool(8);
    let tasks = (0..8).map(|_| {
        let db = db.clone();
        tokio::spawn(async move {
            for _ in 0..20 {
                let tx = db.begin().await?;
                let read = "select n from counters where id = 1";
                let n: i64 = tx.query_row(read, ()).scan().await?;
                let write = "update counters set n = ? where id = 1";
                tx.exec(write, (n + 1,)).await?;
                tx.commit().await?;
            }
            sql_core::Result::<()>::Ok(())
        })
    });
    for ended in join_all(tasks).await {
        ended.unwrap().unwrap();
    }
    assert_eq!(database.number("select sum(n) from counters").await, 160);
}

on!(sqlite: a_lock_wait_ends_when_its_caller_leaves);
async fn a_lock_wait_ends_when_its_caller_leaves(database: &Database) {
    create_counters(database).await;
    let dsn = database.dsn.param(WAIT_AN_HOUR);
    let lock = dsn.pool(1).begin().await.unwrap();
    lock.exec(&increment(1), ()).await.unwrap();

    let db = dsn.pool(1);
    db.ping().await.unwrap();
    let blocked = timeout(Duration::from_millis(50), db.exec(&increment(2), ())).await;
    blocked.unwrap_err();
    expect_own_answer(&db).await;
    lock.commit().await.unwrap();
    assert_eq!(database.count("counters where n = 1").await, 1);
}

#[tokio::test]
async fn a_memory_database_is_one_for_each_pool_and_outlives_its_connections() {
    async fn count(querier: &impl Querier) -> sql_core::Result<i64> {
        querier.query_row("select count(*) from t", ()).scan().await
    }
    let db = Dsn::sqlite(":memory:").pool(2);
    let first = db.conn().await.unwrap();
    first.exec("create table t as select 1", ()).await.unwrap();
    assert_eq!(count(&db).await.unwrap(), 1);
    drop(first);

    db.set_max_idle_conns(0);
    db.conn().now_or_never();
    eventually("every connection closes", async || {
        db.stats().open_connections == 0
    })
    .await;
    assert_eq!(count(&db).await.unwrap(), 1);

    let error = count(&Dsn::sqlite(":memory:").open()).await.unwrap_err();
    assert!(error.to_string().contains("no such table"), "{error}");
}

#[tokio::test]
async fn rows_cross_threads_in_batches() {
    let database = Database::create(Backend::Sqlite).await;
    database.create_numbers(5).await;
    let db = database.dsn.pool(1);
    db.ping().await.unwrap();
    let mut scan = pin!(
        db.query_all::<i64>("select n from numbers", ())
            .into_future()
    );
    let mut polls = 0;
    let counted = poll_fn(|cx| {
        polls += 1;
        scan.poll_unpin(cx)
    });
    assert_eq!(counted.await.unwrap().len(), 100_000);
    // One poll would mean that no other task could run during the scan.
    assert!((2..2000).contains(&polls), "{polls} polls");
}

/// With one thread, a call that blocked it would keep the timeout and the commit from running.
#[tokio::test(flavor = "current_thread")]
async fn long_queries_and_lock_waits_leave_the_runtimes_thread_free() {
    let database = Database::create(Backend::Sqlite).await;
    create_counters(&database).await;
    let db = database.dsn.param("_busy_timeout=30000").pool(2);
    drop(super::hold(&db, 2).await);

    let slow = db.query_row(database.slow_query(), ()).scan::<i64>();
    timeout(Duration::from_millis(20), slow).await.unwrap_err();

    let write = increment(1);
    let lock = db.begin().await.unwrap();
    lock.exec(&write, ()).await.unwrap();
    eventually("the slow query stops", async || db.stats().idle == 1).await;
    let (waited, committed) = tokio::join!(biased; db.exec(&write, ()), lock.commit());
    waited.unwrap();
    committed.unwrap();
    assert_eq!(settled(&db).await.idle, 2);
}

on!(sqlite: shutdown_waits_for_borrowers_and_leaves_one_file);
async fn shutdown_waits_for_borrowers_and_leaves_one_file(database: &Database) {
    let db = database.dsn.param("_journal_mode=WAL").pool(2);
    db.exec("create table log (id bigint)", ()).await.unwrap();
    let tx = db.begin().await.unwrap();
    tx.exec("insert into log values (1)", ()).await.unwrap();
    db.ping().await.unwrap();
    let folder = std::path::Path::new(database.dsn.name()).parent().unwrap();
    let files = || folder.read_dir().unwrap().count();
    assert_eq!(files(), 3);

    let mut shutdown = pin!(db.shutdown(sql_tests::PATIENCE));
    assert!(shutdown.as_mut().now_or_never().is_none());
    tx.commit().await.unwrap();
    promptly("the shutdown ends", shutdown).await.unwrap();
    assert_eq!(files(), 1);
    assert_eq!(database.count("log").await, 1);
}
