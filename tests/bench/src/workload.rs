//! What is measured, on whom, and the ratios to reach.

use anyhow::{Context, Result};

use self::Database::{Mysql, Postgres, Sqlite};
use self::Rival::{Best, Family};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Database {
    Postgres,
    Mysql,
    Sqlite,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// An exec on a driver that does nothing, or a bare pool's get and release.
    Noop,
    /// The same, yielding once while the connection is held.
    NoopYield,
    /// Holds of 1 ms, timing each wait.
    Fair,
    /// One row by key.
    Point,
    /// Every row.
    Scan,
    /// Begin, one insert, commit.
    Tx,
    /// Many inserts, all or nothing.
    Bulk,
    /// Slow reads with deadlines, arriving at twice the pool's capacity.
    Overload,
}

impl Kind {
    /// The name that the Go program knows it by.
    pub fn name(self) -> &'static str {
        match self {
            Self::Noop => "noop",
            Self::NoopYield => "noop-yield",
            Self::Fair => "fair",
            Self::Point => "point",
            Self::Scan => "scan",
            Self::Tx => "tx",
            Self::Bulk => "bulk",
            Self::Overload => "overload",
        }
    }

    pub fn writes(self) -> bool {
        matches!(self, Self::Tx | Self::Bulk)
    }

    /// Queues need several times the usual sample to reach a steady state.
    pub fn time_factor(self) -> u64 {
        match self {
            Self::Fair => 2,
            Self::Overload => 4,
            _ => 1,
        }
    }
}

/// Whom a ratio is taken against: the fastest of those named.
#[derive(Clone, Copy)]
pub enum Rival {
    /// Every peer. The bare limit is not one.
    Best,
    /// A contender and its variants.
    Family(&'static str),
}

pub const OURS: &str = "sql";
/// Blocking calls with no pool, shown as the limit.
pub const LIMIT: &str = "rusqlite";
/// The most that the longest wait may be, in median waits.
pub const FAIR_WAIT_TARGET: f64 = 1.3;

const GO: Rival = Family("go");
const SQLX: Rival = Family("sqlx");

pub struct Workload {
    pub name: String,
    pub kind: Kind,
    pub database: Option<Database>,
    pub tasks: usize,
    /// The least ratio of our rate to each rival's.
    pub targets: Vec<(f64, Rival)>,
}

#[rustfmt::skip]
pub fn all() -> Vec<Workload> {
    use Kind::*;
    let workload = |name: &str, kind, database, tasks, targets: &[(f64, Rival)]| Workload {
        name: name.to_owned(), kind, database, tasks, targets: targets.to_vec(),
    };
    let (postgres, mysql, sqlite) = (Some(Postgres), Some(Mysql), Some(Sqlite));
    vec![
        workload("noop1", Noop, None, 1, &[(1.5, Best)]),
        workload("noop64", NoopYield, None, 64, &[(1.0, Best)]),
        workload("fair", Fair, None, 256, &[]),

        workload("postgres-point32", Point, postgres, 32, &[(0.97, Best), (1.2, GO), (1.3, SQLX)]),
        workload("postgres-point1", Point, postgres, 1, &[(1.0, Family("deadpool")), (1.2, SQLX)]),
        workload("postgres-scan", Scan, postgres, 1, &[(0.95, Best), (1.3, GO)]),
        workload("postgres-tx1", Tx, postgres, 1, &[(1.0, GO)]),
        workload("postgres-tx8", Tx, postgres, 8, &[(1.0, GO)]),
        workload("postgres-bulk", Bulk, postgres, 1, &[(3.0, GO)]),
        workload("postgres-overload", Overload, postgres, 8, &[(1.0, GO)]),

        workload("mysql-point32", Point, mysql, 32, &[(0.95, Best), (1.4, GO), (1.6, SQLX)]),
        workload("mysql-point1", Point, mysql, 1, &[(1.0, Family("mysql_async")), (1.2, SQLX)]),
        workload("mysql-scan", Scan, mysql, 1, &[(0.95, Best), (1.2, GO)]),
        workload("mysql-tx1", Tx, mysql, 1, &[(1.0, GO)]),
        workload("mysql-tx8", Tx, mysql, 8, &[(1.0, GO)]),
        workload("mysql-bulk", Bulk, mysql, 1, &[]),
        workload("mysql-overload", Overload, mysql, 8, &[(1.0, GO)]),

        workload("sqlite-point32", Point, sqlite, 32, &[(1.3, GO), (3.0, SQLX)]),
        workload("sqlite-point1", Point, sqlite, 1, &[(1.3, GO), (7.0, SQLX)]),
        workload("sqlite-scan", Scan, sqlite, 1, &[(3.0, GO), (4.0, SQLX)]),
        workload("sqlite-tx1", Tx, sqlite, 1, &[(1.0, GO)]),
        workload("sqlite-tx8", Tx, sqlite, 8, &[(1.0, GO)]),
        workload("sqlite-bulk", Bulk, sqlite, 1, &[(3.0, GO)]),
    ]
}

pub fn named(name: &str) -> Result<Workload> {
    let found = all().into_iter().find(|workload| workload.name == name);
    found.with_context(|| format!("no workload is named {name}"))
}

impl Workload {
    pub fn contenders(&self) -> Vec<&'static str> {
        let (go, rust): (&[&str], &[&str]) = match self.database {
            None => (&["go", "go-stmt"], &["deadpool", "bb8"]),
            Some(Postgres) => (
                &["go-pgx", "go-pgx-stmt", "go-pq", "go-pq-stmt"],
                &["sqlx", "sqlx-any", "deadpool-postgres"],
            ),
            Some(Mysql) => (
                &["go-mysql", "go-mysql-stmt"],
                &["sqlx", "sqlx-any", "mysql_async"],
            ),
            Some(Sqlite) => (&["go-mattn", "go-mattn-stmt"], &["sqlx", "sqlx-any", LIMIT]),
        };
        let go = go.iter().filter(|name| match self.kind {
            Kind::Bulk | Kind::Overload => name.ends_with("-stmt"),
            Kind::Fair => !name.ends_with("-stmt"),
            _ => true,
        });
        let rust = rust.iter().filter(|&&name| match self.kind {
            Kind::Tx | Kind::Bulk | Kind::Overload => false,
            Kind::Fair => name == "deadpool",
            _ => name != LIMIT || self.tasks == 1,
        });
        [OURS].iter().chain(go).chain(rust).copied().collect()
    }

    /// The statement that every contender runs.
    pub fn sql(&self) -> &'static str {
        match (self.kind, self.database == Some(Postgres)) {
            (Kind::Noop | Kind::NoopYield | Kind::Fair, _) => "noop",
            (Kind::Scan, _) => "select id, name, score from bench_items",
            (Kind::Point, true) => "select id, name, score from bench_items where id = $1",
            (Kind::Point, false) => "select id, name, score from bench_items where id = ?",
            (Kind::Tx | Kind::Bulk, true) => "insert into bench_writes values ($1, $2, $3)",
            (Kind::Tx | Kind::Bulk, false) => "insert into bench_writes values (?, ?, ?)",
            (Kind::Overload, true) => {
                "select id, name, score from bench_items, pg_sleep(0.01) where id = $1"
            }
            (Kind::Overload, false) => {
                "select id, name, score from bench_items where id = ? and sleep(0.01) = 0"
            }
        }
    }
}
