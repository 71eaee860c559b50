use futures_util::future::try_join_all;
use sql_core::{Conn, Error};
use sql_testkit::fake::Op;

use crate::support::*;

#[test]
fn by_default_nothing_is_dialled_or_run_until_it_is_needed() {
    on_fake(async |db, fake| {
        db.warm_up().await?;
        pass(secs(3600)).await;
        assert_eq!((fake.log().len(), live_tasks()), (0, 0));

        db.exec("insert", ()).await?;
        pass(secs(3600)).await;
        db.exec("insert", ()).await?;
        assert_eq!(calls(fake), ["Exec insert"; 2]);
        assert_eq!(fake.count(Op::Connect), 1);
        Ok(())
    });
}

#[test]
fn warming_up_waits_for_the_minimum_dialled_side_by_side() {
    on_fake(async |db, fake| {
        fake.on(Op::Connect).delay(ms(100));
        db.set_min_idle_conns(5);
        let (warm, took) = timed(db.warm_up()).await;
        warm?;
        assert_eq!((db.stats().idle, took), (5, ms(100)));
        Ok(())
    });
}

#[test]
fn a_minimum_set_outside_a_runtime_is_met_by_warming_up() {
    let fake = sql_testkit::fake::Fake::new();
    let db = sql_core::open_db(fake.clone());
    db.set_min_idle_conns(3);
    on_paused_clock(async {
        db.warm_up().await?;
        assert_eq!(db.stats().idle, 3);
        check_for_leaks(db, &fake).await
    });
}

#[test]
fn warming_up_reports_why_dials_fail() {
    on_fake(async |db, fake| {
        fake.on(Op::Connect).fail(refused());
        db.set_min_idle_conns(3);
        assert_refused(db.warm_up().await);
        fake.clear_script();
        assert_eq!(timed(db.warm_up()).await.1, ms(0));
        assert_eq!(db.stats().idle, 3);
        Ok(())
    });
}

#[test]
fn the_minimum_is_topped_up_as_connections_are_taken_within_the_open_limit() {
    on_fake(async |db, _| {
        db.set_max_open_conns(5);
        db.set_min_idle_conns(2);
        let mut held = Vec::new();
        for idle in [2, 2, 2, 1, 0] {
            held.push(db.conn().await?);
            settle().await;
            assert_eq!(db.stats().idle, idle);
        }
        Ok(())
    });
}

#[test]
fn the_minimum_is_restored_when_connections_expire() {
    on_fake(async |db, fake| {
        db.set_min_idle_conns(2);
        db.set_conn_max_lifetime(secs(10));
        pass(secs(12)).await;
        assert_eq!(fake.open_conns(), [3, 4]);
        db.set_conn_max_lifetime(secs(0));
        Ok(())
    });
}

#[test]
fn the_pool_grows_ahead_once_the_share_in_use_passes_the_threshold() {
    on_fake(async |db, fake| {
        fill(db, 4).await?;
        db.set_grow_threshold(0.75);
        fake.on(Op::Connect).delay(ms(100));
        let mut held = hold(db, 3).await?;
        settle().await;
        assert_eq!(fake.dialing(), 0);

        held.push(db.conn().await?);
        pass(ms(100)).await;
        // Four in use of six is the first share that is not above three quarters.
        assert_eq!(db.stats().open_connections, 6);
        assert_eq!(timed(db.conn()).await.1, ms(0));
        Ok(())
    });
}

#[test]
fn growth_respects_the_open_limit_and_does_not_churn() {
    for (max_open, open) in [(11, 11), (0, 12)] {
        on_fake(async |db, fake| {
            db.set_max_open_conns(max_open);
            db.set_grow_threshold(0.1);
            let _held = hold(db, 10).await?;
            pass(secs(600)).await;
            assert_eq!((fake.count(Op::Connect), fake.count(Op::Close)), (open, 0));
            Ok(())
        });
    }
}

#[test]
fn a_dial_has_thirty_seconds_unless_another_deadline_is_set() {
    on_fake(async |db, fake| {
        fake.on(Op::Connect).hang();
        for limit in [secs(30), secs(2)] {
            let (result, took) = timed(db.ping()).await;
            assert_err!(result, Error::DialTimeout(told) if told == limit);
            assert_eq!((took, fake.dialing()), (limit, 0));
            db.set_dial_timeout(secs(2));
        }
        Ok(())
    });
}

#[test]
fn dials_in_flight_are_bounded() {
    on_fake(async |db, fake| {
        db.set_max_dials(3);
        fake.on(Op::Connect).delay(ms(100));
        let (held, took) = timed(try_join_all((0..10).map(|_| db.conn()))).await;
        assert_eq!((held?.len(), took, fake.peak_dialing()), (10, ms(400), 3));
        assert_eq!(db.stats().wait_count, 0);
        Ok(())
    });
}

