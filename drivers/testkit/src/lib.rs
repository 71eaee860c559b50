#![doc = include_str!("../README.md")]

pub mod fake;
pub mod mock;
pub mod proxy;
pub mod conformance;
