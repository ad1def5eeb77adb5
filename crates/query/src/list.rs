use arrow::array::RecordBatch;
use datafusion::common::ScalarValue;
use untaken_model::{ClosedSet, Run, RunId, Text, Time};
use untaken_reports::{Filter, Listed};

use crate::tables::Session;
use crate::{Error, Reader};

/// What names the route of a run with no action.
pub const NO_ROUTE: &str = "(no action)";

/// A search ignores some punctuation, so a value with nothing else would find every run that held an empty text.
/// The same goes for the id in `kind:id`.
pub fn is_searchable(value: &str) -> bool {
    without_kind(value).contains(char::is_alphanumeric)
}

fn without_kind(entity: &str) -> &str {
    entity.split_once(':').map_or(entity, |(_, id)| id)
}

/// Conditions whose values travel as parameters, never as SQL.
#[derive(Default)]
pub(crate) struct Conditions {
    clauses: Vec<String>,
    values: Vec<ScalarValue>,
}

pub(crate) fn text(text: Option<&str>) -> Option<[ScalarValue; 1]> {
    text.map(|text| [text.into()])
}

fn now() -> Time {
    jiff::Timestamp::now().into()
}

pub(crate) fn time(time: Option<Time>) -> Option<[ScalarValue; 1]> {
    time.map(|time| {
        [ScalarValue::TimestampNanosecond(
            Some(time.0),
            Some("UTC".into()),
        )]
    })
}

impl Conditions {
    /// Runs a statement in which `$where` stands for the conditions.
    pub(crate) async fn collect(
        &self,
        session: &Session,
        statement: &str,
    ) -> Result<Vec<RecordBatch>, Error> {
        let all = self
            .clauses
            .iter()
            .fold(String::from("true"), |all, clause| all + " AND " + clause);
        let rows = session
            .context
            .sql(&statement.replace("$where", &all))
            .await?;
        Ok(rows
            .with_param_values(self.values.clone())?
            .collect()
            .await?)
    }

    /// Each `?` in `clause` stands for the next of `values`.
    pub(crate) fn add<const N: usize>(&mut self, clause: &str, values: Option<[ScalarValue; N]>) {
        let Some(values) = values else { return };
        let numbered = values.into_iter().fold(clause.to_owned(), |clause, value| {
            self.values.push(value);
            clause.replacen('?', &format!("${}", self.values.len()), 1)
        });
        self.clauses.push(numbered);
    }
}

/// Those on the table `runs`.
pub(crate) fn conditions(session: &Session, filter: &Filter) -> Conditions {
    let keys = session.snapshot.keys.as_deref();
    let mut conditions = Conditions::default();
    conditions.add("is_agent", (!filter.all).then_some([]));
    conditions.add("workflow = ?", text(filter.workflow.as_deref()));
    let ends = filter
        .id
        .as_deref()
        .map(|id| id.split_once('…').unwrap_or((id, "")));
    conditions.add(
        "starts_with(run_id, ?) AND ends_with(run_id, ?)",
        ends.map(|(start, end)| [start.into(), end.into()]),
    );
    let stored_as = |id: &str| {
        [
            id.into(),
            keys.map(|keys| keys.pseudonym(id).to_string()).into(),
        ]
    };
    conditions.add(
        "session IN (?, ?)",
        filter.session.as_deref().map(stored_as),
    );
    conditions.add("status = ?", text(filter.status.map(ClosedSet::as_str)));
    conditions.add("coalesce(started_at, arrived_at) >= ?", time(filter.since));
    let believed_until = filter
        .since
        .filter(|_| filter.until.is_none())
        .map(|since| since.max(now()).latest_credible());
    conditions.add("coalesce(started_at <= ?, true)", time(believed_until));
    conditions.add("coalesce(started_at, arrived_at) < ?", time(filter.until));
    conditions.add(
        "run_id IN (SELECT run_id FROM actions WHERE name = ?)",
        text(
            filter
                .action
                .as_deref()
                .filter(|_| filter.policy_outcome.is_none()),
        ),
    );
    conditions.add(
        "run_id IN (SELECT run_id FROM candidates WHERE reason = ?)",
        text(filter.reason.map(ClosedSet::as_str)),
    );
    let [action, status, outcome] = [
        filter.action.as_deref(),
        filter.action_status.map(ClosedSet::as_str),
        filter.policy_outcome.map(ClosedSet::as_str),
    ];
    let pair =
        |value: Option<&str>, other: Option<&str>| value.map(|value| [value.into(), other.into()]);
    conditions.add(
        "run_id IN (SELECT run_id FROM actions WHERE status = ? AND name = coalesce(?, name))",
        pair(status, action),
    );
    conditions.add(
        "run_id IN (SELECT run_id FROM (
             SELECT run_id, name, policy_outcome FROM actions UNION ALL SELECT run_id, name, policy_outcome FROM decisions)
         WHERE policy_outcome = ? AND name = coalesce(?, name))",
        pair(outcome, action),
    );
    conditions.add(
        "run_id IN (SELECT run_id FROM candidates WHERE constraint_name = ? AND name = coalesce(?, name)
                    AND constraint_limit IS NOT DISTINCT FROM coalesce(?, constraint_limit))",
        filter
            .constraint
            .as_deref()
            .map(|it| [it.into(), filter.rejected.as_deref().into(), filter.constraint_limit.as_deref().into()]),
    );
    conditions.add(
        "run_id IN (SELECT run_id FROM candidates WHERE name = ? AND reason IS NOT NULL)",
        text(
            filter
                .rejected
                .as_deref()
                .filter(|_| filter.constraint.is_none()),
        ),
    );
    conditions.add(
        "coalesce(route, '') = ?",
        text(
            filter
                .route
                .as_deref()
                .map(|it| if it == NO_ROUTE { "" } else { it }),
        ),
    );
    conditions.add(
        "array_has(labels, ?)",
        text(filter.label.as_deref().map(str::to_lowercase).as_deref()),
    );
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
        filter.find.as_deref().map(|it| [keys.filter(|_| is_searchable(it)).map(|keys| keys.hash(it)).into(), it.into()]),
    );
    conditions
}

