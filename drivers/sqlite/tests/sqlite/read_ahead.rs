//! A query on the pool has its next batch read while its caller is busy with the last.

use std::time::Duration;

use sql_core::{DB, Error, Rows};
use sql_sqlite::Config;
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::support::{NUMBERS, one, open_config, single, with_started};

/// One full batch, and then a search that never ends.
fn one_batch_and_no_end() -> String {
    format!("{NUMBERS} select zeroblob(4096) from n where i <= 64 or (i = 65 and not started())")
}

async fn rows_that_are_being_read_ahead(db: &DB, started: &Notify) -> Rows {
    // A thread that loses its core hands over a short batch, after which nothing is read ahead.
    for _ in 0..10 {
        let rows = db.query(&one_batch_and_no_end(), ()).await.unwrap();
        let search = timeout(Duration::from_secs(3), started.notified());
        if search.await.is_ok() {
            return rows;
        }
    }
    panic!("nothing is read ahead")
}

#[tokio::test]
async fn an_endless_search_stops_with_its_rows() {
    let (config, started) = with_started(Config::memory());
    let db = open_config(config);
    db.set_max_open_conns(1);

    let mut rows = rows_that_are_being_read_ahead(&db, &started).await;
    rows.close().await.unwrap();
    assert_eq!(one::<i64>(&db, "select 1").await, 1);

    drop(rows_that_are_being_read_ahead(&db, &started).await);
    assert_eq!(one::<i64>(&db, "select 2").await, 2);

    let mut rows = rows_that_are_being_read_ahead(&db, &started).await;
    for _ in 0..64 {
        rows.next().await.unwrap().unwrap();
    }
    tokio::select! {
        biased;
        _ = rows.next() => panic!("the search ended"),
        () = tokio::task::yield_now() => {}
    }
    drop(rows);
    assert_eq!(one::<i64>(&db, "select 3").await, 3);
}

#[tokio::test]
async fn every_row_comes_in_order_and_before_a_late_error() {
    let db = single("").await;
    let overflow = "abs(-9223372036854775807 - sign(i))";
    let sql = format!("{NUMBERS} select iif(i <= 20000, i, {overflow}) from n");
    let mut rows = db.query(&sql, ()).await.unwrap();
    for expected in 1..=20_000 {
        let row = rows.next().await.unwrap().unwrap();
        assert_eq!(row.scan::<i64>().unwrap(), expected);
    }
    let error: Error = rows.next().await.unwrap_err();
    assert!(error.to_string().contains("integer overflow"), "{error}");
}

#[tokio::test]
async fn statements_beside_open_rows_neither_wait_for_them_nor_stop_them() {
    let db = single("").await;
    let tx = db.begin().await.unwrap();
    let sql = format!("{NUMBERS} select i from n where i % 20 = 0");
    let mut rows = tx.query(&sql, ()).await.unwrap();
    for number in 1..=20_000 {
        if number % 512 == 1 {
            assert_eq!(one::<i64>(&tx, "select 1").await, 1);
        }
        let row = rows.next().await.unwrap().unwrap();
        assert_eq!(row.scan::<i64>().unwrap(), number * 20);
    }
}
