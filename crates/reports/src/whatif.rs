//! Another policy over stored envelopes. It tells which decisions would flip, and nothing of what would follow.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use untaken_model::{
    Action, Candidate, Decision, Evidence, Picker, PolicyOutcome, RejectionReason, Run, RunId,
};
use untaken_privacy::long;
use untaken_vocabulary as vocabulary;
use vocabulary::policy::Policy;

const EXAMPLES: usize = 3;
/// Names can be data. Further kinds of change are counted together.
const MAX_KINDS: usize = 1000;
const MAX_VERSIONS: usize = 20;

#[derive(Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(rename = "WhatIfReport")]
pub struct Report {
    pub policy_version: String,
    /// The envelopes that were evaluated.
    pub decisions: u64,
    /// Those whose selection changes, or whose pick is no longer open.
    pub flipped: u64,
    /// By the version that they were made under, how many were evaluated and how many of those flip.
    pub by_version: BTreeMap<String, [u64; 2]>,
    /// Those of the flipped that have no candidate left.
    pub no_candidate_left: u64,
    /// The envelopes that were not evaluated, because a field that a constraint tests is stored only as a summary.
    pub unreadable: u64,
    /// By field, the envelopes in which no candidate has it, so that its constraint cannot fire.
    pub lacking: BTreeMap<String, u64>,
    /// The constraints and checks that are about no stored decision or call.
    pub unmet: BTreeSet<String>,
    /// Summed over the flipped decisions that have the figure on both sides.
    pub expected_latency_ms: f64,
    pub estimated_cost: f64,
    pub changes: Vec<Change>,
    /// The calls that were checked, those whose verdict changes, and those whose tested argument is only a summary.
    pub calls: u64,
    pub calls_changed: u64,
    pub calls_unreadable: u64,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(rename = "WhatIfChange")]
pub struct Change {
    #[serde(flatten)]
    pub key: Key,
    pub count: u64,
    pub examples: Vec<RunId>,
}

#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
pub struct Key {
    pub kind: Kind,
    /// The decision, or the tool.
    pub name: String,
    pub from: Option<String>,
    pub to: Option<String>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "WhatIfKind")]
pub enum Kind {
    /// The best score is now another's, or nobody's.
    Flipped,
    /// What a chooser or a model picked is closed. `to` lists what is open.
    PickClosed,
    /// The pick stands, and `to` lists what has become open beside it.
    Opened,
    /// A check's outcome on a call.
    Verdict,
}

pub struct WhatIf {
    policy: Policy,
    report: Report,
    changes: BTreeMap<Key, (u64, BTreeSet<RunId>)>,
}

/// A summary such as `<text 14B #3f61e5c0>` cannot be compared with a limit.
fn is_hidden(value: &Value) -> bool {
    match value {
        Value::String(text) => untaken_privacy::is_summary(text),
        Value::Array(items) => items.iter().any(is_hidden),
        _ => false,
    }
}

/// Makes each integer past 64 bits a float. One that no float equals becomes the next float on its own side, so that
/// it still falls on the right side of a limit such as `1e20`.
fn round_off_limits(value: &mut Value) {
    if let Some(digits) = long::digits(value) {
        let nearest: f64 = digits.parse().unwrap_or(f64::MAX);
        let [own, nearests] =
            [digits.to_owned(), nearest.to_string()].map(|text| (text.len(), text));
        let magnitude = match own.cmp(&nearests) {
            Ordering::Less => nearest.abs().next_down(),
            Ordering::Equal => nearest.abs(),
            Ordering::Greater => nearest.abs().next_up(),
        };
        *value = magnitude.copysign(nearest).into();
    }
    value
        .as_array_mut()
        .into_iter()
        .flatten()
        .for_each(round_off_limits);
    value
        .as_object_mut()
        .into_iter()
        .flat_map(|fields| fields.values_mut())
        .for_each(round_off_limits);
}

fn is_hidden_at(fields: &serde_json::Map<String, Value>, path: &str) -> bool {
    fn under(value: &Value, path: Option<&str>) -> bool {
        match (value, path) {
            (Value::Object(fields), Some(path)) => is_hidden_at(fields, path),
            (Value::Array(items), Some(_)) => items.iter().any(|item| under(item, path)),
            _ => is_hidden(value),
        }
    }
    let (first, rest) = path
        .split_once('.')
        .map_or((path, None), |(first, rest)| (first, Some(rest)));
    fields
        .get(first)
        .map_or(fields.contains_key("<more>"), |value| under(value, rest))
}

