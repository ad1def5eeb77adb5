//! One play of a record. Steps before the branch point come from the record, and later ones are made afresh.

mod outcome;
mod plan;
mod sites;
mod tools;

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;
use untaken_vocabulary::{Picker, Status};

use self::outcome::Visit;
pub use self::outcome::{Call, Departure, End, Outcome};
pub use self::plan::Plan;
use crate::fixture::{self, Asked, Exported, Request};
use crate::lab::Terms;
use crate::protocol::{Answer, Question, Start, Told};
use crate::{Record, Site};

pub struct Rollout<'r> {
    record: &'r Record,
    plan: &'r Plan,
    terms: &'r Terms,
    turn: usize,
    outcome: Outcome,
    stopped: Option<End>,
    has_branched: bool,
    reached: BTreeSet<usize>,
    changed: BTreeSet<usize>,
    /// The sites of the model calls that are under way.
    live_models: BTreeSet<String>,
    /// The visits that wait to be told how they ended, by site.
    open: HashMap<String, usize>,
    world: tools::World,
    /// The choosers that ran, and the tools that ran a sub-agent, whose own steps are then expected.
    entered: BTreeSet<usize>,
    clock: Option<Value>,
}

impl<'r> Rollout<'r> {
    pub(crate) fn new(record: &'r Record, plan: &'r Plan, terms: &'r Terms) -> Self {
        let (calls, departure, visits, misjudged, exported, unplayed) = Default::default();
        let end = End::Finished(Status::Unknown);
        let outcome = Outcome {
            end,
            is_bad: None,
            calls,
            departure,
            reused_turns: false,
            is_fresh_draw: false,
            visits,
            misjudged,
            exported,
            unplayed,
        };
        let (stopped, reached, changed, live_models, open, world, entered, clock) =
            Default::default();
        Self {
            record,
            plan,
            terms,
            turn: 0,
            outcome,
            stopped,
            has_branched: false,
            reached,
            changed,
            live_models,
            open,
            world,
            entered,
            clock,
        }
    }

