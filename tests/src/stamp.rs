//! Runs one test body on several drivers.

use std::time::Duration;

use crate::{Backend, Database};

/// Makes the tests `NAME::sqlite`, `NAME::postgres` and so on from `async fn NAME(&Database)`.
///
/// `on!(postgres, mysql: NAME)` names the drivers, and `on!(all: NAME)` takes all three.
#[macro_export]
macro_rules! on {
    (all: $test:ident) => {
        $crate::on!(sqlite, postgres, mysql: $test);
    };
    ($($driver:ident),+: $test:ident) => {
        mod $test {
            $($crate::on!(@$driver $test);)+
        }
    };
    (@sqlite $test:ident) => {
        #[test]
        fn sqlite() {
            $crate::run_on($crate::Backend::Sqlite, super::$test);
        }
    };
    (@postgres $test:ident) => {
        #[test]
        #[ignore = "needs PostgreSQL: use tests/run"]
        fn postgres() {
            $crate::run_on($crate::Backend::Postgres, super::$test);
        }
    };
    (@mysql $test:ident) => {
        #[test]
        #[ignore = "needs MySQL: use tests/run"]
        fn mysql() {
            $crate::run_on($crate::Backend::Mysql, super::$test);
        }
    };
}

/// Runs `test` on a multi-thread runtime with a database of its own.
pub fn run_on(backend: Backend, test: impl AsyncFnOnce(&Database)) {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()
        .unwrap();
    runtime.block_on(async {
        let database = Database::create(backend).await;
        let limit = Duration::from_secs(300);
        let ended = tokio::time::timeout(limit, Box::pin(test(&database))).await;
        ended.expect("the test hangs");
        database.remove().await;
    });
}
