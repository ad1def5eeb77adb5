//! The requests that manage tokens. A token with the scope `admin` manages those of its own tenant.

use serde::{Deserialize, Serialize};
use untaken_model::{Tenant, Text};
use untaken_store::{Access, Scope, Token};

use crate::access::forbidden;
use crate::{Failure, Operation, Service};

const MAX_NAME_BYTES: usize = 100;

fn is_own(service: &Service, token: &Token) -> bool {
    token
        .tenants
        .iter()
        .all(|tenant| service.caller.has_tenant(tenant))
}

#[derive(Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MakeToken {
    pub name: Option<Text>,
    pub scopes: Vec<Scope>,
    /// For ingest, tenants beside the request's own.
    #[serde(default)]
    pub other_tenants: Vec<Tenant>,
}

#[derive(Serialize, Deserialize, schemars::JsonSchema)]
pub struct MadeToken {
    #[serde(flatten)]
    pub about: Token,
    /// It is shown this once.
    pub token: String,
}

impl Operation for MakeToken {
    const ROUTE: &str = "tokens/create";
    const SCOPE: Scope = Scope::Admin;
    const ACCESS: Access = Access::Write;
    type Answer = MadeToken;

    fn run(self, service: &Service) -> Result<MadeToken, Failure> {
        if !self
            .other_tenants
            .iter()
            .all(|tenant| service.caller.has_tenant(tenant))
        {
            return Err(forbidden("a token can make tokens only for its own tenant"));
        } else if self
            .name
            .as_ref()
            .is_some_and(|name| name.len() > MAX_NAME_BYTES)
        {
            return Err(Failure::invalid(format!(
                "a token's name has up to {MAX_NAME_BYTES} bytes"
            )));
        }
        let mut tenants = vec![service.tenant.clone()];
        self.other_tenants
            .into_iter()
            .for_each(|tenant| tenants.extend((!tenants.contains(&tenant)).then_some(tenant)));
        let (about, token) =
            service
                .store
                .make_token(self.name, tenants, self.scopes, &service.asked())?;
        Ok(MadeToken { about, token })
    }
}

#[derive(Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListTokens {}

impl Operation for ListTokens {
    const ROUTE: &str = "tokens";
    const SCOPE: Scope = Scope::Admin;
    const ACCESS: Access = Access::Read;
    type Answer = Vec<Token>;

    fn run(self, service: &Service) -> Result<Vec<Token>, Failure> {
        Ok(service
            .store
            .tokens()
            .into_iter()
            .filter(|token| is_own(service, token))
            .collect())
    }
}

#[derive(Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RevokeToken {
    /// Or its name.
    pub id: String,
    /// Only a token of this tenant is meant.
    #[serde(default)]
    pub tenant: Option<Tenant>,
}

impl Operation for RevokeToken {
    const ROUTE: &str = "tokens/revoke";
    const SCOPE: Scope = Scope::Admin;
    const ACCESS: Access = Access::Write;
    type Answer = Token;

    fn run(self, service: &Service) -> Result<Token, Failure> {
        let named = self
            .tenant
            .as_ref()
            .or(Some(&service.tenant).filter(|tenant| **tenant != Tenant::default()));
        let is_meant = |token: &Token| {
            is_own(service, token) && named.is_none_or(|tenant| token.tenants.contains(tenant))
        };
        Ok(service
            .store
            .revoke_token(self.id.trim(), is_meant, &service.asked())?)
    }
}
