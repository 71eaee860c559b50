//! Keeps hand-offs between threads cheap, and work on the caller's thread fair to other tasks.

use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use sql_core::Result;
use sql_core::driver::Call;
use tokio::task::coop;

/// About what it costs to put a thread to sleep and wake it, there and back.
const SPIN: Duration = Duration::from_micros(80);
/// The hits that make up for a miss: spinning goes on while four in five succeed.
const MISS_WEIGHT: u32 = 4;
/// At this score, a miss is followed by 255 waits without spinning.
const MAX_MISSES: u32 = 16;
/// tokio gives a task 128 units for each turn, so a turn holds about half a millisecond of work.
const MICROS_PER_UNIT: u128 = 4;
/// About what scanning a row of a few columns takes.
const NANOS_PER_ROW: u64 = 100;

/// Waits briefly without sleeping, as long as that has been paying off.
///
/// A short write takes less time than waking a thread does. Spinning is wasted when the other
/// side is slow or has no core to run on, so after each miss more waits go without it.
#[derive(Default)]
pub(crate) struct Spinner {
    misses: u32,
    skips: u32,
}

impl Spinner {
    pub(crate) fn spin<T>(&mut self, mut poll: impl FnMut() -> Option<T>) -> Option<T> {
        if self.skips > 0 {
            self.skips -= 1;
            return None;
        }
        let start = Instant::now();
        while start.elapsed() < SPIN {
            if let Some(value) = poll() {
                self.misses = self.misses.saturating_sub(1);
                return Some(value);
            }
            std::hint::spin_loop();
        }
        self.skips = (1 << (self.misses / 2)) - 1;
        self.misses = (self.misses + MISS_WEIGHT).min(MAX_MISSES);
        None
    }
}

/// Charges the running task for holding its thread.
pub(crate) fn charge(held: Duration) {
    let mut cx = Context::from_waker(Waker::noop());
    for _ in 0..=(held.as_micros() / MICROS_PER_UNIT).min(128) {
        if !coop::has_budget_remaining() {
            return;
        }
        let _ = coop::poll_proceed(&mut cx).map(|unit| unit.made_progress());
    }
}

/// Charges the running task for the rows that it is about to scan, which takes no further call.
pub(crate) fn charge_for_rows(rows: usize) {
    charge(Duration::from_nanos(NANOS_PER_ROW * rows as u64));
}

/// Returns the result of work that held the caller's thread, after a yield if the task's turn was
/// already over. Otherwise a loop of such calls would never let another task run. The call that ends
/// a turn does not yield, since the pool may do so once it has the connection back.
pub(crate) fn finish<'a, T: Send + 'a>(held: Duration, result: Result<T>) -> Call<'a, T> {
    if coop::has_budget_remaining() {
        charge(held);
        return Call::ready(result);
    }
    Call::new(async move {
        coop::consume_budget().await;
        result
    })
}
