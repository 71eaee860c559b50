use futures_util::future::try_join_all;
use sql_core::Error;
use sql_testkit::fake::Op;

use crate::support::*;

#[test]
fn a_statement_is_prepared_once_and_holds_no_connection_between_calls() {
    on_fake(async |db, fake| {
        let stmt = db.prepare("echo ?").await?;
        for sent in 1..=3 {
            assert_at_rest(db, fake);
            assert_eq!(stmt.query_row((sent,)).scan::<i32>().await?, sent);
        }
        assert_eq!(fake.count(Op::Prepare), 1);
        assert!(fake.calls(Op::Query).iter().all(|query| query.prepared));
        Ok(())
    });
}

#[test]
fn a_wrong_argument_count_is_refused_before_the_driver_runs() {
    on_fake(async |db, fake| {
        let stmt = db.prepare("insert ?, ?").await?;
        assert_eq!(stmt.exec(("hen", 2)).await?.rows_affected()?, 1);
        let none = stmt.exec(()).await;
        assert_eq!(message(none), "sql: expected 2 arguments, got 0");
        let three = stmt.query((1, 2, 3)).await;
        assert_eq!(message(three), "sql: expected 2 arguments, got 3");
        assert_eq!((fake.count(Op::Exec), fake.count(Op::Query)), (1, 0));
        Ok(())
    });
}

#[test]
fn any_number_of_arguments_passes_when_the_driver_cannot_count_them() {
    on_fake(async |db, fake| {
        db.prepare("insert").await?.exec((1, 2)).await?;
        assert_eq!(fake.stored(), ["insert(1, 2)"]);
        Ok(())
    });
}

#[test]
fn a_failed_prepare_gives_the_drivers_error() {
    on_fake(async |db, fake| {
        fake.on(Op::Prepare).fail(refused());
        assert_refused(db.prepare("nonsense").await);
        assert_at_rest(db, fake);
        Ok(())
    });
}

#[test]
fn a_closed_statement_refuses_work_and_may_be_closed_again() {
    on_fake(async |db, fake| {
        let stmt = db.prepare("select").await?;
        stmt.close();
        assert_err!(stmt.exec(()).await, Error::StmtClosed);
        assert_err!(stmt.query_row(()).scan::<i32>().await, Error::StmtClosed);
        stmt.close();
        settle().await;
        assert_eq!(calls(fake), ["Prepare select", "CloseStmt select"]);
        Ok(())
    });
}

#[test]
fn a_statement_that_cannot_be_closed_costs_its_connection() {
    on_fake(async |db, fake| {
        fake.on(Op::CloseStmt).fail(refused());
        db.prepare("select").await?.close();
        settle().await;
        fake.assert_no_leaks();
        assert_eq!(db.stats().broken_closed, 1);
        Ok(())
    });
}

#[test]
fn a_transaction_survives_closing_its_statements() {
    on_fake(async |db, fake| {
        fake.on(Op::CloseStmt).delay(ms(5));
        let tx = db.begin().await?;
        tx.prepare("insert").await?.exec(()).await?;
        tx.commit().await?;
        assert_eq!(calls(fake)[3..], ["CloseStmt insert", "Commit"]);
        Ok(())
    });
}

#[test]
fn preparing_and_closing_reuse_one_connection() {
    on_fake(async |db, fake| {
        for _ in 0..10 {
            db.prepare("select").await?.close();
        }
        assert_eq!(fake.conns_of(Op::Prepare), [1; 10]);
        Ok(())
    });
}

#[test]
fn a_statement_is_prepared_again_on_whichever_connection_serves_it() {
    on_fake(async |db, fake| {
        db.set_max_open_conns(3);
        fill(db, 3).await?;
        fake.on(Op::Query).delay(ms(5));
        let stmt = db.prepare("echo ?").await?;
        let answers = (0..30).map(async |sent| stmt.query_row((sent,)).scan::<i32>().await);
        assert!(try_join_all(answers).await?.into_iter().eq(0..30));
        assert_eq!((fake.count(Op::Prepare), open_statements(fake)), (3, 3));

        stmt.close();
        settle().await;
        assert_eq!((open_statements(fake), db.stats().idle), (0, 3));
        Ok(())
    });
}

#[test]
fn a_statement_does_not_keep_connections_that_the_pool_lets_go() {
    on_fake(async |db, fake| {
        let stmt = db.prepare("insert").await?;
        fake.on(Op::Exec).delay(ms(25));
        for _ in 0..2 {
            try_join_all((0..20).map(|_| stmt.exec(()))).await?;
            settle().await;
            assert_eq!((fake.open_conns().len(), open_statements(fake)), (2, 2));
        }
        Ok(())
    });
}

