//! Drafts a policy to start a what-if from.
//!
//! A policy's file is never sent to the store, so the draft is made of the rules that were seen to
//! fire. Values are written as JSON, whose texts, numbers and lists are valid TOML too.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};
use untaken_vocabulary::policy::Policy;

use crate::conditions::Conditions;
use crate::session::Session;
use crate::{QueryFuture, TenantQueries};

const MAX_RULES: usize = 200;

const EXAMPLE_POLICY: &str = r#"version = "draft"

# No rule was seen to fire, so this is an example.
[[constraint]]
name = "sla"
reason = "too_slow"
field = "expected_latency_ms"
max = 5000
"#;

/// For each decision, the constraints that fired under the latest policy that it was made under.
const FIRED_CONSTRAINTS_SQL: &str = "
    WITH judged AS (
        SELECT run_id, decision_id, name AS decision, started_at,
               coalesce(policy_version, 'policy') AS version
        FROM decisions
        WHERE evidence = 'recorded' AND coalesce(source, '') <> 'retrieval'
          AND run_id IN (SELECT run_id FROM runs WHERE $where)
    ),
    latest AS (
        SELECT decision, first_value(version ORDER BY started_at DESC NULLS LAST) AS version
        FROM judged
        GROUP BY decision
    )
    SELECT DISTINCT version, decision, name AS candidate, constraint_name AS name, reason,
           constraint_field AS field, constraint_op AS op, constraint_limit AS bound
    FROM candidates JOIN judged USING (run_id, decision_id) JOIN latest USING (decision, version)
    WHERE constraint_name IS NOT NULL
    ORDER BY 1 DESC
    LIMIT 5000";

/// For each tool, the checks that fired under the latest policy that it was called under.
const FIRED_CHECKS_SQL: &str = "
    WITH judged AS (
        SELECT name AS tool, started_at, policy_checks,
               coalesce(policy_version, 'policy') AS version
        FROM actions
        WHERE policy_outcome IS NOT NULL AND run_id IN (SELECT run_id FROM runs WHERE $where)
    ),
    latest AS (
        SELECT tool, first_value(version ORDER BY started_at DESC NULLS LAST) AS version
        FROM judged
        GROUP BY tool
    )
    SELECT DISTINCT version, tool, policy_checks AS checks
    FROM judged JOIN latest USING (tool, version)
    WHERE policy_checks IS NOT NULL
    ORDER BY 1 DESC
    LIMIT 5000";

#[derive(Default, Deserialize)]
#[serde(default)]
struct FiredConstraint {
    version: String,
    decision: String,
    candidate: String,
    name: String,
    reason: String,
    field: String,
    op: String,
    /// The limit, as JSON.
    bound: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FiredChecks {
    version: String,
    tool: String,
    /// A JSON array of the checks that fired on one call.
    checks: String,
}

impl TenantQueries {
    /// Returns the text of a policy file.
    pub fn draft_policy<'a>(&'a self, workflow: Option<&'a str>) -> QueryFuture<'a, String> {
        Box::pin(async move {
            let session = Session::internal(self).await?;
            let mut runs = Conditions::default();
            runs.add_text("workflow = ?", workflow);

            let constraints = runs.fetch_all(&session, FIRED_CONSTRAINTS_SQL).await?;
            let checks = runs.fetch_all(&session, FIRED_CHECKS_SQL).await?;
            Ok(write_policy(&constraints, &checks))
        })
    }
}

fn write_policy(constraints: &[FiredConstraint], checks: &[FiredChecks]) -> String {
    let version = match (constraints.first(), checks.first()) {
        (Some(constraint), _) => &constraint.version,
        (None, Some(checks)) => &checks.version,
        (None, None) => return EXAMPLE_POLICY.into(),
    };

    let mut rules = DraftRules::default();
    for fired in constraints {
        rules.add_constraint(fired);
    }
    for fired in checks {
        rules.add_checks(fired);
    }

    let mut policy = format!("version = {}\n", json!(format!("{version}-draft")));
    // In reverse order, constraints come before checks.
    for (rule, scope) in rules.scopes.iter().rev().take(MAX_RULES) {
        let with_rule = format!("{policy}\n{}", rule.to_toml(scope));
        // An app's own router can report a rule that no policy file could hold.
        if Policy::parse(&with_rule).is_ok() {
            policy = with_rule;
        }
    }
    policy
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct DraftRule {
    /// `constraint` or `check`.
    table: &'static str,
    /// Its lines of TOML, apart from those of its scope.
    body: String,
}

/// For each of the keys `tool`, `decision` and `candidate`, the names that a rule was seen to apply to.
type RuleScope = BTreeMap<&'static str, BTreeSet<String>>;

impl DraftRule {
    fn to_toml(&self, scope: &RuleScope) -> String {
        let mut toml = format!("[[{}]]\n{}", self.table, self.body);
        for (key, names) in scope {
            toml += &format!("{key} = {}\n", json!(names));
        }
        toml
    }
}

#[derive(Default)]
struct DraftRules {
    scopes: BTreeMap<DraftRule, RuleScope>,
}

impl DraftRules {
    fn add_constraint(&mut self, fired: &FiredConstraint) {
        let name = json!(fired.name);
        let reason = json!(fired.reason);
        let field = json!(fired.field);
        let FiredConstraint { op, bound, .. } = fired;
        let rule = DraftRule {
            table: "constraint",
            body: format!("name = {name}\nreason = {reason}\nfield = {field}\n{op} = {bound}\n"),
        };

        // A numeric limit probably applies to every candidate. If it were scoped to those that it
        // closed, a change to the limit would miss the others.
        let is_numeric_limit = op == "max" || op == "min";
        if !is_numeric_limit {
            self.add_to_scope(rule.clone(), "candidate", &fired.candidate);
        }
        self.add_to_scope(rule, "decision", &fired.decision);
    }

    fn add_checks(&mut self, fired: &FiredChecks) {
        let checks: Vec<Value> = serde_json::from_str(&fired.checks).unwrap_or_default();
        for check in checks {
            let name = &check["name"];
            let outcome = &check["outcome"];
            let field = &check["field"];
            let op = check["op"].as_str().unwrap_or_default();
            let limit = &check["limit"];
            let rule = DraftRule {
                table: "check",
                body: format!(
                    "name = {name}\noutcome = {outcome}\nfield = {field}\n{op} = {limit}\n"
                ),
            };
            self.add_to_scope(rule, "tool", &fired.tool);
        }
    }

    fn add_to_scope(&mut self, rule: DraftRule, key: &'static str, name: &str) {
        let scope = self.scopes.entry(rule).or_default();
        scope.entry(key).or_default().insert(name.to_owned());
    }
}
