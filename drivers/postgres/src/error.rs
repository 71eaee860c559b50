//! Errors from the server.

use std::io;

use futures_util::FutureExt;
use sql_core::{DatabaseError, Error, ErrorKind};
use tokio_postgres::NoTls;
use tokio_postgres::error::{DbError, ErrorPosition};

/// Parses a whole ErrorResponse message.
///
/// tokio-postgres has no constructor for its error, which callers reach through `source()`. It
/// does build one when the message answers a login, so it is given just that, from memory.
pub(crate) fn parse(message: &[u8]) -> io::Result<DatabaseError> {
    let stream = tokio::io::join(message, tokio::io::sink());
    let mut config = tokio_postgres::Config::new();
    let login = config.user("").connect_raw(stream, NoTls);
    // Unconstrained, or a task that has used up its budget would find the stream not ready.
    match tokio::task::coop::unconstrained(login).now_or_never() {
        Some(Err(error)) => convert(error).map_err(io::Error::other),
        _ => Err(malformed("error")),
    }
}

/// Converts an error that the server sent, and gives any other back.
pub(crate) fn convert(
    error: tokio_postgres::Error,
) -> Result<DatabaseError, tokio_postgres::Error> {
    let Some(server) = error.as_db_error() else {
        return Err(error);
    };
    let (code, message) = (server.code().code(), server.message());
    let mut converted = DatabaseError::new(kind(code), message)
        .with_display(format!(
            "{}: {message} (SQLSTATE {code})",
            server.severity()
        ))
        .with_code(code)
        .with_sql_state(code);
    for (name, value) in fields(server) {
        converted = converted.with_field(name, value);
    }
    Ok(converted.with_source(error))
}

fn kind(code: &str) -> ErrorKind {
    match code {
        "23505" => ErrorKind::Unique,
        "23503" => ErrorKind::ForeignKey,
        "23502" => ErrorKind::NotNull,
        "23514" => ErrorKind::Check,
        "40P01" => ErrorKind::Deadlock,
        "40001" => ErrorKind::Serialization,
        "55P03" => ErrorKind::Busy,
        _ => ErrorKind::Other,
    }
}

fn fields(error: &DbError) -> impl Iterator<Item = (&'static str, String)> {
    let (position, internal_position, internal_query) = match error.position() {
        Some(ErrorPosition::Original(position)) => (Some(*position), None, None),
        Some(ErrorPosition::Internal { position, query }) => {
            (None, Some(*position), Some(&**query))
        }
        None => (None, None, None),
    };
    // The plain severity is translated where the server speaks another language.
    let severity = error.parsed_severity().map(|severity| severity.to_string());
    let text = |value: Option<&str>| value.map(str::to_owned);
    let number = |value: Option<u32>| value.map(|value| value.to_string());
    [
        (
            "severity",
            severity.or_else(|| text(Some(error.severity()))),
        ),
        ("condition", text(condition(error.code().code()))),
        ("detail", text(error.detail())),
        ("hint", text(error.hint())),
        ("position", number(position)),
        ("internal_position", number(internal_position)),
        ("internal_query", text(internal_query)),
        ("where", text(error.where_())),
        ("schema", text(error.schema())),
        ("table", text(error.table())),
        ("column", text(error.column())),
        ("data_type", text(error.datatype())),
        ("constraint", text(error.constraint())),
        ("file", text(error.file())),
        ("line", number(error.line())),
        ("routine", text(error.routine())),
    ]
    .into_iter()
    .filter_map(|(name, value)| Some((name, value?)))
}

fn condition(code: &str) -> Option<&'static str> {
    let mut lines = include_str!("conditions.txt").lines().skip(1);
    lines.find_map(|line| line.strip_prefix(code)?.strip_prefix(' '))
}

/// Whether the server ends the session after this error.
pub(crate) fn is_fatal(error: &DatabaseError) -> bool {
    matches!(error.field("severity"), Some("FATAL" | "PANIC"))
}

/// The SQLSTATE of an error from the server, and otherwise `""`.
pub(crate) fn sql_state(error: &Error) -> &str {
    let state = error.database().and_then(DatabaseError::sql_state);
    state.unwrap_or_default()
}

/// For a request that does no harm when it is repeated: a lost answer may be retried.
pub(crate) fn repeatable(error: Error) -> Error {
    match error {
        Error::OutcomeUnknown(_) => Error::BadConn,
        error => error,
    }
}

/// The peer broke the protocol.
#[cold]
pub(crate) fn malformed(what: &str) -> io::Error {
    let message = format!("the server sent a malformed or unexpected {what} message");
    io::Error::new(io::ErrorKind::InvalidData, message)
}

/// A DSN or a configuration is wrong.
pub(crate) fn config(message: impl std::fmt::Display) -> Error {
    Error::Config(format!("postgres: {message}"))
}
