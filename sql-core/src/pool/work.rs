//! What a transition leaves to be done after the unlock.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use tokio::sync::Notify;

use super::residents::Resident;
use super::slot::Remote;
use super::{CloseCause, DriverConn, Pool};
use crate::monitor::{Observer, Timing};

#[derive(Default)]
pub(crate) struct Work {
    /// The first wake is kept apart, so that a hand-off allocates nothing.
    waker: Option<Waker>,
    chores: Option<Vec<Chore>>,
}

pub(super) enum Chore {
    Wake(Waker),
    Ring(Arc<Notify>),
    /// Tell whoever awaits `Pool::changed`.
    Announce,
    Dial(Arc<Remote>),
    Close(Box<DriverConn>, CloseCause),
    CloseStmts(Box<DriverConn>),
    ClearSession(Box<DriverConn>),
    Start(Resident, Arc<Notify>, Duration),
    Observe(Arc<dyn Observer>, Timing, Duration),
}

impl Work {
    pub(super) fn push(&mut self, chore: Chore) {
        self.chores.get_or_insert_default().push(chore);
    }

    #[inline]
    pub(super) fn wake(&mut self, waker: Waker) {
        match self.waker {
            None => self.waker = Some(waker),
            Some(_) => self.push(Chore::Wake(waker)),
        }
    }

    /// Returns whether a runtime took every dial.
    #[inline]
    pub(super) fn run(&mut self, pool: &Arc<Pool>) -> bool {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
        self.chores.is_none() || run_chores(self.chores.take().unwrap_or_default(), pool)
    }
}

#[inline(never)]
fn run_chores(chores: Vec<Chore>, pool: &Arc<Pool>) -> bool {
    let mut dialled = true;
    for chore in chores {
        match chore {
            Chore::Wake(waker) => waker.wake(),
            Chore::Ring(bell) => bell.notify_one(),
            Chore::Announce => pool.changed.notify_waiters(),
            Chore::Dial(remote) => dialled &= pool.start_dial(remote),
            Chore::Close(conn, cause) => pool.start_close(conn, cause),
            Chore::CloseStmts(conn) => pool.start_closing_stmts(conn),
            Chore::ClearSession(conn) => pool.start_clearing_session(conn),
            Chore::Start(resident, bell, pause) => pool.start_resident(resident, bell, pause),
            Chore::Observe(observer, timing, elapsed) => observer.observe(timing, elapsed),
        }
    }
    dialled
}
