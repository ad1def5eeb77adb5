//! Evaluates stored decisions and calls again under a different policy, and stored retrievals
//! under different limits.
//!
//! The report says which decisions would flip. It says nothing about what the agent would do next.

mod retrievals;
mod selection;
mod stored_values;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use untaken_model::{Action, Candidate, Decision, Evidence, PolicyOutcome, Run, RunId};
use untaken_vocabulary::Candidate as PolicyCandidate;
use untaken_vocabulary::policy::Policy;

pub use self::retrievals::{RetrievalLimits, RetrievalReport};
use self::selection::SelectionChange;
use self::stored_values::{is_field_summarised, parse_arguments, to_policy_candidate};

/// The number of example runs that are kept for each change.
const MAX_EXAMPLES: usize = 3;
/// Names can come from data, so there may be any number of distinct changes.
const MAX_DISTINCT_CHANGES: usize = 1000;
const MAX_POLICY_VERSIONS: usize = 20;
/// The name under which changes and policy versions beyond those limits are counted.
const OVERFLOW_NAME: &str = "(others)";

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct WhatIfReport {
    /// Empty if no policy was tried.
    pub policy_version: String,
    /// The number of decisions that were evaluated.
    pub decisions: u64,
    /// The number of decisions whose selection changes, or whose pick is no longer open.
    pub flipped: u64,
    /// For each policy version that decisions were made under, the number that were evaluated and
    /// the number that flip.
    pub by_version: BTreeMap<String, [u64; 2]>,
    /// The number of flipped decisions in which no candidate is left open.
    pub no_candidate_left: u64,
    /// The number of decisions that were not evaluated, because a constraint tests a field that is
    /// stored only as a summary.
    pub unreadable: u64,
    /// For each tested field, the number of decisions in which no candidate has the field. A
    /// constraint on that field cannot fire in those decisions.
    pub lacking: BTreeMap<String, u64>,
    /// The constraints and checks that apply to no stored decision or call.
    pub unmet: BTreeSet<String>,
    /// The total change in expected latency, over the flipped decisions in which both the old and
    /// the new pick have one.
    pub expected_latency_ms: f64,
    /// The total change in estimated cost, summed in the same way.
    pub estimated_cost: f64,
    pub changes: Vec<WhatIfChange>,
    /// The number of calls that were checked.
    pub calls: u64,
    /// The number of checked calls whose verdict changes.
    pub calls_changed: u64,
    /// The number of calls that were not checked, because a tested argument is only a summary.
    pub calls_unreadable: u64,
    /// Set if a threshold or a `top_k` was tried.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retrievals: Option<RetrievalReport>,
}

impl WhatIfReport {
    pub fn has_policy(&self) -> bool {
        self.retrievals.is_none() || !self.policy_version.is_empty()
    }

    /// True if no decision, call or retrieval was evaluated.
    pub fn is_empty(&self) -> bool {
        let retrievals = self
            .retrievals
            .as_ref()
            .map_or(0, |report| report.evaluated);
        self.decisions + self.calls + retrievals == 0
    }
}

/// A change that the new policy makes, and how often it makes it.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct WhatIfChange {
    #[serde(flatten)]
    pub key: WhatIfKey,
    pub count: u64,
    pub examples: Vec<RunId>,
}

// Changes with the same key are counted together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct WhatIfKey {
    pub kind: WhatIfKind,
    /// The name of the decision or of the tool.
    pub name: String,
    pub from: Option<String>,
    pub to: Option<String>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum WhatIfKind {
    /// A different candidate now has the best score, or no candidate is left.
    Flipped,
    /// The candidate that a chooser or a model picked is now closed. `to` lists the open ones.
    PickClosed,
    /// The pick is still open. `to` lists the other candidates that have become open.
    Opened,
    /// The checks give a call a different outcome.
    Verdict,
    /// A retrieval drops the document `from`, which lent a value.
    UsedDocumentDropped,
    /// A retrieval drops the document `from`, which is not known to have lent a value.
    DocumentDropped,
    /// A retrieval keeps the document `to` as well.
    DocumentAdded,
}

/// Builds a [`WhatIfReport`] from runs that are added one at a time.
pub struct WhatIf {
    policy: Option<Policy>,
    tally: Tally,
}

/// The counts so far.
struct Tally {
    report: WhatIfReport,
    changes: BTreeMap<WhatIfKey, Occurrences>,
}

#[derive(Default)]
struct Occurrences {
    count: u64,
    /// The highest run ids, so that the order in which runs are added does not matter.
    examples: BTreeSet<RunId>,
}

