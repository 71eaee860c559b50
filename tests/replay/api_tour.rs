//! The API from end to end, as a Go program would be translated, in a spawned task on SQLite.

use std::time::Duration;

use sql_core::{Querier, Result};

#[derive(Debug, Default, PartialEq)]
struct User {
    id: i64,
    name: String,
}

async fn audit(q: &impl Querier) -> Result<()> {
    q.exec("insert into log (line) values ('audit')", ())
        .await?;
    Ok(())
}

async fn tour(path: String) -> Result<()> {
    sql_sqlite::register();
    let db: sql_core::DB = sql_core::open("sqlite3", &path)?;
    db.set_max_open_conns(100);
    db.set_conn_max_lifetime(Duration::from_secs(1800));
    db.ping().await?;
    let schema = "create table users (id integer primary key, name text, age integer);
                  create table log (line text)";
    db.exec(schema, ()).await?;

    let result = db
        .exec("insert into users (name, age) values (?, ?)", ("ann", 31))
        .await?;
    let (id, n) = (result.last_insert_id()?, result.rows_affected()?);
    assert_eq!((id, n), (1, 1));

    let mut user = User::default();
    let mut rows = db
        .query("select id, name from users where age > ?", (30,))
        .await?;
    while let Some(row) = rows.next().await? {
        let (id, name): (i64, &str) = row.scan()?;
        row.scan_into((&mut user.id, &mut user.name))?;
        assert_eq!((id, name), (1, "ann"));
    }
    assert_eq!((user.id, user.name.as_str()), (1, "ann"));
    let count: i64 = db
        .query_row("select count(*) from users", ())
        .scan()
        .await?;
    assert_eq!(count, 1);

    let tx = db.begin().await?;
    let stmt = tx.prepare("insert into log (line) values (?)").await?;
    stmt.exec(("first",)).await?;
    tx.exec("update users set age = age + 1", ()).await?;
    audit(&tx).await?;
    tx.commit().await?;

    let conn = db.conn().await?;
    let in_use: usize = db.stats().in_use;
    assert_eq!(in_use, 1);
    let stored = "select age, (select group_concat(line) from log) from users";
    let stored: (i64, String) = conn.query_row(stored, ()).scan().await?;
    assert_eq!(stored, (32, "first,audit".to_owned()));
    db.close().await?;
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_whole_api_works_inside_a_spawned_task() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("app.db").to_str().unwrap().to_owned();
    tokio::spawn(tour(path)).await.unwrap().unwrap();
}
