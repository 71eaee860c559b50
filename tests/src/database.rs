//! A database of one test's own, and a connection that observes it.

use sql_core::DB;
use sql_testkit::proxy::Proxy;
use tempfile::TempDir;

use crate::{Dsn, eventually};

/// A driver under test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    /// `sql-sqlite`.
    Sqlite,
    /// `sql-postgres`.
    Postgres,
    /// `sql-mysql`, on MariaDB or MySQL.
    Mysql,
}

/// An empty database that no other test uses.
#[derive(Debug)]
pub struct Database {
    /// The driver under test.
    pub backend: Backend,
    /// Leads to this database.
    pub dsn: Dsn,
    /// One connection, outside any pool under test, that sets up and observes.
    pub admin: DB,
    home: Home,
}

#[derive(Debug)]
enum Home {
    Folder(TempDir),
    Server(Dsn),
}

impl Database {
    /// Creates it on the server that `tests/servers` started, or in a temporary folder.
    pub async fn create(backend: Backend) -> Self {
        match backend {
            Backend::Postgres => Self::create_on(Dsn::from_env("SQL_TEST_POSTGRES")).await,
            Backend::Mysql => Self::create_on(Dsn::from_env("SQL_TEST_MYSQL")).await,
            Backend::Sqlite => {
                let folder = TempDir::new().unwrap();
                let file = folder.path().join("test.db");
                Self::new(Dsn::sqlite(file.to_str().unwrap()), Home::Folder(folder))
            }
        }
    }

    /// Creates it on `server`.
    pub async fn create_on(server: Dsn) -> Self {
        let name = format!("test_{:016x}", fastrand::u64(..));
        let create = format!("create database {name}");
        server.open().exec(&create, ()).await.unwrap();
        Self::new(server.database(&name), Home::Server(server))
    }

    fn new(dsn: Dsn, home: Home) -> Self {
        Self {
            backend: dsn.backend(),
            admin: dsn.pool(1),
            dsn,
            home,
        }
    }

    /// Deletes it. A test that fails leaves its database for `tests/servers` to delete.
    pub async fn remove(self) {
        self.admin.close().await.unwrap();
        match self.home {
            Home::Folder(folder) => drop(folder),
            Home::Server(server) => {
                let postgres = self.backend == Backend::Postgres;
                let force = if postgres { "with (force)" } else { "" };
                let sql = format!("drop database {} {force}", self.dsn.name());
                server.open().exec(&sql, ()).await.unwrap();
            }
        }
    }

    /// A proxy in front of the server, and the DSN that leads through it.
    pub fn proxy(&self) -> (Proxy, Dsn) {
        let proxy = Proxy::start(self.dsn.addr()).unwrap();
        let dsn = self.dsn.at(proxy.addr());
        (proxy, dsn)
    }

    /// `sql` with each `?` written as the database wants it.
    pub fn sql(&self, sql: &str) -> String {
        if self.backend != Backend::Postgres {
            return sql.to_owned();
        }
        (1..=sql.matches('?').count()).fold(sql.to_owned(), |sql, n| {
            sql.replacen('?', &format!("${n}"), 1)
        })
    }

    /// A query that gives no row for an hour, unless it is stopped.
    pub fn slow_query(&self) -> &'static str {
        match self.backend {
            Backend::Sqlite => {
                "with recursive c (n) as (select 1 union all select n + 1 from c where n < 1e12) \
                 select max(n) from c"
            }
            Backend::Postgres => "select pg_sleep(3600)",
            Backend::Mysql => "select sleep(3600)",
        }
    }

    /// Runs `sql` on the observer.
    pub async fn exec(&self, sql: &str) {
        let result = self.admin.exec(sql, ()).await;
        result.unwrap_or_else(|error| panic!("{sql}: {error}"));
    }

    /// The one number that the observer gets for `sql`.
    pub async fn number(&self, sql: &str) -> i64 {
        let result = self.admin.query_row(sql, ()).scan().await;
        result.unwrap_or_else(|error| panic!("{sql}: {error}"))
    }

    /// How many committed rows there are in `from`: a table, with or without a `where`.
    pub async fn count(&self, from: &str) -> i64 {
        self.number(&format!("select count(*) from {from}")).await
    }

    /// Creates the view `numbers`, whose column `n` has each value below `10^digits` once, in
    /// no set order. MySQL builds a tenth of the rows before it sends the first.
    pub async fn create_numbers(&self, digits: u32) {
        self.exec("create table digits (d bigint)").await;
        self.exec("insert into digits values (0), (1), (2), (3), (4), (5), (6), (7), (8), (9)")
            .await;
        if self.backend == Backend::Postgres {
            // Without statistics the planner expects so many rows that it compiles the query.
            self.exec("analyze digits").await;
        }
        let places = || 0..digits;
        let sum: Vec<_> = (places().map(|i| format!("d{i}.d * {}", 10_u64.pow(i)))).collect();
        let from: Vec<_> = places().map(|i| format!("digits d{i}")).collect();
        let (sum, from) = (sum.join(" + "), from.join(", "));
        self.exec(&format!(
            "create view numbers as select {sum} as n from {from}"
        ))
        .await;
    }

    /// The server's ids for the sessions on this database, except the observer's.
    pub async fn sessions(&self) -> Vec<i64> {
        self.sessions_where("true", "true").await
    }

    /// How many [`sessions`](Self::sessions) are running exactly `sql`, which has no quote in it.
    pub async fn running(&self, sql: &str) -> usize {
        let postgres = format!("state = 'active' and query = '{sql}'");
        let mysql = format!("command in ('Query', 'Execute') and info = '{sql}'");
        self.sessions_where(&postgres, &mysql).await.len()
    }

    /// How many are asleep in [`slow_query`](Self::slow_query). A statement that the server is about
    /// to refuse counts as [`running`](Self::running) for a moment, but never sleeps.
    pub async fn sleeping(&self) -> usize {
        let sessions = self.sessions_where("wait_event = 'PgSleep'", "state = 'User sleep'");
        sessions.await.len()
    }

    async fn sessions_where(&self, postgres: &str, mysql: &str) -> Vec<i64> {
        let sql = match self.backend {
            Backend::Postgres => format!(
                "select pid from pg_stat_activity where datname = current_database() \
                 and backend_type = 'client backend' and pid <> pg_backend_pid() and {postgres}"
            ),
            Backend::Mysql => format!(
                "select id from observer.processlist \
                 where db = database() and id <> connection_id() and {mysql}"
            ),
            Backend::Sqlite => panic!("SQLite has no sessions"),
        };
        self.admin.query_all(&sql, ()).await.unwrap()
    }

    /// Has the server end all [`sessions`](Self::sessions), and waits until they are gone.
    pub async fn kill_sessions(&self) {
        let killed = self.sessions().await;
        for id in &killed {
            let sql = match self.backend {
                Backend::Postgres => format!("select pg_terminate_backend({id})"),
                _ => format!("kill {id}"),
            };
            // It fails for a session that has just ended by itself.
            let _ = self.admin.exec(&sql, ()).await;
        }
        eventually("the killed sessions end", async || {
            !(self.sessions().await.iter()).any(|id| killed.contains(id))
        })
        .await;
    }
}
