use std::sync::mpsc;

use futures_util::future::join_all;
use sql_core::{Error, Holder, Querier};
use sql_testkit::fake::Op;
use tokio::sync::Barrier;

use crate::support::*;

fn place(holder: &Holder) -> (&'static str, u32) {
    (holder.location.file(), holder.location.line())
}

#[test]
fn a_connection_held_too_long_is_reported_once_with_the_line_that_took_it() {
    on_fake(async |db, _| {
        let (report, reports) = mpsc::channel();
        db.set_leak_threshold(secs(10));
        db.set_on_leak(move |holder| report.send(*holder).unwrap());
        let brief = db.conn().await?;
        pass(secs(3)).await;
        let (_leaked, line) = (db.conn().await?, line!());
        pass(secs(6)).await;
        drop(brief);
        pass(secs(100)).await;

        let reports: Vec<Holder> = reports.try_iter().collect();
        assert_eq!((reports.len(), db.stats().leaks), (1, 1));
        assert_eq!(
            (place(&reports[0]), reports[0].held_for),
            ((file!(), line), secs(10))
        );
        Ok(())
    });
}

#[test]
fn each_kind_of_holder_is_listed_by_its_callers_line_longest_first() {
    on_fake(async |db, fake| {
        script_numbers(fake, 5);
        db.set_leak_threshold(secs(60));
        let (ctx, stmt) = (within(secs(60)), db.prepare("numbers").await?);
        let querier: Box<dyn Querier> = Box::new(db.clone());
        fake.on(Op::Connect).delay(ms(1));
        let first = line!() + 1;
        let _conn = db.conn().await?;
        let _tx = db.begin().await?;
        let _rows = db.query("numbers", ()).await?;
        let _prepared = stmt.query(()).await?;
        let _bounded = db.with(&ctx).begin().await?;
        let _erased = querier.query("numbers", ()).await?;

        let places: Vec<_> = db.holders().iter().map(place).collect();
        let expected: Vec<_> = (first..first + 6).map(|line| (file!(), line)).collect();
        assert_eq!(places, expected);
        Ok(())
    });
}

#[test]
fn holders_are_recorded_only_while_detection_is_on_and_until_they_return() {
    on_fake(async |db, _| {
        let _unrecorded = db.conn().await?;
        db.set_leak_threshold(secs(1));
        let recorded = db.conn().await?;
        assert_eq!(db.holders().len(), 1);
        drop(recorded);
        assert!(db.holders().is_empty());
        Ok(())
    });
}

#[test]
fn an_acquire_timeout_ends_a_nested_deadlock_and_names_the_holders() {
    on_fake(async |db, _| {
        db.set_max_open_conns(3);
        db.set_acquire_timeout(secs(5));
        db.set_leak_threshold(secs(60));
        let barrier = Barrier::new(3);
        let nested = (0..3).map(async |_| {
            let (_tx, line) = (db.begin().await.unwrap(), line!());
            barrier.wait().await;
            (db.exec("nested", ()).await, line)
        });
        let (result, line) = join_all(nested)
            .await
            .into_iter()
            .find(|(r, _)| r.is_err())
            .unwrap();
        let Err(Error::AcquireTimeout(error)) = result else {
            panic!("{result:?}");
        };
        let places: Vec<_> = error.holders().iter().map(place).collect();
        assert_eq!(places, [(file!(), line); 3]);
        assert!(error.to_string().contains(&format!("{}:{line}", file!())));
        Ok(())
    });
}
