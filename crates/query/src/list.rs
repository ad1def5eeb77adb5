use datafusion::common::ScalarValue;
use serde::{Deserialize, Serialize};
use untaken_model::{ClosedSet, Overview, RejectionReason, Run, RunId, Status, Text, Time};

use crate::tables::Session;
use crate::{Error, Reader};

/// A run must pass every condition that is given.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    pub workflow: Option<String>,
    pub session: Option<String>,
    pub status: Option<Status>,
    /// A run with no times of its own counts from its arrival.
    pub since: Option<Time>,
    pub until: Option<Time>,
    pub action: Option<String>,
    pub reason: Option<RejectionReason>,
    /// A record as `kind:id`, or its id alone.
    pub entity: Option<String>,
    /// A value that the run held, such as an email or an order number.
    pub find: Option<String>,
    /// Whether to include traces with no agent span.
    pub all: bool,
    pub limit: Option<u32>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Listed {
    pub run_id: RunId,
    #[serde(flatten)]
    pub overview: Overview,
}

/// Conditions whose values travel as parameters, never as SQL.
#[derive(Default)]
struct Conditions {
    clauses: Vec<String>,
    values: Vec<ScalarValue>,
}

impl Conditions {
    /// Each `?` in `clause` stands for the next of `values`.
    fn add<const N: usize>(&mut self, clause: &str, values: Option<[ScalarValue; N]>) {
        let Some(values) = values else { return };
        let numbered = values.into_iter().fold(clause.to_owned(), |clause, value| {
            self.values.push(value);
            clause.replacen('?', &format!("${}", self.values.len()), 1)
        });
        self.clauses.push(numbered);
    }
}

pub(crate) async fn runs(session: &Session, filter: &Filter) -> Result<Vec<Listed>, Error> {
    let text = |text: Option<&str>| text.map(|text| [text.into()]);
    let time =
        |time: Option<Time>| time.map(|time| [ScalarValue::TimestampNanosecond(Some(time.0), Some("UTC".into()))]);
    let keys = session.snapshot.keys.as_deref();
    let mut conditions = Conditions::default();
    conditions.add("is_agent", (!filter.all).then_some([]));
    conditions.add("workflow = ?", text(filter.workflow.as_deref()));
    conditions.add("session = ?", text(filter.session.as_deref()));
    conditions.add("status = ?", text(filter.status.map(ClosedSet::as_str)));
    conditions.add("coalesce(started_at, arrived_at) >= ?", time(filter.since));
    conditions.add("coalesce(started_at, arrived_at) < ?", time(filter.until));
    conditions.add("run_id IN (SELECT run_id FROM actions WHERE name = ?)", text(filter.action.as_deref()));
    conditions
        .add("run_id IN (SELECT run_id FROM candidates WHERE reason = ?)", text(filter.reason.map(ClosedSet::as_str)));
    conditions.add(
        "run_id IN (SELECT run_id FROM (
             SELECT run_id, unnest(entities) AS entity FROM actions UNION ALL SELECT run_id, unnest(entities) FROM observations)
         WHERE ends_with(':' || replace(entity, ':#', ':'), ?) OR ends_with(entity, ?))",
        filter.entity.as_deref().map(str::trim).map(|entity| {
            let (kind, id) = entity.split_once(':').unwrap_or(("", entity));
            let person = keys.map_or(id.into(), |keys| keys.pseudonym(id));
            [format!(":{entity}").replace(":#", ":").into(), format!("{kind}:{person}").into()]
        }),
    );
    conditions.add(
        "run_id IN (SELECT run_id FROM mentions WHERE array_has(hashes, ?) UNION ALL SELECT run_id FROM runs WHERE session = ?)",
        filter.find.as_deref().map(|value| [keys.map(|keys| keys.hash(value)).into(), value.into()]),
    );
    select(session, conditions, filter.limit).await
}

/// The runs that only the cold tier has. They are found by a value, and cannot be listed.
pub(crate) fn cold(reader: &Reader, filter: &Filter) -> untaken_store::Result<Vec<Listed>> {
    let entity = filter.entity.as_deref().map(|it| it.split_once(':').map_or(it, |(_, id)| id));
    let values = Vec::from_iter([entity, filter.find.as_deref(), filter.session.as_deref()].into_iter().flatten());
    let fits = |Run { overview: run, actions, candidates, .. }: &Run| {
        let is =
            |wanted: &Option<String>, found: &Option<Text>| wanted.is_none() || wanted.as_deref() == found.as_deref();
        is(&filter.workflow, &run.workflow)
            && is(&filter.session, &run.session)
            && filter.status.is_none_or(|it| it == run.status)
            && run.started_at.is_none_or(|began| {
                filter.since.is_none_or(|it| began >= it) && filter.until.is_none_or(|it| began < it)
            })
            && filter.action.as_ref().is_none_or(|name| actions.iter().any(|it| it.name == name))
            && filter.reason.is_none_or(|reason| candidates.iter().any(|it| it.reason == Some(reason)))
    };
    let found = reader.store.search_cold(&reader.tenant, &values)?.into_iter().filter(fits);
    found.map(|run| reader.shown(run).map(|run| Listed { run_id: run.run_id, overview: run.overview })).collect()
}

pub(crate) async fn one(session: &Session, run_id: RunId) -> Result<Option<Listed>, Error> {
    let mut conditions = Conditions::default();
    conditions.add("run_id = ?", Some([run_id.to_string().into()]));
    Ok(select(session, conditions, None).await?.pop())
}

async fn select(
    session: &Session,
    Conditions { clauses, values }: Conditions,
    limit: Option<u32>,
) -> Result<Vec<Listed>, Error> {
    let conditions: String = clauses.iter().map(|clause| format!(" AND {clause}")).collect();
    let limit = limit.map(|limit| format!(" LIMIT {limit}")).unwrap_or_default();
    let sql = format!(
        "SELECT * FROM runs WHERE true{conditions} ORDER BY coalesce(started_at, arrived_at) DESC, session, run_id{limit}"
    );
    let mut listed = Vec::new();
    for batch in session.context.sql(&sql).await?.with_param_values(values)?.collect().await? {
        let rows = untaken_store::rows_of_runs(&batch)
            .ok_or_else(|| Error::Engine("a run holds a value that this release does not know".into()))?;
        listed.extend(rows.into_iter().map(|(run_id, overview)| Listed { run_id, overview }));
    }
    Ok(listed)
}
