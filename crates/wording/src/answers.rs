//! The few lines that answer for the whole run.

use std::collections::{BTreeSet, HashSet};

use untaken_model::*;

use crate::facts::{self, INFERRED, mark, some_of};
use crate::{Story, count};

impl Story<'_> {
    pub fn did(&self) -> String {
        let actions = &self.run.actions;
        let noted = |label, test: &dyn Fn(&Action) -> bool| {
            Some(actions.iter().filter(|it| test(it)).count())
                .filter(|&n| n > 0)
                .map(|n| format!("{n} {label}"))
        };
        let parts = [
            Some(match self.run.overview.actions {
                all if all as usize > actions.len() => {
                    format!("{}, of which {} kept", count(all, "action"), actions.len())
                }
                _ => count(actions.len(), "action"),
            }),
            noted("failed", &|it| it.status == Status::Failed),
            noted("paused for approval", &facts::is_paused),
            noted("with an unknown outcome", &|it| {
                it.status == Status::Unknown && !facts::is_paused(it)
            }),
            noted("unplanned", &|it| {
                it.plan_position.as_deref() == Some("unplanned")
            }),
        ];
        let calls = Some(self.run.overview.model_calls)
            .filter(|&calls| calls > 0)
            .map(|calls| format!("; {}", count(calls, "model call")));
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ") + &calls.unwrap_or_default()
    }

    pub fn why(&self) -> Option<String> {
        let actions = &self.run.actions;
        (!actions.is_empty()).then(|| {
            match actions
                .iter()
                .filter(|action| action.rationale.is_some())
                .count()
            {
                0 => "not recorded".into(),
                given => format!("recorded for {given} of {}", count(actions.len(), "action")),
            }
        })
    }

    pub fn passed_over(&self) -> String {
        let run = self.run;
        let selected = run
            .candidates
            .iter()
            .filter(|it| it.selected)
            .map(|it| &it.name);
        let mut seen: HashSet<_> = selected
            .chain(run.actions.iter().map(|it| &it.name))
            .collect();
        // A reason says more than "not chosen", so it is the one to give.
        let (offered, closed): (Vec<_>, Vec<_>) = run
            .candidates
            .iter()
            .partition(|it| it.reason == Some(RejectionReason::NotChosen));
        let has_reasons = closed.iter().any(|it| !it.selected);
        let never = closed
            .into_iter()
            .chain(offered)
            .filter(|it| seen.insert(&it.name))
            .map(|it| match it.reason {
                None | Some(RejectionReason::NotChosen) => it.name.to_string(),
                Some(reason) => format!("{} ({})", it.name, reason.as_str().replace('_', " ")),
            });
        let is_inferred = run
            .decisions
            .iter()
            .all(|it| it.evidence == Evidence::Inferred);
        match some_of(never) {
            Some(names) if !has_reasons => {
                format!("{names}: offered and never chosen{}", mark(is_inferred))
            }
            Some(names) => names + mark(is_inferred),
            None if run.candidates.is_empty() => "not recorded".into(),
            None => format!(
                "every candidate was chosen at some step{}",
                mark(is_inferred)
            ),
        }
    }

    pub fn results(&self) -> Option<String> {
        let of_actions = self
            .run
            .actions
            .iter()
            .filter_map(|it| Some((it, it.result_use?)));
        // A write is made for its effect, so an unused receipt is no news.
        let of_actions = of_actions.filter(|(it, result_use)| {
            !it.effect.is_write() || *result_use != ResultUse::NoUseSeen
        });
        let of_actions = of_actions.map(|(it, result_use)| (it.span_id, result_use));
        let uses: Vec<_> = of_actions
            .chain(
                self.run
                    .observations
                    .iter()
                    .map(|it| (it.span_id, it.result_use)),
            )
            .collect();
        let with = |wanted| {
            uses.iter()
                .filter(move |(_, result_use)| *result_use == wanted)
        };
        let counted = |wanted, words| {
            Some(with(wanted).count())
                .filter(|&n| n > 0)
                .map(|n| format!("{n} {words}"))
        };
        let parts = [
            counted(ResultUse::Used, "fed a later step"),
            counted(ResultUse::InReply, "quoted in a reply"),
            counted(ResultUse::Unknown, "of unknown use"),
            some_of(with(ResultUse::NoUseSeen).map(|&(span, _)| self.name(span)))
                .map(|names| format!("no use seen of {names}")),
        ];
        let is_inferred = !self
            .run
            .influences
            .iter()
            .any(|it| it.evidence == Evidence::Recorded);
        (!uses.is_empty())
            .then(|| parts.into_iter().flatten().collect::<Vec<_>>().join("; ") + mark(is_inferred))
    }

    pub fn permitted(&self) -> String {
        let run = self.run;
        let principal = run
            .overview
            .principal
            .as_ref()
            .map(|it| format!("on behalf of {}", facts::identity(it)));
        let approvals = some_of(run.approvals.iter().map(|it| {
            let covered = it
                .action
                .as_ref()
                .map(|action| format!(" for {action}"))
                .unwrap_or_default();
            facts::approval(it.approval_ref.as_deref(), it.status, it.approver.as_ref())
                + &covered
                + mark(it.evidence == Evidence::Inferred)
        }));
        let is_overruled = |it: &Action| {
            it.policy_mode == Some(PolicyMode::Observe)
                && it
                    .policy_outcome
                    .is_some_and(|it| it != PolicyOutcome::Allow)
        };
        let overruled = some_of(
            run.actions
                .iter()
                .filter(|it| is_overruled(it))
                .map(|it| self.name(it.span_id)),
        );
        let overruled =
            overruled.map(|names| format!("an enforced policy would have held or changed {names}"));
        let outcomes = || {
            run.actions
                .iter()
                .filter(|it| !is_overruled(it))
                .map(|it| it.policy_outcome)
                .chain(
                    run.decisions
                        .iter()
                        .filter(|it| it.actions == 0)
                        .map(|it| it.policy_outcome),
                )
        };
        let verdicts = [
            (PolicyOutcome::Allow, "allowed"),
            (PolicyOutcome::Approve, "needed approval"),
            (PolicyOutcome::Transform, "transformed"),
            (PolicyOutcome::Deny, "denied"),
        ]
        .map(|(outcome, words)| {
            let calls = outcomes().filter(|&it| it == Some(outcome)).count();
            (calls > 0).then(|| format!("{} {words}", count(calls, "call")))
        });
        let is_unapproved = |it: &&Action| {
            let needs_one = it.policy_outcome == Some(PolicyOutcome::Approve)
                || it.approval_ref.is_some()
                || it.approval_status.is_some();
            needs_one
                && !is_overruled(it)
                && it.approval_status != Some(ApprovalStatus::Granted)
                && matches!(it.status, Status::Success | Status::Partial)
        };
        let unapproved = some_of(
            run.actions
                .iter()
                .filter(is_unapproved)
                .map(|it| self.name(it.span_id)),
        );
        let unapproved =
            unapproved.map(|names| format!("{names} needed an approval and ran with none granted"));
        let resumed = run
            .overview
            .resumes_run_id
            .filter(|_| approvals.is_none())
            .map(|_| format!("it follows a request for approval{INFERRED}"));
        let parts: Vec<_> = [unapproved, overruled, principal, approvals, resumed]
            .into_iter()
            .chain(verdicts)
            .flatten()
            .collect();
        if parts.is_empty() {
            "no policy or approval recorded".into()
        } else {
            parts.join("; ")
        }
    }

    pub fn committed(&self) -> String {
        let run = self.run;
        let uncertain = run
            .commitments
            .iter()
            .filter(|it| !it.certain)
            .map(|it| self.name(it.span_id));
        let uncertain =
            some_of(uncertain).map(|names| format!("{names} may have committed{INFERRED}"));
        let point = run.overview.commitment_span_id.map(|span| {
            let how: Vec<_> = self
                .commitments(span)
                .iter()
                .filter(|it| it.certain)
                .map(|it| match it.kind {
                    CommitmentKind::Approval => {
                        format!(
                            "an approval crossed{}",
                            mark(it.evidence == Evidence::Inferred)
                        )
                    }
                    _ => format!(
                        "an irreversible write{}",
                        mark(it.evidence == Evidence::Inferred)
                    ),
                })
                .collect();
            format!("at {}: {}", self.name(span), how.join(" and "))
        });
        if point.is_some() || uncertain.is_some() {
            return [point, uncertain]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join("; ");
        }
        let took_effect = |effect| -> BTreeSet<_> {
            let done = run.actions.iter().filter(|it| {
                it.effect == effect && it.status == Status::Success && it.kind == ActionKind::Tool
            });
            done.map(|it| it.name.to_string()).collect()
        };
        let has_unknown_effect = !took_effect(Effect::Unknown).is_empty();
        let inferred = mark(
            run.actions
                .iter()
                .any(|action| action.is_inferred("effect")),
        );
        let parts = [
            Some(match untaken_model::Completeness::of(run) {
                untaken_model::Completeness::Holed(why) => {
                    format!("cannot be told: none was seen, and the run has {why}")
                }
                _ if has_unknown_effect => {
                    format!(
                        "no approval crossed, and no write that is known to be irreversible took effect{inferred}"
                    )
                }
                _ => {
                    format!("no approval crossed, and no irreversible write took effect{inferred}")
                }
            }),
            some_of(took_effect(Effect::Reversible))
                .map(|names| format!("{names} wrote reversibly")),
            some_of(took_effect(Effect::Unknown))
                .map(|names| format!("the effect of {names} is unknown")),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
    }
}
