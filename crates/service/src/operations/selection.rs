//! Selecting runs during a scan of the whole tenant, as the gate, cohorts and the doctor do. A scan
//! runs beside the store, and only its report travels.

use std::ops::ControlFlow;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_assembly::ActionRules;
use untaken_findings::FindingId;
use untaken_gate::{Pseudonyms, Selector};
use untaken_model::{Mentions, Run, Seal, Span, Time};
use untaken_stats::Unit;
use untaken_store::{ALL_TIME, OverviewFilter, Projection, RunsNeeded, ScanOptions, Snapshot};

use super::findings::whole_finding_id;
use crate::{Failure, Service, now};

/// Which runs are read, and how.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "struct Survey")]
#[schemars(rename = "Survey")]
pub struct RunSelection {
    /// A run must fit all of these selectors.
    #[serde(rename = "where")]
    pub selectors: Vec<String>,
    /// Effects to declare, in place of the server's own.
    pub actions: Option<ActionRules>,
    /// For a rate or a comparison, the column of `runs` whose equal values count once. By default, `session`.
    pub group_by: Option<String>,
}

/// What the expressions of an operation's own rules or cohorts need from each run.
#[derive(Default)]
pub(super) struct ExpressionNeeds<'t> {
    /// The literal texts in them. A run may hold one as a pseudonym.
    pub(super) compared_texts: Vec<&'t str>,
    /// Whether they read an approver or a principal.
    pub(super) reads_identities: bool,
}

/// Applies a [`RunSelection`] to the runs of one scan.
///
/// The first failure is kept for [`Self::finish`]. No selector matches after that, and
/// [`Self::flow`] ends the scan.
pub(super) struct RunMatcher<'s> {
    service: &'s Service,
    selectors: Arc<[Selector]>,
    actions: Option<ActionRules>,
    pseudonyms: Arc<Pseudonyms>,
    reveals_names: bool,
    failure: FirstFailure,
    /// What counts once in a rate or a comparison.
    pub(super) unit: Unit,
}

impl<'s> RunMatcher<'s> {
    /// Blocks.
    pub(super) fn new(
        service: &'s Service,
        operation_name: &str,
        selection: RunSelection,
        needs: ExpressionNeeds<'_>,
    ) -> Result<Self, Failure> {
        let mut selectors = Vec::new();
        for text in &selection.selectors {
            selectors.push(parse_selector(service, text)?);
        }
        let unit = parse_unit(selection.group_by.as_deref())?;
        let reveals_names = service
            .queries_for_caller(operation_name, None)?
            .reveals_names;

        let reads_identities =
            needs.reads_identities || selectors.iter().any(Selector::reads_identities);
        let keys = match service.store.keyring.get(&service.tenant) {
            Ok(keys) => keys,
            Err(error) if reads_identities => return Err(error.into()),
            // Anything else can be evaluated without the key.
            Err(_) => None,
        };
        // While it is sealed, every name differs from the one that an expression asks for.
        if reads_identities && keys.is_some() && !reveals_names {
            return Err(Failure::forbidden(
                "this reads an approver or a principal, which needs the scope `audit`",
            ));
        }

        let mut texts = needs.compared_texts;
        texts.extend(selectors.iter().flat_map(Selector::compared_texts));
        let pseudonyms = match keys {
            Some(keys) => Pseudonyms::for_texts(texts, &keys),
            None => Pseudonyms::default(),
        };
        Ok(Self {
            service,
            selectors: selectors.into(),
            actions: selection.actions,
            pseudonyms: pseudonyms.into(),
            reveals_names,
            failure: FirstFailure::default(),
            unit,
        })
    }

    /// A snapshot without the segments that lie outside the selection's period.
    pub(super) fn snapshot(&self) -> Result<Snapshot, Failure> {
        let mut period = ALL_TIME;
        for own in self.selectors.iter().map(Selector::period) {
            period = period.start.max(own.start)..period.end.min(own.end);
        }
        let needed = RunsNeeded {
            period,
            has_links: false,
        };
        let engine = &self.service.store.engine;
        Ok(engine.snapshot_of(&self.service.tenant, &needed)?)
    }

