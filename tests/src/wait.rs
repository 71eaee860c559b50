//! Waiting for what a test can observe.

use std::time::Duration;

use sql_core::{DB, Stats};
use tokio::time::{sleep, timeout};

/// How long anything that must happen may take. It tells a hang from a loaded machine, and is no
/// measure of speed.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// The output of `future`. Panics, naming `what`, if it hangs.
pub async fn promptly<T>(what: &str, future: impl IntoFuture<Output = T>) -> T {
    let output = timeout(PATIENCE, future).await;
    output.unwrap_or_else(|_| panic!("still waiting after {PATIENCE:?}: {what}"))
}

/// Asks `condition` again and again until it holds.
pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    promptly(what, async {
        let mut pause = Duration::from_millis(1);
        while !condition().await {
            sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(50));
        }
    })
    .await;
}

/// The pool's counts, once its clean-up has ended and every connection is idle.
pub async fn settled(db: &DB) -> Stats {
    let mut stats = db.stats();
    eventually("every connection is back in the pool", async || {
        stats = db.stats();
        stats.in_use == 0
    })
    .await;
    assert_eq!(stats.open_connections, stats.idle, "{stats:?}");
    assert_eq!((stats.waiting, stats.dialing), (0, 0), "{stats:?}");
    stats
}
