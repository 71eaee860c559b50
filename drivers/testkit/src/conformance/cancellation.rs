//! Calls and rows that their caller gives up.

use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::timeout;

use super::Capability;
use super::fixture::{Checked, Fixture, given};

checks![
    dropped_rows_leave_no_answer_behind,
    closed_rows_leave_their_connection_usable,
    a_dropped_query_leaves_no_answer_behind,
    a_dropped_begin_leaves_no_transaction_behind,
    a_slow_query_can_be_given_up,
];

async fn dropped_rows_leave_no_answer_behind(fixture: &Fixture<'_>) -> Checked {
    let (db, numbers) = fixture.numbers(1, 5000).await?;
    for read in [0, 1, 2500, 5000] {
        let mut rows = db.query(&numbers.all, ()).await?;
        for _ in 0..read {
            assert!(rows.next().await?.is_some(), "a row is missing");
        }
        drop(rows);
        numbers.expect_own_answer(&db, 7).await?;
    }
    Ok(())
}

async fn closed_rows_leave_their_connection_usable(fixture: &Fixture<'_>) -> Checked {
    let (db, numbers) = fixture.numbers(1, 5000).await?;
    let conn = db.conn().await?;
    let mut rows = conn.query(&numbers.all, ()).await?;
    assert!(rows.next().await?.is_some(), "a row is missing");
    rows.close().await?;
    numbers.expect_own_answer(&conn, 7).await
}

async fn a_dropped_query_leaves_no_answer_behind(fixture: &Fixture<'_>) -> Checked {
    let (db, numbers) = fixture.numbers(1, 5000).await?;
    for n in 1..10 {
        db.query(&numbers.all, ()).now_or_never();
        numbers.expect_own_answer(&db, n).await?;
        db.query(&numbers.find, (0,)).now_or_never();
        numbers.expect_own_answer(&db, n).await?;
    }
    Ok(())
}

async fn a_dropped_begin_leaves_no_transaction_behind(fixture: &Fixture<'_>) -> Checked {
    fixture.require(Capability::Transactions)?;
    let (db, numbers) = fixture.numbers(1, 0).await?;
    let other = fixture.pool(1)?;
    for n in 0..10 {
        db.begin().now_or_never();
        db.exec(&numbers.insert, (n,)).await?;
        numbers.expect_own_answer(&other, n).await?;
    }
    Ok(())
}

async fn a_slow_query_can_be_given_up(fixture: &Fixture<'_>) -> Checked {
    let slow = given(fixture.suite.slow_query.as_deref(), "slow_query")?;
    let (db, numbers) = fixture.numbers(1, 3).await?;
    for n in 0..3 {
        let ended = timeout(Duration::from_millis(50), db.exec(slow, ())).await;
        assert!(ended.is_err(), "the slow query ended with {ended:?}");
        numbers.expect_own_answer(&db, n).await?;
    }
    Ok(())
}
