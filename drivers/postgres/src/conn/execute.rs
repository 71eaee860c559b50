//! Sending statements.
//!
//! A statement goes one of three ways:
//! - as a script in a Query message, if it has no arguments and may be several statements;
//! - prepared under a name, which takes one more round trip the first time;
//! - unnamed, parsed and run in one request, so that a pooler cannot change servers in between.

use std::sync::Arc;

use bytes::BytesMut;
use postgres_protocol::message::backend::{
    BIND_COMPLETE_TAG, PARAMETER_DESCRIPTION_TAG, READY_FOR_QUERY_TAG, ROW_DESCRIPTION_TAG,
};
use postgres_protocol::message::frontend;
use sql_core::driver::{NamedValue, Statement, StmtId};
use sql_core::{Error, ExecResult, Result};

use super::Connection;
use super::answer::{Completion, was_terminated};
use super::sql::{self, is_copy, needs_script};
use super::statements::Prepared;
use crate::error::{malformed, repeatable, sql_state};
use crate::types::{self, Format, Shape};
use crate::wire::{COPY_IN_ADVICE, Frame, Request, Status};

/// One list of arguments for each run of a statement.
type Runs<'a> = &'a [&'a [NamedValue<'a>]];

impl Connection {
    pub(super) async fn execute(
        &mut self,
        statement: Statement<'_>,
        args: &[NamedValue<'_>],
    ) -> Result<ExecResult> {
        // With no arguments there is little to gain from preparing, unless it is to count them.
        let is_script = args.is_empty()
            && statement.id.is_none()
            && (!statement.sql.contains("$1") || needs_script(statement.sql));
        if is_script {
            self.send_script(statement.sql, Request::Simple)?;
        } else {
            self.start(statement, &[args]).await?;
        }
        Ok(ExecResult::new(self.finish().await?.last_rows))
    }

    /// Sends every row without waiting for the answers to earlier ones.
    pub(super) async fn execute_many(
        &mut self,
        statement: Statement<'_>,
        rows: Runs<'_>,
    ) -> Result<ExecResult> {
        if rows.is_empty() {
            return Ok(ExecResult::new(0));
        }
        self.start(statement, rows).await?;
        let completion = self.finish().await;
        if completion.as_ref().is_err_and(may_be_stale) {
            self.statements.evict(statement, self.wire.outbox());
        }
        Ok(ExecResult::new(completion?.total_rows))
    }

    pub(super) async fn command(&mut self, sql: &str) -> Result<Completion> {
        self.send_script(sql, Request::Simple)?;
        self.finish().await
    }

    pub(super) fn send_script(&mut self, sql: &str, request: Request) -> Result<()> {
        sql::check(sql)?;
        // Nothing in the answer to a Query shows whether it began, so look for a hang-up first.
        self.check_alive()?;
        self.request_may_commit = self.wire.status() != Status::Idle && sql::may_commit(sql);
        self.wire
            .start(request, |out| frontend::query(sql, out))
            .map_err(Error::other)
    }

    /// Prepares the statement of a `Stmt`, and returns how many parameters it has.
    pub(super) async fn prepare_held(&mut self, id: StmtId, sql: &str) -> Result<usize> {
        if is_copy(sql) && sql.to_ascii_lowercase().contains("stdin") {
            return Err(Error::Unsupported(COPY_IN_ADVICE.to_owned()));
        }
        let mut statement = Statement::new(sql);
        statement.id = Some(id);
        Ok(self.describe(statement).await?.params.len())
    }

    /// Sends a statement with its arguments, and reads the answer as far as the first run's rows.
    pub(super) async fn start(
        &mut self,
        statement: Statement<'_>,
        runs: Runs<'_>,
    ) -> Result<Arc<Shape>> {
        runs.iter().try_for_each(|args| types::check_args(args))?;
        if let Some(prepared) = self.statements.get(statement) {
            match self.bind(statement.sql, Some(&prepared), runs).await {
                // It failed before it ran, so a second try is safe where no transaction has failed.
                Err(error) if may_be_stale(&error) => {
                    self.statements.evict(statement, self.wire.outbox());
                    if self.wire.status() == Status::Failed {
                        return Err(error);
                    }
                }
                started => return started,
            }
        }
        Box::pin(self.start_anew(statement, runs)).await
    }

    async fn start_anew(&mut self, statement: Statement<'_>, runs: Runs<'_>) -> Result<Arc<Shape>> {
        let wants_types =
            self.statements.keeps(statement) || runs.iter().any(|args| types::needs_types(args));
        let prepared = if wants_types {
            Some(self.describe(statement).await?)
        } else {
            None
        };
        let started = self.bind(statement.sql, prepared.as_deref(), runs).await;
        started.map_err(|error| match error {
            Error::Database(error) if error.sql_state() == Some("26000") && wants_types => {
                let advice = "behind PgBouncer, add default_query_exec_mode=exec to the DSN";
                let display = format!("{error}: {advice}");
                error.with_display(display).into()
            }
            error => error,
        })
    }

    /// Asks for a statement's types, and keeps it prepared if the cache takes it.
    async fn describe(&mut self, statement: Statement<'_>) -> Result<Arc<Prepared>> {
        if !self.statements.keeps(statement) {
            return self
                .describe_as(String::new(), statement.sql)
                .await
                .map(Arc::new);
        }
        let name = self.statements.reserve_name(self.wire.outbox());
        let prepared = Arc::new(self.describe_as(name, statement.sql).await?);
        self.statements
            .keep(statement, Arc::clone(&prepared), self.wire.outbox());
        Ok(prepared)
    }

    pub(super) async fn describe_as(&mut self, name: String, sql: &str) -> Result<Prepared> {
        sql::check(sql)?;
        self.check_ready()?;
        self.request_may_commit = false;
        self.wire.start(Request::Extended, |out| {
            parse_and_describe(&name, sql, out).map(|()| frontend::sync(out))
        })?;
        let (mut params, mut shape) = Default::default();
        loop {
            let frame = self.receive().await.map_err(repeatable)?;
            match frame.tag {
                PARAMETER_DESCRIPTION_TAG => params = self.param_types(frame).collect(),
                ROW_DESCRIPTION_TAG => shape = self.parse_shape(frame, Format::Binary)?,
                READY_FOR_QUERY_TAG => break,
                _ => {}
            }
        }
        Ok(Prepared {
            name,
            params,
            shape,
        })
    }

    /// Sends a Bind and an Execute for each run. If this fails, none has begun, unless the error
    /// says that the outcome is unknown.
    async fn bind(
        &mut self,
        sql: &str,
        prepared: Option<&Prepared>,
        runs: Runs<'_>,
    ) -> Result<Arc<Shape>> {
        self.check_ready()?;
        self.request_may_commit = self.wire.status() != Status::Idle && sql::may_commit(sql);
        let types = prepared.map(|prepared| &*prepared.params);
        let named = prepared.filter(|prepared| !prepared.name.is_empty());
        let (name, formats) =
            named.map_or(("", &[][..]), |named| (&named.name, &named.shape.formats));
        self.wire.start(Request::Extended, |out| {
            if named.is_none() {
                sql::check(sql)?;
                parse_and_describe("", sql, out)?;
            }
            for args in runs {
                types::bind(out, name, types, args, formats)?;
                frontend::execute("", 0, out).map_err(Error::other)?;
            }
            frontend::sync(out);
            Ok::<_, Error>(())
        })?;

        let mut shape = named.map(|named| Arc::clone(&named.shape));
        let mut miscount = None;
        loop {
            let frame = match self.receive().await {
                Ok(frame) => frame,
                Err(error) if was_terminated(&error) => return Err(Error::BadConn),
                Err(error @ Error::Database(_)) => return Err(miscount.unwrap_or(error)),
                Err(error) => return Err(error),
            };
            match frame.tag {
                BIND_COMPLETE_TAG => return Ok(shape.unwrap_or_default()),
                ROW_DESCRIPTION_TAG if named.is_none() => {
                    shape = Some(self.parse_shape(frame, Format::Text)?)
                }
                PARAMETER_DESCRIPTION_TAG => {
                    let (expected, got) = (self.param_types(frame).len(), runs[0].len());
                    miscount = (expected != got).then_some(Error::ArgCount { expected, got });
                }
                READY_FOR_QUERY_TAG => return Err(self.lost(malformed("ReadyForQuery"))),
                _ => {}
            }
        }
    }

    /// Goes by the message's length, because its count wraps around past 65,535.
    fn param_types(&self, frame: Frame) -> impl ExactSizeIterator<Item = u32> {
        let (types, _) = self
            .wire
            .body(frame)
            .get(2..)
            .unwrap_or_default()
            .as_chunks();
        types.iter().copied().map(u32::from_be_bytes)
    }

    pub(super) fn parse_shape(&mut self, frame: Frame, preferred: Format) -> Result<Arc<Shape>> {
        let shape = Shape::parse(self.wire.body(frame), preferred);
        shape
            .map(Arc::new)
            .ok_or_else(|| self.lost(malformed("RowDescription")))
    }
}

fn parse_and_describe(name: &str, sql: &str, out: &mut BytesMut) -> Result<()> {
    frontend::parse(name, sql, [], out).map_err(Error::other)?;
    frontend::describe(b'S', name, out).map_err(Error::other)
}

/// Whether a schema change since the statement was prepared could be the cause: other result
/// columns (0A), a statement that is gone (26), or parameter types that no longer fit (22, 42) or
/// exist (XX).
fn may_be_stale(error: &Error) -> bool {
    matches!(error, Error::Arg { .. })
        || matches!(error, Error::Database(_))
            && matches!(
                sql_state(error).get(..2),
                Some("0A" | "26" | "22" | "42" | "XX")
            )
}
