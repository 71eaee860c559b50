#![doc = include_str!("../README.md")]

pub mod fake;
pub mod proxy;
