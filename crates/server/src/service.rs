//! What the commands do. The API calls this, and so does a command that holds the folder itself.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use untaken_assembly::fixture::{Disclosure, Fixture};
use untaken_ingest::{Batch, Limits};
use untaken_model::{Run, RunId, RunPrefix, Tenant, Time};
use untaken_query::{Patience, Reader, Rows, blocking};
use untaken_reports::{Filter, Listed};
use untaken_retention::Revised;
use untaken_store::{Access, Appended, Asked, Event, Mode, Repeats, Revision, Scope, Store, Which};

use crate::Failure;
use crate::access::Caller;

/// The store, as one caller has it for one tenant.
#[derive(Clone)]
pub struct Service {
    pub(crate) store: Arc<Store>,
    pub(crate) tenant: Tenant,
    pub(crate) caller: Caller,
}

/// A request that is posted as JSON, or carried out where the folder is held.
pub trait Operation: Serialize + DeserializeOwned + JsonSchema + Send + 'static {
    /// Under `/api/v1`.
    const ROUTE: &str;
    const SCOPE: Scope;
    const ACCESS: Access;
    type Answer: Serialize + DeserializeOwned + JsonSchema + Send + 'static;

    /// It may block.
    fn run(self, service: &Service) -> Result<Self::Answer, Failure>;
}

/// What became of the spans and log records of one batch.
#[derive(Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Imported {
    pub stored: u64,
    pub repeated: u64,
    pub rejected: u64,
    pub reasons: String,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FixtureOptions {
    /// Take the run's whole conversation.
    pub session: bool,
    /// Give values as they were sent, and not disguised.
    pub keep_sensitive: bool,
}

pub(crate) fn now() -> Time {
    jiff::Timestamp::now().into()
}

impl Service {
    /// For whoever holds the folder.
    pub fn new(store: Store, tenant: Tenant) -> Self {
        Self {
            store: Arc::new(store),
            tenant,
            caller: Caller::Folder,
        }
    }

    pub fn limits(&self) -> Limits {
        self.store.limits()
    }

    pub async fn ask<O: Operation>(&self, operation: O) -> Result<O::Answer, Failure> {
        self.blocking(move |service| operation.run(service)).await
    }

    pub async fn runs(&self, filter: &Filter) -> Result<Vec<Listed>, Failure> {
        self.check_searchable(filter).await?;
        Ok(self
            .blocking(|it| it.reader("runs", None))
            .await?
            .runs(filter)
            .await?)
    }

    /// A search hashes its input. Without the key it would find nothing, and not say why.
    pub(crate) async fn check_searchable(&self, filter: &Filter) -> Result<(), Failure> {
        if filter.find.is_some() || filter.entity.is_some() {
            self.blocking(|it| Ok(it.store.keys(&it.tenant)?)).await?;
        }
        Ok(())
    }

    pub async fn run(&self, prefix: RunPrefix) -> Result<Run, Failure> {
        let (reader, run_id) = self
            .blocking(move |it| {
                it.find(&prefix)
                    .and_then(|id| Ok((it.reader("run", Some(id))?, id)))
            })
            .await?;
        Ok(reader.run(run_id.into()).await?)
    }

    pub(crate) async fn pair(&self, [a, b]: [RunPrefix; 2]) -> Result<[[Run; 1]; 2], Failure> {
        Ok([[self.run(a).await?], [self.run(b).await?]])
    }

    pub async fn raw(&self, prefix: RunPrefix) -> Result<serde_json::Value, Failure> {
        self.blocking(move |it| Ok(it.store.raw(&it.tenant, it.find(&prefix)?, &it.asked())?))
            .await
    }

    pub async fn fixture(
        &self,
        prefix: RunPrefix,
        options: FixtureOptions,
    ) -> Result<Fixture, Failure> {
        let run = self.nameless().run(prefix).await?;
        let runs = match run.overview.session.filter(|_| options.session) {
            Some(session) => {
                let turns = self
                    .nameless()
                    .runs(&Filter {
                        session: Some(session.into()),
                        ..Filter::default()
                    })
                    .await?;
                turns.iter().rev().map(|turn| turn.run_id).collect()
            }
            None if options.session => return Err(Failure::invalid("the run has no session")),
            None => vec![run.run_id],
        };
        let disclosure = if options.keep_sensitive {
            Disclosure::AsSent
        } else {
            Disclosure::Disguised
        };
        self.blocking(move |it| {
            Ok(it
                .store
                .fixture(&it.tenant, &runs, disclosure, &it.asked())?)
        })
        .await
    }

