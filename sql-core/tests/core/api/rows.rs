use futures_util::{FutureExt, TryStreamExt};
use sql_core::{ColumnType, Error, Value, ValueKind};
use sql_testkit::fake::{Op, ResultSet};

use crate::support::*;

fn pets() -> ResultSet {
    ResultSet::new(["legs", "name"])
        .row([4.into(), "cat".into()])
        .row([2.into(), "hen".into()])
        .in_batches_of(1)
}

#[test]
fn rows_come_in_order_and_their_end_frees_the_connection() {
    on_fake(async |db, fake| {
        fake.on(Op::Query).rows(pets());
        let mut rows = db.query("pets", ()).await?;
        assert_eq!(db.stats().in_use, 1);
        let pets: Vec<(i32, String)> = collect(&mut rows).await?;
        assert_eq!(pets, [(4, "cat".into()), (2, "hen".into())]);
        assert_at_rest(db, fake);
        assert!(rows.next().await?.is_none());
        assert_eq!(calls(fake), ["Query pets", "Fetch pets"]);
        Ok(())
    });
}

#[test]
fn a_large_result_is_fetched_only_as_it_is_read() {
    on_fake(async |db, fake| {
        fake.on(Op::Query).rows(ResultSet::counting(20_000));
        let mut rows = db.query("many", ()).await?;
        settle().await;
        assert_eq!(fake.count(Op::Fetch), 0);
        assert!(collect::<usize>(&mut rows).await?.into_iter().eq(0..20_000));
        assert!(fake.count(Op::Fetch) > 1);
        Ok(())
    });
}

#[test]
fn columns_are_known_even_without_a_row() {
    on_fake(async |db, fake| {
        fake.on(Op::Query).rows(ResultSet::new(["legs", "name"]));
        let mut rows = db.query("no pets", ()).await?;
        assert_eq!(rows.columns(), ["legs", "name"]);
        assert!(rows.next().await?.is_none());
        Ok(())
    });
}

#[test]
fn column_types_are_the_drivers() {
    on_fake(async |db, fake| {
        let price = ColumnType::new("price")
            .with_database_type_name("DECIMAL")
            .with_decimal_size(8, 2)
            .with_nullable(false)
            .with_scan_type(ValueKind::Text);
        let columns = [price, ColumnType::new("note").with_length(40)];
        let set = ResultSet::typed(columns.clone()).row(["1.50".into(), Value::Null]);
        fake.on(Op::Query).rows(set);

        let mut rows = db.query("prices", ()).await?;
        assert_eq!(rows.column_types(), columns);
        let values: Vec<Vec<Value>> = collect(&mut rows).await?;
        assert_eq!(Some(values[0][0].as_ref().kind()), columns[0].scan_type());
        Ok(())
    });
}

#[test]
fn each_result_set_has_its_own_columns_and_rows() {
    on_fake(async |db, fake| {
        let sets = [pets(), ResultSet::new(["none"]), ResultSet::counting(2)];
        fake.on(Op::Query).result_sets(sets);
        let mut rows = db.query("three sets", ()).await?;
        assert_eq!(collect::<(i32, String)>(&mut rows).await?.len(), 2);
        assert!(rows.next().await?.is_none(), "next() entered the next set");

        assert!(rows.next_result_set().await?);
        assert_eq!(rows.columns(), ["none"]);
        assert!(rows.next().await?.is_none());

        assert!(rows.next_result_set().await?);
        assert_eq!(collect::<i32>(&mut rows).await?, [0, 1]);
        assert!(!rows.next_result_set().await?);
        assert_at_rest(db, fake);
        Ok(())
    });
}

#[test]
fn moving_to_the_next_set_skips_unread_rows() {
    on_fake(async |db, fake| {
        fake.on(Op::Query)
            .result_sets([pets(), ResultSet::counting(2)]);
        let mut rows = db.query("two sets", ()).await?;
        assert!(rows.next_result_set().await?);
        assert_eq!(collect::<i32>(&mut rows).await?, [0, 1]);
        Ok(())
    });
}

#[test]
fn an_error_follows_the_rows_before_it_and_frees_the_connection() {
    for batch in [1, 2, 10] {
        on_fake(async |db, fake| {
            let set = ResultSet::counting(3).in_batches_of(batch);
            fake.on(Op::Query).rows(set.then_fail(refused()));
            let mut rows = db.query("fails late", ()).await?;
            for expected in 0..3 {
                assert_eq!(rows.next().await?.unwrap().scan::<i32>()?, expected);
            }
            assert_refused(rows.next().await);
            assert_at_rest(db, fake);
            Ok(())
        });
    }
}

#[test]
fn closing_early_reports_an_error_that_turns_up() {
    for batch in [1, 10] {
        on_fake(async |db, fake| {
            let set = ResultSet::counting(3).in_batches_of(batch);
            fake.on(Op::Query).rows(set.then_fail(refused()));
            let mut rows = db.query("fails late", ()).await?;
            rows.next().await?;
            assert_refused(rows.close().await);
            assert_at_rest(db, fake);
            Ok(())
        });
    }
}

#[test]
fn the_cursor_closes_before_its_connection() {
    on_fake(async |db, fake| {
        script_numbers(fake, 3);
        db.set_max_idle_conns(0);
        db.query("numbers", ()).await?.close().await?;
        settle().await;
        assert_eq!(
            calls(fake),
            ["Query numbers", "CloseCursor numbers", "Close"]
        );
        Ok(())
    });
}

