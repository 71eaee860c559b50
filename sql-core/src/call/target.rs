//! Where a call runs.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use crate::context::Context;
use crate::db::DB;
use crate::driver::Dialect;
use crate::held::HeldHandle;
use crate::pool::Pool;

/// A borrowed `DB`, `Conn` or `Tx`, with its context if it has one. It is what every
/// [`Querier`](crate::Querier) comes down to.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub(crate) handle: Handle<'a>,
    pub(crate) ctx: Option<&'a Context>,
    /// The line of the program that makes the call, for reports of who holds a connection.
    pub(super) location: &'static Location<'static>,
    pub(super) is_verbatim: bool,
    /// Otherwise the call borrows from its caller, and is [watched](super::keep).
    pub(super) is_kept_running: bool,
}

/// A target that borrows nothing.
pub(crate) struct OwnedTarget {
    handle: OwnedHandle,
    ctx: Option<Context>,
    location: &'static Location<'static>,
    is_verbatim: bool,
}

impl OwnedTarget {
    /// For a call that the pool keeps running.
    pub(super) fn borrow(&self) -> Target<'_> {
        Target {
            is_kept_running: true,
            ..self.lend()
        }
    }

    pub(crate) fn lend(&self) -> Target<'_> {
        Target {
            ctx: self.ctx.as_ref(),
            location: self.location,
            is_verbatim: self.is_verbatim,
            ..Target::new(self.handle.borrow())
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Handle<'a> {
    Pool(&'a DB),
    Held(&'a HeldHandle),
}

pub(crate) enum OwnedHandle {
    Pool(DB),
    Held(HeldHandle),
}

impl Handle<'_> {
    pub(crate) fn to_owned(self) -> OwnedHandle {
        match self {
            Self::Pool(db) => OwnedHandle::Pool(db.clone()),
            Self::Held(held) => OwnedHandle::Held(held.clone()),
        }
    }
}

impl OwnedHandle {
    pub(crate) fn borrow(&self) -> Handle<'_> {
        match self {
            Self::Pool(db) => Handle::Pool(db),
            Self::Held(held) => Handle::Held(held),
        }
    }
}

impl<'q> Target<'q> {
    #[track_caller]
    pub(crate) fn new(handle: Handle<'q>) -> Self {
        Self {
            handle,
            ctx: None,
            location: Location::caller(),
            is_verbatim: false,
            is_kept_running: false,
        }
    }

    /// The same target, for a call from the caller's line.
    #[track_caller]
    pub(crate) fn here(mut self) -> Self {
        self.location = Location::caller();
        self
    }

    pub(crate) fn under(mut self, ctx: &'q Context) -> Self {
        self.ctx = Some(ctx);
        self
    }

    pub(crate) fn pool(self) -> &'q Arc<Pool> {
        match self.handle {
            Handle::Pool(db) => db.pool(),
            Handle::Held(held) => &held.conn.pool,
        }
    }

    pub(crate) fn to_owned_target(self) -> OwnedTarget {
        OwnedTarget {
            handle: self.handle.to_owned(),
            ctx: self.ctx.cloned(),
            location: self.location,
            is_verbatim: self.is_verbatim,
        }
    }

    #[inline]
    pub(crate) fn rebinds(self) -> bool {
        !self.is_verbatim && self.pool().rebind.load(Ordering::Relaxed)
    }

    pub(crate) fn is_tx(self) -> bool {
        matches!(self.handle, Handle::Held(held) if held.state.is_tx())
    }

    pub(super) fn is_on_pool(self) -> bool {
        matches!(self.handle, Handle::Pool(_))
    }

    /// How the database writes SQL.
    pub fn dialect(self) -> Dialect {
        *self.pool().dialect()
    }

    /// The same target with [rebinding](DB::set_rebind) off, for SQL that is written for this
    /// database, such as a library's own.
    #[must_use]
    pub fn verbatim(mut self) -> Self {
        self.is_verbatim = true;
        self
    }

    statement_methods!(pub fn(self: Self) -> self);
}

impl fmt::Debug for Target<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Target")
            .field("ctx", &self.ctx)
            .finish_non_exhaustive()
    }
}
