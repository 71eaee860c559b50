//! Prepared statements and types.

use futures_util::future::join_all;
use sql_core::{DB, Error, Time, Value};
use sql_tests::{Backend, Database, Dsn, Instance, eventually, on};

use super::{create_log, hold};

/// Runs the 1,000 different statements `select N + ?` on ten tasks.
async fn run_distinct_statements(database: &Database, db: &DB, prepared: bool) {
    join_all((0..10).map(|task| async move {
        for n in task * 100..(task + 1) * 100_i64 {
            let sql = database.sql(&format!("select {n} + ?"));
            let sum: sql_core::Result<i64> = if prepared {
                db.prepare(&sql).await.unwrap().query_row((1,)).scan().await
            } else {
                db.query_row(&sql, (1,)).scan().await
            };
            assert_eq!(sum.unwrap(), n + 1);
        }
    }))
    .await;
}

on!(mysql: statements_stay_within_a_small_server_limit);
async fn statements_stay_within_a_small_server_limit(_: &Database) {
    let server = Instance::create(Backend::Mysql, &["--max-prepared-stmt-count=100"]);
    let database = &Database::create_on(server.dsn()).await;
    let db = database.dsn.pool(10);
    run_distinct_statements(database, &db, true).await;
    run_distinct_statements(database, &db, false).await;
    db.close().await.unwrap();
    eventually("the server holds no statement", async || {
        let status = "show global status like 'Prepared_stmt_count'";
        let row = database.admin.query_row(status, ()).scan::<(String, i64)>();
        row.await.unwrap().1 == 0
    })
    .await;
}

on!(postgres: a_session_keeps_a_bounded_number_of_statements);
async fn a_session_keeps_a_bounded_number_of_statements(database: &Database) {
    let db = database.dsn.pool(1);
    for prepared in [true, false] {
        run_distinct_statements(database, &db, prepared).await;
        let count = "select count(*) from pg_prepared_statements";
        let kept: i64 = db.query_row(count, ()).scan().await.unwrap();
        assert!(kept <= 520, "{kept} statements are kept");
    }
}

on!(all: a_schema_change_breaks_no_statement_for_good);
async fn a_schema_change_breaks_no_statement_for_good(database: &Database) {
    create_log(database).await;
    database.exec("insert into log values (1)").await;
    let db = database.dsn.pool(1);
    let select = database.sql("select * from log where id = ?");
    let stmt = db.prepare(&select).await.unwrap();
    let width = |row: sql_core::Result<Vec<Value>>| row.map(|values| values.len());
    let expect_width = async |columns: usize| {
        assert_eq!(width(stmt.query_row((1,)).scan().await).unwrap(), columns);
        assert_eq!(
            width(db.query_row(&select, (1,)).scan().await).unwrap(),
            columns
        );
    };
    expect_width(1).await;
    database.exec("alter table log add column a bigint").await;
    expect_width(2).await;

    // Inside a transaction PostgreSQL's error has aborted it, so only the next one can work.
    database.exec("alter table log add column b bigint").await;
    for may_fail in [database.backend == Backend::Postgres, false] {
        let tx = db.begin().await.unwrap();
        match width(tx.stmt(&stmt).query_row((1,)).scan().await) {
            Err(Error::Database(error)) if may_fail => assert_eq!(error.code(), Some("0A000")),
            result => assert_eq!(result.unwrap(), 3),
        }
    }
    expect_width(3).await;
}

on!(postgres: queries_keep_their_meaning_behind_pgbouncer);
async fn queries_keep_their_meaning_behind_pgbouncer(database: &Database) {
    let dsn = Dsn::from_env("SQL_TEST_PGBOUNCER").database(database.dsn.name());
    let dsn = dsn.param("default_query_exec_mode=exec");
    // Eight clients share two server connections, each client with a statement of its own.
    let pools = [dsn.pool(4), dsn.pool(4)];
    drop((hold(&pools[0], 4).await, hold(&pools[1], 4).await));
    join_all(
        (0..8_i64)
            .zip(pools.iter().cycle())
            .map(|(client, db)| async move {
                let sql = format!("select {client} * 1000 + $1");
                let stmt = db.prepare(&sql).await.unwrap();
                for n in 0..50 {
                    let direct: i64 = db.query_row(&sql, (n,)).scan().await.unwrap();
                    let prepared: i64 = stmt.query_row((n,)).scan().await.unwrap();
                    assert_eq!([direct, prepared], [client * 1000 + n; 2]);
                }
            }),
    )
    .await;
    assert!(database.sessions().await.len() <= 2);
}

on!(all: ordinary_types_survive_the_common_value);
async fn ordinary_types_survive_the_common_value(database: &Database) {
    const DECIMAL: &str = "12345678901234567890.0123456789";
    const UUID: &str = "0b8e6f0e-7c1d-4b7a-9d55-3f2a1c9e8d10";
    let (dsn, types) = match database.backend {
        Backend::Sqlite => (
            database.dsn.clone(),
            ["text", "text", "text", "text", "datetime", "date"],
        ),
        Backend::Postgres => {
            database
                .exec("create type mood as enum ('sad', 'ok')")
                .await;
            let types = ["numeric", "uuid", "jsonb", "mood", "timestamptz", "date"];
            (database.dsn.clone(), types)
        }
        Backend::Mysql => (
            database.dsn.param("parseTime=true"),
            [
                "decimal(30,10)",
                "char(36)",
                "json",
                "enum('sad','ok')",
                "datetime(6)",
                "date",
            ],
        ),
    };
    let db = dsn.pool(1);
    let columns: Vec<_> = (0..).zip(types).map(|(i, t)| format!("c{i} {t}")).collect();
    let create = format!("create table things ({})", columns.join(", "));
    database.exec(&create).await;

    let instant: Time = "2024-02-29T12:34:56.789012+05:30".parse().unwrap();
    let day: Time = "2024-02-29T00:00:00Z".parse().unwrap();
    let row = (DECIMAL, UUID, r#"{"a": [1, null]}"#, "ok", instant, day);
    let insert = database.sql("insert into things values (?, ?, ?, ?, ?, ?)");
    db.exec(&insert, row).await.unwrap();
    // Code that knows nothing of the columns must be able to copy the row.
    let select = "select * from things";
    let copy: Vec<Value> = db.query_row(select, ()).scan().await.unwrap();
    db.exec(&insert, copy).await.unwrap();

    let mut rows = db.query(select, ()).await.unwrap();
    for _ in 0..2 {
        let read = rows.next().await.unwrap().unwrap();
        assert_eq!(
            read.scan::<(&str, &str, &str, &str, Time, Time)>().unwrap(),
            row
        );
    }
}

on!(postgres, mysql: an_integer_binds_to_any_width_that_holds_it);
async fn an_integer_binds_to_any_width_that_holds_it(database: &Database) {
    let create = "create table widths (a smallint, b integer, c bigint)";
    database.exec(create).await;
    let db = database.dsn.pool(1);
    let insert = database.sql("insert into widths values (?, ?, ?)");
    let greatest = [i16::MAX.into(), i32::MAX.into(), i64::MAX];
    db.exec(&insert, greatest).await.unwrap();
    for too_wide in [[1_i64 << 15, 0, 0], [0, 1 << 31, 0]] {
        db.exec(&insert, too_wide).await.unwrap_err();
    }
    let stored = db.query_all::<(i64, i64, i64)>("select * from widths", ());
    assert_eq!(stored.await.unwrap(), [greatest.into()]);
    assert_eq!(db.stats().dials, 1);
}
