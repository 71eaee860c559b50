//! Which queries without arguments are worth preparing.
//!
//! Such a query is sent as text, which saves a round trip. But the server is much slower at writing
//! rows as text, so one that has returned many is prepared from its next run on.

use std::num::NonZeroUsize;

use lru::LruCache;
use mysql_async::Column;

use crate::{sql, values};

const MANY_ROWS: usize = 1000;
const REMEMBERED: NonZeroUsize = NonZeroUsize::new(16).unwrap();

pub(super) struct LongReads {
    known: LruCache<String, ()>,
    /// The query whose rows are being counted; empty if there is none.
    watched: String,
    rows: usize,
}

impl LongReads {
    pub(super) fn new() -> Self {
        Self {
            known: LruCache::sparse(REMEMBERED),
            watched: String::new(),
            rows: 0,
        }
    }

    pub(super) fn contains(&mut self, sql: &str) -> bool {
        self.known.get(sql).is_some()
    }

    /// Takes in the columns of a result of `sql`. Its rows are counted if preparing it would change
    /// none of them. Otherwise it is forgotten, since a table may have been altered.
    pub(super) fn watch(&mut self, sql: &str, columns: &[Column]) {
        if !columns.iter().all(values::reads_the_same_in_binary) {
            self.forget(sql);
        } else if !self.contains(sql) && sql::is_plain_select(sql) {
            sql.clone_into(&mut self.watched);
            self.rows = 0;
        }
    }

    /// Returns the watched query if these rows show it to be a long read.
    #[inline]
    pub(super) fn count(&mut self, rows: usize) -> Option<String> {
        self.rows = self.rows.saturating_add(rows);
        (self.rows >= MANY_ROWS && !self.watched.is_empty()).then(|| {
            self.known.put(self.watched.clone(), ());
            std::mem::take(&mut self.watched)
        })
    }

    pub(super) fn stop_watching(&mut self) {
        self.watched.clear();
    }

    pub(super) fn forget(&mut self, sql: &str) {
        self.known.pop(sql);
    }

    /// Forgets one query, and returns it.
    pub(super) fn pop(&mut self) -> Option<String> {
        self.known.pop_lru().map(|(sql, ())| sql)
    }
}
