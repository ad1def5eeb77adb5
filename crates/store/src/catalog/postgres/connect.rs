//! Connects to PostgreSQL, and pools the connections.

use std::sync::Arc;
use std::time::Duration;

use deadpool::managed::{
    Manager, Metrics, Object, Pool, PoolError, QueueMode, RecycleError, RecycleResult,
};
use tokio_postgres::Config;
use tokio_postgres::config::Host;
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use super::session::{Session, convert_error};
use crate::error::{Error, Refusal, Result};
use crate::fleet::client::{describe_with_causes, runtime, with_timeout};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const POOL_TIMEOUT: Duration = Duration::from_secs(30);

/// Every statement of ours has an index to use. Sequential scans are turned off because a plan that
/// was cached while its table was small would go on using one. Commits must be synchronous, since
/// an acknowledged batch has to be durable.
const SESSION_SETTINGS: &str = "
    SET search_path = untaken;
    SET enable_seqscan = off;
    SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'";

/// Connections are made when they are first needed.
pub(super) struct SessionPool(Pool<Connector>);

impl SessionPool {
    pub(super) fn new(connector: &Connector, size: usize) -> Self {
        let builder = Pool::builder(connector.clone())
            .max_size(size)
            .queue_mode(QueueMode::Lifo);
        #[expect(
            clippy::expect_used,
            reason = "it fails only for a pool that has timeouts of its own"
        )]
        Self(builder.build().expect("a pool"))
    }

    pub(super) fn get(&self) -> Result<Object<Connector>> {
        let location = &self.0.manager().location;
        match runtime().block_on(with_timeout(POOL_TIMEOUT, location, self.0.get()))? {
            Ok(session) => Ok(session),
            Err(PoolError::Backend(error)) => Err(error),
            Err(error) => Err(Error::Service {
                service: location.to_string(),
                reason: error.to_string(),
                is_permanent: false,
            }),
        }
    }
}

#[derive(Clone)]
pub(super) struct Connector {
    /// The URL, without the user and the password.
    pub(super) location: Arc<str>,
    config: Config,
    tls: MakeRustlsConnect,
}

impl Connector {
    pub(super) fn new(url: &str) -> Result<Self> {
        let url = ConnectionUrl::parse(url);
        let mut config: Config = url
            .for_client
            .parse()
            .map_err(|error| Refusal::CatalogUrl(describe_with_causes(&error)))?;
        if config.get_password().is_none()
            && let Ok(password) = std::env::var("PGPASSWORD")
        {
            config.password(password);
        }
        config.application_name("untaken");

        let tls = match url.root_certificate_file {
            Some(path) => tls_trusting(&path).map_err(|error| Refusal::RootCertificate {
                path,
                reason: error.to_string(),
            })?,
            None => {
                let (tls, _unreadable) = MakeRustlsConnect::with_native_certs()
                    .map_err(|_| Refusal::NoRootCertificates)?;
                tls
            }
        };
        Ok(Self {
            location: location_of(&config).into(),
            config,
            tls,
        })
    }
}

impl Manager for Connector {
    type Type = Session;
    type Error = Error;

    async fn create(&self) -> Result<Session> {
        let convert = |error| convert_error(&self.location, &error);
        let connecting = self.config.connect(self.tls.clone());
        let (client, connection) = with_timeout(CONNECT_TIMEOUT, &self.location, connecting)
            .await?
            .map_err(convert)?;
        let session = Session::new(
            client,
            runtime().spawn(connection).abort_handle(),
            self.location.clone(),
        );
        session
            .client
            .batch_execute(SESSION_SETTINGS)
            .await
            .map_err(convert)?;
        Ok(session)
    }

    async fn recycle(&self, session: &mut Session, _metrics: &Metrics) -> RecycleResult<Error> {
        if !session.is_usable() {
            return Err(RecycleError::message("the connection is closed"));
        }
        Ok(())
    }
}

fn location_of(config: &Config) -> String {
    let host = match config.get_hosts().first() {
        Some(Host::Tcp(host)) => format!("{host}:{}", config.get_ports().first().unwrap_or(&5432)),
        _ => String::new(),
    };
    let database = config
        .get_dbname()
        .or(config.get_user())
        .unwrap_or_default();
    format!("postgres://{host}/{database}")
}

/// A connection string with libpq's settings for certificates taken out, since the client does not
/// know them. Whenever the client uses TLS it checks the chain and the host's name, as libpq does
/// with `sslmode=verify-full`.
struct ConnectionUrl {
    for_client: String,
    /// What `sslrootcert` named.
    root_certificate_file: Option<String>,
}

impl ConnectionUrl {
    /// Takes a URL, or libpq's other form: `host=db user=untaken`.
    fn parse(url: &str) -> Self {
        let (start, parameters, separator) = match url.split_once('?') {
            Some((start, query)) => (format!("{start}?"), query, "&"),
            None if url.contains("://") => {
                return Self {
                    for_client: url.into(),
                    root_certificate_file: None,
                };
            }
            None => (String::new(), url, " "),
        };
        let mut kept = Vec::new();
        let mut root_certificate_file = None;
        for parameter in parameters.split(separator) {
            match parameter.split_once('=') {
                Some(("sslmode", "verify-full" | "verify-ca") | ("sslrootcert", "system")) => {
                    kept.push("sslmode=require")
                }
                Some(("sslrootcert", _)) => root_certificate_file = decoded_value(parameter),
                _ => kept.push(parameter),
            }
        }
        Self {
            for_client: start + &kept.join(separator),
            root_certificate_file,
        }
    }
}

/// The value of `name=value`, with its percent escapes decoded.
fn decoded_value(parameter: &str) -> Option<String> {
    // The decoder is for forms, in which `+` would mean a space.
    let pairs: Vec<(String, String)> =
        serde_urlencoded::from_str(&parameter.replace('+', "%2B")).ok()?;
    let (_name, value) = pairs.into_iter().next()?;
    Some(value)
}

fn tls_trusting(certificate_file: &str) -> Result<MakeRustlsConnect, Box<dyn std::error::Error>> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_file_iter(certificate_file)? {
        roots.add(certificate?)?;
    }
    #[expect(
        deprecated,
        reason = "`ring` is built already, and the other provider needs CMake"
    )]
    let provider = tokio_rustls::rustls::crypto::ring::default_provider();
    let config = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(MakeRustlsConnect::new(config))
}
