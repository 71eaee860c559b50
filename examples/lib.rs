//! Example programs, and the Rust examples of the manual as doctests.

#[cfg(doctest)]
#[doc = include_str!("../docs/add-ons.md")]
struct AddOns;

#[cfg(doctest)]
#[doc = include_str!("../docs/monitoring.md")]
struct Monitoring;

#[cfg(doctest)]
#[doc = include_str!("../docs/mysql.md")]
struct Mysql;

#[cfg(doctest)]
#[doc = include_str!("../drivers/mysql/README.md")]
struct MysqlReadme;

#[cfg(doctest)]
#[doc = include_str!("../docs/postgres.md")]
#[doc = include_str!("../drivers/postgres/README.md")]
struct Postgres;

#[cfg(doctest)]
#[doc = include_str!("../docs/sqlite.md")]
struct Sqlite;

#[cfg(doctest)]
#[doc = include_str!("../drivers/sqlite/README.md")]
struct SqliteReadme;
