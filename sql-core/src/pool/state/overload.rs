//! Keeps a saturated pool useful.
//!
//! When callers with deadlines arrive faster than they can be served, first come, first served
//! gives each connection to the caller with the least time left. Its statement is cancelled, and
//! soon nothing completes. The pool cannot see the deadline of a future that will be dropped, so it
//! watches for the symptom: connections that are waited for and then abandoned in mid-call. While
//! that is common and callers keep giving up, it serves the newest caller first.

use std::time::Duration;

use tokio::time::Instant;

/// A wasted loan weighs twice a useful one, so the score climbs once a third are wasted.
const WASTED: u8 = 2;
const ALARM: u8 = 8 * WASTED;

#[derive(Default)]
pub(super) struct Overload {
    score: u8,
    /// How long the last wasted caller was willing to wait and work.
    patience: Duration,
    /// When the queue last showed distress; `None` while service is in order.
    last_sign: Option<Instant>,
}

impl Overload {
    #[inline]
    pub(super) fn note_useful_loan(&mut self) {
        if self.score > 0 {
            self.score -= 1;
        }
    }

    pub(super) fn note_wasted_loan(&mut self, patience: Duration, now: Instant) {
        self.score = (self.score + WASTED).min(ALARM);
        if self.score == ALARM {
            self.patience = patience;
            self.last_sign = Some(now);
        }
    }

    pub(super) fn note_giving_up(&mut self, now: Instant) {
        self.last_sign = self.is_active(now).then_some(now);
    }

    /// Whether to pass over the oldest request. One that has outlasted the others' patience has
    /// shown that it has more, and is served, so nobody starves.
    #[inline]
    pub(super) fn should_skip(&self, queued_at: Instant, now: Instant) -> bool {
        self.is_active(now) && self.is_recent(queued_at, now)
    }

    #[inline]
    fn is_active(&self, now: Instant) -> bool {
        self.last_sign.is_some_and(|sign| self.is_recent(sign, now))
    }

    fn is_recent(&self, then: Instant, now: Instant) -> bool {
        now.duration_since(then) / 2 < self.patience
    }
}
