//! The commands that read every stored run. They run beside the store, and only their reports travel.

use serde::{Deserialize, Serialize};
use untaken_assembly::ActionRules;
use untaken_gate::{Gate, Pseudonyms, Rule, Selector};
use untaken_model::{Completeness, Run, Time};
use untaken_query::Reader;
use untaken_reports::cohort::Cohorts;
use untaken_reports::doctor::Doctor;
use untaken_reports::whatif::WhatIf;
use untaken_reports::{cohort, doctor, whatif};
use untaken_retention::Counts;
use untaken_stats::Unit;
use untaken_store::{Access, Scope, Waiting};
use untaken_vocabulary::policy::Policy;

use crate::access::forbidden;
use crate::service::now;
use crate::{Failure, FailureKind, Operation, Service};

#[derive(Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Proposal {
    /// The text of a policy file.
    pub policy: String,
    pub workflow: Option<String>,
}

/// Which runs are read, and how.
#[derive(Clone, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Survey {
    /// A run must fit all of these selectors.
    #[serde(rename = "where")]
    pub only: Vec<String>,
    /// Effects to declare, in place of the server's own.
    pub actions: Option<ActionRules>,
    /// For a rate or a comparison, the column of `runs` whose equal values count once. By default, `session`.
    pub group_by: Option<String>,
}

#[derive(Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GateRequest {
    /// The text of a rules file.
    pub rules: String,
    #[serde(default)]
    pub runs: Survey,
}

#[derive(Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CohortRequest {
    /// A selector for each.
    pub cohorts: [String; 2],
    #[serde(default)]
    pub runs: Survey,
}

#[derive(Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Checkup {
    #[serde(flatten)]
    pub report: doctor::Report,
    /// Spans and log records, whichever runs were read.
    pub records: Counts,
    /// Why the sampling policy should be looked at again.
    pub sampling_review: Vec<String>,
    pub waiting: Waiting,
}

/// A [`Survey`] under way. The first selector that cannot be evaluated ends it.
struct Sieve {
    reader: Reader,
    only: Vec<Selector>,
    actions: Option<ActionRules>,
    unit: Unit,
    pseudonyms: Pseudonyms,
    failure: Option<String>,
}

impl Sieve {
    fn fits(&mut self, run: &Run, arrived_at: Time, selector: &Selector) -> bool {
        self.failure.is_none()
            && selector
                .fits(run, arrived_at)
                .map_err(|why| self.failure = Some(why))
                .unwrap_or(false)
    }

    fn passes(&mut self, run: &mut Run, arrived_at: Time) -> bool {
        self.actions.iter().for_each(|actions| actions.declare(run));
        self.pseudonyms.resolve(run);
        if self.reader.sees_names {
            self.failure = self.failure.take().or(self
                .reader
                .store
                .reveal(&self.reader.tenant, run)
                .err()
                .map(|it| it.to_string()));
        }
        let only = std::mem::take(&mut self.only);
        let passes = only
            .iter()
            .all(|selector| self.fits(run, arrived_at, selector));
        self.only = only;
        passes
    }

    fn finish<T>(self, report: T) -> Result<T, Failure> {
        self.failure.map_or(Ok(report), |why| {
            Err(Failure::new(FailureKind::Undetermined, why))
        })
    }
}

impl Survey {
    /// `texts` are those that the caller's own rules or selectors hold, and `reads_names` says whether those read a name.
    fn sieve(
        self,
        service: &Service,
        route: &str,
        texts: Vec<&str>,
        reads_names: bool,
    ) -> Result<Sieve, Failure> {
        let only = self.only.iter().map(|text| Selector::parse(text, now()));
        let only: Vec<_> = only.collect::<Result<_, _>>().map_err(Failure::invalid)?;
        let unit = self
            .group_by
            .as_deref()
            .map_or(Some(Unit::SESSION), Unit::parse)
            .ok_or_else(|| {
                Failure::invalid(format!(
                    "runs are grouped by one of their columns: {}",
                    Vec::from_iter(Unit::columns()).join(", ")
                ))
            })?;
        let reader = service.reader(route, None)?;
        let keys = service.store.keys(&service.tenant);
        // Sealed, every name would differ from the one that is asked for.
        if (reads_names || only.iter().any(Selector::reads_names))
            && keys.as_ref().map_err(Failure::from)?.is_some()
            && !reader.sees_names
        {
            return Err(forbidden(
                "this reads an approver or a principal, which needs the scope `audit`",
            ));
        }
        let texts = texts
            .into_iter()
            .chain(only.iter().flat_map(Selector::texts));
        let pseudonyms = keys
            .ok()
            .flatten()
            .map(|keys| Pseudonyms::of(texts, &keys))
            .unwrap_or_default();
        Ok(Sieve {
            reader,
            only,
            actions: self.actions,
            unit,
            pseudonyms,
            failure: None,
        })
    }
}

