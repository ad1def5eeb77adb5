//! The request that does all the upkeep that is due, and that says yes to what waits for the store's owner.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use untaken_assembly::{ActionRules, RuleSections};
use untaken_model::Tenant;
use untaken_retention::{Counts, Revised, Sections};
use untaken_store::{Access, Mode, Revision, Scope, Settled, Tended, Waiting, Which};

use crate::access::{Caller, forbidden};
use crate::service::now;
use crate::{Failure, Operation, Service};

#[derive(Clone, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Maintain {
    /// Reports what would be done after a yes, and does nothing.
    pub dry_run: bool,
    /// Deletes and masks by the settings that wait for this.
    pub yes: bool,
    /// Says that the clock is right, after it has jumped.
    pub trust_clock: bool,
    /// For this pass, in place of the store's own.
    pub keeping: Sections,
    pub actions: Option<ActionRules>,
    /// For whoever holds the folder: makes these and `keeping` the store's own.
    pub remember: Option<RuleSections>,
    /// For whoever holds the folder.
    pub every_tenant: bool,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Maintained {
    /// Null for a token, since settling is the whole store's.
    pub settled: Option<Settled>,
    pub revised: Revised,
    /// What still waits for a yes. In a dry run, what it took a yes for granted for.
    pub waiting: Waiting,
    #[serde(flatten)]
    pub own: Upkeep,
    pub other_tenants: BTreeMap<Tenant, Upkeep>,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Upkeep {
    pub tended: Tended,
    pub records: Counts,
}

impl Maintain {
    fn check_rights(&self, caller: &Caller) -> Result<(), Failure> {
        let brings_settings = !self.keeping.is_empty() || self.actions.is_some();
        match caller {
            Caller::Token(_) if brings_settings && !self.dry_run => Err(forbidden(
                "the configuration is the server's; a token can only try another, in a dry run",
            )),
            Caller::Folder => Ok(()),
            _ if self.remember.is_some() || self.trust_clock => Err(forbidden(
                "that is about every tenant, so only a command that is given the data folder can do it",
            )),
            _ => Ok(()),
        }
    }
}

impl Operation for Maintain {
    const ROUTE: &str = "maintain";
    const SCOPE: Scope = Scope::Admin;
    const ACCESS: Access = Access::Write;
    type Answer = Maintained;

    fn run(
        self,
        service @ Service {
            store,
            tenant,
            caller,
        }: &Service,
    ) -> Result<Maintained, Failure> {
        self.check_rights(caller)?;
        service.must_know_tenant()?;
        let is_token = matches!(caller, Caller::Token(_));
        let is_for_all = self.every_tenant && !is_token;
        if !self.dry_run {
            if let Some(rules) = self.remember {
                store.configure(rules, self.keeping.clone())?;
            }
            if self.trust_clock {
                store.trust_clock(now())?;
            }
        }
        let mut asked = self.keeping.over(store.asked_keeping());
        if !matches!(caller, Caller::Folder) {
            // Nobody else may name a place on this machine.
            asked.ledger = store.keeping().ledger.clone();
        }
        // A yes to other settings for one pass is no yes to those that wait.
        if self.yes
            && !self.dry_run
            && is_for_all
            && store.asked_keeping().sooner_than(&asked).is_empty()
        {
            store.confirm_keeping()?;
        }
        let has_yes = self.yes || self.dry_run;
        let keeping = if has_yes {
            asked.clone()
        } else {
            asked.no_sooner_than(&store.keeping())
        };

        let settled = store.settle(Which::All, now());
        // Before anything expires, so that a newly declared write has its cold record.
        let only = (!is_for_all).then_some(tenant);
        let revised = store.revise(Revision {
            tenant: only,
            may_mask: has_yes,
            is_dry: self.dry_run,
            now: now(),
        });
        let rules = store.rules();
        let actions = self.actions.as_ref().unwrap_or(&rules.actions);
        let mode = if self.dry_run {
            Mode::DryRun
        } else {
            Mode::Now
        };
        let revised = revised?;
        let upkeep = |tenant: &Tenant| -> Result<Upkeep, Failure> {
            Ok(Upkeep {
                tended: store.tend(tenant, &keeping, actions, mode, now())?,
                records: store.counts(tenant)?,
            })
        };
        // One tenant's fault does not hold up the others.
        let own = upkeep(tenant);
        let others = store
            .tenants()?
            .into_iter()
            .filter(|other| is_for_all && other != tenant);
        let others: Vec<_> = others
            .map(|other| upkeep(&other).map(|upkeep| (other, upkeep)))
            .collect();

        let mut waiting = Waiting {
            deletions: asked.sooner_than(&store.keeping()),
            ..store.waiting(now())?
        };
        if self.yes && !self.dry_run {
            waiting = Waiting {
                clock_jumped_from: waiting.clock_jumped_from,
                ..Waiting::default()
            };
        }
        Ok(Maintained {
            settled: Some(settled?).filter(|_| !is_token),
            revised,
            waiting,
            own: own?,
            other_tenants: others.into_iter().collect::<Result<_, _>>()?,
        })
    }
}
