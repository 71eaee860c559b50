//! The PostgreSQL driver for [`sql_core`].

#![forbid(unsafe_code)]

mod config;
mod conn;
mod connector;
mod dial;
mod driver;
mod error;
mod types;
mod wire;

pub use self::config::{
    AuthMethod, ChannelBinding, Config, Host, Keepalive, Pem, SslMode, TargetSessionAttrs,
    TlsConfig, TlsVersion,
};
pub use self::connector::{Connector, Credentials};
pub use self::driver::{Driver, register};
