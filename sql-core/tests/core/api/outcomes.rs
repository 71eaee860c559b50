//! What is reported is what happened, and a drop neither undoes a write nor leaves anything behind.

use std::error::Error as StdError;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use sql_core::driver::TxEnd;
use sql_core::{Error, Value};
use sql_testkit::fake::{Op, Outcome, ResultSet};

use crate::support::*;

#[test]
fn a_session_is_cleared_and_set_up_again_after_a_dropped_call() {
    on_fake(async |db, fake| {
        db.set_max_open_conns(1);
        db.set_after_connect(|conn| async move { conn.exec("set up", ()).await.map(drop) });
        fake.on(Op::Exec).sql("slow").hang();
        let conn = db.conn().await?;
        abandon(conn.exec("slow", ())).await;
        conn.exec("same session", ()).await?;
        drop(conn);
        db.exec("next borrower", ()).await?;
        db.ping().await?;
        let expected = [
            "Exec set up",
            "Exec slow",
            "Recover",
            "Exec same session",
            "ClearSession",
            "Exec set up",
            "Exec next borrower",
            "Ping",
        ];
        assert_eq!(calls(fake), expected);
        Ok(())
    });
}

#[test]
fn a_session_that_cannot_be_cleared_after_a_dropped_call_is_closed() {
    on_fake(async |db, fake| {
        fake.on(Op::Exec).hang();
        fake.on(Op::ClearSession).fail(refused());
        abandon(db.exec("slow", ())).await;
        settle().await;
        assert_eq!(number(db).await?, 2);
        Ok(())
    });
}

#[test]
fn a_write_has_ended_before_its_first_row_is_given() {
    on_fake(async |db, fake| {
        fake.on(Op::Query).rows(
            ResultSet::counting(50)
                .in_batches_of(1)
                .then_fail(refused()),
        );
        let mut rows = db.query("insert returning", ()).await?;
        assert_eq!(fake.conn_states()[0].cursors, 0);
        for number in 0..50 {
            assert_eq!(rows.next().await?.unwrap().scan::<i32>()?, number);
        }
        assert_refused(rows.next().await);
        Ok(())
    });
}

#[test]
fn a_write_too_large_to_read_ahead_is_drained_and_not_cancelled() {
    on_fake(async |db, fake| {
        let row = || [Value::Bytes(vec![0; 1 << 20])];
        let large = (0..20).fold(ResultSet::new(["data"]), |set, _| set.row(row()));
        fake.on(Op::Query).rows(large.in_batches_of(1));
        fake.on(Op::CloseCursor).delay(secs(20));
        drop(db.query("insert returning", ()).await?);
        assert_eq!(fake.count(Op::Fetch), 16);
        pass(secs(21)).await;
        assert_eq!(fake.calls(Op::CloseCursor)[0].outcome, Outcome::Succeeded);
        assert_eq!(fake.count(Op::Recover), 0);
        Ok(())
    });
}

#[test]
fn a_dropped_read_that_is_slow_to_stop_costs_about_a_dial() {
    on_fake(async |db, fake| {
        db.set_max_open_conns(1);
        script_numbers(fake, 5);
        fake.on(Op::CloseCursor).hang();
        fake.on(Op::Recover).hang();
        drop(db.query("numbers", ()).await?);
        let (result, took) = timed(db.ping()).await;
        assert_eq!(took, ms(150));
        result
    });
}

#[test]
fn collecting_queries_may_be_joined_on_one_transaction() {
    on_fake(async |db, fake| {
        script_numbers(fake, 20);
        fake.on_any().delay(ms(1));
        let tx = db.begin().await?;
        let all = || tx.query_all::<i32>("numbers", ());
        let (first, second, _) = tokio::try_join!(all(), all(), tx.exec("write", ()))?;
        assert_eq!((first.len(), second.len()), (20, 20));
        tx.commit().await
    });
}

#[test]
fn a_transaction_that_a_statement_restarted_neither_commits_nor_rolls_back() {
    on_fake(async |db, fake| {
        fake.on(Op::Exec).sql("chain").restart_tx(TxEnd::Explicit);
        let tx = db.begin().await?;
        tx.exec("chain", ()).await?;
        assert_err!(tx.commit().await, Error::TxEndedByStatement);
        assert_err!(tx.rollback().await, Error::TxEndedByStatement);
        Ok(())
    });
}

#[test]
fn a_transaction_goes_on_after_an_implicit_commit_and_its_rollback_says_so() {
    on_fake(async |db, fake| {
        fake.on(Op::Exec)
            .sql("create")
            .restart_tx(TxEnd::ImplicitCommit);
        let tx = db.begin().await?;
        tx.transaction(async |tx| tx.exec("create", ()).await)
            .await?;
        tx.exec("kept", ()).await?;
        tx.commit().await?;

        let tx = db.begin().await?;
        tx.exec("earlier", ()).await?;
        tx.exec("create", ()).await?;
        assert_err!(tx.rollback().await, Error::TxEndedByStatement);
        assert_eq!(fake.stored(), ["create", "kept", "earlier"]);
        Ok(())
    });
}

