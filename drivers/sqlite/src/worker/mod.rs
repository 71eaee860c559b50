//! The hand-off of a connection's work to a thread where it may block.
//!
//! The [`OpenConn`] sits behind a mutex. A thread holds it for each job, and from one job to the
//! next while cursors are open, since those borrow the connection and live on the thread's stack.
//! At other times the connection has no thread, and the caller may take it for work that cannot
//! block.

mod job;
mod thread;
mod write_queue;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use sql_core::driver::{CursorId, Severer};
use sql_core::{Error, Result};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use self::job::{Job, Work};
pub(crate) use self::thread::IdleThreads;
use self::thread::ThreadHandle;
use self::write_queue::Ticket;
pub(crate) use self::write_queue::WriteQueue;
use crate::database::Database;
use crate::executor::Executor;
use crate::open_conn::OpenConn;
use crate::pacing::{self, Spinner};
use crate::signals::Signals;
use crate::{error, lock};

/// How a job starts, and what dropping its future does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    /// It starts at once, and a drop cancels it.
    Plain,
    /// It waits for its turn in the [`WriteQueue`], and a drop cancels it.
    QueuedWrite,
    /// It starts at once, and goes on after a drop.
    ToEnd,
    /// It takes the rows that were read ahead, which any other job gives up. A drop cancels it.
    Fetch,
}

/// One connection, as its caller and the threads share it. The reply to a job orders the atomics.
struct Shared {
    /// `None` until it is first needed, and after it is closed.
    open_conn: Mutex<Option<OpenConn>>,
    database: Arc<Database>,
    signals: Arc<Signals>,
    /// The thread that has this connection's jobs or cursors. It keeps the jobs in order.
    thread: Mutex<Option<ThreadHandle>>,
    /// As of the last call that ended.
    in_transaction: AtomicBool,
    /// As of the same call.
    write_cursors: Mutex<Vec<CursorId>>,
    /// Since that call, the thread may be reading a cursor's next batch.
    reads_ahead: AtomicBool,
    has_write_turn: AtomicBool,
    /// It was severed, or a panic may have left it in any state.
    is_lost: AtomicBool,
}

impl Shared {
    /// Publishes what a call has left behind.
    fn note_state(&self, executor: Option<&mut Executor<'_>>) {
        let mut write_cursors = lock(&self.write_cursors);
        write_cursors.clear();
        write_cursors.extend(
            executor
                .iter()
                .flat_map(|executor| executor.write_cursors()),
        );
        drop(write_cursors);
        let reads_ahead = executor.as_deref().is_some_and(Executor::reads_ahead);
        self.reads_ahead.store(reads_ahead, Relaxed);
        if self.has_write_turn.load(Relaxed)
            && !executor.as_deref().is_some_and(Executor::keeps_writers_out)
        {
            self.database.writers.end_turn(self);
        }
        let is_open = executor.is_some_and(Executor::note_tx_status);
        self.in_transaction.store(is_open, Relaxed);
    }

    /// Has a thread close the connection after the jobs that it already has.
    fn close_soon(self: &Arc<Self>) {
        let (close, _) = Work::alone(|open_conn| {
            *open_conn = None;
            Ok(())
        });
        // If there is no thread to be had, the last owner closes it.
        drop(Job::new(Arc::clone(self), 0, close).start());
    }
}

/// The caller's side of a connection. Dropping it closes the connection in the background.
pub(crate) struct Worker {
    shared: Arc<Shared>,
    sent: u64,
    /// The last job whose reply was read. It lags behind after a dropped call.
    answered: u64,
    spinner: Spinner,
}

impl Worker {
    /// The first job opens the connection.
    pub(crate) fn new(database: Arc<Database>) -> Self {
        database.conns.fetch_add(1, Relaxed);
        let shared = Shared {
            open_conn: Mutex::new(None),
            signals: Arc::new(Signals::new(database.config.busy_timeout)),
            database,
            thread: Mutex::new(None),
            in_transaction: AtomicBool::new(false),
            write_cursors: Mutex::default(),
            reads_ahead: AtomicBool::new(false),
            has_write_turn: AtomicBool::new(false),
            is_lost: AtomicBool::new(false),
        };
        Self {
            shared: Arc::new(shared),
            sent: 0,
            answered: 0,
            spinner: Spinner::default(),
        }
    }

    pub(crate) fn signals(&self) -> &Signals {
        &self.shared.signals
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.shared.is_lost.load(Relaxed)
    }

    /// Whether the reply to every job was read.
    pub(crate) fn is_settled(&self) -> bool {
        self.answered == self.sent
    }

    pub(crate) fn in_transaction(&self) -> bool {
        self.shared.in_transaction.load(Relaxed)
    }