    /// Options for a scan that skips the runs whose overview rules them out, and decodes what
    /// expressions, rules and reports read of the others.
    pub(super) fn scan_options(&self) -> ScanOptions<'static> {
        let projection = Projection::everything()
            .without_table::<Mentions>()
            .without_table::<Seal>()
            .without_table::<Span>()
            // This tells whether a run has a root.
            .with_columns::<Span>(&["parent_span_id"]);
        ScanOptions {
            filter: self.overview_filter(),
            projection,
            ..self.service.scan_options()
        }
    }

    pub(super) fn overview_filter(&self) -> Option<OverviewFilter<'static>> {
        let mut tested = Vec::new();
        let mut columns = Vec::new();
        for (index, selector) in self.selectors.iter().enumerate() {
            if let Some(read_columns) = selector.overview_columns() {
                tested.push(index);
                columns.extend(read_columns);
            }
        }
        if tested.is_empty() {
            return None;
        }

        let selectors = self.selectors.clone();
        let pseudonyms = self.pseudonyms.clone();
        let keeps = move |mut run: Run, arrived_at| {
            pseudonyms.resolve(&mut run);
            let mut tests = tested.iter().map(|&index| &selectors[index]);
            tests.all(|selector| selector.may_select_overview(&run, arrived_at))
        };
        Some(OverviewFilter {
            columns,
            keeps: Box::new(keeps),
        })
    }

    /// `Break` once a run could not be prepared or evaluated.
    pub(super) fn flow(&self) -> ControlFlow<()> {
        match self.failure.0 {
            Some(_) => ControlFlow::Break(()),
            None => ControlFlow::Continue(()),
        }
    }

    /// Makes a stored run ready for expressions: declares effects, resolves the pseudonyms that
    /// they compare with, and reveals names if the caller may see them.
    pub(super) fn prepare(&mut self, run: &mut Run) {
        if let Some(actions) = &self.actions {
            actions.apply_to_run(run);
        }
        self.pseudonyms.resolve(run);
        if self.reveals_names {
            let keyring = &self.service.store.keyring;
            if let Err(error) = keyring.reveal_names(&self.service.tenant, run) {
                self.failure.record(error);
            }
        }
    }

    /// Whether a prepared run matches every selector of the selection.
    pub(super) fn is_selected(&mut self, run: &Run, arrived_at: Time) -> bool {
        for selector in self.selectors.iter() {
            if !self.failure.evaluate(selector, run, arrived_at) {
                return false;
            }
        }
        true
    }

    /// Whether a prepared run matches a selector of the operation's own.
    pub(super) fn matches(&mut self, selector: &Selector, run: &Run, arrived_at: Time) -> bool {
        self.failure.evaluate(selector, run, arrived_at)
    }

    /// Fails if any run could not be prepared or evaluated.
    pub(super) fn finish(self) -> Result<(), Failure> {
        match self.failure.0 {
            Some(failure) => Err(failure),
            None => Ok(()),
        }
    }
}

#[derive(Default)]
struct FirstFailure(Option<Failure>);

impl FirstFailure {
    fn record(&mut self, error: impl ToString) {
        if self.0.is_none() {
            self.0 = Some(Failure::undetermined(error));
        }
    }

    /// False if this selector fails, or if anything failed before.
    fn evaluate(&mut self, selector: &Selector, run: &Run, arrived_at: Time) -> bool {
        if self.0.is_some() {
            return false;
        }
        match selector.selects(run, arrived_at) {
            Ok(is_match) => is_match,
            Err(error) => {
                self.record(error);
                false
            }
        }
    }
}

/// Also looks up the runs of each finding that the selector names. Blocks.
pub(super) fn parse_selector(service: &Service, text: &str) -> Result<Selector, Failure> {
    let mut selector = Selector::parse(text, now()).map_err(Failure::invalid)?;
    for finding in selector.findings_mut() {
        service.wait_for_findings()?;
        let id = whole_finding_id(service, FindingId(finding.id.as_str().into()))?;
        finding
            .runs
            .extend(service.store.findings.run_ids(&service.tenant, &id)?);
    }
    Ok(selector)
}

fn parse_unit(group_by: Option<&str>) -> Result<Unit, Failure> {
    let Some(column) = group_by else {
        return Ok(Unit::SESSION);
    };
    Unit::parse(column).ok_or_else(|| {
        let columns: Vec<_> = Unit::columns().collect();
        Failure::invalid(format!(
            "runs are grouped by one of their columns: {}",
            columns.join(", ")
        ))
    })
}

/// A rate needs kept runs that stand for the sampled-out ones. At a `keep_rate` of 0 there are none.
pub(super) fn require_sampling_weights(service: &Service) -> Result<(), Failure> {
    let store = &service.store;
    let keeps_no_routine_run = store.settings.retention().sampling.keep_rate == 0.0;
    if keeps_no_routine_run && store.engine.record_counts(&service.tenant)?.sampled_out > 0 {
        return Err(Failure::undetermined(
            "`keep_rate` is 0, so no routine run is stored and a rate cannot be estimated; \
             `aggregates` counts them",
        ));
    }
    Ok(())
}
