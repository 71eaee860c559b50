use std::cell::RefCell;

use futures_util::future::{join_all, try_join_all};
use sql_core::Error;
use sql_testkit::fake::Op;
use tokio::time::timeout;

use crate::support::*;

#[test]
fn waiters_are_served_in_the_order_they_came() {
    on_fake(async |db, fake| {
        db.set_max_open_conns(1);
        fill(db, 1).await?;
        fake.on(Op::Exec).delay(ms(5));
        let waits = RefCell::new(Vec::new());
        // Each caller queues again at once, so the queue stays 100 deep.
        let caller = async |id: usize| {
            for round in 0..3 {
                let (result, took) = timed(db.exec("turn", (round * 100 + id,))).await;
                waits.borrow_mut().push(took);
                result?;
            }
            Ok::<_, Error>(())
        };
        try_join_all((0..100).map(caller)).await?;
        let in_order: Vec<_> = (0..300).map(|turn| format!("turn({turn})")).collect();
        assert_eq!(fake.stored(), in_order);
        assert_eq!(waits.take().into_iter().max(), Some(ms(500)));
        Ok(())
    });
}

#[test]
fn a_waiter_that_is_handed_a_dead_connection_keeps_its_place() {
    for op in [Op::ResetSession, Op::Exec] {
        on_fake(async |db, fake| {
            db.set_max_open_conns(1);
            let conn = db.conn().await?;
            fake.on(Op::Connect).delay(ms(5));
            fake.on(op).conn(1).fail(Error::BadConn);
            let waiters = try_join_all((0..3).map(|id| db.exec("turn", (id,))));
            tokio::join!(waiters, async { drop(conn) }).0?;
            assert_eq!(fake.stored(), ["turn(0)", "turn(1)", "turn(2)"]);
            Ok(())
        });
    }
}

#[test]
fn a_newcomer_cannot_take_a_connection_that_is_meant_for_a_waiter() {
    on_fake(async |db, _| {
        db.set_max_open_conns(1);
        let conn = db.conn().await?;
        let waiter = start_acquire(db).await;
        drop(conn);
        assert_eq!(db.stats().idle, 0);
        abandon(db.conn()).await;
        assert_eq!(number(&waiter.await.unwrap()?).await?, 1);
        Ok(())
    });
}

#[test]
fn raising_the_open_limit_serves_waiters() {
    on_fake(async |db, _| {
        db.set_max_open_conns(1);
        let _held = db.conn().await?;
        let (first, second) = (start_acquire(db).await, start_acquire(db).await);
        db.set_max_open_conns(2);
        let _first = first.await.unwrap()?;
        assert_eq!(db.stats().waiting, 1);
        db.set_max_open_conns(0);
        assert_eq!(number(&second.await.unwrap()?).await?, 3);
        Ok(())
    });
}

#[test]
fn a_caller_takes_whichever_connection_is_ready_first() {
    on_fake(async |db, fake| {
        let conn = db.conn().await?;
        fake.on(Op::Connect).delay(ms(150));
        let caller = start_acquire(db).await;
        pass(ms(2)).await;
        drop(conn);
        let (conn, took) = timed(caller).await;
        assert_eq!((number(&conn.unwrap()?).await?, took), (1, ms(0)));
        assert_eq!(
            (db.stats().wait_count, db.stats().wait_duration),
            (0, ms(0))
        );
        Ok(())
    });
}

#[test]
fn dials_run_side_by_side() {
    on_fake(async |db, fake| {
        fake.on(Op::Connect).delay(ms(100));
        let (held, took) = timed(try_join_all((0..3).map(|_| db.conn()))).await;
        assert_eq!((held?.len(), took), (3, ms(100)));
        Ok(())
    });
}

#[test]
fn one_stuck_dial_blocks_no_other_and_times_out() {
    on_fake(async |db, fake| {
        db.set_max_open_conns(3);
        let held = hold(db, 3).await?;
        fake.on(Op::Connect).once().hang();
        let (served, took) = timed(async {
            let break_all = async {
                (1..=3).for_each(|conn| fake.invalidate(conn));
                drop(held);
            };
            tokio::join!(burst(db, 6), break_all).0
        })
        .await;
        served?;
        assert_eq!((took, fake.dialing()), (ms(0), 1));
        pass(secs(30)).await;
        assert_eq!((fake.dialing(), db.stats().dial_errors), (0, 1));
        hold(db, 3).await.map(drop)
    });
}

#[test]
fn every_waiter_hears_of_it_when_every_dial_fails() {
    on_fake(async |db, fake| {
        db.set_max_open_conns(2);
        fake.on(Op::Connect).delay(ms(10));
        fake.on(Op::Connect).fail(refused());
        let (results, took) = timed(join_all((0..10).map(|_| db.ping()))).await;
        results.into_iter().for_each(assert_refused);
        assert!(took <= ms(50), "{took:?}");
        pass(ms(10)).await;
        assert_at_rest(db, fake);
        Ok(())
    });
}

#[test]
fn every_waiter_is_served_when_each_connection_breaks_after_one_use() {
    on_fake(async |db, fake| {
        db.set_max_open_conns(2);
        fake.on(Op::Exec).delay(ms(1));
        fake.on(Op::Exec).invalidate();
        burst(db, 10).await?;
        assert_eq!((fake.count(Op::Connect), fake.peak_open()), (10, 2));
        Ok(())
    });
}

#[test]
fn deadlines_shorter_than_a_dial_do_not_stop_the_pool_from_filling() {
    on_fake(async |db, fake| {
        fake.on(Op::Connect).delay(ms(200));
        for _ in 0..3 {
            let (result, took) = timed(timeout(ms(50), db.ping())).await;
            assert_eq!((result.is_err(), took), (true, ms(50)));
        }
        pass(ms(50)).await;
        for _ in 0..36 {
            timeout(ms(50), db.ping()).await.unwrap()?;
            pass(ms(50)).await;
        }
        assert_eq!(fake.count(Op::Connect), 1);
        Ok(())
    });
}

#[test]
fn thousands_of_impatient_waiters_lose_no_slot() {
    on_fake(async |db, fake| {
        db.set_max_open_conns(2);
        // Holds and timeouts end on the same ticks, so many waiters leave just as they are served.
        let callers = (0..40).map(|seed| {
            let (db, mut rng) = (db.clone(), fastrand::Rng::with_seed(seed));
            tokio::spawn(async move {
                for _ in 0..100 {
                    let held = tokio::select! {
                        biased;
                        () = tokio::time::sleep(ms(rng.u64(1..8))) => continue,
                        conn = db.conn() => conn.unwrap(),
                    };
                    tokio::time::sleep(ms(1)).await;
                    drop(held);
                }
            })
        });
        try_join_all(callers).await.unwrap();
        assert!(db.stats().wait_count > 3000);
        assert_at_rest(db, fake);
        let _both = hold(db, 2).await?;
        assert_eq!(fake.count(Op::Connect), 2);
        Ok(())
    });
}

#[test]
fn a_lone_caller_is_not_stuck_behind_an_abandoned_dial_that_hangs() {
    on_fake(async |db, fake| {
        fake.on(Op::Connect).once().hang();
        assert!(timeout(secs(2), db.ping()).await.is_err());
        let (result, took) = timed(db.ping()).await;
        assert_eq!(took, ms(0));
        result
    });
}
