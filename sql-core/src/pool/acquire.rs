//! Getting a connection, with Go's retries.

use std::future::poll_fn;
use std::panic::Location;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use tokio::time::Instant;

use super::state::{Checkout, Want};
use super::{CloseCause, Lease, Pool};
use crate::rt::within;
use crate::{Error, Result};

/// Go's `maxBadConnRetries`: after this many pooled connections, one new one is tried.
const POOLED_ATTEMPTS: u8 = 2;

/// One caller's attempts to get a working connection.
pub(crate) struct Acquire<'a> {
    pool: &'a Arc<Pool>,
    want: Want,
    attempts: u8,
    /// Time spent queued in earlier attempts, which counts against the acquire timeout.
    waited: Duration,
}

impl<'a> Acquire<'a> {
    #[inline]
    pub(crate) fn new(pool: &'a Arc<Pool>, location: &'static Location<'static>) -> Self {
        Self {
            pool,
            want: Want {
                key: None,
                new: false,
                location,
            },
            attempts: 0,
            waited: Duration::ZERO,
        }
    }

    #[inline]
    pub(crate) fn may_retry(&self) -> bool {
        self.attempts <= POOLED_ATTEMPTS
    }

    /// The next connection to try. One that turns out stale uses up an attempt, but the last
    /// attempt gets a new connection, which needs no check.
    #[inline]
    pub(crate) async fn next(&mut self) -> Result<Lease> {
        loop {
            self.want.new = self.attempts >= POOLED_ATTEMPTS;
            self.attempts += 1;
            let mut waiter = Waiter {
                pool: self.pool,
                key: None,
            };
            let (checkout, dialled) = poll_fn(|cx| {
                Poll::Ready(self.pool.try_transition(|state, work| {
                    let checkout = state.checkout(&mut self.want, cx.waker(), work);
                    if let Checkout::Queued { key, .. } = checkout {
                        waiter.key = Some(key);
                    }
                    checkout
                }))
            })
            .await;
            let mut lease = match checkout {
                Checkout::Lent(conn) => Lease::new(conn),
                Checkout::Queued { .. } if !dialled => return Err(Error::NoRuntime),
                Checkout::Queued { key, timeout } => self.wait(waiter, key, timeout).await?,
                Checkout::Expired => continue,
                Checkout::Closed => return Err(Error::DBClosed),
                Checkout::QueueFull(waiting) => return Err(Error::QueueFull(waiting)),
            };
            if lease.is_new || passes_checks(&mut lease).await {
                return Ok(lease);
            }
        }
    }

    async fn wait(&mut self, mut waiter: Waiter<'_>, key: u64, timeout: Duration) -> Result<Lease> {
        let (pool, location) = (self.pool, self.want.location);
        // The request was queued with this task's waker a moment ago.
        let mut just_queued = true;
        let answer = poll_fn(|cx| {
            if std::mem::take(&mut just_queued) {
                return Poll::Pending;
            }
            match pool.try_transition(|state, work| state.collect(key, location, cx.waker(), work))
            {
                (Some(answer), _) => {
                    waiter.key = None;
                    Poll::Ready(answer.map(Lease::new))
                }
                (None, true) => Poll::Pending,
                (None, false) => Poll::Ready(Err(Error::NoRuntime)),
            }
        });
        if timeout.is_zero() {
            return answer.await;
        }
        let started = Instant::now();
        let left = timeout
            .saturating_sub(self.waited)
            .max(Duration::from_nanos(1));
        let answer = within(left, answer).await;
        self.waited += started.elapsed();
        drop(waiter);
        answer.unwrap_or_else(|| {
            Err(pool
                .transition(|state, _| state.acquire_timed_out(timeout))
                .into())
        })
    }
}

/// Resets a used connection, and pings it if the settings ask for that. Condemns it on failure.
#[inline]
async fn passes_checks(lease: &mut Lease) -> bool {
    let limit = lease.ping_timeout;
    if !matches!(
        within(limit, lease.chore(|ci| ci.reset_session())).await,
        Some(Ok(()))
    ) {
        lease.condemn(CloseCause::Broken);
    } else if lease.needs_ping {
        lease.check_health().await;
    }
    lease.condemned.is_none()
}

/// Owns a place in the queue.
struct Waiter<'a> {
    pool: &'a Arc<Pool>,
    key: Option<u64>,
}

impl Drop for Waiter<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(key) = self.key {
            self.pool.transition(|state, work| state.cancel(key, work));
        }
    }
}
