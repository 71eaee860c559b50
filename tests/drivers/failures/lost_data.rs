//! Wrong or lost data.

use sql_core::{DB, Error, ErrorKind, Querier, Rows};
use sql_testkit::proxy::Fault;
use sql_tests::{Backend, Database, on, settled};

use super::{
    FAILS_LATE, create_counters, create_log, expect_autocommit, expect_own_answer, hold, increment,
};

on!(postgres, mysql: a_write_whose_reply_is_lost_runs_once);
async fn a_write_whose_reply_is_lost_runs_once(database: &Database) {
    create_counters(database).await;
    let (proxy, dsn) = database.proxy();
    let db = dsn.pool(1);
    let plain = increment(1);
    let bound = database.sql("update counters set n = n + 1 where id = ?");
    let stmt = db.prepare(&bound).await.unwrap();
    let write = async |way| match way {
        "exec" => db.exec(&plain, ()).await.map(drop),
        "bound exec" => db.exec(&bound, (1,)).await.map(drop),
        "query" => db.query(&bound, (1,)).await?.close().await,
        "prepared exec" => stmt.exec((1,)).await.map(drop),
        _ => stmt.query((1,)).await?.close().await,
    };
    let counter = async || database.number("select sum(n) from counters").await;

    for way in [
        "exec",
        "bound exec",
        "query",
        "prepared exec",
        "prepared query",
    ] {
        // The fault may strike a liveness check instead, and the write then rightly succeeds.
        let mut attempts = 0..5;
        let error = loop {
            assert!(attempts.next().is_some(), "{way}: no error");
            write(way).await.unwrap();
            let before = counter().await;
            proxy.on_request("", Fault::LoseReply);
            let result = write(way).await;
            assert_eq!(counter().await, before + 1, "{way} gave {result:?}");
            if let Err(error) = result {
                break error;
            }
        };
        assert!(
            matches!(error, Error::OutcomeUnknown(_)),
            "{way}: {error:?}"
        );
    }
}

on!(postgres, mysql: a_commit_without_a_reply_has_an_unknown_outcome);
async fn a_commit_without_a_reply_has_an_unknown_outcome(database: &Database) {
    create_log(database).await;
    let (proxy, dsn) = database.proxy();
    let db = dsn.pool(1);
    for (fault, stored) in [(Fault::LoseRequest, 0), (Fault::LoseReply, 1)] {
        let tx = db.begin().await.unwrap();
        tx.exec("insert into log values (1)", ()).await.unwrap();
        proxy.on_request("commit", fault);
        let error = tx.commit().await.unwrap_err();
        assert!(matches!(error, Error::OutcomeUnknown(_)), "{error:?}");
        settled(&db).await;
        assert_eq!(database.count("log").await, stored, "{fault:?}");
    }
}

on!(all: commit_fails_if_the_server_rolled_back);
async fn commit_fails_if_the_server_rolled_back(database: &Database) {
    create_log(database).await;
    database.create_numbers(5).await;
    let db = database.dsn.pool(1);
    for error_is_unread in [true, false] {
        let tx = db.begin().await.unwrap();
        tx.exec("insert into log values (1)", ()).await.unwrap();
        if error_is_unread {
            let mut rows = tx.query(FAILS_LATE, ()).await.unwrap();
            assert!(rows.next().await.unwrap().is_some());
        } else {
            tx.exec(FAILS_LATE, ()).await.unwrap_err();
        }
        let committed = tx.commit().await;
        settled(&db).await;
        let stored = database.count("log").await;
        assert_eq!(stored, i64::from(committed.is_ok()), "{committed:?}");
        // Only PostgreSQL gives up a whole transaction for one failed statement.
        if database.backend == Backend::Postgres {
            assert!(
                matches!(committed, Err(Error::TxAborted(_))),
                "{committed:?}"
            );
        } else if !error_is_unread {
            committed.unwrap();
        }
        database.exec("delete from log").await;
    }
}

/// Creates `children`, whose foreign key is checked at commit, and opens a pool of one.
async fn pool_with_deferred_key(database: &Database) -> DB {
    let parents = "create table parents (id bigint primary key)";
    database.exec(parents).await;
    let children =
        "create table children (parent bigint references parents deferrable initially deferred)";
    database.exec(children).await;
    match database.backend {
        Backend::Sqlite => database.dsn.param("_foreign_keys=on").pool(1),
        _ => database.dsn.pool(1),
    }
}

