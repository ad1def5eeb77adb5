//! The ways in which two aligned steps differ, the cause before its effects.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Map, Value};
use untaken_model::{
    Action, Candidate, CommitmentKind, Picker, RejectionReason, Status, canonical,
};
use untaken_privacy::long;
use untaken_vocabulary::closed_set;

use super::{Step, What};

closed_set! {
    Kind {
        Candidates = "candidates",
        Constraint = "constraint",
        Choice = "choice",
        Arguments = "arguments",
        Permission = "permission",
        Result = "result",
        Commitment = "commitment",
        Outcome = "outcome",
        /// Only the second run has the step.
        Added = "added",
        Removed = "removed",
    }
}

impl Kind {
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Candidates => "other candidates",
            Self::Constraint => "other constraints fired",
            Self::Choice => "another choice",
            Self::Arguments => "other arguments",
            Self::Permission => "another permission",
            Self::Result => "another result",
            Self::Commitment => "another commitment",
            Self::Outcome => "another outcome",
            Self::Added => "an added step",
            Self::Removed => "a removed step",
        }
    }
}

#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
pub struct Change {
    pub kind: Kind,
    /// What each run had, as far as they differ.
    pub a: String,
    pub b: String,
}

fn change(kind: Kind, [a, b]: [String; 2]) -> Option<Change> {
    (a != b).then_some(Change { kind, a, b })
}

fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items: Vec<_> = items.into_iter().map(|it| it.to_string()).collect();
    if items.is_empty() {
        "none".into()
    } else {
        items.join(", ")
    }
}

/// What each set has that the other lacks.
fn apart(kind: Kind, [a, b]: [BTreeSet<String>; 2]) -> Option<Change> {
    change(kind, [listed(a.difference(&b)), listed(b.difference(&a))])
}

pub(super) fn between(a: Option<Step<'_>>, b: Option<Step<'_>>) -> Vec<Change> {
    let called = |step: Option<Step<'_>>| step.map_or("nothing", |it| it.identity().1).to_owned();
    let Some(steps) = a.zip(b).map(<[_; 2]>::from) else {
        return vec![Change {
            kind: if a.is_some() {
                Kind::Removed
            } else {
                Kind::Added
            },
            a: called(a),
            b: called(b),
        }];
    };
    match steps.map(|it| it.what) {
        [What::Decision(a), What::Decision(b)] => {
            let candidates = [
                steps[0].index.candidates(Some(a.decision_id)),
                steps[1].index.candidates(Some(b.decision_id)),
            ];
            let selected = candidates
                .map(|all| listed(all.iter().filter(|it| it.selected).map(|it| &it.name)));
            options(candidates)
                .chain(change(Kind::Choice, selected))
                .collect()
        }
        [What::Action(first), What::Action(second)] => {
            let offered = steps.map(|step| {
                let decision = step.action().and_then(|it| step.index.decision_of(it));
                step.index.candidates(
                    decision
                        .filter(|it| it.picker == Some(Picker::Model))
                        .map(|it| it.decision_id),
                )
            });
            let options = offered
                .iter()
                .all(|it| !it.is_empty())
                .then(|| options(offered))
                .into_iter()
                .flatten();
            match change(Kind::Choice, [called(a), called(b)]) {
                Some(choice) => options.chain([choice]).collect(),
                None => options.chain(call(steps, [first, second])).collect(),
            }
        }
        [What::Request(_), _] | [_, What::Request(_)] => {
            let permissions = steps.map(|step| match step.what {
                What::Request(it) => format!("approval {}", it.status),
                _ => step.action().map(permission).unwrap_or_default(),
            });
            change(Kind::Choice, [called(a), called(b)])
                .or(change(Kind::Permission, permissions))
                .into_iter()
                .collect()
        }
        [What::Observation(a), What::Observation(b)] => {
            let digests = a.result_digest.as_ref().zip(b.result_digest.as_ref());
            let shown = [a, b].map(|it| it.result_summary.as_deref());
            digests
                .filter(|(a, b)| a != b)
                .map(|_| values(Kind::Result, shown))
                .into_iter()
                .collect()
        }
        _ => {
            // A resumed run's status is known only when it is read with the others of its thread.
            change(
                Kind::Outcome,
                steps.map(|it| it.run.overview.status.to_string()),
            )
            .into_iter()
            .collect()
        }
    }
}

