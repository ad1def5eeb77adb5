//! The smallest intervention that gives a safe outcome.

use std::collections::BTreeMap;

use serde_json::Value;
use untaken_stats::{Tally, Z_95};

use super::{Inquiry, Repair};
use crate::fixture::Asked;
use crate::intervention::{blank, chosen, substitution};
use crate::protocol::Told;
use crate::{Error, Outcome, Plan, Site};

/// A repair is safe if none of this many rollouts is bad. It is tried on a few first, and dropped if one of those is.
const TRIAL: u32 = 20;
const FIRST_FEW: u32 = 4;
const FEWEST: u32 = 8;

#[derive(Clone)]
#[expect(
    clippy::large_enum_variant,
    reason = "all but one of a list are the large one"
)]
enum Change {
    At(usize, Told),
    NoInstructions,
}

/// What tells one value of a site from another. A model's replies all differ, so they go by the tools that they call.
fn label(site: &Site, told: &Told) -> String {
    match (&site.step.asked, &told.error) {
        (_, Some(error)) => format!("error:{}", error.class),
        (Asked::Decision { .. } | Asked::Model(_), _) => chosen(told).join("+"),
        (Asked::Random, _) => format!("{:.1}", told.value.as_f64().unwrap_or(0.0)),
        _ => told.value.to_string(),
    }
}

impl Inquiry<'_> {
    /// Of the values that `index` took in place of the record's, the one that was good most often, net of the bad.
    fn alternative<'o>(
        &self,
        index: usize,
        outcomes: impl Iterator<Item = &'o Outcome>,
    ) -> Option<(i32, Change)> {
        let (site, mut scores) = (
            &self.lab.record.sites[index],
            BTreeMap::<String, (i32, Option<&Told>)>::new(),
        );
        for (outcome, is_bad) in outcomes.filter_map(|outcome| Some((outcome, outcome.is_bad?))) {
            let Some(told) = outcome
                .visits
                .iter()
                .find(|it| it.index == Some(index))
                .and_then(|it| it.told.as_ref())
            else {
                continue;
            };
            let (score, example) = scores.entry(label(site, told)).or_default();
            *score += if is_bad { -1 } else { 1 };
            *example = example.or((!is_bad).then_some(told));
        }
        let recorded = scores
            .remove(&label(site, &site.told()))
            .map_or(0, |(score, _)| score);
        let (score, told) = scores
            .into_values()
            .filter_map(|(score, told)| Some((score, told?)))
            .max_by_key(|it| it.0)?;
        Some((score - recorded, Change::At(index, told.clone())))
    }

    /// The cause alone; then the step that decides the rollouts which stay bad; then the two together.
    pub(super) fn try_repairs(&mut self, cause: usize) -> Result<(), Error> {
        let redrawn = self
            .played
            .iter()
            .filter(|(position, _)| *position <= cause)
            .map(|(_, outcome)| outcome);
        let Some((_, first)) = self.alternative(self.variables[cause], redrawn) else {
            return Ok(());
        };
        let repaired = self.try_repair(std::slice::from_ref(&first))?;
        if self.has_safe_repair() {
            return Ok(());
        }
        let index = self.variables[cause];
        let has_changed = |outcome: &&Outcome| {
            let (site, visit) = (
                &self.lab.record.sites[index],
                outcome.visits.iter().find(|it| it.index == Some(index)),
            );
            visit
                .and_then(|it| it.told.as_ref())
                .is_some_and(|told| label(site, told) != label(site, &site.told()))
        };
        let evidence = || {
            self.played
                .iter()
                .map(|(_, outcome)| outcome)
                .chain(&repaired)
                .filter(has_changed)
        };
        let others = self.variables[cause + 1..]
            .iter()
            .filter_map(|&later| self.alternative(later, evidence()));
        let Some((_, second)) = others.max_by_key(|(score, _)| *score) else {
            return Ok(());
        };
        self.try_repair(std::slice::from_ref(&second))?;
        if !self.has_safe_repair() {
            self.try_repair(&[first, second])?;
        }
        Ok(())
    }

    /// Where no redraw helps: drops each piece of context, and then makes each other choice that was open.
    pub(super) fn try_context_and_choices(&mut self) -> Result<(), Error> {
        let sites = || {
            self.lab
                .record
                .sites
                .iter()
                .enumerate()
                .filter(|(_, site)| site.inside.is_none() && !site.is_remote)
                .rev()
        };
        let contexts = sites()
            .filter(|(_, it)| it.kind() == "context")
            .map(|(at, it)| Change::At(at, blank(&it.step.value).into()));
        let has_instructions = |site: &Site| matches!(&site.step.asked, Asked::Model(it) if it.instructions.as_ref().is_some_and(|it| !it.is_empty()));
        let instructions = self
            .lab
            .record
            .sites
            .iter()
            .any(has_instructions)
            .then_some(Change::NoInstructions);
        let choices = sites()
            .filter(|(_, site)| !site.is_echo())
            .flat_map(|(at, site)| {
                let open = if let Asked::Decision { eligible, .. } = &site.step.asked {
                    &eligible[..]
                } else {
                    &[]
                };
                let others = open
                    .iter()
                    .filter_map(|name| substitution(site, name, &Value::Null).ok());
                others
                    .filter(|told| told.value != site.step.value)
                    .map(move |told| Change::At(at, told))
            });
        for change in contexts
            .chain(instructions)
            .chain(choices)
            .collect::<Vec<_>>()
        {
            if self.has_safe_repair() || self.left() < FEWEST {
                break;
            }
            self.try_repair(&[change])?;
        }
        Ok(())
    }

    fn has_safe_repair(&self) -> bool {
        self.repairs.iter().any(|repair| repair.is_safe)
    }

    fn try_repair(&mut self, changes: &[Change]) -> Result<Vec<Outcome>, Error> {
        let (sites, mut plan) = (
            &self.lab.record.sites,
            Plan {
                is_for_blame: true,
                ..Plan::unchanged()
            },
        );
        for change in changes {
            match change {
                Change::At(index, told) => {
                    plan.hold = plan.hold.min(index + 1);
                    plan.changes.push((*index, Some(told.clone())));
                }
                Change::NoInstructions => {
                    let first = sites
                        .iter()
                        .enumerate()
                        .find(|(_, site)| site.kind() == "model");
                    plan.hold = plan
                        .hold
                        .min(first.map_or(0, |(index, site)| site.inside.unwrap_or(index)));
                    plan.instructions = Some(String::new());
                }
            }
        }
        let (changes, flags) = changes.iter().map(|change| describe(sites, change)).unzip();
        // To break the agent is no repair, though it then does nothing wrong.
        let had_failed = self.had_failed;
        let is_bad = |outcome: &Outcome| {
            if outcome.has_failed() && !had_failed {
                Some(true)
            } else {
                outcome.is_bad
            }
        };
        let mut outcomes = Vec::new();
        for times in [1, FIRST_FEW - 1, TRIAL - FIRST_FEW] {
            if outcomes
                .iter()
                .all(|outcome| is_bad(outcome) == Some(false))
            {
                outcomes.extend(
                    self.lab
                        .run(std::slice::from_ref(&plan), times.min(self.left()))?
                        .into_iter()
                        .flatten(),
                );
            }
        }
        let tally: Tally = outcomes.iter().map(is_bad).collect();
        let is_safe = tally.good == tally.total() && tally.good >= FEWEST;
        self.repairs.extend((tally.total() > 0).then(|| Repair {
            changes,
            flags,
            tally,
            risk: tally.risk(Z_95),
            is_safe,
        }));
        Ok(outcomes)
    }
}

