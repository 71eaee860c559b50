//! The waves in which tellers work, and a measure of lateness that a loaded machine cannot inflate.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

/// Tellers start together and then rest. The pool is crowded when a fault strikes, yet a long run
/// needs little CPU.
const WAVE: Duration = Duration::from_millis(500);

const BEAT: Duration = Duration::from_millis(25);

/// How many beats may pass between a call's deadline and its return. That is a second on an idle
/// machine, so a call that sits out an outage is caught. When the process is starved, so is the beat.
pub(super) const BEATS_ALLOWED: usize = 40;

pub(super) struct Clock {
    start: Instant,
    beats: Mutex<Vec<Instant>>,
}

impl Clock {
    pub(super) fn new() -> Self {
        Self {
            start: Instant::now(),
            beats: Mutex::default(),
        }
    }

    pub(super) fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }

    pub(super) async fn next_wave(&self) {
        let passed = self.elapsed().div_duration_f64(WAVE) as u32;
        sleep_until(self.start + WAVE * (passed + 1)).await;
    }

    /// Runs for ever, as a task beside the tellers.
    pub(super) async fn beat(&self) {
        loop {
            sleep(BEAT).await;
            self.beats.lock().unwrap().push(Instant::now());
        }
    }

    pub(super) fn beats_since(&self, deadline: Instant) -> usize {
        let beats = self.beats.lock().unwrap();
        beats.len() - beats.partition_point(|&beat| beat <= deadline)
    }
}
