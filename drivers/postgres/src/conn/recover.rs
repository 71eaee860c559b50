//! Stopping work whose caller has gone.

use std::time::Duration;

use postgres_protocol::message::frontend;
use sql_core::{Error, Result};
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::Connection;
use crate::wire::Request;

/// How long an answer gets to arrive by itself. A cancel request makes the server start a process,
/// so under overload cancelling every late statement would cost more than the statements do.
const GRACE: Duration = Duration::from_millis(10);
/// How long the first cancel request gets to work. The server ignores one that comes before the
/// statement has begun, so they are repeated, ever more slowly.
const CANCEL_AGAIN_AFTER: Duration = Duration::from_millis(100);

impl Connection {
    /// Brings the session to rest after a dropped call. The pool sets the deadline.
    pub(super) async fn settle(&mut self) -> Result<()> {
        if self.broken {
            return Err(Error::BadConn);
        }
        // Until this ends well, since a cancel request may be on its way if it is dropped.
        self.broken = true;
        let mut drained = timeout(GRACE, self.drain()).await;
        let mut patience = CANCEL_AGAIN_AFTER;
        while drained.is_err() {
            self.canceller
                .cancel(&self.config)
                .await
                .map_err(Error::other)?;
            drained = timeout(patience, self.drain()).await;
            patience = patience.saturating_mul(2);
        }
        drained.map_err(Error::other)?.map_err(Error::other)?;
        self.statements.close_unclaimed(self.wire.outbox());
        self.broken = false;
        Ok(())
    }

    pub(crate) async fn terminate(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.broken, true) {
            return Ok(());
        }
        self.wire.abandon();
        // The session ends with the socket whatever happens here, so errors are of no use.
        if self.wire.request() == Request::None {
            frontend::terminate(self.wire.outbox());
            let _ = self.wire.send().await;
        } else if Handle::try_current().is_ok() {
            // The server would not notice the closed socket until it has something to send.
            let _ = self.canceller.cancel(&self.config).await;
        }
        Ok(())
    }
}
