//! The four questions that a run should answer and the fourteen parts that an action should have:
//! how to tell whether each is present, and how to record it if it is not.

use untaken_model::{
    Action, ApprovalStatus, Decision, Effect, PolicyMode, PolicyOutcome, Run, Status,
};

/// A question or a part.
pub(super) struct Requirement {
    pub(super) name: &'static str,
    /// Returns `None` if the requirement does not apply to the action.
    check: fn(&ActionRecord<'_>) -> Option<Presence>,
    /// What the user can do if it is missing.
    pub(super) fix: &'static str,
}

/// The variants go from best to worst, so `max` gives the worse of two.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Presence {
    Recorded,
    Inferred,
    Missing,
}

/// The number of actions for which one requirement is recorded, inferred or missing.
#[derive(Default)]
pub(super) struct CoverageCounts {
    pub(super) recorded: u64,
    pub(super) inferred: u64,
    pub(super) missing: u64,
}

impl CoverageCounts {
    pub(super) fn add(&mut self, requirement: &Requirement, record: &ActionRecord<'_>) {
        match (requirement.check)(record) {
            Some(Presence::Recorded) => self.recorded += 1,
            Some(Presence::Inferred) => self.inferred += 1,
            Some(Presence::Missing) => self.missing += 1,
            None => {}
        }
    }
}

/// An action, with its run and the decision that chose it.
pub(super) struct ActionRecord<'r> {
    pub(super) run: &'r Run,
    pub(super) action: &'r Action,
    pub(super) decision: Option<&'r Decision>,
}

impl ActionRecord<'_> {
    /// Classifies a column of the action, given whether it has a value.
    fn presence(&self, column: &str, has_value: bool) -> Presence {
        if !has_value {
            Presence::Missing
        } else if self.action.is_inferred(column) {
            Presence::Inferred
        } else {
            Presence::Recorded
        }
    }

    /// False for a step that the code always takes. In a run that records no decisions, any model
    /// call is assumed to have chosen the actions.
    fn was_chosen(&self) -> bool {
        let has_unrecorded_decisions = !self.run.has_choices() && self.run.overview.model_calls > 0;
        self.decision.is_some() || has_unrecorded_decisions
    }

    fn was_executed(&self) -> bool {
        self.action.status != Status::Skipped
            && self.action.approval_status != Some(ApprovalStatus::Requested)
    }

    fn status(&self) -> Presence {
        // An action that was not executed has no status to record.
        let has_status = self.action.status != Status::Unknown || !self.was_executed();
        self.presence("status", has_status)
    }

    fn arguments(&self) -> Presence {
        self.presence("args", self.action.args.is_some())
    }

    fn parent_span(&self) -> Presence {
        self.presence("span_id", self.action.parent_span_id.is_some())
    }

    fn plan_position(&self) -> Presence {
        self.presence("plan_position", self.action.plan_position.is_some())
    }

    fn name(&self) -> Presence {
        self.presence("name", !self.action.name.is_empty())
    }

    fn entities(&self) -> Presence {
        self.presence("entities", !self.action.entities.is_empty())
    }

    fn state_summary(&self) -> Presence {
        self.presence("state_summary", self.action.state_summary.is_some())
    }

    fn policy_outcome(&self) -> Presence {
        self.presence("policy_outcome", self.action.policy_outcome.is_some())
    }

    /// An action that was not chosen needs no rationale.
    fn rationale(&self) -> Option<Presence> {
        let has_rationale = self.action.rationale.is_some()
            || self
                .decision
                .is_some_and(|decision| decision.rationale.is_some());
        if !has_rationale && !self.was_chosen() {
            return None;
        }
        Some(self.presence("rationale", has_rationale))
    }

    /// Whether the record shows what the agent knew when it chose the action.
    fn agent_state(&self) -> Presence {
        if let Some(decision) = self.decision
            && decision.state_ref.is_some()
        {
            return Presence::Recorded;
        }
        // Without content, an inferred summary says only how many calls came before.
        if self.action.args.is_none() && self.action.is_inferred("state_summary") {
            return Presence::Missing;
        }
        self.state_summary()
    }

    /// Applies only to an action for which an approval was required or requested.
    fn approver(&self) -> Option<Presence> {
        let action = self.action;
        let needs_approval = action.policy_outcome == Some(PolicyOutcome::Approve)
            && action.policy_mode != Some(PolicyMode::Observe);
        if !needs_approval && action.approval_status.is_none() {
            return None;
        }
        // A request that nobody answered has no approver to record.
        let is_unanswered = matches!(
            action.approval_status,
            Some(ApprovalStatus::Requested | ApprovalStatus::Expired)
        );
        Some(self.presence("approver", action.approver.is_some() || is_unanswered))
    }

    /// Whether the record shows who or what permitted the action. A read needs no permission.
    fn permission(&self) -> Option<Presence> {
        if self.action.effect == Effect::Read {
            return None;
        }
        let has_verdict =
            self.action.policy_outcome.is_some() || self.action.approval_status.is_some();
        let verdict = self.presence("policy_outcome", has_verdict);
        match self.approver() {
            Some(approver) => Some(verdict.max(approver)),
            None => Some(verdict),
        }
    }

    fn result_summary(&self) -> Option<Presence> {
        if !self.was_executed() {
            return None;
        }
        Some(self.presence("result_summary", self.action.result_summary.is_some()))
    }

    /// A chosen action needs a decision latency, and an executed action an upstream latency.
    fn latencies(&self) -> Option<Presence> {
        let decision = self.presence("decision_ms", self.action.decision_ms.is_some());
        let upstream = self.presence("upstream_ms", self.action.upstream_ms.is_some());
        match (self.was_chosen(), self.was_executed()) {
            (true, true) => Some(decision.max(upstream)),
            (true, false) => Some(decision),
            (false, true) => Some(upstream),
            (false, false) => None,
        }
    }

    fn error_class(&self) -> Option<Presence> {
        if self.action.status != Status::Failed {
            return None;
        }
        Some(self.presence("error_class", self.action.error_class.is_some()))
    }
}