/// The result of evaluating one decision under the new policy.
#[derive(Clone, Copy, PartialEq)]
enum Evaluation {
    Unreadable,
    Stands,
    Flips,
}

impl WhatIf {
    pub fn new(policy: Option<Policy>, limits: Option<RetrievalLimits>) -> Self {
        let mut report = WhatIfReport {
            retrievals: limits.map(|limits| RetrievalReport {
                limits,
                ..RetrievalReport::default()
            }),
            ..WhatIfReport::default()
        };
        if let Some(policy) = &policy {
            report.policy_version = policy.version().into();
            // A rule is removed from this set when a decision or call that it applies to is seen.
            report.unmet = policy.rule_names().map(String::from).collect();
        }
        Self {
            policy,
            tally: Tally {
                report,
                changes: BTreeMap::new(),
            },
        }
    }

    pub fn add(&mut self, run: &Run) {
        let candidates_by_decision: HashMap<_, _> = run
            .candidates
            .chunk_by(|left, right| left.decision_id == right.decision_id)
            .map(|candidates| (candidates[0].decision_id, candidates))
            .collect();
        let tally = &mut self.tally;
        for decision in &run.decisions {
            let Some(candidates) = candidates_by_decision.get(&decision.decision_id) else {
                continue;
            };
            if decision.is_retrieval() {
                tally.evaluate_retrieval(run.run_id, decision, candidates);
            } else if decision.evidence == Evidence::Recorded
                && let Some(policy) = &self.policy
            {
                let evaluation = tally.evaluate_decision(policy, run.run_id, decision, candidates);
                tally.count_evaluation(decision, evaluation);
            }
        }
        if let Some(policy) = &self.policy {
            for action in &run.actions {
                tally.evaluate_call(policy, run.run_id, action);
            }
        }
    }

    pub fn finish(self) -> WhatIfReport {
        let mut changes = Vec::with_capacity(self.tally.changes.len());
        for (key, occurrences) in self.tally.changes {
            changes.push(WhatIfChange {
                key,
                count: occurrences.count,
                examples: occurrences.examples.into_iter().rev().collect(),
            });
        }
        changes.sort_by_key(|change| (change.key.kind, Reverse(change.count)));
        WhatIfReport {
            changes,
            ..self.tally.report
        }
    }
}

impl Tally {
    fn evaluate_retrieval(&mut self, run_id: RunId, retrieval: &Decision, documents: &[Candidate]) {
        let Some(report) = &mut self.report.retrievals else {
            return;
        };
        let Some(changes) = report.evaluate(retrieval, documents) else {
            return;
        };
        let mut name_counts: HashMap<&str, usize> = HashMap::default();
        for document in documents {
            *name_counts.entry(&document.name).or_default() += 1;
        }

        for document in changes.dropped.into_iter().chain(changes.added) {
            // Editions and chunks of one document share its name.
            let label = match document.rank {
                Some(rank) if name_counts[&*document.name] > 1 => {
                    format!("{} (rank {rank})", document.name)
                }
                _ => document.name.to_string(),
            };
            let mut key = WhatIfKey {
                kind: WhatIfKind::DocumentDropped,
                name: retrieval.name.to_string(),
                from: Some(label),
                to: None,
            };
            if !document.selected {
                key.kind = WhatIfKind::DocumentAdded;
                key.to = key.from.take();
            } else if document.used == Some(true) {
                key.kind = WhatIfKind::UsedDocumentDropped;
            }
            self.count_change(run_id, key);
        }
    }

    fn evaluate_decision(
        &mut self,
        policy: &Policy,
        run_id: RunId,
        decision: &Decision,
        stored: &[Candidate],
    ) -> Evaluation {
        for candidate in stored {
            self.mark_rules_as_met(policy, Some(&decision.name), &candidate.name);
        }
        let candidates: Vec<_> = stored.iter().map(to_policy_candidate).collect();
        if Self::tests_summarised_field(policy, &decision.name, &candidates) {
            return Evaluation::Unreadable;
        }
        self.count_lacking_fields(policy, &decision.name, &candidates);

        let ranked = policy.rank(&decision.name, candidates);
        let now_open: Vec<&str> = ranked
            .iter()
            .filter(|(_, rejection)| rejection.is_none())
            .map(|(candidate, _)| candidate.name())
            .collect();
        let Some(change) = SelectionChange::find(decision, stored, &now_open) else {
            return Evaluation::Stands;
        };

        let flips = change.key.kind != WhatIfKind::Opened;
        self.report.expected_latency_ms += change.added_latency_ms;
        self.report.estimated_cost += change.added_cost;
        self.count_change(run_id, change.key);
        if !flips {
            return Evaluation::Stands;
        }
        if now_open.is_empty() {
            self.report.no_candidate_left += 1;
        }
        Evaluation::Flips
    }

