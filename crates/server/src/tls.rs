//! Loads TLS settings from PEM files: the server's certificate, and those that a client trusts.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use tokio::net::TcpStream;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::{Accept, TlsAcceptor};
use untaken_outbound::crypto_provider;
use untaken_service::Failure;
use ureq::tls::TlsConfig;

/// The server's side of TLS.
#[derive(Clone)]
pub struct Tls(TlsAcceptor);

impl Tls {
    /// `certificate_file` holds a chain that begins with the server's own certificate.
    pub fn load(certificate_file: &Path, key_file: &Path) -> Result<Self, Failure> {
        let chain = CertificateDer::pem_file_iter(certificate_file)
            .and_then(|certificates| certificates.collect::<Result<Vec<_>, _>>())
            .map_err(|error| wrong_content(certificate_file, "a certificate in PEM", error))?;
        let key = PrivateKeyDer::from_pem_file(key_file)
            .map_err(|error| wrong_content(key_file, "a private key in PEM", error))?;

        let mut config = ServerConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|error| {
                wrong_content(certificate_file, "the certificate of that key", error)
            })?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Self(Arc::new(config).into()))
    }

    pub(crate) fn accept(&self, stream: TcpStream) -> Accept<TcpStream> {
        self.0.accept(stream)
    }
}

/// A client's side of TLS. It trusts the certificates in `ca_file`, or else the public authorities.
pub fn client_tls(ca_file: Option<&Path>) -> Result<TlsConfig, Failure> {
    untaken_outbound::client_tls(ca_file).map_err(|error| Failure::invalid(error.to_string()))
}

fn wrong_content(path: &Path, expected: &str, cause: impl Display) -> Failure {
    unusable_file(path, format!("it is not {expected}: {cause}"))
}

fn unusable_file(path: &Path, reason: impl Display) -> Failure {
    Failure::invalid(format!("{}: {reason}", path.display()))
}
