//! What operators see of the pool.

mod holder;
mod observer;
mod stats;
mod trace;

pub(crate) use self::holder::TimeoutDetails;
pub use self::holder::{AcquireTimeout, Holder};
pub(crate) use self::observer::{Observer, Timing};
pub use self::stats::Stats;
pub(crate) use self::trace::{StatementTrace, Tracer, record_outcome};
