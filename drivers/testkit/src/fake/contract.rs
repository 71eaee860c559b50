//! What the `Conn` contract forbids its caller.

use sql_core::Error;

use super::Op;
use super::call::Request;
use super::session::Session;

/// Why `request` must not be made on `session` now, if it must not.
pub(super) fn breach(
    session: &Session,
    request: &Request<'_>,
    interleaves: bool,
) -> Option<String> {
    let op = request.op;
    if session.closed {
        return Some("after close".to_owned());
    }
    if op == Op::Close {
        return None;
    }
    if let Some(reason) = session.condemned {
        return Some(format!("after {reason}"));
    }
    if op == Op::Recover {
        return None;
    }
    if let Some(dropped) = session.unfinished {
        return Some(format!("after a dropped {dropped:?}"));
    }

    let reuses = matches!(op, Op::ResetSession | Op::ClearSession);
    let continues_cursor = matches!(op, Op::Fetch | Op::CloseCursor);
    let may_interleave = interleaves && !reuses && op != Op::CloseStmt;
    let cursor_is_open = request.cursor.map(|id| session.cursors.contains_key(&id));
    let prepared = request.stmt.map(|id| session.statements.get(&id));
    let reason = match (cursor_is_open, prepared) {
        _ if !(session.cursors.is_empty() || continues_cursor || may_interleave) => {
            "beside an open cursor"
        }
        _ if reuses && session.in_tx() => "inside a transaction, so one was pooled",
        _ if request.batch_has_rows => "with a batch that is not empty",
        (Some(false), _) if continues_cursor => "with an unknown cursor id",
        (Some(true), _) if op == Op::Query => "with a cursor id that is in use",
        (_, Some(Some(_))) if op == Op::Prepare => "with a statement id that is in use",
        _ if op == Op::CloseStmt
            && request
                .stmt
                .is_some_and(|id| session.doubtful.contains(&id)) =>
        {
            return None;
        }
        (_, Some(None)) if op != Op::Prepare => "with an unknown statement id",
        (_, Some(Some(sql))) if op != Op::CloseStmt && sql != request.sql => {
            "with the id of another statement"
        }
        _ => return None,
    };
    Some(reason.to_owned())
}

/// Why only `close` may follow this failure, if that is so.
pub(super) fn condemns(op: Op, error: &Error) -> Option<&'static str> {
    match (op, error) {
        (_, Error::BadConn) => Some("BadConn"),
        (_, Error::OutcomeUnknown(_)) => Some("OutcomeUnknown"),
        (Op::Recover, _) => Some("a failed recover"),
        (Op::ResetSession | Op::ClearSession, _) => Some("a failed session reset"),
        _ => None,
    }
}
