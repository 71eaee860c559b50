//! One pool, never reopened, while the server that takes writes changes.

use futures_util::future::try_join_all;
use sql_core::{DB, Result};
use sql_tests::{Backend, Database, Dsn, Instance, eventually, settled};
use tokio::task::block_in_place;

use crate::ledger::{Tellers, audit, create_accounts};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL: use tests/run"]
async fn the_ledger_moves_to_a_promoted_postgres_standby() {
    let primary = Instance::create(Backend::Postgres, &[]);
    let database = Database::create_on(primary.dsn()).await;
    create_accounts(&database).await;
    let standby = primary.standby();
    replicate_synchronously(&database).await;

    // The standby comes first, so the driver has to pass it over until it is promoted.
    let (first, second) = (standby.dsn().addr(), primary.dsn().addr());
    let dsn = database.dsn.param("target_session_attrs=read-write").text();
    let dsn = dsn.replace(&second.to_string(), &format!("{first},{second}"));
    let db = sql_core::open("postgres", &dsn).unwrap();
    let tellers = Tellers::start(&database, &db, &mut fastrand::Rng::with_seed(1)).await;
    tellers.acknowledge(30, "on the primary").await;

    block_in_place(|| primary.kill());
    eventually("the pool says why the standby will not do", async || {
        (db.ping().await).is_err_and(|error| error.to_string().contains("read-only"))
    })
    .await;
    let promoted = database.dsn.at(first).pool(1);
    let done: bool = (promoted.query_row("select pg_promote()", ()).scan().await).unwrap();
    assert!(done, "the standby was not promoted");
    tellers.acknowledge(30, "on the promoted standby").await;

    let notes = tellers.stop().await;
    settled(&db).await;
    audit(&promoted, &notes).await.assert_clean();
}

/// Otherwise PostgreSQL itself may lose an acknowledged commit in a failover.
async fn replicate_synchronously(primary: &Database) {
    let wait_for_any = "alter system set synchronous_standby_names = '*'";
    primary.exec(wait_for_any).await;
    primary.exec("select pg_reload_conf()").await;
    let synchronous = "pg_stat_replication where sync_state = 'sync'";
    eventually("the standby is synchronous", async || {
        primary.count(synchronous).await == 1
    })
    .await;
}

const CONNECTIONS: usize = 4;

/// The proxy plays the DNS name that a managed service moves to the new primary: connections that
/// are open stay with the old one, which is now read-only.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs MySQL: use tests/run"]
async fn writes_leave_a_demoted_mysql_primary_only_with_reject_read_only() {
    let new = Database::create(Backend::Mysql).await;
    let old_server = Instance::create(Backend::Mysql, &[]);
    let old = old_server.dsn().pool(1);
    let name = new.dsn.name();
    (old.exec(&format!("create database {name}"), ()).await).unwrap();
    for server in [&old, &new.admin] {
        create_table_and_plain_user(server, name).await;
    }
    let (proxy, dsn) = new.proxy();
    let dsn = dsn.login(name, "secret");
    proxy.retarget(old_server.dsn().addr());
    let unaware = full_pool(&dsn).await;
    let statements = full_pool(&dsn.param("rejectReadOnly=true")).await;
    let transactions = full_pool(&dsn.param("rejectReadOnly=true")).await;
    write(&statements, 0).await.unwrap();

    old.exec("set global read_only = on", ()).await.unwrap();
    proxy.retarget(new.dsn.addr());

    for _ in 0..=CONNECTIONS {
        let error = write(&unaware, -1).await.unwrap_err();
        assert_eq!(error.database().unwrap().code(), Some("1290"), "{error}");
    }
    // More connections are stale than the pool has tries, and still no caller sees an error.
    for id in 1..=8 {
        write(&statements, id).await.unwrap();
    }
    // A transaction is never retried, so each stale connection fails one.
    for _ in 0..CONNECTIONS {
        write_in_transaction(&transactions, -2).await.unwrap_err();
        settled(&transactions).await;
    }
    write_in_transaction(&transactions, 9).await.unwrap();

    let stored = format!("select id from {name}.writes order by id");
    let on_old: Vec<i64> = old.query_all(&stored, ()).await.unwrap();
    let on_new: Vec<i64> = new.admin.query_all(&stored, ()).await.unwrap();
    assert_eq!((on_old, on_new), (vec![0], (1..=9).collect()));
    new.exec(&format!("drop user {name}")).await;
    new.remove().await;
}

/// `read_only` does not bind a user who has every privilege.
async fn create_table_and_plain_user(server: &DB, name: &str) {
    for sql in [
        format!("create table {name}.writes (id bigint)"),
        format!("create user {name} identified by 'secret'"),
        format!("grant select, insert on {name}.* to {name}"),
    ] {
        server.exec(&sql, ()).await.unwrap();
    }
}

async fn full_pool(dsn: &Dsn) -> DB {
    let db = dsn.pool(CONNECTIONS);
    let held = try_join_all((0..CONNECTIONS).map(|_| db.conn())).await;
    drop(held.unwrap());
    assert_eq!(settled(&db).await.idle, CONNECTIONS);
    db
}

async fn write(to: &impl sql_core::Querier, id: i64) -> Result<()> {
    to.exec("insert into writes values (?)", (id,)).await?;
    Ok(())
}

async fn write_in_transaction(db: &DB, id: i64) -> Result<()> {
    let tx = db.begin().await?;
    write(&tx, id).await?;
    tx.commit().await
}
