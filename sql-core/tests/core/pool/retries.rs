use sql_core::{DB, Error, Result, Stmt};
use sql_testkit::fake::{Op, ResultSet};

use crate::support::*;

/// Each way to use the pool, with the driver call that it may repeat.
const USES: [(&str, Op); 10] = [
    ("exec", Op::Exec),
    ("query", Op::Query),
    ("query_row", Op::Query),
    ("prepare", Op::Prepare),
    ("begin", Op::Begin),
    ("ping", Op::Ping),
    ("exec_many", Op::Begin),
    ("stmt.exec", Op::Exec),
    ("stmt.query", Op::Query),
    ("conn", Op::ResetSession),
];

async fn run(name: &str, db: &DB, stmt: &Stmt) -> Result<()> {
    match name {
        "exec" => db.exec("insert", ()).await.map(drop),
        "query" => db.query("select", ()).await.map(drop),
        "query_row" => number(db).await.map(drop),
        "prepare" => db.prepare("select").await.map(drop),
        "begin" => db.begin().await?.commit().await,
        "ping" => db.ping().await,
        "exec_many" => db.exec_many("insert", [(1,)]).await.map(drop),
        "stmt.exec" => stmt.exec(()).await.map(drop),
        "stmt.query" => stmt.query(()).await.map(drop),
        "conn" => db.conn().await.map(drop),
        _ => unreachable!(),
    }
}

#[test]
fn every_call_moves_on_from_a_bad_connection() {
    for (name, op) in USES {
        on_fake(async |db, fake| {
            let stmt = db.prepare("prepared").await?;
            fake.on(op).once().fail(Error::BadConn);
            run(name, db, &stmt).await?;
            settle().await;
            assert_eq!(fake.open_conns(), [2], "{name}");
            assert_eq!(
                (db.stats().retries, db.stats().broken_closed),
                (1, 1),
                "{name}"
            );
            Ok(())
        });
    }
}

#[test]
fn after_two_bad_connections_a_new_one_is_opened() {
    for (name, op) in USES {
        on_fake(async |db, fake| {
            db.set_max_open_conns(4);
            fill(db, 4).await?;
            let stmt = db.prepare("prepared").await?;
            (1..=4).for_each(|conn| fake.on(op).conn(conn).fail(Error::BadConn));
            run(name, db, &stmt).await?;
            settle().await;
            assert_eq!(fake.open_conns(), [1, 2, 5], "{name}");
            Ok(())
        });
    }
}

#[test]
fn a_statement_moves_on_when_preparing_it_again_finds_a_bad_connection() {
    on_fake(async |db, fake| {
        let stmt = db.prepare("insert").await?;
        let _first = db.conn().await?;
        fake.on(Op::Prepare).once().fail(Error::BadConn);
        stmt.exec(()).await?;
        assert_eq!(
            (fake.conns_of(Op::Prepare), fake.conns_of(Op::Exec)),
            (vec![1, 2, 3], vec![3])
        );
        Ok(())
    });
}

#[test]
fn a_third_bad_connection_is_reported() {
    on_fake(async |db, fake| {
        fake.on(Op::Exec).fail(Error::BadConn);
        assert_eq!(
            message(db.exec("insert", ()).await),
            "driver: bad connection"
        );
        assert_eq!(fake.conns_of(Op::Exec), [1, 2, 3]);
        Ok(())
    });
}

#[test]
fn a_statement_that_may_have_run_is_never_repeated() {
    on_fake(async |db, fake| {
        fake.on(Op::Exec).once().fail(Error::outcome_unknown("cut"));
        assert_err!(db.exec("insert", ()).await, Error::OutcomeUnknown(_));
        settle().await;
        assert_eq!(fake.stored(), ["insert"]);
        fake.assert_no_leaks();
        Ok(())
    });
}

#[test]
fn a_query_that_has_given_rows_is_never_repeated() {
    for batch in [1, 10] {
        on_fake(async |db, fake| {
            let set = ResultSet::counting(3).in_batches_of(batch);
            fake.on(Op::Query).rows(set.then_fail(Error::BadConn));
            assert!(number(db).await.is_err());
            let all: Result<Vec<i32>> = db.query_all("insert returning", ()).await;
            assert!(all.is_err());
            assert_eq!(fake.count(Op::Query), 2);
            Ok(())
        });
    }
}

#[test]
fn an_ordinary_error_is_not_retried_and_keeps_the_connection() {
    on_fake(async |db, fake| {
        fake.on(Op::Exec).fail(refused());
        assert_refused(db.exec("insert", ()).await);
        assert_eq!((fake.count(Op::Exec), db.stats().idle), (1, 1));
        Ok(())
    });
}

#[test]
fn nothing_is_retried_inside_a_transaction_or_a_conn() {
    on_fake(async |db, fake| {
        fake.on(Op::Exec).fail(Error::BadConn);
        let (tx, conn) = (db.begin().await?, db.conn().await?);
        assert_err!(tx.exec("insert", ()).await, Error::BadConn);
        assert_err!(conn.exec("insert", ()).await, Error::BadConn);
        assert_err!(tx.commit().await, Error::TxAborted(_));
        assert_err!(conn.ping().await, Error::ConnDone);
        settle().await;
        assert_eq!(fake.conns_of(Op::Exec), [1, 2]);
        fake.assert_no_leaks();
        Ok(())
    });
}

#[test]
fn a_bad_connection_at_commit_or_rollback_is_reported_and_closed() {
    on_fake(async |db, fake| {
        fake.on(Op::Commit).fail(Error::BadConn);
        fake.on(Op::Rollback).fail(Error::BadConn);
        assert_err!(db.begin().await?.commit().await, Error::BadConn);
        assert_err!(db.begin().await?.rollback().await, Error::BadConn);
        settle().await;
        assert_eq!((fake.count(Op::Commit), fake.count(Op::Rollback)), (1, 1));
        fake.assert_no_leaks();
        Ok(())
    });
}

#[test]
fn a_session_is_reset_before_reuse_but_not_before_first_use() {
    on_fake(async |db, fake| {
        db.ping().await?;
        assert_eq!(fake.count(Op::ResetSession), 0);
        fake.on(Op::ResetSession).fail(refused());
        assert_eq!(number(db).await?, 2);
        Ok(())
    });
}

#[test]
fn the_last_retry_gets_a_new_connection_even_in_a_saturated_pool() {
    on_fake(async |db, fake| {
        db.set_max_open_conns(3);
        let held = hold(db, 3).await?;
        fake.on(Op::ResetSession).fail(Error::BadConn);
        let dials = fake.on(Op::Connect).gate();
        let waiter = start_acquire(db).await;
        for conn in held {
            drop(conn);
            settle().await;
        }
        dials.open();
        assert!(number(&waiter.await.unwrap()?).await? > 3);
        assert_eq!(fake.peak_open(), 3);
        Ok(())
    });
}
