//! The changes that a user asks for, and the two arms that measure them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use untaken_vocabulary::{ClosedSet, ErrorClass, Picker};

use crate::fixture::{Asked, Fault};
use crate::protocol::Told;
use crate::{Error, Plan, Record, Site};

/// The name under which a model's instructions are context.
const INSTRUCTIONS: &str = "instructions";

/// Each key is a site, as a user names one.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Interventions {
    pub resample: Vec<String>,
    /// A name, or `{name, arguments}`.
    pub substitute: BTreeMap<String, Value>,
    /// A result, or `error:CLASS`.
    pub observe: BTreeMap<String, Value>,
    pub context: BTreeMap<String, Value>,
    pub drop: Vec<String>,
    /// The text of a policy file.
    pub policy: Option<String>,
    pub model: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Described {
    /// It quotes no value, so it may be stored.
    pub change: String,
    pub asks_about: &'static str,
}

/// Interventions whose sites have been found in a record.
pub struct Resolved {
    pub(crate) plan: Plan,
    /// The control holds the sites before this one.
    pub(crate) control_hold: usize,
    pub(crate) described: Vec<Described>,
}

impl Resolved {
    pub fn is_empty(&self) -> bool {
        self.described.is_empty()
    }

    fn describe(&mut self, change: String, asks_about: &'static str) {
        self.described.push(Described { change, asks_about });
    }

    fn change(&mut self, index: usize, told: Option<Told>) {
        self.plan.hold = self.plan.hold.min(index + usize::from(told.is_some()));
        self.control_hold = self.control_hold.min(index + 1);
        self.plan.changes.push((index, told));
    }

    /// Both arms call a model from its first site on.
    fn redraw_models(&mut self, record: &Record) -> Result<(), Error> {
        let first = record
            .sites
            .iter()
            .position(|site| site.kind() == "model" && site.inside.is_none());
        let inside = || {
            record
                .sites
                .iter()
                .find(|site| site.kind() == "model")?
                .inside
        };
        let first = first
            .or_else(inside)
            .ok_or_else(|| Error::Invalid("this run calls no model".into()))?;
        (self.plan.hold, self.control_hold) =
            (self.plan.hold.min(first), self.control_hold.min(first));
        Ok(())
    }
}

impl Interventions {
    pub fn resolve(self, record: &Record) -> Result<Resolved, Error> {
        let mut resolved = Resolved {
            plan: Plan::unchanged(),
            control_hold: usize::MAX,
            described: Vec::new(),
        };
        let key = |index: usize| &record.sites[index].key;
        for site in &self.resample {
            let index = find(
                record,
                site,
                &["decision", "model", "tool", "context", "random"],
                "resampled",
            )?;
            resolved.change(index, None);
            resolved.describe(format!("resample {}", key(index)), "the model's variance");
        }
        for (site, action) in &self.substitute {
            let index = chooser_of(
                record,
                find(record, site, &["decision", "model", "tool"], "substituted")?,
            )?;
            let name = action
                .as_str()
                .or(action["name"].as_str())
                .unwrap_or_default();
            resolved.change(
                index,
                Some(substitution(
                    &record.sites[index],
                    name,
                    &action["arguments"],
                )?),
            );
            resolved.describe(
                format!("substitute {name} at {}", key(index)),
                "the router's quality",
            );
        }
        for (site, result) in self.observe {
            let index = find(record, &site, &["tool"], "given another result")?;
            resolved.change(index, Some(observation(result)?));
            resolved.describe(
                format!("alter the result of {}", key(index)),
                "dependence on that tool",
            );
        }
        let dropped = self.drop.into_iter().map(|site| (site, None));
        for (site, value) in self
            .context
            .into_iter()
            .map(|(site, value)| (site, Some(value)))
            .chain(dropped)
        {
            let verb = if value.is_some() { "change" } else { "drop" };
            let subject =
                if site == INSTRUCTIONS && record.sites.iter().all(|it| it.name != INSTRUCTIONS) {
                    resolved.redraw_models(record)?;
                    let text = value.map(|value| {
                        value
                            .as_str()
                            .map_or_else(|| value.to_string(), String::from)
                    });
                    resolved.plan.instructions = Some(text.unwrap_or_default());
                    "the instructions"
                } else {
                    let index = find(record, &site, &["context", "tool"], "changed as context")?;
                    resolved.change(
                        index,
                        Some(
                            value
                                .unwrap_or_else(|| blank(&record.sites[index].step.value))
                                .into(),
                        ),
                    );
                    key(index)
                };
            resolved.describe(format!("{verb} {subject}"), "sensitivity to context");
        }
        if let Some(text) = self.policy {
            let policy = untaken_vocabulary::policy::Policy::parse(&text)
                .map_err(|error| Error::Invalid(error.to_string()))?;
            resolved.describe(
                format!("swap the policy for {}", policy.version()),
                "the architecture",
            );
            resolved.plan.policy = Some(text);
        }
        if let Some(model) = self.model {
            resolved.redraw_models(record)?;
            resolved.describe(format!("swap the model for {model}"), "the architecture");
            resolved.plan.model = Some(model);
        }
        let mut changed: Vec<_> = resolved
            .plan
            .changes
            .iter()
            .map(|(index, _)| *index)
            .collect();
        changed.sort_unstable();
        match changed.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => Err(Error::Invalid(format!(
                "{} has two interventions",
                key(pair[0])
            ))),
            None => Ok(resolved),
        }
    }
}

