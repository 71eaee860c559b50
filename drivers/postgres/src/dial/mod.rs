//! Finding a server that suits the configuration, and logging in to it.

mod login;
mod race;
mod route;
#[cfg(test)]
mod tests;
#[cfg_attr(not(feature = "tls"), path = "no_tls.rs")]
mod tls;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use sql_core::driver::Batch;
use sql_core::{BoxError, Error, Result};
use tokio::time::timeout;

use self::race::{Found, race};
pub(crate) use self::route::Canceller;
use self::route::{Address, Route};
pub(crate) use self::tls::Tls;
use crate::config::passfile;
use crate::conn::Connection;
use crate::error::sql_state;
use crate::wire::{Stream, Wire};
use crate::{Config, Host, SslMode, TargetSessionAttrs};

#[derive(Debug, thiserror::Error)]
#[error("postgres: connecting to {host}: {source}")]
struct DialError {
    host: Host,
    source: BoxError,
}

pub(crate) async fn connect(config: Arc<Config>) -> Result<Connection> {
    let read_files = tokio::task::spawn_blocking(move || Dial::for_each_host(&config));
    let dials = read_files.await.map_err(Error::other)??;
    let (Found::Wanted(conn) | Found::Fallback(conn)) =
        race(dials.iter().map(Dial::run).collect()).await?;
    Ok(conn)
}

/// What it takes to log in to one host.
struct Dial {
    config: Arc<Config>,
    host: Host,
    password: Option<String>,
    tls: Option<Tls>,
}

impl Dial {
    /// Blocks on the password file and the certificates.
    fn for_each_host(config: &Arc<Config>) -> Result<Vec<Self>> {
        let tls = Tls::load(config)?;
        let mut hosts = config.hosts.clone();
        if config.load_balance_hosts {
            fastrand::shuffle(&mut hosts);
        }
        let dial = |host: Host| {
            let password = match &config.password {
                Some(password) => Some(password.clone()),
                None => passfile::lookup(config, &host)?,
            };
            let (config, tls) = (
                Arc::clone(config),
                tls.clone().filter(|_| !host.is_socket()),
            );
            Ok(Self {
                config,
                host,
                password,
                tls,
            })
        };
        hosts.into_iter().map(dial).collect()
    }

    async fn run(&self) -> Result<Found<Connection>> {
        let attempts = async {
            let addresses = self.addresses().await?;
            race(
                addresses
                    .iter()
                    .map(|address| self.attempt(address))
                    .collect(),
            )
            .await
        };
        let Some(limit) = self.config.connect_timeout else {
            return attempts.await;
        };
        let found = timeout(limit, attempts).await;
        found.map_err(|_| self.failed(format!("connect_timeout of {limit:?} passed")))?
    }

    async fn addresses(&self) -> Result<Vec<Address>> {
        let Host {
            name,
            port,
            address,
        } = &self.host;
        if self.host.is_socket() {
            return Ok(vec![Address::Unix(self.host.to_string().into())]);
        }
        if let Some(address) = address {
            return Ok(vec![Address::Tcp(SocketAddr::new(*address, *port))]);
        }
        let found = tokio::net::lookup_host((&**name, *port)).await;
        let mut addresses: Vec<_> = found
            .map_err(|cause| self.failed(cause))?
            .map(Address::Tcp)
            .collect();
        if self.config.load_balance_hosts {
            fastrand::shuffle(&mut addresses);
        }
        Ok(addresses)
    }

    async fn attempt(&self, address: &Address) -> Result<Found<Connection>> {
        let mut conn = self.log_in_as_sslmode_says(address).await?;
        let wanted = self.config.target_session_attrs;
        if wanted == TargetSessionAttrs::Any {
            return Ok(Found::Wanted(conn));
        }
        let (standby, read_only) = role(&mut conn).await.map_err(|cause| self.failed(cause))?;
        let problem = match wanted {
            TargetSessionAttrs::ReadWrite if read_only => "the session is read-only",
            TargetSessionAttrs::ReadOnly if !read_only => "the session is not read-only",
            TargetSessionAttrs::Primary if standby => "the server is a standby",
            TargetSessionAttrs::Standby if !standby => "the server is not a standby",
            TargetSessionAttrs::PreferStandby if !standby => return Ok(Found::Fallback(conn)),
            _ => return Ok(Found::Wanted(conn)),
        };
        conn.terminate().await?;
        Err(self.failed(format!("{problem}, against target_session_attrs")))
    }

    /// `allow` and `prefer` try the other way if the handshake fails or the server's rules refuse
    /// the first.
    async fn log_in_as_sslmode_says(&self, address: &Address) -> Result<Connection> {
        let route = |tls: Option<&Tls>| Route {
            address: address.clone(),
            host_name: self.host.name.clone(),
            tls: tls.cloned(),
        };
        let (plain, encrypted) = (route(None), route(self.tls.as_ref()));
        let (first, second) = match self.config.tls.mode {
            SslMode::Allow if self.tls.is_some() => (plain, Some(encrypted)),
            SslMode::Prefer if self.tls.is_some() => (encrypted, Some(plain)),
            _ => (encrypted, None),
        };
        let socket = first.dial(&self.config).await;
        let socket = socket.map_err(|cause| self.failed(cause))?;
        let refusal = match self.greet(&first, socket).await {
            Ok(wire) => {
                let server_lacks_tls = first.tls.is_some() && !wire.stream().is_encrypted();
                match self.log_in(first, wire).await {
                    Err(error) if sql_state(&error) == "28000" && !server_lacks_tls => error,
                    done => return done,
                }
            }
            Err(cause) => self.failed(cause),
        };
        let Some(second) = second else {
            return Err(refusal);
        };
        let greeted = async { self.greet(&second, second.dial(&self.config).await?).await };
        let Ok(wire) = greeted.await else {
            return Err(refusal);
        };
        match self.log_in(second, wire).await {
            Err(Error::Database(error)) if error.sql_state() == Some("28000") => {
                let both = format!("{refusal}; {error}");
                Err(error.with_display(both).into())
            }
            done => done,
        }
    }

    async fn greet(&self, route: &Route, socket: Stream) -> io::Result<Wire> {
        login::greet(route.secure(socket, &self.config).await?, &self.config).await
    }

    async fn log_in(&self, mut route: Route, mut wire: Wire) -> Result<Connection> {
        route.tls.take_if(|_| !wire.stream().is_encrypted());
        let key = login::log_in(&mut wire, &self.config, self.password.as_deref()).await;
        let key = key.map_err(|cause| match cause.downcast::<sql_core::DatabaseError>() {
            Ok(error) => Error::Database(*error),
            Err(cause) => self.failed(cause),
        })?;
        Ok(Connection::new(
            wire,
            Arc::clone(&self.config),
            Canceller { route, key },
        ))
    }

    fn failed(&self, cause: impl Into<BoxError>) -> Error {
        let (host, source) = (self.host.clone(), cause.into());
        Error::other(DialError { host, source })
    }
}

/// Whether the server is a standby, and whether the session is read-only. It asks, because a
/// pooler does not pass on what the server reports at login.
async fn role(conn: &mut Connection) -> Result<(bool, bool)> {
    let sql = "SELECT pg_catalog.pg_is_in_recovery(), \
               pg_catalog.current_setting('transaction_read_only') = 'on'";
    let mut batch = Batch::default();
    conn.query_script(sql, &mut batch).await?;
    let row = batch.row(0).ok_or(Error::NoRows)?;
    row.scan()
}
