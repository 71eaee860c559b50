//! Races between real threads, on the real clock. No test here depends on how long anything takes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use futures_util::future::try_join_all;
use sql_core::{DB, Error, Querier, Result};
use sql_testkit::fake::{Fake, Op};
use tokio::runtime::Builder;
use tokio::task::yield_now;

use crate::support::*;

/// Runs `task` eight times side by side, each with its number, and then checks for leaks.
fn race<S, F>(
    set_up: impl AsyncFnOnce(&DB, &Fake) -> Result<S>,
    task: fn(DB, Arc<S>, u64) -> F,
) -> Fake
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let runtime = Builder::new_multi_thread()
        .worker_threads(4)
        .enable_time()
        .build()
        .unwrap();
    let fake = Fake::new();
    let db = sql_core::open_db(fake.clone());
    db.set_max_open_conns(3);
    script_numbers(&fake, 3);
    let run = async {
        let shared = Arc::new(set_up(&db, &fake).await?);
        let tasks = (0..8).map(|id| tokio::spawn(task(db.clone(), shared.clone(), id)));
        for result in try_join_all(tasks).await.unwrap() {
            result?;
        }
        drop(shared);
        drop(hold(&db, 3).await?);
        db.shutdown(secs(100)).await
    };
    let outcome = runtime.block_on(async { tokio::time::timeout(secs(200), run).await });
    outcome.expect("the test hangs").unwrap();
    fake.assert_no_leaks();
    assert!(fake.peak_open() <= 3);
    fake
}

async fn echo(querier: &impl Querier, sent: u64) -> Result<()> {
    assert_eq!(
        querier.query_row("echo", (sent,)).scan::<u64>().await?,
        sent
    );
    Ok(())
}

#[test]
fn threads_share_a_pool_a_statement_and_a_transaction() {
    let set_up = async |db: &DB, _: &Fake| {
        let (stmt, tx) = (db.prepare("echo ?").await?, db.begin().await?);
        Ok((tx.stmt(&stmt), stmt, tx))
    };
    let fake = race(set_up, |db, shared, id| async move {
        let (in_tx, stmt, tx) = &*shared;
        for sent in id * 1000..id * 1000 + 100 {
            echo(&db, sent).await?;
            echo(tx, sent).await?;
            db.exec("insert", (sent,)).await?;
            tx.exec("undone", ()).await?;
            for stmt in [stmt, in_tx] {
                assert_eq!(stmt.query_row((sent,)).scan::<u64>().await?, sent);
            }
            assert_eq!(
                collect::<i32>(&mut db.query("numbers", ()).await?).await?,
                [0, 1, 2]
            );
        }
        Ok(())
    });
    assert_eq!(fake.stored().len(), 800);
}

#[test]
fn a_context_races_with_a_transactions_queries_and_its_end() {
    let commits = Arc::new(AtomicUsize::new(0));
    let fake = race(
        async |_, _| Ok(Arc::clone(&commits)),
        |db, commits, id| async move {
            for round in 0..100 {
                let (ctx, token) = cancellable();
                let tx = db.with(&ctx).begin().await?;
                tokio::spawn(async move { token.cancel() });
                let work = async {
                    tx.exec("insert", (id, round)).await?;
                    collect::<i32>(&mut tx.query("numbers", ()).await?).await?;
                    yield_now().await;
                    if round % 2 == 0 {
                        tx.commit().await?;
                        commits.fetch_add(1, SeqCst);
                        Ok(())
                    } else {
                        tx.rollback().await
                    }
                };
                let result = work.await;
                assert!(
                    matches!(result, Ok(()) | Err(Error::Canceled)),
                    "{result:?}"
                );
            }
            Ok(())
        },
    );
    let commits = commits.load(SeqCst);
    assert_eq!(fake.count(Op::Commit), commits);
    assert_eq!(fake.stored().len(), commits);
    // There may be over 800: a `begin` whose thread is held up is rolled back and started again.
    assert_eq!(fake.count(Op::Begin), commits + fake.count(Op::Rollback));
}

#[test]
fn short_deadlines_race_with_a_shared_statement() {
    let set_up = async |db: &DB, fake: &Fake| {
        fake.on(Op::Query).delay(ms(1));
        db.prepare("echo ?").await
    };
    race(set_up, |_, stmt, id| async move {
        let mut rng = fastrand::Rng::with_seed(id);
        for sent in id * 1000..id * 1000 + 50 {
            let ctx = within(Duration::from_micros(rng.u64(..5000)));
            match stmt.with(&ctx).query_row((sent,)).scan::<u64>().await {
                Err(Error::DeadlineExceeded) => {}
                answer => assert_eq!(answer?, sent),
            }
        }
        Ok(())
    });
}

#[test]
fn resets_and_dropped_statements_race_with_loans() {
    race(
        async |_, _| Ok(()),
        |db, _, id| async move {
            for round in 0..200 {
                match (id + round) % 4 {
                    0 => db.reset(),
                    1 => db.set_max_idle_conns(round as usize % 3),
                    2 => drop(db.prepare("select").await?),
                    _ => drop(db.query("numbers", ()).await?),
                }
                echo(&db, id * 1000 + round).await?;
            }
            Ok(())
        },
    );
}
