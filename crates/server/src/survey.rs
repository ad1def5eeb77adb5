//! The commands that read every stored run. They run beside the store, and only their reports travel.

use serde::{Deserialize, Serialize};
use untaken_analysis::cohort::{self, Cohorts};
use untaken_analysis::doctor::{self, Doctor};
use untaken_analysis::whatif::{self, WhatIf};
use untaken_analysis::{ActionRules, Completeness};
use untaken_gate::{Gate, Rule, Selector};
use untaken_model::Run;
use untaken_store::Counts;
use untaken_vocabulary::policy::Policy;

use crate::service::now;
use crate::{Failure, FailureKind, Service};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Proposal {
    /// The text of a policy file.
    pub policy: String,
    pub workflow: Option<String>,
}

/// Which runs are read, and how.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Survey {
    /// A run must fit all of these selectors.
    #[serde(rename = "where")]
    pub only: Vec<String>,
    /// Effects to declare, in place of the server's own.
    pub actions: Option<ActionRules>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GateRequest {
    /// The text of a rules file.
    pub rules: String,
    #[serde(default)]
    pub runs: Survey,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CohortRequest {
    /// A selector for each.
    pub cohorts: [String; 2],
    #[serde(default)]
    pub runs: Survey,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Checkup {
    #[serde(flatten)]
    pub report: doctor::Report,
    /// Spans and log records, whichever runs were read.
    pub records: Counts,
}

fn invalid(message: impl ToString) -> Failure {
    Failure::new(FailureKind::Invalid, message)
}

/// A [`Survey`] under way. The first selector that cannot be evaluated ends it.
struct Sieve {
    only: Vec<Selector>,
    actions: ActionRules,
    failure: Option<String>,
}

impl Sieve {
    fn fits(&mut self, run: &Run, selector: &Selector) -> bool {
        self.failure.is_none() && selector.fits(run).map_err(|why| self.failure = Some(why)).unwrap_or(false)
    }

    fn passes(&mut self, run: &mut Run) -> bool {
        self.actions.declare(run);
        let only = std::mem::take(&mut self.only);
        let passes = only.iter().all(|selector| self.fits(run, selector));
        self.only = only;
        passes
    }

    fn finish<T>(self, report: T) -> Result<T, Failure> {
        self.failure.map_or(Ok(report), |why| Err(Failure::new(FailureKind::Unavailable, why)))
    }
}

impl Service {
    fn sieve(&self, Survey { only, actions }: Survey) -> Result<Sieve, Failure> {
        let only = only.iter().map(|text| Selector::parse(text, now())).collect::<Result<_, _>>().map_err(invalid)?;
        Ok(Sieve { only, actions: actions.unwrap_or_else(|| self.declared_effects()), failure: None })
    }

    pub async fn whatif(&self, Proposal { policy, workflow }: Proposal) -> Result<whatif::Report, Failure> {
        let mut whatif = WhatIf::new(Policy::parse(&policy).map_err(invalid)?);
        self.with_store(move |store, tenant| {
            let is_wanted = |run: &Run| workflow.is_none() || run.overview.workflow.as_deref() == workflow.as_deref();
            store.each_run(tenant, |run| {
                if is_wanted(&run) {
                    whatif.add(&run);
                }
            })?;
            Ok(whatif.finish())
        })
        .await
    }

    pub async fn gate(&self, request: GateRequest) -> Result<untaken_gate::Report, Failure> {
        let (mut gate, mut sieve) =
            (Gate::new(Rule::parse_all(&request.rules).map_err(invalid)?), self.sieve(request.runs)?);
        self.with_store(move |store, tenant| {
            if gate.reads_names() {
                // Without the key every name would differ from every other.
                store.keys(tenant)?;
            }
            let looks_back = gate.looks_back();
            let mut visit = |mut run: Run, is_first: bool| {
                if is_first {
                    gate.begin_session();
                }
                match sieve.passes(&mut run) && run.overview.is_agent {
                    true => gate.check(&run, &Completeness::of(&run), None),
                    false if looks_back => gate.pass_over(&run),
                    false => {}
                }
            };
            if looks_back {
                store.each_session(tenant, visit)
            } else {
                store.each_run(tenant, |run| visit(run, true))
            }?;
            Ok(sieve.finish(gate.finish(None)))
        })
        .await?
    }

    pub async fn cohorts(&self, request: CohortRequest) -> Result<cohort::Report, Failure> {
        let [a, b] = request.cohorts.map(|text| Selector::parse(&text, now()).map_err(invalid));
        let (selectors, mut sieve, mut cohorts) = ([a?, b?], self.sieve(request.runs)?, Cohorts::default());
        self.with_store(move |store, tenant| {
            store.each_run(tenant, |mut run| {
                if run.overview.is_agent && sieve.passes(&mut run) {
                    cohorts.add(&run, selectors.each_ref().map(|selector| sieve.fits(&run, selector)));
                }
            })?;
            Ok(sieve.finish(cohorts.finish()))
        })
        .await?
    }

    pub async fn doctor(&self, survey: Survey) -> Result<Checkup, Failure> {
        let (mut sieve, mut doctor) = (self.sieve(survey)?, Doctor::default());
        self.with_store(move |store, tenant| {
            store.each_run(tenant, |mut run| {
                if sieve.passes(&mut run) {
                    doctor.add(&run);
                }
            })?;
            Ok(sieve.finish(Checkup { report: doctor.finish(), records: store.counts(tenant)? }))
        })
        .await?
    }
}
