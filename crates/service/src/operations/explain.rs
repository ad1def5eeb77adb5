//! Explaining what sets a selection of runs apart.

use std::ops::ControlFlow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_explain::{Census, Plan, Question, Sample, Standing, inputs};
use untaken_findings::{FindingId, defining_names};
use untaken_gate::{Selector, SelectorInputs};
use untaken_model::{
    Action, Approval, Candidate, Commitment, Decision, Gap, Influence, Note, Observation, Overview,
    Run, Span, Text, Time,
};
use untaken_reports::explanation::Explanation;
use untaken_stats::Unit;
use untaken_store::{OpenMode, OverviewFilter, Projection, ScanOptions, Scope};

use super::findings::whole_finding_id;
use super::selection::{
    ExpressionNeeds, RunMatcher, RunSelection, parse_selector, require_sampling_weights,
};
use crate::{Failure, Operation, Service, now};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExplainRuns {
    /// A selector for the runs to explain, or a finding's id.
    pub selector: String,
    /// Limits both those runs and the ones that they are compared with.
    #[serde(default)]
    pub runs: RunSelection,
}

impl Operation for ExplainRuns {
    const NAME: &str = "explain";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = Explanation;

    async fn run(self, service: &Service) -> Result<Explanation, Failure> {
        service.scanning(|service| self.explain(service)).await
    }
}

impl ExplainRuns {
    fn explain(self, service: &Service) -> Result<Explanation, Failure> {
        let mut selector = parse_selector(service, &self.selector)?;
        let finding_subjects = finding_subjects(service, &mut selector)?;
        let needs = ExpressionNeeds {
            compared_texts: selector.compared_texts(),
            reads_identities: selector.reads_identities(),
        };
        let mut matcher = RunMatcher::new(service, Self::NAME, self.runs.clone(), needs)?;
        require_sampling_weights(service)?;
        let question = Question {
            selector: &selector,
            text: &self.selector,
            limited_to: &self.runs.selectors,
            unit: matcher.unit.clone(),
            finding_subjects,
        };

        let snapshot = service.store.engine.snapshot(&service.tenant)?;
        let options = ScanOptions {
            projection: census_projection(service, &question, &self.runs)?,
            ..service.scan_options()
        };
        let mut census = Census::new(&question);
        snapshot.scan(&options, |mut run, arrived_at| {
            let standing = standing_of(&mut matcher, &selector, &mut run, arrived_at);
            census.add(&run, standing);
            ControlFlow::Continue(())
        })?;

        let plan = census.finish();
        let mut sample = Sample::new(&plan);
        if plan.has_both_sides() {
            let options = ScanOptions {
                filter: Some(filter_for(&plan, &question.unit)),
                projection: with_factors(options.projection, &self.runs),
                ..service.scan_options()
            };
            snapshot.scan(&options, |mut run, arrived_at| {
                let standing = standing_of(&mut matcher, &selector, &mut run, arrived_at);
                sample.add(&run, arrived_at, standing);
                ControlFlow::Continue(())
            })?;
        }
        matcher.finish()?;
        Ok(sample.explain())
    }
}

fn finding_subjects(service: &Service, selector: &mut Selector) -> Result<Vec<Text>, Failure> {
    let mut subjects = Vec::new();
    for condition in selector.findings_mut() {
        let id = whole_finding_id(service, FindingId(condition.id.as_str().into()))?;
        let finding = service.store.findings.get(&service.tenant, &id, now())?;
        let watch = service.store.settings.watch();
        let rule = watch.rules().table_of(&finding.subject.name);
        let rule = rule.map(|table| table.to_string());
        subjects.extend(defining_names(&finding.subject, rule.as_deref()));
    }
    Ok(subjects)
}

fn standing_of(
    matcher: &mut RunMatcher<'_>,
    selector: &Selector,
    run: &mut Run,
    arrived_at: Time,
) -> Standing {
    if !run.overview.is_agent {
        return Standing::Outside;
    }
    let session = run.overview.session.clone();
    let thread = run.overview.thread.clone();
    let user_id = run.overview.user_id.clone();

    matcher.prepare(run);
    let standing = if !matcher.is_selected(run, arrived_at) {
        Standing::Outside
    } else if matcher.matches(selector, run, arrived_at) {
        Standing::Selected
    } else {
        Standing::Other
    };

    // The matcher may have resolved these pseudonyms. The scan's filter knows a unit by the stored one.
    run.overview.session = session;
    run.overview.thread = thread;
    run.overview.user_id = user_id;
    standing
}

fn census_columns(unit: &Unit) -> Vec<&'static str> {
    let mut columns = inputs::CENSUS_OVERVIEW.to_vec();
    if *unit != Unit::RUN && *unit != Unit::SESSION {
        columns.push(unit.column());
    }
    columns
}

/// What the census and the selectors read.
fn census_projection(
    service: &Service,
    question: &Question<'_>,
    runs: &RunSelection,
) -> Result<Projection, Failure> {
    let mut read = SelectorInputs::default();
    read.add(question.selector);
    for text in &runs.selectors {
        read.add(&parse_selector(service, text)?);
    }

    let mut projection = Projection::default()
        .with_columns::<Overview>(&census_columns(&question.unit))
        .with_columns::<Overview>(&read.overview_columns);
    if read.notes {
        projection = projection.with_table::<Note>();
    } else if question.is_about_notes() {
        projection = projection.with_columns::<Note>(inputs::NOTES);
    }
    if read.action_names {
        projection = projection.with_columns::<Action>(&["name"]);
    }
    // Declared effects can move the point of commitment.
    let reads_commitment = read.overview_columns.contains(&"commitment_span_id");
    if read.steps || (runs.actions.is_some() && reads_commitment) {
        projection = with_commitments(projection)
            .with_table::<Decision>()
            .with_table::<Candidate>()
            .with_table::<Observation>()
            .with_table::<Influence>()
            .with_table::<Gap>();
    }
    Ok(projection)
}

fn with_commitments(projection: Projection) -> Projection {
    projection
        .with_table::<Action>()
        .with_table::<Approval>()
        .with_table::<Commitment>()
}

fn with_factors(mut projection: Projection, runs: &RunSelection) -> Projection {
    if runs.actions.is_some() {
        projection = with_commitments(projection);
    }
    projection
        .with_columns::<Overview>(inputs::OVERVIEW)
        .with_columns::<Action>(inputs::ACTIONS)
        .with_columns::<Decision>(inputs::DECISIONS)
        .with_columns::<Candidate>(inputs::CANDIDATES)
        .with_columns::<Observation>(inputs::OBSERVATIONS)
        .with_columns::<Gap>(inputs::GAPS)
        .with_columns::<Span>(inputs::SPANS)
}

fn filter_for<'p>(plan: &'p Plan<'_>, unit: &Unit) -> OverviewFilter<'p> {
    OverviewFilter {
        columns: census_columns(unit),
        keeps: Box::new(|run, _arrived_at| plan.wants(&run)),
    }
}
