//! The ways in which MySQL begins or ends a transaction by itself.

use sql_core::{Error, ErrorKind, IsolationLevel, TxOptions};

use crate::support::*;

#[tokio::test]
#[ignore = "needs MySQL: use tests/run"]
async fn a_failed_statement_leaves_the_transaction_open() {
    let db = open("");
    let name = table(&db, "a int primary key").await;
    let (tx, insert) = (
        db.begin().await.unwrap(),
        format!("insert into {name} values (?)"),
    );
    tx.exec(&insert, (1,)).await.unwrap();
    assert_eq!(
        tx.exec(&insert, (1,)).await.unwrap_err().kind(),
        Some(ErrorKind::Unique)
    );
    assert_eq!(
        code(&tx.exec("nonsense ?", (1,)).await.unwrap_err()),
        "1064"
    );
    tx.exec(&insert, (2,)).await.unwrap();
    tx.commit().await.unwrap();
    assert_eq!(
        number(&db, &format!("select count(*) from {name}")).await,
        2
    );
}

#[tokio::test]
#[ignore = "needs MySQL: use tests/run"]
async fn a_deadlock_victim_can_neither_go_on_nor_commit() {
    let (one, two) = (open(""), open(""));
    let name = table(&one, "a int primary key, b int").await;
    run(&one, &format!("insert into {name} values (1, 0), (2, 0)")).await;
    let update = format!("update {name} set b = b + 1 where a = ?");
    let (one, two) = (one.begin().await.unwrap(), two.begin().await.unwrap());
    one.exec(&update, (1,)).await.unwrap();
    two.exec(&update, (2,)).await.unwrap();
    let (victim, error) = match tokio::join!(one.exec(&update, (2,)), two.exec(&update, (1,))) {
        (Err(error), Ok(_)) => (&one, error),
        (Ok(_), Err(error)) => (&two, error),
        outcomes => panic!("{outcomes:?}"),
    };
    assert_eq!(error.kind(), Some(ErrorKind::Deadlock));
    assert!(matches!(
        victim.exec("do 1", ()).await,
        Err(Error::TxAborted(_))
    ));
    assert!(matches!(victim.commit().await, Err(Error::TxAborted(_))));
}

#[tokio::test]
#[ignore = "needs MySQL: use tests/run"]
async fn ddl_is_reported_to_have_committed_whether_or_not_it_failed() {
    for (ddl, succeeds) in [
        ("create table if not exists", true),
        ("create table", false),
    ] {
        let db = open("");
        let name = table(&db, "a int").await;
        let tx = db.begin().await.unwrap();
        run(&tx, &format!("insert into {name} values (1)")).await;
        assert_eq!(
            tx.exec(&format!("{ddl} {name} (a int)"), ()).await.is_ok(),
            succeeds
        );
        let error = tx.exec("do 1", ()).await.unwrap_err();
        assert!(matches!(error, Error::TxEndedByStatement), "{ddl}: {error}");
        drop(tx);
        assert_eq!(
            number(&db, &format!("select count(*) from {name}")).await,
            1
        );
    }
}

#[tokio::test]
#[ignore = "needs MySQL: use tests/run"]
async fn without_autocommit_a_write_needs_a_transaction() {
    let (db, admin) = (open("autocommit=0"), open(""));
    let name = table(&admin, "a int").await;
    let insert = format!("insert into {name} values (?)");
    assert!(matches!(
        db.exec(&insert, (1,)).await,
        Err(Error::TxLeftOpen)
    ));
    let tx = db.begin().await.unwrap();
    tx.exec(&insert, (2,)).await.unwrap();
    tx.commit().await.unwrap();
    assert_eq!(
        text(&admin, &format!("select group_concat(a) from {name}")).await,
        "2"
    );
}

#[tokio::test]
#[ignore = "needs MySQL: use tests/run"]
async fn a_procedure_that_fails_inside_its_own_transaction_does_not_leave_it_open() {
    let (db, procedure) = (open(""), unique("p"));
    let name = table(&db, "a int").await;
    let body = format!("start transaction; insert into {name} values (1); select * from missing;");
    run(
        &db,
        &format!("create procedure {procedure}() begin {body} end"),
    )
    .await;
    assert_eq!(
        code(
            &db.exec(&format!("call {procedure}()"), ())
                .await
                .unwrap_err()
        ),
        "1146"
    );
    assert_eq!(
        number(&db, &format!("select count(*) from {name}")).await,
        0
    );
}

#[tokio::test]
#[ignore = "needs MySQL: use tests/run"]
async fn an_isolation_level_lasts_for_one_transaction() {
    let (db, writer) = (open(""), open(""));
    let name = table(&db, "a int").await;
    let writing = writer.begin().await.unwrap();
    run(&writing, &format!("insert into {name} values (1)")).await;
    for (level, visible) in [
        (IsolationLevel::ReadUncommitted, 1),
        (IsolationLevel::Default, 0),
    ] {
        let tx = db
            .begin_tx(TxOptions::new().isolation(level))
            .await
            .unwrap();
        assert_eq!(
            number(&tx, &format!("select count(*) from {name}")).await,
            visible
        );
    }
    let error = db
        .begin_tx(TxOptions::new().isolation(IsolationLevel::Snapshot))
        .await
        .unwrap_err();
    assert_mentions(&error, "no isolation level Snapshot");
}

#[tokio::test]
#[ignore = "needs MySQL: use tests/run"]
async fn a_cut_off_statement_is_reported_to_have_committed_only_if_it_can() {
    let admin = open("");
    for (is_ddl, is_killed) in [(true, false), (true, true), (false, false), (false, true)] {
        let (db, name) = (open(""), table(&admin, "a int").await);
        let sql = if is_ddl {
            format!("create table {name}_copy as select sleep(600) a")
        } else {
            format!("insert into {name} select sleep(600)")
        };
        let tx = db.begin().await.unwrap();
        let id = session_id(&tx).await;
        run(&tx, &format!("insert into {name} values (1)")).await;
        run(&tx, "set @a = 1").await;
        let sleeping = format!(
            "select count(*) from observer.processlist where id = {id} and state = 'User sleep'"
        );
        let started = eventually("it sleeps", async || number(&admin, &sleeping).await > 0);
        if is_killed {
            let kill = async {
                started.await;
                run(&admin, &format!("kill {id}")).await;
            };
            tokio::join!(tx.exec(&sql, ()), kill).0.unwrap_err();
        } else {
            tokio::select! {
                ended = tx.exec(&sql, ()) => panic!("{ended:?}"),
                () = started => {}
            }
        }
        let error = tx.commit().await.unwrap_err();
        assert_eq!(
            matches!(error, Error::TxEndedByStatement),
            is_ddl,
            "{sql}, killed: {is_killed}: {error}"
        );
        assert_eq!(
            number(&admin, &format!("select count(*) from {name}")).await,
            i64::from(is_ddl)
        );
    }
}
