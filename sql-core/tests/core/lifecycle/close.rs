use sql_core::Error;
use sql_testkit::fake::Op;

use crate::support::*;

#[test]
fn shutdown_refuses_new_work_and_waits_for_lent_connections() {
    on_fake(async |db, fake| {
        fill(db, 2).await?;
        let tx = db.begin().await?;
        let ((shut, took), work) = tokio::join!(timed(db.shutdown(secs(10))), async {
            pass(secs(3)).await;
            assert_eq!(fake.open_conns(), [2]);
            assert_err!(db.ping().await, Error::DBClosed);
            tx.exec("insert", ()).await?;
            tx.commit().await
        });
        shut.and(work)?;
        assert_eq!((took, fake.stored().len()), (secs(3), 1));
        fake.assert_no_leaks();
        assert_eq!(db.stats().shutdown_closed, 2);
        Ok(())
    });
}

#[test]
fn at_its_deadline_shutdown_takes_back_whatever_is_still_held() {
    on_fake(async |db, fake| {
        script_numbers(fake, 5);
        let (conn, tx) = (db.conn().await?, db.begin().await?);
        let mut rows = db.query("numbers", ()).await?;
        tx.exec("insert", ()).await?;

        let (shut, took) = timed(db.shutdown(secs(2))).await;
        assert_err!(shut, Error::DeadlineExceeded);
        assert_eq!((took, db.stats().open_connections), (secs(2), 0));
        fake.assert_no_leaks();
        assert!(conn.ping().await.is_err() && tx.commit().await.is_err());
        assert!(collect::<i32>(&mut rows).await.is_err());
        assert!(fake.stored().is_empty());
        Ok(())
    });
}

#[test]
fn at_its_deadline_shutdown_cancels_running_statements_on_the_server() {
    on_fake(async |db, fake| {
        fake.on(Op::Exec).hang();
        let tx = db.begin().await?;
        let shutdown = async {
            settle().await;
            timed(db.shutdown(secs(2))).await.1
        };
        let (on_pool, in_tx, took) =
            tokio::join!(db.exec("slow", ()), tx.exec("slow", ()), shutdown);
        assert_err!(on_pool, Error::OutcomeUnknown(_));
        assert!(in_tx.is_err());
        assert_eq!((took, fake.count(Op::Recover)), (secs(2), 2));
        fake.assert_no_leaks();
        Ok(())
    });
}

#[test]
fn a_silent_server_cannot_hold_up_shutdown() {
    on_fake(async |db, fake| {
        db.set_cleanup_timeout(secs(1));
        fill(db, 2).await?;
        let _tx = db.begin().await?;
        fake.on_any().hang();
        let (_, took) = timed(db.shutdown(secs(2))).await;
        assert!(took <= secs(6), "{took:?}");
        fake.assert_no_leaks();
        Ok(())
    });
}

#[test]
fn shutdown_ends_a_dial_and_a_check_in_flight() {
    on_fake(async |db, fake| {
        fill(db, 1).await?;
        db.set_patrol_interval(secs(1));
        let ping = fake.on(Op::Ping).gate();
        ping.reached(1).await;
        fake.on(Op::Connect).hang();
        let caller = start_acquire(db).await;
        db.shutdown(secs(5)).await?;
        fake.assert_no_leaks();
        assert_err!(caller.await.unwrap(), Error::DBClosed);
        Ok(())
    });
}

#[test]
fn close_waits_for_idle_connections_to_say_goodbye_and_reports_their_error() {
    on_fake(async |db, fake| {
        fill(db, 3).await?;
        fake.on(Op::Close).delay(ms(10));
        fake.on(Op::Close).conn(2).fail(refused());
        let (closed, took) = timed(db.close()).await;
        assert_refused(closed);
        assert_eq!(took, ms(10));
        fake.assert_no_leaks();
        Ok(())
    });
}

#[test]
fn reset_retires_idle_connections_now_and_lent_ones_when_they_return() {
    on_fake(async |db, fake| {
        fill(db, 3).await?;
        let tx = db.begin().await?;
        db.reset();
        assert_eq!(number(db).await?, 4);
        assert_eq!(fake.open_conns(), [3, 4]);
        tx.exec("insert", ()).await?;
        tx.commit().await?;
        settle().await;
        assert_eq!((fake.open_conns(), db.stats().retired_closed), (vec![4], 3));
        Ok(())
    });
}

#[test]
fn reset_also_retires_a_connection_that_was_being_dialled() {
    on_fake(async |db, fake| {
        let dial = fake.on(Op::Connect).gate();
        let caller = start_acquire(db).await;
        db.reset();
        dial.open();
        assert_eq!(number(&caller.await.unwrap()?).await?, 2);
        Ok(())
    });
}

#[test]
fn reset_under_load_fails_no_call() {
    on_fake(async |db, fake| {
        db.set_max_open_conns(3);
        fake.on_any().delay(ms(2));
        let resets = async {
            for _ in 0..10 {
                pass(ms(7)).await;
                db.reset();
            }
        };
        tokio::join!(burst(db, 100), resets).0?;
        assert_eq!((fake.stored().len(), fake.peak_open()), (100, 3));
        assert!(db.stats().retired_closed >= 20);
        Ok(())
    });
}
