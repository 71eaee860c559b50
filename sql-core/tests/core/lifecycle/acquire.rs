use futures_util::future::join_all;
use sql_core::Error;
use sql_testkit::fake::Op;
use tokio::time::timeout;

use crate::support::*;

#[test]
fn an_acquire_timeout_gives_the_pools_counts() {
    on_fake(async |db, _| {
        db.set_max_open_conns(2);
        db.set_acquire_timeout(secs(3));
        let _held = hold(db, 2).await?;
        let (result, took) = timed(db.ping()).await;
        let Err(Error::AcquireTimeout(error)) = result else {
            panic!("{result:?}");
        };
        assert_eq!((took, error.stats().in_use), (secs(3), 2));
        assert!(error.last_dial_error().is_none());
        assert!(error.to_string().contains("max open 2, open 2, in use 2"));
        let stats = db.stats();
        assert_eq!((stats.acquire_timeouts, stats.waiting), (1, 0));
        assert_eq!(stats.wait_duration, secs(3));
        Ok(())
    });
}

#[test]
fn an_acquire_timeout_gives_the_last_dial_error_until_a_dial_works() {
    on_fake(async |db, fake| {
        db.set_max_open_conns(1);
        db.set_acquire_timeout(secs(1));
        fake.on(Op::Connect).once().fail(refused());
        assert_refused(db.ping().await);
        let dial = fake.on(Op::Connect).gate();
        assert!(message(db.ping().await).contains("last dial error: refused"));

        dial.open();
        let _held = db.conn().await?;
        assert!(!message(db.ping().await).contains("refused"));
        Ok(())
    });
}

#[test]
fn the_acquire_timeout_does_not_limit_the_statement() {
    on_fake(async |db, fake| {
        db.set_acquire_timeout(secs(1));
        fake.on(Op::Exec).delay(secs(10));
        assert_eq!(db.exec("slow", ()).await?.rows_affected()?, 1);
        Ok(())
    });
}

#[test]
fn the_acquire_timeout_spans_the_checks_of_silent_connections() {
    on_fake(async |db, fake| {
        fill(db, 2).await?;
        db.set_ping_after_idle(Some(ms(0)));
        db.set_acquire_timeout(ms(1500));
        fake.on(Op::Ping).hang();
        fake.on(Op::Connect).hang();
        let (result, took) = timed(db.conn()).await;
        assert_err!(result, Error::AcquireTimeout(_));
        assert_eq!(took, ms(1500));
        Ok(())
    });
}

#[test]
fn a_full_queue_sheds_load_at_once_and_takes_callers_again_later() {
    on_fake(async |db, _| {
        db.set_max_open_conns(1);
        db.set_max_waiting(2);
        let held = db.conn().await?;
        let (first, second) = (start_acquire(db).await, start_acquire(db).await);
        let (result, took) = timed(db.ping()).await;
        assert_err!(result, Error::QueueFull(2));
        let stats = db.stats();
        assert_eq!(
            (took, stats.queue_rejections, stats.wait_count),
            (ms(0), 1, 2)
        );

        first.abort();
        settle().await;
        let third = start_acquire(db).await;
        drop(held);
        second.await.unwrap()?;
        third.await.unwrap().map(drop)
    });
}

#[test]
fn under_overload_most_of_the_capacity_still_does_useful_work() {
    on_fake(async |db, fake| {
        db.set_max_open_conns(4);
        fill(db, 4).await?;
        fake.on(Op::Exec).delay(ms(8));
        // One caller each millisecond for two seconds, where the pool can serve half of them.
        let callers = (0..2000).map(async |arrival| {
            tokio::time::sleep(ms(arrival)).await;
            timeout(ms(100), db.exec("work", ())).await.is_ok()
        });
        let served = join_all(callers).await.into_iter().filter(|&ok| ok).count();
        assert!(served >= 900, "{served} of a possible 1000 were served");
        assert_eq!(fake.count(Op::Connect), 4);
        Ok(())
    });
}
