use sql_core::{BoxError, Conn, DB, Result, Scanner, Value, ValueRef, Valuer};
use sql_testkit::fake::Op;

use crate::support::*;

struct Explosive;

impl Scanner<'_> for Explosive {
    fn scan(_: ValueRef<'_>) -> Result<Self, BoxError> {
        panic!("in a scanner")
    }
}

impl Valuer for Explosive {
    fn value(&self) -> Result<Value, BoxError> {
        panic!("in a valuer")
    }
}

/// Makes every kind of driver call, in the foreground and in the background.
async fn exercise(db: DB) -> Result<()> {
    db.ping().await?;
    let stmt = db.prepare("numbers").await?;
    let mut rows = stmt.query(()).await?;
    rows.next().await?;
    rows.next().await?;
    rows.close().await?;
    stmt.query(()).await?;
    drop(stmt);
    db.exec("insert", ()).await?;
    db.begin().await?.commit().await?;
    db.begin().await?.rollback().await?;
    drop(db.begin().await?);
    let _ = db.with(&within(ms(10))).exec("slow", ()).await;
    db.conn().await?.discard();
    db.set_full_reset(true);
    db.ping().await?;
    db.ping().await
}

#[test]
fn a_panic_in_any_driver_call_costs_no_slot() {
    for op in super::CALLS {
        for spared in [0, 1] {
            println!("{op:?}, after {spared} that work");
            on_fake(async |db, fake| {
                db.set_max_open_conns(1);
                script_numbers(fake, 5);
                fake.on(Op::Exec).sql("slow").delay(ms(20));
                fake.on(op).times(spared).succeed();
                fake.on(op).panic();
                let _ = tokio::spawn(exercise(db.clone())).await;
                pass(CLEAN_UP).await;
                assert!(fake.count(op) > 0);
                assert_at_rest(db, fake);
                fake.clear_script();
                db.ping().await
            });
        }
    }
}

#[test]
fn a_drivers_panic_reaches_the_caller_and_its_connection_is_not_reused() {
    on_fake(async |db, fake| {
        fake.on(Op::Exec).panic();
        assert!(
            panic_of(db.exec("insert", ()))
                .await
                .contains("scripted panic")
        );
        assert_eq!(number(db).await?, 2);
        Ok(())
    });
}

#[test]
fn a_transaction_in_which_the_driver_panicked_cannot_commit() {
    on_fake(async |db, fake| {
        let tx = db.begin().await?;
        tx.exec("insert", ()).await?;
        fake.on(Op::Exec).panic();
        panic_of(tx.exec("insert", ())).await;
        assert!(tx.commit().await.is_err() && fake.stored().is_empty());
        Ok(())
    });
}

#[test]
fn a_holder_that_panics_rolls_back_and_returns_its_connection() {
    on_fake(async |db, fake| {
        let holder = async {
            let tx = db.begin().await.unwrap();
            tx.exec("insert", ()).await.unwrap();
            panic!("in a holder");
        };
        assert_eq!(panic_of(holder).await, "in a holder");
        settle().await;
        assert_at_rest(db, fake);
        assert!(fake.stored().is_empty());
        Ok(())
    });
}

#[test]
fn the_patrol_goes_on_after_a_ping_panics() {
    on_fake(async |db, fake| {
        fill(db, 2).await?;
        fake.on(Op::Ping).once().panic();
        db.set_patrol_interval(secs(10));
        pass(secs(25)).await;
        assert_eq!(fake.conns_of(Op::Ping), [1, 2, 2]);
        Ok(())
    });
}

#[test]
fn a_panic_in_the_after_connect_hook_is_the_callers_error() {
    on_fake(async |db, fake| {
        db.set_max_open_conns(1);
        db.set_after_connect(|conn: Conn| async move {
            assert!(number(&conn).await? > 1, "in a hook");
            Ok(())
        });
        assert!(message(db.ping().await).contains("in a hook"));
        assert_eq!((number(db).await?, fake.open_conns()), (2, vec![2]));
        Ok(())
    });
}

#[test]
fn leaks_are_still_counted_after_the_leak_hook_panics() {
    on_fake(async |db, _| {
        db.set_leak_threshold(secs(10));
        db.set_on_leak(|_| panic!("in a hook"));
        let _first = db.conn().await?;
        pass(secs(5)).await;
        let _second = db.conn().await?;
        pass(secs(20)).await;
        assert_eq!(db.stats().leaks, 2);
        Ok(())
    });
}

#[test]
fn a_panic_in_a_scanner_or_a_valuer_costs_no_slot() {
    on_fake(async |db, fake| {
        db.set_max_open_conns(1);
        script_numbers(fake, 5);
        let one = db.query_row("numbers", ()).scan::<Explosive>();
        assert_eq!(panic_of(one).await, "in a scanner");
        let all = async { collect::<Explosive>(&mut db.query("numbers", ()).await?).await };
        assert_eq!(panic_of(all).await, "in a scanner");
        assert_eq!(
            panic_of(db.exec("insert", (Explosive,))).await,
            "in a valuer"
        );
        assert_eq!(number(db).await?, 1);
        Ok(())
    });
}

#[test]
fn a_panic_among_the_rows_of_a_batch_stores_none() {
    // A call that has to wait makes the panic come while it is in flight.
    for calls_wait in [false, true] {
        on_fake(async |db, fake| {
            if calls_wait {
                let delay = std::time::Duration::from_millis(1);
                fake.on(Op::Exec).sql("insert").delay(delay);
            }
            let rows = || {
                (0..3000)
                    .inspect(|&n| assert!(n < 2000, "in an iterator"))
                    .map(|n| (n,))
            };
            let (conn, tx) = (db.conn().await?, db.begin().await?);
            panic_of(db.exec_many("insert", rows())).await;
            panic_of(conn.exec_many("insert", rows())).await;
            panic_of(tx.exec_many("insert", rows())).await;
            let _ = tx.commit().await;
            assert_eq!(fake.stored().len(), 0);
            Ok(())
        });
    }
}
