//! The faults, dealt like a deck of cards so that even the shortest run meets each one.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use fastrand::Rng;
use sql_core::DB;
use sql_testkit::proxy::{self, Proxy};
use sql_tests::{Database, Instance, eventually};
use tokio::task::block_in_place;
use tokio::time::sleep;

use super::Tellers;
use super::schema::ONE_STATEMENT;

/// Longer than the pool's clean-up deadline, and than the lateness allowed to a call.
const OUTAGE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fault {
    LockAccounts,
    ResetPool,
    ShrinkPool,
    CutLinks,
    CutInsideReply,
    SilenceLinks,
    LoseCommit,
    LoseCommitReply,
    LoseInsertReply,
    KillSessions,
    /// The index of a process in [`Network::servers`].
    Crash(usize),
}

/// What stands between the pool and the data, where the database is not in this process.
pub(super) struct Network<'a> {
    pub(super) proxy: Proxy,
    servers: Vec<&'a Instance>,
}

impl<'a> Network<'a> {
    pub(super) fn new(entrance: SocketAddr, servers: Vec<&'a Instance>) -> Self {
        let proxy = Proxy::start(entrance).unwrap();
        // Some latency keeps calls in flight long enough for deadlines and faults to meet them.
        proxy.delay_replies(Duration::from_millis(1));
        Self { proxy, servers }
    }
}

pub(super) struct Saboteur<'a> {
    database: &'a Database,
    db: &'a DB,
    network: Option<&'a Network<'a>>,
    tellers: &'a Tellers,
    rng: Rng,
}

impl<'a> Saboteur<'a> {
    pub(super) fn new(
        database: &'a Database,
        db: &'a DB,
        network: Option<&'a Network<'a>>,
        tellers: &'a Tellers,
        rng: Rng,
    ) -> Self {
        Self {
            database,
            db,
            network,
            tellers,
            rng,
        }
    }

    /// Deals whole decks until `length` has passed, and returns how often each fault struck.
    pub(super) async fn strike_for(&mut self, length: Duration) -> BTreeMap<Fault, usize> {
        let mut strikes = BTreeMap::new();
        self.tellers.acknowledge(1, "before any fault").await;
        while strikes.is_empty() || self.tellers.clock().elapsed() < length {
            for fault in self.shuffled_deck() {
                self.tellers.clock().next_wave().await;
                sleep(Duration::from_millis(self.rng.u64(..50))).await;
                self.strike(fault).await;
                *strikes.entry(fault).or_default() += 1;
                let when = format!("after {fault:?}");
                self.tellers.acknowledge(1, &when).await;
            }
        }
        strikes
    }

    fn shuffled_deck(&mut self) -> Vec<Fault> {
        let mut deck = vec![Fault::LockAccounts, Fault::ResetPool, Fault::ShrinkPool];
        if let Some(network) = self.network {
            deck.extend([
                Fault::CutLinks,
                Fault::CutInsideReply,
                Fault::SilenceLinks,
                Fault::LoseCommit,
                Fault::LoseCommitReply,
                Fault::LoseInsertReply,
                Fault::KillSessions,
            ]);
            deck.extend((0..network.servers.len()).map(Fault::Crash));
        }
        self.rng.shuffle(&mut deck);
        deck
    }

    async fn strike(&mut self, fault: Fault) {
        let network = || self.network.expect("dealt only with a network");
        let spring = async |pattern, trap| {
            let proxy = &network().proxy;
            let before = proxy.counts().faults;
            // Set again and again, since the link that springs it may close before the reply comes.
            let sprung = || {
                let sprung = proxy.counts().faults > before;
                if !sprung {
                    proxy.on_request(pattern, trap);
                }
                sprung
            };
            self.tellers.until("a request meets the trap", sprung).await;
        };
        match fault {
            Fault::LockAccounts => self.lock_accounts().await,
            Fault::ResetPool => self.db.reset(),
            Fault::ShrinkPool => {
                let settings = self.db.settings();
                self.db.set_max_open_conns(2);
                sleep(Duration::from_millis(100)).await;
                self.db.configure(&settings).unwrap();
            }
            Fault::CutLinks => network().proxy.cut().await,
            Fault::CutInsideReply => network().proxy.cut_after_reply_bytes(self.rng.usize(..999)),
            Fault::SilenceLinks => {
                let proxy = &network().proxy;
                proxy.silence();
                // New links carry the requests to cancel.
                if self.rng.bool() {
                    proxy.hold_new_links();
                }
                sleep(OUTAGE).await;
                // Otherwise the server now gets requests that their senders gave up long ago.
                if self.rng.bool() {
                    proxy.cut().await;
                }
                proxy.resume();
            }
            Fault::LoseCommit => spring("commit", proxy::Fault::LoseRequest).await,
            Fault::LoseCommitReply => spring("commit", proxy::Fault::LoseReply).await,
            Fault::LoseInsertReply => spring(ONE_STATEMENT, proxy::Fault::LoseReply).await,
            Fault::KillSessions => self.database.kill_sessions().await,
            Fault::Crash(index) => restart(network().servers[index]),
        }
    }

    /// Holds every account's lock, so that deadlines pass while statements wait inside the database.
    async fn lock_accounts(&self) {
        eventually("the accounts are locked", async || {
            // It can lose a deadlock, or time out on SQLite.
            let Ok(tx) = self.database.admin.begin().await else {
                return false;
            };
            let locked = tx.exec("update accounts set balance = 0", ()).await.is_ok();
            if locked {
                sleep(OUTAGE).await;
            }
            locked
        })
        .await;
    }
}

/// Kills the server with SIGKILL and starts it again.
pub(super) fn restart(server: &Instance) {
    block_in_place(|| {
        server.kill();
        server.start();
    });
}
