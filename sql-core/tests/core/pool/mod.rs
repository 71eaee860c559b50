//! The pool with Go's four settings.

mod expiry;
mod limits;
mod retries;
mod waiters;