const FIX_CONTENT: &str = "switch content on: \
    OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only, \
    or your instrumentation's setting";
const FIX_RATIONALE: &str =
    "add an adapter, which asks the model for a reason, or give the SDK's `decide` a `rationale`";
const FIX_STATE: &str = "give the SDK's `decide` a `state` or a summary of it, or add an adapter";
const FIX_POLICY: &str =
    "give a `policy` to the workflow or the adapter, and the `approver` when you answer a request";
const FIX_TOOL_SPAN: &str =
    "declare the tool with the SDK's `tool`, or add an adapter, so that it has a span of its own";

pub(super) const QUESTIONS: [Requirement; 4] = [
    Requirement {
        name: "What happened, in order?",
        check: |record| Some(record.arguments().max(record.status())),
        fix: FIX_CONTENT,
    },
    Requirement {
        name: "Why was each action chosen?",
        check: |record| record.rationale(),
        fix: FIX_RATIONALE,
    },
    Requirement {
        name: "What did the agent know?",
        check: |record| Some(record.agent_state()),
        fix: FIX_STATE,
    },
    Requirement {
        name: "What was permitted, and by whom?",
        check: |record| record.permission(),
        fix: FIX_POLICY,
    },
];

pub(super) const PARTS: [Requirement; 14] = [
    // Every action has a run id, so there is nothing to fix.
    Requirement {
        name: "run id",
        check: |_| Some(Presence::Recorded),
        fix: "",
    },
    Requirement {
        name: "span and parent ids",
        check: |record| Some(record.parent_span()),
        fix: "run the tool inside the SDK's `workflow`, or the agent's span",
    },
    Requirement {
        name: "plan position",
        check: |record| Some(record.plan_position()),
        fix: "give a `plan` to the workflow or the adapter",
    },
    Requirement {
        name: "name",
        check: |record| Some(record.name()),
        fix: "set `gen_ai.tool.name`",
    },
    Requirement {
        name: "argument summary",
        check: |record| Some(record.arguments()),
        fix: FIX_CONTENT,
    },
    Requirement {
        name: "entity references",
        check: |record| Some(record.entities()),
        fix: "give `entities` to the tool, or set `[privacy.entities]`",
    },
    Requirement {
        name: "rationale",
        check: |record| record.rationale(),
        fix: FIX_RATIONALE,
    },
    Requirement {
        name: "state summary",
        check: |record| Some(record.state_summary()),
        fix: FIX_STATE,
    },
    Requirement {
        name: "policy outcome",
        check: |record| Some(record.policy_outcome()),
        fix: "give a `policy` to the workflow or the adapter",
    },
    Requirement {
        name: "approval and approver",
        check: |record| record.approver(),
        fix: "give the `approver` when you answer a request",
    },
    Requirement {
        name: "result status",
        check: |record| Some(record.status()),
        fix: FIX_TOOL_SPAN,
    },
    Requirement {
        name: "result summary",
        check: |record| record.result_summary(),
        fix: FIX_CONTENT,
    },
    Requirement {
        name: "decision and upstream latency",
        check: |record| record.latencies(),
        fix: FIX_TOOL_SPAN,
    },
    Requirement {
        name: "error class",
        check: |record| record.error_class(),
        fix: "give the class to the SDK's `annotate`, or set `untaken.error.class`",
    },
];
