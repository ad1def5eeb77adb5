//! Combines the app's own check of a call with the policy's, and records what they said.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use untaken_vocabulary::policy::{Fired, Policy};
use untaken_vocabulary::{PolicyOutcome, attribute, payload};

use super::verdict::Verdict;
use crate::redact::redact_field;
use crate::serialize::to_json_value;
use crate::span::SpanRecorder;

/// What the policy and the app's own check said of one call.
#[derive(Default)]
pub(super) struct PolicyResult {
    /// The stricter of the two outcomes. It is `None` if there is no policy and no check.
    pub(super) outcome: Option<PolicyOutcome>,
    /// The arguments after any transform.
    pub(super) arguments: Value,
    /// The arguments that the agent proposed, if a transform changed them.
    proposed_arguments: Option<Value>,
    /// The version of whichever policy gave the outcome.
    version: Option<String>,
    /// The id that the app's own policy engine gave to its verdict.
    record_id: Option<String>,
    fired_checks: Vec<(PolicyOutcome, Fired)>,
    /// True if the call is denied because the tool's argument type cannot hold the transform.
    is_transform_invalid: bool,
}

impl PolicyResult {
    /// Checks a call. If it is transformed, `arguments` is replaced by the new arguments.
    ///
    /// The policy comes second, so that it sees any change that the app's own check has made.
    pub(super) fn evaluate<A: Serialize + DeserializeOwned>(
        app_verdict: Option<Verdict>,
        policy: Option<&Policy>,
        tool_name: &str,
        arguments: &mut A,
    ) -> Self {
        let mut result = Self {
            arguments: to_json_value(arguments),
            ..Self::default()
        };
        if let Some(verdict) = app_verdict {
            result.record_id = verdict.record_id;
            result.merge(verdict.outcome, verdict.version, verdict.arguments);
        }
        if let Some(policy) = policy {
            let checked = policy.check(tool_name, &result.arguments);
            let version = policy.version().to_owned();
            result.fired_checks = checked.fired;
            result.merge(checked.outcome, Some(version), checked.arguments);
        }
        result.apply_transform(arguments);
        result
    }

    /// Adds the result of the app's check or of the policy to what is known so far.
    fn merge(
        &mut self,
        outcome: PolicyOutcome,
        version: Option<String>,
        new_arguments: Option<Value>,
    ) {
        let mut strictest = self.outcome.unwrap_or(PolicyOutcome::Allow).graver(outcome);
        let changes_outcome = self.outcome != Some(strictest);
        if changes_outcome || self.version.is_none() {
            self.version = version;
        }
        if let Some(new_arguments) = new_arguments
            && new_arguments != self.arguments
        {
            let old_arguments = std::mem::replace(&mut self.arguments, new_arguments);
            if self.proposed_arguments.is_none() {
                self.proposed_arguments = Some(old_arguments);
            }
            strictest = strictest.graver(PolicyOutcome::Transform);
        }
        self.outcome = Some(strictest);
    }

    /// Converts transformed arguments back to the tool's type, or denies the call if that fails.
    fn apply_transform<A: Serialize + DeserializeOwned>(&mut self, arguments: &mut A) {
        let Some(proposed) = &self.proposed_arguments else {
            return;
        };
        // Serde silently drops a field that the type does not have. If the converted arguments
        // equal the proposed ones, the transform was lost in that way.
        if let Ok(transformed) = A::deserialize(&self.arguments)
            && to_json_value(&transformed) != *proposed
        {
            *arguments = transformed;
        } else {
            self.outcome = Some(PolicyOutcome::Deny);
            self.is_transform_invalid = true;
        }
    }

    /// Says why the call is denied. Returns `None` if it is not denied.
    pub(super) fn denial_reason(&self) -> Option<String> {
        if !matches!(
            self.outcome,
            Some(PolicyOutcome::Deny | PolicyOutcome::Other)
        ) {
            return None;
        }
        if self.is_transform_invalid {
            return Some("the transformed arguments do not fit the tool".into());
        }
        // A policy stops at the first check that denies, so such a check is always the last.
        match self.fired_checks.last() {
            Some((PolicyOutcome::Deny, check)) => Some(format!("check {}", check.name)),
            _ => Some("the app's own check".into()),
        }
    }

    pub(super) fn record(&self, safe_fields: &[String], span: &mut SpanRecorder) {
        if let Some(outcome) = self.outcome {
            span.set_enum(attribute::POLICY_OUTCOME, outcome);
        }
        if let Some(version) = &self.version {
            span.set_text(attribute::POLICY_VERSION, version);
        }
        if let Some(record_id) = &self.record_id {
            span.set_payload_line(attribute::POLICY_RECORD, record_id);
        }
        if let Some(proposed) = &self.proposed_arguments {
            span.set_payload_json(payload::PROPOSED, proposed);
        }
        if !self.fired_checks.is_empty() {
            self.record_fired_checks(safe_fields, span);
        }
    }

    /// The span gets the checks with their `actual` values redacted, and the payload unredacted.
    fn record_fired_checks(&self, safe_fields: &[String], span: &mut SpanRecorder) {
        let mut checks = Vec::new();
        let mut redacted_checks = Vec::new();
        for (outcome, fired) in &self.fired_checks {
            let mut check = json!(fired);
            check["outcome"] = json!(outcome);

            let mut redacted_check = check.clone();
            redacted_check["actual"] = redact_field(&fired.field, &fired.actual, safe_fields);

            checks.push(check);
            redacted_checks.push(redacted_check);
        }
        span.set(
            attribute::POLICY_CHECKS,
            Value::Array(redacted_checks).to_string(),
        );
        span.set_payload_json(attribute::POLICY_CHECKS, &checks);
    }
}
