//! Tokens and TLS certificates for the servers that tests start.

use super::{Folder, Server};

/// Creates a token for `tenant` and returns its secret. `scopes` is separated by commas.
pub(crate) fn token(folder: &Folder, tenant: &str, scopes: &str) -> String {
    let printed = folder
        .run(&["token", "create", "--tenant", tenant, "--scope", scopes])
        .ok();
    printed.trim().into()
}

/// The paths of a self-signed certificate for 127.0.0.1 and of its private key.
pub(crate) struct TlsFiles {
    pub(crate) certificate: String,
    pub(crate) key: String,
}

impl TlsFiles {
    pub(crate) fn create_in(folder: &Folder) -> Self {
        let generated = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        Self {
            certificate: folder.write("cert.pem", generated.cert.pem()),
            key: folder.write("key.pem", generated.signing_key.serialize_pem()),
        }
    }

    /// Serves `folder` over TLS with this certificate.
    pub(crate) fn serve(&self, folder: &Folder) -> Server {
        folder.serve_with(&[
            "--listen",
            "127.0.0.1:0",
            "--tls-cert",
            &self.certificate,
            "--tls-key",
            &self.key,
        ])
    }
}
