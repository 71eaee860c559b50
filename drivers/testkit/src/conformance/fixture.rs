//! The pools and tables of one check.

use std::cell::RefCell;
use std::hash::{BuildHasher, RandomState};
use std::panic::Location;
use std::time::Duration;

use sql_core::{DB, Error, Querier};
use tokio::time::{Instant, sleep};

use super::{Capability, Suite};

pub(super) type Checked<T = ()> = Result<T, Stop>;

/// Why a check ended early.
pub(super) enum Stop {
    Needs(String),
    Failed(String),
}

impl From<Error> for Stop {
    #[track_caller]
    fn from(error: Error) -> Self {
        Self::Failed(format!("{error} (at {})", Location::caller()))
    }
}

pub(super) struct Fixture<'a> {
    pub(super) suite: &'a Suite,
    pools: RefCell<Vec<DB>>,
    tables: RefCell<Vec<String>>,
}

impl<'a> Fixture<'a> {
    pub(super) fn new(suite: &'a Suite) -> Self {
        Self {
            suite,
            pools: RefCell::default(),
            tables: RefCell::default(),
        }
    }

    pub(super) fn require(&self, capability: Capability) -> Checked {
        if self.suite.capabilities.contains(&capability) {
            return Ok(());
        }
        Err(Stop::Needs(format!("Capability::{capability:?}")))
    }

    /// A pool of `size` connections on which `?` is the placeholder.
    pub(super) fn pool(&self, size: usize) -> Checked<DB> {
        let db = (self.suite.open)()?;
        db.set_max_open_conns(size);
        db.set_max_idle_conns(size);
        db.set_rebind(true);
        self.pools.borrow_mut().push(db.clone());
        Ok(db)
    }

    /// Creates a table and returns its name.
    pub(super) async fn table(&self, db: &DB, columns: &str) -> Checked<String> {
        let name = unique_name();
        db.exec(&format!("create table {name} ({columns})"), ())
            .await?;
        self.tables.borrow_mut().push(name.clone());
        Ok(name)
    }

    /// A pool of `size`, and a table whose key `n` holds `0..rows`.
    pub(super) async fn numbers(&self, size: usize, rows: i64) -> Checked<(DB, Numbers)> {
        let db = self.pool(size)?;
        let name = self.table(&db, "n bigint primary key").await?;
        let values: Vec<_> = (0..rows).map(|n| format!("({n})")).collect();
        for values in values.chunks(500) {
            let insert = format!("insert into {name} values {}", values.join(", "));
            db.exec(&insert, ()).await?;
        }
        let numbers = Numbers {
            insert: format!("insert into {name} values (?)"),
            find: format!("select n from {name} where n = ?"),
            all: format!("select n from {name} order by n"),
            name,
        };
        Ok((db, numbers))
    }

    pub(super) async fn expect_no_leak(&self) -> Checked {
        let deadline = Instant::now() + self.suite.time_limit / 2;
        let lent = || -> usize { self.pools.borrow().iter().map(|db| db.stats().in_use).sum() };
        while lent() > 0 {
            if Instant::now() > deadline {
                return Err(Stop::Failed("a connection never came back".to_owned()));
            }
            sleep(Duration::from_millis(2)).await;
        }
        Ok(())
    }

    pub(super) async fn tidy_up(&self) -> Checked {
        for db in self.pools.take() {
            db.close().await?;
        }
        let db = (self.suite.open)()?;
        // Last first, because a table may refer to an earlier one.
        for table in self.tables.take().iter().rev() {
            db.exec(&format!("drop table {table}"), ()).await?;
        }
        Ok(db.close().await?)
    }
}

/// A table of numbers, and statements on it.
pub(super) struct Numbers {
    pub(super) name: String,
    pub(super) insert: String,
    pub(super) find: String,
    pub(super) all: String,
}

impl Numbers {
    pub(super) async fn seen_by(&self, querier: &impl Querier) -> Checked<Vec<i64>> {
        Ok(querier.query_all(&self.all, ()).await?)
    }

    /// Fails unless asking for the row `n` gives that row, and so no earlier call's answer.
    pub(super) async fn expect_own_answer(&self, querier: &impl Querier, n: i64) -> Checked {
        let found: Vec<i64> = querier.query_all(&self.find, (n,)).await?;
        assert_eq!(found, [n], "a query got another's answer");
        Ok(())
    }
}

/// The SQL that the suite was given through the method `setter`.
pub(super) fn given<'a>(sql: Option<&'a str>, setter: &str) -> Checked<&'a str> {
    sql.ok_or_else(|| Stop::Needs(format!("Suite::{setter}")))
}

pub(super) fn unique_name() -> String {
    format!("conformance_{:016x}", RandomState::new().hash_one(()))
}
