//! A statement that connections prepare on demand.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use super::Pool;
use crate::Result;
use crate::driver::StmtId;
use crate::rebind::rebind_text;

/// Connections hold this by `Weak`. When the last `Stmt` lets go, idle connections close their
/// copy at once, and lent ones when they come back.
pub(crate) struct Prepared {
    pub(super) id: StmtId,
    pub(crate) sql: String,
    pool: Weak<Pool>,
}

impl Prepared {
    pub(crate) fn new(pool: &Arc<Pool>, written: &str) -> Result<Arc<Self>> {
        let sql = match pool.rebind.load(Ordering::Relaxed) {
            true => rebind_text(&pool.dialect, written)?,
            false => written.to_owned(),
        };
        Ok(Arc::new(Self {
            id: StmtId::unique(),
            sql,
            pool: Arc::downgrade(pool),
        }))
    }
}

impl Drop for Prepared {
    fn drop(&mut self) {
        if let Some(pool) = self.pool.upgrade() {
            pool.stmt_epoch.fetch_add(1, Ordering::AcqRel);
            pool.transition(|state, work| state.sweep_stmts(work));
        }
    }
}
