//! Nothing is lost when futures are dropped, code panics, runtimes stop or load is high.

mod drops;
mod panics;
mod random;
mod runtimes;
mod scale;
mod sweep;
mod threads;
