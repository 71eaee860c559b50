//! Trying servers in order without waiting for ever on a silent one.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use sql_core::{Error, Result};
use tokio::time::timeout;

use crate::error::sql_state;

/// How long an attempt runs alone before the next starts beside it.
const HEAD_START: Duration = Duration::from_secs(1);

/// What an attempt found.
pub(super) enum Found<T> {
    Wanted(T),
    /// Usable only if no attempt finds better.
    Fallback(T),
}

/// Runs `attempts` in order, and returns the first that is wanted. The next starts when one fails
/// or has had its head start.
pub(super) async fn race<T, F>(attempts: Vec<F>) -> Result<Found<T>>
where
    F: Future<Output = Result<Found<T>>>,
{
    let mut waiting = attempts.into_iter();
    let mut running = FuturesUnordered::new();
    let mut fallback = None;
    let mut errors = Vec::new();
    loop {
        running.extend(waiting.next());
        match timeout(HEAD_START, running.next()).await {
            Ok(Some(Ok(Found::Wanted(found)))) => return Ok(Found::Wanted(found)),
            Ok(Some(Ok(Found::Fallback(found)))) => _ = fallback.get_or_insert(found),
            // Trying a wrong password on every other server would only hide the cause.
            Ok(Some(Err(error))) if sql_state(&error) == "28P01" && fallback.is_none() => {
                return Err(error);
            }
            Ok(Some(Err(error))) => errors.push(error),
            Ok(None) => break,
            Err(_) if waiting.len() == 0 && fallback.is_some() => break,
            Err(_) => {}
        }
    }
    fallback.map(Found::Fallback).ok_or_else(|| combine(errors))
}

/// One error that tells of every attempt, and keeps the code of the first that a server sent.
fn combine(mut errors: Vec<Error>) -> Error {
    if errors.len() == 1 {
        return errors.remove(0);
    }
    let mut messages: Vec<_> = errors.iter().map(Error::to_string).collect();
    messages.dedup();
    let message = messages.join("; ");
    match errors.iter().find_map(Error::database) {
        Some(error) => error.clone().with_display(message).into(),
        None => Error::other(message),
    }
}
