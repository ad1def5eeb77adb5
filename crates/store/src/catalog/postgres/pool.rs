//! Connections to PostgreSQL, made when they are needed.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_postgres::Config;
use tokio_postgres::config::Host;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::session::{Session, explain};
use crate::error::{Error, Result};
use crate::fleet::{runtime, within};

const CONNECTING: Duration = Duration::from_secs(5);
const QUEUEING: Duration = Duration::from_secs(30);

/// Each statement here has an index to use. A plan that was cached while its table was small must use it too.
const SETTINGS: &str = "SET search_path = untaken; SET enable_seqscan = off; SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

pub(super) struct Server {
    pub(super) place: Arc<str>,
    config: Config,
    tls: MakeRustlsConnect,
}

impl Server {
    pub(super) fn new(url: &str) -> Result<Self> {
        let mut config: Config = url.parse().map_err(|error| {
            Error::Refused(format!(
                "`catalog` under [fleet] is not like postgres://USER@HOST/DATABASE: {}",
                crate::fleet::causes(&error)
            ))
        })?;
        if let Some(password) = std::env::var("PGPASSWORD").ok().filter(|_| config.get_password().is_none()) {
            config.password(password);
        }
        config.application_name("untaken");
        let host = match config.get_hosts().first() {
            Some(Host::Tcp(host)) => format!("{host}:{}", config.get_ports().first().unwrap_or(&5432)),
            _ => String::new(),
        };
        let place = format!("postgres://{host}/{}", config.get_dbname().or(config.get_user()).unwrap_or_default());
        let (tls, _) = MakeRustlsConnect::with_native_certs().map_err(|_| {
            Error::Refused("this machine has no root certificates; name some with SSL_CERT_FILE".into())
        })?;
        Ok(Self { place: place.into(), config, tls })
    }

    fn connect(&self) -> Result<Session> {
        let connecting = within(CONNECTING, &self.place, self.config.connect(self.tls.clone()))?;
        let (client, connection) = connecting.map_err(|error| explain(&self.place, &error))?;
        let session = Session::new(client, runtime().spawn(connection).abort_handle(), self.place.clone());
        session.script(SETTINGS).map(|()| session)
    }
}

pub(super) struct Pool {
    seats: Semaphore,
    idle: Mutex<Vec<Session>>,
}

impl Pool {
    pub(super) fn new(size: usize) -> Self {
        Self { seats: Semaphore::new(size), idle: Mutex::default() }
    }

    pub(super) fn with<T>(&self, server: &Server, work: impl FnOnce(&Session) -> Result<T>) -> Result<T> {
        let _seat = within(QUEUEING, &server.place, self.seats.acquire())?;
        let idle = std::iter::from_fn(|| self.idle.lock().pop()).find(Session::is_usable);
        let session = idle.map_or_else(|| server.connect(), Ok)?;
        let answer = work(&session);
        self.idle.lock().extend(Some(session).filter(Session::is_usable));
        answer
    }
}
