//! The measured envelope of a decision: each choice that is made when it is decided again, with its
//! share.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use untaken_model::{Measurement, SpanId};
use untaken_stats::{Tally, Z_95};

use crate::protocol::StepResult;
use crate::replacement::open_choices;
use crate::site::Site;

/// Stands for a name that the model made up. Such a name is content, and must not be stored.
const UNKNOWN_TOOL: &str = "(an unknown tool)";

#[derive(Clone, Debug, Serialize)]
pub struct Envelope {
    /// The decision's site. It is empty if the decision was not asked as part of a recording.
    pub site: String,
    /// The span of the decision, or else of the call that it chose, or else of the model call.
    pub span_id: Option<SpanId>,
    /// True if the decision was asked just as it was in the recorded run.
    pub unchanged: bool,
    /// The commonest comes first. The recorded choice is listed even if it was never made again.
    pub choices: Vec<Choice>,
    /// How many tries made no choice, for example because the call failed.
    pub undecided: u32,
}

#[derive(Clone, Debug, Serialize)]
pub struct Choice {
    /// The name of a tool or a candidate, several joined by ` + `, or [`Measurement::REPLY`].
    pub choice: String,
    pub count: u32,
    /// Of the tries that made a choice. If none did, it is NaN, which is null in JSON.
    pub share: f64,
    /// The 95% interval of the share. It allows for an undecided try being this choice or another.
    pub low: f64,
    pub high: f64,
    pub recorded: bool,
}

/// Counts the choices that are made at one decision.
#[derive(Clone)]
pub(crate) struct ChoiceCounter {
    /// The names that could be chosen. If it is empty, they are not known.
    open_names: BTreeSet<String>,
    /// `None` if the record has no choice.
    recorded: Option<String>,
    counts: BTreeMap<String, u32>,
    undecided: u32,
}

impl ChoiceCounter {
    pub(crate) fn new(open_names: &[&str], recorded_names: Option<&[&str]>) -> Self {
        let mut counter = Self {
            open_names: open_names.iter().map(|&name| name.into()).collect(),
            recorded: None,
            counts: BTreeMap::new(),
            undecided: 0,
        };
        if let Some(names) = recorded_names {
            if !open_names.is_empty() {
                let names = names.iter().map(|&name| name.into());
                counter.open_names.extend(names);
            }
            let recorded = counter.label(names);
            counter.counts.insert(recorded.clone(), 0);
            counter.recorded = Some(recorded);
        }
        counter
    }

    pub(crate) fn at(site: &Site) -> Self {
        let recorded = site.recorded_result();
        let names = recorded.chosen_names();
        let has_empty_reply = recorded.messages[0]["parts"]
            .as_array()
            .is_some_and(Vec::is_empty);
        let has_choice = recorded.error.is_none() && !site.lacks_result && !has_empty_reply;
        Self::new(&open_choices(site), has_choice.then_some(&names))
    }

    /// `names` is `None` if the try made no choice, and empty if the model replied in words.
    pub(crate) fn add(&mut self, names: Option<&[&str]>) {
        match names {
            Some(names) => *self.counts.entry(self.label(names)).or_default() += 1,
            None => self.undecided += 1,
        }
    }

    pub(crate) fn add_result(&mut self, result: Option<&StepResult>) {
        let result = result.filter(|result| result.error.is_none());
        self.add(result.map(StepResult::chosen_names).as_deref());
    }

    fn label(&self, names: &[&str]) -> String {
        let mut known_names = BTreeSet::new();
        for &name in names {
            let is_known = self.open_names.is_empty() || self.open_names.contains(name);
            known_names.insert(if is_known { name } else { UNKNOWN_TOOL });
        }
        if known_names.is_empty() {
            return Measurement::REPLY.into();
        }
        Vec::from_iter(known_names).join(" + ")
    }

    pub(crate) fn finish(self, site: String, span_id: Option<SpanId>, unchanged: bool) -> Envelope {
        let decided: u32 = self.counts.values().sum();
        let mut choices = Vec::new();
        for (choice, count) in self.counts {
            // The statistics estimate the share of a tally that is "bad".
            let tally = Tally {
                bad: count,
                good: decided - count,
                undecided: self.undecided,
            };
            let share = tally.risk(Z_95);
            choices.push(Choice {
                recorded: self.recorded.as_ref() == Some(&choice),
                choice,
                count,
                share: share.value,
                low: share.low,
                high: share.high,
            });
        }
        choices.sort_by_key(|choice| Reverse(choice.count));
        Envelope {
            site,
            span_id,
            unchanged,
            choices,
            undecided: self.undecided,
        }
    }
}

impl Envelope {
    /// How many tries made a choice.
    pub fn decided(&self) -> u32 {
        self.choices.iter().map(|choice| choice.count).sum()
    }

    pub fn recorded_choice(&self) -> Option<&Choice> {
        self.choices.iter().find(|choice| choice.recorded)
    }
}
