//! A lent connection, and the clean-up that brings it back.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use tokio::time::Instant;

use super::{CloseCause, DriverConn, Pool};
use crate::rt::{self, within};
use crate::{Error, Result};

/// How long unread rows are drained before their query is cancelled instead.
pub(crate) const BRIEF_DRAIN: Duration = Duration::from_millis(50);

/// A lent connection. Dropping it, in any state, brings the connection back to the pool.
pub(crate) struct Lease(Option<Box<DriverConn>>);

impl Lease {
    #[inline]
    pub(super) fn new(conn: Box<DriverConn>) -> Self {
        Self(Some(conn))
    }

    /// Dropping it has the same effect, at the cost of one more reference to its `pool`.
    #[inline]
    pub(crate) fn return_to(self, pool: &Arc<Pool>) {
        debug_assert!(Arc::ptr_eq(pool, self.pool()));
        end_loan(pool, self.into_inner());
    }

    /// Takes the connection out of the pool's reach. Dropping the result severs it.
    #[inline]
    pub(crate) fn into_inner(mut self) -> Box<DriverConn> {
        self.0.take().expect("present until dropped")
    }
}

impl Deref for Lease {
    type Target = DriverConn;

    #[inline]
    fn deref(&self) -> &DriverConn {
        self.0.as_deref().expect("present until dropped")
    }
}

impl DerefMut for Lease {
    #[inline]
    fn deref_mut(&mut self) -> &mut DriverConn {
        self.0.as_deref_mut().expect("present until dropped")
    }
}

impl Drop for Lease {
    #[inline]
    fn drop(&mut self) {
        if let Some(conn) = self.0.take() {
            end_loan(&Arc::clone(conn.pool()), conn);
        }
    }
}

fn end_loan(pool: &Arc<Pool>, mut conn: Box<DriverConn>) {
    if let Some(cause) = conn.half_set_up {
        conn.condemned = Some(cause);
    }
    // While unwinding, a second panic from the driver would abort the process.
    if conn.condemned.is_some()
        || (conn.is_at_rest() && !thread::panicking() && !conn.has_open_tx())
    {
        give_back(pool, conn);
    } else {
        clean_up_in_background(Arc::clone(pool), conn);
    }
}

#[inline]
fn give_back(pool: &Arc<Pool>, mut conn: Box<DriverConn>) {
    conn.validate_for_reuse();
    let now = Instant::now();
    pool.transition(|state, work| state.put(conn, now, work));
}

#[cold]
fn clean_up_in_background(pool: Arc<Pool>, mut conn: Box<DriverConn>) {
    if conn.dirty {
        conn.abandoned_at = Some(Instant::now());
        if thread::panicking() {
            // The driver may be what panicked, so its proof of cleanliness is worth nothing.
            conn.condemn(CloseCause::Abandoned);
            return give_back(&pool, conn);
        }
    }
    rt::spawn(async move {
        conn.tidy().await;
        give_back(&pool, conn);
    });
}

impl DriverConn {
    /// Leaves the connection clean or condemned.
    pub(crate) async fn tidy(&mut self) {
        while self.is_usable()
            && let Some(&cursor) = self.cursors.last()
        {
            within(BRIEF_DRAIN, self.close_cursor(cursor)).await;
        }
        self.recover().await;
        let _ = self.roll_back().await;
    }

    /// Whether a driver call may be made now.
    pub(crate) fn is_usable(&self) -> bool {
        !self.dirty && self.condemned.is_none()
    }

    /// After a dropped call, stops it on the server. Leaves the connection usable or condemned.
    pub(crate) async fn recover(&mut self) {
        if !self.dirty || self.condemned.is_some() {
            return;
        }
        // Condemned until proven clean: a recovery that is itself dropped may have left a cancel
        // request on its way.
        self.condemned = Some(CloseCause::Abandoned);
        self.cursors.clear();
        self.batch.reset();
        let limit = self.pool().cleanup_timeout();
        if let Some(Ok(())) = within(limit, self.chore(|ci| ci.recover())).await {
            self.condemned = None;
        }
    }

    /// Rolls back any open transaction. On failure the connection is condemned, and closing it
    /// makes the server roll back.
    pub(crate) async fn roll_back(&mut self) -> Result<()> {
        if !self.is_usable() || !self.has_open_tx() {
            return Ok(());
        }
        let limit = self.pool().cleanup_timeout();
        let result = within(limit, self.chore(|ci| ci.rollback())).await;
        let result = result.unwrap_or_else(|| Err(self.gave_up("the rollback", limit)));
        self.in_tx = false;
        if result.is_err() || self.has_open_tx() {
            self.condemn(CloseCause::Broken);
        }
        result
    }

    /// Condemns the connection because a clean-up step met its deadline.
    pub(crate) fn gave_up(&mut self, step: &str, limit: Duration) -> Error {
        self.condemn(CloseCause::Abandoned);
        Error::other(format!(
            "sql: {step} took over {limit:?}, so the connection was closed"
        ))
    }
}
