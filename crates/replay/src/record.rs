//! A fixture, indexed for answering questions. Its sites are numbered through all of its turns.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use serde_json::Value;
use untaken_vocabulary::{Effect, Picker};

use crate::Error;
use crate::fixture::{Asked, Fixture, Prose, Step, Turn};
use crate::protocol::Told;

/// How many sites an error lists.
const LISTED: usize = 80;

pub struct Record {
    pub turns: Vec<Turn>,
    pub sites: Vec<Site>,
    by_key: HashMap<(usize, String), usize>,
    /// Tool calls and approvals, by turn and [`signature`].
    by_call: HashMap<(usize, String), Vec<usize>>,
    prose: Prose,
}

pub struct Site {
    pub turn: usize,
    /// The bare name of the decision or the tool.
    pub name: String,
    /// The whole key, after the turn's number if there are several.
    pub key: String,
    pub step: Step,
    /// The step that it is inside. Where that is answered from the record, this is never reached.
    pub inside: Option<usize>,
    /// It ran in another process, which a replay may not reach.
    pub is_remote: bool,
    pub is_lacking: bool,
}

/// The workflow's name is left out, so that it can change, as it does when an adapter is added.
fn below_root(site: &str) -> &str {
    site.split_once('/').map_or(site, |(_, rest)| rest)
}

/// The site above, and the name of this one.
pub(crate) fn split(site: &str) -> (&str, &str) {
    let named = site.rsplit_once('#').map_or(site, |(named, _)| named);
    // A name can hold a slash, so a parent ends only at its number or at the root.
    let parent_end = named
        .rfind('#')
        .and_then(|at| Some(at + named[at..].find('/')?))
        .or(named.find('/'));
    parent_end.map_or(("", named), |at| (&named[..at], &named[at + 1..]))
}

/// The sites above this one, the nearest first, without the workflow.
fn parents(site: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(split(site).0), |parent| Some(split(parent).0))
        .take_while(|parent| parent.contains('#'))
}

/// An adapter's model call is its decision, and goes by that name.
pub fn bare_name(site: &str) -> &str {
    match split(site) {
        (parent, "model") if split(parent).1 == "choose_tool" => "choose_tool",
        (_, name) => name,
    }
}

/// Equal for equal calls, whatever the order of the keys and however a number is written.
pub(crate) fn signature(name: &str, arguments: &Value) -> String {
    format!("{name} {}", untaken_model::canonical(arguments))
}

impl Site {
    pub(crate) fn told(&self) -> Told {
        Told {
            value: self.step.value.clone(),
            messages: self.step.messages.clone(),
            error: self.step.error.clone(),
        }
    }

    /// Whether it is a call that may have changed something.
    pub(crate) fn is_write(&self) -> bool {
        matches!(self.step.asked, Asked::Tool { effect, denied: false, .. } if effect != Effect::Read)
    }

    /// A model's choice is told twice: by its call, and by the decision around that.
    pub fn is_echo(&self) -> bool {
        matches!(
            self.step.asked,
            Asked::Decision {
                picker: Picker::Model,
                ..
            }
        )
    }

    pub fn kind(&self) -> &'static str {
        match self.step.asked {
            Asked::Decision { .. } => "decision",
            Asked::Model(_) => "model",
            Asked::Tool { .. } => "tool",
            Asked::Context => "context",
            Asked::Approval { .. } => "approval",
            Asked::Clock => "clock",
            Asked::Random => "random",
        }
    }
}