    /// True if a constraint tests a field whose value is stored only as a summary.
    fn tests_summarised_field(
        policy: &Policy,
        decision_name: &str,
        candidates: &[PolicyCandidate],
    ) -> bool {
        for candidate in candidates {
            for field in policy.tested_fields(decision_name, candidate) {
                if field != "name" && is_field_summarised(candidate.fields(), field) {
                    return true;
                }
            }
        }
        false
    }

    /// Counts each field that a constraint tests, but that none of the tested candidates has.
    fn count_lacking_fields(
        &mut self,
        policy: &Policy,
        decision_name: &str,
        candidates: &[PolicyCandidate],
    ) {
        let mut presence_by_field: BTreeMap<&str, bool> = BTreeMap::new();
        for candidate in candidates {
            for field in policy.tested_fields(decision_name, candidate) {
                let top_level_field = field.split('.').next().unwrap_or(field);
                let has_field = field == "name" || candidate.get(top_level_field).is_some();
                *presence_by_field.entry(field).or_default() |= has_field;
            }
        }
        for (field, is_present) in presence_by_field {
            if !is_present {
                *self.report.lacking.entry(field.into()).or_default() += 1;
            }
        }
    }

    /// Adds a decision to the totals, and to the counts of the policy version it was made under.
    fn count_evaluation(&mut self, decision: &Decision, evaluation: Evaluation) {
        let report = &mut self.report;
        let mut version = decision.policy_version.as_deref().unwrap_or("no version");
        if report.by_version.len() >= MAX_POLICY_VERSIONS
            && !report.by_version.contains_key(version)
        {
            version = OVERFLOW_NAME;
        }
        let [evaluated, flipped] = report.by_version.entry(version.into()).or_default();

        if evaluation == Evaluation::Unreadable {
            report.unreadable += 1;
            return;
        }
        report.decisions += 1;
        *evaluated += 1;
        if evaluation == Evaluation::Flips {
            report.flipped += 1;
            *flipped += 1;
        }
    }

    fn evaluate_call(&mut self, policy: &Policy, run_id: RunId, action: &Action) {
        self.mark_rules_as_met(policy, None, &action.name);
        let new_policy_checks_tool = policy.checked_fields(&action.name).next().is_some();
        let old_check_fired = action.policy_checks.is_some();
        if !new_policy_checks_tool && !old_check_fired {
            return;
        }
        let Some(arguments) = Self::readable_arguments(policy, action) else {
            self.report.calls_unreadable += 1;
            return;
        };
        self.report.calls += 1;

        let old_outcome = action.policy_outcome.unwrap_or(PolicyOutcome::Allow);
        let new_outcome = policy.check(&action.name, &arguments).outcome;
        if old_outcome != new_outcome {
            self.report.calls_changed += 1;
            let key = WhatIfKey {
                kind: WhatIfKind::Verdict,
                name: action.name.to_string(),
                from: Some(old_outcome.to_string()),
                to: Some(new_outcome.to_string()),
            };
            self.count_change(run_id, key);
        }
    }

    /// Returns the arguments as the agent proposed them, or `None` if they were not stored or if a
    /// check tests an argument that is stored only as a summary.
    fn readable_arguments(policy: &Policy, action: &Action) -> Option<Value> {
        let json = action.proposed_args.as_ref().or(action.args.as_ref())?;
        let arguments = parse_arguments(json)?;
        let fields = arguments.as_object()?;
        for field in policy.checked_fields(&action.name) {
            if is_field_summarised(fields, field) {
                return None;
            }
        }
        Some(arguments)
    }

    /// Takes the rules that apply to `name` off the list of unmet rules. `name` is a candidate of
    /// the given decision, or a tool if there is no decision.
    fn mark_rules_as_met(&mut self, policy: &Policy, decision_name: Option<&str>, name: &str) {
        if self.report.unmet.is_empty() {
            return;
        }
        for rule in policy.rule_names_for(decision_name, name) {
            self.report.unmet.remove(rule);
        }
    }

    fn count_change(&mut self, run_id: RunId, mut key: WhatIfKey) {
        if self.changes.len() >= MAX_DISTINCT_CHANGES && !self.changes.contains_key(&key) {
            key = WhatIfKey {
                kind: key.kind,
                name: OVERFLOW_NAME.into(),
                from: None,
                to: None,
            };
        }
        let occurrences = self.changes.entry(key).or_default();
        occurrences.count += 1;
        occurrences.examples.insert(run_id);
        if occurrences.examples.len() > MAX_EXAMPLES {
            occurrences.examples.pop_first();
        }
    }
}
