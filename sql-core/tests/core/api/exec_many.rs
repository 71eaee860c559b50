use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use sql_core::{Error, args};
use sql_testkit::fake::{Fake, Op};

use crate::support::*;

fn fail_after(fake: &Fake, rows: usize, error: Error) {
    fake.on(Op::Exec).sql("insert").times(rows).succeed();
    fake.on(Op::Exec).sql("insert").once().fail(error);
}

#[test]
fn every_row_is_stored_in_order_in_one_transaction() {
    on_fake(async |db, fake| {
        let result = db.exec_many("insert", (0..2500).map(|n| (n,))).await?;
        assert_eq!(result.rows_affected()?, 2500);
        let expected: Vec<_> = (0..2500).map(|n| format!("insert({n})")).collect();
        assert_eq!(fake.stored(), expected);
        assert_eq!((fake.count(Op::Begin), fake.count(Op::Commit)), (1, 1));
        Ok(())
    });
}

#[test]
fn a_context_that_ends_with_the_last_row_stops_the_commit() {
    on_fake(async |db, fake| {
        let (ctx, token) = cancellable();
        let rows = (0..3).map(|n| (n,)).inspect(|&(n,)| {
            if n == 2 {
                token.cancel();
            }
        });
        let result = db.with(&ctx).exec_many("insert", rows).await;
        assert_err!(result, Error::Canceled);
        settle().await;
        assert_eq!((fake.count(Op::Commit), fake.count(Op::Rollback)), (0, 1));
        assert_eq!(db.stats().idle, 1);
        Ok(())
    });
}

#[test]
fn one_more_chunk_of_rows_is_made_while_the_database_works() {
    on_fake(async |db, fake| {
        let (gate, made) = (fake.on(Op::Exec).once().gate(), AtomicUsize::new(0));
        let rows = (0..5000).map(|_| (made.fetch_add(1, SeqCst) as i64,));
        let (result, ()) = tokio::join!(db.exec_many("insert", rows), async {
            gate.reached(1).await;
            // The reader yields by the real clock, so wait until nothing is left to run.
            pass(ms(1)).await;
            assert_eq!(made.load(SeqCst), 2048);
            gate.pass(1);
        });
        assert_eq!(result?.rows_affected()?, 5000);
        let expected: Vec<_> = (0..5000).map(|n| format!("insert({n})")).collect();
        assert_eq!(fake.stored(), expected);
        Ok(())
    });
}

#[test]
fn no_rows_affect_nothing() {
    on_fake(async |db, fake| {
        let result = db.exec_many("insert", Vec::<(i32,)>::new()).await?;
        assert_eq!((result.rows_affected()?, fake.count(Op::Exec)), (0, 0));
        Ok(())
    });
}

#[test]
fn one_failed_row_stores_none() {
    on_fake(async |db, fake| {
        fail_after(fake, 1500, refused());
        assert_refused(db.exec_many("insert", (0..2500).map(|n| (n,))).await);
        assert_eq!((fake.count(Op::Exec), fake.stored().len()), (1501, 0));
        Ok(())
    });
}

#[test]
fn a_connection_lost_half_way_stores_all_rows_or_none() {
    on_fake(async |db, fake| {
        fail_after(fake, 1500, Error::BadConn);
        let result = db.exec_many("insert", (0..2500).map(|n| (n,))).await;
        assert_eq!(fake.stored().len(), if result.is_ok() { 2500 } else { 0 });
        Ok(())
    });
}

#[test]
fn a_row_with_the_wrong_number_of_arguments_stores_none() {
    on_fake(async |db, fake| {
        let stmt = db.prepare("insert ?").await?;
        let uneven = stmt.exec_many([args![1], args![2, 3]]).await;
        assert_err!(
            uneven,
            Error::ArgCount {
                expected: 1,
                got: 2
            }
        );
        stmt.exec_many([(4,), (5,)]).await?;
        assert_eq!(fake.stored(), ["insert ?(4)", "insert ?(5)"]);
        Ok(())
    });
}

#[test]
fn inside_a_transaction_the_rows_share_its_fate() {
    on_fake(async |db, fake| {
        let tx = db.begin().await?;
        tx.exec_many("insert", [(1,), (2,)]).await?;
        tx.rollback().await?;
        assert!(fake.stored().is_empty());
        Ok(())
    });
}

#[test]
fn inside_a_transaction_a_failure_leaves_no_row_to_be_committed() {
    on_fake(async |db, fake| {
        fail_after(fake, 1, refused());
        let tx = db.begin().await?;
        tx.exec("before", ()).await?;
        assert_refused(tx.exec_many("insert", [(1,), (2,)]).await);
        tx.commit().await?;
        assert_eq!(fake.stored(), ["before"]);
        Ok(())
    });
}

#[test]
fn on_a_conn_a_failure_leaves_no_transaction_open() {
    on_fake(async |db, fake| {
        fail_after(fake, 1, refused());
        let conn = db.conn().await?;
        assert_refused(conn.exec_many("insert", [(1,), (2,)]).await);
        conn.exec_many("insert", [(3,)]).await?;
        assert_eq!(fake.stored(), ["insert(3)"]);
        Ok(())
    });
}
