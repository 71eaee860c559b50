use std::collections::BTreeSet;

use futures_util::future::try_join_all;
use sql_core::{Conn, DB, Eviction};
use sql_testkit::fake::Op;

use crate::support::*;

fn set_up_sessions(db: &DB) {
    db.set_after_connect(|conn: Conn| async move { conn.exec("set up", ()).await.map(drop) });
}

#[test]
fn a_connection_is_closed_after_its_last_use() {
    on_fake(async |db, fake| {
        db.set_max_open_conns(1);
        db.set_conn_max_uses(3);
        burst(db, 7).await?;
        assert_eq!(fake.conns_of(Op::Exec), [1, 1, 1, 2, 2, 2, 3]);
        assert_eq!(db.stats().max_uses_closed, 2);
        Ok(())
    });
}

#[test]
fn a_whole_transaction_is_one_use() {
    on_fake(async |db, _| {
        db.set_conn_max_uses(2);
        let tx = db.begin().await?;
        for _ in 0..5 {
            tx.exec("insert", ()).await?;
        }
        tx.commit().await?;
        assert_eq!((number(db).await?, number(db).await?), (1, 2));
        Ok(())
    });
}

/// Drawing the jitter anew at each check would close nearly all at the earliest moment.
#[test]
fn jitter_spreads_the_closes_of_busy_connections_that_opened_together() {
    on_fake(async |db, fake| {
        db.set_conn_max_lifetime(secs(10));
        db.set_conn_lifetime_jitter(secs(4));
        fill(db, 50).await?;
        fake.on(Op::Exec).delay(ms(100));
        try_join_all((0..50).map(async |_| {
            for _ in 0..105 {
                db.exec("work", ()).await?;
            }
            Ok::<_, sql_core::Error>(())
        }))
        .await?;

        let closes = times(fake, Op::Close);
        assert_eq!(closes.len(), 50);
        assert!(
            closes[0] >= secs(6) && closes[49] <= ms(10_100),
            "{closes:?}"
        );
        assert!(closes[25] > ms(6700), "{closes:?}");
        assert!(BTreeSet::from_iter(closes).len() > 12);
        Ok(())
    });
}

#[test]
fn a_full_idle_list_closes_the_returned_connection_or_the_oldest() {
    for (eviction, kept) in [(Eviction::Returned, [1, 2]), (Eviction::Oldest, [2, 3])] {
        on_fake(async |db, fake| {
            db.set_idle_eviction(eviction);
            drop(hold(db, 3).await?);
            settle().await;
            assert_eq!(fake.open_conns(), kept);
            assert_eq!(db.stats().max_idle_closed, 1);
            Ok(())
        });
    }
}

#[test]
fn a_full_reset_comes_between_borrowers_and_is_followed_by_the_hook() {
    on_fake(async |db, fake| {
        db.set_max_open_conns(1);
        db.set_full_reset(true);
        set_up_sessions(db);
        tokio::try_join!(db.exec("first", ()), db.exec("second", ()))?;
        let expected = [
            "Exec set up",
            "Exec first",
            "ClearSession",
            "Exec set up",
            "Exec second",
        ];
        assert_eq!(calls(fake)[..5], expected);
        assert_eq!(fake.count(Op::Connect), 1);
        Ok(())
    });
}

#[test]
fn a_full_reset_does_not_make_a_lone_caller_open_more_connections() {
    on_fake(async |db, fake| {
        db.set_full_reset(true);
        for _ in 0..20 {
            db.ping().await?;
        }
        settle().await;
        assert!(fake.count(Op::Connect) <= 2, "{:#?}", db.stats());
        Ok(())
    });
}

#[test]
fn a_statement_is_prepared_again_after_a_full_reset() {
    on_fake(async |db, fake| {
        db.set_max_open_conns(1);
        db.set_full_reset(true);
        let stmt = db.prepare("insert").await?;
        stmt.exec(()).await?;
        assert_eq!(fake.conns_of(Op::Prepare), [1, 1]);
        Ok(())
    });
}

#[test]
fn a_full_reset_that_fails_or_hangs_replaces_the_connection_unseen() {
    for (op, hangs) in [
        (Op::ClearSession, false),
        (Op::ClearSession, true),
        (Op::Exec, false),
    ] {
        on_fake(async |db, fake| {
            db.set_max_open_conns(1);
            db.set_full_reset(true);
            set_up_sessions(db);
            let conn = db.conn().await?;
            match hangs {
                true => fake.on(op).conn(1).hang(),
                false => fake.on(op).conn(1).fail(refused()),
            }
            drop(conn);
            assert_eq!(number(db).await?, 2);
            Ok(())
        });
    }
}
