//! The request that erases a run, a conversation or a person.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use untaken_model::{RunId, RunPrefix};
use untaken_query::is_searchable;
use untaken_reports::Filter;
use untaken_store::{Access, Erased, Scope};

use crate::access::Caller;
use crate::{Failure, Operation, Service};

/// It has one of the three subjects.
#[derive(Clone, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Erase {
    pub run: Option<RunPrefix>,
    pub session: Option<String>,
    pub person: Option<String>,
    #[serde(default)]
    pub dry_run: bool,
}

fn listed(service: &Service, filter: Filter) -> Result<Vec<RunId>, Failure> {
    let reader = service.nameless();
    let runs = tokio::runtime::Handle::current().block_on(reader.runs(&Filter {
        all: true,
        ..filter
    }))?;
    Ok(runs.iter().map(|run| run.run_id).collect())
}

/// Also returns how many other runs merely hold the same word.
fn runs_of_person(service: &Service, person: &str) -> Result<(BTreeSet<RunId>, usize), Failure> {
    if !is_searchable(person) {
        return Err(Failure::invalid(
            "name one person, by a value with a letter or a digit in it",
        ));
    }
    let holding = listed(
        service,
        Filter {
            find: Some(person.into()),
            ..Filter::default()
        },
    )?;
    let mut runs = service
        .store
        .runs_of_person(&service.tenant, person, &holding)?;
    // `show` prints a person's record as `crm:4471`.
    if person.contains(':') {
        runs.extend(listed(
            service,
            Filter {
                entity: Some(person.into()),
                ..Filter::default()
            },
        )?);
    }
    let is_one_name =
        person.chars().all(char::is_alphabetic) && person.contains(char::is_lowercase);
    if is_one_name {
        let users = runs.iter().filter_map(|&run_id| {
            service
                .store
                .run(&service.tenant, run_id)
                .ok()?
                .overview
                .user_id
        });
        let users = BTreeSet::from_iter(users).len();
        if users > 1 {
            return Err(Failure::invalid(format!(
                "the runs of {users} users hold that name; give an email or a user id"
            )));
        }
    }
    let namesakes = holding
        .iter()
        .filter(|run_id| !runs.contains(run_id))
        .count();
    Ok((runs, namesakes))
}

impl Operation for Erase {
    const ROUTE: &str = "erase";
    const SCOPE: Scope = Scope::Admin;
    const ACCESS: Access = Access::Write;
    type Answer = Erased;

    fn run(self, service: &Service) -> Result<Erased, Failure> {
        let [session, person] =
            [&self.session, &self.person].map(|value| value.as_deref().map(str::trim));
        if self.run.is_none() {
            service.must_have_tenant()?;
        }
        let (runs, namesakes) = match (&self.run, session, person) {
            (Some(run), None, None) => (vec![service.find(run)?], 0),
            (None, Some(session), None) if !session.is_empty() => (
                listed(
                    service,
                    Filter {
                        session: self.session.clone(),
                        ..Filter::default()
                    },
                )?,
                0,
            ),
            (None, None, Some(person)) => runs_of_person(service, person)
                .map(|(runs, others)| (Vec::from_iter(runs), others))?,
            _ => return Err(Failure::invalid("name one run, one session or one person")),
        };
        let subject = self.session.as_deref().or(self.person.as_deref());
        let mut erased = service.store.erase(
            &service.tenant,
            &runs,
            subject,
            self.dry_run,
            &service.asked(),
        )?;
        erased.namesakes = namesakes as u64;
        if subject.is_some() && !matches!(service.caller, Caller::Token(_)) {
            erased.other_tenants = service.store.tenants()?;
            erased
                .other_tenants
                .retain(|tenant| *tenant != service.tenant);
        }
        Ok(erased)
    }
}
