//! From the database's errors to HTTP's.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;
use sql_core::{BoxError, Error, ErrorKind};

#[derive(Debug)]
pub(crate) enum ApiError {
    Invalid(&'static str),
    NotFound,
    EmailTaken,
    TimedOut,
    Unavailable(Error),
    Internal(BoxError),
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        match error {
            Error::NoRows => Self::NotFound,
            Error::AcquireTimeout(_) | Error::DialTimeout(_) | Error::DBClosed => {
                Self::Unavailable(error)
            }
            _ if error.kind() == Some(ErrorKind::Unique) => Self::EmailTaken,
            _ => Self::Internal(error.into()),
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let (status, message) = match self {
            Self::Invalid(reason) => (StatusCode::UNPROCESSABLE_ENTITY, reason),
            Self::NotFound => (StatusCode::NOT_FOUND, "no such account"),
            Self::EmailTaken => (StatusCode::CONFLICT, "that email has an account"),
            Self::TimedOut => (StatusCode::GATEWAY_TIMEOUT, "the request took too long"),
            Self::Unavailable(error) => {
                eprintln!("{error}");
                (
                    StatusCode::SERVICE_UNAVAILABLE,
                    "the database is unavailable",
                )
            }
            Self::Internal(error) => {
                eprintln!("{error}");
                (StatusCode::INTERNAL_SERVER_ERROR, "internal error")
            }
        };
        (status, Json(json!({ "error": message }))).into_response()
    }
}
