use sql_core::Error;
use sql_testkit::fake::Op;

use crate::support::*;

#[test]
fn a_ping_can_precede_every_reuse_but_not_a_first_use() {
    on_fake(async |db, fake| {
        db.set_ping_after_idle(Some(ms(0)));
        db.exec("first", ()).await?;
        db.exec("second", ()).await?;
        assert_eq!(calls(fake), ["Exec first", "Ping", "Exec second"]);
        Ok(())
    });
}

#[test]
fn a_ping_can_be_kept_for_connections_that_have_idled() {
    on_fake(async |db, fake| {
        db.set_ping_after_idle(Some(secs(5)));
        for idle in [0, 4, 4, 6, 0] {
            pass(secs(idle)).await;
            db.exec("work", ()).await?;
        }
        assert_eq!(times(fake, Op::Ping), [secs(14)]);
        Ok(())
    });
}

#[test]
fn failed_pings_at_checkout_are_unseen_however_many_connections_are_dead() {
    on_fake(async |db, fake| {
        db.set_max_open_conns(10);
        fill(db, 10).await?;
        db.set_ping_after_idle(Some(ms(0)));
        fake.on(Op::Ping).fail(refused());
        assert_eq!(number(db).await?, 11);
        assert_eq!(db.stats().health_check_closed, fake.count(Op::Ping) as u64);
        Ok(())
    });
}

#[test]
fn a_ping_at_checkout_has_its_own_short_timeout() {
    on_fake(async |db, fake| {
        fill(db, 1).await?;
        db.set_ping_after_idle(Some(ms(0)));
        db.set_ping_timeout(ms(200));
        fake.on(Op::Ping).hang();
        let (served, took) = timed(number(db)).await;
        assert_eq!((served?, took), (2, ms(200)));
        assert_eq!(db.stats().health_check_closed, 1);
        Ok(())
    });
}

#[test]
fn the_patrol_checks_idle_connections_at_its_interval_and_never_lent_ones() {
    on_fake(async |db, fake| {
        db.set_patrol_interval(secs(30));
        fill(db, 2).await?;
        let _held = db.conn().await?;
        pass(secs(100)).await;
        assert_eq!(times(fake, Op::Ping), [30, 60, 90].map(secs));
        assert_eq!(fake.conns_of(Op::Ping), [1; 3]);

        db.set_patrol_interval(secs(0));
        pass(secs(100)).await;
        assert_eq!(fake.count(Op::Ping), 3);
        Ok(())
    });
}

#[test]
fn the_patrol_replaces_dead_and_silent_connections_unseen() {
    on_fake(async |db, fake| {
        db.set_min_idle_conns(3);
        db.set_patrol_interval(secs(30));
        fake.on(Op::Ping).conn(1).hang();
        fake.on(Op::Ping).conn(2).fail(Error::BadConn);
        pass(secs(35)).await;
        assert_eq!(fake.open_conns(), [3, 4, 5]);
        assert_eq!(db.stats().health_check_closed, 2);
        Ok(())
    });
}

#[test]
fn a_caller_at_the_limit_gets_the_connection_that_the_patrol_was_checking() {
    on_fake(async |db, fake| {
        db.set_max_open_conns(1);
        db.set_patrol_interval(secs(1));
        fill(db, 1).await?;
        let ping = fake.on(Op::Ping).gate();
        ping.reached(1).await;
        assert_eq!((db.stats().idle, db.stats().in_use), (1, 0));
        let caller = start_acquire(db).await;
        assert!(!caller.is_finished());
        ping.open();
        assert_eq!(number(&caller.await.unwrap()?).await?, 1);
        Ok(())
    });
}

#[test]
fn the_adaptive_patrol_checks_more_often_the_longer_a_connection_idles() {
    on_fake(async |db, fake| {
        db.set_adaptive_patrol(secs(40), secs(5));
        db.exec("work", ()).await?;
        pass(secs(82)).await;
        assert_eq!(times(fake, Op::Ping), [40, 60, 70, 75, 80].map(secs));

        db.exec("work", ()).await?;
        pass(secs(61)).await;
        assert_eq!(times(fake, Op::Ping)[5..], [122, 142].map(secs));
        Ok(())
    });
}

#[test]
fn the_three_strategies_combine() {
    on_fake(async |db, fake| {
        db.set_patrol_interval(secs(30));
        db.set_adaptive_patrol(secs(40), secs(10));
        db.set_ping_after_idle(Some(secs(5)));
        db.exec("work", ()).await?;
        pass(secs(67)).await;
        db.exec("work", ()).await?;
        assert_eq!(times(fake, Op::Ping), [30, 50, 60, 67].map(secs));
        Ok(())
    });
}

#[test]
fn a_check_does_not_count_as_use() {
    on_fake(async |db, fake| {
        db.set_conn_max_uses(2);
        db.set_full_reset(true);
        db.set_patrol_interval(secs(1));
        db.exec("work", ()).await?;
        pass(secs(10)).await;
        assert_eq!(
            (fake.count(Op::Ping), fake.count(Op::ClearSession)),
            (10, 1)
        );
        assert_eq!(number(db).await?, 1);
        Ok(())
    });
}

#[test]
fn a_check_does_not_reorder_the_free_list() {
    on_fake(async |db, fake| {
        db.set_max_idle_conns(3);
        db.set_patrol_interval(secs(10));
        for conn in hold(db, 3).await? {
            drop(conn);
            pass(secs(2)).await;
        }
        pass(secs(5)).await;
        assert_eq!(fake.conns_of(Op::Ping), [1]);
        let held = hold(db, 3).await?;
        for (conn, expected) in held.iter().zip([3, 2, 1]) {
            assert_eq!(number(conn).await?, expected);
        }
        Ok(())
    });
}

#[test]
fn a_check_does_not_keep_a_connection_past_its_idle_time() {
    for ping_takes in [0, 900] {
        on_fake(async |db, fake| {
            db.set_conn_max_idle_time(secs(10));
            db.set_patrol_interval(ms(100));
            fake.on(Op::Ping).delay(ms(ping_takes));
            db.exec("work", ()).await?;
            pass(secs(11)).await;
            fake.assert_no_leaks();
            assert_eq!(db.stats().max_idle_time_closed, 1);
            Ok(())
        });
    }
}
