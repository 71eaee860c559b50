//! The futures that are swept.

use futures_util::TryStreamExt;
use sql_core::{Conn, DB, Error, Querier, Result, Stmt, Tx};
use sql_testkit::fake::{Fake, Op, Outcome};

use super::{CAPACITY, assert_own_answer, sweep};
use crate::support::*;

/// The calls that a pool, a conn and a transaction share. Rows are read in each way there is.
const SHARED_CALLS: usize = 10;

async fn shared_call(which: usize, q: &impl Querier) -> Result<()> {
    match which {
        0 => q.exec("write", ()).await.map(drop),
        1 => q.exec_many("write", [(1,), (2,)]).await.map(drop),
        2 => q.prepare("select").await.map(drop),
        3 => q.query_row("numbers", ()).scan::<i32>().await.map(drop),
        4 => q.query_row("numbers", ()).optional::<i32>().await.map(drop),
        5 => q.query_row("numbers", ()).scan_into(&mut 0).await,
        6 => q.query_all("numbers", ()).await.map(|_: Vec<i32>| ()),
        7 => {
            let mut rows = q.query("numbers", ()).await?;
            collect::<i32>(&mut rows).await?;
            rows.next_result_set().await?;
            rows.close().await
        }
        8 => q.query("numbers", ()).await?.buffer().await,
        9 => {
            let stream = q.query("numbers", ()).await?.into_stream::<i32>();
            stream.try_collect::<Vec<_>>().await.map(drop)
        }
        _ => unreachable!(),
    }
}

const STMT_CALLS: usize = 5;

async fn stmt_call(which: usize, stmt: &Stmt) -> Result<()> {
    match which {
        0 => stmt.exec((0,)).await.map(drop),
        1 => stmt.exec_many([(1,), (2,)]).await.map(drop),
        2 => stmt.query_row((0,)).scan::<i32>().await.map(drop),
        3 => collect::<i32>(&mut stmt.query((0,)).await?).await.map(drop),
        4 => stmt.query_all::<i32>((0,)).await.map(drop),
        _ => unreachable!(),
    }
}

fn assert_batch_is_whole(fake: &Fake) {
    let rows = fake
        .stored()
        .into_iter()
        .filter(|write| write.ends_with("(1)") || write.ends_with("(2)"));
    assert_ne!(rows.count(), 1, "half of a batch was stored");
}

/// A conn goes on after a dropped call, in autocommit, unless its connection had to be closed.
async fn check_conn(conn: &Conn, fake: &Fake) -> Result<()> {
    match assert_own_answer(conn).await {
        Err(Error::ConnDone) => assert_eq!(fake.count(Op::Recover), 1),
        answered => {
            answered?;
            conn.exec("afterwards", ()).await?;
            assert_eq!(fake.stored().last().unwrap(), "afterwards");
        }
    }
    assert_batch_is_whole(fake);
    Ok(())
}

async fn begin_with_a_write(db: &DB) -> Result<Tx> {
    let tx = db.begin().await?;
    tx.exec("earlier", ()).await?;
    Ok(tx)
}

/// The commit tells the truth, and fails if a write was dropped in flight.
async fn check_commit(tx: &Tx, fake: &Fake) {
    let committed = tx.commit().await.is_ok();
    assert_eq!(
        fake.stored().iter().any(|write| write == "earlier"),
        committed
    );
    let writes = fake.calls(Op::Exec);
    let cut_short = writes
        .iter()
        .any(|exec| exec.outcome == Outcome::Dropped && !exec.sql.contains("SAVEPOINT"));
    assert!(!(committed && cut_short), "a dropped write was committed");
    assert_batch_is_whole(fake);
}

#[test]
fn any_statement_on_the_pool_may_be_dropped() {
    for which in 0..SHARED_CALLS {
        sweep(async |db, fake, cut| {
            let ended = cut.run(shared_call(which, db)).await?;
            pass(secs(1)).await;
            assert_batch_is_whole(fake);
            Ok(ended)
        });
    }
}

#[test]
fn any_statement_under_a_context_may_be_dropped() {
    for which in [0, 1, 7] {
        sweep(async |db, _, cut| {
            cut.run(shared_call(which, &db.with(&within(secs(9000)))))
                .await
        });
    }
}

