use sql_core::Error;
use sql_testkit::fake::Op;

use crate::support::*;

#[test]
fn a_savepoint_keeps_or_undoes_only_its_own_work() {
    on_fake(async |db, fake| {
        let tx = db.begin().await?;
        tx.exec("before", ()).await?;
        let undone = tx.savepoint().await?;
        undone.exec("undone", ()).await?;
        undone.rollback().await?;
        let kept = tx.savepoint().await?;
        kept.exec("kept", ()).await?;
        kept.commit().await?;
        assert_err!(kept.exec("late", ()).await, Error::TxDone);

        assert!(fake.stored().is_empty());
        tx.commit().await?;
        assert_eq!(fake.stored(), ["before", "kept"]);
        Ok(())
    });
}

#[test]
fn a_dropped_savepoint_is_undone_before_the_next_call() {
    on_fake(async |db, fake| {
        let tx = db.begin().await?;
        tx.savepoint().await?.exec("undone", ()).await?;
        tx.exec("kept", ()).await?;
        tx.savepoint().await?.exec("undone too", ()).await?;
        tx.commit().await?;
        assert_eq!(fake.stored(), ["kept"]);
        Ok(())
    });
}

#[test]
fn rolling_back_a_savepoint_undoes_and_ends_those_inside_it() {
    on_fake(async |db, fake| {
        let tx = db.begin().await?;
        let outer = tx.savepoint().await?;
        let released = outer.savepoint().await?;
        released.exec("undone", ()).await?;
        released.commit().await?;
        let inner = outer.savepoint().await?;
        outer.rollback().await?;

        let sibling = tx.savepoint().await?;
        let nephew = sibling.savepoint().await?;
        nephew.exec("kept", ()).await?;
        assert_err!(inner.exec("late", ()).await, Error::TxDone);
        drop(inner);
        nephew.commit().await?;
        sibling.commit().await?;
        tx.commit().await?;
        assert_eq!(fake.stored(), ["kept"]);
        Ok(())
    });
}

#[test]
fn a_savepoint_ends_with_its_transaction() {
    on_fake(async |db, fake| {
        let tx = db.begin().await?;
        let savepoint = tx.savepoint().await?;
        savepoint.exec("undone", ()).await?;
        drop(tx);
        settle().await;
        assert_at_rest(db, fake);
        assert_err!(savepoint.commit().await, Error::TxDone);
        assert!(fake.stored().is_empty());
        Ok(())
    });
}

#[test]
fn work_that_could_not_be_undone_is_never_committed() {
    for explicit in [true, false] {
        on_fake(async |db, fake| {
            let tx = db.begin().await?;
            let savepoint = tx.savepoint().await?;
            savepoint.exec("unwanted", ()).await?;
            fake.on(Op::Exec).once().fail(refused());
            if explicit {
                assert!(savepoint.rollback().await.is_err());
            }
            drop(savepoint);
            assert_err!(tx.commit().await, Error::TxAborted(_));
            assert!(fake.stored().is_empty());
            Ok(())
        });
    }
}

#[test]
fn a_transaction_runs_nothing_that_its_open_savepoint_could_undo() {
    on_fake(async |db, fake| {
        let tx = db.begin().await?;
        let stmt = tx.prepare("prepared").await?;
        let savepoint = tx.savepoint().await?;
        assert_err!(tx.exec("outer", ()).await, Error::SavepointOpen);
        assert_err!(stmt.exec(()).await, Error::SavepointOpen);
        assert_err!(tx.savepoint().await, Error::SavepointOpen);
        savepoint.stmt(&stmt).exec(()).await?;
        savepoint.commit().await?;
        tx.exec("after", ()).await?;
        tx.commit().await?;
        assert_eq!(fake.stored(), ["prepared", "after"]);
        Ok(())
    });
}

#[test]
fn a_savepoints_commit_that_is_dropped_in_flight_aborts_the_transaction() {
    on_fake(async |db, fake| {
        fake.on(Op::Exec).sql("RELEASE").delay(ms(100));
        let tx = db.begin().await?;
        let savepoint = tx.savepoint().await?;
        savepoint.exec("insert", ()).await?;
        abandon(savepoint.commit()).await;
        assert_err!(tx.commit().await, Error::TxAborted(_));
        assert!(fake.stored().is_empty());
        Ok(())
    });
}
