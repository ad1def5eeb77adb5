//! Who is asking, and what they may do.

use std::net::IpAddr;

use axum::body::Body;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Uri, header};
use untaken_model::{Tenant, Text};
use untaken_store::{Scope, Token};

use crate::admission::{Admitted, Unread, discard};
use crate::{App, Failure, FailureKind, Service};

/// The header that picks a tenant, where the caller has more than one.
pub const TENANT_HEADER: &str = "untaken-tenant";

#[derive(Clone)]
pub(crate) enum Caller {
    /// Whoever can read the data folder.
    Folder,
    /// Whoever has the link that the server printed, until the first token is made.
    Link,
    /// Anyone else on loopback, until then.
    Anyone,
    Token(Token),
}

impl Caller {
    pub(crate) fn allows(&self, scope: Scope) -> bool {
        match self {
            Self::Folder | Self::Link => true,
            Self::Anyone => !matches!(scope, Scope::Raw | Scope::Admin),
            Self::Token(token) => token.allows(scope),
        }
    }

    pub(crate) fn has_tenant(&self, tenant: &Tenant) -> bool {
        if let Self::Token(token) = self {
            token.tenants.contains(tenant)
        } else {
            true
        }
    }

    /// As the ledger knows them.
    pub(crate) fn name(&self) -> Text {
        match self {
            Self::Folder => "folder".into(),
            Self::Link => "link".into(),
            Self::Anyone => "loopback".into(),
            Self::Token(token) => token.id.clone(),
        }
    }
}

/// The secret in the link that signs a browser in. It can do less than the folder's, and does not give that away.
pub fn link_secret(folder_secret: &str) -> String {
    blake3::Hash::from(blake3::derive_key("untaken link", folder_secret.as_bytes())).to_hex()[..48]
        .into()
}

pub(crate) fn forbidden(message: impl ToString) -> Failure {
    Failure::new(FailureKind::Forbidden, message)
}

pub(crate) fn text<'h>(headers: &'h HeaderMap, name: &str) -> Option<&'h str> {
    headers
        .get(name)
        .map(|value| value.to_str().unwrap_or_default())
}

pub(crate) fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, secret) = text(headers, "authorization")?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| secret.trim())
}

impl App {
    /// The service as this request may use it.
    pub(crate) fn admit(&self, headers: &HeaderMap, scope: Scope) -> Result<Service, Failure> {
        self.admit_bearer(bearer(headers), headers, scope)
    }

    pub(crate) fn admit_bearer(
        &self,
        secret: Option<&str>,
        headers: &HeaderMap,
        scope: Scope,
    ) -> Result<Service, Failure> {
        let store = &self.service.store;
        let unknown = |why| Err(Failure::new(FailureKind::Unauthenticated, why));
        let caller = match secret {
            // Hashes of this type compare in constant time.
            Some(secret) if blake3::hash(secret.as_bytes()) == self.folder_secret => Caller::Folder,
            Some(secret)
                if blake3::hash(secret.as_bytes()) == self.link_secret && !store.has_tokens() =>
            {
                Caller::Link
            }
            // An exporter may reach the server by any name, and a browser that has been lured to it says where from.
            _ if !store.has_tokens()
                && headers.contains_key(header::ORIGIN)
                && !is_local(headers, &Uri::default()) =>
            {
                return Err(not_local());
            }
            _ if !store.has_tokens() => Caller::Anyone,
            Some(secret) => store.token(secret).map_or_else(
                || unknown("the token is unknown or revoked"),
                |it| Ok(Caller::Token(it)),
            )?,
            None => unknown(
                "this server needs a token: send `Authorization: Bearer TOKEN`, or set UNTAKEN_TOKEN",
            )?,
        };
        let own = if let Caller::Token(token) = &caller {
            token.tenants.first().cloned()
        } else {
            None
        };
        let tenant = text(headers, TENANT_HEADER)
            .map(str::parse)
            .transpose()
            .map_err(Failure::invalid)?
            .or(own)
            .unwrap_or_default();
        match (caller.allows(scope), caller.has_tenant(&tenant)) {
            (true, true) => Ok(Service {
                store: store.clone(),
                tenant,
                caller,
            }),
            (false, _) if matches!(caller, Caller::Anyone) => Err(forbidden(
                "this needs the link that `untaken open` prints. A program can send that link's token as `Authorization: Bearer TOKEN`",
            )),
            (false, _) => Err(forbidden(format!("the token lacks the scope `{scope}`"))),
            (_, false) => Err(forbidden("the token is not for that tenant")),
        }
    }

    /// The same, before any of the body is held.
    pub(crate) async fn admit_body(
        &self,
        headers: &HeaderMap,
        scope: Scope,
        body: Body,
        framing: usize,
        on_refusal: impl FnOnce(&Service, Unread),
    ) -> Result<(Service, Admitted), Failure> {
        match self.admit(headers, scope) {
            Ok(service) => {
                let admitted = self
                    .admission
                    .read_body(body, framing, |refused| on_refusal(&service, refused))
                    .await?;
                Ok((service, admitted))
            }
            Err(refusal) => {
                discard(body.into_data_stream());
                Err(refusal)
            }
        }
    }
}

pub(crate) fn not_local() -> Failure {
    forbidden(
        "without tokens, this server answers only requests made to localhost, and none from other sites",
    )
}

pub(crate) fn host(headers: &HeaderMap, uri: &Uri) -> Option<Authority> {
    text(headers, header::HOST.as_str())
        .and_then(|host| host.parse().ok())
        .or(uri.authority().cloned())
}

/// With no tokens, a web page must not reach the server through the user's browser by DNS rebinding.
pub(crate) fn is_local(headers: &HeaderMap, uri: &Uri) -> bool {
    host(headers, uri).is_some_and(|it| {
        it.host().eq_ignore_ascii_case("localhost")
            || it
                .host()
                .trim_matches(['[', ']'])
                .parse()
                .is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}

/// Whether a browser sent it for a page of another origin. The browser's own word holds behind a proxy too.
pub(crate) fn is_cross_site(headers: &HeaderMap, uri: &Uri) -> bool {
    let is_foreign = |origin: &str| {
        origin
            .parse::<Uri>()
            .ok()
            .is_none_or(|it| it.authority() != host(headers, uri).as_ref())
    };
    match text(headers, "sec-fetch-site") {
        Some(site) => !matches!(site, "same-origin" | "none"),
        None => text(headers, header::ORIGIN.as_str()).is_some_and(is_foreign),
    }
}
