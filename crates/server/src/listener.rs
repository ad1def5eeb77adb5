//! A port, with TLS or without.

use std::io;
use std::path::Path;
use std::sync::Arc;

use axum::Router;
use axum::serve::ListenerExt;
use tls_listener::TlsListener;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_util::sync::CancellationToken;

use crate::Failure;

#[derive(Clone)]
pub struct Tls(TlsAcceptor);

impl Tls {
    #[expect(deprecated, reason = "`ring` is built already, and the other provider needs CMake")]
    pub fn provider() -> Arc<CryptoProvider> {
        tokio_rustls::rustls::crypto::ring::default_provider().into()
    }

    /// From PEM files: a chain that begins with the server's certificate, and its private key.
    pub fn load(certificate: &Path, key: &Path) -> Result<Self, Failure> {
        let unusable = |path: &Path, what: &str, why: &dyn std::fmt::Display| {
            Failure::invalid(format!("{}: it is not {what}: {why}", path.display()))
        };
        let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let chain = chain.map_err(|it| unusable(certificate, "a certificate in PEM", &it))?;
        let secret = PrivateKeyDer::from_pem_file(key).map_err(|it| unusable(key, "a private key in PEM", &it))?;
        let config = ServerConfig::builder_with_provider(Self::provider()).with_safe_default_protocol_versions();
        let config = config.and_then(|it| it.with_no_client_auth().with_single_cert(chain, secret));
        let mut config = config.map_err(|it| unusable(certificate, "the certificate of that key", &it))?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Self(Arc::new(config).into()))
    }
}

pub struct Listener {
    pub socket: TcpListener,
    pub tls: Option<Tls>,
}

impl Listener {
    pub fn url(&self) -> io::Result<String> {
        Ok(format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.socket.local_addr()?))
    }

    pub(crate) async fn serve(self, router: Router, stopping: CancellationToken) -> io::Result<()> {
        match self.tls {
            Some(Tls(acceptor)) => {
                let listener = TlsListener::new(acceptor, self.socket)
                    .tap_io(|connection| _ = connection.get_ref().0.set_nodelay(true));
                axum::serve(listener, router).with_graceful_shutdown(stopping.cancelled_owned()).await
            }
            None => {
                let listener = self.socket.tap_io(|connection| _ = connection.set_nodelay(true));
                axum::serve(listener, router).with_graceful_shutdown(stopping.cancelled_owned()).await
            }
        }
    }
}
