//! Erasing a run, a session or a person.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_model::{RunId, RunPrefix};
use untaken_query::is_searchable;
use untaken_reports::RunFilter;
use untaken_store::{EraseReport, EraseRequest, OpenMode, Refusal, Scope};

use crate::{Failure, Operation, Service};

/// It has one of the three subjects.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Erase {
    pub run: Option<RunPrefix>,
    pub session: Option<String>,
    pub person: Option<String>,
    #[serde(default)]
    pub dry_run: bool,
}

/// The runs that an erasure is about.
struct FoundRuns {
    run_ids: Vec<RunId>,
    /// How many other runs contain the same word, without being about the person.
    namesakes: usize,
}

impl Operation for Erase {
    const NAME: &str = "erase";
    const SCOPE: Scope = Scope::Admin;
    const OPEN_MODE: OpenMode = OpenMode::Write;
    type Response = EraseReport;

    async fn run(self, service: &Service) -> Result<EraseReport, Failure> {
        // The search is blocking work too, so an erasure that has begun goes on if its caller leaves.
        service.blocking(|service| self.erase(service)).await
    }
}

impl Erase {
    fn erase(self, service: &Service) -> Result<EraseReport, Failure> {
        let found = self.find_runs(service)?;
        let subject = self.session.as_deref().or(self.person.as_deref());
        let request = EraseRequest {
            run_ids: &found.run_ids,
            subject,
            is_dry_run: self.dry_run,
        };
        let retention = &service.store.retention;
        let mut report = retention.erase(&service.tenant, request, &service.requester())?;

        if !self.dry_run && !found.run_ids.is_empty() {
            service.forget_erased_experiments();
        }
        report.namesakes = found.namesakes as u64;
        // The subject may have runs in other tenants too. A token is not told that those exist.
        if subject.is_some() && !service.caller.is_token() {
            let mut tenants = service.store.tenants()?;
            tenants.retain(|tenant| *tenant != service.tenant);
            report.other_tenants = tenants;
        }
        Ok(report)
    }

    fn find_runs(&self, service: &Service) -> Result<FoundRuns, Failure> {
        if self.run.is_none() {
            service.require_stored_tenant()?;
        }
        let run_ids = match (&self.run, &self.session, &self.person) {
            (Some(prefix), None, None) => vec![service.find_run(prefix)?],
            (None, Some(session), None) if !session.trim().is_empty() => {
                find_runs_of_session(service, session)?
            }
            (None, None, Some(person)) => return find_runs_of_person(service, person.trim()),
            _ => return Err(Failure::invalid("name one run, one session or one person")),
        };
        Ok(FoundRuns {
            run_ids,
            namesakes: 0,
        })
    }
}

/// A pasted id often has spaces around it. An agent may also have sent it so, which is why both
/// spellings are searched for.
fn find_runs_of_session(service: &Service, session: &str) -> Result<Vec<RunId>, Failure> {
    let mut run_ids = BTreeSet::new();
    for spelling in BTreeSet::from([session, session.trim()]) {
        let filter = RunFilter {
            session: Some(spelling.into()),
            ..RunFilter::default()
        };
        run_ids.extend(list_run_ids(service, filter)?);
    }
    Ok(run_ids.into_iter().collect())
}

fn find_runs_of_person(service: &Service, person: &str) -> Result<FoundRuns, Failure> {
    if !is_searchable(person) {
        return Err(Failure::invalid(Refusal::NotAnIdentifier));
    }
    let by_value = RunFilter {
        find: Some(person.into()),
        ..RunFilter::default()
    };
    let runs_with_value = list_run_ids(service, by_value)?;
    let retention = &service.store.retention;
    let mut run_ids = retention.find_runs_of_person(&service.tenant, person, &runs_with_value)?;

    // `show` prints a person's record as `crm:4471`.
    if person.contains(':') {
        let by_entity = RunFilter {
            entity: Some(person.into()),
            ..RunFilter::default()
        };
        run_ids.extend(list_run_ids(service, by_entity)?);
    }
    if is_single_name(person) {
        require_single_user(service, &run_ids)?;
    }

    let namesakes = runs_with_value
        .iter()
        .filter(|run_id| !run_ids.contains(run_id))
        .count();
    Ok(FoundRuns {
        run_ids: run_ids.into_iter().collect(),
        namesakes,
    })
}

/// True for a word such as `Maria`, which several people may share.
fn is_single_name(person: &str) -> bool {
    person.chars().all(char::is_alphabetic) && person.contains(char::is_lowercase)
}

fn require_single_user(service: &Service, run_ids: &BTreeSet<RunId>) -> Result<(), Failure> {
    let mut user_ids = BTreeSet::new();
    for &run_id in run_ids {
        if let Ok(run) = service.store.engine.read_run(&service.tenant, run_id)
            && let Some(user_id) = run.overview.user_id
        {
            user_ids.insert(user_id);
        }
    }
    if user_ids.len() > 1 {
        return Err(Failure::invalid(format!(
            "that name appears in the runs of {} users; give an email or a user id",
            user_ids.len()
        )));
    }
    Ok(())
}

/// Includes the traces that have no agent span. Blocks on the query.
fn list_run_ids(service: &Service, filter: RunFilter) -> Result<Vec<RunId>, Failure> {
    let filter = RunFilter {
        all: true,
        ..filter
    };
    let queries = service.queries_without_names();
    let runs = tokio::runtime::Handle::current().block_on(queries.list_runs(&filter))?;
    Ok(runs.iter().map(|run| run.run_id).collect())
}
