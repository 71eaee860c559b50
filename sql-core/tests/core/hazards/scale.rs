//! A long queue costs work in proportion to its length. Work is counted in wakes and bytes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use crate::allocations::allocated;
use crate::support::*;

const WAITERS: usize = 100_000;

#[derive(Default)]
struct WakeCount(AtomicUsize);

impl Wake for WakeCount {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

#[test]
fn a_hundred_thousand_waiters_queue_and_cancel_at_a_flat_cost_each() {
    on_fake(async |db, fake| {
        db.set_max_open_conns(1);
        let wakes = Arc::new(WakeCount::default());
        let waker = Waker::from(wakes.clone());
        let mut cx = Context::from_waker(&waker);
        let mut bytes_each = Vec::new();

        for count in [WAITERS / 100, WAITERS] {
            let held = db.conn().await?;
            let mut waiters: Vec<_> = (0..count).map(|_| Some(Box::pin(db.conn()))).collect();
            let before = allocated().bytes;
            for waiter in waiters.iter_mut().flatten() {
                assert!(waiter.as_mut().poll(&mut cx).is_pending());
            }
            assert_eq!(db.stats().waiting, count);

            // All but each tenth leave, from the back, and that wakes nobody.
            for index in (0..count).rev().filter(|index| index % 10 != 0) {
                waiters[index] = None;
            }
            assert_eq!(wakes.0.load(Ordering::Relaxed), 0);

            // The rest leave as they are handed the connection, but for the last.
            drop(held);
            let mut last = waiters.swap_remove(count - 10).unwrap();
            drop(waiters);
            assert_eq!(wakes.0.swap(0, Ordering::Relaxed), count / 10);
            assert!(matches!(last.as_mut().poll(&mut cx), Poll::Ready(Ok(_))));
            bytes_each.push((allocated().bytes - before) / count);
        }

        assert!(bytes_each[1] <= bytes_each[0] * 3 / 2, "{bytes_each:?}");
        assert_eq!(db.stats().wait_count as usize, WAITERS + WAITERS / 100);
        assert_eq!(fake.open_conns(), [1]);
        Ok(())
    });
}
