//! The login, which tokio-postgres runs through a tap on the wire.
//!
//! The tap puts its own start-up message in place of the library's, which cannot carry run-time
//! parameters except in `options`, where PgBouncer refuses them. It also enforces `require_auth`
//! and keeps the key for cancel requests. The wire outlives the library's client.

use std::error::Error as _;
use std::future::{Ready, poll_fn, ready};
use std::io;
use std::pin::Pin;
use std::task::{self, Context, Poll};

use bytes::{Buf, BytesMut};
use postgres_protocol::message::backend::{
    AUTHENTICATION_TAG, BACKEND_KEY_DATA_TAG, ERROR_RESPONSE_TAG,
};
use postgres_protocol::message::frontend;
use sql_core::BoxError;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_postgres::config as library;
use tokio_postgres::tls::{self, TlsConnect, TlsStream};

use super::route::{BackendKey, NOT_POSTGRES};
use crate::wire::{Body, Frame, Request, Stream, Wire};
use crate::{AuthMethod, ChannelBinding, Config, error};

/// Sends the start-up message and waits for the answer to begin. Only then is a TLS 1.3 handshake
/// known to have worked, since the server judges a client certificate after the client is done.
pub(super) async fn greet(stream: Stream, config: &Config) -> io::Result<Wire> {
    let mut wire = Wire::new(stream);
    let login = [
        ("user", &*config.user),
        ("database", config.database()),
        ("client_encoding", "UTF8"),
    ];
    let params = config.params.iter().map(|(key, value)| (&**key, &**value));
    wire.start(Request::Simple, |out| {
        frontend::startup_message(login.into_iter().chain(params), out)
    })?;
    poll_fn(|cx| wire.poll_exchange(cx)).await?;
    match wire.next_tag() {
        Some(AUTHENTICATION_TAG | ERROR_RESPONSE_TAG) => Ok(wire),
        _ => Err(io::Error::other(NOT_POSTGRES)),
    }
}

/// Follows [`greet`]. An error from the server is a [`DatabaseError`](sql_core::DatabaseError).
pub(super) async fn log_in(
    wire: &mut Wire,
    config: &Config,
    password: Option<&str>,
) -> Result<Option<BackendKey>, BoxError> {
    let mut client = tokio_postgres::Config::new();
    // These two make the library take the stream as it is, and ask it for the channel binding.
    client
        .ssl_mode(library::SslMode::Require)
        .ssl_negotiation(library::SslNegotiation::Direct);
    client
        .user(&config.user)
        .password(password.unwrap_or_default());
    client.channel_binding(match config.tls.channel_binding {
        ChannelBinding::Disable => library::ChannelBinding::Disable,
        ChannelBinding::Prefer => library::ChannelBinding::Prefer,
        ChannelBinding::Require => library::ChannelBinding::Require,
    });
    let mut tap = Tap {
        wire,
        config,
        has_password: password.is_some(),
        dropped_startup: false,
        saw_method: false,
        unread: BytesMut::new(),
        key: None,
    };
    match client.connect_raw(&mut tap, AlreadySecured).await.map(drop) {
        Ok(()) => Ok(tap.key),
        Err(failure) => Err(match error::convert(failure) {
            Ok(refusal) => refusal.into(),
            // The library's own text names only the kind of failure.
            Err(failure) if failure.source().is_some() => {
                failure.into_source().expect("it has a source")
            }
            Err(failure) => failure.into(),
        }),
    }
}

struct Tap<'a> {
    wire: &'a mut Wire,
    config: &'a Config,
    has_password: bool,
    dropped_startup: bool,
    saw_method: bool,
    /// The rest of the one message that the library is reading.
    unread: BytesMut,
    key: Option<BackendKey>,
}

impl Tap<'_> {
    fn inspect(&mut self, frame: Frame) -> io::Result<()> {
        let mut body = Body(self.wire.body(frame));
        match frame.tag {
            BACKEND_KEY_DATA_TAG => {
                let key = body.i32().zip(body.i32());
                self.key = key.map(|(process_id, secret)| BackendKey { process_id, secret });
            }
            AUTHENTICATION_TAG if !self.saw_method => {
                self.saw_method = true;
                self.check_method(body.i32()).map_err(io::Error::other)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn check_method(&self, code: Option<i32>) -> Result<(), String> {
        let method = match code {
            Some(0) => AuthMethod::None,
            Some(3) => AuthMethod::Password,
            Some(5) => AuthMethod::Md5,
            Some(10) => AuthMethod::ScramSha256,
            _ => {
                return Err(
                    "the server asks for a login method such as GSSAPI, which is not supported"
                        .into(),
                );
            }
        };
        if self
            .config
            .require_auth
            .as_ref()
            .is_some_and(|allowed| !allowed.contains(&method))
        {
            return Err(format!(
                "require_auth does not allow the server's login method, {method:?}"
            ));
        }
        if method != AuthMethod::None && !self.has_password {
            return Err(format!(
                "the server asks for a password, and neither the DSN, PGPASSWORD nor the password \
                 file has one for user {:?}",
                self.config.user
            ));
        }
        Ok(())
    }
}

impl AsyncRead for Tap<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let tap = &mut *self;
        if tap.unread.is_empty() {
            let frame = task::ready!(tap.wire.poll_next(cx))?;
            tap.inspect(frame)?;
            tap.unread.extend_from_slice(tap.wire.message(frame));
        }
        let count = tap.unread.len().min(buf.remaining());
        buf.put_slice(&tap.unread[..count]);
        tap.unread.advance(count);
        Poll::Ready(Ok(()))
    }
}

/// Writes are only queued: the read that follows each one sends it.
impl AsyncWrite for Tap<'_> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if self.dropped_startup {
            self.wire.outbox().extend_from_slice(bytes);
        } else if Body(bytes).u32().map(|length| length as usize) != Some(bytes.len()) {
            let problem = "tokio-postgres did not begin with one start-up message";
            return Poll::Ready(Err(io::Error::other(problem)));
        }
        self.dropped_startup = true;
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

impl TlsStream for &mut Tap<'_> {
    fn channel_binding(&self) -> tls::ChannelBinding {
        self.wire.stream().channel_binding()
    }
}

struct AlreadySecured;

impl<S: TlsStream + Unpin> TlsConnect<S> for AlreadySecured {
    type Stream = S;
    type Error = io::Error;
    type Future = Ready<io::Result<S>>;

    fn connect(self, stream: S) -> Self::Future {
        ready(Ok(stream))
    }
}
