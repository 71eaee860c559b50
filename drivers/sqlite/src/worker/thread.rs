//! The threads that run jobs. The connections of a database share them.
//!
//! They are no part of any runtime, so they never hold up a shutdown, and a connection outlives the
//! runtime that opened it. One is started whenever none is idle, since a job may be waiting for a
//! lock that only a later job frees.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use sql_core::{Error, Result};

use super::Shared;
use super::job::{AloneWork, ExecutorWork, Job, Reply, Work};
use crate::database::Database;
use crate::executor::Executor;
use crate::lock;
use crate::open_conn::OpenConn;
use crate::pacing::Spinner;

/// An idle thread ends after this long.
const KEEP_ALIVE: Duration = Duration::from_secs(2);

/// A stack, because the thread that finished last may still be awake.
#[derive(Default)]
pub(crate) struct IdleThreads(Mutex<Vec<ThreadHandle>>);

impl IdleThreads {
    pub(super) fn pop(&self) -> Option<ThreadHandle> {
        lock(&self.0).pop()
    }

    pub(crate) fn end_all(&self) {
        lock(&self.0).clear();
    }

    fn end_current(&self) {
        let current = std::thread::current().id();
        lock(&self.0).retain(|handle| handle.thread.0.id() != current);
    }
}

/// The only way to a thread, which ends when this is dropped.
pub(super) struct ThreadHandle {
    jobs: Sender<Job>,
    /// Dropped after `jobs`, so that the thread wakes to find the channel closed.
    thread: UnparkOnDrop,
}

struct UnparkOnDrop(std::thread::Thread);

impl Drop for UnparkOnDrop {
    fn drop(&mut self) {
        self.0.unpark();
    }
}

impl ThreadHandle {
    pub(super) fn spawn(database: &Arc<Database>) -> Result<Self> {
        let (jobs, inbox) = mpsc::channel();
        let thread = Thread {
            database: Arc::downgrade(database),
            inbox,
            received: None,
            spinner: Spinner::default(),
        };
        let handle = std::thread::Builder::new()
            .name("sql-sqlite".to_owned())
            .spawn(move || thread.serve())
            .map_err(|error| Error::other(format!("sqlite: cannot start a thread: {error}")))?;
        let thread = UnparkOnDrop(handle.thread().clone());
        Ok(Self { jobs, thread })
    }

    /// Returns the thread to unpark. Waking it under a lock that it needs next, as the channel
    /// would, costs two more context switches when they share a core.
    pub(super) fn send(&self, job: Job) -> std::thread::Thread {
        // The thread lives as long as its handle.
        drop(self.jobs.send(job));
        self.thread.0.clone()
    }
}

struct Thread {
    database: Weak<Database>,
    inbox: Receiver<Job>,
    /// Taken from the inbox, and yet to run.
    received: Option<Job>,
    spinner: Spinner,
}

/// Why an executor is no longer needed.
enum End {
    /// No cursor is left after the job with this reply.
    Idle(Reply),
    /// This work needs the connection to itself.
    Displaced(AloneWork),
}

impl Thread {
    fn serve(mut self) {
        while let Some(Job { conn, work, .. }) = self.next() {
            let mut slot = lock(&conn.open_conn);
            let ran = catch_unwind(AssertUnwindSafe(|| self.run(&conn, &mut slot, work)));
            let reply = ran.ok().flatten();
            if reply.is_none() {
                conn.is_lost.store(true, Relaxed);
            }
            if conn.is_lost.load(Relaxed) {
                *slot = None;
            }
            conn.note_state(slot.as_mut().map(OpenConn::executor).as_mut());
            drop(slot);
            self.leave(&conn);
            if let Some(reply) = reply {
                reply();
            }
        }
    }

    /// Runs `work`, and the connection's later jobs for as long as it has cursors.
    fn run(&mut self, conn: &Shared, slot: &mut Option<OpenConn>, work: Work) -> Option<Reply> {
        if conn.is_lost.load(Relaxed) {
            return Some(work.fail(Error::BadConn));
        }
        let work = match work {
            Work::Alone(work) => return Some(work(Ok(slot))),
            Work::OnExecutor(work) => work,
        };
        let open_conn = match slot {
            Some(open_conn) => open_conn,
            None => match OpenConn::open(&conn.database, &conn.signals) {
                Ok(opened) => slot.insert(opened),
                Err(error) => return Some(work(Err(error))),
            },
        };
        let end = self.run_on_executor(conn, open_conn.executor(), work)?;
        if open_conn.take_handler_back().is_err() {
            conn.is_lost.store(true, Relaxed);
        }
        Some(match end {
            End::Idle(reply) => reply,
            End::Displaced(work) => work(Ok(slot)),
        })
    }

    fn run_on_executor(
        &mut self,
        conn: &Shared,
        mut executor: Executor<'_>,
        mut work: ExecutorWork,
    ) -> Option<End> {
        loop {
            let reply = work(Ok(&mut executor));
            if !executor.has_cursors() {
                return Some(End::Idle(reply));
            }
            conn.note_state(Some(&mut executor));
            reply();
            executor.read_ahead();
            match self.next()?.work {
                Work::OnExecutor(next) => work = next,
                Work::Alone(next) => return Some(End::Displaced(next)),
            }
        }
    }

    /// Becomes idle, unless the connection has sent another job.
    fn leave(&mut self, conn: &Shared) {
        let mut assigned = lock(&conn.thread);
        self.received = self.inbox.try_recv().ok();
        if self.received.is_none() {
            lock(&conn.database.idle_threads.0).extend(assigned.take());
        }
    }

    /// `None` if the thread is to end.
    fn next(&mut self) -> Option<Job> {
        let early = self.received.take();
        let early = early.or_else(|| self.spinner.spin(|| self.inbox.try_recv().ok()));
        // The last job may have ended a turn to write, which its caller had the spin to take again.
        if let Some(database) = self.database.upgrade() {
            database.writers.admit_next();
        }
        let job = early.or_else(|| self.sleep_until_job())?;
        job.conn.signals.start_job(job.number, job.queued);
        Some(job)
    }

    fn sleep_until_job(&self) -> Option<Job> {
        let since = Instant::now();
        loop {
            match self.inbox.try_recv() {
                Err(TryRecvError::Empty) => std::thread::park_timeout(KEEP_ALIVE),
                received => return received.ok(),
            }
            if since.elapsed() >= KEEP_ALIVE
                && let Some(database) = self.database.upgrade()
            {
                database.idle_threads.end_current();
            }
        }
    }
}
