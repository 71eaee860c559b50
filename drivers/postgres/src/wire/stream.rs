//! The byte stream under a connection.

use std::io::{self, Read};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_postgres::tls::{ChannelBinding, TlsStream};

/// The most that one TLS record holds.
const TLS_RECORD: usize = 16 * 1024;

pub(crate) trait Encrypted: TlsStream + Send + Sync + Unpin {}

impl<T: TlsStream + Send + Sync + Unpin> Encrypted for T {}

pub(crate) enum Stream {
    Tcp(Socket<TcpStream>),
    #[cfg(unix)]
    Unix(Socket<tokio::net::UnixStream>),
    #[cfg_attr(not(feature = "tls"), allow(dead_code))]
    Tls(Box<dyn Encrypted>, Probe),
}

macro_rules! each_stream {
    ($stream:expr, $inner:ident => $body:expr) => {
        match $stream {
            Stream::Tcp($inner) => $body,
            #[cfg(unix)]
            Stream::Unix($inner) => $body,
            Stream::Tls($inner, _) => $body,
        }
    };
}

impl Stream {
    pub(crate) fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        into: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let mut buf = ReadBuf::new(into);
        let read = each_stream!(self, inner => Pin::new(inner).poll_read(cx, &mut buf));
        read.map_ok(|()| buf.filled().len())
    }

    /// After an error, none of `bytes` can have reached the server.
    pub(crate) fn poll_write(
        &mut self,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        // rustls may send some records and fail on a later one, so it gets one at a time.
        let limit = if self.is_encrypted() {
            TLS_RECORD
        } else {
            usize::MAX
        };
        let bytes = &bytes[..bytes.len().min(limit)];
        each_stream!(self, inner => Pin::new(inner).poll_write(cx, bytes))
    }

    pub(crate) fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        each_stream!(self, inner => Pin::new(inner).poll_flush(cx))
    }

    pub(crate) fn is_encrypted(&self) -> bool {
        matches!(self, Self::Tls(..))
    }

    pub(crate) fn channel_binding(&self) -> ChannelBinding {
        match self {
            Self::Tls(stream, _) => stream.channel_binding(),
            _ => ChannelBinding::none(),
        }
    }

    pub(crate) fn probe(&self) -> &Probe {
        match self {
            Self::Tcp(socket) => &socket.probe,
            #[cfg(unix)]
            Self::Unix(socket) => &socket.probe,
            Self::Tls(_, probe) => probe,
        }
    }
}

/// Makes a socket's next read ask the kernel, even if the runtime has seen nothing arrive. It is
/// shared because TLS hides the socket.
#[derive(Clone, Default)]
pub(crate) struct Probe(Arc<AtomicBool>);

impl Probe {
    pub(crate) fn arm(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    fn take(&self) -> bool {
        self.0.load(Ordering::Relaxed) && self.0.swap(false, Ordering::Relaxed)
    }
}

pub(crate) struct Socket<S> {
    inner: S,
    pub(crate) probe: Probe,
}

impl<S> Socket<S> {
    pub(crate) fn new(inner: S) -> Self {
        let probe = Probe::default();
        Self { inner, probe }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Socket<S>
where
    for<'a> SockRef<'a>: From<&'a S>,
{
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.probe.take() {
            match (&*SockRef::from(&self.inner)).read(buf.initialize_unfilled()) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                read => return Poll::Ready(read.map(|count| buf.advance(count))),
            }
        }
        Pin::new(&mut self.inner).poll_read(cx, buf)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Socket<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.inner).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_shutdown(cx)
    }
}
