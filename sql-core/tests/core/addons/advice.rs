//! Advice, from pools that really have each trouble.

use std::time::Duration;

use futures_util::future::join_all;
use sql_core::{DB, Error, Stats, Symptom};
use sql_testkit::fake::{Fake, Op};
use tokio::time::{sleep, timeout};

const QUERY: Duration = Duration::from_millis(10);

fn open() -> (Fake, DB) {
    let fake = Fake::new();
    fake.on(Op::Exec).delay(QUERY);
    (fake.clone(), sql_core::open_db(fake))
}

/// Runs `rounds` bursts of `callers` statements, whatever becomes of them.
async fn load(db: &DB, rounds: usize, callers: usize) {
    for _ in 0..rounds {
        join_all((0..callers).map(|_| db.exec("insert", ()))).await;
        sleep(QUERY).await;
    }
}

/// Checks all the advice since `earlier`: each symptom, and a part of its text.
#[track_caller]
fn assert_advice(db: &DB, earlier: &Stats, expected: &[(Symptom, &str)]) {
    let advice = db.stats().advice_since(earlier);
    assert_eq!(advice.len(), expected.len(), "{advice:#?}");
    for (advice, (symptom, text)) in advice.iter().zip(expected) {
        assert_eq!(advice.symptom(), *symptom, "{advice}");
        assert!(advice.to_string().contains(text), "{advice}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_healthy_pool_gets_no_advice_even_after_one_burst() {
    let (_, db) = open();
    let earlier = db.stats();
    load(&db, 50, 2).await;
    assert_advice(&db, &earlier, &[]);
    load(&db, 1, 6).await;
    assert_advice(&db, &earlier, &[]);
}

#[tokio::test(start_paused = true)]
async fn rising_waits_ask_for_max_open_until_it_is_raised() {
    let (_, db) = open();
    db.set_max_open_conns(1);
    let earlier = db.stats();
    load(&db, 3, 2).await;
    let text = "(3 more, for 30.0ms in all, 0 waiting now): raise max_open from 1";
    assert_advice(&db, &earlier, &[(Symptom::WaitsRising, text)]);

    db.set_max_open_conns(2);
    let raised = db.stats();
    load(&db, 3, 2).await;
    assert_advice(&db, &raised, &[]);
    assert_eq!(earlier.advice_since(&raised), [], "swapped snapshots");
}

#[tokio::test(start_paused = true)]
async fn churn_asks_for_max_idle_until_it_is_raised() {
    let (_, db) = open();
    let earlier = db.stats();
    load(&db, 5, 6).await;
    let text = "(20 closed because the idle list was full, 22 opened): raise max_idle from 2";
    assert_advice(&db, &earlier, &[(Symptom::IdleChurn, text)]);

    db.set_max_idle_conns(6);
    let raised = db.stats();
    load(&db, 5, 6).await;
    assert_advice(&db, &raised, &[]);
}

#[tokio::test(start_paused = true)]
async fn a_pool_that_keeps_nothing_idle_asks_for_max_idle() {
    let (_, db) = open();
    db.set_max_idle_conns(0);
    let earlier = db.stats();
    load(&db, 3, 1).await;
    let expected = [(Symptom::NeverIdle, "raise max_idle from 0")];
    assert_advice(&db, &earlier, &expected);
}

#[tokio::test(start_paused = true)]
async fn a_short_lifetime_is_named() {
    let (_, db) = open();
    db.set_conn_max_lifetime(QUERY / 2);
    let earlier = db.stats();
    load(&db, 20, 1).await;
    let expected = [(Symptom::ExpiryChurn, "raise max_lifetime")];
    assert_advice(&db, &earlier, &expected);
}

#[tokio::test(start_paused = true)]
async fn waits_behind_failing_dials_do_not_ask_for_max_open() {
    let (fake, db) = open();
    fake.on(Op::Connect).delay(QUERY);
    fake.on(Op::Connect).fail(Error::other("refused"));
    db.set_max_open_conns(1);
    let earlier = db.stats();
    load(&db, 1, 2).await;
    let expected = [
        (Symptom::DialsFailing, "(2 of 2)"),
        (Symptom::WaitsRising, "mend the failing dials first"),
    ];
    assert_advice(&db, &earlier, &expected);
}

#[tokio::test(start_paused = true)]
async fn timeouts_behind_a_leak_do_not_ask_for_max_open() {
    let (_, db) = open();
    db.set_max_open_conns(1);
    db.set_leak_threshold(Duration::from_secs(1));
    db.set_acquire_timeout(Duration::from_secs(10));
    let _leaked = db.conn().await.unwrap();
    let earlier = db.stats();
    load(&db, 1, 1).await;
    let expected = [
        (Symptom::Leaks, "db.holders()"),
        (Symptom::CallersRefused, "(1 timed out, 0 met a full queue)"),
        (Symptom::WaitsRising, "mend the leaks first"),
    ];
    assert_advice(&db, &earlier, &expected);
}

#[tokio::test(start_paused = true)]
async fn a_deadlocked_pool_is_noticed_though_no_counter_moves() {
    let (_, db) = open();
    db.set_max_open_conns(1);
    let _tx = db.begin().await.unwrap();
    let mut nested = Box::pin(db.exec("insert", ()));
    assert!(timeout(QUERY, &mut nested).await.is_err());
    let earlier = db.stats();
    assert_advice(&db, &earlier, &[(Symptom::WaitsRising, "nested")]);
}

#[tokio::test(start_paused = true)]
async fn broken_and_abandoned_connections_are_reported() {
    let (fake, db) = open();
    let earlier = db.stats();
    fake.on(Op::Exec).once().fail(Error::BadConn);
    load(&db, 1, 1).await;
    let expected = [(Symptom::ConnectionsBreaking, "1 broke")];
    assert_advice(&db, &earlier, &expected);

    let earlier = db.stats();
    fake.on(Op::Recover).fail(Error::BadConn);
    for _ in 0..10 {
        assert!(timeout(QUERY / 2, db.exec("insert", ())).await.is_err());
    }
    load(&db, 1, 1).await;
    assert_advice(&db, &earlier, &[(Symptom::WorkAbandoned, "10 closed")]);
}