/// At a rate of zero, no run is kept to stand for the routine ones.
fn must_have_weights(Service { store, tenant, .. }: &Service) -> Result<(), Failure> {
    if store.keeping().sampling.keep_rate == 0.0 && store.counts(tenant)?.sampled_out > 0 {
        let why = "`keep_rate` is 0, so no stored run stands for the routine ones and no rate can be told; `aggregates` counts them";
        return Err(Failure::new(FailureKind::Undetermined, why));
    }
    Ok(())
}

impl Operation for Proposal {
    const ROUTE: &str = "whatif";
    const SCOPE: Scope = Scope::Read;
    const ACCESS: Access = Access::Read;
    type Answer = whatif::Report;

    fn run(
        self,
        service @ Service { store, tenant, .. }: &Service,
    ) -> Result<Self::Answer, Failure> {
        service.must_know_tenant()?;
        let mut whatif = WhatIf::new(Policy::parse(&self.policy).map_err(Failure::invalid)?);
        store.each_run(tenant, |run, _| {
            if self.workflow.is_none()
                || run.overview.workflow.as_deref() == self.workflow.as_deref()
            {
                whatif.add(&run);
            }
        })?;
        Ok(whatif.finish())
    }
}

impl Operation for GateRequest {
    const ROUTE: &str = "gate";
    const SCOPE: Scope = Scope::Read;
    const ACCESS: Access = Access::Read;
    type Answer = untaken_gate::Report;

    fn run(
        self,
        service @ Service { store, tenant, .. }: &Service,
    ) -> Result<Self::Answer, Failure> {
        let gate = Gate::new(Rule::parse_all(&self.rules).map_err(Failure::invalid)?);
        let mut sieve = self.runs.sieve(
            service,
            Self::ROUTE,
            gate.texts().collect(),
            gate.reads_names(),
        )?;
        let mut gate = gate.grouped_by(sieve.unit.clone());
        let looks_back = gate.looks_back();
        gate.note_resolved_pseudonyms();
        if store.counts(tenant)?.sampled_out > 0 {
            gate.note_sampling();
        }
        let missing = looks_back
            .then(|| store.missing_turns(tenant))
            .transpose()?;
        let mut visit = |mut run: Run, arrived_at: Time, is_first: bool| {
            if is_first {
                gate.begin_session();
            }
            if missing
                .as_ref()
                .is_some_and(|missing| missing.precede(&run))
            {
                gate.note_missing_turn();
            }
            match sieve.passes(&mut run, arrived_at) && run.overview.is_agent {
                true => gate.check(&run, &Completeness::of(&run), None),
                false if looks_back => gate.pass_over(&run),
                false => {}
            }
        };
        if looks_back {
            store.each_session(tenant, visit)
        } else {
            store.each_run(tenant, |run, at| visit(run, at, true))
        }?;
        let report = gate.finish(None);
        if report.rules.iter().any(|rule| rule.rate.is_some()) {
            must_have_weights(service)?;
        }
        sieve.finish(report)
    }
}

impl Operation for CohortRequest {
    const ROUTE: &str = "diff";
    const SCOPE: Scope = Scope::Read;
    const ACCESS: Access = Access::Read;
    type Answer = cohort::Report;

    fn run(self, service: &Service) -> Result<Self::Answer, Failure> {
        let [a, b] = self
            .cohorts
            .map(|text| Selector::parse(&text, now()).map_err(Failure::invalid));
        let selectors = [a?, b?];
        let texts = selectors.iter().flat_map(Selector::texts).collect();
        let mut sieve = self.runs.sieve(
            service,
            Self::ROUTE,
            texts,
            selectors.iter().any(Selector::reads_names),
        )?;
        let mut cohorts = Cohorts::new(sieve.unit.clone());
        must_have_weights(service)?;
        service
            .store
            .each_run(&service.tenant, |mut run, arrived_at| {
                if run.overview.is_agent && sieve.passes(&mut run, arrived_at) {
                    cohorts.add(
                        &run,
                        selectors
                            .each_ref()
                            .map(|selector| sieve.fits(&run, arrived_at, selector)),
                    );
                }
            })?;
        sieve.finish(cohorts.finish())
    }
}

impl Operation for Survey {
    const ROUTE: &str = "doctor";
    const SCOPE: Scope = Scope::Read;
    const ACCESS: Access = Access::Read;
    type Answer = Checkup;

    fn run(
        self,
        service @ Service { store, tenant, .. }: &Service,
    ) -> Result<Self::Answer, Failure> {
        let (mut sieve, mut doctor) = (
            self.sieve(service, Self::ROUTE, Vec::new(), false)?,
            Doctor::default(),
        );
        store.each_run(tenant, |mut run, arrived_at| {
            if sieve.passes(&mut run, arrived_at) {
                doctor.add(&run);
            }
        })?;
        let sampling_review = store.sampling_reviews(tenant, &store.keeping().sampling, now())?;
        sieve.finish(Checkup {
            report: doctor.finish(),
            records: store.counts(tenant)?,
            sampling_review,
            waiting: store.waiting(now())?,
        })
    }
}
