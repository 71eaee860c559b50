//! What a transition leaves to be done after the unlock.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use smallvec::SmallVec;
use tokio::sync::Notify;

use super::background::BackgroundTask;
use super::slot::SlotHandle;
use super::{CloseCause, DriverConn, Pool};
use crate::observer::{Observer, Timing};

#[derive(Default)]
pub(crate) struct AfterUnlock(SmallVec<[Action; 1]>);

pub(super) enum Action {
    Wake(Waker),
    Notify(Arc<Notify>),
    /// Tell whoever awaits `Pool::changed`.
    Announce,
    Dial(Arc<SlotHandle>),
    Close(Box<DriverConn>, CloseCause),
    CloseStmts(Box<DriverConn>),
    ClearSession(Box<DriverConn>),
    Start(BackgroundTask, Arc<Notify>, Duration),
    Observe(Arc<dyn Observer>, Timing, Duration),
}

impl AfterUnlock {
    pub(super) fn push(&mut self, action: Action) {
        self.0.push(action);
    }

    /// Returns whether a runtime took every dial.
    #[inline]
    pub(super) fn run(self, pool: &Arc<Pool>) -> bool {
        self.0.is_empty() || run_actions(self.0, pool)
    }
}

fn run_actions(actions: SmallVec<[Action; 1]>, pool: &Arc<Pool>) -> bool {
    let mut dialled = true;
    for action in actions {
        match action {
            Action::Wake(waker) => waker.wake(),
            Action::Notify(notify) => notify.notify_one(),
            Action::Announce => pool.changed.notify_waiters(),
            Action::Dial(slot) => dialled &= pool.start_dial(slot),
            Action::Close(conn, cause) => pool.start_close(conn, cause),
            Action::CloseStmts(conn) => pool.start_closing_stmts(conn),
            Action::ClearSession(conn) => pool.start_clearing_session(conn),
            Action::Start(task, notify, pause) => pool.start_task(task, notify, pause),
            Action::Observe(observer, timing, elapsed) => observer.observe(timing, elapsed),
        }
    }
    dialled
}
