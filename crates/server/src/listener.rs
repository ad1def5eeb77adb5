//! A port, with TLS or without.

use std::io;
use std::path::Path;
use std::sync::Arc;

use axum::Router;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_util::sync::CancellationToken;

use crate::Failure;
use crate::connection::Watch;

#[derive(Clone)]
pub struct Tls(TlsAcceptor);

impl Tls {
    #[expect(
        deprecated,
        reason = "`ring` is built already, and the other provider needs CMake"
    )]
    pub fn provider() -> Arc<CryptoProvider> {
        tokio_rustls::rustls::crypto::ring::default_provider().into()
    }

    /// From PEM files: a chain that begins with the server's certificate, and its private key.
    pub fn load(certificate: &Path, key: &Path) -> Result<Self, Failure> {
        let unusable = |path: &Path, what: &str, why: &dyn std::fmt::Display| {
            Failure::invalid(format!("{}: it is not {what}: {why}", path.display()))
        };
        let chain = CertificateDer::pem_file_iter(certificate)
            .and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let chain = chain.map_err(|it| unusable(certificate, "a certificate in PEM", &it))?;
        let secret = PrivateKeyDer::from_pem_file(key)
            .map_err(|it| unusable(key, "a private key in PEM", &it))?;
        let config = ServerConfig::builder_with_provider(Self::provider())
            .with_safe_default_protocol_versions();
        let config = config.and_then(|it| it.with_no_client_auth().with_single_cert(chain, secret));
        let mut config =
            config.map_err(|it| unusable(certificate, "the certificate of that key", &it))?;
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
        Ok(format!(
            "{}://{}",
            if self.tls.is_some() { "https" } else { "http" },
            self.socket.local_addr()?
        ))
    }

    /// Returns once it has been told to stop and its connections have ended.
    pub(crate) async fn serve(
        mut self,
        router: Router,
        seats: Arc<Semaphore>,
        stopping: CancellationToken,
    ) {
        let mut connections = JoinSet::new();
        let mut accept = async || {
            let (stream, _) = axum::serve::Listener::accept(&mut self.socket).await;
            _ = stream.set_nodelay(true);
            (stream, seats.clone().acquire_owned().await)
        };
        while let Some((stream, seat)) = stopping.run_until_cancelled(accept()).await {
            let (tls, router, seats, stopping) = (
                self.tls.clone(),
                router.clone(),
                seats.clone(),
                stopping.clone(),
            );
            connections.spawn(async move {
                let (watch, _seat) = (Watch::new(), seat);
                let serve = async {
                    match tls {
                        None => watch.serve(stream, router, &stopping).await,
                        Some(Tls(acceptor)) => {
                            if let Some(Ok(stream)) =
                                stopping.run_until_cancelled(acceptor.accept(stream)).await
                            {
                                watch.serve(stream, router, &stopping).await;
                            }
                        }
                    }
                };
                tokio::select! {
                    () = serve => {}
                    () = watch.idle(&seats) => {}
                }
            });
            while connections.try_join_next().is_some() {}
        }
        drop(self.socket);
        while connections.join_next().await.is_some() {}
    }
}

/// One for each connection that may be open. Clients get at most half of the process's files, so that the store has its own.
pub(crate) fn seats() -> Arc<Semaphore> {
    const MOST: u64 = 4096;
    let files = rlimit::increase_nofile_limit(2 * MOST).unwrap_or(2 * MOST);
    Semaphore::new((files / 2).min(MOST) as usize).into()
}
