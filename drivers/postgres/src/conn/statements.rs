//! The statements that a session keeps prepared.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use bytes::BytesMut;
use lru::LruCache;
use postgres_protocol::message::frontend;
use sql_core::driver::{Statement, StmtId};

use super::sql::borrows_its_columns;
use crate::types::Shape;

/// The most SQL text that the cache holds, since the server's memory grows with it too.
const MAX_CACHED_BYTES: usize = 2 << 20;

/// What the server said of a statement.
pub(super) struct Prepared {
    /// Empty for the unnamed statement, which has to be parsed again in each request.
    pub(super) name: String,
    pub(super) params: Box<[u32]>,
    pub(super) shape: Arc<Shape>,
}

/// A statement is closed by a message that goes out with the next request, at no round trip.
pub(super) struct Statements {
    /// Those that a `Stmt` holds. They are never evicted.
    held: HashMap<StmtId, Arc<Prepared>>,
    cached: LruCache<Box<str>, Arc<Prepared>>,
    cached_bytes: usize,
    capacity: usize,
    /// Random, so that behind a pooler a name never means another client's statement.
    next_name: u64,
    /// One whose Parse may have been sent by a call that did not see it through.
    unclaimed: Option<String>,
}

impl Statements {
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            held: HashMap::new(),
            cached: LruCache::unbounded(),
            cached_bytes: 0,
            capacity,
            next_name: RandomState::new().hash_one(()),
            unclaimed: None,
        }
    }

    /// Whether `statement` gets a name and is kept.
    pub(super) fn keeps(&self, statement: Statement<'_>) -> bool {
        self.capacity > 0
            && (statement.id.is_some() || statement.sql.len() <= MAX_CACHED_BYTES)
            && !borrows_its_columns(statement.sql)
    }

    pub(super) fn get(&mut self, statement: Statement<'_>) -> Option<Arc<Prepared>> {
        match statement.id {
            Some(id) => self.held.get(&id).cloned(),
            None => self.cached.get(statement.sql).cloned(),
        }
    }

    /// A name for a new statement, which is closed later unless it is [kept](Self::keep).
    pub(super) fn reserve_name(&mut self, out: &mut BytesMut) -> String {
        self.close_unclaimed(out);
        self.next_name = self.next_name.wrapping_add(1);
        self.unclaimed
            .insert(format!("sql_{:x}", self.next_name))
            .clone()
    }

    pub(super) fn keep(
        &mut self,
        statement: Statement<'_>,
        prepared: Arc<Prepared>,
        out: &mut BytesMut,
    ) {
        self.unclaimed = None;
        self.evict(statement, out);
        if let Some(id) = statement.id {
            self.held.insert(id, prepared);
            return;
        }
        self.cached_bytes += statement.sql.len();
        self.cached.put(statement.sql.into(), prepared);
        while (self.cached.len() > self.capacity || self.cached_bytes > MAX_CACHED_BYTES)
            && let Some((sql, oldest)) = self.cached.pop_lru()
        {
            self.cached_bytes -= sql.len();
            close(&oldest.name, out);
        }
    }

    /// Closes a statement. Its next use prepares it again.
    pub(super) fn evict(&mut self, statement: Statement<'_>, out: &mut BytesMut) {
        if let Some(id) = statement.id {
            self.release(id, out);
        } else if let Some(prepared) = self.cached.pop(statement.sql) {
            self.cached_bytes -= statement.sql.len();
            close(&prepared.name, out);
        }
    }

    pub(super) fn release(&mut self, id: StmtId, out: &mut BytesMut) {
        if let Some(prepared) = self.held.remove(&id) {
            close(&prepared.name, out);
        }
    }

    /// Closes the statement of a dropped or failed prepare.
    pub(super) fn close_unclaimed(&mut self, out: &mut BytesMut) {
        if let Some(name) = self.unclaimed.take() {
            close(&name, out);
        }
    }

    /// The server has dropped them all.
    pub(super) fn forget_all(&mut self) {
        *self = Self::new(self.capacity);
    }
}

fn close(name: &str, out: &mut BytesMut) {
    frontend::close(b'S', name, out).expect("a generated name has no NUL");
}
