//! The handles that programs hold.

#[macro_use]
mod methods;

mod bound;
mod bulk;
mod conn;
mod db;
mod ops;
mod querier;
mod query_row;
mod rows;
mod setters;
mod stmt;
mod target;
mod transaction;
mod tx;
mod with;

pub use self::conn::Conn;
pub use self::db::DB;
pub use self::querier::Querier;
pub use self::query_row::QueryRow;
pub use self::rows::Rows;
pub use self::stmt::Stmt;
pub use self::target::Target;
pub use self::transaction::Retry;
pub use self::tx::Tx;
pub use self::with::With;
