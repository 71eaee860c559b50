//! A loopback TCP proxy that misbehaves on request, for testing how a driver meets network faults.
//!
//! A *link* is one client connection. What the client sends is a *request*, and what the server
//! sends is a *reply*.
//!
//! ```no_run
//! use sql_testkit::proxy::{Fault, Proxy};
//!
//! # async fn example(server: std::net::SocketAddr) -> std::io::Result<()> {
//! let proxy = Proxy::start(server)?;
//! // Point the driver at `proxy.addr()`, with TLS off so that the proxy can read requests.
//! proxy.on_request("COMMIT", Fault::LoseReply);
//! # Ok(())
//! # }
//! ```

mod link;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::sync::{oneshot, watch};

/// A proxy in front of one server. Dropping it cuts every link.
///
/// It runs on a thread of its own, so it outlives a test's runtime and ignores a paused clock.
#[derive(Debug)]
pub struct Proxy {
    addr: SocketAddr,
    shared: Arc<Shared>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

/// What [`Proxy::on_request`] does to the link that carries the request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// Cuts the link instead of forwarding the request.
    LoseRequest,
    /// Forwards the request, waits for the server to answer, and cuts the link instead of
    /// forwarding the reply.
    LoseReply,
    /// Forwards the request, and holds replies back until [`Proxy::resume`].
    HoldReply,
}

/// What a [`Proxy`] has seen since it started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Links accepted, including those held back.
    pub links: u64,
    /// Links that have not ended. A silent or held link does not notice that a peer has left.
    pub open_links: u64,
    /// Times that a reply followed a request on the same link.
    pub round_trips: u64,
    /// Faults of [`Proxy::on_request`] that have struck. One that concerns a reply strikes when
    /// that reply arrives.
    pub faults: u64,
}

/// Links are numbered from 0, so "the links that exist now" is "those below the present count".
#[derive(Debug)]
struct Rules {
    target: SocketAddr,
    reply_delay: Duration,
    cut_below: u64,
    silent_below: u64,
    held_from: Option<u64>,
    held_replies: BTreeSet<u64>,
    trap: Option<(Vec<u8>, Fault)>,
    reply_budget: Option<usize>,
}

/// Three channels, so that traffic on one link wakes no other.
#[derive(Debug)]
struct Shared {
    rules: watch::Sender<Rules>,
    counts: watch::Sender<Counts>,
    open: watch::Sender<BTreeSet<u64>>,
}

impl Proxy {
    /// Listens on a free port of 127.0.0.1 and forwards each link to `target`.
    pub fn start(target: SocketAddr) -> io::Result<Self> {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let addr = listener.local_addr()?;
        let shared = Arc::new(Shared {
            rules: watch::Sender::new(Rules {
                target,
                reply_delay: Duration::ZERO,
                cut_below: 0,
                silent_below: 0,
                held_from: None,
                held_replies: BTreeSet::new(),
                trap: None,
                reply_budget: None,
            }),
            counts: watch::Sender::default(),
            open: watch::Sender::default(),
        });

        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let listener = {
            let _context = runtime.enter();
            TcpListener::from_std(listener)?
        };
        runtime.spawn(link::accept(listener, Arc::clone(&shared)));
        let (stop, stopped) = oneshot::channel();
        let thread = thread::Builder::new()
            .name("proxy".into())
            .spawn(move || drop(runtime.block_on(stopped)))?;
        let running = Some((stop, thread));
        Ok(Self {
            addr,
            shared,
            running,
        })
    }

    /// Where clients connect.
    pub fn addr(&self) -> SocketAddr {
        self.addr
    }

    /// Sends new links to another server. Existing links stay where they are.
    pub fn retarget(&self, target: SocketAddr) {
        self.change(|rules| rules.target = target);
    }

    /// Waits for `delay` before forwarding each piece of a reply, on every link.
    pub fn delay_replies(&self, delay: Duration) {
        self.change(|rules| rules.reply_delay = delay);
    }

    /// Closes every existing link, and returns once they are closed. If dropped, the links are
    /// still closed.
    pub async fn cut(&self) {
        let links = self.counts().links;
        self.change(|rules| rules.cut_below = links);
        let all_cut = |open: &BTreeSet<u64>| open.range(..links).next().is_none();
        until(&self.shared.open, all_cut).await;
    }

    /// Forwards `bytes` more bytes of replies, then closes the link that would exceed them.
    pub fn cut_after_reply_bytes(&self, bytes: usize) {
        self.change(|rules| rules.reply_budget = Some(bytes));
    }

    /// Applies `fault` once, to the next request that contains `pattern` in any ASCII case. An
    /// empty pattern matches any request. A pattern is not found across two of the client's writes.
    pub fn on_request(&self, pattern: impl AsRef<[u8]>, fault: Fault) {
        self.change(|rules| rules.trap = Some((pattern.as_ref().to_vec(), fault)));
    }

    /// Makes existing links carry nothing, not even a close, until [`resume`](Self::resume). New
    /// links work.
    pub fn silence(&self) {
        let links = self.counts().links;
        self.change(|rules| rules.silent_below = links);
    }

    /// Accepts new links but does not connect them until [`resume`](Self::resume). Existing links
    /// work.
    pub fn hold_new_links(&self) {
        let links = self.counts().links;
        self.change(|rules| rules.held_from = rules.held_from.or(Some(links)));
    }

    /// Ends every silence and hold, and delivers what they kept back.
    pub fn resume(&self) {
        self.change(|rules| {
            rules.silent_below = 0;
            rules.held_from = None;
            rules.held_replies.clear();
        });
    }

    /// What the proxy has seen so far.
    pub fn counts(&self) -> Counts {
        *self.shared.counts.borrow()
    }

    /// Returns once the counts satisfy `condition`. Dropping it has no effect.
    pub async fn wait_for(&self, condition: impl FnMut(&Counts) -> bool) {
        until(&self.shared.counts, condition).await;
    }

    fn change(&self, edit: impl FnOnce(&mut Rules)) {
        self.shared.rules.send_modify(edit);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            // The thread only waits, and a link's panic stays inside its task.
            let _ = thread.join();
        }
    }
}

async fn until<T>(watched: &watch::Sender<T>, condition: impl FnMut(&T) -> bool) {
    // It fails only without a sender, and this borrows one.
    let _ = watched.subscribe().wait_for(condition).await;
}
