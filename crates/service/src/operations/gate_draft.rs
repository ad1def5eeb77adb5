//! Making regression cases from a finding's examples, or from selected runs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_assembly::fixture::{Fixture, FixtureTurn};
use untaken_findings::{
    DraftedCase, Finding, FindingId, GateDraft, RuleDraft, SignalKind, SkippedRun, draft_rule,
    draft_rule_against, shows_what_was_bad,
};
use untaken_gate::Verdict;
use untaken_model::{Overview, Run, RunId, Status};
use untaken_reports::explanation::Explanation;
use untaken_reports::{ListedRun, RunFilter};
use untaken_store::{OpenMode, Scope};

use super::explain::ExplainRuns;
use super::findings::GetFinding;
use super::lists::ListRuns;
use super::payloads::{FixtureOptions, GetFixture};
use super::runs::{GetRun, GetRuns};
use super::sample::SampleRuns;
use super::selection::RunSelection;
use crate::{Failure, FailureKind, Operation, Service};

const MAX_CASES: usize = 5;
/// How many runs are tried, since the payloads of some may be gone.
const MAX_TRIED_RUNS: u32 = 20;
/// How many of a workflow's latest runs show what is usual for it.
const RECENT_RUNS: u32 = 200;
/// How many of a session's earlier turns are searched for the one that went wrong.
const MAX_EARLIER_TURNS: u32 = 50;

/// Makes up to five regression cases, each with a drafted rule. Nothing is saved.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DraftGate {
    /// A finding's id, or a selector for runs that went wrong.
    pub selector: String,
    /// Limits the runs that a selector picks.
    #[serde(default)]
    pub runs: RunSelection,
}

impl Operation for DraftGate {
    const NAME: &str = "draft_gate";
    const SCOPE: Scope = Scope::Raw;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = GateDraft;

    async fn run(self, service: &Service) -> Result<GateDraft, Failure> {
        match FindingId::in_selector(&self.selector) {
            Some(id) => draft_from_finding(service, id).await,
            None => self.draft_from_selection(service).await,
        }
    }
}

impl DraftGate {
    async fn draft_from_selection(self, service: &Service) -> Result<GateDraft, Failure> {
        let explanation = try_to_explain(service, &self.selector, self.runs.clone()).await;
        let mut runs = self.runs;
        runs.selectors.push(self.selector.clone());
        let sample = service.execute(SampleRuns { runs, seed: 0 }).await?;
        if sample.runs.is_empty() {
            let mut sentences = vec!["the selector picks no run".to_owned()];
            sentences.extend(explanation.into_iter().flat_map(|found| found.limits));
            return Err(Failure::undetermined(sentences.join("\n")));
        }

        let sampled = sample.runs.iter().take(MAX_TRIED_RUNS as usize);
        let bad_runs = read_runs(service, sampled.map(|run| run.run_id).collect()).await?;
        let mut draft = GateDraft::new(self.selector, "selected-runs", None);
        add_cases(service, &mut draft, &bad_runs, explanation).await?;
        Ok(draft)
    }
}

async fn draft_from_finding(service: &Service, id: FindingId) -> Result<GateDraft, Failure> {
    let request = GetFinding {
        id,
        offset: None,
        limit: Some(MAX_TRIED_RUNS),
    };
    let found = service.execute(request).await?;
    let run_ids = found.page.iter().map(|run| run.run_id).collect();
    let examples = read_runs(service, run_ids).await?;

    let finding = found.finding;
    let rule = general_rule(service, &finding, &examples).await?;
    let mut draft = GateDraft::new(finding.title, &format!("finding-{}", finding.id), rule);
    // A case would only hold the agent to what it has done since the shift.
    if finding.subject.kind != SignalKind::Shift {
        let mut explanation = None;
        if draft.general_rule.is_none() {
            let selector = finding.id.to_string();
            explanation = try_to_explain(service, &selector, RunSelection::default()).await;
        }
        add_cases(service, &mut draft, &examples, explanation).await?;
    }
    Ok(draft)
}

/// A draft can do without the comparison, and then says that its rule is a guess.
async fn try_to_explain(
    service: &Service,
    selector: &str,
    runs: RunSelection,
) -> Option<Explanation> {
    let selector = selector.into();
    service.execute(ExplainRuns { selector, runs }).await.ok()
}

async fn general_rule(
    service: &Service,
    finding: &Finding,
    examples: &[Run],
) -> Result<Option<RuleDraft>, Failure> {
    let watch = service.store.settings.watch();
    if finding.subject.kind == SignalKind::RuleViolation
        && let Some(table) = watch.rules().table_of(&finding.subject.name)
    {
        return Ok(Some(RuleDraft::new(table)));
    }

    let mut recent: Vec<ListedRun> = Vec::new();
    if finding.subject.kind == SignalKind::Outlier {
        let filter = RunFilter {
            workflow: finding.workflow.as_deref().map(String::from),
            limit: Some(RECENT_RUNS),
            ..RunFilter::default()
        };
        recent = service.without_names().execute(ListRuns(filter)).await?;
    }
    let recent: Vec<&Overview> = recent.iter().map(|run| &run.overview).collect();
    Ok(draft_rule(&finding.subject, examples, &recent))
}