    /// `None` once every turn has been played, or the rollout has stopped.
    pub(crate) fn start(&self) -> Option<Start<'r>> {
        let turn = self
            .record
            .turns
            .get(self.turn)
            .filter(|_| self.stopped.is_none())?;
        Some(Start {
            workflow: &turn.workflow,
            input: &turn.input,
            state: &turn.state,
            messages: &turn.messages,
            session: turn.session.as_deref(),
            turn: self.turn + 1,
            policy: self.plan.policy.as_deref(),

            export: self.plan.exports,
        })
    }

    pub(crate) fn export(&mut self, traces: Vec<u8>, logs: Vec<u8>) {
        self.outcome
            .exported
            .resize_with(self.turn + 1, Exported::default);
        self.outcome.exported[self.turn].traces.push(traces);
        self.outcome.exported[self.turn].logs.push(logs);
    }

    /// The first stop stands, since frameworks catch errors and try again.
    pub(crate) fn stop(&mut self, end: End) -> Answer {
        self.stopped.get_or_insert(end);
        Answer::Stop
    }

    fn unsupported(&mut self, why: String) -> Answer {
        self.stop(End::Unsupported(why))
    }

    fn is_on_record(&self) -> bool {
        !self.has_branched && self.outcome.departure.is_none()
    }

    fn depart(&mut self, site: &str, index: Option<usize>, how: String) {
        if self.is_on_record() {
            let index = index.unwrap_or_else(|| self.reached.last().map_or(0, |last| last + 1));
            let turn = if self.record.turns.len() > 1 {
                format!("{}:", self.turn + 1)
            } else {
                String::new()
            };
            self.outcome.departure = Some(Departure {
                site: turn + site,
                how,
                index,
            });
        }
    }

    /// The recorded step, if this one is to be held to it. `change` says how the question differs from the record's.
    fn held(
        &mut self,
        site: &str,
        index: Option<usize>,
        change: impl FnOnce(&Asked) -> Option<String>,
    ) -> Option<&'r Site> {
        let Some(index) = index else {
            self.depart(site, None, "the record has no such step".into());
            return None;
        };
        let recorded = &self.record.sites[index];
        self.reached.insert(index);
        if index >= self.plan.hold || self.outcome.departure.is_some() {
            self.has_branched |= self.outcome.departure.is_none();
            return None;
        }
        let how = change(&recorded.step.asked);
        how.clone()
            .into_iter()
            .for_each(|how| self.depart(site, Some(index), how));
        how.is_none().then_some(recorded)
    }

    fn change_at(&mut self, index: Option<usize>) -> Option<&'r Option<Told>> {
        let change = self
            .plan
            .changes
            .iter()
            .find(|(at, _)| Some(*at) == index)
            .map(|(_, change)| change);
        self.has_branched |= change.is_some();
        self.changed.extend(change.and(index));
        change
    }

    fn recorded(&mut self, site: &Site) -> Answer {
        match site.is_lacking {
            true => self.unsupported(format!("the fixture lacks the value of {}", site.key)),
            false => site.told().into(),
        }
    }

    pub fn ask(&mut self, site: &str, question: Question) -> Answer {
        if self.outcome.visits.len() > 10 * self.record.sites.len() + 1000 {
            self.unsupported(
                "it took ten times as many steps as the record, and a thousand more".into(),
            );
        }
        if self.stopped.is_some() {
            return Answer::Stop;
        }
        let at = |kind| self.record.at(self.turn, site, kind);
        let mut visit = Visit {
            index: None,
            can_vary: true,
            told: None,
            call: None,
        };
        let is_random = matches!(question, Question::Random);
        let may_connect = question.may_connect();
        let answer = match question {
            Question::Decision { picker, candidates } => {
                visit = Visit {
                    index: at("decision"),
                    can_vary: picker == Picker::Chooser,
                    ..visit
                };
                self.decision(site, visit.index, picker, &candidates)
            }
            Question::Model {
                model,
                instructions,
                messages,
                tools,
                parameters,
            } => {
                visit.index = at("model");
                let request = Request::new(
                    model.unwrap_or_default(),
                    &instructions,
                    &messages,
                    tools,
                    parameters,
                );
                self.model(site, visit.index, request)
            }
            Question::Tool(call) => self.tool(site, call, &mut visit),
            Question::Context { simulated, value } => {
                visit = Visit {
                    index: at("context"),
                    can_vary: simulated || value.is_some(),
                    ..visit
                };
                self.context(site, visit.index, simulated, value)
            }
            Question::Approval { tool, arguments } => {
                visit.can_vary = false;
                self.approval(site, &tool, &arguments)
            }
            Question::Clock => {
                visit = Visit {
                    index: at("clock"),
                    can_vary: false,
                    ..visit
                };
                self.time(site, visit.index)
            }
            Question::Random => {
                visit.index = at("random");
                self.random(site, visit.index)
            }
        };
        let is_drawn = is_random
            || answer == Answer::Simulate
            || may_connect && matches!(answer, Answer::Live { .. });
        self.outcome.is_fresh_draw |= is_drawn && !self.is_on_record();
        self.open.insert(site.into(), self.outcome.visits.len());
        self.outcome.visits.push(visit);
        match &answer {
            Answer::Use { value, messages } => self.tell(
                site,
                Told {
                    value: value.clone(),
                    messages: messages.clone(),
                    error: None,
                },
            ),
            Answer::Fail { error } => self.tell(
                site,
                Told {
                    error: Some(error.clone()),
                    ..Told::default()
                },
            ),
            _ => {}
        }
        answer
    }

    pub fn tell(&mut self, site: &str, told: Told) {
        // A refused key is no behaviour of the agent's, and no failure of a model belongs in a new baseline.
        let is_ours = |error: &&fixture::Fault| {
            self.plan.exports || error.class == untaken_vocabulary::ErrorClass::Authorization
        };
        if let Some(error) = told
            .error
            .as_ref()
            .filter(is_ours)
            .filter(|_| self.live_models.contains(site))
        {
            self.unsupported(format!("the live model call failed: {}", error.message));
        }
        self.live_models.remove(site);
        let Some(at) = self.open.remove(site) else {
            return;
        };
        let Visit { index, call, .. } = self.outcome.visits[at];
        call.into_iter()
            .for_each(|call| self.call_ended(call, index, told.error.is_none()));
        let rerun = index
            .filter(|index| self.entered.contains(index))
            .map(|index| &self.record.sites[index].step);
        if let Some(step) =
            rerun.filter(|it| matches!(it.asked, Asked::Decision { .. }) && it.value != told.value)
        {
            self.depart(
                site,
                index,
                format!("it chose {}, not {}", told.value, step.value),
            );
        }
        self.outcome.visits[at].told = Some(told);
    }

    /// The app raised this. That is an outcome if the record did too, or if an intervention handed it an error. Otherwise the
    /// code is broken, and a gate can conclude nothing from what it did not get to do.
    pub(crate) fn raised(&mut self, error: &str) {
        let has_raised = |turn: &fixture::Turn| {
            turn.status == Status::Failed
                || turn
                    .rows
                    .iter()
                    .flat_map(|run| &run.spans)
                    .any(|root| root.error)
        };
        let is_handed = self
            .plan
            .changes
            .iter()
            .any(|(_, told)| told.as_ref().is_some_and(|it| it.error.is_some()));
        if self.stopped.is_none()
            && !is_handed
            && !self.record.turns.get(self.turn).is_some_and(has_raised)
        {
            self.depart("the end", None, format!("it raised {error}"));
            self.stopped = self
                .plan
                .exports
                .then(|| End::Crashed(format!("it raised {error}")));
        }
    }

    /// The workflow of the current turn has ended.
    pub fn end_turn(&mut self, status: Status) {
        let (record, turn) = (self.record, self.turn);
        if self.stopped.is_none() {
            let is_due = |site: &Site| site.turn == turn && !site.is_remote && !site.is_echo();
            let is_open = |site: &Site| {
                site.inside
                    .is_none_or(|outer| self.entered.contains(&outer))
            };
            let sites = record.sites.iter().enumerate().take(self.plan.hold);
            let missed = sites.into_iter().find(|(index, site)| {
                is_due(site) && is_open(site) && !self.reached.contains(index)
            });
            let recorded = record.turns.get(turn).map_or(status, |turn| turn.status);
            if let Some((index, site)) = missed {
                self.depart(
                    &site.step.site,
                    Some(index),
                    "the code never reached this step".into(),
                );
            } else if status != recorded && !matches!(recorded, Status::Open | Status::Unknown) {
                self.depart(
                    "the end",
                    Some(record.sites.len()),
                    format!("it ended as {status}, not {recorded}"),
                );
            }
        }
        if !self.outcome.has_failed() {
            self.outcome.end = End::Finished(status);
        }
        self.turn += 1;
        self.outcome.reused_turns |= !self.is_on_record() && self.start().is_some();
    }

    pub(crate) fn finish(mut self) -> Outcome {
        let is_unplayed = |(index, site): &(usize, &Site)| {
            (site.is_remote
                || site
                    .inside
                    .is_some_and(|outer| !self.entered.contains(&outer)))
                && !self.reached.contains(index)
        };
        let sites = self
            .record
            .sites
            .iter()
            .enumerate()
            .filter(|_| self.plan.exports);
        self.outcome.unplayed = sites
            .filter(is_unplayed)
            .filter_map(|(_, site)| site.step.span_id)
            .collect();
        let missed = self
            .plan
            .required
            .iter()
            .find(|it| !self.reached.contains(it) && !self.changed.contains(it));
        let missed = missed.map(|&it| {
            End::Unsupported(format!(
                "it never reached {}, which the intervention changes",
                self.record.sites[it].step.site
            ))
        });
        let end = self.stopped.or(missed).unwrap_or(self.outcome.end);
        let status = if let End::Finished(status) = end {
            Some(status)
        } else {
            None
        };
        let verdict = self.terms.judge.verdict(status, &self.outcome.calls);
        Outcome {
            end,
            is_bad: verdict.clone().ok().flatten(),
            misjudged: verdict.err(),
            ..self.outcome
        }
    }
}
