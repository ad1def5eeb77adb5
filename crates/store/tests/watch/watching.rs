//! What the tests of watched rules do to a store.

use serde_json::{Value, json};
use untaken_findings::{CheckOutcome, Finding, SignalKind};
use untaken_model::{RunId, Time};
use untaken_store::SettleScope;
use untaken_testkit::rules::rules_file;
use untaken_testkit::spans::{Span, agent, calls};

use crate::test_store::{NOW, TestStore};

pub(crate) const NO_DELETE: &str = "name = 'no delete'; never = 'delete_user'";
pub(crate) const VERIFIED: &str = "name = 'verified'; action = 'refund'; only_after = 'verify'";
pub(crate) const NONE: [&str; 0] = [];

pub(crate) fn seconds_later(seconds: i64) -> Time {
    Time(NOW.0 + seconds * 1_000_000_000)
}

/// A run of the session that calls these tools. Runs start in the order of their ids.
pub(crate) fn turn(session: &str, run: u64, tools: &[&str]) -> Vec<Value> {
    let mut spans = calls(run, tools);
    spans.pop();
    spans.push(
        agent()
            .in_run(run)
            .with(json!({ "gen_ai.conversation.id": session })),
    );
    for span in &mut spans {
        for field in ["startTimeUnixNano", "endTimeUnixNano"] {
            let time: u64 = span[field].as_str().unwrap().parse().unwrap();
            span[field] = json!((time + run * 1_000_000_000).to_string());
        }
    }
    spans
}

fn number_of(run_id: RunId) -> u64 {
    u64::from_str_radix(&run_id.to_string()[16..], 16).unwrap()
}

impl TestStore {
    pub(crate) fn watching(rules: &[&str]) -> Self {
        let store = Self::new();
        store.watch(rules);
        store
    }

    pub(crate) fn watch(&self, rules: &[&str]) {
        let files = rules.iter().map(|rule| rules_file(&[rule])).collect();
        self.store.settings.set_watched_rules(files).unwrap();
    }

    pub(crate) fn check(&self, scope: SettleScope, now: Time) {
        while self.store.engine.check_watched_rules(scope, now).unwrap() {}
    }

    /// Does what `untaken import` does.
    pub(crate) fn import(&self, spans: &[Value]) {
        self.append(spans);
        self.settle();
        self.check(SettleScope::All, NOW);
    }

    /// In the order of their rules' names.
    pub(crate) fn rule_findings(&self) -> Vec<Finding> {
        let mut findings = self.store.findings.list(&self.tenant, NOW).unwrap();
        findings.retain(|finding| finding.subject.kind == SignalKind::RuleViolation);
        findings.sort_by(|left, right| left.subject.cmp(&right.subject));
        findings
    }

    /// Each rule that has a finding, with the numbers of its runs.
    pub(crate) fn violations(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for finding in self.rule_findings() {
            let run_ids = self
                .store
                .findings
                .run_ids(&self.tenant, &finding.id)
                .unwrap();
            assert_eq!(finding.runs, run_ids.len() as u64);
            let mut numbers: Vec<u64> = run_ids.into_iter().map(number_of).collect();
            numbers.sort_unstable();
            lines.push(format!("{} {numbers:?}", finding.subject.name));
        }
        lines
    }

    pub(crate) fn checks(&self, rule: &str, outcome: CheckOutcome) -> u64 {
        let counts = self.store.settings.watch().check_counts(&self.tenant);
        counts.get(&(rule.into(), outcome)).copied().unwrap_or(0)
    }
}
