//! Carries one link's bytes under the proxy's rules.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures_util::future::{select, try_join};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};

use super::{Fault, Rules, Shared, until};

const PIECE: usize = 64 * 1024;

pub(super) async fn accept(listener: TcpListener, shared: Arc<Shared>) {
    let mut id = 0;
    while let Ok((client, _)) = listener.accept().await {
        tokio::spawn(Link::new(id, Arc::clone(&shared)).run(client));
        id += 1;
    }
}

struct Link {
    id: u64,
    shared: Arc<Shared>,
    awaits_reply: AtomicBool,
    loses_reply: AtomicBool,
    holds_reply: AtomicBool,
}

impl Link {
    fn new(id: u64, shared: Arc<Shared>) -> Self {
        shared.open.send_if_modified(|open| open.insert(id));
        shared.counts.send_modify(|counts| {
            counts.links += 1;
            counts.open_links += 1;
        });
        Self {
            id,
            shared,
            awaits_reply: AtomicBool::new(false),
            loses_reply: AtomicBool::new(false),
            holds_reply: AtomicBool::new(false),
        }
    }

    async fn run(self, client: TcpStream) {
        {
            let cut = pin!(self.until(|rules| self.id < rules.cut_below));
            select(cut, pin!(self.carry(client))).await;
        }
        let Shared { counts, open, .. } = &*self.shared;
        counts.send_modify(|counts| counts.open_links -= 1);
        open.send_if_modified(|open| open.remove(&self.id));
    }

    /// An error, be it a peer's or a fault's, closes both sockets.
    async fn carry(&self, mut client: TcpStream) -> io::Result<()> {
        self.until(|rules| rules.held_from.is_none_or(|from| self.id < from))
            .await;
        let target = self.shared.rules.borrow().target;
        let mut server = TcpStream::connect(target).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let (from_client, to_client) = client.split();
        let (from_server, to_server) = server.split();
        let requests = self.carry_requests(from_client, to_server);
        try_join(requests, self.carry_replies(from_server, to_client)).await?;
        Ok(())
    }

    async fn carry_requests(
        &self,
        mut from: ReadHalf<'_>,
        mut to: WriteHalf<'_>,
    ) -> io::Result<()> {
        let mut buffer = vec![0; PIECE];
        loop {
            let read = from.read(&mut buffer).await;
            self.until_audible().await;
            let request = &buffer[..read?];
            if request.is_empty() {
                return to.shutdown().await;
            }
            match self.spring_trap(request) {
                Some(Fault::LoseRequest) => {
                    self.count_fault();
                    return Err(cut());
                }
                Some(Fault::LoseReply) => self.loses_reply.store(true, Relaxed),
                Some(Fault::HoldReply) => self.holds_reply.store(true, Relaxed),
                None => {}
            }
            self.awaits_reply.store(true, Relaxed);
            let written = to.write_all(request).await;
            self.until_audible().await;
            written?;
        }
    }

    async fn carry_replies(&self, mut from: ReadHalf<'_>, mut to: WriteHalf<'_>) -> io::Result<()> {
        let mut buffer = vec![0; PIECE];
        loop {
            let read = from.read(&mut buffer).await;
            self.until_audible().await;
            let reply = &buffer[..read?];
            if reply.is_empty() {
                return to.shutdown().await;
            }
            if self.awaits_reply.swap(false, Relaxed) {
                let counts = &self.shared.counts;
                counts.send_modify(|counts| counts.round_trips += 1);
            }
            if self.loses_reply.load(Relaxed) {
                self.count_fault();
                return Err(cut());
            }
            if self.holds_reply.swap(false, Relaxed) {
                self.count_fault();
            }
            self.until(|rules| !rules.held_replies.contains(&self.id))
                .await;
            let delay = self.shared.rules.borrow().reply_delay;
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            let allowed = self.spend_budget(reply.len());
            to.write_all(&reply[..allowed]).await?;
            if allowed < reply.len() {
                return Err(cut());
            }
        }
    }

    fn spring_trap(&self, request: &[u8]) -> Option<Fault> {
        let mut fault = None;
        self.edit_quietly(|rules| {
            let trap = rules
                .trap
                .take_if(|(pattern, _)| contains(request, pattern));
            fault = trap.map(|(_, fault)| fault);
            if fault == Some(Fault::HoldReply) {
                rules.held_replies.insert(self.id);
            }
        });
        fault
    }

    /// How many of a reply's `bytes` may be forwarded.
    fn spend_budget(&self, bytes: usize) -> usize {
        let mut allowed = bytes;
        self.edit_quietly(|rules| {
            if let Some(budget) = rules.reply_budget {
                allowed = bytes.min(budget);
                rules.reply_budget = budget.checked_sub(bytes);
            }
        });
        allowed
    }

    /// For changes that release no waiting link.
    fn edit_quietly(&self, edit: impl FnOnce(&mut Rules)) {
        self.shared.rules.send_if_modified(|rules| {
            edit(rules);
            false
        });
    }

    fn count_fault(&self) {
        self.shared.counts.send_modify(|counts| counts.faults += 1);
    }

    async fn until_audible(&self) {
        self.until(|rules| self.id >= rules.silent_below).await;
    }

    async fn until(&self, condition: impl FnMut(&Rules) -> bool) {
        until(&self.shared.rules, condition).await;
    }
}

fn cut() -> io::Error {
    io::ErrorKind::ConnectionAborted.into()
}

fn contains(request: &[u8], pattern: &[u8]) -> bool {
    let matches = |window: &[u8]| window.eq_ignore_ascii_case(pattern);
    pattern.is_empty() || request.windows(pattern.len()).any(matches)
}
