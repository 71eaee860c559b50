use futures_util::future::join_all;
use sql_core::DB;

use crate::support::{assert_fails, db, one, open, parse, proxied, unique, until, var};

fn bouncer(settings: &str) -> DB {
    open(parse(&format!("{}&{settings}", var("SQL_TEST_PGBOUNCER"))).unwrap())
}

#[tokio::test]
#[ignore = "needs PostgreSQL: use tests/run"]
async fn more_clients_than_server_connections_each_get_their_own_answers() {
    let db = bouncer("default_query_exec_mode=exec&TimeZone=Asia/Jakarta&application_name=bounced");
    db.set_max_open_conns(5);
    db.set_max_idle_conns(5);
    let db = &db;
    join_all((0..5_u8).map(|client| async move {
        let sql = format!("select $1::int + {client}, $2::bytea");
        let held = db.prepare(&sql).await.unwrap();
        for n in 0..40_u8 {
            let expected = (n + client, vec![n, b'\\']);
            let args = (n, &expected.1);
            assert_eq!(
                db.query_row(&sql, args)
                    .scan::<(u8, Vec<u8>)>()
                    .await
                    .unwrap(),
                expected
            );
            assert_eq!(
                held.query_row(args).scan::<(u8, Vec<u8>)>().await.unwrap(),
                expected
            );
        }
        assert_eq!(
            db.exec_many(&sql, [(1, "a"), (2, "b")])
                .await
                .unwrap()
                .rows_affected()
                .unwrap(),
            2
        );
    }))
    .await;
    assert_eq!(one::<String>(db, "show timezone").await, "Asia/Jakarta");
}

#[tokio::test]
#[ignore = "needs PostgreSQL: use tests/run"]
async fn a_cancel_passes_through() {
    let db = bouncer("default_query_exec_mode=exec");
    let marker = unique("sleeper");
    let asleep = format!(
        "exists (select from pg_stat_activity where wait_event = 'PgSleep' and query like '%{marker}')"
    );
    let (sleep, started) = (
        format!("select pg_sleep(600) as {marker}"),
        format!("select {asleep}"),
    );
    tokio::select! {
        ended = db.exec(&sleep, ()) => panic!("{ended:?}"),
        () = until(&started) => {}
    }
    assert_eq!(one::<i64>(&db, "select 7").await, 7);
    assert!(!one::<bool>(&self::db(), &started).await);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: use tests/run"]
async fn named_statements_that_get_lost_point_to_the_setting() {
    // A database of its own gives this test two server connections that no other test takes.
    let (admin, name) = (db(), unique("bounced"));
    admin
        .exec(&format!("create database {name}"), ())
        .await
        .unwrap();
    let other = bouncer(&format!("dbname={name}&pgbouncer=true"));
    let (proxy, config) =
        proxied(parse(&format!("{}&dbname={name}", var("SQL_TEST_PGBOUNCER"))).unwrap());
    let named = open(config);
    named.ping().await.unwrap();

    // Between the prepare and the run, another client takes the server connection.
    proxy.on_request("lost_marker", sql_testkit::proxy::Fault::HoldReply);
    let take_over = async {
        proxy.wait_for(|counts| counts.faults == 1).await;
        let tx = other.begin().await.unwrap();
        proxy.resume();
        tx
    };
    let (ran, _tx) = tokio::join!(named.exec("select $1::int as lost_marker", (1,)), take_over);
    admin
        .exec(&format!("drop database {name} with (force)"), ())
        .await
        .unwrap();
    assert_fails(ran, "add default_query_exec_mode=exec");
}
