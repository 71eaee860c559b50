//! Opening, showing and searching accounts.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use sql_core::{DB, FromRow, args};

use crate::error::ApiError;

pub(crate) const MAX_CENTS: i64 = 1_000_000_000;
const MAX_TEXT: usize = 200;
const MAX_PAGE: usize = 100;

#[derive(FromRow, Serialize)]
pub(crate) struct Account {
    id: i64,
    email: String,
    name: String,
    cents: i64,
}

#[derive(Deserialize)]
pub(crate) struct NewAccount {
    email: String,
    name: String,
    #[serde(default)]
    cents: i64,
}

pub(crate) async fn create(
    State(db): State<DB>,
    Json(new): Json<NewAccount>,
) -> Result<(StatusCode, Json<Account>), ApiError> {
    let NewAccount { email, name, cents } = new;
    // MySQL compares text without case and the others with, so one case is stored.
    let email = email.to_lowercase();
    check_text(&email)?;
    check_text(&name)?;
    if !(0..=MAX_CENTS).contains(&cents) {
        return Err(ApiError::Invalid("cents is out of range"));
    }

    let insert = "insert into accounts (email, name, cents) values (?, ?, ?)";
    let args = (&email, &name, cents);
    let id = match db.dialect().system {
        "mysql" => db.exec(insert, args).await?.last_insert_id()?,
        _ => {
            db.query_row(&format!("{insert} returning id"), args)
                .scan()
                .await?
        }
    };
    Ok((
        StatusCode::CREATED,
        Json(Account {
            id,
            email,
            name,
            cents,
        }),
    ))
}

pub(crate) async fn show(
    State(db): State<DB>,
    Path(id): Path<i64>,
) -> Result<Json<Account>, ApiError> {
    let sql = "select id, email, name, cents from accounts where id = ?";
    Ok(Json(db.query_row(sql, (id,)).scan().await?))
}

#[derive(Deserialize)]
pub(crate) struct Search {
    /// Part of the name.
    name: Option<String>,
    min_cents: Option<i64>,
    /// The `next` of the page before.
    #[serde(default)]
    after: i64,
    limit: Option<usize>,
}

#[derive(Serialize)]
pub(crate) struct Page {
    accounts: Vec<Account>,
    next: Option<i64>,
}

pub(crate) async fn search(
    State(db): State<DB>,
    Query(search): Query<Search>,
) -> Result<Json<Page>, ApiError> {
    let mut sql = String::from("select id, email, name, cents from accounts where id > ?");
    let mut args = args![search.after];
    if let Some(name) = search.name.filter(|name| !name.is_empty()) {
        check_text(&name)?;
        let literal = name
            .replace('!', "!!")
            .replace('%', "!%")
            .replace('_', "!_");
        sql += " and lower(name) like lower(?) escape '!'";
        args.push(format!("%{literal}%"));
    }
    if let Some(min_cents) = search.min_cents {
        sql += " and cents >= ?";
        args.push(min_cents);
    }
    // One row more than the page shows whether another page follows.
    let limit = search.limit.unwrap_or(20).clamp(1, MAX_PAGE);
    sql += " order by id limit ?";
    args.push(limit + 1);

    let mut accounts: Vec<Account> = db.query_all(&sql, args).await?;
    let next = (accounts.len() > limit).then(|| accounts[limit - 1].id);
    accounts.truncate(limit);
    Ok(Json(Page { accounts, next }))
}

fn check_text(text: &str) -> Result<(), ApiError> {
    if (1..=MAX_TEXT).contains(&text.chars().count()) && !text.contains(char::is_control) {
        return Ok(());
    }
    Err(ApiError::Invalid(
        "text must have 1 to 200 printable characters",
    ))
}
