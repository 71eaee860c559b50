//! A snapshot of the pool.

use std::time::Duration;

/// The pool at one instant: Go's nine fields first, with Go's meaning, then ours.
#[doc(alias = "DBStats")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// The limit on open connections; 0 is none.
    #[doc(alias = "MaxOpenConnections")]
    pub max_open_connections: usize,
    /// Connections that are idle, lent, being opened or being closed.
    #[doc(alias = "OpenConnections")]
    pub open_connections: usize,
    /// Open connections that are not idle.
    #[doc(alias = "InUse")]
    pub in_use: usize,
    /// Idle connections, including any that the pool is checking.
    #[doc(alias = "Idle")]
    pub idle: usize,
    /// Waits that began at the limit on open connections. Waiting for a dial is not counted.
    #[doc(alias = "WaitCount")]
    pub wait_count: u64,
    /// The total length of those waits that have ended, abandoned ones included.
    #[doc(alias = "WaitDuration")]
    pub wait_duration: Duration,
    /// Connections closed because the idle list was full.
    #[doc(alias = "MaxIdleClosed")]
    pub max_idle_closed: u64,
    /// Connections closed because they had been idle too long.
    #[doc(alias = "MaxIdleTimeClosed")]
    pub max_idle_time_closed: u64,
    /// Connections closed because they were too old.
    #[doc(alias = "MaxLifetimeClosed")]
    pub max_lifetime_closed: u64,

    /// Callers waiting now, at the limit or for a dial.
    pub waiting: usize,
    /// Dials in flight now.
    pub dialing: usize,
    /// Dials started.
    pub dials: u64,
    /// Dials that failed or timed out, or whose after-connect hook failed.
    pub dial_errors: u64,
    /// Callers that met the acquire timeout.
    pub acquire_timeouts: u64,
    /// Callers refused because the queue was full.
    pub queue_rejections: u64,
    /// Times that a call moved to another connection because one was bad or had expired.
    pub retries: u64,
    /// Connections reported as held past the leak threshold.
    pub leaks: u64,

    /// Connections closed because they had been lent the greatest number of times.
    pub max_uses_closed: u64,
    /// Connections closed to get under a lowered limit, or to make room for a last retry.
    pub max_open_closed: u64,
    /// Connections closed because they broke, or their session could not be reset.
    pub broken_closed: u64,
    /// Connections closed because they failed a health check.
    pub health_check_closed: u64,
    /// Connections closed because abandoned work could not be cleaned up.
    pub abandoned_closed: u64,
    /// Connections closed by `Conn::discard`.
    pub discarded_closed: u64,
    /// Connections closed by `DB::reset`, or because the runtime that opened them stopped.
    pub retired_closed: u64,
    /// Connections closed because the pool was closed.
    pub shutdown_closed: u64,

    /// The limit on idle connections.
    pub max_idle_connections: usize,
    /// The number of idle connections that the pool keeps ready.
    pub min_idle_connections: usize,
    /// The greatest age of a connection; zero is none.
    pub max_lifetime: Duration,
    /// The longest that a connection stays idle; zero is no limit.
    pub max_idle_time: Duration,
}
