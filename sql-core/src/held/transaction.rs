//! Beginning and ending transactions and savepoints.

use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::select;

use super::{ConnGuard, End, HandleKind, HandleState, HeldHandle};
use crate::context::{Context, under};
use crate::error::{Error, Result};
use crate::pool::WhileAway;
use crate::rt::Unstoppable;

impl ConnGuard {
    /// Adds the handle of a transaction or savepoint that has just begun.
    pub(crate) fn open_tx(mut self, ctx: Option<&Context>) -> HeldHandle {
        let parent = self.innermost_tx();
        let span = self
            .held
            .pool
            .tracer
            .transaction(|| parent.as_ref()?.span.lock().clone());
        let handle = HandleState::new(HandleKind::Tx, parent, ctx);
        *handle.span.lock() = span;
        self.state().txs.push(Arc::clone(&handle));
        HeldHandle::new(&self.held, handle)
    }

    /// Commits a transaction that began under this guard, and that no `Tx` stands for.
    pub(crate) async fn commit_own_tx(mut self, ctx: Option<&Context>) -> Result<()> {
        ctx.map_or(Ok(()), Context::check)?;
        let handle = HandleState::new(HandleKind::Tx, None, None);
        handle.end(End::Closed);
        self.state().txs.push(handle);
        let (pool, ctx) = (Arc::clone(&self.held.pool), ctx.cloned());
        let commit = async move { self.commit_unstoppably(ctx.as_ref()).await };
        pool.keep_running(WhileAway::new(None, None), Box::pin(commit))
            .await
    }

    /// The caller has checked `ctx`. From here on its end stops only the wait for the answer, so the
    /// commit is polled first: an answer that is there is never reported as unknown.
    async fn commit_unstoppably(self, ctx: Option<&Context>) -> Result<()> {
        let (runtime, limit) = (self.held.pool.runtime(), self.held.pool.cleanup_timeout());
        let commit = Unstoppable::new(runtime, limit, self.commit(0));
        let result = match ctx {
            Some(ctx) => {
                let ended = pin!(ctx.done().map(Err));
                select(commit, ended).await.factor_first().0
            }
            None => commit.await,
        };
        match result {
            Err(error @ (Error::Canceled | Error::DeadlineExceeded)) => {
                Err(Error::outcome_unknown(error))
            }
            result => result,
        }
    }

    /// `depth` has just been ended, and so have the rows that were opened in it.
    async fn commit(mut self, depth: usize) -> Result<()> {
        let mut result = self.finish_rows().await.map_err(Error::tx_aborted);
        if result.is_ok() {
            result = match depth {
                0 => self.conn().commit().await,
                // An implicit commit has released it already.
                _ if self.state().txs[depth].may_be_stored() => Ok(()),
                _ => self
                    .conn()
                    .on_savepoint("RELEASE SAVEPOINT", depth)
                    .await
                    .map_err(Error::tx_aborted),
            };
        }
        let is_partly_stored = self.state().txs[depth].may_be_stored();
        result = result.map_err(|error| match error {
            Error::OutcomeUnknown(_) => error,
            _ if is_partly_stored => Error::TxEndedByStatement,
            _ => error,
        });
        match &result {
            Ok(()) => self.state().forget_txs(depth, "commit", None),
            Err(error @ Error::OutcomeUnknown(_)) => {
                self.state().forget_txs(0, "unknown", Some(error))
            }
            Err(error) => {
                self.state().txs[depth].close_span("rollback", Some(error));
                self.note_outcome(Some(error));
                // The commit's own error is the one that matters.
                let _ = Box::pin(self.clean_up()).await;
            }
        }
        result
    }

    /// An error in rows that nobody read must stop the commit.
    async fn finish_rows(&mut self) -> Result<()> {
        while let Some(rows) = self.state().take_ended_rows() {
            let unseen_error = rows.handle.unseen_error.lock().take();
            unseen_error.map_or(Ok(()), Err)?;
            self.conn().close_cursor(rows.cursor).await?;
        }
        Ok(())
    }
}

impl HeldHandle {
    /// `owner` makes the savepoint's owner, which undoes it when dropped.
    pub(crate) async fn savepoint<T: Send + 'static>(
        &self,
        ctx: Option<&Context>,
        owner: fn(Self) -> T,
    ) -> Result<T> {
        let (this, ctx) = (self.clone(), ctx.cloned());
        let savepoint = async move { this.set_savepoint(ctx.as_ref()).await.map(owner) };
        self.keep_statement_running(None, Box::pin(savepoint)).await
    }

    async fn set_savepoint(&self, ctx: Option<&Context>) -> Result<Self> {
        let mut guard = self.grab_conn_for_statement().await?;
        let depth = guard.state().txs.len();
        let result = self
            .while_live(pin!(guard.conn().on_savepoint("SAVEPOINT", depth)))
            .await;
        guard.note_outcome(result.as_ref().err());
        result.map(|()| guard.open_tx(ctx))
    }

    pub(crate) async fn commit(&self) -> Result<()> {
        self.check()?;
        let this = self.clone();
        let commit = async move { this.grab_and_commit().await };
        self.keep_statement_running(None, Box::pin(commit)).await
    }

    async fn grab_and_commit(&self) -> Result<()> {
        let ctx = self.state.context();
        let guard = under(ctx, pin!(self.grab_conn())).await;
        // Unlike the context, the handle knows whether some work may be stored.
        let mut guard = guard.map_err(|error| self.check().err().unwrap_or(error))?;
        let depth = guard
            .state()
            .txs
            .iter()
            .position(|tx| Arc::ptr_eq(tx, &self.state));
        let Some(depth) = depth.filter(|_| self.state.end(End::Closed)) else {
            return self.check().and(Err(Error::TxDone));
        };
        match depth {
            0 => guard.commit_unstoppably(ctx).await,
            // Dropping this aborts the transaction, so a savepoint's fate is never in doubt.
            _ => under(ctx, pin!(guard.commit(depth))).await,
        }
    }

    pub(crate) async fn rollback(&self) -> Result<()> {
        let was_live = self.state.check();
        if let Err(error @ (Error::TxDone | Error::TxEndedByStatement)) = was_live {
            return Err(error);
        }
        match self.close().await? {
            // A commit on another task won the race.
            false if was_live.is_ok() && self.state.failure().is_none() => Err(Error::TxDone),
            _ if self.state.may_be_stored() => Err(Error::TxEndedByStatement),
            _ => Ok(()),
        }
    }
}
