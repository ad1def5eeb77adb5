//! Works out what the visitor typed into one of the two boxes of the comparison's form.

use serde_json::json;
use untaken_model::{Run, RunId};
use untaken_reports::{RunFilter, SheetLimit};
use untaken_service::{Failure, FindRun, GetRun, GetRuns, ListRuns, Service, SqlSheet};

/// The most turns of a conversation that are aligned with another's.
const MAX_TURNS: u32 = GetRuns::MAX_RUNS as u32;

/// Each of these is in some selector, and hardly ever in an id.
const SELECTOR_MARKS: [&str; 7] = ["=", "<", ">", "(", " in ", "run.", "!"];

pub(super) enum Side {
    /// One run, or the turns of a conversation from the first. It is never empty.
    Runs(Vec<RunId>),
    /// A selector.
    Cohort(String),
}

impl Side {
    /// A conversation's id or a policy's version may be as short as `3`, which is also the start of
    /// some run's id. So whole names are tried first.
    pub(super) async fn find(service: &Service, text: &str) -> Result<Self, Failure> {
        let service = &service.without_names();
        let text = text.trim();
        if let Some(id) = RunId::from_hex(text)
            && let Ok(id) = service.execute(FindRun { id: id.into() }).await
        {
            return Ok(Self::Runs(vec![id]));
        }
        let turns = turns_of_conversation(service, text).await?;
        if !turns.is_empty() {
            return Ok(Self::Runs(turns));
        }
        if is_policy_version(service, text).await? {
            // JSON's quoting is also that of a selector.
            let has_version = format!("exists(step, step.policy_version == {})", json!(text));
            return Ok(Self::Cohort(format!(
                "decisions.{has_version} || actions.{has_version}"
            )));
        }
        if let Ok(id) = text.parse() {
            return Ok(Self::Runs(vec![service.execute(FindRun { id }).await?]));
        }
        if SELECTOR_MARKS.iter().any(|mark| text.contains(mark)) {
            return Ok(Self::Cohort(text.into()));
        }
        Err(Failure::invalid(format!(
            "`{text}` is no run's id, conversation or policy version, and no cohort such as release=1.4"
        )))
    }
}

pub(super) async fn read_runs(service: &Service, ids: &[RunId]) -> Result<Vec<Run>, Failure> {
    // For one run, the ledger says whose names were read.
    if let &[id] = ids {
        return Ok(vec![service.execute(GetRun { id: id.into() }).await?]);
    }
    service.execute(GetRuns { runs: ids.into() }).await
}

async fn turns_of_conversation(service: &Service, session: &str) -> Result<Vec<RunId>, Failure> {
    let filter = RunFilter {
        session: Some(session.into()),
        limit: Some(MAX_TURNS + 1),
        ..RunFilter::default()
    };
    let newest_first = service.execute(ListRuns(filter)).await?;
    if newest_first.len() > MAX_TURNS as usize {
        return Err(Failure::invalid(format!(
            "that conversation has over {MAX_TURNS} turns; compare it as the cohort session={session}"
        )));
    }
    Ok(newest_first.iter().rev().map(|run| run.run_id).collect())
}

async fn is_policy_version(service: &Service, text: &str) -> Result<bool, Failure> {
    let literal = text.replace('\'', "''");
    let sql = format!(
        "SELECT 1 FROM (SELECT policy_version FROM decisions UNION ALL SELECT policy_version FROM actions)
         WHERE policy_version = '{literal}' LIMIT 1"
    );
    let limit = SheetLimit::UNLIMITED;
    Ok(!service
        .execute(SqlSheet { sql, limit })
        .await?
        .rows
        .is_empty())
}
