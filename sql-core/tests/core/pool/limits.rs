use sql_core::Error;
use sql_testkit::fake::{Fake, Op};

use crate::support::*;

#[test]
fn by_default_open_connections_are_unlimited_and_two_stay_idle() {
    on_fake(async |db, fake| {
        drop(hold(db, 30).await?);
        settle().await;
        assert_eq!(fake.open_conns(), [1, 2]);
        assert_eq!((db.stats().wait_count, db.stats().max_idle_closed), (0, 28));
        Ok(())
    });
}

#[test]
fn the_connection_returned_last_is_lent_first() {
    on_fake(async |db, _| {
        fill(db, 3).await?;
        let held = hold(db, 2).await?;
        assert_eq!((number(&held[0]).await?, number(&held[1]).await?), (3, 2));
        Ok(())
    });
}

#[test]
fn an_idle_limit_of_zero_closes_connections_now_and_on_each_return() {
    on_fake(async |db, fake| {
        db.ping().await?;
        db.set_max_idle_conns(0);
        assert_eq!(db.stats().idle, 0);
        for _ in 0..10 {
            db.begin().await?.commit().await?;
        }
        settle().await;
        fake.assert_no_leaks();
        assert_eq!(db.stats().max_idle_closed, 11);
        Ok(())
    });
}

#[test]
fn a_connection_that_fits_the_idle_list_is_never_counted_as_closed() {
    on_fake(async |db, _| {
        db.set_max_open_conns(1);
        db.set_max_idle_conns(1);
        for _ in 0..10 {
            assert_eq!(number(db).await?, 1);
        }
        assert_eq!(db.stats().max_idle_closed, 0);
        Ok(())
    });
}

#[test]
fn the_open_limit_holds_under_load_and_lowers_the_idle_limit() {
    on_fake(async |db, fake| {
        db.set_max_idle_conns(10);
        db.set_max_open_conns(10);
        fake.on(Op::Exec).delay(ms(25));
        for _ in 0..2 {
            assert_eq!(timed(burst(db, 50)).await.1, ms(125));
        }
        assert_eq!((fake.count(Op::Connect), db.stats().idle), (10, 10));

        db.set_max_open_conns(5);
        db.set_max_open_conns(0);
        burst(db, 20).await?;
        settle().await;
        assert_eq!(fake.open_conns().len(), 5);
        Ok(())
    });
}

#[test]
fn a_lowered_open_limit_takes_effect_as_connections_return() {
    on_fake(async |db, fake| {
        let mut held = hold(db, 3).await?;
        db.set_max_open_conns(2);
        let waiter = start_acquire(db).await;
        assert_eq!(db.stats().open_connections, 3);

        held.pop();
        settle().await;
        assert!(!waiter.is_finished());
        assert_eq!(
            (fake.open_conns(), db.stats().max_open_closed),
            (vec![1, 2], 1)
        );
        held.pop();
        assert_eq!(number(&waiter.await.unwrap()?).await?, 2);
        Ok(())
    });
}

#[test]
fn a_slot_stays_taken_until_its_connection_has_closed() {
    on_fake(async |db, fake| {
        db.set_max_open_conns(1);
        db.set_max_idle_conns(0);
        fake.on(Op::Close).delay(ms(40));
        db.ping().await?;
        assert_eq!(db.stats().open_connections, 1);
        db.ping().await?;
        assert_eq!(times(fake, Op::Connect), [ms(0), ms(40)]);
        Ok(())
    });
}

#[test]
fn a_dial_that_nobody_needs_any_more_is_closed_if_the_idle_list_is_full() {
    on_fake(async |db, fake| {
        db.set_max_open_conns(3);
        let held = hold(db, 2).await?;
        let gate = fake.on(Op::Connect).gate();
        let third = start_acquire(db).await;
        drop(held);
        drop(third.await.unwrap()?);
        gate.open();
        settle().await;
        assert_eq!(
            (fake.open_conns(), fake.conns_of(Op::Close)),
            (vec![1, 2], vec![3])
        );
        Ok(())
    });
}

#[test]
fn stats_follow_a_connection_from_dial_to_close() {
    on_fake(async |db, _| {
        let counts = || {
            let stats = db.stats();
            [stats.open_connections, stats.in_use, stats.idle]
        };
        assert_eq!(counts(), [0, 0, 0]);
        let tx = db.begin().await?;
        assert_eq!(counts(), [1, 1, 0]);
        tx.commit().await?;
        assert_eq!(counts(), [1, 0, 1]);
        db.close().await?;
        assert_eq!(counts(), [0, 0, 0]);
        Ok(())
    });
}

#[test]
fn a_closed_pool_refuses_every_call_every_time() {
    on_fake(async |db, fake| {
        db.close().await?;
        for _ in 0..2 {
            assert_eq!(message(db.ping().await), "sql: database is closed");
            assert_err!(db.exec("late", ()).await, Error::DBClosed);
            assert_err!(db.query("late", ()).await, Error::DBClosed);
            assert_err!(db.prepare("late").await, Error::DBClosed);
            assert_err!(db.begin().await, Error::DBClosed);
            assert_err!(db.conn().await, Error::DBClosed);
        }
        assert_eq!(fake.count(Op::Connect), 0);
        Ok(())
    });
}

#[test]
fn closing_fails_waiters_and_lets_holders_finish() {
    on_fake(async |db, fake| {
        db.set_max_open_conns(1);
        let tx = db.begin().await?;
        let waiter = start_acquire(db).await;
        db.close().await?;
        assert_err!(waiter.await.unwrap(), Error::DBClosed);
        tx.exec("insert", ()).await?;
        tx.commit().await?;
        settle().await;
        fake.assert_no_leaks();
        Ok(())
    });
}

#[test]
fn dropping_the_last_handle_leaves_no_task_and_no_connection() {
    on_paused_clock(async {
        let fake = Fake::new();
        let db = sql_core::open_db(fake.clone());
        db.set_conn_max_lifetime(secs(3600));
        fill(&db, 3).await?;
        let conn = db.conn().await?;
        drop(db);
        conn.ping().await?;
        drop(conn);
        settle().await;
        fake.assert_no_leaks();
        assert_eq!(live_tasks(), 0);
        Ok(())
    });
}
