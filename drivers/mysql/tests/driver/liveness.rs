//! Connections that the server closed.

use sql_core::Error;
use sql_mysql::Address;

use crate::support::*;

#[tokio::test]
#[ignore = "needs MySQL: use tests/run"]
async fn a_connection_killed_a_moment_ago_is_replaced_unseen() {
    let admin = open("");
    let mut by_socket = config("");
    by_socket.address = Address::Unix(variable("SQL_TEST_MYSQL_SOCKET"));
    for config in [
        config(""),
        by_socket,
        #[cfg(feature = "tls")]
        config("tls=skip-verify"),
    ] {
        let db = open_config(config);
        let name = table(&db, "a int").await;
        for _ in 0..20 {
            run(&admin, &format!("kill {}", session_id(&db).await)).await;
            run(&db, &format!("insert into {name} values (1)")).await;
        }
        assert_eq!(
            number(&db, &format!("select count(*) from {name}")).await,
            20
        );
    }
}

#[tokio::test]
#[ignore = "needs MySQL: use tests/run"]
async fn a_checkout_over_a_unix_socket_sends_no_ping() {
    let mut config = config("");
    config.address = Address::Unix(variable("SQL_TEST_MYSQL_SOCKET"));
    let db = open_config(config);
    let pings = counter(&db, "Com_admin_commands").await;
    // Longer than the idleness after which a driver without the socket would ping.
    tokio::time::sleep(std::time::Duration::from_millis(2)).await;
    assert_eq!(counter(&db, "Com_admin_commands").await, pings);
    db.ping().await.unwrap();
    assert_eq!(counter(&db, "Com_admin_commands").await, pings + 1);
}

#[tokio::test]
#[ignore = "needs MySQL: use tests/run"]
async fn a_connection_past_wait_timeout_is_replaced_unseen() {
    let db = open("wait_timeout=1");
    let id = session_id(&db).await;
    wait_until_gone(&open(""), id).await;
    assert_ne!(session_id(&db).await, id);
}

#[tokio::test]
#[ignore = "needs MySQL: use tests/run"]
async fn without_the_liveness_check_a_killed_connection_fails_one_call() {
    let (db, admin) = (open("checkConnLiveness=false"), open(""));
    let id = session_id(&db).await;
    run(&admin, &format!("kill {id}")).await;
    wait_until_gone(&admin, id).await;
    assert!(matches!(
        db.exec("do 1", ()).await,
        Err(Error::OutcomeUnknown(_))
    ));
    run(&db, "do 1").await;
}

#[tokio::test]
#[ignore = "needs MySQL: use tests/run"]
async fn a_commit_on_a_killed_connection_is_known_not_to_have_happened() {
    let (db, admin) = (open(""), open(""));
    let tx = db.begin().await.unwrap();
    let id = session_id(&tx).await;
    run(&admin, &format!("kill {id}")).await;
    wait_until_gone(&admin, id).await;
    let error = tx.commit().await.unwrap_err();
    assert!(
        matches!(error, Error::BadConn | Error::TxAborted(_)),
        "{error}"
    );
}

#[tokio::test]
#[ignore = "needs MySQL: use tests/run"]
async fn a_statement_that_ends_its_own_session_has_an_unknown_outcome() {
    let db = open("");
    let id = session_id(&db).await;
    let error = db.exec(&format!("kill {id}"), ()).await.unwrap_err();
    assert!(matches!(error, Error::OutcomeUnknown(_)), "{error}");
    assert_ne!(session_id(&db).await, id);
}
