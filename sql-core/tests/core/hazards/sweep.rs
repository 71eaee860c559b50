//! Drops every public future at each of its polls.
//!
//! Every driver call takes a millisecond, so each is a place to stop. A future is dropped both
//! while it waits and just after it was woken.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use futures_util::TryStreamExt;
use sql_core::{Conn, DB, Error, Querier, Result, Stmt, Tx};
use sql_testkit::fake::{Fake, Op, ResultSet};
use tokio::time::sleep;

use crate::support::*;

const CAPACITY: usize = 2;

#[derive(Clone, Copy, Debug)]
enum Scene {
    /// No connection is open.
    Cold,
    Warm,
    /// Every connection is held for a moment longer.
    Saturated,
    /// Every idle connection is dead, so the call is retried.
    Stale,
    /// The driver cannot prove a connection clean.
    Unrecoverable,
    /// The driver cannot tell whether a transaction is open, and interleaves cursors.
    Blind,
    /// A hook, a ping at checkout and a full reset surround each loan.
    Guarded,
}

const SCENES: [Scene; 7] = [
    Scene::Cold,
    Scene::Warm,
    Scene::Saturated,
    Scene::Stale,
    Scene::Unrecoverable,
    Scene::Blind,
    Scene::Guarded,
];

impl Scene {
    async fn set(self, db: &DB, fake: &Fake) -> Result<()> {
        db.set_max_open_conns(CAPACITY);
        let numbers = ResultSet::counting(3).in_batches_of(1);
        fake.on(Op::Query)
            .sql("numbers")
            .result_sets([numbers.clone(), numbers]);
        if !matches!(self, Self::Cold) {
            fill(db, CAPACITY).await?;
        }
        match self {
            Self::Cold | Self::Warm => {}
            Self::Saturated => {
                let held = hold(db, CAPACITY).await?;
                tokio::spawn(async move {
                    sleep(ms(2)).await;
                    drop(held);
                });
            }
            Self::Stale => fake
                .on(Op::ResetSession)
                .times(CAPACITY)
                .fail(Error::BadConn),
            Self::Unrecoverable => fake.on(Op::Recover).fail(refused()),
            Self::Blind => {
                fake.set_reports_tx_status(false);
                fake.set_interleaves_cursors(true);
            }
            Self::Guarded => {
                db.set_ping_after_idle(Some(ms(0)));
                db.set_full_reset(true);
                db.set_after_connect(|conn: Conn| async move { conn.ping().await });
            }
        }
        fake.on_any().delay(ms(1));
        Ok(())
    }
}

/// Where to drop: after this many polls, either at once or when next woken.
#[derive(Clone, Copy, Debug)]
struct Cut {
    polls: usize,
    when_woken: bool,
}

impl Cut {
    /// Returns whether `call` ended before the cut.
    async fn run<T>(self, call: impl Future<Output = Result<T>>) -> Result<bool> {
        let (mut call, mut left) = (pin!(call), self.polls);
        poll_fn(|cx| {
            if left == 0 {
                return Poll::Ready(Ok(false));
            }
            left -= 1;
            match call.as_mut().poll(cx) {
                Poll::Pending if left == 0 && !self.when_woken => Poll::Ready(Ok(false)),
                poll => poll.map_ok(|_| true),
            }
        })
        .await
    }
}

/// Runs `case` with every cut in every scene. It returns whether its call ended before the cut.
fn sweep(case: impl AsyncFn(&DB, &Fake, Cut) -> Result<bool>) {
    for scene in SCENES {
        let mut ended = false;
        let mut cuts =
            (0..200).flat_map(|polls| [false, true].map(|when_woken| Cut { polls, when_woken }));
        while !ended {
            let cut = cuts.next().expect("the call never ends");
            // Shown only on failure, where the last line names the cut.
            println!("{scene:?}, {cut:?}");
            on_fake(async |db, fake| {
                scene.set(db, fake).await?;
                ended = case(db, fake, cut).await?;
                assert!(!ended || cut.polls > 0);
                check_aftermath(db, fake).await
            });
        }
    }
}

async fn check_aftermath(db: &DB, fake: &Fake) -> Result<()> {
    pass(secs(1)).await;
    assert_at_rest(db, fake);
    assert!(fake.peak_open() <= CAPACITY);
    let mut writes = fake.stored();
    writes.dedup();
    assert_eq!(writes, fake.stored(), "a write ran twice");
    if !matches!(db.ping().await, Err(Error::DBClosed)) {
        for conn in hold(db, CAPACITY).await? {
            assert_own_answer(&conn).await?;
        }
    }
    Ok(())
}

async fn assert_own_answer(querier: &impl Querier) -> Result<()> {
    let answer: Vec<String> = querier.query_all("echo", ("mine",)).await?;
    assert_eq!(answer, ["mine"]);
    Ok(())
}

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
    let cut_short = writes.iter().any(|exec| {
        exec.outcome == sql_testkit::fake::Outcome::Dropped && !exec.sql.contains("SAVEPOINT")
    });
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
