//! Getting a connection, with Go's retries.

use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::{Sleep, sleep};

use super::state::{Checkout, Want};
use super::{Lease, Pool};
use crate::{Error, Result};

/// Go's `maxBadConnRetries`: after this many pooled connections, one new one is tried.
const POOLED_ATTEMPTS: u8 = 2;

/// One caller's attempts to get a working connection. It owns the caller's place in the queue.
///
/// Each time that it is awaited it gives the next connection to try. The last is a new one.
pub(crate) struct Acquire<'a> {
    pool: &'a Arc<Pool>,
    want: Want,
    attempts: u8,
    /// The caller's key, while a request or an answer stands under it.
    queued: Option<u64>,
    /// The acquire timeout, which runs from the first wait through all attempts.
    timeout: Option<(Duration, Pin<Box<Sleep>>)>,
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
            queued: None,
            timeout: None,
        }
    }

    #[inline]
    pub(crate) fn may_retry(&self) -> bool {
        self.attempts <= POOLED_ATTEMPTS
    }

    #[inline]
    fn poll_checkout(&mut self, cx: &mut Context<'_>) -> Poll<Result<Lease>> {
        loop {
            self.want.new = self.attempts >= POOLED_ATTEMPTS;
            self.attempts += 1;
            let (checkout, dialled) = self.pool.try_transition(|state, work| {
                let checkout = state.checkout(&mut self.want, cx.waker(), work);
                if let Checkout::Queued { .. } = checkout {
                    self.queued = self.want.key;
                }
                checkout
            });
            return Poll::Ready(match checkout {
                Checkout::Lent(conn) => Ok(Lease::new(conn)),
                Checkout::Queued { timeout } => {
                    if dialled && !timeout.is_zero() && self.timeout.is_none() {
                        self.timeout = Some((timeout, Box::pin(sleep(timeout))));
                    }
                    return self.keep_waiting(dialled, cx);
                }
                Checkout::Expired => continue,
                Checkout::Closed => Err(Error::DBClosed),
                Checkout::QueueFull(waiting) => Err(Error::QueueFull(waiting)),
            });
        }
    }

    fn poll_answer(&mut self, key: u64, cx: &mut Context<'_>) -> Poll<Result<Lease>> {
        let location = self.want.location;
        match self
            .pool
            .try_transition(|state, work| state.collect(key, location, cx.waker(), work))
        {
            (Some(answer), _) => {
                self.queued = None;
                Poll::Ready(answer.map(Lease::new))
            }
            (None, dialled) => self.keep_waiting(dialled, cx),
        }
    }

    fn keep_waiting(&mut self, dialled: bool, cx: &mut Context<'_>) -> Poll<Result<Lease>> {
        if !dialled {
            return Poll::Ready(Err(Error::NoRuntime));
        }
        let Some((limit, timer)) = &mut self.timeout else {
            return Poll::Pending;
        };
        ready!(timer.as_mut().poll(cx));
        let limit = *limit;
        self.leave_queue();
        let timeout = self
            .pool
            .transition(|state, _| state.acquire_timed_out(limit));
        Poll::Ready(Err(timeout.into()))
    }

    #[cold]
    fn leave_queue(&mut self) {
        if let Some(key) = self.queued.take() {
            self.pool.transition(|state, work| state.cancel(key, work));
        }
    }
}

impl Future for Acquire<'_> {
    type Output = Result<Lease>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<Lease>> {
        match self.queued {
            None => self.poll_checkout(cx),
            Some(key) => self.poll_answer(key, cx),
        }
    }
}

impl Drop for Acquire<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.queued.is_some() {
            self.leave_queue();
        }
    }
}