fn options(candidates: [&[&Candidate]; 2]) -> impl Iterator<Item = Change> + use<> {
    let names = candidates.map(|all| {
        all.iter()
            .map(|it| it.name.to_string())
            .collect::<BTreeSet<_>>()
    });
    let closure = |it: &&Candidate| {
        let reason = it
            .reason
            .filter(|it| !matches!(it, RejectionReason::Outranked | RejectionReason::NotChosen))?;
        let constraint = it
            .constraint_name
            .as_ref()
            .map(|name| format!(" by {name}"))
            .unwrap_or_default();
        names
            .iter()
            .all(|side| side.contains(it.name.as_str()))
            .then(|| format!("{} {reason}{constraint}", it.name))
    };
    let closed = candidates.map(|all| all.iter().filter_map(closure).collect());
    apart(Kind::Candidates, names)
        .into_iter()
        .chain(apart(Kind::Constraint, closed))
}

fn permission(action: &Action) -> String {
    let approval = action
        .approval_status
        .map(|status| format!("approval {status}"));
    let verdict = action
        .policy_outcome
        .filter(|&it| it != untaken_model::PolicyOutcome::Allow);
    listed(
        verdict
            .map(|it| format!("policy: {it}"))
            .into_iter()
            .chain(approval),
    )
}

fn call(steps: [Step<'_>; 2], actions @ [a, b]: [&Action; 2]) -> impl Iterator<Item = Change> {
    let differ = |a: &Option<_>, b: &Option<_>| a.is_some() && b.is_some() && a != b;
    let arguments = differ(&a.args_digest, &b.args_digest)
        .then(|| values(Kind::Arguments, actions.map(|it| it.args.as_deref())));
    let permission = actions.map(permission);
    let ending = actions.map(|it| {
        it.error_class.map_or(it.status.to_string(), |class| {
            format!("{} ({class})", it.status)
        })
    });
    let result = change(Kind::Result, ending).or_else(|| {
        let summaries = actions.map(|it| it.result_summary.as_deref());
        (a.status != Status::Failed && differ(&a.result_digest, &b.result_digest))
            .then(|| values(Kind::Result, summaries))
    });
    let commitments = [(steps[0], a), (steps[1], b)].map(|(step, action)| {
        let made = step
            .index
            .commitments(action.span_id)
            .iter()
            .filter(|it| it.kind != CommitmentKind::Consumed);
        listed(made.map(|it| format!("{}{}", if it.certain { "" } else { "a possible " }, it.kind)))
    });
    [
        arguments,
        change(Kind::Permission, permission),
        result,
        change(Kind::Commitment, commitments),
    ]
    .into_iter()
    .flatten()
}

/// Two values that are known to differ, less the fields that they share.
fn values(kind: Kind, texts: [Option<&str>; 2]) -> Change {
    let objects =
        texts.map(|text| serde_json::from_str::<Map<String, Value>>(&long::marked(text?)).ok());
    let [a, b] = match objects {
        [Some(a), Some(b)] => [(&a, &b), (&b, &a)].map(|(own, other)| {
            let own = own
                .iter()
                .filter(|(key, value)| other.get(*key).map(canonical) != Some(canonical(value)));
            listed(own.map(|(key, value)| format!("{key}: {}", long::to_string(value))))
        }),
        _ => texts.map(|text| text.unwrap_or("not recorded").to_owned()),
    };
    if a == b {
        Change {
            kind,
            a: "one value".into(),
            b: "another with the same summary".into(),
        }
    } else {
        Change { kind, a, b }
    }
}
