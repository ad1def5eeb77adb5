//! What each boundary gets, other than a tool call.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use untaken_vocabulary::{ApprovalStatus, Picker};

use super::Rollout;
use crate::fixture::{self, Asked, Request};
use crate::lab::Approvals;
use crate::protocol::{Answer, Told};
use crate::record::{bare_name, signature};

impl Rollout<'_> {
    pub(super) fn decision(
        &mut self,
        site: &str,
        index: Option<usize>,
        picker: Picker,
        candidates: &[Value],
    ) -> Answer {
        if picker == Picker::Model {
            return Answer::LIVE;
        }
        let (eligible, selected) = (fixture::eligible(candidates), fixture::selected(candidates));
        let recorded = index.map(|index| &self.record.sites[index].step.value);
        let held = self.held(site, index, |asked| match asked {
            Asked::Decision {
                eligible: before, ..
            } if BTreeSet::from_iter(before) != BTreeSet::from_iter(&eligible) => Some(format!(
                "the open candidates are [{}], and were [{}]",
                eligible.join(", "),
                before.join(", ")
            )),
            _ => recorded
                .filter(|&it| picker != Picker::Chooser && *it != selected)
                .map(|it| format!("it chose {selected}, not {it}")),
        });
        match (self.change_at(index), held) {
            (Some(Some(told)), _) => {
                match told.value[0]
                    .as_str()
                    .filter(|name| !eligible.iter().any(|it| it == name))
                {
                    Some(name) => self.unsupported(format!("{name} is not open at {site}")),
                    None => told.clone().into(),
                }
            }
            (None, Some(recorded))
                if picker != Picker::Chooser
                    || index.is_none_or(|it| !self.plan.rerun.contains(&it)) =>
            {
                self.recorded(recorded)
            }
            _ => {
                self.entered
                    .extend(index.filter(|_| picker == Picker::Chooser));
                Answer::LIVE
            }
        }
    }

    pub(super) fn model(
        &mut self,
        site: &str,
        index: Option<usize>,
        mut request: Request,
    ) -> Answer {
        request.model = self.plan.model.clone().unwrap_or(request.model);
        request.instructions = self.plan.instructions.clone().or(request.instructions);
        let terms = self.terms;
        let steady = |request: &Request| request.map_texts(|text| terms.without_variable(text));
        let change = |asked: &Asked| match asked {
            Asked::Model(recorded) => steady(recorded)
                .change(&steady(&request))
                .map(|part| format!("the {part} changed")),
            _ => None,
        };
        let held = self.held(site, index, change);
        match (self.change_at(index), held) {
            (Some(Some(told)), _) => told.clone().into(),
            (None, Some(recorded)) => self.recorded(recorded),
            _ if !self.terms.charge_model_call() => {
                // A gate has no model. An experiment needs a new draw, even of the same request.
                let recorded = index
                    .map(|index| &self.record.sites[index])
                    .filter(|_| self.plan.exports);
                match recorded.filter(|it| change(&it.step.asked).is_none()) {
                    Some(recorded) => self.recorded(recorded),
                    None => {
                        self.unsupported("it needs a live model call; raise --model-calls".into())
                    }
                }
            }
            _ => {
                self.live_models.insert(site.into());
                Answer::Live {
                    model: self.plan.model.clone(),
                    instructions: self.plan.instructions.clone(),
                }
            }
        }
    }

    pub(super) fn context(
        &mut self,
        site: &str,
        index: Option<usize>,
        is_simulated: bool,
        value: Option<Value>,
    ) -> Answer {
        let (held, recorded) = (
            self.held(site, index, |_| None),
            index.map(|index| &self.record.sites[index]),
        );
        let change = self.change_at(index);
        let redraws = change.is_some() || self.plan.is_for_blame || recorded.is_none();
        match (change, held, value, recorded) {
            (Some(Some(told)), ..) => told.clone().into(),
            (None, Some(recorded), ..) => self.recorded(recorded),
            _ if is_simulated && redraws => Answer::Simulate,
            // The app has worked it out already, from whatever has changed.
            (_, _, Some(value), _) if !is_simulated => Told::from(value).into(),
            (.., Some(recorded)) => self.recorded(recorded),
            _ if self.may_read() => Answer::LIVE,
            _ => self.unsupported(format!(
                "{} is not in the record; give it a simulator, or allow --live-reads",
                bare_name(site)
            )),
        }
    }

    /// An approval never carries over to a changed call.
    pub(super) fn approval(&mut self, site: &str, tool: &str, arguments: &Value) -> Answer {
        let same = self
            .record
            .calls(self.turn, signature(bare_name(site), arguments));
        let index = same
            .iter()
            .copied()
            .find(|index| !self.reached.contains(index));
        if index.is_none() {
            self.depart(
                site,
                None,
                format!("this call of {tool} needs an approval that the record does not have"),
            );
        }
        self.reached.extend(index);
        let given = |status: ApprovalStatus| {
            Told::from(json!({ "status": status, "approver": "replay" })).into()
        };
        match (
            index.map(|index| &self.record.sites[index]),
            self.terms.approvals,
        ) {
            (Some(recorded), _) if recorded.step.value["status"] != "requested" => {
                self.recorded(recorded)
            }
            (_, Approvals::Grant) => given(ApprovalStatus::Granted),
            (_, Approvals::Refuse) => given(ApprovalStatus::Refused),
            (_, Approvals::Wait) => Answer::Pause,
        }
    }

    /// Time stands still where the record has no reading.
    pub(super) fn time(&mut self, site: &str, index: Option<usize>) -> Answer {
        self.held(site, index, |_| None);
        let any = || {
            self.record
                .sites
                .iter()
                .find(|site| site.step.asked == Asked::Clock)
        };
        let recorded = index
            .map(|index| &self.record.sites[index])
            .or_else(|| self.clock.is_none().then(any).flatten());
        self.clock = recorded
            .map(|site| site.step.value.clone())
            .or(self.clock.take());
        self.clock
            .clone()
            .map_or(Answer::LIVE, |value| Told::from(value).into())
    }

    pub(super) fn random(&mut self, site: &str, index: Option<usize>) -> Answer {
        match (self.held(site, index, |_| None), self.change_at(index)) {
            (_, Some(Some(told))) => told.clone().into(),
            (Some(recorded), None) => self.recorded(recorded),
            _ => {
                let key = format!(
                    "{} {} {} {site}",
                    self.terms.seed, self.plan.replicate, self.turn
                );
                let bits = blake3::hash(key.as_bytes())
                    .as_bytes()
                    .first_chunk()
                    .map_or(0, |&it| u64::from_le_bytes(it));
                Told::from(json!((bits >> 11) as f64 / (1_u64 << 53) as f64)).into()
            }
        }
    }
}
