//! Finds out who sent a request and for which tenant, and refuses it if they may not make it.
//!
//! Besides tokens, two secrets identify a caller. The *folder's secret* is made when the server
//! starts, and is known to whoever can read the data folder, such as `untaken` commands on the same
//! machine. The *link's secret* is in the sign-in link that the server prints.

use axum::body::Body;
use axum::http::{HeaderMap, Uri, header};
use untaken_model::Tenant;
use untaken_service::{Caller, Failure, FailureKind, Service};
use untaken_store::Scope;

use crate::App;
use crate::admission::{AdmittedBody, RefusedBody, discard};
use crate::headers::{bearer_secret, header_text, is_addressed_to_loopback, sender_secret};

/// The header that picks a tenant, where the caller has more than one.
pub const TENANT_HEADER: &str = "untaken-tenant";

const LINK_SECRET_HEX_DIGITS: usize = 48;

/// The secret in the link that signs a browser in. It can do less than the folder's secret, which
/// cannot be worked out from it.
pub fn link_secret(folder_secret: &str) -> String {
    let derived = blake3::derive_key("untaken link", folder_secret.as_bytes());
    blake3::Hash::from(derived).to_hex()[..LINK_SECRET_HEX_DIGITS].into()
}

/// The two secrets that are not tokens. They are kept as hashes, which compare in constant time.
pub(crate) struct Secrets {
    folder: blake3::Hash,
    link: blake3::Hash,
}

impl Secrets {
    pub(crate) fn new(folder_secret: &str) -> Self {
        Self {
            folder: blake3::hash(folder_secret.as_bytes()),
            link: blake3::hash(link_secret(folder_secret).as_bytes()),
        }
    }
}

impl App {
    /// Returns the service as the sender of this request may use it.
    pub(crate) fn authorize(&self, headers: &HeaderMap, scope: Scope) -> Result<Service, Failure> {
        // A browser sends Basic credentials unasked, so they are not taken for anything but ingest.
        if scope == Scope::Ingest {
            return self.authorize_secret(sender_secret(headers).as_deref(), headers, scope);
        }
        self.authorize_secret(bearer_secret(headers), headers, scope)
    }

    /// Like [`App::authorize`], for a secret that may have come in a cookie, a link or a form.
    pub(crate) fn authorize_secret(
        &self,
        secret: Option<&str>,
        headers: &HeaderMap,
        scope: Scope,
    ) -> Result<Service, Failure> {
        let caller = self.authenticate(secret, headers)?;
        let tenant = requested_tenant(headers, &caller)?;
        self.service.for_caller(caller, tenant, scope)
    }

    /// Authorizes the request and only then reads its body, so that a refused request's body is
    /// never held in memory. See `Admission::read_body` for the last two arguments.
    pub(crate) async fn admit_body(
        &self,
        headers: &HeaderMap,
        scope: Scope,
        body: Body,
        framing_bytes: usize,
        on_too_large: impl FnOnce(&Service, RefusedBody),
    ) -> Result<(Service, AdmittedBody), Failure> {
        let service = match self.authorize(headers, scope) {
            Ok(service) => service,
            Err(failure) => {
                discard(body.into_data_stream());
                return Err(failure);
            }
        };
        let body = self
            .admission
            .read_body(body, framing_bytes, |body| on_too_large(&service, body))
            .await?;
        Ok((service, body))
    }

    /// Once the first token has been made, every caller needs a token or the folder's secret.
    pub(crate) fn requires_token(&self) -> bool {
        self.service.store().tokens.any_exist()
    }

    fn authenticate(&self, secret: Option<&str>, headers: &HeaderMap) -> Result<Caller, Failure> {
        let secret_hash = secret.map(|secret| blake3::hash(secret.as_bytes()));
        if secret_hash == Some(self.secrets.folder) {
            return Ok(Caller::Folder);
        }
        if self.requires_token() {
            return self.authenticate_token(secret);
        }
        if secret_hash == Some(self.secrets.link) {
            return Ok(Caller::Link);
        }

        // An exporter may use any host name for this server. A browser, which sends `Origin`, must
        // use a loopback one, because another site can point its own name here (DNS rebinding).
        let is_from_browser = headers.contains_key(header::ORIGIN);
        if is_from_browser && !is_addressed_to_loopback(headers, &Uri::default()) {
            return Err(not_local());
        }
        Ok(Caller::Anyone)
    }

    fn authenticate_token(&self, secret: Option<&str>) -> Result<Caller, Failure> {
        let Some(secret) = secret else {
            return Err(Failure::new(
                FailureKind::Unauthenticated,
                "this server needs a token: send `Authorization: Bearer TOKEN`, or set UNTAKEN_TOKEN",
            ));
        };
        match self.service.store().tokens.authenticate(secret) {
            Some(token) => Ok(Caller::Token(token)),
            None => Err(Failure::new(
                FailureKind::Unauthenticated,
                "the token is unknown or revoked",
            )),
        }
    }
}

/// The tenant in the header, or else the token's first, or else the default one.
fn requested_tenant(headers: &HeaderMap, caller: &Caller) -> Result<Tenant, Failure> {
    if let Some(name) = header_text(headers, TENANT_HEADER) {
        return name.parse().map_err(Failure::invalid);
    }
    let first_of_token = caller.token().and_then(|token| token.tenants.first());
    Ok(first_of_token.cloned().unwrap_or_default())
}

pub(crate) fn not_local() -> Failure {
    Failure::forbidden(
        "without tokens, this server answers only requests made to localhost, and none from other sites",
    )
}
