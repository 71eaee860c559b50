//! Values, columns and errors.

use std::fmt::Debug;

use sql_core::{Error, ErrorKind, Scanner, Time, Valuer};

use super::Capability;
use super::fixture::{Checked, Fixture, given};

checks![
    integers_survive,
    floats_survive,
    text_survives_and_is_never_run_as_sql,
    booleans_survive,
    bytes_survive,
    times_survive,
    numbers_scan_into_strings_and_back,
    an_empty_result_has_its_columns,
    columns_have_type_names,
    violated_constraints_have_their_kind,
];

/// Stores `values` and a NULL in a column of `sql_type`, and reads them back through a query with
/// arguments and one without, since drivers often use two protocols for those.
async fn round_trip<T>(fixture: &Fixture<'_>, sql_type: &str, values: Vec<T>) -> Checked
where
    T: Valuer + for<'r> Scanner<'r> + PartialEq + Debug + Send,
{
    let db = fixture.pool(1)?;
    let columns = format!("id bigint, v {sql_type}");
    let table = fixture.table(&db, &columns).await?;
    let values: Vec<_> = values.into_iter().map(Some).chain([None]).collect();
    let insert = format!("insert into {table} values (?, ?)");
    for (id, value) in (0_i64..).zip(&values) {
        db.exec(&insert, (id, value)).await?;
    }
    let plain = format!("select v from {table} order by id");
    let bound = format!("select v from {table} where id >= ? order by id");
    let readings: [Vec<Option<T>>; 2] = [
        db.query_all(&plain, ()).await?,
        db.query_all(&bound, (0,)).await?,
    ];
    for read in readings {
        assert_eq!(read.len(), values.len(), "the number of rows");
        for (read, stored) in read.iter().zip(&values) {
            let start = |value| format!("{value:?}").chars().take(200).collect::<String>();
            assert!(read == stored, "{} became {}", start(stored), start(read));
        }
    }
    Ok(())
}

async fn integers_survive(fixture: &Fixture<'_>) -> Checked {
    round_trip(
        fixture,
        "bigint",
        vec![0, -1, 1 << 53 | 1, i64::MIN, i64::MAX],
    )
    .await
}

async fn floats_survive(fixture: &Fixture<'_>) -> Checked {
    round_trip(
        fixture,
        "double precision",
        vec![0.0, 0.1, -1.5, 1e300, 1.0 / 3.0],
    )
    .await
}

async fn text_survives_and_is_never_run_as_sql(fixture: &Fixture<'_>) -> Checked {
    let texts = [
        "",
        " a ",
        "NULL",
        "héllo 世界 🎉",
        "'); --",
        r#"\'"\"#,
        "? $1 :a %s",
        "a\r\nb",
    ];
    round_trip(fixture, "varchar(40)", texts.map(String::from).into()).await
}

async fn booleans_survive(fixture: &Fixture<'_>) -> Checked {
    fixture.require(Capability::Booleans)?;
    round_trip(fixture, "boolean", vec![true, false]).await
}

async fn bytes_survive(fixture: &Fixture<'_>) -> Checked {
    let sql_type = given(fixture.suite.bytes_type.as_deref(), "bytes_type")?;
    let large = (0..=u8::MAX).cycle().take(1 << 20).collect();
    let values: Vec<Vec<u8>> = vec![vec![], vec![0], br"\x41".to_vec(), large];
    round_trip(fixture, sql_type, values).await
}

async fn times_survive(fixture: &Fixture<'_>) -> Checked {
    let sql_type = given(fixture.suite.time_type.as_deref(), "time_type")?;
    let times = [
        "2024-02-29T12:34:56.789012+05:30",
        "1969-12-31T23:59:59.5Z",
        "9999-12-31T23:59:59Z",
    ];
    let times = times.iter().map(|text| text.parse::<Time>());
    round_trip(fixture, sql_type, times.collect::<Result<_, _>>()?).await
}

async fn numbers_scan_into_strings_and_back(fixture: &Fixture<'_>) -> Checked {
    let db = fixture.pool(1)?;
    let table = fixture.table(&db, "n bigint, s varchar(9)").await?;
    let insert = format!("insert into {table} values (?, ?)");
    db.exec(&insert, ("42", "7")).await?;
    let select = format!("select n, s from {table}");
    let row: (String, i64) = db.query_row(&select, ()).scan().await?;
    assert_eq!(row, ("42".to_owned(), 7));
    Ok(())
}

async fn an_empty_result_has_its_columns(fixture: &Fixture<'_>) -> Checked {
    let (db, numbers) = fixture.numbers(1, 0).await?;
    let select = format!("select n, n + 1 as successor from {}", numbers.name);
    let mut rows = db.query(&select, ()).await?;
    let names: Vec<_> = rows.column_types().iter().map(|c| c.name()).collect();
    assert_eq!(names, ["n", "successor"]);
    assert!(rows.next().await?.is_none());
    assert!(rows.next().await?.is_none());
    let row = db.query_row(&numbers.all, ()).scan::<i64>().await;
    assert!(matches!(row, Err(Error::NoRows)), "{row:?}");
    Ok(())
}

async fn columns_have_type_names(fixture: &Fixture<'_>) -> Checked {
    fixture.require(Capability::TypeNames)?;
    let db = fixture.pool(1)?;
    let table = fixture.table(&db, "n BIGINT, s VARCHAR(9)").await?;
    let rows = db.query(&format!("select n, s from {table}"), ()).await?;
    let [n, s] = [0, 1].map(|index| rows.column_types()[index].database_type_name());
    assert!(n.contains("INT") && s.contains("CHAR"), "{n:?} and {s:?}");
    Ok(())
}

async fn violated_constraints_have_their_kind(fixture: &Fixture<'_>) -> Checked {
    fixture.require(Capability::ErrorKinds)?;
    let (db, parents) = fixture.numbers(1, 1).await?;
    let columns = format!(
        "id bigint primary key, parent bigint not null, age bigint check (age >= 0), \
         foreign key (parent) references {} (n)",
        parents.name
    );
    let table = fixture.table(&db, &columns).await?;
    let insert = format!("insert into {table} values (?, ?, ?)");
    db.exec(&insert, (1, 0, 0)).await?;
    for (row, kind) in [
        ((1, Some(0), 0), ErrorKind::Unique),
        ((2, Some(9), 0), ErrorKind::ForeignKey),
        ((2, None, 0), ErrorKind::NotNull),
        ((2, Some(0), -1), ErrorKind::Check),
    ] {
        let error = db.exec(&insert, row).await.expect_err("a violation");
        assert_eq!(error.kind(), Some(kind), "{error}");
        let details = error.database().filter(|details| details.code().is_some());
        assert!(
            details.is_some_and(|details| !details.message().is_empty()),
            "{error:?}"
        );
    }
    let error = db.exec("not sql", ()).await.expect_err("a syntax error");
    assert_eq!(error.kind(), Some(ErrorKind::Other), "{error}");
    Ok(())
}
