//! The options that go beyond Go, from a connection's dial to its close.

mod acquire;
mod close;
mod create;
mod health;
mod leaks;
mod reuse;
mod settings;
mod stats;
