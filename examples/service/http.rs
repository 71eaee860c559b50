//! Routes, deadlines, health, metrics and shutdown.

use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::{get, post};
use sql_core::prometheus::{Registry, TextEncoder};
use sql_core::{BoxError, DB, StatsCollector};
use tokio::net::TcpListener;

use crate::error::ApiError;
use crate::{accounts, transfers};

/// Serves until `stop`, lets the requests in flight end, and closes the pool.
pub(crate) async fn serve(
    listener: TcpListener,
    db: DB,
    deadline: Duration,
    stop: impl Future<Output = ()> + Send + 'static,
) -> Result<(), BoxError> {
    let registry = Registry::new();
    registry.register(Box::new(StatsCollector::new(&db, "bank")))?;

    let app = Router::new()
        .route("/accounts", post(accounts::create).get(accounts::search))
        .route("/accounts/{id}", get(accounts::show))
        .route("/transfers", post(transfers::create))
        .route("/healthz", get(health))
        .route("/metrics", get(metrics).with_state(registry))
        .layer(middleware::from_fn_with_state(deadline, within_deadline))
        .with_state(db.clone());
    axum::serve(listener, app)
        .with_graceful_shutdown(stop)
        .await?;
    Ok(db.shutdown(deadline).await?)
}

/// Dropping the handler cancels its statement and rolls back its transaction, so no handler needs
/// to know about the deadline.
async fn within_deadline(
    State(deadline): State<Duration>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let response = tokio::time::timeout(deadline, next.run(request)).await;
    response.map_err(|_| ApiError::TimedOut)
}

async fn health(State(db): State<DB>) -> Result<&'static str, ApiError> {
    db.ping().await.map_err(ApiError::Unavailable)?;
    Ok("ok\n")
}

async fn metrics(State(registry): State<Registry>) -> Result<String, ApiError> {
    let page = TextEncoder::new().encode_to_string(&registry.gather());
    page.map_err(|error| ApiError::Internal(error.into()))
}
