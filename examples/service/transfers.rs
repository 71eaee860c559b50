//! Moving money between accounts.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;
use sql_core::{DB, Retry, Tx, TxOptions, args};

use crate::accounts::MAX_CENTS;
use crate::error::ApiError;

#[derive(Clone, Copy, Deserialize)]
pub(crate) struct Transfer {
    from: i64,
    to: i64,
    cents: i64,
}

pub(crate) async fn create(
    State(db): State<DB>,
    Json(transfer): Json<Transfer>,
) -> Result<StatusCode, ApiError> {
    let Transfer { from, to, cents } = transfer;
    if from == to || !(1..=MAX_CENTS).contains(&cents) {
        return Err(ApiError::Invalid(
            "a transfer needs two accounts and an amount in range",
        ));
    }
    // Rows are locked in the order of their ids, so that opposite transfers cannot deadlock.
    let mut changes = [(from, -cents), (to, cents)];
    changes.sort_unstable();

    db.transaction_retrying(TxOptions::new(), Retry::new(), async |tx| {
        for (id, change) in changes {
            adjust(tx, id, change).await?;
        }
        let sql = "insert into transfers (source, target, cents) values (?, ?, ?)";
        tx.exec(sql, (from, to, cents)).await?;
        Ok(StatusCode::CREATED)
    })
    .await
}

async fn adjust(tx: &Tx, id: i64, change: i64) -> Result<(), ApiError> {
    let sql = "update accounts set cents = cents + :change where id = :id and cents + :change >= 0";
    if tx
        .exec(sql, args![id = id, change = change])
        .await?
        .rows_affected()?
        == 1
    {
        return Ok(());
    }
    // No row here is a 404.
    tx.query_row("select id from accounts where id = ?", (id,))
        .scan::<i64>()
        .await?;
    Err(ApiError::Invalid("insufficient funds"))
}