on!(sqlite, postgres: query_row_reports_a_deferred_violation);
async fn query_row_reports_a_deferred_violation(database: &Database) {
    let db = pool_with_deferred_key(database).await;
    for rows in [1, 3, 5000] {
        let values = vec!["(7)"; rows].join(", ");
        let insert = format!("insert into children values {values} returning parent");
        let error = db.query_row(&insert, ()).scan::<i64>().await.unwrap_err();
        assert_eq!(
            error.kind(),
            Some(ErrorKind::ForeignKey),
            "{rows}: {error:?}"
        );
    }
    assert_eq!(database.count("children").await, 0);
}

on!(postgres, mysql: query_row_reports_an_error_that_follows_its_row);
async fn query_row_reports_an_error_that_follows_its_row(database: &Database) {
    database.create_numbers(1).await;
    let db = database.dsn.pool(1);
    let fails_at_nine = "select abs(-9223372036854775799 - n) from numbers";
    let result = db.query_row(fails_at_nine, ()).scan::<i64>().await;
    assert!(matches!(result, Err(Error::Database(_))), "{result:?}");
    expect_own_answer(&db).await;
}

/// Reads with the simplest loop there is. Returns how many rows came before the error.
async fn read_until_error(mut rows: Rows) -> (usize, Error) {
    let mut count = 0;
    loop {
        match rows.next().await {
            Ok(Some(_)) => count += 1,
            Ok(None) => panic!("the result looks complete after {count} rows"),
            Err(error) => return (count, error),
        }
    }
}

on!(postgres, mysql: a_result_that_is_cut_off_ends_in_an_error);
async fn a_result_that_is_cut_off_ends_in_an_error(database: &Database) {
    database.create_numbers(5).await;
    let (proxy, dsn) = database.proxy();
    let db = dsn.pool(1);
    let bound = database.sql("select n from numbers where n >= ?");
    // Consecutive lengths, so that one cut falls between two rows and the others inside one.
    for bytes in 100_000..100_020 {
        db.ping().await.unwrap();
        proxy.cut_after_reply_bytes(bytes);
        let (count, error) = read_until_error(db.query(&bound, (0,)).await.unwrap()).await;
        assert!((1..100_000).contains(&count), "{count} rows");
        assert!(!matches!(error, Error::BadConn), "the query did run");
    }
    expect_own_answer(&db).await;
}

on!(all: a_result_that_fails_late_gives_its_rows_and_then_the_error);
async fn a_result_that_fails_late_gives_its_rows_and_then_the_error(database: &Database) {
    database.create_numbers(5).await;
    let db = database.dsn.pool(1);
    let (count, error) = read_until_error(db.query(FAILS_LATE, ()).await.unwrap()).await;
    let numbers = db
        .query_all::<i64>("select n from numbers", ())
        .await
        .unwrap();
    assert_eq!(Some(count), numbers.iter().position(|&n| n == 99_999));
    assert!(matches!(error, Error::Database(_)), "{error:?}");
    expect_own_answer(&db).await;
}

on!(postgres, mysql: a_deadlocks_victim_runs_no_further_statement);
async fn a_deadlocks_victim_runs_no_further_statement(database: &Database) {
    create_counters(database).await;
    create_log(database).await;
    let db = database.dsn.pool(2);
    let (a, b) = (db.begin().await.unwrap(), db.begin().await.unwrap());
    let (first, second) = (increment(1), increment(2));
    a.exec(&first, ()).await.unwrap();
    b.exec(&second, ()).await.unwrap();
    let (victim, survivor, error) = match tokio::join!(a.exec(&second, ()), b.exec(&first, ())) {
        (Err(error), Ok(_)) => (a, b, error),
        (Ok(_), Err(error)) => (b, a, error),
        other => panic!("not one victim: {other:?}"),
    };
    assert_eq!(error.kind(), Some(ErrorKind::Deadlock), "{error:?}");

    let insert = victim.exec("insert into log values (1)", ()).await;
    insert.unwrap_err();
    let error = victim.commit().await.unwrap_err();
    assert!(matches!(error, Error::TxAborted(_)), "{error:?}");
    survivor.commit().await.unwrap();
    assert_eq!(database.count("log").await, 0);
    assert_eq!(database.count("counters where n = 1").await, 2);
}

