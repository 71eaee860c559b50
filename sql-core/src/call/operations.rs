//! Go's `prepareDC`, `pingDC` and `beginDC`, and the other calls that have no arguments to bind.

use std::pin::pin;
use std::sync::Arc;

use super::exec_many::{SAVEPOINT, undo_or_condemn};
use super::run::GrabbedConn;
use super::{Handle, Target};
use crate::conn::Conn;
use crate::context::under;
use crate::driver::{Description, Dialect, RawConn};
use crate::error::{Error, Result};
use crate::pool::{DriverConn, Leftover, Operation, Prepared};
use crate::stmt::Stmt;
use crate::tx::Tx;
use crate::tx_options::TxOptions;

struct Prepare(Arc<Prepared>);

impl Operation for Prepare {
    type Output = ();

    async fn run<'c>(&'c mut self, conn: &'c mut DriverConn) -> Result<()> {
        conn.prepare(&self.0).await.map(drop)
    }
}

struct Ping;

impl Operation for Ping {
    type Output = ();

    async fn run<'c>(&'c mut self, conn: &'c mut DriverConn) -> Result<()> {
        conn.call(|ci, _| ci.ping()).await
    }
}

struct Describe(String);

impl Operation for Describe {
    type Output = Description;

    async fn run<'c>(&'c mut self, conn: &'c mut DriverConn) -> Result<Description> {
        if !conn.has_open_tx() {
            return conn.call(|ci, _| ci.describe(&self.0)).await;
        }
        // On PostgreSQL an error would spoil the transaction.
        conn.on_savepoint("SAVEPOINT", SAVEPOINT).await?;
        let described = conn.call(|ci, _| ci.describe(&self.0)).await;
        match described {
            Ok(_) => conn.on_savepoint("RELEASE SAVEPOINT", SAVEPOINT).await?,
            Err(_) => undo_or_condemn(conn, Leftover::Savepoint(SAVEPOINT)).await,
        }
        described
    }
}

struct Begin(TxOptions);

impl Operation for Begin {
    type Output = ();
    const BEGINS_TX: bool = true;

    async fn run<'c>(&'c mut self, conn: &'c mut DriverConn) -> Result<()> {
        // MySQL would commit the first one, and PostgreSQL would only warn.
        if conn.has_open_tx() {
            let message = "a transaction is already open on this connection; use tx.savepoint()";
            return Err(Error::Unsupported(message.to_owned()));
        }
        conn.begin(self.0).await
    }
}

/// Only takes the connection.
struct Hold;

impl Operation for Hold {
    type Output = ();

    async fn run<'c>(&'c mut self, _: &'c mut DriverConn) -> Result<()> {
        Ok(())
    }
}

impl Target<'_> {
    /// A statement that no connection has prepared yet.
    pub(crate) fn new_prepared(self, written: &str) -> Result<Arc<Prepared>> {
        let pool = self.pool();
        let written = pool.dialect().check_text(written)?;
        let sql = match self.rebinds() {
            true => pool.dialect().rebind(written),
            false => written.to_owned(),
        };
        let ends_with_loan = !self.is_on_pool();
        Ok(Prepared::new(pool, sql, ends_with_loan))
    }

    pub(crate) async fn prepare_dc(self, sql: &str) -> Result<Stmt> {
        if self.pool().may_learn_dialect() {
            self.learn_dialect(&()).await?;
        }
        let prepared = self.new_prepared(sql)?;
        self.run_owned(Prepare(Arc::clone(&prepared))).await?;
        Ok(Stmt::new(
            self.handle,
            sql.into(),
            Ok(prepared),
            self.is_verbatim,
        ))
    }

    /// `sql` goes to the driver as it is.
    pub(crate) async fn describe_dc(self, sql: &str) -> Result<Description> {
        self.run_owned(Describe(sql.to_owned())).await
    }

    pub(crate) async fn ping_dc(self) -> Result<()> {
        self.run_owned(Ping).await
    }

    pub(crate) async fn begin_dc(self, options: TxOptions) -> Result<Tx> {
        let begin = || {
            let target = self.to_owned_target();
            async move {
                let target = target.borrow();
                let ((), conn) = target.grab_and_run(&mut Begin(options)).await?;
                Ok(Tx::new(conn.into_guard().open_tx(target.ctx)))
            }
        };
        self.pool().take_when_present(begin).await
    }

    pub(crate) async fn begin_or_savepoint(self) -> Result<Tx> {
        match self.handle {
            Handle::Held(held) if self.is_tx() => {
                under(self.ctx, pin!(held.savepoint(self.ctx, Tx::new))).await
            }
            _ => self.begin_dc(TxOptions::new()).await,
        }
    }

    /// The dialect, which a driver that wraps another may show only by connecting.
    pub(crate) async fn settled_dialect(self) -> Result<Dialect> {
        if self.pool().may_learn_dialect() && self.is_on_pool() {
            self.hold_conn().await?;
        }
        Ok(self.dialect())
    }

    pub(crate) async fn hold_conn(self) -> Result<Conn> {
        let hold = || {
            let target = self.to_owned_target();
            async move {
                let ((), conn) = target.borrow().grab_and_run(&mut Hold).await?;
                Ok(Conn::new(conn.into_guard().open_conn()))
            }
        };
        self.pool().take_when_present(hold).await
    }

    /// Runs `use_it` on the driver's own connection, as [`Conn::raw`] does. On a `DB` it takes any
    /// connection, and may not leave a transaction open.
    ///
    /// Dropping the future has the driver recover, and rolls back a transaction that it ran in.
    pub async fn raw<T>(self, use_it: impl AsyncFnOnce(&mut RawConn) -> Result<T>) -> Result<T> {
        let ((), mut conn) = self.grab_and_run(&mut Hold).await?;
        let watch = self.watch(conn.conn());
        let result = watch.over(conn.conn().raw(use_it)).await;
        match &mut conn {
            GrabbedConn::Lent(lease) => lease.refuse_open_tx(result),
            GrabbedConn::Held(guard) => {
                guard.note_outcome(result.as_ref().err());
                result
            }
        }
    }
}