/// Leaves out a run that has been removed since it was listed.
async fn read_runs(service: &Service, run_ids: Vec<RunId>) -> Result<Vec<Run>, Failure> {
    let service = service.without_names();
    let runs = run_ids.clone();
    match service.execute(GetRuns { runs }).await {
        Err(failure) if failure.kind == FailureKind::NotFound => {}
        result => return result,
    }

    let mut runs = Vec::new();
    for run_id in run_ids {
        match service.execute(GetRun { id: run_id.into() }).await {
            Ok(run) => runs.push(run),
            Err(failure) if failure.kind == FailureKind::NotFound => {}
            Err(failure) => return Err(failure),
        }
    }
    Ok(runs)
}

async fn add_cases(
    service: &Service,
    draft: &mut GateDraft,
    runs: &[Run],
    explanation: Option<Explanation>,
) -> Result<(), Failure> {
    let telling_writes = explanation.map(|found| found.guessed_commitments);
    let telling_writes = telling_writes.unwrap_or_default();
    for run in runs {
        if draft.cases.len() == MAX_CASES {
            break;
        }
        let mut earlier_turn = None;
        if draft.general_rule.is_none() && !shows_what_was_bad(run, &telling_writes) {
            earlier_turn = earlier_turn_at_fault(service, run, &telling_writes).await?;
        }
        let run = earlier_turn.as_ref().unwrap_or(run);
        if draft.cases.iter().any(|case| case.run_id == run.run_id) {
            continue;
        }

        let rule = match &draft.general_rule {
            Some(rule) => rule.clone(),
            None => draft_rule_against(run, &telling_writes),
        };
        match make_case(service, run, rule).await {
            Ok(case) => draft.cases.push(case),
            Err(failure) if failure.kind == FailureKind::NotFound => {
                draft.skipped.push(SkippedRun {
                    run_id: run.run_id,
                    why: failure.message,
                });
            }
            Err(failure) => return Err(failure),
        }
    }
    Ok(())
}

/// The latest turn before `run` in its session that shows what was bad.
async fn earlier_turn_at_fault(
    service: &Service,
    run: &Run,
    telling_writes: &[String],
) -> Result<Option<Run>, Failure> {
    let (Some(session), Some(started_at)) = (&run.overview.session, run.overview.started_at) else {
        return Ok(None);
    };
    let filter = RunFilter {
        session: Some(session.to_string()),
        until: Some(started_at),
        limit: Some(MAX_EARLIER_TURNS),
        ..RunFilter::default()
    };
    let latest_first = service.without_names().execute(ListRuns(filter)).await?;
    let run_ids = latest_first.iter().map(|turn| turn.run_id).collect();
    let turns = read_runs(service, run_ids).await?;
    // A turn that failed before the labelled one went on was recovered from.
    let is_at_fault = |turn: &Run| {
        turn.overview.status != Status::Failed && shows_what_was_bad(turn, telling_writes)
    };
    Ok(turns.into_iter().find(is_at_fault))
}

/// The case has the run alone, unless its rule is broken only with the session's other turns.
async fn make_case(service: &Service, run: &Run, rule: RuleDraft) -> Result<DraftedCase, Failure> {
    let alone = case_of(service, run.run_id, false, rule.clone()).await?;
    let is_settled = matches!(alone.recorded_verdict, None | Some(Verdict::Failed));
    if is_settled || run.overview.session.is_none() {
        return Ok(alone);
    }
    let with_session = case_of(service, run.run_id, true, rule).await?;
    if with_session.recorded_verdict == Some(Verdict::Failed) {
        return Ok(with_session);
    }
    Ok(alone)
}

async fn case_of(
    service: &Service,
    run_id: RunId,
    session: bool,
    rule: RuleDraft,
) -> Result<DraftedCase, Failure> {
    let options = FixtureOptions {
        session,
        keep_sensitive: false,
    };
    let id = run_id.into();
    let fixture = service.execute(GetFixture { id, options }).await?;
    service
        .blocking(move |_service| to_case(run_id, &fixture, rule))
        .await
}

fn to_case(run_id: RunId, fixture: &Fixture, draft: RuleDraft) -> Result<DraftedCase, Failure> {
    let prose = Default::default();
    let run_of_turn = |turn: &FixtureTurn| turn.run_for_gate(&prose);
    let turns: Vec<Run> = fixture.turns.iter().filter_map(run_of_turn).collect();
    let lacking = fixture.turns.iter().flat_map(|turn| &turn.lacking);
    Ok(DraftedCase {
        run_id,
        recorded_verdict: draft.check(&turns).map_err(Failure::undetermined)?,
        turns: turns.len(),
        lacking: lacking.map(ToString::to_string).collect(),
        settings: untaken_cases::format_settings(fixture, &turns) + &draft.to_toml(),
        fixture: untaken_cases::format_fixture(fixture),
        draft,
    })
}