pub(crate) async fn runs(session: &Session, filter: &Filter) -> Result<Vec<Listed>, Error> {
    let limit = filter
        .limit
        .map(|limit| format!("LIMIT {limit}"))
        .unwrap_or_default();
    select(
        session,
        conditions(session, filter),
        &format!("{limit} OFFSET {}", filter.offset.unwrap_or(0)),
    )
    .await
}

/// The runs that only the cold tier has. They are found by a value, and cannot be listed.
pub(crate) fn cold(reader: &Reader, filter: &Filter) -> untaken_store::Result<Vec<Listed>> {
    let entity = filter.entity.as_deref().map(without_kind);
    if filter.id.is_some()
        || ![&filter.entity, &filter.find]
            .into_iter()
            .flatten()
            .all(|it| is_searchable(it))
    {
        return Ok(Vec::new());
    }
    let values = Vec::from_iter(
        [entity, filter.find.as_deref(), filter.session.as_deref()]
            .into_iter()
            .flatten(),
    );
    let keys = if filter.session.is_some() {
        reader.store.keys(&reader.tenant).ok().flatten()
    } else {
        None
    };
    let pseudonym = keys
        .zip(filter.session.as_deref())
        .map(|(keys, session)| keys.pseudonym(session));
    let fits = |Run {
                    overview: run,
                    actions,
                    candidates,
                    ..
                }: &Run| {
        let is = |wanted: &Option<String>, found: &Option<Text>| {
            wanted.is_none() || wanted.as_deref() == found.as_deref()
        };
        is(&filter.workflow, &run.workflow)
            && (is(&filter.session, &run.session) || run.session == pseudonym)
            && filter.status.is_none_or(|it| it == run.status)
            && run.started_at.is_none_or(|began| {
                filter.since.is_none_or(|it| began >= it)
                    && filter.until.is_none_or(|it| began < it)
            })
            && filter
                .action
                .as_ref()
                .is_none_or(|name| actions.iter().any(|it| it.name == name))
            && filter
                .reason
                .is_none_or(|reason| candidates.iter().any(|it| it.reason == Some(reason)))
            && (filter.constraint.is_none()
                || candidates
                    .iter()
                    .any(|it| is(&filter.constraint, &it.constraint_name)))
            && filter
                .policy_outcome
                .is_none_or(|outcome| actions.iter().any(|it| it.policy_outcome == Some(outcome)))
            && filter
                .action_status
                .is_none_or(|status| actions.iter().any(|it| it.status == status))
            && filter
                .rejected
                .as_ref()
                .is_none_or(|name| candidates.iter().any(|it| it.name == name && !it.selected))
            && is(&filter.route, &run.route)
            && filter
                .label
                .as_ref()
                .is_none_or(|label| run.labels.iter().any(|it| it == label))
    };
    let found = reader
        .store
        .search_cold(&reader.tenant, &values)?
        .into_iter()
        .filter(fits);
    found
        .map(|run| {
            reader.shown(run).map(|run| Listed {
                run_id: run.run_id,
                overview: run.overview,
            })
        })
        .collect()
}

pub(crate) async fn one(session: &Session, run_id: RunId) -> Result<Option<Listed>, Error> {
    let mut conditions = Conditions::default();
    conditions.add("run_id = ?", Some([run_id.to_string().into()]));
    Ok(select(session, conditions, "").await?.pop())
}

/// Those that say they began in the future come last.
async fn select(
    session: &Session,
    conditions: Conditions,
    window: &str,
) -> Result<Vec<Listed>, Error> {
    let latest = now().latest_credible().0;
    let sql = format!(
        "SELECT * FROM runs WHERE $where
         ORDER BY coalesce(CAST(started_at AS BIGINT) > {latest}, false), coalesce(started_at, arrived_at) DESC, session, run_id {window}" );
    let mut listed = Vec::new();
    for batch in conditions.collect(session, &sql).await? {
        let rows = untaken_store::rows_of_runs(&batch).ok_or_else(|| {
            Error::Engine("a run holds a value that this release does not know".into())
        })?;
        listed.extend(
            rows.into_iter()
                .map(|(run_id, overview)| Listed { run_id, overview }),
        );
    }
    Ok(listed)
}
