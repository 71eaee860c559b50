//! Running one statement, or one script.

use std::sync::Arc;

use sql_core::driver::{NamedValue, Statement};
use sql_core::{Error, ExecResult, Result};

use super::Connection;
use super::answer::Completion;
use super::exchange::{Exchange, Runs};
use super::route::Plan;
use crate::cache::Entry;
use crate::summary::Summary;
use crate::types::{self, Shape};
use crate::wire::{COPY_IN_ADVICE, Request, Status, put};

const COPY_OUT_ADVICE: &str = "COPY TO STDOUT needs sql_postgres::CopyExt::copy_out";
const LISTEN_ADVICE: &str = "a pooled connection would throw the notifications of LISTEN away: \
                             use sql_postgres::Listener";

/// What the caller takes from a statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Wanted {
    Count,
    Rows,
}

/// How a statement is sent.
enum Protocol {
    Simple(Summary),
    Extended(Plan),
}

impl Connection {
    pub(super) async fn execute(
        &mut self,
        statement: Statement<'_>,
        args: &[NamedValue<'_>],
    ) -> Result<ExecResult> {
        self.start(&statement, args, Wanted::Count).await?;
        Ok(ExecResult::new(self.finish().await?.last_rows))
    }

    pub(super) async fn execute_many(
        &mut self,
        statement: Statement<'_>,
        mut rows: Runs<'_>,
    ) -> Result<ExecResult> {
        let (mut total, mut most) = (0_i64, rows.len());
        while !rows.is_empty() {
            let (part, later) = rows.split_at(most.min(rows.len()));
            match self.execute_together(statement, part).await {
                Ok(count) => (total, rows) = (total.saturating_add(count), later),
                // No row was sent. As in a loop, those before the bad argument have to fail first.
                Err(Error::Arg { .. }) if part.len() > 1 => most = part.len() / 2,
                Err(error) => return Err(error),
            }
        }
        Ok(ExecResult::new(total))
    }

    /// Sends every row without waiting for the answers to earlier ones. One Parse serves them all,
    /// so the cache has nothing to add.
    async fn execute_together(&mut self, statement: Statement<'_>, rows: Runs<'_>) -> Result<i64> {
        rows.iter().try_for_each(|args| types::check_args(args))?;
        self.restore_formats().await?;
        let summary = self.summarize(statement.sql)?;
        check_no_copy_in(&summary)?;
        for args in rows {
            self.expect(summary.effects_with(args));
        }
        self.start_plain(statement.sql, &summary, rows).await?;
        Ok(self.finish().await?.total_rows)
    }

    /// Runs a script of the driver's own.
    pub(super) async fn command(&mut self, sql: &str) -> Result<Completion> {
        self.send_script(sql, &self.summarize(sql)?, Request::Simple)?;
        self.finish().await
    }

    /// Queues a caller's script.
    pub(super) async fn start_script(
        &mut self,
        sql: &str,
        summary: &Summary,
        request: Request,
    ) -> Result<()> {
        self.restore_formats().await?;
        self.send_deferred_begin().await?;
        // The statements of a script share a transaction, and so a pooler's session.
        let sets_floats = self.formats.rounds_floats_for_good()
            && summary.statements > 1
            && self.wire.status() != Status::Failed;
        let sql = match sets_floats {
            true => &format!("SET LOCAL extra_float_digits = 1; {sql}"),
            false => sql,
        };
        self.expect(summary.effects);
        self.send_script(sql, summary, request)?;
        self.may_run_long = true;
        Ok(())
    }

    pub(super) fn send_script(
        &mut self,
        sql: &str,
        summary: &Summary,
        request: Request,
    ) -> Result<()> {
        // Nothing in the answer to a Query shows whether it began, so look for a hang-up first.
        self.check_alive()?;
        self.lock_epoch += 1;
        self.may_run_long = summary.may_commit;
        self.transaction.note_request(summary, self.wire.status());
        self.wire.start(request, |out| {
            put::query(out, sql);
            Ok(())
        })
    }

    /// Sends a statement with its arguments, and reads the answer as far as its rows. Returns their
    /// columns, unless it is a script, whose answer has yet to give them.
    pub(super) async fn start(
        &mut self,
        statement: &Statement<'_>,
        args: &[NamedValue<'_>],
        wanted: Wanted,
    ) -> Result<Option<Arc<Shape>>> {
        types::check_args(args)?;
        self.restore_formats().await?;
        let (runs, begin) = ([args], self.transaction.deferred());
        let plan = match self.choose_protocol(*statement, args, wanted)? {
            Protocol::Extended(plan) => plan,
            Protocol::Simple(summary) => {
                let script = async move {
                    self.start_script(statement.sql, &summary, Request::Simple)
                        .await
                };
                return Box::pin(script).await.map(|()| None);
            }
        };
        let failure = match self.exchange(&plan.exchange(statement.sql, &runs)).await {
            Ok(opened) => return self.record(*statement, plan, opened).map(Some),
            Err(failure) => failure,
        };
        let start_again = async {
            let summary = plan.summary;
            self.undo(*statement, plan, begin, failure).await?;
            self.start_plain(statement.sql, &summary, &runs).await
        };
        Box::pin(start_again).await.map(Some)
    }

    fn choose_protocol(
        &mut self,
        statement: Statement<'_>,
        args: &[NamedValue<'_>],
        wanted: Wanted,
    ) -> Result<Protocol> {
        let (mut entry, summary) = self.look_in_cache(statement)?;
        if summary.copies_out && wanted == Wanted::Rows {
            // Before it runs, since it may write.
            return Err(Error::Unsupported(COPY_OUT_ADVICE.to_owned()));
        }
        let is_prepared = matches!(entry, Some(Entry::Prepared(_)));
        if !is_prepared && args.is_empty() && self.goes_as_script(statement, &summary, wanted) {
            return Ok(Protocol::Simple(summary));
        }
        check_no_copy_in(&summary)?;
        if self.expect(summary.effects_with(args)) && statement.id.is_none() {
            entry = Some(Entry::Uncacheable);
        }
        self.statements.close_unclaimed(self.wire.outbox());
        let follows_work = self.wire.status() == Status::InTransaction;
        let plan = self.plan(statement, (entry, summary), args, follows_work);
        Ok(Protocol::Extended(plan))
    }

    /// For SQL that comes without arguments.
    fn goes_as_script(&self, statement: Statement<'_>, summary: &Summary, wanted: Wanted) -> bool {
        if summary.statements != 1 || summary.copies_in || self.config.simple_protocol {
            return true;
        }
        let gains_from_preparing = match wanted {
            Wanted::Count => false,
            // A binary cursor gives text only if a Bind asks for it.
            Wanted::Rows => summary.is_planned || summary.borrows_columns,
        };
        // The server counts the parameters only in a Parse, and only a Parse can follow a BEGIN.
        !(gains_from_preparing
            || statement.id.is_some()
            || summary.params > 0
            || self.transaction.is_deferred())
    }

    async fn start_plain(
        &mut self,
        sql: &str,
        summary: &Summary,
        runs: Runs<'_>,
    ) -> Result<Arc<Shape>> {
        self.lock_epoch += 1;
        match self.exchange(&Exchange::plain(sql, summary, runs)).await {
            Ok(opened) => Ok(opened.shape),
            Err((_, error)) => Err(error),
        }
    }

    /// Also refuses SQL that cannot be sent, or would not do what it says.
    pub(super) fn summarize(&self, sql: &str) -> Result<Summary> {
        let summary = Summary::of(sql, &self.dialect())?;
        match summary.listens {
            true => Err(Error::Unsupported(LISTEN_ADVICE.to_owned())),
            false => Ok(summary),
        }
    }
}

/// In the extended protocol there is no sure way out of a COPY FROM STDIN.
pub(super) fn check_no_copy_in(summary: &Summary) -> Result<()> {
    match summary.copies_in {
        true => Err(Error::Unsupported(COPY_IN_ADVICE.to_owned())),
        false => Ok(()),
    }
}