#[test]
fn any_statement_on_a_conn_may_be_dropped() {
    for which in 0..SHARED_CALLS {
        sweep(async |db, fake, cut| {
            let conn = db.conn().await?;
            let ended = cut.run(shared_call(which, &conn)).await?;
            check_conn(&conn, fake).await?;
            Ok(ended)
        });
    }
}

#[test]
fn any_statement_in_a_transaction_may_be_dropped() {
    for which in 0..SHARED_CALLS {
        sweep(async |db, fake, cut| {
            let tx = begin_with_a_write(db).await?;
            let ended = cut.run(shared_call(which, &tx)).await?;
            check_commit(&tx, fake).await;
            Ok(ended)
        });
    }
}

#[test]
fn any_call_on_a_pools_statement_may_be_dropped() {
    for which in 0..STMT_CALLS {
        sweep(async |db, _, cut| {
            let stmt = db.prepare("numbers ?").await?;
            // With its first connection taken, the statement has to be prepared again.
            pass(ms(10)).await;
            let _first = db.conn().await?;
            let ended = cut.run(stmt_call(which, &stmt)).await?;
            assert_eq!(stmt.query_row((0,)).scan::<i32>().await?, 0);
            Ok(ended)
        });
    }
}

#[test]
fn any_call_on_a_transactions_statement_may_be_dropped() {
    for which in 0..STMT_CALLS {
        sweep(async |db, fake, cut| {
            let tx = begin_with_a_write(db).await?;
            let ended = cut
                .run(stmt_call(which, &tx.prepare("numbers ?").await?))
                .await?;
            check_commit(&tx, fake).await;
            Ok(ended)
        });
    }
}

async fn whole_transaction(begin: impl Future<Output = Result<Tx>>, commits: bool) -> Result<()> {
    let tx = begin.await?;
    tx.exec("write", (1,)).await?;
    tx.exec("write", (2,)).await?;
    if commits {
        tx.commit().await
    } else {
        tx.rollback().await
    }
}

#[test]
fn a_transaction_may_be_dropped_anywhere_from_begin_to_its_end() {
    for commits in [true, false] {
        sweep(async |db, fake, cut| {
            let ended = cut.run(whole_transaction(db.begin(), commits)).await?;
            pass(secs(1)).await;
            assert_eq!(fake.stored().len(), 2 * fake.count(Op::Commit));
            Ok(ended)
        });
        sweep(async |db, fake, cut| {
            let conn = db.conn().await?;
            let ended = cut.run(whole_transaction(conn.begin(), commits)).await?;
            check_conn(&conn, fake).await?;
            Ok(ended)
        });
    }
}

#[test]
fn a_savepoint_may_be_dropped_anywhere_from_its_start_to_its_end() {
    for commits in [true, false] {
        sweep(async |db, fake, cut| {
            let tx = begin_with_a_write(db).await?;
            let ended = cut.run(whole_transaction(tx.savepoint(), commits)).await?;
            check_commit(&tx, fake).await;
            assert!(
                commits || fake.stored().len() <= 1,
                "undone work was stored"
            );
            Ok(ended)
        });
    }
}

#[test]
fn any_other_call_on_a_conn_may_be_dropped() {
    for uses_raw in [false, true] {
        sweep(async |db, fake, cut| {
            let conn = db.conn().await?;
            let ended = match uses_raw {
                true => cut.run(conn.raw(async |raw| raw.ping().await)).await?,
                false => cut.run(conn.ping()).await?,
            };
            check_conn(&conn, fake).await?;
            Ok(ended)
        });
    }
    sweep(async |db, _, cut| {
        cut.run(db.begin().await?.raw(async |raw| raw.ping().await))
            .await
    });
    sweep(async |db, _, cut| {
        let conn = db.conn().await?;
        let _rows = conn.query("numbers", ()).await?;
        cut.run(conn.close()).await
    });
}

#[test]
fn any_other_call_on_the_pool_may_be_dropped() {
    sweep(async |db, _, cut| cut.run(db.ping()).await);
    sweep(async |db, _, cut| cut.run(db.conn()).await);
    sweep(async |db, _, cut| cut.run(db.close()).await);
    sweep(async |db, _, cut| cut.run(db.shutdown(secs(1))).await);
    sweep(async |db, _, cut| {
        db.set_min_idle_conns(CAPACITY);
        cut.run(db.warm_up()).await
    });
}