    pub async fn sql(&self, statement: &str, patience: Patience) -> Result<Rows, Failure> {
        Ok(self
            .blocking(|it| it.reader("sql", None))
            .await?
            .sql(statement, patience)
            .await?)
    }

    /// Blocks until the batch is durable.
    pub fn import(&self, batch: Batch) -> Result<Imported, Failure> {
        let Appended {
            stored,
            repeated,
            rejections,
        } = self.append(batch, Repeats::Now)?;
        Ok(Imported {
            stored,
            repeated,
            rejected: rejections.total(),
            reasons: rejections.to_string(),
        })
    }

    /// Blocks while it settles.
    pub fn settle(&self, which: Which) -> Result<(), Failure> {
        Ok(self.store.settle(which, now()).map(drop)?)
    }

    /// Gives stored runs the effects and the costs that the settings have gained.
    pub fn revise(&self) -> Result<Revised, Failure> {
        Ok(self.store.revise(Revision {
            tenant: None,
            may_mask: false,
            is_dry: false,
            now: now(),
        })?)
    }

    /// A server's own pass. One tenant's fault does not hold up the others.
    pub(crate) fn tend(&self) -> Result<(), Failure> {
        // Nothing expires before a newly declared write has its cold record.
        self.revise()?;
        let store = &self.store;
        let (keeping, rules) = (store.keeping(), store.rules());
        let passes =
            Vec::from_iter(store.tenants()?.iter().map(|tenant| {
                store.tend(tenant, &keeping, &rules.actions, Mode::Scheduled, now())
            }));
        Ok(passes.into_iter().try_for_each(|pass| pass.map(drop))?)
    }

    pub(crate) fn append(&self, batch: Batch, repeats: Repeats) -> Result<Appended, Failure> {
        let mut all = Appended::default();
        for (tenant, batch) in
            batch.by_tenant(&self.tenant, |tenant| self.caller.has_tenant(tenant))
        {
            let Appended {
                stored,
                repeated,
                rejections,
            } = self.store.append(&tenant, batch, repeats, now())?;
            (all.stored, all.repeated) = (all.stored + stored, all.repeated + repeated);
            all.rejections.absorb(&rejections);
        }
        Ok(all)
    }

    pub(crate) fn asked(&self) -> Asked {
        Asked {
            by: self.caller.name(),
            at: now(),
        }
    }

    pub(crate) fn find(&self, prefix: &RunPrefix) -> Result<RunId, Failure> {
        Ok(self.store.find(&self.tenant, prefix)?)
    }

    /// A mistyped or forgotten tenant must not read as one with no runs. A token has only tenants that it was given.
    pub(crate) fn must_have_tenant(&self) -> Result<(), Failure> {
        let all = self.store.tenants()?;
        if matches!(self.caller, Caller::Token(_)) || all.is_empty() || all.contains(&self.tenant) {
            return Ok(());
        }
        let all = Vec::from_iter(all.iter().map(Tenant::as_str)).join(", ");
        Err(Failure::invalid(format!(
            "the store has no tenant `{}`. It has: {all}",
            self.tenant
        )))
    }

    /// The same, for a read. The default tenant cannot have been mistyped, and a tenant with a token may have no runs yet.
    pub(crate) fn must_know_tenant(&self) -> Result<(), Failure> {
        let has_token = || {
            self.store
                .tokens()
                .iter()
                .any(|token| token.tenants.contains(&self.tenant))
        };
        if self.tenant == Tenant::default() || has_token() {
            Ok(())
        } else {
            self.must_have_tenant()
        }
    }

    pub(crate) fn nameless(&self) -> Reader {
        Reader {
            store: self.store.clone(),
            tenant: self.tenant.clone(),
            sees_names: false,
        }
    }

    /// A token that sees names is noted in the ledger first, so this blocks.
    pub(crate) fn reader(&self, route: &str, run_id: Option<RunId>) -> Result<Reader, Failure> {
        self.must_know_tenant()?;
        let sees_names = self.caller.allows(Scope::Audit);
        if sees_names && matches!(self.caller, Caller::Token(_)) {
            self.store.note(
                &self.tenant,
                &self.asked(),
                [Event::NamesRead {
                    run_id,
                    route: route.into(),
                }],
            )?;
        }
        Ok(Reader {
            sees_names,
            ..self.nameless()
        })
    }

    pub(crate) async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let service = self.clone();
        blocking(move || Ok(work(&service))).await?
    }
}
