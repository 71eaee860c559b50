//! What operators see of the pool.

mod advice;
mod holder;
mod observer;
#[cfg(feature = "prometheus")]
mod prometheus;
mod stats;
mod trace;

pub use self::advice::{Advice, Symptom};
pub(crate) use self::holder::TimeoutDetails;
pub use self::holder::{AcquireTimeout, Holder};
pub(crate) use self::observer::{Observer, Timing};
#[cfg(feature = "prometheus")]
pub use self::prometheus::StatsCollector;
pub use self::stats::Stats;
pub(crate) use self::trace::{StatementTrace, Tracer, record_outcome};
