//! What the commands do. The API calls this, and so does a command that holds the folder itself.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use untaken_analysis::ActionRules;
use untaken_analysis::fixture::{Disclosure, Fixture};
use untaken_ingest::{Batch, Limits};
use untaken_model::{Run, RunPrefix, Tenant, Time};
use untaken_query::{Filter, Listed, Rows, blocking};
use untaken_store::{Appended, Counts, Repeats, Settled, Store, Which};

use crate::{Failure, FailureKind};

#[derive(Clone)]
pub struct Service {
    store: Arc<Store>,
    tenant: Tenant,
}

/// What became of the spans and log records of one batch.
#[derive(Debug, Serialize, Deserialize)]
pub struct Imported {
    pub stored: u64,
    pub repeated: u64,
    pub rejected: u64,
    pub reasons: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Maintained {
    pub settled: Settled,
    pub records: Counts,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FixtureOptions {
    /// Take the run's whole conversation.
    pub session: bool,
    pub keep_sensitive: bool,
}

pub(crate) fn now() -> Time {
    jiff::Timestamp::now().into()
}

impl Service {
    pub fn new(store: Store) -> Self {
        Self { store: Arc::new(store), tenant: Tenant::default() }
    }

    pub fn limits(&self) -> Limits {
        self.store.limits()
    }

    pub async fn runs(&self, filter: &Filter) -> Result<Vec<Listed>, Failure> {
        if filter.find.is_some() || filter.entity.is_some() {
            // A search hashes its input. Without the key it would find nothing, and not say why.
            self.with_store(|store, tenant| store.keys(tenant)).await?;
        }
        Ok(untaken_query::runs(&self.store, &self.tenant, filter).await?)
    }

    pub async fn run(&self, prefix: RunPrefix) -> Result<Run, Failure> {
        Ok(untaken_query::run(&self.store, &self.tenant, prefix).await?)
    }

    pub async fn raw(&self, prefix: RunPrefix) -> Result<serde_json::Value, Failure> {
        self.with_store(move |store, tenant| store.raw(tenant, store.find(tenant, &prefix)?)).await
    }

    pub async fn fixture(&self, prefix: RunPrefix, options: FixtureOptions) -> Result<Fixture, Failure> {
        let run = self.run(prefix).await?;
        let runs = match run.overview.session.filter(|_| options.session) {
            Some(session) => {
                let turns = self.runs(&Filter { session: Some(session.into()), ..Filter::default() }).await?;
                turns.iter().rev().map(|turn| turn.run_id).collect()
            }
            None if options.session => return Err(Failure::new(FailureKind::Invalid, "the run has no session")),
            None => vec![run.run_id],
        };
        let disclosure = if options.keep_sensitive { Disclosure::AsSent } else { Disclosure::Disguised };
        self.with_store(move |store, tenant| store.fixture(tenant, &runs, disclosure)).await
    }

    pub async fn sql(&self, statement: &str) -> Result<Rows, Failure> {
        Ok(untaken_query::sql(&self.store, &self.tenant, statement).await?)
    }

    pub async fn maintain(&self) -> Result<Maintained, Failure> {
        self.with_store(|store, tenant| {
            Ok(Maintained { settled: store.settle(Which::All)?, records: store.counts(tenant)? })
        })
        .await
    }

    /// Blocks until the batch is durable.
    pub fn import(&self, batch: Batch) -> Result<Imported, Failure> {
        let Appended { stored, repeated, rejections } = self.append(batch, Repeats::Now)?;
        Ok(Imported { stored, repeated, rejected: rejections.total(), reasons: rejections.to_string() })
    }

    /// Blocks while it settles the runs that are due.
    pub fn settle_ripe(&self) -> Result<(), Failure> {
        self.store.settle(Which::Ripe(now())).map(drop).map_err(|error| Failure::from(&error))
    }

    pub(crate) fn append(&self, batch: Batch, repeats: Repeats) -> Result<Appended, Failure> {
        self.store.append(&self.tenant, batch, repeats, now()).map_err(|error| Failure::from(&error))
    }

    pub(crate) fn rules_fingerprint(&self) -> String {
        self.store.rules().fingerprint()
    }

    pub(crate) fn is_backlogged(&self) -> bool {
        self.store.is_backlogged()
    }

    pub(crate) fn declared_effects(&self) -> ActionRules {
        self.store.rules().actions.clone()
    }

    pub(crate) async fn with_store<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Store, &Tenant) -> untaken_store::Result<T> + Send + 'static,
    ) -> Result<T, Failure> {
        let Self { store, tenant } = self.clone();
        Ok(blocking(move || work(&store, &tenant)).await?)
    }
}