impl Record {
    /// Calls that differ only in `prose` are one call.
    pub fn new(Fixture { mut turns, .. }: Fixture, prose: Prose) -> Result<Self, Error> {
        let (mut sites, mut by_key, mut by_call) = (
            Vec::<Site>::new(),
            HashMap::new(),
            HashMap::<_, Vec<_>>::new(),
        );
        let is_conversation = turns.len() > 1;
        for (number, turn) in turns.iter_mut().enumerate() {
            let lacking: HashSet<_> = turn.lacking.iter().collect();
            for step in std::mem::take(&mut turn.steps) {
                let (index, name) = (sites.len(), bare_name(&step.site).to_owned());
                by_key
                    .entry((number, below_root(&step.site).to_owned()))
                    .or_insert(index);
                match &step.asked {
                    Asked::Tool { arguments, .. } => {
                        by_call
                            .entry((number, signature(&name, &prose.mask(&name, arguments))))
                            .or_default()
                            .push(index);
                    }
                    Asked::Approval { arguments, .. } => {
                        by_call
                            .entry((number, signature(&name, arguments)))
                            .or_default()
                            .push(index);
                    }
                    Asked::Decision { .. } if Vec::<String>::deserialize(&step.value).is_err() => {
                        return Err(Error::Invalid(format!(
                            "the value of {} must be a list of names",
                            step.site
                        )));
                    }
                    _ => {}
                }

                let turn_number = if is_conversation {
                    format!("{}:", number + 1)
                } else {
                    String::new()
                };
                let is_remote = parents(&step.site).any(|parent| split(parent).1 == "hop");
                sites.push(Site {
                    turn: number,
                    name,
                    key: turn_number + &step.site,
                    inside: None,
                    is_remote,
                    is_lacking: lacking.contains(&step.site),
                    step,
                });
            }
        }
        // A tool that was interrupted is recorded when it is made again, after the steps of its first attempt.
        for index in 0..sites.len() {
            let site = &sites[index];
            let inside = parents(&site.step.site)
                .filter_map(|parent| {
                    by_key
                        .get(&(site.turn, below_root(parent).to_owned()))
                        .copied()
                })
                .find(|&parent| parent != index && !sites[parent].is_echo());
            sites[index].inside = inside;
        }
        Ok(Self {
            turns,
            sites,
            by_key,
            by_call,
            prose,
        })
    }

    pub(crate) fn at(&self, turn: usize, site: &str, kind: &str) -> Option<usize> {
        self.by_key
            .get(&(turn, below_root(site).to_owned()))
            .copied()
            .filter(|&index| self.sites[index].kind() == kind)
    }

    pub(crate) fn calls(&self, turn: usize, signature: String) -> &[usize] {
        self.by_call
            .get(&(turn, signature))
            .map_or(&[], Vec::as_slice)
    }

    pub(crate) fn tool_calls(&self, turn: usize, name: &str, arguments: &Value) -> &[usize] {
        self.calls(turn, signature(name, &self.prose.mask(name, arguments)))
    }

    /// The site that a user means by `resolve`, `resolve#2`, `2:resolve` or a whole key.
    pub fn find(&self, typed: &str) -> Result<usize, Error> {
        let numbered = typed
            .split_once(':')
            .and_then(|(turn, rest)| Some((turn.parse::<usize>().ok()?, rest)));
        let text = numbered.map_or(typed, |(_, rest)| rest).trim();
        let nameable = || {
            self.sites
                .iter()
                .enumerate()
                .filter(|(_, site)| !site.is_echo())
        };
        let is_meant = |site: &Site| {
            let (key, (parent, own_name)) = (site.step.site.as_str(), split(&site.step.site));
            let ends = |key: &str| {
                key.strip_suffix(text)
                    .is_some_and(|start| start.is_empty() || start.ends_with('/'))
            };
            numbered.is_none_or(|(turn, _)| turn == site.turn + 1)
                && (site.name == text
                    || own_name == text
                    || ends(key)
                    || own_name != site.name && ends(parent))
        };
        let found: Vec<_> = nameable().filter(|(_, site)| is_meant(site)).collect();
        let (fault, listed) = match found[..] {
            [(index, _)] => return Ok(index),
            [] => (
                "is no site of this run. Its sites are",
                nameable().collect(),
            ),
            _ => ("names several sites. Give one of", found),
        };
        let lines = listed
            .iter()
            .take(LISTED)
            .map(|(_, site)| format!("\n  {:9}{}", site.kind(), site.key));
        let more = listed
            .get(LISTED..)
            .filter(|it| !it.is_empty())
            .map(|rest| format!("\n  and {} more", rest.len()));
        Err(Error::Invalid(format!(
            "`{typed}` {fault}:{}",
            lines.chain(more).collect::<String>()
        )))
    }
}
