//! The way to one server: its socket, TLS on top, and cancel requests.

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use bytes::BytesMut;
use postgres_protocol::message::frontend;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::Tls;
use crate::Config;
use crate::wire::{Socket, Stream, Wire};

pub(super) const NOT_POSTGRES: &str = "the peer does not speak PostgreSQL's protocol";
/// How long the socket of a cancel request stays open if the server does not close it.
const CANCEL_LINGER: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(super) enum Address {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

pub(super) struct Route {
    pub(super) address: Address,
    pub(super) host_name: String,
    pub(super) tls: Option<Tls>,
}

impl Route {
    pub(super) async fn dial(&self, config: &Config) -> io::Result<Stream> {
        match &self.address {
            Address::Tcp(address) => {
                let socket = TcpStream::connect(address).await?;
                tune(&socket, config)?;
                Ok(Stream::Tcp(Socket::new(socket)))
            }
            #[cfg(unix)]
            Address::Unix(path) => Ok(Stream::Unix(Socket::new(
                tokio::net::UnixStream::connect(path).await?,
            ))),
            #[cfg(not(unix))]
            Address::Unix(path) => Err(io::Error::other(format!("{path:?} needs Unix sockets"))),
        }
    }

    /// Adds TLS if the route has it. The stream stays plain if the server has none and `sslmode`
    /// allows that.
    pub(super) async fn secure(&self, stream: Stream, config: &Config) -> io::Result<Stream> {
        let (tls, mut socket) = match (&self.tls, stream) {
            (Some(tls), Stream::Tcp(socket)) => (tls, socket),
            (_, stream) => return Ok(stream),
        };
        if !config.tls.direct {
            let mut request = BytesMut::new();
            frontend::ssl_request(&mut request);
            socket.write_all(&request).await?;
            // One byte only: anything after it must go through the handshake.
            match socket.read_u8().await? {
                b'S' => {}
                b'N' if !config.tls.mode.is_required() => return Ok(Stream::Tcp(socket)),
                b'N' => {
                    return Err(io::Error::other(
                        "SSL is not enabled on the server, and sslmode requires it",
                    ));
                }
                b'E' => {
                    return Err(io::Error::other(
                        "the server refused the connection before TLS began",
                    ));
                }
                _ => return Err(io::Error::other(NOT_POSTGRES)),
            }
        }
        tls.handshake(&self.host_name, socket).await
    }
}

fn tune(socket: &TcpStream, config: &Config) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let socket = SockRef::from(socket);
    if let Some(keepalive) = config.keepalive {
        let mut probes = TcpKeepalive::new().with_time(keepalive.idle);
        if let Some(interval) = keepalive.interval {
            probes = probes.with_interval(interval);
        }
        if let Some(count) = keepalive.count {
            probes = probes.with_retries(count);
        }
        socket.set_tcp_keepalive(&probes)?;
    }
    #[cfg(target_os = "linux")]
    if config.tcp_user_timeout.is_some() {
        socket.set_tcp_user_timeout(config.tcp_user_timeout)?;
    }
    Ok(())
}

/// What names a session in a cancel request.
#[derive(Clone, Copy)]
pub(super) struct BackendKey {
    pub(super) process_id: i32,
    pub(super) secret: i32,
}

/// Asks the server to stop what one session is running.
pub(crate) struct Canceller {
    /// The address that the session uses, since its host name may lead to several servers.
    pub(super) route: Route,
    pub(super) key: Option<BackendKey>,
}

impl Canceller {
    /// `Ok` means that the request has been acted on, and so cannot hit a later statement.
    pub(crate) async fn cancel(&self, config: &Config) -> io::Result<()> {
        let key = self
            .key
            .ok_or_else(|| io::Error::other("the server gave no key for cancelling"))?;
        let socket = self.route.dial(config).await?;
        let mut wire = Wire::new(self.route.secure(socket, config).await?);
        frontend::cancel_request(key.process_id, key.secret, wire.outbox());
        // PgBouncer 1.18 crashes if the socket closes, even half, while it passes the request on.
        // So the exchange has a task of its own, which outlives a caller that gives up.
        tokio::spawn(timeout(CANCEL_LINGER, send_until_hang_up(wire))).await??
    }
}

/// The server's only answer to a cancel request is to hang up.
async fn send_until_hang_up(mut wire: Wire) -> io::Result<()> {
    wire.send().await?;
    match poll_fn(|cx| wire.poll_receive(cx)).await {
        Err(end) if end.kind() == io::ErrorKind::UnexpectedEof => Ok(()),
        Err(error) => Err(error),
        Ok(()) => Err(io::Error::other("the server refused the cancel request")),
    }
}
