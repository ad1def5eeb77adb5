//! Connections to PostgreSQL, made when they are needed.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_postgres::Config;
use tokio_postgres::config::Host;
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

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

/// The URL without libpq's settings for verification, which the client does not know, and the file that `sslrootcert`
/// names. Whenever it uses TLS, the client checks the chain and the host's name, as `verify-full` does.
fn without_verification(url: &str) -> (String, Option<String>) {
    let (start, parameters, separator) = match url.split_once('?') {
        Some((start, query)) => (format!("{start}?"), query, "&"),
        None if url.contains("://") => return (url.into(), None),
        None => (String::new(), url, " "),
    };
    let mut kept = Vec::new();
    let mut authority = None;
    for parameter in parameters.split(separator) {
        match parameter.split_once('=') {
            Some(("sslmode", "verify-full" | "verify-ca")) | Some(("sslrootcert", "system")) => {
                kept.push("sslmode=require")
            }
            Some(("sslrootcert", _)) => {
                let decoded: Vec<(String, String)> =
                    serde_urlencoded::from_str(&parameter.replace('+', "%2B")).unwrap_or_default();
                authority = decoded.into_iter().map(|(_, path)| path).next();
            }
            _ => kept.push(parameter),
        }
    }
    (start + &kept.join(separator), authority)
}

fn trusting(path: &str) -> Result<MakeRustlsConnect, Box<dyn std::error::Error>> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_file_iter(path)? {
        roots.add(certificate?)?;
    }
    #[expect(
        deprecated,
        reason = "`ring` is built already, and the other provider needs CMake"
    )]
    let provider = tokio_rustls::rustls::crypto::ring::default_provider();
    let config = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?;
    Ok(MakeRustlsConnect::new(
        config.with_root_certificates(roots).with_no_client_auth(),
    ))
}

impl Server {
    pub(super) fn new(url: &str) -> Result<Self> {
        let (url, authority) = without_verification(url);
        let mut config: Config = url.parse().map_err(|error| {
            Error::Refused(format!(
                "`catalog` under [fleet] is not like postgres://USER@HOST/DATABASE: {}",
                crate::fleet::causes(&error)
            ))
        })?;
        if let Some(password) = std::env::var("PGPASSWORD")
            .ok()
            .filter(|_| config.get_password().is_none())
        {
            config.password(password);
        }
        config.application_name("untaken");
        let host = match config.get_hosts().first() {
            Some(Host::Tcp(host)) => {
                format!("{host}:{}", config.get_ports().first().unwrap_or(&5432))
            }
            _ => String::new(),
        };
        let place = format!(
            "postgres://{host}/{}",
            config
                .get_dbname()
                .or(config.get_user())
                .unwrap_or_default()
        );
        let tls = match authority {
            Some(path) => trusting(&path).map_err(|why| {
                Error::Refused(format!("`sslrootcert` {path} cannot be used: {why}"))
            })?,
            None => {
                let none = |_| {
                    Error::Refused(
                        "this machine has no root certificates; name some with SSL_CERT_FILE"
                            .into(),
                    )
                };
                MakeRustlsConnect::with_native_certs().map_err(none)?.0
            }
        };
        Ok(Self {
            place: place.into(),
            config,
            tls,
        })
    }

    fn connect(&self) -> Result<Session> {
        let connecting = within(
            CONNECTING,
            &self.place,
            self.config.connect(self.tls.clone()),
        )?;
        let (client, connection) = connecting.map_err(|error| explain(&self.place, &error))?;
        let session = Session::new(
            client,
            runtime().spawn(connection).abort_handle(),
            self.place.clone(),
        );
        session.script(SETTINGS).map(|()| session)
    }
}

pub(super) struct Pool {
    seats: Semaphore,
    idle: Mutex<Vec<Session>>,
}

impl Pool {
    pub(super) fn new(size: usize) -> Self {
        Self {
            seats: Semaphore::new(size),
            idle: Mutex::default(),
        }
    }

    pub(super) fn with<T>(
        &self,
        server: &Server,
        work: impl FnOnce(&Session) -> Result<T>,
    ) -> Result<T> {
        let _seat = within(QUEUEING, &server.place, self.seats.acquire())?;
        let idle = std::iter::from_fn(|| self.idle.lock().pop()).find(Session::is_usable);
        let session = idle.map_or_else(|| server.connect(), Ok)?;
        let answer = work(&session);
        self.idle
            .lock()
            .extend(Some(session).filter(Session::is_usable));
        answer
    }
}