#[test]
fn a_failed_query_returns_its_connection() {
    on_fake(async |db, fake| {
        fake.on(Op::Query).fail(refused());
        db.set_max_idle_conns(0);
        assert_refused(db.query("nonsense", ()).await);
        settle().await;
        assert_eq!(calls(fake), ["Query nonsense", "Close"]);
        Ok(())
    });
}

#[test]
fn closed_rows_let_a_pool_of_one_go_on() {
    on_fake(async |db, fake| {
        script_numbers(fake, 3);
        db.set_max_open_conns(1);
        for _ in 0..2 {
            db.query("numbers", ()).await?.close().await?;
        }
        assert_eq!(fake.conns_of(Op::Query), [1, 1]);
        assert_eq!(db.stats().wait_count, 0);
        Ok(())
    });
}

#[test]
fn buffered_rows_hold_no_connection_and_keep_every_set() {
    on_fake(async |db, fake| {
        let counting = ResultSet::counting(5).in_batches_of(2);
        fake.on(Op::Query).result_sets([counting, pets()]);
        let mut rows = db.query("two sets", ()).await?;
        rows.next().await?;
        rows.buffer().await?;
        assert_at_rest(db, fake);

        assert_eq!(rows.columns(), ["n"]);
        assert_eq!(collect::<i32>(&mut rows).await?, [1, 2, 3, 4]);
        assert!(rows.next_result_set().await?);
        assert_eq!(rows.columns(), ["legs", "name"]);
        assert_eq!(collect::<(i32, String)>(&mut rows).await?.len(), 2);
        Ok(())
    });
}

#[test]
fn buffering_never_hides_a_late_error() {
    on_fake(async |db, fake| {
        let set = ResultSet::counting(3).in_batches_of(1);
        fake.on(Op::Query).rows(set.then_fail(refused()));
        let mut rows = db.query("fails late", ()).await?;
        assert_refused(rows.buffer().await);
        assert_at_rest(db, fake);
        Ok(())
    });
}

#[test]
fn a_stream_gives_owned_rows_and_then_any_error() {
    on_fake(async |db, fake| {
        script_numbers(fake, 3);
        let stream = db.query("numbers", ()).await?.into_stream::<i32>();
        assert_eq!(stream.try_collect::<Vec<_>>().await?, [0, 1, 2]);

        fake.on(Op::Fetch).fail(Error::outcome_unknown("cut"));
        let stream = db.query("numbers", ()).await?.into_stream::<i32>();
        assert_err!(
            stream.try_collect::<Vec<_>>().await,
            Error::OutcomeUnknown(_)
        );
        Ok(())
    });
}

#[test]
fn query_all_gives_every_row_or_the_error() {
    on_fake(async |db, fake| {
        script_numbers(fake, 3);
        let all: Vec<i32> = db.query_all("numbers", ()).await?;
        assert_eq!(all, [0, 1, 2]);
        fake.on(Op::Fetch).fail(refused());
        let cut: Result<Vec<i32>, _> = db.query_all("numbers", ()).await;
        assert_refused(cut);
        Ok(())
    });
}

#[test]
fn a_later_query_shows_nothing_of_an_earlier_one() {
    on_fake(async |db, _| {
        let mut first = db.query("echo", ("a long first answer", 1)).await?;
        let borrowed: (&str, i32) = first.next().await?.unwrap().scan()?;
        let mut second = db.query("echo", (b"x",)).await?;
        assert_eq!(collect::<Vec<u8>>(&mut second).await?, [b"x"]);
        assert_eq!(borrowed, ("a long first answer", 1));

        drop((first, second));
        let mut third = db.query("echo", ("y",)).await?;
        assert_eq!(collect::<String>(&mut third).await?, ["y"]);
        Ok(())
    });
}

#[test]
fn a_stream_that_is_left_in_mid_fetch_does_not_hold_up_its_transaction() {
    on_fake(async |db, fake| {
        script_numbers(fake, 3);
        fake.on(Op::Fetch).delay(ms(10));
        let tx = db.begin().await?;
        tx.exec("insert", ()).await?;
        let mut stream = tx.query("numbers", ()).await?.into_stream::<i32>();
        let mut read = Vec::new();
        while let Some(number) = stream.try_next().now_or_never() {
            read.push(number?);
        }
        assert!(read.len() < 3, "the stream waits for a fetch");

        let commit = tokio::time::timeout(secs(1), tx.commit()).await;
        commit.expect("the commit does not wait for the stream")?;
        assert_eq!(fake.stored(), ["insert"]);
        assert_err!(stream.try_collect::<Vec<_>>().await, Error::TxDone);
        Ok(())
    });
}

#[test]
fn closing_rows_whose_cursor_went_with_another_dropped_call_is_an_error() {
    on_fake(async |db, fake| {
        fake.set_interleaves_cursors(true);
        script_numbers(fake, 3);
        fake.on(Op::Exec).hang();
        let conn = db.conn().await?;
        let mut rows = conn.query("numbers", ()).await?;
        abandon(conn.exec("slow", ())).await;
        assert_err!(rows.close().await, Error::Canceled);
        Ok(())
    });
}
