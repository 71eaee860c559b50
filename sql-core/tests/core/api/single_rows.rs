use std::pin::pin;

use sql_core::Error;
use sql_testkit::fake::{Op, ResultSet};
use tokio::task::coop;

use crate::support::*;

#[test]
fn the_first_row_is_scanned_into_values_or_places() {
    on_fake(async |db, _| {
        let pet: (i32, String) = db.query_row("echo", (4, "cat")).scan().await?;
        assert_eq!(pet, (4, "cat".to_owned()));

        let (mut legs, mut photo) = (0_u8, Vec::<u8>::new());
        let row = db.query_row("echo", (2, b"jpeg"));
        row.scan_into((&mut legs, &mut photo)).await?;
        assert_eq!((legs, &photo[..]), (2, &b"jpeg"[..]));

        let too_few = db.query_row("echo", (4, "cat")).scan::<i32>().await;
        assert_eq!(
            message(too_few),
            "sql: expected 2 destination arguments in Scan, not 1"
        );
        Ok(())
    });
}

#[test]
fn a_task_whose_turn_is_over_yields_without_its_connection() {
    on_fake(async |db, _| {
        fill(db, 1).await?;
        while coop::has_budget_remaining() {
            coop::consume_budget().await;
        }
        let mut call = pin!(db.query_row("echo", (7,)).scan::<i32>());
        assert!(poll_once(call.as_mut()).await.is_pending());
        assert_eq!(db.stats().in_use, 0);
        assert_eq!(call.await?, 7);
        Ok(())
    });
}

#[test]
fn no_row_is_an_error_unless_it_is_optional() {
    on_fake(async |db, fake| {
        fake.on(Op::Query).sql("none").rows(ResultSet::counting(0));
        assert_err!(db.query_row("none", ()).scan::<i32>().await, Error::NoRows);
        assert_eq!(db.query_row("none", ()).optional::<i32>().await?, None);
        assert_eq!(db.query_row("echo", (7,)).optional::<i32>().await?, Some(7));
        Ok(())
    });
}

#[test]
fn further_rows_are_discarded_before_the_call_returns() {
    on_fake(async |db, fake| {
        fake.on(Op::Query).rows(ResultSet::counting(usize::MAX));
        assert_eq!(db.query_row("endless", ()).scan::<i32>().await?, 0);
        assert_eq!(calls(fake), ["Query endless", "CloseCursor endless"]);
        assert_at_rest(db, fake);
        Ok(())
    });
}

#[test]
fn an_error_before_or_after_the_row_fails_the_call() {
    for rows in [0, 1, 5] {
        on_fake(async |db, fake| {
            let set = ResultSet::counting(rows).then_fail(refused());
            fake.on(Op::Query).rows(set);
            assert_refused(db.query_row("fails", ()).scan::<i32>().await);
            assert_refused(db.query_row("fails", ()).optional::<i32>().await);
            Ok(())
        });
    }
}

#[test]
fn a_failed_scan_returns_the_connection() {
    on_fake(async |db, fake| {
        script_numbers(fake, 3);
        let time = db.query_row("numbers", ()).scan::<sql_core::Time>().await;
        assert_err!(time, Error::Scan(_));
        settle().await;
        assert_at_rest(db, fake);
        Ok(())
    });
}
