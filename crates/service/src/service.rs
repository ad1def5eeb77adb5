//! The store as one caller has it for one tenant, and the checks that operations share.

mod operation;
mod scanning;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tracing::Instrument;
use untaken_ingest::Limits;
use untaken_model::{RunId, RunPrefix, Tenant, Time};
use untaken_query::{TenantQueries, run_blocking};
use untaken_store::{Event, Requester, ScanMonitor, Scope, Store};

pub use self::operation::{JsonOperation, Operation};
use crate::jobs::Jobs;
use crate::models::Models;
use crate::{Caller, Failure};

const FINDINGS_WAIT: Duration = Duration::from_secs(10);
/// This is enough for a server that is not busy.
const FINDINGS_WAIT_OF_PAGE: Duration = Duration::from_millis(400);

/// The store, as one caller has it for one tenant.
#[derive(Clone)]
pub struct Service {
    pub(crate) store: Arc<Store>,
    pub(crate) tenant: Tenant,
    pub(crate) caller: Caller,
    pub(crate) models: Arc<Models>,
    pub(crate) jobs: Arc<Jobs>,
    /// See [`Service::without_names`].
    hides_names: bool,
    /// How long a reader of findings waits for the latest runs to settle.
    findings_wait: Duration,
    scan_slots: Arc<Semaphore>,
    /// See [`Service::with_monitor`].
    monitor: Option<ScanMonitor>,
}

/// The system's time. The store never reads the clock, so it is given this.
pub fn now() -> Time {
    jiff::Timestamp::now().into()
}

impl Service {
    /// For whoever holds the data folder.
    pub fn new(store: Store, tenant: Tenant) -> Self {
        Self {
            store: Arc::new(store),
            tenant,
            caller: Caller::Folder,
            models: Arc::default(),
            jobs: Arc::default(),
            hides_names: false,
            findings_wait: FINDINGS_WAIT,
            scan_slots: scanning::new_scan_slots(),
            monitor: None,
        }
    }

    /// Lets experiments send content to these endpoints.
    #[must_use]
    pub fn with_models(self, models: Models) -> Self {
        Self {
            models: Arc::new(models),
            ..self
        }
    }

    /// The same store for another caller, who must have `scope` and `tenant`.
    pub fn for_caller(
        &self,
        caller: Caller,
        tenant: Tenant,
        scope: Scope,
    ) -> Result<Self, Failure> {
        caller.require_scope(scope)?;
        if !caller.has_tenant(&tenant) {
            return Err(Failure::forbidden("the token is not for that tenant"));
        }
        Ok(Self {
            tenant,
            caller,
            hides_names: false,
            ..self.clone()
        })
    }

    /// For a view that shows no approver or principal. Its reads leave names sealed, whoever the
    /// caller is, so they add nothing to the ledger. An unknown tenant reads as an empty one.
    pub fn without_names(&self) -> Self {
        Self {
            hides_names: true,
            ..self.clone()
        }
    }

    /// A page should open at once, even if it then lacks the last few seconds' findings.
    #[must_use]
    pub fn for_page(self) -> Self {
        Self {
            findings_wait: FINDINGS_WAIT_OF_PAGE,
            ..self
        }
    }

    /// For the server's own needs, such as authentication and backpressure. Whatever a user asks
    /// for goes through [`Service::execute`].
    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn tenant(&self) -> &Tenant {
        &self.tenant
    }

    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    pub fn limits(&self) -> Limits {
        self.store.engine.limits()
    }

    /// Carries out an operation, if the caller has its scope.
    pub async fn execute<O: Operation>(&self, operation: O) -> Result<O::Response, Failure> {
        self.caller.require_scope(O::SCOPE)?;
        let span = tracing::info_span!("operation", operation = O::NAME);
        operation.run(self).instrument(span).await
    }

    /// Runs `work` on a thread that may block.
    pub async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let service = self.clone();
        run_blocking(move || Ok(work(&service))).await?
    }

    /// Who is asking and when, for the ledger.
    pub(crate) fn requester(&self) -> Requester {
        Requester {
            by: self.caller.ledger_name(),
            at: now(),
        }
    }

    /// Blocks.
    pub(crate) fn find_run(&self, prefix: &RunPrefix) -> Result<RunId, Failure> {
        Ok(self.store.engine.find_run(&self.tenant, prefix)?)
    }

    /// Waits a while for the findings to include every run that has finished. Blocks.
    pub(crate) fn wait_for_findings(&self) -> Result<(), Failure> {
        let findings = &self.store.findings;
        Ok(findings.wait_for_server(&self.tenant, now(), self.findings_wait)?)
    }

    /// Refuses a tenant that the store does not have, so that a mistyped or forgotten one does not
    /// read as a tenant with no runs. A token passes, since it has only the tenants that it was
    /// given. Blocks.
    pub(crate) fn require_stored_tenant(&self) -> Result<(), Failure> {
        let tenants = self.store.tenants()?;
        if self.caller.is_token() || tenants.is_empty() || tenants.contains(&self.tenant) {
            return Ok(());
        }
        let names: Vec<_> = tenants.iter().map(Tenant::as_str).collect();
        Err(Failure::invalid(format!(
            "the store has no tenant `{}`. It has: {}",
            self.tenant,
            names.join(", ")
        )))
    }

    /// A more lenient [`Self::require_stored_tenant`], for reads. The default tenant cannot have
    /// been mistyped, and a tenant with a token may have no runs yet. Blocks.
    pub(crate) fn require_known_tenant(&self) -> Result<(), Failure> {
        if self.tenant == Tenant::default() || self.tenant_has_token() {
            return Ok(());
        }
        self.require_stored_tenant()
    }

    fn tenant_has_token(&self) -> bool {
        let tokens = self.store.tokens.list();
        tokens
            .iter()
            .any(|token| token.tenants.contains(&self.tenant))
    }

    /// Queries that leave approvers and principals sealed.
    pub(crate) fn queries_without_names(&self) -> TenantQueries {
        TenantQueries {
            store: self.store.clone(),
            tenant: self.tenant.clone(),
            reveals_names: false,
        }
    }

    /// Queries that reveal approvers and principals if the caller has the scope `audit`. For a
    /// token, that is first recorded in the ledger, under `operation_name`. Blocks.
    pub(crate) fn queries_for_caller(
        &self,
        operation_name: &str,
        run_id: Option<RunId>,
    ) -> Result<TenantQueries, Failure> {
        if self.hides_names {
            return Ok(self.queries_without_names());
        }
        self.require_known_tenant()?;

        let reveals_names = self.caller.allows(Scope::Audit);
        if reveals_names && self.caller.is_token() {
            let event = Event::NamesRead {
                run_id,
                route: operation_name.into(),
            };
            self.store
                .ledger
                .record(&self.tenant, &self.requester(), [event])?;
        }
        Ok(TenantQueries {
            reveals_names,
            ..self.queries_without_names()
        })
    }
}
