//! Living with tokio: fairness, shutdown, and pools that outlive a runtime.

use tokio::runtime::{Builder, Runtime};

use crate::support::{
    File, NUMBERS, PATIENCE, WARM_RUNS, count, one, open_config, run, single, with_started,
};

fn runtimes() -> [Runtime; 2] {
    let current = Builder::new_current_thread().enable_all().build();
    let multi = Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build();
    [current.unwrap(), multi.unwrap()]
}

/// Fails if `step` can be repeated for long without another task getting a turn.
async fn assert_yields(mut step: impl AsyncFnMut()) {
    for _ in 0..WARM_RUNS {
        step().await;
    }
    let other = tokio::spawn(async {});
    for _ in 0..300 {
        step().await;
    }
    assert!(other.is_finished());
}

#[tokio::test]
async fn a_loop_of_short_calls_lets_other_tasks_run() {
    let db = single("create table t (a); insert into t values (1)").await;
    assert_yields(async || assert_eq!(one::<i64>(&db, "select a from t").await, 1)).await;
    assert_yields(async || drop(db.query("select a from t", ()).await.unwrap())).await;
    let conn = db.conn().await.unwrap();
    assert_yields(async || assert_eq!(one::<i64>(&conn, "select a from t").await, 1)).await;
    assert_yields(async || run(&conn, "update t set a = 1").await).await;
    assert_yields(async || conn.begin().await.unwrap().commit().await.unwrap()).await;
    assert_yields(async || conn.ping().await.unwrap()).await;
}

#[test]
fn a_runtime_shuts_down_under_an_endless_query_and_open_rows() {
    for runtime in runtimes() {
        let file = File::new();
        let (config, started) = with_started(file.config("_journal=wal&_timeout=60000"));
        let db = open_config(config);
        let held = runtime.block_on(async {
            run(&db, "create table t (a)").await;
            let tx = db.begin().await.unwrap();
            run(&tx, "insert into t values (1)").await;
            let rows = db
                .query(&format!("{NUMBERS} select i from n"), ())
                .await
                .unwrap();
            let db = db.clone();
            let endless = format!("{NUMBERS} select max(i) from n where i > 1 or started()");
            tokio::spawn(async move { db.exec(&endless, ()).await });
            started.notified().await;
            (tx, rows)
        });
        drop(runtime);
        drop(held);

        let [next, _] = runtimes();
        next.block_on(async {
            run(&db, "insert into t values (2)").await;
            assert_eq!(count(&db, "t").await, 1);
            db.shutdown(PATIENCE).await.unwrap();
        });
    }
}

#[tokio::test]
async fn shutting_down_leaves_only_the_database_file() {
    let file = File::new();
    let (config, started) = with_started(file.config("_journal=wal"));
    let db = open_config(config);
    run(&db, "create table t (a); insert into t values (1)").await;
    assert_eq!(file.names().len(), 3);
    let endless = format!("{NUMBERS} select max(i) from n where i > 1 or started()");
    crate::support::drop_once_started(db.exec(&endless, ()), &started).await;
    db.shutdown(PATIENCE).await.unwrap();
    assert_eq!(file.names(), ["test.db"]);
}

#[tokio::test]
async fn a_long_scan_lets_other_tasks_run() {
    let db = single("").await;
    let sql = format!("{NUMBERS} select i from n");
    let mut rows = db.query(&sql, ()).await.unwrap();
    for _ in 0..10 {
        let other = tokio::spawn(async {});
        for _ in 0..20_000 {
            rows.next().await.unwrap().unwrap();
        }
        assert!(other.is_finished());
    }
}