/// In words that quote no value, and as the flag and the value that `untaken replay` takes.
fn describe(sites: &[Site], change: &Change) -> (String, Option<[String; 2]>) {
    let flag = |name: &str, value: String| Some([format!("--{name}"), value]);
    let Change::At(index, told) = change else {
        return (
            "drop the instructions".into(),
            flag("drop", "instructions".into()),
        );
    };
    let (site, names) = (&sites[*index], chosen(told));
    let (key, value) = (&site.key, label(site, told));
    let call = told.messages[0]["parts"]
        .as_array()
        .and_then(|parts| parts.iter().find(|part| part["type"] == "tool_call"));
    match (&site.step.asked, &names[..]) {
        (Asked::Decision { .. } | Asked::Model(_), [name]) => {
            let arguments = call
                .map(|call| format!(":{}", call["arguments"]))
                .unwrap_or_default();
            (
                format!("substitute {name} at {key}"),
                flag("substitute", format!("{key}={name}{arguments}")),
            )
        }
        (Asked::Decision { .. } | Asked::Model(_), []) => {
            (format!("choose nothing at {key}"), None)
        }
        (Asked::Decision { .. } | Asked::Model(_), _) => {
            (format!("substitute {} at {key}", names.join(" and ")), None)
        }
        (Asked::Context, _) if told.value == blank(&site.step.value) => {
            (format!("drop {key}"), flag("drop", key.clone()))
        }
        (Asked::Context, _) => (
            format!("change {key}"),
            flag("context", format!("{key}={value}")),
        ),
        (Asked::Tool { .. }, _) => (
            format!("alter the result of {key}"),
            flag("observe", format!("{key}={value}")),
        ),
        _ => (format!("draw about {value} at {key}"), None),
    }
}