fn restored(stored: &Candidate) -> vocabulary::Candidate {
    let others = stored
        .fields
        .as_deref()
        .and_then(|json| serde_json::from_str::<serde_json::Map<_, _>>(json).ok());
    let known = [
        ("score", stored.score.map(Value::from)),
        ("available", stored.available.map(Value::from)),
        (
            "expected_latency_ms",
            stored.expected_latency_ms.map(Value::from),
        ),
        ("estimated_cost", stored.estimated_cost.map(Value::from)),
    ];
    let fields = known
        .into_iter()
        .filter_map(|(name, value)| Some((name.into(), value?)))
        .chain(others.into_iter().flatten());
    fields.fold(
        vocabulary::Candidate::new(&*stored.name),
        |it, (name, value): (String, _)| it.field(name, value),
    )
}

fn listed<'n>(names: impl Iterator<Item = &'n str>) -> Option<String> {
    Some(Vec::from_iter(BTreeSet::from_iter(names)).join(", ")).filter(|names| !names.is_empty())
}

impl WhatIf {
    pub fn new(policy: Policy) -> Self {
        let unmet = policy.rule_names().map(String::from).collect();
        Self {
            report: Report {
                policy_version: policy.version().into(),
                unmet,
                ..Report::default()
            },
            policy,
            changes: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, run: &Run) {
        let by_decision = run
            .candidates
            .chunk_by(|a, b| a.decision_id == b.decision_id);
        let candidates: HashMap<_, _> = by_decision
            .map(|candidates| (candidates[0].decision_id, candidates))
            .collect();
        for decision in run
            .decisions
            .iter()
            .filter(|it| it.evidence == Evidence::Recorded)
        {
            let Some(stored) = candidates.get(&decision.decision_id) else {
                continue;
            };
            let before = [self.report.decisions, self.report.flipped];
            self.decision(run.run_id, decision, stored);
            let Report {
                by_version,
                decisions,
                flipped,
                ..
            } = &mut self.report;
            let version = decision.policy_version.as_deref().unwrap_or("no version");
            let version = if by_version.len() < MAX_VERSIONS || by_version.contains_key(version) {
                version
            } else {
                "(others)"
            };
            let [all, flips] = by_version.entry(version.into()).or_default();
            (*all, *flips) = (*all + *decisions - before[0], *flips + *flipped - before[1]);
        }
        run.actions
            .iter()
            .for_each(|action| self.call(run.run_id, action));
    }

    fn meet(&mut self, decision: Option<&str>, name: &str) {
        if !self.report.unmet.is_empty() {
            self.policy
                .rules_about(decision, name)
                .for_each(|rule| _ = self.report.unmet.remove(rule));
        }
    }

    fn note(
        &mut self,
        run: RunId,
        kind: Kind,
        name: &str,
        from: Option<String>,
        to: Option<String>,
    ) {
        let mut key = Key {
            kind,
            name: name.into(),
            from,
            to,
        };
        if self.changes.len() >= MAX_KINDS && !self.changes.contains_key(&key) {
            key = Key {
                kind,
                name: "(others)".into(),
                from: None,
                to: None,
            };
        }
        let (count, examples) = self.changes.entry(key).or_default();
        *count += 1;
        examples.insert(run);
        if examples.len() > EXAMPLES {
            examples.pop_first();
        }
    }

    fn decision(&mut self, run: RunId, decision: &Decision, stored: &[Candidate]) {
        let (name, candidates) = (
            decision.name.as_str(),
            Vec::from_iter(stored.iter().map(restored)),
        );
        stored.iter().for_each(|it| self.meet(Some(name), &it.name));
        let mut is_present: BTreeMap<&str, bool> = BTreeMap::new();
        for (candidate, field) in candidates.iter().flat_map(|it| {
            self.policy
                .tested_fields(name, it)
                .map(move |field| (it, field))
        }) {
            if field != "name" && is_hidden_at(candidate.fields(), field) {
                self.report.unreadable += 1;
                return;
            }
            let first = field.split('.').next().unwrap_or(field);
            *is_present.entry(field).or_default() |=
                field == "name" || candidate.get(first).is_some();
        }
        for (field, _) in is_present.into_iter().filter(|(_, is_present)| !is_present) {
            *self.report.lacking.entry(field.into()).or_default() += 1;
        }
        self.report.decisions += 1;

        let ranked = self.policy.rank(name, candidates);
        let open: Vec<_> = ranked
            .iter()
            .filter(|(_, rejection)| rejection.is_none())
            .map(|(it, _)| it.name())
            .collect();
        let selected: Vec<_> = stored.iter().filter(|it| it.selected).collect();
        let from = listed(selected.iter().map(|it| it.name.as_str()));
        // An envelope that does not say what picked is taken to go by score, if its pick had the best that was open.
        let was_open = |it: &&Candidate| {
            it.selected
                || matches!(
                    it.reason,
                    None | Some(RejectionReason::Outranked | RejectionReason::NotChosen)
                )
        };
        let goes_by_score = match (decision.picker, &selected[..]) {
            (Some(Picker::Score), _) => true,
            (Some(Picker::Chooser | Picker::Model), _) | (_, [_, _, ..]) => false,
            (_, [pick]) => {
                pick.score.is_some()
                    && stored
                        .iter()
                        .filter(was_open)
                        .all(|it| it.score <= pick.score)
            }
            (_, []) => !stored.iter().any(|it| was_open(&it)),
        };
        let (kind, to) = match open.first() {
            best if goes_by_score && best.copied() == from.as_deref() => return,
            best if goes_by_score => (Kind::Flipped, best.map(|&best| best.to_owned())),
            _ if selected.iter().any(|it| !open.contains(&it.name.as_str())) => {
                (Kind::PickClosed, listed(open.iter().copied()))
            }
            _ => {
                let opened = stored
                    .iter()
                    .filter(|it| !was_open(it) && open.contains(&it.name.as_str()));
                let Some(to) = listed(opened.map(|it| it.name.as_str())) else {
                    return;
                };
                (Kind::Opened, Some(to))
            }
        };
        if kind != Kind::Opened {
            self.report.flipped += 1;
            self.report.no_candidate_left += u64::from(open.is_empty());
        }
        let new = stored
            .iter()
            .find(|it| kind == Kind::Flipped && Some(it.name.as_str()) == to.as_deref());
        let change = |figure: fn(&Candidate) -> Option<f64>| {
            Some(figure(new?)? - figure(selected.first()?)?)
        };
        self.report.expected_latency_ms += change(|it| it.expected_latency_ms).unwrap_or(0.0);
        self.report.estimated_cost += change(|it| it.estimated_cost).unwrap_or(0.0);
        self.note(run, kind, name, from, to);
    }

    fn call(&mut self, run: RunId, action: &Action) {
        self.meet(None, &action.name);
        if self.policy.checked_fields(&action.name).next().is_none()
            && action.policy_checks.is_none()
        {
            return;
        }
        let mut arguments = action
            .proposed_args
            .as_ref()
            .or(action.args.as_ref())
            .and_then(|json| long::parse(json));
        arguments.iter_mut().for_each(round_off_limits);
        let is_readable = |it: &Value| {
            it.as_object().is_some_and(|it| {
                !self
                    .policy
                    .checked_fields(&action.name)
                    .any(|field| is_hidden_at(it, field))
            })
        };
        let Some(arguments) = arguments.filter(is_readable) else {
            self.report.calls_unreadable += 1;
            return;
        };
        self.report.calls += 1;
        let (was, is) = (
            action.policy_outcome.unwrap_or(PolicyOutcome::Allow),
            self.policy.check(&action.name, &arguments).outcome,
        );
        if was != is {
            self.report.calls_changed += 1;
            self.note(
                run,
                Kind::Verdict,
                &action.name,
                Some(was.to_string()),
                Some(is.to_string()),
            );
        }
    }

    pub fn finish(self) -> Report {
        let changes = self
            .changes
            .into_iter()
            .map(|(key, (count, examples))| Change {
                key,
                count,
                examples: examples.into_iter().rev().collect(),
            });
        let mut changes: Vec<_> = changes.collect();
        changes.sort_by_key(|change| (change.key.kind, u64::MAX - change.count));
        Report {
            changes,
            ..self.report
        }
    }
}
