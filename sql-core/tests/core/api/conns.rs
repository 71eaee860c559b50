use sql_core::{Error, Result};
use sql_testkit::fake::{FakeConn, Op};

use crate::support::*;

#[test]
fn every_call_on_a_conn_runs_on_the_same_connection() {
    on_fake(async |db, fake| {
        let conn = db.conn().await?;
        assert_eq!((number(db).await?, number(&conn).await?), (2, 1));
        conn.ping().await?;
        conn.prepare("insert").await?.exec(()).await?;
        assert_eq!([Op::Ping, Op::Exec].map(|op| fake.conns_of(op)), [[1], [1]]);
        Ok(())
    });
}

#[test]
fn a_closed_conn_is_back_in_the_pool_and_refuses_everything() {
    on_fake(async |db, fake| {
        let conn = db.conn().await?;
        let stmt = conn.prepare("select").await?;
        conn.close().await?;
        settle().await;
        assert_at_rest(db, fake);
        assert_err!(conn.exec("late", ()).await, Error::ConnDone);
        assert_err!(conn.ping().await, Error::ConnDone);
        assert_err!(conn.begin().await, Error::ConnDone);
        assert_err!(conn.close().await, Error::ConnDone);
        assert_err!(stmt.exec(()).await, Error::ConnDone | Error::StmtClosed);
        Ok(())
    });
}

#[test]
fn a_conn_keeps_its_connection_through_transactions() {
    on_fake(async |db, fake| {
        let conn = db.conn().await?;
        let tx = conn.begin().await?;
        tx.exec("kept", ()).await?;
        tx.commit().await?;
        conn.begin().await?.exec("dropped", ()).await?;
        conn.exec("after", ()).await?;
        assert_err!(tx.exec("late", ()).await, Error::TxDone);
        assert_eq!(fake.stored(), ["kept", "after"]);
        assert_eq!(
            (fake.conns_of(Op::Exec), db.stats().in_use),
            (vec![1; 3], 1)
        );
        Ok(())
    });
}

#[test]
fn a_transaction_and_rows_outlive_the_conn_that_they_came_from() {
    on_fake(async |db, fake| {
        script_numbers(fake, 3);
        let tx = db.conn().await?.begin().await?;
        let mut rows = db.conn().await?.query("numbers", ()).await?;
        settle().await;
        tx.exec("insert", ()).await?;
        tx.commit().await?;
        assert_eq!(collect::<i32>(&mut rows).await?, [0, 1, 2]);
        assert_eq!(fake.stored(), ["insert"]);
        Ok(())
    });
}

#[test]
fn a_raw_transaction_lasts_on_a_conn_but_never_reaches_the_pool() {
    on_fake(async |db, fake| {
        let conn = db.conn().await?;
        for sql in ["begin", "kept", "commit", "begin", "forgotten"] {
            conn.exec(sql, ()).await?;
        }
        drop(conn);
        settle().await;
        assert_at_rest(db, fake);
        assert_eq!((fake.stored(), db.stats().idle), (vec!["kept".into()], 1));
        Ok(())
    });
}

#[test]
fn a_conns_statement_can_have_two_results_open_where_the_driver_can() {
    on_fake(async |db, fake| {
        fake.set_interleaves_cursors(true);
        script_numbers(fake, 3);
        let conn = db.conn().await?;
        let stmt = conn.prepare("numbers").await?;
        let _open = (stmt.query(()).await?, stmt.query(()).await?);
        assert_eq!(fake.conns_of(Op::Query), [1, 1]);
        assert_eq!(fake.conn_states()[0].cursors, 2);
        Ok(())
    });
}

#[test]
fn raw_lends_the_drivers_own_connection() {
    on_fake(async |db, _| {
        let (conn, tx) = (db.conn().await?, db.begin().await?);
        let of_conn = conn.raw(async |raw| Ok(raw.downcast_mut::<FakeConn>()?.number()));
        let of_tx = tx.raw(async |raw| Ok(raw.downcast_mut::<FakeConn>()?.number()));
        assert_eq!((of_conn.await?, of_tx.await?), (1, 2));
        Ok(())
    });
}

#[test]
fn a_panic_inside_raw_frees_the_slot() {
    on_fake(async |db, fake| {
        let conn = db.conn().await?;
        let raw = conn.raw(async |_| -> Result<()> { panic!("in raw") });
        assert_eq!(panic_of(raw).await, "in raw");
        drop(conn);
        settle().await;
        assert_at_rest(db, fake);
        Ok(())
    });
}

#[test]
fn bad_conn_from_raw_closes_the_connection() {
    on_fake(async |db, fake| {
        let conn = db.conn().await?;
        let raw = conn.raw(async |_| Err::<(), _>(Error::BadConn));
        assert_err!(raw.await, Error::BadConn);
        assert_err!(conn.ping().await, Error::ConnDone);
        settle().await;
        fake.assert_no_leaks();
        Ok(())
    });
}

#[test]
fn a_discarded_conn_is_closed_instead_of_pooled() {
    on_fake(async |db, fake| {
        db.conn().await?.discard();
        settle().await;
        fake.assert_no_leaks();
        assert_eq!(db.stats().discarded_closed, 1);
        Ok(())
    });
}

#[test]
fn a_conn_can_be_marked_to_be_discarded_when_it_is_dropped() {
    on_fake(async |db, fake| {
        let held = hold(db, 2).await?;
        held.iter().for_each(|conn| conn.discard_on_drop(true));
        held[1].discard_on_drop(false);
        drop(held);
        settle().await;
        assert_eq!(fake.open_conns(), [2]);
        Ok(())
    });
}

#[test]
fn an_invalid_connection_is_not_pooled() {
    on_fake(async |db, fake| {
        db.set_max_open_conns(1);
        let conn = db.conn().await?;
        fake.invalidate(1);
        drop(conn);
        assert_eq!(db.stats().idle, 0);
        assert_eq!(number(db).await?, 2);
        assert_eq!(db.stats().broken_closed, 1);
        Ok(())
    });
}

#[test]
fn a_connection_that_asks_to_retire_serves_its_holder_and_is_then_closed() {
    on_fake(async |db, fake| {
        fake.on(Op::Exec).once().retire();
        let conn = db.conn().await?;
        conn.exec("huge", ()).await?;
        assert_eq!(number(&conn).await?, 1);
        drop(conn);
        assert_eq!((number(db).await?, fake.open_conns()), (2, vec![2]));
        Ok(())
    });
}

#[test]
fn a_second_transaction_on_a_conn_is_refused_and_the_first_goes_on() {
    on_fake(async |db, fake| {
        let conn = db.conn().await?;
        let tx = conn.begin().await?;
        tx.exec("insert", ()).await?;
        assert_err!(conn.begin().await, Error::Unsupported(_));
        tx.commit().await?;
        assert_eq!(calls(fake), ["Begin", "Exec insert", "Commit"]);
        Ok(())
    });
}
