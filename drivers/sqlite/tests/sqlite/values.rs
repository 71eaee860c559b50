//! Values, column types and errors.

use std::error::Error as _;

use sql_core::{Error, ErrorKind, Time, Value, ValueKind};
use sql_sqlite::rusqlite;

use crate::support::{one, run, single};

#[tokio::test]
async fn times_are_stored_as_mattn_stores_them_and_read_back_whole() {
    let db = single("create table t (at timestamp)").await;
    for (given, stored) in [
        (
            "2024-02-29T12:34:56.120-03:30",
            "2024-02-29 12:34:56.12-03:30",
        ),
        ("0001-01-01T00:00:00Z", "0001-01-01 00:00:00+00:00"),
        (
            "9999-12-31T23:59:59.999999999Z",
            "9999-12-31 23:59:59.999999999+00:00",
        ),
        ("1900-01-01T00:19:32+00:19:32", "1900-01-01 00:00:00+00:00"),
    ] {
        let time: Time = given.parse().unwrap();
        db.exec("delete from t; insert into t values (?)", (time,))
            .await
            .unwrap();
        let read: (Time, String) = one(&db, "select at, cast(at as text) from t").await;
        assert_eq!(read, (time, stored.to_owned()));
    }
}

#[tokio::test]
async fn a_time_column_reads_what_go_programs_wrote() {
    let db = single("create table t (at DateTime)").await;
    for (literal, expected) in [
        ("'2024-02-29T12:34'", "2024-02-29T12:34:00Z"),
        ("'2024-02-29T12:34:56-07:00'", "2024-02-29T12:34:56-07:00"),
        (
            "'2024-02-29 12:34:56.5 +0100 CET m=+0.01'",
            "2024-02-29T12:34:56.5+01:00",
        ),
        ("1709210096789", "2024-02-29T12:34:56.789Z"),
        ("-1", "1969-12-31T23:59:59Z"),
    ] {
        run(
            &db,
            &format!("delete from t; insert into t values ({literal})"),
        )
        .await;
        assert_eq!(
            one::<Time>(&db, "select at from t").await.to_string(),
            expected
        );
    }
}

#[tokio::test]
async fn what_is_no_time_stays_as_stored_and_does_not_scan_into_one() {
    let db = single("create table t (at date)").await;
    for value in [
        Value::from("soon"),
        "".into(),
        "2023-02-29".into(),
        i64::MIN.into(),
        1.5.into(),
    ] {
        db.exec("delete from t; insert into t values (?)", (&value,))
            .await
            .unwrap();
        assert_eq!(one::<Value>(&db, "select at from t").await, value);
        let scanned = db.query_row("select at from t", ()).scan::<Time>().await;
        assert!(matches!(scanned, Err(Error::Scan(_))), "{scanned:?}");
    }
}

#[tokio::test]
async fn text_and_blobs_keep_every_byte() {
    let db = single("").await;
    let large = Value::Bytes(vec![7; 3 << 20]);
    for value in [
        Value::from("a\0b"),
        "".into(),
        Value::Bytes(Vec::new()),
        large,
    ] {
        let read: Value = db.query_row("select ?", (&value,)).scan().await.unwrap();
        assert!(read == value);
    }
    let not_utf8: Value = one(&db, "select cast(x'ff00' as text)").await;
    assert_eq!(not_utf8, Value::Bytes(vec![0xff, 0]));
}

#[tokio::test]
async fn an_unsigned_integer_is_bound_only_if_it_fits() {
    let db = single("").await;
    let most = i64::MAX.unsigned_abs();
    assert_eq!(
        db.query_row("select ?", (most,))
            .scan::<u64>()
            .await
            .unwrap(),
        most
    );
    let error = db.exec("select ?, ?", (1, most + 1)).await.unwrap_err();
    assert!(matches!(error, Error::Arg { ordinal: 2, .. }), "{error}");
}

#[tokio::test]
async fn an_empty_result_has_its_declared_types() {
    let db = single("create table t (a BIGINT, b varchar(9), c boolean, d DATE, e blob, f double)")
        .await;
    let rows = db.query("select *, 1 + 1 as g from t", ()).await.unwrap();
    let types = rows.column_types();
    let described: Vec<_> = types
        .iter()
        .map(|c| (c.name(), c.database_type_name(), c.scan_type()))
        .collect();
    let expected = [
        ("a", "BIGINT", Some(ValueKind::Int)),
        ("b", "varchar(9)", Some(ValueKind::Text)),
        ("c", "boolean", Some(ValueKind::Bool)),
        ("d", "DATE", Some(ValueKind::Time)),
        ("e", "BLOB", Some(ValueKind::Bytes)),
        ("f", "double", Some(ValueKind::Float)),
        ("g", "", None),
    ];
    assert_eq!(described, expected);
}

#[tokio::test]
async fn a_violation_has_its_kind_code_and_subject() {
    let db = single(
        "create table p (id integer primary key, a not null, b constraint small check (b < 9), unique (a, b));
         create table c (p references p on delete restrict);
         insert into p values (1, 1, 1); insert into c values (1)",
    )
    .await;
    let cases: [(_, _, _, &[_]); 6] = [
        (
            "insert into p values (1, 2, 2)",
            ErrorKind::Unique,
            "1555",
            &[("table", "p"), ("column", "id")],
        ),
        (
            "insert into p values (2, 1, 1)",
            ErrorKind::Unique,
            "2067",
            &[("table", "p"), ("column", "a, b")],
        ),
        (
            "insert into p values (2, null, 1)",
            ErrorKind::NotNull,
            "1299",
            &[("table", "p"), ("column", "a")],
        ),
        (
            "insert into p values (2, 2, 9)",
            ErrorKind::Check,
            "275",
            &[("constraint", "small")],
        ),
        (
            "insert into c values (5)",
            ErrorKind::ForeignKey,
            "787",
            &[],
        ),
        ("delete from p", ErrorKind::ForeignKey, "1811", &[]),
    ];
    for (sql, kind, code, fields) in cases {
        let error = db.exec(sql, ()).await.unwrap_err();
        let error = error.database().unwrap();
        assert_eq!((error.kind(), error.code()), (kind, Some(code)), "{sql}");
        assert_eq!(error.fields().collect::<Vec<_>>(), fields);
        assert!(error.source().unwrap().is::<rusqlite::Error>());
    }
    let error = db.exec("select * frm p", ()).await.unwrap_err();
    assert_eq!(error.to_string(), "near \"frm\": syntax error");
    assert_eq!(error.database().unwrap().field("offset"), Some("9"));
}

#[tokio::test]
async fn a_value_past_sqlites_limit_is_refused_as_an_argument() {
    let db = single("").await;
    // Zeroed memory that is never touched costs nothing.
    let huge = vec![0u8; 1_000_000_001];
    let error = db.exec("select ?", (&huge[..],)).await.unwrap_err();
    assert!(matches!(error, Error::Arg { ordinal: 1, .. }), "{error}");
    assert!(error.to_string().contains("too big"), "{error}");
}
