//! Handles that outlive the runtime, or are dropped where there is none.

use std::any::Any;
use std::thread;

use futures_util::FutureExt;
use sql_core::{DB, Error, Result};
use sql_testkit::fake::{Fake, Op};

use crate::support::*;

const HANDLES: [&str; 9] = [
    "conn",
    "tx",
    "tx under a context",
    "savepoint",
    "rows",
    "rows in a tx",
    "stmt",
    "running exec",
    "running commit",
];

async fn make(handle: &str, db: &DB, fake: &Fake) -> Result<Box<dyn Any + Send>> {
    script_numbers(fake, 5);
    fake.on_any().delay(ms(1));
    fake.on(Op::Commit).hang();
    fake.on(Op::Exec).sql("slow").hang();
    let own = db.clone();
    let mut running = match handle {
        "conn" => return Ok(Box::new(db.conn().await?)),
        "tx" => return Ok(Box::new(db.begin().await?)),
        "tx under a context" => return Ok(Box::new(db.with(&within(secs(60))).begin().await?)),
        "rows" => return Ok(Box::new(db.query("numbers", ()).await?)),
        "stmt" => return Ok(Box::new(db.prepare("select").await?)),
        "savepoint" => {
            let tx = db.begin().await?;
            return Ok(Box::new((tx.savepoint().await?, tx)));
        }
        "rows in a tx" => {
            let tx = db.begin().await?;
            return Ok(Box::new((tx.query("numbers", ()).await?, tx)));
        }
        "running exec" => async move { own.exec("slow", ()).await.map(drop) }.boxed(),
        "running commit" => async move { own.begin().await?.commit().await }.boxed(),
        _ => unreachable!(),
    };
    assert!(tokio::time::timeout(ms(100), &mut running).await.is_err());
    Ok(Box::new(running))
}

fn pool_of_one() -> (DB, Fake) {
    let fake = Fake::new();
    let db = sql_core::open_db(fake.clone());
    db.set_max_open_conns(1);
    db.set_conn_max_lifetime(secs(3600));
    db.set_leak_threshold(secs(3600));
    (db, fake)
}

#[test]
fn any_handle_may_be_dropped_on_a_thread_with_no_runtime() {
    for handle in HANDLES {
        println!("{handle}");
        on_paused_clock(async {
            let (db, fake) = pool_of_one();
            let handle = make(handle, &db, &fake).await?;
            thread::spawn(|| drop(handle)).join().unwrap();
            db.ping().await?;
            check_for_leaks(db, &fake).await
        });
    }
}

#[test]
fn any_handle_may_be_dropped_after_its_runtime_has_stopped() {
    for handle in HANDLES {
        println!("{handle}");
        let (db, fake) = pool_of_one();
        let handle = paused_runtime().block_on(make(handle, &db, &fake)).unwrap();
        drop(handle);
        fake.assert_no_leaks();
        assert_eq!(db.stats().open_connections, 0);
        on_paused_clock(async {
            assert_eq!(number(&db).await?, 2);
            check_for_leaks(db, &fake).await
        });
    }
}

#[test]
fn any_handle_may_be_dropped_by_its_runtime_as_that_stops() {
    for handle in HANDLES {
        println!("{handle}");
        let (db, fake) = pool_of_one();
        paused_runtime().block_on(async {
            let handle = make(handle, &db, &fake).await.unwrap();
            tokio::spawn(std::future::pending::<()>().map(move |()| drop(handle)));
        });
        fake.assert_no_leaks();
        assert_eq!(db.stats().open_connections, 0);
    }
}

#[test]
fn a_pool_dropped_with_no_runtime_severs_its_connections() {
    let runtime = paused_runtime();
    let (db, fake) = pool_of_one();
    runtime.block_on(db.ping()).unwrap();
    drop(db);
    fake.assert_no_leaks();
    runtime.block_on(settle());
    assert_eq!(runtime.metrics().num_alive_tasks(), 0);
}

#[test]
fn a_second_runtime_gets_new_connections_and_its_own_cleaner() {
    let (db, fake) = pool_of_one();
    paused_runtime().block_on(db.ping()).unwrap();
    on_paused_clock(async {
        assert_eq!((number(&db).await?, db.stats().retired_closed), (2, 1));
        pass(secs(3602)).await;
        assert_eq!(db.stats().max_lifetime_closed, 1);
        check_for_leaks(db, &fake).await
    });
}

#[test]
fn a_dial_that_its_runtime_drops_frees_its_slot() {
    let (db, fake) = pool_of_one();
    fake.on(Op::Connect).once().hang();
    paused_runtime().block_on(abandon(db.ping()));
    assert_eq!(db.stats().open_connections, 0);
    on_paused_clock(async {
        db.ping().await?;
        db.close().await?;
        check_for_leaks(db, &fake).await
    });
}

#[test]
fn a_call_that_needs_a_dial_says_so_when_there_is_no_runtime() {
    let (db, _) = pool_of_one();
    assert_err!(db.ping().now_or_never().unwrap(), Error::NoRuntime);
    assert_eq!((db.stats().open_connections, db.stats().waiting), (0, 0));
}
