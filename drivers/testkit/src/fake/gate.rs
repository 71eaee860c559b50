//! Holding calls until a test lets them go.

use std::sync::Arc;

use tokio::sync::{Semaphore, watch};

/// Holds back the answers of the calls that a [`Rule`](super::Rule) matches. Dropping it opens it.
#[derive(Debug)]
#[must_use = "a gate opens when it is dropped"]
pub struct Gate(pub(super) Arc<Barrier>);

#[derive(Debug)]
pub(super) struct Barrier {
    passes: Semaphore,
    arrivals: watch::Sender<usize>,
}

impl Gate {
    pub(super) fn new() -> Self {
        Self(Arc::new(Barrier {
            passes: Semaphore::new(0),
            arrivals: watch::Sender::new(0),
        }))
    }

    /// Waits until `calls` calls in all have come to the gate. Dropping it has no effect.
    pub async fn reached(&self, calls: usize) {
        let mut arrivals = self.0.arrivals.subscribe();
        // The sender lives in `self`, so this cannot fail.
        let _ = arrivals.wait_for(|&arrived| arrived >= calls).await;
    }

    /// Lets `calls` more calls through, oldest first.
    pub fn pass(&self, calls: usize) {
        self.0.passes.add_permits(calls);
    }

    /// Lets every call through, now and later.
    pub fn open(self) {}
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.0.passes.close();
    }
}

impl Barrier {
    pub(super) async fn wait(&self) {
        self.arrivals.send_modify(|arrived| *arrived += 1);
        if let Ok(pass) = self.passes.acquire().await {
            pass.forget();
        }
    }
}
