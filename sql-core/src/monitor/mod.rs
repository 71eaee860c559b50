//! What operators see of the pool.

mod holder;
mod stats;

pub(crate) use self::holder::TimeoutDetails;
pub use self::holder::{AcquireTimeout, Holder};
pub use self::stats::Stats;
