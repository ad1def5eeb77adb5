//! A policy to start a what-if from. A policy's file is never sent, so this is made of the rules that were seen to fire.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};
use untaken_vocabulary::policy::Policy;

use crate::list::{Conditions, text};
use crate::tables::{Audience, Session};
use crate::{Answer, Reader, parsed};

const EXAMPLE: &str = r#"version = "draft"

# No rule was seen to fire, so this is an example.
[[constraint]]
name = "sla"
reason = "too_slow"
field = "expected_latency_ms"
max = 5000
"#;

/// Those that fired under the latest version that each decision was made under.
const CONSTRAINTS: &str = "
    WITH judged AS (SELECT run_id, decision_id, name AS place, started_at, coalesce(policy_version, 'policy') AS version FROM decisions
                    WHERE evidence = 'recorded' AND run_id IN (SELECT run_id FROM runs WHERE $where)),
    latest AS (SELECT place, first_value(version ORDER BY started_at DESC NULLS LAST) AS version FROM judged GROUP BY place)
    SELECT DISTINCT version, place, name AS candidate, constraint_name AS name, reason, constraint_field AS field,
           constraint_op AS op, constraint_limit AS bound
    FROM candidates JOIN judged USING (run_id, decision_id) JOIN latest USING (place, version)
    WHERE constraint_name IS NOT NULL ORDER BY 1 DESC LIMIT 5000";

/// Likewise, for each tool.
const CHECKS: &str = "
    WITH judged AS (SELECT name AS place, started_at, policy_checks, coalesce(policy_version, 'policy') AS version FROM actions
                    WHERE policy_outcome IS NOT NULL AND run_id IN (SELECT run_id FROM runs WHERE $where)),
    latest AS (SELECT place, first_value(version ORDER BY started_at DESC NULLS LAST) AS version FROM judged GROUP BY place)
    SELECT DISTINCT version, place, policy_checks AS checks FROM judged JOIN latest USING (place, version)
    WHERE policy_checks IS NOT NULL ORDER BY 1 DESC LIMIT 5000";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fired {
    version: String,
    /// The decision, or the tool.
    place: String,
    candidate: String,
    name: String,
    reason: String,
    field: String,
    op: String,
    bound: String,
    checks: String,
}

/// By a rule's table and its lines: by a key, the names that it is known to apply to.
type Rules = BTreeMap<(&'static str, String), BTreeMap<&'static str, BTreeSet<String>>>;

fn rules(fired: &[Fired]) -> Rules {
    let mut rules = Rules::new();
    let mut add = |table, lines, key, name: &String| {
        rules
            .entry((table, lines))
            .or_default()
            .entry(key)
            .or_default()
            .insert(name.clone());
    };
    // JSON's texts, numbers and lists are TOML's too.
    let lines = |name: &Value, (key, why): (&str, &Value), field: &Value, op: &str, limit: &str| {
        format!("name = {name}\n{key} = {why}\nfield = {field}\n{op} = {limit}\n")
    };
    for it in fired {
        for check in serde_json::from_str::<Vec<Value>>(&it.checks).unwrap_or_default() {
            let (op, limit) = (
                check["op"].as_str().unwrap_or_default(),
                check["limit"].to_string(),
            );
            add(
                "check",
                lines(
                    &check["name"],
                    ("outcome", &check["outcome"]),
                    &check["field"],
                    op,
                    &limit,
                ),
                "tool",
                &it.place,
            );
        }
        if it.checks.is_empty() {
            let lines = lines(
                &json!(it.name),
                ("reason", &json!(it.reason)),
                &json!(it.field),
                &it.op,
                &it.bound,
            );
            // A limit on a number is likely to be every candidate's, and the others would miss a change to it.
            if !matches!(&*it.op, "max" | "min") {
                add("constraint", lines.clone(), "candidate", &it.candidate);
            }
            add("constraint", lines, "decision", &it.place);
        }
    }
    rules
}

impl Reader {
    pub fn draft_policy<'a>(&'a self, workflow: Option<&'a str>) -> Answer<'a, String> {
        Box::pin(async move {
            let (session, mut conditions) = (
                Session::open(self, Audience::Engine).await?,
                Conditions::default(),
            );
            conditions.add("workflow = ?", text(workflow));
            let mut fired: Vec<Fired> = parsed(&conditions.collect(&session, CONSTRAINTS).await?)?;
            fired.extend(parsed(&conditions.collect(&session, CHECKS).await?)?);
            let Some(first) = fired.first() else {
                return Ok(EXAMPLE.into());
            };
            let mut policy = format!("version = {}\n", json!(format!("{}-draft", first.version)));
            for ((table, lines), scope) in rules(&fired).into_iter().rev().take(200) {
                let scope = String::from_iter(
                    scope
                        .iter()
                        .map(|(key, names)| format!("{key} = {}\n", json!(names))),
                );
                let longer = format!("{policy}\n[[{table}]]\n{lines}{scope}");
                // An app's own router can report a rule that no file could hold.
                policy = if Policy::parse(&longer).is_ok() {
                    longer
                } else {
                    policy
                };
            }
            Ok(policy)
        })
    }
}