on!(sqlite: nothing_runs_after_a_conflict_rolled_the_transaction_back);
async fn nothing_runs_after_a_conflict_rolled_the_transaction_back(database: &Database) {
    create_counters(database).await;
    let tx = database.dsn.pool(1).begin().await.unwrap();
    tx.exec(&increment(1), ()).await.unwrap();
    let conflict = "insert or rollback into counters values (1, 0)";
    tx.exec(conflict, ()).await.unwrap_err();
    tx.exec(&increment(2), ()).await.unwrap_err();
    let error = tx.commit().await.unwrap_err();
    assert!(matches!(error, Error::TxAborted(_)), "{error:?}");
    assert_eq!(database.count("counters where n = 0").await, 2);
}

on!(sqlite, postgres: a_failed_commit_leaves_no_transaction_open);
async fn a_failed_commit_leaves_no_transaction_open(database: &Database) {
    let db = pool_with_deferred_key(database).await;
    let tx = db.begin().await.unwrap();
    tx.exec("insert into children values (7)", ())
        .await
        .unwrap();
    let error = tx.commit().await.unwrap_err();
    assert_eq!(error.kind(), Some(ErrorKind::ForeignKey), "{error:?}");

    let children = db.query_all::<i64>("select parent from children", ()).await;
    assert_eq!(children.unwrap(), [0; 0]);
    let tx = db.begin().await.unwrap();
    tx.exec("insert into parents values (7)", ()).await.unwrap();
    tx.commit().await.unwrap();
    assert_eq!(database.count("parents").await, 1);
    assert_eq!(database.count("children").await, 0);
}

/// A number that belongs to the session.
#[derive(Clone, Copy)]
struct Setting(Backend);

impl Setting {
    fn assignment(self, value: i64) -> String {
        match self.0 {
            Backend::Sqlite => format!("pragma cache_size = {value}"),
            Backend::Postgres => format!("set test.marker = {value}"),
            Backend::Mysql => format!("set @marker = {value}"),
        }
    }

    async fn get(self, querier: &impl Querier) -> i64 {
        let sql = match self.0 {
            Backend::Sqlite => "pragma cache_size",
            Backend::Postgres => "show test.marker",
            Backend::Mysql => "select @marker",
        };
        querier.query_row(sql, ()).scan().await.unwrap()
    }

    fn pool_that_starts_at(self, value: i64, database: &Database, size: usize) -> DB {
        let db = database.dsn.pool(size);
        db.set_after_connect(move |conn| async move {
            conn.exec(&self.assignment(value), ()).await.map(drop)
        });
        db
    }
}

on!(all: set_up_reaches_every_connection);
async fn set_up_reaches_every_connection(database: &Database) {
    let setting = Setting(database.backend);
    let db = setting.pool_that_starts_at(111, database, 8);
    for conn in &hold(&db, 8).await {
        assert_eq!(setting.get(conn).await, 111);
    }
}

on!(all: session_state_stays_unless_a_full_reset_sets_it_up_again);
async fn session_state_stays_unless_a_full_reset_sets_it_up_again(database: &Database) {
    let setting = Setting(database.backend);
    for (full_reset, next_borrower_sees) in [(false, 222), (true, 111)] {
        let db = setting.pool_that_starts_at(111, database, 1);
        db.set_full_reset(full_reset);
        db.exec(&setting.assignment(222), ()).await.unwrap();
        assert_eq!(setting.get(&db).await, next_borrower_sees);
    }
}

on!(all: a_script_that_begins_and_fails_leaves_no_transaction_open);
async fn a_script_that_begins_and_fails_leaves_no_transaction_open(database: &Database) {
    create_log(database).await;
    let db = match database.backend {
        Backend::Mysql => database.dsn.param("multiStatements=true").pool(1),
        _ => database.dsn.pool(1),
    };
    let script = "begin; insert into log values (1); select * from missing";
    let error = db.exec(script, ()).await.unwrap_err();
    assert!(error.to_string().contains("missing"), "{error:?}");
    expect_autocommit(database, &db).await;
    assert_eq!(database.count("log where id = 1").await, 0);
}
