//! Brings the schema up to date. Run it from one instance at a time.

use sql_core::{DB, Querier, Result};

/// `{id}` stands for a generated key, the one thing that each database spells in its own way.
const MIGRATIONS: [&str; 3] = [
    "create table accounts (
        id {id},
        email varchar(200) not null unique,
        name varchar(200) not null,
        cents bigint not null check (cents >= 0)
    )",
    "create table transfers (id {id}, source bigint not null, target bigint not null, cents bigint not null)",
    "create index transfers_by_source on transfers (source)",
];

pub(crate) async fn apply(db: &DB) -> Result<()> {
    let system = db.dialect().system;
    let id = match system {
        "postgresql" => "bigint generated always as identity primary key",
        "mysql" => "bigint auto_increment primary key",
        _ => "integer primary key",
    };
    db.exec(
        "create table if not exists migrations (version bigint primary key)",
        (),
    )
    .await?;
    let applied: usize = db
        .query_row("select count(*) from migrations", ())
        .scan()
        .await?;

    for (version, sql) in (1..).zip(MIGRATIONS).skip(applied) {
        let sql = sql.replace("{id}", id);
        // MySQL commits at each DDL statement, so a transaction cannot hold one.
        if system == "mysql" {
            step(db, version, &sql).await?;
        } else {
            db.transaction(async |tx| step(tx, version, &sql).await)
                .await?;
        }
    }
    Ok(())
}

async fn step(q: &impl Querier, version: i64, sql: &str) -> Result<()> {
    q.exec(sql, ()).await?;
    q.exec("insert into migrations (version) values (?)", (version,))
        .await?;
    Ok(())
}