#[test]
fn rows_outlive_the_statement_that_they_came_from() {
    on_fake(async |db, fake| {
        script_numbers(fake, 3);
        let stmt = db.prepare("numbers").await?;
        let mut rows = stmt.query(()).await?;
        stmt.close();
        drop(stmt);
        assert_eq!(collect::<i32>(&mut rows).await?, [0, 1, 2]);
        settle().await;
        assert_eq!(calls(fake).last().unwrap(), "CloseStmt numbers");
        Ok(())
    });
}

#[test]
fn a_statement_may_be_closed_after_its_pool() {
    on_fake(async |db, fake| {
        let stmt = db.prepare("select").await?;
        db.close().await?;
        fake.assert_no_leaks();
        assert_err!(stmt.exec(()).await, Error::DBClosed);
        stmt.close();
        Ok(())
    });
}

#[test]
fn a_statement_goes_on_when_each_of_its_connections_breaks() {
    on_fake(async |db, fake| {
        script_numbers(fake, 3);
        fake.on(Op::CloseCursor).fail(Error::BadConn);
        let stmt = db.prepare("numbers").await?;
        for _ in 0..4 {
            assert!(stmt.query(()).await?.close().await.is_err());
        }
        settle().await;
        assert_eq!(fake.conns_of(Op::Prepare), [1, 2, 3, 4]);
        fake.assert_no_leaks();
        Ok(())
    });
}

#[test]
fn the_end_of_a_transaction_closes_its_statements() {
    on_fake(async |db, fake| {
        let tx = db.begin().await?;
        let stmt = tx.prepare("insert ?").await?;
        stmt.exec((1,)).await?;
        tx.commit().await?;
        settle().await;
        assert_eq!(open_statements(fake), 0);
        assert_err!(stmt.exec((2,)).await, Error::TxDone | Error::StmtClosed);
        assert_eq!(fake.stored(), ["insert ?(1)"]);
        stmt.close();
        Ok(())
    });
}

#[test]
fn a_pools_statement_runs_inside_a_transaction_and_outlives_it() {
    on_fake(async |db, fake| {
        let stmt = db.prepare("insert ?").await?;
        let tx = db.begin().await?;
        let in_tx = tx.stmt(&stmt);
        in_tx.exec(("undone",)).await?;
        tx.rollback().await?;
        assert_err!(
            in_tx.exec(("late",)).await,
            Error::TxDone | Error::StmtClosed
        );

        stmt.exec(("kept",)).await?;
        assert_eq!(fake.stored(), ["insert ?(kept)"]);
        assert_eq!(fake.count(Op::Prepare), 1);
        Ok(())
    });
}

#[test]
fn copies_of_a_statement_in_a_transaction_share_one_preparation() {
    on_fake(async |db, fake| {
        let stmt = db.prepare("insert").await?;
        let tx = db.begin().await?;
        for copy in [tx.stmt(&stmt), tx.stmt(&stmt)] {
            copy.exec(()).await?;
            copy.close();
        }
        tx.commit().await?;
        assert_eq!((fake.stored().len(), fake.count(Op::Prepare)), (2, 1));
        Ok(())
    });
}

#[test]
fn a_transaction_prepares_a_closed_statement_again() {
    on_fake(async |db, fake| {
        let stmt = db.prepare("insert").await?;
        stmt.close();
        let tx = db.begin().await?;
        tx.stmt(&stmt).exec(()).await?;
        tx.commit().await?;
        assert_eq!((fake.stored().len(), fake.count(Op::Prepare)), (1, 2));
        Ok(())
    });
}

#[test]
fn a_copy_of_a_transactions_statement_outlives_the_original() {
    on_fake(async |db, fake| {
        let tx = db.begin().await?;
        let original = tx.prepare("insert").await?;
        let copy = tx.stmt(&original);
        original.close();
        copy.exec(()).await?;
        tx.commit().await?;
        assert_eq!(fake.stored(), ["insert"]);
        Ok(())
    });
}

#[test]
fn a_transaction_refuses_a_statement_of_another_pool() {
    on_fake(async |db, fake| {
        let foreign = sql_core::open_db(fake.clone()).prepare("insert").await?;
        let tx = db.begin().await?;
        let error = message(tx.stmt(&foreign).exec(()).await);
        assert!(error.contains("different database"), "{error}");
        assert_eq!(fake.count(Op::Exec), 0);
        Ok(())
    });
}
