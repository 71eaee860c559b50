#![doc = include_str!("../README.md")]

pub mod conformance;
pub mod fake;
pub mod mock;
pub mod proxy;