#[test]
fn background_dials_back_off_while_the_server_is_down_and_then_recover() {
    on_fake(async |db, fake| {
        fake.on(Op::Connect).fail(refused());
        db.set_min_idle_conns(4);
        pass(secs(120)).await;
        let mut dials = times(fake, Op::Connect);
        assert!((8..30).contains(&dials.len()), "{dials:?}");
        dials.dedup();
        let gaps: Vec<_> = dials.windows(2).map(|pair| pair[1] - pair[0]).collect();
        assert!(
            gaps.is_sorted() && gaps[0] < gaps[gaps.len() - 1],
            "{gaps:?}"
        );

        fake.clear_script();
        pass(secs(10)).await;
        assert_eq!(db.stats().idle, 4);
        Ok(())
    });
}

#[test]
fn a_caller_does_not_wait_out_the_back_off() {
    on_fake(async |db, fake| {
        fake.on(Op::Connect).fail(refused());
        db.set_min_idle_conns(1);
        pass(secs(60)).await;
        fake.clear_script();
        let (result, took) = timed(db.ping()).await;
        assert_eq!(took, ms(0));
        result
    });
}

#[test]
fn a_burst_of_fifty_with_slow_dials_opens_few_connections() {
    for idle in [5, 0] {
        on_fake(async |db, fake| {
            if idle > 0 {
                db.set_max_open_conns(50);
                fill(db, idle).await?;
            }
            fake.on(Op::Connect).delay(ms(150));
            fake.on(Op::Exec).delay(ms(2));
            let (served, took) = timed(burst(db, 50)).await;
            served?;
            pass(secs(1)).await;
            let dials = fake.count(Op::Connect) - idle;
            assert!(dials <= 16, "{dials} dials");
            assert!(took <= ms(if idle > 0 { 20 } else { 164 }), "{took:?}");
            Ok(())
        });
    }
}

#[test]
fn the_hook_sets_up_each_connection_once_before_its_first_use() {
    on_fake(async |db, fake| {
        db.set_after_connect(|conn: Conn| async move { conn.exec("set up", ()).await.map(drop) });
        db.set_max_idle_conns(8);
        for _ in 0..2 {
            let _held = hold(db, 8).await?;
            assert_eq!(fake.conns_of(Op::Exec), [1, 2, 3, 4, 5, 6, 7, 8]);
        }
        Ok(())
    });
}

#[test]
fn a_failed_hook_fails_the_dial_and_closes_the_connection() {
    on_fake(async |db, fake| {
        db.set_after_connect(|_| async { Err(refused()) });
        assert_refused(db.ping().await);
        settle().await;
        fake.assert_no_leaks();
        assert_eq!(calls(fake), ["Close"]);
        assert_eq!(db.stats().dial_errors, 1);
        Ok(())
    });
}

#[test]
fn the_dial_deadline_covers_the_hook() {
    on_fake(async |db, fake| {
        db.set_dial_timeout(secs(1));
        db.set_after_connect(|conn: Conn| async move { conn.exec("set up", ()).await.map(drop) });
        fake.on(Op::Exec).once().hang();
        assert_err!(db.ping().await, Error::DialTimeout(_));
        assert_eq!(number(db).await?, 2);
        assert_eq!(fake.open_conns(), [2]);
        Ok(())
    });
}

#[test]
fn a_hook_cannot_leave_a_transaction_or_rows_to_the_first_borrower() {
    for sql in ["begin", "numbers"] {
        on_fake(async |db, fake| {
            script_numbers(fake, 5);
            db.set_after_connect(move |conn: Conn| async move {
                conn.exec(sql, ()).await?;
                conn.query(sql, ()).await.map(drop)
            });
            if db.conn().await.is_ok() {
                fake.assert_at_rest();
            }
            settle().await;
            assert_at_rest(db, fake);
            Ok(())
        });
    }
}

#[test]
fn a_conn_that_a_hook_keeps_cannot_reach_the_pooled_connection() {
    on_fake(async |db, _| {
        let (keep, kept) = std::sync::mpsc::channel();
        db.set_after_connect(move |conn: Conn| {
            keep.send(conn).unwrap();
            async { Ok(()) }
        });
        db.ping().await?;
        assert_err!(kept.try_recv().unwrap().ping().await, Error::ConnDone);
        Ok(())
    });
}

#[test]
fn a_minimum_that_is_set_just_after_a_failed_dial_is_filled() {
    on_fake(async |db, fake| {
        fake.on(Op::Connect).once().fail(refused());
        assert_refused(db.ping().await);
        db.set_min_idle_conns(2);
        settle().await;
        assert_eq!(db.stats().idle, 2);
        Ok(())
    });
}
