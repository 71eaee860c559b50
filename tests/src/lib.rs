//! Support for the tests that run on real databases.

mod database;
mod dsn;
mod instance;
mod stamp;
mod wait;

pub use self::database::{Backend, Database};
pub use self::dsn::Dsn;
pub use self::instance::Instance;
pub use self::stamp::run_on;
pub use self::wait::{PATIENCE, eventually, promptly, settled};
