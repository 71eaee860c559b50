use sql_core::Error;
use sql_testkit::fake::Op;

use crate::support::*;

#[test]
fn one_snapshot_shows_who_waits_and_what_is_being_dialled() {
    on_fake(async |db, fake| {
        db.set_max_open_conns(2);
        let _held = db.conn().await?;
        let _dial = fake.on(Op::Connect).gate();
        let waiters = [start_acquire(db).await, start_acquire(db).await];
        let stats = db.stats();
        assert_eq!((stats.waiting, stats.dialing, stats.dials), (2, 1, 2));
        assert_eq!((stats.open_connections, stats.wait_count), (2, 1));
        waiters.iter().for_each(|waiter| waiter.abort());
        Ok(())
    });
}

#[test]
fn dials_their_errors_and_retries_are_counted() {
    on_fake(async |db, fake| {
        fake.on(Op::Connect).times(2).fail(refused());
        fake.on(Op::Exec).times(2).fail(Error::BadConn);
        assert_refused(db.ping().await);
        assert_refused(db.ping().await);
        db.exec("insert", ()).await?;
        let stats = db.stats();
        assert_eq!((stats.dials, stats.dial_errors), (5, 2));
        assert_eq!(
            (stats.retries, stats.broken_closed, closes(&stats)),
            (2, 2, 2)
        );
        Ok(())
    });
}

#[test]
fn the_limits_shown_are_those_in_force() {
    on_fake(async |db, _| {
        assert_eq!(db.stats().max_idle_connections, 2);
        db.set_max_idle_conns(10);
        db.set_max_open_conns(4);
        db.set_min_idle_conns(1);
        let stats = db.stats();
        let limits = [
            stats.max_open_connections,
            stats.max_idle_connections,
            stats.min_idle_connections,
        ];
        assert_eq!(limits, [4, 4, 1]);
        Ok(())
    });
}