#[test]
fn a_context_that_ends_after_an_implicit_commit_does_not_hide_it() {
    on_fake(async |db, fake| {
        fake.on(Op::Exec)
            .sql("create")
            .restart_tx(TxEnd::ImplicitCommit);
        fake.on(Op::Exec).sql("slow").hang();

        let (ctx, token) = cancellable();
        let tx = db.with(&ctx).begin().await?;
        tx.exec("create", ()).await?;
        token.cancel();
        assert_err!(tx.commit().await, Error::TxEndedByStatement);

        // This commit is waiting for the connection when the context ends.
        let (ctx, token) = cancellable();
        let tx = db.with(&ctx).begin().await?;
        tx.exec("create", ()).await?;
        let cancel = async {
            settle().await;
            token.cancel();
        };
        let (_, committed, ()) = tokio::join!(tx.exec("slow", ()), tx.commit(), cancel);
        assert_err!(committed, Error::TxEndedByStatement);
        Ok(())
    });
}

#[test]
fn an_error_says_whether_its_statement_may_have_taken_effect() {
    on_fake(async |db, fake| {
        let unreadable = db.query_row("insert", ("text",)).scan::<i32>().await;
        assert!(unreadable.unwrap_err().may_have_taken_effect());
        fake.on(Op::Exec).fail(Error::BadConn);
        assert!(
            !db.exec("insert", ())
                .await
                .unwrap_err()
                .may_have_taken_effect()
        );
        Ok(())
    });
}

#[test]
fn a_chain_of_errors_prints_its_cause_once_and_does_not_contradict_itself() {
    let error = Error::tx_aborted(Error::outcome_unknown(Error::other("link reset")));
    let chain = std::iter::successors(Some(&error as &dyn StdError), |&error| error.source());
    let printed: Vec<String> = chain.map(ToString::to_string).collect();
    let expected = "sql: transaction was rolled back: a statement got no answer: link reset";
    assert_eq!(printed, [expected]);
}

#[test]
fn a_bulk_write_reads_only_a_few_megabytes_ahead() {
    on_fake(async |db, fake| {
        let (made, gate) = (AtomicUsize::new(0), fake.on(Op::Exec).gate());
        let rows = (0..100).map(|_| {
            made.fetch_add(1, SeqCst);
            (vec![0_u8; 1 << 20],)
        });
        tokio::select! {
            _ = db.exec_many("insert", rows) => unreachable!(),
            () = async { gate.reached(1).await; settle().await } => {}
        }
        assert!((4..=8).contains(&made.load(SeqCst)));
        Ok(())
    });
}

#[test]
fn a_bulk_write_over_a_slow_iterator_notices_its_context() {
    on_fake(async |db, fake| {
        let ((ctx, cancel), made) = (cancellable(), AtomicUsize::new(0));
        let rows = (0..1000).map(|id| {
            if made.fetch_add(1, SeqCst) == 3 {
                cancel.cancel();
            }
            std::thread::sleep(ms(1));
            (id,)
        });
        assert_err!(
            db.with(&ctx).exec_many("insert", rows).await,
            Error::Canceled
        );
        assert!(made.load(SeqCst) < 10 && fake.stored().is_empty());
        Ok(())
    });
}

#[test]
fn a_bulk_write_is_a_plain_loop_where_there_are_no_transactions() {
    on_fake(async |db, fake| {
        fake.on(Op::Begin)
            .fail(Error::Unsupported("transactions".into()));
        assert_eq!(
            db.exec_many("insert", [(1,), (2,)])
                .await?
                .rows_affected()?,
            2
        );
        assert_eq!(fake.stored(), ["insert(1)", "insert(2)"]);
        Ok(())
    });
}

#[test]
fn a_bulk_write_gives_the_error_of_its_first_bad_row() {
    on_fake(async |db, fake| {
        fake.on(Op::Exec).fail(refused());
        let rows = ["good", "1 is no name"].map(|name| (sql_core::named(name, 1),));
        assert_refused(db.exec_many("insert", rows).await);
        Ok(())
    });
}

#[test]
fn a_byte_order_mark_is_not_sent() {
    on_fake(async |db, fake| {
        db.exec("\u{feff}first", ()).await?;
        db.prepare("\u{feff}second").await?.exec(()).await?;
        assert_eq!(fake.stored(), ["first", "second"]);
        Ok(())
    });
}
