//! A source of connections, made from a [`Config`].

use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use sql_core::driver::{self, Call, Conn, Endpoint};
use sql_core::{BoxError, Error, Result};

use crate::dial::{self, Tls};
use crate::{Config, Driver};

type FetchCredentials = dyn Fn() -> BoxFuture<'static, Result<Credentials, BoxError>> + Send + Sync;

/// Opens connections as a [`Config`] describes them. Pass it to [`sql_core::open_db`].
#[derive(Clone)]
pub struct Connector {
    config: Arc<Config>,
    credentials: Option<Arc<FetchCredentials>>,
}

impl Connector {
    /// Checks `config` and the certificate files that it names. It connects to nothing.
    #[doc(alias("NewConnector", "GetConnector"))]
    pub fn new(config: Config) -> Result<Self> {
        config.validate()?;
        Tls::load(&config)?;
        Ok(Self {
            config: Arc::new(config),
            credentials: None,
        })
    }

    /// Asks `fetch` for credentials before each dial, as short-lived tokens and rotated passwords
    /// need. Its error fails that dial, and its future is dropped if the dial times out.
    #[doc(alias("BeforeConnect", "OptionBeforeConnect"))]
    #[must_use]
    pub fn with_credentials<F, Fut>(mut self, fetch: F) -> Self
    where
        F: Fn() -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Credentials, BoxError>> + Send + 'static,
    {
        self.credentials = Some(Arc::new(move || Box::pin(fetch())));
        self
    }

    /// The configuration that connections are opened with.
    pub fn config(&self) -> &Config {
        &self.config
    }

    async fn config_for_dial(&self) -> Result<Arc<Config>> {
        let Some(fetch) = &self.credentials else {
            return Ok(Arc::clone(&self.config));
        };
        let Credentials { user, password } = fetch().await.map_err(Error::other)?;
        let mut config = Config::clone(&self.config);
        config.user = user.unwrap_or(config.user);
        config.password = Some(password);
        config.validate()?;
        Ok(Arc::new(config))
    }
}

impl driver::Connector for Connector {
    fn connect(&self) -> Call<'_, Box<dyn Conn>> {
        Call::new(async move {
            let conn = dial::connect(self.config_for_dial().await?).await?;
            Ok(Box::new(conn) as Box<dyn Conn>)
        })
    }

    fn driver(&self) -> Arc<dyn driver::Driver> {
        Arc::new(Driver::default())
    }

    fn endpoint(&self) -> Endpoint {
        let mut endpoint = Endpoint::default();
        if let Some(host) = self.config.hosts.first() {
            endpoint.address = Some(host.name.clone());
            endpoint.port = (!host.is_socket()).then_some(host.port);
        }
        endpoint.database = Some(self.config.database().to_owned());
        endpoint
    }
}

impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connector")
            .field("config", &self.config)
            .finish_non_exhaustive()
    }
}

/// What one dial logs in with. See [`Connector::with_credentials`].
#[derive(Clone)]
pub struct Credentials {
    user: Option<String>,
    password: String,
}

impl Credentials {
    /// A user and that user's password.
    pub fn new(user: impl Into<String>, password: impl Into<String>) -> Self {
        Self {
            user: Some(user.into()),
            password: password.into(),
        }
    }

    /// A password or token for the configured user.
    pub fn password(password: impl Into<String>) -> Self {
        Self {
            user: None,
            password: password.into(),
        }
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials")
            .field("user", &self.user)
            .finish_non_exhaustive()
    }
}
