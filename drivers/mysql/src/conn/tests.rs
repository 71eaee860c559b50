//! The liveness check of platforms where the socket cannot be looked at.

use sql_core::driver::Conn as _;

use super::*;

#[tokio::test]
#[ignore = "needs MySQL: use tests/run"]
async fn without_the_socket_an_idle_connection_is_pinged_at_checkout() {
    let dsn = std::env::var("SQL_TEST_MYSQL").expect("SQL_TEST_MYSQL is set by tests/run");
    let connector = Connector::new(dsn.parse().unwrap()).unwrap();
    let mut admin = Conn::open(connector.clone()).await.unwrap();
    let mut conn = Conn::open(connector).await.unwrap();
    conn.wire.forget_socket();
    conn.last_answer = Instant::now().checked_sub(TRUSTED_IDLENESS);
    conn.reset_session().await.unwrap();

    let id = conn.server.session.as_ref().unwrap().number;
    admin.wire.run(format!("kill {id}")).await.unwrap();
    assert!(matches!(conn.reset_session().await, Err(Error::BadConn)));
    assert!(!conn.is_valid());
}
