use sql_testkit::fake::Op;

use crate::support::*;

#[test]
fn a_new_lifetime_closes_only_the_connections_that_are_past_it() {
    on_fake(async |db, fake| {
        let old = db.conn().await?;
        pass(secs(5)).await;
        drop((db.conn().await?, old));
        pass(secs(6)).await;
        db.set_conn_max_lifetime(secs(10));
        drop(hold(db, 2).await?);
        assert_eq!(fake.open_conns(), [2, 3]);
        assert_eq!(db.stats().max_lifetime_closed, 1);
        Ok(())
    });
}

#[test]
fn a_lent_connection_outlives_its_lifetime_until_it_returns() {
    on_fake(async |db, fake| {
        db.set_max_open_conns(1);
        db.set_conn_max_lifetime(secs(10));
        let conn = db.conn().await?;
        let waiter = start_acquire(db).await;
        pass(secs(11)).await;
        conn.ping().await?;
        drop(conn);
        assert_eq!(number(&waiter.await.unwrap()?).await?, 2);
        assert_eq!(times(fake, Op::Close), [secs(11)]);
        Ok(())
    });
}

#[test]
fn idle_time_closes_the_connections_that_are_not_reused() {
    on_fake(async |db, fake| {
        db.set_conn_max_idle_time(secs(10));
        fill(db, 5).await?;
        pass(secs(8)).await;
        drop(hold(db, 2).await?);
        pass(secs(4)).await;
        assert_eq!(fake.open_conns(), [4, 5]);
        assert_eq!(db.stats().max_idle_time_closed, 3);

        db.set_conn_max_lifetime(secs(5));
        pass(secs(2)).await;
        fake.assert_no_leaks();
        assert_eq!(db.stats().max_lifetime_closed, 2);
        Ok(())
    });
}

#[test]
fn the_longest_durations_mean_never() {
    on_fake(async |db, fake| {
        db.set_conn_max_lifetime(std::time::Duration::MAX);
        db.set_conn_max_idle_time(std::time::Duration::MAX);
        db.ping().await?;
        pass(secs(3600)).await;
        db.with(&within(std::time::Duration::MAX)).ping().await?;
        assert_eq!(fake.conns_of(Op::Ping), [1, 1]);
        Ok(())
    });
}
