//! The life of one `Conn`, `Tx` or `Rows`.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use tokio::task::AbortHandle;
use tracing::Span;

use super::Conflict;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::rt::{self, Mutex};
use crate::trace::record_outcome;

/// Live until it is ended, its context ends, or its parent does. Anyone can ask without a lock.
pub(crate) struct HandleState {
    pub(super) kind: HandleKind,
    parent: Option<Arc<HandleState>>,
    pub(super) ctx: Option<Context>,
    end: OnceLock<End>,
    /// The task that ends this handle with its context.
    pub(super) watcher: OnceLock<AbortHandle>,
    /// A transaction's span, until it is committed or rolled back.
    pub(crate) span: Mutex<Option<Span>>,
    /// The last deadlock, serialization failure or lock timeout that a transaction or its savepoints met.
    pub(crate) conflict: Mutex<Option<Conflict>>,
    /// A statement committed some of the transaction, or was cut off when it may have.
    pub(super) may_be_stored: AtomicBool,
    /// An error that waits behind rows which their holder has not read yet.
    pub(super) unseen_error: Mutex<Option<Error>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum HandleKind {
    Conn,
    Tx,
    /// `is_alone` if they came from the pool, and not from a `Conn` or `Tx`.
    Rows {
        is_alone: bool,
    },
}

pub(crate) enum End {
    /// Its holder closed, committed, rolled back or dropped it.
    Closed,
    Failed(Error),
}

impl HandleState {
    pub(super) fn new(
        kind: HandleKind,
        parent: Option<Arc<HandleState>>,
        ctx: Option<&Context>,
    ) -> Arc<Self> {
        Arc::new(Self {
            kind,
            parent,
            ctx: ctx.filter(|ctx| ctx.can_end()).cloned(),
            end: OnceLock::new(),
            watcher: OnceLock::new(),
            span: Mutex::default(),
            conflict: Mutex::default(),
            may_be_stored: AtomicBool::new(false),
            unseen_error: Mutex::default(),
        })
    }

    /// The error for a call on this handle, if it has ended. The context is asked directly, so that
    /// the answer does not depend on whether the watcher has run yet.
    #[inline]
    pub(super) fn check(&self) -> Result<()> {
        if let Some(end) = self.end.get() {
            return Err(self.error(end));
        }
        if let Some(ctx) = &self.ctx {
            ctx.check()
                .map_err(|error| self.error(&End::Failed(error)))?;
        }
        self.parent.as_ref().map_or(Ok(()), |parent| parent.check())
    }

    fn error(&self, end: &End) -> Error {
        match (end, self.kind) {
            (End::Failed(_), _) if self.may_be_stored() => Error::TxEndedByStatement,
            (End::Failed(error), _) => error.clone(),
            (End::Closed, HandleKind::Conn) => Error::ConnDone,
            (End::Closed, HandleKind::Tx) => Error::TxDone,
            (End::Closed, HandleKind::Rows { .. }) => Error::Canceled,
        }
    }

    /// Whether this handle or one above it has been ended. Unlike `check`, it reads no clock.
    pub(super) fn has_ended(&self) -> bool {
        self.end.get().is_some()
            || self
                .parent
                .as_ref()
                .is_some_and(|parent| parent.has_ended())
    }

    pub(super) fn failure(&self) -> Option<&Error> {
        match self.end.get()? {
            End::Closed => None,
            End::Failed(error) => Some(error),
        }
    }

    /// Returns whether this call was the one that ended the handle.
    pub(super) fn end(&self, end: End) -> bool {
        rt::preempt();
        let is_first = self.end.set(end).is_ok();
        if is_first && let Some(watcher) = self.watcher.get() {
            watcher.abort();
        }
        is_first
    }

    /// Ends a transaction because of `cause`.
    pub(super) fn abort(&self, cause: Error) {
        // A context that has ended is the true cause, whether or not its watcher has run.
        let error = self.check().err();
        self.end(End::Failed(
            error.unwrap_or_else(|| Error::tx_aborted(cause)),
        ));
    }

    /// Aborts the transaction of rows whose error nobody saw, since their statement must not be
    /// committed as if it had worked.
    pub(super) fn abort_parent(&self, unseen_error: Error) {
        if let Some(tx) = &self.parent {
            tx.end(End::Failed(Error::tx_aborted(unseen_error)));
        }
    }

    /// The nearest context at or above this handle.
    pub(super) fn context(&self) -> Option<&Context> {
        self.ctx
            .as_ref()
            .or_else(|| self.parent.as_ref()?.context())
    }

    pub(super) fn outermost(&self) -> &Self {
        self.parent
            .as_ref()
            .map_or(self, |parent| parent.outermost())
    }

    pub(super) fn may_be_stored(&self) -> bool {
        self.may_be_stored.load(Ordering::Relaxed)
    }

    pub(crate) fn is_tx(&self) -> bool {
        self.kind == HandleKind::Tx
    }

    pub(super) fn close_span(&self, outcome: &'static str, error: Option<&Error>) {
        let span = self.span.lock().take();
        if let Some(span) = span {
            record_outcome(&span, outcome, error.or(self.failure()));
        }
    }
}