    pub(crate) fn write_cursors(&self) -> MutexGuard<'_, Vec<CursorId>> {
        lock(&self.shared.write_cursors)
    }

    pub(crate) fn severer(&self) -> Severer {
        let shared = Arc::downgrade(&self.shared);
        Box::new(move || {
            if let Some(shared) = shared.upgrade() {
                shared.is_lost.store(true, Relaxed);
                shared.signals.cancel_all();
                shared.close_soon();
            }
        })
    }

    /// Runs `work` on this thread, if the connection is open and free.
    pub(crate) fn inline<T>(
        &mut self,
        work: impl FnOnce(&mut Executor<'_>) -> Option<T>,
    ) -> Option<T> {
        let shared = &*self.shared;
        let mut open_conn = self.free_conn()?;
        let mut executor = open_conn.as_mut()?.executor();
        let result = work(&mut executor);
        let is_open = executor.note_tx_status();
        shared.in_transaction.store(is_open, Relaxed);
        // An I/O error in a read ends its transaction.
        if !is_open && shared.has_write_turn.load(Relaxed) {
            shared.database.writers.end_turn(shared);
            shared.database.writers.admit_next();
        }
        result
    }

    /// The connection, if no job is running and no cursor is open.
    pub(crate) fn free_conn(&self) -> Option<MutexGuard<'_, Option<OpenConn>>> {
        let is_free = self.is_settled() && !self.is_lost();
        is_free.then(|| self.shared.open_conn.try_lock().ok())?
    }

    /// Runs `work` on a worker thread, which first opens the connection if it is not open.
    pub(crate) async fn run<T: Send + 'static>(
        &mut self,
        mode: Mode,
        work: impl FnOnce(&mut Executor<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (work, reply) = Work::on_executor(work);
        self.send(work, reply, mode).await
    }

    /// Discards the cursors and runs `work` on a worker thread. Dropping the future cancels it.
    pub(crate) async fn run_alone<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Option<OpenConn>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (work, reply) = Work::alone(work);
        self.send(work, reply, Mode::Plain).await
    }

    /// The search for a next row may never end. It counts as part of the job that it follows.
    fn stop_reading_ahead(&self) {
        if self.shared.reads_ahead.load(Relaxed) {
            self.shared.signals.cancel(self.answered);
        }
    }

    async fn send<T>(
        &mut self,
        work: Work,
        mut reply: oneshot::Receiver<Result<T>>,
        mode: Mode,
    ) -> Result<T> {
        if self.is_lost() {
            return Err(Error::BadConn);
        }
        if mode != Mode::Fetch {
            self.stop_reading_ahead();
        }
        self.sent += 1;
        let (shared, number) = (&*self.shared, self.sent);
        let job = Job::new(Arc::clone(&self.shared), number, work);
        // A wait in the queue needs a runtime's timer to end it.
        let ticket = if mode == Mode::QueuedWrite && Handle::try_current().is_ok() {
            shared.database.writers.enter(job)
        } else {
            job.start().unwrap_or_else(|failed| failed.reply());
            None
        };
        let cancel = (mode != Mode::ToEnd).then(|| CancelOnDrop {
            shared,
            number,
            ticket,
        });
        let result = match ticket {
            Some(ticket) => wait_in_queue(shared, ticket, &mut reply).await,
            None => {
                let start = Instant::now();
                if self
                    .spinner
                    .spin(|| (!reply.is_empty()).then_some(()))
                    .is_some()
                {
                    // Awaiting the reply then yields if the task's turn is over.
                    pacing::charge(start.elapsed());
                }
                reply.await.ok()
            }
        };
        std::mem::forget(cancel);
        self.answered = number;
        result.unwrap_or_else(|| {
            shared.is_lost.store(true, Relaxed);
            Err(Error::outcome_unknown(
                "a panic ended the SQLite connection",
            ))
        })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.shared.database.conns.fetch_sub(1, Relaxed);
        self.stop_reading_ahead();
        if self.free_conn().is_none_or(|open_conn| open_conn.is_some()) {
            self.shared.close_soon();
        }
    }
}

/// Awaits the reply to a queued job, or takes the job back once the busy timeout is over.
async fn wait_in_queue<T>(
    shared: &Shared,
    ticket: Ticket,
    reply: &mut oneshot::Receiver<Result<T>>,
) -> Option<Result<T>> {
    let writers = &shared.database.writers;
    while let Some(waited) = writers.waited(ticket) {
        let left = shared.signals.busy_timeout().saturating_sub(waited);
        if left.is_zero() && writers.withdraw(ticket) {
            return Some(Err(error::busy()));
        }
        if let Ok(result) = tokio::time::timeout(left, &mut *reply).await {
            return result.ok();
        }
    }
    reply.await.ok()
}

struct CancelOnDrop<'a> {
    shared: &'a Shared,
    number: u64,
    ticket: Option<Ticket>,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        let writers = &self.shared.database.writers;
        if !self.ticket.is_some_and(|ticket| writers.withdraw(ticket)) {
            self.shared.signals.cancel(self.number);
        }
    }
}