fn find(record: &Record, typed: &str, kinds: &[&str], done: &str) -> Result<usize, Error> {
    let index = record.find(typed)?;
    match &record.sites[index] {
        site if kinds.contains(&site.kind()) => Ok(index),
        site => Err(Error::Invalid(format!(
            "{} is a {}, which cannot be {done}",
            site.key,
            site.kind()
        ))),
    }
}

/// To substitute for an action is to change the choice that led to it.
fn chooser_of(record: &Record, index: usize) -> Result<usize, Error> {
    let action = &record.sites[index];
    if action.kind() != "tool" {
        return Ok(index);
    }
    let chose = |site: &Site| {
        !site.is_echo()
            && site.kind() != "tool"
            && chosen(&site.told()).contains(&action.name.as_str())
    };
    let found = record.sites[..index].iter().rposition(chose);
    found.ok_or_else(|| {
        Error::Invalid(format!(
            "no decision selected {}; name the decision itself",
            action.key
        ))
    })
}

/// The candidates that a decision selected, or the tools that a model called.
pub(crate) fn chosen(told: &Told) -> Vec<&str> {
    let parts = told
        .messages
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|message| message["parts"].as_array())
        .flatten();
    let called = parts
        .filter(|part| part["type"] == "tool_call")
        .map(|part| &part["name"]);
    let selected = told
        .value
        .as_array()
        .filter(|_| told.messages.is_null())
        .into_iter()
        .flatten();
    called.chain(selected).filter_map(Value::as_str).collect()
}

pub(crate) fn substitution(site: &Site, name: &str, arguments: &Value) -> Result<Told, Error> {
    let (open, told): (Vec<&str>, _) = match &site.step.asked {
        Asked::Decision {
            picker: Picker::Router,
            ..
        } => {
            return Err(Error::Invalid(format!(
                "the app's own router made {}, and only reports it",
                site.key
            )));
        }
        Asked::Decision { eligible, .. } => (
            eligible.iter().map(String::as_str).collect(),
            json!([name]).into(),
        ),
        Asked::Model(request) => {
            let arguments = if arguments.is_null() {
                &json!({})
            } else {
                arguments
            };
            let call = json!({ "type": "tool_call", "id": "call_substituted", "name": name, "arguments": arguments });
            let offered = request
                .tools
                .iter()
                .flatten()
                .filter_map(|tool| tool.as_str().or(tool["name"].as_str()));
            (
                offered.collect(),
                Told {
                    messages: json!([{ "role": "assistant", "parts": [call] }]),
                    ..Told::default()
                },
            )
        }
        _ => (Vec::new(), Told::default()),
    };
    match open.contains(&name) {
        true => Ok(told),
        false => Err(Error::Invalid(format!(
            "`{name}` was not open at {}. These were: {}",
            site.key,
            open.join(", ")
        ))),
    }
}

fn observation(result: Value) -> Result<Told, Error> {
    let Some(class) = result.as_str().and_then(|text| text.strip_prefix("error:")) else {
        return Ok(result.into());
    };
    let class = ErrorClass::parse(class.trim()).ok_or_else(|| {
        let classes: Vec<_> = ErrorClass::ALL
            .iter()
            .map(|it| it.as_str())
            .filter(|&it| it != "other")
            .collect();
        Error::Invalid(format!(
            "`{class}` is not one of the error classes: {}",
            classes.join(", ")
        ))
    })?;
    Ok(Told {
        error: Some(Fault {
            kind: None,
            class,
            message: format!("a {class} error"),
        }),
        ..Told::default()
    })
}

/// It says nothing, and keeps the shape that the app's code expects.
pub(crate) fn blank(value: &Value) -> Value {
    match value {
        Value::String(_) => "".into(),
        Value::Array(_) => json!([]),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| (key.clone(), blank(value)))
            .collect(),
        Value::Number(_) => 0.into(),
        Value::Bool(_) => false.into(),
        Value::Null => Value::Null,
    }
}
