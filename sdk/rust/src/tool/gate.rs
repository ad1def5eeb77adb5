//! Whether a proposed call may run, and with which arguments.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use untaken_vocabulary::{attribute, payload};

use super::Tool;
use crate::scope::Here;
use crate::span::Span;
use crate::value::{masked, to_value};
use crate::{Fired, PolicyOutcome};

/// What the app's own policy engine said of a call.
#[derive(Clone, Debug)]
#[must_use]
pub struct Verdict {
    outcome: PolicyOutcome,
    version: Option<String>,
    record: Option<String>,
    arguments: Option<Value>,
}

impl Verdict {
    /// A verdict with this outcome.
    pub fn new(outcome: PolicyOutcome) -> Self {
        Self {
            outcome,
            version: None,
            record: None,
            arguments: None,
        }
    }

    /// The version of the engine's policy.
    pub fn version(self, version: impl Into<String>) -> Self {
        Self {
            version: Some(version.into()),
            ..self
        }
    }

    /// The engine's own id for the verdict.
    pub fn record(self, id: impl Into<String>) -> Self {
        Self {
            record: Some(id.into()),
            ..self
        }
    }

    /// The arguments to run with, in place of those proposed.
    pub fn arguments(self, arguments: Value) -> Self {
        Self {
            arguments: Some(arguments),
            ..self
        }
    }
}

#[derive(Default)]
pub(super) struct Judgement {
    /// `None` where nothing judges the tool.
    pub(super) outcome: Option<PolicyOutcome>,
    pub(super) arguments: Value,
    proposed: Option<Value>,
    version: Option<String>,
    record: Option<String>,
    fired: Vec<(PolicyOutcome, Fired)>,
    /// The transformed arguments are not of the tool's type.
    is_misfit: bool,
}

/// The policy comes last, so that it sees what the app's own check has changed.
pub(super) fn judge<A: Serialize + DeserializeOwned>(
    tool: &Tool,
    here: &Here,
    arguments: &mut A,
) -> Judgement {
    let mut judgement = Judgement {
        arguments: to_value(arguments),
        ..Judgement::default()
    };
    if let Some(Verdict {
        outcome,
        version,
        record,
        arguments,
    }) = tool.verdict.clone()
    {
        judgement.record = record;
        judgement.add(outcome, version, arguments);
    }
    if let Some(policy) = here.policy(tool.policy.as_ref()) {
        let checked = policy.check(&tool.name, &judgement.arguments);
        judgement.fired = checked.fired;
        judgement.add(
            checked.outcome,
            Some(policy.version().into()),
            checked.arguments,
        );
    }
    if judgement.proposed.is_some() {
        match A::deserialize(&judgement.arguments) {
            // A field that the type lacks is dropped without a word, and the transform with it.
            Ok(changed) if Some(to_value(&changed)) != judgement.proposed => *arguments = changed,
            _ => (judgement.outcome, judgement.is_misfit) = (Some(PolicyOutcome::Deny), true),
        }
    }
    judgement
}

impl Judgement {
    fn add(&mut self, outcome: PolicyOutcome, version: Option<String>, arguments: Option<Value>) {
        let graver = self.outcome.unwrap_or(PolicyOutcome::Allow).graver(outcome);
        if self.outcome != Some(graver) || self.version.is_none() {
            self.version = version;
        }
        self.outcome = Some(graver);
        if let Some(arguments) = arguments.filter(|it| *it != self.arguments) {
            self.proposed
                .get_or_insert(std::mem::replace(&mut self.arguments, arguments));
            self.outcome = Some(graver.graver(PolicyOutcome::Transform));
        }
    }

    pub(super) fn denial(&self) -> Option<String> {
        matches!(
            self.outcome,
            Some(PolicyOutcome::Deny | PolicyOutcome::Other)
        )
        .then(|| match self.fired.last() {
            _ if self.is_misfit => "the transformed arguments do not fit the tool".into(),
            Some((PolicyOutcome::Deny, check)) => format!("check {}", check.name),
            _ => "the app's own check".into(),
        })
    }

    pub(super) fn record(&self, safe: &[String], span: &mut Span) {
        self.outcome
            .into_iter()
            .for_each(|outcome| span.set_member(attribute::POLICY_OUTCOME, outcome));
        span.set(attribute::POLICY_VERSION, self.version.clone());
        span.confide_line(attribute::POLICY_RECORD, self.record.as_deref());
        self.proposed
            .iter()
            .for_each(|proposed| span.confide_json(payload::PROPOSED, proposed));
        let checks = |actual: &dyn Fn(&Fired) -> Value| {
            let checks = self.fired.iter().map(|(outcome, fired)| {
                let mut check = json!(Fired {
                    actual: actual(fired),
                    ..fired.clone()
                });
                check["outcome"] = json!(outcome);
                check
            });
            checks.collect::<Value>()
        };
        if !self.fired.is_empty() {
            span.set(
                attribute::POLICY_CHECKS,
                Some(checks(&|it| masked(&it.actual, safe.contains(&it.field))).to_string()),
            );
            span.confide_json(attribute::POLICY_CHECKS, &checks(&|it| it.actual.clone()));
        }
    }
}
