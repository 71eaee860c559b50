//! The test servers, and small tools.

use std::net::SocketAddr;
use std::time::Duration;

use sql_core::{DB, Error, FromRowOwned, Result};
use sql_postgres::{Config, Connector};
use sql_testkit::proxy::Proxy;

pub(crate) fn var(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: use tests/run"))
}

/// Parses a DSN with no help from this process's variables.
pub(crate) fn parse(dsn: &str) -> Result<Config> {
    Config::from_dsn_with_env(dsn, |_| None)
}

/// The superuser on the test server.
pub(crate) fn config() -> Config {
    parse(&var("SQL_TEST_POSTGRES")).unwrap()
}

pub(crate) fn port() -> u16 {
    config().hosts[0].port
}

/// A pool of one connection, so that temporary tables and settings last.
pub(crate) fn open(config: Config) -> DB {
    let db = sql_core::open_db(Connector::new(config).unwrap());
    db.set_max_open_conns(1);
    db
}

pub(crate) fn db() -> DB {
    open(config())
}

/// One pool that names its statements and one that does not.
pub(crate) fn both_modes() -> [DB; 2] {
    let mut unnamed = config();
    unnamed.statement_cache_capacity = 0;
    [db(), open(unnamed)]
}

/// Logs in to the test server with `settings` in keyword form.
pub(crate) async fn log_in(settings: &str) -> Result<DB> {
    let dsn = format!("host=127.0.0.1 port={} dbname=postgres {settings}", port());
    let db = sql_core::open_db(Connector::new(parse(&dsn)?)?);
    db.set_max_open_conns(1);
    db.ping().await?;
    Ok(db)
}

/// A proxy in front of the server of `config`, and the configuration that leads through it.
pub(crate) fn proxied(mut config: Config) -> (Proxy, Config) {
    let proxy = Proxy::start(SocketAddr::from(([127, 0, 0, 1], config.hosts[0].port))).unwrap();
    config.hosts[0].port = proxy.addr().port();
    (proxy, config)
}

pub(crate) async fn one<T: FromRowOwned + Send>(db: &DB, sql: &str) -> T {
    db.query_row(sql, ()).scan().await.unwrap()
}

pub(crate) async fn backend_pid(db: &DB) -> i64 {
    one(db, "select pg_backend_pid()").await
}

/// Waits until `sql` gives true on a connection of its own.
pub(crate) async fn until(sql: &str) {
    let observer = db();
    let wait = async {
        while !one::<bool>(&observer, sql).await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait)
        .await
        .expect(sql);
}

/// A name that no other test or run uses.
pub(crate) fn unique(prefix: &str) -> String {
    format!("{prefix}_{:x}", fastrand::u64(..))
}

pub(crate) fn sql_state(error: &Error) -> &str {
    let state = error.database().and_then(|error| error.sql_state());
    state.unwrap_or_else(|| panic!("not from the server: {error}"))
}

#[track_caller]
pub(crate) fn assert_fails<T>(result: Result<T>, part: &str) {
    let Err(error) = result else {
        panic!("expected an error with {part:?}");
    };
    assert!(
        error.to_string().contains(part),
        "expected {part:?} in: {error}"
    );
}
