use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use sql_postgres::Connector;

use crate::support::{assert_fails, config, log_in, one, open, parse, port, sql_state, var};

#[tokio::test]
#[ignore = "needs PostgreSQL: use tests/run"]
async fn each_password_method_takes_the_right_password_only() {
    for (user, method) in [
        ("scram_user", "scram-sha-256"),
        ("md5_user", "md5"),
        ("plain_user", "password"),
    ] {
        let right = format!("user={user} password=secret sslmode=disable");
        let db = log_in(&format!("{right} require_auth={method}"))
            .await
            .unwrap();
        assert_eq!(one::<String>(&db, "select user").await, user);
        assert_fails(
            log_in(&format!("{right} require_auth=!{method}")).await,
            "require_auth",
        );

        let error = log_in(&format!("{right} password=hunter2"))
            .await
            .unwrap_err();
        assert_eq!(sql_state(&error), "28P01");
        assert!(!format!("{error:?}").contains("hunter2"));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: use tests/run"]
async fn a_host_that_is_a_directory_is_a_unix_socket_without_tls() {
    let (dir, port) = (var("SQL_TEST_POSTGRES_SOCKET"), port());
    let dsn = format!("postgres://postgres@/postgres?host={dir}&port={port}&sslmode=require");
    let db = open(parse(&dsn).unwrap());
    assert!(one::<bool>(&db, "select inet_client_addr() is null").await);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: use tests/run"]
async fn unknown_keys_are_run_time_parameters_and_stay_text() {
    let login = "user=plain_user password=secret sslmode=disable";
    let db = log_in(&format!(
        r"{login} TimeZone=Asia/Jakarta app.note='a \\ \' -c work_mem=9MB'"
    ))
    .await;
    let db = db.unwrap();
    assert_eq!(one::<String>(&db, "show timezone").await, "Asia/Jakarta");
    assert_eq!(
        one::<String>(&db, "show app.note").await,
        r"a \ ' -c work_mem=9MB"
    );
    assert_ne!(one::<String>(&db, "show work_mem").await, "9MB");
    assert_fails(
        log_in(&format!("{login} serach_path=x")).await,
        "serach_path",
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL: use tests/run"]
async fn each_dial_asks_for_fresh_credentials() {
    let dials = Arc::new(AtomicUsize::new(0));
    let connector = Connector::new(config()).unwrap();
    let connector = connector.before_connect(move |mut config| {
        let dial = dials.fetch_add(1, Ordering::Relaxed);
        async move {
            let user = ["plain_user", "md5_user"].get(dial);
            config.user = user.ok_or("the vault is sealed")?.to_string();
            config.password = Some("secret".into());
            Ok(config)
        }
    });
    let db = sql_core::open_db(connector);
    db.set_max_idle_conns(0);
    assert_eq!(one::<String>(&db, "select user").await, "plain_user");
    assert_eq!(one::<String>(&db, "select user").await, "md5_user");
    assert_fails(db.ping().await, "the vault is sealed");
}
