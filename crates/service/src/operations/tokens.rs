//! Making, listing and revoking tokens. A token with the scope `admin` manages only those of its
//! own tenant.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_model::{Tenant, Text};
use untaken_store::{NewToken, OpenMode, Scope, Token};

use crate::{Caller, Failure, Operation, Service};

const MAX_NAME_BYTES: usize = 100;

fn has_every_tenant(caller: &Caller, tenants: &[Tenant]) -> bool {
    tenants.iter().all(|tenant| caller.has_tenant(tenant))
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MakeToken {
    pub name: Option<Text>,
    pub scopes: Vec<Scope>,
    /// For ingest, tenants beside the request's own.
    #[serde(default)]
    pub other_tenants: Vec<Tenant>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "MadeToken")]
pub struct CreatedToken {
    #[serde(flatten)]
    pub token: Token,
    /// It is shown this once.
    #[serde(rename = "token")]
    pub secret: String,
}

impl Operation for MakeToken {
    const NAME: &str = "create_token";
    const SCOPE: Scope = Scope::Admin;
    const OPEN_MODE: OpenMode = OpenMode::Write;
    type Response = CreatedToken;

    async fn run(self, service: &Service) -> Result<CreatedToken, Failure> {
        service.blocking(|service| self.create(service)).await
    }
}

impl MakeToken {
    fn create(self, service: &Service) -> Result<CreatedToken, Failure> {
        if !has_every_tenant(&service.caller, &self.other_tenants) {
            return Err(Failure::forbidden(
                "a token can make tokens only for its own tenant",
            ));
        }
        if let Some(name) = &self.name
            && name.len() > MAX_NAME_BYTES
        {
            return Err(Failure::invalid(format!(
                "a token's name has up to {MAX_NAME_BYTES} bytes"
            )));
        }

        let mut tenants = vec![service.tenant.clone()];
        for tenant in self.other_tenants {
            if !tenants.contains(&tenant) {
                tenants.push(tenant);
            }
        }
        let new_token = NewToken {
            name: self.name,
            tenants,
            scopes: self.scopes,
        };
        let (token, secret) = service
            .store
            .create_token(new_token, &service.requester())?;
        Ok(CreatedToken { token, secret })
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListTokens {}

impl Operation for ListTokens {
    const NAME: &str = "tokens";
    const SCOPE: Scope = Scope::Admin;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = Vec<Token>;

    async fn run(self, service: &Service) -> Result<Vec<Token>, Failure> {
        // The store keeps its tokens in memory, so this does not block.
        let mut tokens = service.store.tokens.list();
        tokens.retain(|token| has_every_tenant(&service.caller, &token.tenants));
        Ok(tokens)
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RevokeToken {
    /// Or its name.
    pub id: String,
    /// Only a token of this tenant is meant.
    #[serde(default)]
    pub tenant: Option<Tenant>,
}

impl Operation for RevokeToken {
    const NAME: &str = "revoke_token";
    const SCOPE: Scope = Scope::Admin;
    const OPEN_MODE: OpenMode = OpenMode::Write;
    type Response = Token;

    async fn run(self, service: &Service) -> Result<Token, Failure> {
        service.blocking(|service| self.revoke(service)).await
    }
}

impl RevokeToken {
    fn revoke(self, service: &Service) -> Result<Token, Failure> {
        // The default tenant is what a request has when it names none, so it narrows nothing.
        let named_tenant = match &self.tenant {
            Some(tenant) => Some(tenant),
            None if service.tenant == Tenant::default() => None,
            None => Some(&service.tenant),
        };
        let may_revoke = |token: &Token| {
            has_every_tenant(&service.caller, &token.tenants)
                && named_tenant.is_none_or(|tenant| token.tenants.contains(tenant))
        };
        let store = &service.store;
        Ok(store.revoke_token(self.id.trim(), may_revoke, &service.requester())?)
    }
}
