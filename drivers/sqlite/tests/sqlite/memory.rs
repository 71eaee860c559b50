//! Databases in memory.

use crate::support::{PATIENCE, count, open, run};

#[tokio::test]
async fn each_db_has_one_database_that_outlives_its_connections() {
    for dsn in [
        ":memory:",
        "",
        "file::memory:",
        "file:private?mode=memory",
        ":memory:?_journal=WAL",
    ] {
        let (db, other) = (open(dsn), open(dsn));
        db.set_max_idle_conns(0);
        let first = db.conn().await.unwrap();
        run(&first, "create table t (a); insert into t values (1)").await;
        let second = db.conn().await.unwrap();
        assert_eq!(count(&second, "t").await, 1, "{dsn}");
        drop((first, second));
        while db.stats().open_connections > 0 {
            tokio::task::yield_now().await;
        }
        assert_eq!(count(&db, "t").await, 1, "{dsn}");
        assert_eq!(count(&other, "sqlite_schema").await, 0, "{dsn}");
    }
}

#[tokio::test]
async fn a_shared_name_is_one_database_until_the_last_db_closes() {
    for dsn in [
        "file:shared?mode=memory&cache=shared",
        "file::memory:?cache=shared",
        "file:/named?vfs=memdb",
    ] {
        let (first, second) = (open(dsn), open(dsn));
        run(&first, "create table t (a)").await;
        assert_eq!(count(&second, "t").await, 0, "{dsn}");
        first.shutdown(PATIENCE).await.unwrap();
        second.shutdown(PATIENCE).await.unwrap();
        assert_eq!(count(&open(dsn), "sqlite_schema").await, 0, "{dsn}");
    }
}

#[tokio::test]
async fn writers_to_memory_wait_for_each_other() {
    let db = open(":memory:?_timeout=60000");
    run(&db, "create table t (a)").await;
    let tx = db.begin().await.unwrap();
    run(&tx, "insert into t values (1)").await;
    let conn = db.conn().await.unwrap();
    let write = run(&conn, "insert into t values (2)");
    let ((), committed) = tokio::join!(biased; write, tx.commit());
    committed.unwrap();
    assert_eq!(count(&db, "t").await, 2);
}
