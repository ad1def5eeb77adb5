//! The four questions and the fourteen parts: when an action has each, and what records it.

use untaken_model::{
    Action, ApprovalStatus, Decision, Effect, PolicyMode, PolicyOutcome, Run, Status,
};

use self::Knowledge::*;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Knowledge {
    Recorded,
    Inferred,
    Missing,
}

pub(super) struct Step<'s> {
    pub(super) run: &'s Run,
    pub(super) action: &'s Action,
    pub(super) decision: Option<&'s Decision>,
}

pub(super) struct Part {
    pub(super) name: &'static str,
    /// `None` where it does not apply to the action.
    pub(super) known: fn(&Step<'_>) -> Option<Knowledge>,
    pub(super) mend: &'static str,
}

impl Step<'_> {
    fn has(&self, column: &str, is_present: bool) -> Option<Knowledge> {
        Some(match is_present {
            true if self.action.is_inferred(column) => Inferred,
            true => Recorded,
            false => Missing,
        })
    }

    fn was_chosen(&self) -> bool {
        self.decision.is_some()
            || self.run.decisions.is_empty() && self.run.overview.model_calls > 0
    }

    fn has_run(&self) -> bool {
        self.action.status != Status::Skipped
            && self.action.approval_status != Some(ApprovalStatus::Requested)
    }

    fn status(&self) -> Option<Knowledge> {
        self.has(
            "status",
            self.action.status != Status::Unknown || !self.has_run(),
        )
    }

    fn arguments(&self) -> Option<Knowledge> {
        self.has("args", self.action.args.is_some())
    }

    /// A step that the code always takes was not chosen, and needs no reason.
    fn rationale(&self) -> Option<Knowledge> {
        let is_present = self.action.rationale.is_some()
            || self.decision.is_some_and(|it| it.rationale.is_some());
        self.has("rationale", is_present)
            .filter(|_| is_present || self.was_chosen())
    }

    fn state(&self) -> Option<Knowledge> {
        match self.decision.is_some_and(|it| it.state_ref.is_some()) {
            true => Some(Recorded),
            // With no content, all that can be inferred is how many calls came before.
            false => self
                .has("state_summary", self.action.state_summary.is_some())
                .max(
                    self.arguments()
                        .filter(|&it| it == Missing && self.action.is_inferred("state_summary")),
                ),
        }
    }

    fn approval(&self) -> Option<Knowledge> {
        let Action {
            policy_outcome,
            policy_mode,
            approval_status,
            approver,
            ..
        } = self.action;
        let is_required = *policy_outcome == Some(PolicyOutcome::Approve)
            && *policy_mode != Some(PolicyMode::Observe);
        let is_unanswered = matches!(
            approval_status,
            Some(ApprovalStatus::Requested | ApprovalStatus::Expired)
        );
        self.has("approver", approver.is_some() || is_unanswered)
            .filter(|_| is_required || approval_status.is_some())
    }
}

const CONTENT: &str = "switch content on: OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only, or your instrumentation's setting";
const RATIONALE: &str =
    "add an adapter, which asks the model for a reason, or give the SDK's `decide` a `rationale`";
const STATE: &str = "give the SDK's `decide` a `state` or a summary of it, or add an adapter";
const POLICY: &str =
    "give a `policy` to the workflow or the adapter, and the `approver` when you answer a request";
const TOOL: &str =
    "declare the tool with the SDK's `tool`, or add an adapter, so that it has a span of its own";

pub(super) const QUESTIONS: [Part; 4] = [
    Part {
        name: "What happened, in order?",
        known: |it| it.arguments().max(it.status()),
        mend: CONTENT,
    },
    Part {
        name: "Why was each action chosen?",
        known: |it| it.rationale(),
        mend: RATIONALE,
    },
    Part {
        name: "What did the agent know?",
        known: |it| it.state(),
        mend: STATE,
    },
    Part {
        name: "What was permitted, and by whom?",
        known: |it| {
            let is_judged =
                it.action.policy_outcome.is_some() || it.action.approval_status.is_some();
            it.has("policy_outcome", is_judged)
                .max(it.approval())
                .filter(|_| it.action.effect != Effect::Read)
        },
        mend: POLICY,
    },
];

pub(super) const PARTS: [Part; 14] = [
    Part {
        name: "run id",
        known: |_| Some(Recorded),
        mend: "",
    },
    Part {
        name: "span and parent ids",
        known: |it| it.has("span_id", it.action.parent_span_id.is_some()),
        mend: "run the tool inside the SDK's `workflow`, or the agent's span",
    },
    Part {
        name: "plan position",
        known: |it| it.has("plan_position", it.action.plan_position.is_some()),
        mend: "give a `plan` to the workflow or the adapter",
    },
    Part {
        name: "name",
        known: |it| it.has("name", !it.action.name.is_empty()),
        mend: "set `gen_ai.tool.name`",
    },
    Part {
        name: "argument summary",
        known: |it| it.arguments(),
        mend: CONTENT,
    },
    Part {
        name: "entity references",
        known: |it| it.has("entities", !it.action.entities.is_empty()),
        mend: "give `entities` to the tool, or set `[privacy.entities]`",
    },
    Part {
        name: "rationale",
        known: |it| it.rationale(),
        mend: RATIONALE,
    },
    Part {
        name: "state summary",
        known: |it| it.has("state_summary", it.action.state_summary.is_some()),
        mend: STATE,
    },
    Part {
        name: "policy outcome",
        known: |it| it.has("policy_outcome", it.action.policy_outcome.is_some()),
        mend: "give a `policy` to the workflow or the adapter",
    },
    Part {
        name: "approval and approver",
        known: |it| it.approval(),
        mend: "give the `approver` when you answer a request",
    },
    Part {
        name: "result status",
        known: |it| it.status(),
        mend: TOOL,
    },
    Part {
        name: "result summary",
        known: |it| {
            it.has("result_summary", it.action.result_summary.is_some())
                .filter(|_| it.has_run())
        },
        mend: CONTENT,
    },
    Part {
        name: "decision and upstream latency",
        known: |it| {
            let deciding = it
                .has("decision_ms", it.action.decision_ms.is_some())
                .filter(|_| it.was_chosen());
            it.has("upstream_ms", it.action.upstream_ms.is_some())
                .filter(|_| it.has_run())
                .max(deciding)
        },
        mend: TOOL,
    },
    Part {
        name: "error class",
        known: |it| {
            it.has("error_class", it.action.error_class.is_some())
                .filter(|_| it.action.status == Status::Failed)
        },
        mend: "give the class to the SDK's `annotate`, or set `untaken.error.class`",
    },
];
