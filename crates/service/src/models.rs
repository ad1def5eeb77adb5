//! The endpoints under `[models]`. A server sends content to these, and to no other.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;
use untaken_model::{NotATenant, Tenant};
use untaken_providers::{Api, Client, ClientConfig};
use untaken_replay::model_agent::{CallLimits, ModelEndpoint, SettingNames};
use untaken_reports::experiment::ListedEndpoint;

use crate::Failure;

const DEFAULT_MAX_CALLS: u32 = 1000;
const EVERY_TENANT: &str = "*";
const CALL_TIMEOUT: Duration = Duration::from_secs(60);

/// One `[models.NAME]` table. It has no `Debug`, since its URL may hold a secret.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EndpointConfig {
    pub url: String,
    #[serde(default)]
    pub api: Api,
    /// The environment variable that has the key. There is no default, so that one provider's key
    /// cannot reach another.
    pub key_env: Option<String>,
    /// The endpoint's name for the recorded model.
    pub model: Option<String>,
    /// For one experiment.
    max_calls: Option<NonZeroU32>,
    /// Who may use it. Without this, only the default tenant may, so that adding a tenant never
    /// gives it an endpoint.
    tenants: Option<Vec<String>>,
    /// It is taken only to be refused, because the error for an unknown field would quote the key.
    #[serde(alias = "api_key")]
    key: Option<IgnoredAny>,
}

impl EndpointConfig {
    /// An endpoint of Chat Completions that needs no key, and is open to every tenant.
    pub fn new(url: &str) -> Self {
        Self {
            url: url.into(),
            api: Api::default(),
            key_env: None,
            model: None,
            max_calls: None,
            tenants: Some(vec![EVERY_TENANT.into()]),
            key: None,
        }
    }
}

#[derive(Default)]
pub struct Models(BTreeMap<String, NamedEndpoint>);

#[derive(Clone)]
pub(crate) struct NamedEndpoint {
    pub(crate) listed: ListedEndpoint,
    client_config: ClientConfig,
    /// True if `key_env` names a variable that is not set.
    lacks_key: bool,
    tenants: AllowedTenants,
}

#[derive(Clone)]
enum AllowedTenants {
    Every,
    Only(Vec<Tenant>),
}

impl AllowedTenants {
    fn parse(names: Option<Vec<String>>) -> Result<Self, NotATenant> {
        let Some(names) = names else {
            return Ok(Self::Only(vec![Tenant::default()]));
        };
        if names == [EVERY_TENANT] {
            return Ok(Self::Every);
        }
        let tenants = names.iter().map(|name| name.parse());
        Ok(Self::Only(tenants.collect::<Result<_, _>>()?))
    }

    fn includes(&self, tenant: &Tenant) -> bool {
        match self {
            Self::Every => true,
            Self::Only(tenants) => tenants.contains(tenant),
        }
    }
}

impl Models {
    /// Reads the keys from the environment. A missing key fails only the experiments that need it.
    pub fn new(configs: BTreeMap<String, EndpointConfig>) -> Result<Self, Failure> {
        let mut endpoints = BTreeMap::new();
        for (name, config) in configs {
            endpoints.insert(name.clone(), NamedEndpoint::new(name, config)?);
        }
        Ok(Self(endpoints))
    }

    pub(crate) fn list(&self, tenant: &Tenant) -> Vec<ListedEndpoint> {
        let endpoints = self.0.values();
        let endpoints = endpoints.filter(|endpoint| endpoint.tenants.includes(tenant));
        endpoints.map(|endpoint| endpoint.listed.clone()).collect()
    }

    /// Another tenant's endpoint gives the same error as one that does not exist.
    pub(crate) fn find(&self, name: &str, tenant: &Tenant) -> Result<&NamedEndpoint, Failure> {
        let endpoint = self.0.get(name);
        match endpoint.filter(|endpoint| endpoint.tenants.includes(tenant)) {
            None => Err(Failure::invalid(
                "`endpoint` must be one of the names under [models] in the server's configuration, \
                 and its `tenants` must include this tenant",
            )),
            Some(endpoint) if endpoint.lacks_key => Err(Failure::invalid(format!(
                "the variable that `key_env` names under [models.{name}] is not set for the server"
            ))),
            Some(endpoint) => Ok(endpoint),
        }
    }
}

impl NamedEndpoint {
    fn new(name: String, config: EndpointConfig) -> Result<Self, Failure> {
        let refuse = |reason: &str| Failure::invalid(format!("[models.{name}]: {reason}"));
        if config.key.is_some() {
            return Err(refuse(
                "put the key in an environment variable, and name that in `key_env`",
            ));
        }
        let tenants = AllowedTenants::parse(config.tenants).map_err(|error| {
            refuse(&format!(
                "`tenants` is [\"*\"] or a list of names, and {error}"
            ))
        })?;
        let key = config
            .key_env
            .as_ref()
            .and_then(|variable| std::env::var(variable).ok());
        let key = key.filter(|key| !key.trim().is_empty());
        let lacks_key = config.key_env.is_some() && key.is_none();
        let client_config = ClientConfig {
            key,
            timeout: CALL_TIMEOUT,
            ..ClientConfig::new(&config.url, config.api)
        };
        let client =
            Client::new(client_config.clone()).map_err(|error| refuse(&error.to_string()))?;
        let listed = ListedEndpoint {
            name,
            host: client.host(),
            model: config.model,
            max_calls: config.max_calls.map_or(DEFAULT_MAX_CALLS, NonZeroU32::get),
        };
        Ok(Self {
            listed,
            client_config,
            lacks_key,
            tenants,
        })
    }

    /// Sends nothing yet.
    pub(crate) fn open(&self, limits: CallLimits) -> Result<ModelEndpoint, Failure> {
        let client = Client::new(self.client_config.clone()).map_err(Failure::unavailable)?;
        let table = format!("[models.{}]", self.listed.name);
        let settings = SettingNames {
            key: format!("the variable in `key_env` under {table}"),
            model_name: format!("`model` under {table}"),
            api: format!("`api` under {table}"),
        };
        let has_key = self.client_config.key.is_some();
        Ok(ModelEndpoint::new(client, has_key, limits).with_setting_names(settings))
    }
}
