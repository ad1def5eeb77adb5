//! The requests that decide what is kept.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use untaken_analysis::ActionRules;
use untaken_model::{RunPrefix, Tenant, Time};
use untaken_query::{Filter, is_searchable};
use untaken_store::{Access, Counts, Erased, Mode, Pin, Position, Scope, Sections, Settled, Tended, Which};

use crate::access::{Caller, forbidden};
use crate::service::now;
use crate::{Failure, Operation, Service};

#[derive(Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Maintain {
    pub dry_run: bool,
    /// For this pass, in place of the store's own.
    pub keeping: Sections,
    pub actions: Option<ActionRules>,
    /// For whoever holds the folder.
    pub every_tenant: bool,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Maintained {
    /// Null for a token, since settling is the whole store's.
    pub settled: Option<Settled>,
    #[serde(flatten)]
    pub own: Upkeep,
    pub other_tenants: BTreeMap<Tenant, Upkeep>,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Upkeep {
    pub tended: Tended,
    pub records: Counts,
}

impl Operation for Maintain {
    const ROUTE: &str = "maintain";
    const SCOPE: Scope = Scope::Admin;
    const ACCESS: Access = Access::Write;
    type Answer = Maintained;

    fn run(self, Service { store, tenant, caller }: &Service) -> Result<Maintained, Failure> {
        if matches!(caller, Caller::Token(_)) && !self.dry_run && (!self.keeping.is_empty() || self.actions.is_some()) {
            return Err(forbidden("the configuration is the server's; a token can only try another, in a dry run"));
        }
        let mut keeping = self.keeping.over(store.keeping().clone());
        if !matches!(caller, Caller::Folder) {
            // Nobody else may name a place on this machine.
            keeping.ledger = store.keeping().ledger.clone();
        }
        let (actions, mode) = (
            self.actions.as_ref().unwrap_or(&store.rules().actions),
            if self.dry_run { Mode::DryRun } else { Mode::Now },
        );
        let upkeep = |tenant: &Tenant| {
            Ok::<_, Failure>(Upkeep {
                tended: store.tend(tenant, &keeping, actions, mode, now())?,
                records: store.counts(tenant)?,
            })
        };
        let (settled, is_token) = (store.settle(Which::All, now()), matches!(caller, Caller::Token(_)));
        let others = store.tenants()?.into_iter().filter(|it| it != tenant && self.every_tenant && !is_token);
        let (own, others) = (upkeep(tenant), Vec::from_iter(others.map(|it| upkeep(&it).map(|upkeep| (it, upkeep)))));
        Ok(Maintained {
            settled: Some(settled?).filter(|_| !is_token),
            own: own?,
            other_tenants: others.into_iter().collect::<Result<_, _>>()?,
        })
    }
}

#[derive(Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PositionRequest {
    /// In place of the store's own.
    pub keeping: Sections,
}

impl Operation for PositionRequest {
    const ROUTE: &str = "retention";
    const SCOPE: Scope = Scope::Read;
    const ACCESS: Access = Access::Read;
    type Answer = Position;

    fn run(self, Service { store, tenant, .. }: &Service) -> Result<Position, Failure> {
        Ok(store.position(tenant, self.keeping.over(store.keeping().clone()), now())?)
    }
}

#[derive(Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PinRequest {
    pub run: RunPrefix,
    #[serde(default)]
    pub payloads: bool,
    #[serde(default)]
    pub hold: bool,
    pub until: Option<Time>,
}

impl Operation for PinRequest {
    const ROUTE: &str = "pin";
    const SCOPE: Scope = Scope::Admin;
    const ACCESS: Access = Access::Write;
    type Answer = Pin;

    fn run(self, service: &Service) -> Result<Pin, Failure> {
        let Self { run, payloads, hold, until } = self;
        Ok(service.store.pin(
            &service.tenant,
            Pin { run_id: service.find(&run)?, payloads, hold, until, rule: None },
            &service.asked(),
        )?)
    }
}

#[derive(Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Unpin {
    pub run: RunPrefix,
}

impl Operation for Unpin {
    const ROUTE: &str = "unpin";
    const SCOPE: Scope = Scope::Admin;
    const ACCESS: Access = Access::Write;
    type Answer = ();

    fn run(self, service: &Service) -> Result<(), Failure> {
        Ok(service.store.unpin(&service.tenant, service.find(&self.run)?, &service.asked())?)
    }
}

#[derive(Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListPins {}

impl Operation for ListPins {
    const ROUTE: &str = "pins";
    const SCOPE: Scope = Scope::Read;
    const ACCESS: Access = Access::Read;
    type Answer = Vec<Pin>;

    fn run(self, service: &Service) -> Result<Vec<Pin>, Failure> {
        service.must_have_tenant()?;
        Ok(service.store.pins(&service.tenant, now())?)
    }
}

/// It has one of the three subjects.
#[derive(Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Erase {
    pub run: Option<RunPrefix>,
    pub session: Option<String>,
    pub person: Option<String>,
    #[serde(default)]
    pub dry_run: bool,
}

impl Operation for Erase {
    const ROUTE: &str = "erase";
    const SCOPE: Scope = Scope::Admin;
    const ACCESS: Access = Access::Write;
    type Answer = Erased;

    fn run(self, service: &Service) -> Result<Erased, Failure> {
        let subject = self.session.as_deref().or(self.person.as_deref());
        let runs = match (&self.run, self.session.clone(), self.person.clone()) {
            (Some(run), None, None) => vec![service.find(run)?],
            (None, None, Some(person)) if !is_searchable(&person) => {
                return Err(Failure::invalid("name one person, by a value with a letter or a digit in it"));
            }
            (None, session, find)
                if session.is_some() != find.is_some() && subject.is_some_and(|it| !it.trim().is_empty()) =>
            {
                service.must_have_tenant()?;
                // `show` prints a person's record as `crm:4471`.
                let as_entity = find
                    .clone()
                    .filter(|it| it.contains(':'))
                    .map(|it| Filter { entity: Some(it), ..Filter::default() });
                let mut found = BTreeSet::new();
                for filter in as_entity.into_iter().chain([Filter { session, find, ..Filter::default() }]) {
                    let listed = tokio::runtime::Handle::current()
                        .block_on(service.nameless().runs(&Filter { all: true, ..filter }))?;
                    found.extend(listed.iter().map(|it| it.run_id));
                }
                found.into_iter().collect()
            }
            _ => return Err(Failure::invalid("name one run, one session or one person")),
        };
        Ok(service.store.erase(&service.tenant, &runs, subject, self.dry_run, &service.asked())?)
    }
}
