//! Closing statements, connections and the pool.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::thread;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::runtime::Handle;

use super::{CloseCause, DriverConn, Pool, State};
use crate::rt::{self, Unstoppable, within};
use crate::{Error, Result};

impl Pool {
    pub(super) fn start_close(self: &Arc<Self>, mut conn: Box<DriverConn>, cause: CloseCause) {
        self.tracer
            .connection_closed(cause.name(), conn.created_at.elapsed(), conn.uses);
        self.start_cleanup(async move {
            if let Err(error) = conn.chore(|ci| ci.close()).await
                && cause == CloseCause::Shutdown
            {
                conn.pool()
                    .transition(|state, _| state.close_error.replace(error));
            }
        });
    }

    pub(super) fn start_closing_stmts(self: &Arc<Self>, mut conn: Box<DriverConn>) {
        self.start_cleanup(async move {
            let _ = conn.close_dead_stmts().await;
            let pool = Arc::clone(conn.pool());
            pool.transition(|state, work| state.put_back(conn, work));
        });
    }

    /// Runs `cleanup` as far as it goes without waiting, which is often all the way, and leaves the
    /// rest to a task with a deadline. With no runtime it is dropped, which severs its connection.
    fn start_cleanup(&self, cleanup: impl Future<Output = ()> + Send + 'static) {
        if Handle::try_current().is_err() {
            return;
        }
        let mut cleanup = Box::pin(AssertUnwindSafe(cleanup).catch_unwind());
        let mut cx = Context::from_waker(Waker::noop());
        if thread::panicking() || cleanup.as_mut().poll(&mut cx).is_pending() {
            let limit = self.cleanup_timeout();
            rt::spawn(async move { drop(within(limit, cleanup).await) });
        }
    }

    /// Refuses new work, stops the pool's tasks and starts closing the idle connections. Returns
    /// whether the pool was still open.
    pub(crate) fn begin_close(self: &Arc<Self>) -> bool {
        let (was_open, stop) =
            self.transition(|state, work| (state.close(work), state.stop.clone()));
        stop.cancel();
        was_open
    }

    /// Waits for lent connections too if `grace` is given, and then takes them back by force.
    pub(crate) async fn close(self: &Arc<Self>, grace: Option<Duration>) -> Result<()> {
        let was_open = self.begin_close();
        let (pool, limit) = (Arc::clone(self), self.cleanup_timeout());
        let finish = async move {
            let drained = match grace {
                Some(grace) => pool.drain(grace, limit).await,
                None => {
                    within(limit, pool.until(State::only_lent_remain)).await;
                    Ok(())
                }
            };
            if was_open {
                let connector = pool.read(|state| Arc::clone(&state.connector));
                within(limit, connector.close()).await.transpose()?;
            }
            let close_error = pool.transition(|state, _| state.close_error.take());
            drained.and(close_error.map_or(Ok(()), Err))
        };
        // Each step has its own deadline.
        Unstoppable::new(Duration::ZERO, finish).await
    }

    async fn drain(&self, grace: Duration, cleanup: Duration) -> Result<()> {
        let is_empty = |state: &State| state.num_open == 0;
        if !grace.is_zero() {
            within(grace, self.until(is_empty)).await;
        }
        let lent = self.read(State::lent_remotes);
        lent.iter().for_each(|remote| remote.revoke());
        // A cancel, a rollback and a close may each take their time.
        within(cleanup.saturating_mul(3), self.until(is_empty)).await;
        if lent.is_empty() {
            Ok(())
        } else {
            Err(Error::DeadlineExceeded)
        }
    }

    async fn until(&self, holds: impl Fn(&State) -> bool) {
        loop {
            let changed = pin!(self.changed.notified());
            if self.read(&holds) {
                return;
            }
            changed.await;
        }
    }
}
