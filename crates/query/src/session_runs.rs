//! Finds the runs of many sessions in one pass.

use std::collections::HashMap;

use serde::Deserialize;
use untaken_model::RunId;

use crate::conditions::Conditions;
use crate::session::Session;
use crate::{QueryFuture, TenantQueries};

const RUNS_SQL: &str = "SELECT run_id, session FROM runs WHERE is_agent AND $where ORDER BY run_id";

#[derive(Deserialize)]
struct SessionRun {
    run_id: RunId,
    session: String,
}

impl TenantQueries {
    /// The hot runs of each session that has any, under its id as it was given. An id is either the
    /// one that was sent, or its pseudonym.
    pub fn runs_of_sessions<'a>(
        &'a self,
        ids: &'a [&'a str],
    ) -> QueryFuture<'a, HashMap<String, Vec<RunId>>> {
        Box::pin(async move {
            let session = Session::internal(self).await?;
            let mut given_by_stored: HashMap<String, Vec<&str>> = HashMap::new();
            for &id in ids {
                let keys = session.snapshot.keys.as_ref();
                let pseudonym = keys.map(|keys| keys.pseudonym(id).to_string());
                for stored in pseudonym.into_iter().chain([id.to_owned()]) {
                    let given = given_by_stored.entry(stored).or_default();
                    if !given.contains(&id) {
                        given.push(id);
                    }
                }
            }

            let mut conditions = Conditions::default();
            let stored_ids = given_by_stored.keys().map(String::as_str);
            conditions.add_texts("array_has(?, session)", stored_ids);
            let mut runs_by_session: HashMap<String, Vec<RunId>> = HashMap::new();
            for run in conditions
                .fetch_all::<SessionRun>(&session, RUNS_SQL)
                .await?
            {
                for &id in given_by_stored.get(&run.session).into_iter().flatten() {
                    runs_by_session
                        .entry(id.into())
                        .or_default()
                        .push(run.run_id);
                }
            }
            Ok(runs_by_session)
        })
    }
}
